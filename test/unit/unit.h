/* Tests of the parts that need no adapter. Each file is one CUnit suite. */
#ifndef TEST_UNIT_UNIT_H
#define TEST_UNIT_UNIT_H

#include <CUnit/CUnit.h>
#include <stdint.h>

#define TEST(function)                                                                             \
	{                                                                                          \
#function, function                                                                \
	}

extern CU_TestInfo state_tests[], timer_tests[], key_tests[], lock_tests[], pace_tests[],
	place_tests[];

/* A number below `bound` from a seeded sequence, which restarts with each test. */
uint32_t draw(uint32_t bound);

#endif
