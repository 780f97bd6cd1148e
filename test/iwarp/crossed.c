/*
 * The tcp provider against an iWARP device. The adapter on the command line is the device's, and
 * IWARP_TCP_ADAPTER names the other. Every case runs with tcp as the caller, and as the listener.
 */
#define GROUP "crossed"
#include <stdlib.h>

#include "tools/datcheck/fixture.h"

/* Around the padding, the size of the provider's direct path, and one frame's payload. */
static const size_t lengths[] = { 1, 2, 3, 4, 1025, 65471, 65473, 1048579 };

#define ROOM 1048640
#define OFFSET 5

static DAT_COUNT data_limit(const struct side *side)
{
	DAT_EVD_HANDLE async_evd;
	DAT_PROVIDER_ATTR provider;

	OK(dat_ia_query(side->ia, &async_evd, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider));
	return provider.max_private_data_size;
}

static void open_crossed(const struct side *on_tcp)
{
	/* Later cases share the original. */
	static struct adapter own;
	char *const on_device = adapter->name;
	char *const tcp = getenv("IWARP_TCP_ADAPTER");

	CHECK(tcp != NULL);
	own = *adapter;
	adapter = &own;
	own.name = on_tcp == client ? tcp : on_device;
	open_side(client);
	own.name = on_tcp == server ? tcp : on_device;
	open_side(server);
	listen_on(server);
	EQUAL(data_limit(client), data_limit(server));
}

static void *pattern(DAT_COUNT size, size_t from)
{
	uint8_t *bytes = allocate(UINT8_MAX);

	fill(bytes, (size_t)size, from);
	return bytes;
}

static DAT_CR_HANDLE ask(DAT_COUNT size)
{
	renew_ep(client, usual_attributes());
	OK(connect_with(client, server->contact, WAIT_LIMIT, size, pattern(size, 1)));

	DAT_CR_HANDLE request = next_request(server).cr_handle;
	const DAT_CR_PARAM asked = query_request(request);

	EQUAL(asked.private_data_size, size);
	CHECK(holds(asked.private_data, (size_t)size, 1));
	return request;
}

static void expect_answer(DAT_EVENT_NUMBER outcome, DAT_COUNT size)
{
	const DAT_CONNECTION_EVENT_DATA answer = expect_connection(client, outcome);

	EQUAL(answer.private_data_size, size);
	CHECK(holds(answer.private_data, (size_t)size, 2));
}

static void accept_carries_private_data(void)
{
	const DAT_COUNT sizes[] = { 0, 1, 57, adapter->max_request_data };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		renew_ep(server, usual_attributes());
		OK(dat_cr_accept(ask(sizes[i]), server->ep, sizes[i], pattern(sizes[i], 2)));
		expect_answer(DAT_CONNECTION_EVENT_ESTABLISHED, sizes[i]);
		expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
		exchange(client, server, i);
		part(i % 2 ? client : server, i % 2 ? server : client);
	}
}

static void reject_carries_private_data(void)
{
	const DAT_COUNT sizes[] = { 0, 1, 57, adapter->max_reject_data };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		OK(dat_cr_reject(ask(sizes[i]), sizes[i], pattern(sizes[i], 2)));
		expect_answer(DAT_CONNECTION_EVENT_PEER_REJECTED, sizes[i]);
	}
}

/* A side, and the memory that it moves data from or to. */
struct end {
	const struct side *side;
	struct region region;
};

typedef void mover(const struct end *from, const struct end *to, DAT_SEG_LENGTH length);

static void by_send(const struct end *from, const struct end *to, DAT_SEG_LENGTH length)
{
	DAT_LMR_TRIPLET source = local_part(&from->region, OFFSET, length);
	DAT_LMR_TRIPLET sink = local_part(&to->region, OFFSET, ROOM - OFFSET);

	OK(dat_ep_post_recv(to->side->ep, 1, &sink, cookie(1), 0));
	OK(dat_ep_post_send(from->side->ep, 1, &source, cookie(1), 0));
	expect_done(from->side, 1, DAT_DTO_SEND, length);
	expect_done(to->side, 1, DAT_DTO_RECEIVE, length);
}

static void by_write(const struct end *from, const struct end *to, DAT_SEG_LENGTH length)
{
	DAT_LMR_TRIPLET source = local_part(&from->region, OFFSET, length);
	DAT_RMR_TRIPLET sink = remote_part(&to->region, OFFSET, length);

	OK(dat_ep_post_rdma_write(from->side->ep, 1, &source, cookie(1), &sink, 0));
	expect_done(from->side, 1, DAT_DTO_RDMA_WRITE, length);
	exchange(from->side, to->side, 2);
}

static void by_read(const struct end *from, const struct end *to, DAT_SEG_LENGTH length)
{
	DAT_RMR_TRIPLET source = remote_part(&from->region, OFFSET, length);
	DAT_LMR_TRIPLET sink = local_part(&to->region, OFFSET, length);

	OK(dat_ep_post_rdma_read(to->side->ep, 1, &sink, cookie(1), &source, 0));
	expect_done(to->side, 1, DAT_DTO_RDMA_READ, length);
}

static void move_both_ways(mover *move)
{
	const struct end ends[] = { { client, new_region(client, ROOM, DAT_MEM_PRIV_ALL_FLAG) },
				    { server, new_region(server, ROOM, DAT_MEM_PRIV_ALL_FLAG) } };

	join(client, server);
	exchange(client, server, 0);
	for (size_t i = 0; i < 2 * COUNT(lengths); i++) {
		const struct end *from = &ends[i % 2], *to = &ends[1 - i % 2];
		const size_t length = lengths[i / 2];
		uint8_t *const sink = to->region.bytes;

		fill(from->region.bytes + OFFSET, length, i);
		blank(sink, ROOM);
		move(from, to, (DAT_SEG_LENGTH)length);
		CHECK(holds(sink + OFFSET, length, i));
		CHECK(is_blank(sink, OFFSET));
		CHECK(is_blank(sink + OFFSET + length, ROOM - OFFSET - length));
	}
	part(client, server);
}

#define BOTH_ROLES(name, body)                                                                     \
	CASE(tcp_calls_##name)                                                                     \
	{                                                                                          \
		open_crossed(client);                                                              \
		(body);                                                                            \
	}                                                                                          \
	CASE(tcp_listens_##name)                                                                   \
	{                                                                                          \
		open_crossed(server);                                                              \
		(body);                                                                            \
	}

BOTH_ROLES(accept, accept_carries_private_data())
BOTH_ROLES(reject, reject_carries_private_data())
BOTH_ROLES(send, move_both_ways(by_send))
BOTH_ROLES(write, move_both_ways(by_write))
BOTH_ROLES(read, move_both_ways(by_read))
