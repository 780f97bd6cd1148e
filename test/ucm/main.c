#include <CUnit/Basic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "test/ucm/suites.h"

int main(void)
{
	CU_SuiteInfo suites[] = {
		{ .pName = "codec", .pTests = codec_tests },
		{ .pName = "gid", .pTests = gid_tests },
		{ .pName = "exchange", .pTests = exchange_tests },
		{ .pName = "storm", .pTests = storm_tests },
		CU_SUITE_INFO_NULL,
	};
	const bool passed = CU_initialize_registry() == CUE_SUCCESS &&
			    CU_register_suites(suites) == CUE_SUCCESS &&
			    CU_basic_run_tests() == CUE_SUCCESS && !CU_get_number_of_failures();

	CU_cleanup_registry();
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
