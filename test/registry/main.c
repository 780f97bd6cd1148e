/*
 * The registry's tests. It reads dat.conf once and looks beside its own file, so this program runs
 * itself again for each case, against a copy of libdat2 in a scratch directory.
 */
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CUnit/Basic.h>

#include "test/registry/fixture.h"

#define CASE_SECONDS 60

static const struct test_case *const groups[] = { conf_cases,	open_cases,	built_in_cases,
						  handle_cases, dispatch_cases, NULL };

static int remove_file(const char *path, const struct stat *info, int kind, struct FTW *place)
{
	(void)info;
	(void)kind;
	(void)place;
	return remove(path);
}

static void become_case(const char *name)
{
	if (!freopen("log", "w", stderr))
		_exit(1);
	setenv("LD_LIBRARY_PATH", "other:lib", 1);
	setenv("DAT_OVERRIDE", "dat.conf", 1);
	setenv("NUDAPL_LOG", "warn", 1);
	alarm(CASE_SECONDS);
	execl("/proc/self/exe", "registry", "--case", name, NULL);
	_exit(1);
}

static void run_in_new_process(void)
{
	char directory[] = "/tmp/nudapl-registry-XXXXXX";

	CU_ASSERT_FATAL(mkdtemp(directory) && !chdir(directory));
	CU_ASSERT(!mkdir("lib", 0700) && !mkdir("other", 0700));
	install("../lib/libdat2.so.2", "lib/libdat2.so.2");
	install("libregistry_plain.so", "lib/libtest.so");
	write_text("dat.conf", "");
	fflush(stdout);

	const pid_t child = fork();

	if (child == 0)
		become_case(CU_get_current_test()->pName);
	if (!exits_with_zero(child)) {
		printf("\n%s", read_text("log"));
		CU_FAIL("the case failed");
	}
	CU_ASSERT(!chdir("/") && !nftw(directory, remove_file, 8, FTW_DEPTH | FTW_PHYS));
}

int main(int argc, char **argv)
{
	const char *only = argc == 3 && strcmp(argv[1], "--case") == 0 ? argv[2] : NULL;

	if (argc != 1 && !only) {
		fprintf(stderr, "%s takes no arguments\n", argv[0]);
		return 2;
	}
	if (CU_initialize_registry() != CUE_SUCCESS)
		return 1;

	CU_pSuite suite = CU_add_suite("registry", NULL, NULL);

	for (const struct test_case *const *group = groups; *group; group++) {
		for (const struct test_case *test = *group; test->name; test++) {
			if (!only || strcmp(only, test->name) == 0)
				CU_add_test(suite, test->name,
					    only ? test->run : run_in_new_process);
		}
	}
	if (only) {
		CU_run_all_tests();
		CU_basic_show_failures(CU_get_failure_list());
	} else {
		CU_basic_set_mode(CU_BRM_VERBOSE);
		CU_basic_run_tests();
	}

	const bool passed = CU_get_number_of_asserts() && !CU_get_number_of_failures();

	CU_cleanup_registry();
	return !passed;
}
