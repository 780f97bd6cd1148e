/* RDMA writes and reads: lengths, order and depth. Their sizes are swept in sizes.c. */
#define GROUP "rdma"
#include <sys/param.h>

#include "tools/datcheck/fixture.h"

CASE(write_gives_the_target_no_event)
{
	connect_pair();
	post_recvs(server, 1);
	write_lands(client, server, 1, remote_slot(server, 1, SMALL));
	expect_quiet(server->recv_evd);
	expect_empty(server->request_evd);
	write_lands(server, client, 2, remote_slot(client, 2, SLOT));
}

CASE(write_may_be_shorter_than_its_target_but_not_longer)
{
	connect_pair();

	const DAT_RMR_TRIPLET target = remote_slot(server, 0, SMALL);
	DAT_LMR_TRIPLET segment = local_slot(client, 0, SMALL + 1);

	fill_slot(client, 0, SLOT);
	FAILS(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, 0),
	      DAT_LENGTH_ERROR);
	FAILS(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), NULL, 0),
	      DAT_INVALID_PARAMETER);
	segment.segment_length = SMALL - 1;
	OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(0), &target, 0));
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, SMALL - 1);
	exchange(client, server, 1);
	CHECK(slot_holds(server, 0, SMALL - 1));
}

CASE_IF(read_may_have_more_room_than_it_needs_but_not_less, HAS_READ)
{
	connect_pair();

	const DAT_RMR_TRIPLET source = remote_slot(server, 0, SMALL);
	DAT_LMR_TRIPLET segment = local_slot(client, 0, SMALL - 1);

	fill_slot(server, 0, SLOT);
	FAILS(dat_ep_post_rdma_read(client->ep, 1, &segment, cookie(0), &source, 0),
	      DAT_LENGTH_ERROR);
	segment.segment_length = SLOT;
	OK(dat_ep_post_rdma_read(client->ep, 1, &segment, cookie(0), &source, 0));
	expect_done(client, 0, DAT_DTO_RDMA_READ, SMALL);
	CHECK(slot_holds(client, 0, SMALL));
}

CASE(writes_of_any_size_land_in_order_before_a_later_send)
{
	const size_t large = MIN(adapter->max_rdma, 300000);
	const size_t sizes[] = { large, 8, large / 2, 5000, large / 4, 64, 1 };

	connect_pair();

	const struct region source =
		new_region(client, large + COUNT(sizes), DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = new_region(server, large, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET target = remote_part(&sink, 0, large);

	fill(source.bytes, source.size, 0);
	for (size_t round = 0; round < 10; round++) {
		check_context("round %zu", round);
		OK(post_recv(server, COUNT(sizes)));
		/* All start at the same address, each with the pattern shifted by one more. */
		for (size_t n = 0; n < COUNT(sizes); n++) {
			DAT_LMR_TRIPLET segment = local_part(&source, n, MIN(sizes[n], large));

			OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(n), &target, 0));
		}
		OK(post_send(client, COUNT(sizes), SMALL, 0));
		expect_received(server, COUNT(sizes), SMALL);
		for (size_t n = COUNT(sizes), covered = 0; n--;) {
			const size_t end = MAX(MIN(sizes[n], large), covered);

			CHECK(holds(sink.bytes + covered, end - covered, covered + n));
			covered = end;
		}
		for (size_t n = 0; n <= COUNT(sizes); n++)
			expect_completion(client->request_evd, n, DAT_DTO_SUCCESS);
	}
}

CASE_IF(write_does_not_overtake_a_waiting_send, HAS_HELD_SENDS)
{
	connect_pair();
	post_sends(client, 1);
	OK(post_write(client, 1, remote_slot(server, 1, SLOT)));
	expect_quiet(client->request_evd);
	CHECK(is_blank(slot(server, 1), SLOT));
	post_recvs(server, 1);
	expect_sends(client, 1);
	expect_done(client, 1, DAT_DTO_RDMA_WRITE, SLOT);
}

CASE_IF(read_sees_the_write_before_it, HAS_READ)
{
	connect_pair();
	for (size_t n = 0; n < 100; n += 2) {
		const DAT_RMR_TRIPLET place = remote_slot(server, 0, SLOT);

		OK(post_write(client, n, place));
		OK(post_read(client, n + 1, place));
		expect_done(client, n, DAT_DTO_RDMA_WRITE, SLOT);
		expect_done(client, n + 1, DAT_DTO_RDMA_READ, SLOT);
		CHECK(holds(slot(client, n + 1), SLOT, n * SLOT));
	}
}

CASE_IF(fenced_send_carries_what_the_read_fetched, HAS_READ | HAS_FENCE)
{
	connect_pair();
	for (size_t n = 1; n < 50; n++) {
		DAT_LMR_TRIPLET segment = local_slot(client, n, SMALL);

		fill(slot(server, 0), SMALL, n * SLOT);
		OK(post_recv(server, n));
		OK(post_read(client, n, remote_slot(server, 0, SMALL)));
		OK(dat_ep_post_send(client->ep, 1, &segment, cookie(n),
				    DAT_COMPLETION_BARRIER_FENCE_FLAG));
		expect_received(server, n, SMALL);
		expect_done(client, n, DAT_DTO_RDMA_READ, SMALL);
		expect_done(client, n, DAT_DTO_SEND, SMALL);
	}
}

/* The read is long, so that a request which does not wait for it finds its end missing. */
CASE_IF(fenced_write_and_read_wait_for_the_read_before, HAS_READ | HAS_FENCE)
{
	const size_t size = (size_t)256 * 1024;

	connect_pair();

	const struct region there = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region here = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET source = remote_part(&there, 0, size);
	const DAT_RMR_TRIPLET target = remote_slot(server, 0, SMALL);
	DAT_LMR_TRIPLET whole = local_part(&here, 0, size);
	DAT_LMR_TRIPLET end = local_part(&here, size - SMALL, SMALL);
	DAT_LMR_TRIPLET copy = local_slot(client, 0, SMALL);

	for (size_t n = 1; n < 8; n++) {
		fill(there.bytes + size - SMALL, SMALL, n);
		OK(dat_ep_post_rdma_read(client->ep, 1, &whole, cookie(0), &source, 0));
		OK(dat_ep_post_rdma_write(client->ep, 1, &end, cookie(1), &target,
					  DAT_COMPLETION_BARRIER_FENCE_FLAG));
		OK(dat_ep_post_rdma_read(client->ep, 1, &copy, cookie(2), &target,
					 DAT_COMPLETION_BARRIER_FENCE_FLAG));
		/* The write goes on without a call. */
		EVENTUALLY(holds(slot(server, 0), SMALL, n));
		expect_done(client, 0, DAT_DTO_RDMA_READ, size);
		expect_done(client, 1, DAT_DTO_RDMA_WRITE, SMALL);
		expect_done(client, 2, DAT_DTO_RDMA_READ, SMALL);
		CHECK(holds(slot(client, 0), SMALL, n));
	}
}

CASE_IF(reads_queue_up_both_ways_when_depths_differ, HAS_READ)
{
	DAT_EP_ATTR shallow = usual_attributes();

	open_pair();
	shallow.max_rdma_read_in = shallow.max_rdma_read_out = 1;
	renew_ep(server, shallow);
	join(client, server);
	exchange(client, server, 0);
	for (size_t n = 0; n < 8; n++) {
		fill_slot(server, n, SLOT);
		fill_slot(client, n + 8, SLOT);
	}
	for (size_t n = 0; n < 8; n++) {
		OK(post_read(client, n, remote_slot(server, n, SLOT)));
		OK(post_read(server, n + 8, remote_slot(client, n + 8, SLOT)));
	}
	for (size_t n = 0; n < 8; n++) {
		expect_done(client, n, DAT_DTO_RDMA_READ, SLOT);
		expect_done(server, n + 8, DAT_DTO_RDMA_READ, SLOT);
		CHECK(slot_holds(client, n, SLOT) && slot_holds(server, n + 8, SLOT));
	}
}

CASE_IF(large_transfers_cross_without_deadlock, HAS_READ)
{
	const size_t size = MIN(adapter->max_rdma, 1U << 20);
	const struct side *const sides[] = { client, server };
	struct region regions[2];

	connect_pair();
	exchange(client, server, 0);
	/* Three parts: the side's own data, what it reads, and what is written to it. */
	for (size_t i = 0; i < 2; i++) {
		regions[i] = new_region(sides[i], 3 * size, DAT_MEM_PRIV_ALL_FLAG);
		fill(regions[i].bytes, size, i);
	}
	for (size_t i = 0; i < 2; i++) {
		const DAT_RMR_TRIPLET source = remote_part(&regions[!i], 0, size);
		const DAT_RMR_TRIPLET target = remote_part(&regions[!i], 2 * size, size);
		DAT_LMR_TRIPLET own = local_part(&regions[i], 0, size);
		DAT_LMR_TRIPLET fetched = local_part(&regions[i], size, size);

		OK(dat_ep_post_rdma_write(sides[i]->ep, 1, &own, cookie(0), &target, 0));
		OK(dat_ep_post_rdma_read(sides[i]->ep, 1, &fetched, cookie(1), &source, 0));
	}
	for (size_t i = 0; i < 2; i++) {
		expect_done(sides[i], 0, DAT_DTO_RDMA_WRITE, size);
		expect_done(sides[i], 1, DAT_DTO_RDMA_READ, size);
		CHECK(holds(regions[i].bytes + size, size, !i));
		CHECK(holds(regions[!i].bytes + 2 * size, size, i));
	}
}

CASE_IF(read_can_land_through_a_remote_key, HAS_READ)
{
	connect_pair();

	const DAT_RMR_TRIPLET source = remote_slot(server, 0, SMALL);
	const struct side closed = with_memory(client, DAT_MEM_PRIV_READ_FLAG);
	DAT_RMR_TRIPLET sink = remote_slot(&closed, 0, SMALL);

	fill_slot(server, 0, SLOT);
	FAILS(dat_ep_post_rdma_read_to_rmr(client->ep, &sink, cookie(0), &source, 0),
	      DAT_PRIVILEGES_VIOLATION);
	sink = remote_slot(client, 0, SMALL);
	OK(dat_ep_post_rdma_read_to_rmr(client->ep, &sink, cookie(0), &source, 0));
	expect_done(client, 0, DAT_DTO_RDMA_READ, SMALL);
	CHECK(slot_holds(client, 0, SMALL));
}
