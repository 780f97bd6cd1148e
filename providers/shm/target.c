/* Taking the peer's records: checking each, placing its data, and acknowledging it. */
#include <dapl/kit/soft.h>
#include <dapl/kit/valgrind.h>

#include "providers/shm/shm.h"

#define ACKED_PIECE 16384U

static COLD enum outcome refuse(struct link *link, DAT_DTO_COMPLETION_STATUS status)
{
	link_fail(link, status);
	return OUTCOME_STUCK;
}

static COLD enum outcome refuse_access(struct link *link, const char *what)
{
	dapl_connection_cause(link->ep, "refused the peer's %s: its key, range or right is wrong",
			      what);
	return refuse(link, DAT_DTO_ERR_REMOTE_ACCESS);
}

static COLD enum outcome nonsense(struct link *link)
{
	link_corrupt(link);
	return OUTCOME_STUCK;
}

static COLD enum outcome fail_receive(struct link *link, struct dapl_work *receive,
				      DAT_DTO_COMPLETION_STATUS status)
{
	dapl_recv_done(link->ep, receive, &(struct dapl_arrival){ .status = status });
	return refuse(link, DAT_DTO_ERR_REMOTE_RESPONDER);
}

static NOINLINE void answer_read(const struct link *link, struct span local, uint8_t *to,
				 uint32_t length)
{
	span_read(local, link->placed, to, length);
	/* valgrind will not see the peer write its next record there. */
	if (link->shm->under_valgrind)
		valgrind_mark_initialised(to, length);
}

/* Moves a record's data into `local`, which holds the whole transfer; for a read, out of it. */
static ALWAYS_INLINE enum outcome move(struct link *link, const struct shm_header *header,
				       struct shm_slot *slot, struct span local)
{
	const uint32_t offset = link->placed;
	const bool last = header->flags & SHM_LAST;
	uint8_t *data = slot->data;

	/* What one kind of request has placed must not pass for a part of another. */
	if (unlikely(offset && (offset > header->total || header->op != link->placing)))
		return nonsense(link);
	link->placing = header->op;
	if (unlikely(header->flags & (SHM_LARGE | SHM_SUSPECT))) {
		if (peer_is_guarded(link->peer))
			return nonsense(link);
		if (header->flags & SHM_LARGE)
			return large_serve(link, header, slot, local);
		if (!span_allows(local, 0, header->total, access_at_target(header->op)))
			return OUTCOME_FAULT;
	}
	if (unlikely(header->length > header->total - offset ||
		     last != (header->length == header->total - offset)))
		return nonsense(link);
	if (header->length > SHM_INLINE) {
		const uint32_t bulk_offset = *(volatile uint32_t *)&slot->bulk_offset;

		if (unlikely((uint64_t)bulk_offset + header->length > SHM_BULK))
			return nonsense(link);
		data = link->in_bulk + bulk_offset;
	}
	if (unlikely(header->op == DAPL_OP_READ))
		answer_read(link, local, data, header->length);
	else
		span_write(local, offset, data, header->length, last);
	link->placed = last ? 0 : offset + header->length;
	return OUTCOME_DONE;
}

static ALWAYS_INLINE void complete_receive(struct link *link, struct dapl_work *receive,
					   const struct shm_header *header, uint32_t value)
{
	const struct dapl_arrival arrival = {
		.op = header->op,
		.length = header->total,
		.value = value,
		.solicited = header->flags & SHM_SOLICITED,
	};

	dapl_recv_done(link->ep, receive, &arrival);
}

static ALWAYS_INLINE enum outcome take_send(struct link *link, const struct shm_header *header,
					    struct shm_slot *slot)
{
	struct dapl_work *receive = dapl_recv_next(link->ep);

	if (unlikely(!receive))
		return OUTCOME_STUCK;

	const DAT_DTO_COMPLETION_STATUS status = receive_status(link->ep, receive, header->total);
	if (unlikely(status))
		return fail_receive(link, receive, status);
	/* Before the data, which the consumer may be watching. */
	if (unlikely(header->op == DAPL_OP_SEND_INVALIDATE) && !link->invalidated) {
		if (!dapl_window_invalidate(link->ep, header->key))
			return refuse_access(link, "send with invalidate");
		link->invalidated = true;
	}

	const enum outcome outcome = move(link, header, slot, span_of(receive));
	if (likely(outcome == OUTCOME_DONE && (header->flags & SHM_LAST))) {
		link->invalidated = false;
		complete_receive(link, receive, header, header->key);
	} else if (unlikely(outcome == OUTCOME_FAULT)) {
		log_fault(link);
		return fail_receive(link, receive, DAT_DTO_ERR_LOCAL_PROTECTION);
	}
	return outcome;
}

/* Every piece is checked for the whole range, so the first refuses what any would. */
static ALWAYS_INLINE enum outcome take_rdma(struct link *link, const struct shm_header *header,
					    struct shm_slot *slot)
{
	const uint32_t right = header->op == DAPL_OP_READ ? DAT_MEM_PRIV_REMOTE_READ_FLAG
							  : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	struct dapl_segment range = { .length = header->total, .key = header->key };
	struct dapl_work *receive = NULL;

	if (likely(header->total)) {
		range.address = (uintptr_t)dapl_remote_access(
			link->ep, header->key, header_address(header), header->total, right);
		if (unlikely(!range.address))
			return refuse_access(link, header->op == DAPL_OP_READ ? "read" : "write");
	}
	if (header->op == DAPL_OP_WRITE_IMMEDIATE && (header->flags & SHM_LAST)) {
		receive = dapl_recv_next(link->ep);
		if (!receive)
			return OUTCOME_STUCK;
	}

	const enum outcome outcome =
		move(link, header, slot, (struct span){ &range, header->total > 0 });
	if (unlikely(outcome == OUTCOME_FAULT)) {
		log_fault(link);
		return refuse(link, DAT_DTO_ERR_REMOTE_ACCESS);
	}
	if (receive && outcome == OUTCOME_DONE)
		complete_receive(link, receive, header, header->immediate);
	return outcome;
}

static NOINLINE enum outcome take_atomic(struct link *link, const struct shm_header *header,
					 struct shm_slot *slot)
{
	_Atomic uint64_t *word = soft_atomic_target(link->ep, header->key, header_address(header));
	uint64_t before = slot->compare;

	if (!word)
		return refuse_access(link, "atomic");
	if (unlikely(link->shm->under_valgrind))
		valgrind_mark_initialised((const void *)word, sizeof(*word));
	if (header->op == DAPL_OP_FETCH_ADD)
		before = atomic_fetch_add(word, slot->operand);
	else
		atomic_compare_exchange_strong(word, &before, slot->operand);
	slot->operand = before;
	return OUTCOME_DONE;
}

static ALWAYS_INLINE enum outcome take(struct link *link, const struct shm_header *header,
				       struct shm_slot *slot)
{
	if (likely(header->op <= DAPL_OP_SEND_INVALIDATE))
		return take_send(link, header, slot);
	if (header->op <= DAPL_OP_READ)
		return take_rdma(link, header, slot);
	if (header->op <= DAPL_OP_COMPARE_SWAP)
		return take_atomic(link, header, slot);
	return header->op == DAPL_OP_BIND ? OUTCOME_DONE : nonsense(link);
}

/* Whether there is a next record, and one that its initiator can no longer take back. */
static ALWAYS_INLINE bool secure_record(const struct link *link, bool *taking)
{
	const uint32_t difference = stamp_difference(link->inbox, link->received);

	if (difference != SHM_REVOCABLE || *taking)
		return is_record(difference);
	*taking = true;
	/* Pairs with revoke_oldest(): either it sees this, or we see that the stamp is gone. */
	atomic_store(&link->mine->taking, true);
	return link_has_record(link);
}

enum outcome link_receive(struct link *link, unsigned int limit)
{
	enum outcome outcome = OUTCOME_DONE;
	bool taking = false;

	for (unsigned int taken = 0; secure_record(link, &taking);) {
		struct shm_slot *slot = &link->inbox[link->received % SHM_SLOTS];
		const struct shm_header header = slot->header;

		/* Keeps the compiler from reading the header again after it has been checked. */
		atomic_signal_fence(memory_order_seq_cst);

		/* hot.c has noted the acknowledgement of a lone record, for the next poll. */
		const bool ack_can_wait = limit == 1 && link->has_heard && !link->returning_count;
		if (header.ack != (uint16_t)link->reaped && !link->stalled && !ack_can_wait)
			link_reap(link, link->reaped + (uint16_t)(header.ack - link->reaped));
		if (unlikely(!link->live))
			return OUTCOME_STUCK;
		outcome = take(link, &header, slot);
		if (unlikely(outcome != OUTCOME_DONE))
			break;
		link->received++;
		link->ack_urgently |= (header.flags & SHM_ACK_URGENTLY) != 0;
		/* The initiator can fill this part of the bulk area again while we empty the rest.
		 */
		if (unlikely(link->ack_urgently) && header.length >= ACKED_PIECE)
			link_acknowledge(link);
		/* A large transfer counts as a whole turn. */
		if (++taken == limit || unlikely(header.flags & SHM_LARGE)) {
			outcome = OUTCOME_MORE;
			break;
		}
	}
	if (outcome == OUTCOME_DONE || outcome == OUTCOME_STUCK)
		link->stalled = outcome == OUTCOME_STUCK;
	if (unlikely(outcome == OUTCOME_STUCK))
		store_relaxed(&link->mine->starved_at, link->received + 1);
	link_acknowledge(link);
	/* Pairs with revoke_oldest(), which reads `acked` and the state next. */
	if (taking)
		store_release(&link->mine->taking, false);
	return outcome;
}
