/*
 * Boards: where two adapters ring each other's bells, so that no third can touch them. A lane with
 * several boards learns from the hints which to look at. A peer that spoils those delays the others
 * by some thousand polls at most, since the boards are also looked at in turn, and all of them
 * before a sleep. Guarded peers have no hints, and each poll looks at a few of their boards.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <dapl/kit/heap.h>

#include "providers/shm/shm.h"

#define GUARDED_PER_POLL 8U

static struct board *board_new(struct peer *peer, struct shm_board *shared, int fd,
			       enum side_index side)
{
	struct stat status;
	struct board *board =
		shared && fstat(fd, &status) == 0 ? heap_zeroed(sizeof(*board)) : NULL;

	if (!board) {
		if (shared)
			munmap(shared, sizeof(*shared));
		return NULL;
	}
	board->shared = shared;
	board->side = side;
	board->identity = status.st_ino;
	board->hint = shm_hint_of(board->identity);
	board->peer = peer;
	board->users = 1;
	peer->users++;
	list_append(&peer->boards, &board->peer_node);
	list_append(&peer->shm->boards, &board->node);
	return board;
}

struct board *board_create(struct peer *peer, int *fd)
{
	struct shm_board *shared =
		memory_create("nudapl-board", sizeof(*shared), SHARED_READ_WRITE, fd);

	return board_new(peer, shared, *fd, SIDE_PASSIVE);
}

struct board *board_map(struct peer *peer, int fd)
{
	return board_new(peer, memory_map(fd, sizeof(struct shm_board), SHARED_READ_WRITE), fd,
			 SIDE_ACTIVE);
}

struct board *board_find(struct peer *peer, enum side_index side, const uint64_t *identity)
{
	list_for_each (node, &peer->boards) {
		struct board *board = container_of(node, struct board, peer_node);

		if (board->side == side && (!identity || board->identity == *identity)) {
			board->users++;
			return board;
		}
	}
	return NULL;
}

void board_put(struct board *board)
{
	if (--board->users)
		return;
	munmap(board->shared, sizeof(*board->shared));
	list_remove(&board->node);
	list_remove(&board->peer_node);
	peer_put(board->peer);
	free(board);
}

static _Atomic uint64_t *own_groups(const struct lane *lane, const struct board *board)
{
	return &board->shared->lanes[lane->pub->index].bells[board->side].groups;
}

static _Atomic uint64_t *own_hints(const struct lane *lane)
{
	return &lane->shm->hints->lanes[lane->pub->index].boards;
}

static struct board *only_board(const struct lane *lane)
{
	return container_of(lane->boards[__builtin_ctzll(lane->hints_in_use)].next,
			    struct board_use, node)
		->board;
}

/* The hints are not cleared while there is one board, so they hold for it when another comes. */
static void choose_news(struct lane *lane)
{
	static _Atomic uint64_t always = 1;

	if (lane->board_count == 1)
		lane->news = own_groups(lane, only_board(lane));
	else
		lane->news = lane->guarded_count ? &always : own_hints(lane);
}

void link_join_lane(struct link *link)
{
	struct lane *lane = link->lane;
	struct board *board = link->board;
	struct board_use *use = board_use_of(link);
	const uint32_t index = lane->pub->index;

	lane->links[link->id] = link;
	if (!use->links++) {
		use->board = board;
		list_append(&lane->boards[board->hint], &use->node);
		lane->hints_in_use |= UINT64_C(1) << board->hint;
		lane->board_count++;
		if (peer_is_guarded(board->peer))
			guarded_join(lane, use);
		choose_news(lane);
	}
	link->claim = &board->shared->lanes[index].claims[board->side];
	board->shared->claiming_lanes[board->side] |= UINT32_C(1) << index;
	/* Pairs with peer_ring(): either it rings this lane, or our next look at the link sees why.
	 */
	atomic_store(&link->mine->lane, index);
}

void link_leave_lane(struct link *link)
{
	struct lane *lane = link->lane;
	struct board_use *use = board_use_of(link);

	lane_wake_late(lane);
	link_unschedule(link);
	list_remove(&link->awaiting_node);
	list_remove(&link->pages_node);
	link->shortcut.key = 0;
	lane->links[link->id] = NULL;
	if (--use->links)
		return;
	backing_unmap_all(use);
	list_remove(&use->node);
	if (list_empty(&lane->boards[link->board->hint]))
		lane->hints_in_use &= ~(UINT64_C(1) << link->board->hint);
	lane->board_count--;
	if (peer_is_guarded(link->peer))
		guarded_leave(lane, use);
	choose_news(lane);
}

/* These pair with the exchanges in answer_board() and answer_news(). */
static void ring_lane(const struct link *link, uint32_t lane, bool urgent)
{
	const struct board *board = link->board;
	const uint32_t word = link->peer_id / 64;
	const uint64_t hint = UINT64_C(1) << board->hint;
	_Atomic uint64_t *groups = &board->shared->lanes[lane].bells[!board->side].groups;
	struct shm_hints *hints = link->peer->hints;

	if (!atomic_compare_exchange_strong(groups, &(uint64_t){ 0 },
					    (uint64_t)(link->peer_id + 1) << SHM_GROUPS)) {
		*shm_bell_word(board->shared, !board->side, lane, word) |= UINT64_C(1)
									   << link->peer_id % 64;
		*groups |= UINT64_C(1) << word / SHM_WORDS_PER_GROUP;
	}
	if (hints && !(hints->lanes[lane].boards & hint))
		hints->lanes[lane].boards |= hint;
	link_wake(link, lane, urgent);
}

void peer_ring(const struct link *link, bool urgent)
{
	const uint32_t lane = link->theirs->lane % SHM_LANES;

	ring_lane(link, lane, urgent);

	/* Ringing was a fence, so a move after this look finds the news by itself. */
	const uint32_t later_lane = link->theirs->lane % SHM_LANES;
	if (unlikely(later_lane != lane))
		ring_lane(link, later_lane, urgent);
}

static struct link *link_on(const struct lane *lane, const struct board *board, uint64_t id)
{
	struct link *link = id < lane->link_slots ? lane->links[id] : NULL;

	return link && link->board == board && link->live ? link : NULL;
}

static void answer_link(struct link *link)
{
	if (link)
		bell_rang(link);
}

static void answer_word(const struct lane *lane, const struct board *board, uint32_t word)
{
	_Atomic uint64_t *bells = shm_bell_word(board->shared, board->side, lane->pub->index, word);

	for (uint64_t bits = *bells ? atomic_exchange(bells, 0) : 0; bits; bits &= bits - 1)
		answer_link(link_on(lane, board, word * 64 + (uint32_t)__builtin_ctzll(bits)));
}

static void answer_board(const struct lane *lane, const struct board *board)
{
	_Atomic uint64_t *own = own_groups(lane, board);
	const uint32_t words = lane->link_slots / 64;
	uint64_t news = *own;

	if (!news)
		return;

	/* Its lines travel while the exchange waits for the bell's. */
	const struct link *first = link_on(lane, board, (news >> SHM_GROUPS) - 1);
	if (first)
		link_prefetch(first);
	news = atomic_exchange(own, 0);
	answer_link(link_on(lane, board, (news >> SHM_GROUPS) - 1));
	for (uint32_t groups = (uint32_t)news; groups; groups &= groups - 1) {
		const uint32_t start = (uint32_t)__builtin_ctz(groups) * SHM_WORDS_PER_GROUP;

		for (uint32_t word = start; word < MIN(words, start + SHM_WORDS_PER_GROUP); word++)
			answer_word(lane, board, word);
	}
}

static void answer_hints(const struct lane *lane, uint64_t hints)
{
	for (hints &= lane->hints_in_use; hints; hints &= hints - 1) {
		list_for_each (node, &lane->boards[__builtin_ctzll(hints)])
			answer_board(lane, container_of(node, struct board_use, node)->board);
	}
}

static void answer_guarded(struct lane *lane)
{
	for (unsigned int i = 0; i < MIN(lane->guarded_count, GUARDED_PER_POLL); i++) {
		struct list *node = list_pop(&lane->guarded);

		list_append(&lane->guarded, node);
		answer_board(lane, container_of(node, struct board_use, guarded_node)->board);
	}
}

void answer_news(struct lane *lane)
{
	if (lane->board_count == 1) {
		answer_board(lane, only_board(lane));
		return;
	}
	if (*own_hints(lane))
		answer_hints(lane, atomic_exchange(own_hints(lane), 0));
	answer_guarded(lane);
}

void answer_some_boards(struct lane *lane)
{
	if (!lane->hints_unchecked)
		lane->hints_unchecked = lane->hints_in_use;
	answer_hints(lane, lane->hints_unchecked & -lane->hints_unchecked);
	lane->hints_unchecked &= lane->hints_unchecked - 1;
}

void answer_all_boards(struct lane *lane)
{
	answer_hints(lane, UINT64_MAX);
}
