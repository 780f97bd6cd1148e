#include "dapl_common/runtime/runtime.h"

#define LOOK_INTERVAL DAPL_MICROSECONDS(20)
#define QUIET_TIME DAPL_MILLISECONDS(1)

/* Reading the clock costs more than a poll. Polls that follow each other closely share one. */
#define STRIDE 16
#define CLOSE_POLLS 500 /* nanoseconds apart, on average */

static bool poll_each(struct dapl_lane *views, struct dapl_evd *evd)
{
	bool any = false;

	for_each_transport (transport, transport_of(views->ia)->runtime)
		any |= transport->ops.poll(&views[transport->index], evd);
	return any;
}

static bool take_flag(bool *flag)
{
	const bool was_set = *flag;

	*flag = false;
	return was_set;
}

/* Returns whether a resting transport is to be looked at now. */
static NOINLINE bool read_clock(struct pace *pace, struct dapl_lane *views, struct dapl_lane *slow)
{
	const uint64_t now = dapl_now();

	for (struct dapl_lane *view = views; view < slow; view++)
		pace->quick_found |= take_flag(&view->busy);
	pace->slow_found |= take_flag(&slow->busy);
	if (take_flag(&pace->quick_found))
		pace->quick_busy_at = now;
	if (take_flag(&pace->slow_found))
		pace->slow_busy_at = now;
	pace->resting =
		now - pace->quick_busy_at < QUIET_TIME && now - pace->slow_busy_at >= QUIET_TIME;
	pace->stride = now - pace->read_at < (uint64_t)pace->stride * CLOSE_POLLS ? STRIDE : 1;
	pace->countdown = pace->stride;
	pace->read_at = now;
	if (pace->resting && now - pace->looked_at < LOOK_INTERVAL)
		return false;
	pace->looked_at = now;
	return pace->resting;
}

static NOINLINE bool poll_slow(struct pace *pace, struct dapl_lane *slow, struct dapl_evd *evd)
{
	pace->skipped = false;
	if (!transport_of(slow->ia)->ops.poll(slow, evd))
		return false;
	pace->slow_found = true;
	pace->resting = false;
	return true;
}

static ALWAYS_INLINE bool poll_paced(struct dapl_lane *views, struct dapl_evd *evd, size_t quick)
{
	struct pace *pace = &container_of(views, struct lane, views)->pace;
	struct dapl_lane *slow = &views[quick];
	bool any = false;

	for (size_t i = 0; i < quick; i++)
		any |= transport_of(views[i].ia)->ops.poll(&views[i], evd);
	pace->quick_found |= any;
	/* Without an EVD a transport looks at every connection, and not only at a busy one. */
	if (unlikely(!--pace->countdown) && read_clock(pace, views, slow))
		return poll_slow(pace, slow, NULL) || any;
	if (likely(pace->resting && !slow->busy))
		return any;
	/* The system call can wait for the next poll, and what has just arrived need not. */
	if (any && !pace->skipped) {
		pace->skipped = true;
		return true;
	}
	return poll_slow(pace, slow, evd) || any;
}

static bool poll_two(struct dapl_lane *views, struct dapl_evd *evd)
{
	return poll_paced(views, evd, 1);
}

static bool poll_more(struct dapl_lane *views, struct dapl_evd *evd)
{
	return poll_paced(views, evd, lane_of(views)->runtime->transport_count - 1);
}

void pace_start(struct lane *lane)
{
	const size_t count = lane->runtime->transport_count;
	const struct transport_ops *last = &lane->runtime->transports[count - 1].ops;

	lane->pace = (struct pace){ .countdown = 1, .stride = 1 };
	if (count == 1)
		lane->poll = last->poll;
	else if (!(last->flags & DAPL_TRANSPORT_POLLS_SLOWLY))
		lane->poll = poll_each;
	else
		lane->poll = count == 2 ? poll_two : poll_more;
}
