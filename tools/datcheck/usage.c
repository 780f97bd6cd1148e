/* What the case's process holds. */
#define FIXTURE_SOURCE
#include <dirent.h>

#include "tools/datcheck/fixture.h"

size_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	size_t count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

size_t count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

size_t count_threads(void)
{
	return count_entries("/proc/self/task");
}
