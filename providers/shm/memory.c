/* Shared memory that has no name, and so leaves nothing behind. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "providers/shm/shm.h"

/* Past ulimit -f, ftruncate would raise SIGXFSZ. */
static bool resize(int fd, size_t size)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size)
		return ftruncate(fd, (off_t)size) == 0;
	errno = EFBIG;
	return false;
}

int memory_create(const char *name, size_t size)
{
	dapl_fd_guard_begin();

	int fd = dapl_fd_own(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	dapl_fd_guard_end();
	if (fd >= 0 && (!resize(fd, size) ||
			fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0))
		dapl_fd_close(&fd);
	return fd;
}

void *memory_map(int fd, size_t size)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || fstat(fd, &status) != 0)
		return NULL;
	if (!(seals & F_SEAL_SHRINK) || status.st_size != (off_t)size) {
		errno = EPROTO;
		return NULL;
	}

	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	madvise(memory, size, MADV_DONTDUMP);
	return memory;
}
