/* Turning what a provider has done into completion events. */
#include "dapl_common/transfer/complete.h"

#include <dapl/kit/log.h>

#include "dapl_common/runtime/os.h"

static const struct {
	int operation;	    /* DAT_DTOS or DAT_IB_DTOS */
	int extension_type; /* DAT_IB_EXT_TYPE, for the latter */
} request_kinds[] = {
	[DAPL_OP_SEND] = { DAT_DTO_SEND, 0 },
	[DAPL_OP_SEND_INVALIDATE] = { DAT_DTO_SEND, 0 },
	[DAPL_OP_WRITE] = { DAT_DTO_RDMA_WRITE, 0 },
	[DAPL_OP_WRITE_IMMEDIATE] = { DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED },
	[DAPL_OP_READ] = { DAT_DTO_RDMA_READ, 0 },
	[DAPL_OP_FETCH_ADD] = { DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD },
	[DAPL_OP_COMPARE_SWAP] = { DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP },
	[DAPL_OP_BIND] = { DAT_DTO_BIND_MW, 0 },
	[DAPL_OP_SEND_DATAGRAM] = { DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND },
};

static NOINLINE void extend(DAT_EVENT *event, int operation, int type, uint32_t immediate)
{
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	const DAT_IB_EXTENSION_EVENT_DATA extension = {
		.type = (DAT_IB_EXT_TYPE)type,
		.status = data->status ? DAT_IB_OP_ERR : DAT_OP_SUCCESS,
		.val.immed.data = immediate,
	};

	event->event_number = (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	data->operation = (DAT_DTOS)operation;
	event_extend(event, &extension);
}

static NOINLINE void describe_bind(DAT_EVENT *event, const struct dapl_work *work,
				   DAT_DTO_COMPLETION_STATUS status)
{
	event->event_number = DAT_RMR_BIND_COMPLETION_EVENT;
	event->event_data =
		(DAT_EVENT_DATA){ .rmr_completion_event_data = { rmr_of(work->window),
								 { .as_64 = work->cookie },
								 status } };
}

static NOINLINE void complete_request(struct ep *ep, DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_queue *queue = &ep->pub.requests;
	const struct dapl_work *work = dapl_queue_at(queue, queue->head++);
	const uint8_t flags = status ? 0 : work->flags;

	if ((flags & DAT_COMPLETION_SUPPRESS_FLAG) || unlikely(!ep->pub.request_evd))
		return;

	struct evd *evd = evd_of(ep->pub.request_evd);
	DAT_EVENT *event = evd_reserve(evd);
	const int operation = request_kinds[work->op].operation;
	if (unlikely(!event))
		return;
	describe(event, ep, work, status, work->length, operation);
	if (unlikely(operation >= DAT_DTO_BIND_MW)) {
		if (work->op == DAPL_OP_BIND)
			describe_bind(event, work, status);
		else
			extend(event, operation, request_kinds[work->op].extension_type, 0);
	}
	evd_commit(evd, !(flags & DAT_COMPLETION_UNSIGNALLED_FLAG));
}

/* Completes the first few, as long as they are simple and the ring's end is not in the way. */
static ALWAYS_INLINE uint32_t complete_run(struct ep *ep, struct evd *evd, uint32_t count)
{
	const struct dapl_queue queue = ep->pub.requests;
	DAT_EVENT *event = evd_run(evd, count);
	uint32_t done = 0;

	if (unlikely(!event))
		return 0;
	for (; done < count; done++, event++) {
		const struct dapl_work *work = dapl_queue_at(&queue, queue.head + done);

		if (unlikely(!is_simple(work)))
			break;
		describe_simple(event, ep, work);
	}
	ep->pub.requests.head += done;
	if (likely(done))
		evd_commit_run(evd, done);
	return done;
}

static NOINLINE void complete_requests(struct ep *ep, uint32_t count)
{
	struct dapl_queue *queue = &ep->pub.requests;
	struct evd *evd = ep->pub.request_evd ? evd_of(ep->pub.request_evd) : NULL;

	while (count) {
		uint32_t done = 0;

		if (!evd ||
		    (dapl_queue_at(queue, queue->head)->flags & DAT_COMPLETION_SUPPRESS_FLAG)) {
			queue->head++;
			done = 1;
		} else if (!evd->sink) {
			done = complete_run(ep, evd, count);
		}
		if (!done)
			complete_request(ep, DAT_DTO_SUCCESS);
		count -= done ? done : 1;
	}
}

void dapl_requests_done(struct dapl_ep *pub, uint32_t count)
{
	if (likely(count == 1 && pub->request_evd) && evd_of(pub->request_evd)->sink) {
		struct evd *evd = evd_of(pub->request_evd);
		const struct dapl_work *work = dapl_queue_at(&pub->requests, pub->requests.head);

		if (likely(is_simple(work))) {
			DAT_EVENT *event = evd->sink;

			evd->sink = NULL;
			pub->requests.head++;
			describe_simple(event, ep_of(pub), work);
			return;
		}
	}
	complete_requests(ep_of(pub), count);
}

/* The work has completed, and nothing has been posted in its place yet. */
static COLD void work_failed(struct ep *ep, const struct dapl_work *work,
			     DAT_DTO_COMPLETION_STATUS status)
{
	cause_of_work(ep, work, status);
	ep->tell(ep, NEWS_FAILURE);
}

void dapl_request_failed(struct dapl_ep *pub, DAT_DTO_COMPLETION_STATUS status)
{
	struct ep *ep = ep_of(pub);
	const struct dapl_work *work = dapl_queue_at(&pub->requests, pub->requests.head);

	if (work->op == DAPL_OP_BIND && work->remote_key)
		rmr_bind_failed(ep->object.ia, rmr_of(work->window), work->remote_key);
	complete_request(ep, status);
	if (status != DAT_DTO_ERR_FLUSHED)
		work_failed(ep, work, status);
}

void ep_check_watermarks(struct ep *ep, uint32_t held)
{
	if (held > ep->soft_watermark) {
		ep->soft_watermark = NO_WATERMARK;
		evd_post_async(ep->object.ia, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, ep,
			       DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	}
	if (held > ep->hard_watermark && ep->phase == PHASE_CONNECTED) {
		dapl_connection_cause(&ep->pub, "it holds more receives than its hard watermark");
		ep->tell(ep, NEWS_FAILURE);
	}
}

/* It would otherwise show only now and then, as lost or garbled events. */
static COLD void refuse_unheld(struct ep *ep)
{
	log_error("%s: breaking a connection: its provider has a handler that lacks dapl_lane_hold",
		  ep->pub.ia->name);
	dapl_connection_cause(&ep->pub, "its provider has a fault");
	ep->tell(ep, NEWS_FAILURE);
}

void dapl_ep_prefetch(const struct dapl_ep *pub)
{
	const struct ep *ep = ep_of(pub);

	prefetch_range(ep, offsetof(struct ep, counters[DCNT_EP_RECV_DATA + 1]));
	prefetch_range(dapl_queue_at(&pub->receives, pub->receives.head), work_size(1) + 1);
	prefetch_range(dapl_queue_at(&pub->receives, pub->receives.tail), work_size(1) + 1);
	prefetch_range(dapl_queue_at(&pub->requests, pub->requests.tail), work_size(1) + 1);
}

static NOINLINE struct dapl_work *starve(struct ep *ep)
{
	if (!ep->starved)
		ep->starved_since = coarse_now();
	ep->starved = true;
	return NULL;
}

struct dapl_work *dapl_recv_next(struct dapl_ep *pub)
{
	struct ep *ep = ep_of(pub);

	if (unlikely(lane_is_unheld(ep->object.lane))) {
		refuse_unheld(ep);
		return NULL;
	}
	if (likely(queue_length(&pub->receives)))
		return dapl_queue_at(&pub->receives, pub->receives.head);
	if (pub->srq)
		return srq_take(srq_of(pub->srq), ep);
	return starve(ep);
}

/* The rarer things that a receive can get. Returns the counter for it. */
static NOINLINE DAT_EP_COUNTERS describe_special(DAT_EVENT *event,
						 const struct dapl_arrival *arrival)
{
	DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;

	switch (arrival->op) {
	case DAPL_OP_WRITE_IMMEDIATE:
		extend(event, DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA, arrival->value);
		return DCNT_EP_RECV_RDMA_IMM;
	case DAPL_OP_SEND_DATAGRAM:
		extend(event, DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV, 0);
		return DCNT_EP_RECV_UD;
	default:
		data->operation = DAT_DTO_RECEIVE_WITH_INVALIDATE;
		data->rmr_context = arrival->value;
		return DCNT_EP_RECV;
	}
}

void dapl_recv_done(struct dapl_ep *pub, struct dapl_work *work, const struct dapl_arrival *arrival)
{
	struct ep *ep = ep_of(pub);
	const DAT_DTO_COMPLETION_STATUS status = arrival->status;
	DAT_EP_COUNTERS counter = DCNT_EP_RECV;

	if (unlikely(ep->phase == PHASE_ACCEPTING) && !status)
		ep->tell(ep, NEWS_EARLY_DATA);

	DAT_EVENT *event = likely(pub->recv_evd) ? evd_reserve(evd_of(pub->recv_evd)) : NULL;
	if (likely(event)) {
		const bool quiet = work->flags || (ep->solicited_wait && !arrival->solicited);

		describe(event, ep, work, status, arrival->length, DAT_DTO_RECEIVE);
		if (unlikely(arrival->op != DAPL_OP_SEND) && !status)
			counter = describe_special(event, arrival);
		evd_commit(evd_of(pub->recv_evd), status || !quiet);
	}
	if (likely(!pub->srq))
		pub->receives.head++;
	else
		srq_retire(srq_of(pub->srq), ep, work);
	if (likely(!status))
		ep_count(ep, counter, arrival->length);
	else if (status != DAT_DTO_ERR_FLUSHED)
		work_failed(ep, work, status);
}

static NOINLINE void complete_receives(struct dapl_ep *pub, uint32_t count)
{
	while (count--) {
		struct dapl_work *work = dapl_queue_at(&pub->receives, pub->receives.head);

		dapl_recv_done(pub, work, &(struct dapl_arrival){ .length = work->mark });
	}
}

static ALWAYS_INLINE void describe_received(DAT_EVENT *event, struct ep *ep,
					    const struct dapl_work *work)
{
	const uint32_t length = work->mark;

	describe(event, ep, work, DAT_DTO_SUCCESS, length, DAT_DTO_RECEIVE);
	ep->counters[DCNT_EP_RECV_DATA] += length;
}

static NOINLINE void queue_received(struct ep *ep, struct evd *evd, uint32_t count)
{
	const struct dapl_queue queue = ep->pub.receives;
	DAT_EVENT *event = evd_run(evd, count);

	if (unlikely(!event)) {
		complete_receives(&ep->pub, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++)
		describe_received(event++, ep, dapl_queue_at(&queue, queue.head + i));
	ep->pub.receives.head += count;
	ep->counters[DCNT_EP_RECV] += count;
	evd_commit_run(evd, count);
}

void dapl_recvs_done(struct dapl_ep *pub, uint32_t count)
{
	struct ep *ep = ep_of(pub);

	if (unlikely(!ep->fast_receives || !pub->recv_evd || ep->recv_flags ||
		     ep->solicited_wait)) {
		complete_receives(pub, count);
		return;
	}

	struct evd *evd = evd_of(pub->recv_evd);
	if (evd->sink && count) {
		describe_received(evd->sink, ep,
				  dapl_queue_at(&pub->receives, pub->receives.head++));
		ep->counters[DCNT_EP_RECV]++;
		evd->sink = NULL;
		count--;
	}
	if (count)
		queue_received(ep, evd, count);
}

struct dapl_signal dapl_signal_for(struct dapl_evd *evd, struct dapl_ep *ep)
{
	const struct object *object = evd ? &evd_of(evd)->object : &ep_of(ep)->object;

	return (struct dapl_signal){ .evd = evd,
				     .ep = evd ? NULL : ep,
				     .common = { &object->lane, &object->generation },
				     .life = object->generation };
}

void ep_flush(struct ep *ep)
{
	const struct dapl_arrival flushed = { .status = DAT_DTO_ERR_FLUSHED };
	struct dapl_ep *pub = &ep->pub;

	while (queue_length(&pub->requests))
		dapl_request_failed(pub, DAT_DTO_ERR_FLUSHED);
	while (queue_length(&pub->receives))
		dapl_recv_done(pub, dapl_queue_at(&pub->receives, pub->receives.head), &flushed);
}
