/* One link of the tcp provider, with a stand-in for the common layer that notes all it is told. */
#ifndef TEST_FUZZ_WORLD_H
#define TEST_FUZZ_WORLD_H

#include "providers/tcp/tcp.h"
#include "test/fuzz/fuzz.h"

/* An input's first byte. */
enum choice {
	CHOOSE_OPENING = 0x07, /* an enum opening, or else OPENING_DONE */
	CHOOSE_CRC = 0x08,
	CHOOSE_MEND_CRCS = 0x10,
	CHOOSE_LATE_RECEIVES = 0x20,
	CHOOSE_REQUESTS = 0x40,
	CHOOSE_MPA = 0x80,
};

/* `fd` is a socket, which stays open. */
struct link *world_open(uint8_t choices, int fd);
/* Posts the late receives, and lets the link answer. */
void world_settle(void);
/* Returns a digest of every report, and of all memory. */
uint32_t world_close(void);

#endif
