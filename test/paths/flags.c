/* Asking for several paths, and what happens where an end lacks the means. */
#define GROUP "flags"
#include <stdlib.h>
#include <string.h>

#include "test/common/command.h"
#include "test/paths/hosts.h"

#define REQUESTED DAT_CONNECT_MULTIPATH_REQUESTED_FLAG
#define REQUIRED DAT_CONNECT_MULTIPATH_REQUIRED_FLAG
#define TURN_OFF "echo 0 >/proc/sys/net/mptcp/enabled"
/* Longer than between two looks at the paths. */
#define A_WHILE (1500 * MILLISECOND)

static bool supports_multipath(const struct side *side)
{
	DAT_PROVIDER_ATTR attributes;
	DAT_EVD_HANDLE async_evd;

	OK(dat_ia_query(side->ia, &async_evd, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attributes));
	return attributes.supports_multipath;
}

CASE(without_any_the_connection_is_plain_tcp)
{
	make_hosts();
	open_across();
	CHECK(supports_multipath(client));
	join(client, server);
	CHECK(!SHOWS("working paths|Multipath"));
	on(FAR, "nstat -asz MPTcpExtMPCapableSYNRX");
	EQUAL(printed("^MPTcpExtMPCapableSYNRX +0 "), 1);
}

CASE(either_brings_a_second_path_that_datstat_shows)
{
	make_hosts();
	open_across();
	join_flagged(REQUESTED);
	expect_async(client, DAT_HA_UP_TO_MULTI_PATH, client->ep);

	const struct side active = sibling(client), passive = sibling(server);
	OK(dat_ep_dup_connect(active.ep, client->ep, WAIT_LIMIT, 0, NULL, DAT_QOS_BEST_EFFORT));
	accept_request(next_request(server).cr_handle, &active, &passive);
	expect_async(client, DAT_HA_UP_TO_MULTI_PATH, active.ep);
	look();
	EQUAL(printed("^    working paths: 2$"), 4);
	EQUAL(printed("^      192.0.2.1 to 192.0.2.2: working, round trip [0-9]+ us$"), 2);
	EQUAL(printed("^      198.51.100.1 to 192.0.2.2: working"), 2);
	EQUAL(printed("^      192.0.2.2 to 198.51.100.1: working"), 2);
	EQUAL(shell("$datstat --prometheus $pid"), 0);
	EQUAL(printed("^nudapl_endpoint_working_paths.* 2$"), 4);

	/* An end is no loss of a path, and the passive side has not asked. */
	part(client, server);
	nap(A_WHILE);
	expect_empty(client->async_evd);
	expect_empty(server->async_evd);
}

CASE(setting_brings_one_without_events)
{
	make_hosts();
	EQUAL(setenv("NUDAPL_TCP_MULTIPATH", "1", 1), 0);
	open_across();
	join(client, server);
	EVENTUALLY(SHOWS("working paths: 2"));
	nap(A_WHILE);
	expect_empty(client->async_evd);
}

static void falls_back(void)
{
	join_flagged(REQUESTED);
	exchange(client, server, 0);
	CHECK(SHOWS("without Multipath TCP") && !printed("working paths"));
	expect_empty(client->async_evd);
}

CASE(where_this_host_lacks_it)
{
	make_hosts();
	on(NEAR, TURN_OFF);
	capture_log();
	EQUAL(setenv("NUDAPL_TCP_MULTIPATH", "1", 1), 0);
	open_across();
	EQUAL(log_lines("going on with one path despite NUDAPL_TCP_MULTIPATH"), 1);
	CHECK(!supports_multipath(client) && supports_multipath(server));
	FAILS(connect_flagged(client, REQUIRED), DAT_MODEL_NOT_SUPPORTED);
	EQUAL(log_lines("REQUIRED_FLAG: that needs .* Multipath TCP"), 1);
	falls_back();
}

static void is_refused_and_falls_back(void)
{
	capture_log();
	OK(connect_flagged(client, REQUIRED));
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EQUAL(log_lines("cannot connect to 192.0.2.2 with .*REQUIRED_FLAG: .* lacks Multipath TCP"),
	      1);
	expect_quiet(server->cr_evd);
	OK(dat_ep_reset(client->ep));
	falls_back();
}

CASE(where_the_peer_lacks_it)
{
	make_hosts();
	on(FAR, TURN_OFF);
	open_across();
	is_refused_and_falls_back();
}

CASE(where_a_setting_of_0_turns_it_off)
{
	make_hosts();
	EQUAL(setenv("NUDAPL_TCP_MULTIPATH", "0", 1), 0);
	open_across();
	CHECK(!supports_multipath(server));
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(unsetenv("NUDAPL_TCP_MULTIPATH"), 0);
	open_side(client);
	is_refused_and_falls_back();
}

/* With the kernel's defaults it would go on as plain TCP, and so would all that follow. */
CASE(required_outlasts_an_outage_while_it_connects)
{
	make_hosts();
	open_across();
	on(FAR, "nft '" DROPPING("meta l4proto tcp") "'");
	OK(connect_flagged(client, REQUIRED));
	nap(3500 * MILLISECOND);
	on(FAR, "nft flush ruleset");
	accept_request(next_request(server).cr_handle, client, server);
}

CASE(where_it_is_turned_off_after_the_open)
{
	make_hosts();
	open_across();
	on(NEAR, TURN_OFF);
	is_refused_and_falls_back();
}

CASE(required_is_met_within_one_host)
{
	make_hosts();
	open_pair();
	join_flagged(REQUIRED);
	exchange(client, server, 0);
	CHECK(is_over(client, strcmp(adapter->name, "auto") == 0 ? "SHM" : "TCP"));
}

/* A path joins through a listener, so this server has the kernel keep one. */
CASE(second_path_can_come_after_the_service_point_has_gone)
{
	make_hosts();
	on(NEAR, "ip mptcp endpoint flush; ip mptcp limits set add_addr_accepted 4");
	on(FAR, "ip mptcp endpoint flush; ip mptcp endpoint add 198.51.100.2 port 7000 signal");
	on(FAR, "nft '" DROPPING("iif two") "'");
	open_across();
	join_flagged(REQUIRED);
	OK(dat_psp_free(server->psp));
	on(FAR, "nft flush ruleset");
	expect_async(client, DAT_HA_UP_TO_MULTI_PATH, client->ep);
}
