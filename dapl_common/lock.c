/* The slow half of the adapter lock: granting and revoking ownership. */
#include "dapl_common/lock.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <dapl/kit/log.h>

#include "dapl_common/process.h"

#if HAVE_MEMBARRIER
#include <linux/membarrier.h>
#define membarrier_succeeds(command) (syscall(SYS_membarrier, MEMBARRIER_CMD_##command, 0, 0) == 0)
#else
#define membarrier_succeeds(command) false
#endif

/* Uninterrupted acquisitions that earn ownership: enough to pay for the barrier that ends it. */
#ifndef OWNERSHIP_STREAK
#define OWNERSHIP_STREAK 256
#endif

/* Stands for every thread that has never owned a lock. */
static struct lock_thread anonymous;
THREAD_LOCAL struct lock_thread *lock_self = &anonymous;
static THREAD_LOCAL volatile unsigned int mutexes_held;

static struct lock_thread *free_threads, *newest_thread; /* under process_mutex */
static pthread_key_t thread_key;
static bool have_thread_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static _Atomic uint32_t last_id;
static _Atomic bool have_barrier;

void mutex_lock(pthread_mutex_t *mutex)
{
	mutexes_held++;
	pthread_mutex_lock(mutex);
}

void mutex_unlock(pthread_mutex_t *mutex)
{
	pthread_mutex_unlock(mutex);
	mutexes_held--;
}

bool lock_is_held(void)
{
	return mutexes_held || load_relaxed(&lock_self->inside);
}

static void thread_exited(void *record)
{
	struct lock_thread *self = record;

	lock_self = &anonymous;
	mutex_lock(&process_mutex);
	self->next_free = free_threads;
	free_threads = self;
	mutex_unlock(&process_mutex);
}

static void create_key(void)
{
	have_thread_key = pthread_key_create(&thread_key, thread_exited) == 0;
}

static bool name_this_thread(void)
{
	if (lock_self != &anonymous)
		return true;
	mutex_lock(&process_mutex);
	struct lock_thread *self = free_threads;
	if (self) {
		free_threads = self->next_free;
	} else if ((self = aligned_alloc(_Alignof(struct lock_thread), sizeof(*self)))) {
		*self = (struct lock_thread){ .older = newest_thread };
		newest_thread = self;
	}
	mutex_unlock(&process_mutex);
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
		have_barrier = membarrier_succeeds(REGISTER_PRIVATE_EXPEDITED);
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
	if (!membarrier_succeeds(PRIVATE_EXPEDITED)) {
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

bool lock_refuses_thread(void)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	if (likely(!lock_is_held()))
		return false;
	if (!atomic_flag_test_and_set(&said))
		log_warn(
			"refusing the calls of a signal handler that has interrupted another call");
	return true;
}

bool lock_acquire_mutex(struct lock *lock)
{
	lock_retreat();
	if (lock->defunct || lock_refuses_thread())
		return false;
	mutex_lock(&lock->mutex);

	struct lock_thread *owner = load_relaxed(&lock->owner);
	if (owner)
		revoke_ownership(lock, owner);
	return true;
}

/* Ownership is granted last, or a signal handler could enter as the owner in mid-call. */
void lock_release_mutex(struct lock *lock)
{
	if (lock->last_taker != &lock_self) {
		lock->last_taker = &lock_self;
		lock->streak = 0;
	} else if (++lock->streak >= OWNERSHIP_STREAK && have_barrier && name_this_thread()) {
		store_release(&lock->owner, lock_self);
	}
	mutex_unlock(&lock->mutex);
}
