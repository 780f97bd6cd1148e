/*
 * A lane's lock: a mutex that a thread which takes it often enough comes to own.
 *
 * An atomic read-modify-write waits for every earlier store, and on the data path those go to cache
 * lines that the peer is polling. So the owner enters with ordinary stores, and any other thread
 * pays for both: it takes the mutex, clears `owner`, makes all threads pass a barrier
 * (membarrier(2)), and waits until the owner is outside. test/model/lock.pml checks this.
 */
#ifndef DAPL_COMMON_LOCK_H
#define DAPL_COMMON_LOCK_H

#include <dapl/provider.h>

#include "dapl_common/runtime/fair_mutex.h"
#include "dapl_common/runtime/thread.h"

struct lock {
	struct thread *_Atomic owner;
	uint32_t id;
	uint32_t process; /* the process_generation in which it can be taken */
	struct fair_mutex mutex;
	const struct thread *last_taker;
	uint32_t streak, streak_to_own, streak_min;
	uint64_t owned_since;
};

/* The lock is zeroed, or was used before: late callers with a stale handle may still take it. */
void lock_init(struct lock *lock, bool for_data);

/* For a thread that has entered, and may take several. They do not count towards owning. */
void lock_take(struct lock *lock);

static inline void lock_give(struct lock *lock)
{
	fair_mutex_unlock(&lock->mutex);
}

bool lock_acquire_by_mutex(struct lock *lock);
/* Both return `status`, so that they can be tail calls. */
DAT_RETURN lock_release_mutex(DAT_RETURN status);
DAT_RETURN lock_wake_revokers(DAT_RETURN status);

static ALWAYS_INLINE DAT_RETURN lock_release_as_owner(struct thread *self, DAT_RETURN status)
{
	/* Pairs with the load in revoke_ownership(), whose barrier orders the next load here. */
	store_release(&self->inside, 0);
	atomic_signal_fence(memory_order_seq_cst);
	return unlikely(load_relaxed(&self->revokers)) ? lock_wake_revokers(status) : status;
}

/* Releases the one lock that this thread holds on the data path, however it took that. */
static ALWAYS_INLINE DAT_RETURN lock_release(DAT_RETURN status)
{
	struct thread *self = this_thread;

	return unlikely(self->by_mutex) ? lock_release_mutex(status)
					: lock_release_as_owner(self, status);
}

/*
 * The next three make no call, so their callers save no registers. A thread that is ready tries
 * the other two in order, and lock_retreat() must follow unless it keeps what they gave it.
 */
static ALWAYS_INLINE bool thread_is_ready(const struct thread *self)
{
	return likely(!load_relaxed(&self->inside));
}

static ALWAYS_INLINE bool lock_try_as_owner(struct thread *self, struct lock *lock)
{
	store_relaxed(&self->inside, lock->id);
	atomic_signal_fence(memory_order_seq_cst);
	/* Either this sees the revoker's store, or its barrier shows it `inside`. */
	return likely(load_acquire(&lock->owner) == self);
}

/* It fails if the mutex is held, the lock has an owner, or a revoker has to be woken. */
static ALWAYS_INLINE bool lock_try_by_mutex(struct thread *self, struct lock *lock)
{
	store_relaxed(&self->inside, INSIDE_BY_MUTEX);
	if (unlikely(lock->process != process_generation || !fair_mutex_try(&lock->mutex)))
		return false;
	self->by_mutex = lock;
	return likely(!load_relaxed(&lock->owner) && !load_relaxed(&self->revokers));
}

void lock_retreat(void);

/* Fails only on a lock that was inherited through fork, and in a call that interrupts another. */
static ALWAYS_INLINE bool lock_acquire(struct lock *lock)
{
	struct thread *self = this_thread;

	if (thread_is_ready(self)) {
		if (lock_try_as_owner(self, lock) || lock_try_by_mutex(self, lock))
			return true;
		lock_retreat();
	}
	return lock_acquire_by_mutex(lock);
}

/* This thread will never own a lock. */
void lock_shun_ownership(void);

#endif
