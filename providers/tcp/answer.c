/* The passive side of a link's handshake: who may call, MPA's reply, and the ready message. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/reject.h>

#include "providers/tcp/addressee.h"
#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

/* For the hello, for another if the first had no group that we take, and for the Finished. */
#define EXCHANGES_MAX 3

struct request {
	struct caller caller;
	struct tls *tls;
	struct exchange exchange;
	unsigned int exchanges; /* so far */
	bool has_shown_key;
	struct mpa frame;
	struct mpa_reader reader;
};

static struct stream stream_of(const struct request *request)
{
	return (struct stream){ request->caller.watch.fd, request->tls };
}

/* A depth that the request leaves unstated stays so. */
static uint16_t answer_depth(uint16_t theirs, uint32_t ours)
{
	return (theirs & MPA_DEPTH_MASK) == MPA_DEPTH_UNSTATED ? MPA_DEPTH_UNSTATED
							       : (uint16_t)ours;
}

/* It picks one of the ready messages that the request offers, the cheapest first. */
static struct mpa reply_to(const struct mpa *request, uint32_t reads_in, uint32_t reads_out,
			   struct dapl_private_data data)
{
	struct mpa reply = { .flags = request->flags & (MPA_ENHANCED | MPA_CRC),
			     .revision = MIN(MAX(request->revision, 1), MPA_REVISION),
			     .ird = answer_depth(request->ord, reads_in),
			     .ord = answer_depth(request->ird, reads_out),
			     .data = data };

	if (!(request->flags & MPA_ENHANCED) || !(request->ird & MPA_IRD_PEER_TO_PEER))
		return reply;
	reply.ird |= MPA_IRD_PEER_TO_PEER;
	if (request->ord & MPA_ORD_READY_WRITE)
		reply.ord |= MPA_ORD_READY_WRITE;
	else if (request->ord & MPA_ORD_READY_READ)
		reply.ord |= MPA_ORD_READY_READ;
	else
		reply.ird |= MPA_IRD_READY_SEND;
	return reply;
}

/* Some callers judge the two words before they look at the flag, so they are as in an accept. */
static void refuse(struct request *request, struct dapl_private_data data)
{
	const struct dapl_ia *ia = request->caller.ia;
	const struct mpa *theirs = &request->frame;
	struct mpa reply = reply_to(
		theirs,
		MIN(theirs->ord & MPA_DEPTH_MASK, (uint32_t)ia->attr.max_rdma_read_per_ep_in),
		MIN(theirs->ird & MPA_DEPTH_MASK, (uint32_t)ia->attr.max_rdma_read_per_ep_out),
		data);

	reply.flags |= MPA_REJECT;
	mpa_send(stream_of(request), MPA_REPLY_KEY, &reply);
	caller_drop(&request->caller);
}

void tcp_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	uint8_t room[UINT8_MAX];

	(void)ia;
	refuse(request, reject_wrap(data, room));
}

static void warn_of_refusal(const struct caller *caller, const char *why)
{
	const union dapl_address from = socket_peer_address(caller->watch.fd);
	char text[ADDRESS_TEXT_SIZE];

	log_limited(LOG_LEVEL_WARN, "%s: refusing a caller at %s: %s (NUDAPL_TCP_KEY_FILE)",
		    caller->ia->name, address_text(&from, text), why);
}

/* It has begun TLS, which only a caller with a key does. The alert is unknown_psk_identity. */
static void lack_key(const struct caller *caller)
{
	static const uint8_t alert[] = { TLS_RECORD_ALERT, TLS_RECORD_MAJOR, 3, 0, 2, 2, 115 };
	uint8_t rest[TLS_FLIGHT_MAX];

	warn_of_refusal(caller, "it has a key, and this process has none");
	/* Closing would otherwise reset the connection. */
	recv(caller->watch.fd, rest, sizeof(rest), 0);
	send(caller->watch.fd, alert, sizeof(alert), MSG_NOSIGNAL);
}

static void release_request(struct caller *caller)
{
	struct request *request = container_of(caller, struct request, caller);

	if (exchange_stop(&request->exchange))
		caller->watch.fd = -1;
	else
		tls_drop(&request->tls);
}

/* A caller that drips its bytes does not get ever more time. */
static void renew(struct request *request)
{
	if (request->exchanges <= EXCHANGES_MAX)
		caller_renew(&request->caller);
}

static void exchanged(struct exchange *exchange, enum tls_status status)
{
	struct request *request = container_of(exchange, struct request, exchange);
	struct caller *caller = &request->caller;

	if (status == TLS_FAILED)
		warn_of_refusal(caller, request->tls->problem);
	request->has_shown_key = status == TLS_DONE;
	if ((status == TLS_PENDING || status == TLS_DONE) &&
	    dapl_watch_start(caller->ia, &caller->watch, EPOLLIN) == DAT_SUCCESS)
		renew(request);
	else
		caller_drop(caller);
}

/* Input has come for TLS's handshake. */
static enum tls_status exchange_keys(struct request *request)
{
	struct caller *caller = &request->caller;
	struct tcp *tcp = caller->ia->provider;
	const enum tls_status status =
		request->exchanges ? TLS_DONE
				   : tcp->tls->hear_hello(request->tls, caller->watch.fd);

	if (status == TLS_FAILED)
		warn_of_refusal(caller, request->tls->problem);
	if (status != TLS_DONE)
		return status;
	dapl_watch_stop(caller->ia, &caller->watch);
	request->exchanges++;
	renew(request);
	request->exchange = (struct exchange){ .stream = stream_of(request), .done = exchanged };
	exchange_start(&tcp->exchanges, &request->exchange, true);
	return TLS_PENDING;
}

/* Returns TLS_DONE too for a caller that has not begun TLS, so that it can be told why it fails. */
static enum tls_status check_key(struct request *request)
{
	struct caller *caller = &request->caller;
	const struct tcp *tcp = caller->ia->provider;
	uint8_t first;

	if (request->has_shown_key)
		return TLS_DONE;
	/* It is not the caller that is slow. */
	if (request->exchange.all) {
		renew(request);
		return TLS_PENDING;
	}

	const ssize_t got = recv(caller->watch.fd, &first, 1, MSG_PEEK);
	if (got <= 0)
		return got < 0 && errno == EAGAIN ? TLS_PENDING : TLS_HUNG_UP;
	if (!request->tls) {
		if (first != TLS_RECORD_HANDSHAKE)
			return TLS_DONE;
		caller->release = release_request;
		request->tls = tcp->tls->open(tcp->keys, true);
	}
	return request->tls ? exchange_keys(request) : TLS_FAILED;
}

static enum mpa_progress read_frame(struct request *request)
{
	struct caller *caller = &request->caller;
	const struct tcp *tcp = caller->ia->provider;
	const uint8_t *bytes = request->reader.bytes;
	const enum tls_status status =
		tcp->keys && !request->reader.filled ? check_key(request) : TLS_DONE;

	if (status != TLS_DONE)
		return status == TLS_PENDING ? MPA_PENDING : MPA_CLOSED;

	const enum mpa_progress progress =
		mpa_read(stream_of(request), &request->reader, MPA_REQUEST_KEY, &request->frame);
	if (progress == MPA_CLOSED && request->tls && *request->tls->problem)
		warn_of_refusal(caller, request->tls->problem);
	if (progress != MPA_GARBAGE)
		return progress;
	if (!tcp->keys && bytes[0] == TLS_RECORD_HANDSHAKE && bytes[1] == TLS_RECORD_MAJOR)
		lack_key(caller);
	else
		log_info("%s: dropping a caller that does not speak iWARP", caller->ia->name);
	return progress;
}

static void read_request(struct caller *caller)
{
	struct request *request = container_of(caller, struct request, caller);
	const struct tcp *tcp = caller->ia->provider;
	const enum mpa_progress progress = read_frame(request);

	if (progress == MPA_PENDING)
		return;
	if (progress != MPA_COMPLETE) {
		caller_drop(caller);
		return;
	}
	if (tcp->keys && !request->tls) {
		warn_of_refusal(caller, "it has no key");
		refuse(request,
		       (struct dapl_private_data){ MPA_KEY_NEEDED, strlen(MPA_KEY_NEEDED) });
		return;
	}

	const union dapl_address from = socket_peer_address(caller->watch.fd);
	if (!addressee_remove(caller->ia, tcp->host, &from, &request->frame.data)) {
		refuse(request, wrong_addressee);
		return;
	}

	const struct dapl_caller who = { .address = address_with_port(&from, 0),
					 .port = address_port(&from),
					 .data = request->frame.data };
	const char *problem = mpa_objection(&request->frame);
	if (problem)
		log_limited(LOG_LEVEL_WARN, "%s: refusing a caller: %s", caller->ia->name, problem);
	if (problem || !dapl_request_arrived(caller_done(caller), request, &who))
		tcp_reject(caller->ia, request, NULL);
}

/* Only a caller can ask for Multipath TCP. For any other, the kernel gives us a plain socket. */
DAT_RETURN tcp_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	const struct tcp *tcp = ia->provider;

	return listener_open_tcp_with(ia, sp, port_of_qualifier(sp->qual), tcp->multipath_protocol,
				      sizeof(struct request), read_request);
}

static enum opening opening_after(const struct mpa *reply)
{
	if (!(reply->ird & MPA_IRD_PEER_TO_PEER))
		return OPENING_FIRST_FRAME;
	return reply->ird & MPA_IRD_READY_SEND ? OPENING_READY_SEND : OPENING_READY;
}

void tcp_accept(struct dapl_ep *ep, void *context, struct dapl_private_data data)
{
	struct request *request = context;
	struct link *link = ep->provider;
	const struct stream stream = stream_of(request);

	link_agree(link, &request->frame);

	struct mpa reply = reply_to(&request->frame, link->reads_in, link->reads_out, data);
	reply.flags |= link->crc ? MPA_CRC : 0;
	link->opening = opening_after(&reply);
	request->caller.watch.fd = -1;
	request->tls = NULL;
	caller_drop(&request->caller);
	list_append(&link->tcp->accepts, &link->accept_node);
	if (!link_start(link, stream) || !mpa_send(stream, MPA_REPLY_KEY, &reply))
		link_break(link);
	else if (link->opening == OPENING_FIRST_FRAME)
		dapl_connection_report(ep, DAPL_ESTABLISHED, NULL);
	else
		dapl_timer_start(ep->ia, &link->timer,
				 dapl_now() + DAPL_MILLISECONDS(link->tcp->timeout_ms));
}

void accepts_check(struct tcp *tcp)
{
	list_for_each (node, &tcp->accepts) {
		struct link *link = container_of(node, struct link, accept_node);

		dapl_lane_hold(link->ep->lane);
		if (awaits_ready(link))
			link_serve(link, EPOLLIN);
		if (!awaits_ready(link))
			list_remove(node);
	}
}
