/* The posting of each operation, and what atomics and immediate data carry. */
#ifndef DATPERF_OPERATION_H
#define DATPERF_OPERATION_H

#include <dapl/kit/compiler.h>

#include "tools/datperf/end.h"

#define INLINE static ALWAYS_INLINE

/* Each atomic adds this to its word, so that all eight bytes change. */
#define ATOMIC_STEP UINT64_C(0x9e3779b97f4a7c15)

/* What the word holds before a connection's atomic of that number. It is never 0. */
INLINE uint64_t word_before(uint64_t message)
{
	return (message + 1) * ATOMIC_STEP;
}

INLINE uint32_t immediate_of(uint64_t message)
{
	return (uint32_t)word_before(message);
}

/* The word of a connection's atomics is the start of the source with the connection's number. */
INLINE size_t word_offset(const struct end *end, uint64_t connection)
{
	return end->sources.offset + connection * end->sources.stride;
}

/* Sets the words that the peer's atomics work on. */
void words_init(const struct end *end);
/* Fails unless the eight bytes are word_before(message). */
void word_verify(const struct end *end, const uint8_t *data, uint64_t message);

_Noreturn void fail_immediate(const struct end *end, const DAT_EVENT *event, uint64_t message);

INLINE const DAT_IB_EXTENSION_EVENT_DATA *extension_of(const DAT_EVENT *event)
{
	return (const void *)event->event_extension_data;
}

/* Of a receive's completion. */
INLINE void check_immediate(const struct end *end, const DAT_EVENT *event, uint64_t message)
{
	if (event->event_number == DAT_DTO_COMPLETION_EVENT ||
	    extension_of(event)->val.immed.data != immediate_of(message))
		fail_immediate(end, event, message);
}

/* Any operation but a send. `offset` is in the peer's memory; `message` counts on this endpoint. */
INLINE void post_remote(const struct end *end, DAT_EP_HANDLE ep, enum operation operation,
			DAT_LMR_TRIPLET *local, size_t offset, uint64_t message,
			DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_RMR_TRIPLET remote = { end->peer_memory + offset, local->segment_length,
				   end->peer_context };

	if (operation == OPERATION_WRITE)
		CHECK(dat_ep_post_rdma_write, ep, 1, local, cookie, &remote, flags);
	else if (operation == OPERATION_READ)
		CHECK(dat_ep_post_rdma_read, ep, 1, local, cookie, &remote, flags);
	else if (operation == OPERATION_WRITE_IMM)
		CHECK(dat_ib_post_rdma_write_immed, ep, 1, local, cookie, &remote,
		      immediate_of(message), flags);
	else if (operation == OPERATION_FETCH_ADD)
		CHECK(dat_ib_post_fetch_and_add, ep, ATOMIC_STEP, local, cookie, &remote, flags);
	else
		CHECK(dat_ib_post_cmp_and_swap, ep, word_before(message), word_before(message + 1),
		      local, cookie, &remote, flags);
}

#endif
