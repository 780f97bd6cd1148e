/* Events going into an EVD and coming out. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "dapl_common/event/cno.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/waiter.h"

/* An EVD that nobody reads stops growing here. */
#define OVERFLOW_CAPACITY_MAX (1U << 22)

bool evd_reallocate(struct evd *evd, uint32_t capacity)
{
	capacity = MAX(capacity, DAPL_POLL_BATCH);

	DAT_EVENT *events = heap_lines(capacity * sizeof(*events));
	if (!events)
		return false;
	for (uint32_t i = 0; i < evd->count; i++)
		events[i] = *evd_event_at(evd, i);
	free(evd->events);
	evd->events = events;
	evd->capacity = capacity;
	evd->first = 0;
	return true;
}

static bool grow_if_full(struct evd *evd)
{
	if (evd->count < evd->capacity ||
	    (evd->capacity < OVERFLOW_CAPACITY_MAX && evd_reallocate(evd, 2 * evd->capacity)))
		return true;
	log_error("%s: dropping an event: its EVD already holds %u", evd->object.ia->info.name,
		  evd->count);
	return false;
}

/* The async EVD has nowhere to report its own overflow, so it only grows. */
void evd_append_async(struct ia *ia, const DAT_EVENT *event)
{
	struct evd *evd = ia->async_evd;

	ia->counters[DCNT_IA_ASYNC_ERROR]++;
	if (!evd)
		return;
	lane_hold(evd->object.lane);
	if (!grow_if_full(evd))
		return;
	*evd_next(evd) = *event;
	evd_next(evd)->evd_handle = evd;
	evd_commit(evd, true);
}

void dapl_evd_signalled(struct dapl_evd *pub)
{
	struct evd *evd = evd_of(pub);

	if (evd->solicited_streams && evd->count) {
		evd->quiet = 0;
		evd_announce(evd);
	}
}

void evd_report_overflow(struct evd *evd)
{
	if (evd->overflowed)
		return;
	evd->overflowed = true;
	evd_post_async(evd->object.ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, evd, DAT_EVD_OVERFLOW_ERROR);
}

bool evd_make_room(struct evd *evd)
{
	/* A device's completions come in batches, out of a queue that had room for them. */
	if (!ia_traits(evd->object.ia)->queues_completions)
		evd_report_overflow(evd);
	return grow_if_full(evd);
}

void evd_post(struct evd *evd, const DAT_EVENT *event)
{
	lane_hold(evd->object.lane);
	if (evd->count >= evd->pub.length)
		evd_report_overflow(evd);

	DAT_EVENT *slot = evd_reserve(evd);
	if (slot) {
		*slot = *event;
		slot->evd_handle = evd;
		evd_commit(evd, true);
	}
}

static bool reached_threshold(const struct evd *evd)
{
	return evd_has_waking_event(evd) && evd->count >= evd->threshold;
}

void evd_announce(struct evd *evd)
{
	if (!evd->waiter) {
		cno_notice(evd, true);
	} else if (reached_threshold(evd)) {
		/* So that a device is not armed for a waiter that is about to leave. */
		evd->pub.watched = false;
		waiter_wake(evd->waiter);
	}
}

void evd_withdraw(struct evd *evd, bool (*unwanted)(const DAT_EVENT *event, void *context),
		  void *context)
{
	uint32_t kept = 0;
	uint32_t quiet = 0;

	lane_hold(evd->object.lane);
	for (uint32_t i = 0; i < evd->count; i++) {
		if (unwanted(evd_event_at(evd, i), context))
			continue;
		*evd_event_at(evd, kept++) = *evd_event_at(evd, i);
		quiet += evd->count - i <= evd->quiet;
	}
	evd->count = kept;
	evd->quiet = quiet;
	evd->overflowed &= kept > 0;
	cno_notice(evd, false);
}

static void pop_and_tell_cno(struct evd *evd, DAT_EVENT *event)
{
	evd_pop(evd, event);
	if (evd->cno)
		cno_notice(evd, false);
}

static COLD bool waiter_remains(struct evd *evd)
{
	waiter_end_if_interrupted(evd->waiter, WAIT_INTERRUPTED);
	return evd->waiter;
}

/*
 * Comes before a consumer looks at the EVD, and is false if that has been freed meanwhile. A task
 * may have an event for it that belongs before a completion which the consumer has seen already.
 */
static ALWAYS_INLINE bool get_ready(struct evd *evd)
{
	if (likely(evd->carries_data))
		return group_follow_thread(&evd->object);
	return evd->count || !quick_tasks_are_pending(&evd->object.ia->runtime) ||
	       object_pause(&evd->object, 0);
}

/* A consumer with a descriptor or an agent for the EVD is about to rely on that, not to poll. */
static void poll_for_consumer(struct evd *evd, bool may_sleep)
{
	struct lane *lane = evd->object.lane;

	lane_poll(lane, &evd->pub);
	progress_count_call(lane, may_sleep, evd->cno && evd->cno->signals);
}

/* If this succeeds the EVD has an event. */
static ALWAYS_INLINE DAT_RETURN begin_dequeue(struct evd *evd, const DAT_EVENT *event)
{
	if (unlikely(!get_ready(evd)))
		return BAD_HANDLE(_EVD);
	if (unlikely(!event || (evd->waiter && waiter_remains(evd))))
		return event ? BAD_STATE(EVD_WAITER) : BAD_ARGUMENT(2);

	const bool polls = !evd->count && evd->carries_data;
	if (polls)
		poll_for_consumer(evd, false);
	evd->dequeues[(polls ? DEQUEUE_POLLED : DEQUEUE_QUEUED) + !evd->count]++;
	return evd->count ? DAT_SUCCESS : DAT_QUEUE_EMPTY;
}

DAT_RETURN evd_dequeue_any(struct evd *evd, DAT_EVENT *event)
{
	const DAT_RETURN status = begin_dequeue(evd, event);

	if (!status)
		pop_and_tell_cno(evd, event);
	return lock_release(status);
}

DAT_RETURN evd_dequeue_many(DAT_EVD_HANDLE handle, DAT_EVENT *events, DAT_COUNT room,
			    DAT_COUNT *count)
{
	struct evd *evd = handle;

	if (unlikely(!enter_lane(handle, DAT_HANDLE_TYPE_EVD)))
		return BAD_HANDLE(_EVD);
	if (unlikely(room < 1 || !count))
		return lock_release(count ? BAD_ARGUMENT(3) : BAD_ARGUMENT(4));
	*count = 0;

	const DAT_RETURN status = begin_dequeue(evd, events);
	if (status)
		return lock_release(status);

	const uint32_t taken = MIN(evd->count, (uint32_t)room);
	for (uint32_t i = 0; i < taken; i++)
		evd_pop(evd, &events[i]);
	if (evd->cno)
		cno_notice(evd, false);
	evd->dequeues[DEQUEUE_QUEUED] += taken - 1;
	*count = (DAT_COUNT)taken;
	return lock_release(DAT_SUCCESS);
}

static void poll_for_waiter(struct waiter *waiter)
{
	struct evd *evd = waiter->object;

	lane_poll(waiter->lane, &evd->pub);
	progress_count_if_polled(waiter->lane);
}

static void before_sleep(struct waiter *waiter)
{
	struct evd *evd = waiter->object;

	evd->counters[DCNT_EVD_WAIT_BLOCKED]++;
	evd_update_watched(evd);
	/* A device cannot say whether what came before it was armed was solicited. */
	if (evd->pub.solicited_only && traits_of(waiter->runtime)->queues_completions)
		evd->quiet = 0;
}

static bool satisfied(const struct waiter *waiter)
{
	return reached_threshold(waiter->object);
}

static void detach(struct waiter *waiter)
{
	struct evd *evd = waiter->object;

	evd->waiter = NULL;
	evd->pub.watched = false;
	if (evd->cno)
		evd_update_watched(evd);
	cno_notice(evd, true);
}

static NOINLINE DAT_RETURN block(struct evd *evd, DAT_TIMEOUT timeout, uint32_t threshold)
{
	static const struct waiter_ops ops = { poll_for_waiter, before_sleep, satisfied, detach };
	struct waiter waiter = {
		.ops = &ops,
		.lane = evd->object.lane,
		.object = evd,
		.needs_data = evd->carries_data,
		.may_spin = evd->carries_data && !evd->pub.solicited_only,
	};

	evd->waiter = &waiter;
	evd->threshold = threshold;
	cno_notice(evd, false);
	waiter_block(&waiter, timeout);
	if (!waiter.aborted && evd->count >= threshold)
		evd->counters[DCNT_EVD_WAIT_NOTIFY]++;
	return waiter.status;
}

static ALWAYS_INLINE DAT_RETURN wait_locked(struct evd *evd, DAT_TIMEOUT timeout,
					    DAT_COUNT threshold, DAT_EVENT *event, DAT_COUNT *more)
{
	const uint32_t needed = (uint32_t)threshold;

	if (unlikely(threshold < 1 || needed > evd->pub.length))
		return BAD_ARGUMENT(3);
	if (unlikely(!event))
		return BAD_ARGUMENT(4);
	if (unlikely(evd->waiter) && waiter_remains(evd))
		return BAD_STATE(EVD_WAITER);
	if (unlikely(!evd->waitable))
		return BAD_STATE(EVD_UNWAITABLE);
	if (unlikely(needed > 1 && evd->quiet_streams))
		return evd->solicited_streams ? BAD_STATE(EVD_CONFIG_SOLICITED)
					      : BAD_STATE(EVD_CONFIG_NOTIFY);
	evd->counters[DCNT_EVD_WAIT]++;
	if (evd->count < needed && evd->carries_data)
		poll_for_consumer(evd, timeout != 0);
	if (evd->count < needed && timeout) {
		const DAT_RETURN aborted = block(evd, timeout, needed);

		if (aborted)
			return aborted;
	}

	const bool enough = evd->count >= needed;
	if (enough)
		pop_and_tell_cno(evd, event);
	if (more)
		*more = (DAT_COUNT)evd->count;
	return enough ? DAT_SUCCESS : DAT_TIMEOUT_EXPIRED;
}

DAT_RETURN evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
		    DAT_EVENT *event, DAT_COUNT *more)
{
	pthread_testcancel();

	if (unlikely(!enter_lane(handle, DAT_HANDLE_TYPE_EVD)))
		return BAD_HANDLE(_EVD);
	return lock_release(get_ready(handle) ? wait_locked(handle, timeout, threshold, event, more)
					      : BAD_HANDLE(_EVD));
}

DAT_RETURN evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event)
{
	struct evd *evd = handle;

	if (!enter_lane(handle, DAT_HANDLE_TYPE_EVD))
		return BAD_HANDLE(_EVD);
	if (!event || event->event_number != DAT_SOFTWARE_EVENT)
		return lock_release(BAD_ARGUMENT(2));
	if (evd->count >= evd->pub.length)
		return lock_release(DAPL_ERROR(DAT_QUEUE_FULL, DAT_NO_SUBTYPE));

	const DAT_EVENT posted = {
		.event_number = DAT_SOFTWARE_EVENT,
		.event_data.software_event_data = event->event_data.software_event_data,
	};
	evd_post(evd, &posted);
	return lock_release(DAT_SUCCESS);
}
