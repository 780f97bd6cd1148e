/* Peers in another process that exit, die or freeze, or that write while memory is taken away. */
#define GROUP "peer"
#include <stdlib.h>
#include <sys/param.h>

#include "tools/datcheck/fixture.h"

/* Added to a promised time, for a machine that is loaded or emulated. */
#define LEEWAY (5 * SECOND)

#define STREAM_DEPTH 4

static size_t stream_size(void)
{
	return MIN(adapter->max_rdma, 256 * 1024);
}

static void kill_and_expect_loss(void)
{
	post_recvs(client, 2);
	kill_peer();

	const uint64_t start = now();

	expect_loss(client);
	expect_flushed(client->recv_evd, 2);
	CHECK(now() - start < adapter->dead_peer_time + LEEWAY);
	expect_quiet(client->conn_evd);
}

CASE_IF(killed_while_idle_ends_the_connection, HAS_DEATH_NOTICE)
{
	connect_to_peer(NULL);
	kill_and_expect_loss();
}

static void fork_and_carry_on(void)
{
	leave_child();
	meet();
}

CASE_IF(killed_is_noticed_although_its_child_lives, HAS_DEATH_NOTICE)
{
	connect_to_peer(fork_and_carry_on);
	meet();
	kill_and_expect_loss();
}

CASE(killed_leaves_its_qualifier_free_although_its_child_lives)
{
	DAT_PSP_HANDLE psp;

	start_peer(fork_and_carry_on);
	meet();
	kill_peer();
	EVENTUALLY(dat_psp_create(client->ia, server->contact.qual, client->cr_evd,
				  DAT_PSP_CONSUMER_FLAG, &psp) == DAT_SUCCESS);
}

static void exit_with_everything_open(void)
{
	post_recvs(server, 2);
	meet();
	exit(0);
}

CASE_IF(exit_with_everything_open_ends_the_connection, HAS_DEATH_NOTICE)
{
	connect_to_peer(exit_with_everything_open);
	meet();
	expect_loss(client);
}

/* Keeps writes in flight until one fails; calls `midway` once. All must complete, in order. */
static void stream_until_broken(const struct side *side, void (*midway)(void))
{
	const struct region source = new_region(side, stream_size(), DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET segment = local_part(&source, 0, source.size);
	size_t posted = 0, completed = 0;
	DAT_RMR_TRIPLET target;
	bool failed = false;

	fill(source.bytes, source.size, 0);
	hear(&target, sizeof(target));
	while (!failed || completed < posted) {
		while (!failed && posted < completed + STREAM_DEPTH)
			OK(dat_ep_post_rdma_write(side->ep, 1, &segment, cookie(posted++), &target,
						  0));
		if (completed == 8 && midway)
			midway();

		const DAT_DTO_COMPLETION_EVENT_DATA done =
			next_event(side->request_evd).event_data.dto_completion_event_data;

		EQUAL(done.user_cookie.as_64, cookie(completed++).as_64);
		CHECK(!failed || done.status == DAT_DTO_ERR_FLUSHED);
		failed = done.status != DAT_DTO_SUCCESS;
	}
	expect_loss(side);
	expect_empty(side->request_evd);
}

static struct region offer_sink(const struct side *side)
{
	const struct region sink = new_region(side, stream_size(), DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET target = remote_part(&sink, 0, sink.size);

	tell(&target, sizeof(target));
	return sink;
}

static void be_a_sink(void)
{
	offer_sink(server);
}

CASE(killed_in_mid_stream_completes_every_write)
{
	connect_to_peer(be_a_sink);
	stream_until_broken(client, kill_peer);
}

CASE_IF(killed_completes_the_sends_that_waited_for_it, HAS_HELD_SENDS | HAS_DEATH_NOTICE)
{
	connect_to_peer(NULL);
	post_sends(client, 3);
	kill_and_expect_loss();
	for (size_t n = 0; n < 3; n++)
		CHECK(next_event(client->request_evd).event_data.dto_completion_event_data.status);
	expect_empty(client->request_evd);
}

CASE(frozen_cannot_delay_an_abrupt_disconnect)
{
	connect_to_peer(NULL);
	post_recvs(client, 2);
	freeze_peer();

	const uint64_t start = now();

	OK(post_write(client, 0, remote_slot(server, 0, SLOT)));
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_flushed(client->recv_evd, 2);
	expect_event(client->request_evd, DAT_DTO_COMPLETION_EVENT);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	CHECK(now() - start < SECOND + LEEWAY);
}

static void offer_a_slot(void)
{
	fill_slot(server, 0, SMALL);
	meet();
}

CASE_IF(late_answer_to_a_read_spares_a_freed_region, HAS_READ)
{
	connect_to_peer(offer_a_slot);
	meet();
	freeze_peer();
	OK(post_read(client, 0, remote_slot(server, 0, SMALL)));
	OK(dat_lmr_free(client->memory.lmr));
	blank(slot(client, 0), SLOT);
	thaw_peer();
	expect_event(client->request_evd, DAT_DTO_COMPLETION_EVENT);
	CHECK(is_blank(slot(client, 0), SLOT));
}

static void stream_to_the_client(void)
{
	post_recvs(server, 1);
	meet();
	expect_recvs(server, 1);
	stream_until_broken(server, NULL);
}

/* The peer writes to the client without end; returns once that is under way. */
static struct region receive_stream(void)
{
	connect_to_peer(stream_to_the_client);
	meet();
	post_sends(client, 1);

	const struct region sink = offer_sink(client);

	EVENTUALLY(!is_blank(sink.bytes + sink.size - 1, 1));
	return sink;
}

static void expect_left_alone(const struct region *sink)
{
	blank(sink->bytes, sink->size);
	nap(MOMENT);
	CHECK(is_blank(sink->bytes, sink->size));
}

CASE(writes_stop_when_the_region_is_freed)
{
	const struct region sink = receive_stream();

	OK(dat_lmr_free(sink.lmr));
	expect_left_alone(&sink);
	expect_break(client);
}

CASE(writes_stop_when_the_endpoint_is_freed)
{
	const struct region sink = receive_stream();

	OK(dat_ep_free(client->ep));
	expect_left_alone(&sink);
}

CASE(writes_stop_when_the_connection_has_ended)
{
	const struct region sink = receive_stream();

	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_left_alone(&sink);
}

CASE_IF(killed_in_mid_write_does_not_hold_the_region, HAS_DEATH_NOTICE)
{
	const struct region sink = receive_stream();

	freeze_peer();
	kill_peer();
	OK(dat_lmr_free(sink.lmr));
	expect_loss(client);
}
