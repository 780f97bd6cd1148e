/* Polling a lane, and arming it for a sleep. heat.c says which links a poll looks at. */
#include <sched.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

/* While more links than this are active, those that are idle are set aside. */
#define ACTIVE_KEPT 2

#define POSTS_PER_LOOK 32

/* Every so many polls it looks at what nothing announces. */
#define POLLS_PER_ROUND 64
#define POLLS_PER_BOARD_CHECK 256
#define POLLS_PER_SWEEP 1024

/* The link's work as initiator. */
static void follow_up(struct link *link)
{
	link_reap(link, load_acquire(&link->theirs->acked));
	if (link->large_count && link->live)
		large_help(link);
	if (link->next_work != link->ep->requests.tail)
		link_transmit(link);
}

bool link_serve(struct link *link)
{
	/* First, so that whatever the peer did before it changed its state is seen below. */
	const enum shm_state theirs = MIN(load_acquire(&link->theirs->state), SHM_BROKEN);
	enum outcome outcome = OUTCOME_DONE;

	if (theirs != SHM_OPEN)
		link->transmitting = false;
	if (theirs <= SHM_GONE && link->state < SHM_DRAINED)
		outcome = link_receive(link, RECORDS_PER_TURN);
	if (link->live)
		follow_up(link);
	if (link->live && theirs != SHM_OPEN)
		link_follow_peer(link, theirs,
				 outcome != OUTCOME_MORE &&
					 (outcome != OUTCOME_WAITING || theirs >= SHM_GONE));
	return link->live && outcome == OUTCOME_MORE;
}

static NOINLINE void serve_due(struct link *link)
{
	link->due = link->live && link_serve(link);
	if (!link->live || (!link->due && link->heat == HEAT_COLD))
		link_unschedule(link);
}

/* Reading `acked` makes the peer's next store to it miss, so only those who need it do. */
static inline bool awaits_acks(const struct link *link, const struct dapl_evd *evd)
{
	if (link->next_work != link->ep->requests.tail)
		return true;
	return link->reaped != link->written &&
	       (!evd || evd == link->ep->request_evd || link->large_count || link->returning_count);
}

/*
 * A consumer that polls once after each post of a stream would pay a miss for each. So while it is
 * quicker than the acknowledgements, such polls look for them only every so many posts.
 */
static ALWAYS_INLINE bool is_too_early(struct link *link)
{
	const struct dapl_queue *queue = &link->ep->requests;
	const bool follows_post = link->written - link->written_at_poll == 1;

	link->written_at_poll = link->written;
	if (follows_post && link->outruns &&
	    link->written - link->written_at_look < POSTS_PER_LOOK &&
	    queue->tail - queue->head < queue->depth)
		return true;
	link->written_at_look = link->written;
	link->outruns = follows_post && link->written - load_relaxed(&link->theirs->acked) > 1;
	return false;
}

static NOINLINE void make_round(struct lane *lane)
{
	if (lane->board_count > 1 && lane->polls % POLLS_PER_BOARD_CHECK == 0)
		answer_some_boards(lane);
	if (!list_empty(&lane->awaiting))
		chase_late_requests(lane, false);
	if (lane->polls % POLLS_PER_SWEEP == 0)
		lane_sweep(lane, false);
}

static inline bool has_requests(const struct link *link)
{
	return link->reaped != link->written || link->next_work != link->ep->requests.tail;
}

static NOINLINE void set_aside_if_idle(struct link *link)
{
	if (has_requests(link))
		follow_up(link);
	if (link->transmitting && !has_requests(link))
		link_set_aside(link);
}

static ALWAYS_INLINE void visit_hot(struct link *link, const struct dapl_evd *evd)
{
	if (link->has_heard) {
		const uint32_t reaped = link->reaped;

		link->has_heard = false;
		link_reap(link, link->heard);
		if (link->reaped != reaped && evd == link->ep->request_evd)
			return;
	}
	/* So that it is on its way together with the record. */
	if (link->next_line)
		__builtin_prefetch(link->next_line);
	if (unlikely(link->rest)) {
		link->rest--;
	} else {
		const uint32_t difference = stamp_difference(link->inbox, link->received);

		if (is_record(difference)) {
			link_receive_hot(link, difference);
		} else if (unlikely(link->lane->active_count > ACTIVE_KEPT)) {
			set_aside_if_idle(link);
			return;
		}
	}
	if (awaits_acks(link, evd) && !is_too_early(link))
		follow_up(link);
}

/* Returns whether it has taken a record. */
static ALWAYS_INLINE bool visit(struct link *link, const struct dapl_evd *evd)
{
	const uint32_t received = link->received;

	if (unlikely(link->due || !link->transmitting || link->heat < HEAT_EXPECTANT || !evd))
		serve_due(link);
	else
		visit_hot(link, evd);
	return link->received != received;
}

/* For a link that has just become active. If it has rung, the next poll does all else for it. */
static bool visit_first(struct link *link, const struct dapl_evd *evd)
{
	const uint32_t received = link->received;
	const uint32_t difference = stamp_difference(link->inbox, received);

	if (!evd || !link->lane->polling || !link->transmitting || difference ||
	    (link->due && load_acquire(&link->theirs->state) != SHM_OPEN))
		return visit(link, evd);
	link_receive_hot(link, false);
	return link->received != received;
}

static ALWAYS_INLINE void activate_parked(struct lane *lane)
{
	for (uint32_t i = lane->parked_count; i--;) {
		const struct next_record *next = &lane->parked[i];

		if (unlikely(is_record(load_relaxed(next->stamp) ^ next->wanted))) {
			link_prefetch(lane->parked_links[i]);
			link_activate(lane->parked_links[i]);
		}
	}
}

/* Serves the links that were not active. `taken` says that one of the others has had a record. */
static NOINLINE bool poll_others(struct lane *lane, const struct dapl_evd *evd, bool taken)
{
	const struct list *last = lane->active.prev;

	/* They can wait for the next poll, and what has just arrived need not. */
	lane->others_skipped = taken && evd && lane->polling && !lane->others_skipped;
	if (lane->others_skipped)
		return taken;
	activate_parked(lane);
	if (atomic_load(lane->news))
		answer_news(lane);
	for (struct list *node = last->next, *next; node != &lane->active; node = next) {
		next = node->next;
		taken |= visit_first(container_of(node, struct link, active_node), evd);
	}
	return taken;
}

bool shm_poll(struct dapl_lane *pub, struct dapl_evd *evd)
{
	struct lane *lane = pub->provider;
	const bool woke = unlikely(lane->unwoken.peer) && lane_wake_late(lane);
	bool taken = false;

	/* A bell may be for a link that is active already. */
	if (unlikely(!evd || !lane->polling) && atomic_load(lane->news))
		answer_news(lane);
	list_for_each (node, &lane->active)
		taken |= visit(container_of(node, struct link, active_node), evd);
	if (unlikely(lane->parked_count || load_relaxed(lane->news)))
		taken = poll_others(lane, evd, taken);
	if (unlikely(++lane->polls % POLLS_PER_ROUND == 0))
		make_round(lane);
	if (taken)
		pub->busy = true;
	return taken || woke;
}

void link_serve_now(struct link *link)
{
	link_schedule(link);
	serve_due(link);
	if (link->due)
		dapl_lane_rearm(link->lane->pub);
}

void shm_recv_ready(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	if (link->heat == HEAT_HOT || !link->live)
		return;
	/* A consumer that does not poll may go on to watch the buffer. */
	if (link->lane->polling)
		link_schedule(link);
	else
		link_serve_now(link);
}

static void publish(const struct lane *lane)
{
	if (lane->guarded_count)
		guarded_publish(lane);
}

void shm_set_polled(struct dapl_lane *pub, bool polled)
{
	struct lane *lane = pub->provider;
	const bool changes =
		polled != lane->polling || (polled && load_relaxed(&lane->shared->alarm));

	if (polled)
		store_relaxed(&lane->shared->alarm, SHM_AWAKE);
	if (polled != lane->polling)
		store_relaxed(&lane->shared->polling, polled);
	lane->polling = polled;
	lane->eager = false;
	if (changes)
		publish(lane);
}

uint64_t shm_arm(struct dapl_lane *pub, bool eager)
{
	struct lane *lane = pub->provider;
	const enum shm_sleep sleep = eager ? SHM_WAKE_ALWAYS : SHM_WAKE_IF_URGENT;

	lane_sweep(lane, true);
	lane->polls_at_arm = lane->polls;
	store_relaxed(&lane->shared->processor, eager ? sched_getcpu() : -1);
	/* Pairs with alarm_for(): either it sees this, or the poll sees its bell. */
	atomic_store(&lane->shared->alarm,
		     ++lane->alarms << SHM_SLEEP_BITS |
			     (pub->sleeps_on_word ? SHM_WAKE_BY_FUTEX : sleep));
	publish(lane);
	lane->eager = eager;
	answer_all_boards(lane);
	shm_poll(pub, NULL);
	if (eager)
		chase_late_requests(lane, true);
	lane_wake_late(lane);
	return lane_next_look(lane);
}

void shm_woken(struct dapl_lane *pub)
{
	struct lane *lane = pub->provider;

	store_relaxed(&lane->shared->alarm, SHM_AWAKE);
	publish(lane);
	if (!pub->sleeps_on_word && lane->shm->directory)
		guarded_clear(lane);
	else if (!pub->sleeps_on_word)
		wake_socket_clear(lane->socket);
	answer_all_boards(lane);
	lane->just_woken = pub->sleeps_on_word;
	shm_poll(pub, NULL);
	lane->just_woken = false;
}

void shm_lane_close(struct dapl_lane *pub)
{
	struct lane *lane = pub->provider;

	lane->shm->lanes[pub->index] = NULL;
	dapl_timer_stop(pub->ia, &lane->rest_timer);
	if (pub->wake_fd != lane->socket)
		dapl_fd_close(&pub->wake_fd);
	dapl_fd_close(&lane->socket);
	free(lane->links);
	free(lane);
}

DAT_RETURN shm_lane_open(struct dapl_lane *pub)
{
	struct shm *shm = pub->ia->provider;
	struct lane *lane = heap_lines_zeroed(sizeof(*lane));

	if (!lane)
		return DAPL_NO_MEMORY;
	lane->pub = pub;
	lane->shm = shm;
	lane->shared = &shm->home->lanes[pub->index];
	lane->news = &shm->hints->lanes[pub->index].boards;
	list_init(&lane->active);
	list_init(&lane->awaiting);
	list_init(&lane->guarded);
	list_init(&lane->with_pages);
	list_init(&lane->to_look_at);
	lane->rest_timer.expired = lane_rest;
	for (size_t i = 0; i < SHM_HINTS; i++)
		list_init(&lane->boards[i]);
	pub->provider = lane;
	lane_offer_futex(lane);
	shm->lanes[pub->index] = lane;
	lane->socket = wake_socket_open(shm, &lane->shared->socket_id);
	pub->wake_fd =
		shm->directory && lane->socket >= 0 ? guarded_wake_fd(lane->socket) : lane->socket;
	if (pub->wake_fd < 0)
		log_error("%s: cannot create the adapter's descriptors: %m", pub->ia->name);
	else if (links_make_room(&lane->links, &lane->link_slots, shm->link_slots))
		return DAT_SUCCESS;
	shm_lane_close(pub);
	return DAPL_NO_RESOURCE;
}
