/*
 * Between the arrival of a message and the post of its reply there is only the check of the event.
 * Reading the clock, reposting the receive and reaping requests come after the post.
 *
 * Besides data the ends send one-byte notes: the client's says that a batch of writes, reads or
 * atomics is over, and the server's that it has consumed a batch. So no message lacks a receive,
 * and a bandwidth test's clock stops only when the data has arrived.
 */
#include "tools/datperf/traffic.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/compiler.h>

#include "tools/datperf/operation.h"
#include "tools/datperf/pattern.h"

INLINE size_t slot_offset(const struct slots *slots, uint64_t index)
{
	return slots->offset + (slots->count > 1 ? index % slots->count * slots->stride : 0);
}

INLINE uint8_t *slot(const struct traffic *t, const struct slots *slots, uint64_t index)
{
	return t->end->memory + slot_offset(slots, index);
}

INLINE DAT_LMR_TRIPLET segment(const struct traffic *t, const uint8_t *data, uint32_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)data, size, t->end->lmr_context };
}

static void verify(struct traffic *t, const uint8_t *data, uint64_t message)
{
	const struct end *end = t->end;

	if (is_atomic(t->options.operation))
		word_verify(end, data, message);
	else if (t->options.operation == OPERATION_READ)
		end_verify(end, data, t->size, message % end->sources.count, message);
	else
		end_verify(end, data, t->size, pattern_number(message, !end->server), message);
	t->verified++;
}

INLINE void await_completion(const struct traffic *t, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DAT_COUNT more;

	if (t->options.wait == WAIT_POLL) {
		while (!poll_completion(t->end, evd, event))
			;
		return;
	}
	CHECK(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, event, &more);
	check_completion(t->end, event);
}

/* A completion also stands for the suppressed requests before it. */
INLINE void retire(struct traffic *t, const DAT_EVENT *event)
{
	const uint64_t number = event->event_data.dto_completion_event_data.user_cookie.as_64;

	if (number - t->completed >= t->options.signal || number >= t->posted)
		fail("request %" PRIu64 " completed out of order", number);
	t->completed = number + 1;
	note_progress();
}

/* Waits until at most `limit` requests are in flight. */
INLINE void reap_until(struct traffic *t, uint64_t limit)
{
	DAT_EVENT event;

	while (t->posted - t->completed > limit) {
		await_completion(t, t->end->request_evd, &event);
		retire(t, &event);
	}
}

/* Makes room for a request, and takes what else has completed, leaving the newest alone. */
INLINE void reap(struct traffic *t)
{
	DAT_EVENT event;

	reap_until(t, t->options.window - 1);
	while (t->posted - t->completed > t->options.signal &&
	       poll_completion(t->end, t->end->request_evd, &event))
		retire(t, &event);
}

/* A request that somebody will wait for must be `signalled`. */
INLINE void post(struct traffic *t, enum operation operation, DAT_LMR_TRIPLET local, bool signalled)
{
	const struct end *end = t->end;
	const DAT_DTO_COOKIE cookie = { .as_64 = t->posted++ };
	DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_SUPPRESS_FLAG;

	if (signalled || ++t->suppressed == t->options.signal) {
		flags = DAT_COMPLETION_DEFAULT_FLAG;
		t->suppressed = 0;
	}
	if (operation == OPERATION_SEND) {
		CHECK(dat_ep_post_send, end->ep, 1, &local, cookie, flags);
		return;
	}

	const struct slots *slots = operation == OPERATION_READ ? &end->sources : &end->sinks;
	const size_t offset =
		is_atomic(operation) ? word_offset(end, 0) : slot_offset(slots, t->message);
	post_remote(end, end->ep, operation, &local, offset, t->message, cookie, flags);
}

/* The local buffer of the current message, ready to be posted. */
INLINE uint8_t *next_buffer(const struct traffic *t, enum operation operation)
{
	uint8_t *data = slot(t, fetches(operation) ? &t->end->sinks : &t->end->sources, t->message);

	if (t->options.verify && fetches(operation))
		memset(data, 0, t->size);
	else if (t->options.verify)
		pattern_fill(data, t->size, pattern_number(t->message, t->end->server));
	return data;
}

/* Receives complete in order and are reposted in order, so message N lands in sink N. */
INLINE void post_receive(const struct traffic *t, uint64_t message)
{
	const struct end *end = t->end;
	DAT_LMR_TRIPLET local = t->receives_data
					? segment(t, slot(t, &end->sinks, message), t->options.size)
					: segment(t, end->memory + NOTE_IN, 1);

	CHECK(dat_ep_post_recv, end->ep, 1, &local, (DAT_DTO_COOKIE){ .as_64 = message },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

INLINE void await_message(struct traffic *t, enum operation operation)
{
	DAT_EVENT event;

	await_completion(t, t->end->receive_evd, &event);
	check_length(&event, t->size);
	if (operation == OPERATION_WRITE_IMM)
		check_immediate(t->end, &event, t->message);
	if (t->options.verify)
		verify(t, slot(t, &t->end->sinks, t->message), t->message);
}

/* Spins until the byte is no longer `old`, and returns it. */
INLINE uint8_t watch(const struct traffic *t, const uint8_t *byte, uint8_t old)
{
	const bool polls = t->options.target == TARGET_EVD;
	DAT_EVENT event;
	uint8_t now;

	while ((now = peek(byte)) == old) {
		if (!polls)
			cpu_relax();
		else if (poll_completion(t->end, t->end->receive_evd, &event))
			fail("a send arrived in a test of writes");
	}
	return now;
}

static void send_note(struct traffic *t)
{
	reap(t);
	post(t, OPERATION_SEND, segment(t, t->end->memory + NOTE_OUT, 1), true);
}

static void await_note(struct traffic *t)
{
	DAT_EVENT event;

	await_completion(t, t->end->receive_evd, &event);
	post_receive(t, 0);
}

/* The client sends no second note before it has our answer, so the byte can be cleared. */
static void await_note_as_target(struct traffic *t)
{
	uint8_t *note = t->end->memory + NOTE_IN;

	if (t->options.wait == WAIT_POLL && t->options.target == TARGET_MEMORY)
		watch(t, note, 0);
	await_note(t);
	*note = 0;
}

/* Each message ends a lap just after its post. The first has no start, so it is always untimed. */
struct stopwatch {
	struct result *result;
	uint64_t untimed, laps, last;
};

INLINE void lap(struct stopwatch *timer)
{
	const uint64_t now = ticks_now();

	if (timer->laps++ >= timer->untimed) {
		/* The counter can step back when an unpinned thread changes processor. */
		const uint64_t interval = now > timer->last ? now - timer->last : 0;

		histogram_add(&timer->result->intervals, interval);
		timer->result->ticks += interval;
	}
	timer->last = now;
}

/* Unverified writes alternate between two starts in one buffer, which end in different bytes. */
INLINE void post_ping(struct traffic *t, enum operation operation, bool last)
{
	const uint8_t *data = next_buffer(t, operation);

	if (operation == OPERATION_WRITE && !t->options.verify)
		data += t->message % 2 * SLOT_SLACK;
	post(t, operation, segment(t, data, t->size), last);
}

INLINE void await_ping(struct traffic *t, enum operation operation, uint8_t *last_byte)
{
	if (takes_receive(operation)) {
		await_message(t, operation);
		return;
	}

	uint8_t *data = slot(t, &t->end->sinks, t->message);
	if (!t->options.verify) {
		*last_byte = watch(t, data + t->size - 1, *last_byte);
		return;
	}
	watch(t, data + t->size - 1, 0);
	verify(t, data, t->message);
	clear(data + t->size - 1);
}

INLINE void ping(struct traffic *t, enum operation operation, uint64_t count,
		 struct stopwatch *timer)
{
	uint8_t last_byte = 0;

	for (uint64_t i = 0; i < count; i++, count_up(&t->message)) {
		post_ping(t, operation, i + 1 == count);
		lap(timer);
		if (takes_receive(operation) && i > 0)
			post_receive(t, t->message - 1);
		reap(t);
		await_ping(t, operation, &last_byte);
	}
	if (takes_receive(operation))
		post_receive(t, t->message - 1);
}

INLINE void pong(struct traffic *t, enum operation operation, uint64_t count)
{
	uint8_t last_byte = 0;

	for (uint64_t i = 0; i < count; i++, count_up(&t->message)) {
		await_ping(t, operation, &last_byte);
		post_ping(t, operation, i + 1 == count);
		if (takes_receive(operation))
			post_receive(t, t->message);
		reap(t);
	}
}

INLINE void time_fetches(struct traffic *t, enum operation operation, uint64_t count,
			 struct stopwatch *timer)
{
	for (uint64_t i = 0; i < count; i++, count_up(&t->message)) {
		const uint8_t *data = next_buffer(t, operation);

		post(t, operation, segment(t, data, t->size), true);
		lap(timer);
		reap_until(t, 0);
		if (t->options.verify)
			verify(t, data, t->message);
	}
	send_note(t);
	await_note(t);
}

static void time_registrations(struct traffic *t, uint64_t count, struct stopwatch *timer)
{
	for (uint64_t i = 0; i < count; i++, count_up(&t->message)) {
		end_register(t->end, t->end->sources.offset, t->size);
		CHECK(dat_lmr_free, t->end->lmr);
		lap(timer);
	}
}

/* How many messages of a stream the server consumes for each note it sends. */
static uint64_t batch_size(const struct traffic *t, uint64_t count)
{
	if (takes_receive(t->options.operation))
		return MAX(t->end->receive_depth / 4, 1);
	if (t->options.operation == OPERATION_WRITE && t->options.verify)
		return t->end->sinks.count;
	return count;
}

INLINE void post_next(struct traffic *t, enum operation operation, bool signalled)
{
	if (t->posted - t->completed == t->options.window)
		reap(t);
	post(t, operation, segment(t, next_buffer(t, operation), t->size), signalled);
	count_up(&t->message);
}

INLINE void stream_messages(struct traffic *t, enum operation operation, uint64_t count)
{
	const uint64_t batch = batch_size(t, count);
	uint64_t consumed = 0;

	for (uint64_t i = 0; i < count; i++) {
		if (i == consumed + t->end->receive_depth) {
			await_note(t);
			consumed += batch;
		}
		post_next(t, operation, i + 1 == count);
	}
	for (; consumed < count; consumed += batch)
		await_note(t);
}

INLINE void consume_messages(struct traffic *t, enum operation operation, uint64_t count)
{
	const uint64_t batch = batch_size(t, count);

	for (uint64_t done = 0; done < count; done += batch) {
		for (uint64_t i = MIN(batch, count - done); i > 0; i--, count_up(&t->message)) {
			await_message(t, operation);
			post_receive(t, t->message);
		}
		send_note(t);
	}
}

static void stream_writes(struct traffic *t, uint64_t count)
{
	const uint64_t batch = batch_size(t, count);

	for (uint64_t done = 0; done < count; done += batch) {
		for (uint64_t i = MIN(batch, count - done); i > 0; i--)
			post_next(t, OPERATION_WRITE, false);
		send_note(t);
		await_note(t);
	}
}

/* Verifies the requests from *next on that have completed. No note may be in flight. */
static void verify_fetched(struct traffic *t, uint64_t *next)
{
	for (; *next < t->message - (t->posted - t->completed); ++*next)
		verify(t, slot(t, &t->end->sinks, *next), *next);
}

INLINE void stream_fetches(struct traffic *t, enum operation operation, uint64_t count)
{
	uint64_t unverified = t->message;

	for (uint64_t i = 0; i < count; i++) {
		post_next(t, operation, i + 1 == count);
		if (t->options.verify)
			verify_fetched(t, &unverified);
	}
	reap_until(t, 0);
	if (t->options.verify)
		verify_fetched(t, &unverified);
	send_note(t);
	await_note(t);
}

static void be_target(struct traffic *t, uint64_t count)
{
	const uint64_t batch = batch_size(t, count);
	const bool verifies = t->options.verify && t->options.operation == OPERATION_WRITE;

	for (uint64_t done = 0; done < count; done += batch) {
		const uint64_t first = t->message;

		await_note_as_target(t);
		t->message += MIN(batch, count - done);
		for (uint64_t message = first; verifies && message < t->message; message++)
			verify(t, slot(t, &t->end->sinks, message), message);
		if (t->options.verify && is_atomic(t->options.operation))
			word_verify(t->end, t->end->memory + word_offset(t->end, 0), t->message);
		send_note(t);
	}
}

/* Here and below a call names its operation, so that it gets a loop with no tests of it. */
static void produce(struct traffic *t, uint64_t count)
{
	if (t->options.operation == OPERATION_SEND)
		stream_messages(t, OPERATION_SEND, count);
	else if (t->options.operation == OPERATION_WRITE_IMM)
		stream_messages(t, OPERATION_WRITE_IMM, count);
	else if (t->options.operation == OPERATION_WRITE)
		stream_writes(t, count);
	else if (t->options.operation == OPERATION_READ)
		stream_fetches(t, OPERATION_READ, count);
	else
		stream_fetches(t, t->options.operation, count);
}

static void consume(struct traffic *t, uint64_t count)
{
	if (t->options.operation == OPERATION_SEND)
		consume_messages(t, OPERATION_SEND, count);
	else if (t->options.operation == OPERATION_WRITE_IMM)
		consume_messages(t, OPERATION_WRITE_IMM, count);
	else
		be_target(t, count);
}

static void stream(struct traffic *t, uint64_t count)
{
	if (count == 0)
		return;
	(t->end->server ? consume : produce)(t, count);
	reap_until(t, 0);
}

static void run_bandwidth(struct traffic *t, const struct round *round, struct result *result)
{
	stream(t, round->untimed);
	const uint64_t start = ticks_now();
	stream(t, round->timed);
	if (result)
		result->ticks += ticks_now() - start;
}

static void answer_latency(struct traffic *t, uint64_t count)
{
	if (t->options.operation == OPERATION_SEND)
		pong(t, OPERATION_SEND, count);
	else if (t->options.operation == OPERATION_WRITE)
		pong(t, OPERATION_WRITE, count);
	else if (t->options.operation == OPERATION_WRITE_IMM)
		pong(t, OPERATION_WRITE_IMM, count);
	else
		be_target(t, count);
}

static void time_latency(struct traffic *t, const struct round *round, struct result *result)
{
	struct stopwatch timer = { .result = result, .untimed = round->untimed };
	const uint64_t count = round->untimed + round->timed;

	switch (t->options.operation) {
	case OPERATION_SEND:
		ping(t, OPERATION_SEND, count, &timer);
		break;
	case OPERATION_WRITE:
		ping(t, OPERATION_WRITE, count, &timer);
		break;
	case OPERATION_READ:
		time_fetches(t, OPERATION_READ, count, &timer);
		break;
	case OPERATION_WRITE_IMM:
		ping(t, OPERATION_WRITE_IMM, count, &timer);
		break;
	case OPERATION_FETCH_ADD:
	case OPERATION_COMPARE_SWAP:
		time_fetches(t, t->options.operation, count, &timer);
		break;
	case OPERATION_REGISTER:
		time_registrations(t, count, &timer);
		break;
	}
}

void traffic_run(struct traffic *t, const struct round *round, struct result *result)
{
	if (t->options.measure == MEASURE_BANDWIDTH)
		run_bandwidth(t, round, result);
	else if (result)
		time_latency(t, round, result);
	else
		answer_latency(t, round->untimed + round->timed);
	reap_until(t, 0);
}

void traffic_prepare(struct traffic *t, const struct round *round)
{
	const struct end *end = t->end;

	t->size = round->size;
	t->verified = 0;
	if (t->options.operation == OPERATION_WRITE) {
		uint8_t *last = slot(t, &end->sources, 0) + t->size - 1;

		last[0] = 1;
		last[SLOT_SLACK] = 2;
		for (uint32_t i = 0; i < end->sinks.count; i++)
			clear(slot(t, &end->sinks, i) + t->size - 1);
	}
	if (t->options.operation == OPERATION_READ && t->options.verify && end->server) {
		for (uint32_t i = 0; i < end->sources.count; i++)
			pattern_fill(slot(t, &end->sources, i), t->size, i);
	}
}

void traffic_init(struct traffic *t, struct end *end)
{
	const struct options *options = end->options;

	*t = (struct traffic){
		.end = end,
		.options = *options,
		.receives_data = options->operation == OPERATION_SEND &&
				 (end->server || options->measure == MEASURE_LATENCY),
	};
	end->memory[NOTE_OUT] = 1;
	end->memory[NOTE_IN] = 0;
	for (uint32_t i = 0; end->ep && i < end->receive_depth; i++)
		post_receive(t, i);
}
