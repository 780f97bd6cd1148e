/* The real functions are called by their other names, or found behind these. */
#undef _FILE_OFFSET_BITS
#include "test/stress/spoiler.h"
#include "test/common/next.h"

#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *bytes);

static _Atomic enum resource spoiled;
static atomic_long countdown, held;
static bool only_ours;

/* The allocations that count. */
#define BUCKETS 4093
#define PLACES 16
static void *_Atomic blocks[BUCKETS][PLACES];

__attribute__((constructor)) static void read_environment(void)
{
	only_ours = getenv("SHORTAGE_ONLY_OURS");
}

void spoil(enum resource resource, long number)
{
	spoiled = resource;
	countdown = number;
}

bool stop_spoiling(void)
{
	return atomic_exchange(&countdown, 0) <= 0;
}

long allocations_held(void)
{
	return held;
}

/*
 * How the dynamic linker copes is not under test, nor rdma-core. That also allocates through the C
 * library, so SHORTAGE_ONLY_OURS spares everything but our own calls.
 */
static bool is_spared(void *caller)
{
	struct dl_find_object found;

	if (_dl_find_object(caller, &found) != 0)
		return true;

	const char *name = found.dlfo_link_map->l_name;
	return strstr(name, "/ld-") || (only_ours && !strstr(name, "/libda"));
}

static bool fails(enum resource resource, void *caller)
{
	if (resource != spoiled || countdown <= 0 || is_spared(caller) || --countdown != 0)
		return false;
	errno = resource == RESOURCE_DESCRIPTOR ? EMFILE : ENOMEM;
	return true;
}

#define FAILS(resource) fails(RESOURCE_##resource, __builtin_return_address(0))

/* Changes one of the block's places from `from` to `to`. Returns whether there was one. */
static bool swap_place(const void *bytes, void *from, void *to)
{
	void *_Atomic *places = blocks[(uintptr_t)bytes / 16 % BUCKETS];

	for (size_t i = 0; i < PLACES; i++) {
		if (places[i] == from &&
		    atomic_compare_exchange_strong(&places[i], &(void *){ from }, to))
			return true;
	}
	return false;
}

static void *remember(void *bytes, void *caller)
{
	if (bytes && !is_spared(caller))
		held += swap_place(bytes, NULL, bytes);
	return bytes;
}

static void forget(void *bytes)
{
	held -= bytes && swap_place(bytes, bytes, NULL);
}

#define COUNTED(call) (FAILS(MEMORY) ? NULL : remember(call, __builtin_return_address(0)))

void *malloc(size_t size)
{
	return COUNTED(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
	return COUNTED(__libc_calloc(count, size));
}

int posix_memalign(void **bytes, size_t alignment, size_t size)
{
	*bytes = COUNTED(__libc_memalign(alignment, size));
	return *bytes ? 0 : ENOMEM;
}

/* A program's own malloc may be older than this call, so the libraries must do without. */
void *aligned_alloc(size_t alignment, size_t size)
{
	(void)alignment, (void)size;
	abort();
}

void *realloc(void *old, size_t size)
{
	return COUNTED((forget(old), __libc_realloc(old, size)));
}

void free(void *bytes)
{
	forget(bytes);
	__libc_free(bytes);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	return FAILS(MEMORY) ? MAP_FAILED
			     : NEXT(mmap64)(address, size, protection, flags, fd, offset);
}

int socket(int domain, int type, int protocol)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(socket)(domain, type, protocol);
}

int socketpair(int domain, int type, int protocol, int pair[2])
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(socketpair)(domain, type, protocol, pair);
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *restrict size, int flags)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(accept4)(fd, address, size, flags);
}

int eventfd(unsigned int count, int flags)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(eventfd)(count, flags);
}

int timerfd_create(int clock, int flags)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(timerfd_create)(clock, flags);
}

int epoll_create1(int flags)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(epoll_create1)(flags);
}

int epoll_ctl(int epoll, int change, int fd, struct epoll_event *event)
{
	return change == EPOLL_CTL_ADD && FAILS(MEMORY) ? -1
							: NEXT(epoll_ctl)(epoll, change, fd, event);
}

int memfd_create(const char *name, unsigned int flags)
{
	return FAILS(DESCRIPTOR) ? -1 : NEXT(memfd_create)(name, flags);
}

int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
		   void *(*function)(void *), void *restrict argument)
{
	return FAILS(THREAD) ? EAGAIN
			     : NEXT(pthread_create)(thread, attributes, function, argument);
}
