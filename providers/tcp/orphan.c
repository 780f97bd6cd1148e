/*
 * Closing a socket resets it if input is unread or comes later, which throws away what the peer's
 * host does not have yet, and that includes requests that have completed. So it is shut down and
 * read: while those make progress, and then for a while until the peer closes.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/tcp/tcp.h"

#define GOODBYE_TIME DAPL_MILLISECONDS(10000)
#define READS_PER_TURN 16

/* No event says that bytes have been acknowledged, so they are counted this often. */
#define LOOK_INTERVAL DAPL_MILLISECONDS(200)
#define CLOSING_LOOK_MS_MAX 16

/* At exit, the time for an acknowledgement that the peer's host merely delays. */
#define EXIT_GRACE DAPL_MILLISECONDS(250)

struct orphan {
	struct tcp *tcp;
	struct dapl_watch watch;
	struct dapl_timer timer;
	struct list node;
	struct outlet outlet;
	union dapl_address peer; /* once something is owed */
	uint64_t owed, progress_at;
	bool at_end;
};

static void let_go(struct orphan *orphan)
{
	dapl_watch_stop(orphan->tcp->ia, &orphan->watch);
	dapl_timer_stop(orphan->tcp->ia, &orphan->timer);
	dapl_fd_close(&orphan->watch.fd);
	free(orphan->outlet.spill);
}

static void orphan_free(struct orphan *orphan)
{
	let_go(orphan);
	list_remove(&orphan->node);
	free(orphan);
}

static void discard_input(struct orphan *orphan)
{
	for (int i = 0; i < READS_PER_TURN && !orphan->at_end; i++) {
		const ssize_t got =
			recv(orphan->watch.fd, orphan->tcp->discarded, INPUT_SIZE, MSG_TRUNC);

		if (got < 0 && errno == EAGAIN)
			break;
		orphan->at_end = got <= 0;
	}
}

static bool is_closed(const struct orphan *orphan)
{
	struct paths paths;

	socket_paths(orphan->watch.fd, orphan->outlet.multipath, &paths);
	return !paths.count;
}

static uint64_t deadline_of(const struct orphan *orphan)
{
	return orphan->progress_at +
	       (orphan->owed ? DAPL_MILLISECONDS(orphan->tcp->timeout_ms) : GOODBYE_TIME);
}

static void warn_of_loss(const struct orphan *orphan, bool closed)
{
	const struct tcp *tcp = orphan->tcp;
	char text[ADDRESS_TEXT_SIZE];
	/* A socket that has been reset no longer tells. */
	const char *peer = orphan->peer.any.sa_family == AF_UNSPEC
				   ? "unknown"
				   : address_text(&orphan->peer, text);

	if (closed)
		log_limited(LOG_LEVEL_WARN,
			    "%s: a peer went away without the last %" PRIu64
			    " bytes of completed requests; peer %s",
			    tcp->ia->name, orphan->owed, peer);
	else
		log_limited(
			LOG_LEVEL_WARN,
			"%s: a peer has taken nothing for %u ms (NUDAPL_TCP_TIMEOUT_MS): leaving "
			"%" PRIu64 " bytes of completed requests to the kernel; peer %s",
			tcp->ia->name, tcp->timeout_ms, orphan->owed, peer);
}

/* Returns whether there is anything left to wait for. */
static bool tend(struct orphan *orphan)
{
	const int fd = orphan->watch.fd;
	const int error = outlet_flush(&orphan->outlet, fd);

	if (error != EAGAIN) {
		free(orphan->outlet.spill);
		orphan->outlet.spill = NULL;
		outlet_finish(&orphan->outlet, fd);
	}
	discard_input(orphan);

	/* In this order, or the last acknowledgement could come between the two. */
	const bool closed = is_closed(orphan);
	const uint64_t owed = outlet_owed(&orphan->outlet, fd);
	if (owed && !orphan->owed)
		orphan->peer = socket_peer_address(fd);
	if (owed != orphan->owed)
		orphan->progress_at = dapl_now();
	orphan->owed = owed;
	if (!closed && dapl_now() < deadline_of(orphan))
		return owed || orphan->outlet.spill || !orphan->at_end;
	if (owed)
		warn_of_loss(orphan, closed);
	return false;
}

static void keep_watching(struct orphan *orphan)
{
	struct dapl_ia *ia = orphan->tcp->ia;
	const uint32_t events =
		(orphan->at_end ? 0 : EPOLLIN) | (orphan->outlet.spill ? EPOLLOUT : 0);
	const bool watched = events && dapl_watch_start(ia, &orphan->watch, events) == DAT_SUCCESS;

	if (!watched)
		dapl_watch_stop(ia, &orphan->watch);
	dapl_timer_start(ia, &orphan->timer,
			 watched && !orphan->owed ? deadline_of(orphan)
						  : dapl_now() + LOOK_INTERVAL);
}

static void look(struct orphan *orphan)
{
	if (tend(orphan))
		keep_watching(orphan);
	else
		orphan_free(orphan);
}

static void orphan_ready(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	look(container_of(watch, struct orphan, watch));
}

static void orphan_due(struct dapl_timer *timer)
{
	look(container_of(timer, struct orphan, timer));
}

/* A stream that ends inside a frame would look broken, and closing does not wait for a spill. */
static void make_room_for_spill(struct outlet *outlet, int fd)
{
	int size = 0;

	outlet_limit(outlet, fd, false);
	if (outlet_flush(outlet, fd) == EAGAIN &&
	    getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){ sizeof(size) }) == 0) {
		size += (int)MAX(PAYLOAD_MAX, outlet->spill->end - outlet->spill->start);
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
	}
}

void orphan_adopt(struct tcp *tcp, int fd, struct outlet outlet)
{
	if (outlet.spill)
		make_room_for_spill(&outlet, fd);

	struct orphan first = { .tcp = tcp,
				.watch = { .ready = orphan_ready, .fd = fd },
				.timer.expired = orphan_due,
				.outlet = outlet,
				.progress_at = dapl_now() };
	struct orphan *orphan = tend(&first) ? heap_zeroed(sizeof(*orphan)) : NULL;
	if (!orphan) {
		let_go(&first);
		return;
	}
	*orphan = first;
	list_append(&tcp->orphans, &orphan->node);
	keep_watching(orphan);
}

void orphans_close(struct tcp *tcp)
{
	for (int pause_ms = 0; !list_empty(&tcp->orphans);
	     pause_ms = MIN(pause_ms + 1, CLOSING_LOOK_MS_MAX)) {
		poll(NULL, 0, pause_ms);
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what is freed has left the list */
		list_for_each (node, &tcp->orphans) {
			struct orphan *orphan = container_of(node, struct orphan, node);

			if (!tend(orphan) || !orphan->owed)
				orphan_free(orphan);
		}
	}
}

static bool owes(const struct tcp *tcp)
{
	list_for_each (node, &tcp->links) {
		const struct link *link = container_of(node, struct link, node);

		dapl_lane_hold(link->ep->lane);
		if (outlet_owed(&link->outlet, link->fd))
			return true;
	}
	list_for_each (node, &tcp->orphans) {
		const struct orphan *orphan = container_of(node, struct orphan, node);

		if (outlet_owed(&orphan->outlet, orphan->watch.fd))
			return true;
	}
	return false;
}

/*
 * If nothing is owed, the links stay as they are, for destructors that still use them. Otherwise
 * all end, since the peer that holds things up may be waiting for any of them to read.
 */
void tcp_exiting(struct dapl_ia *ia)
{
	struct tcp *tcp = ia->provider;
	const uint64_t grace_end = dapl_now() + EXIT_GRACE;
	bool owing;

	while ((owing = owes(tcp)) && dapl_now() < grace_end)
		poll(NULL, 0, 1);
	while (owing && !list_empty(&tcp->links)) {
		struct link *link = container_of(tcp->links.next, struct link, node);

		dapl_lane_hold(link->ep->lane);
		if (link->live)
			link_end(link, DAPL_CLOSED);
		link_release_socket(link);
	}
	orphans_close(tcp);
}
