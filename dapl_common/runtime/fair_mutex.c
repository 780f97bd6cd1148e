#include "dapl_common/runtime/fair_mutex.h"

#include "dapl_common/runtime/os.h"

/* About as long as a post or a poll takes. */
#define SPINS 64
#define OVERDUE_AFTER DAPL_MICROSECONDS(100)

static bool change(struct fair_mutex *mutex, uint32_t from, enum mutex_state to)
{
	return atomic_compare_exchange_strong(&mutex->state, &from, to);
}

void fair_mutex_wait(struct fair_mutex *mutex)
{
	for (int i = 0; i < SPINS; i++) {
		cpu_relax();
		if (load_relaxed(&mutex->state) == MUTEX_FREE && fair_mutex_try(mutex))
			return;
	}

	const uint64_t start = dapl_now();
	bool overdue = false;
	for (;;) {
		const uint32_t state = mutex->state;

		if (state == MUTEX_FREE || (state == MUTEX_RESERVED && overdue)) {
			if (change(mutex, state, MUTEX_CONTENDED))
				break;
		} else if (!overdue && dapl_now() - start >= OVERDUE_AFTER) {
			overdue = true;
			mutex->overdue++;
		} else if (state == MUTEX_HELD) {
			change(mutex, state, MUTEX_CONTENDED);
		} else {
			futex_wait(&mutex->state, state);
		}
	}
	mutex->overdue -= overdue;
}

/* A waiter counts as overdue until it holds the mutex, so a reserved one is always taken. */
void fair_mutex_unlock(struct fair_mutex *mutex)
{
	if (unlikely(load_relaxed(&mutex->overdue))) {
		mutex->state = MUTEX_RESERVED;
		futex_wake(&mutex->state, INT32_MAX);
	} else if (unlikely(atomic_exchange(&mutex->state, MUTEX_FREE) == MUTEX_CONTENDED)) {
		futex_wake(&mutex->state, 1);
	}
}
