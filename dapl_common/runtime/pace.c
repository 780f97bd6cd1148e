#include <sys/param.h>

#include "dapl_common/runtime/runtime.h"

#define LOOK_INTERVAL DAPL_MICROSECONDS(20)
#define QUIET_TIME DAPL_MILLISECONDS(1)

/* Reading the clock costs more than a poll. So a long run of close polls shares readings. */
#define STRIDE 32U
#define CLOSE_POLLS 250 /* nanoseconds apart, on average */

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
static bool read_clock(struct pace *pace, struct dapl_lane *slow)
{
	const uint64_t now = dapl_now();
	const bool close = now - pace->read_at < (uint64_t)pace->polls * CLOSE_POLLS;

	if (take_flag(&pace->quick_worked))
		pace->quick_busy_at = now;
	if (take_flag(&slow->busy))
		pace->slow_busy_at = now;
	pace->resting =
		now - pace->quick_busy_at < QUIET_TIME && now - pace->slow_busy_at >= QUIET_TIME;
	pace->stride = close ? MIN(2 * pace->stride, STRIDE) : 1;
	pace->free_polls = pace->resting ? pace->stride / 2 : 0;
	pace->polls = pace->free_polls;
	pace->read_at = now;
	if (pace->resting && now - pace->looked_at < LOOK_INTERVAL)
		return false;
	pace->looked_at = now;
	return pace->resting;
}

static bool poll_slow(struct pace *pace, struct dapl_lane *slow, struct dapl_evd *evd)
{
	const bool any = transport_of(slow->ia)->ops.poll(slow, evd);

	pace->skipped = false;
	slow->busy |= any;
	return any;
}

/* Without an EVD a transport looks at all its connections, and leaves nothing to the next poll. */
static bool poll_both(struct pace *pace, struct dapl_lane *views, struct dapl_evd *evd)
{
	const bool any = pace->poll_quick(views, NULL);

	/* The system call can wait for the next poll, and what has just arrived need not. */
	if (any && !pace->skipped) {
		pace->skipped = true;
		return true;
	}
	return poll_slow(pace, &views[1], evd) || any;
}

static NOINLINE bool poll_with_care(struct pace *pace, struct dapl_lane *views,
				    struct dapl_evd *evd)
{
	const bool worked = take_flag(&views[0].busy);
	/* Just after a transfer the next is least likely to be there, so that is the time to pay.
	 */
	const bool just_worked = worked && pace->polls > pace->stride / 2;
	bool any = false;

	pace->quick_worked |= worked;
	if ((++pace->polls >= pace->stride || (just_worked && pace->resting)) &&
	    read_clock(pace, &views[1]))
		any = poll_slow(pace, &views[1], NULL);
	if (pace->resting && !views[1].busy)
		return pace->poll_quick(views, evd) || any;
	return poll_both(pace, views, evd) || any;
}

static bool poll_paced(struct dapl_lane *views, struct dapl_evd *evd)
{
	struct pace *pace = &container_of(views, struct lane, views)->pace;

	if (unlikely(!pace->free_polls || views[1].busy))
		return poll_with_care(pace, views, evd);
	pace->free_polls--;
	return pace->poll_quick(views, evd);
}

void pace_start(struct lane *lane)
{
	const struct transport *transports = lane->runtime->transports;
	const size_t count = lane->runtime->transport_count;

	lane->pace = (struct pace){ .poll_quick = transports[0].ops.poll, .stride = 1 };
	if (count == 1)
		lane->poll = transports[0].ops.poll;
	else if (count == 2 && (transports[1].ops.flags & DAPL_TRANSPORT_POLLS_SLOWLY))
		lane->poll = poll_paced;
	else
		lane->poll = poll_each;
}
