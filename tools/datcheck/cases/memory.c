/* Memory regions, and the keys, ranges and rights that protect them. */
#define GROUP "memory"
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/compat.h"
#include "tools/datcheck/fixture.h"

#define LOCAL_RIGHTS (DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG)

static DAT_LMR_PARAM query_lmr(const struct region *region)
{
	DAT_LMR_PARAM param;

	OK(dat_lmr_query(region->lmr, DAT_LMR_FIELD_ALL, &param));
	return param;
}

/* A copy of the side with new slots in a PZ that is not its endpoint's. */
static struct side in_another_zone(const struct side *side)
{
	struct side other = *side;

	other.pz = new_pz(side);
	return with_memory(&other, DAT_MEM_PRIV_ALL_FLAG);
}

CASE(query_gives_what_was_registered)
{
	open_side(client);

	const struct region region =
		register_bytes(client, slot(client, 1) + 3, SMALL, DAT_MEM_PRIV_WRITE_FLAG);
	const DAT_LMR_PARAM param = query_lmr(&region);

	CHECK(param.ia_handle == client->ia && param.pz_handle == client->pz);
	CHECK(param.mem_type == DAT_MEM_TYPE_VIRTUAL && param.region_desc.for_va == region.bytes);
	EQUAL(param.length, SMALL);
	EQUAL(param.mem_priv, DAT_MEM_PRIV_WRITE_FLAG);
	EQUAL(param.lmr_context, region.local_key);
	EQUAL(param.rmr_context, region.remote_key);
	CHECK(param.registered_address <= (uintptr_t)region.bytes);
	CHECK(param.registered_address + param.registered_size >= (uintptr_t)region.bytes + SMALL);
}

CASE(only_the_handle_is_a_required_output)
{
	connect_pair();

	const DAT_REGION_DESCRIPTION where = { .for_va = server->memory.bytes };

	OK(dat_lmr_create(server->ia, DAT_MEM_TYPE_VIRTUAL, where, SLOT, server->pz,
			  DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &server->memory.lmr, NULL, NULL,
			  NULL, NULL));
	server->memory.local_key = query_lmr(&server->memory).lmr_context;
	exchange(client, server, 0);
}

CASE(impossible_regions_are_refused)
{
	open_side(client);

	const DAT_REGION_DESCRIPTION where = { .for_va = client->memory.bytes };
	struct region region = { .size = 0 };

	FAILS(register_as(client, &region, DAT_MEM_TYPE_VIRTUAL, where, 0, DAT_VA_TYPE_VA),
	      DAT_LENGTH_ERROR);
	region.size = SIZE_MAX;
	CHECK(register_as(client, &region, DAT_MEM_TYPE_VIRTUAL, where, 0, DAT_VA_TYPE_VA) &
	      DAT_CLASS_ERROR);
}

CASE(stack_and_static_memory_can_be_registered)
{
	static uint8_t in_bss[SLOT];
	uint8_t on_stack[SLOT];

	connect_pair();
	client->memory = register_bytes(client, in_bss, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	server->memory = register_bytes(server, on_stack, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	exchange(client, server, 0);
	write_lands(client, server, 0, remote_slot(server, 0, SLOT));
	OK(dat_lmr_free(server->memory.lmr));
	server->memory.bytes = NULL;
}

CASE(many_regions_have_keys_of_their_own)
{
	struct region regions[SLOTS];

	connect_pair();
	for (size_t n = 0; n < SLOTS; n++)
		regions[n] = register_bytes(server, slot(server, n), SLOT, DAT_MEM_PRIV_ALL_FLAG);
	for (size_t n = 0; n < SLOTS; n += 2)
		OK(dat_lmr_free(regions[n].lmr));
	for (size_t n = 1; n < SLOTS; n += 2)
		write_lands(client, server, n, remote_part(&regions[n], 0, SLOT));
}

CASE_IF(region_can_be_registered_again_by_its_handle, HAS_LMR_OF_LMR)
{
	connect_pair();

	const struct side local = with_memory(server, LOCAL_RIGHTS);
	const DAT_REGION_DESCRIPTION where = { .for_lmr_handle = local.memory.lmr };

	/* DAT ignores the length. */
	server->memory = (struct region){ .bytes = local.memory.bytes };
	OK(register_as(server, &server->memory, DAT_MEM_TYPE_LMR, where, DAT_MEM_PRIV_ALL_FLAG,
		       DAT_VA_TYPE_VA));
	EQUAL(query_lmr(&server->memory).mem_type, DAT_MEM_TYPE_LMR);
	write_lands(client, server, SLOTS - 1, remote_slot(server, SLOTS - 1, SLOT));
}

CASE_IF(shared_memory_can_be_registered, HAS_SHARED_LMR)
{
	const int fd = memfd_create("datcheck", MFD_CLOEXEC);
	char id[DAT_LMR_COOKIE_SIZE] = "datcheck";

	connect_pair();
	CHECK(fd >= 0 && ftruncate(fd, SLOTS * SLOT) == 0);
	server->memory.bytes = mmap(NULL, SLOTS * SLOT, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(server->memory.bytes != MAP_FAILED);

	const DAT_REGION_DESCRIPTION where = { .for_shared_memory = { server->memory.bytes, &id } };

	OK(register_as(server, &server->memory, DAT_MEM_TYPE_SHARED_VIRTUAL, where,
		       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA));
	EQUAL(query_lmr(&server->memory).mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
	exchange(client, server, 0);
	write_lands(client, server, 5, remote_slot(server, 5, SMALL));
	OK(dat_lmr_free(server->memory.lmr));
	write_is_refused(client, server, remote_slot(server, 5, SMALL));
}

CASE_IF(zero_based_region_is_addressed_by_offset, HAS_ZERO_BASE)
{
	connect_pair();

	const DAT_REGION_DESCRIPTION where = { .for_va = server->memory.bytes };
	struct region region = server->memory;

	OK(register_as(server, &region, DAT_MEM_TYPE_VIRTUAL, where, DAT_MEM_PRIV_ALL_FLAG,
		       DAT_VA_TYPE_ZB));
	EQUAL(query_lmr(&region).va_type, DAT_VA_TYPE_ZB);
	write_lands(client, server, 2, (DAT_RMR_TRIPLET){ 2 * SLOT, SMALL, region.remote_key });
	write_is_refused(client, server, (DAT_RMR_TRIPLET){ region.size, 1, region.remote_key });
}

CASE(sync_calls_take_segments_of_any_zone_and_check_them)
{
	connect_pair();

	const struct side other = in_another_zone(server);
	DAT_LMR_TRIPLET segments[] = { local_slot(server, 0, SLOT), local_slot(&other, 0, SLOT) };

	OK(post_write(client, 0, remote_slot(server, 0, SMALL)));
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, SMALL);
	exchange(client, server, 1);
	OK(dat_lmr_sync_rdma_write(server->ia, segments, COUNT(segments)));
	CHECK(slot_holds(server, 0, SMALL));
	OK(dat_lmr_sync_rdma_read(server->ia, segments, COUNT(segments)));
	segments[1] = local_part(&other.memory, other.memory.size, 1);
	FAILS(dat_lmr_sync_rdma_read(server->ia, segments, COUNT(segments)), DAT_INVALID_PARAMETER);
	FAILS(dat_lmr_sync_rdma_write(server->ia, segments, COUNT(segments)),
	      DAT_INVALID_PARAMETER);
}

/* Every kind of post gives this error, and the connection does not suffer. */
static void expect_posts_to_fail(DAT_COUNT count, DAT_LMR_TRIPLET *segments, DAT_RETURN type)
{
	const DAT_RMR_TRIPLET remote =
		remote_slot(server, 0, segments ? segments->segment_length : 0);

	FAILS(dat_ep_post_recv(client->ep, count, segments, cookie(0), 0), type);
	FAILS(dat_ep_post_send(client->ep, count, segments, cookie(0), 0), type);
	FAILS(dat_ep_post_rdma_write(client->ep, count, segments, cookie(0), &remote, 0), type);
	if (has(HAS_READ))
		FAILS(dat_ep_post_rdma_read(client->ep, count, segments, cookie(0), &remote, 0),
		      type);
	exchange(client, server, 1);
	exchange(server, client, 2);
}

CASE(post_checks_its_local_key)
{
	connect_pair();

	const struct side freed = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);
	const struct side foreign = in_another_zone(client);
	DAT_LMR_TRIPLET segment = local_slot(&freed, 0, SMALL);

	OK(dat_lmr_free(freed.memory.lmr));
	expect_posts_to_fail(1, &segment, DAT_PRIVILEGES_VIOLATION);
	segment = local_slot(&foreign, 0, SMALL);
	expect_posts_to_fail(1, &segment, DAT_PROTECTION_VIOLATION);
}

CASE(post_checks_its_local_range)
{
	connect_pair();

	const struct region inner =
		register_bytes(client, slot(client, 8), SLOT, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET outside[] = {
		local_part(&inner, (size_t)-1, 2),
		local_part(&inner, SLOT - 1, 2),
		{ UINT64_MAX - 1, SMALL, inner.local_key },
	};

	for (size_t i = 0; i < COUNT(outside); i++) {
		check_context("range %zu", i);
		expect_posts_to_fail(1, &outside[i], DAT_INVALID_PARAMETER);
	}
}

CASE(post_checks_its_number_of_segments)
{
	connect_pair();

	const DAT_EP_ATTR limits = query_ep(client).ep_attr;
	const DAT_COUNT count = MAX(limits.max_recv_iov, limits.max_request_iov) + 1;
	DAT_LMR_TRIPLET *segments = allocate((size_t)count * sizeof(*segments));

	for (DAT_COUNT i = 0; i < count; i++)
		segments[i] = local_slot(client, 0, 1);
	expect_posts_to_fail(count, segments, DAT_INVALID_PARAMETER);
	expect_posts_to_fail(-1, segments, DAT_INVALID_PARAMETER);
	expect_posts_to_fail(1, NULL, DAT_INVALID_PARAMETER);
}

CASE(receiving_needs_local_write_but_sending_needs_nothing)
{
	connect_pair();

	const struct side read_only = with_memory(client, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	const struct side write_only = with_memory(client, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);

	FAILS(post_recv(&read_only, 0), DAT_PRIVILEGES_VIOLATION);
	if (has(HAS_READ))
		FAILS(post_read(&read_only, 0, remote_slot(server, 0, SMALL)),
		      DAT_PRIVILEGES_VIOLATION);
	exchange(&write_only, server, 0);
	exchange(server, &write_only, 1);
}

CASE_IF(reading_needs_remote_write_only_if_the_attributes_say_so, HAS_READ)
{
	connect_pair();

	const struct side local = with_memory(client, LOCAL_RIGHTS);

	fill_slot(server, 0, SMALL);
	if (adapter->reads_need_remote_write) {
		FAILS(post_read(&local, 0, remote_slot(server, 0, SMALL)),
		      DAT_PRIVILEGES_VIOLATION);
		return;
	}
	OK(post_read(&local, 0, remote_slot(server, 0, SMALL)));
	expect_done(&local, 0, DAT_DTO_RDMA_READ, SMALL);
	CHECK(slot_holds(&local, 0, SMALL));
}

/* Runs `attempt` on a fresh connection for each way in which a remote triplet can be wrong. */
static void try_bad_triplets(void (*attempt)(const struct side *, const struct side *,
					     DAT_RMR_TRIPLET),
			     DAT_MEM_PRIV_FLAGS needed)
{
	open_pair();

	uint8_t *bytes = slot(server, 8);
	struct side foreign = *server;

	foreign.pz = new_pz(server);

	const struct region inner = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	const struct region freed = register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	const struct region zoned = register_bytes(&foreign, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	const struct region denied =
		register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG & ~needed);
	const struct {
		const char *fault;
		DAT_RMR_TRIPLET triplet;
	} bad[] = {
		{ "a freed key", remote_part(&freed, 0, SMALL) },
		{ "an invented key", { (uintptr_t)bytes, SMALL, ~inner.remote_key } },
		{ "another zone's key", remote_part(&zoned, 0, SMALL) },
		{ "a missing right", remote_part(&denied, 0, SMALL) },
		{ "one byte before the start", remote_part(&inner, (size_t)-1, SMALL) },
		{ "one byte past the end", remote_part(&inner, SLOT - SMALL + 1, SMALL) },
		{ "a range that wraps", { UINT64_MAX - 1, SMALL, inner.remote_key } },
	};

	/* A new region may take the freed one's place, but not its key. */
	OK(dat_lmr_free(freed.lmr));
	register_bytes(server, bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);
	for (size_t i = 0; i < COUNT(bad); i++) {
		check_context("%s", bad[i].fault);
		rejoin(client, server);
		attempt(client, server, bad[i].triplet);
	}
}

CASE(bad_write_changes_nothing_and_breaks_the_connection)
{
	try_bad_triplets(write_is_refused, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
}

CASE_IF(bad_read_fetches_nothing_and_breaks_the_connection, HAS_READ)
{
	try_bad_triplets(read_is_refused, DAT_MEM_PRIV_REMOTE_READ_FLAG);
}

CASE(large_write_one_byte_too_long_is_refused)
{
	const size_t size = MIN(adapter->max_rdma, 1U << 20);

	connect_pair();

	uint8_t *bytes = allocate(size);
	const struct region source = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = register_bytes(server, bytes, size - 1, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET target = remote_part(&sink, 0, size);
	DAT_LMR_TRIPLET segment = local_part(&source, 0, size);

	fill(source.bytes, size, 0);
	OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, 0));
	expect_refusal(client, server, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	CHECK(is_blank(bytes + size - 1, 1));
	if (has(HAS_REMOTE_ERRORS))
		CHECK(is_blank(bytes, size));
}

CASE_IF(requests_around_a_refused_one_succeed_and_are_flushed, HAS_REMOTE_ERRORS)
{
	connect_pair();
	post_recvs(server, 1);
	post_sends(client, 1);
	OK(post_write(client, 1, remote_part(&server->memory, server->memory.size, SMALL)));
	OK(post_write(client, 2, remote_slot(server, 2, SMALL)));
	expect_sends(client, 1);
	expect_refusal(client, server, 1, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_completion(client->request_evd, 2, DAT_DTO_ERR_FLUSHED);
	expect_recvs(server, 1);
	CHECK(is_blank(slot(server, 2), SLOT));
}

CASE(receive_fails_if_its_region_was_freed)
{
	connect_pair();
	post_recvs(server, 1);
	OK(dat_lmr_free(server->memory.lmr));
	post_sends(client, 1);
	expect_completion(server->recv_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_break(client);
	CHECK(is_blank(slot(server, 0), SLOT));
}

/* An adapter that has taken the data by the time of the free may deliver it. */
static void free_under_queued_request(bool sending)
{
	connect_pair();

	const struct side doomed = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);

	post_sends(client, 1);
	OK(sending ? post_send(&doomed, 1, SMALL, 0)
		   : post_write(&doomed, 1, remote_slot(server, 1, SMALL)));
	OK(dat_lmr_free(doomed.memory.lmr));
	fill(slot(&doomed, 1), SMALL, 2);
	post_recvs(server, sending ? 2 : 1);

	const DAT_DTO_COMPLETION_STATUS first =
		next_event(client->request_evd).event_data.dto_completion_event_data.status;
	const DAT_DTO_COMPLETION_STATUS status =
		next_event(client->request_evd).event_data.dto_completion_event_data.status;

	if (status == DAT_DTO_SUCCESS) {
		EQUAL(first, DAT_DTO_SUCCESS);
		EVENTUALLY(slot_holds(server, 1, SMALL) || holds(slot(server, 1), SMALL, 2));
		CHECK(slot_holds(server, 1, SMALL));
	} else {
		/* Soft-RoCE flushes all that is outstanding at a fault, the culprit too. */
		CHECK(first == DAT_DTO_SUCCESS || first == DAT_DTO_ERR_FLUSHED);
		CHECK(status == DAT_DTO_ERR_LOCAL_PROTECTION || status == DAT_DTO_ERR_FLUSHED);
		CHECK(!holds(slot(server, 1), SMALL, 2));
	}
}

CASE_IF(queued_send_does_not_read_a_freed_region, HAS_HELD_SENDS)
{
	free_under_queued_request(true);
}

CASE_IF(queued_write_does_not_read_a_freed_region, HAS_HELD_SENDS)
{
	free_under_queued_request(false);
}

CASE(write_stops_midway_when_its_region_is_freed)
{
	const size_t size = MIN(adapter->max_rdma, 4 << 20);

	connect_pair();

	const struct region source = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET segment = local_part(&source, 0, size);
	const DAT_RMR_TRIPLET target = remote_part(&sink, 0, size);

	fill(source.bytes, size, 0);
	OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, 0));
	EVENTUALLY(!is_blank(sink.bytes, 1));
	OK(dat_lmr_free(sink.lmr));
	blank(sink.bytes, size);
	expect_event(client->request_evd, DAT_DTO_COMPLETION_EVENT);
	nap(MOMENT);
	CHECK(is_blank(sink.bytes, size));
}

CASE_IF(queued_read_fails_if_its_region_was_freed, HAS_READ | HAS_HELD_SENDS)
{
	connect_pair();

	const struct side doomed = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);

	fill_slot(server, 1, SMALL);
	post_sends(client, 1);
	OK(post_read(&doomed, 1, remote_slot(server, 1, SMALL)));
	OK(dat_lmr_free(doomed.memory.lmr));
	post_recvs(server, 1);
	expect_sends(client, 1);
	expect_completion(client->request_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
	CHECK(is_blank(slot(&doomed, 1), SLOT));
}
