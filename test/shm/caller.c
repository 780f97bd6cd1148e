#include "test/shm/caller.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct stranger call(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	const int length =
		sprintf(name.sun_path + 1, "nudapl/shm/%u", (unsigned)server->contact.qual);
	struct stranger self = {
		.socket = socket(AF_UNIX, SOCK_SEQPACKET, 0),
		.request = message_make(SHM_REQUEST, (struct dapl_private_data){ 0 }),
	};
	int bell[2];

	EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, bell), 0);
	self.bell = bell[0];
	self.fds[SHM_FD_HOME] = memory_create("home", sizeof(struct shm_home));
	self.fds[SHM_FD_BELL] = bell[1];
	self.fds[SHM_FD_PROCESS] = bell[1];
	self.fds[SHM_FD_LINK] = memory_create("link", sizeof(struct shm_segment));
	EQUAL(connect(self.socket, (struct sockaddr *)&name,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)),
	      0);
	return self;
}

void hang_up(struct stranger *self)
{
	close(self->socket);
	close(self->bell);
	close(self->fds[SHM_FD_BELL]);
	dapl_fd_close(&self->fds[SHM_FD_HOME]);
	dapl_fd_close(&self->fds[SHM_FD_LINK]);
}
