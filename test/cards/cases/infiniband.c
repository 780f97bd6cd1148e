/* scm and ucm between InfiniBand ports. The client's LID is never the server's. */
#define GROUP "infiniband"
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "test/cards/model/card.h"
#include "test/verbs/probe.h"

#define OTHER_LID 9

static void open_ports(struct card_port active, struct card_port passive)
{
	card.port = active;
	card.port.lid = OTHER_LID;
	open_side(client);
	card.port = passive;
	open_side(server);
	listen_on(server);
}

static void open_usual_ports(void)
{
	open_ports((struct card_port){ 0 }, (struct card_port){ 0 });
}

static void connect_and_talk(void)
{
	join(client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
}

static void expect_silence(void)
{
	OK(connect_with(client, server->contact, SECOND, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_TIMED_OUT);
	expect_empty(server->cr_evd);
	CHECK(card.lost_packets > 0);
}

static void use_ipv4_address(struct side *side)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	const char *text = getenv("GUEST_ADDRESS");

	CHECK(text && inet_pton(AF_INET, text, &address.sin_addr) == 1);
	memcpy(&side->contact.address, &address, sizeof(address));
}

CASE(ports_connect_by_their_lids)
{
	open_usual_ports();
	connect_and_talk();
	EQUAL(card.lost_packets, 0);
}

CASE(partition_is_found_at_any_index)
{
	set("DAPL_IB_PKEY", "0x8002");
	open_ports((struct card_port){ .pkeys = { 0xffff, 0x0002, 0x8001, 0x8002 } },
		   (struct card_port){ .pkeys = { 0x7fff, 0x0002 } });
	connect_and_talk();
}

CASE(port_that_needs_a_routing_header_is_called)
{
	open_ports((struct card_port){ 0 }, (struct card_port){ .needs_grh = true });
	connect_and_talk();
}

CASE(port_that_needs_a_routing_header_calls)
{
	open_ports((struct card_port){ .needs_grh = true }, (struct card_port){ 0 });
	connect_and_talk();
}

static void change_ports(struct card_port port, enum ibv_event_type event)
{
	card.port = port;
	card_port_event(event);
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
	expect_async(server, DAT_ASYNC_ERROR_IA_CATASTROPHIC, server->ia);
}

CASE(new_lid_is_reported_and_given_out)
{
	card.port.lid = OTHER_LID;
	open_pair();
	change_ports((struct card_port){ 0 }, IBV_EVENT_LID_CHANGE);
	use_ipv4_address(server);
	connect_and_talk();
}

CASE(change_of_another_partition_is_not_reported)
{
	open_pair();
	card.port = (struct card_port){ .pkeys = { 0xffff, 0x8002 } };
	card_port_event(IBV_EVENT_PKEY_CHANGE);
	card_port_event(IBV_EVENT_LID_CHANGE);
	connect_and_talk();
	expect_quiet(client->async_evd);
}

/* dtest passes on the LID and the queue pair, and nothing of the GID. */
static void keep_what_dtest_does(struct side *side)
{
	EQUAL(side->contact.address.sin6_family, AF_INET6);
	side->contact.address.sin6_addr = in6addr_any;
}

#undef GROUP
#define GROUP "infiniband_scm"

/* Where the host's name leads, as a rule. The script has made an interface called ib0. */
CASE(listens_on_ethernet_before_ipoib)
{
	open_usual_ports();
	use_ipv4_address(server);
	connect_and_talk();
}

CASE(partition_that_moves_is_reported_and_followed)
{
	set("DAPL_IB_PKEY", "0x8002");
	card.port = (struct card_port){ .pkeys = { 0xffff, 0x8002 } };
	open_pair();
	change_ports((struct card_port){ .pkeys = { 0xffff, 0, 0x8002 } }, IBV_EVENT_PKEY_CHANGE);
	/* The server's endpoint is from before. */
	renew_ep(client, usual_attributes());
	connect_and_talk();
}

#undef GROUP
#define GROUP "infiniband_ucm"

CASE(loss_of_its_partition_is_reported)
{
	set("DAPL_IB_PKEY", "0x8002");
	card.port = (struct card_port){ .pkeys = { 0x8002 } };
	open_side(client);
	card.port = (struct card_port){ .pkeys = { 0xffff } };
	card_port_event(IBV_EVENT_PKEY_CHANGE);
	EQUAL(expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia),
	      DAT_IA_CATASTROPHIC_ERROR);
}

CASE(request_to_another_partition_goes_nowhere)
{
	open_ports((struct card_port){ .pkeys = { 0x8001 } },
		   (struct card_port){ .pkeys = { 0x8002 } });
	expect_silence();
}

CASE(address_is_debians)
{
	open_usual_ports();
	keep_what_dtest_does(server);
	EQUAL(ntohs(server->contact.address.sin6_port), CARD_LID);
	connect_and_talk();
}

CASE(request_to_a_wrong_lid_goes_nowhere)
{
	open_usual_ports();
	keep_what_dtest_does(server);
	server->contact.address.sin6_port = htons(CARD_LID + 1);
	expect_silence();
}

CASE(address_survives_a_new_port_field_and_a_cut_to_16_bytes)
{
	open_usual_ports();
	server->contact = with_port(server->contact);
	memset((char *)&server->contact.address + 16, 0, sizeof(server->contact.address) - 16);
	connect_and_talk();
}

CASE(takes_an_ipv4_address)
{
	open_usual_ports();
	use_ipv4_address(server);
	connect_and_talk();
	EQUAL(card.lost_packets, 0);
}

CASE(ipv4_address_without_a_listener_is_rejected)
{
	open_usual_ports();
	use_ipv4_address(server);
	OK(dat_psp_free(server->psp));
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

CASE(can_have_an_ipv4_address_of_its_own)
{
	set("NUDAPL_UCM_IPV4", "1");
	open_usual_ports();
	EQUAL(server->contact.address.sin6_family, AF_INET);
	server->contact = with_port(server->contact);
	start_connect(client, server->contact);

	DAT_CR_HANDLE request = next_request(server).cr_handle;
	CHECK(same_host(query_request(request).remote_ia_address_ptr, client));
	accept_request(request, client, server);
	exchange(client, server, 0);
}

CASE(port_without_ipoib_works_and_refuses_ipv4)
{
	const struct card_port port = { .lacks_ipoib = true };

	capture_log();
	open_ports(port, port);

	struct side by_ipv4 = *server;
	use_ipv4_address(&by_ipv4);
	FAILS(connect_with(client, by_ipv4.contact, SECOND, 0, NULL), DAT_INVALID_ADDRESS);
	CHECK(logged("IPoIB"));
	connect_and_talk();
}

/* The ranks of one host may all take the same, as with Debian's provider. */
CASE(adapters_of_one_host_share_a_qualifier)
{
	open_usual_ports();
	client->contact.qual = server->contact.qual;
	OK(dat_psp_create(client->ia, client->contact.qual, client->cr_evd, DAT_PSP_CONSUMER_FLAG,
			  &client->psp));
	join(server, client);
}
