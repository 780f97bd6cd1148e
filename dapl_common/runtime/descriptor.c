/*
 * The library's descriptors, under process_mutex. A forked child closes them. None has the number
 * of a standard stream that the program has closed, which the program may write to or open again.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/heap.h>

#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/thread.h"

#define STANDARD_STREAMS 3

static bool *owned; /* by descriptor */
static size_t owned_size;

static unsigned int guards;
static bool plugged[STANDARD_STREAMS];

/* Reading or writing a plug fails, just as it does on a closed descriptor. */
static void plug_closed_streams(void)
{
	struct pollfd streams[STANDARD_STREAMS] = { { .fd = 0 }, { .fd = 1 }, { .fd = 2 } };

	syscall(SYS_ppoll, streams, STANDARD_STREAMS, &(struct timespec){ 0 }, NULL, 0);
	for (size_t i = 0; i < STANDARD_STREAMS; i++) {
		const long fd = streams[i].revents & POLLNVAL
					? syscall(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC)
					: -1;

		if (fd >= STANDARD_STREAMS)
			syscall(SYS_close, fd);
		else if (fd >= 0)
			plugged[fd] = true;
	}
}

static void unplug_streams(void)
{
	for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
		/* Another thread may have opened the stream again meanwhile. */
		if (plugged[fd] && (fcntl(fd, F_GETFL) & O_PATH))
			syscall(SYS_close, fd);
		plugged[fd] = false;
	}
}

void dapl_fd_guard_begin(void)
{
	mutex_lock(&process_mutex);
	if (guards++ == 0)
		plug_closed_streams();
	mutex_unlock(&process_mutex);
}

void dapl_fd_guard_end(void)
{
	const int saved_errno = errno;

	mutex_lock(&process_mutex);
	if (--guards == 0)
		unplug_streams();
	mutex_unlock(&process_mutex);
	errno = saved_errno;
}

void descriptors_close_inherited(void)
{
	for (size_t fd = 0; fd < owned_size; fd++) {
		if (owned[fd])
			close((int)fd);
		owned[fd] = false;
	}
	unplug_streams();
	guards = 0;
}

void *fd_table_cover(void *table, size_t *slots, size_t slot_size, int fd)
{
	const size_t wanted = 2 * (size_t)fd + 64;

	if ((size_t)fd < *slots)
		return table;

	char *grown = heap_array(table, wanted, slot_size);
	if (grown) {
		memset(grown + *slots * slot_size, 0, (wanted - *slots) * slot_size);
		*slots = wanted;
	}
	return grown;
}

bool dapl_fd_adopt(int fd)
{
	mutex_lock(&process_mutex);
	bool *table = fd_table_cover(owned, &owned_size, sizeof(*owned), fd);
	if (table) {
		owned = table;
		owned[fd] = true;
	}
	mutex_unlock(&process_mutex);
	return table;
}

static int move_off_streams(int fd)
{
	const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_STREAMS);
	/* The limit is then too low for any other number. */
	const int error = errno == EINVAL ? EMFILE : errno;

	close(fd);
	errno = error;
	return moved;
}

int dapl_fd_own(int fd)
{
	if (fd >= 0 && fd < STANDARD_STREAMS)
		fd = move_off_streams(fd);
	if (fd < 0 || dapl_fd_adopt(fd))
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

void dapl_fd_disown(int fd)
{
	mutex_lock(&process_mutex);
	if (fd >= 0 && (size_t)fd < owned_size)
		owned[fd] = false;
	mutex_unlock(&process_mutex);
}

void dapl_fd_close(int *fd)
{
	const int saved_errno = errno;

	if (*fd < 0)
		return;
	mutex_lock(&process_mutex);
	if ((size_t)*fd < owned_size)
		owned[*fd] = false;
	close(*fd);
	mutex_unlock(&process_mutex);
	*fd = -1;
	errno = saved_errno;
}
