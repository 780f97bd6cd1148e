/*
 * The fast path of a link that is polled all the time. It takes simple records, which are whole
 * sends into receives of one segment, and leaves all else to target.c.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

#define SIMPLE_FLAGS (SHM_FIRST | SHM_LAST)
#define PRESSURE_FLAGS (SHM_STREAMING | SHM_ACK_URGENTLY)

/*
 * Reading a slot just behind the writer takes its next ones away from it, so that it misses on each
 * and stays just ahead. A reader that has caught up with a stream sits out some polls: more
 * if it has just taken many records, since the writer then has room for many.
 */
#define REST_MIN 16U
#define REST_MAX 64U

static NOINLINE bool place_bulk(struct link *link, const struct shm_slot *slot, uint8_t *to,
				uint32_t length)
{
	const uint32_t offset = *(const volatile uint32_t *)&slot->bulk_offset;

	if (length <= SHM_INLINE || (uint64_t)offset + length > SHM_BULK)
		return false;
	if (length <= CACHE_LINE && !(slot->header.flags & PRESSURE_FLAGS)) {
		prefetch_to_write(link->out_bulk + link->bulk_head % SHM_BULK);
		link->next_line = link->in_bulk + (offset + CACHE_LINE) % SHM_BULK;
	}
	place_last(to, link->in_bulk + offset, length);
	return true;
}

/* Whether the record is a whole send that fits the receive. Sets `mark` to its length if so. */
static ALWAYS_INLINE bool is_simple(const struct shm_slot *slot, struct dapl_work *receive,
				    uint32_t key_epoch)
{
	const volatile struct shm_header *header = &slot->header;
	const uint32_t length = header->length;

	if (unlikely(header->op != DAPL_OP_SEND) ||
	    unlikely((header->flags & ~(PRESSURE_FLAGS | SHM_ACK_EXPECTED)) != SIMPLE_FLAGS) ||
	    unlikely(receive->segment_count != 1) || unlikely(length > receive->length) ||
	    unlikely(receive->key_epoch != key_epoch))
		return false;
	receive->mark = length;
	return true;
}

static ALWAYS_INLINE bool place_simple(struct link *link, const struct shm_slot *slot,
				       const struct dapl_work *receive)
{
	uint8_t *to = segment_bytes(receive->segments);

	if (unlikely(!is_words(receive->mark)))
		return place_bulk(link, slot, to, receive->mark);
	place_last(to, slot->data, receive->mark);
	return true;
}

/* Keeps a record's acknowledgement for the next poll, if it is a new one. */
static ALWAYS_INLINE void hear(struct link *link, uint16_t ack)
{
	const uint32_t news = (uint16_t)(ack - link->reaped);

	if (news - 1 >= SHM_SLOTS)
		return;
	link->heard = link->reaped + news;
	link->has_heard = true;
	/* On one EVD, an answer comes after the completion of its question. */
	if (link->ep->request_evd == link->ep->recv_evd)
		link_reap(link, link->heard);
}

static inline void rest_at(struct link *link, uint32_t number)
{
	link->rest = MIN(REST_MIN + (number - link->rested_at) / 2, REST_MAX);
	link->rested_at = number;
}

static NOINLINE void receive_stream(struct link *link)
{
	const struct dapl_queue queue = link->ep->receives;
	const uint32_t key_epoch = link->ep->lane->key_epoch;
	const uint32_t first = link->received;
	const uint32_t limit = MIN(queue.tail - queue.head, RECORDS_PER_TURN);
	const struct shm_slot *inbox = link->inbox;
	uint32_t taken = 0;

	for (; taken < limit; taken++) {
		const struct shm_slot *slot = &inbox[(first + taken) % SHM_SLOTS];
		const uint32_t difference = stamp_difference(inbox, first + taken);

		if (unlikely(difference)) {
			if (!is_record(difference))
				rest_at(link, first + taken);
			break;
		}
		struct dapl_work *receive = dapl_queue_at(&queue, queue.head + taken);
		if (!is_simple(slot, receive, key_epoch) || !place_simple(link, slot, receive))
			break;
	}
	if (!taken) {
		link_receive(link, RECORDS_PER_TURN);
		return;
	}
	hear(link, inbox[(first + taken - 1) % SHM_SLOTS].header.ack);
	link->received += taken;
	link->ack_urgently = true;
	link_acknowledge(link);
	dapl_recvs_done(link->ep, taken);
}

/*
 * A record that acknowledges ours is likely to get an answer, and soon. So this fetches the slot
 * for that now, and leaves what can wait to the next poll: reaping, and the look at the next slot.
 */
void link_receive_hot(struct link *link, bool revocable)
{
	const struct shm_slot *slot = &link->inbox[link->received % SHM_SLOTS];
	const struct dapl_queue *queue = &link->ep->receives;
	struct dapl_work *receive = dapl_queue_at(queue, queue->head);
	const uint16_t ack = slot->header.ack;
	const uint8_t flags = slot->header.flags;

	link->next_line = NULL;
	/* What a read returns has to be in place before a later receive completes. */
	if (unlikely(link->stalled || link->placed || link->returning_count)) {
		link_receive(link, RECORDS_PER_TURN);
		return;
	}
	if (flags & PRESSURE_FLAGS) {
		receive_stream(link);
		return;
	}
	if (ack != (uint16_t)link->reaped || link->heat != HEAT_HOT || link->lane->parked_count) {
		prefetch_to_write(&link->outbox[link->written % SHM_SLOTS]);
		hear(link, ack);
	}
	if (revocable || unlikely(queue->head == queue->tail) ||
	    !is_simple(slot, receive, link->ep->lane->key_epoch) ||
	    !place_simple(link, slot, receive)) {
		link_receive(link, 1);
		return;
	}
	link->received++;
	link_acknowledge_as(link, flags & SHM_ACK_EXPECTED);
	dapl_recvs_done(link->ep, 1);
}
