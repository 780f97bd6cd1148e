/* A link's life, from the end of its handshake. An orderly end is a FIN each way. */
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/heap.h"
#include "base/log.h"
#include "providers/socket_common/address.h"
#include "providers/tcp/tcp.h"

/* After the peer has left, the consumer gets this long for each further receive of the backlog. */
#define BACKLOG_PATIENCE DAPL_MILLISECONDS(1000)

/* The watchdog looks this many times in each timeout, and idle peers are asked as often. */
#define CHECKS_PER_TIMEOUT 5
#define KEEPALIVE_SECONDS_MAX 32767

/* What waits long in a socket has left the cache by the time that it is sent. */
#define UNSENT_MAX (64 * 1024)

static void timer_expired(struct dapl_timer *timer)
{
	struct link *link = container_of(timer, struct link, timer);

	link_end(link, link->peer_left && !link->reset ? DAPL_CLOSED : DAPL_FAILED);
}

DAT_RETURN link_open(struct dapl_ep *ep)
{
	struct link *link = heap_zeroed(sizeof(*link));

	if (!link)
		return DAPL_NO_MEMORY;
	link->ep = ep;
	link->tcp = ep->ia->provider;
	link->fd = -1;
	link->cursor.work = ep->requests.tail;
	link->timer.expired = timer_expired;
	list_init(&link->deferred_node);
	list_init(&link->input.backlog);
	list_init(&link->node);
	ep->provider = link;
	return DAT_SUCCESS;
}

void link_watch(struct link *link)
{
	const bool reading = link->input.backlog_size < BACKLOG_MAX && !link->at_end;
	struct epoll_event event = { .data.ptr = link };

	if (link->live && reading)
		event.events |= EPOLLIN;
	if (link->live && !link->peer_left)
		event.events |= EPOLLRDHUP | (link->blocked ? EPOLLOUT : 0);
	link->events = event.events;
	if (link == link->tcp->unwatched && event.events == (EPOLLIN | EPOLLRDHUP))
		event.events = 0;
	if (event.events == link->watched)
		return;

	/* A socket that is watched for nothing would still report its hang-up, without end. */
	const int change = link->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	if (epoll_ctl(link->ep->ia->wake_fd, event.events ? change : EPOLL_CTL_DEL, link->fd,
		      &event) == 0) {
		link->watched = event.events;
	} else if (link->live) {
		log_error("%s: cannot watch a socket: %m", link->ep->ia->name);
		link->live = false;
		dapl_connection_report(link->ep, DAPL_FAILED, NULL);
	}
}

static void start_watchdog(struct tcp *tcp)
{
	if (!tcp->watchdog.started)
		dapl_timer_start(tcp->ia, &tcp->watchdog,
				 dapl_now() +
					 DAPL_MILLISECONDS(tcp->timeout_ms / CHECKS_PER_TIMEOUT));
}

/*
 * TCP_USER_TIMEOUT would also end a connection whose peer is alive but does not read, as a stopped
 * process does not. So this asks only whether the peer's host still acknowledges.
 */
void tcp_watchdog(struct dapl_timer *timer)
{
	struct tcp *tcp = container_of(timer, struct tcp, watchdog);
	const uint32_t silence = tcp->timeout_ms - tcp->timeout_ms / CHECKS_PER_TIMEOUT;

	list_for_each (node, &tcp->links) {
		struct link *link = container_of(node, struct link, node);
		struct tcp_info info;

		if (getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info,
			       &(socklen_t){ sizeof(info) }) != 0 ||
		    MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) < silence ||
		    (!info.tcpi_unacked && info.tcpi_probes < 2))
			continue;
		log_warn("%s: a peer's host has not answered for %u ms", tcp->ia->name,
			 info.tcpi_last_ack_recv);
		link->reset = true;
		link_end(link, DAPL_FAILED);
	}
	if (!list_empty(&tcp->links))
		start_watchdog(tcp);
}

static bool set_option(const struct link *link, int level, int name, uint32_t value)
{
	return setsockopt(link->fd, level, name, &value, sizeof(value)) == 0;
}

/*
 * Nothing is congested within one machine, and an algorithm that paces, as BBR does, costs a third
 * of the bandwidth there. Every kernel has Reno; where it is forbidden, the default will do.
 */
static void spare_pacing(int fd)
{
	static const char algorithm[] = "reno";
	const union dapl_address own = socket_local_address(fd);
	const union dapl_address peer = socket_peer_address(fd);

	if (own.any.sa_family == AF_INET
		    ? own.in.sin_addr.s_addr == peer.in.sin_addr.s_addr
		    : IN6_ARE_ADDR_EQUAL(&own.in6.sin6_addr, &peer.in6.sin6_addr))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, algorithm, sizeof(algorithm) - 1);
}

bool link_start(struct link *link, int fd)
{
	struct tcp *tcp = link->tcp;
	const uint32_t seconds =
		MIN(tcp->timeout_ms / CHECKS_PER_TIMEOUT / 1000, KEEPALIVE_SECONDS_MAX);

	link->fd = fd;
	while (link->response_mask + 1 < link->reads_in)
		link->response_mask = 2 * link->response_mask + 1;
	link->responses = calloc(link->response_mask + 1, sizeof(*link->responses));
	if (!link->responses || !set_option(link, SOL_SOCKET, SO_KEEPALIVE, 1) ||
	    !set_option(link, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX) ||
	    !set_option(link, IPPROTO_TCP, TCP_KEEPIDLE, seconds) ||
	    !set_option(link, IPPROTO_TCP, TCP_KEEPINTVL, seconds)) {
		log_error("%s: cannot set up a connection: %m", tcp->ia->name);
		return false;
	}
	spare_pacing(fd);
	link->live = true;
	list_append(&tcp->links, &link->node);
	start_watchdog(tcp);
	link_watch(link);
	return link->live;
}

static void withdraw(struct link *link)
{
	struct tcp *tcp = link->tcp;

	link->live = false;
	link_watch(link);
	list_remove(&link->deferred_node);
	list_remove(&link->node);
	dapl_timer_stop(tcp->ia, &link->timer);
	if (tcp->hot == link)
		tcp->hot = NULL;
	if (tcp->unwatched == link)
		tcp->unwatched = NULL;
	if (tcp->latest == link)
		tcp->latest = NULL;
}

void link_end(struct link *link, enum dapl_report report)
{
	withdraw(link);
	dapl_connection_report(link->ep, report, NULL);
}

static void terminate(struct link *link, enum fault fault)
{
	uint8_t payload[TERMINATE_SIZE] = { 0 };

	put_16(payload, fault);
	link_send_control(link, OPCODE_TERMINATE, payload, sizeof(payload));
}

COLD bool link_fail(struct link *link, enum fault fault)
{
	if (!link->live)
		return false;
	log_info("%s: terminating a connection with code %#06x", link->ep->ia->name, fault);
	terminate(link, fault);
	link_end(link, DAPL_FAILED);
	return false;
}

void link_peer_left(struct link *link)
{
	link->peer_left = true;
	if (link->at_end && (list_empty(&link->input.backlog) || link->leaving)) {
		link_end(link, link->reset ? DAPL_FAILED : DAPL_CLOSED);
		return;
	}
	dapl_timer_start(link->ep->ia, &link->timer, dapl_now() + BACKLOG_PATIENCE);
	link_watch(link);
}

void link_disconnect(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	link_transmit(link);
	link->leaving = true;
	if (link->live && link->peer_left)
		link_end(link, DAPL_CLOSED);
	link_transmit(link);
}

void link_close(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	handshake_end(link);
	if (link->live && ep->broken)
		terminate(link, FAULT_LOCAL);
	withdraw(link);
	if (link->fd >= 0 && !link->reset && (link->spill || !link->at_end)) {
		orphan_adopt(link->tcp, link->fd, link->spill);
	} else {
		dapl_fd_close(&link->fd);
		free(link->spill);
	}
	rdmap_drop_backlog(link);
	free(link->responses);
	free(link);
}
