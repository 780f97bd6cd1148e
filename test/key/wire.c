/* What somebody between the two ends sees, and what comes of changing it. */
#define GROUP "wire"
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/tcp/tls/tls.h"
#include "test/common/command.h"
#include "test/key/keys.h"
#include "test/key/relay.h"

#define LARGE 200000
#define SAMPLE 12
/* A record's header, the frame of an 8-byte send, the inner type and the tag. */
#define SEND_RECORD (TLS_HEADER_SIZE + UNTAGGED_HEADER_SIZE + 8 + FRAME_CRC_SIZE + 1 + 16)
#define AT_LENGTH 3

/* The watchdog then looks every second. */
static void open_impatient_pair(void)
{
	EQUAL(setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1), 0);
	capture_log();
	open_keyed_pair();
}

static bool has_seen(const struct relay *relay, const void *bytes, size_t size)
{
	return memmem(relay->ways[TO_SERVER].bytes, relay->ways[TO_SERVER].size, bytes, size) ||
	       memmem(relay->ways[TO_CLIENT].bytes, relay->ways[TO_CLIENT].size, bytes, size);
}

static void write_large(const struct region *near, const struct region *far)
{
	DAT_LMR_TRIPLET local = local_part(near, 0, LARGE);
	const DAT_RMR_TRIPLET remote = remote_part(far, 0, LARGE);

	fill(near->bytes, LARGE, 0);
	OK(dat_ep_post_rdma_write(client->ep, 1, &local, cookie(0), &remote, 0));
}

static void look_at_traffic(bool is_readable)
{
	const struct region near = new_region(client, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region far = new_region(server, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	struct relay *relay = relay_join();
	uint8_t target[SAMPLE];

	write_large(&near, &far);
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, LARGE);
	exchange(client, server, 1);
	exchange(server, client, 2);
	CHECK(holds(far.bytes, LARGE, 0));
	relay_stop(relay);
	put_32(target, far.remote_key);
	put_64(target + 4, (uintptr_t)far.bytes);
	EQUAL(has_seen(relay, target, SAMPLE), is_readable);
	EQUAL(has_seen(relay, "MPA ID", 6), is_readable);
	EQUAL(has_seen(relay, private_data(SMALL), SAMPLE), is_readable);
	EQUAL(has_seen(relay, private_data(SMALL + 1), SAMPLE), is_readable);
	EQUAL(has_seen(relay, slot(client, 2), SAMPLE), is_readable);
	for (size_t at = 0; at < LARGE; at += 4000)
		EQUAL(has_seen(relay, near.bytes + at, SAMPLE), is_readable);
}

CASE(shows_data_and_keys_without_a_key)
{
	open_with_key(client, NULL, NULL);
	open_side(server);
	listen_on(server);
	look_at_traffic(true);
}

CASE(shows_none_of_them_with_one)
{
	open_keyed_pair();
	look_at_traffic(false);
}

static void expect_both_broken(struct relay *relay)
{
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	relay_stop(relay);
	OK(dat_ep_reset(client->ep));
	OK(dat_ep_reset(server->ep));
}

static void change_a_send(size_t at, uint8_t bits)
{
	struct relay *relay = relay_join();
	const size_t start = relay->ways[TO_SERVER].size;

	check_context("byte %zu, bits %#x", at, bits);
	relay->ways[TO_SERVER].change = bits;
	relay->ways[TO_SERVER].change_at = start + at;
	OK(post_recv(server, 0));
	OK(post_send(client, 0, 8, 0));
	expect_done(client, 0, DAT_DTO_SEND, 8);
	expect_flushed(server->recv_evd, 1);
	CHECK(is_blank(slot(server, 0), SLOT));
	expect_both_broken(relay);
	CHECK(relay->ways[TO_SERVER].size >= start + SEND_RECORD);
	EQUAL(TLS_HEADER_SIZE + get_16(relay->ways[TO_SERVER].bytes + start + AT_LENGTH),
	      SEND_RECORD);
}

CASE(any_changed_byte_breaks_the_connection_and_places_nothing)
{
	open_impatient_pair();
	change_a_send(SEND_RECORD - 1, 1);
	EQUAL(log_lines("broke: .*what it sent was altered on the way"), 1);
	EQUAL(log_lines("broke: .*what was sent to it was altered on the way"), 1);
	for (size_t at = 0; at < SEND_RECORD; at++)
		change_a_send(at, at == AT_LENGTH ? 0x80 : 1);
	/* It looks like an alert. */
	change_a_send(0, 2);
}

/* Nothing follows that would make the record complete. */
CASE(length_that_was_raised_breaks_it_too)
{
	open_impatient_pair();
	change_a_send(AT_LENGTH, 0x40);
}

CASE(change_in_a_large_write_stops_it_there)
{
	open_keyed_pair();

	const struct region near = new_region(client, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region far = new_region(server, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	struct relay *relay = relay_join();
	const size_t sound = 2 * TLS_PAYLOAD_MAX - TAGGED_HEADER_SIZE;

	relay->ways[TO_SERVER].change_at = relay->ways[TO_SERVER].size + 3 * TLS_PAYLOAD_MAX;
	write_large(&near, &far);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	relay_stop(relay);
	CHECK(holds(far.bytes, sound, 0) && is_blank(far.bytes + sound, LARGE - sound));
}

/* As when the sender is stopped with its socket full. */
CASE(half_a_record_can_wait)
{
	open_impatient_pair();

	struct relay *relay = relay_join();
	const size_t before = relay->ways[TO_CLIENT].size;

	relay->ways[TO_SERVER].hold_from = relay->ways[TO_SERVER].size + SEND_RECORD / 2;
	OK(post_recv(server, 0));
	OK(post_send(client, 0, 8, 0));
	EVENTUALLY(relay->ways[TO_CLIENT].size > before + TLS_PAYLOAD_MAX);
	nap(2 * SECOND);
	CHECK(relay->ways[TO_CLIENT].size < before + 2 * TLS_PAYLOAD_MAX);
	relay->ways[TO_SERVER].hold_from = NOWHERE;
	expect_received(server, 0, 8);
	expect_done(client, 0, DAT_DTO_SEND, 8);
	exchange(server, client, 1);
	exchange(client, server, 2);
	relay_stop(relay);
}

CASE(stream_that_is_cut_between_messages_is_no_disconnect)
{
	capture_log();
	open_keyed_pair();

	struct relay *relay = relay_join();
	exchange(client, server, 0);
	relay_stop(relay);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	EQUAL(log_lines("ended without a goodbye"), 2);
}

CASE(recording_that_is_played_again_makes_no_request)
{
	uint8_t bytes[TLS_FLIGHT_MAX];

	capture_log();
	open_keyed_pair();

	struct relay *relay = relay_join();
	relay_stop(relay);

	const struct stranger self = call_server();
	put_bytes(&self, relay->ways[TO_SERVER].bytes, relay->ways[TO_SERVER].size);
	do
		CHECK(stirs(&self, WAIT_LIMIT));
	while (read(self.fd, bytes, sizeof(bytes)) > 0);
	expect_quiet(server->cr_evd);
	CHECK(logged("refusing a caller"));
}

/* In the hellos' random numbers, and in the last byte that each end sends before the accept. */
CASE(change_in_the_handshake_makes_no_request)
{
	open_keyed_pair();

	struct relay *relay = relay_start(NOWHERE, TO_SERVER);
	const DAT_CR_HANDLE request = next_request(server).cr_handle;
	const size_t places[][WAYS] = {
		{ 20, 20 }, { relay->ways[TO_SERVER].size - 1, relay->ways[TO_CLIENT].size - 1 }
	};

	OK(dat_cr_reject(request, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
	for (size_t i = 0; i < COUNT(places) * WAYS; i++) {
		check_context("change %zu", i);
		relay_stop(relay);
		OK(dat_ep_reset(client->ep));
		relay = relay_start(places[i / WAYS][i % WAYS], (enum way)(i % WAYS));
		expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		expect_quiet(server->cr_evd);
	}
	relay_stop(relay);
}

/* Its keys change after 65,536 records. A record of another size shows that. */
CASE(long_connection_changes_its_traffic_keys)
{
	const size_t records = 66000;

	open_keyed_pair();

	struct relay *relay = relay_join();
	const size_t start = relay->ways[TO_SERVER].size;
	for (size_t i = 0; i < records; i++) {
		OK(post_write(client, 0, remote_slot(server, 0, 8)));
		expect_done(client, 0, DAT_DTO_RDMA_WRITE, 8);
	}
	exchange(client, server, 1);
	relay_stop(relay);

	const uint8_t *bytes = relay->ways[TO_SERVER].bytes;
	size_t updates = 0;
	for (size_t at = start, length; at < relay->ways[TO_SERVER].size;
	     at += TLS_HEADER_SIZE + length) {
		length = get_16(bytes + at + AT_LENGTH);
		updates += length < TAGGED_HEADER_SIZE + 16;
	}
	EQUAL(updates, 1);
}
