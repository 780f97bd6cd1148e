/* The fast path of a dequeue: an EVD of completions that nobody waits on. */
#include "dapl_common/object/calls.h"
#include "dapl_common/transfer/complete.h"

/* A poll's first event goes straight into the caller's variable. */
static ALWAYS_INLINE void open_sink(struct evd *evd, DAT_EVENT *event)
{
	evd->sink = event;
	event->evd_handle = evd;
}

static ALWAYS_INLINE DAT_RETURN close_sink(struct evd *evd)
{
	if (!evd->sink) {
		evd->dequeues[DEQUEUE_POLLED]++;
		return lock_release(DAT_SUCCESS);
	}
	evd->sink = NULL;
	evd->dequeues[DEQUEUE_POLLED_EMPTY]++;
	return lock_release(DAT_QUEUE_EMPTY);
}

static NOINLINE DAT_RETURN poll_lane(struct evd *evd, DAT_EVENT *event, struct lane *lane)
{
	open_sink(evd, event);
	lane_poll(lane, &evd->pub);
	progress_count_poll(lane, &lane->progress);
	return close_sink(evd);
}

static NOINLINE DAT_RETURN complete_any(struct evd *evd, struct dapl_ep *ep)
{
	dapl_requests_done(ep, 1);
	return close_sink(evd);
}

/* A device moves the data by itself, so its polls are not counted. */
static NOINLINE DAT_RETURN poll_device(struct evd *evd, DAT_EVENT *event)
{
	open_sink(evd, event);

	struct dapl_ep *ep = evd->poll_one(&evd->pub);
	if (!ep)
		return close_sink(evd);

	const struct dapl_work *work = dapl_queue_at(&ep->requests, ep->requests.head);
	if (unlikely(!is_simple(work)))
		return complete_any(evd, ep);
	ep->requests.head++;
	describe_simple(evd->sink, ep_of(ep), work);
	evd->sink = NULL;
	evd->dequeues[DEQUEUE_POLLED]++;
	return lock_release(DAT_SUCCESS);
}

static ALWAYS_INLINE DAT_RETURN dequeue_locked(struct entry entry, struct evd *evd,
					       DAT_EVENT *event)
{
	const bool watched = (uintptr_t)evd->waiter | (uintptr_t)evd->cno;

	if (unlikely(!event || watched || group_should_move(&evd->object, entry.lane, entry.self)))
		return evd_dequeue_any(evd, event);
	if (likely(evd->count)) {
		evd->dequeues[DEQUEUE_QUEUED]++;
		evd_pop(evd, event);
		return entry_release(entry, DAT_SUCCESS);
	}
	if (evd->poll_one)
		return poll_device(evd, event);
	return likely(evd->carries_data) ? poll_lane(evd, event, entry.lane)
					 : evd_dequeue_any(evd, event);
}

DEFINE_FAST_CALL(evd_dequeue, EVD, dequeue_locked, (handle, event), DAT_EVENT *event)
