/* What must hold whatever a card's driver does. Each case names those that it is about. */
#define GROUP "habits"
#include <unistd.h>

#include "test/cards/model/card.h"
#include "test/verbs/probe.h"
#include "test/verbs/workers.h"

static DAT_IA_ATTR limits_of(const struct side *side)
{
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR limits;

	OK(dat_ia_query(side->ia, &async_evd, DAT_IA_FIELD_ALL, &limits, 0, NULL));
	return limits;
}

static void write_suppressed(size_t n, DAT_RMR_TRIPLET target)
{
	DAT_LMR_TRIPLET source = local_slot(client, n, SMALL);

	fill_slot(client, n, SMALL);
	OK(dat_ep_post_rdma_write(client->ep, 1, &source, cookie(n), &target,
				  DAT_COMPLETION_SUPPRESS_FLAG));
}

/* irdma, erdma */
CASE(empty_transfer_moves_nothing)
{
	connect_pair();

	const DAT_RMR_TRIPLET nothing = remote_slot(server, 0, 0);
	/* Every place in the queues has had a segment. */
	for (size_t n = 0; n < 2 * (size_t)adapter->depth; n++)
		exchange(client, server, n);
	blank(server->memory.bytes, server->memory.size);
	OK(dat_ep_post_rdma_write(client->ep, 0, NULL, cookie(0), &nothing, 0));
	OK(dat_ep_post_rdma_read(client->ep, 0, NULL, cookie(1), &nothing, 0));
	OK(dat_ep_post_recv(server->ep, 0, NULL, cookie(2), 0));
	OK(dat_ep_post_send(client->ep, 0, NULL, cookie(2), 0));
	expect_done(server, 2, DAT_DTO_RECEIVE, 0);
	for (size_t n = 0; n < 3; n++)
		expect_completion(client->request_evd, n, DAT_DTO_SUCCESS);
	CHECK(is_blank(server->memory.bytes, server->memory.size));
	for (size_t n = 0; n < 2 * (size_t)adapter->depth; n++)
		CHECK(slot_holds(client, n, SMALL));
}

static void outgrow_the_first_queue(void)
{
	struct side active, passive;

	open_pair();
	for (int i = 0; i < 12; i++) {
		active = sibling(client);
		passive = sibling(server);
		post_recvs(&passive, 1);
	}
	join(&active, &passive);
	post_sends(&active, 1);
	expect_recvs(&passive, 1);
	expect_sends(&active, 1);
}

/* bnxt_re */
CASE(completion_queue_that_cannot_grow_stays_usable)
{
	card.refuses_resize = true;
	outgrow_the_first_queue();
}

/* cxgb4 */
CASE(marker_follows_a_suppressed_request_or_is_not_needed)
{
	connect_pair();
	write_suppressed(0, remote_slot(server, 0, SMALL));
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_empty(client->request_evd);
	CHECK(slot_holds(server, 0, SMALL));
}

/* irdma, erdma, cxgb4 */
CASE(suppressed_success_is_not_flushed_by_a_break)
{
	connect_pair();
	write_suppressed(0, remote_slot(server, 0, SMALL));
	EVENTUALLY(slot_holds(server, 0, SMALL));
	/* Its acknowledgement is ahead of this message. */
	exchange(server, client, 1);
	await_kernel_threads();
	post_recvs(client, 1);
	OK(dat_ep_set_watermark(client->ep, DAT_WATERMARK_INFINITE, 0));
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	expect_empty(client->request_evd);
}

/* bnxt_re, irdma */
CASE_IF(error_is_not_blamed_on_a_suppressed_success, HAS_REMOTE_ERRORS)
{
	connect_pair();

	DAT_RMR_TRIPLET forbidden = remote_slot(server, 1, SMALL);
	forbidden.rmr_context ^= 0x5500;
	write_suppressed(0, remote_slot(server, 0, SMALL));
	OK(post_write(client, 1, forbidden));
	expect_completion(client->request_evd, 1, DAT_DTO_ERR_REMOTE_ACCESS);
}

/* cxgb4. The server's adapter is kept from hearing of the end, so that its posts meet the QP. */
static void *create_endpoint(void *side)
{
	sibling(side);
	return NULL;
}

CASE(post_after_the_peer_has_closed_is_flushed)
{
	connect_pair();
	exchange(client, server, 0);
	card.hold = CALL_CREATE_QP;

	struct side apart = *server;
	apart.recv_evd = apart.request_evd = new_evd(server, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
	const pthread_t thread = start_thread(create_endpoint, &apart);
	EVENTUALLY(card.holding);
	OK(dat_ep_free(client->ep));
	nap(10 * MOMENT);
	post_recvs(server, 2);
	card.holding = false;
	join_thread(thread);
	expect_flushed(server->recv_evd, 2);
}

static DAT_SRQ_HANDLE connect_with_srq(void)
{
	const DAT_EP_ATTR attributes = usual_attributes();

	open_pair();

	DAT_SRQ_HANDLE srq = new_srq(server, 4);
	OK(dat_ep_create_with_srq(server->ia, server->pz, server->recv_evd, server->request_evd,
				  server->conn_evd, srq, &attributes, &server->ep));
	join(client, server);
	return srq;
}

/* qedr. Waiting for it would take a look every few milliseconds for half a second. */
CASE_IF(closing_does_not_wait_for_an_event_that_never_comes, HAS_SRQ)
{
	connect_with_srq();
	card.vain_event_reads = 0;
	OK(dat_ep_free(server->ep));
	CHECK(card.vain_event_reads < 30);
}

/* qedr */
CASE_IF(empty_srq_is_no_failure, HAS_SRQ)
{
	DAT_SRQ_HANDLE srq = connect_with_srq();

	for (size_t n = 0; n < 2; n++) {
		DAT_LMR_TRIPLET segment = local_slot(server, n, SLOT);

		OK(dat_srq_post_recv(srq, 1, &segment, cookie(n)));
		OK(post_send(client, n, SMALL, 0));
		expect_received(server, n, SMALL);
	}
	nap(10 * MOMENT);
	expect_empty(server->async_evd);
}

/* Soft-RoCE, and so mlx5 here */
CASE_IF(srq_takes_its_segments_or_names_the_limit, HAS_SRQ)
{
	DAT_SRQ_HANDLE srq;

	capture_log();
	open_side(server);

	DAT_SRQ_ATTR attributes = { .max_recv_dtos = 4,
				    .max_recv_iov = limits_of(server).max_iov_segments_per_dto };
	const DAT_RETURN status = dat_srq_create(server->ia, server->pz, &attributes, &srq);
	if (status != DAT_SUCCESS) {
		FAILS(status, DAT_INVALID_PARAMETER);
		CHECK(logged("max_recv_iov"));
	}
}

/* mlx5 */
CASE(deepest_queue_is_made_or_the_segments_are_named)
{
	DAT_EP_ATTR attributes = usual_attributes();
	DAT_EP_HANDLE ep;

	capture_log();
	open_side(client);
	attributes.max_request_dtos = limits_of(client).max_dto_per_ep;
	attributes.max_request_iov = limits_of(client).max_iov_segments_per_dto;
	if (create_ep(client, &attributes, &ep) != DAT_SUCCESS)
		CHECK(logged("segments each"));
}

/* qedr */
CASE_IF(datagram_endpoint_that_is_claimed_can_be_made, HAS_DATAGRAMS)
{
	DAT_EP_ATTR attributes = usual_attributes();

	open_side(client);
	attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	renew_ep(client, attributes);
}

/* bnxt_re, irdma, qedr */
CASE(adapter_takes_as_many_reads_as_an_endpoint)
{
	open_adapter(client);

	const DAT_IA_ATTR limits = limits_of(client);
	CHECK(limits.max_rdma_read_in >= limits.max_rdma_read_per_ep_in);
	CHECK(limits.max_rdma_read_out >= limits.max_rdma_read_per_ep_out);
}

static void tell_vector(void)
{
	const int vector = card.last_vector - getpid() % CARD_VECTORS;

	tell(&vector, sizeof(vector));
}

CASE(processes_spread_over_the_interrupts)
{
	int difference;

	start_peer(tell_vector);
	hear(&difference, sizeof(difference));
	EQUAL(difference, 0);
	EQUAL(card.last_vector, getpid() % CARD_VECTORS);
}

static void send_twice(void)
{
	post_recvs(server, 1);
	meet();
	expect_recvs(server, 1);
	meet();
	post_sends(server, 2);
}

/* mlx5, cxgb4 */
CASE(failed_poll_breaks_the_connection_and_mistakes_no_receive)
{
	connect_to_peer(send_twice);
	meet();
	post_sends(client, 1);
	expect_sends(client, 1);
	post_recvs(client, 3);
	/* The last message of the handshake has been reaped by then. */
	expect_quiet(client->conn_evd);
	card.failing_polls = 1;
	meet();
	expect_flushed(client->recv_evd, 3);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
}

/* siw */
CASE(post_that_meets_the_end_of_its_connection_is_flushed)
{
	connect_pair();
	card.changing_state = true;
	post_sends(client, 1);
	card.changing_state = false;
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_flushed(client->request_evd, 1);
	expect_loss(client);
}

CASE(connection_outlives_a_flap_of_the_port)
{
	connect_pair();
	card_port_event(IBV_EVENT_PORT_ERR);
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
	card_port_event(IBV_EVENT_PORT_ACTIVE);
	exchange(client, server, 0);
	expect_quiet(client->conn_evd);
}
