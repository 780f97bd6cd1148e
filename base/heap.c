#include <dapl/kit/heap.h>

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/compiler.h>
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

/* Not aligned_alloc, which the malloc that MVAPICH2 brings along lacks: its free would get glibc's.
 */
void *heap_lines(size_t size)
{
	void *bytes;

	return checked(posix_memalign(&bytes, LINE_PAIR, roundup(size, LINE_PAIR)) ? NULL : bytes);
}

void *heap_lines_zeroed(size_t size)
{
	void *bytes = heap_lines(size);

	return bytes ? memset(bytes, 0, size) : NULL;
}
