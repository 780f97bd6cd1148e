/* Frames that our library would not send. */
#define GROUP "frames"
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "providers/tcp/tcp.h"
#include "test/tcp/stranger.h"

static uint8_t pattern[MESSAGE_PAYLOAD_MAX];

static struct message message_to(enum opcode opcode, DAT_RMR_TRIPLET target)
{
	fill(pattern, target.segment_length, 0);
	return (struct message){ opcode, target.rmr_context, target.virtual_address,
				 target.segment_length, pattern };
}

/* It quotes the frame's length and header, and a read's request if that was what it refused. */
static void check_quotation(struct message terminate, const uint8_t *frame)
{
	const bool request = terminate.payload[TERMINATE_FLAGS] & TERMINATE_HAS_REQUEST;
	const bool of_access = (get_16(terminate.payload) & FAULT_KIND_MASK) == FAULT_KEY;
	const uint32_t quoted = size_of_header(frame) + (request ? READ_SIZE : 0);

	EQUAL(terminate.payload[TERMINATE_FLAGS] & ~TERMINATE_HAS_REQUEST,
	      TERMINATE_HAS_LENGTH | TERMINATE_HAS_HEADER);
	EQUAL(request, of_access && (frame[AT_RDMAP] & RDMAP_OPCODE_MASK) == OPCODE_READ);
	EQUAL(terminate.size, TERMINATE_SIZE + quoted);
	EQUAL(memcmp(terminate.payload + TERMINATE_SIZE, frame, quoted), 0);
}

/* The frame ends a connection of its own and changes no memory, and the pair's goes on. */
static void refuse_frame(const uint8_t *frame, size_t size, enum fault fault)
{
	const struct side victim = sibling(server);
	const struct stranger self = connect_stranger(&victim, 0);

	blank(server->memory.bytes, server->memory.size);
	OK(post_recv(&victim, 0));
	put_bytes(&self, frame, size);
	check_quotation(expect_terminate(&self, &victim, fault), frame);
	CHECK(next_event(server->recv_evd).event_data.dto_completion_event_data.status);
	CHECK(is_blank(server->memory.bytes, server->memory.size));
	exchange(client, server, 1);
}

static void refuse_message(struct message message, enum fault fault)
{
	uint8_t frame[FRAME_MAX];

	refuse_frame(frame, build_frame(&(struct stranger){ 0 }, message, frame), fault);
}

CASE(malformed_end_only_their_connection)
{
	static const struct {
		enum opcode opcode;
		uint32_t size;
		uint8_t at, flip; /* one byte of the header is spoilt */
		enum fault fault;
	} frames[] = {
		{ OPCODE_WRITE, 8, AT_DDP, DDP_VERSION_MASK, FAULT_TAGGED_VERSION },
		{ OPCODE_SEND, 8, AT_DDP, DDP_VERSION_MASK, FAULT_UNTAGGED_VERSION },
		{ OPCODE_SEND, 8, AT_RDMAP, RDMAP_VERSION_MASK, FAULT_RDMAP_VERSION },
		{ OPCODE_SEND, 8, AT_RDMAP, 0x0c, FAULT_OPCODE },
		{ OPCODE_SEND, 8, AT_DDP, DDP_TAGGED, FAULT_OPCODE },
		{ OPCODE_SEND, 0, 1, 0x10, FAULT_STREAM },
		{ OPCODE_SEND, 8, AT_QUEUE + 3, 1, FAULT_QUEUE },
		{ OPCODE_SEND, 8, AT_SEQUENCE + 3, 2, FAULT_SEQUENCE },
		{ OPCODE_SEND, 8, AT_OFFSET + 3, 1, FAULT_OFFSET },
		{ OPCODE_SEND, SLOT + 1, 0, 0, FAULT_TOO_LONG },
		{ OPCODE_SEND_INVALIDATE, 8, 0, 0, FAULT_CANNOT_INVALIDATE },
		{ OPCODE_IMMEDIATE, IMMEDIATE_SIZE - 1, 0, 0, FAULT_STREAM },
		{ OPCODE_READ, READ_SIZE + 1, 0, 0, FAULT_STREAM },
		{ OPCODE_READ, READ_SIZE, AT_DDP, DDP_LAST, FAULT_OFFSET },
		{ OPCODE_READ_RESPONSE, 8, 0, 0, FAULT_TAGGED_KEY },
		{ OPCODE_ATOMIC_RESPONSE, RESULT_SIZE, 0, 0, FAULT_STREAM },
	};
	uint8_t frame[FRAME_MAX];

	connect_pair();
	for (size_t i = 0; i < COUNT(frames); i++) {
		const struct message message = message_to(
			frames[i].opcode, remote_part(&server->memory, 0, frames[i].size));
		const size_t size = build_frame(&(struct stranger){ 0 }, message, frame);

		check_context("frame %zu", i);
		frame[frames[i].at] ^= frames[i].flip;
		refuse_frame(frame, size, frames[i].fault);
	}
}

static struct message atomic_request(uint8_t room[ATOMIC_SIZE], enum atomic_code code,
				     DAT_RMR_TRIPLET target, uint64_t operand, uint64_t mask)
{
	memset(room, 0, ATOMIC_SIZE);
	put_32(room + ATOMIC_CODE, code);
	put_32(room + ATOMIC_KEY, target.rmr_context);
	put_64(room + ATOMIC_ADDRESS, target.virtual_address);
	put_64(room + ATOMIC_OPERAND, operand);
	put_64(room + ATOMIC_OPERAND_MASK, mask);
	return (struct message){ .opcode = OPCODE_ATOMIC, .size = ATOMIC_SIZE, .payload = room };
}

CASE(bad_keys_end_only_their_connection)
{
	uint8_t room[ATOMIC_SIZE];

	connect_pair();

	struct side other_zone = *server;
	other_zone.pz = new_pz(server);

	uint8_t *bytes = server->memory.bytes;
	const struct region half = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	const struct region closed =
		register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	const struct region foreign =
		register_bytes(&other_zone, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	DAT_RMR_TRIPLET targets[] = { remote_part(&half, 0, 16), remote_part(&half, 0, 16),
				      remote_part(&half, SLOT, 16), remote_part(&closed, 0, 16),
				      remote_part(&foreign, 0, 16) };

	static const struct {
		enum fault write, others;
	} faults[] = { { FAULT_TAGGED_KEY, FAULT_KEY },
		       { FAULT_TAGGED_WRAP, FAULT_WRAP },
		       { FAULT_TAGGED_BOUNDS, FAULT_BOUNDS },
		       { FAULT_TAGGED_KEY, FAULT_KEY },
		       { FAULT_TAGGED_SCOPE, FAULT_SCOPE } };

	targets[0].rmr_context ^= 0x10000;
	targets[1].virtual_address = UINT64_MAX - 7;
	for (size_t i = 0; i < COUNT(targets); i++) {
		check_context("target %zu", i);
		refuse_message(message_to(OPCODE_WRITE, targets[i]), faults[i].write);
		refuse_message(read_request(room, targets[i]), faults[i].others);
		refuse_message(atomic_request(room, ATOMIC_FETCH_ADD, targets[i], 1, 0),
			       faults[i].others);
	}
	refuse_message(message_to(OPCODE_WRITE, remote_part(&half, 1, SLOT)), FAULT_TAGGED_BOUNDS);

	const struct region readable = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_READ_FLAG);
	const struct region writable = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_WRITE_FLAG);
	refuse_message(read_request(room, remote_part(&writable, 0, 8)), FAULT_RIGHTS);
	refuse_message(atomic_request(room, ATOMIC_FETCH_ADD, remote_part(&readable, 0, 8), 1, 0),
		       FAULT_RIGHTS);
	refuse_message(atomic_request(room, ATOMIC_FETCH_ADD, remote_part(&half, 4, 8), 1, 0),
		       FAULT_STREAM);
}

/* Two reads are outstanding when the Terminate comes. `quoted` is the number of one, or 0. */
static void terminate_reads(enum fault fault, uint32_t quoted, DAT_DTO_COMPLETION_STATUS first,
			    DAT_DTO_COMPLETION_STATUS second)
{
	const struct side victim = sibling(server);
	struct stranger self = connect_stranger(&victim, 0);
	uint8_t payload[TERMINATE_SIZE + UNTAGGED_HEADER_SIZE] = { 0 };

	send_to(&self, &victim, 2);
	for (size_t n = 0; n < 2; n++) {
		OK(post_read(&victim, n, remote_slot(server, n, SMALL)));
		expect_message(&self, OPCODE_READ, READ_SIZE);
	}
	put_16(payload, fault);
	payload[TERMINATE_FLAGS] = quoted ? TERMINATE_HAS_LENGTH | TERMINATE_HAS_HEADER : 0;
	put_32(payload + TERMINATE_SIZE + AT_QUEUE, QUEUE_REQUEST);
	put_32(payload + TERMINATE_SIZE + AT_SEQUENCE, quoted);
	put_message(&self, (struct message){ .opcode = OPCODE_TERMINATE,
					     .size = quoted ? sizeof(payload) : TERMINATE_SIZE,
					     .payload = payload });
	expect_connection(&victim, DAT_CONNECTION_EVENT_BROKEN);
	expect_completion(server->request_evd, 0, first);
	expect_completion(server->request_evd, 1, second);
}

CASE(terminate_fails_only_the_request_that_caused_it)
{
	open_pair();
	terminate_reads(FAULT_KEY, 0, DAT_DTO_ERR_REMOTE_ACCESS, DAT_DTO_ERR_FLUSHED);
	terminate_reads(FAULT_BOUNDS, 2, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_REMOTE_ACCESS);
	terminate_reads(FAULT_CANNOT_INVALIDATE, 0, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_FLUSHED);
}

/* Reads the frames of one send of this length. Returns the size of the largest. */
static uint32_t largest_frame(const struct stranger *self, uint32_t length)
{
	static uint8_t frame[UINT16_MAX + FRAME_TRAILER_MAX];
	uint32_t largest = 0;

	while (length) {
		EQUAL(recv(self->fd, frame, FRAME_LENGTH_SIZE, MSG_WAITALL), FRAME_LENGTH_SIZE);

		const uint32_t stated = get_16(frame);
		const uint32_t payload = FRAME_LENGTH_SIZE + stated - UNTAGGED_HEADER_SIZE;
		const uint32_t rest = stated + trailer_size(payload);
		CHECK(stated <= FRAME_LENGTH_MAX && payload <= length);
		EQUAL(recv(self->fd, frame, rest, MSG_WAITALL), rest);
		largest = MAX(largest, FRAME_LENGTH_SIZE + rest);
		length -= payload;
	}
	return largest;
}

#define ETHERNET_SEGMENT 1460

/* The stranger's segments are as small as on Ethernet. */
static uint32_t largest_frame_with(const char *fit_frames)
{
	const uint32_t length = 200001;

	EQUAL(setenv("NUDAPL_TCP_FIT_FRAMES", fit_frames, 1), 0);
	open_pair();

	const struct region out = new_region(server, length, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET source = local_part(&out, 0, length);
	struct contact to = with_port(server->contact);
	struct stranger self = { .fd = socket(AF_INET, SOCK_STREAM, 0) };
	EQUAL(setsockopt(self.fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ ETHERNET_SEGMENT }, sizeof(int)),
	      0);
	EQUAL(connect(self.fd, address_of(&to), sizeof(struct sockaddr_in)), 0);
	be_accepted(&self, server, (struct greeting){ .revision = 1 });
	send_to(&self, server, 0);
	OK(dat_ep_post_send(server->ep, 1, &source, cookie(0), 0));
	return largest_frame(&self, length);
}

CASE(are_no_longer_than_mpa_allows)
{
	CHECK(largest_frame_with("0") > ETHERNET_SEGMENT);
}

CASE(fit_a_segment_on_request)
{
	CHECK(largest_frame_with("1") <= ETHERNET_SEGMENT);
}

CASE(of_any_length_are_taken)
{
	const uint32_t length = MESSAGE_PAYLOAD_MAX;

	open_pair();

	struct stranger self = connect_stranger(server, 0);
	DAT_LMR_TRIPLET room = local_part(&server->memory, 0, length);
	OK(dat_ep_post_recv(server->ep, 1, &room, cookie(0), 0));
	put_message(&self, message_to(OPCODE_SEND, remote_part(&server->memory, 0, length)));
	expect_done(server, 0, DAT_DTO_RECEIVE, length);
	CHECK(holds(server->memory.bytes, length, 0));
}

CASE(atomics_obey_their_masks)
{
	const uint64_t before = 0x00000001ffffffff;
	uint8_t room[ATOMIC_SIZE];
	uint64_t after;

	open_pair();
	memcpy(slot(server, 0), &before, sizeof(before));

	struct stranger self = connect_stranger(server, 0);
	const DAT_RMR_TRIPLET word = remote_slot(server, 0, sizeof(before));
	put_message(&self, atomic_request(room, ATOMIC_FETCH_ADD, word, 0x100000002, 0x80000000));
	EQUAL(get_64(expect_message(&self, OPCODE_ATOMIC_RESPONSE, RESULT_SIZE).payload +
		     RESULT_VALUE),
	      before);
	/* An empty compare mask matches anything. */
	put_message(&self, atomic_request(room, ATOMIC_COMPARE_SWAP, word, UINT64_MAX, 0xff00));
	expect_message(&self, OPCODE_ATOMIC_RESPONSE, RESULT_SIZE);
	send_to(&self, server, 1);
	memcpy(&after, slot(server, 0), sizeof(after));
	EQUAL(after, 0x000000020000ff01);
}

CASE(bad_crc_leaves_the_last_word_unwritten)
{
	static const uint32_t sizes[] = { LAST_WORD, SMALL, MESSAGE_PAYLOAD_MAX };
	uint8_t frame[FRAME_MAX];

	open_pair();
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		const uint32_t length = sizes[i / 2];
		const struct side victim = sibling(server);
		struct stranger self = connect_stranger(&victim, MPA_CRC);
		DAT_LMR_TRIPLET room = local_part(&server->memory, 0, length);
		const size_t size = build_frame(&self,
						message_to(i % 2 ? OPCODE_SEND : OPCODE_WRITE,
							   remote_part(&server->memory, 0, length)),
						frame);

		check_context("round %zu", i);
		blank(server->memory.bytes, length);
		OK(dat_ep_post_recv(victim.ep, 1, &room, cookie(0), 0));
		frame[size - 1] ^= 1;
		put_bytes(&self, frame, size);
		expect_terminate(&self, &victim, FAULT_CRC);
		expect_flushed(server->recv_evd, 1);
		CHECK(is_blank(server->memory.bytes + length - LAST_WORD, LAST_WORD));
	}
}

/* In one piece, so that none is answered before the last has been seen. */
static void put_reads(struct stranger *self, int count)
{
	uint8_t frames[2 * FRAME_MAX], room[READ_SIZE];
	size_t size = 0;

	for (int i = 0; i < count; i++)
		size += build_frame(self, read_request(room, remote_slot(server, 0, SMALL)),
				    frames + size);
	put_bytes(self, frames, size);
}

CASE(one_read_too_many_ends_the_connection)
{
	open_pair();

	struct stranger self = connect_stranger(server, 0);
	put_reads(&self, adapter->reads_in);
	for (int i = 0; i < adapter->reads_in; i++)
		expect_message(&self, OPCODE_READ_RESPONSE, SMALL);
	put_reads(&self, adapter->reads_in + 1);
	expect_terminate(&self, server, FAULT_NO_BUFFER);
}

static void put_sends(struct stranger *self, size_t from, size_t to)
{
	for (size_t n = from; n < to; n++) {
		fill(pattern, sizeof(pattern), n);
		put_message(self, (struct message){ .opcode = OPCODE_SEND,
						    .size = sizeof(pattern),
						    .payload = pattern });
	}
}

CASE(backlog_is_read_up_to_its_limit_and_loses_nothing)
{
	const size_t fitting = BACKLOG_MAX / parked_size(sizeof(pattern));
	/* One crosses the limit, and a part of the next may be read along with it. */
	const size_t count = fitting + 2;
	uint8_t room[READ_SIZE];

	open_pair();

	struct stranger self = connect_stranger(server, 0);
	const struct message probe = read_request(room, (DAT_RMR_TRIPLET){ 0 });
	DAT_LMR_TRIPLET buffer = local_part(&server->memory, 0, sizeof(pattern));

	put_sends(&self, 0, fitting);
	put_message(&self, probe);
	expect_message(&self, OPCODE_READ_RESPONSE, 0);
	put_sends(&self, fitting, count);
	put_message(&self, probe);
	CHECK(!stirs(&self, 10 * MOMENT));
	for (size_t n = 0; n < count; n++) {
		OK(dat_ep_post_recv(server->ep, 1, &buffer, cookie(n), 0));
		expect_done(server, n, DAT_DTO_RECEIVE, sizeof(pattern));
		CHECK(holds(server->memory.bytes, sizeof(pattern), n));
	}
	expect_message(&self, OPCODE_READ_RESPONSE, 0);
}

CASE(stream_that_ends_inside_a_frame_is_broken)
{
	uint8_t frame[FRAME_MAX];

	open_pair();

	struct stranger self = connect_stranger(server, 0);
	const size_t size =
		build_frame(&self, message_to(OPCODE_SEND, remote_slot(server, 0, SMALL)), frame);
	post_recvs(server, 1);
	put_bytes(&self, frame, size - 1);
	EQUAL(shutdown(self.fd, SHUT_WR), 0);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_flushed(server->recv_evd, 1);
}
