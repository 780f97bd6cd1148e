/*
 * A mutex that nobody waits long for. Its holder may take it again ahead of a waiter, which is what
 * makes it quick, but once a waiter is overdue the next release is reserved for such waiters.
 * test/model/mutex.pml checks this.
 */
#ifndef DAPL_COMMON_FAIR_MUTEX_H
#define DAPL_COMMON_FAIR_MUTEX_H

#include <stdbool.h>
#include <stdint.h>

#include <dapl/kit/compiler.h>

enum mutex_state {
	MUTEX_FREE,
	MUTEX_HELD,
	MUTEX_CONTENDED, /* held, and somebody may be asleep */
	MUTEX_RESERVED,
};

/* A zeroed one is free. */
struct fair_mutex {
	_Atomic uint32_t state;
	_Atomic uint32_t overdue; /* waiters */
};

void fair_mutex_wait(struct fair_mutex *mutex);
void fair_mutex_unlock(struct fair_mutex *mutex);

static ALWAYS_INLINE bool fair_mutex_try(struct fair_mutex *mutex)
{
	return atomic_compare_exchange_strong(&mutex->state, &(uint32_t){ MUTEX_FREE }, MUTEX_HELD);
}

/* False, and nothing has changed, if fair_mutex_unlock() would have to wake somebody. */
static ALWAYS_INLINE bool fair_mutex_try_unlock(struct fair_mutex *mutex)
{
	return !load_relaxed(&mutex->overdue) &&
	       atomic_compare_exchange_strong(&mutex->state, &(uint32_t){ MUTEX_HELD }, MUTEX_FREE);
}

static ALWAYS_INLINE void fair_mutex_lock(struct fair_mutex *mutex)
{
	if (unlikely(!fair_mutex_try(mutex)))
		fair_mutex_wait(mutex);
}

#endif
