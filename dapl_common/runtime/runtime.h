/*
 * An open adapter's locks, lanes and thread. Nothing in this folder knows a DAT object.
 *
 * The data path holds one lane's lock and waits for no other. All else holds the adapter's lock,
 * and adds the lanes that it touches. Since only one thread at a time has several, they need no
 * order. What the data path cannot do with its own lane, it leaves as a task for the adapter's next
 * holder.
 */
#ifndef DAPL_COMMON_RUNTIME_H
#define DAPL_COMMON_RUNTIME_H

#include "dapl_common/runtime/errand.h"
#include "dapl_common/runtime/lane.h"

/* A zeroed one is not queued. */
struct task {
	void (*run)(struct task *task);
	struct list node;
	bool queued, early;
	bool slow; /* it calls into a device, and a look for events does not wait for it */
};

struct runtime {
	/* These two outlive the adapter, for callers with a stale handle. */
	struct fair_mutex mutex;
	uint32_t process;

	struct list held;	       /* the lanes that the mutex's holder has added */
	_Atomic unsigned int visitors; /* calls that have let go of their lock and will come back */
	struct lane *lanes[DAPL_LANES_MAX];
	uint32_t lane_count, lane_limit;
	bool paused;	 /* those lanes, by dapl_lanes_pause() */
	bool guards_fds; /* the mutex's holder has called dapl_fd_guard_begin() */

	struct reactor reactor;
	struct errands errands;

	_Alignas(LINE_PAIR) _Atomic unsigned int unfinished_tasks;
	_Atomic unsigned int unfinished_quick_tasks;
	struct list tasks, early_tasks; /* under the reactor's mutex */
	struct dapl_timer task_timer;

	/* Fixed once it is open. */
	_Alignas(LINE_PAIR) const char *name;
	bool one_lock; /* there is one lane, and whoever holds it has the whole adapter */
	uint64_t spin_limit;
	size_t transport_count;
	struct transport transports[DAPL_TRANSPORTS_MAX];
	struct wakers shared_wakers; /* of a transport that shares its wake_fd */
};

#define for_each_transport(transport, runtime)                                                     \
	for (struct transport * (transport) = (runtime)->transports;                               \
	     (transport) < (runtime)->transports + (runtime)->transport_count; (transport)++)

/* They are the same for all of an adapter's transports. */
static inline const struct traits *traits_of(const struct runtime *runtime)
{
	return &runtime->transports[0].ops.traits;
}

/* Everything from `held` on is zeroed. It returns with the lock. */
void runtime_init(struct runtime *runtime, const char *name);

/* Fails only if it was inherited through fork, and in a call that interrupts another. */
bool runtime_lock(struct runtime *runtime);
/* Follows that, on an adapter that is known to be open. */
void runtime_hold_if_one_lock(struct runtime *runtime);
/* Both of those. */
void runtime_relock(struct runtime *runtime);
/* Runs the tasks first. */
void runtime_unlock(struct runtime *runtime);
/* The same without a look at an adapter that may be gone. */
void runtime_unlock_only(struct runtime *runtime);

extern THREAD_LOCAL const struct runtime *held_runtime __attribute__((visibility("hidden")));

static inline bool runtime_is_mine(const struct runtime *runtime)
{
	return held_runtime == runtime;
}

/* Whether this thread has the adapter's lock, and has not added the lane's. */
static inline bool lane_is_unheld(const struct lane *lane)
{
	return held_runtime && !list_linked(&lane->held_node);
}

/* Whether this thread, which holds one of its locks, may do what needs the adapter's. */
static inline bool runtime_controls(const struct runtime *runtime)
{
	return runtime->one_lock || runtime_is_mine(runtime);
}

/* With the adapter's lock: adds a lane's. On the data path it does nothing. */
void lane_hold(struct lane *lane);
/* Runs the tasks and gives back all lanes, between two jobs that have nothing in common. */
void runtime_settle(struct runtime *runtime);
/* The second half of that. */
void runtime_give_lanes_back(struct runtime *runtime);
void runtime_give_back(struct lane *lane);

/* Tasks run in order, the early ones first. Queuing needs no lock, and twice is as once. */
void task_queue(struct runtime *runtime, struct task *task);
void task_cancel(struct runtime *runtime, struct task *task);
void tasks_run(struct runtime *runtime);
/* From within a task. */
void tasks_run_early(struct runtime *runtime);

static inline bool tasks_are_pending(const struct runtime *runtime)
{
	return unlikely(load_relaxed(&runtime->unfinished_tasks));
}

static inline bool quick_tasks_are_pending(const struct runtime *runtime)
{
	return unlikely(load_relaxed(&runtime->unfinished_quick_tasks));
}

#endif
