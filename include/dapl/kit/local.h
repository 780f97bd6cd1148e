/* Unix packet sockets between one user's processes on one host. */
#ifndef DAPL_KIT_LOCAL_H
#define DAPL_KIT_LOCAL_H

#include <sys/un.h>

#include <dapl/kit/listener.h>

/* The abstract name "FAMILY/QUALIFIER", which goes away with its socket. Returns its length. */
socklen_t local_name(const char *family, DAT_CONN_QUAL qual, struct sockaddr_un *name);

/* listener_open() on that name. */
DAT_RETURN local_listen(struct dapl_ia *ia, struct dapl_sp *sp, const char *family, size_t size,
			void (*read)(struct caller *caller));

/* Whether `to` is this host. If not, it has logged that and reported the endpoint unreachable. */
bool local_reaches(struct dapl_ep *ep, const union dapl_address *to);

/*
 * Connects at once, and leaves the socket in a zeroed `caller`, for caller_drop(). If that is -1 it
 * has either reported the outcome or returned an error.
 */
DAT_RETURN local_dial(struct dapl_ep *ep, const union dapl_address *to, const char *family,
		      DAT_CONN_QUAL qual, struct caller *caller);

/* The process at the other end, as it was when it connected or began to listen. */
struct ucred local_credentials(int fd);
/* Anybody can bind or call an abstract name. */
bool local_is_same_user(int fd);

/*
 * A packet is a header of a fixed size, and data. Neither call is a cancellation point. A send that
 * fails shuts the socket down, which shows at its reading end after whatever the peer had sent.
 */
void packet_send(int fd, const void *header, size_t header_size, const void *data, size_t size);

enum packet {
	PACKET_NONE,
	PACKET_READ,
	PACKET_END, /* or nonsense */
};

/* `to` has room for the header, and right after it for `room` bytes of data. */
enum packet packet_receive(int fd, void *to, size_t header_size, size_t room, uint32_t *size);

#endif
