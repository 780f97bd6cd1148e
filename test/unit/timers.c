#include <dapl/kit/compiler.h>

#include "dapl_common/runtime/reactor.h"
#include "test/unit/unit.h"

static void the_earliest_is_first_whatever_starts_and_stops(void)
{
	struct dapl_timer timers[100] = { 0 };
	struct dapl_timer *first = NULL;

	for (int i = 0; i < 50000; i++) {
		struct dapl_timer *timer =
			first && !draw(4) ? first : &timers[draw(ARRAY_SIZE(timers))];
		uint64_t earliest = DAPL_NEVER;

		if (timer->started) {
			timers_remove(&first, timer);
		} else {
			timer->deadline = draw(500);
			timers_insert(&first, timer);
		}
		for (size_t j = 0; j < ARRAY_SIZE(timers); j++) {
			if (timers[j].started && timers[j].deadline < earliest)
				earliest = timers[j].deadline;
		}
		CU_ASSERT_EQUAL_FATAL(first ? first->deadline : DAPL_NEVER, earliest);
	}
}

CU_TestInfo timer_tests[] = {
	TEST(the_earliest_is_first_whatever_starts_and_stops),
	CU_TEST_INFO_NULL,
};
