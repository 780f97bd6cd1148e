/* IA handles: their life, their limit, and what threads and fork do to them. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dapl/kit/compiler.h>

#include "test/registry/fixture.h"

#define MOST_OPEN 4095

/* The provider's answer comes from dats_get_ia_handle, inside the call. */
static bool works(DAT_IA_HANDLE ia)
{
	DAT_HANDLE seen = NULL;

	return !dat_ia_query(ia, &seen, 0, NULL, 0, NULL) && seen == ia;
}

static void handles_translate_both_ways_until_closed(void)
{
	DAT_IA_HANDLE ia = NULL, object = NULL, back = NULL;

	write_text("dat.conf", ENTRY("a", ""));
	CU_ASSERT(!open_adapter("a", &ia) && DAT_IA_HANDLE_TO_UL(ia) == 1);
	CU_ASSERT(!dats_get_ia_handle(ia, &object) && object != ia);
	CU_ASSERT(!dats_get_ia_handle(object, &back) && back == ia);
	CU_ASSERT_EQUAL(dat_ia_close(object, DAT_CLOSE_DEFAULT), BAD_IA);
	CU_ASSERT_EQUAL(dat_ia_close(ia, DAT_CLOSE_DEFAULT), DAT_SUCCESS);
	CU_ASSERT_EQUAL(dats_get_ia_handle(ia, &back), BAD_IA);
	CU_ASSERT_EQUAL(dats_get_ia_handle(object, &back), BAD_IA);
	CU_ASSERT_EQUAL(dats_get_ia_handle(NULL, &back), BAD_IA);
	CU_ASSERT_EQUAL(dat_ia_close(NULL, DAT_CLOSE_DEFAULT), BAD_IA);
}

static void a_second_close_fails_and_spares_a_newer_adapter(void)
{
	DAT_IA_HANDLE old, new = NULL;

	write_text("dat.conf", ENTRY("a", ""));
	CU_ASSERT(!open_adapter("a", &old) && !dat_ia_close(old, DAT_CLOSE_DEFAULT));
	CU_ASSERT(!open_adapter("a", &new));
	CU_ASSERT_EQUAL(dat_ia_close(old, DAT_CLOSE_DEFAULT), BAD_IA);
	CU_ASSERT(works(new) && !works(old));
}

static void a_refused_close_leaves_the_adapter_open(void)
{
	DAT_IA_HANDLE ia;

	write_text("dat.conf", ENTRY("a", "busy"));
	CU_ASSERT(!open_adapter("a", &ia));
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG)), DAT_INVALID_STATE);
	CU_ASSERT(works(ia) && !dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

static void at_the_limit_the_oldest_handle_is_reused(void)
{
	static DAT_IA_HANDLE all[MOST_OPEN];
	DAT_IA_HANDLE ia;

	write_text("dat.conf", ENTRY("a", ""));
	CU_ASSERT_EQUAL(try_adapter("unknown"), NOT_FOUND);
	for (size_t i = 0; i < MOST_OPEN; i++)
		CU_ASSERT(!open_adapter("a", &all[i]));
	CU_ASSERT_EQUAL(DAT_GET_TYPE(open_adapter("a", &ia)), DAT_INSUFFICIENT_RESOURCES);
	CU_ASSERT(logged("4095"));
	CU_ASSERT(!dat_ia_close(all[9], DAT_CLOSE_DEFAULT) &&
		  !dat_ia_close(all[3], DAT_CLOSE_DEFAULT) &&
		  !dat_ia_close(all[5], DAT_CLOSE_DEFAULT));
	CU_ASSERT(!open_adapter("a", &ia) && ia == all[9] && works(ia));
	CU_ASSERT(!open_adapter("a", &ia) && ia == all[3] && works(ia));
}

static void a_query_holds_the_provider_until_it_is_closed(void)
{
	DAT_HANDLE query = NULL;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	write_text("dat.conf", ENTRY("a", "eth0") ENTRY("down", "broken"));
	CU_ASSERT(!dat_ib_open_query("a", &query, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	CU_ASSERT_STRING_EQUAL(attr.vendor_name, "eth0");
	CU_ASSERT(!open_adapter("a", &ia) && dat_ib_close_query(ia) == BAD_IA);
	CU_ASSERT(!dat_ia_close(ia, DAT_CLOSE_DEFAULT));
	CU_ASSERT_EQUAL(dat_ia_close(DAT_UL_TO_IA_HANDLE(1), DAT_CLOSE_DEFAULT), BAD_IA);
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;");
	CU_ASSERT_EQUAL(dat_ib_close_query(query), DAT_SUCCESS);
	CU_ASSERT_EQUAL(dat_ib_close_query(query), BAD_IA);
	CU_ASSERT_EQUAL(dat_ib_close_query(NULL), BAD_IA);
	CU_ASSERT_EQUAL(dat_ib_open_query("b", &query, 0, NULL, 0, NULL), NOT_FOUND);
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_ib_open_query("down", &query, 0, NULL, 0, NULL)),
			DAT_INVALID_ADDRESS);
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init a;fini a;init down;fini down;");
}

/* CUnit is not thread-safe, so threads return non-null for a failure. */
static void *churn(void *name)
{
	for (int i = 0; i < 1500; i++) {
		DAT_IA_HANDLE ia;
		DAT_COUNT count = 0;

		dat_registry_list_providers(0, &count, NULL);
		if (count != 2 || open_adapter(name, &ia) || !works(ia) ||
		    dat_ia_close(ia, DAT_CLOSE_DEFAULT))
			return name;
	}
	return NULL;
}

static void *close_adapter(void *ia)
{
	return dat_ia_close(ia, DAT_CLOSE_DEFAULT) ? ia : NULL;
}

static void *try_in_thread(void *name)
{
	void *result = try_adapter(name) ? name : NULL;

	pthread_testcancel();
	return result;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	CU_ASSERT_FATAL(!pthread_create(&thread, NULL, function, argument));
	return thread;
}

static void *finish(pthread_t thread)
{
	void *result = NULL;

	CU_ASSERT(!pthread_join(thread, &result));
	return result;
}

static void threads_open_and_close_at_once(void)
{
	pthread_t threads[4];

	write_text("dat.conf", ENTRY("a", "") ENTRY("b", ""));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start(churn, i % 2 ? "a" : "b");
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CU_ASSERT_PTR_NULL(finish(threads[i]));
}

static void one_of_two_racing_closes_succeeds(void)
{
	write_text("dat.conf", ENTRY("a", ""));
	for (int i = 0; i < 200; i++) {
		DAT_IA_HANDLE ia;

		CU_ASSERT(!open_adapter("a", &ia));

		const pthread_t one = start(close_adapter, ia), other = start(close_adapter, ia);

		CU_ASSERT(!finish(one) != !finish(other));
	}
}

/* Starts a thread that stays inside dat_provider_init of the adapter "slow". */
static pthread_t hold_in_init(void)
{
	CU_ASSERT(!mkfifo("gate", 0600));

	const pthread_t thread = start(try_in_thread, "slow");

	while (!strstr(read_text("events"), "init slow;"))
		usleep(1000);
	return thread;
}

static void a_child_opens_adapters_whatever_the_parent_was_doing(void)
{
	DAT_IA_HANDLE ia;

	write_text("dat.conf", ENTRY("a", "") ENTRY("slow", "slow"));
	CU_ASSERT(!open_adapter("a", &ia));

	const pthread_t thread = hold_in_init();
	const pid_t child = fork();

	if (child == 0) {
		alarm(30);
		_exit(chdir("other") || works(ia) ||
		      dat_ia_close(ia, DAT_CLOSE_DEFAULT) != BAD_IA || try_adapter("a") ||
		      try_adapter("slow"));
	}
	CU_ASSERT(exits_with_zero(child));
	CU_ASSERT_STRING_EQUAL(read_text("other/events"), "init slow;fini slow;");
	close(open("gate", O_WRONLY));
	CU_ASSERT(!finish(thread) && works(ia));
}

static void a_cancelled_thread_finishes_its_call(void)
{
	write_text("dat.conf", ENTRY("slow", "slow"));

	const pthread_t thread = hold_in_init();

	CU_ASSERT(!pthread_cancel(thread));
	close(open("gate", O_WRONLY));
	CU_ASSERT_EQUAL(finish(thread), PTHREAD_CANCELED);
	CU_ASSERT_STRING_EQUAL(read_text("events"), "init slow;fini slow;");
}

const struct test_case handle_cases[] = {
	CASE(handles_translate_both_ways_until_closed),
	CASE(a_second_close_fails_and_spares_a_newer_adapter),
	CASE(a_refused_close_leaves_the_adapter_open),
	CASE(at_the_limit_the_oldest_handle_is_reused),
	CASE(a_query_holds_the_provider_until_it_is_closed),
	CASE(threads_open_and_close_at_once),
	CASE(one_of_two_racing_closes_succeeds),
	CASE(a_child_opens_adapters_whatever_the_parent_was_doing),
	CASE(a_cancelled_thread_finishes_its_call),
	{ 0 },
};
