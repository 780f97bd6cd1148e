/*
 * libFuzzer's target for what a shm peer can send and share, on the real libraries. Whatever that
 * is, the connection ends once and every post completes. Each buffer is an allocation of its own.
 */
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/fuzz/fuzz.h"
#include "test/shm/caller.h"

#define RECORDS 8
#define POLLS 40

/* An input's first byte. */
enum choice {
	CHOOSE_HANDSHAKE = 1 << 0,
	CHOOSE_HELLO = 1 << 1,
	CHOOSE_HOT = 1 << 2,
	CHOOSE_GOOD_KEYS = 1 << 3,
	CHOOSE_REQUESTS = 1 << 4,
};

/* The rest of an input, unless it is a handshake. */
struct script {
	struct shm_slot slots[RECORDS];
	uint32_t acked, state, refusal, can_reach, lane;
	uint64_t claim;
	struct shm_job job;
	uint8_t bulk[256];
};

static const uint32_t sizes[] = { 8, 100, 40000 };
static struct region sinks[COUNT(sizes)], open_region;

/* In the place of datcheck's, whose failures end the process without a report. */

void check_passed(struct site site)
{
	(void)site;
}

void check_called_from(struct site site)
{
	(void)site;
}

void check_failed(struct site site, const char *format, ...)
{
	(void)format;
	violated(site.expression);
}

void check_equal(struct site site, uint64_t value, uint64_t wanted)
{
	if (value != wanted)
		violated(site.expression);
}

void check_status(struct site site, DAT_RETURN status, DAT_RETURN wanted)
{
	check_equal(site, status & ~DAT_SUBTYPE_MASK, wanted);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static struct adapter shm = { .name = "shm" };

	(void)argc, (void)argv;
	setenv("DAPL_DBG_TYPE", "0", 0);
	adapter = &shm;
	probe_adapter();
	open_side(server);
	listen_on(server);
	for (size_t i = 0; i < COUNT(sizes); i++)
		sinks[i] =
			register_bytes(server, malloc(sizes[i]), sizes[i], DAT_MEM_PRIV_ALL_FLAG);
	open_region = register_bytes(server, malloc(4096), 4096, DAT_MEM_PRIV_ALL_FLAG);
	return 0;
}

/* Returns when the listener has dropped the caller, or answered it. A request that it offers is
 * rejected. */
static void feed_handshake(struct stranger *self, uint8_t choices, const uint8_t *bytes,
			   size_t size)
{
	DAT_EVENT event;
	char byte;

	if (choices & CHOOSE_HELLO) {
		say_hello(self);
		memcpy(&self->request, bytes, MIN(size, sizeof(self->request)));
		self->request.size %= SHM_PRIVATE_DATA + 1;
		REQUIRE(message_send(self->socket, &self->request, self->fds));
		/* Some messages get no answer, but this one ends the line. */
		send(self->socket, "?", 1, MSG_NOSIGNAL);
	} else {
		REQUIRE(send(self->socket, bytes, size, 0) == (ssize_t)size);
	}
	for (const uint64_t since = now();
	     recv(self->socket, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;)
		keep_waiting(SITE("an answer"), since);
	if (dat_evd_dequeue(server->cr_evd, &event) != DAT_SUCCESS)
		return;

	DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
	const DAT_CR_PARAM param = query_request(request);
	REQUIRE((uint32_t)param.private_data_size == self->request.size);
	REQUIRE(!self->request.size ||
		memcmp(param.private_data, self->request.data, self->request.size) == 0);
	OK(dat_cr_reject(request, 0, NULL));
}

static size_t post_work(uint8_t choices)
{
	size_t posts = 0;

	for (size_t i = 0; i < COUNT(sizes); i++, posts++) {
		DAT_LMR_TRIPLET local = local_part(&sinks[i], 0, sizes[i]);
		const DAT_RMR_TRIPLET remote = { 0, sizes[i], 1 };

		OK(dat_ep_post_recv(server->ep, 1, &local, cookie(i), 0));
		if (!(choices & CHOOSE_REQUESTS))
			continue;
		OK(dat_ep_post_send(server->ep, 1, &local, cookie(i), 0));
		OK(dat_ep_post_rdma_read(server->ep, 1, &local, cookie(i), &remote, 0));
		posts += 2;
	}
	return posts;
}

static size_t reap(void)
{
	DAT_EVENT event;
	size_t count = 0;

	while (dat_evd_dequeue(server->recv_evd, &event) == DAT_SUCCESS ||
	       dat_evd_dequeue(server->request_evd, &event) == DAT_SUCCESS)
		count++;
	return count;
}

static size_t ring_and_reap(const struct stranger *self, int times)
{
	size_t count = 0;

	while (times--) {
		ring(self);
		count += reap();
	}
	return count;
}

static void act_out(struct shm_segment *segment, struct script *script, uint8_t choices)
{
	struct shm_side *side = &segment->sides[0];

	memcpy(segment->bulk[0], script->bulk, sizeof(script->bulk));
	memcpy(&side->job, &script->job, sizeof(script->job));
	for (uint32_t i = 0; i < RECORDS; i++) {
		struct shm_slot *slot = &segment->slots[0][i];

		slot->header = script->slots[i].header;
		memcpy(slot->data, script->slots[i].data, SHM_INLINE);
		if (choices & CHOOSE_GOOD_KEYS) {
			const uint64_t address =
				(uintptr_t)open_region.bytes + slot->header.address_low;

			slot->header.key = open_region.remote_key;
			slot->header.address_low = (uint32_t)address;
			slot->header.address_high = (uint32_t)(address >> 32);
		}
		slot->stamp = i + 1;
	}
	side->acked = script->acked;
	side->refusal = script->refusal;
	side->lane = script->lane;
	side->state = script->state;
}

static void feed_ring(struct stranger *self, uint8_t choices, const uint8_t *bytes, size_t size)
{
	struct script script = { 0 };

	memcpy(&script, bytes, MIN(size, sizeof(script)));
	say_hello(self);
	be_accepted(self, server->ep);
	self->segment->sides[0].can_reach = script.can_reach;
	say_ready(self);
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);

	size_t owed = post_work(choices);
	owed -= ring_and_reap(self, choices & CHOOSE_HOT ? POLLS : 0);
	act_out(self->segment, &script, choices);
	self->board->claiming_lanes[SIDE_ACTIVE] = script.lane;
	self->board->lanes[0].claims[SIDE_ACTIVE].head = script.claim;
	for (int i = 0; i < RECORDS; i++)
		owed -= reap();
	owed -= ring_and_reap(self, 2);
	close(self->life);
	self->life = -1;
	expect_loss(server);
	REQUIRE(reap() == owed);
	expect_empty(server->conn_evd);
	OK(dat_ep_reset(server->ep));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	struct stranger self = call();
	(data[0] & CHOOSE_HANDSHAKE ? feed_handshake : feed_ring)(&self, data[0], data + 1,
								  size - 1);
	hang_up(&self);
	return 0;
}
