/*
 * Two processes play ping-pong as MPI libraries do: each spins on the last 32 bits of a message,
 * trusts everything before them, and overwrites them at once.
 */
#define GROUP "trailer"
#include <sys/param.h>

#include "tools/datcheck/fixture.h"

#define ROUNDS 120
#define ROOM (512 * 1024 + 8)
#define LINE 64

static DAT_DTOS operation;
static bool polls_first;
static size_t end_in_line; /* where each message ends within a cache line */

/* Every message ends at the end of its region. */
struct player {
	const struct side *side;
	struct region in, out, remote;
	DAT_EVD_HANDLE idle_evd;
};

static size_t size_of(uint32_t round)
{
	static const size_t sizes[] = { 4, 8, 11, 64, 61, 200, 1028, 4096, 9001, 65540, 70, 12 };
	const size_t size = round % 29 ? sizes[round % COUNT(sizes)] : ROOM;

	return MIN(size, MIN(adapter->max_message, adapter->max_rdma));
}

/* No byte is blank, so a trailer that lands in pieces shows. */
static uint32_t trailer_of(uint32_t round)
{
	return round * 0x01010101U;
}

typedef uint32_t __attribute__((aligned(1), may_alias)) unaligned_32;

static volatile unaligned_32 *trailer_in(const struct region *region)
{
	return (volatile unaligned_32 *)(region->bytes + ROOM - sizeof(uint32_t));
}

static struct region new_room(const struct side *side)
{
	uint8_t *bytes = allocate(ROOM + LINE);

	return register_bytes(side, bytes + (end_in_line - ((uintptr_t)bytes + ROOM)) % LINE, ROOM,
			      DAT_MEM_PRIV_ALL_FLAG);
}

__attribute__((no_sanitize_thread)) static uint32_t take_trailer(const struct region *region)
{
	volatile unaligned_32 *trailer = trailer_in(region);
	const volatile uint8_t *last_byte = region->bytes + ROOM - 1;

	for (int spin = 0; spin < 2000; spin++) {
		uint32_t value = 0;

		/* No processor promises to load a word whole that is not aligned. */
		if (end_in_line % sizeof(uint32_t) == 0)
			value = __atomic_load_n((const volatile uint32_t *)trailer,
						__ATOMIC_ACQUIRE);
		else if (__atomic_load_n(last_byte, __ATOMIC_ACQUIRE))
			value = *trailer;
		if (value) {
			*trailer = 0;
			return value;
		}
	}
	return 0;
}

static void prepare(const struct player *player, uint32_t round)
{
	const size_t size = size_of(round);
	DAT_LMR_TRIPLET segment = local_part(&player->in, ROOM - size, size);

	if (operation == DAT_DTO_SEND)
		OK(dat_ep_post_recv(player->side->ep, 1, &segment, cookie(round), 0));
}

static void pitch(const struct player *player, uint32_t round)
{
	const size_t size = size_of(round);
	const DAT_RMR_TRIPLET target = remote_part(&player->remote, ROOM - size, size);
	DAT_LMR_TRIPLET segment = local_part(&player->out, ROOM - size, size);
	DAT_EP_HANDLE ep = player->side->ep;

	fill(player->out.bytes + ROOM - size, size, round);
	*trailer_in(&player->out) = trailer_of(round);
	if (operation == DAT_DTO_SEND)
		OK(dat_ep_post_send(ep, 1, &segment, cookie(round), 0));
	else
		OK(dat_ep_post_rdma_write(ep, 1, &segment, cookie(round), &target, 0));
}

static void await(const struct player *player, uint32_t round)
{
	const size_t size = size_of(round), payload = size - sizeof(uint32_t);
	const size_t tail = MIN(payload, 64);
	const uint8_t *bytes = player->in.bytes + ROOM - size;
	uint32_t trailer;

	check_context("round %u of %zu bytes", round, size);
	if (polls_first)
		expect_empty(player->idle_evd);
	if (!has(HAS_LAST_WORD_LAST)) {
		/* Then all that is left to check is that the message lands unaided. */
		EVENTUALLY(*trailer_in(&player->in) == trailer_of(round) &&
			   holds(bytes, payload, round));
		if (operation == DAT_DTO_SEND)
			expect_done(player->side, round, DAT_DTO_RECEIVE, size);
		return;
	}
	EVENTUALLY((trailer = take_trailer(&player->in)) != 0);
	/* The end first, before a late copy can catch up. */
	CHECK(holds(bytes + payload - tail, tail, round + payload - tail));
	CHECK(holds(bytes, payload, round));
	EQUAL(trailer, trailer_of(round));
	if (operation == DAT_DTO_SEND)
		expect_done(player->side, round, DAT_DTO_RECEIVE, size);
	/* A trailer that is stored twice would be back by now, or spoil the next round. */
	CHECK(is_blank(bytes + payload, sizeof(uint32_t)));
}

/* The client sends the odd rounds and the server the even ones. */
static void play(const struct side *side)
{
	struct player player = {
		.side = side,
		.idle_evd = new_evd(side, 1, DAT_EVD_DTO_FLAG),
		.in = new_room(side),
		.out = new_room(side),
	};
	uint32_t round = 1;

	if (side == server)
		prepare(&player, round);
	tell(&player.in, sizeof(player.in));
	hear(&player.remote, sizeof(player.remote));
	if (side == server)
		await(&player, round++);
	for (; round <= ROUNDS; round += 2) {
		prepare(&player, round + 1);
		pitch(&player, round);
		if (round < ROUNDS)
			await(&player, round + 1);
		expect_done(side, round, operation, size_of(round));
	}
}

static void play_server(void)
{
	play(server);
}

static void ping_pong(DAT_DTOS with, bool polling_first)
{
	operation = with;
	polls_first = polling_first;
	connect_to_peer(play_server);
	play(client);
}

CASE(write_lands_unaided_with_its_last_word_last)
{
	ping_pong(DAT_DTO_RDMA_WRITE, false);
}

CASE(send_lands_unaided_with_its_last_word_last)
{
	ping_pong(DAT_DTO_SEND, false);
}

CASE(write_lands_when_the_target_polled_once_and_left)
{
	ping_pong(DAT_DTO_RDMA_WRITE, true);
}

CASE(send_lands_when_the_target_polled_once_and_left)
{
	ping_pong(DAT_DTO_SEND, true);
}

/* Its last 8 bytes lie in two cache lines, and the trailer is aligned. */
CASE(write_that_ends_just_inside_a_cache_line_lands_in_order)
{
	end_in_line = 4;
	ping_pong(DAT_DTO_RDMA_WRITE, false);
}

CASE(write_with_an_unaligned_trailer_lands_in_order)
{
	end_in_line = 2;
	ping_pong(DAT_DTO_RDMA_WRITE, false);
}

CASE(send_with_an_unaligned_trailer_lands_in_order)
{
	end_in_line = 1;
	ping_pong(DAT_DTO_SEND, true);
}
