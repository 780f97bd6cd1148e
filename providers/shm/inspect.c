/* A link as datstat shows it. What the peer has written is only counted and compared. */
#include <errno.h>
#include <stdio.h>

#include "providers/shm/shm.h"

/* Why this process does not copy to and from the peer's memory. */
static void explain_obstacle(const struct link *link, char *text, size_t size)
{
	const struct peer *peer = link->peer;

	errno = peer->obstacle ? peer->obstacle : ESRCH;
	if (peer_is_guarded(peer))
		snprintf(text, size, "the peer is another user's, or in another network namespace");
	else if (link->shm->under_valgrind || peer->home->keeps_out)
		snprintf(text, size, "one of the two runs under valgrind");
	else if (!link->shm->direct)
		snprintf(text, size, "NUDAPL_SHM_DIRECT is 0 here");
	else
		snprintf(text, size, "the peer's memory is out of reach: %m%s",
			 errno == EPERM ? tracing_advice() : "");
}

static void describe_path(const struct link *link, struct dapl_outlook *outlook)
{
	const bool peer_copies =
		!peer_is_guarded(link->peer) && load_relaxed(&link->theirs->can_reach);
	const char *lead = peer_copies ? "only the peer copies directly, because " : "";

	outlook->path = peer_copies || link->peer->reachable ? "direct" : "ring";
	if (link->peer->reachable) {
		snprintf(outlook->detail, sizeof(outlook->detail), "%s",
			 peer_copies
				 ? "large transfers are copied once, and small ones take the ring"
				 : "only this process copies directly; datstat on the peer says "
				   "why");
		return;
	}

	char *end = stpcpy(outlook->detail, lead);
	explain_obstacle(link, end, sizeof(outlook->detail) - strlen(lead));
}

static const char *what_requests_wait_for(const struct link *link, uint32_t acked)
{
	if (!link->transmitting)
		return "for the connection to end";
	if (acked == link->written)
		return "for this program to poll, since the ring had no room";
	if (load_relaxed(&link->theirs->starved_at) == acked + 1)
		return "for the peer to post a receive";
	return "for the peer's process to answer";
}

static uint32_t count_arrivals(const struct link *link)
{
	uint32_t count = 0;

	for (uint32_t number = link->received; number != link->received + SHM_SLOTS &&
					       is_record(stamp_difference(link->inbox, number));
	     number++) {
		const struct shm_header header = link->inbox[number % SHM_SLOTS].header;

		count += (number == link->received || (header.flags & SHM_FIRST)) &&
			 (header.op <= DAPL_OP_SEND_INVALIDATE ||
			  header.op == DAPL_OP_WRITE_IMMEDIATE);
	}
	return count;
}

void shm_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook)
{
	const struct link *link = ep->provider;
	uint32_t acked = load_acquire(&link->theirs->acked);

	if (acked - link->reaped > link->written - link->reaped)
		acked = link->reaped;
	for (uint32_t number = link->reaped; number != acked; number++)
		outlook->finished += (link->notes[number % SHM_SLOTS].flags & SHM_LAST) != 0;
	/* A large transfer is one record, and its job moves on with each round. */
	outlook->progress = (uint64_t)acked + link->theirs->job.offset;
	describe_path(link, outlook);
	snprintf(outlook->wait, sizeof(outlook->wait), "%s", what_requests_wait_for(link, acked));
	outlook->arrived = count_arrivals(link);
}
