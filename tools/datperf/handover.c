/*
 * For a read it is the server that polls, says that it stops, and then only watches its memory; the
 * client times a read. For sends the client polls, posts a few, and times how long it has to watch
 * its memory for the server's answer to the last.
 */
#include "tools/datperf/handover.h"

#include <stdlib.h>

#include "tools/datperf/pattern.h"

#define MILLISECOND UINT64_C(1000000)

static void post_receive(const struct end *end)
{
	DAT_LMR_TRIPLET local = end->server && end->options->operation == OPERATION_SEND
					? end_segment(end, end->sinks.offset, end->options->size)
					: end_segment(end, NOTE_IN, 1);

	CHECK(dat_ep_post_recv, end->ep, 1, &local, (DAT_DTO_COOKIE){ 0 }, 0);
}

static void post_send(const struct end *end, size_t offset, uint32_t size)
{
	DAT_LMR_TRIPLET local = end_segment(end, offset, size);

	CHECK(dat_ep_post_send, end->ep, 1, &local, (DAT_DTO_COOKIE){ 0 }, 0);
}

static void reap(const struct end *end, DAT_EVD_HANDLE evd)
{
	end_await(end, evd);
	if (evd == end->receive_evd)
		post_receive(end);
	note_progress();
}

/* The extra millisecond at most keeps the rounds from falling into step with a timer. */
static void poll_for_a_while(const struct end *end)
{
	const uint64_t until = monotonic_ns() + end->options->poll_ms * MILLISECOND +
			       (uint64_t)random() % MILLISECOND;
	DAT_EVENT event;

	while (monotonic_ns() < until) {
		if (poll_completion(end, end->receive_evd, &event))
			fail("a send arrived out of turn");
		note_progress();
	}
}

static void watch(const uint8_t *byte)
{
	while (!peek(byte))
		continue;
}

static uint64_t time_read(const struct end *end, uint32_t size)
{
	DAT_LMR_TRIPLET local = end_segment(end, end->sinks.offset, size);
	const DAT_RMR_TRIPLET remote = { end->peer_memory + end->sources.offset, size,
					 end->peer_context };
	uint8_t *last = end->memory + end->sinks.offset + size - 1;
	const bool watches = end->options->wait == WAIT_MEMORY;

	clear(last);
	reap(end, end->receive_evd);

	const uint64_t start = ticks_now();
	CHECK(dat_ep_post_rdma_read, end->ep, 1, &local, (DAT_DTO_COOKIE){ 0 }, &remote, 0);
	if (watches)
		watch(last);
	else
		reap(end, end->request_evd);

	const uint64_t ticks = ticks_now() - start;
	if (watches)
		reap(end, end->request_evd);
	post_send(end, NOTE_OUT, 1);
	reap(end, end->request_evd);
	return ticks;
}

static void be_read(const struct end *end)
{
	clear(end->memory + NOTE_IN);
	poll_for_a_while(end);
	post_send(end, NOTE_OUT, 1);
	watch(end->memory + NOTE_IN);
	reap(end, end->request_evd);
	reap(end, end->receive_evd);
}

static uint64_t time_sends(const struct end *end, uint32_t size)
{
	clear(end->memory + NOTE_IN);
	poll_for_a_while(end);

	const uint64_t start = ticks_now();
	for (int i = 0; i < HANDOVER_SENDS; i++)
		post_send(end, end->sources.offset, size);
	watch(end->memory + NOTE_IN);

	const uint64_t ticks = ticks_now() - start;
	for (int i = 0; i < HANDOVER_SENDS; i++)
		reap(end, end->request_evd);
	reap(end, end->receive_evd);
	return ticks;
}

static void answer_sends(const struct end *end)
{
	for (int i = 0; i < HANDOVER_SENDS; i++)
		reap(end, end->receive_evd);
	post_send(end, NOTE_OUT, 1);
	reap(end, end->request_evd);
}

void handover_init(const struct end *end)
{
	end->memory[NOTE_OUT] = 1;
	for (uint32_t i = 0; i < end->receive_depth; i++)
		post_receive(end);
}

void handover_run(const struct end *end, const struct round *round, struct result *result,
		  uint64_t *count)
{
	const bool reads = end->options->operation == OPERATION_READ;

	for (uint64_t i = 0; i < round->untimed + round->timed; i++, count_up(count)) {
		if (!result) {
			(reads ? be_read : answer_sends)(end);
			continue;
		}

		const uint64_t ticks = (reads ? time_read : time_sends)(end, round->size);
		if (i >= round->untimed) {
			histogram_add(&result->intervals, ticks);
			result->ticks += ticks;
		}
	}
}
