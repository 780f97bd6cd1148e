/*
 * What the cases share. Each runs in a new process, in a new directory that holds lib/libdat2.so.2
 * and lib/libtest.so (provider.h). DAT_OVERRIDE is ./dat.conf, which is empty, the loader also
 * searches ./other, and stderr goes to ./log.
 */
#ifndef TEST_REGISTRY_FIXTURE_H
#define TEST_REGISTRY_FIXTURE_H

#include <stdbool.h>
#include <string.h>

#include <CUnit/CUnit.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(function)                                                                             \
	{                                                                                          \
#function, function                                                                \
	}

/* Each ends with a zeroed case. */
extern const struct test_case conf_cases[], open_cases[], built_in_cases[], handle_cases[],
	dispatch_cases[];

#define ERROR(type, subtype) (DAT_CLASS_ERROR | (type) | (subtype))
#define NOT_FOUND ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED)
#define BAD_IA ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA)

/* A line of dat.conf, and one for the test provider. */
#define LINE(name, library, params)                                                                \
	name " u2.0 nonthreadsafe default " library " test.1.0 \"" params "\" \"\"\n"
#define ENTRY(name, params) LINE(name, "libtest.so", params)

/* The path of a file beside the test program. Like the texts below, it lasts one call. */
const char *built(const char *name);
void install(const char *built_name, const char *path);
void write_text(const char *path, const char *text);
/* Empty if there is no such file. */
const char *read_text(const char *path);
bool logged(const char *text);

/* The names in the registry, each followed by a space. */
const char *listing(void);
DAT_RETURN open_adapter(const char *name, DAT_IA_HANDLE *ia);
/* Opens and closes. */
DAT_RETURN try_adapter(const char *name);
/* Whether the adapter opens, with those params, from a library whose path contains that text. */
bool served_by(const char *name, const char *library, const char *params);
bool exits_with_zero(pid_t child);

#endif
