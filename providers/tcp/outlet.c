#include "providers/tcp/outlet.h"

#include <errno.h>
#include <limits.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/valgrind.h>

/* What waits long in a socket has left the cache by the time that it is sent. */
#define UNSENT_MAX (64 * 1024)
/* Multipath TCP moves a third less with so little to hand out. */
#define MULTIPATH_UNSENT_MAX (1024 * 1024)

void outlet_limit(const struct outlet *outlet, int fd, bool limited)
{
	const int limit = outlet->multipath ? MULTIPATH_UNSENT_MAX : UNSENT_MAX;
	const int bytes = limited ? limit : INT_MAX;

	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof(bytes));
}

ssize_t outlet_send(struct outlet *outlet, int fd, const struct iovec *parts, size_t count)
{
	ssize_t sent;

	if (unlikely(outlet->under_valgrind))
		valgrind_look_away();
	if (count == 1) {
		sent = syscall(SYS_sendto, fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL, NULL,
			       0);
	} else {
		const struct msghdr message = { .msg_iov = (struct iovec *)parts,
						.msg_iovlen = count };

		sent = syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL);
	}
	if (unlikely(outlet->under_valgrind))
		valgrind_look_back();
	if (sent < 0)
		return -errno;
	outlet->handed += (uint64_t)sent;
	return sent;
}

int outlet_spill(struct outlet *outlet, const struct iovec *parts, size_t count)
{
	size_t size = sizeof(struct spill) + (outlet->spill ? outlet->spill->end : 0);

	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;

	struct spill *grown = heap_array(outlet->spill, 1, size);
	if (!grown)
		return ENOMEM;
	if (!outlet->spill)
		*grown = (struct spill){ 0 };
	outlet->spill = grown;
	for (size_t i = 0; i < count; grown->end += parts[i++].iov_len)
		memcpy(grown->bytes + grown->end, parts[i].iov_base, parts[i].iov_len);
	return 0;
}

int outlet_flush(struct outlet *outlet, int fd)
{
	struct spill *spill = outlet->spill;

	while (spill && spill->start < spill->end) {
		const struct iovec rest = { spill->bytes + spill->start,
					    spill->end - spill->start };
		const ssize_t sent = outlet_send(outlet, fd, &rest, 1);

		if (sent < 0)
			return (int)-sent;
		spill->start += (size_t)sent;
	}
	free(spill);
	outlet->spill = NULL;
	return 0;
}

void outlet_finish(struct outlet *outlet, int fd)
{
	if (!outlet->finished)
		outlet->finished = shutdown(fd, SHUT_WR) == 0;
}

uint64_t outlet_owed(const struct outlet *outlet, int fd)
{
	/* The FIN counts as one byte. */
	const uint64_t after_promise = outlet->handed - outlet->promised + outlet->finished;
	int unacknowledged = 0;

	if (!outlet->promised || ioctl(fd, SIOCOUTQ, &unacknowledged) != 0 ||
	    (uint64_t)unacknowledged <= after_promise)
		return 0;
	return (uint64_t)unacknowledged - after_promise;
}
