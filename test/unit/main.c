#include <CUnit/Basic.h>
#include <stdlib.h>

#include "test/unit/unit.h"

static uint64_t state;

static void reseed(void)
{
	state = 0x9e3779b97f4a7c15;
}

uint32_t draw(uint32_t bound)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (uint32_t)(state >> 32) % bound;
}

#define SUITE(name)                                                                                \
	{                                                                                          \
		.pName = #name, .pSetUpFunc = reseed, .pTests = name##_tests                       \
	}

int main(void)
{
	CU_SuiteInfo suites[] = { SUITE(state), SUITE(timer), SUITE(key),	 SUITE(lock),
				  SUITE(pace),	SUITE(place), CU_SUITE_INFO_NULL };

	if (CU_initialize_registry() != CUE_SUCCESS || CU_register_suites(suites) != CUE_SUCCESS)
		return EXIT_FAILURE;
	CU_basic_run_tests();

	const unsigned int failures = CU_get_number_of_failures();
	CU_cleanup_registry();
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
