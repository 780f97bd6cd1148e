/* Threads that are blocked, and the means of waking them. Under the lock of the waiter's lane. */
#ifndef DAPL_COMMON_WAITER_H
#define DAPL_COMMON_WAITER_H

#include <poll.h>

#include "dapl_common/runtime/lane.h"

#define WAIT_INTERRUPTED DAPL_ERROR(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED)

/* A thread in dat_evd_wait or dat_cno_wait. */
struct waiter {
	const struct waiter_ops *ops;
	void *object;
	struct lane *_Atomic lane;
	struct list node;
	bool needs_data; /* it waits for completions, and not only for connection events */
	bool may_spin;
	bool counted;	   /* among the sleepers of its CNO */
	bool aborted;	   /* once this is set, the object, the lane and the adapter may be gone */
	DAT_RETURN status; /* of a wait that was aborted */

	struct runtime *runtime;
	uint64_t since;
	const struct thread *thread;
	struct waiter *outer; /* the wait that this thread's signal handler has interrupted */
	bool joined;	      /* its lane's progress, as the leader or a follower */
	bool asleep;
	uint32_t woken;	       /* a follower's futex */
	struct wakers *wakers; /* that it has taken; only its own thread changes this */
	uint32_t *word;	       /* a transport's futex, on which a leader sleeps in place of those */
	uint32_t word_was;
	struct pollfd fds[DAPL_TRANSPORTS_MAX + 1];
	int cancel_type;
};

struct waiter_ops {
	void (*poll)(struct waiter *waiter);
	void (*before_sleep)(struct waiter *waiter);
	bool (*satisfied)(const struct waiter *waiter);
	void (*detach)(struct waiter *waiter);
};

/*
 * Blocks an attached waiter until it is satisfied or aborted, or the time is up, and detaches it.
 * It lets go of the lane meanwhile, and for good if the thread is cancelled. It returns with the
 * lock of the lane that the waiter is in by then.
 */
void waiter_block(struct waiter *waiter, DAT_TIMEOUT timeout);
void waiter_wake(struct waiter *waiter);
void waiter_abort(struct waiter *waiter, DAT_RETURN status);
/* Ends its part as the leader or a follower, and has it take another. */
void waiter_depose(struct waiter *waiter);
/* With both lanes held. */
void waiter_move(struct waiter *waiter, struct lane *to);

/*
 * If this thread is in a wait, it is now running a signal handler, or the atexit handlers after
 * one, and may never return to that wait. These end it, so that it is in nobody's way: the first if
 * it is this one, whose lane is held, and the second, with the adapter's lock, if it is on that
 * adapter.
 */
void waiter_end_if_interrupted(struct waiter *waiter, DAT_RETURN status);
void waiters_end_interrupted(const struct runtime *runtime, DAT_RETURN status);

#endif
