/* A peer that is not our library: the case speaks the handshake and writes the ring itself. */
#define GROUP "stranger"
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/compat.h"
#include "test/shm/caller.h"

static void expect_hang_up(const struct stranger *self)
{
	char byte;

	CHECK(recv(self->socket, &byte, 1, 0) <= 0);
	expect_empty(server->cr_evd);
	join(client, server);
	exchange(client, server, 0);
}

CASE(other_version_is_told_so)
{
	open_pair();

	struct stranger self = call();
	self.hello.version--;
	CHECK(message_send(self.socket, &self.hello, self.fds));
	expect_message(&self, SHM_MISMATCH);
	expect_hang_up(&self);
}

CASE(garbage_costs_the_listener_nothing)
{
	open_pair();

	const struct stranger self = call();
	EQUAL(send(self.socket, "GET / HTTP/1.0\r\n\r\n", 18, 0), 18);
	expect_hang_up(&self);
}

CASE(hello_without_descriptors_is_refused)
{
	open_pair();

	const struct stranger self = call();
	CHECK(message_send(self.socket, &self.hello, NULL));
	expect_hang_up(&self);
}

CASE(request_of_an_unknown_caller_is_not_offered)
{
	connect_pair();

	struct stranger self = call();
	CHECK(message_send(self.socket, &self.request, NULL));
	expect_message(&self, SHM_WELCOME);
	expect_quiet(server->cr_evd);
	say_hello(&self);
	be_accepted(&self, sibling(server).ep);
}

CASE(accept_that_is_read_but_not_joined_fails)
{
	struct shm_message ready = message_make(SHM_READY, (struct dapl_private_data){ 0 });

	open_pair();

	struct stranger self = call();
	say_hello(&self);
	be_accepted(&self, server->ep);
	ready.ticket = 1;
	CHECK(message_send(self.socket, &ready, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

CASE(memory_that_could_shrink_is_refused)
{
	open_pair();

	struct stranger self = call();
	self.fds[SHM_FD_HOME] = memfd_create("unsealed", 0);
	EQUAL(ftruncate(self.fds[SHM_FD_HOME], sizeof(struct shm_home)), 0);
	CHECK(message_send(self.socket, &self.hello, self.fds));
	expect_message(&self, SHM_REFUSE);
	expect_hang_up(&self);
}

/* Mostly small, so that records get past the first checks. */
static uint32_t draw(unsigned short *seed)
{
	const uint32_t bits = (uint32_t)jrand48(seed);

	return bits % 4 ? bits / 4 % 48 : (uint32_t)jrand48(seed) >> bits / 4 % 32;
}

static void scribble(struct shm_segment *segment, unsigned short *seed)
{
	for (uint32_t i = 0; i < 4; i++) {
		struct shm_slot *slot = &segment->slots[0][i];
		const uint32_t total = draw(seed);

		slot->header = (struct shm_header){
			.ack = (uint16_t)draw(seed),
			.op = (uint8_t)(draw(seed) % 2 ? DAPL_OP_SEND : draw(seed) % 12),
			.flags = (uint8_t)draw(seed),
			.length = draw(seed) % 2 ? total : draw(seed),
			.total = total,
			.key = draw(seed),
		};
		slot->bulk_offset = draw(seed);
		slot->segment_count = draw(seed);
		slot->stamp = i + 1;
	}
	segment->sides[0].acked = draw(seed);
}

CASE(nonsense_in_the_ring_ends_only_that_connection)
{
	unsigned short seed[3] = { 1, 2, 3 };

	connect_pair();
	for (int round = 0; round < 200; round++) {
		struct side victim = sibling(server);
		struct stranger self = call();
		DAT_EVENT event;

		check_context("round %d", round);
		post_recvs(&victim, 2);
		say_hello(&self);
		be_accepted(&self, victim.ep);
		scribble(self.segment, seed);
		say_ready(&self);
		expect_connection(&victim, DAT_CONNECTION_EVENT_ESTABLISHED);
		hang_up(&self);
		expect_connection(&victim, DAT_CONNECTION_EVENT_BROKEN);
		next_event(server->recv_evd);
		next_event(server->recv_evd);
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
		CHECK(is_blank(slot(server, 2), (SLOTS - 2) * SLOT));
		OK(dat_ep_free(victim.ep));
	}
	exchange(client, server, 0);
}
