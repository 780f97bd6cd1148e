/* The message channel of examples/channel, between two hubs. Only epoll decides when they run. */
#define GROUP "channel"
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "examples/channel/channel.h"
#include "tools/datcheck/fixture.h"

/* The data that one fragment carries. */
#define FRAGMENT (32768 - 8)
#define RUN_UNTIL(condition)                                                                       \
	while (!(condition))                                                                       \
	TRACED(turn(WAIT_LIMIT, true))

/* One end of a channel. Message n has pattern n, and the size that `sizes` gives it. */
struct end {
	struct channel *channel;
	size_t sent, received, drains;
	size_t fails_at, frees_at; /* the count of messages at which `received` does so */
	bool connected, ended;
	enum channel_end why;
};

static const struct bytes nothing, question = { "may I?", 7 }, yes = { "yes", 4 },
				   no = { "not today", 10 };
static const size_t few[] = { 100, 0, 3 * FRAGMENT, 7 };
static const size_t *sizes = few;
static size_t size_count = COUNT(few);

static struct hub *calling, *answering;
static struct listener *listener;
static struct end callers[2], answerers[2];
static size_t accepted;
static bool rejecting;
static DAT_TIMEOUT answering_delay;
static DAT_CONN_QUAL qual;
static int epoll;

static void expect_bytes(struct bytes got, struct bytes wanted)
{
	CHECK(adapter->exact_private_data ? got.size == wanted.size : got.size >= wanted.size);
	CHECK(memcmp(got.data, wanted.data, wanted.size) == 0);
}

static void on_connected(struct channel *channel, void *context, struct bytes data)
{
	struct end *end = context;

	CHECK(channel == end->channel && !end->connected);
	if (end == &callers[0] || end == &callers[1])
		expect_bytes(data, yes);
	end->connected = true;
}

static void release(struct end *end)
{
	channel_free(end->channel);
	end->channel = NULL;
}

static int on_received(struct channel *channel, void *context, struct bytes message)
{
	struct end *end = context;
	const size_t n = end->received++;

	check_context("message %zu", n);
	CHECK(channel == end->channel && end->connected);
	if (end->received == end->frees_at)
		release(end);
	EQUAL(message.size, sizes[n % size_count]);
	CHECK(holds(message.data, message.size, n));
	return end->received == end->fails_at;
}

static void on_drained(struct channel *channel, void *context)
{
	struct end *end = context;

	CHECK(channel == end->channel);
	EQUAL(channel_queued(channel), 0);
	end->drains++;
}

static void on_ended(struct channel *channel, void *context, enum channel_end why,
		     struct bytes data)
{
	struct end *end = context;

	CHECK(channel == end->channel);
	FAILS(channel_send(channel, nothing), DAT_INVALID_STATE);
	release(end);
	if (why == CHANNEL_REJECTED)
		expect_bytes(data, no);
	end->ended = true;
	end->why = why;
}

static const struct channel_callbacks callbacks = { on_connected, on_received, on_drained,
						    on_ended };

static void on_request(void *context, DAT_CR_HANDLE request, struct bytes data)
{
	CHECK(context == answerers);
	if (rejecting) {
		OK(channel_reject(request, no));
	} else {
		struct end *end = &answerers[accepted++];

		OK(channel_accept(answering, request, yes, &callbacks, end, &end->channel));
	}
	expect_bytes(data, question);
}

/* Returns whether a hub was readable. */
static bool turn(DAT_TIMEOUT timeout, bool required)
{
	struct epoll_event event;
	const int count = epoll_wait(epoll, &event, 1, (int)(timeout / MILLISECOND));

	CHECK(count == 1 || (count == 0 && !required));
	if (!count)
		return false;
	if (event.data.ptr == answering)
		nap(answering_delay);
	hub_dispatch(event.data.ptr);
	return true;
}

/* A descriptor that stayed readable with nothing to do would keep a loop spinning. */
static void settle(void)
{
	EVENTUALLY(!turn(MOMENT, false));
}

static struct hub *new_hub(void)
{
	struct hub *hub;

	OK(hub_open(adapter->name, &hub));

	struct epoll_event event = { .events = EPOLLIN, .data.ptr = hub };

	EQUAL(epoll_ctl(epoll, EPOLL_CTL_ADD, hub_fd(hub), &event), 0);
	return hub;
}

static void open_hubs(void)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
	calling = new_hub();
	answering = new_hub();
	OK(listener_open(answering, &qual, on_request, answerers, &listener));
}

static void close_hubs(void)
{
	hub_close(calling);
	hub_close(answering);
	/* A leak checker must find no way to what they had. */
	memset(callers, 0, sizeof(callers));
	memset(answerers, 0, sizeof(answerers));
	calling = answering = NULL;
	listener = NULL;
}

static void dial(struct end *end)
{
	*end = (struct end){ 0 };
	OK(channel_connect(calling, hub_address(answering), qual, WAIT_LIMIT, question, &callbacks,
			   end, &end->channel));
}

static void establish(size_t n)
{
	dial(&callers[n]);
	RUN_UNTIL(callers[n].connected && answerers[n].connected);
}

static void send_some(struct end *end, size_t count)
{
	for (; count--; end->sent++) {
		const size_t size = sizes[end->sent % size_count];
		uint8_t *bytes = malloc(size + 1);

		CHECK(bytes);
		fill(bytes, size, end->sent);
		OK(channel_send(end->channel, (struct bytes){ bytes, size }));
		free(bytes);
	}
}

static void expect_end(const struct end *end, enum channel_end why)
{
	RUN_UNTIL(end->ended);
	EQUAL(end->why, why);
}

static void expect_traffic(size_t n)
{
	send_some(&callers[n], 50);
	send_some(&answerers[n], 50);
	RUN_UNTIL(answerers[n].received == callers[n].sent &&
		  callers[n].received == answerers[n].sent);
}

CASE(every_size_reaches_a_slow_receiver)
{
	static const size_t all[] = {
		0,	 1,	   4096, FRAGMENT - 1, FRAGMENT, FRAGMENT + 1, 0, 8 * FRAGMENT,
		1000003, 64 << 20, 5,
	};

	sizes = all;
	size_count = COUNT(all);
	answering_delay = MILLISECOND;
	open_hubs();
	establish(0);
	send_some(callers, size_count);
	/* Until the receiver runs, the sender gets no further than its credits. */
	for (int i = 0; i < 3; i++) {
		nap(MOMENT);
		hub_dispatch(calling);
	}
	CHECK(channel_queued(callers->channel) > 64 << 20);
	EQUAL(callers->drains, 0);
	RUN_UNTIL(answerers->received == size_count);
	settle();
	EQUAL(callers->drains, 1);
	close_hubs();
}

CASE(both_ways_at_once_with_full_queues)
{
	open_hubs();
	establish(0);
	establish(1);
	for (size_t round = 0; round < 4; round++)
		expect_traffic(round % 2);
	settle();
	close_hubs();
}

CASE(message_over_the_limit_is_refused_and_does_no_harm)
{
	open_hubs();
	establish(0);
	FAILS(channel_send(callers->channel, (struct bytes){ "", CHANNEL_MESSAGE_MAX + 1 }),
	      DAT_LENGTH_ERROR);
	EQUAL(channel_queued(callers->channel), 0);
	expect_traffic(0);
	close_hubs();
}

CASE(close_delivers_what_was_queued_before_the_connection)
{
	open_hubs();
	dial(callers);
	send_some(callers, 41);
	channel_close(callers->channel);
	FAILS(channel_send(callers->channel, nothing), DAT_INVALID_STATE);
	expect_end(callers, CHANNEL_CLOSED);
	expect_end(answerers, CHANNEL_CLOSED);
	EQUAL(answerers->received, 41);
	close_hubs();
}

CASE(reject_reaches_a_callback_that_frees_the_channel)
{
	open_hubs();
	rejecting = true;
	for (int round = 0; round < 3; round++) {
		dial(callers);
		send_some(callers, 3);
		expect_end(callers, CHANNEL_REJECTED);
		CHECK(!callers->connected);
	}
	rejecting = false;
	establish(0);
	expect_traffic(0);
	close_hubs();
}

CASE(no_listener_is_no_answer)
{
	open_hubs();
	listener_free(listener);
	dial(callers);
	expect_end(callers, CHANNEL_NO_ANSWER);
	close_hubs();
}

CASE(receive_error_closes_that_channel_alone)
{
	open_hubs();
	establish(0);
	establish(1);
	answerers[0].fails_at = 2;
	send_some(&callers[0], 50);
	expect_traffic(1);
	expect_end(&answerers[0], CHANNEL_ABANDONED);
	expect_end(&callers[0], CHANNEL_BROKEN);
	EQUAL(answerers[0].received, 2);
	expect_traffic(1);
	CHECK(!callers[1].ended && !answerers[1].ended);
	close_hubs();
}

CASE(receive_callback_can_free_its_channel)
{
	open_hubs();
	establish(0);
	answerers->frees_at = 1;
	send_some(callers, 50);
	expect_end(callers, CHANNEL_BROKEN);
	settle();
	EQUAL(answerers->received, 1);
	CHECK(!answerers->ended);
	close_hubs();
}

CASE(send_to_a_peer_that_has_just_left_is_no_orderly_end)
{
	open_hubs();
	establish(0);
	settle();
	release(answerers);
	/* The caller's channel has not been told yet. */
	struct epoll_event event;

	EQUAL(epoll_wait(epoll, &event, 1, WAIT_LIMIT / MILLISECOND), 1);
	send_some(callers, 1);
	expect_end(callers, CHANNEL_BROKEN);
	close_hubs();
}

CASE(half_a_message_is_not_delivered)
{
	static const size_t large = 40 * FRAGMENT;

	sizes = &large;
	size_count = 1;
	open_hubs();
	establish(0);
	settle();
	send_some(callers, 1);
	while (channel_queued(callers->channel) > large / 2)
		turn(WAIT_LIMIT, true);
	release(callers);
	expect_end(answerers, CHANNEL_BROKEN);
	EQUAL(answerers->received, 0);
	close_hubs();
}
