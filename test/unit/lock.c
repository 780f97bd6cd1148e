#include <unistd.h>

#include "dapl_common/runtime/lock.h"
#include "dapl_common/runtime/os.h"
#include "test/unit/unit.h"

#define INTRUSIONS 300

static struct lock lock;
static volatile uint64_t counter;
static atomic_bool finished;

struct tally {
	uint64_t turns, as_owner;
};

static void take_turn(struct tally *tally)
{
	lock_acquire(&lock);
	tally->as_owner += !this_thread->by_mutex;
	tally->turns++;

	const uint64_t before = counter;
	cpu_relax();
	counter = before + 1;
	lock_release(DAT_SUCCESS);
}

static void *hammer(void *tally)
{
	while (!finished)
		take_turn(tally);
	return NULL;
}

static void ownership_is_granted_and_revoked_without_losing_exclusion(void)
{
	struct tally busy = { 0 }, intruder = { 0 };
	pthread_t thread;

	lock_init(&lock, true);
	CU_ASSERT_EQUAL_FATAL(pthread_create(&thread, NULL, hammer, &busy), 0);
	for (int i = 0; i < INTRUSIONS; i++) {
		usleep(200);
		/* Now and then for long enough to become the owner itself. */
		for (uint32_t turns = draw(10) ? 1 : 1000; turns; turns--)
			take_turn(&intruder);
	}
	finished = true;
	pthread_join(thread, NULL);
	CU_ASSERT_EQUAL(counter, busy.turns + intruder.turns);
	CU_ASSERT(busy.as_owner > 0 && busy.as_owner < busy.turns);
}

static struct fair_mutex mutex;
static bool waiter_had_it;

static void *take_once(void *unused)
{
	fair_mutex_lock(&mutex);
	waiter_had_it = true;
	fair_mutex_unlock(&mutex);
	return unused;
}

static void an_overdue_waiter_comes_before_the_last_holder(void)
{
	pthread_t thread;

	fair_mutex_lock(&mutex);
	CU_ASSERT_EQUAL_FATAL(pthread_create(&thread, NULL, take_once, NULL), 0);
	/* A waiter looks at the clock when it is woken and finds the mutex taken again. */
	for (int tries = 0; !mutex.overdue; tries++) {
		CU_ASSERT_FATAL(tries < 100000);
		usleep(100);
		futex_wake(&mutex.state, 1);
	}
	fair_mutex_unlock(&mutex);
	fair_mutex_lock(&mutex);
	CU_ASSERT(waiter_had_it);
	fair_mutex_unlock(&mutex);
	pthread_join(thread, NULL);
}

CU_TestInfo lock_tests[] = {
	TEST(an_overdue_waiter_comes_before_the_last_holder),
	TEST(ownership_is_granted_and_revoked_without_losing_exclusion),
	CU_TEST_INFO_NULL,
};
