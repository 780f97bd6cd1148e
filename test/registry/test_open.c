/* Finding dat.conf, listing its entries, and loading their providers. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/registry/fixture.h"

static void a_healthy_path_prints_nothing(void)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	write_text("dat.conf", LINE("stale", "libgone.so", "") ENTRY("a", "eth0 0"));
	CU_ASSERT_STRING_EQUAL(listing(), "stale a ");
	CU_ASSERT_STRING_EQUAL(read_text("events"), "");
	CU_ASSERT(served_by("a", "/lib/libtest.so", "eth0 0"));
	CU_ASSERT(!dat_ia_open("a", 77, &evd, &ia) && evd == (DAT_EVD_HANDLE)77);
	CU_ASSERT(!dat_ia_close(ia, DAT_CLOSE_DEFAULT));
	CU_ASSERT_STRING_EQUAL(read_text("log"), "");
}

static void the_file_is_read_once_at_first_use(void)
{
	write_text("later.conf", ENTRY("a", ""));
	setenv("DAT_OVERRIDE", "later.conf", 1);
	CU_ASSERT_STRING_EQUAL(listing(), "a ");
	write_text("later.conf", ENTRY("b", ""));
	CU_ASSERT_STRING_EQUAL(listing(), "a ");
}

static void expect_no_entries(const char *path, const char *message)
{
	setenv("DAT_OVERRIDE", path, 1);
	CU_ASSERT_STRING_EQUAL(listing(), "");
	CU_ASSERT(logged(message));
}

static void a_missing_override_is_reported(void)
{
	expect_no_entries("gone", "DAT_OVERRIDE=gone: No such file");
}

static void a_directory_as_override_is_reported(void)
{
	expect_no_entries("lib", "DAT_OVERRIDE=lib: Is a directory");
}

static void an_endless_file_is_refused(void)
{
	expect_no_entries("/dev/zero", "/dev/zero: larger than");
}

static void a_shortage_of_descriptors_is_not_remembered(void)
{
	struct rlimit limit;

	write_text("dat.conf", ENTRY("a", ""));
	CU_ASSERT_FATAL(!getrlimit(RLIMIT_NOFILE, &limit));
	CU_ASSERT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }));
	CU_ASSERT_EQUAL(DAT_GET_TYPE(try_adapter("a")), DAT_INSUFFICIENT_RESOURCES);
	CU_ASSERT(!setrlimit(RLIMIT_NOFILE, &limit));
	CU_ASSERT_EQUAL(try_adapter("a"), DAT_SUCCESS);
}

static void bad_entries_are_reported_and_the_good_one_opens(void)
{
	write_text("dat.conf",
		   LINE("gone", "libgone.so", "") "oops\n" LINE("math", "libm.so.6", "")
			   ENTRY("shy", "refuse") ENTRY("down", "broken") ENTRY("good", ""));
	CU_ASSERT_EQUAL(try_adapter("good"), DAT_SUCCESS);
	CU_ASSERT(logged("dat.conf:2: expected 8 fields") && !logged("libgone"));
	CU_ASSERT_EQUAL(try_adapter("gone"), NOT_FOUND);
	CU_ASSERT(logged("dat.conf:1: adapter gone: library libgone.so") && logged("No such file"));
	CU_ASSERT_EQUAL(try_adapter("math"), NOT_FOUND);
	CU_ASSERT(logged("dat.conf:3: adapter math: library libm.so.6 is not a DAT provider"));
	CU_ASSERT_EQUAL(try_adapter("shy"), NOT_FOUND);
	CU_ASSERT(logged("dat.conf:4: adapter shy"));
	CU_ASSERT_EQUAL(try_adapter("down"), DAT_CLASS_ERROR | DAT_INVALID_ADDRESS);
	CU_ASSERT_EQUAL(try_adapter("Good"), NOT_FOUND);
	CU_ASSERT(logged("no adapter is named \"Good\""));
	CU_ASSERT_STRING_EQUAL(read_text("events"),
			       "init good;fini good;init shy;fini shy;init down;fini down;");
}

static void lines_with_one_name_are_tried_in_order(void)
{
	write_text("dat.conf", LINE("a", "libgone.so", "") ENTRY("a", "broken") ENTRY("a", "third")
				       ENTRY("a", "fourth"));
	CU_ASSERT_STRING_EQUAL(listing(), "a ");
	CU_ASSERT(served_by("a", "libtest.so", "third"));
}

static DAT_RETURN try_version(char *name, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN safe)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	const DAT_RETURN status = dat_ia_openv(name, 8, &evd, &ia, major, minor, safe);

	return status ? status : dat_ia_close(ia, DAT_CLOSE_DEFAULT);
}

static void version_and_thread_safety_must_fit(void)
{
	write_text("dat.conf",
		   ENTRY("plain", "") "safe u2.0 threadsafe default libtest.so t.1.0 p q");
	CU_ASSERT_EQUAL(try_version("safe", 2, 0, DAT_FALSE), DAT_SUCCESS);
	CU_ASSERT_EQUAL(try_version("safe", 2, 0, DAT_TRUE), DAT_SUCCESS);
	CU_ASSERT_EQUAL(try_version("plain", 2, 0, DAT_TRUE),
			ERROR(DAT_PROVIDER_NOT_FOUND, DAT_THREAD_SAFETY_NOT_FOUND));
	CU_ASSERT_EQUAL(try_version("plain", 1, 0, DAT_FALSE),
			ERROR(DAT_PROVIDER_NOT_FOUND, DAT_MAJOR_NOT_FOUND));
	CU_ASSERT_EQUAL(try_version("plain", 2, 1, DAT_FALSE),
			ERROR(DAT_PROVIDER_NOT_FOUND, DAT_MINOR_NOT_FOUND));
}

static void libraries_beside_libdat2_come_first(void)
{
	install("libregistry_plain.so", "other/libtest.so");
	install("libregistry_plain.so", "other/libfar.so");
	write_text("dat.conf", ENTRY("near", "") LINE("far", "libfar.so", "")
				       LINE("path", "other/libtest.so", ""));
	CU_ASSERT(served_by("near", "/lib/libtest.so", ""));
	CU_ASSERT(served_by("far", "other/libfar.so", ""));
	CU_ASSERT(served_by("path", "other/libtest.so", ""));
}

static void a_change_of_directory_does_not_lose_the_libraries(void)
{
	write_text("other/dat.conf", ENTRY("a", ""));
	CU_ASSERT(!chdir("other") && served_by("a", "/lib/libtest.so", ""));
}

static void providers_load_under_a_local_dlopen(void)
{
	write_text("dat.conf", ENTRY("a", ""));

	const pid_t child = fork();

	if (child == 0)
		_exit(execl(built("registry_dlopen"), "registry_dlopen", "a", NULL));
	CU_ASSERT(exits_with_zero(child));
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;fini a;");
}

static void init_and_fini_bracket_all_opens(void)
{
	DAT_IA_HANDLE ia;

	write_text("dat.conf", ENTRY("a", ""));
	CU_ASSERT(!open_adapter("a", &ia) && !try_adapter("a"));
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;");
	CU_ASSERT(!dat_ia_close(ia, DAT_CLOSE_DEFAULT) && !try_adapter("a"));
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;fini a;init a;fini a;");
}

static void a_provider_can_be_built_on_another_adapter(void)
{
	write_text("dat.conf", ENTRY("upper", "over lower") ENTRY("lower", ""));
	CU_ASSERT_EQUAL(try_adapter("upper"), DAT_SUCCESS);
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init upper;init lower;fini upper;fini lower;");
}

static void a_program_can_register_a_provider(void)
{
	const DAT_PROVIDER_INFO info = { "own", 2, 0, DAT_TRUE };
	void *library = dlopen("lib/libtest.so", RTLD_NOW);
	DAT_IA_HANDLE ia, object = NULL;
	static const DAT_PROVIDER empty;

	write_text("dat.conf", ENTRY("a", ""));
	((DAT_PROVIDER_INIT_FUNC)dlsym(library, DAT_PROVIDER_INIT_FUNC_STR))(&info, "mine");
	CU_ASSERT_STRING_EQUAL(listing(), "a own ");
	CU_ASSERT(served_by("own", "libtest.so", "mine"));
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_registry_add_provider(&empty, &info)),
			DAT_PROVIDER_ALREADY_REGISTERED);
	CU_ASSERT_EQUAL(dat_registry_remove_provider(&empty, &info), NOT_FOUND);

	CU_ASSERT(!open_adapter("own", &ia) && !dats_get_ia_handle(ia, &object));

	const DAT_PROVIDER *table = object ? DAT_HANDLE_TO_PROVIDER(object) : NULL;

	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_registry_remove_provider(table, &info)),
			DAT_PROVIDER_IN_USE);
	CU_ASSERT(!dat_ia_close(ia, DAT_CLOSE_DEFAULT) &&
		  !dat_registry_remove_provider(table, &info));
	CU_ASSERT_EQUAL(try_adapter("own"), NOT_FOUND);
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init own;");

	CU_ASSERT(!dat_registry_add_provider(&empty, &info));
	CU_ASSERT_EQUAL(DAT_GET_TYPE(try_adapter("own")), DAT_MODEL_NOT_SUPPORTED);
}

static void a_short_list_is_truncated_and_none_gives_the_count(void)
{
	DAT_PROVIDER_INFO info, *list[] = { &info, NULL };
	DAT_COUNT count = 0;

	write_text("dat.conf",
		   "a u1.2 threadsafe default l t.1.0 p q\n" ENTRY("b", "") ENTRY("c", ""));
	CU_ASSERT(!dat_registry_list_providers(1, &count, list) && count == 1);
	CU_ASSERT(info.dapl_version_major == 1 && info.dapl_version_minor == 2 &&
		  info.is_thread_safe);
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_registry_list_providers(0, &count, NULL)),
			DAT_INVALID_PARAMETER);
	CU_ASSERT_EQUAL(count, 3);
	CU_ASSERT_EQUAL(dat_registry_list_providers(2, &count, list),
			ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
}

static bool bad_argument(DAT_RETURN status, DAT_RETURN position)
{
	return status == ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1 + position - 1);
}

static void bad_arguments_are_named(void)
{
	static const DAT_PROVIDER table;
	DAT_PROVIDER_INFO unterminated;
	DAT_HANDLE handle = NULL;
	DAT_COUNT count;

	write_text("dat.conf", ENTRY("a", ""));
	memset(&unterminated, 'x', sizeof(unterminated));
	CU_ASSERT(bad_argument(dat_ia_open(NULL, 8, &handle, &handle), 1));
	CU_ASSERT(bad_argument(dat_ia_open("a", 8, NULL, &handle), 3));
	CU_ASSERT(bad_argument(dat_ia_open("a", 8, &handle, NULL), 4));
	CU_ASSERT(bad_argument(dat_ib_open_query(NULL, &handle, 0, NULL, 0, NULL), 1));
	CU_ASSERT(bad_argument(dat_ib_open_query("a", NULL, 0, NULL, 0, NULL), 2));
	CU_ASSERT(bad_argument(dat_registry_list_providers(-1, &count, NULL), 1));
	CU_ASSERT(bad_argument(dat_registry_list_providers(1, NULL, NULL), 2));
	CU_ASSERT(bad_argument(dat_registry_add_provider(NULL, &unterminated), 1));
	CU_ASSERT(bad_argument(dat_registry_add_provider(&table, &unterminated), 2));
	CU_ASSERT(bad_argument(dat_registry_remove_provider(&table, NULL), 2));
	CU_ASSERT(bad_argument(dat_registry_providers_related("a", NULL, NULL), 2));
	CU_ASSERT(bad_argument(dat_registry_providers_related("a", "a", NULL), 3));
}

static bool related(char *first, char *second, DAT_HA_RELATIONSHIP expected)
{
	DAT_HA_RELATIONSHIP found;

	return !dat_registry_providers_related(first, second, &found) && found == expected;
}

static void both_providers_are_asked_whether_they_are_related(void)
{
	DAT_HA_RELATIONSHIP found;

	write_text("dat.conf",
		   ENTRY("a", "like b") ENTRY("b", "like a") ENTRY("c", "like a") ENTRY("d", ""));
	CU_ASSERT(related("a", "b", DAT_HA_TRUE));
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;fini a;init b;fini b;");
	CU_ASSERT(related("b", "c", DAT_HA_FALSE));
	CU_ASSERT(related("a", "c", DAT_HA_CONFLICTING));
	CU_ASSERT(related("a", "d", DAT_HA_FALSE) && related("d", "a", DAT_HA_FALSE));
	CU_ASSERT(related("d", "d", DAT_HA_UNKNOWN));
	CU_ASSERT_EQUAL(dat_registry_providers_related("a", "e", &found), NOT_FOUND);
}

const struct test_case open_cases[] = {
	CASE(a_healthy_path_prints_nothing),
	CASE(the_file_is_read_once_at_first_use),
	CASE(a_missing_override_is_reported),
	CASE(a_directory_as_override_is_reported),
	CASE(an_endless_file_is_refused),
	CASE(a_shortage_of_descriptors_is_not_remembered),
	CASE(bad_entries_are_reported_and_the_good_one_opens),
	CASE(lines_with_one_name_are_tried_in_order),
	CASE(version_and_thread_safety_must_fit),
	CASE(libraries_beside_libdat2_come_first),
	CASE(a_change_of_directory_does_not_lose_the_libraries),
	CASE(providers_load_under_a_local_dlopen),
	CASE(init_and_fini_bracket_all_opens),
	CASE(a_provider_can_be_built_on_another_adapter),
	CASE(a_program_can_register_a_provider),
	CASE(a_short_list_is_truncated_and_none_gives_the_count),
	CASE(bad_arguments_are_named),
	CASE(both_providers_are_asked_whether_they_are_related),
	{ 0 },
};
