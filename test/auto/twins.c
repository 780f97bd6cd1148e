/* Two hosts that have the same address. The server is the wrong one, and has the right qualifier.
 */
#define GROUP "twins"
#include <stdlib.h>

#include "test/auto/scene.h"

static void expect_wrong_host(enum host meant, enum host wrong, char *listener, char *caller,
			      const char *cause)
{
	struct side peer;

	capture_log();
	open_at(&peer, meant, "auto");
	open_at(server, wrong, listener);
	listen_on(server);
	CHECK(same_host(address_of(&peer.contact), server));
	peer.contact.qual = server->contact.qual;
	open_at(client, NEAR, caller);
	start_connect(client, peer.contact);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	CHECK(logged(cause) && logged("set NUDAPL_NETWORK"));
	expect_empty(server->cr_evd);
	close_side(&peer, DAT_CLOSE_ABRUPT_FLAG);

	OK(dat_ep_reset(client->ep));
	join(client, server);
	exchange(client, server, 0);
}

#define OWN_HOST "172.17.0.1: this host has the same address as the peer's"
#define THIRD_HOST "192.0.2.2: another host has the same address as the peer's"

CASE(caller_does_not_reach_its_own_host)
{
	EQUAL(setenv("NUDAPL_NETWORK", "docker0", 1), 0);
	expect_wrong_host(FAR, NEAR, "auto", "auto", OWN_HOST);
}

CASE(nor_does_one_on_tcp_that_has_another_address)
{
	EQUAL(setenv("NUDAPL_NETWORK", "docker0", 1), 0);
	expect_wrong_host(FAR, NEAR, "auto", "tcp-wire", OWN_HOST);
}

CASE(nor_one_that_meets_in_a_directory)
{
	EQUAL(setenv("NUDAPL_NETWORK", "docker0", 1), 0);
	EQUAL(setenv("NUDAPL_SHM_DIR", ".", 1), 0);
	expect_wrong_host(FAR, NEAR, "auto", "auto", OWN_HOST);
}

CASE(caller_does_not_reach_a_third_host)
{
	expect_wrong_host(TWIN, FAR, "auto", "auto", THIRD_HOST);
}

CASE(third_host_on_tcp_refuses_too)
{
	expect_wrong_host(TWIN, FAR, "tcp-wire", "auto", THIRD_HOST);
}

CASE(third_host_in_the_directory_refuses_too)
{
	EQUAL(setenv("NUDAPL_SHM_DIR", ".", 1), 0);
	expect_wrong_host(TWIN, FAR, "auto", "auto", THIRD_HOST);
}

CASE(loopback_address_of_another_host_is_unreachable)
{
	capture_log();
	EQUAL(setenv("NUDAPL_NETWORK", "lo", 1), 0);
	open_at(server, FAR, "auto");
	listen_on(server);
	open_at(client, NEAR, "auto");
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	CHECK(logged("the loopback address of another host") && logged("NUDAPL_NETWORK"));
}
