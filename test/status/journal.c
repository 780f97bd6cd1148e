/* The log's lines about connections, on any adapter. */
#define GROUP "journal"
#include <inttypes.h>

#include "test/common/command.h"

/* Lines of this level and text that name the server's qualifier, a peer and the transport. */
static size_t lines(const char *level, const char *text)
{
	return log_lines("^nudapl\\[[0-9]+\\] %s: %s: %s; peer [0-9a-f.:]+[ ,].*qualifier %" PRIu64
			 ", over [A-Z]+",
			 level, adapter->name, text, server->contact.qual);
}

CASE(connect_accept_and_end_have_one_line_each)
{
	log_at("info");
	connect_pair();
	part(client, server);
	EQUAL(lines("info", "connected"), 1);
	EQUAL(lines("info", "accepted"), 1);
	EQUAL(lines("info", "a connection ended: this program disconnected"), 1);
	EQUAL(lines("info", "a connection ended: the peer disconnected or exited"), 1);

	rejoin(client, server);
	OK(dat_ep_free(client->ep));
	expect_loss(server);
	EQUAL(lines("info", "a connection ended: this program freed the endpoint"), 1);
	EQUAL(log_lines("; peer "), 8);
}

CASE(orderly_life_is_silent_by_default)
{
	log_at("");
	connect_pair();
	exchange(client, server, 0);
	part(client, server);
	EQUAL(log_lines("nudapl"), 0);
}

CASE(failed_connects_have_their_causes)
{
	log_at("info");
	open_pair();
	OK(dat_cr_reject(request_from(client, server), 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
	EQUAL(lines("info", "rejected a request: this program said so"), 1);
	EQUAL(lines("info", "a connect ended as PEER_REJECTED: the peer's program rejected it"), 1);

	OK(dat_ep_reset(client->ep));
	OK(connect_with(client, server->contact, MOMENT, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_TIMED_OUT);
	EQUAL(lines("info", "a connect ended as TIMED_OUT: there was no answer within its timeout"),
	      1);

	OK(dat_ep_reset(client->ep));
	start_connect(client, vacant_contact(server));
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EQUAL(log_lines("a connect ended as NON_PEER_REJECTED: nobody listens there"), 1);
}

CASE(request_that_finds_a_full_evd_is_explained)
{
	log_at("info");
	open_side(client);
	open_side(server);
	server->cr_evd = new_evd(server, 1, DAT_EVD_CR_FLAG);
	listen_on(server);

	const struct side second = sibling(client);
	start_connect(client, server->contact);
	start_connect(&second, server->contact);
	expect_event(client->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(lines("info", "refused a request: the service point's EVD is full"));
	OK(dat_psp_free(server->psp));
	EQUAL(lines("info", "refused a request: this program freed its service point or adapter"),
	      1);
}

CASE(refused_access_is_explained_at_both_ends)
{
	log_at("");
	connect_pair();

	const bool is_device = !is_over(client, "SHM") && !is_over(client, "TCP");
	DAT_RMR_TRIPLET beyond = remote_slot(server, 0, SMALL);
	beyond.virtual_address += SLOTS * SLOT;
	write_is_refused(client, server, beyond);
	CHECK(log_lines(
		"warn: .*a connection broke: .*(range|beyond its region|access error).*endpoint %p",
		client->ep));
	if (!is_device)
		CHECK(log_lines(
			"warn: .*a connection broke: .*(range|beyond its region).*endpoint %p",
			server->ep));
}

CASE(short_receive_is_explained)
{
	log_at("");
	connect_pair();

	DAT_LMR_TRIPLET part = local_slot(server, 0, 1);
	OK(dat_ep_post_recv(server->ep, 1, &part, cookie(0), 0));
	OK(post_send(client, 0, SMALL, 0));
	expect_completion(server->recv_evd, 0, DAT_DTO_ERR_LOCAL_LENGTH);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(log_lines("warn: .*a connection broke: .*(did not fit|device reports).*endpoint %p",
			server->ep));
	CHECK(SHOWS("connections: 1 made, 1 broken"));
}

/* tcp and cma cannot tell it from a disconnect. */
CASE_IF(dead_peer_is_explained, HAS_DEATH_NOTICE)
{
	log_at("info");
	connect_to_peer(NULL);
	kill_peer();
	if (next_event(client->conn_evd).event_number == DAT_CONNECTION_EVENT_BROKEN)
		EQUAL(lines("warn", "a connection broke: .*(process ended|has died).*"), 1);
	else
		EQUAL(lines("info", "a connection ended: the peer disconnected or exited"), 1);
}
