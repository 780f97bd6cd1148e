/* One end of a test: its adapter, memory and connections. Every call fails the process on error. */
#ifndef DATPERF_END_H
#define DATPERF_END_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tools/common/tool.h"
#include "tools/datperf/channel.h"
#include "tools/datperf/options.h"

/* Every slot has this much room after the largest message. */
#define SLOT_SLACK 64
/* Offsets in the memory of the one-byte notes that pace a test, a cache line pair apart. */
#define NOTE_OUT 0
#define NOTE_IN 128

/* A row of buffers, at the same offset in both ends' memory. */
struct slots {
	size_t offset, stride;
	uint32_t count;
};

struct idle_cost {
	double seconds;
	int64_t own_bytes, peer_bytes; /* growth of resident memory */
};

struct end {
	const struct options *options;
	bool server;
	uint32_t receive_depth;

	DAT_IA_HANDLE ia;
	DAT_IA_ATTR limits;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE request_evd, receive_evd, connection_evd;
	DAT_EP_HANDLE ep, *idle_eps;
	struct idle_cost idle_cost;

	uint8_t *memory;
	size_t memory_size;
	int memory_fd;
	char memory_id[DAT_LMR_COOKIE_SIZE];
	struct slots sources, sinks;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context, peer_context;
	DAT_VADDR peer_memory;
};

static inline void check(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		fail("%s: %s", call, tool_status(status).text);
}

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

/* Opens the adapter, pins the calling thread and allocates the memory. */
void end_open(struct end *end, const struct options *options, bool server);
void end_close(struct end *end);

/* Registers `size` bytes at `offset` in the memory, as end->lmr. */
void end_register(struct end *end, size_t offset, size_t size);

/* Registers all the memory and makes the connections, together with the peer. */
void end_connect(struct end *end);
void end_disconnect(struct end *end);

#endif
