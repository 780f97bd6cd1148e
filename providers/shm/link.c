/*
 * A link's life. An orderly end takes two steps on each side, LEAVING and DRAINED, so that each
 * knows for certain which of its requests the other has taken.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

/* How long a peer that began to leave has to finish. */
#define GOODBYE_TIME DAPL_MILLISECONDS(500)

bool links_make_room(struct link ***links, uint32_t *slots, uint32_t wanted)
{
	if (*slots >= wanted)
		return true;

	struct link **grown = heap_array(*links, wanted, sizeof(void *));
	if (!grown)
		return false;
	memset(grown + *slots, 0, (wanted - *slots) * sizeof(void *));
	*links = grown;
	*slots = wanted;
	return true;
}

/* Every lane's table grows here, so that a link can move to any. */
static bool grow_tables(struct shm *shm)
{
	const uint32_t slots = shm->link_slots ? 2 * shm->link_slots : 64;

	for (size_t i = 0; i < SHM_LANES && shm->lanes[i]; i++) {
		struct lane *lane = shm->lanes[i];

		dapl_lane_hold(lane->pub);
		if (!links_make_room(&lane->links, &lane->link_slots, slots))
			return false;
	}
	return links_make_room(&shm->links, &shm->link_slots, slots);
}

static bool assign_id(struct shm *shm, struct link *link)
{
	while (shm->first_free_link < shm->link_slots && shm->links[shm->first_free_link])
		shm->first_free_link++;
	if (shm->first_free_link == shm->link_slots && !grow_tables(shm))
		return false;
	link->id = shm->first_free_link;
	shm->links[link->id] = link;
	return true;
}

static void report_end(struct link *link, enum dapl_report report)
{
	link->live = false;
	link->transmitting = false;
	dapl_connection_report(link->ep, report, NULL);
}

static void goodbye_overdue(struct dapl_timer *timer)
{
	struct link *link = container_of(timer, struct link, timer);

	dapl_lane_hold(link->ep->lane);
	report_end(link, DAPL_CLOSED);
}

DAT_RETURN link_open(struct dapl_ep *ep)
{
	struct link *link = heap_lines_zeroed(sizeof(*link));

	if (!link || !assign_id(ep->ia->provider, link)) {
		free(link);
		return DAPL_NO_MEMORY;
	}
	link->ep = ep;
	link->shm = ep->ia->provider;
	link->lane = ep->lane->provider;
	link->next_work = ep->requests.tail;
	link->timer.expired = goodbye_overdue;
	list_init(&link->active_node);
	list_init(&link->awaiting_node);
	list_init(&link->pages_node);
	ep->provider = link;
	return DAT_SUCCESS;
}

void link_meet(struct link *link, struct board *board, const struct shm_message *message,
	       struct shm_segment *segment)
{
	const enum side_index side = board->side;
	struct peer *peer = board->peer;

	dapl_lane_hold(link->ep->lane);
	link->segment = segment;
	link->side = side;
	link->mine = &segment->sides[side];
	link->theirs = &segment->sides[!side];
	link->outbox = segment->slots[side];
	link->inbox = segment->slots[!side];
	link->out_bulk = segment->bulk[side];
	link->in_bulk = segment->bulk[!side];
	link->peer = peer;
	link->ep->peer_process = peer->pid;
	link->board = board;
	board->users++;
	link->peer_id = message->link_id;
	link->peer_zone = message->zone;
	link->written = link->reaped = link->simple_since = shm_first_record(link->id);
	link->received = link->acked = shm_first_record(link->peer_id);
	store_relaxed(&link->mine->acked, link->acked);
	list_append(&peer->links, &link->peer_node);
	store_relaxed(&link->mine->can_reach, peer->reachable);
	link_join_lane(link);
}

void link_moved(struct dapl_ep *ep, struct dapl_lane *from)
{
	struct link *link = ep->provider;
	const bool was_watched = link->heat != HEAT_COLD;
	const bool was_awaiting = list_linked(&link->awaiting_node);
	const bool had_pages = list_linked(&link->pages_node);

	(void)from;
	if (link->peer)
		link_leave_lane(link);
	link->lane = ep->lane->provider;
	if (!link->peer)
		return;
	link_join_lane(link);
	if (was_watched)
		link_cool(link, dapl_now());
	if (was_awaiting)
		list_append(&link->lane->awaiting, &link->awaiting_node);
	if (had_pages)
		link_note_pages(link);
	link_schedule(link);
	dapl_lane_rearm(ep->lane);
}

void link_establish(struct link *link, const struct dapl_private_data *data)
{
	dapl_lane_hold(link->ep->lane);
	link->live = true;
	link->transmitting = true;
	dapl_connection_report(link->ep, DAPL_ESTABLISHED, data);
	/* A bell that rang before now was ignored. */
	if (link_has_record(link) || load_acquire(&link->theirs->state) != SHM_OPEN) {
		link_schedule(link);
		dapl_lane_rearm(link->ep->lane);
	}
}

static void announce(struct link *link, enum shm_state state)
{
	link->state = state;
	link->transmitting = false;
	/* Pairs with claim() in the peer, and publishes `acked` and `refusal`. */
	atomic_store(&link->mine->state, state);
	/* A hot link is polled for records only. */
	peer_ring(link, true);
}

void link_disconnect(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	if (link->state == SHM_OPEN)
		announce(link, SHM_LEAVING);
}

void link_fail(struct link *link, DAT_DTO_COMPLETION_STATUS refusal)
{
	if (!link->live)
		return;
	link_acknowledge(link);
	store_relaxed(&link->mine->refusal, refusal);
	announce(link, SHM_BROKEN);
	report_end(link, DAPL_FAILED);
}

void link_fail_oldest(struct link *link, DAT_DTO_COMPLETION_STATUS status)
{
	/* Whatever the peer says of the later ones, they are flushed. */
	link->reaped = link->written;
	dapl_request_failed(link->ep, status);
	link_fail(link, DAT_DTO_SUCCESS);
}

COLD void log_fault(const struct link *link)
{
	log_breaking(link->ep,
		     "registered memory is not mapped with the rights that a transfer needs");
}

COLD void link_fault_oldest(struct link *link)
{
	log_fault(link);
	link_fail_oldest(link, DAT_DTO_ERR_LOCAL_PROTECTION);
}

COLD void link_corrupt(struct link *link)
{
	if (link->live)
		log_breaking(link->ep, "the peer wrote nonsense to the ring");
	link_fail(link, DAT_DTO_ERR_REMOTE_RESPONDER);
}

static void peer_broke(struct link *link)
{
	const uint32_t refusal = load_relaxed(&link->theirs->refusal);

	if (refusal && link->reaped != link->written)
		link_fail_oldest(link, refusal == DAT_DTO_ERR_REMOTE_ACCESS
					       ? DAT_DTO_ERR_REMOTE_ACCESS
					       : DAT_DTO_ERR_REMOTE_RESPONDER);
	dapl_connection_cause(link->ep, "the peer broke it, and its log says why");
	link_fail(link, DAT_DTO_SUCCESS);
}

void link_follow_peer(struct link *link, enum shm_state theirs, bool drained)
{
	if (theirs == SHM_BROKEN) {
		peer_broke(link);
		return;
	}
	link->transmitting = false;
	if (!drained)
		return;
	if (link->state < SHM_DRAINED && theirs < SHM_GONE) {
		announce(link, SHM_DRAINED);
		dapl_timer_start(link->ep->ia, &link->timer, dapl_now() + GOODBYE_TIME);
	}
	if (theirs >= SHM_DRAINED)
		report_end(link, DAPL_CLOSED);
}

void link_peer_died(struct link *link)
{
	dapl_lane_hold(link->ep->lane);
	if (link->request)
		request_check(link->request);
	/* What it left in the ring is delivered, and it may have said goodbye. */
	for (int turns = 0; turns <= SHM_SLOTS && link->live && link_serve(link); turns++)
		continue;
	if (!link->live && !link->request)
		return;

	const bool said_goodbye = load_acquire(&link->theirs->state) != SHM_OPEN;
	if (!said_goodbye)
		dapl_connection_cause(link->ep, "the peer's process ended without disconnecting");
	report_end(link, said_goodbye ? DAPL_CLOSED : DAPL_FAILED);
}

/* Takes no more, and has the peer begin no more accesses. */
static void stop(struct link *link)
{
	/* What the peer established before it ended this link is reported first. */
	if (link->peer && !link->live && !link->request)
		requests_check(link->peer);
	if (link->attempt)
		attempt_cancel(link->attempt);
	if (link->request)
		request_cancel(link->request);
	dapl_timer_stop(link->ep->ia, &link->timer);
	link->live = false;
	if (!link->peer || link->state >= SHM_GONE)
		return;
	if (link->ep->broken)
		announce(link, SHM_BROKEN);
	else
		announce(link, link->state == SHM_OPEN ? SHM_GONE : SHM_FLUSHED);
}

bool link_busy(struct dapl_ep *ep, pid_t *pid)
{
	struct link *link = ep->provider;

	stop(link);
	return link->peer && direct_link_busy(link, pid);
}

void link_close(struct dapl_ep *ep)
{
	struct link *link = ep->provider;
	struct shm *shm = link->shm;

	if (link->peer) {
		link_reap(link, load_acquire(&link->theirs->acked));
		link_leave_lane(link);
		list_remove(&link->peer_node);
		munmap(link->segment, sizeof(*link->segment));
		board_put(link->board);
	}
	shm->links[link->id] = NULL;
	shm->first_free_link = MIN(shm->first_free_link, link->id);
	free(link);
}
