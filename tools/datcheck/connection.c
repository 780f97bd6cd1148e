/* Listening and connecting. The only address ever used is the one that the listener reports. */
#define FIXTURE_SOURCE
#include <string.h>

#include "base/compat.h"
#include "tools/datcheck/fixture.h"

/* Below Linux's ephemeral ports, also for a provider that adds 1000. */
#define FIRST_QUAL 10000
#define QUALS 21000

static DAT_PSP_HANDLE listen_somewhere(const struct side *side, DAT_CONN_QUAL *qual)
{
	DAT_PSP_HANDLE psp;
	DAT_RETURN status;
	uint32_t draw;
	int tries = 100;

	do {
		EQUAL(getrandom(&draw, sizeof(draw), 0), sizeof(draw));
		*qual = FIRST_QUAL + draw % QUALS;
		status = dat_psp_create(side->ia, *qual, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp);
	} while (DAT_GET_TYPE(status) == DAT_CONN_QUAL_IN_USE && --tries);
	check_status(SITE("dat_psp_create"), status, DAT_SUCCESS);
	return psp;
}

void listen_on(struct side *side)
{
	side->psp = listen_somewhere(side, &side->contact.qual);
}

struct contact vacant_contact(const struct side *side)
{
	struct contact contact = side->contact;

	OK(dat_psp_free(listen_somewhere(side, &contact.qual)));
	return contact;
}

DAT_IA_ADDRESS_PTR address_of(struct contact *contact)
{
	return (DAT_IA_ADDRESS_PTR)&contact->address;
}

struct contact with_port(struct contact contact)
{
	/* The port has the same place in both families. */
	contact.address.sin6_port = htons((uint16_t)contact.qual);
	return contact;
}

DAT_COMM stream_comm(const struct side *side)
{
	return (DAT_COMM){ side->contact.address.sin6_family, SOCK_STREAM, IPPROTO_TCP };
}

bool same_host(const struct sockaddr *address, const struct side *side)
{
	struct contact contact = side->contact;

	return address &&
	       strcmp(tool_address(address).text, tool_address(address_of(&contact)).text) == 0;
}

DAT_RETURN connect_with(const struct side *side, struct contact to, DAT_TIMEOUT timeout,
			DAT_COUNT size, void *data)
{
	return dat_ep_connect(side->ep, address_of(&to), to.qual, timeout, size, data,
			      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

void start_connect(const struct side *side, struct contact to)
{
	OK(connect_with(side, to, DAT_TIMEOUT_INFINITE, 0, NULL));
}

DAT_CR_ARRIVAL_EVENT_DATA next_request(const struct side *side)
{
	const DAT_EVENT event = expect_event(side->cr_evd, DAT_CONNECTION_REQUEST_EVENT);

	return event.event_data.cr_arrival_event_data;
}

DAT_CR_HANDLE request_from(const struct side *active, const struct side *passive)
{
	start_connect(active, passive->contact);
	return next_request(passive).cr_handle;
}

DAT_CR_PARAM query_request(DAT_CR_HANDLE request)
{
	DAT_CR_PARAM param;

	OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
	return param;
}

void expect_established(const struct side *active, const struct side *passive)
{
	expect_connection(active, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(passive, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void accept_request(DAT_CR_HANDLE request, const struct side *active, const struct side *passive)
{
	OK(dat_cr_accept(request, passive->ep, 0, NULL));
	expect_established(active, passive);
}

void join(const struct side *active, const struct side *passive)
{
	accept_request(request_from(active, passive), active, passive);
}

void part(const struct side *side, const struct side *other)
{
	OK(dat_ep_disconnect(side->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(side, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_connection(other, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void rejoin(const struct side *active, const struct side *passive)
{
	OK(dat_ep_reset(active->ep));
	OK(dat_ep_reset(passive->ep));
	join(active, passive);
}
