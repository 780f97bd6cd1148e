/* Finding the links that have work. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/tcp/tcp.h"

#define EVENTS_PER_POLL 64

/* A link that epoll names alone this often is read without asking, apart from every few looks. */
#define STREAK_TO_HEAT 4
#define LOOKS_PER_EPOLL 16
/* Telling epoll of a packet delays it. After this many more, the link leaves epoll. */
#define STREAK_TO_UNWATCH 64

bool link_serve(struct link *link, uint32_t events)
{
	bool placed = false;

	if (unlikely(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))) {
		link->peer_left = true;
		link_watch(link);
	}
	if (link->live && (link->events & EPOLLIN))
		placed = (events & ~EPOLLOUT) && link_read(link);
	if (events & EPOLLOUT) {
		link->blocked = false;
		link->ep->lane->busy = true;
	}
	if (link->live && ((events & EPOLLOUT) || link->cursor.response != link->responses_end ||
			   link->cursor.work != link->ep->requests.tail))
		link_transmit(link);
	return placed;
}

static void watch_all(struct lane *lane)
{
	struct link *link = lane->unwatched;

	if (!link)
		return;
	lane->unwatched = NULL;
	lane->streak = 0;
	link_watch(link);
}

static bool serve_hot(struct lane *lane)
{
	struct link *link = lane->hot;

	if (!link_serve(link, EPOLLIN))
		return false;
	if (!lane->unwatched && link->live && ++lane->streak >= STREAK_TO_UNWATCH) {
		lane->unwatched = link;
		link_watch(link);
	}
	return true;
}

static void note_busy(struct lane *lane, struct link *link, bool alone)
{
	watch_all(lane);
	lane->streak = alone && link == lane->latest ? lane->streak + 1 : 0;
	lane->latest = link;
	lane->hot = lane->streak >= STREAK_TO_HEAT ? link : NULL;
}

static ALWAYS_INLINE bool serve_ready(struct lane *lane)
{
	struct epoll_event events[EVENTS_PER_POLL];
	/* Not epoll_wait(), which is a cancellation point. */
	const long count =
		syscall(SYS_epoll_pwait, lane->pub->wake_fd, events, EVENTS_PER_POLL, 0, NULL, 0);
	bool placed = false;

	if (unlikely(count < 0) && errno != EINTR) {
		log_error("%s: cannot poll its sockets: %m", lane->pub->ia->name);
		list_for_each (node, &lane->links) {
			struct link *link = container_of(node, struct link, lane_node);

			dapl_connection_cause(link->ep, "its socket cannot be polled");
			link_break(link);
		}
	}
	if (count > 0)
		note_busy(lane, events[0].data.ptr, count == 1);
	for (long i = 0; i < count; i++)
		prefetch_range(events[i].data.ptr, offsetof(struct link, readable));
	for (long i = 0; i < count; i++) {
		struct link *link = events[i].data.ptr;

		dapl_ep_prefetch(link->ep);
		placed |= link_serve(link, events[i].events);
	}
	return placed;
}

bool lane_look(struct lane *lane, bool at_all)
{
	if (at_all)
		watch_all(lane);
	if (++lane->looks % LOOKS_PER_EPOLL && lane->hot && !lane->hot->blocked && lane->polling &&
	    !at_all)
		return serve_hot(lane);
	return !list_empty(&lane->links) && serve_ready(lane);
}

bool tcp_poll(struct dapl_lane *pub, struct dapl_evd *evd)
{
	struct lane *lane = pub->provider;

	lane->bursts.polls++;
	if (evd && bursts_outlast_poll(&lane->bursts))
		return false;

	/* A request that was kept waiting counts against the consumer, like data left lying. */
	const bool kept = bursts_send(lane, evd);
	return lane_look(lane, !evd) || kept;
}

void tcp_woken(struct dapl_lane *pub)
{
	tcp_poll(pub, NULL);
}

void tcp_set_polled(struct dapl_lane *pub, bool polled)
{
	struct lane *lane = pub->provider;

	lane->polling = polled;
	if (!polled)
		watch_all(lane);
}

/* wake_fd is an epoll descriptor, and so always armed. */
uint64_t tcp_arm(struct dapl_lane *pub, bool eager)
{
	(void)eager;
	bursts_send(pub->provider, false);
	return DAPL_NEVER;
}

void tcp_recv_ready(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	rdmap_unpark(link);
	if (link->keeping)
		link_keep(link);
	else
		link_watch(link);
}

DAT_RETURN tcp_lane_open(struct dapl_lane *pub)
{
	struct lane *lane = heap_lines(sizeof(*lane));

	pub->wake_fd = lane ? dapl_fd_own(epoll_create1(EPOLL_CLOEXEC)) : -1;
	if (pub->wake_fd < 0) {
		log_error("%s: cannot create the adapter's buffers and descriptor: %m",
			  pub->ia->name);
		free(lane);
		return DAPL_NO_RESOURCE;
	}
	memset(lane, 0, offsetof(struct lane, input));
	lane->pub = pub;
	list_init(&lane->links);
	list_init(&lane->bursts.links);
	pub->provider = lane;
	pub->silent = true;
	return DAT_SUCCESS;
}

void tcp_lane_close(struct dapl_lane *pub)
{
	dapl_fd_close(&pub->wake_fd);
	free(pub->provider);
}
