/* Endpoints: attributes, states, and the receives that they hold. */
#define GROUP "ep"
#include "tools/datcheck/fixture.h"

CASE(query_gives_what_it_was_created_with)
{
	open_side(client);

	const DAT_EP_PARAM param = query_ep(client);

	CHECK(param.ia_handle == client->ia && param.pz_handle == client->pz);
	CHECK(param.recv_evd_handle == client->recv_evd);
	CHECK(param.request_evd_handle == client->request_evd);
	CHECK(param.connect_evd_handle == client->conn_evd);
	CHECK(param.srq_handle == DAT_HANDLE_NULL);
	CHECK(same_host(param.local_ia_address_ptr, client));
	CHECK(param.remote_ia_address_ptr);
	EQUAL(param.ep_state, DAT_EP_STATE_UNCONNECTED);
	CHECK(param.ep_attr.max_recv_dtos >= adapter->depth);
	CHECK(param.ep_attr.max_request_dtos >= adapter->depth);
	CHECK(param.ep_attr.max_recv_iov >= adapter->segments);
	CHECK(param.ep_attr.max_request_iov >= adapter->segments);
}

CASE(default_attributes_work_and_can_be_fed_back)
{
	open_pair();
	OK(create_ep(client, NULL, &client->ep));
	renew_ep(server, query_ep(client).ep_attr);
	join(client, server);
	exchange(client, server, 0);
	exchange(server, client, 1);
}

CASE(impossible_attributes_are_refused)
{
	DAT_EP_ATTR attributes = usual_attributes();
	DAT_EP_HANDLE ep;

	open_side(client);
	attributes.max_request_dtos = -1;
	FAILS(create_ep(client, &attributes, &ep), DAT_INVALID_PARAMETER);
	attributes = usual_attributes();
	attributes.max_recv_iov = INT32_MAX;
	FAILS(create_ep(client, &attributes, &ep), DAT_INVALID_PARAMETER);
}

CASE(size_limits_are_not_enforced)
{
	DAT_EP_ATTR attributes = usual_attributes();

	open_pair();
	attributes.max_message_size = attributes.max_rdma_size = 0;
	attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 0;
	renew_ep(client, attributes);
	renew_ep(server, attributes);
	join(client, server);
	exchange(client, server, 0);
	write_lands(client, server, 1, remote_slot(server, 1, SLOT));
}

CASE(evds_that_are_not_needed_can_be_left_out)
{
	open_pair();
	client->recv_evd = server->request_evd = DAT_HANDLE_NULL;
	renew_ep(client, usual_attributes());
	renew_ep(server, usual_attributes());
	join(client, server);
	exchange(client, server, 0);
	part(server, client);
}

CASE(connection_evd_can_belong_to_another_open)
{
	open_pair();
	client->conn_evd = new_evd(server, 8, DAT_EVD_CONNECTION_FLAG);
	renew_ep(client, usual_attributes());
	join(client, server);
	part(server, client);
	OK(dat_ep_free(client->ep));
	OK(dat_evd_free(client->conn_evd));
}

CASE(modify_changes_only_the_masked_fields)
{
	DAT_EP_ATTR shallow = usual_attributes();

	open_pair();
	shallow.max_recv_dtos = 1;
	renew_ep(server, shallow);
	server->pz = new_pz(server);
	server->recv_evd = new_evd(server, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
	*server = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);

	const DAT_EP_PARAM param = {
		.pz_handle = server->pz,
		.recv_evd_handle = server->recv_evd,
		.ep_attr.max_recv_dtos = 8,
	};

	OK(dat_ep_modify(server->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
			 &param));
	CHECK(query_ep(server).request_evd_handle == server->request_evd);
	post_recvs(server, 8);
	join(client, server);
	post_sends(client, 8);
	expect_recvs(server, 8);
}

CASE(modify_keeps_posted_receives)
{
	open_pair();
	post_recvs(server, 2);
	server->conn_evd = new_evd(server, 8, DAT_EVD_CONNECTION_FLAG);

	const DAT_EP_PARAM param = {
		.connect_evd_handle = server->conn_evd,
		.ep_attr.max_request_dtos = 4,
	};

	OK(dat_ep_modify(server->ep,
			 DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS,
			 &param));
	join(client, server);
	post_sends(client, 2);
	expect_recvs(server, 2);
}

CASE(modify_refuses_fixed_fields_and_connected_endpoints)
{
	open_pair();

	const DAT_EP_PARAM param = query_ep(client);

	FAILS(dat_ep_modify(client->ep, DAT_EP_FIELD_IA_HANDLE, &param), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_modify(client->ep, DAT_EP_FIELD_EP_STATE, &param), DAT_INVALID_PARAMETER);
	join(client, server);
	FAILS(dat_ep_modify(client->ep, DAT_EP_FIELD_PZ_HANDLE, &param), DAT_INVALID_STATE);
	FAILS(dat_ep_modify(client->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param),
	      DAT_INVALID_STATE);
}

CASE(states_follow_the_connection)
{
	open_pair();

	DAT_CR_HANDLE request = request_from(client, server);

	EQUAL(state_of(client), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
	EQUAL(state_of(server), DAT_EP_STATE_UNCONNECTED);
	accept_request(request, client, server);
	EQUAL(state_of(client), DAT_EP_STATE_CONNECTED);
	EQUAL(query_ep(server).ep_state, DAT_EP_STATE_CONNECTED);
	part(client, server);
	EQUAL(state_of(client), DAT_EP_STATE_DISCONNECTED);
	EQUAL(state_of(server), DAT_EP_STATE_DISCONNECTED);
	OK(dat_ep_reset(client->ep));
	EQUAL(state_of(client), DAT_EP_STATE_UNCONNECTED);
}

CASE(calls_in_the_wrong_state_are_refused)
{
	open_pair();
	FAILS(dat_ep_disconnect(client->ep, DAT_CLOSE_ABRUPT_FLAG), DAT_INVALID_STATE);
	FAILS(post_send(client, 0, SMALL, 0), DAT_INVALID_STATE);

	DAT_CR_HANDLE request = request_from(client, server);

	FAILS(post_write(client, 0, remote_slot(server, 0, SMALL)), DAT_INVALID_STATE);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, 0, NULL), DAT_INVALID_STATE);
	accept_request(request, client, server);
	FAILS(dat_ep_reset(client->ep), DAT_INVALID_STATE);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, 0, NULL), DAT_INVALID_STATE);
	part(client, server);
	FAILS(connect_with(client, server->contact, WAIT_LIMIT, 0, NULL), DAT_INVALID_STATE);
	expect_empty(client->request_evd);
}

CASE(reset_of_an_unconnected_endpoint_keeps_its_receives)
{
	open_pair();
	post_recvs(server, 1);
	rejoin(client, server);
	post_sends(client, 1);
	expect_recvs(server, 1);
}

static void expect_idle(const struct side *side, DAT_BOOLEAN recvs, DAT_BOOLEAN requests)
{
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_EP_STATE state;

	OK(dat_ep_get_status(side->ep, &state, &recv_idle, &request_idle));
	EQUAL(recv_idle, recvs);
	EQUAL(request_idle, requests);
}

CASE(status_says_which_queues_are_idle)
{
	connect_pair();
	expect_idle(server, DAT_TRUE, DAT_TRUE);
	post_recvs(server, 2);
	expect_idle(server, DAT_FALSE, DAT_TRUE);
	post_sends(client, 2);
	expect_recvs(server, 2);
	expect_sends(client, 2);
	expect_idle(server, DAT_TRUE, DAT_TRUE);
	expect_idle(client, DAT_TRUE, DAT_TRUE);
	if (has(HAS_HELD_SENDS)) {
		post_sends(client, 1);
		expect_idle(client, DAT_TRUE, DAT_FALSE);
	}
}

CASE_IF(recv_query_counts_receives_not_yet_completed, HAS_RECV_INFO)
{
	DAT_COUNT held, span;

	connect_pair();
	post_recvs(server, 3);
	OK(dat_ep_recv_query(server->ep, &held, &span));
	EQUAL(held, 3);
	CHECK(span >= held || span == DAT_VALUE_UNKNOWN);
	post_sends(client, 1);
	expect_recvs(server, 1);
	OK(dat_ep_recv_query(server->ep, &held, NULL));
	EQUAL(held, 2);
}

static void expect_soft_watermark(void)
{
	EQUAL(expect_async(server, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, server->ep),
	      DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
}

CASE_IF(soft_watermark_fires_once_for_each_setting, HAS_WATERMARKS)
{
	connect_pair();
	OK(dat_ep_set_watermark(server->ep, 2, DAT_WATERMARK_INFINITE));
	post_recvs(server, 2);
	expect_quiet(server->async_evd);
	OK(post_recv(server, 2));
	expect_soft_watermark();
	OK(post_recv(server, 3));
	expect_quiet(server->async_evd);
	OK(dat_ep_set_watermark(server->ep, 3, DAT_WATERMARK_INFINITE));
	expect_soft_watermark();
	EQUAL(state_of(server), DAT_EP_STATE_CONNECTED);
}

CASE_IF(hard_watermark_breaks_the_connection, HAS_WATERMARKS)
{
	connect_pair();
	OK(dat_ep_set_watermark(server->ep, DAT_WATERMARK_INFINITE, 2));
	post_recvs(server, 2);
	expect_quiet(server->conn_evd);
	OK(post_recv(server, 2));
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_flushed(server->recv_evd, 3);
	expect_loss(client);
}

CASE_IF(hard_watermark_passed_beforehand_breaks_the_connection, HAS_WATERMARKS)
{
	open_pair();
	OK(dat_ep_set_watermark(server->ep, DAT_WATERMARK_INFINITE, 2));
	post_recvs(server, 3);
	join(client, server);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_loss(client);
}

CASE(shared_evd_outlives_a_freed_endpoint)
{
	connect_pair();

	const struct side other_client = sibling(client), other_server = sibling(server);
	DAT_EVENT event;

	join(&other_client, &other_server);
	post_recvs(server, 4);
	post_sends(client, 2);
	expect_sends(client, 2);
	EVENTUALLY(slot_holds(server, 1, SMALL));
	OK(dat_ep_free(server->ep));
	/* DAT lets the completions that were already there stay or go. */
	for (size_t n = 0; dat_evd_dequeue(server->recv_evd, &event) == DAT_SUCCESS; n++)
		check_completion(event, n, DAT_DTO_SUCCESS);
	exchange(&other_client, &other_server, 5);
}
