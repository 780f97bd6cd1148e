/* Sends and receives: order, segments, queues and completion flags. */
#define GROUP "send"
#include "tools/datcheck/fixture.h"

CASE(completions_name_their_operation)
{
	connect_pair();
	post_recvs(server, 1);
	post_sends(client, 1);
	OK(post_write(client, 1, remote_slot(server, 1, SMALL)));
	EQUAL(expect_completion(server->recv_evd, 0, DAT_DTO_SUCCESS).operation, DAT_DTO_RECEIVE);
	EQUAL(expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS).operation, DAT_DTO_SEND);
	EQUAL(expect_completion(client->request_evd, 1, DAT_DTO_SUCCESS).operation,
	      DAT_DTO_RDMA_WRITE);
}

CASE(passive_side_can_send_first)
{
	open_pair();
	post_recvs(client, 1);
	OK(dat_cr_accept(request_from(client, server), server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	/* SoftiWARP's caller fails if it finds data behind the answer. */
	if (!has(HAS_CONFIRMED_ACCEPT))
		expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	post_sends(server, 1);
	expect_recvs(client, 1);
	expect_sends(server, 1);
}

CASE(stream_at_full_depth_keeps_its_order)
{
	const size_t depth = (size_t)adapter->depth, total = 2000;

	connect_pair();
	for (size_t n = 0; n < total + depth; n++) {
		if (n >= depth) {
			expect_received(server, n - depth, (n - depth) * 7 % SLOT);
			expect_done(client, n - depth, DAT_DTO_SEND, (n - depth) * 7 % SLOT);
		}
		if (n < total) {
			OK(post_recv(server, n));
			OK(post_send(client, n, n * 7 % SLOT, 0));
		}
	}
}

CASE(message_can_have_no_segments)
{
	connect_pair();
	OK(dat_ep_post_recv(server->ep, 0, NULL, cookie(0), 0));
	OK(post_recv(server, 1));
	for (size_t n = 0; n < 2; n++) {
		OK(dat_ep_post_send(client->ep, 0, NULL, cookie(n), 0));
		expect_received(server, n, 0);
		expect_done(client, n, DAT_DTO_SEND, 0);
	}
}

CASE(empty_segments_are_not_checked)
{
	const DAT_COUNT count = adapter->segments;
	DAT_LMR_TRIPLET from[MAX_SEGMENTS] = { 0 }, to[MAX_SEGMENTS] = { 0 };

	connect_pair();
	OK(dat_ep_post_recv(server->ep, 1, to, cookie(1), 0));
	OK(dat_ep_post_send(client->ep, 1, from, cookie(1), 0));
	expect_received(server, 1, 0);
	fill_slot(client, 0, SMALL);
	from[count / 2] = local_slot(client, 0, SMALL);
	to[count - 1] = local_slot(server, 0, SLOT);
	OK(dat_ep_post_recv(server->ep, count, to, cookie(0), 0));
	OK(dat_ep_post_send(client->ep, count, from, cookie(0), 0));
	expect_received(server, 0, SMALL);
}

CASE_IF(waits_for_a_receive, HAS_SEND_WAITS)
{
	connect_pair();
	post_sends(client, 3);
	expect_quiet(server->recv_evd);
	post_recvs(server, 3);
	/* No call on the target may be needed to get them going again. */
	EVENTUALLY(slot_holds(server, 2, SMALL));
	expect_recvs(server, 3);
	expect_sends(client, 3);
}

CASE_IF(that_waits_does_not_hold_up_the_other_direction, HAS_SEND_WAITS)
{
	connect_pair();
	exchange(client, server, 3);
	post_sends(client, 1);
	exchange(server, client, 1);
	write_lands(server, client, 2, remote_slot(client, 2, SMALL));
	post_recvs(server, 1);
	expect_recvs(server, 1);
}

CASE(too_long_for_the_receive_breaks_the_connection)
{
	connect_pair();

	DAT_LMR_TRIPLET segment = local_slot(server, 0, SMALL - 1);

	OK(dat_ep_post_recv(server->ep, 1, &segment, cookie(0), 0));
	OK(post_recv(server, 1));
	post_sends(client, 1);
	expect_completion(server->recv_evd, 0, DAT_DTO_ERR_LOCAL_LENGTH);
	expect_completion(server->recv_evd, 1, DAT_DTO_ERR_FLUSHED);
	expect_refusal(client, server, 0, DAT_DTO_ERR_REMOTE_RESPONDER);
	CHECK(is_blank(slot(server, 0) + SMALL - 1, SLOT));
}

CASE(full_receive_queue_refuses_and_recovers)
{
	connect_pair();

	const DAT_COUNT depth = query_ep(server).ep_attr.max_recv_dtos;

	post_recvs(server, depth);
	FAILS(post_recv(server, depth), DAT_INSUFFICIENT_RESOURCES);
	post_sends(client, 1);
	expect_recvs(server, 1);
	OK(post_recv(server, depth));
	FAILS(post_recv(server, depth + 1), DAT_INSUFFICIENT_RESOURCES);
	part(client, server);
	for (DAT_COUNT n = 1; n <= depth; n++)
		expect_completion(server->recv_evd, n, DAT_DTO_ERR_FLUSHED);
	expect_empty(server->recv_evd);
}

CASE_IF(failed_posts_leave_the_request_queue_as_it_was, HAS_HELD_SENDS)
{
	DAT_EP_ATTR attributes = usual_attributes();

	open_pair();
	attributes.max_request_dtos = 4;
	renew_ep(client, attributes);
	join(client, server);

	const DAT_COUNT depth = query_ep(client).ep_attr.max_request_dtos;
	DAT_LMR_TRIPLET outside = local_part(&client->memory, client->memory.size, 1);

	for (DAT_COUNT n = 0; n < depth; n++) {
		FAILS(dat_ep_post_send(client->ep, 1, &outside, cookie(n), 0),
		      DAT_INVALID_PARAMETER);
		OK(post_send(client, n, SMALL, 0));
	}
	for (int again = 0; again < 2; again++)
		FAILS(post_send(client, depth, SMALL, 0), DAT_INSUFFICIENT_RESOURCES);
	post_recvs(server, depth);
	expect_recvs(server, depth);
	expect_sends(client, depth);
	exchange(client, server, 0);
}

CASE_IF(suppressed_successes_give_no_event_and_free_their_places, HAS_SUPPRESS)
{
	connect_pair();
	for (size_t n = 0; n < 10 * (size_t)adapter->depth; n++) {
		OK(post_recv(server, n));
		OK(post_send(client, n, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
		expect_received(server, n, SMALL);
	}
	exchange(client, server, 0);
	part(server, client);
	expect_empty(client->request_evd);
}

CASE_IF(suppressed_failures_give_an_event, HAS_SUPPRESS | HAS_HELD_SENDS)
{
	connect_pair();
	for (size_t n = 0; n < 3; n++)
		OK(post_send(client, n, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	part(client, server);
	expect_flushed(client->request_evd, 3);
}

static void connect_with_flags(DAT_COMPLETION_FLAGS client_requests,
			       DAT_COMPLETION_FLAGS server_recvs)
{
	DAT_EP_ATTR active = usual_attributes(), passive = usual_attributes();

	open_pair();
	active.request_completion_flags = client_requests;
	passive.recv_completion_flags = server_recvs;
	renew_ep(client, active);
	renew_ep(server, passive);
	join(client, server);
	post_recvs(server, 3);
}

/* Of two sends only the second wakes a waiter on the EVD, which then gets the first. */
static void expect_second_to_wake(DAT_EVD_HANDLE evd, DAT_COMPLETION_FLAGS first,
				  DAT_COMPLETION_FLAGS second)
{
	DAT_EVENT event;
	DAT_COUNT more;

	FAILS(dat_evd_wait(evd, 0, 2, &event, &more), DAT_INVALID_STATE);

	struct waiter *waiter = wait_on_evd(evd, 1);

	OK(post_send(client, 0, SMALL, first));
	EVENTUALLY(slot_holds(server, 0, SMALL));
	CHECK(still_waits(waiter));
	OK(post_send(client, 1, SMALL, second));
	OK(wait_result(waiter));
	check_completion(waiter->event, 0, DAT_DTO_SUCCESS);
	expect_completion(evd, 1, DAT_DTO_SUCCESS);
}

CASE_IF(unsignalled_is_queued_without_waking, HAS_UNSIGNALLED)
{
	connect_with_flags(DAT_COMPLETION_UNSIGNALLED_FLAG, 0);
	expect_second_to_wake(client->request_evd, DAT_COMPLETION_UNSIGNALLED_FLAG, 0);
}

CASE_IF(unsignalled_is_ignored_unless_the_queue_allows_it, HAS_UNSIGNALLED)
{
	connect_with_flags(0, 0);

	struct waiter *waiter = wait_on_evd(client->request_evd, 1);

	OK(post_send(client, 0, SMALL, DAT_COMPLETION_UNSIGNALLED_FLAG));
	OK(wait_result(waiter));
}

CASE_IF(only_a_solicited_send_wakes_a_solicited_wait, HAS_SOLICITED)
{
	connect_with_flags(0, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	expect_second_to_wake(server->recv_evd, 0, DAT_COMPLETION_SOLICITED_WAIT_FLAG);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	part(client, server);
	OK(wait_result(waiter));
	check_completion(waiter->event, 2, DAT_DTO_ERR_FLUSHED);
}

CASE_IF(unsolicited_receive_is_found_but_triggers_no_cno, HAS_SOLICITED)
{
	DAT_EVD_HANDLE evd;
	DAT_EVENT event;
	DAT_COUNT more;

	connect_with_flags(0, DAT_COMPLETION_SOLICITED_WAIT_FLAG);

	DAT_CNO_HANDLE cno = new_cno(server);

	OK(dat_evd_modify_cno(server->recv_evd, cno));
	post_sends(client, 1);
	EVENTUALLY(slot_holds(server, 0, SMALL));
	GIVES(dat_cno_wait(cno, MOMENT, &evd), DAT_QUEUE_EMPTY);
	EVENTUALLY(dat_evd_wait(server->recv_evd, MILLISECOND, 1, &event, &more) == DAT_SUCCESS);
	check_completion(event, 0, DAT_DTO_SUCCESS);
}

CASE_IF(any_send_wakes_a_wait_once_an_ordinary_endpoint_shares_its_evd, HAS_SOLICITED)
{
	connect_with_flags(0, DAT_COMPLETION_SOLICITED_WAIT_FLAG);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	nap(MOMENT);

	const struct side active = sibling(client), passive = sibling(server);

	join(&active, &passive);
	OK(post_recv(&passive, 3));
	OK(post_send(&active, 3, SMALL, 0));
	OK(wait_result(waiter));
	check_completion(waiter->event, 3, DAT_DTO_SUCCESS);
}
