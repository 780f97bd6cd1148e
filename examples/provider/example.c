/*
 * A complete provider, for one user's processes on one host. A connection is a Unix packet socket.
 *
 * Each side sends one piece of its oldest request, and waits for the answer before the next. That
 * is slow, but it keeps every order that DAT asks for, and the socket never fills.
 */
#include <errno.h>
#include <sys/epoll.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/local.h>
#include <dapl/kit/place.h>
#include <dapl/kit/soft.h>
#include <dapl/software.h>

#define PIECE 16384
#define PRIVATE_DATA 256
#define FAMILY "dapl-example"

enum frame_type {
	FRAME_CONNECT,
	FRAME_ACCEPT,
	FRAME_REJECT,
	FRAME_READY, /* the caller was still there to be accepted */
	FRAME_PIECE,
	FRAME_ANSWER,
	FRAME_GOODBYE, /* an end without it is a failure */
};

/* In the host's byte order, since both ends are on it. */
struct header {
	uint8_t type;	   /* enum frame_type */
	uint8_t op, flags; /* of a piece's work */
	uint8_t status;	   /* of an answer: DAT_DTO_COMPLETION_STATUS */
	uint32_t key;
	uint32_t offset, length; /* where the piece lies in its request, and how long that is */
	uint64_t address;
};

struct frame {
	struct header header;
	uint8_t data[PIECE];
	uint32_t size; /* of the data; it is not sent */
};

/* A socket: first a request of some listener, unless it is the caller's; then an endpoint's. */
struct link {
	struct caller caller;
	struct dapl_ep *ep;
	bool ended;
	bool busy;	     /* a piece of ours awaits its answer */
	uint32_t offset;     /* of that piece */
	bool holding;	     /* a piece of the peer's awaits a receive */
	struct frame theirs; /* that piece */
};

static void transmit(const struct link *link, struct header header, const void *data, size_t size)
{
	packet_send(link->caller.watch.fd, &header, sizeof(header), data, size);
}

static enum packet receive(const struct link *link, struct frame *frame)
{
	return packet_receive(link->caller.watch.fd, frame, sizeof(frame->header), PIECE,
			      &frame->size);
}

/* The lane may still be worked before ep_close comes. */
static void end(struct link *link, enum dapl_report report, const struct dapl_private_data *data)
{
	link->ended = true;
	dapl_connection_report(link->ep, report, data);
}

/* ---- The initiator */

static void fail_request(struct link *link, DAT_DTO_COMPLETION_STATUS status)
{
	dapl_request_failed(link->ep, status);
	end(link, DAPL_FAILED, NULL);
}

static void send_piece(struct link *link, const struct dapl_work *work)
{
	const struct header header = { .type = FRAME_PIECE,
				       .op = work->op,
				       .flags = work->flags,
				       .key = work->remote_key,
				       .offset = link->offset,
				       .length = work->length,
				       .address = work->remote_address };
	const uint32_t size =
		work->op == DAPL_OP_READ ? 0 : piece_length(work->length - link->offset, PIECE);
	uint8_t data[PIECE];

	span_read(span_of(work), link->offset, data, size);
	transmit(link, header, data, size);
	link->busy = true;
}

static DAT_RETURN example_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;

	while (!link->busy && !link->ended && ep->requests.head != ep->requests.tail) {
		work = dapl_queue_at(&ep->requests, ep->requests.head);
		if (work->op == DAPL_OP_BIND)
			dapl_requests_done(ep, 1);
		else if (dapl_work_valid(ep, work))
			send_piece(link, work);
		else
			fail_request(link, DAT_DTO_ERR_LOCAL_PROTECTION);
	}
	return DAT_SUCCESS;
}

static void take_answer(struct link *link, const struct frame *frame)
{
	struct dapl_ep *ep = link->ep;
	struct dapl_work *work = dapl_queue_at(&ep->requests, ep->requests.head);
	const uint32_t size = piece_length(work->length - link->offset, PIECE);
	const bool last = link->offset + size == work->length;

	if (frame->header.status || (work->op == DAPL_OP_READ && !dapl_work_valid(ep, work))) {
		fail_request(link, frame->header.status ? frame->header.status
							: DAT_DTO_ERR_LOCAL_PROTECTION);
		return;
	}
	if (work->op == DAPL_OP_READ && frame->size == size)
		span_write(span_of(work), link->offset, frame->data, size, last);
	link->busy = false;
	link->offset = last ? 0 : link->offset + size;
	dapl_requests_done(ep, last);
	example_post(ep, NULL);
}

/* ---- The target */

static void answer(struct link *link, DAT_DTO_COMPLETION_STATUS status, const void *data,
		   size_t size)
{
	transmit(link, (struct header){ .type = FRAME_ANSWER, .status = status }, data, size);
	link->holding = false;
	if (status)
		end(link, DAPL_FAILED, NULL);
}

/* Every piece checks the whole range: a bad request changes nothing, and a key can go midway. */
static void serve_rdma(struct link *link, const struct header *piece, uint32_t size, bool last)
{
	const bool reading = piece->op == DAPL_OP_READ;
	uint8_t *memory = dapl_remote_access(link->ep, piece->key, piece->address, piece->length,
					     reading ? DAT_MEM_PRIV_REMOTE_READ_FLAG
						     : DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

	if (!memory) {
		answer(link, piece->length ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_SUCCESS, NULL, 0);
		return;
	}
	if (!reading)
		place(memory + piece->offset, link->theirs.data, size, last);
	answer(link, DAT_DTO_SUCCESS, memory + piece->offset, reading ? size : 0);
}

static void serve_send(struct link *link, const struct header *piece, uint32_t size, bool last)
{
	struct dapl_work *work = dapl_recv_next(link->ep);
	struct dapl_arrival arrival = { .op = piece->op,
					.length = piece->length,
					.value = piece->key,
					.solicited =
						piece->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG };

	if (!work)
		return;
	arrival.status = receive_status(link->ep, work, piece->length);
	if (!arrival.status && last && piece->op == DAPL_OP_SEND_INVALIDATE &&
	    !dapl_window_invalidate(link->ep, piece->key))
		arrival.status = DAT_DTO_ERR_LOCAL_PROTECTION;
	if (!arrival.status)
		span_write(span_of(work), piece->offset, link->theirs.data, size, last);
	if (last || arrival.status)
		dapl_recv_done(link->ep, work, &arrival);
	answer(link, arrival.status ? DAT_DTO_ERR_REMOTE_RESPONDER : DAT_DTO_SUCCESS, NULL, 0);
}

/* It takes the piece that the link is holding, if it can. Nothing in that is trusted. */
static void example_recv_ready(struct dapl_ep *ep)
{
	struct link *link = ep->provider;
	const struct header *piece = &link->theirs.header;
	const uint32_t size = piece_length(piece->length - piece->offset, PIECE);
	const bool sane = piece->offset <= piece->length &&
			  (piece->op == DAPL_OP_READ || link->theirs.size == size);

	if (!link->holding)
		return;
	if (sane && (piece->op == DAPL_OP_SEND || piece->op == DAPL_OP_SEND_INVALIDATE))
		serve_send(link, piece, size, piece->offset + size == piece->length);
	else if (sane && (piece->op == DAPL_OP_WRITE || piece->op == DAPL_OP_READ))
		serve_rdma(link, piece, size, piece->offset + size == piece->length);
	else
		end(link, DAPL_FAILED, NULL);
}

/* ---- Connections */

static void take_frame(struct link *link, const struct frame *frame)
{
	const struct dapl_private_data data = { frame->data, frame->size };
	const enum frame_type type = frame->header.type;

	if (type == FRAME_ACCEPT)
		transmit(link, (struct header){ .type = FRAME_READY }, NULL, 0);
	if (type == FRAME_ACCEPT || type == FRAME_READY) {
		dapl_connection_report(link->ep, DAPL_ESTABLISHED, &data);
	} else if (type == FRAME_PIECE && !link->holding) {
		link->theirs = *frame;
		link->holding = true;
		example_recv_ready(link->ep);
	} else if (type == FRAME_ANSWER && link->busy) {
		take_answer(link, frame);
	} else if (type == FRAME_REJECT) {
		end(link, DAPL_REJECTED, &data);
	} else {
		end(link, type == FRAME_GOODBYE ? DAPL_CLOSED : DAPL_FAILED, NULL);
	}
}

static void link_readable(struct dapl_watch *watch, uint32_t events)
{
	struct link *link = container_of(watch, struct link, caller.watch);
	struct frame frame;
	const enum packet got = receive(link, &frame);

	(void)events;
	dapl_lane_hold(link->ep->lane);
	if (got == PACKET_END)
		end(link, DAPL_FAILED, NULL);
	else if (got == PACKET_READ && !link->ended)
		take_frame(link, &frame);
}

/* From here on ep_close frees the link. */
static void attach(struct dapl_ep *ep, struct link *link, enum frame_type greeting,
		   struct dapl_private_data data)
{
	ep->provider = link;
	link->ep = ep;
	link->caller.watch.ready = link_readable;
	if (dapl_watch_start(ep->ia, &link->caller.watch, EPOLLIN))
		end(link, DAPL_FAILED, NULL);
	else
		transmit(link, (struct header){ .type = greeting }, data.bytes, data.size);
}

static DAT_RETURN example_connect(struct dapl_ep *ep, const union dapl_address *to,
				  DAT_CONN_QUAL qual, struct dapl_private_data data)
{
	struct link *link = heap_zeroed(sizeof(*link));
	const DAT_RETURN status =
		link ? local_dial(ep, to, FAMILY, qual, &link->caller) : DAPL_NO_MEMORY;

	if (!status && link->caller.watch.fd >= 0)
		attach(ep, link, FRAME_CONNECT, data);
	else
		free(link);
	return status;
}

static void example_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	attach(ep, request, FRAME_ACCEPT, data);
}

static void example_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	(void)ia;
	if (data)
		transmit(request, (struct header){ .type = FRAME_REJECT }, data->bytes, data->size);
	caller_drop(request);
}

static void example_ep_close(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	if (link && !ep->broken)
		transmit(link, (struct header){ .type = FRAME_GOODBYE }, NULL, 0);
	if (link)
		caller_drop(&link->caller);
}

static void read_request(struct caller *caller)
{
	struct link *link = container_of(caller, struct link, caller);
	const enum packet got = receive(link, &link->theirs);
	const struct dapl_caller who = { .address = caller->ia->address,
					 .data = { link->theirs.data, link->theirs.size } };

	if (got != PACKET_NONE && (got == PACKET_END || link->theirs.header.type != FRAME_CONNECT ||
				   !local_is_same_user(caller->watch.fd) ||
				   !dapl_request_arrived(caller_done(caller), link, &who)))
		caller_drop(caller);
}

static DAT_RETURN example_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	return local_listen(ia, sp, FAMILY, sizeof(struct link), read_request);
}

static DAT_RETURN example_ia_open(struct dapl_ia *ia)
{
	host_loopback_address(&ia->address);
	ia->max_request_data = PRIVATE_DATA;
	ia->max_accept_data = PRIVATE_DATA;
	ia->max_reject_data = PRIVATE_DATA;
	/* SRQs and windows are the common layer's work, given its receives and its keys. */
	ia->features = (SOFT_FEATURES & ~(DAPL_FEATURE_ATOMICS | DAPL_FEATURE_IMMEDIATE)) |
		       DAPL_FEATURE_REMOTE_ERRORS | DAPL_FEATURE_LANES;
	return DAT_SUCCESS;
}

static const struct dapl_software_transport transport = {
	.version = DAPL_INTERFACE_VERSION,
	.size = sizeof(transport),
	.name = "EXAMPLE",
	.ia_open = example_ia_open,
	.listen = example_listen,
	.unlisten = listener_close,
	.connect = example_connect,
	.accept = example_accept,
	.reject = example_reject,
	.post = example_post,
	.ep_close = example_ep_close,
	.recv_ready = example_recv_ready,
};

DAPL_SOFTWARE_PROVIDER(&transport)
