/* The connection state machine, walked without a transport. */
#include "dapl_common/connection/state.h"
#include "test/unit/unit.h"

static bool under_way(enum phase phase)
{
	return phase >= PHASE_CONNECTING && phase <= PHASE_ABORTING;
}

static void each_attempt_has_one_outcome_and_each_connection_one_end(void)
{
	enum phase phase = PHASE_IDLE;
	unsigned int established = 0, ends = 0, lives = 0;

	for (int i = 0; i < 200000; i++) {
		const enum input input = (enum input)draw(INPUT_COUNT);
		const struct step step = state_step(phase, input);

		/* A datagram endpoint has no connection. */
		if (input == INPUT_RESOLVE)
			continue;
		if (!step.next) {
			CU_ASSERT_EQUAL_FATAL(step.event, 0);
			continue;
		}
		if (step.event == DAT_CONNECTION_EVENT_ESTABLISHED) {
			CU_ASSERT_EQUAL_FATAL(established++ + ends, 0);
		} else if (step.event) {
			const bool broken = step.event == DAT_CONNECTION_EVENT_BROKEN;

			CU_ASSERT_EQUAL_FATAL(ends++, 0);
			CU_ASSERT_FATAL(step.event == DAT_CONNECTION_EVENT_DISCONNECTED ||
					broken == (established == 1));
		}
		if (step.next == PHASE_ENDED)
			CU_ASSERT_EQUAL_FATAL(ends, 1);
		if (step.next == PHASE_IDLE) {
			CU_ASSERT_FATAL(!under_way(phase) || input == INPUT_RETRACT);
			lives += ends;
			established = ends = 0;
		}
		phase = step.next;
	}
	CU_ASSERT(lives > 1000);
}

static void a_failure_ends_whatever_is_under_way(void)
{
	for (enum phase phase = PHASE_IDLE; phase < PHASE_COUNT; phase++) {
		CU_ASSERT_EQUAL(state_step(phase, INPUT_FAILED).next == PHASE_ENDING,
				under_way(phase));
		CU_ASSERT_EQUAL(state_step(phase, INPUT_CLOSED).next == PHASE_ENDING,
				under_way(phase));
	}
}

static void a_reject_differs_from_a_refusal(void)
{
	CU_ASSERT_EQUAL(state_step(PHASE_CONNECTING, INPUT_REJECTED).event,
			DAT_CONNECTION_EVENT_PEER_REJECTED);
	CU_ASSERT_EQUAL(state_step(PHASE_CONNECTING, INPUT_REFUSED).event,
			DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CU_ASSERT_EQUAL(state_step(PHASE_CONNECTING, INPUT_CLOSED).event,
			DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

static void an_end_that_was_asked_for_is_never_broken(void)
{
	for (enum phase phase = PHASE_DRAINING; phase <= PHASE_ABORTING; phase++) {
		for (enum input input = 0; input < INPUT_COUNT; input++) {
			const DAT_EVENT_NUMBER event = state_step(phase, input).event;

			CU_ASSERT(!event || event == DAT_CONNECTION_EVENT_DISCONNECTED);
		}
	}
}

CU_TestInfo state_tests[] = {
	TEST(each_attempt_has_one_outcome_and_each_connection_one_end),
	TEST(a_failure_ends_whatever_is_under_way),
	TEST(a_reject_differs_from_a_refusal),
	TEST(an_end_that_was_asked_for_is_never_broken),
	CU_TEST_INFO_NULL,
};
