/* The InfiniBand extensions: immediate data, atomics and counters. */
#define GROUP "extension"
#include <string.h>

#include "tools/datcheck/fixture.h"

#define IMMEDIATE 0x01020384U

static DAT_IB_EXTENSION_EVENT_DATA expect_extended(DAT_EVD_HANDLE evd, size_t n,
						   DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation,
						   size_t length)
{
	const DAT_EVENT event = expect_event(evd, (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT);
	const DAT_DTO_COMPLETION_EVENT_DATA done = check_completion(event, n, DAT_DTO_SUCCESS);
	DAT_IB_EXTENSION_EVENT_DATA extension;

	memcpy(&extension, event.event_extension_data, sizeof(extension));
	EQUAL(extension.type, type);
	EQUAL(extension.status, DAT_OP_SUCCESS);
	EQUAL(done.operation, operation);
	EQUAL(done.transfered_length, length);
	return extension;
}

static void post_immediate(size_t n, size_t length)
{
	DAT_LMR_TRIPLET segment = local_slot(client, n, length);
	DAT_RMR_TRIPLET target = remote_slot(server, n, length);

	fill_slot(client, n, length);
	OK(dat_ib_post_rdma_write_immed(client->ep, length ? 1 : 0, &segment, cookie(n), &target,
					IMMEDIATE + n, 0));
}

/* Write n consumes receive 0. */
static void expect_immediate(size_t n, size_t length)
{
	const DAT_IB_EXTENSION_EVENT_DATA arrived = expect_extended(
		server->recv_evd, 0, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED, length);

	EQUAL(arrived.val.immed.data, IMMEDIATE + n);
	CHECK(slot_holds(server, n, length));
	CHECK(is_blank(slot(server, 0), SLOT));
	expect_extended(client->request_evd, n, DAT_IB_RDMA_WRITE_IMMED,
			DAT_IB_DTO_RDMA_WRITE_IMMED, length);
}

CASE_IF(immediate_data_follows_its_write_and_takes_a_receive, HAS_IMMEDIATE)
{
	static const size_t lengths[] = { SLOT, 0, 1, SMALL };

	connect_pair();
	for (size_t i = 0; i < COUNT(lengths); i++) {
		check_context("%zu bytes", lengths[i]);
		post_recvs(server, 1);
		post_immediate(i + 1, lengths[i]);
		expect_immediate(i + 1, lengths[i]);
	}
}

CASE_IF(immediate_data_waits_for_a_receive_of_any_size, HAS_IMMEDIATE | HAS_SEND_WAITS)
{
	connect_pair();
	post_immediate(1, SLOT);
	expect_quiet(server->recv_evd);
	OK(dat_ep_post_recv(server->ep, 0, NULL, cookie(0), 0));
	expect_immediate(1, SLOT);
}

/* The first word of slot n. */
static volatile uint64_t *word(const struct side *side, size_t n)
{
	return (volatile uint64_t *)(void *)slot(side, n);
}

static DAT_RETURN post_add(const struct side *side, uint64_t amount, DAT_RMR_TRIPLET target)
{
	DAT_LMR_TRIPLET result = local_slot(side, 0, sizeof(uint64_t));

	return dat_ib_post_fetch_and_add(side->ep, amount, &result, cookie(0), &target, 0);
}

static uint64_t fetch_and_add(const struct side *side, uint64_t amount)
{
	OK(post_add(side, amount, remote_slot(server, 0, sizeof(uint64_t))));
	expect_extended(side->request_evd, 0, DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD,
			sizeof(uint64_t));
	return *word(side, 0);
}

static uint64_t compare_and_swap(uint64_t expected, uint64_t replacement)
{
	DAT_LMR_TRIPLET result = local_slot(client, 0, sizeof(uint64_t));
	DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));

	OK(dat_ib_post_cmp_and_swap(client->ep, expected, replacement, &result, cookie(0), &target,
				    0));
	expect_extended(client->request_evd, 0, DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP,
			sizeof(uint64_t));
	return *word(client, 0);
}

static bool server_word_is(uint64_t value)
{
	return __atomic_load_n(word(server, 0), __ATOMIC_SEQ_CST) == value &&
	       is_blank(slot(server, 0) + sizeof(value), SLOT);
}

CASE_IF(fetch_and_add_works_on_64_native_bits, HAS_FETCH_ADD)
{
	connect_pair();
	*server =
		with_memory(server, DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
	EQUAL(fetch_and_add(client, 0x1FFFFFFFF), 0);
	EQUAL(fetch_and_add(client, 1), 0x1FFFFFFFF);
	CHECK(server_word_is(0x200000000));
	EQUAL(fetch_and_add(client, UINT64_MAX), 0x200000000);
	CHECK(server_word_is(0x1FFFFFFFF));
}

CASE_IF(compare_and_swap_replaces_only_on_a_match, HAS_COMPARE_SWAP)
{
	connect_pair();
	*server = with_memory(server, DAT_MEM_PRIV_WRITE_FLAG);
	EQUAL(compare_and_swap(0, 0x500000007), 0);
	EQUAL(compare_and_swap(7, 9), 0x500000007);
	CHECK(server_word_is(0x500000007));
	EQUAL(compare_and_swap(0x500000007, 9), 0x500000007);
	CHECK(server_word_is(9));
}

#define ADDS 300

static void *add_ones(void *side)
{
	for (int i = 0; i < ADDS; i++)
		fetch_and_add(side, 1);
	return NULL;
}

CASE_IF(adds_over_two_connections_are_atomic, HAS_FETCH_ADD)
{
	connect_pair();

	const struct side passive = sibling(server);
	struct side active = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);

	active.request_evd = new_evd(client, 8, DAT_EVD_DTO_FLAG);
	active = sibling(&active);
	join(&active, &passive);

	const pthread_t thread = start_thread(add_ones, &active);

	add_ones(client);
	join_thread(thread);
	CHECK(server_word_is(2 * ADDS));
}

CASE_IF(atomic_needs_the_right_and_alignment, HAS_FETCH_ADD)
{
	connect_pair();

	const struct region read_only =
		register_bytes(server, slot(server, 0), SLOT, DAT_MEM_PRIV_READ_FLAG);

	OK(post_add(client, 1, remote_part(&read_only, 0, sizeof(uint64_t))));
	expect_refusal(client, server, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	rejoin(client, server);
	/* Either end may be the one that notices. */
	if (post_add(client, 1, remote_part(&server->memory, 4, sizeof(uint64_t))) == DAT_SUCCESS)
		expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(server_word_is(0));
}

static DAT_UINT64 counter(DAT_HANDLE object, int which, int reset)
{
	DAT_UINT64 value = UINT64_MAX;

	OK(dat_ib_query_counters(object, which, &value, reset));
	return value;
}

CASE_IF(counters_follow_the_traffic, HAS_COUNTERS)
{
	DAT_UINT64 *all = allocate(DCNT_EP_ALL_COUNTERS * sizeof(*all));

	connect_pair();
	for (size_t n = 0; n < 3; n++)
		exchange(client, server, n);
	write_lands(client, server, 0, remote_slot(server, 0, SLOT));
	OK(dat_ib_query_counters(client->ep, DCNT_EP_ALL_COUNTERS, all, 0));
	EQUAL(all[DCNT_EP_CONNECT], 1);
	EQUAL(all[DCNT_EP_POST_SEND], 3);
	EQUAL(all[DCNT_EP_POST_SEND_DATA], 3 * SMALL);
	EQUAL(all[DCNT_EP_POST_WRITE_DATA], SLOT);
	EQUAL(counter(server->ep, DCNT_EP_RECV_DATA, 0), 3 * SMALL);
	EQUAL(counter(server->recv_evd, DCNT_EVD_WAIT, 0), 3);
	EQUAL(counter(server->ia, DCNT_IA_SP_CR_ACCEPTED, 0), 1);
	EQUAL(counter(server->ia, DCNT_IA_PZ_CREATE, 1), 1);
	EQUAL(counter(server->ia, DCNT_IA_PZ_CREATE, 0), 0);
	EQUAL(counter(server->ia, DCNT_IA_EP_CREATE, 0), 1);
}
