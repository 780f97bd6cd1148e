/* How a connection ends, and what becomes of the transfers that are under way. */
#define GROUP "disconnect"
#include "tools/datcheck/fixture.h"

#define ROUNDS 20

CASE(either_side_can_end_it_either_way)
{
	open_pair();
	for (int way = 0; way < 4; way++) {
		check_context("way %d", way);
		rejoin(client, server);
		post_recvs(client, 3);
		post_recvs(server, 2);
		OK(dat_ep_disconnect(way % 2 ? server->ep : client->ep,
				     way / 2 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_flushed(client->recv_evd, 3);
		expect_flushed(server->recv_evd, 2);
	}
}

CASE(second_disconnect_does_nothing)
{
	connect_pair();
	FAILS(dat_ep_disconnect(client->ep, 77), DAT_INVALID_PARAMETER);
	part(client, server);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_quiet(client->conn_evd);
	expect_empty(server->conn_evd);
}

CASE(crossing_disconnects_give_one_event_each)
{
	open_pair();
	for (int round = 0; round < ROUNDS; round++) {
		check_context("round %d", round);
		rejoin(client, server);
		OK(dat_ep_disconnect(client->ep, round % 2));
		OK(dat_ep_disconnect(server->ep, round / 2 % 2));
		expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	}
	expect_quiet(client->conn_evd);
	expect_empty(server->conn_evd);
}

CASE(free_tells_the_peer_and_nobody_else)
{
	connect_pair();
	post_recvs(client, 2);
	post_recvs(server, 2);
	OK(dat_ep_free(client->ep));
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_flushed(server->recv_evd, 2);
	expect_quiet(client->conn_evd);
	expect_empty(client->recv_evd);
}

CASE(posts_afterwards_are_flushed_at_once)
{
	connect_pair();
	part(client, server);
	OK(post_send(client, 0, SMALL, 0));
	OK(post_write(client, 1, remote_slot(server, 1, SMALL)));
	OK(post_send(client, 2, SMALL, has(HAS_SUPPRESS) ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
	expect_flushed(client->request_evd, 3);
	post_recvs(server, 2);
	expect_flushed(server->recv_evd, 2);
	CHECK(is_blank(server->memory.bytes, server->memory.size));
}

CASE_IF(event_comes_after_every_completion, HAS_MERGING)
{
	open_pair();
	server->conn_evd = server->recv_evd =
		new_evd(server, QUEUE_LENGTH, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
	renew_ep(server, usual_attributes());
	join(client, server);
	post_recvs(server, 6);
	post_sends(client, 4);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_recvs(server, 4);
	expect_completion(server->recv_evd, 4, DAT_DTO_ERR_FLUSHED);
	expect_completion(server->recv_evd, 5, DAT_DTO_ERR_FLUSHED);
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(graceful_lets_a_large_write_finish)
{
	const size_t size = adapter->max_rdma < (1U << 20) ? adapter->max_rdma : 1U << 20;

	connect_pair();

	const struct region source = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET target = remote_part(&sink, 0, size);
	DAT_LMR_TRIPLET segment = local_part(&source, 0, size);

	fill(source.bytes, size, 0);
	OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, 0));
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	CHECK(holds(sink.bytes, size, 0));
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, size);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void start_draining(void)
{
	connect_pair();
	post_sends(client, 3);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_quiet(client->conn_evd);
	EQUAL(state_of(client), DAT_EP_STATE_DISCONNECT_PENDING);
}

CASE_IF(graceful_waits_for_requests_and_refuses_new_ones, HAS_HELD_SENDS)
{
	start_draining();
	FAILS(post_send(client, 3, SMALL, 0), DAT_INVALID_STATE);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	post_recvs(server, 3);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_sends(client, 3);
	expect_recvs(server, 3);
}

CASE_IF(abrupt_cuts_a_graceful_one_short, HAS_HELD_SENDS)
{
	start_draining();
	part(client, server);
	expect_flushed(client->request_evd, 3);
	expect_quiet(client->conn_evd);
}

CASE_IF(peer_can_cut_a_graceful_one_short, HAS_HELD_SENDS)
{
	start_draining();
	part(server, client);
	expect_flushed(client->request_evd, 3);
}

CASE(request_that_the_target_saw_succeeds)
{
	int stalls = 0;

	open_pair();
	for (size_t n = 0; n < ROUNDS; n++) {
		check_context("round %zu", n);
		rejoin(client, server);
		OK(post_recv(server, n));
		if (n % 2)
			OK(post_send(client, n, SMALL, 0));
		else
			OK(post_write(client, n, remote_slot(server, n, SMALL)));
		EVENTUALLY(slot_holds(server, n, SMALL));

		const uint64_t start = now();

		part(server, client);

		const DAT_EVENT event = next_event(client->request_evd);

		/* A device's acknowledgement is waited for only so long, which one stall can use
		 * up. */
		if (event.event_data.dto_completion_event_data.status == DAT_DTO_ERR_FLUSHED &&
		    now() - start >= 100 * MILLISECOND)
			CHECK(++stalls == 1);
		else
			EQUAL(check_completion(event, n, DAT_DTO_SUCCESS).transfered_length, SMALL);
		expect_completion(server->recv_evd, n,
				  n % 2 ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
	}
}

/* How many of the next completions succeed; the rest must be flushed. */
static size_t count_successes(DAT_EVD_HANDLE evd, size_t count)
{
	size_t successes = 0;

	for (size_t n = 0; n < count; n++) {
		const DAT_EVENT event = next_event(evd);

		if (successes == n && !event.event_data.dto_completion_event_data.status)
			successes++;
		check_completion(event, n, n < successes ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
	}
	expect_empty(evd);
	return successes;
}

CASE(request_that_succeeded_arrives_despite_an_abrupt_end)
{
	open_pair();
	for (int round = 0; round < ROUNDS; round++) {
		check_context("round %d", round);
		rejoin(client, server);
		post_recvs(server, 8);
		post_sends(client, 8);
		nap(round * round);
		part(client, server);

		const size_t sent = count_successes(client->request_evd, 8);
		const size_t received = count_successes(server->recv_evd, 8);

		CHECK(received >= sent);
		for (size_t n = 0; n < received; n++)
			CHECK(slot_holds(server, n, SMALL));
	}
}
