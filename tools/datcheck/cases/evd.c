/* Event dispatchers: queueing, waiting, resizing, merging and overflow. */
#define GROUP "evd"
#include <signal.h>

#include "tools/datcheck/fixture.h"

static DAT_EVENT event;
static DAT_COUNT more;

static DAT_EVD_HANDLE open_software_evd(DAT_COUNT length)
{
	open_adapter(client);
	return new_evd(client, length, DAT_EVD_SOFTWARE_FLAG);
}

static void post_range(DAT_EVD_HANDLE evd, int first, int last)
{
	for (int value = first; value <= last; value++)
		OK(post_software(evd, value));
}

static void expect_range(DAT_EVD_HANDLE evd, int first, int last)
{
	for (int value = first; value <= last; value++)
		expect_software(evd, value);
}

CASE(query_fills_every_field_whatever_the_mask)
{
	DAT_EVD_PARAM param = { 0 };
	DAT_EVD_HANDLE evd;

	open_adapter(client);

	DAT_CNO_HANDLE cno = new_cno(client);

	OK(dat_evd_create(client->ia, 10, cno, DAT_EVD_DTO_FLAG, &evd));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_EVD_QLEN, &param));
	CHECK(param.ia_handle == client->ia && param.cno_handle == cno);
	CHECK(param.evd_qlen >= 10);
	EQUAL(param.evd_flags, DAT_EVD_DTO_FLAG);
	EQUAL(param.evd_state & 0xF, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
}

CASE(empty_and_timed_out_come_without_the_error_class)
{
	open_side(client);

	const DAT_EVD_HANDLE evds[] = { client->recv_evd, client->conn_evd, client->async_evd };

	for (size_t i = 0; i < COUNT(evds); i++) {
		EQUAL(dat_evd_dequeue(evds[i], &event), DAT_QUEUE_EMPTY);
		EQUAL(dat_evd_wait(evds[i], 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
	}
}

CASE(software_events_keep_their_order_and_stop_at_full)
{
	DAT_EVD_HANDLE evd = open_software_evd(5);
	const DAT_COUNT length = query_evd(evd).evd_qlen;

	for (int round = 0; round < 3; round++) {
		post_range(evd, 1, length);
		FAILS(post_software(evd, 0), DAT_QUEUE_FULL);
		OK(dat_evd_dequeue(evd, &event));
		EQUAL((uintptr_t)event.event_data.software_event_data.pointer, 1);
		OK(post_software(evd, length + 1));
		expect_range(evd, 2, length + 1);
		expect_empty(evd);
	}
	expect_empty(client->async_evd);
}

CASE(bad_arguments_are_refused)
{
	DAT_EVD_HANDLE evd = open_software_evd(4), made;
	const DAT_COUNT length = query_evd(evd).evd_qlen;

	FAILS(dat_evd_create(client->ia, -1, NULL, DAT_EVD_DTO_FLAG, &made), DAT_INVALID_PARAMETER);
	FAILS(dat_evd_wait(evd, 0, 0, &event, &more), DAT_INVALID_PARAMETER);
	FAILS(dat_evd_wait(evd, 0, length + 1, &event, &more), DAT_INVALID_PARAMETER);
	FAILS(dat_evd_resize(evd, -1), DAT_INVALID_PARAMETER);
	FAILS(dat_evd_post_se(evd, NULL), DAT_INVALID_PARAMETER);
	event.event_number = DAT_DTO_COMPLETION_EVENT;
	FAILS(dat_evd_post_se(evd, &event), DAT_INVALID_PARAMETER);
	expect_empty(evd);
}

CASE(wait_never_times_out_early)
{
	static const DAT_TIMEOUT timeouts[] = { 1, 50, 999, 1500, 10900 };

	open_side(client);
	for (size_t i = 0; i < 2 * COUNT(timeouts); i++) {
		DAT_EVD_HANDLE evd = i % 2 ? client->recv_evd : client->conn_evd;
		const uint64_t start = now();

		check_context("a timeout of %u us", timeouts[i / 2]);
		EQUAL(DAT_GET_TYPE(dat_evd_wait(evd, timeouts[i / 2], 1, &event, &more)),
		      DAT_TIMEOUT_EXPIRED);
		CHECK(now() - start >= timeouts[i / 2]);
	}
}

CASE(wait_holds_out_for_its_threshold)
{
	DAT_EVD_HANDLE evd = open_software_evd(8);
	struct waiter *waiter = wait_on_evd(evd, 3);

	post_range(evd, 1, 2);
	CHECK(still_waits(waiter));
	OK(post_software(evd, 3));
	OK(wait_result(waiter));
	EQUAL((uintptr_t)waiter->event.event_data.software_event_data.pointer, 1);
	EQUAL(waiter->more, 2);

	GIVES(dat_evd_wait(evd, MILLISECOND, 3, &event, &more), DAT_TIMEOUT_EXPIRED);
	EQUAL(more, 2);
	expect_range(evd, 2, 3);
}

CASE(threshold_counts_completions)
{
	connect_pair();
	post_recvs(server, 3);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 3);

	post_sends(client, 2);
	expect_sends(client, 2);
	CHECK(still_waits(waiter));
	OK(post_send(client, 2, SMALL, 0));
	OK(wait_result(waiter));
	check_completion(waiter->event, 0, DAT_DTO_SUCCESS);
	EQUAL(waiter->more, 2);
}

static atomic_bool trickle_over;

static void *trickle(void *unused)
{
	for (size_t n = 0; n < QUEUE_LENGTH - 1 && !trickle_over; n++) {
		OK(post_recv(server, n));
		OK(post_send(client, n, SMALL, 0));
		expect_done(client, n, DAT_DTO_SEND, SMALL);
		nap(MOMENT);
	}
	trickle_over = true;
	return unused;
}

CASE(timeout_does_not_restart_with_each_event)
{
	connect_pair();

	const pthread_t thread = start_thread(trickle, NULL);

	GIVES(dat_evd_wait(server->recv_evd, 4 * MOMENT, QUEUE_LENGTH, &event, &more),
	      DAT_TIMEOUT_EXPIRED);
	CHECK(!atomic_exchange(&trickle_over, true));
	join_thread(thread);
}

static void do_nothing(int signal)
{
	(void)signal;
}

CASE(signal_does_not_end_a_wait)
{
	const struct sigaction interrupting = { .sa_handler = do_nothing };

	connect_pair();
	EQUAL(sigaction(SIGUSR1, &interrupting, NULL), 0);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	for (int i = 0; i < 2; i++) {
		EQUAL(pthread_kill(waiter->thread, SIGUSR1), 0);
		CHECK(still_waits(waiter));
	}
	post_recvs(server, 1);
	post_sends(client, 1);
	OK(wait_result(waiter));
}

CASE(waiter_has_the_evd_to_itself)
{
	DAT_EVD_HANDLE evd = open_software_evd(4);
	struct waiter *waiter = wait_on_evd(evd, 1);

	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
	FAILS(dat_evd_dequeue(evd, &event), DAT_INVALID_STATE);
	OK(post_software(evd, 1));
	OK(wait_result(waiter));
	expect_empty(evd);
}

CASE(unwaitable_ends_and_refuses_waits)
{
	open_adapter(client);

	DAT_EVD_HANDLE evd = new_evd(client, 4, DAT_EVD_SOFTWARE_FLAG);
	struct waiter *waiter = wait_on_evd(evd, 1);

	OK(dat_evd_set_unwaitable(evd));
	FAILS(wait_result(waiter), DAT_INVALID_STATE);
	CHECK(query_evd(evd).evd_state & DAT_EVD_STATE_UNWAITABLE);
	post_range(evd, 1, 2);
	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
	OK(dat_evd_dequeue(evd, &event));
	OK(dat_evd_clear_unwaitable(evd));
	expect_software(evd, 2);
}

CASE(unwaitable_ends_a_wait_for_completions)
{
	connect_pair();

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	CHECK(still_waits(waiter));
	OK(dat_evd_set_unwaitable(server->recv_evd));
	FAILS(wait_result(waiter), DAT_INVALID_STATE);
}

CASE(free_aborts_a_wait)
{
	DAT_EVD_HANDLE evd = open_software_evd(4);
	struct waiter *waiter = wait_on_evd(evd, 1);

	OK(dat_evd_free(evd));
	FAILS(wait_result(waiter), DAT_ABORT);
}

CASE(close_aborts_every_wait)
{
	connect_pair();

	struct waiter *const waiters[] = {
		wait_on_evd(server->recv_evd, 1),
		wait_on_evd(server->cr_evd, 1),
		wait_on_evd(server->async_evd, 1),
	};

	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	for (size_t i = 0; i < COUNT(waiters); i++)
		FAILS(wait_result(waiters[i]), DAT_ABORT);
}

CASE(cancelled_waiter_leaves_no_trace)
{
	open_pair();
	cancel_waiter(wait_on_evd(server->cr_evd, 1));
	join(client, server);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	CHECK(still_waits(waiter));
	cancel_waiter(waiter);
	exchange(client, server, 0);
	OK(dat_psp_free(server->psp));
	OK(dat_evd_free(server->cr_evd));
}

CASE(resize_keeps_events_in_order)
{
	DAT_EVD_HANDLE evd = open_software_evd(4);

	/* So that the events wrap around the end of a ring. */
	post_range(evd, 1, 3);
	expect_range(evd, 1, 3);
	post_range(evd, 1, 4);
	FAILS(dat_evd_resize(evd, 3), DAT_INVALID_STATE);
	OK(dat_evd_resize(evd, 100));
	CHECK(query_evd(evd).evd_qlen >= 100);
	post_range(evd, 5, 100);
	expect_range(evd, 1, 90);
	OK(dat_evd_resize(evd, 10));
	expect_range(evd, 91, 100);
	expect_empty(evd);
}

CASE(resize_under_traffic_loses_nothing)
{
	connect_pair();
	for (int round = 0; round < 10; round++) {
		check_context("round %d", round);
		post_recvs(server, 8);
		post_sends(client, 8);
		OK(dat_evd_resize(server->recv_evd, round % 2 ? 16 : 200 + round));
		OK(dat_evd_resize(client->request_evd, round % 2 ? 300 + round : 16));
		expect_recvs(server, 8);
		expect_sends(client, 8);
	}
}

CASE_IF(one_evd_takes_every_stream, HAS_MERGING)
{
	open_side(client);
	open_side(server);

	DAT_EVD_HANDLE evd = new_evd(server, QUEUE_LENGTH,
				     DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG |
					     DAT_EVD_CONNECTION_FLAG | DAT_EVD_RMR_BIND_FLAG);

	server->cr_evd = server->conn_evd = server->recv_evd = server->request_evd = evd;
	renew_ep(server, usual_attributes());
	listen_on(server);
	join(client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
	OK(post_software(evd, 7));
	expect_software(evd, 7);
	part(client, server);
}

CASE(short_evd_loses_no_completion)
{
	open_pair();
	server->recv_evd = new_evd(server, 1, DAT_EVD_DTO_FLAG);
	client->request_evd = new_evd(client, 1, DAT_EVD_DTO_FLAG);
	renew_ep(server, usual_attributes());
	renew_ep(client, usual_attributes());
	join(client, server);
	post_recvs(server, 8);
	post_sends(client, 8);
	EVENTUALLY(slot_holds(server, 7, SMALL));
	expect_recvs(server, 8);
	expect_sends(client, 8);
}

static void overflow_with_rejects(void)
{
	const DAT_COUNT count = query_evd(client->conn_evd).evd_qlen + 2;
	struct side *sides = allocate((size_t)count * sizeof(*sides));

	for (DAT_COUNT i = 0; i < count; i++) {
		sides[i] = sibling(client);
		OK(dat_cr_reject(request_from(&sides[i], server), 0, NULL));
		EVENTUALLY(state_of(&sides[i]) == DAT_EP_STATE_DISCONNECTED);
	}
	EQUAL(expect_async(client, DAT_ASYNC_ERROR_EVD_OVERFLOW, client->conn_evd),
	      DAT_EVD_OVERFLOW_ERROR);
	expect_empty(client->async_evd);
	for (DAT_COUNT i = 0; i < count; i++)
		expect_connection(&sides[i], DAT_CONNECTION_EVENT_PEER_REJECTED);
	expect_empty(client->conn_evd);
}

CASE(overflow_keeps_the_events_and_is_reported_once_each_time)
{
	open_pair();
	client->conn_evd = new_evd(client, 1, DAT_EVD_CONNECTION_FLAG);
	overflow_with_rejects();
	overflow_with_rejects();
}
