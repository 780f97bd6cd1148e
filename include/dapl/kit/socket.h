#ifndef DAPL_KIT_SOCKET_H
#define DAPL_KIT_SOCKET_H

#include <dapl/provider.h>

/* A new socket that is the library's own and does not block, or -1. */
static inline int socket_open(int family, int type)
{
	dapl_fd_guard_begin();

	const int fd = dapl_fd_own(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	dapl_fd_guard_end();
	return fd;
}

#endif
