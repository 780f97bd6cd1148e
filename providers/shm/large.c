/*
 * Large transfers. The record names the initiator's buffer, and the target copies directly, round
 * by round. It offers the second half of each round to the initiator, and takes it back if that has
 * not claimed it by then. If a copy is refused, the rest goes through the bounce buffer. The last
 * word travels in the slot, where whoever copies the bytes before it puts it. So no side touches
 * memory that the kernel has not tried first.
 */
#include <sys/param.h>

#include "providers/shm/shm.h"

/* Bounds the time that one call holds the adapter's lock. */
#define ROUND (4U * 1024 * 1024)

/* What the target knows of the transfer. */
struct transfer {
	struct link *link;
	bool reading;
	struct span local, remote;
	uint32_t body; /* its length without the last word */
	uint8_t *last_word;
};

static uint8_t *bounce_buffer(const struct link *link, size_t target_side)
{
	return link->segment->bounce[target_side];
}

/* Copies a list from shared memory, and returns it if it has at least `length` bytes. */
static struct span copy_segments(struct dapl_segment *to, const void *from, uint32_t count,
				 uint64_t length)
{
	uint64_t total = 0;

	if (count > SEGMENTS_MAX)
		return (struct span){ 0 };
	memcpy(to, from, count * sizeof(*to));
	for (uint32_t i = 0; i < count; i++)
		total += to[i].length;
	return (struct span){ to, total >= length ? count : 0 };
}

static void post_job(const struct transfer *transfer, enum shm_job_state state, uint32_t offset,
		     uint32_t length)
{
	struct link *link = transfer->link;
	struct shm_job *job = &link->mine->job;

	/* The initiator takes the job to be about its oldest request. */
	link_acknowledge(link);
	job->offset = offset;
	job->length = length;
	job->segment_count = (uint32_t)transfer->local.count;
	memcpy(job->segments, transfer->local.segments,
	       transfer->local.count * sizeof(job->segments[0]));
	/* Pairs with the claim in large_help(). */
	store_release(&job->state, state);
	link->job_offset = offset;
	link->job_length = length;
	link->job_bounces = state == SHM_JOB_BOUNCE;
	link_notify(link, link->job_bounces);
}

static void copy_next(const struct transfer *transfer, uint32_t length)
{
	struct link *link = transfer->link;
	const bool fetches_word = !transfer->reading && link->placed + length == transfer->body;

	if (link->bouncing)
		return;
	if (direct_copy(link, transfer->reading, transfer->local, transfer->remote, link->placed,
			length, fetches_word ? transfer->last_word : NULL))
		link->placed += length;
	else
		link->bouncing = true;
}

/* Returns false while the initiator still has the job. */
static bool settle_job(const struct transfer *transfer)
{
	struct link *link = transfer->link;
	_Atomic uint32_t *shared = &link->mine->job.state;
	const uint32_t length = link->job_length;
	uint32_t state = load_acquire(shared);

	if (state == SHM_JOB_OFFERED &&
	    atomic_compare_exchange_strong(shared, &state, SHM_JOB_NONE))
		state = SHM_JOB_FAILED;
	if (state != SHM_JOB_DONE && (state != SHM_JOB_FAILED || link->job_bounces))
		return false;
	link->job_length = 0;
	link_note_release(link);
	if (state == SHM_JOB_FAILED) {
		copy_next(transfer, length);
	} else if (link->job_offset == link->placed) {
		if (link->job_bounces && !transfer->reading)
			span_write(transfer->local, link->placed, bounce_buffer(link, link->side),
				   length, false);
		link->placed += length;
	}
	return true;
}

/* Returns false if our own memory cannot be touched. */
static bool start_round(const struct transfer *transfer, uint32_t left)
{
	struct link *link = transfer->link;

	if (link->bouncing) {
		const uint32_t length = MIN(left, SHM_BOUNCE);

		if (!span_allows(transfer->local, link->placed, length,
				 transfer->reading ? ACCESS_READ : ACCESS_WRITE))
			return false;
		link_note_pages(link);
		if (transfer->reading)
			span_read(transfer->local, link->placed, bounce_buffer(link, link->side),
				  length);
		post_job(transfer, SHM_JOB_BOUNCE, link->placed, length);
		return true;
	}

	const uint32_t round = MIN(left, ROUND);
	const uint32_t theirs = load_relaxed(&link->theirs->can_reach) ? round / 2 : 0;
	if (theirs)
		post_job(transfer, SHM_JOB_OFFERED, link->placed + round - theirs, theirs);
	copy_next(transfer, round - theirs);
	return true;
}

enum outcome large_serve(struct link *link, const struct shm_header *header, struct shm_slot *slot,
			 struct span local)
{
	const uint32_t offset = *(volatile uint32_t *)&slot->bulk_offset;
	const uint32_t count = *(volatile uint32_t *)&slot->segment_count;
	const uint32_t body = header->total - LAST_WORD;
	struct dapl_segment segments[SEGMENTS_MAX];
	struct transfer transfer = { link,	     header->op == DAPL_OP_READ, local, { 0 }, body,
				     slot->last_word };

	if (offset + (uint64_t)count * sizeof(segments[0]) <= SHM_BULK)
		transfer.remote =
			copy_segments(segments, link->in_bulk + offset, count, header->total);
	if (!transfer.remote.count || header->total <= LAST_WORD || !(header->flags & SHM_LAST) ||
	    (uint64_t)link->placed + link->job_length > body) {
		link_corrupt(link);
		return OUTCOME_STUCK;
	}
	if (!link->job_length && link->placed < body &&
	    !start_round(&transfer, body - link->placed))
		return OUTCOME_FAULT;
	if (link->job_length && !settle_job(&transfer))
		return OUTCOME_WAITING;
	if (link->placed < body)
		return OUTCOME_MORE;
	if (!span_allows_last_word(local, header->total, access_at_target(header->op)))
		return OUTCOME_FAULT;

	if (transfer.reading)
		span_read(local, body, slot->last_word, LAST_WORD);
	else
		span_write(local, body, slot->last_word, LAST_WORD, true);
	link->placed = 0;
	link->bouncing = false;
	return OUTCOME_DONE;
}

static bool copy_directly(struct link *link, const struct dapl_work *work, uint32_t offset,
			  uint32_t length)
{
	const volatile struct shm_job *job = &link->theirs->job;
	struct dapl_segment segments[SEGMENTS_MAX];
	const struct span remote = copy_segments(segments, link->theirs->job.segments,
						 job->segment_count, (uint64_t)offset + length);

	return remote.count && direct_copy(link, work->op != DAPL_OP_READ, span_of(work), remote,
					   offset, length, NULL);
}

static bool bounce(struct link *link, const struct dapl_work *work, uint32_t offset,
		   uint32_t length)
{
	if (length > SHM_BOUNCE)
		return false;
	if (!span_allows(span_of(work), offset, length, access_by(work->op))) {
		link_fault_oldest(link);
		return false;
	}
	if (work->op == DAPL_OP_READ)
		span_write(span_of(work), offset, bounce_buffer(link, !link->side), length, false);
	else
		span_read(span_of(work), offset, bounce_buffer(link, !link->side), length);
	return true;
}

static bool do_job(struct link *link, const struct dapl_work *work, bool bounces)
{
	const volatile struct shm_job *job = &link->theirs->job;
	const uint32_t offset = job->offset;
	const uint32_t length = job->length;
	const uint32_t body = work->length - LAST_WORD;

	if ((uint64_t)offset + length > body ||
	    !(bounces ? bounce : copy_directly)(link, work, offset, length))
		return false;
	if (work->op == DAPL_OP_READ || offset + length < body)
		return true;
	if (!span_allows_last_word(span_of(work), work->length, ACCESS_READ)) {
		link_fault_oldest(link);
		return false;
	}
	span_read(span_of(work), body, link->outbox[link->reaped % SHM_SLOTS].last_word, LAST_WORD);
	return true;
}

void large_help(struct link *link)
{
	_Atomic uint32_t *shared = &link->theirs->job.state;
	const struct dapl_queue *queue = &link->ep->requests;
	uint32_t state = load_relaxed(shared);

	if ((state != SHM_JOB_OFFERED && state != SHM_JOB_BOUNCE) ||
	    !atomic_compare_exchange_strong(shared, &state, SHM_JOB_CLAIMED))
		return;
	link_reap(link, load_acquire(&link->theirs->acked));
	if (link->reaped == link->written ||
	    !(link->notes[link->reaped % SHM_SLOTS].flags & SHM_LARGE)) {
		link_corrupt(link);
		return;
	}

	struct dapl_work *work = dapl_queue_at(queue, queue->head);
	if (!dapl_work_valid(link->ep, work)) {
		link_fail_oldest(link, DAT_DTO_ERR_LOCAL_PROTECTION);
		return;
	}
	/* Pairs with the load in settle_job(). */
	store_release(shared,
		      do_job(link, work, state == SHM_JOB_BOUNCE) ? SHM_JOB_DONE : SHM_JOB_FAILED);
	link_notify(link, true);
}
