/* Threads that are blocked, and the means of waking them. */
#ifndef DAPL_COMMON_WAITER_H
#define DAPL_COMMON_WAITER_H

#include <poll.h>
#include <pthread.h>

#include "dapl_common/object.h"

enum waiter_sleep {
	WAITER_AWAKE,
	WAITER_LEADING,
	WAITER_FOLLOWING,
};

#define WAIT_INTERRUPTED DAPL_ERROR(DAT_INTERRUPTED_CALL, DAT_SUB_INTERRUPTED)

/* A thread in dat_evd_wait or dat_cno_wait. */
struct waiter {
	const struct waiter_ops *ops;
	struct ia *ia;
	void *object;
	struct list node;
	bool needs_data; /* it waits for completions, and not only for connection events */
	bool may_spin;
	bool counted;	   /* among the sleepers of its CNO */
	bool aborted;	   /* once this is set, the object may be gone */
	DAT_RETURN status; /* of a wait that was aborted */
	bool interrupted;  /* by a signal handler that has ended the wait: the adapter may be gone
			      too */
	pthread_t thread;
	struct list blocked_node;
	enum waiter_sleep role, sleep; /* for the whole wait, and now */
	uint32_t woken;		       /* a follower's futex */
	struct pollfd fds[2];	       /* a leader's */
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
 * It lets go of the lock meanwhile, and for good if the thread is cancelled.
 */
void waiter_block(struct waiter *waiter, DAT_TIMEOUT timeout);
void waiter_wake(struct waiter *waiter);
void waiter_abort(struct waiter *waiter, DAT_RETURN status);
/*
 * If this thread is in a wait on the adapter, it is now running a signal handler, or the atexit
 * handlers after one, and may never return to that wait. This ends it, so that it is in nobody's
 * way.
 */
void waiters_end_interrupted(struct ia *ia, DAT_RETURN status);

/* Writes to or empties an eventfd, without being a cancellation point. */
void eventfd_signal(int fd);
void eventfd_clear(int fd);
/* The futex may be gone by now: whoever has its place then sees a wake-up without a cause. */
void futex_wake(uint32_t *futex);

#endif
