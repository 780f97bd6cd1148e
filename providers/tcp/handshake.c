/* Setting up a link: MPA's request and reply, and what they agree on. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/heap.h"
#include "base/log.h"
#include "providers/socket_common/address.h"
#include "providers/socket_common/dialer.h"
#include "providers/socket_common/listener.h"
#include "providers/socket_common/reject.h"
#include "providers/soft_common/soft.h"
#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

#define REVISION 2

/* The active side's. */
struct handshake {
	struct link *link;
	struct dialer dialer;
	struct dapl_watch watch;
	struct mpa request;
	struct mpa_reader reader;
	uint8_t data[UINT8_MAX];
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

static void accepted(struct handshake *handshake, const struct mpa *reply)
{
	struct link *link = handshake->link;
	const bool peer_to_peer =
		(reply->flags & MPA_ENHANCED) && (reply->ird & MPA_IRD_PEER_TO_PEER);
	const char *problem = objection(reply);
	const int fd = handshake->watch.fd;

	if (peer_to_peer && !(reply->ord & (MPA_ORD_READY_WRITE | MPA_ORD_READY_READ)))
		problem = "it takes none of the ready messages that were offered";
	if (problem) {
		log_error("%s: cannot use the listener: %s", link->ep->ia->name, problem);
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	agree(link, reply);
	dapl_watch_stop(link->ep->ia, &handshake->watch);
	handshake->watch.fd = -1;
	if (!link_start(link, fd)) {
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	if (peer_to_peer)
		say_ready(link, reply->ord);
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
	return dialer_start(&handshake->dialer, ia, &to, dialled) == DAT_SUCCESS;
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
	if (progress == MPA_GARBAGE)
		log_warn("%s: whatever listens on that port does not speak iWARP",
			 link->ep->ia->name);
	if (progress != MPA_COMPLETE)
		give_up(link, DAPL_REFUSED, NULL);
	else if (!(reply.flags & MPA_REJECT))
		accepted(handshake, &reply);
	else
		give_up(link, reject_unwrap(&reply.data) ? DAPL_REJECTED : DAPL_REFUSED,
			&reply.data);
}

DAT_RETURN tcp_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct link *link = ep->provider;
	const union dapl_address address = address_with_port(to, port_of_qualifier(qual));

	if (host_is_other(&ep->ia->address, to)) {
		log_error("%s: cannot connect: that is the loopback address of another host or "
			  "network "
			  "namespace; use the adapters tcp-NETDEV",
			  ep->ia->name);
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
		.data = { handshake->data, data.size },
	};
	if (data.size)
		memcpy(handshake->data, data.bytes, data.size);

	const DAT_RETURN status = dialer_start(&handshake->dialer, ep->ia, &address, dialled);
	if (status)
		handshake_end(link);
	return status;
}

static struct mpa reply_to(const struct mpa *request, struct dapl_private_data data)
{
	return (struct mpa){ .flags = request->flags & (MPA_ENHANCED | MPA_CRC),
			     .revision = MIN(MAX(request->revision, 1), REVISION),
			     .data = data };
}

void tcp_reject(struct dapl_ia *ia, void *context, const struct dapl_private_data *data)
{
	struct request *request = context;
	uint8_t room[UINT8_MAX];
	struct mpa reply = reply_to(&request->frame, reject_wrap(data, room));

	(void)ia;
	reply.flags |= MPA_REJECT;
	mpa_send(request->caller.watch.fd, MPA_REPLY_KEY, &reply);
	caller_drop(&request->caller);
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

	const union dapl_address from = socket_peer_address(caller->watch.fd);
	const struct dapl_caller who = { .address = address_with_port(&from, 0),
					 .port = address_port(&from),
					 .data = request->frame.data };
	const char *problem = objection(&request->frame);
	if (problem)
		log_warn("%s: refusing a caller: %s", caller->ia->name, problem);
	if (problem || !dapl_request_arrived(caller_done(caller), request, &who))
		tcp_reject(caller->ia, request, NULL);
}

DAT_RETURN tcp_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	return listener_open_tcp(ia, sp, port_of_qualifier(sp->qual), sizeof(struct request),
				 read_request);
}

/* Picks one of the ready messages that the request offers, the cheapest first. */
static void choose_opening(struct link *link, const struct mpa *request, struct mpa *reply)
{
	link->opening = OPENING_FIRST_FRAME;
	if (!(request->flags & MPA_ENHANCED) || !(request->ird & MPA_IRD_PEER_TO_PEER))
		return;
	link->opening = OPENING_READY;
	reply->ird |= MPA_IRD_PEER_TO_PEER;
	if (request->ord & MPA_ORD_READY_WRITE) {
		reply->ord |= MPA_ORD_READY_WRITE;
	} else if (request->ord & MPA_ORD_READY_READ) {
		reply->ord |= MPA_ORD_READY_READ;
	} else {
		reply->ird |= MPA_IRD_READY_SEND;
		link->opening = OPENING_READY_SEND;
	}
}

void tcp_accept(struct dapl_ep *ep, void *context, struct dapl_private_data data)
{
	struct request *request = context;
	struct link *link = ep->provider;
	struct mpa reply = reply_to(&request->frame, data);
	const int fd = request->caller.watch.fd;

	agree(link, &request->frame);
	reply.flags |= link->crc ? MPA_CRC : 0;
	reply.ird = (uint16_t)link->reads_in;
	reply.ord = (uint16_t)link->reads_out;
	choose_opening(link, &request->frame, &reply);
	request->caller.watch.fd = -1;
	caller_drop(&request->caller);
	if (!link_start(link, fd) || !mpa_send(fd, MPA_REPLY_KEY, &reply))
		link_end(link, DAPL_FAILED);
	else if (link->opening == OPENING_FIRST_FRAME)
		dapl_connection_report(ep, DAPL_ESTABLISHED, NULL);
	else
		dapl_timer_start(ep->ia, &link->timer,
				 dapl_now() + DAPL_MILLISECONDS(link->tcp->timeout_ms));
}
