/* Notification objects: waiting on several EVDs, descriptors and proxy agents. */
#define GROUP "cno"
#include <fcntl.h>
#include <poll.h>

#include "tools/datcheck/fixture.h"

static DAT_CNO_HANDLE cno;
static DAT_EVD_HANDLE first, second;

static void attach_two_evds(void)
{
	OK(dat_evd_create(server->ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &first));
	OK(dat_evd_create(server->ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &second));
}

static void open_cno(void)
{
	open_adapter(server);
	cno = new_cno(server);
	attach_two_evds();
}

static DAT_EVD_HANDLE await_trigger(void)
{
	const uint64_t start = now();
	DAT_EVD_HANDLE evd;

	OK(dat_cno_wait(cno, WAIT_LIMIT, &evd));
	CHECK(now() - start < WAIT_LIMIT);
	return evd;
}

static bool is_triggered(void)
{
	DAT_EVD_HANDLE evd;

	return DAT_GET_TYPE(dat_cno_wait(cno, MILLISECOND, &evd)) != DAT_QUEUE_EMPTY;
}

static DAT_CNO_PARAM query_cno(void)
{
	DAT_CNO_PARAM param;

	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	CHECK(param.ia_handle == server->ia);
	return param;
}

CASE(timeout_gives_queue_empty_and_no_evd)
{
	open_cno();

	DAT_EVD_HANDLE evd = first;
	const uint64_t start = now();

	GIVES(dat_cno_wait(cno, 2500, &evd), DAT_QUEUE_EMPTY);
	CHECK(now() - start >= 2500);
	CHECK(evd == DAT_HANDLE_NULL);
	EQUAL(query_cno().proxy_type, DAT_PROXY_TYPE_NONE);
}

CASE(stays_triggered_until_the_evd_is_empty)
{
	open_cno();
	OK(post_software(second, 1));
	OK(post_software(second, 2));
	for (int value = 1; value <= 2; value++) {
		CHECK(await_trigger() == second);
		CHECK(await_trigger() == second);
		expect_software(second, value);
	}
	CHECK(!is_triggered());
}

CASE(evds_take_turns)
{
	open_cno();
	OK(post_software(first, 1));
	OK(post_software(second, 2));

	DAT_EVD_HANDLE previous = await_trigger();

	for (int i = 0; i < 4; i++) {
		DAT_EVD_HANDLE evd = await_trigger();

		CHECK(evd == (previous == first ? second : first));
		previous = evd;
	}
}

CASE(trigger_names_the_evd_without_waiting)
{
	DAT_EVD_HANDLE evd;

	open_cno();
	OK(post_software(second, 1));
	OK(dat_cno_trigger(cno, &evd));
	CHECK(evd == second);
	expect_software(second, 1);
	GIVES(dat_cno_trigger(cno, &evd), DAT_QUEUE_EMPTY);
	CHECK(evd == DAT_HANDLE_NULL);
}

CASE(event_wakes_every_blocked_thread)
{
	open_cno();

	struct waiter *const waiters[] = { wait_on_cno(cno), wait_on_cno(cno) };

	OK(post_software(first, 1));
	for (size_t i = 0; i < COUNT(waiters); i++) {
		OK(wait_result(waiters[i]));
		CHECK(waiters[i]->evd == first);
	}
}

CASE(disabled_evd_does_not_trigger)
{
	open_cno();
	OK(dat_evd_disable(first));
	CHECK(query_evd(first).evd_state & DAT_EVD_STATE_DISABLED);
	OK(post_software(first, 1));
	OK(post_software(first, 2));
	CHECK(!is_triggered());
	expect_software(first, 1);
	OK(dat_evd_enable(first));
	CHECK(await_trigger() == first);
}

CASE(waiter_on_the_evd_comes_first)
{
	open_cno();

	struct waiter *waiter = wait_on_evd(first, 2);

	OK(post_software(first, 1));
	CHECK(!is_triggered());
	OK(post_software(first, 2));
	OK(wait_result(waiter));
	CHECK(await_trigger() == first);
}

CASE(evd_can_move_to_another_cno)
{
	open_cno();
	OK(post_software(first, 1));
	OK(dat_evd_modify_cno(first, DAT_HANDLE_NULL));
	CHECK(!is_triggered());
	cno = new_cno(server);
	OK(dat_evd_modify_cno(first, cno));
	CHECK(query_evd(first).cno_handle == cno);
	CHECK(await_trigger() == first);
}

CASE(every_completion_triggers)
{
	connect_pair();
	cno = new_cno(server);
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	for (size_t n = 0; n < 50; n++) {
		struct waiter *waiter = n == 25 ? wait_on_cno(cno) : NULL;

		OK(post_recv(server, n));
		OK(post_send(client, n, SMALL, 0));
		if (waiter)
			OK(wait_result(waiter));
		CHECK(await_trigger() == server->recv_evd);
		expect_received(server, n, SMALL);
		expect_done(client, n, DAT_DTO_SEND, SMALL);
	}
	CHECK(!is_triggered());
}

CASE(evd_that_has_been_idle_among_many_still_triggers)
{
	DAT_EVD_HANDLE evd;

	connect_pair();
	cno = new_cno(server);
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	for (size_t n = 0; n < 4; n++) {
		for (int i = 0; i < 20; i++)
			attach_two_evds();
		CHECK(!is_triggered());
		OK(post_recv(server, n));
		OK(post_send(client, n, SMALL, 0));
		if (n % 2)
			EVENTUALLY(dat_cno_trigger(cno, &evd) == DAT_SUCCESS);
		CHECK(await_trigger() == server->recv_evd);
		expect_received(server, n, SMALL);
	}
}

CASE(cancelled_waiter_leaves_no_trace)
{
	open_cno();
	cancel_waiter(wait_on_cno(cno));
	OK(post_software(first, 1));
	CHECK(await_trigger() == first);
	OK(dat_evd_free(first));
	OK(dat_evd_free(second));
	OK(dat_cno_free(cno));
}

CASE(close_ends_a_wait)
{
	open_cno();

	struct waiter *waiter = wait_on_cno(cno);

	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	/* DAT lets the wait succeed with no EVD; a thread that came late finds no CNO. */
	CHECK(wait_result(waiter) != DAT_SUCCESS || waiter->evd == DAT_HANDLE_NULL);
}

static bool readable(DAT_FD fd, DAT_TIMEOUT timeout)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return poll(&watch, 1, (int)(timeout / MILLISECOND)) == 1 && watch.revents == POLLIN;
}

CASE(descriptor_is_readable_while_triggered)
{
	DAT_FD fd;

	open_adapter(server);
	OK(dat_cno_fd_create(server->ia, &fd, &cno));
	EQUAL(query_cno().proxy_type, DAT_PROXY_TYPE_FD);
	EQUAL(query_cno().proxy.fd, fd);
	attach_two_evds();
	CHECK(!readable(fd, 0));
	OK(post_software(first, 1));
	OK(post_software(second, 2));
	CHECK(readable(fd, WAIT_LIMIT));
	expect_software(first, 1);
	CHECK(readable(fd, WAIT_LIMIT));
	expect_software(second, 2);
	CHECK(!readable(fd, 0));

	OK(dat_evd_free(first));
	OK(dat_evd_free(second));
	OK(dat_cno_free(cno));
	EQUAL(fcntl(fd, F_GETFD), -1);
}

CASE(descriptor_alone_is_enough_to_serve_a_connection)
{
	DAT_FD fd;

	open_pair();
	OK(dat_cno_fd_create(server->ia, &fd, &cno));
	OK(dat_evd_modify_cno(server->cr_evd, cno));
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	start_connect(client, server->contact);
	CHECK(readable(fd, WAIT_LIMIT));
	accept_request(next_request(server).cr_handle, client, server);
	for (size_t n = 0; n < 50; n++) {
		check_context("message %zu", n);
		OK(post_recv(server, n));
		expect_empty(server->recv_evd);
		CHECK(!readable(fd, 0));
		OK(post_send(client, n, SMALL, 0));
		CHECK(readable(fd, WAIT_LIMIT));
		expect_received(server, n, SMALL);
		expect_done(client, n, DAT_DTO_SEND, SMALL);
	}
}

static void count_call(DAT_PVOID calls, DAT_EVD_HANDLE evd)
{
	/* DAT allows a last call with no EVD when the adapter closes. */
	if (evd) {
		CHECK(evd == first);
		++*(atomic_int *)calls;
	}
}

CASE(agent_hears_of_an_event_that_a_waiter_left_behind)
{
	static atomic_int calls;

	open_adapter(server);
	OK(dat_cno_create(server->ia, (DAT_OS_WAIT_PROXY_AGENT){ &calls, count_call }, &cno));
	attach_two_evds();

	struct waiter *waiter = wait_on_evd(first, 2);
	OK(post_software(first, 1));
	cancel_waiter(waiter);
	EVENTUALLY(calls == 1);
}

CASE(agent_is_called_until_it_is_removed)
{
	static atomic_int calls;
	const DAT_OS_WAIT_PROXY_AGENT agent = { &calls, count_call };

	open_adapter(server);
	OK(dat_cno_create(server->ia, agent, &cno));
	EQUAL(query_cno().proxy_type, DAT_PROXY_TYPE_AGENT);
	CHECK(query_cno().proxy.agent.instance_data == &calls);
	attach_two_evds();
	for (int value = 1; value <= 3; value++) {
		OK(post_software(first, value));
		EVENTUALLY(calls == value);
	}
	OK(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
	OK(post_software(first, 4));
	nap(MOMENT);
	EQUAL(calls, 3);

	OK(dat_cno_modify_agent(cno, agent));
	EVENTUALLY(calls == 4);
}

static void echo(DAT_PVOID count, DAT_EVD_HANDLE evd)
{
	atomic_size_t *echoed = count;
	DAT_EVENT event;

	while (evd && dat_evd_dequeue(evd, &event) == DAT_SUCCESS) {
		const size_t n = (*echoed)++;

		check_completion(event, n, DAT_DTO_SUCCESS);
		OK(post_send(server, n, SMALL, 0));
	}
}

CASE(agent_can_dequeue_and_post)
{
	static atomic_size_t echoed;

	connect_pair();
	OK(dat_cno_create(server->ia, (DAT_OS_WAIT_PROXY_AGENT){ &echoed, echo }, &cno));
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	post_recvs(server, 8);
	for (size_t n = 0; n < 8; n++) {
		OK(post_recv(client, n));
		OK(post_send(client, n, SMALL, 0));
		expect_received(client, n, SMALL);
	}
	EQUAL(echoed, 8);
}

static void free_everything(DAT_PVOID done, DAT_EVD_HANDLE evd)
{
	if (!evd)
		return;
	OK(dat_evd_free(first));
	OK(dat_evd_free(second));
	OK(dat_cno_free(cno));
	*(atomic_bool *)done = true;
}

CASE(agent_can_free_its_own_evd_and_cno)
{
	static atomic_bool done;

	open_cno();
	OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){ &done, free_everything }));
	OK(post_software(first, 1));
	EVENTUALLY(done);
	close_side(server, DAT_CLOSE_GRACEFUL_FLAG);
}

CASE(freeing_the_last_evd_ends_a_wait)
{
	open_cno();

	struct waiter *waiter = wait_on_cno(cno);
	OK(dat_evd_free(first));
	CHECK(still_waits(waiter));
	OK(dat_evd_free(second));
	OK(wait_result(waiter));
	CHECK(waiter->evd == DAT_HANDLE_NULL);
	OK(dat_cno_free(cno));
}

static void count_farewells(DAT_PVOID farewells, DAT_EVD_HANDLE evd)
{
	*(atomic_int *)farewells += evd == DAT_HANDLE_NULL;
}

CASE(freeing_the_last_evd_tells_the_agent)
{
	static atomic_int farewells;

	open_adapter(server);
	OK(dat_cno_create(server->ia, (DAT_OS_WAIT_PROXY_AGENT){ &farewells, count_farewells },
			  &cno));
	attach_two_evds();
	OK(dat_evd_free(first));
	nap(MOMENT);
	EQUAL(farewells, 0);
	OK(dat_evd_free(second));
	OK(dat_cno_free(cno));
	EQUAL(farewells, 1);
}
