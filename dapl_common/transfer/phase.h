/* The phases of an endpoint, and DAT's names for them. connection/state.c has the steps. */
#ifndef DAPL_COMMON_PHASE_H
#define DAPL_COMMON_PHASE_H

#include <dapl/provider.h>

enum phase {
	PHASE_NONE, /* in a step: the input does not apply */
	PHASE_IDLE,
	PHASE_RESERVED,	 /* by an RSP */
	PHASE_OFFERED,	 /* the RSP's request has come */
	PHASE_TENTATIVE, /* made by the provider for a request */
	PHASE_CONNECTING,
	PHASE_ACCEPTING,
	PHASE_CONNECTED,
	PHASE_DRAINING, /* a graceful disconnect waits for the requests */
	PHASE_CLOSING,	/* and then for the peer */
	PHASE_ABORTING, /* an abrupt one waits for the peer */
	PHASE_ENDING,	/* the outcome is known, and is given once the transport has let go */
	PHASE_ENDED,
	PHASE_COUNT
};

DAT_EP_STATE state_as_dat(enum phase phase, bool configured);
/* That of a configured endpoint, without "DAT_EP_STATE_". */
const char *state_name(enum phase phase);

/* DAT_INVALID_STATE, with the subtype that names the phase. */
DAT_RETURN state_error(enum phase phase);

#endif
