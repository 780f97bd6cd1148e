/* The process that a case runs in: its limits and its log. */
#define FIXTURE_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/compat.h"
#include "tools/datcheck/fixture.h"

static int log_file = -1;

void set_limit(int resource, uint64_t value)
{
	struct rlimit limit;

	EQUAL(getrlimit(resource, &limit), 0);
	limit.rlim_cur = MIN(value, limit.rlim_max);
	EQUAL(setrlimit(resource, &limit), 0);
}

void capture_log(void)
{
	log_file = memfd_create("log", MFD_CLOEXEC);
	EQUAL(dup2(log_file, STDERR_FILENO), STDERR_FILENO);
}

bool logged(const char *words)
{
	static char text[65536];
	const ssize_t size = pread(log_file, text, sizeof(text), 0);

	return size > 0 && memmem(text, (size_t)size, words, strlen(words));
}
