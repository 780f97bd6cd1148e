/* Shared receive queues. */
#define GROUP "srq"
#include "tools/datcheck/fixture.h"

#define LENGTH 8

static DAT_SRQ_HANDLE srq;

static struct side on_the_srq(void)
{
	const DAT_EP_ATTR attributes = usual_attributes();
	struct side side = *server;

	OK(dat_ep_create_with_srq(side.ia, side.pz, side.recv_evd, side.request_evd, side.conn_evd,
				  srq, &attributes, &side.ep));
	return side;
}

static DAT_RETURN post_shared(size_t n)
{
	DAT_LMR_TRIPLET segment = local_slot(server, n, SLOT);

	blank(slot(server, n), SLOT);
	return dat_srq_post_recv(srq, 1, &segment, cookie(n));
}

static void post_shared_range(size_t first, size_t end)
{
	for (size_t n = first; n < end; n++)
		OK(post_shared(n));
}

static void connect_with_srq(size_t receives)
{
	open_pair();
	srq = new_srq(server, LENGTH);
	*server = on_the_srq();
	post_shared_range(0, receives);
	join(client, server);
}

static void deliver(const struct side *from, const struct side *to, size_t n)
{
	OK(post_send(from, n, SMALL, 0));
	expect_received(to, n, SMALL);
	expect_done(from, n, DAT_DTO_SEND, SMALL);
}

static DAT_SRQ_PARAM query_srq(void)
{
	DAT_SRQ_PARAM param;

	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	return param;
}

CASE_IF(query_gives_what_it_was_created_with, HAS_SRQ)
{
	connect_with_srq(0);

	const DAT_SRQ_PARAM param = query_srq();

	CHECK(param.ia_handle == server->ia && param.pz_handle == server->pz);
	CHECK(param.max_recv_dtos >= LENGTH && param.max_recv_iov >= 1);
	EQUAL(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
	CHECK(query_ep(server).srq_handle == srq);
}

CASE_IF(query_counts_the_receives, HAS_SRQ | HAS_SRQ_INFO)
{
	connect_with_srq(3);
	EQUAL(query_srq().available_dto_count, 3);
	EQUAL(query_srq().outstanding_dto_count, 3);
	post_sends(client, 1);
	EVENTUALLY(query_srq().available_dto_count == 2);
	EQUAL(query_srq().outstanding_dto_count, 3);
	expect_recvs(server, 1);
	EQUAL(query_srq().outstanding_dto_count, 2);
}

CASE_IF(completion_names_the_endpoint_that_took_the_receive, HAS_SRQ)
{
	connect_with_srq(LENGTH);

	const struct side active = sibling(client), passive = on_the_srq();

	join(&active, &passive);
	for (size_t n = 0; n < 5 * LENGTH; n++) {
		deliver(n % 3 ? client : &active, n % 3 ? server : &passive, n);
		OK(post_shared(n + LENGTH));
	}
	exchange(&passive, &active, 0);
}

CASE_IF(post_is_checked, HAS_SRQ)
{
	connect_with_srq(0);

	const DAT_COUNT length = query_srq().max_recv_dtos;
	DAT_LMR_TRIPLET outside = local_part(&server->memory, server->memory.size, 1);

	CHECK(post_recv(server, 0) & DAT_CLASS_ERROR);
	FAILS(dat_srq_post_recv(srq, 1, &outside, cookie(0)), DAT_INVALID_PARAMETER);
	post_shared_range(0, length);
	FAILS(post_shared(length), DAT_INSUFFICIENT_RESOURCES);
	deliver(client, server, 0);
	OK(post_shared(length));
}

CASE_IF(send_waits_for_a_shared_receive, HAS_SRQ | HAS_SEND_WAITS)
{
	connect_with_srq(0);
	post_sends(client, 2);
	expect_quiet(server->recv_evd);
	post_shared_range(0, 2);
	expect_sends(client, 2);
	expect_recvs(server, 2);
}

CASE_IF(disconnect_is_reported_and_leaves_the_receives, HAS_SRQ)
{
	connect_with_srq(2);

	const struct side active = sibling(client), passive = on_the_srq();

	join(&active, &passive);
	part(client, server);
	expect_async(server, DAT_ASYNC_ERROR_EP_BROKEN, server->ep);
	expect_empty(server->recv_evd);
	deliver(&active, &passive, 0);
	part(&passive, &active);
	expect_async(server, DAT_ASYNC_ERROR_EP_BROKEN, passive.ep);
	expect_quiet(server->async_evd);
	expect_empty(client->async_evd);
	rejoin(client, server);
	deliver(client, server, 1);
}

CASE_IF(can_be_freed_with_receives_but_not_with_endpoints, HAS_SRQ)
{
	connect_with_srq(2);
	FAILS(dat_srq_free(srq), DAT_INVALID_STATE);
	OK(dat_ep_free(server->ep));
	OK(dat_srq_free(srq));
	expect_quiet(server->recv_evd);
}

static void expect_low_watermark(void)
{
	EQUAL(expect_async(server, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, srq),
	      DAT_SRQ_LOW_WATERMARK_EVENT);
}

CASE_IF(low_watermark_fires_once_for_each_setting, HAS_SRQ | HAS_WATERMARKS)
{
	connect_with_srq(4);
	FAILS(dat_srq_set_lw(srq, query_srq().max_recv_dtos + 1), DAT_INVALID_PARAMETER);
	OK(dat_srq_set_lw(srq, 3));
	EQUAL(query_srq().low_watermark, 3);
	FAILS(dat_srq_resize(srq, 2), DAT_INVALID_STATE);
	deliver(client, server, 0);
	expect_quiet(server->async_evd);
	OK(post_send(client, 1, SMALL, 0));
	expect_low_watermark();
	expect_received(server, 1, SMALL);
	expect_done(client, 1, DAT_DTO_SEND, SMALL);
	deliver(client, server, 2);
	expect_quiet(server->async_evd);
	OK(dat_srq_set_lw(srq, 2));
	expect_low_watermark();
}

CASE_IF(shrinks_no_further_than_its_receives, HAS_SRQ)
{
	connect_with_srq(4);
	FAILS(dat_srq_resize(srq, 3), DAT_INVALID_STATE);
	OK(dat_srq_resize(srq, 4));
	for (size_t n = 0; n < 4; n++)
		deliver(client, server, n);
}

CASE_IF(grows_and_keeps_its_receives, HAS_SRQ | HAS_SRQ_GROWTH)
{
	connect_with_srq(LENGTH);
	deliver(client, server, 0);
	OK(post_shared(LENGTH));
	OK(dat_srq_resize(srq, 4 * LENGTH));
	CHECK(query_srq().max_recv_dtos >= 4 * LENGTH);
	post_shared_range(LENGTH + 1, 4 * LENGTH + 1);
	for (size_t n = 1; n <= 4 * LENGTH; n++)
		deliver(client, server, n);
}

CASE_IF(low_watermark_can_be_given_at_creation, HAS_SRQ | HAS_WATERMARKS)
{
	DAT_SRQ_ATTR attributes = { .max_recv_dtos = LENGTH,
				    .max_recv_iov = 1,
				    .low_watermark = 3 };

	open_pair();
	OK(dat_srq_create(server->ia, server->pz, &attributes, &srq));
	*server = on_the_srq();
	post_shared_range(0, 4);
	join(client, server);
	expect_quiet(server->async_evd);
	post_sends(client, 2);
	expect_low_watermark();
}
