/* A peer that is not our library: the case speaks the handshake and writes the ring itself. */
#define GROUP "stranger"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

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
	struct envelope answer;

	open_pair();

	struct stranger self = call();
	self.request.version++;
	CHECK(message_send(self.socket, &self.request, self.fds));
	EQUAL(message_receive("test", self.socket, &answer), RECEIPT_MESSAGE);
	EQUAL(answer.message.type, SHM_MISMATCH);
	expect_hang_up(&self);
}

CASE(garbage_costs_the_listener_nothing)
{
	open_pair();

	const struct stranger self = call();
	EQUAL(send(self.socket, "GET / HTTP/1.0\r\n\r\n", 18, 0), 18);
	expect_hang_up(&self);
}

CASE(request_without_descriptors_is_refused)
{
	open_pair();

	const struct stranger self = call();
	CHECK(message_send(self.socket, &self.request, NULL));
	expect_hang_up(&self);
}

CASE(memory_that_could_shrink_is_refused)
{
	open_pair();

	struct stranger self = call();
	self.fds[SHM_FD_LINK] = memfd_create("unsealed", 0);
	EQUAL(ftruncate(self.fds[SHM_FD_LINK], sizeof(struct shm_segment)), 0);
	CHECK(message_send(self.socket, &self.request, self.fds));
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
	const struct shm_message ready = message_make(SHM_READY, (struct dapl_private_data){ 0 });

	connect_pair();
	for (int round = 0; round < 200; round++) {
		struct side victim = sibling(server);
		struct stranger self = call();
		struct shm_segment *segment = memory_map(self.fds[SHM_FD_LINK], sizeof(*segment));
		DAT_EVENT event;

		check_context("round %d", round);
		scribble(segment, seed);
		post_recvs(&victim, 2);
		CHECK(message_send(self.socket, &self.request, self.fds));
		OK(dat_cr_accept(next_request(server).cr_handle, victim.ep, 0, NULL));
		CHECK(message_send(self.socket, &ready, NULL));
		expect_connection(&victim, DAT_CONNECTION_EVENT_ESTABLISHED);
		hang_up(&self);
		expect_connection(&victim, DAT_CONNECTION_EVENT_BROKEN);
		next_event(server->recv_evd);
		next_event(server->recv_evd);
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
		CHECK(is_blank(slot(server, 2), (SLOTS - 2) * SLOT));
		OK(dat_ep_free(victim.ep));
		munmap(segment, sizeof(*segment));
	}
	exchange(client, server, 0);
}
