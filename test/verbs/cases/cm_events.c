/* Every librdmacm event has an outcome, and is acknowledged once. */
#define GROUP "cm_events"
#include <errno.h>

#include "test/verbs/spy.h"
#include "tools/datcheck/fixture.h"

static void close_and_count(void)
{
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	CHECK(spy.events > 0);
	EQUAL(spy.acks, spy.events);
}

static void expect_failure(DAT_EVENT_NUMBER number)
{
	expect_connection(client, number);
	OK(dat_ep_reset(client->ep));
}

static void reach_every_outcome(void)
{
	OK(dat_cr_reject(request_from(client, server), 0, NULL));
	expect_failure(DAT_CONNECTION_EVENT_PEER_REJECTED);

	start_connect(client, vacant_contact(server));
	expect_failure(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);

	OK(connect_with(client, server->contact, SECOND, 0, NULL));

	DAT_CR_HANDLE late = next_request(server).cr_handle;

	expect_failure(DAT_CONNECTION_EVENT_TIMED_OUT);
	OK(dat_cr_accept(late, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	OK(dat_ep_reset(server->ep));

	join(client, server);
	exchange(client, server, 0);
	part(client, server);
	/* One connection and one request are left for the close. */
	rejoin(client, server);

	const struct side waiting = sibling(client);

	request_from(&waiting, server);
}

static void run_with_read_error(int error)
{
	spy.read_error = error;
	open_pair();
	reach_every_outcome();
	close_and_count();
	EQUAL(spy.failed_reads > 0, error != 0);
}

CASE(are_acknowledged_on_every_path)
{
	run_with_read_error(0);
}

CASE(survive_interrupted_reads)
{
	run_with_read_error(EINTR);
}

CASE(survive_reads_that_fail)
{
	run_with_read_error(ENOMEM);
}

static void deliver(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status)
{
	const int before = spy.acks;

	check_context("%s", rdma_event_str(type));
	spy_inject(id, type, status);
	EVENTUALLY(spy.acks > before);
	nap(MOMENT);
}

CASE(without_meaning_change_nothing)
{
	static const enum rdma_cm_event_type types[] = {
		RDMA_CM_EVENT_TIMEWAIT_EXIT,
		RDMA_CM_EVENT_MULTICAST_JOIN,
		RDMA_CM_EVENT_MULTICAST_ERROR,
	};

	connect_pair();
	for (size_t i = 0; i < COUNT(types); i++) {
		deliver(spy.listening, types[i], 0);
		deliver(spy.connecting, types[i], 0);
		deliver(spy.accepting, types[i], 0);
		exchange(client, server, i);
	}
	expect_empty(client->conn_evd);
	expect_empty(server->conn_evd);
	expect_empty(server->cr_evd);
	part(client, server);
	rejoin(client, server);
	close_and_count();
}

CASE(of_an_unknown_kind_end_only_their_connection)
{
	const enum rdma_cm_event_type unknown = (enum rdma_cm_event_type)99;

	connect_pair();
	deliver(spy.listening, unknown, 0);

	const struct side active = sibling(client), passive = sibling(server);

	join(&active, &passive);
	deliver(spy.connecting, unknown, 0);
	expect_connection(&active, DAT_CONNECTION_EVENT_BROKEN);
	expect_loss(&passive);
	exchange(client, server, 0);
	close_and_count();
}

static void fail_one_attempt(enum rdma_cm_event_type type, DAT_EVENT_NUMBER outcome)
{
	const struct side active = sibling(client), passive = sibling(server);
	DAT_CR_HANDLE request = request_from(&active, server);

	deliver(spy.connecting, type, -ETIMEDOUT);
	expect_connection(&active, outcome);
	OK(dat_cr_reject(request, 0, NULL));
	expect_quiet(active.conn_evd);
	OK(dat_ep_reset(active.ep));
	join(&active, &passive);
	exchange(client, server, 0);
}

CASE(that_fail_an_attempt_spare_the_listener_and_other_connections)
{
	connect_pair();
	fail_one_attempt(RDMA_CM_EVENT_UNREACHABLE, DAT_CONNECTION_EVENT_UNREACHABLE);
	fail_one_attempt(RDMA_CM_EVENT_CONNECT_ERROR, DAT_CONNECTION_EVENT_UNREACHABLE);
	close_and_count();
}
