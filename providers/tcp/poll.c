/* Finding the links that have work, and deciding when a request goes out. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/tcp/tcp.h"

#define EVENTS_PER_POLL 64

/* A link that epoll names alone this often is read without asking, apart from every few polls. */
#define STREAK_TO_HEAT 4
#define POLLS_PER_EPOLL 16
/* Telling epoll of a packet delays it. After this many more, the link leaves epoll. */
#define STREAK_TO_UNWATCH 64

/* A small request this soon after the link last sent, with no poll between, is in a burst. */
#define BURST_GAP DAPL_MICROSECONDS(10)
#define BURST_REQUESTS 64
#define BURST_LENGTH 4096
#define LONG_BURST 8
/* So much goes in one call. The receiver then works on it while the rest is being sent. */
#define ANNOUNCED_LENGTH (48 * 1024)

static bool send_deferred(struct lane *lane)
{
	const bool any = !list_empty(&lane->deferred);

	while (!list_empty(&lane->deferred))
		link_transmit(container_of(list_pop(&lane->deferred), struct link, deferred_node));
	return any;
}

/* The consumer has said that another follows, or else it is small and seems to be in a burst. */
static bool expects_company(struct link *link, const struct dapl_work *work)
{
	if (work->flags & NUDAPL_COMPLETION_MORE_FLAG)
		return (list_linked(&link->deferred_node) ? link->deferred_length : 0) +
			       (uint64_t)work->length <
		       ANNOUNCED_LENGTH;
	if (work->length > BURST_LENGTH)
		return false;
	if (link->polls_at_send == link->lane->polls)
		return dapl_now() - link->sent_at < BURST_GAP;
	if (link->last_run < LONG_BURST)
		return false;
	/* After a long burst another is likely. This starts it, as if it had been sent. */
	link->polls_at_send = link->lane->polls;
	link->sent_at = dapl_now();
	return true;
}

static void defer(struct link *link, const struct dapl_work *work)
{
	if (!list_linked(&link->deferred_node)) {
		list_append(&link->lane->deferred, &link->deferred_node);
		link->deferred_length = 0;
	}
	link->deferred_length += work->length;
	link->run++;
}

/*
 * A request goes out at once, unless it expects company and the consumer polls all the time. Then
 * it goes with the others: at the next poll, when there are enough, or when the thread takes over.
 */
DAT_RETURN tcp_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;
	struct lane *lane = link->lane;

	ep->lane->busy = true;
	if (link->blocked)
		return DAT_SUCCESS;
	if (link->polls_at_send != lane->polls) {
		link->last_run = link->run;
		link->run = 0;
	}
	if (ep->requests.tail - link->cursor.work < BURST_REQUESTS && link->live &&
	    expects_company(link, work)) {
		if (!lane->polling)
			dapl_lane_count_poll(ep->lane);
		if (lane->polling) {
			defer(link, work);
			return DAT_SUCCESS;
		}
	}
	link_transmit(link);
	link->polls_at_send = lane->polls;
	link->sent_at = dapl_now();
	return DAT_SUCCESS;
}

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

static bool serve_ready(struct lane *lane)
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
		placed |= link_serve(events[i].data.ptr, events[i].events);
	return placed;
}

bool tcp_poll(struct dapl_lane *pub, struct dapl_evd *evd)
{
	struct lane *lane = pub->provider;
	/* A request that was kept waiting counts against the consumer, like data left lying. */
	const bool kept = send_deferred(lane);

	if (!evd)
		watch_all(lane);
	if (++lane->polls % POLLS_PER_EPOLL && lane->hot && !lane->hot->blocked && lane->polling &&
	    evd)
		return serve_hot(lane) || kept;
	return (!list_empty(&lane->links) && serve_ready(lane)) || kept;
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
	send_deferred(pub->provider);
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
	list_init(&lane->deferred);
	pub->provider = lane;
	return DAT_SUCCESS;
}

void tcp_lane_close(struct dapl_lane *pub)
{
	dapl_fd_close(&pub->wake_fd);
	free(pub->provider);
}
