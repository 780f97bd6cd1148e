/* Writing requests into the ring, unless they can be done directly. */
#include "providers/shm/shm.h"

/* Data goes through the ring in pieces, so that the target copies out while we copy in. */
#define PIECE 8192U
/* Longer ones are copied faster. They follow once the target has this much to work on. */
#define LONG_PIECE 32768U
/* From this size on, one copy with two system calls beats two copies. */
#define LARGE (32 * 1024)
/* A post does no longer a copy than this by itself. */
#define DIRECT_MAX (8 * 1024 * 1024)

/* So many records in flight make a stream, whose slots are fetched this far ahead. */
#define STREAM_LENGTH 8
#define LOOK_AHEAD 8
/* So is the room for pieces up to this size. For longer ones the processor does it. */
#define FETCHED_PIECE 1024

_Static_assert(LONG_PIECE <= UINT16_MAX, "a note holds its length");

static inline bool returns_data(uint8_t op)
{
	return op == DAPL_OP_READ || op == DAPL_OP_FETCH_ADD || op == DAPL_OP_COMPARE_SWAP;
}

static inline bool is_one_sided(uint8_t op)
{
	return op == DAPL_OP_WRITE || op == DAPL_OP_READ;
}

/* Space never wraps around the end. */
static ALWAYS_INLINE bool bulk_take(struct link *link, uint32_t size, uint32_t *offset)
{
	uint32_t start = link->bulk_head;

	size = whole_lines(size);
	if (start % SHM_BULK + size > SHM_BULK)
		start += SHM_BULK - start % SHM_BULK;
	if (start + size - link->bulk_tail > SHM_BULK)
		return false;
	if (unlikely(link->pages != PAGES_FILLED))
		link_note_pages(link);
	link->bulk_head = start + size;
	*offset = start % SHM_BULK;
	return true;
}

/* The flags that say how full the ring is. Work that waits for room is behind an urgent record. */
static ALWAYS_INLINE uint8_t pressure(uint32_t in_flight)
{
	if (in_flight >= SHM_SLOTS / 2)
		return SHM_ACK_URGENTLY | SHM_STREAMING;
	return in_flight >= STREAM_LENGTH ? SHM_STREAMING : 0;
}

/* The newest record is for the target's memory, and should not wait for its consumer. */
static NOINLINE DAT_RETURN await_and_notify(struct link *link)
{
	struct lane *lane = link->lane;

	link_notify(link, true);
	if (list_linked(&link->awaiting_node))
		return DAT_SUCCESS;
	link->remedy = REMEDY_UNTIMED;
	list_append(&lane->awaiting, &link->awaiting_node);
	/* The consumer may be about to sleep on a CNO's descriptor. */
	if (!lane->polling && lane->eager && load_relaxed(&peer_lane(link)->polling))
		dapl_lane_rearm(lane->pub);
	return DAT_SUCCESS;
}

/* The fields that an operation lacks hold whatever was in the queue, which is not for the peer. */
static ALWAYS_INLINE void aim(struct link *link, struct shm_slot *slot,
			      const struct dapl_work *work, uint8_t op)
{
	const uint64_t address =
		op == DAPL_OP_SEND_INVALIDATE || op == DAPL_OP_BIND ? 0 : work->remote_address;

	link->awaited = link->written + 1;
	slot->header.key = op == DAPL_OP_BIND ? 0 : work->remote_key;
	slot->header.immediate = op == DAPL_OP_WRITE_IMMEDIATE ? work->immediate : 0;
	slot->header.address_low = (uint32_t)address;
	slot->header.address_high = (uint32_t)(address >> 32);
}

static ALWAYS_INLINE void seal(struct link *link, struct shm_slot *slot, uint32_t number,
			       uint8_t op, uint8_t flags, uint32_t length, uint32_t total)
{
	/* In a stream, the target's fence would cost more than an alert at the end. */
	const uint8_t firm = SHM_LARGE | SHM_SUSPECT | SHM_STREAMING;
	const bool revocable = is_one_sided(op) && (flags & (SHM_FIRST | firm)) == SHM_FIRST;
	const uint32_t stamp = (number + 1) ^ (revocable ? SHM_REVOCABLE : 0);

	link->written = number + 1;
	slot->header.ack = (uint16_t)link->acked;
	slot->header.op = op;
	slot->header.flags = flags;
	slot->header.length = length;
	slot->header.total = total;
	/* Pairs with stamp_difference(). */
	store_release(&slot->stamp, stamp);
}

static ALWAYS_INLINE void publish(struct link *link, struct shm_slot *slot,
				  const struct dapl_work *work, uint32_t length, uint8_t flags,
				  uint16_t returned)
{
	const uint32_t number = link->written;

	if (work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		flags |= SHM_SOLICITED;
	if (link->bulk_head - link->bulk_tail > SHM_BULK / 2)
		flags |= SHM_ACK_URGENTLY;
	flags |= pressure(number - link->reaped);
	if (work->op != DAPL_OP_SEND)
		aim(link, slot, work, work->op);
	seal(link, slot, number, work->op, flags, length, work->length);
	link->notes[number % SHM_SLOTS] = (struct note){ link->bulk_head, returned, flags };
	link->simple_since = link->written;
	if (work->op == DAPL_OP_SEND)
		link_notify(link, true);
	else
		await_and_notify(link);
}

static bool write_large(struct link *link, struct shm_slot *slot, const struct dapl_work *work,
			uint8_t flags)
{
	const uint32_t size = work->segment_count * (uint32_t)sizeof(work->segments[0]);
	const bool reading = work->op == DAPL_OP_READ;
	uint32_t offset;

	if (!bulk_take(link, size, &offset))
		return false;
	memcpy(link->out_bulk + offset, work->segments, size);
	slot->bulk_offset = offset;
	slot->segment_count = work->segment_count;
	link->large_count++;
	link->next_offset = work->length;
	publish(link, slot, work, work->length, flags | SHM_LAST | SHM_LARGE,
		reading ? LAST_WORD : 0);
	return true;
}

/* Writes the work's next record, if there is room. */
static bool write_record(struct link *link, const struct dapl_work *work)
{
	struct shm_slot *slot = &link->outbox[link->written % SHM_SLOTS];
	const uint32_t done = link->next_offset;
	const bool returning = returns_data(work->op);
	uint8_t flags = (done ? 0 : SHM_FIRST) | (returning ? SHM_ACK_URGENTLY : 0);
	uint8_t *data = slot->data;

	if (link->written - link->reaped == SHM_SLOTS)
		return false;
	if (unlikely(link->suspect))
		flags |= SHM_SUSPECT;
	if (!done && work->length >= LARGE && !peer_is_guarded(link->peer) &&
	    load_relaxed(&link->theirs->can_reach))
		return write_large(link, slot, work, flags);

	const uint32_t length =
		piece_length(work->length - done,
			     link->bulk_head - link->bulk_tail < LONG_PIECE ? PIECE : LONG_PIECE);
	if (length > SHM_INLINE) {
		uint32_t offset;

		if (!bulk_take(link, length, &offset))
			return false;
		data = link->out_bulk + offset;
		if (!returning)
			span_read(span_of(work), done, data, length);
		slot->bulk_offset = offset;
	} else if (!returning) {
		span_read(span_of(work), done, data, length);
	} else if (work->op != DAPL_OP_READ) {
		slot->operand = work->operand;
		slot->compare = work->compare;
	}
	link->next_offset += length;
	if (link->next_offset == work->length)
		flags |= SHM_LAST;
	publish(link, slot, work, length, flags, returning ? (uint16_t)length : 0);
	return true;
}

/* Whether the ring has nothing that doing the work here and now would overtake. */
static bool can_act_alone(struct link *link, const struct dapl_work *work)
{
	if (work->op != DAPL_OP_BIND &&
	    (!is_one_sided(work->op) || work->length > DIRECT_MAX || !direct_is_better(link, work)))
		return false;
	if (link->reaped != link->written)
		link_reap(link, load_acquire(&link->theirs->acked));
	return link->reaped == link->written && link->transmitting;
}

/* Returns whether all of the work is on its way. */
static bool start_work(struct link *link, struct dapl_work *work)
{
	if (!dapl_work_valid(link->ep, work)) {
		if (link->ep->requests.head == link->next_work)
			link_fail_oldest(link, DAT_DTO_ERR_LOCAL_PROTECTION);
		return false;
	}
	if (!link->next_offset) {
		if ((work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) && link->returning_count)
			return false;
		if (!link->suspect && can_act_alone(link, work) &&
		    (work->op == DAPL_OP_BIND || direct_perform(link, work))) {
			dapl_requests_done(link->ep, 1);
			return true;
		}
		if (unlikely(link->suspect) &&
		    !span_allows(span_of(work), 0, work->length, access_by(work->op)))
			link_fault_oldest(link);
	}
	do {
		if (!link->transmitting || !write_record(link, work))
			return false;
		link->suspect = false;
		link->returning_count += link->notes[(link->written - 1) % SHM_SLOTS].returned > 0;
	} while (link->next_offset < work->length);
	return true;
}

void link_transmit(struct link *link)
{
	const struct dapl_queue *queue = &link->ep->requests;

	while (link->transmitting && link->next_work != queue->tail &&
	       start_work(link, dapl_queue_at(queue, link->next_work))) {
		link->next_work++;
		link->next_offset = 0;
	}
}

static NOINLINE DAT_RETURN transmit(struct link *link)
{
	link_transmit(link);
	return DAT_SUCCESS;
}

static NOINLINE DAT_RETURN ring(const struct link *link)
{
	peer_ring(link, true);
	return DAT_SUCCESS;
}

static NOINLINE DAT_RETURN post_piece(struct link *link, const struct dapl_work *work)
{
	struct shm_slot *slot = &link->outbox[link->written % SHM_SLOTS];
	const uint32_t length = work->length;
	uint32_t offset;

	if (length - SHM_INLINE - 1 >= PIECE - SHM_INLINE ||
	    link->written - link->reaped >= SHM_SLOTS || !bulk_take(link, length, &offset))
		return transmit(link);
	if (link->written - link->reaped >= STREAM_LENGTH) {
		prefetch_to_write(&link->outbox[(link->written + LOOK_AHEAD) % SHM_SLOTS]);
		for (uint32_t at = 0; at < length && length <= FETCHED_PIECE; at += CACHE_LINE)
			prefetch_to_write(link->out_bulk +
					  (offset + LOOK_AHEAD * whole_lines(length) + at) %
						  SHM_BULK);
	}
	memcpy(link->out_bulk + offset, segment_bytes(work->segments), length);
	slot->bulk_offset = offset;
	publish(link, slot, work, length, SHM_FIRST | SHM_LAST, 0);
	link->next_work++;
	return DAT_SUCCESS;
}

/*
 * On AMD's processors a prefetch does not spare a store the wait for a line that the reader has.
 * Stores to several free slots in a row wait together.
 */
static ALWAYS_INLINE void claim_slots(volatile struct shm_slot *first)
{
	_Static_assert(SHM_SLOTS % LOOK_AHEAD == 0, "a group of slots never wraps");

#if __GNUC__ >= 8 || defined(__clang__)
#pragma GCC unroll 8
#endif
	for (size_t i = 0; i < LOOK_AHEAD; i++)
		first[i].header.total = 0;
}

static ALWAYS_INLINE DAT_RETURN write_words(struct link *link, const struct dapl_work *work,
					    enum dapl_op op, uint32_t number, uint8_t flags)
{
	const uint32_t length = work->length;
	struct shm_slot *slot = &link->outbox[number % SHM_SLOTS];

	link->next_work++;
	link->notes[number % SHM_SLOTS] = (struct note){ link->bulk_head, 0, SHM_FIRST | SHM_LAST };
	if (op != DAPL_OP_SEND)
		aim(link, slot, work, op);
	copy_words(slot->data, segment_bytes(work->segments), length);
	seal(link, slot, number, op, SHM_FIRST | SHM_LAST | flags, length, length);
	if (op != DAPL_OP_SEND)
		return await_and_notify(link);
	return link_is_watched(link) ? DAT_SUCCESS : ring(link);
}

/* For the first of a group of slots in a stream. */
static NOINLINE DAT_RETURN post_leading_words(struct link *link, const struct dapl_work *work)
{
	const uint32_t number = link->written;
	const uint32_t in_flight = number - link->reaped;

	if (in_flight + LOOK_AHEAD <= SHM_SLOTS)
		claim_slots(&link->outbox[number % SHM_SLOTS]);
	for (size_t i = 0; i < LOOK_AHEAD; i++)
		prefetch_to_write(&link->outbox[(number + LOOK_AHEAD) % SHM_SLOTS + i]);
	__builtin_prefetch(&link->theirs->acked);
	if (work->op == DAPL_OP_SEND)
		return write_words(link, work, DAPL_OP_SEND, number, pressure(in_flight));
	return write_words(link, work, DAPL_OP_WRITE, number, pressure(in_flight));
}

static ALWAYS_INLINE DAT_RETURN post_words(struct link *link, const struct dapl_work *work,
					   enum dapl_op op)
{
	const uint32_t number = link->written;
	const uint32_t in_flight = number - link->reaped;

	if (unlikely(!is_words(work->length)))
		return post_piece(link, work);
	if (in_flight < STREAM_LENGTH)
		return write_words(link, work, op, number, 0);
	if (unlikely(in_flight >= SHM_SLOTS))
		return transmit(link);
	if (unlikely(number % LOOK_AHEAD == 0))
		return post_leading_words(link, work);
	return write_words(link, work, op, number, pressure(in_flight));
}

static NOINLINE DAT_RETURN post_write(struct link *link, struct dapl_work *work)
{
	const bool may_go = link->reaped == link->written && work->length <= DIRECT_MAX;

	if (!may_go || work->remote_key != link->shortcut.key || !direct_write_again(link, work)) {
		if (!direct_is_better(link, work))
			return post_words(link, work, DAPL_OP_WRITE);
		if (!may_go || !direct_perform(link, work))
			return transmit(link);
	}
	link->next_work++;
	dapl_requests_done(link->ep, 1);
	return DAT_SUCCESS;
}

/* Every request here goes at once, and completes on delivery, so three flags change nothing. */
static ALWAYS_INLINE uint32_t shape_of(const struct dapl_work *work)
{
	const uint32_t harmless = DAT_COMPLETION_SUPPRESS_FLAG | NUDAPL_COMPLETION_DELIVERY_FLAG |
				  NUDAPL_COMPLETION_MORE_FLAG;

	return dapl_work_shape(work) & ~dapl_shape(0, harmless, 0);
}

static ALWAYS_INLINE bool is_next(const struct link *link, const struct dapl_ep *ep)
{
	return likely(link->transmitting) && likely(link->next_work + 1 == ep->requests.tail);
}

/* A send or write with nothing in its way takes a fast path. */
static ALWAYS_INLINE DAT_RETURN post(struct link *link, const struct dapl_ep *ep,
				     struct dapl_work *work)
{
	const uint32_t shape = shape_of(work);

	if (!is_next(link, ep))
		return transmit(link);
	if (likely(shape == dapl_shape(DAPL_OP_SEND, 0, 1)))
		return post_words(link, work, DAPL_OP_SEND);
	if (shape != dapl_shape(DAPL_OP_WRITE, 0, 1))
		return transmit(link);
	return post_write(link, work);
}

/* Somebody has to look for the acknowledgement unless the peer will ring. */
static NOINLINE DAT_RETURN post_on_inactive(struct link *link, struct dapl_work *work)
{
	if (shape_of(work) == dapl_shape(DAPL_OP_SEND, 0, 1) && is_next(link, link->ep) &&
	    is_words(work->length) && link->written == link->reaped && link_expect(link))
		write_words(link, work, DAPL_OP_SEND, link->written, SHM_ACK_EXPECTED);
	else
		post(link, link->ep, work);
	if (link->heat != HEAT_COLD)
		link_activate(link);
	return DAT_SUCCESS;
}

DAT_RETURN shm_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;

	ep->lane->busy = true;
	return likely(list_linked(&link->active_node)) ? post(link, ep, work)
						       : post_on_inactive(link, work);
}
