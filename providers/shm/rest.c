/*
 * Giving back the pages of links at rest. A side gives back those that it fills: the bulk area of
 * its requests, and the bounce buffer of the large transfers that it serves.
 */
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/shm/shm.h"

/* A link is at rest if it has filled none of those pages for this long, or up to twice as long. */
#define REST_TIME DAPL_MILLISECONDS(1000)
/* The kernel takes some tens of microseconds for each link, during which the lane is held. */
#define LINKS_PER_TURN 8
#define TURN_PAUSE DAPL_MICROSECONDS(500)

void link_note_pages(struct link *link)
{
	struct lane *lane = link->lane;

	link->pages = PAGES_FILLED;
	if (list_linked(&link->pages_node))
		return;
	if (list_empty(&lane->with_pages) && list_empty(&lane->to_look_at))
		dapl_timer_start(lane->shm->ia, &lane->rest_timer, dapl_now() + REST_TIME);
	list_append(&lane->with_pages, &link->pages_node);
}

/* The pages that lie wholly within the range. */
static void give_back(uint8_t *bytes, size_t size)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const size_t lead = -(uintptr_t)bytes % page;

	if (size >= lead + page)
		madvise(bytes + lead, (size - lead) / page * page, MADV_REMOVE);
}

static bool is_at_rest(struct link *link)
{
	const bool has_filled = link->pages == PAGES_FILLED;

	link->pages = PAGES_UNTOUCHED;
	/* Nobody is woken for an acknowledgement. */
	if (link->reaped != link->written)
		link_serve_now(link);
	return !has_filled && link->pages == PAGES_UNTOUCHED;
}

/* Returns whether that has taken the kernel. */
static bool look_at(struct link *link)
{
	if (link->live && !is_at_rest(link)) {
		list_remove(&link->pages_node);
		list_append(&link->lane->with_pages, &link->pages_node);
		return false;
	}
	list_remove(&link->pages_node);
	if (!link->live)
		return false;
	/* A stall can last for ever, and must not keep the adapter's thread waking. */
	if (link->bulk_head != link->bulk_tail || link->job_length) {
		link->pages = PAGES_STALLED;
		return false;
	}
	/* Another user could keep the file locked, and so this call from returning. */
	if (peer_is_guarded(link->peer) && !user_is_own(link->shm, link->peer->user))
		return false;
	give_back(link->out_bulk, SHM_BULK);
	give_back(link->segment->bounce[link->side], SHM_BOUNCE);
	return true;
}

void lane_rest(struct dapl_timer *timer)
{
	struct lane *lane = container_of(timer, struct lane, rest_timer);

	dapl_lane_hold(lane->pub);
	if (list_empty(&lane->to_look_at)) {
		lane->rest_began_at = dapl_now();
		while (!list_empty(&lane->with_pages))
			list_append(&lane->to_look_at, list_pop(&lane->with_pages));
	}
	for (int left = LINKS_PER_TURN; left && !list_empty(&lane->to_look_at);)
		left -= look_at(container_of(lane->to_look_at.next, struct link, pages_node));
	if (!list_empty(&lane->to_look_at))
		dapl_timer_start(lane->shm->ia, timer, dapl_now() + TURN_PAUSE);
	else if (!list_empty(&lane->with_pages))
		dapl_timer_start(lane->shm->ia, timer, lane->rest_began_at + REST_TIME);
}
