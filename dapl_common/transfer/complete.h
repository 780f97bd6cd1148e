/* Writing a completion's event, inlined wherever that is done: it is the data path. */
#ifndef DAPL_COMMON_COMPLETE_H
#define DAPL_COMMON_COMPLETE_H

#include "dapl_common/runtime/probe.h"
#include "dapl_common/transfer/ep.h"

static ALWAYS_INLINE void describe(DAT_EVENT *event, struct ep *ep, const struct dapl_work *work,
				   DAT_DTO_COMPLETION_STATUS status, uint32_t length, int operation)
{
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	const uint64_t cookie = work->cookie;
	const uint32_t transferred = status ? 0 : length;

	event->event_number = DAT_DTO_COMPLETION_EVENT;
	data->ep_handle = ep;
	data->user_cookie.as_64 = cookie;
	set_fields(&data->status, status, transferred);
	set_fields(&data->operation, (uint32_t)operation, 0);
	PROBE(complete, ep, cookie, (int)work->op, transferred, status);
}

/* A send or a write whose completion is an ordinary event. */
static ALWAYS_INLINE bool is_simple(const struct dapl_work *work)
{
	const uint32_t quiet = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG;

	_Static_assert(DAPL_OP_SEND == 0 && DAPL_OP_WRITE == 2, "the two differ in one bit");
	return !(dapl_work_shape(work) & dapl_shape(UINT8_MAX & ~DAPL_OP_WRITE, quiet, 0));
}

static ALWAYS_INLINE void describe_simple(DAT_EVENT *event, struct ep *ep,
					  const struct dapl_work *work)
{
	_Static_assert(DAPL_OP_SEND / 2 == DAT_DTO_SEND && DAPL_OP_WRITE / 2 == DAT_DTO_RDMA_WRITE,
		       "half of a simple op is its operation");
	const size_t op = work->op;

	describe(event, ep, work, DAT_DTO_SUCCESS, work->length, (int)(op / 2));
}

#endif
