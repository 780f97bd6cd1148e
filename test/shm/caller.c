#include "test/shm/caller.h"

#include <stdio.h>
#include <sys/mman.h>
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
		.hello = message_make(SHM_HELLO, (struct dapl_private_data){ 0 }),
		.request = message_make(SHM_REQUEST, (struct dapl_private_data){ 0 }),
	};
	int bell[2];

	EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, bell), 0);
	self.bell = bell[0];
	munmap(memory_create("home", sizeof(struct shm_home), SHARED_READ_WRITE,
			     &self.fds[SHM_FD_HOME]),
	       sizeof(struct shm_home));
	self.fds[SHM_FD_BELL] = bell[1];
	self.fds[SHM_FD_PROCESS] = bell[1];
	self.request.ticket = 1;
	EQUAL(connect(self.socket, (struct sockaddr *)&name,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)),
	      0);
	return self;
}

struct envelope expect_message(const struct stranger *self, enum shm_message_type type)
{
	struct envelope envelope;

	EQUAL(message_receive("stranger", self->socket, &envelope), RECEIPT_MESSAGE);
	EQUAL(envelope.message.type, type);
	return envelope;
}

void say_hello(struct stranger *self)
{
	CHECK(message_send(self->socket, &self->hello, self->fds));

	struct envelope hello = expect_message(self, SHM_HELLO);
	self->home = memory_map(hello.fds[SHM_FD_HOME], sizeof(*self->home), SHARED_READ_WRITE);
	CHECK(self->home);
	envelope_close(&hello);
}

void be_accepted(struct stranger *self, DAT_EP_HANDLE ep)
{
	CHECK(message_send(self->socket, &self->request, NULL));
	OK(dat_cr_accept(next_request(server).cr_handle, ep, 0, NULL));

	struct envelope accept = expect_message(self, SHM_ACCEPT);
	self->segment = memory_map(accept.fds[0], sizeof(*self->segment), SHARED_READ_WRITE);
	self->link_id = accept.message.link_id;
	CHECK(self->segment);
	envelope_close(&accept);
}

void say_ready(const struct stranger *self)
{
	struct shm_message ready = message_make(SHM_READY, (struct dapl_private_data){ 0 });

	ready.ticket = 1;
	self->segment->sides[SIDE_ACTIVE].joined = true;
	CHECK(message_send(self->socket, &ready, NULL));
}

void hang_up(struct stranger *self)
{
	close(self->socket);
	close(self->bell);
	close(self->fds[SHM_FD_BELL]);
	dapl_fd_close(&self->fds[SHM_FD_HOME]);
	if (self->home)
		munmap(self->home, sizeof(*self->home));
	if (self->segment)
		munmap(self->segment, sizeof(*self->segment));
}
