/* Completing requests as the target acknowledges their records. */
#include <dapl/kit/valgrind.h>

#include "providers/shm/shm.h"

/* Copies what the target returned for a record into the oldest request's buffer. */
static NOINLINE bool collect(struct link *link, uint32_t number)
{
	const struct note *note = &link->notes[number % SHM_SLOTS];
	const struct shm_slot *slot = &link->outbox[number % SHM_SLOTS];
	struct dapl_work *work = dapl_queue_at(&link->ep->requests, link->ep->requests.head);
	const uint8_t *data = slot->data;

	link->returning_count--;
	if (!dapl_work_valid(link->ep, work)) {
		link_fail_oldest(link, DAT_DTO_ERR_LOCAL_PROTECTION);
		return false;
	}
	if (note->flags & SHM_FIRST)
		link->returned = 0;
	if (note->flags & SHM_LARGE) {
		if (!span_allows_last_word(span_of(work), work->length, ACCESS_WRITE)) {
			link_fault_oldest(link);
			return false;
		}
		link->returned = work->length - LAST_WORD;
		data = slot->last_word;
	} else if (note->returned > SHM_INLINE) {
		data = link->out_bulk + (note->bulk_end - whole_lines(note->returned)) % SHM_BULK;
	}
	/* valgrind remembers what we last wrote there, and has not seen the peer write. */
	if (unlikely(link->shm->under_valgrind))
		valgrind_mark_initialised(data, note->returned);
	span_write(span_of(work), link->returned, data, note->returned, note->flags & SHM_LAST);
	link->returned += note->returned;
	return true;
}

static NOINLINE void reap_by_notes(struct link *link, uint32_t acked)
{
	uint32_t done = 0;

	for (uint32_t number = link->reaped; number != acked; number++) {
		const struct note *note = &link->notes[number % SHM_SLOTS];

		if (unlikely(note->returned)) {
			dapl_requests_done(link->ep, done);
			done = 0;
			if (!collect(link, number))
				return;
		}
		done += (note->flags & SHM_LAST) != 0;
		link->large_count -= (note->flags & SHM_LARGE) != 0;
	}
	link->reaped = acked;
	link->bulk_tail = link->notes[(acked - 1) % SHM_SLOTS].bulk_end;
	link_note_release(link);
	if (link->written - acked <= link->written - link->simple_since)
		link->simple_since = acked;
	/* Starting over keeps a quiet link in few pages. A note in use has the old place. */
	if (acked == link->written) {
		link->bulk_head = 0;
		link->bulk_tail = 0;
	}
	dapl_requests_done(link->ep, done);
}

void link_reap(struct link *link, uint32_t acked)
{
	const uint32_t count = acked - link->reaped;

	/* An acknowledgement that is old, or that makes no sense, completes nothing. */
	if (count - 1 >= link->written - link->reaped)
		return;
	if (link->simple_since != link->reaped) {
		reap_by_notes(link, acked);
		return;
	}
	link->reaped = acked;
	link->simple_since = acked;
	dapl_requests_done(link->ep, count);
}
