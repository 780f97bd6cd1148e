#include "test/tcp/stranger.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/tcp/crc32c.h"

struct stranger call_server(void)
{
	struct contact to = with_port(server->contact);
	const struct stranger self = { .fd = socket(AF_INET, SOCK_STREAM, 0) };

	EQUAL(connect(self.fd, address_of(&to), sizeof(struct sockaddr_in)), 0);
	return self;
}

int await_client(void)
{
	return await_client_with(0, NULL);
}

int await_client_with(DAT_COUNT size, void *data)
{
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct contact to = client->contact;

	EQUAL(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
	EQUAL(listen(listener, 1), 0);
	EQUAL(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }),
	      0);
	to.qual = ntohs(address.sin_port);
	OK(connect_with(client, to, WAIT_LIMIT, size, data));
	return listener;
}

struct stranger pick_up(int listener)
{
	CHECK(stirs(&(struct stranger){ .fd = listener }, WAIT_LIMIT));
	return (struct stranger){ .fd = accept(listener, NULL, NULL) };
}

bool stirs(const struct stranger *self, DAT_TIMEOUT time)
{
	return poll(&(struct pollfd){ self->fd, POLLIN, 0 }, 1, (int)(time / MILLISECOND)) == 1;
}

void put_bytes(const struct stranger *self, const void *bytes, size_t size)
{
	EQUAL(send(self->fd, bytes, size, MSG_NOSIGNAL), size);
}

static void get_bytes(const struct stranger *self, void *bytes, size_t size)
{
	if (!size)
		return;
	CHECK(stirs(self, WAIT_LIMIT));
	EQUAL(recv(self->fd, bytes, size, MSG_WAITALL), size);
}

void greet(const struct stranger *self, const char *key, struct greeting greeting)
{
	const uint16_t depths = greeting.flags & MPA_ENHANCED ? MPA_ENHANCED_SIZE : 0;
	uint8_t bytes[MPA_HEADER_SIZE + MPA_DATA_MAX];

	memcpy(bytes, key, MPA_KEY_SIZE);
	bytes[MPA_KEY_SIZE] = greeting.flags;
	bytes[MPA_KEY_SIZE + 1] = greeting.revision;
	put_16(bytes + MPA_KEY_SIZE + 2, depths + greeting.size);
	put_16(bytes + MPA_HEADER_SIZE, greeting.ird);
	put_16(bytes + MPA_HEADER_SIZE + 2, greeting.ord);
	fill(bytes + MPA_HEADER_SIZE + depths, greeting.size, 0);
	put_bytes(self, bytes, MPA_HEADER_SIZE + depths + greeting.size);
}

struct greeting hear_greeting(struct stranger *self, const char *key)
{
	uint8_t bytes[MPA_DATA_MAX];

	get_bytes(self, bytes, MPA_HEADER_SIZE);
	EQUAL(memcmp(bytes, key, MPA_KEY_SIZE), 0);

	struct greeting greeting = { .flags = bytes[MPA_KEY_SIZE],
				     .revision = bytes[MPA_KEY_SIZE + 1],
				     .size = get_16(bytes + MPA_KEY_SIZE + 2) };
	if (greeting.flags & MPA_ENHANCED) {
		get_bytes(self, bytes, MPA_ENHANCED_SIZE);
		greeting.ird = get_16(bytes);
		greeting.ord = get_16(bytes + 2);
		greeting.size -= MPA_ENHANCED_SIZE;
	}
	CHECK(greeting.size <= sizeof(bytes));
	get_bytes(self, bytes, greeting.size);
	CHECK(holds(bytes, greeting.size, 0));
	self->crc = greeting.flags & MPA_CRC;
	return greeting;
}

struct greeting be_accepted(struct stranger *self, const struct side *passive,
			    struct greeting request)
{
	uint8_t data[SMALL];

	greet(self, MPA_REQUEST_KEY, request);

	DAT_CR_HANDLE handle = next_request(passive).cr_handle;
	const DAT_CR_PARAM param = query_request(handle);
	EQUAL(param.private_data_size, request.size);
	CHECK(holds(param.private_data, request.size, 0));
	fill(data, sizeof(data), 0);
	OK(dat_cr_accept(handle, passive->ep, sizeof(data), data));

	const struct greeting reply = hear_greeting(self, MPA_REPLY_KEY);
	EQUAL(reply.revision, request.revision);
	EQUAL(reply.flags & ~MPA_CRC, request.flags & MPA_ENHANCED);
	EQUAL(reply.size, sizeof(data));
	return reply;
}

struct stranger connect_stranger(const struct side *passive, uint8_t flags)
{
	struct stranger self = call_server();

	be_accepted(&self, passive, (struct greeting){ .flags = flags, .revision = 1, .size = 3 });
	expect_connection(passive, DAT_CONNECTION_EVENT_ESTABLISHED);
	return self;
}

/* As get_32 reads it: the CRC is the one field that travels with its low byte first. */
static uint32_t crc_field(const struct stranger *self, const uint8_t *frame, size_t size)
{
	return self->crc ? __builtin_bswap32(crc32c_by_table(0, frame, size - FRAME_CRC_SIZE)) : 0;
}

static uint32_t header_size(enum opcode opcode)
{
	return is_tagged(opcode) ? TAGGED_HEADER_SIZE : UNTAGGED_HEADER_SIZE;
}

size_t build_frame(struct stranger *self, struct message message, uint8_t frame[FRAME_MAX])
{
	const uint32_t header = header_size(message.opcode);
	const uint32_t size = header + message.size + trailer_size(message.size);
	const enum queue queue = queue_of(message.opcode);

	memset(frame, 0, size);
	put_16(frame, (uint16_t)(header + message.size - FRAME_LENGTH_SIZE));
	frame[AT_DDP] = DDP_VERSION | DDP_LAST;
	frame[AT_RDMAP] = (uint8_t)(RDMAP_VERSION | message.opcode);
	put_32(frame + AT_KEY, message.key);
	if (is_tagged(message.opcode)) {
		frame[AT_DDP] |= DDP_TAGGED;
		put_64(frame + AT_ADDRESS, message.address);
	} else {
		put_32(frame + AT_QUEUE, queue);
		put_32(frame + AT_SEQUENCE, ++self->sequences[queue]);
	}
	if (message.size)
		memcpy(frame + header, message.payload, message.size);
	put_32(frame + size - FRAME_CRC_SIZE, crc_field(self, frame, size));
	return size;
}

void put_message(struct stranger *self, struct message message)
{
	uint8_t frame[FRAME_MAX];

	put_bytes(self, frame, build_frame(self, message, frame));
}

struct message expect_message(const struct stranger *self, enum opcode opcode, uint32_t size)
{
	static uint8_t frame[FRAME_MAX];
	const uint32_t header = header_size(opcode);

	get_bytes(self, frame, AT_KEY);
	if (size == ANY_SIZE)
		size = get_16(frame) + FRAME_LENGTH_SIZE - header;
	CHECK(size <= MESSAGE_PAYLOAD_MAX);

	const uint32_t whole = header + size + trailer_size(size);
	EQUAL(frame[AT_RDMAP], RDMAP_VERSION | opcode);
	EQUAL(frame[AT_DDP], DDP_VERSION | DDP_LAST | (is_tagged(opcode) ? DDP_TAGGED : 0));
	EQUAL(get_16(frame), header + size - FRAME_LENGTH_SIZE);
	get_bytes(self, frame + AT_KEY, whole - AT_KEY);
	CHECK(is_tagged(opcode) || get_32(frame + AT_QUEUE) == queue_of(opcode));
	EQUAL(get_32(frame + whole - FRAME_CRC_SIZE), crc_field(self, frame, whole));
	return (struct message){ opcode, get_32(frame + AT_KEY), get_64(frame + AT_ADDRESS), size,
				 frame + header };
}

struct message read_request(uint8_t room[READ_SIZE], DAT_RMR_TRIPLET source)
{
	memset(room, 0, READ_SIZE);
	put_32(room + READ_LENGTH, source.segment_length);
	put_32(room + READ_KEY, source.rmr_context);
	put_64(room + READ_ADDRESS, source.virtual_address);
	return (struct message){ .opcode = OPCODE_READ, .size = READ_SIZE, .payload = room };
}

void send_to(struct stranger *self, const struct side *side, size_t n)
{
	uint8_t bytes[SMALL];

	fill_slot(side, n, SMALL);
	memcpy(bytes, slot(side, n), SMALL);
	OK(post_recv(side, n));
	put_message(self,
		    (struct message){ .opcode = OPCODE_SEND, .size = SMALL, .payload = bytes });
	expect_received(side, n, SMALL);
}

void expect_send_from(const struct stranger *self, const struct side *side, size_t n)
{
	EQUAL(memcmp(expect_message(self, OPCODE_SEND, SMALL).payload, slot(side, n), SMALL), 0);
	expect_done(side, n, DAT_DTO_SEND, SMALL);
}

void expect_hang_up(const struct stranger *self)
{
	char byte;

	CHECK(stirs(self, WAIT_LIMIT));
	CHECK(recv(self->fd, &byte, 1, 0) <= 0);
	close(self->fd);
}

struct message expect_terminate(const struct stranger *self, const struct side *side,
				enum fault fault)
{
	const struct message terminate = expect_message(self, OPCODE_TERMINATE, ANY_SIZE);

	CHECK(terminate.size >= TERMINATE_SIZE);
	EQUAL(get_16(terminate.payload), fault);
	expect_connection(side, DAT_CONNECTION_EVENT_BROKEN);
	expect_hang_up(self);
	return terminate;
}
