/* Finding, making and closing lanes. */
#include <string.h>

#include <dapl/kit/heap.h>

#include "dapl_common/runtime/runtime.h"

static struct lane *free_lanes; /* under process_mutex */

struct lane *lane_acquire(struct lane *const _Atomic *place)
{
	for (;;) {
		struct lane *lane = load_acquire(place);

		if (unlikely(!lock_acquire(&lane->lock)))
			return NULL;
		if (likely(load_relaxed(place) == lane))
			return lane;
		lock_release(DAT_SUCCESS);
	}
}

static bool poll_nothing(struct dapl_lane *view, struct dapl_evd *evd)
{
	(void)view, (void)evd;
	return false;
}

struct lane *lane_new(struct runtime *runtime, bool for_data)
{
	const size_t kept = offsetof(struct lane, user);

	mutex_lock(&process_mutex);
	struct lane *lane = free_lanes;
	if (lane)
		free_lanes = lane->next_free;
	mutex_unlock(&process_mutex);
	if (!lane && !(lane = heap_lines_zeroed(sizeof(*lane))))
		return NULL;

	lock_init(&lane->lock, for_data);
	memset((char *)lane + kept, 0, sizeof(*lane) - kept);
	lane->runtime = runtime;
	lane_forget_recent_keys(lane);
	lane->bare = true;
	lane->poll = poll_nothing;
	for_each_transport (transport, runtime)
		lane->views[transport->index] =
			(struct dapl_lane){ .ia = &transport->pub,
					    .index = runtime->lane_count,
					    .key_epoch = runtime->lane_count,
					    .wake_fd = -1,
					    .whole = lane };
	list_init(&lane->held_node);
	lane_hold(lane);
	return lane;
}

static void close_transports(struct lane *lane, size_t count)
{
	while (count--)
		lane->runtime->transports[count].ops.lane_close(&lane->views[count]);
	keymap_free(&lane->local_keys);
	keymap_free(&lane->remote_keys);
}

struct lane *lane_open(struct runtime *runtime, uint32_t key_room)
{
	struct lane *lane = lane_new(runtime, true);
	size_t opened = 0;

	if (!lane)
		return NULL;
	dapl_fd_guard_begin();
	while (opened < runtime->transport_count &&
	       runtime->transports[opened].ops.lane_open(&lane->views[opened]) == DAT_SUCCESS)
		opened++;
	lane->bare = opened < runtime->transport_count ||
		     !keymap_reserve(&lane->local_keys, key_room) ||
		     !keymap_reserve(&lane->remote_keys, key_room) || !progress_open(lane);
	dapl_fd_guard_end();
	if (lane->bare) {
		close_transports(lane, opened);
		lane_close(lane);
		return NULL;
	}
	pace_start(lane);
	runtime->lanes[runtime->lane_count++] = lane;
	progress_update(lane);
	return lane;
}

void lane_close(struct lane *lane)
{
	lane_hold(lane);
	if (!lane->bare) {
		progress_close(lane);
		close_transports(lane, lane->runtime->transport_count);
	}
	runtime_give_back(lane);
	mutex_lock(&process_mutex);
	lane->next_free = free_lanes;
	free_lanes = lane;
	mutex_unlock(&process_mutex);
}

bool lanes_are_slept_on(const struct runtime *runtime)
{
	for (uint32_t i = 0; i < runtime->lane_count; i++) {
		if (runtime->lanes[i]->progress.wakers->slept_on)
			return true;
	}
	return false;
}

struct lane *lane_of_this_thread(const struct runtime *runtime)
{
	for (uint32_t i = 0; i < runtime->lane_count; i++) {
		if (runtime->lanes[i]->user == this_thread)
			return runtime->lanes[i];
	}
	return NULL;
}
