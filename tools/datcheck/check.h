/*
 * Declaring cases, and asserting in them. An assertion works in any thread and any process of a
 * case, and the first that fails ends them all.
 */
#ifndef DATCHECK_CHECK_H
#define DATCHECK_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/common/tool.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

struct test_case {
	const char *name;
	void (*body)(void);
	uint64_t needs; /* features */
	struct test_case *next;
};

/* Every case, sorted by name. */
extern struct test_case *all_cases;

void add_case(struct test_case *test);

/* Defines the case GROUP.behaviour; the file defines GROUP as a string. */
#define CASE_IF(behaviour, features)                                                               \
	static void behaviour(void);                                                               \
	__attribute__((constructor)) static void add_##behaviour(void)                             \
	{                                                                                          \
		static struct test_case test = { GROUP "." #behaviour, behaviour, features,        \
						 NULL };                                           \
		add_case(&test);                                                                   \
	}                                                                                          \
	static void behaviour(void)
#define CASE(behaviour) CASE_IF(behaviour, 0)

struct site {
	const char *file;
	unsigned int line;
	const char *expression;
};

#define SITE(expression) ((struct site){ __FILE__, __LINE__, expression })

#define CHECK(condition)                                                                           \
	((condition) ? check_passed(SITE(#condition)) : check_failed(SITE(#condition), "is false"))
#define EQUAL(value, wanted)                                                                       \
	check_equal(SITE(#value " == " #wanted), (uint64_t)(value), (uint64_t)(wanted))
#define OK(call) check_status(SITE(#call), call, DAT_SUCCESS)
/* The call gives an error of this type, with the error class. */
#define FAILS(call, type) check_status(SITE(#call), call, DAT_CLASS_ERROR | (type))
/* The call gives this type without the class. */
#define GIVES(call, type) check_status(SITE(#call), call, type)

/* Wraps the call of a function that asserts, so that its failure names the caller's line too. */
#define TRACED(call) (check_called_from(SITE(NULL)), call)

void check_passed(struct site site);
_Noreturn void check_failed(struct site site, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void check_equal(struct site site, uint64_t value, uint64_t wanted);
void check_status(struct site site, DAT_RETURN status, DAT_RETURN wanted);
void check_called_from(struct site site);

/* Says what this thread is working on, for any later failure: which size, which round. */
void check_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs body and then cleanup as a CUnit test. Failures go to report_fd, one to a line. */
void check_run(void (*body)(void), void (*cleanup)(void), int report_fd);

#endif
