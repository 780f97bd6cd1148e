/*
 * How long an endpoint's requests have waited, to within a second, for datstat. Under its lane.
 *
 * A post cannot afford to read the clock. So while the consumer posts, a timer notes once a second
 * how far the queue has come. When it has not moved, the timer stops and closes the fast path, and
 * the next post starts it again. An idle endpoint thus costs nothing.
 */
#include "dapl_common/transfer/ep.h"

#define TICK DAPL_MILLISECONDS(1000)

static bool covers(const struct post_mark *mark, uint32_t number, const struct dapl_queue *queue)
{
	return mark->time && mark->tail - number - 1 < queue->tail - number;
}

/* All endpoints of a host tick together, and so interrupt its pollers only once. */
static void mark_and_wait(struct ep *ep)
{
	const struct dapl_queue *queue = &ep->pub.requests;
	const uint64_t now = dapl_now();

	if (!covers(&ep->older_mark, queue->head, queue))
		ep->older_mark = ep->latest_mark;
	ep->latest_mark = (struct post_mark){ queue->tail, now };
	dapl_timer_start(ep->pub.ia, &ep->age_timer, (now / TICK + 1) * TICK);
}

static void set_timed(struct ep *ep, bool timed)
{
	ep->posts_timed = timed;
	ep_review_fast_posts(ep);
}

static void tick(struct dapl_timer *timer)
{
	struct ep *ep = container_of(timer, struct ep, age_timer);

	lane_hold(ep->object.lane);
	if (ep->latest_mark.tail == ep->pub.requests.tail)
		set_timed(ep, false);
	else
		mark_and_wait(ep);
}

COLD void age_start_timing(struct ep *ep)
{
	mark_and_wait(ep);
	set_timed(ep, true);
}

void age_init(struct ep *ep)
{
	ep->age_timer.expired = tick;
	ep->posts_timed = !ep->object.ia->status;
	ep->suspected = false;
	ep->older_mark = (struct post_mark){ 0 };
	ep->latest_mark = ep->older_mark;
}

void age_forget(struct ep *ep)
{
	dapl_timer_stop(ep->pub.ia, &ep->age_timer);
	age_init(ep);
}

uint64_t age_of_request(const struct ep *ep, uint32_t number, uint64_t now)
{
	const struct dapl_queue *queue = &ep->pub.requests;
	const struct post_mark *mark =
		covers(&ep->older_mark, number, queue) ? &ep->older_mark : &ep->latest_mark;

	return covers(mark, number, queue) ? now - mark->time : 0;
}
