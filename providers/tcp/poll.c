/* Finding the links that have work, and deciding when a request goes out. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static bool send_deferred(struct tcp *tcp)
{
	const bool any = !list_empty(&tcp->deferred);

	while (!list_empty(&tcp->deferred))
		link_transmit(container_of(list_pop(&tcp->deferred), struct link, deferred_node));
	return any;
}

/*
 * A request goes out at once, unless it is in a burst and the consumer polls all the time. Then it
 * goes with the others: at the next poll, when there are enough, or when the thread takes over.
 */
DAT_RETURN tcp_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;
	struct tcp *tcp = link->tcp;

	if (link->blocked)
		return DAT_SUCCESS;
	if (link->polls_at_send == tcp->polls && work->length <= BURST_LENGTH &&
	    ep->requests.tail - link->cursor.work < BURST_REQUESTS && link->live &&
	    dapl_now() - link->sent_at < BURST_GAP) {
		if (!tcp->polling)
			dapl_consumer_busy(ep->ia);
		if (tcp->polling) {
			if (!list_linked(&link->deferred_node))
				list_append(&tcp->deferred, &link->deferred_node);
			return DAT_SUCCESS;
		}
	}
	link_transmit(link);
	link->polls_at_send = tcp->polls;
	link->sent_at = dapl_now();
	return DAT_SUCCESS;
}

static bool serve(struct link *link, uint32_t events)
{
	bool placed = false;

	if (unlikely(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))) {
		link->peer_left = true;
		link_watch(link);
	}
	if (link->live && (link->events & EPOLLIN))
		placed = (events & ~EPOLLOUT) && link_read(link);
	if (events & EPOLLOUT)
		link->blocked = false;
	if (link->live && ((events & EPOLLOUT) || link->cursor.response != link->responses_end ||
			   link->cursor.work != link->ep->requests.tail))
		link_transmit(link);
	return placed;
}

static void watch_all(struct tcp *tcp)
{
	struct link *link = tcp->unwatched;

	if (!link)
		return;
	tcp->unwatched = NULL;
	tcp->streak = 0;
	link_watch(link);
}

static bool serve_hot(struct tcp *tcp)
{
	struct link *link = tcp->hot;

	if (!serve(link, EPOLLIN))
		return false;
	if (!tcp->unwatched && link->live && ++tcp->streak >= STREAK_TO_UNWATCH) {
		tcp->unwatched = link;
		link_watch(link);
	}
	return true;
}

static void note_busy(struct tcp *tcp, struct link *link, bool alone)
{
	watch_all(tcp);
	tcp->streak = alone && link == tcp->latest ? tcp->streak + 1 : 0;
	tcp->latest = link;
	tcp->hot = tcp->streak >= STREAK_TO_HEAT ? link : NULL;
}

static bool serve_ready(struct tcp *tcp)
{
	struct epoll_event events[EVENTS_PER_POLL];
	/* Not epoll_wait(), which is a cancellation point. */
	const long count =
		syscall(SYS_epoll_pwait, tcp->ia->wake_fd, events, EVENTS_PER_POLL, 0, NULL, 0);
	bool placed = false;

	if (unlikely(count < 0) && errno != EINTR) {
		log_error("%s: cannot poll its sockets: %m", tcp->ia->name);
		list_for_each (node, &tcp->links)
			link_break(container_of(node, struct link, node));
	}
	if (count > 0)
		note_busy(tcp, events[0].data.ptr, count == 1);
	for (long i = 0; i < count; i++)
		placed |= serve(events[i].data.ptr, events[i].events);
	return placed;
}

bool tcp_poll(struct dapl_ia *ia, struct dapl_evd *evd)
{
	struct tcp *tcp = ia->provider;
	/* A request that was kept waiting counts against the consumer, like data left lying. */
	const bool kept = send_deferred(tcp);

	if (!evd)
		watch_all(tcp);
	if (++tcp->polls % POLLS_PER_EPOLL && tcp->hot && !tcp->hot->blocked && tcp->polling && evd)
		return serve_hot(tcp) || kept;
	return (!list_empty(&tcp->links) && serve_ready(tcp)) || kept;
}

void tcp_woken(struct dapl_ia *ia)
{
	tcp_poll(ia, NULL);
}

void tcp_attend(struct dapl_ia *ia, bool polling)
{
	struct tcp *tcp = ia->provider;

	tcp->polling = polling;
	if (!polling)
		watch_all(tcp);
}

/* wake_fd is an epoll descriptor, and so always armed. */
uint64_t tcp_arm(struct dapl_ia *ia, bool eager)
{
	(void)eager;
	send_deferred(ia->provider);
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
