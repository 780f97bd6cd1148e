/*
 * Finding the links that have work, at a cost that does not grow with the idle ones.
 *
 * A cold link's peer rings a bell in our home for each record. A link that rings often while the
 * consumer polls turns hot: every poll looks at its next slot, and the peer only reads `hot` after
 * writing a record. It does so without a fence, which would stall it on the line that we poll. So
 * it may miss a change of `hot` while its record is still in a store buffer, and a link that turns
 * cold is looked at for COOLING_TIME more, which is far longer than any store stays there.
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/shm.h"

#define COOLING_TIME DAPL_MICROSECONDS(200)
#define BELLS_TO_HEAT 8
#define HOT_MAX 32

/* Every so many polls, hot links that have been idle for a while make way, apart from a few. */
#define POLLS_PER_SWEEP 1024
#define IDLE_SWEEPS 8
#define HOT_KEPT 2

void link_schedule(struct link *link)
{
	link->due = true;
	if (!list_linked(&link->active_node))
		list_append(&link->shm->active, &link->active_node);
}

static void cool(struct link *link, uint64_t now)
{
	link->heat = HEAT_COOLING;
	link->cooled_at = now;
	link->bells = 0;
	link->shm->hot_count--;
	atomic_store(&link->mine->hot, 0);
}

void link_unschedule(struct link *link)
{
	if (link->heat == HEAT_HOT)
		link->shm->hot_count--;
	link->heat = HEAT_COLD;
	list_remove(&link->active_node);
}

static void bell_rang(struct shm *shm, struct link *link)
{
	link_schedule(link);
	if (link->alarm_at_bell != shm->alarms) {
		link->alarm_at_bell = shm->alarms;
		link->bells = 0;
	}
	if (link->heat != HEAT_HOT && ++link->bells >= BELLS_TO_HEAT && shm->polling &&
	    shm->hot_count < HOT_MAX) {
		link->heat = HEAT_HOT;
		link->idle_sweeps = 0;
		shm->hot_count++;
		store_relaxed(&link->mine->hot, 1);
	}
}

static void answer_word(struct shm *shm, uint32_t word)
{
	if (!load_relaxed(&shm->home->bells[word]))
		return;
	for (uint64_t bits = atomic_exchange(&shm->home->bells[word], 0); bits; bits &= bits - 1) {
		const uint32_t id = word * 64 + (uint32_t)__builtin_ctzll(bits);

		if (shm->links[id] && shm->links[id]->live)
			bell_rang(shm, shm->links[id]);
	}
}

static NOINLINE void answer_bells(struct shm *shm)
{
	const uint32_t words = shm->link_slots / 64;

	for (uint64_t groups = atomic_exchange(&shm->home->bell_groups, 0); groups;
	     groups &= groups - 1) {
		const uint32_t first = (uint32_t)__builtin_ctzll(groups) * SHM_WORDS_PER_GROUP;

		for (uint32_t word = first; word < MIN(words, first + SHM_WORDS_PER_GROUP); word++)
			answer_word(shm, word);
	}
}

/* The link's work as initiator. */
static void follow_up(struct link *link)
{
	link_reap(link, load_acquire(&link->theirs->acked));
	if (link->large_count && link->live)
		large_help(link);
	if (link->next_work != link->ep->requests.tail)
		link_transmit(link);
}

bool link_attend(struct link *link)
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

static NOINLINE void attend_due(struct link *link)
{
	link->due = link->live && link_attend(link);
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

static NOINLINE void sweep(struct shm *shm, bool sleeping)
{
	const uint64_t now = dapl_now();

	list_for_each (node, &shm->active) {
		struct link *link = container_of(node, struct link, active_node);
		const uint32_t traffic = link->received + link->reaped;

		link->idle_sweeps = traffic == link->traffic_at_sweep ? link->idle_sweeps + 1 : 0;
		link->traffic_at_sweep = traffic;
		if (link->heat == HEAT_HOT) {
			if (sleeping ||
			    (link->idle_sweeps >= IDLE_SWEEPS && shm->hot_count > HOT_KEPT))
				cool(link, now);
		} else if (link->heat == HEAT_COOLING && now - link->cooled_at >= COOLING_TIME) {
			link->heat = HEAT_COLD;
			link->due = true;
		}
	}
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
	if (unlikely(link->rest))
		link->rest--;
	else if (link_has_record(link))
		link_receive_hot(link);
	if (awaits_acks(link, evd))
		follow_up(link);
}

bool shm_poll(struct dapl_ia *ia, struct dapl_evd *evd)
{
	struct shm *shm = ia->provider;
	bool placed = false;

	if (unlikely(atomic_load(&shm->home->bell_groups)))
		answer_bells(shm);
	list_for_each (node, &shm->active) {
		struct link *link = container_of(node, struct link, active_node);
		const uint32_t received = link->received;

		if (unlikely(link->due || !link->transmitting || link->heat != HEAT_HOT || !evd))
			attend_due(link);
		else
			visit_hot(link, evd);
		placed |= link->received != received;
	}
	if (unlikely(++shm->polls % POLLS_PER_SWEEP == 0) && !list_empty(&shm->active))
		sweep(shm, false);
	return placed;
}

void shm_recv_ready(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	if (link->heat == HEAT_HOT || !link->live)
		return;
	link_schedule(link);
	if (link->shm->polling)
		return;
	/* The consumer may go on to watch the buffer. */
	attend_due(link);
	if (link->due)
		dapl_rearm(ep->ia);
}

void shm_attend(struct dapl_ia *ia, bool polling)
{
	struct shm *shm = ia->provider;

	if (polling)
		store_relaxed(&shm->home->alarm, SHM_AWAKE);
	if (polling != shm->polling)
		store_relaxed(&shm->home->polling, polling);
	shm->polling = polling;
}

uint64_t shm_arm(struct dapl_ia *ia, bool eager)
{
	struct shm *shm = ia->provider;
	uint64_t again = DAPL_NEVER;

	if (!list_empty(&shm->active))
		sweep(shm, true);
	/* Pairs with peer_ring(): either it sees this, or the poll sees its bell. */
	atomic_store(&shm->home->alarm, ++shm->alarms << SHM_SLEEP_BITS |
						(eager ? SHM_WAKE_ALWAYS : SHM_WAKE_IF_URGENT));
	shm_poll(ia, NULL);
	list_for_each (node, &shm->active) {
		const struct link *link = container_of(node, struct link, active_node);

		again = MIN(again, link->due ? 0 : link->cooled_at + COOLING_TIME);
	}
	return again;
}

void shm_woken(struct dapl_ia *ia)
{
	struct shm *shm = ia->provider;
	char bytes[512];

	store_relaxed(&shm->home->alarm, SHM_AWAKE);
	syscall(SYS_recvfrom, ia->wake_fd, bytes, sizeof(bytes), MSG_DONTWAIT, NULL, NULL);
	shm_poll(ia, NULL);
}
