/*
 * A forked child inherits the driver's mappings of its queues, which keep the device's file open
 * even after the child has closed it. The queue pairs of a parent that has died would then go on
 * answering, and ucm's peers have no other sign of its death.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "providers/ucm/ucm.h"

static void unmap_devices(void)
{
	char line[512];
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	FILE *maps = fopen("/proc/self/maps", "re");
	while (maps && fgets(line, sizeof(line), maps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-' && strstr(rest, " /dev/infiniband/uverbs"))
			munmap((void *)start, strtoul(rest + 1, NULL, 16) - start);
	}
	if (maps)
		fclose(maps);
	pthread_setcancelstate(cancel_state, NULL);
}

static bool guarded;

static void install_handler(void)
{
	guarded = pthread_atfork(NULL, NULL, unmap_devices) == 0;
}

bool guard_against_fork(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handler);
	return guarded;
}
