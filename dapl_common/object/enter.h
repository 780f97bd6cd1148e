/* How a call gets from a handle to its lock, and lets go of that again. */
#ifndef DAPL_COMMON_ENTER_H
#define DAPL_COMMON_ENTER_H

#include "dapl_common/object/ia.h"

/* ---- The data path, which takes the object's lane. It ends with lock_release(). */

/* With that lane's lock: whether the object is live, of this kind, and still in the lane. */
static ALWAYS_INLINE bool is_in_lane(const struct object *object, DAT_HANDLE_TYPE kind,
				     const struct lane *lane)
{
	return likely(object_kind(object) == kind && load_relaxed(&object->lane) == lane);
}

/* The two ways in that make no call; lock.h has their rules. */
static ALWAYS_INLINE bool enter_as_owner(struct thread *self, DAT_HANDLE handle,
					 DAT_HANDLE_TYPE kind, struct lane **lane)
{
	/* Pairs with the stores in object_new() and group_move(). A freed object keeps a lane. */
	*lane = load_acquire(&((struct object *)handle)->lane);
	return lock_try_as_owner(self, &(*lane)->lock) && is_in_lane(handle, kind, *lane);
}

static ALWAYS_INLINE bool enter_by_mutex(DAT_HANDLE handle, DAT_HANDLE_TYPE kind,
					 struct lane **lane)
{
	*lane = load_acquire(&((struct object *)handle)->lane);
	return lock_try_by_mutex(this_thread, &(*lane)->lock) && is_in_lane(handle, kind, *lane);
}

/* NULL unless the handle, which is a pointer, is of a live object of this kind. */
struct lane *enter_lane_slowly(DAT_HANDLE handle, DAT_HANDLE_TYPE kind);

static ALWAYS_INLINE struct lane *enter_lane(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct lane *lane;

	if (thread_is_ready(this_thread)) {
		if (enter_as_owner(this_thread, handle, kind, &lane))
			return lane;
		lock_retreat();
	}
	return enter_lane_slowly(handle, kind);
}

/* ---- Other calls. They take the adapter's lock and the object's lane, and cannot be cancelled. */

struct ia *enter(DAT_HANDLE handle, DAT_HANDLE_TYPE kind);
DAT_RETURN leave(struct ia *ia, DAT_RETURN status);
/* The part of leave() that is left to do when the adapter is gone. */
void allow_cancellation(void);

/* Lets go of all locks. The adapter stays open until ia_step_in(), which holds no lane. */
void ia_step_out(struct ia *ia);
void ia_step_in(struct ia *ia);
/* Whether this thread is between those two, as it is when a signal handler has interrupted it. */
bool ia_is_visited_by_this_thread(const struct ia *ia);

/*
 * ---- For both. These let go of the caller's locks, and return with the same kind. If the result
 * is false the object has been freed meanwhile, and on the data path the adapter may be gone too.
 */

/* Naps for that many nanoseconds, if any, and has the pending tasks run. */
bool object_pause(struct object *object, uint64_t time);
/* The same, and then calls `action` with the adapter's lock and the object's lane. */
bool object_control(struct object *object, uint64_t time, void (*action)(struct object *object));

/* A wait for a peer to finish a copy that it has begun. It starts zeroed. */
struct peer_wait {
	uint64_t since;
	bool logged;
};

/* Both return how long to pause before asking again. The second logs a peer that takes long. */
uint64_t peer_wait_pause(struct peer_wait *wait);
uint64_t peer_wait_next(struct peer_wait *wait, const struct ia *ia, pid_t peer, const char *what);

#endif
