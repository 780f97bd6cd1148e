/* A link as datstat shows it, with what the kernel knows of its socket. */
#include <stdio.h>

#include <dapl/kit/address.h>

#include "providers/tcp/tcp.h"

/* The path that is in use, with the counts of all. */
static struct path sum_up(const struct paths *paths)
{
	const struct path *best = best_path(paths);
	struct path sum = *best;

	for (const struct path *path = paths->each; path < paths->each + paths->count; path++) {
		if (path == best)
			continue;
		sum.resent += path->resent;
		sum.acknowledged += path->acknowledged;
		sum.received += path->received;
	}
	return sum;
}

static void describe_socket(const struct link *link, const struct path *path,
			    struct dapl_outlook *outlook)
{
	const union dapl_address own = socket_local_address(link->fd);
	const union dapl_address peer = socket_peer_address(link->fd);
	const bool is_detour = link->tcp->has_others && address_same_host(&own, &peer);

	snprintf(outlook->detail, sizeof(outlook->detail),
		 "port %u to %u, round trip %u us, %u segments resent%s%s%s", address_port(&own),
		 address_port(&peer), path->round_trip_us, path->resent,
		 link->crc ? ", with CRC" : "",
		 link_wants_paths(link) && !link->outlet.multipath ? ", without Multipath TCP" : "",
		 is_detour ? "; the peer is of another user or adapter, or lacks shared memory"
			   : "");
}

static void describe_paths(const struct link *link, struct paths *paths,
			   struct dapl_outlook *outlook)
{
	socket_name_paths(link->fd, paths);
	outlook->is_multipath = true;
	outlook->path_count = (uint32_t)paths->count;
	for (size_t i = 0; i < paths->count; i++) {
		const struct path *path = &paths->each[i];

		outlook->working_paths += path_works(path);
		if (i < DAPL_PATHS_SHOWN)
			outlook->paths[i] =
				(struct dapl_path){ path->local, path->peer, path->round_trip_us,
						    path_works(path) };
	}
}

static void measure_progress(const struct link *link, const struct path *path,
			     struct dapl_outlook *outlook)
{
	/* Resending counts as sending, but the pauses before it have added up to half the next. */
	const uint64_t resending_ms = path->tries ? path->timeout_us / 2000 : 0;

	outlook->undelivered = outlet_owed(&link->outlet, link->fd);
	if (outlook->undelivered)
		outlook->undelivered_for = DAPL_MILLISECONDS(path->sent_ms + resending_ms);
	if (outlook->undelivered || link->blocked)
		outlook->progress = path->acknowledged;
	if (link->cursor.reads != link->reads_done)
		outlook->progress += path->received;
}

static const char *what_requests_wait_for(const struct link *link, const struct path *path,
					  bool undelivered)
{
	const bool is_held_up = link->blocked || undelivered;

	if (link->leaving || link->shut)
		return "for the connection to end";
	if (link->opening == OPENING_FIRST_FRAME)
		return "for the caller to send first, as its version of iWARP demands";
	if (path->tries || path->probes > 1)
		return "for the peer's host, which does not answer";
	if (is_held_up && path->has_unacknowledged)
		return "for room on the network";
	if (is_held_up)
		return "for the peer to post a receive or to run again, since it has stopped "
		       "reading";
	if (link->is_full)
		return "for this program to post a receive, since the answer is behind the peer's "
		       "sends";
	return "for the peer's process to answer";
}

void tcp_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook)
{
	const struct link *link = ep->provider;
	struct path path = { 0 };
	struct paths paths;

	outlook->path = "socket";
	outlook->encryption = link->tcp->keys ? ENCRYPTION : NULL;
	socket_paths(link->fd, link->outlet.multipath, &paths);
	if (link->keeping || !paths.count) {
		snprintf(outlook->detail, sizeof(outlook->detail), "the peer has left");
	} else {
		path = sum_up(&paths);
		describe_socket(link, &path, outlook);
		measure_progress(link, &path, outlook);
		if (link->outlet.multipath)
			describe_paths(link, &paths, outlook);
	}
	snprintf(outlook->wait, sizeof(outlook->wait), "%s",
		 what_requests_wait_for(link, &path, outlook->undelivered));
	list_for_each (node, &link->input.backlog)
		outlook->arrived += container_of(node, struct parked, node)->frame.last;
}
