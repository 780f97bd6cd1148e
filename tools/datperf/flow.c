/*
 * Message N of a run takes connection N, modulo their number. In a stream the receiver confirms
 * each batch with an empty send, a note, so no send lacks a receive and the clock stops only when
 * all has arrived. Operations that take no receive end with one short send on each connection, for
 * it to confirm.
 *
 * What only some tests do is not inlined, so that the others save no registers for it.
 */
#include "tools/datperf/flow.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/compiler.h>

#include "tools/datperf/operation.h"
#include "tools/datperf/pattern.h"

/*
 * A cookie is a strand's index, with this bit on a send that is no message of the test. That of an
 * SRQ's receive is the number of its buffer.
 */
#define COOKIE_NOTE (UINT64_C(1) << 32)

static uint64_t index_of(const struct flow *flow, const struct strand *strand)
{
	return (uint64_t)(strand - flow->strands);
}

/* Without --verify a row has one slot. */
static uint8_t *slot(const struct flow *flow, const struct slots *slots,
		     const struct strand *strand, uint64_t number)
{
	uint8_t *first = flow->end->memory + slots->offset;

	if (!flow->options.verify)
		return first;

	const uint32_t each = slots->count / flow->options.connections;
	return first + (index_of(flow, strand) * each + number % each) * slots->stride;
}

static uint64_t pattern_of(const struct flow *flow, const struct strand *strand, uint64_t message,
			   bool from_server)
{
	return pattern_number(message * flow->options.connections + index_of(flow, strand),
			      from_server);
}

static uint64_t batch_size(const struct flow *flow)
{
	return howmany(flow->options.window, 2);
}

static void post_receive(const struct flow *flow, const struct strand *strand, uint64_t number)
{
	DAT_LMR_TRIPLET local = { (uintptr_t)slot(flow, &flow->end->sinks, strand, number),
				  flow->options.size, flow->end->lmr_context };

	CHECK(dat_ep_post_recv, strand->ep, 1, &local,
	      (DAT_DTO_COOKIE){ .as_64 = index_of(flow, strand) }, 0);
}

static uint8_t *shared_sink(const struct flow *flow, uint64_t buffer)
{
	const struct slots *sinks = &flow->end->sinks;

	return flow->end->memory + sinks->offset +
	       (flow->options.verify ? buffer * sinks->stride : 0);
}

static void post_shared_receive(const struct flow *flow, uint64_t buffer)
{
	DAT_LMR_TRIPLET local = { (uintptr_t)shared_sink(flow, buffer), flow->options.size,
				  flow->end->lmr_context };

	CHECK(dat_srq_post_recv, flow->end->srq, 1, &local, (DAT_DTO_COOKIE){ .as_64 = buffer });
}

/* Of the endpoint that has taken a receive from the SRQ. */
static struct strand *strand_of(DAT_EP_HANDLE ep)
{
	DAT_CONTEXT context;

	CHECK(dat_get_consumer_context, ep, &context);
	return context.as_ptr;
}

static bool reap_request(struct flow *flow)
{
	DAT_EVENT event;

	if (!flow->unreaped || !poll_completion(flow->end, flow->end->request_evd, &event))
		return false;

	const uint64_t cookie = event.event_data.dto_completion_event_data.user_cookie.as_64;
	struct strand *strand = &flow->strands[(uint32_t)cookie];
	--*(cookie & COOKIE_NOTE ? &strand->notes : &strand->in_flight);
	flow->unreaped--;
	note_progress();
	return true;
}

static void post_note(struct flow *flow, struct strand *strand, DAT_COUNT bytes)
{
	DAT_LMR_TRIPLET local = { (uintptr_t)flow->end->memory + NOTE_OUT, 1,
				  flow->end->lmr_context };

	while (strand->notes == FLOW_NOTES)
		reap_request(flow);
	strand->notes++;
	flow->unreaped++;
	CHECK(dat_ep_post_send, strand->ep, bytes, &local,
	      (DAT_DTO_COOKIE){ .as_64 = COOKIE_NOTE | index_of(flow, strand) }, 0);
}

INLINE void post_one_sided(const struct flow *flow, const struct strand *strand,
			   enum operation operation, DAT_LMR_TRIPLET *local)
{
	const struct end *end = flow->end;
	size_t offset = operation == OPERATION_READ ? end->sources.offset : end->sinks.offset;

	if (fetches(operation))
		local->virtual_address = (uintptr_t)end->memory + end->sinks.offset;
	if (operation == OPERATION_WRITE_IMM)
		offset = (size_t)(slot(flow, &end->sinks, strand, strand->sent) - end->memory);
	else if (is_atomic(operation))
		offset = word_offset(end, index_of(flow, strand));
	post_remote(end, strand->ep, operation, local, offset, strand->sent,
		    (DAT_DTO_COOKIE){ .as_64 = index_of(flow, strand) }, 0);
}

static NOINLINE void post_extension(const struct flow *flow, const struct strand *strand,
				    DAT_LMR_TRIPLET *local)
{
	post_one_sided(flow, strand, flow->options.operation, local);
}

static NOINLINE uint8_t *fill_source(const struct flow *flow, const struct strand *strand)
{
	uint8_t *data = slot(flow, &flow->end->sources, strand, strand->sent);

	pattern_fill(data, flow->size, pattern_of(flow, strand, strand->sent, flow->end->server));
	return data;
}

static void post_message(struct flow *flow, struct strand *strand)
{
	const uint8_t *data = flow->options.verify ? fill_source(flow, strand)
						   : flow->end->memory + flow->end->sources.offset;
	DAT_LMR_TRIPLET local = { (uintptr_t)data, flow->size, flow->end->lmr_context };

	if (flow->options.operation == OPERATION_SEND)
		CHECK(dat_ep_post_send, strand->ep, 1, &local,
		      (DAT_DTO_COOKIE){ .as_64 = index_of(flow, strand) }, 0);
	else if (flow->options.operation == OPERATION_WRITE)
		post_one_sided(flow, strand, OPERATION_WRITE, &local);
	else if (flow->options.operation == OPERATION_READ)
		post_one_sided(flow, strand, OPERATION_READ, &local);
	else
		post_extension(flow, strand, &local);
	count_up(&strand->sent);
	strand->in_flight++;
	flow->unreaped++;
	flow->to_send--;
	if (++flow->next == flow->options.connections)
		flow->next = 0;
	if (flow->options.compute_us)
		compute(flow->options.compute_us);
}

/* Of the latest message: a write has chosen its place, and a send has been given one. */
static const uint8_t *landing(const struct flow *flow, const struct strand *strand, uint64_t cookie)
{
	if (flow->options.operation == OPERATION_WRITE_IMM)
		return slot(flow, &flow->end->sinks, strand, strand->received);
	if (flow->options.srq)
		return shared_sink(flow, cookie);
	return slot(flow, &flow->end->sinks, strand, strand->receives);
}

static NOINLINE void verify(struct flow *flow, const struct strand *strand, uint64_t cookie)
{
	const struct end *end = flow->end;
	const size_t offset =
		pattern_mismatch(landing(flow, strand, cookie), flow->size,
				 pattern_of(flow, strand, strand->received, !end->server));

	if (offset < flow->size)
		fail("verification failed: byte %zu of message %" PRIu64 " on connection %" PRIu64
		     " is wrong on the %s",
		     offset, strand->received, index_of(flow, strand),
		     end->server ? "server" : "client");
	flow->verified++;
}

INLINE void check_message(struct flow *flow, const struct strand *strand, const DAT_EVENT *event)
{
	if (flow->options.operation == OPERATION_SEND) {
		check_length(event, flow->size);
	} else if (flow->options.operation == OPERATION_WRITE_IMM) {
		check_length(event, flow->size);
		check_immediate(flow->end, event, strand->received);
	}
	if (flow->options.verify)
		verify(flow, strand, event->event_data.dto_completion_event_data.user_cookie.as_64);
}

static void take_note(struct flow *flow, struct strand *strand)
{
	const uint64_t count = MIN(strand->unconfirmed, batch_size(flow));

	strand->unconfirmed -= count;
	flow->unconfirmed -= count;
}

static void take_message(struct flow *flow, struct strand *strand)
{
	if (!strand->expected) {
		strand->early++;
		return;
	}
	strand->expected--;
	flow->expected--;
	if (flow->options.measure != MEASURE_BANDWIDTH)
		return;
	if (++strand->untold == batch_size(flow) || !strand->expected) {
		strand->untold = 0;
		post_note(flow, strand, 0);
	}
	if (flow->options.compute_us)
		compute(flow->options.compute_us);
}

INLINE void take_receive(struct flow *flow, const DAT_EVENT *event, bool shared)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event->event_data.dto_completion_event_data;
	struct strand *strand =
		shared ? strand_of(done->ep_handle) : &flow->strands[done->user_cookie.as_64];

	if (done->transfered_length)
		check_message(flow, strand, event);
	if (shared)
		post_shared_receive(flow, done->user_cookie.as_64);
	else
		post_receive(flow, strand, strand->receives++);
	strand->received += done->transfered_length > 0;
	(done->transfered_length ? take_message : take_note)(flow, strand);
}

static NOINLINE void take_shared_receive(struct flow *flow, const DAT_EVENT *event)
{
	take_receive(flow, event, true);
}

static bool reap_receive(struct flow *flow)
{
	DAT_EVENT event;

	if (!poll_completion(flow->end, flow->end->receive_evd, &event))
		return false;
	if (flow->options.srq)
		take_shared_receive(flow, &event);
	else
		take_receive(flow, &event, false);
	note_progress();
	return true;
}

static bool stream_next(struct flow *flow)
{
	struct strand *strand = &flow->strands[flow->next];
	const bool sends = takes_receive(flow->options.operation);

	if (!flow->to_send || strand->in_flight == flow->options.window ||
	    strand->unconfirmed == 2 * (uint64_t)flow->options.window)
		return false;
	post_message(flow, strand);
	if (!sends && flow->to_send >= flow->options.connections)
		return true;
	if (!sends)
		post_note(flow, strand, 1);
	strand->unconfirmed++;
	flow->unconfirmed++;
	return true;
}

/* The receives are looked at only when one is needed, as long as there is something to send. */
static bool needs_receive(const struct flow *flow)
{
	return flow->expected ||
	       (flow->to_send ? flow->strands[flow->next].unconfirmed > flow->options.window
			      : flow->unconfirmed);
}

/* Each of the steps returns whether it has done anything. */
static bool step_stream(struct flow *flow)
{
	bool busy = false;

	while (stream_next(flow))
		busy = true;
	while (reap_request(flow)) {
		busy = true;
		if (flow->options.sliding)
			break;
	}
	/* A sleeper would be woken again at once by a note that it had left. */
	while ((needs_receive(flow) || (flow->end->cno && flow->unconfirmed)) &&
	       reap_receive(flow)) {
		busy = true;
		if (flow->options.sliding)
			break;
	}
	return busy;
}

/* The client sends when it has had every answer, and the server when it owes one. */
static bool step_exchange(struct flow *flow)
{
	struct strand *strand = &flow->strands[flow->next];
	const bool in_turn = flow->to_send + !flow->end->server > flow->expected;

	if (flow->to_send && in_turn && strand->in_flight < flow->options.window) {
		post_message(flow, strand);
		reap_request(flow);
		return true;
	}
	return (flow->expected && reap_receive(flow)) || reap_request(flow);
}

static void begin(struct flow *flow, uint32_t size, uint64_t count)
{
	const struct options *options = &flow->options;
	const bool both_ways = options->duplex || options->measure == MEASURE_LATENCY;
	const uint64_t coming = both_ways || flow->end->server ? count : 0;

	flow->size = size;
	flow->next = 0;
	flow->to_send = both_ways || !flow->end->server ? count : 0;
	for (uint32_t i = 0; i < MIN(coming, options->connections); i++) {
		flow->strands[i].expected = takes_receive(options->operation)
						    ? howmany(coming - i, options->connections)
						    : 1;
		flow->expected += flow->strands[i].expected;
		for (; flow->strands[i].early; flow->strands[i].early--)
			take_message(flow, &flow->strands[i]);
	}
}

static bool is_over(const struct flow *flow)
{
	return !flow || !(flow->to_send || flow->unconfirmed || flow->expected || flow->unreaped);
}

static bool step(struct flow *flow)
{
	if (!flow)
		return false;
	return flow->options.measure == MEASURE_LATENCY ? step_exchange(flow) : step_stream(flow);
}

void flows_run(struct flow *client, struct flow *server, uint32_t size, uint64_t count,
	       struct histogram *intervals)
{
	uint64_t unanswered = count;
	uint64_t last = intervals ? ticks_now() : 0;

	if (client)
		begin(client, size, count);
	if (server)
		begin(server, size, count);
	while (!is_over(client) || !is_over(server)) {
		const bool busy = step(client);

		if (intervals && client && client->expected != unanswered) {
			const uint64_t now = ticks_now();

			histogram_add(intervals, now > last ? now - last : 0);
			last = now;
			unanswered = client->expected;
		}
		if (!step(server) && !busy)
			end_sleep((client ? client : server)->end);
	}
}

static void post_first_receives(const struct flow *flow, struct strand *strand)
{
	const uint32_t depth = flow->end->receive_depth;

	CHECK(dat_set_consumer_context, strand->ep, (DAT_CONTEXT){ .as_ptr = strand });
	for (uint32_t number = 0; number < depth; number++) {
		if (flow->options.srq)
			post_shared_receive(flow, index_of(flow, strand) * depth + number);
		else
			post_receive(flow, strand, number);
	}
}

void flow_init(struct flow *flow, const struct end *end)
{
	const uint32_t count = end->options->connections;

	*flow = (struct flow){
		.end = end,
		.options = *end->options,
		.strands =
			aligned_alloc(LINE_PAIR, roundup(count * sizeof(struct strand), LINE_PAIR)),
	};
	if (!flow->strands)
		fail("cannot allocate the connections: %m");
	for (uint32_t i = 0; i < count; i++) {
		flow->strands[i] = (struct strand){ .ep = end->eps[i] };
		post_first_receives(flow, &flow->strands[i]);
	}
}

uint64_t flow_sent(const struct flow *flow)
{
	uint64_t sent = 0;

	for (uint32_t i = 0; i < flow->options.connections; i++)
		sent += __atomic_load_n(&flow->strands[i].sent, __ATOMIC_RELAXED);
	return sent;
}

void flow_finish(const struct flow *flow)
{
	free(flow->strands);
}
