/* The outcomes of a connect. */
#define GROUP "connect"
#include "tools/datcheck/fixture.h"

/* The one event of a failed connect, which had two receives posted. */
static void expect_failure(DAT_EVENT_NUMBER outcome)
{
	expect_connection(client, outcome);
	EQUAL(state_of(client), DAT_EP_STATE_DISCONNECTED);
	expect_flushed(client->recv_evd, 2);
	expect_quiet(client->conn_evd);
}

static void open_with_receives(void)
{
	open_pair();
	post_recvs(client, 2);
}

static void accept_too_late(DAT_CR_HANDLE request)
{
	OK(dat_cr_accept(request, server->ep, 0, NULL));

	const DAT_EVENT event = next_event(server->conn_evd);

	CHECK(event.event_data.connect_event_data.ep_handle == server->ep);
	if (!has(HAS_CONFIRMED_ACCEPT) && event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED)
		expect_loss(server);
	else
		EQUAL(event.event_number, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

static void expect_reusable(void)
{
	rejoin(client, server);
	exchange(client, server, 0);
}

CASE(request_and_endpoints_name_both_ends)
{
	open_pair();
	start_connect(client, server->contact);

	const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_request(server);
	const DAT_CR_PARAM request = query_request(arrival.cr_handle);

	CHECK(arrival.sp_handle.psp_handle == server->psp);
	EQUAL(arrival.conn_qual, server->contact.qual);
	CHECK(same_host(arrival.local_ia_address_ptr, server));
	CHECK(same_host(request.remote_ia_address_ptr, client));
	CHECK(request.local_ep_handle == DAT_HANDLE_NULL);
	accept_request(arrival.cr_handle, client, server);
	CHECK(same_host(query_ep(client).remote_ia_address_ptr, server));
	CHECK(same_host(query_ep(server).remote_ia_address_ptr, client));
	EQUAL(query_ep(client).remote_port_qual, server->contact.qual);
	EQUAL(query_ep(client).local_port_qual, request.remote_port_qual);
}

CASE(both_ends_can_be_on_one_open)
{
	open_side(server);
	listen_on(server);

	const struct side other = sibling(server);
	const struct side active = with_memory(&other, DAT_MEM_PRIV_ALL_FLAG);

	start_connect(&active, server->contact);
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	for (int end = 0; end < 2; end++)
		expect_event(server->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	exchange(&active, server, 0);
}

CASE(reject_is_peer_rejected)
{
	open_with_receives();
	OK(dat_cr_reject(request_from(client, server), 0, NULL));
	expect_failure(DAT_CONNECTION_EVENT_PEER_REJECTED);
	expect_reusable();
}

CASE(no_listener_is_non_peer_rejected)
{
	open_with_receives();
	start_connect(client, vacant_contact(server));
	expect_failure(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_reusable();
}

CASE(listener_that_closes_with_the_request_is_non_peer_rejected)
{
	open_with_receives();
	request_from(client, server);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	expect_failure(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

static void hold_request(void)
{
	next_request(server);
	meet();
}

CASE(listener_that_dies_with_the_request_is_non_peer_rejected)
{
	start_peer(hold_request);
	post_recvs(client, 2);
	start_connect(client, server->contact);
	meet();
	kill_peer();
	expect_failure(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

CASE(no_answer_times_out_and_a_late_accept_fails)
{
	open_with_receives();

	/* The request has to arrive within the timeout, however slow the machine. */
	const struct side scout = sibling(client), host = sibling(server);
	uint64_t start = now();

	join(&scout, &host);

	const DAT_TIMEOUT timeout = 300 * MILLISECOND + 20 * (DAT_TIMEOUT)(now() - start);

	start = now();
	OK(connect_with(client, server->contact, timeout, 0, NULL));

	DAT_CR_HANDLE request = next_request(server).cr_handle;

	EVENTUALLY(state_of(client) == DAT_EP_STATE_DISCONNECTED);
	CHECK(now() - start >= timeout);
	accept_too_late(request);
	expect_failure(DAT_CONNECTION_EVENT_TIMED_OUT);
	expect_reusable();

	/* A timer must not outlive the attempt that it guarded. */
	const struct side quick = sibling(client), quick_host = sibling(server);

	OK(connect_with(&quick, server->contact, timeout, 0, NULL));
	accept_request(next_request(server).cr_handle, &quick, &quick_host);
	nap(timeout);
	expect_empty(client->conn_evd);
}

CASE(frozen_listener_times_out)
{
	start_peer(NULL);
	freeze_peer();
	post_recvs(client, 2);
	OK(connect_with(client, server->contact, 50 * MILLISECOND, 0, NULL));
	expect_failure(DAT_CONNECTION_EVENT_TIMED_OUT);
}

CASE(disconnect_gives_the_attempt_up)
{
	open_with_receives();

	DAT_CR_HANDLE request = request_from(client, server);

	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_failure(DAT_CONNECTION_EVENT_DISCONNECTED);
	accept_too_late(request);
	expect_reusable();
}

CASE(endpoint_can_be_freed_in_mid_attempt)
{
	open_pair();

	const struct side lost = sibling(client);
	DAT_CR_HANDLE request = request_from(client, server);

	start_connect(&lost, vacant_contact(server));
	OK(dat_ep_free(lost.ep));
	OK(dat_ep_free(client->ep));
	OK(dat_cr_reject(request, 0, NULL));
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	expect_quiet(server->cr_evd);
}

CASE(bad_arguments_send_nothing)
{
	open_pair();
	FAILS(connect_with(client, server->contact, 0, 0, NULL), DAT_INVALID_PARAMETER);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, -1, slot(client, 0)),
	      DAT_INVALID_PARAMETER);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, 4, NULL), DAT_INVALID_PARAMETER);
	expect_quiet(server->cr_evd);
	join(client, server);
}

CASE(refused_accept_leaves_the_request_usable)
{
	connect_pair();

	const struct side active = sibling(client), passive = sibling(server);
	DAT_CR_HANDLE request = request_from(&active, server);

	FAILS(dat_cr_accept(request, DAT_HANDLE_NULL, 0, NULL), DAT_INVALID_HANDLE);
	FAILS(dat_cr_accept(request, server->pz, 0, NULL), DAT_INVALID_HANDLE);
	CHECK(dat_cr_accept(request, server->ep, 0, NULL) & DAT_CLASS_ERROR);
	accept_request(request, &active, &passive);
	exchange(client, server, 0);
	exchange(&active, &passive, 1);
}

CASE(crossing_connects_can_be_resolved)
{
	open_pair();
	listen_on(client);

	DAT_CR_HANDLE kept = request_from(client, server), dropped = request_from(server, client);

	CHECK(dat_cr_accept(kept, server->ep, 0, NULL) & DAT_CLASS_ERROR);
	OK(dat_cr_reject(dropped, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_PEER_REJECTED);
	OK(dat_ep_reset(server->ep));
	accept_request(kept, client, server);
	exchange(client, server, 0);
}

CASE(dup_connect_goes_where_the_original_went)
{
	open_pair();

	const struct side active = sibling(client), passive = sibling(server);

	FAILS(dat_ep_dup_connect(active.ep, client->ep, WAIT_LIMIT, 0, NULL, DAT_QOS_BEST_EFFORT),
	      DAT_INVALID_STATE);
	join(client, server);
	fill_slot(client, 1, 8);
	OK(dat_ep_dup_connect(active.ep, client->ep, WAIT_LIMIT, 8, slot(client, 1),
			      DAT_QOS_BEST_EFFORT));

	DAT_CR_HANDLE request = next_request(server).cr_handle;

	CHECK(holds(query_request(request).private_data, 8, SLOT));
	accept_request(request, &active, &passive);
	exchange(&active, &passive, 0);
}

CASE(endpoints_are_reused_with_roles_swapped)
{
	open_pair();
	listen_on(client);
	for (size_t round = 0; round < 20; round++) {
		const struct side *active = round % 2 ? server : client;
		const struct side *passive = round % 2 ? client : server;

		check_context("round %zu", round);
		OK(post_recv(passive, round));
		join(active, passive);
		OK(post_send(active, round, SMALL, 0));
		expect_received(passive, round, SMALL);
		expect_done(active, round, DAT_DTO_SEND, SMALL);
		post_recvs(active, 1);
		part(client, server);
		expect_flushed(active->recv_evd, 1);
		OK(dat_ep_reset(client->ep));
		OK(dat_ep_reset(server->ep));
	}
}

#define STORM_MAX 48
/* SoftiWARP has no room for so many: see docs/guest.md. */
#define STORM ((uint8_t)(has(HAS_CONFIRMED_ACCEPT) ? STORM_MAX : 32))

/* The index of the endpoint that the next connection event is about. */
static size_t next_outcome(const struct side *sides, DAT_EVENT_NUMBER *outcome)
{
	const DAT_EVENT event = next_event(sides->conn_evd);
	size_t i = 0;

	while (i < STORM && sides[i].ep != event.event_data.connect_event_data.ep_handle)
		i++;
	CHECK(i < STORM);
	*outcome = event.event_number;
	return i;
}

CASE(storm_on_a_slow_listener_gives_each_its_own_outcome)
{
	struct side actives[STORM_MAX];
	bool answered[STORM_MAX] = { false };
	DAT_EVENT_NUMBER outcome;

	open_pair();
	for (uint8_t i = 0; i < STORM; i++) {
		actives[i] = sibling(client);
		OK(connect_with(&actives[i], server->contact, DAT_TIMEOUT_INFINITE, 1, &i));
	}
	nap(MOMENT);
	for (int i = 0; i < STORM; i++) {
		DAT_CR_HANDLE request = next_request(server).cr_handle;

		if (*(const uint8_t *)query_request(request).private_data % 3)
			OK(dat_cr_accept(request, sibling(server).ep, 0, NULL));
		else
			OK(dat_cr_reject(request, 0, NULL));
	}
	for (int i = 0; i < STORM; i++) {
		const size_t which = next_outcome(actives, &outcome);

		CHECK(!answered[which]);
		answered[which] = true;
		EQUAL(outcome, which % 3 ? DAT_CONNECTION_EVENT_ESTABLISHED
					 : DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	expect_quiet(client->conn_evd);
	expect_empty(server->cr_evd);
}

static void reject_any_request(void)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS)
		OK(dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, NULL));
}

CASE(connects_that_race_the_listener_starting_all_end)
{
	struct side actives[STORM_MAX];
	DAT_EVENT_NUMBER outcome;

	open_pair();
	OK(dat_psp_free(server->psp));
	for (int i = 0; i < STORM; i++) {
		actives[i] = sibling(client);
		if (i == STORM / 2)
			OK(dat_psp_create(server->ia, server->contact.qual, server->cr_evd, 0,
					  &server->psp));
		start_connect(&actives[i], server->contact);
	}
	for (int i = 0; i < STORM; i++)
		EVENTUALLY(
			(reject_any_request(), state_of(&actives[i]) == DAT_EP_STATE_DISCONNECTED));
	for (int i = 0; i < STORM; i++) {
		const size_t which = next_outcome(actives, &outcome);

		actives[which].ep = DAT_HANDLE_NULL;
		/* An early one may have found nobody listening. */
		if (which >= STORM / 2 || outcome != DAT_CONNECTION_EVENT_NON_PEER_REJECTED)
			EQUAL(outcome, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	expect_quiet(client->conn_evd);
}

CASE(connects_that_race_the_listener_going_away_all_end)
{
	struct side actives[STORM_MAX];
	DAT_EVENT_NUMBER outcome;

	open_pair();
	for (int i = 0; i < STORM; i++) {
		actives[i] = sibling(client);
		start_connect(&actives[i], server->contact);
		if (i == STORM / 2)
			OK(dat_psp_free(server->psp));
	}
	for (int i = 0; i < STORM; i++) {
		actives[next_outcome(actives, &outcome)].ep = DAT_HANDLE_NULL;
		EQUAL(outcome, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	}
	expect_quiet(client->conn_evd);
}

CASE(many_in_a_row_are_all_established_and_greeted)
{
	raise_storm((struct storm){ .callers = 2, .connects = 25, .batch = 1 });
}

CASE(requiring_multipath_works_where_the_adapter_supports_it)
{
	DAT_PROVIDER_ATTR attributes;
	DAT_EVD_HANDLE async_evd;

	open_pair();
	OK(dat_ia_query(client->ia, &async_evd, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attributes));

	const DAT_RETURN status = dat_ep_connect(
		client->ep, address_of(&server->contact), server->contact.qual, WAIT_LIMIT, 0, NULL,
		DAT_QOS_BEST_EFFORT, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG);
	if (attributes.supports_multipath) {
		OK(status);
	} else {
		FAILS(status, DAT_MODEL_NOT_SUPPORTED);
		start_connect(client, server->contact);
	}
	accept_request(next_request(server).cr_handle, client, server);
	exchange(client, server, 0);
}
