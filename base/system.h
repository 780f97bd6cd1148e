/* Calls that old C libraries lack, under their usual names. mk/probe.mk finds out which. */
#ifndef BASE_SYSTEM_H
#define BASE_SYSTEM_H

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !HAVE_MEMFD_CREATE
#include <linux/memfd.h>

static inline int memfd_create(const char *name, unsigned int flags)
{
	return (int)syscall(SYS_memfd_create, name, flags);
}
#endif

#if HAVE_GETRANDOM
#include <sys/random.h>
#else
static inline ssize_t getrandom(void *bytes, size_t size, unsigned int flags)
{
	return syscall(SYS_getrandom, bytes, size, flags);
}
#endif

#endif
