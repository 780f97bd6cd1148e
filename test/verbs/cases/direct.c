/* What scm and ucm both do. */
#define GROUP "direct"
#include <string.h>

#include "test/verbs/probe.h"

static void echo(void)
{
	post_recvs(server, 1);
	meet();
	expect_recvs(server, 1);
	meet();
}

CASE(stopped_peer_is_not_taken_for_dead)
{
	/* A dead one would be noticed after 2 * 50 + 8 * 134 ms. */
	set("NUDAPL_KEEPALIVE_MS", "50");
	set("DAPL_ACK_TIMER", "15");
	connect_to_peer(echo);
	meet();
	freeze_peer();
	nap(3 * SECOND);
	expect_empty(client->conn_evd);
	thaw_peer();
	post_sends(client, 1);
	expect_sends(client, 1);
	meet();
}

CASE(word_of_a_break_leaves_time_for_the_errors_of_requests)
{
	open_side(client);
	set("DAPL_RNR_RETRY", "0");
	open_side(server);
	listen_on(server);
	join(client, server);
	/* Neither finds a receive. The client's is repeated, and the server's fails. */
	post_sends(client, 1);

	const uint64_t began = now();
	post_sends(server, 1);
	expect_completion(server->request_evd, 0, DAT_DTO_ERR_RECEIVER_NOT_READY);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(now() - began >= SECOND / 10);
}

/* A message is several packets, which a side that expects another size refuses. */
static void connect_with_mtus(const char *active, const char *passive)
{
	set("DAPL_IB_MTU", active);
	open_side(client);
	set("DAPL_IB_MTU", passive);
	open_side(server);
	CHECK(strcmp(named_attribute(client, "DAT_IB_TRANSPORT_MTU"), active) == 0);
	CHECK(strcmp(named_attribute(server, "DAT_IB_TRANSPORT_MTU"), passive) == 0);
	listen_on(server);
	join(client, server);
	write_lands(client, server, 0, remote_slot(server, 0, SLOT));
	write_lands(server, client, 1, remote_slot(client, 1, SLOT));
}

CASE(smaller_mtu_of_the_client_is_used)
{
	connect_with_mtus("256", "1024");
}

CASE(smaller_mtu_of_the_server_is_used)
{
	connect_with_mtus("1024", "512");
}
