#include "test/stress/usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/datcheck/check.h"

/* Adds up, over the lines that have the label, the number after it, or else 1. */
static size_t add_lines(const char *path, const char *label, bool numbers)
{
	FILE *file = fopen(path, "re");
	char line[512];
	size_t sum = 0;

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		const char *found = strstr(line, label);

		if (found)
			sum += numbers ? strtoul(found + strlen(label), NULL, 10) : 1;
	}
	fclose(file);
	return sum;
}

size_t count_shared_mappings(void)
{
	return add_lines("/proc/self/maps", " rw-s ", false);
}

size_t resident_bytes(void)
{
	return add_lines("/proc/self/smaps_rollup", "Rss:", true) * 1024;
}

unsigned long wish(const char *name, unsigned long otherwise)
{
	const char *text = getenv(name);
	char *end;

	if (!text)
		return otherwise;

	const unsigned long number = strtoul(text, &end, 10);
	if (*end || !number)
		check_failed(SITE(name), "is not a positive number: '%s'", text);
	return number;
}
