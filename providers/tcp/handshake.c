/* Setting up a link: MPA's request and reply, and what they agree on. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/dialer.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/reject.h>
#include <dapl/kit/soft.h>

#include "providers/tcp/addressee.h"
#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

#define REVISION 2

/* Without a ready message, the consumer has this long to send the first frame itself. */
#define FIRST_FRAME_TIME DAPL_MILLISECONDS(100)

/* The active side's. */
struct handshake {
	struct link *link;
	struct dialer dialer;
	struct dapl_watch watch;
	struct mpa request;
	struct mpa_reader reader;
	uint8_t data[ADDRESSED_SIZE];
};

struct request {
	struct caller caller;
	struct mpa frame;
	struct mpa_reader reader;
};

void handshake_end(struct link *link)
{
	struct handshake *handshake = link->handshake;

	if (!handshake)
		return;
	dialer_stop(&handshake->dialer);
	dapl_watch_stop(link->ep->ia, &handshake->watch);
	dapl_fd_close(&handshake->watch.fd);
	free(handshake);
	link->handshake = NULL;
}

static void give_up(struct link *link, enum dapl_report report,
		    const struct dapl_private_data *data)
{
	dapl_connection_report(link->ep, report, data);
	handshake_end(link);
}

/* What is wrong with the peer's frame, or NULL. */
static const char *objection(const struct mpa *frame)
{
	if (frame->flags & MPA_MARKERS)
		return "it demands MPA markers, which are not supported";
	if (frame->revision < 1 || frame->revision > REVISION)
		return "it speaks an unknown revision of MPA";
	return frame->data.size > UINT8_MAX ? "it sent more than 255 bytes of private data" : NULL;
}

/* Without negotiation, each side keeps to its own depths. */
static void agree(struct link *link, const struct mpa *theirs)
{
	link->crc = link->tcp->wants_crc || (theirs->flags & MPA_CRC);
	link->reads_in = MAX(link->ep->reads_in, 1);
	link->reads_out = MAX(link->ep->reads_out, 1);
	if (theirs->flags & MPA_ENHANCED)
		link->reads_out = MIN(link->reads_out, theirs->ird & MPA_DEPTH_MASK);
}

/* Makes room for as many reads as the listener says that it will send, if there can be. */
static bool take_reads(struct link *link, const struct mpa *reply)
{
	const uint32_t reads = reply->ord & MPA_DEPTH_MASK;

	if (!(reply->flags & MPA_ENHANCED) || reads == MPA_DEPTH_UNSTATED)
		return true;
	if (reads > (uint32_t)link->ep->ia->attr.max_rdma_read_per_ep_in)
		return false;
	link->reads_in = MAX(link->reads_in, reads);
	return true;
}

static bool awaits_ready(const struct link *link)
{
	return link->live &&
	       (link->opening == OPENING_READY || link->opening == OPENING_READY_SEND);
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

void handshake_overdue(struct link *link)
{
	if (awaits_ready(link)) {
		dapl_connection_cause(link->ep, "the caller did not confirm it in time");
		link_break(link);
	} else if (link->owes_first_frame && !link->outlet.handed) {
		/* The listener may send only after a frame has come, which may be awaited. */
		link_send_control(link, OPCODE_WRITE, NULL, 0);
	}
}

static void say_ready(struct link *link, uint16_t ord)
{
	uint8_t read[READ_SIZE] = { 0 };

	if (ord & MPA_ORD_READY_WRITE) {
		link_send_control(link, OPCODE_WRITE, NULL, 0);
		return;
	}
	put_32(read + READ_SINK_KEY, SINK_KEY);
	put_32(read + READ_KEY, SINK_KEY);
	link->opening = OPENING_READY_READ;
	link->cursor.reads++;
	link_send_control(link, OPCODE_READ, read, sizeof(read));
}

static void cannot_use(const struct link *link, const char *why)
{
	log_error("%s: cannot use the listener: %s", link->ep->ia->name, why);
	dapl_connection_cause(link->ep, "cannot use the listener: %s", why);
}

static void accepted(struct handshake *handshake, const struct mpa *reply)
{
	struct link *link = handshake->link;
	struct dapl_ia *ia = link->ep->ia;
	const bool peer_to_peer =
		(reply->flags & MPA_ENHANCED) && (reply->ird & MPA_IRD_PEER_TO_PEER);
	const int fd = handshake->watch.fd;

	if (objection(reply)) {
		cannot_use(link, objection(reply));
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	dapl_lane_hold(link->ep->lane);
	agree(link, reply);

	const bool reads_fit = take_reads(link, reply);
	dapl_watch_stop(ia, &handshake->watch);
	handshake->watch.fd = -1;
	if (!link_start(link, fd)) {
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	if (!reads_fit ||
	    (peer_to_peer && !(reply->ord & (MPA_ORD_READY_WRITE | MPA_ORD_READY_READ)))) {
		cannot_use(link,
			   reads_fit ? "it takes none of the ready messages that were offered"
				     : "it would send more reads at once than the adapter takes");
		link_fail(link, reads_fit ? FAULT_NO_READY : FAULT_READ_DEPTH);
		handshake_end(link);
		return;
	}
	if (peer_to_peer) {
		say_ready(link, reply->ord);
	} else {
		link->owes_first_frame = true;
		dapl_timer_start(ia, &link->timer, dapl_now() + FIRST_FRAME_TIME);
	}
	dapl_connection_report(link->ep, DAPL_ESTABLISHED, &reply->data);
	handshake_end(link);
}

static void dialled(struct dialer *dialer, int fd, enum dapl_report failure)
{
	struct handshake *handshake = container_of(dialer, struct handshake, dialer);
	struct link *link = handshake->link;

	handshake->watch.fd = fd;
	if (fd < 0) {
		give_up(link, failure, NULL);
		return;
	}
	if (dapl_connect_pass_back(link->ep)) {
		handshake_end(link);
		return;
	}

	const union dapl_address local = socket_local_address(fd);
	link->ep->local_port = address_port(&local);
	if (!mpa_send(fd, MPA_REQUEST_KEY, &handshake->request) ||
	    dapl_watch_start(link->ep->ia, &handshake->watch, EPOLLIN))
		give_up(link, DAPL_REFUSED, NULL);
}

/* A listener that knows only revision 1 hangs up without a word. */
static bool try_first_revision(struct handshake *handshake)
{
	struct dapl_ia *ia = handshake->link->ep->ia;
	const union dapl_address to = handshake->dialer.to;

	if (handshake->reader.filled || handshake->request.revision == 1)
		return false;
	handshake->request.revision = 1;
	handshake->request.flags &= (uint8_t)~MPA_ENHANCED;
	dapl_watch_stop(ia, &handshake->watch);
	dapl_fd_close(&handshake->watch.fd);
	if (dialer_start(&handshake->dialer, ia, &to, dialled) != DAT_SUCCESS)
		return false;
	dialer_proceed(&handshake->dialer);
	return true;
}

static void reply_ready(struct dapl_watch *watch, uint32_t events)
{
	struct handshake *handshake = container_of(watch, struct handshake, watch);
	struct link *link = handshake->link;
	struct mpa reply;
	const enum mpa_progress progress =
		mpa_read(watch->fd, &handshake->reader, MPA_REPLY_KEY, &reply);

	(void)events;
	if (progress == MPA_PENDING || (progress == MPA_CLOSED && try_first_revision(handshake)))
		return;
	if (progress == MPA_GARBAGE) {
		log_limited(LOG_LEVEL_WARN,
			    "%s: whatever listens on that port does not speak iWARP",
			    link->ep->ia->name);
		dapl_connection_cause(link->ep, "the listener does not speak iWARP");
	}
	if (progress != MPA_COMPLETE)
		give_up(link, DAPL_REFUSED, NULL);
	else if (!(reply.flags & MPA_REJECT))
		accepted(handshake, &reply);
	else if (addressee_was_wrong(link->ep->ia, &handshake->dialer.to, reply.data))
		give_up(link, DAPL_UNREACHABLE, NULL);
	else
		give_up(link, reject_unwrap(&reply.data) ? DAPL_REJECTED : DAPL_REFUSED,
			&reply.data);
}

DAT_RETURN tcp_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct link *link = ep->provider;
	const union dapl_address address = address_with_port(to, port_of_qualifier(qual));

	if (!addressee_may_be_reached(ep->ia, link->tcp->host, to)) {
		dapl_connection_report(ep, DAPL_UNREACHABLE, NULL);
		return DAT_SUCCESS;
	}

	struct handshake *handshake = heap_zeroed(sizeof(*handshake));
	if (!handshake)
		return DAPL_NO_MEMORY;
	link->handshake = handshake;
	handshake->link = link;
	handshake->watch = (struct dapl_watch){ .ready = reply_ready, .fd = -1 };
	handshake->request = (struct mpa){
		.flags = MPA_ENHANCED | (link->tcp->wants_crc ? MPA_CRC : 0),
		.revision = REVISION,
		.ird = (uint16_t)(MPA_IRD_PEER_TO_PEER | MAX(ep->reads_in, 1)),
		.ord = (uint16_t)(MPA_ORD_READY_WRITE | MPA_ORD_READY_READ | MAX(ep->reads_out, 1)),
		.data = addressee_add(to, data, handshake->data),
	};

	const DAT_RETURN status = dialer_start(&handshake->dialer, ep->ia, &address, dialled);
	if (status) {
		handshake_end(link);
		return status;
	}
	/* As in shared memory, a loopback address that was typed finds a listener at our own. */
	if (link->tcp->has_others && address_is_typed_loopback(to))
		handshake->dialer.alternative =
			address_with_port(&ep->ia->address, address_port(&address));
	dialer_proceed(&handshake->dialer);
	return DAT_SUCCESS;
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
			     .revision = MIN(MAX(request->revision, 1), REVISION),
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
	mpa_send(request->caller.watch.fd, MPA_REPLY_KEY, &reply);
	caller_drop(&request->caller);
}

void tcp_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	uint8_t room[UINT8_MAX];

	(void)ia;
	refuse(request, reject_wrap(data, room));
}

static void read_request(struct caller *caller)
{
	struct request *request = container_of(caller, struct request, caller);
	const enum mpa_progress progress =
		mpa_read(caller->watch.fd, &request->reader, MPA_REQUEST_KEY, &request->frame);

	if (progress == MPA_PENDING)
		return;
	if (progress == MPA_GARBAGE)
		log_info("%s: dropping a caller that does not speak iWARP", caller->ia->name);
	if (progress != MPA_COMPLETE) {
		caller_drop(caller);
		return;
	}

	const struct tcp *tcp = caller->ia->provider;
	const union dapl_address from = socket_peer_address(caller->watch.fd);
	if (!addressee_remove(caller->ia, tcp->host, &from, &request->frame.data)) {
		refuse(request, wrong_addressee);
		return;
	}

	const struct dapl_caller who = { .address = address_with_port(&from, 0),
					 .port = address_port(&from),
					 .data = request->frame.data };
	const char *problem = objection(&request->frame);
	if (problem)
		log_limited(LOG_LEVEL_WARN, "%s: refusing a caller: %s", caller->ia->name, problem);
	if (problem || !dapl_request_arrived(caller_done(caller), request, &who))
		tcp_reject(caller->ia, request, NULL);
}

DAT_RETURN tcp_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	return listener_open_tcp(ia, sp, port_of_qualifier(sp->qual), sizeof(struct request),
				 read_request);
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
	const int fd = request->caller.watch.fd;

	agree(link, &request->frame);

	struct mpa reply = reply_to(&request->frame, link->reads_in, link->reads_out, data);
	reply.flags |= link->crc ? MPA_CRC : 0;
	link->opening = opening_after(&reply);
	request->caller.watch.fd = -1;
	caller_drop(&request->caller);
	list_append(&link->tcp->accepts, &link->accept_node);
	if (!link_start(link, fd) || !mpa_send(fd, MPA_REPLY_KEY, &reply))
		link_break(link);
	else if (link->opening == OPENING_FIRST_FRAME)
		dapl_connection_report(ep, DAPL_ESTABLISHED, NULL);
	else
		dapl_timer_start(ep->ia, &link->timer,
				 dapl_now() + DAPL_MILLISECONDS(link->tcp->timeout_ms));
}
