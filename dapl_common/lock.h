/*
 * The adapter lock: a mutex that a thread which takes it often enough comes to own.
 *
 * An atomic read-modify-write waits for every earlier store, and on the data path those go to cache
 * lines that the peer is polling. So the owner enters with plain stores, and any other thread pays
 * for both: it takes the mutex, clears `owner`, makes all threads pass a barrier (membarrier(2)),
 * and waits until the owner is outside.
 *
 * A thread holds at most one of these locks at a time. One that asks for a second is running a
 * signal handler, which has interrupted a call half-way, and is refused.
 */
#ifndef DAPL_COMMON_LOCK_H
#define DAPL_COMMON_LOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <dapl/kit/compiler.h>

/* Never freed, so that a lock can point at it after its thread has gone. */
struct lock_thread {
	_Alignas(64) _Atomic uint32_t inside; /* the id of the lock that it holds as owner, or 0 */
	_Atomic uint32_t revokers;	      /* threads that may be waiting for it to leave */
	bool reentered; /* lock_try_as_owner() has just found it inside already */
	struct lock_thread *next_free;
	/* Keeps it reachable in a forked child, which lacks its thread. */
	struct lock_thread *older;
};

struct lock {
	struct lock_thread *_Atomic owner;
	uint32_t id;
	bool defunct; /* inherited through fork: it can never be taken */
	pthread_mutex_t mutex;
	const void *last_taker;
	uint32_t streak;
};

/* Only glibc keeps room for the quick kind of variable in libraries that are loaded later. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

extern THREAD_LOCAL struct lock_thread *lock_self __attribute__((visibility("hidden")));

/* Any of the library's mutexes, counted so that a signal handler can tell. */
void mutex_lock(pthread_mutex_t *mutex);
void mutex_unlock(pthread_mutex_t *mutex);
/* Whether this thread holds a lock or a mutex, or is just taking or releasing one. */
bool lock_is_held(void);
/* The same, with a message the first time. */
bool lock_refuses_thread(void);

void lock_init(struct lock *lock);
void lock_abandon(struct lock *lock);
bool lock_acquire_mutex(struct lock *lock);
void lock_release_mutex(struct lock *lock);
void lock_wake_revokers(void);

/* Leaves as the owner. Returns whether lock_wake_revokers() has to follow. */
static ALWAYS_INLINE bool lock_step_outside(void)
{
	struct lock_thread *self = lock_self;

	/* Pairs with the load of `inside` in revoke_ownership().
	 * The barrier there orders the next load. */
	store_release(&self->inside, 0);
	atomic_signal_fence(memory_order_seq_cst);
	return unlikely(load_relaxed(&self->revokers));
}

/* Undoes lock_try_as_owner(), whatever that returned. */
static ALWAYS_INLINE void lock_retreat(void)
{
	if (unlikely(lock_self->reentered))
		lock_self->reentered = false;
	else if (load_relaxed(&lock_self->inside) && lock_step_outside())
		lock_wake_revokers();
}

/* Makes no call, so its caller saves no registers. lock_retreat() must follow a failure. */
static ALWAYS_INLINE bool lock_try_as_owner(struct lock *lock)
{
	struct lock_thread *self = lock_self;

	if (unlikely(load_relaxed(&self->inside))) {
		self->reentered = true;
		return false;
	}
	if (unlikely(load_relaxed(&lock->owner) != self))
		return false;
	store_relaxed(&self->inside, lock->id);
	atomic_signal_fence(memory_order_seq_cst);
	/* Either this sees the revoker's store, or its barrier shows it `inside`. */
	return likely(load_acquire(&lock->owner) == self);
}

/* Fails only on a defunct lock, and if lock_is_held(). */
static ALWAYS_INLINE bool lock_acquire(struct lock *lock)
{
	return lock_try_as_owner(lock) || lock_acquire_mutex(lock);
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
	if (unlikely(!load_relaxed(&lock_self->inside)))
		lock_release_mutex(lock);
	else if (lock_step_outside())
		lock_wake_revokers();
}

#endif
