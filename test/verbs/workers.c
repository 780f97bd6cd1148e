#include "test/verbs/workers.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KERNEL_THREADS "/proc/2/task/2/children"

static bool is_runnable(const char *pid)
{
	char text[256];

	snprintf(text, sizeof(text), "/proc/%s/stat", pid);

	FILE *file = fopen(text, "re");
	if (!file)
		return false;

	const bool runnable = fgets(text, sizeof(text), file) && strstr(text, ") R ");
	fclose(file);
	return runnable;
}

void await_kernel_threads(void)
{
	FILE *list = fopen(KERNEL_THREADS, "re");
	char pid[16];

	if (!list) {
		perror(KERNEL_THREADS);
		abort();
	}
	while (fscanf(list, "%15s", pid) == 1) {
		while (is_runnable(pid))
			usleep(1000);
	}
	fclose(list);
}
