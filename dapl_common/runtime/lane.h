/*
 * A lane is what a thread needs for itself on the data path: a lock, the keys that it has used, and
 * the means to move data. One without the last two is a bare lane, for what only needs a lock.
 */
#ifndef DAPL_COMMON_LANE_H
#define DAPL_COMMON_LANE_H

#include <dapl/kit/list.h>

#include "base/keymap.h"
#include "dapl_common/runtime/lock.h"
#include "dapl_common/runtime/pace.h"
#include "dapl_common/runtime/progress.h"
#include "dapl_common/runtime/transport.h"

/* Lanes are never freed, so that a stale handle still leads to a lock. */
struct lane {
	struct lock lock;
	struct lane *next_free;

	const struct thread *_Atomic user; /* the thread that it is meant for; changed when held */
	bool (*poll)(struct dapl_lane *first_view, struct dapl_evd *evd);
	/* The last that a request and a receive have used: programs post from few regions. */
	struct recent_key {
		const struct dapl_region *region; /* never NULL */
		uint32_t key;
	} recent_keys[2];
	struct keymap local_keys, remote_keys;
	struct dapl_lane views[DAPL_TRANSPORTS_MAX]; /* by transport */
	struct progress progress;
	struct pace pace;
	struct runtime *runtime;
	bool bare;

	/* Under the adapter's lock. */
	struct list held_node;
	size_t members;
};

static inline struct lane *lane_of(const struct dapl_lane *view)
{
	return view->whole;
}

static inline uint32_t lane_key_epoch(const struct lane *lane)
{
	return lane->views[0].key_epoch;
}

static inline void lane_forget_recent_keys(struct lane *lane)
{
	static const struct dapl_region of_no_zone;

	for (size_t i = 0; i < ARRAY_SIZE(lane->recent_keys); i++)
		lane->recent_keys[i] = (struct recent_key){ &of_no_zone, 0 };
}

/* Has the transports report what they have for the EVD, or for all. False if nothing. */
static ALWAYS_INLINE bool lane_poll(struct lane *lane, struct dapl_evd *evd)
{
	return lane->poll(lane->views, evd);
}

/* Takes the lock of the lane that is named there, which changes until then. As lock_acquire(). */
struct lane *lane_acquire(struct lane *const _Atomic *place);

/* The rest needs the adapter's lock. A new lane is held; NULL has been logged. */

/* Adds one to the adapter's. Its tables have room for so many keys. */
struct lane *lane_open(struct runtime *runtime, uint32_t key_room);
/* A bare one. `for_data` says that it will not stay so. */
struct lane *lane_new(struct runtime *runtime, bool for_data);
void lane_close(struct lane *lane);
/* Whether a thread that has been woken has yet to let go of a lane's descriptors. */
bool lanes_are_slept_on(const struct runtime *runtime);

/* The lane that is meant for this thread, or NULL. */
struct lane *lane_of_this_thread(const struct runtime *runtime);

#endif
