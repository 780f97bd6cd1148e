/* Why a connection ends, in words. connection/journal.c logs it. Under the endpoint's lane. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "dapl_common/transfer/ep.h"

void dapl_connection_cause(struct dapl_ep *pub, const char *format, ...)
{
	struct ep *ep = ep_of(pub);
	const int saved_errno = errno;
	va_list args;

	lane_hold(ep->object.lane);
	errno = saved_errno;
	if (*ep->cause || ep->phase < PHASE_CONNECTING || ep->phase == PHASE_ENDED)
		return;
	va_start(args, format);
	vsnprintf(ep->cause, sizeof(ep->cause), format, args);
	va_end(args);
}

const char *op_name(enum dapl_op op)
{
	static const char *const names[] = {
		[DAPL_OP_SEND] = "send",
		[DAPL_OP_SEND_INVALIDATE] = "send",
		[DAPL_OP_WRITE] = "write",
		[DAPL_OP_WRITE_IMMEDIATE] = "write",
		[DAPL_OP_READ] = "read",
		[DAPL_OP_FETCH_ADD] = "fetch-and-add",
		[DAPL_OP_COMPARE_SWAP] = "compare-and-swap",
		[DAPL_OP_BIND] = "bind",
		[DAPL_OP_SEND_DATAGRAM] = "send",
		[DAPL_OP_RECEIVE] = "receive",
	};

	return names[op];
}

static const char *error_text(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
	case DAT_DTO_ERR_LOCAL_LENGTH:
		return "the message did not fit";
	case DAT_DTO_ERR_LOCAL_EP:
		return "the endpoint cannot do that";
	case DAT_DTO_ERR_LOCAL_PROTECTION:
		return "its memory is no longer registered or mapped, or lacks a right";
	case DAT_DTO_ERR_BAD_RESPONSE:
		return "the peer's response made no sense";
	case DAT_DTO_ERR_REMOTE_ACCESS:
		return "the peer refused its key, range or right";
	case DAT_DTO_ERR_REMOTE_RESPONDER:
		return "the peer could not take it, mostly because a receive was too short";
	case DAT_DTO_ERR_RECEIVER_NOT_READY:
		return "the peer posted no receive in time";
	case DAT_RMR_OPERATION_FAILED:
		return "the device refused the window";
	default:
		return "the transport could not deliver it";
	}
}

COLD void cause_of_work(struct ep *ep, const struct dapl_work *work,
			DAT_DTO_COMPLETION_STATUS status)
{
	dapl_connection_cause(&ep->pub, "a %s of %" PRIu32 " bytes failed: %s", op_name(work->op),
			      work->length, error_text(status));
}
