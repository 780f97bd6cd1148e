/* Service points of the three kinds, and the requests that they hold. */
#define GROUP "listen"
#include "tools/datcheck/fixture.h"

static void expect_turned_away(const struct side *side, struct contact contact)
{
	start_connect(side, contact);
	expect_connection(side, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

static void listen_with(DAT_CONN_QUAL qual, DAT_PSP_FLAGS flags)
{
	OK(dat_psp_free(server->psp));
	server->contact.qual = qual;
	OK(dat_psp_create(server->ia, qual, server->cr_evd, flags, &server->psp));
}

CASE(any_qualifier_is_a_new_one_each_time)
{
	DAT_CONN_QUAL quals[2];
	DAT_PSP_PARAM param;

	open_pair();
	for (size_t i = 0; i < COUNT(quals); i++)
		OK(dat_psp_create_any(server->ia, &quals[i], server->cr_evd, DAT_PSP_CONSUMER_FLAG,
				      &server->psp));
	CHECK(quals[0] != quals[1]);
	OK(dat_psp_query(server->psp, DAT_PSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == server->ia && param.evd_handle == server->cr_evd);
	EQUAL(param.conn_qual, quals[1]);
	EQUAL(param.psp_flags, DAT_PSP_CONSUMER_FLAG);
	server->contact.qual = quals[1];
	join(client, server);
}

CASE(qualifier_can_exceed_a_port_number)
{
	DAT_RETURN status;
	int tries = 10;

	open_pair();
	OK(dat_psp_free(server->psp));
	/* It may be folded to a port that some connection has drawn. */
	do {
		server->contact.qual += 0xAFF0001;
		status = dat_psp_create(server->ia, server->contact.qual, server->cr_evd, 0,
					&server->psp);
	} while (DAT_GET_TYPE(status) == DAT_CONN_QUAL_IN_USE && --tries);
	OK(status);
	start_connect(client, server->contact);
	EQUAL(next_request(server).conn_qual, server->contact.qual);
}

CASE(qualifier_in_use_is_refused_until_it_is_freed)
{
	DAT_HANDLE made;

	open_pair();

	const DAT_CONN_QUAL qual = server->contact.qual;

	FAILS(dat_psp_create(server->ia, qual, server->cr_evd, 0, &made), DAT_CONN_QUAL_IN_USE);
	FAILS(dat_rsp_create(server->ia, qual, server->ep, server->cr_evd, &made),
	      DAT_CONN_QUAL_IN_USE);
	EQUAL(state_of(server), DAT_EP_STATE_UNCONNECTED);
	listen_with(qual, DAT_PSP_CONSUMER_FLAG);
	join(client, server);
}

CASE(connections_and_dequeued_requests_outlive_the_service_point)
{
	connect_pair();

	const struct side active = sibling(client), passive = sibling(server);
	const struct side late = sibling(client);
	DAT_CR_HANDLE request = request_from(&active, server);

	OK(dat_psp_free(server->psp));
	expect_turned_away(&late, server->contact);
	accept_request(request, &active, &passive);
	exchange(client, server, 0);
	exchange(&active, &passive, 1);
}

CASE(free_refuses_the_requests_still_queued)
{
	DAT_EVENT event;
	DAT_COUNT more;

	open_pair();
	start_connect(client, server->contact);
	EVENTUALLY(dat_evd_wait(server->cr_evd, MILLISECOND, 2, &event, &more) && more == 1);
	OK(dat_psp_free(server->psp));
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_empty(server->cr_evd);
}

CASE(full_evd_refuses_requests_and_reports_it)
{
	const int surplus = 5;

	open_pair();
	server->cr_evd = new_evd(server, 1, DAT_EVD_CR_FLAG);
	listen_on(server);

	const DAT_COUNT room = query_evd(server->cr_evd).evd_qlen;

	for (int i = 0; i < room + surplus; i++) {
		const struct side active = sibling(client);

		start_connect(&active, server->contact);
	}
	for (int i = 0; i < surplus; i++)
		expect_event(client->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_async(server, DAT_ASYNC_ERROR_EVD_OVERFLOW, server->cr_evd);
	expect_empty(server->async_evd);
	for (int i = 0; i < room; i++) {
		OK(dat_cr_reject(next_request(server).cr_handle, 0, NULL));
		expect_event(client->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
	join(client, server);
}

static DAT_RSP_HANDLE open_reserved(void)
{
	DAT_RSP_HANDLE rsp;

	open_pair();
	OK(dat_psp_free(server->psp));
	OK(dat_rsp_create(server->ia, server->contact.qual, server->ep, server->cr_evd, &rsp));
	return rsp;
}

CASE(rsp_reserves_its_endpoint_until_it_is_freed)
{
	DAT_RSP_HANDLE rsp = open_reserved();
	DAT_RSP_PARAM param;

	OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == server->ia && param.evd_handle == server->cr_evd);
	CHECK(param.ep_handle == server->ep);
	EQUAL(param.conn_qual, server->contact.qual);
	EQUAL(state_of(server), DAT_EP_STATE_RESERVED);
	FAILS(dat_ep_free(server->ep), DAT_INVALID_STATE);
	OK(dat_rsp_free(rsp));
	EQUAL(state_of(server), DAT_EP_STATE_UNCONNECTED);
	expect_turned_away(client, server->contact);
}

CASE(rsp_takes_one_request_for_its_endpoint)
{
	DAT_RSP_HANDLE rsp = open_reserved();
	const struct side late = sibling(client);

	start_connect(client, server->contact);

	const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_request(server);

	CHECK(query_request(arrival.cr_handle).local_ep_handle == server->ep);
	EQUAL(state_of(server), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	expect_turned_away(&late, server->contact);
	OK(dat_cr_accept(arrival.cr_handle, DAT_HANDLE_NULL, 0, NULL));
	expect_established(client, server);
	OK(dat_rsp_free(rsp));
	exchange(client, server, 0);
}

CASE(rsp_can_be_freed_before_the_answer)
{
	DAT_RSP_HANDLE rsp = open_reserved();
	DAT_CR_HANDLE request = request_from(client, server);

	OK(dat_rsp_free(rsp));
	OK(dat_cr_accept(request, DAT_HANDLE_NULL, 0, NULL));
	expect_established(client, server);
	exchange(client, server, 0);
}

CASE(reject_gives_the_reserved_endpoint_back)
{
	DAT_RSP_HANDLE rsp = open_reserved();
	DAT_CR_HANDLE request = request_from(client, server);

	FAILS(dat_ep_free(server->ep), DAT_INVALID_STATE);
	OK(dat_cr_reject(request, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
	EQUAL(state_of(server), DAT_EP_STATE_UNCONNECTED);
	OK(dat_ep_free(server->ep));
	OK(dat_rsp_free(rsp));
}

/* Makes the provider's endpoint the server's. */
static DAT_CR_HANDLE request_with_endpoint(void)
{
	open_pair();
	listen_with(server->contact.qual, DAT_PSP_PROVIDER_FLAG);

	DAT_CR_HANDLE request = request_from(client, server);

	server->ep = query_request(request).local_ep_handle;
	return request;
}

CASE_IF(provider_supplies_an_endpoint_to_configure, HAS_PROVIDER_EPS)
{
	DAT_CR_HANDLE request = request_with_endpoint();
	DAT_EP_PARAM param = query_ep(server);

	CHECK(!param.pz_handle && !param.recv_evd_handle && !param.connect_evd_handle);
	FAILS(dat_ep_free(server->ep), DAT_INVALID_STATE);
	param.pz_handle = server->pz;
	param.recv_evd_handle = server->recv_evd;
	param.request_evd_handle = server->request_evd;
	param.connect_evd_handle = server->conn_evd;
	OK(dat_ep_modify(server->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &param));
	EQUAL(state_of(server), DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	OK(dat_cr_accept(request, DAT_HANDLE_NULL, 0, NULL));
	expect_established(client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
}

CASE_IF(reject_frees_the_supplied_endpoint, HAS_PROVIDER_EPS)
{
	DAT_CR_HANDLE request = request_with_endpoint();
	DAT_HANDLE_TYPE type;

	OK(dat_get_handle_type(server->ep, &type));
	OK(dat_cr_reject(request, 0, NULL));
	FAILS(dat_get_handle_type(server->ep, &type), DAT_INVALID_HANDLE);
}

CASE(csp_listens_on_a_socket_address)
{
	DAT_CSP_HANDLE csp;
	DAT_CSP_PARAM param;

	open_pair();

	struct contact port = with_port(vacant_contact(server));
	const struct side late = sibling(client);
	DAT_COMM comm = stream_comm(server);

	OK(dat_csp_create(server->ia, &comm, address_of(&port), server->cr_evd, &csp));
	OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	CHECK(param.ia_handle == server->ia && param.evd_handle == server->cr_evd);
	CHECK(param.comm->type == SOCK_STREAM && same_host(param.address_ptr, server));
	fill_slot(client, 0, 8);
	OK(dat_ep_common_connect(client->ep, address_of(&port), WAIT_LIMIT, 8, slot(client, 0)));

	const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_request(server);

	CHECK(arrival.sp_handle.csp_handle == csp);
	EQUAL(arrival.conn_qual, port.qual);
	CHECK(holds(query_request(arrival.cr_handle).private_data, 8, 0));
	accept_request(arrival.cr_handle, client, server);
	OK(dat_csp_free(csp));
	exchange(client, server, 0);
	expect_turned_away(&late, port);
}

CASE(csp_takes_only_stream_sockets)
{
	DAT_CSP_HANDLE csp;

	open_side(server);

	struct contact port = with_port(vacant_contact(server));
	DAT_COMM comm = stream_comm(server);

	comm.protocol = IPPROTO_SCTP;
	FAILS(dat_csp_create(server->ia, &comm, address_of(&port), server->cr_evd, &csp),
	      DAT_COMM_NOT_SUPPORTED);
	comm.protocol = 0;
	OK(dat_csp_create(server->ia, &comm, address_of(&port), server->cr_evd, &csp));
	OK(dat_csp_free(csp));
	comm.type = SOCK_DGRAM;
	FAILS(dat_csp_create(server->ia, &comm, address_of(&port), server->cr_evd, &csp),
	      DAT_COMM_NOT_SUPPORTED);
}

CASE(handoff_moves_a_request_with_its_data)
{
	open_pair();

	struct side other = *server;

	other.cr_evd = new_evd(server, 4, DAT_EVD_CR_FLAG);
	listen_on(&other);
	fill_slot(client, 0, 8);
	OK(connect_with(client, server->contact, WAIT_LIMIT, 8, slot(client, 0)));

	DAT_CR_HANDLE request = next_request(server).cr_handle;

	FAILS(dat_cr_handoff(request, vacant_contact(server).qual), DAT_INVALID_PARAMETER);
	OK(dat_cr_handoff(request, other.contact.qual));

	const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_request(&other);

	CHECK(arrival.sp_handle.psp_handle == other.psp);
	EQUAL(arrival.conn_qual, other.contact.qual);
	CHECK(holds(query_request(arrival.cr_handle).private_data, 8, 0));
	accept_request(arrival.cr_handle, client, server);
}

CASE_IF(supplied_endpoint_does_not_keep_the_adapter_open, HAS_PROVIDER_EPS)
{
	open_side(client);
	open_adapter(server);
	server->cr_evd = new_evd(server, 1, DAT_EVD_CR_FLAG);
	listen_on(server);
	listen_with(server->contact.qual, DAT_PSP_PROVIDER_FLAG);
	request_from(client, server);
	OK(dat_psp_free(server->psp));
	OK(dat_evd_free(server->cr_evd));
	close_side(server, DAT_CLOSE_GRACEFUL_FLAG);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}
