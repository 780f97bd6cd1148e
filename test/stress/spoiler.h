/* Stands in for the C library's calls that hand out resources, and makes one of them fail. */
#ifndef TEST_STRESS_SPOILER_H
#define TEST_STRESS_SPOILER_H

#include <stdbool.h>

enum resource {
	RESOURCE_MEMORY,
	RESOURCE_DESCRIPTOR,
	RESOURCE_THREAD,
};

/* The call for this resource that has this number, counted from 1 in all threads, will fail. */
void spoil(enum resource resource, long number);
/* Returns whether it came to that call. */
bool stop_spoiling(void);

long allocations_held(void);

#endif
