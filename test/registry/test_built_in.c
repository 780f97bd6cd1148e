/* Adapters that need no dat.conf. The test provider stands in for the real libraries. */
#include "test/registry/fixture.h"

#define SHM "lib/libdaplshm.so.2"
#define VERBS "lib/libdaplofa.so.2"

static void install_both(void)
{
	install("libregistry_discover.so", SHM);
	write_text(SHM ".adapters", "shm local\n");
	install("libregistry_discover.so", VERBS);
	write_text(VERBS ".adapters", "ofa-v2-ib0 ib0\nofa-v2-ib1 ib1\n");
}

static void built_ins_are_listed_after_the_file(void)
{
	install_both();
	write_text("dat.conf", ENTRY("z", ""));
	CU_ASSERT_STRING_EQUAL(listing(), "z ofa-v2-ib0 ofa-v2-ib1 shm ");
	CU_ASSERT(served_by("ofa-v2-ib1", VERBS, "ib1"));
	CU_ASSERT_STRING_EQUAL(read_text("log"), "");
}

static void opening_shm_does_not_load_verbs(void)
{
	install_both();
	CU_ASSERT(served_by("shm", SHM, "local"));
	CU_ASSERT_PTR_NOT_NULL(strstr(read_text("/proc/self/maps"), SHM));
	CU_ASSERT(!strstr(read_text("/proc/self/maps"), VERBS));
}

static void devices_are_discovered_afresh(void)
{
	DAT_IA_HANDLE ia;

	install_both();
	CU_ASSERT(!open_adapter("shm", &ia));
	CU_ASSERT_EQUAL(try_adapter("ofa-v2-new"), NOT_FOUND);
	CU_ASSERT_STRING_EQUAL(listing(), "ofa-v2-ib0 ofa-v2-ib1 shm ");
	write_text(VERBS ".adapters", "ofa-v2-new new\n");
	CU_ASSERT(served_by("ofa-v2-new", VERBS, "new"));
	CU_ASSERT_EQUAL(try_adapter("ofa-v2-ib0"), NOT_FOUND);
	CU_ASSERT_STRING_EQUAL(listing(), "ofa-v2-new shm ");
	CU_ASSERT(!dat_ia_close(ia, DAT_CLOSE_DEFAULT));
}

static void an_entry_hides_a_built_in_unless_it_fails(void)
{
	install_both();
	write_text("dat.conf", ENTRY("shm", "file") LINE("ofa-v2-ib1", "libgone.so", "")
				       ENTRY("ofa-v2-ib0", "broken"));
	CU_ASSERT_STRING_EQUAL(listing(), "shm ofa-v2-ib1 ofa-v2-ib0 ");
	CU_ASSERT(served_by("shm", "libtest.so", "file"));
	CU_ASSERT(served_by("ofa-v2-ib0", VERBS, "ib0"));
	CU_ASSERT(served_by("ofa-v2-ib1", VERBS, "ib1") && logged("dat.conf:2: "));
}

static void only_a_discovering_library_beside_libdat2_counts(void)
{
	install("libregistry_discover.so", "other/libdaplshm.so.2");
	write_text("other/libdaplshm.so.2.adapters", "shm local\n");
	install("libregistry_plain.so", VERBS);
	CU_ASSERT_STRING_EQUAL(listing(), "");
	CU_ASSERT_STRING_EQUAL(read_text("log"), "");
	CU_ASSERT_EQUAL(try_adapter("shm"), NOT_FOUND);
}

static void a_library_that_cannot_load_is_reported_only_when_wanted(void)
{
	install_both();
	write_text(VERBS, "not a library");
	CU_ASSERT_STRING_EQUAL(listing(), "shm ");
	CU_ASSERT_STRING_EQUAL(read_text("log"), "");
	CU_ASSERT(try_adapter("ofa-v2-ib0") == NOT_FOUND && logged(VERBS));
}

static void a_name_that_could_not_be_opened_is_not_listed(void)
{
	char adapters[512];

	install("libregistry_discover.so", SHM);
	snprintf(adapters, sizeof(adapters), "stray p\nshm%0300d p\nshm p\n", 0);
	write_text(SHM ".adapters", adapters);
	CU_ASSERT_STRING_EQUAL(listing(), "shm ");
	CU_ASSERT(logged("ignoring an adapter"));
}

const struct test_case built_in_cases[] = {
	CASE(built_ins_are_listed_after_the_file),
	CASE(opening_shm_does_not_load_verbs),
	CASE(devices_are_discovered_afresh),
	CASE(an_entry_hides_a_built_in_unless_it_fails),
	CASE(only_a_discovering_library_beside_libdat2_counts),
	CASE(a_library_that_cannot_load_is_reported_only_when_wanted),
	CASE(a_name_that_could_not_be_opened_is_not_listed),
	{ 0 },
};
