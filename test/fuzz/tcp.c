/*
 * libFuzzer's target for the tcp provider's receive path. After a byte of choices, an input is what
 * a peer sends. Its effect must be the same wherever it is cut.
 */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/tcp/crc32c.h"
#include "providers/tcp/mpa.h"
#include "test/fuzz/world.h"

#define STREAM_MAX 8192
/* Every stream is fed byte by byte. One this short is also cut in two, at each place in turn. */
#define SHORT_STREAM 96

struct feeding {
	size_t first, rest; /* the sizes of the pieces */
	bool by_socket;
};

static int ours, theirs;
/* Set for the seeds, none of which may be refused. */
static bool all_valid;

static uint32_t drain(int fd, uint32_t digest)
{
	uint8_t bytes[STREAM_MAX];

	for (ssize_t got; (got = read(fd, bytes, sizeof(bytes))) > 0;)
		digest = crc32c(digest, bytes, (size_t)got);
	return digest;
}

static uint32_t feed_link(uint8_t choices, const uint8_t *bytes, size_t size, struct feeding how)
{
	struct link *link = world_open(choices, ours);

	/* Without room, a parked frame grows as it arrives, and a socket would not be read. */
	link->tcp->backlog_max = how.by_socket ? BACKLOG_MAX : 0;
	for (size_t at = 0, piece = how.first; at < size && link->live;
	     at += piece, piece = how.rest) {
		piece = MIN(piece, size - at);
		if (!how.by_socket) {
			link_input(link, bytes + at, piece);
			continue;
		}
		REQUIRE(write(theirs, bytes + at, piece) == (ssize_t)piece);
		while (link_read(link))
			continue;
	}
	world_settle();
	REQUIRE(!all_valid || (link->live && !link->input.filled));
	if (how.by_socket)
		drain(ours, 0);
	return drain(theirs, world_close());
}

static uint32_t feed_mpa(uint8_t choices, const uint8_t *bytes, size_t size, struct feeding how)
{
	const char *key = choices & 1 ? MPA_REPLY_KEY : MPA_REQUEST_KEY;
	enum mpa_progress progress = MPA_PENDING;
	struct mpa_reader reader = { 0 };
	struct mpa frame = { 0 };

	for (size_t at = 0, piece = how.first; at < size && progress == MPA_PENDING;
	     at += piece, piece = how.rest) {
		piece = MIN(piece, size - at);
		REQUIRE(write(theirs, bytes + at, piece) == (ssize_t)piece);
		progress = mpa_read((struct stream){ ours, NULL }, &reader, key, &frame);
	}
	drain(ours, 0);
	REQUIRE(!all_valid || progress == MPA_COMPLETE);
	if (progress != MPA_COMPLETE)
		return progress;

	const uint16_t fields[] = { frame.flags, frame.revision, frame.ird, frame.ord };
	REQUIRE(reader.filled == MPA_HEADER_SIZE + (size_t)get_16(bytes + MPA_HEADER_SIZE - 2));
	REQUIRE((const uint8_t *)frame.data.bytes + frame.data.size ==
		reader.bytes + reader.filled);
	return crc32c(crc32c(0, fields, sizeof(fields)), frame.data.bytes, frame.data.size);
}

/* Without this, next to no mutated frame would get past the CRC. */
static void mend_crcs(uint8_t *bytes, size_t size)
{
	while (size >= FRAME_LENGTH_SIZE) {
		const size_t summed = roundup(FRAME_LENGTH_SIZE + (size_t)get_16(bytes), 4);

		if (summed + FRAME_CRC_SIZE > size)
			return;
		put_32(bytes + summed, __builtin_bswap32(crc32c(0, bytes, summed)));
		bytes += summed + FRAME_CRC_SIZE;
		size -= summed + FRAME_CRC_SIZE;
	}
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	int pair[2];

	(void)argc, (void)argv;
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	ours = pair[0];
	theirs = pair[1];
	all_valid = getenv("FUZZ_ALL_VALID");
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t bytes[STREAM_MAX];

	if (size < 2 || size > sizeof(bytes))
		return 0;

	const uint8_t choices = data[0];
	uint32_t (*const feed)(uint8_t, const uint8_t *, size_t, struct feeding) =
		choices & CHOOSE_MPA ? feed_mpa : feed_link;

	memcpy(bytes, data + 1, --size);
	if (choices & CHOOSE_MEND_CRCS)
		mend_crcs(bytes, size);

	const uint32_t whole = feed(choices, bytes, size, (struct feeding){ size, size, false });
	REQUIRE(feed(choices, bytes, size, (struct feeding){ 1, 1, false }) == whole);
	/* A header that comes alone has the payload read straight into its place. */
	REQUIRE(feed(choices, bytes, size, (struct feeding){ 24, 1500, true }) == whole);
	REQUIRE(feed(choices, bytes, size, (struct feeding){ 21, size, true }) == whole);
	for (size_t cut = 1; size <= SHORT_STREAM && cut < size; cut++)
		REQUIRE(feed(choices, bytes, size, (struct feeding){ cut, size, false }) == whole);
	return 0;
}
