/* scm and ucm between RoCE ports, on a card that can have both versions. */
#define GROUP "roce"
#include <string.h>

#include "test/cards/model/card.h"
#include "test/verbs/probe.h"

static void open_with_versions(unsigned int active, unsigned int passive)
{
	card.port.versions = active;
	open_side(client);
	card.port.versions = passive;
	open_side(server);
	listen_on(server);
}

static void connect_and_talk(void)
{
	join(client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
}

CASE(lost_arp_packets_are_made_up_for)
{
	open_pair();

	DAT_CR_HANDLE request = request_from(client, server);
	card.lost_arps = 3;
	accept_request(request, client, server);
	exchange(client, server, 0);
	EQUAL(card.lost_arps, 0);
}

CASE(neighbour_that_never_answers_is_given_up)
{
	set("DAPL_CM_ARP_TIMEOUT_MS", "100");
	set("DAPL_CM_ARP_RETRY_COUNT", "3");
	capture_log();
	open_pair();

	DAT_CR_HANDLE request = request_from(client, server);
	card.lost_arps = INT32_MAX;
	OK(dat_cr_accept(request, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	card.lost_arps = 0;
	CHECK(logged("timed out"));
}

CASE(port_with_both_versions_calls_one_with_the_first)
{
	open_with_versions(ROCE_V1 | ROCE_V2, ROCE_V1);
	connect_and_talk();
}

CASE(port_with_the_first_version_calls_one_with_both)
{
	open_with_versions(ROCE_V1, ROCE_V1 | ROCE_V2);
	connect_and_talk();
}

/* With no routable GID in common, the two use their first. */
CASE(first_gids_of_unlike_ports_agree_on_the_version)
{
	card.port.link_local_only = true;
	open_with_versions(ROCE_V1 | ROCE_V2, ROCE_V2);
	connect_and_talk();
}

CASE(gid_index_picks_the_address_and_the_version)
{
	/* The second address, with version 1. */
	set("NUDAPL_GID_INDEX", "2");
	open_with_versions(ROCE_V1 | ROCE_V2, ROCE_V1 | ROCE_V2);
	CHECK(strncmp(named_attribute(client, "DAT_IB_GID"), "fe80:", 5) != 0);
	connect_and_talk();
}

CASE(gid_index_that_names_no_entry_is_refused)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	capture_log();
	set("NUDAPL_GID_INDEX", "200");
	FAILS(dat_ia_open(adapter->name, 1, &async_evd, &ia), DAT_INVALID_ADDRESS);
	CHECK(logged("NUDAPL_GID_INDEX"));
}

/* The handler reads events in order, so the second shows that the first has been dealt with. */
CASE(gid_that_moves_in_the_table_is_followed_quietly)
{
	open_pair();
	card.port.gaps = 2;
	card_port_event(IBV_EVENT_GID_CHANGE);
	card_port_event(IBV_EVENT_PORT_ERR);
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
	expect_async(server, DAT_ASYNC_ERROR_IA_CATASTROPHIC, server->ia);
	connect_and_talk();
	expect_empty(client->async_evd);
}

#undef GROUP
#define GROUP "roce_scm"

CASE(says_that_ports_have_no_version_in_common)
{
	capture_log();
	open_with_versions(ROCE_V2, ROCE_V1);
	OK(dat_cr_accept(request_from(client, server), server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	CHECK(logged("RoCE version"));
}

#undef GROUP
#define GROUP "roce_ucm"

CASE(failed_poll_of_the_mailbox_is_reported)
{
	start_peer(NULL);
	card.failing_polls = 1;
	start_connect(client, server->contact);
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
}

CASE(failed_poll_of_the_mailbox_during_a_free_is_reported)
{
	connect_pair();
	expect_quiet(client->conn_evd);
	card.fails_only_datagrams = true;
	card.failing_polls = 1;
	OK(dat_ep_free(client->ep));
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
}

CASE(host_that_is_slow_to_resolve_delays_no_other)
{
	open_pair();

	const struct side other = sibling(client);
	struct side by_first_gid = *server;
	use_legacy_address(&by_first_gid);
	card.hold = CALL_RESOLVE;
	start_connect(&other, by_first_gid.contact);
	EVENTUALLY(card.holding);
	connect_and_talk();
	card.holding = false;
	OK(dat_cr_reject(next_request(server).cr_handle, 0, NULL));
	expect_connection(&other, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

#undef GROUP
#define GROUP "roce_cma"

static void establish_by_data(void)
{
	card.delays_ready = true;
	open_pair();
	post_recvs(server, 1);
	OK(dat_cr_accept(request_from(client, server), server->ep, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	post_sends(client, 1);
	expect_recvs(server, 1);
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_sends(client, 1);
}

CASE(disconnect_waits_for_the_end_of_the_handshake)
{
	establish_by_data();
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_quiet(client->conn_evd);
	card_send_ready();
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(free_before_the_end_of_the_handshake_is_a_disconnect)
{
	establish_by_data();
	OK(dat_ep_free(server->ep));
	expect_quiet(client->conn_evd);
	card_send_ready();
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

#define HELPERS_MAX 64

/* SoftiWARP cannot make so many endpoints. */
CASE(connection_ends_while_every_helper_is_stuck)
{
	connect_pair();
	card.holds_all = true;
	card.hold = CALL_CONNECT;
	for (int i = 0; i < HELPERS_MAX; i++) {
		const struct side stuck = sibling(client);

		start_connect(&stuck, server->contact);
	}
	EVENTUALLY(card.held == HELPERS_MAX);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	card.hold = CALL_NONE;
	card.holding = false;
}
