/*
 * unload LIBDAT ADAPTER: loads the library, leaves a connect with its timer running, closes the
 * adapter and the library, many times, and counts the threads. dlclose() unmaps none of ours.
 */
#include <CUnit/Basic.h>
#include <dirent.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include <dat2/udat.h>

#define ROUNDS 10
#define TIMEOUT_US 20000

#define CALL(function, ...)                                                                        \
	CU_ASSERT_EQUAL_FATAL(((__typeof__(&(function)))dlsym(library, #function))(__VA_ARGS__),   \
			      DAT_SUCCESS)

static char *path, *adapter;

static size_t count_threads(void)
{
	struct dirent **entries;
	const int count = scandir("/proc/self/task", &entries, NULL, NULL);

	CU_ASSERT_FATAL(count > 0);
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return (size_t)count;
}

static void use_and_unload(void)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	DAT_HANDLE async_evd = DAT_HANDLE_NULL, ia, pz, evd, ep, psp;
	DAT_CONN_QUAL qual;
	DAT_IA_ATTR attr;

	if (!library) {
		CU_FAIL_FATAL("the library does not load");
		return;
	}
	CALL(dat_ia_openv, adapter, 8, &async_evd, &ia, 2, 0, DAT_FALSE);
	CALL(dat_ia_query, ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	CALL(dat_pz_create, ia, &pz);
	CALL(dat_evd_create, ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &evd);
	CALL(dat_psp_create_any, ia, &qual, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	CALL(dat_ep_create, ia, pz, NULL, NULL, evd, NULL, &ep);
	CALL(dat_ep_connect, ep, attr.ia_address_ptr, qual, TIMEOUT_US, 0, NULL,
	     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
	CU_ASSERT_EQUAL(dlclose(library), 0);
}

static void no_thread_outlives_the_library(void)
{
	const size_t before = count_threads();

	for (int round = 0; round < ROUNDS; round++)
		use_and_unload();
	usleep(2 * TIMEOUT_US);
	/* A thread that has been joined stays listed for a moment. */
	for (int tries = 0; tries < 1000 && count_threads() != before; tries++)
		usleep(TIMEOUT_US);
	CU_ASSERT_EQUAL(count_threads(), before);
}

int main(int argc, char **argv)
{
	if (argc != 3 || CU_initialize_registry())
		return 2;
	path = argv[1];
	adapter = argv[2];
	CU_ADD_TEST(CU_add_suite("unload", NULL, NULL), no_thread_outlives_the_library);
	CU_basic_run_tests();
	return CU_get_number_of_failures() > 0;
}
