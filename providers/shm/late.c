/*
 * A target that seems to poll may have turned to computing. Its own timer notices that within a
 * millisecond, but an initiator that is making calls need not wait so long. It takes a write or
 * read back out of the ring and does it directly. Failing that, it alerts the target's thread.
 *
 * test/model/revoke.pml checks that a record is either taken or taken back.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

/* What a target that polls is given to take a request, and to copy it. */
#define TIME_TO_TAKE DAPL_MICROSECONDS(12)
#define BYTES_PER_NANOSECOND 2
/* It also gets as long as doing each record directly would take. */
#define TIME_TO_REDO DAPL_MICROSECONDS(1)

/*
 * A target that polls only now and then would cost that time again and again. So while take-backs
 * are fewer than this many records apart, each sends twice as many requests the direct way.
 */
#define RECORDS_THAT_SHOW_POLLING 64
#define DIRECT_RUN_MAX 1023U

/*
 * A poller that is only interrupted gets an alert too, and the thread that this wakes interrupts
 * the next. So each alert that follows another closely doubles the wait before the next.
 */
#define ALERTS_APART DAPL_MILLISECONDS(100)
#define ALERT_DELAY_MAX DAPL_MICROSECONDS(400)

static _Atomic uint32_t *stamp_of(const struct link *link, uint32_t number)
{
	return &link->outbox[number % SHM_SLOTS].stamp;
}

/* Whether the target is certain never to take the oldest record, and so none of the later ones. */
static bool revoke_oldest(const struct link *link)
{
	_Atomic uint32_t *stamp = stamp_of(link, link->reaped);
	const uint32_t published = (link->reaped + 1) ^ SHM_REVOCABLE;

	/* Pairs with secure_record(). A record's own number is never its stamp. */
	if (!atomic_compare_exchange_strong(stamp, &(uint32_t){ published }, link->reaped))
		return false;
	if (!link->theirs->taking && link->theirs->acked == link->reaped &&
	    link->theirs->state == SHM_OPEN)
		return true;
	store_release(stamp, published);
	link_notify(link, true);
	return false;
}

static void take_back(struct link *link)
{
	link_reap(link, load_acquire(&link->theirs->acked));
	if (!link->transmitting || link->reaped == link->written || !link->shm->direct ||
	    !load_relaxed(&link->peer->reachable) || !revoke_oldest(link))
		return;
	while (--link->written != link->reaped)
		store_relaxed(stamp_of(link, link->written), link->written);
	link->awaited = link->simple_since = link->written;
	link->bulk_head = link->bulk_tail = 0;
	link_note_release(link);
	link->returning_count = link->large_count = 0;
	link->next_work = link->ep->requests.head;
	link->next_offset = 0;

	link->direct_run = link->written - link->taken_back_at < RECORDS_THAT_SHOW_POLLING
				   ? MIN(2 * link->direct_run + 1, DIRECT_RUN_MAX)
				   : 0;
	link->taken_back_at = link->written;
	link->direct_turns = UINT32_MAX;
	link_transmit(link);
	link->direct_turns = link->direct_run;
}

static bool is_awaited(const struct link *link)
{
	return link->transmitting &&
	       (int32_t)(load_relaxed(&link->theirs->acked) - link->awaited) < 0;
}

static void chase(struct link *link, bool sleeping)
{
	const struct dapl_queue *requests = &link->ep->requests;
	const uint32_t acked = load_relaxed(&link->theirs->acked);
	const uint64_t now = dapl_now();
	struct lane *lane = link->lane;

	if (link->remedy == REMEDY_UNTIMED || acked != link->acked_then) {
		const uint32_t length = requests->head == requests->tail
						? 0
						: dapl_queue_at(requests, requests->head)->length;

		link->acked_then = acked;
		link->remedy = REMEDY_TAKE_BACK;
		link->remedy_at = now + TIME_TO_TAKE + length / BYTES_PER_NANOSECOND +
				  (link->written - link->reaped) * TIME_TO_REDO;
	}
	if (link->remedy == REMEDY_TAKE_BACK && (sleeping || now >= link->remedy_at)) {
		take_back(link);
		if (now - lane->alerted_at >= ALERTS_APART)
			lane->alert_delay = 0;
		link->remedy = REMEDY_ALERT;
		link->remedy_at += lane->alert_delay;
	}
	if (link->remedy != REMEDY_ALERT || !(sleeping || now >= link->remedy_at) ||
	    !is_awaited(link))
		return;
	link->remedy = REMEDY_NONE_LEFT;
	if (sleeping && link->large_count)
		return;
	lane->alerted_at = now;
	lane->alert_delay = MIN(2 * (lane->alert_delay + TIME_TO_TAKE), ALERT_DELAY_MAX);
	link_alert(link);
}

void chase_late_requests(struct lane *lane, bool sleeping)
{
	list_for_each (node, &lane->awaiting) {
		struct link *link = container_of(node, struct link, awaiting_node);

		/* A link that is getting on is spared the clock, and a look at the peer's line. */
		if (sleeping || link->reaped == link->reaped_at_round) {
			if (is_awaited(link))
				chase(link, sleeping);
			if (!is_awaited(link))
				list_remove(&link->awaiting_node);
		}
		link->reaped_at_round = link->reaped;
	}
}
