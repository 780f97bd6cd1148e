/* A peer that is not our library: a case speaks iWARP itself, on a blocking loopback socket. */
#ifndef TEST_TCP_STRANGER_H
#define TEST_TCP_STRANGER_H

#include "providers/tcp/wire.h"
#include "tools/datcheck/fixture.h"

#define MESSAGE_PAYLOAD_MAX (UINT16_MAX + FRAME_LENGTH_SIZE - UNTAGGED_HEADER_SIZE)
#define FRAME_MAX (UNTAGGED_HEADER_SIZE + MESSAGE_PAYLOAD_MAX + FRAME_TRAILER_MAX)

struct stranger {
	int fd;
	bool crc;
	uint32_t sequences[QUEUE_COUNT];
};

/* MPA's request or reply. */
struct greeting {
	uint8_t flags, revision;
	uint16_t ird, ord;
	uint16_t size; /* of the consumer's private data, which is pattern 0 */
};

/* A message of one frame. */
struct message {
	enum opcode opcode;
	uint32_t key;
	uint64_t address;
	uint32_t size;
	const uint8_t *payload;
};

struct stranger call_server(void);
/* Returns a listening socket, which the client has begun to connect to. */
int await_client(void);
int await_client_with(DAT_COUNT size, void *data);
struct stranger pick_up(int listener);

void greet(const struct stranger *self, const char *key, struct greeting greeting);
struct greeting hear_greeting(struct stranger *self, const char *key);
/* The passive side accepts the request. Returns its reply. */
struct greeting be_accepted(struct stranger *self, const struct side *passive,
			    struct greeting request);
/* Connects to the passive side with revision 1. */
struct stranger connect_stranger(const struct side *passive, uint8_t flags);

/* Returns the frame's size. */
size_t build_frame(struct stranger *self, struct message message, uint8_t frame[FRAME_MAX]);
void put_bytes(const struct stranger *self, const void *bytes, size_t size);
void put_message(struct stranger *self, struct message message);
/* Its payload stays valid until the next call. */
#define ANY_SIZE UINT32_MAX
struct message expect_message(const struct stranger *self, enum opcode opcode, uint32_t size);
/* Its payload is built in `room`. */
struct message read_request(uint8_t room[READ_SIZE], DAT_RMR_TRIPLET source);

/* Transfer n, as a send to or from the side. */
void send_to(struct stranger *self, const struct side *side, size_t n);
void expect_send_from(const struct stranger *self, const struct side *side, size_t n);

/* Whether anything comes within the time, a hang-up included. */
bool stirs(const struct stranger *self, DAT_TIMEOUT time);
/* Both close the socket. */
void expect_hang_up(const struct stranger *self);
struct message expect_terminate(const struct stranger *self, const struct side *side,
				enum fault fault);

#endif
