/* Prints "from to event" for each step of the state machine that a consumer can see. */
#include <stdio.h>

#include "dapl_common/connection/state.h"

#define STATE(name) [DAT_EP_STATE_##name] = #name
#define EVENT(name) [DAT_CONNECTION_EVENT_##name & 0xff] = #name

static const char *const states[DAT_EP_STATE_CONNECTED_MULTI_PATH + 1] = {
	STATE(UNCONNECTED),
	STATE(RESERVED),
	STATE(PASSIVE_CONNECTION_PENDING),
	STATE(ACTIVE_CONNECTION_PENDING),
	STATE(TENTATIVE_CONNECTION_PENDING),
	STATE(COMPLETION_PENDING),
	STATE(CONNECTED),
	STATE(DISCONNECT_PENDING),
	STATE(DISCONNECTED),
};

static const char *const events[0x100] = {
	"-",
	EVENT(ESTABLISHED),
	EVENT(PEER_REJECTED),
	EVENT(NON_PEER_REJECTED),
	EVENT(ACCEPT_COMPLETION_ERROR),
	EVENT(DISCONNECTED),
	EVENT(BROKEN),
	EVENT(TIMED_OUT),
	EVENT(UNREACHABLE),
};

static void print_step(enum phase phase, enum input input)
{
	const struct step step = state_step(phase, input);
	/* The consumer sees an end, and its event, when the transport has let go. */
	const enum phase next =
		step.next == PHASE_ENDING ? state_step(step.next, INPUT_FINISHED).next : step.next;
	const DAT_EP_STATE from = state_as_dat(phase, true), to = state_as_dat(next, true);

	/* A datagram endpoint's step, one within a connect that fails, and one before a birth. */
	if (input == INPUT_RESOLVE || input == INPUT_RETRACT || step.next == PHASE_TENTATIVE)
		return;
	if (step.next && phase != PHASE_ENDING && (from != to || step.event))
		printf("%s %s %s\n", states[from], states[to], events[step.event & 0xff]);
}

int main(void)
{
	for (enum phase phase = PHASE_IDLE; phase < PHASE_COUNT; phase++) {
		for (enum input input = 0; input < INPUT_COUNT; input++)
			print_step(phase, input);
	}
	return 0;
}
