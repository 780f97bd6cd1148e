/* A link's life, from the end of its handshake. An orderly end is a FIN each way. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/valgrind.h>

#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

void link_watch(struct link *link)
{
	struct epoll_event event = { .data.ptr = link };
	const bool is_full = link->live && backlog_is_full(link);

	store_relaxed(&link->is_full, is_full);
	if (link->live)
		event.events =
			EPOLLRDHUP | (is_full ? 0 : EPOLLIN) | (link->blocked ? EPOLLOUT : 0);
	link->events = event.events;
	if (link == link->lane->unwatched && event.events == (EPOLLIN | EPOLLRDHUP))
		event.events = 0;
	if (event.events == link->watched)
		return;

	/* A socket that is watched for nothing would still report its hang-up, without end. */
	const int change = link->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	if (epoll_ctl(link->lane->pub->wake_fd, event.events ? change : EPOLL_CTL_DEL, link->fd,
		      &event) == 0) {
		link->watched = event.events;
	} else if (link->live) {
		log_error("%s: cannot watch a socket: %m", link->ep->ia->name);
		dapl_connection_cause(link->ep, "cannot watch its socket: %m");
		link->live = false;
		dapl_connection_report(link->ep, DAPL_FAILED, NULL);
	}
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

	if (address_same_host(&own, &peer))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, algorithm, sizeof(algorithm) - 1);
}

/* Without negotiation, each side keeps to its own depths. */
void link_agree(struct link *link, const struct mpa *theirs)
{
	link->crc = link->tcp->wants_crc || (theirs->flags & MPA_CRC);
	link->reads_in = MAX(link->ep->reads_in, 1);
	link->reads_out = MAX(link->ep->reads_out, 1);
	if (theirs->flags & MPA_ENHANCED)
		link->reads_out = MIN(link->reads_out, theirs->ird & MPA_DEPTH_MASK);
}

static void join_lane(struct link *link)
{
	struct dapl_lane *pub = link->lane->pub;

	link->live = true;
	list_append(&link->lane->links, &link->lane_node);
	link_watch(link);
	if (pub->silent && link->tcp->has_others)
		dapl_lane_rearm(pub);
	pub->silent = false;
}

bool link_start(struct link *link, struct stream stream)
{
	struct tcp *tcp = link->tcp;
	const int fd = stream.fd;

	link->fd = fd;
	link->tls = stream.tls;
	link->copies = link->crc || link->tls;
	link->outlet.multipath = tcp->multipath_protocol && socket_is_multipath(fd);
	while (link->response_mask + 1 < link->reads_in)
		link->response_mask = 2 * link->response_mask + 1;
	link->responses = calloc(link->response_mask + 1, sizeof(*link->responses));
	if (!link->responses || !watchdog_add(link)) {
		log_error("%s: cannot set up a connection: %m", tcp->ia->name);
		return false;
	}
	if (link->tls)
		link->tls->ops->rest(link->tls);
	outlet_limit(&link->outlet, fd, true);
	spare_pacing(fd);
	join_lane(link);
	return link->live;
}

static void leave_lane(struct link *link)
{
	struct lane *lane = link->lane;

	link->live = false;
	link_watch(link);
	list_remove(&link->burst.node);
	list_remove(&link->lane_node);
	lane->pub->silent = list_empty(&lane->links);
	if (lane->hot == link)
		lane->hot = NULL;
	if (lane->unwatched == link)
		lane->unwatched = NULL;
	if (lane->latest == link)
		lane->latest = NULL;
	if (lane->buffered == link)
		records_rest(lane);
}

static void withdraw(struct link *link)
{
	leave_lane(link);
	dapl_timer_stop(link->tcp->ia, &link->timer);
}

void link_moved(struct dapl_ep *ep, struct dapl_lane *from)
{
	struct link *link = ep->provider;
	const bool live = link->live;

	(void)from;
	leave_lane(link);
	link->lane = ep->lane->provider;
	link->readable = link->writable = (struct trial){ 0 };
	if (!live)
		return;
	join_lane(link);
	list_append(&link->lane->bursts.links, &link->burst.node);
	dapl_lane_rearm(ep->lane);
}

void link_release_socket(struct link *link)
{
	if (link->fd < 0)
		return;
	watchdog_remove(link);
	list_remove(&link->accept_node);
	/* What the peer established before it ended this link is reported first. */
	accepts_check(link->tcp);
	if (link->vanished) {
		dapl_fd_close(&link->fd);
		free(link->outlet.spill);
	} else {
		const struct iovec goodbye =
			link->tls ? records_goodbye(link) : (struct iovec){ 0 };

		/* If this fails, the peer takes the end for a failure. */
		if (goodbye.iov_len)
			outlet_spill(&link->outlet, &goodbye, 1);
		orphan_adopt(link->tcp, link->fd, link->outlet);
	}
	tls_drop(&link->tls);
	link->fd = -1;
	link->outlet.spill = NULL;
}

static void flush_requests_before(struct link *link, uint32_t number)
{
	while (link->ep->requests.head != number)
		dapl_request_failed(link->ep, DAT_DTO_ERR_FLUSHED);
}

void link_flush_requests(struct link *link)
{
	flush_requests_before(link, link->ep->requests.tail);
}

void link_fail_request(struct link *link, uint32_t number, DAT_DTO_COMPLETION_STATUS status)
{
	flush_requests_before(link, number);
	dapl_request_failed(link->ep, status);
}

static void report_end(struct link *link, enum dapl_report report)
{
	link->keeping = false;
	withdraw(link);
	dapl_connection_report(link->ep, report, NULL);
}

void link_note_error(struct link *link, int error)
{
	if (!error || error == EPIPE)
		return;
	link->failed = true;
	errno = error;
	dapl_connection_cause(link->ep, "%m%s",
			      error == ECONNRESET ? ": its process has probably ended" : "");
}

void link_break(struct link *link)
{
	report_end(link, DAPL_FAILED);
}

/* A receive that another endpoint of the SRQ has taken counts too. */
static void check_backlog(struct link *link)
{
	const struct dapl_srq *srq = link->ep->srq;
	const uint64_t until = MAX(
		link->keep_until, srq ? srq->fed_at + DAPL_MILLISECONDS(link->tcp->timeout_ms) : 0);

	link_release_socket(link);
	if (link->ep->patient)
		return;
	if (dapl_now() < until) {
		dapl_timer_start(link->tcp->ia, &link->timer, until);
		return;
	}
	log_limited(
		LOG_LEVEL_WARN,
		"%s: breaking a connection: its peer has left, and no receive has been posted for "
		"%u ms (NUDAPL_TCP_TIMEOUT_MS)",
		link->tcp->ia->name, link->tcp->timeout_ms);
	dapl_connection_cause(link->ep,
			      "the peer has left, and its sends found no receive in time");
	link_break(link);
}

static void timer_expired(struct dapl_timer *timer)
{
	struct link *link = container_of(timer, struct link, timer);

	dapl_lane_hold(link->ep->lane);
	if (link->keeping) {
		check_backlog(link);
	} else if (awaits_ready(link)) {
		dapl_connection_cause(link->ep, "the caller did not confirm it in time");
		link_break(link);
	} else if (link->live && link->owes_first_frame && !link->outlet.handed) {
		/* The listener may send only after a frame has come, which may be awaited. */
		link_send_control(link, OPCODE_WRITE, NULL, 0);
	}
}

DAT_RETURN link_open(struct dapl_ep *ep)
{
	struct link *link = heap_lines_zeroed(sizeof(*link));

	if (!link)
		return DAPL_NO_MEMORY;
	link->ep = ep;
	link->tcp = ep->ia->provider;
	link->lane = ep->lane->provider;
	link->fd = -1;
	link->timer.expired = timer_expired;
	link->cursor.work = ep->requests.tail;
	link->payload_max = PAYLOAD_MAX;
	link->outlet.under_valgrind = under_valgrind();
	list_init(&link->burst.node);
	list_init(&link->input.backlog);
	list_init(&link->node);
	list_init(&link->telling_node);
	list_init(&link->lane_node);
	list_init(&link->accept_node);
	ep->provider = link;
	return DAT_SUCCESS;
}

void link_keep(struct link *link)
{
	if (list_empty(&link->input.backlog))
		report_end(link, link->verdict);
	else
		link->keep_until = dapl_now() + DAPL_MILLISECONDS(link->tcp->timeout_ms);
}

void link_end(struct link *link, enum dapl_report report)
{
	if (link->leaving || !backlog_trim(link)) {
		report_end(link, report);
		return;
	}
	withdraw(link);
	link->keeping = true;
	link->verdict = report;
	link->blocked = false;
	/* The consumer may be waiting for one of these before it posts a receive. */
	link_flush_requests(link);
	link_keep(link);
	dapl_timer_start(link->tcp->ia, &link->timer, dapl_now());
}

void link_disconnect(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	link_transmit(link);
	link->leaving = true;
	if (link->keeping)
		report_end(link, DAPL_CLOSED);
	link_transmit(link);
}

void link_close(struct dapl_ep *ep)
{
	struct link *link = ep->provider;
	const size_t lost = backlog_trim(link);

	handshake_end(link);
	if (lost)
		log_limited(ep->broken ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
			    "%s: a connection ends with sends that have found no receive: %zu",
			    ep->ia->name, lost);
	backlog_drop(link);
	if (ep->broken)
		link_fail(link, FAULT_LOCAL);
	withdraw(link);
	link_release_socket(link);
	free(link->responses);
	free(link);
}
