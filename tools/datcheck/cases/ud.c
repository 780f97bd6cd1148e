/* Datagram endpoints: resolving peers by connecting, and sending to the handles that gives. */
#define GROUP "ud"
#include <string.h>

#include "tools/datcheck/fixture.h"

#define ROUTING_HEADER 40
#define PEERS 3

/* Private data is the pattern from the place that its size names. */
enum {
	REQUEST_SIZE = 24,
	ANSWER_SIZE = 17
};

struct outcome {
	DAT_CONNECTION_EVENT_DATA connection;
	DAT_IB_EXTENSION_EVENT_DATA extension;
};

/* What the two sides got from one connect. */
struct link {
	DAT_IB_EXTENSION_EVENT_DATA active, passive;
};

static void use_datagrams(struct side *side)
{
	DAT_EP_ATTR attributes = usual_attributes();

	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attributes.max_message_size = adapter->max_datagram;
	renew_ep(side, attributes);
}

static void open_datagram_pair(void)
{
	open_pair();
	use_datagrams(client);
	use_datagrams(server);
}

static DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event, DAT_IB_EXT_TYPE type)
{
	DAT_IB_EXTENSION_EVENT_DATA extension;

	memcpy(&extension, event->event_extension_data, sizeof(extension));
	EQUAL(extension.type, type);
	return extension;
}

static struct outcome expect_outcome(const struct side *side, DAT_IB_EVENT_NUMBER number,
				     DAT_IB_EXT_TYPE type, size_t size)
{
	const DAT_EVENT event = expect_event(side->conn_evd, (DAT_EVENT_NUMBER)number);
	const DAT_CONNECTION_EVENT_DATA connection = event.event_data.connect_event_data;

	CHECK(connection.ep_handle == side->ep);
	CHECK(connection.private_data_size >= (DAT_COUNT)size);
	if (adapter->exact_private_data)
		EQUAL(connection.private_data_size, size);
	CHECK(holds(connection.private_data, size, size));
	return (struct outcome){ connection, extension_of(&event, type) };
}

static DAT_CR_HANDLE ask(const struct side *active, DAT_TIMEOUT timeout)
{
	OK(connect_with(active, server->contact, timeout, REQUEST_SIZE,
			private_data(REQUEST_SIZE)));

	const DAT_EVENT event =
		expect_event(server->cr_evd, (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;

	extension_of(&event, DAT_IB_UD_CONNECT_REQUEST);
	CHECK(holds(query_request(request).private_data, REQUEST_SIZE, REQUEST_SIZE));
	return request;
}

static struct link resolve(const struct side *active)
{
	const DAT_IB_EVENT_NUMBER number = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
	struct link link;

	OK(dat_cr_accept(ask(active, WAIT_LIMIT), server->ep, ANSWER_SIZE,
			 private_data(ANSWER_SIZE)));
	link.active = expect_outcome(active, number, DAT_IB_UD_REMOTE_AH, ANSWER_SIZE).extension;
	link.passive =
		expect_outcome(server, number, DAT_IB_UD_PASSIVE_REMOTE_AH, REQUEST_SIZE).extension;
	return link;
}

static void expect_datagram_done(const struct side *side, DAT_IB_EXT_TYPE type, size_t length)
{
	const DAT_EVENT event =
		expect_event(type == DAT_IB_UD_SEND ? side->request_evd : side->recv_evd,
			     (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT);
	const DAT_DTO_COMPLETION_EVENT_DATA done = check_completion(event, type, DAT_DTO_SUCCESS);

	extension_of(&event, type);
	CHECK(done.ep_handle == side->ep);
	EQUAL(done.transfered_length, length);
}

static DAT_RETURN send_datagram(const struct side *from, DAT_IB_ADDR_HANDLE *to, size_t length)
{
	DAT_LMR_TRIPLET segment = local_part(&from->memory, 0, length);

	fill(from->memory.bytes, length, length);
	return dat_ib_post_send_ud(from->ep, 1, &segment, to, cookie(DAT_IB_UD_SEND), 0);
}

static void deliver(const struct side *from, const struct side *to, DAT_IB_ADDR_HANDLE *address,
		    size_t length)
{
	DAT_LMR_TRIPLET room = local_part(&to->memory, 0, to->memory.size);
	const uint8_t *data = to->memory.bytes + ROUTING_HEADER;

	check_context("a datagram of %zu bytes", length);
	blank(to->memory.bytes, to->memory.size);
	OK(dat_ib_post_recv_ud(to->ep, 1, &room, cookie(DAT_IB_UD_RECV), 0));
	OK(send_datagram(from, address, length));
	expect_datagram_done(from, DAT_IB_UD_SEND, length);
	expect_datagram_done(to, DAT_IB_UD_RECV, ROUTING_HEADER + length);
	CHECK(holds(data, length, length));
	CHECK(is_blank(data + length, SMALL));
}

static void talk(const struct side *active, struct link link, size_t length)
{
	deliver(active, server, &link.active.remote_ah, length);
	deliver(server, active, &link.passive.remote_ah, length);
}

CASE_IF(connect_carries_private_data_both_ways, HAS_DATAGRAMS)
{
	open_datagram_pair();
	resolve(client);
	EQUAL(state_of(client), DAT_EP_STATE_CONNECTED);
	EQUAL(state_of(server), DAT_EP_STATE_CONNECTED);
	expect_quiet(client->conn_evd);
	expect_empty(server->conn_evd);
}

CASE_IF(data_follows_the_routing_header, HAS_DATAGRAMS)
{
	open_datagram_pair();

	const struct link link = resolve(client);

	talk(client, link, 1);
	talk(client, link, SMALL);
	talk(client, link, adapter->max_datagram);
}

CASE_IF(datagram_over_the_mtu_is_refused, HAS_DATAGRAMS)
{
	open_datagram_pair();

	struct link link = resolve(client);

	FAILS(send_datagram(client, &link.active.remote_ah, adapter->max_datagram + 1),
	      DAT_LENGTH_ERROR);
	talk(client, link, SMALL);
}

CASE_IF(one_endpoint_serves_several_peers, HAS_DATAGRAMS)
{
	struct side peers[PEERS];
	struct link links[PEERS];

	open_datagram_pair();
	for (size_t i = 0; i < PEERS; i++) {
		peers[i] = sibling(client);
		use_datagrams(&peers[i]);
		links[i] = resolve(&peers[i]);
	}
	for (size_t i = 0; i < PEERS; i++)
		talk(&peers[i], links[i], SMALL + i);
}

CASE_IF(handles_and_contexts_are_freed_one_by_one, HAS_DATAGRAMS)
{
	open_datagram_pair();

	const struct link kept = resolve(client);
	struct link spare = resolve(client);

	OK(dat_ib_ud_cm_free(client->ep, kept.active.context));
	OK(dat_ib_ud_cm_free(server->ep, kept.passive.context));
	OK(dat_ib_ud_ah_free(client->ep, &spare.active.remote_ah));
	OK(dat_ib_ud_ah_free(server->ep, &spare.passive.remote_ah));
	FAILS(dat_ib_ud_cm_free(client->ep, kept.active.context), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_ud_ah_free(client->ep, &spare.active.remote_ah), DAT_INVALID_PARAMETER);
	talk(client, kept, SMALL);
	OK(dat_ep_free(client->ep));
	OK(dat_ep_free(server->ep));
}

CASE_IF(reject_carries_data_and_spares_other_peers, HAS_DATAGRAMS)
{
	open_datagram_pair();

	const struct link link = resolve(client);

	OK(dat_cr_reject(ask(client, WAIT_LIMIT), ANSWER_SIZE, private_data(ANSWER_SIZE)));

	const struct outcome outcome = expect_outcome(client, DAT_IB_UD_CONNECTION_REJECT_EVENT,
						      DAT_IB_UD_CONNECT_REJECT, ANSWER_SIZE);

	OK(dat_ib_ud_cm_free(client->ep, outcome.extension.context));
	start_connect(client, vacant_contact(server));
	expect_outcome(client, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT, 0);
	talk(client, link, SMALL);
}

CASE_IF(no_answer_times_out_and_a_late_accept_fails, HAS_DATAGRAMS)
{
	open_datagram_pair();

	DAT_CR_HANDLE request = ask(client, 2 * SECOND);

	expect_outcome(client, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, 0);
	OK(dat_cr_accept(request, server->ep, 0, NULL));
	expect_outcome(server, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR,
		       REQUEST_SIZE);
	talk(client, resolve(client), SMALL);
}

CASE_IF(disconnect_ends_the_pending_connects_and_keeps_the_data, HAS_DATAGRAMS)
{
	open_datagram_pair();
	OK(dat_cr_accept(ask(client, WAIT_LIMIT), server->ep, ANSWER_SIZE,
			 private_data(ANSWER_SIZE)));

	const struct outcome first = expect_outcome(client, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
						    DAT_IB_UD_REMOTE_AH, ANSWER_SIZE);

	ask(client, DAT_TIMEOUT_INFINITE);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_outcome(client, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, 0);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	CHECK(holds(first.connection.private_data, ANSWER_SIZE, ANSWER_SIZE));
	OK(dat_ib_ud_cm_free(client->ep, first.extension.context));
}

CASE_IF(datagrams_go_out_although_their_handle_and_endpoint_are_freed, HAS_DATAGRAMS)
{
	const size_t count = 8;

	open_datagram_pair();

	struct link link = resolve(client);
	DAT_LMR_TRIPLET room = local_slot(server, 0, SLOT);

	for (size_t i = 0; i < count; i++)
		OK(dat_ib_post_recv_ud(server->ep, 1, &room, cookie(DAT_IB_UD_RECV), 0));
	for (size_t i = 0; i < count; i++) {
		if (i == count / 2) {
			OK(dat_ib_ud_ah_free(client->ep, &link.active.remote_ah));
			link = resolve(client);
		}
		OK(send_datagram(client, &link.active.remote_ah, SMALL));
	}
	OK(dat_ep_free(client->ep));
	for (size_t i = 0; i < count; i++)
		expect_datagram_done(server, DAT_IB_UD_RECV, ROUTING_HEADER + SMALL);
}
