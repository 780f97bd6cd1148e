/*
 * Every operation at sizes from 0 to 4 MiB, at odd addresses and in several segments, against a
 * target in another process that polls, blocks, or stays out of the library.
 */
#define GROUP "sizes"

#include "tools/datcheck/fixture.h"

#define LARGEST_POWER 22
#define GAP 13 /* blank bytes around each segment */
#define ROOM ((1U << LARGEST_POWER) + 4096)

static DAT_DTOS operation;
static enum target {
	POLLING,
	BLOCKED,
	ABSENT
} target;

/* A message of `size` bytes, spread over a region. */
struct layout {
	DAT_LMR_TRIPLET segments[MAX_SEGMENTS];
	DAT_COUNT count;
	size_t size, extent;
};

/* Step 3k + 1 is 2^k, between its neighbours. Large powers take one of the three, to save time. */
static bool size_of_step(size_t step, size_t *size)
{
	const size_t power = step / 3;

	*size = ((size_t)1 << power) + step % 3 - 1;
	check_context("%zu bytes", *size);
	if (power > 17 && step % 3 != (power + target) % 3)
		return false;
	return *size <= (operation == DAT_DTO_SEND ? adapter->max_message : adapter->max_rdma);
}

/* `variant` chooses the alignment, the number of segments and where they are cut. */
static struct layout lay_out(const struct region *region, size_t size, size_t variant,
			     DAT_COUNT most)
{
	struct layout layout = {
		.count = 1 + (DAT_COUNT)(variant / 2 % (size_t)most),
		.size = size,
		.extent = variant % 16,
	};

	for (DAT_COUNT i = 0; i < layout.count; i++) {
		/* Some variants leave only 3 bytes, so that the last 8 span segments. */
		const size_t cut = variant % 5 == 0 && size > 3 ? size - 3 : size / 3;
		const size_t length = i == layout.count - 1 ? size : cut;

		layout.segments[i] = local_part(region, layout.extent + GAP, length);
		layout.extent += GAP + length;
		size -= length;
	}
	layout.extent += GAP;
	return layout;
}

static uint8_t *bytes_of(const DAT_LMR_TRIPLET *segment)
{
	return (uint8_t *)(uintptr_t)segment->virtual_address;
}

static void fill_layout(const struct layout *layout)
{
	size_t from = layout->size;

	for (DAT_COUNT i = 0; i < layout->count; i++) {
		fill(bytes_of(&layout->segments[i]), layout->segments[i].segment_length, from);
		from += layout->segments[i].segment_length;
	}
}

/* The segments hold the message and the gaps nothing. Leaves the region blank. */
static void check_and_blank(const struct region *region, const struct layout *layout)
{
	const uint8_t *gap = region->bytes;
	size_t from = layout->size;

	for (DAT_COUNT i = 0; i < layout->count; i++) {
		uint8_t *bytes = bytes_of(&layout->segments[i]);
		const size_t length = layout->segments[i].segment_length;

		CHECK(is_blank(gap, (size_t)(bytes - gap)));
		CHECK(holds(bytes, length, from));
		blank(bytes, length);
		gap = bytes + length;
		from += length;
	}
	CHECK(is_blank(gap, GAP));
}

static bool last_byte_is_there(const struct layout *layout)
{
	const DAT_LMR_TRIPLET *last = &layout->segments[layout->count - 1];

	return layout->size == 0 || !is_blank(bytes_of(last) + last->segment_length - 1, 1);
}

/* The message is the transfer itself, or else an empty one that the initiator sends after it. */
static void await_message(size_t step, size_t size)
{
	DAT_EVENT event;

	if (target == POLLING)
		EVENTUALLY(dat_evd_dequeue(server->recv_evd, &event) == DAT_SUCCESS);
	else
		event = next_event(server->recv_evd);
	EQUAL(check_completion(event, step, DAT_DTO_SUCCESS).transfered_length, size);
}

static void serve_step(const struct region *region, size_t step, size_t size)
{
	const bool sends = operation == DAT_DTO_SEND;
	struct layout layout = lay_out(region, size, step * 3 + 1, sends ? adapter->segments : 1);
	const DAT_RMR_TRIPLET place = {
		.virtual_address = layout.segments[0].virtual_address,
		.segment_length = (DAT_SEG_LENGTH)size,
		.rmr_context = region->remote_key,
	};

	if (operation == DAT_DTO_RDMA_READ)
		fill_layout(&layout);
	OK(dat_ep_post_recv(server->ep, sends ? layout.count : 0, layout.segments, cookie(step),
			    0));
	tell(&place, sizeof(place));
	if (target == ABSENT) {
		meet();
		EVENTUALLY(last_byte_is_there(&layout));
	} else {
		await_message(step, sends ? size : 0);
	}
	check_and_blank(region, &layout);
	if (target == ABSENT)
		await_message(step, sends ? size : 0);
}

static void initiate_step(const struct region *region, size_t step, size_t size)
{
	const DAT_COUNT most = operation == DAT_DTO_SEND	? adapter->segments
			       : operation == DAT_DTO_RDMA_READ ? adapter->read_segments
								: adapter->write_segments;
	struct layout layout = lay_out(region, size, step + target, most);
	DAT_LMR_TRIPLET *segments = layout.segments;
	DAT_RMR_TRIPLET place;

	if (operation != DAT_DTO_RDMA_READ)
		fill_layout(&layout);
	hear(&place, sizeof(place));
	if (operation == DAT_DTO_SEND)
		OK(dat_ep_post_send(client->ep, layout.count, segments, cookie(step), 0));
	else if (operation == DAT_DTO_RDMA_READ)
		OK(dat_ep_post_rdma_read(client->ep, layout.count, segments, cookie(step), &place,
					 0));
	else
		OK(dat_ep_post_rdma_write(client->ep, layout.count, segments, cookie(step), &place,
					  0));
	expect_done(client, step, operation, size);
	/* The buffer is ours again: blanking it must not reach the target. */
	check_and_blank(region, &layout);
	if (target == ABSENT)
		meet();
	if (operation != DAT_DTO_SEND) {
		OK(post_send(client, step, 0, 0));
		expect_done(client, step, DAT_DTO_SEND, 0);
	}
}

static void each_step(const struct side *side,
		      void (*take_step)(const struct region *, size_t, size_t))
{
	const struct region region = new_region(side, ROOM, DAT_MEM_PRIV_ALL_FLAG);
	size_t size;

	for (size_t step = 0; step < 3 * (LARGEST_POWER + 1); step++)
		if (size_of_step(step, &size))
			take_step(&region, step, size);
}

static void serve(void)
{
	each_step(server, serve_step);
}

static void sweep(DAT_DTOS of, enum target against)
{
	operation = of;
	target = against;
	connect_to_peer(serve);
	each_step(client, initiate_step);
}

CASE(sends_reach_a_polling_target)
{
	sweep(DAT_DTO_SEND, POLLING);
}

CASE(sends_reach_a_blocked_target)
{
	sweep(DAT_DTO_SEND, BLOCKED);
}

CASE(sends_reach_an_absent_target)
{
	sweep(DAT_DTO_SEND, ABSENT);
}

CASE(writes_reach_a_polling_target)
{
	sweep(DAT_DTO_RDMA_WRITE, POLLING);
}

CASE(writes_reach_a_blocked_target)
{
	sweep(DAT_DTO_RDMA_WRITE, BLOCKED);
}

CASE(writes_reach_an_absent_target)
{
	sweep(DAT_DTO_RDMA_WRITE, ABSENT);
}

CASE_IF(reads_reach_a_polling_target, HAS_READ)
{
	sweep(DAT_DTO_RDMA_READ, POLLING);
}

CASE_IF(reads_reach_a_blocked_target, HAS_READ)
{
	sweep(DAT_DTO_RDMA_READ, BLOCKED);
}

CASE_IF(reads_reach_an_absent_target, HAS_READ)
{
	sweep(DAT_DTO_RDMA_READ, ABSENT);
}
