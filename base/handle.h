/* The registry gives consumers small integers for adapters, and they may turn up anywhere. */
#ifndef BASE_HANDLE_H
#define BASE_HANDLE_H

#include <stdbool.h>
#include <stdint.h>

#define FIRST_POINTER 65536 /* Linux maps nothing lower */

static inline bool handle_is_pointer(const void *handle)
{
	return (uintptr_t)handle >= FIRST_POINTER;
}

#endif
