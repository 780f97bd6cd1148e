#ifndef DAPL_KIT_SOCKET_H
#define DAPL_KIT_SOCKET_H

#include <dapl/provider.h>

/* A new socket that is the library's own and does not block, or -1. */
static inline int socket_open_with(int family, int type, int protocol)
{
	dapl_fd_guard_begin();

	const int fd = dapl_fd_own(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
	dapl_fd_guard_end();
	return fd;
}

static inline int socket_open(int family, int type)
{
	return socket_open_with(family, type, 0);
}

/* The same with a protocol that may have been turned off, and then with the type's usual one. */
static inline int socket_open_preferring(int family, int type, int protocol)
{
	const int fd = socket_open_with(family, type, protocol);

	return fd < 0 && protocol ? socket_open(family, type) : fd;
}

/* Whether the stream has ended or failed, even if some of it has not been read. */
bool socket_has_hung_up(int fd);

#endif
