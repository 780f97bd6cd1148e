/* The memory that this process holds, and how long its test is to be. */
#ifndef TEST_STRESS_USAGE_H
#define TEST_STRESS_USAGE_H

#include <stddef.h>

size_t count_shared_mappings(void);
size_t resident_bytes(void);

/* A positive number from the environment. */
unsigned long wish(const char *name, unsigned long otherwise);

#endif
