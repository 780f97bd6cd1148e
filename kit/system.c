#include <dapl/kit/system.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dapl/provider.h>

#include "base/compat.h"

bool random_fill(void *bytes, size_t size)
{
	return getrandom(bytes, size, 0) == (ssize_t)size;
}

/* Past ulimit -f, ftruncate would raise SIGXFSZ. */
static bool resize(int fd, size_t size)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size)
		return ftruncate(fd, (off_t)size) == 0;
	errno = EFBIG;
	return false;
}

static void *map(int fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}

void *memory_create(const char *name, size_t size, enum sharing sharing, int *fd)
{
	dapl_fd_guard_begin();
	*fd = dapl_fd_own(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	dapl_fd_guard_end();

	void *memory =
		*fd >= 0 && resize(*fd, size) ? map(*fd, size, PROT_READ | PROT_WRITE) : NULL;
	if (memory && sharing == SHARED_READ_ONLY)
		fcntl(*fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
	if (memory && fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		return memory;
	if (memory)
		munmap(memory, size);
	dapl_fd_close(fd);
	return NULL;
}

void *memory_map(int fd, size_t size, enum sharing sharing)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || fstat(fd, &status) != 0)
		return NULL;
	if (!(seals & F_SEAL_SHRINK) || status.st_size != (off_t)size) {
		errno = EPROTO;
		return NULL;
	}
	return map(fd, size, sharing == SHARED_READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE);
}
