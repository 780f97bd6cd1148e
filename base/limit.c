/* Nothing here needs the heap, which may be what has run out. */
#include <dapl/kit/limit.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* A call that failed may have given back a few mappings since. */
#define MAPPINGS_SLACK 16

long kernel_setting(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd < 0)
		return -1;

	const bool known = read(fd, text, sizeof(text) - 1) > 0;
	close(fd);
	return known ? strtol(text, NULL, 10) : -1;
}

static long count_mappings(void)
{
	const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char text[4096];
	long lines = 0;

	if (fd < 0)
		return 0;
	for (ssize_t got; (got = read(fd, text, sizeof(text))) > 0;) {
		while (got--)
			lines += text[got] == '\n';
	}
	close(fd);
	return lines;
}

struct rule {
	int error, resource;
	const char *what, *unit_name;
	unsigned int unit;
	char option;
};

static const struct rule rules[] = {
	{ EMFILE, RLIMIT_NOFILE, "open files are", "", 1, 'n' },
	{ ETOOMANYREFS, RLIMIT_NOFILE,
	  "the descriptors on their way between this user's processes are", "", 1, 'n' },
	{ EFBIG, RLIMIT_FSIZE, "files, and shared memory with them, are", " KiB", 1024, 'f' },
	{ ENOMEM, RLIMIT_AS, "the address space is", " KiB", 1024, 'v' },
	{ ENOMEM, RLIMIT_DATA, "private memory is", " KiB", 1024, 'd' },
};

static void describe_rlimit(int error, char *text, size_t size)
{
	for (const struct rule *rule = rules; rule < rules + sizeof(rules) / sizeof(*rule);
	     rule++) {
		struct rlimit limit;

		if (rule->error == error && getrlimit(rule->resource, &limit) == 0 &&
		    limit.rlim_cur != RLIM_INFINITY) {
			snprintf(text, size, "; %s limited to %" PRIu64 "%s: raise ulimit -%c",
				 rule->what, (uint64_t)limit.rlim_cur / rule->unit, rule->unit_name,
				 rule->option);
			return;
		}
	}
}

void limit_describe(int error, char *text, size_t size)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	/* pthread_create gives EAGAIN when it cannot map a stack. */
	const long mappings = error == ENOMEM || error == EAGAIN
				      ? kernel_setting("/proc/sys/vm/max_map_count")
				      : -1;
	*text = '\0';
	if (mappings > 0 && count_mappings() + MAPPINGS_SLACK >= mappings)
		snprintf(
			text, size,
			"; a process is limited to %ld mappings: raise the sysctl vm.max_map_count",
			mappings);
	else if (error == ENFILE)
		snprintf(text, size, "; raise the sysctl fs.file-max");
	else if (error == ENOSPC) /* The libraries write no file, so it is epoll's. */
		snprintf(text, size, "; raise the sysctl fs.epoll.max_user_watches");
	else
		describe_rlimit(error, text, size);
	pthread_setcancelstate(cancel_state, NULL);
}
