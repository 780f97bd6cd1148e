/* Who gets as far as a connection request. */
#define GROUP "callers"
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <dapl/kit/listener.h>

#include "providers/tcp/tls/tls.h"
#include "test/common/command.h"
#include "test/key/keys.h"
#include "test/tcp/stranger.h"

#define FILES 128

/* Begins a record of 200 bytes. */
static const uint8_t half_hello[] = { TLS_RECORD_HANDSHAKE, TLS_RECORD_MAJOR, 1, 0, 200, 1 };

static void is_refused(void)
{
	OK(connect_with(client, server->contact, WAIT_LIMIT, SMALL, private_data(SMALL)));
	EQUAL(expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED).private_data_size,
	      0);
	OK(dat_ep_reset(client->ep));
}

static void mismatch(const char *callers_key, const char *listeners_key, const char *callers_log,
		     const char *listeners_log)
{
	capture_log();
	open_with_key(client, callers_key ? "client.key" : NULL, callers_key);
	open_with_key(server, listeners_key ? "server.key" : NULL, listeners_key);
	listen_on(server);
	is_refused();
	expect_quiet(server->cr_evd);
	EQUAL(log_lines("warn: .*cannot connect to the listener at 127.0.0.1: %s", callers_log), 1);
	EVENTUALLY(log_lines("warn: .*refusing a caller at .*: %s", listeners_log) == 1);
}

CASE(with_no_key)
{
	mismatch(NULL, OUR_KEY, "it demands a key, and this process has none", "it has no key");
}

CASE(with_another_key)
{
	mismatch(OTHER_KEY, OUR_KEY, "it has another key", "it has another key");
}

CASE(with_neither_of_two_keys)
{
	mismatch(OTHER_KEY, OUR_KEY "\n" OUR_KEY, "it has another key", "it has another key");
}

CASE(with_a_key_that_the_listener_lacks)
{
	mismatch(OUR_KEY, NULL, "it has no key", "it has a key, and this process has none");
}

CASE(refusals_are_logged_at_a_limited_rate)
{
	mismatch(NULL, OUR_KEY, "it demands", "it has no key");
	for (int i = 0; i < 100; i++)
		is_refused();
	CHECK(log_lines("refusing a caller") < 50 && log_lines("cannot connect") < 50);
	CHECK(log_lines("leaving out more messages") >= 2);
}

/* As 4c7bb06 does with all that is not MPA. */
CASE(never_fall_back_when_the_listener_hangs_up)
{
	uint8_t bytes[TLS_FLIGHT_MAX];

	capture_log();
	open_with_key(client, "job.key", OUR_KEY);

	const int listener = await_client();
	for (int i = 0; i <= REDIALS_MAX; i++) {
		const struct stranger self = pick_up(listener);

		CHECK(read(self.fd, bytes, sizeof(bytes)) > 0 && bytes[0] == TLS_RECORD_HANDSHAKE);
		EQUAL(close(self.fd), 0);
	}
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(logged("it hangs up, as one does that knows nothing of keys"));
	CHECK(!stirs(&(struct stranger){ .fd = listener }, MOMENT));
}

CASE(that_send_nonsense_in_records_are_dropped)
{
	static const struct {
		uint8_t bytes[16];
		size_t size;
	} hellos[] = {
		{ { TLS_RECORD_HANDSHAKE, 3, 1, 0xff, 0xff }, 5 },
		{ { TLS_RECORD_HANDSHAKE, 3, 1, 0, 0 }, 5 },
		{ { TLS_RECORD_HANDSHAKE, 3, 1, 0, 4, 1, 2, 0, 0 }, 9 },
		{ { TLS_RECORD_HANDSHAKE, 3, 1, 0, 6, 1, 0, 0, 2, 3, 3 }, 11 },
	};
	uint8_t alert[TLS_FLIGHT_MAX];

	capture_log();
	open_keyed_pair();
	for (size_t i = 0; i < COUNT(hellos); i++) {
		const struct stranger self = call_server();

		check_context("hello %zu", i);
		put_bytes(&self, hellos[i].bytes, hellos[i].size);
		do
			CHECK(stirs(&self, (DAT_TIMEOUT)(CALLER_TIME / 1000 / 2)));
		while (read(self.fd, alert, sizeof(alert)) > 0);
		EQUAL(log_lines("refusing a caller"), i + 1);
	}
	expect_empty(server->cr_evd);
	join(client, server);
}

CASE(that_halt_hold_up_nobody_and_are_limited_in_number_and_time)
{
	set_limit(RLIMIT_NOFILE, FILES);
	open_keyed_pair();

	const uint64_t began = now();
	const struct stranger oldest = call_server(), silent = call_server();
	struct stranger last;
	put_bytes(&oldest, half_hello, sizeof(half_hello));
	for (int i = 2; i < FILES / CALLERS_SHARE; i++) {
		last = call_server();
		put_bytes(&last, half_hello, sizeof(half_hello));
	}
	CHECK(!stirs(&oldest, MOMENT));
	join(client, server);
	expect_hang_up(&oldest);
	CHECK(DAPL_MICROSECONDS(now() - began) >= CALLER_GRACE);
	exchange(client, server, 0);
	CHECK(!stirs(&silent, 0) && !stirs(&last, 0));
	expect_hang_up(&silent);
	expect_hang_up(&last);
	CHECK(DAPL_MICROSECONDS(now() - began) >= CALLER_TIME);
	expect_empty(server->cr_evd);
}

/* The owner of an exchange goes while that waits, runs, or has just run. */
CASE(can_leave_at_any_point_and_so_can_the_listener)
{
	open_keyed_pair();

	const size_t descriptors = count_descriptors();
	for (DAT_TIMEOUT pause = 0; pause < 6 * MILLISECOND; pause += 200) {
		const struct side calls[] = { sibling(client), sibling(client), sibling(client) };

		for (size_t i = 0; i < COUNT(calls); i++)
			start_connect(&calls[i], server->contact);
		nap(pause);
		OK(dat_psp_free(server->psp));
		for (size_t i = 0; i < COUNT(calls); i++)
			OK(dat_ep_free(calls[i].ep));
		server->cr_evd = new_evd(server, QUEUE_LENGTH, DAT_EVD_CR_FLAG);
		listen_on(server);
	}
	EVENTUALLY(count_descriptors() == descriptors);
	client->conn_evd = new_evd(client, QUEUE_LENGTH, DAT_EVD_CONNECTION_FLAG);
	renew_ep(client, usual_attributes());
	join(client, server);
}
