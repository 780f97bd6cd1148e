/* ucm's addresses, and what its connections cost. */
#define GROUP "ucm"
#include <string.h>

#include "test/verbs/probe.h"

#define CONNECTIONS 40

static void reach(struct contact to)
{
	start_connect(client, to);
	accept_request(next_request(server).cr_handle, client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
}

/* Only an IPv4 address has this. */
static uint8_t *sin_zero(struct contact *contact)
{
	EQUAL(contact->address.sin6_family, AF_INET);
	return (uint8_t *)&contact->address + offsetof(struct sockaddr_in, sin_zero);
}

CASE(address_without_sin_zero_connects)
{
	open_pair();
	memset(sin_zero(&server->contact), 0, 8);
	reach(server->contact);
}

CASE(address_with_another_queue_pair_in_sin_zero_connects)
{
	open_pair();
	/* This one exists, but the check value is not its own. */
	memcpy(sin_zero(&server->contact), sin_zero(&client->contact), 4);
	reach(server->contact);
}

CASE(address_of_a_closed_adapter_is_rejected)
{
	open_pair();

	const struct contact stale = server->contact;

	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	start_connect(client, stale);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

CASE(legacy_address_connects)
{
	open_pair();
	use_legacy_address(server);
	EQUAL(server->contact.address.sin6_family, AF_INET6);
	reach(server->contact);
}

CASE(connections_take_no_descriptors)
{
	connect_pair();

	const size_t before = count_descriptors();

	for (size_t i = 0; i < CONNECTIONS; i++) {
		const struct side active = sibling(client), passive = sibling(server);

		join(&active, &passive);
	}
	EQUAL(count_descriptors(), before);
}

CASE(slow_acceptor_is_not_flooded)
{
	/* Left to itself, the client would repeat five times in the first second, and give up. */
	set("DAPL_UCM_REP_TIME", "20");
	set("DAPL_UCM_RETRY", "5");
	open_pair();

	DAT_CR_HANDLE request = request_from(client, server);

	EVENTUALLY(counter(server, DCNT_IA_CM_MRA_TX) > 0);
	nap(10 * MOMENT);

	const uint64_t repeats = counter(client, DCNT_IA_CM_ERR_REQ_RETRY);

	CHECK(repeats > 0);
	nap(2 * SECOND);
	CHECK(counter(client, DCNT_IA_CM_ERR_REQ_RETRY) <= repeats + 1);
	expect_empty(server->cr_evd);
	accept_request(request, client, server);
}
