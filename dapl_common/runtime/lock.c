/* The slow half of a lane's lock: its mutex, and granting and revoking ownership. */
#include "dapl_common/runtime/lock.h"

#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl_common/runtime/os.h"

#if HAVE_MEMBARRIER
#include <linux/membarrier.h>
#define membarrier_succeeds(command) (syscall(SYS_membarrier, MEMBARRIER_CMD_##command, 0, 0) == 0)
#else
#define membarrier_succeeds(command) false
#endif

/*
 * A thread owns a lock after a streak of acquisitions. The barrier that ends this interrupts every
 * running thread, so the streak grows whenever an ownership was too brief to have paid for it.
 */
#define STREAK_MIN 8U
#define STREAK_MIN_WITHOUT_DATA 1024U /* each connection event would end it */
#define STREAK_MAX 32768U
#define STREAK_GROWTH 4
#define BRIEF_OWNERSHIP DAPL_MILLISECONDS(1)

/* No store stays in a processor's buffer this long. */
#define STORE_DELAY_MAX DAPL_MILLISECONDS(10)

static _Atomic uint32_t last_id;
static _Atomic uint32_t barrier_process; /* the generation that has registered for it, if any */
static THREAD_LOCAL bool shuns_ownership;

void lock_init(struct lock *lock, bool for_data)
{
	if (barrier_process != process_generation &&
	    membarrier_succeeds(REGISTER_PRIVATE_EXPEDITED))
		barrier_process = process_generation;
	if (lock->process != process_generation)
		*lock = (struct lock){ .id = ++last_id, .process = process_generation };
	fair_mutex_lock(&lock->mutex);
	lock->streak_to_own = lock->streak_min = for_data ? STREAK_MIN : STREAK_MIN_WITHOUT_DATA;
	fair_mutex_unlock(&lock->mutex);
}

void lock_shun_ownership(void)
{
	shuns_ownership = true;
}

static COLD void revoke_ownership(struct lock *lock, struct thread *owner)
{
	lock->owner = NULL;
	owner->revokers++;
	if (!membarrier_succeeds(PRIVATE_EXPEDITED)) {
		/* A seccomp filter came after registration. */
		barrier_process = 0;
		nap(STORE_DELAY_MAX);
	}
	/* Pairs with the store in lock_release_as_owner(). */
	while (load_acquire(&owner->inside) == lock->id)
		futex_wait(&owner->inside, lock->id);
	owner->revokers--;
	lock->streak = 0;
	lock->streak_to_own = dapl_now() - lock->owned_since < BRIEF_OWNERSHIP
				      ? MIN(lock->streak_to_own * STREAK_GROWTH, STREAK_MAX)
				      : MAX(lock->streak_to_own / STREAK_GROWTH, lock->streak_min);
}

COLD DAT_RETURN lock_wake_revokers(DAT_RETURN status)
{
	futex_wake(&this_thread->inside, INT32_MAX);
	return status;
}

void lock_take(struct lock *lock)
{
	fair_mutex_lock(&lock->mutex);

	struct thread *owner = load_relaxed(&lock->owner);
	if (unlikely(owner && owner != this_thread))
		revoke_ownership(lock, owner);
}

bool lock_acquire_by_mutex(struct lock *lock)
{
	if (lock->process != process_generation || !thread_enter())
		return false;
	lock_take(lock);
	this_thread->by_mutex = lock;
	return true;
}

void lock_retreat(void)
{
	struct thread *self = this_thread;

	if (self->by_mutex)
		lock_give(self->by_mutex);
	self->by_mutex = NULL;
	lock_release_as_owner(this_thread, DAT_SUCCESS);
}

static COLD void grant_ownership(struct lock *lock)
{
	lock->streak = 0;
	if (barrier_process != process_generation || !this_thread->lasting || shuns_ownership)
		return;
	lock->owned_since = dapl_now();
	store_release(&lock->owner, this_thread);
}

static NOINLINE DAT_RETURN release_slowly(DAT_RETURN status, struct lock *lock)
{
	if (lock->streak >= lock->streak_to_own)
		grant_ownership(lock);
	lock_give(lock);
	thread_leave();
	return status;
}

DAT_RETURN lock_release_mutex(DAT_RETURN status)
{
	struct thread *self = this_thread;
	struct lock *lock = self->by_mutex;

	self->by_mutex = NULL;
	if (lock->last_taker != self) {
		lock->last_taker = self;
		lock->streak = 0;
	} else if (unlikely(++lock->streak >= lock->streak_to_own)) {
		return release_slowly(status, lock);
	}
	if (unlikely(!fair_mutex_try_unlock(&lock->mutex)))
		return release_slowly(status, lock);
	atomic_signal_fence(memory_order_seq_cst);
	store_relaxed(&self->inside, 0);
	return status;
}
