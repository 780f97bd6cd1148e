/* iWARP on the wire: MPA (RFC 5044, 6581), DDP (5041) and RDMAP (5040, 7306). All big-endian. */
#ifndef PROVIDERS_TCP_WIRE_H
#define PROVIDERS_TCP_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* ---- MPA's request and reply: a key, flags, revision, and the size of the private data. */

#define MPA_KEY_SIZE 16
#define MPA_REQUEST_KEY "MPA ID Req Frame"
#define MPA_REPLY_KEY "MPA ID Rep Frame"
#define MPA_HEADER_SIZE 20
#define MPA_DATA_MAX 512

enum mpa_flag {
	MPA_MARKERS = 0x80,
	MPA_CRC = 0x40,
	MPA_REJECT = 0x20,
	MPA_ENHANCED = 0x10, /* the private data begins with two words: IRD and ORD */
};

#define MPA_ENHANCED_SIZE 4
#define MPA_DEPTH_MASK 0x3fff
#define MPA_DEPTH_UNSTATED 0x3fff /* leaves the depth to the consumers */
#define MPA_IRD_PEER_TO_PEER 0x8000
#define MPA_IRD_READY_SEND 0x4000
#define MPA_ORD_READY_WRITE 0x8000
#define MPA_ORD_READY_READ 0x4000

/* ---- A frame: its length, a DDP header, payload, padding to 4 bytes, and a CRC. */

#define FRAME_LENGTH_SIZE 2
#define FRAME_LENGTH_MAX 64768 /* that may be sent; any is taken */
#define FRAME_CRC_SIZE 4
#define FRAME_TRAILER_MAX (3 + FRAME_CRC_SIZE)

/* Offsets from the start of the frame. */
enum {
	AT_DDP = 2,
	AT_RDMAP = 3,
	AT_KEY = 4, /* of a tagged frame's buffer, or the one that a send invalidates */
	AT_ADDRESS = 8,
	TAGGED_HEADER_SIZE = 16,
	AT_QUEUE = 8,
	AT_SEQUENCE = 12,
	AT_OFFSET = 16,
	UNTAGGED_HEADER_SIZE = 20,
};

#define DDP_TAGGED 0x80
#define DDP_LAST 0x40
#define DDP_VERSION 0x01
#define DDP_VERSION_MASK 0x03
#define RDMAP_VERSION 0x40
#define RDMAP_VERSION_MASK 0xc0
#define RDMAP_OPCODE_MASK 0x0f

enum opcode {
	OPCODE_WRITE,
	OPCODE_READ,
	OPCODE_READ_RESPONSE,
	OPCODE_SEND,
	OPCODE_SEND_INVALIDATE,
	OPCODE_SEND_SOLICITED,
	OPCODE_SEND_SOLICITED_INVALIDATE,
	OPCODE_TERMINATE,
	OPCODE_IMMEDIATE,
	OPCODE_IMMEDIATE_SOLICITED,
	OPCODE_ATOMIC,
	OPCODE_ATOMIC_RESPONSE,
	OPCODE_COUNT
};

enum queue {
	QUEUE_SEND,
	QUEUE_REQUEST,
	QUEUE_TERMINATE,
	QUEUE_ATOMIC_RESPONSE,
	QUEUE_COUNT
};

/* The payloads that are for RDMAP itself. */
enum {
	READ_SINK_KEY = 0,
	READ_SINK_ADDRESS = 4,
	READ_LENGTH = 12,
	READ_KEY = 16,
	READ_ADDRESS = 20,
	READ_SIZE = 28,

	ATOMIC_CODE = 0,
	ATOMIC_ID = 4,
	ATOMIC_KEY = 8,
	ATOMIC_ADDRESS = 12,
	ATOMIC_OPERAND = 20,
	ATOMIC_OPERAND_MASK = 28,
	ATOMIC_COMPARE = 36,
	ATOMIC_COMPARE_MASK = 44,
	ATOMIC_SIZE = 52,

	RESULT_ID = 0,
	RESULT_VALUE = 4,
	RESULT_SIZE = 12,

	IMMEDIATE_SIZE = 8,

	TERMINATE_FLAGS = 2,
	/* At least. The refused frame's length and header may follow, and then a read's request. */
	TERMINATE_SIZE = 4,
	TERMINATE_SIZE_MAX = TERMINATE_SIZE + UNTAGGED_HEADER_SIZE + READ_SIZE,

	CONTROL_SIZE_MAX = ATOMIC_SIZE,
};

enum terminate_flag {
	TERMINATE_HAS_LENGTH = 0x80,
	TERMINATE_HAS_HEADER = 0x40,
	TERMINATE_HAS_REQUEST = 0x20,
};

enum atomic_code {
	ATOMIC_FETCH_ADD = 0,
	ATOMIC_COMPARE_SWAP = 2,
};

/* The first 16 bits of a Terminate: layer, type and code. */
enum fault {
	FAULT_LOCAL = 0x0000,
	FAULT_KEY = 0x0100,
	FAULT_BOUNDS = 0x0101,
	FAULT_RIGHTS = 0x0102,
	FAULT_SCOPE = 0x0103,
	FAULT_WRAP = 0x0104,
	FAULT_CANNOT_INVALIDATE = 0x0109,
	FAULT_RDMAP_VERSION = 0x0205,
	FAULT_OPCODE = 0x0206,
	FAULT_STREAM = 0x0207,
	FAULT_TAGGED_KEY = 0x1100,
	FAULT_TAGGED_BOUNDS = 0x1101,
	FAULT_TAGGED_SCOPE = 0x1102,
	FAULT_TAGGED_WRAP = 0x1103,
	FAULT_TAGGED_VERSION = 0x1104,
	FAULT_QUEUE = 0x1201,
	FAULT_NO_BUFFER = 0x1202,
	FAULT_SEQUENCE = 0x1203,
	FAULT_OFFSET = 0x1204,
	FAULT_TOO_LONG = 0x1205,
	FAULT_UNTAGGED_VERSION = 0x1206,
	FAULT_CRC = 0x2002,
	FAULT_READ_DEPTH = 0x2006,
	FAULT_NO_READY = 0x2007,
};
#define FAULT_LAYER_MASK 0xf000 /* RDMAP is 0 */
#define FAULT_KIND_MASK 0xff00

static inline enum queue queue_of(enum opcode opcode)
{
	if (opcode == OPCODE_READ || opcode == OPCODE_ATOMIC)
		return QUEUE_REQUEST;
	if (opcode == OPCODE_TERMINATE)
		return QUEUE_TERMINATE;
	return opcode == OPCODE_ATOMIC_RESPONSE ? QUEUE_ATOMIC_RESPONSE : QUEUE_SEND;
}

static inline bool is_tagged(enum opcode opcode)
{
	return opcode == OPCODE_WRITE || opcode == OPCODE_READ_RESPONSE;
}

static inline uint32_t size_of_header(const uint8_t *header)
{
	return header[AT_DDP] & DDP_TAGGED ? TAGGED_HEADER_SIZE : UNTAGGED_HEADER_SIZE;
}

/* Both headers are a multiple of 4 bytes long. */
static inline uint32_t trailer_size(uint32_t payload)
{
	return -payload % 4 + FRAME_CRC_SIZE;
}

#define ACCESSORS(bits)                                                                            \
	static inline uint##bits##_t get_##bits(const uint8_t *bytes)                              \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		memcpy(&value, bytes, sizeof(value));                                              \
		return be##bits##toh(value);                                                       \
	}                                                                                          \
	static inline void put_##bits(uint8_t *bytes, uint##bits##_t value)                        \
	{                                                                                          \
		value = htobe##bits(value);                                                        \
		memcpy(bytes, &value, sizeof(value));                                              \
	}

ACCESSORS(16)
ACCESSORS(32)
ACCESSORS(64)

#endif
