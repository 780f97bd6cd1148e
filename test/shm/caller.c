#include "test/shm/caller.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The listener makes sure that it could wake us. */
static void share_memory(struct stranger *self)
{
	struct shm_home *home =
		memory_create("home", sizeof(*home), SHARED_READ_ONLY, &self->fds[SHM_FD_HOME]);
	struct shm_hints *hints =
		memory_create("hints", sizeof(*hints), SHARED_READ_WRITE, &self->fds[SHM_FD_HINTS]);
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	CHECK(home && hints &&
	      random_fill(&home->thread_socket_id, sizeof(home->thread_socket_id)));

	const int length =
		sprintf(name.sun_path + 1, "nudapl/wake/%016" PRIx64, home->thread_socket_id);
	self->alerts = socket(AF_UNIX, SOCK_DGRAM, 0);
	EQUAL(bind(self->alerts, (struct sockaddr *)&name,
		   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)),
	      0);
	munmap(home, sizeof(*home));
	munmap(hints, sizeof(*hints));
}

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
	int life[2];

	EQUAL(pipe(life), 0);
	self.life = life[1];
	self.home_fd = -1;
	self.fds[SHM_FD_LIFE] = life[0];
	self.fds[SHM_FD_PROCESS] = life[0];
	share_memory(&self);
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
	self->home = memory_map(hello.fds[SHM_FD_HOME], sizeof(*self->home), SHARED_READ_ONLY);
	self->hints = memory_map(hello.fds[SHM_FD_HINTS], sizeof(*self->hints), SHARED_READ_WRITE);
	self->home_fd = dup(hello.fds[SHM_FD_HOME]);
	CHECK(self->home && self->hints);
	envelope_close(&hello);
}

void be_accepted(struct stranger *self, DAT_EP_HANDLE ep)
{
	CHECK(message_send(self->socket, &self->request, NULL));
	OK(dat_cr_accept(next_request(server).cr_handle, ep, 0, NULL));

	struct envelope board = expect_message(self, SHM_BOARD);
	self->board = memory_map(board.fds[0], sizeof(*self->board), SHARED_READ_WRITE);
	CHECK(self->board);
	envelope_close(&board);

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

void ring(const struct stranger *self)
{
	const uint32_t word = self->link_id / 64;

	*shm_bell_word(self->board, SIDE_PASSIVE, 0, word) |= UINT64_C(1) << self->link_id % 64;
	self->board->lanes[0].bells[SIDE_PASSIVE].groups |= UINT64_C(1)
							    << word / SHM_WORDS_PER_GROUP;
	self->hints->lanes[0].boards = UINT64_MAX;
}

void hang_up(struct stranger *self)
{
	close(self->socket);
	close(self->alerts);
	if (self->life >= 0)
		close(self->life);
	close(self->fds[SHM_FD_LIFE]);
	dapl_fd_close(&self->fds[SHM_FD_HINTS]);
	dapl_fd_close(&self->fds[SHM_FD_HOME]);
	if (self->home) {
		close(self->home_fd);
		munmap(self->home, sizeof(*self->home));
		munmap(self->hints, sizeof(*self->hints));
	}
	if (self->board)
		munmap(self->board, sizeof(*self->board));
	if (self->segment)
		munmap(self->segment, sizeof(*self->segment));
}
