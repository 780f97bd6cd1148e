#include <dapl/kit/heap.h>

#include <errno.h>

#include <dapl/kit/log.h>

static void *checked(void *bytes)
{
	if (!bytes) {
		errno = ENOMEM;
		log_error("cannot grow the heap: %m");
	}
	return bytes;
}

void *heap_zeroed(size_t size)
{
	return checked(calloc(1, size));
}

void *heap_array(void *old, size_t count, size_t size)
{
	size_t total;

	return checked(__builtin_mul_overflow(count, size, &total) ? NULL : realloc(old, total));
}
