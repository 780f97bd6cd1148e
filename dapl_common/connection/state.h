/* The connection state machine, as a pure function. connection.c does what its steps call for. */
#ifndef DAPL_COMMON_STATE_H
#define DAPL_COMMON_STATE_H

#include "dapl_common/transfer/phase.h"

enum input {
	INPUT_ESTABLISHED = DAPL_ESTABLISHED,
	INPUT_REJECTED = DAPL_REJECTED,
	INPUT_REFUSED = DAPL_REFUSED,
	INPUT_UNREACHABLE = DAPL_UNREACHABLE,
	INPUT_CLOSED = DAPL_CLOSED,
	INPUT_FAILED = DAPL_FAILED,
	INPUT_TIMEOUT,
	INPUT_DRAINED,
	INPUT_FINISHED,
	INPUT_RETRACT, /* the provider could not even start to connect */
	/* From the consumer, who gets DAT_INVALID_STATE where they do not apply. */
	INPUT_RESERVE,
	INPUT_OFFER,
	INPUT_RELEASE,
	INPUT_CONNECT,
	INPUT_ACCEPT,
	INPUT_RESOLVE, /* either of those on a datagram endpoint, which is usable from then on */
	INPUT_GRACEFUL,
	INPUT_ABRUPT,
	INPUT_RESET,
	INPUT_COUNT
};

_Static_assert(INPUT_COUNT <= UINT8_MAX, "an endpoint keeps one in a byte");

struct step {
	enum phase next;
	DAT_EVENT_NUMBER event; /* or 0 */
};

struct step state_step(enum phase phase, enum input input);

#endif
