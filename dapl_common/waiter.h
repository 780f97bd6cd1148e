/* Threads that are blocked, and the means of waking them. */
#ifndef DAPL_COMMON_WAITER_H
#define DAPL_COMMON_WAITER_H

#include "dapl_common/object.h"

enum waiter_sleep {
	WAITER_AWAKE,
	WAITER_LEADING,
	WAITER_FOLLOWING,
};

/* A thread in dat_evd_wait or dat_cno_wait. */
struct waiter {
	const struct waiter_ops *ops;
	struct ia *ia;
	void *object;
	struct list node;
	bool needs_data; /* it waits for completions, and not only for connection events */
	bool may_spin;
	bool counted;	    /* among the sleepers of its CNO */
	DAT_RETURN aborted; /* once this is set, the object may be gone */
	enum waiter_sleep sleep;
	uint32_t woken; /* a follower's futex */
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

/* Writes to or empties an eventfd, without being a cancellation point. */
void eventfd_signal(int fd);
void eventfd_clear(int fd);
/* The futex may be gone by now: whoever has its place then sees a wake-up without a cause. */
void futex_wake(uint32_t *futex);

#endif
