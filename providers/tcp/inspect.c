/* A link as datstat shows it, with what the kernel knows of its socket. */
#include <linux/tcp.h>
#include <stdio.h>

#include <dapl/kit/address.h>

#include "providers/tcp/tcp.h"

static void describe_socket(const struct link *link, const struct tcp_info *info,
			    struct dapl_outlook *outlook)
{
	const union dapl_address own = socket_local_address(link->fd);
	const union dapl_address peer = socket_peer_address(link->fd);
	const bool is_detour = link->tcp->has_others && address_same_host(&own, &peer);

	snprintf(outlook->detail, sizeof(outlook->detail),
		 "port %u to %u, round trip %u us, %u segments resent%s%s", address_port(&own),
		 address_port(&peer), info->tcpi_rtt, info->tcpi_total_retrans,
		 link->crc ? ", with CRC" : "",
		 is_detour ? "; the peer is of another user or adapter, or lacks shared memory"
			   : "");
}

static void measure_progress(const struct link *link, const struct tcp_info *info,
			     struct dapl_outlook *outlook)
{
	/* Resending counts as sending, but the pauses before it have added up to half the next. */
	const uint64_t resending_ms = info->tcpi_retransmits ? info->tcpi_rto / 2000 : 0;

	outlook->undelivered = outlet_owed(&link->outlet, link->fd);
	if (outlook->undelivered)
		outlook->undelivered_for =
			DAPL_MILLISECONDS(info->tcpi_last_data_sent + resending_ms);
	if (outlook->undelivered || link->blocked)
		outlook->progress = info->tcpi_bytes_acked;
	if (link->cursor.reads != link->reads_done)
		outlook->progress += info->tcpi_bytes_received;
}

static const char *what_requests_wait_for(const struct link *link, const struct tcp_info *info,
					  bool undelivered)
{
	const bool is_held_up = link->blocked || undelivered;

	if (link->leaving || link->shut)
		return "for the connection to end";
	if (link->opening == OPENING_FIRST_FRAME)
		return "for the caller to send first, as its version of iWARP demands";
	if (info->tcpi_retransmits || info->tcpi_probes > 1)
		return "for the peer's host, which does not answer";
	if (is_held_up && info->tcpi_unacked)
		return "for room on the network";
	if (is_held_up)
		return "for the peer to post a receive or to run again, since it has stopped "
		       "reading";
	if (backlog_is_full(link))
		return "for this program to post a receive, since the answer is behind the peer's "
		       "sends";
	return "for the peer's process to answer";
}

void tcp_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook)
{
	const struct link *link = ep->provider;
	struct tcp_info info = { 0 };

	outlook->path = "socket";
	if (link->keeping ||
	    getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) != 0) {
		snprintf(outlook->detail, sizeof(outlook->detail), "the peer has left");
	} else {
		describe_socket(link, &info, outlook);
		measure_progress(link, &info, outlook);
	}
	snprintf(outlook->wait, sizeof(outlook->wait), "%s",
		 what_requests_wait_for(link, &info, outlook->undelivered));
	list_for_each (node, &link->input.backlog)
		outlook->arrived += container_of(node, struct parked, node)->frame.last;
}
