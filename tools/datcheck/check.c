/*
 * The list of cases, and the assertions. CUnit records them, but it is not thread-safe and leaves
 * a test by longjmp: so only the case's own thread counts successes, and a failure is reported
 * under a lock and then kills the case's process group.
 */
#include "tools/datcheck/check.h"

#include <CUnit/CUnit.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct test_case *all_cases;

static int report;
static void (*case_body)(void);
static void (*case_cleanup)(void);

static _Thread_local bool runs_the_case;
static _Thread_local struct site caller;
static _Thread_local char context[128];

void add_case(struct test_case *test)
{
	struct test_case **place = &all_cases;

	while (*place && strcmp((*place)->name, test->name) < 0)
		place = &(*place)->next;
	test->next = *place;
	*place = test;
}

void check_called_from(struct site site)
{
	if (strstr(site.file, "/cases/"))
		caller = site;
}

void check_context(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
}

void check_passed(struct site site)
{
	if (runs_the_case)
		CU_assertImplementation(CU_TRUE, site.line, site.expression, site.file, "",
					CU_FALSE);
}

static void report_failure(const CU_FailureRecord *failure)
{
	char called[256] = "";

	if (caller.file && strcmp(caller.file, failure->strFileName) != 0)
		snprintf(called, sizeof(called), "%s:%u: ", caller.file, caller.line);
	dprintf(report, "%s%s:%u: %s%s%s\n", called, failure->strFileName, failure->uiLineNumber,
		failure->strCondition, *context ? "; at " : "", context);
}

void check_failed(struct site site, const char *format, ...)
{
	static pthread_mutex_t first_failure = PTHREAD_MUTEX_INITIALIZER;
	char detail[256], text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	snprintf(text, sizeof(text), "%s %s", site.expression, detail);

	pthread_mutex_lock(&first_failure);
	CU_assertImplementation(CU_FALSE, site.line, text, site.file, "", CU_FALSE);
	report_failure(CU_get_failure_list());
	kill(0, SIGKILL);
	_exit(1);
}

void check_equal(struct site site, uint64_t value, uint64_t wanted)
{
	if (value != wanted)
		check_failed(site, "is false: %" PRId64 " (%#" PRIx64 ") came, not %" PRId64,
			     (int64_t)value, value, (int64_t)wanted);
	check_passed(site);
}

void check_status(struct site site, DAT_RETURN status, DAT_RETURN wanted)
{
	if ((status & ~DAT_SUBTYPE_MASK) != wanted)
		check_failed(site, "gave %s (%#x), not %s (%#x)", tool_status(status).text, status,
			     tool_status(wanted).text, wanted);
	check_passed(site);
}

static void run_test(void)
{
	runs_the_case = true;
	case_body();
	CHECK(CU_get_number_of_asserts() > 0);
	caller.file = NULL;
	check_context("the end of the case");
	case_cleanup();
}

void check_run(void (*body)(void), void (*cleanup)(void), int report_fd)
{
	report = report_fd;
	case_body = body;
	case_cleanup = cleanup;

	CU_set_error_action(CUEA_ABORT);
	CU_initialize_registry();
	CU_add_test(CU_add_suite("datcheck", NULL, NULL), "case", run_test);
	CU_run_all_tests();
	CU_cleanup_registry();
}
