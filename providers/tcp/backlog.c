/*
 * The memory of sends that have found no receive. Reading on lets writes, reads and responses pass
 * them. A link that may keep no more is not read, so TCP holds its sender back and nothing is lost.
 *
 * Three eighths of the adapter's limit go to whoever comes first. One eighth is divided among all
 * links, so that a few cannot take everything. The rest is for the last read of each, which can be
 * too much, and for malloc, which keeps what one thread has freed while another allocates.
 */
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "providers/tcp/tcp.h"

/* What a link may always read while no send of its own waits. */
#define SHORT_READ 2048
/* An empty send takes nearly so many times as much here as on the wire. */
#define GROWTH 4

static size_t left_of(size_t limit, size_t used)
{
	return limit > used ? limit - used : 0;
}

static size_t room_of(const struct link *link)
{
	const struct tcp *tcp = link->tcp;
	const size_t own = link->input.backlog_size, all = load_relaxed(&tcp->backlog_size);
	const size_t eighth = tcp->backlog_max / 8;

	/* Its socket has all that will come, and moving that here takes no more from the host. */
	if (link->peer_left)
		return SIZE_MAX;
	if (own >= BACKLOG_MAX)
		return 0;
	if (likely(all < 2 * eighth))
		return 3 * eighth - all;

	const size_t share = eighth / MAX(load_relaxed(&tcp->link_count), 1);
	return MAX(left_of(3 * eighth, all), MIN(left_of(share, own), left_of(4 * eighth, all)));
}

static bool lacks_receive(const struct link *link)
{
	return !list_empty(&link->input.backlog) ||
	       (link->input.parked && !dapl_recv_next(link->ep));
}

bool backlog_is_full(const struct link *link)
{
	return link->input.backlog_size && !room_of(link) && lacks_receive(link);
}

size_t backlog_allowance(const struct link *link)
{
	const struct input *input = &link->input;
	const size_t room = room_of(link);

	if (likely(room / GROWTH >= INPUT_SIZE))
		return INPUT_SIZE;
	if (lacks_receive(link))
		return room ? MAX(room / GROWTH, SHORT_READ) : 0;
	return MAX(room / GROWTH, SHORT_READ) +
	       (input->stage == STAGE_PAYLOAD ? input->frame.length - input->filled : 0);
}

/* What is read after the peer has left takes no room from the others. */
static void count(struct link *link, size_t added, size_t removed)
{
	struct input *input = &link->input;
	const size_t before = input->backlog_counted;

	input->backlog_size += added - removed;
	input->backlog_counted =
		link->peer_left ? MIN(before, input->backlog_size) : input->backlog_size;
	atomic_fetch_add_explicit(&link->tcp->backlog_size, input->backlog_counted - before,
				  memory_order_relaxed);
}

bool backlog_extend(struct link *link, uint32_t needed)
{
	struct input *input = &link->input;
	const size_t before = input->parked ? parked_size(input->parked->room) : 0;

	if (input->parked && input->parked->room >= needed)
		return true;

	const uint32_t whole = input->frame.length;
	const uint32_t room = room_of(link) >= parked_size(whole) - before ? whole : needed;
	struct parked *parked = heap_array(input->parked, 1, sizeof(*parked) + room);
	if (!parked)
		return link_refuse(link, &input->frame, FAULT_NO_BUFFER);
	parked->room = room;
	input->parked = parked;
	count(link, parked_size(room), before);
	return true;
}

void backlog_free(struct link *link, struct parked *parked)
{
	count(link, 0, parked_size(parked->room));
	free(parked);
}

size_t backlog_trim(struct link *link)
{
	struct list *backlog = &link->input.backlog;
	const struct list *last_whole = backlog;
	size_t sends = 0;

	list_for_each (node, backlog) {
		if (container_of(node, struct parked, node)->frame.last) {
			last_whole = node;
			sends++;
		}
	}
	for (struct list *node = last_whole->next; node != backlog;) {
		struct parked *parked = container_of(node, struct parked, node);

		node = node->next;
		list_remove(&parked->node);
		backlog_free(link, parked);
	}
	return sends;
}

void backlog_drop(struct link *link)
{
	if (link->input.parked)
		backlog_free(link, link->input.parked);
	while (!list_empty(&link->input.backlog))
		backlog_free(link,
			     container_of(list_pop(&link->input.backlog), struct parked, node));
}
