/* The message against its layout in docs/verbs.md, written out here byte by byte. */
#include <string.h>

#include "providers/openib_direct/message.h"
#include "test/ucm/suites.h"

enum {
	VERSION = 1,
	OP = 3,
	SIZE = 17,
	EXTENSION_VERSION = 124,
	LENGTH = 151
};

static struct cm_message sample(uint64_t incarnation)
{
	const struct cm_address to = { .gid = { 0xfe, [15] = 9 }, .qpn = 0x616263, .lid = 0x6465 };

	return (struct cm_message){
		.op = CM_REPLY,
		.from = { .address = { { 0xfe, [15] = 8 }, 0x515253, 0x5455, 3, 2 },
			  .routable_gid = { 0x20, [15] = 7 },
			  .incarnation = incarnation,
			  .id = 0x31323334,
			  .port = 0x111213,
			  .cm_qpn = 0x212223,
			  .reads_in = 4,
			  .mtu = 5 },
		.to = cm_address_pack(&to),
		.to_incarnation = 0x8182838485868788,
		.to_id = 0x35363738,
		.to_port = 0x141516,
		.to_cm_qpn = 0x242526,
		.retries = 6,
		.broken = true,
		.size = 3,
		.data = "abc",
	};
}

#define PUT(offset, text) memcpy(bytes + (offset), text, sizeof(text) - 1)

static void debian_bytes(uint8_t bytes[CM_MESSAGE_MAX])
{
	const uint16_t family = AF_INET6;

	memset(bytes, 0, CM_MESSAGE_MAX);
	PUT(0, "\0\x09\0\x02\x12\x13\x15\x16");
	PUT(8, "\0\x21\x22\x23\0\x24\x25\x26\0\x03");
	PUT(20, "\x31\x32\x33\x34\x35\x36\x37\x38");
	PUT(28, "\x04\x11\x14\x06\x05");
	memcpy(bytes + 36, &family, sizeof(family));
	PUT(38, "\x54\x55\0\x51\x52\x53\xfe");
	PUT(59, "\x08\0\0\x03\x02");
	memcpy(bytes + 64, &family, sizeof(family));
	PUT(66, "\x64\x65\0\x61\x62\x63\xfe");
	PUT(87, "\x09");
	PUT(148, "abc");
}

static void our_bytes(uint8_t bytes[CM_MESSAGE_MAX])
{
	debian_bytes(bytes);
	bytes[100] = 0x20;
	bytes[115] = 7;
	PUT(120, "NuDA\x01\x01");
	PUT(132, "\x71\x72\x73\x74\x75\x76\x77\x78\x81\x82\x83\x84\x85\x86\x87\x88");
}

/* Once encoding is known to be right, encoding again shows that decoding lost nothing. */
static void check_both_ways(uint64_t incarnation, const uint8_t *expected)
{
	struct cm_message message = sample(incarnation);
	uint8_t bytes[CM_MESSAGE_MAX];

	CU_ASSERT_EQUAL(cm_encode(&message, bytes), LENGTH);
	CU_ASSERT(!memcmp(bytes, expected, LENGTH));
	memset(&message, 0, sizeof(message));
	CU_ASSERT_EQUAL(cm_decode(expected, LENGTH, &message), CM_DECODED);
	CU_ASSERT_EQUAL(cm_encode(&message, bytes), LENGTH);
	CU_ASSERT(!memcmp(bytes, expected, LENGTH));
}

static void layout(void)
{
	uint8_t bytes[CM_MESSAGE_MAX];

	debian_bytes(bytes);
	check_both_ways(0, bytes);
	our_bytes(bytes);
	check_both_ways(0x7172737475767778, bytes);
}

static enum cm_decoding decode_with(size_t offset, uint8_t value, size_t length,
				    struct cm_message *message)
{
	uint8_t bytes[CM_MESSAGE_MAX];

	our_bytes(bytes);
	bytes[offset] = value;
	return cm_decode(bytes, length, message);
}

static void size_left_over_from_the_request_is_ignored(void)
{
	for (enum cm_op op = CM_REFUSE; op <= CM_DISCONNECTED; op++) {
		struct cm_message message = { .size = 1 };

		CU_ASSERT_EQUAL(decode_with(OP, op, CM_HEADER_SIZE, &message), CM_DECODED);
		CU_ASSERT(message.op == op && !message.size);
	}
}

static void truncated_or_malformed(void)
{
	struct cm_message message;

	for (enum cm_op op = CM_REQUEST; op <= CM_REJECT; op++) {
		for (size_t length = 0; length < LENGTH; length++)
			CU_ASSERT_EQUAL(decode_with(OP, op, length, &message), CM_INCOMPLETE);
	}
	CU_ASSERT_EQUAL(decode_with(SIZE, 68, 216, &message), CM_DECODED);
	CU_ASSERT_EQUAL(decode_with(SIZE, 69, 216, &message), CM_MALFORMED);
	CU_ASSERT_EQUAL(decode_with(SIZE - 1, 1, LENGTH, &message), CM_MALFORMED);
	CU_ASSERT_EQUAL(decode_with(OP, 0, LENGTH, &message), CM_MALFORMED);
	CU_ASSERT_EQUAL(decode_with(OP, 8, LENGTH, &message), CM_MALFORMED);
}

static void other_versions(void)
{
	struct cm_message message;

	CU_ASSERT_EQUAL(decode_with(VERSION, 7, LENGTH, &message), CM_OTHER_VERSION);
	CU_ASSERT_EQUAL(decode_with(EXTENSION_VERSION, 2, LENGTH, &message), CM_OTHER_VERSION);
	CU_ASSERT(decode_with(VERSION, 8, LENGTH, &message) == CM_DECODED && !message.from.mtu);
	CU_ASSERT(decode_with(VERSION, 10, LENGTH, &message) == CM_DECODED &&
		  message.from.mtu == 5);
}

CU_TestInfo codec_tests[] = {
	{ "layout", layout },
	{ "left-over size", size_left_over_from_the_request_is_ignored },
	{ "truncated or malformed", truncated_or_malformed },
	{ "other versions", other_versions },
	CU_TEST_INFO_NULL,
};
