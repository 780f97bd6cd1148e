/*
 * Who moves the data. At any time it is one of three:
 *
 *   the consumers, when they poll all the time ("attended"; only a software provider cares);
 *   the leader, a waiting consumer that sleeps on the provider's wake_fd itself;
 *   the adapter's thread, which watches wake_fd when there is neither.
 *
 * Attention is earned and expires. A consumer earns it with `patience` polls. The thread then looks
 * at the count of polls once a tick, without the lock, and takes over when it stands still. If data
 * lay waiting and the consumer calls right after it is placed, the consumer was spinning on that
 * memory: patience grows, so that such a program is seldom taken for a polling one again.
 */
#ifndef DAPL_COMMON_PROGRESS_H
#define DAPL_COMMON_PROGRESS_H

#include "dapl_common/object.h"

struct waiter;

struct progress {
	_Atomic uint32_t polls;
	_Atomic bool attended;
	bool earning; /* polls count towards attention */
	uint32_t credit;
	_Atomic uint32_t patience;
	uint64_t rescued_at; /* when the thread last placed data that polling had left */

	uint32_t polls_at_tick; /* these three are the thread's own */
	uint32_t attended_ms;
	uint64_t next_tick;

	struct waiter *leader;
	unsigned int followers; /* other sleepers that need data moved, and CNOs that signal */
	int leader_fd;		/* wakes the leader */
	struct dapl_watch wake;
	bool listening;
	struct dapl_timer rearm;

	uint64_t spin_limit;
	unsigned int spin_misses, spins_to_skip;
};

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

DAT_RETURN progress_open(struct ia *ia);
void progress_close(struct ia *ia);

void progress_earn(struct ia *ia, uint32_t credit);
/* Counts something that sleeps and needs data moved, or ceases to. */
void progress_follow(struct ia *ia, bool following);
/* Makes the waiter the leader, or ends its lead. */
void progress_lead(struct ia *ia, struct waiter *leader);
/* Arms a software provider for the leader. Returns when to do so again. */
uint64_t progress_arm(struct ia *ia);

/* For the adapter's thread. Only the last needs the lock. */
int progress_tick_ms(struct ia *ia);
bool progress_deserted(struct ia *ia);
void progress_take_over(struct ia *ia);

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
