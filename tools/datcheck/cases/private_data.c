/* The bytes that a request, an accept and a reject carry. */
#define GROUP "private_data"
#include "tools/datcheck/fixture.h"

enum message {
	REQUEST = 1000,
	ACCEPT = 2000,
	REJECT = 3000
};

/* Exactly as long as the data, so that a sanitizer sees the provider read too much. */
static uint8_t *data(enum message message, DAT_COUNT size)
{
	uint8_t *bytes = allocate((size_t)size);

	fill(bytes, (size_t)size, message);
	return bytes;
}

static void expect_data(enum message message, const uint8_t *bytes, DAT_COUNT size, DAT_COUNT sent)
{
	const DAT_COUNT limit = message == REQUEST  ? adapter->max_request_data
				: message == ACCEPT ? adapter->max_accept_data
						    : adapter->max_reject_data;

	check_context("%d bytes", sent);
	if (adapter->exact_private_data)
		EQUAL(size, sent);
	else if (adapter->has_nudapl_attributes)
		EQUAL(size, limit);
	CHECK(size >= sent);
	if (size > 0) {
		CHECK(bytes && holds(bytes, (size_t)sent, message));
		CHECK(is_blank(bytes + sent, (size_t)(size - sent)));
	}
	check_context("%s", "");
}

/* The data has to be copied by the call: it is spoiled as soon as that returns. */
static DAT_CR_HANDLE request_with(DAT_COUNT size)
{
	uint8_t *bytes = data(REQUEST, size);

	OK(connect_with(client, server->contact, WAIT_LIMIT, size, bytes));
	blank(bytes, (size_t)size);

	DAT_CR_HANDLE request = next_request(server).cr_handle;
	const DAT_CR_PARAM param = query_request(request);

	expect_data(REQUEST, param.private_data, param.private_data_size, size);
	return request;
}

static DAT_CONNECTION_EVENT_DATA accept_with(DAT_CR_HANDLE request, DAT_COUNT size)
{
	uint8_t *bytes = data(ACCEPT, size);

	OK(dat_cr_accept(request, server->ep, size, bytes));
	blank(bytes, (size_t)size);

	const DAT_CONNECTION_EVENT_DATA event =
		expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);

	expect_data(ACCEPT, event.private_data, event.private_data_size, size);
	EQUAL(expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);
	return event;
}

static DAT_CONNECTION_EVENT_DATA reject_with(DAT_CR_HANDLE request, DAT_COUNT size)
{
	uint8_t *bytes = data(REJECT, size);

	OK(dat_cr_reject(request, size, bytes));
	blank(bytes, (size_t)size);

	const DAT_CONNECTION_EVENT_DATA event =
		expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);

	expect_data(REJECT, event.private_data, event.private_data_size, size);
	return event;
}

/* From the limit down to nothing, so that stale bytes would show in the padding. */
#define STEPS 5

static DAT_COUNT size_at(int step, DAT_COUNT limit)
{
	const DAT_COUNT sizes[STEPS] = { limit, limit - 1, limit / 2, 1, 0 };

	return sizes[step];
}

CASE(request_and_accept_carry_every_size_to_the_limit)
{
	open_pair();
	for (int step = 0; step < STEPS; step++) {
		accept_with(request_with(size_at(step, adapter->max_request_data)),
			    size_at(step, adapter->max_accept_data));
		part(client, server);
		OK(dat_ep_reset(client->ep));
		OK(dat_ep_reset(server->ep));
	}
}

CASE(reject_carries_every_size_to_the_limit)
{
	open_pair();
	for (int step = 0; step < STEPS; step++) {
		reject_with(request_with(4), size_at(step, adapter->max_reject_data));
		OK(dat_ep_reset(client->ep));
	}
	accept_with(request_with(4), 4);
}

CASE(request_over_the_limit_sends_nothing)
{
	const DAT_COUNT size = adapter->max_request_data + 1;

	open_pair();
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, size, data(REQUEST, size)),
	      DAT_INVALID_PARAMETER);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, size + 65535,
			   data(REQUEST, size + 65535)),
	      DAT_INVALID_PARAMETER);
	expect_quiet(server->cr_evd);
	accept_with(request_with(4), 4);
}

CASE(accept_over_the_limit_leaves_the_request_usable)
{
	const DAT_COUNT size = adapter->max_accept_data + 1;

	open_pair();

	DAT_CR_HANDLE request = request_with(4);

	FAILS(dat_cr_accept(request, server->ep, size, data(ACCEPT, size)), DAT_INVALID_PARAMETER);
	FAILS(dat_cr_accept(request, server->ep, 4, NULL), DAT_INVALID_PARAMETER);
	expect_quiet(client->conn_evd);
	accept_with(request, size - 1);
}

CASE(reject_over_the_limit_leaves_the_request_usable)
{
	const DAT_COUNT size = adapter->max_reject_data + 1;

	open_pair();

	DAT_CR_HANDLE request = request_with(4);

	FAILS(dat_cr_reject(request, size, data(REJECT, size)), DAT_INVALID_PARAMETER);
	FAILS(dat_cr_reject(request, -1, data(REJECT, size)), DAT_INVALID_PARAMETER);
	expect_quiet(client->conn_evd);
	reject_with(request, size - 1);
}

CASE(buffer_of_the_request_can_carry_the_answer)
{
	open_pair();

	DAT_CR_HANDLE request = request_with(16);
	uint8_t *bytes = query_request(request).private_data;

	fill(bytes, 16, ACCEPT);
	OK(dat_cr_accept(request, server->ep, 16, bytes));

	const DAT_CONNECTION_EVENT_DATA event =
		expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);

	expect_data(ACCEPT, event.private_data, event.private_data_size, 16);
}

CASE(stays_valid_while_other_connections_come_and_go)
{
	open_pair();

	const DAT_CONNECTION_EVENT_DATA rejected = reject_with(request_with(4), 17);

	*client = sibling(client);

	const DAT_CR_PARAM pending = query_request(request_with(18));

	*client = sibling(client);

	const DAT_CONNECTION_EVENT_DATA accepted = accept_with(request_with(4), 19);

	exchange(client, server, 0);
	part(server, client);
	*client = sibling(client);
	reject_with(request_with(1), 1);
	expect_data(REJECT, rejected.private_data, rejected.private_data_size, 17);
	expect_data(REQUEST, pending.private_data, pending.private_data_size, 18);
	expect_data(ACCEPT, accepted.private_data, accepted.private_data_size, 19);
}
