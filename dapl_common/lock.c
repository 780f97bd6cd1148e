/* The slow half of the adapter lock: granting and revoking ownership. */
#include "dapl_common/lock.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "dapl_common/process.h"

/* Uninterrupted acquisitions that earn ownership: enough to pay for the barrier that ends it. */
#ifndef OWNERSHIP_STREAK
#define OWNERSHIP_STREAK 256
#endif

/* Stands for every thread that has never owned a lock. */
static struct lock_thread anonymous;
THREAD_LOCAL struct lock_thread *lock_self = &anonymous;

static struct lock_thread *free_threads, *newest_thread; /* under process_mutex */
static pthread_key_t thread_key;
static bool have_thread_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static _Atomic uint32_t last_id;
static _Atomic bool have_barrier;

static void thread_exited(void *record)
{
	struct lock_thread *self = record;

	lock_self = &anonymous;
	pthread_mutex_lock(&process_mutex);
	self->next_free = free_threads;
	free_threads = self;
	pthread_mutex_unlock(&process_mutex);
}

static void create_key(void)
{
	have_thread_key = pthread_key_create(&thread_key, thread_exited) == 0;
}

static bool name_this_thread(void)
{
	if (lock_self != &anonymous)
		return true;
	pthread_mutex_lock(&process_mutex);
	struct lock_thread *self = free_threads;
	if (self) {
		free_threads = self->next_free;
	} else if ((self = aligned_alloc(_Alignof(struct lock_thread), sizeof(*self)))) {
		*self = (struct lock_thread){ .older = newest_thread };
		newest_thread = self;
	}
	pthread_mutex_unlock(&process_mutex);
	if (!self)
		return false;
	if (pthread_setspecific(thread_key, self) != 0) {
		thread_exited(self);
		return false;
	}
	lock_self = self;
	return true;
}

/* The lock is zeroed, or was used before: late callers with a stale handle may still take it. */
void lock_init(struct lock *lock)
{
	pthread_once(&key_once, create_key);
	if (have_thread_key && !have_barrier)
		have_barrier =
			!syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	if (lock->id)
		return;
	lock->id = ++last_id;
	pthread_mutex_init(&lock->mutex, NULL);
}

void lock_abandon(struct lock *lock)
{
	lock->defunct = true;
	lock->owner = NULL;
	have_barrier = false;
}

static void revoke_ownership(struct lock *lock, struct lock_thread *owner)
{
	lock->owner = NULL;
	owner->revokers++;
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
		/* A seccomp filter came after registration. No store stays buffered this long. */
		const struct timespec grace = { .tv_nsec = 10000000 };

		have_barrier = false;
		while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &grace, NULL) != 0)
			continue;
	}
	/* Pairs with the store in lock_step_outside(). */
	while (load_acquire(&owner->inside) == lock->id)
		syscall(SYS_futex, &owner->inside, FUTEX_WAIT_PRIVATE, lock->id, NULL);
	owner->revokers--;
}

void lock_wake_revokers(void)
{
	syscall(SYS_futex, &lock_self->inside, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

bool lock_acquire_mutex(struct lock *lock)
{
	lock_retreat();
	if (lock->defunct)
		return false;
	pthread_mutex_lock(&lock->mutex);

	struct lock_thread *owner = load_relaxed(&lock->owner);
	if (owner)
		revoke_ownership(lock, owner);
	if (lock->last_taker != &lock_self) {
		lock->last_taker = &lock_self;
		lock->streak = 0;
	} else if (++lock->streak >= OWNERSHIP_STREAK && have_barrier && name_this_thread()) {
		store_relaxed(&lock->owner, lock_self);
	}
	return true;
}
