#include <dapl/kit/local.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/log.h>
#include <dapl/kit/socket.h>
#include <dapl/kit/soft.h>

socklen_t local_name(const char *family, DAT_CONN_QUAL qual, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "%.80s/%" PRIu64, family, qual);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name->sun_path + 1));
}

DAT_RETURN local_listen(struct dapl_ia *ia, struct dapl_sp *sp, const char *family, size_t size,
			void (*read)(struct caller *caller))
{
	struct sockaddr_un name;
	const socklen_t length = local_name(family, sp->qual, &name);

	return listener_open(ia, sp, SOCK_SEQPACKET, (const struct sockaddr *)&name, length, size,
			     read);
}

bool local_reaches(struct dapl_ep *ep, const union dapl_address *to)
{
	if (!host_is_other(&ep->ia->address, to) && host_has_address(to))
		return true;
	log_error("%s: cannot connect: the address is another host's or network namespace's, "
		  "and this adapter reaches only its own; processes that meet in a directory "
		  "need the same NUDAPL_SHM_DIR",
		  ep->ia->name);
	dapl_connection_report(ep, DAPL_UNREACHABLE, NULL);
	return false;
}

DAT_RETURN local_dial(struct dapl_ep *ep, const union dapl_address *to, const char *family,
		      DAT_CONN_QUAL qual, struct caller *caller)
{
	struct sockaddr_un name;
	const socklen_t length = local_name(family, qual, &name);
	int *fd = &caller->watch.fd;

	caller->ia = ep->ia;
	*fd = -1;
	if (!local_reaches(ep, to))
		return DAT_SUCCESS;
	*fd = socket_open(AF_UNIX, SOCK_SEQPACKET);
	if (*fd < 0) {
		log_error("%s: cannot create a socket: %m", ep->ia->name);
		return DAPL_NO_RESOURCE;
	}
	if (connect(*fd, (const struct sockaddr *)&name, length) != 0 || !local_is_same_user(*fd)) {
		dapl_fd_close(fd);
		dapl_connection_report(ep, DAPL_REFUSED, NULL);
	}
	return DAT_SUCCESS;
}

struct ucred local_credentials(int fd)
{
	struct ucred other = { .uid = (uid_t)-1 };

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){ sizeof(other) });
	return other;
}

bool local_is_same_user(int fd)
{
	return local_credentials(fd).uid == geteuid();
}

void packet_send(int fd, const void *header, size_t header_size, const void *data, size_t size)
{
	struct iovec parts[] = { { (void *)header, header_size }, { (void *)data, size } };
	const struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };

	if (syscall(SYS_sendmsg, fd, &message, MSG_NOSIGNAL) < 0)
		shutdown(fd, SHUT_RDWR);
}

enum packet packet_receive(int fd, void *to, size_t header_size, size_t room, uint32_t *size)
{
	const long got = syscall(SYS_recvfrom, fd, to, header_size + room, MSG_TRUNC, NULL, NULL);

	*size = 0;
	/* A reset is reported once, and ahead of the packets that were sent before it. */
	if (got < 0)
		return errno == EAGAIN || errno == ECONNRESET ? PACKET_NONE : PACKET_END;
	if ((size_t)got < header_size || (size_t)got - header_size > room)
		return PACKET_END;
	*size = (uint32_t)((size_t)got - header_size);
	return PACKET_READ;
}
