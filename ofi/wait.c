/*
 * A queue's descriptor. It is an epoll set of a CNO's descriptor, for what is in the EVD, and of a
 * bell, for what the queue holds itself.
 *
 * An EVD that has a CNO with a descriptor never counts as polled, which makes shm four times
 * slower. MPICH has rxm ask for the descriptor, and never sleeps on it. So the EVD has the CNO only
 * while the queue is *armed*: from fi_trywait until it has been read many times without another.
 * While it is not armed the bell rings, so that whoever still sleeps wakes up and arms it again.
 */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ofi/ofi.h"

#define READS_TO_DISARM 1024

int waitable_init(struct waitable *wait, DAT_IA_HANDLE ia, enum fi_wait_obj kind)
{
	*wait = (struct waitable){
		.kind = kind, .ia = ia, .fd = -1, .bell_fd = -1, .ringing = true
	};
	return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
			       kind == FI_WAIT_YIELD
		       ? 0
		       : -FI_ENOSYS;
}

void waitable_close(struct waitable *wait)
{
	if (wait->cno) {
		dat_evd_modify_cno(wait->evd, DAT_HANDLE_NULL);
		dat_cno_free(wait->cno);
	}
	if (wait->fd >= 0)
		close(wait->fd);
	if (wait->bell_fd >= 0)
		close(wait->bell_fd);
	wait->cno = DAT_HANDLE_NULL;
	wait->fd = -1;
	wait->bell_fd = -1;
}

static bool watch(const struct waitable *wait, int fd)
{
	return epoll_ctl(wait->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) ==
	       0;
}

static int open_descriptor(struct waitable *wait)
{
	DAT_FD cno_fd;

	if (wait->kind == FI_WAIT_NONE)
		return -FI_ENODATA;
	if (wait->fd >= 0)
		return 0;

	const DAT_RETURN status = dat_cno_fd_create(wait->ia, &cno_fd, &wait->cno);
	if (status)
		return error_of(status);
	wait->fd = epoll_create1(EPOLL_CLOEXEC);
	if (wait->fd >= 0)
		wait->bell_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wait->bell_fd >= 0 && watch(wait, cno_fd) && watch(wait, wait->bell_fd))
		return 0;

	const int error = -errno;
	log_error("libfabric cannot create a queue's descriptor: %m");
	waitable_close(wait);
	return error;
}

int waitable_control(struct waitable *wait, int command, void *argument)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument =
			wait->kind == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;

	const int error = open_descriptor(wait);
	if (!error)
		*(int *)argument = wait->fd;
	return error;
}

int waitable_arm(struct waitable *wait)
{
	wait->reads = 0;
	if (wait->armed)
		return 0;

	int error = open_descriptor(wait);
	if (!error)
		error = error_of(dat_evd_modify_cno(wait->evd, wait->cno));
	wait->armed = !error;
	return error == -FI_ENODATA ? -FI_EINVAL : error;
}

void waitable_count_read(struct waitable *wait)
{
	if (++wait->reads < READS_TO_DISARM)
		return;
	wait->armed = false;
	dat_evd_modify_cno(wait->evd, DAT_HANDLE_NULL);
}

void waitable_toggle(struct waitable *wait)
{
	eventfd_t count;

	wait->ringing = !wait->ringing;
	if (wait->ringing)
		eventfd_write(wait->bell_fd, 1);
	else
		eventfd_read(wait->bell_fd, &count);
}

uint64_t waitable_deadline(int timeout)
{
	return timeout < 0 ? UINT64_MAX : now() + (uint64_t)timeout * MILLISECOND;
}

int waitable_sleep(const struct waitable *wait, uint64_t deadline)
{
	struct pollfd descriptor = { .fd = wait->fd, .events = POLLIN };
	const uint64_t start = now();

	if (start >= deadline)
		return -FI_EAGAIN;

	const struct timespec left = { (time_t)((deadline - start) / SECOND),
				       (long)((deadline - start) % SECOND) };
	return ppoll(&descriptor, 1, deadline == UINT64_MAX ? NULL : &left, NULL) > 0 ? 0
										      : -FI_EAGAIN;
}
