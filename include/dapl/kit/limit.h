/* Which of the system's limits is behind an errno. */
#ifndef DAPL_KIT_LIMIT_H
#define DAPL_KIT_LIMIT_H

#include <stddef.h>

/* Writes "; " with the limit and what raises it, or "". It is no cancellation point. */
void limit_describe(int error, char *text, size_t size);

/* The number in a file of /proc/sys, or -1. */
long kernel_setting(const char *path);

#endif
