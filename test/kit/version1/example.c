/*
 * A complete provider, for one user's processes on one host. A connection is a Unix packet socket.
 *
 * Each side sends one piece of its oldest request, and waits for the answer before the next. That
 * is slow, but it keeps every order that DAT asks for, and the socket never fills.
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/un.h>
#include <unistd.h>

#include <dapl/transport.h>

#define PIECE 16384
#define PRIVATE_DATA 256
#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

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
	uint8_t type;		 /* enum frame_type */
	uint8_t op;		 /* of a piece: enum dapl_op */
	uint8_t flags;		 /* likewise: DAT_COMPLETION_FLAGS */
	uint8_t status;		 /* of an answer: DAT_DTO_COMPLETION_STATUS */
	uint32_t size;		 /* of the data that follows */
	uint32_t offset, length; /* where the piece lies in its request, and how long that is */
	uint32_t key, unused;
	uint64_t address;
};

struct frame {
	struct header header;
	uint8_t data[PIECE];
};

/* A socket: first a request of some listener, unless it is the caller's; then an endpoint's. */
struct link {
	struct dapl_watch watch; /* first, so that a handler can cast */
	struct listener *listener;
	LIST_ENTRY(link) node;
	struct dapl_ep *ep;
	bool busy;	     /* a piece of ours awaits its answer */
	uint32_t offset;     /* of that piece */
	bool holding;	     /* a piece of the peer's awaits a receive */
	struct frame theirs; /* that piece */
};

struct listener {
	struct dapl_watch watch;
	struct dapl_ia *ia;
	struct dapl_sp *sp;
	LIST_HEAD(, link) silent; /* callers whose request has not come yet */
};

/* ---- Sockets */

static union dapl_address loopback(void)
{
	return (union dapl_address){ .in = { .sin_family = AF_INET,
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
}

/* An abstract name, which goes away with its socket. */
static struct sockaddr_un name_of(DAT_CONN_QUAL qual)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "dapl-example/%u/%" PRIu64,
		 geteuid(), (uint64_t)qual);
	return name;
}

static int new_socket(void)
{
	return dapl_fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
}

/* Anybody can bind or call an abstract name. */
static bool same_user(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static DAT_RETURN cannot(const struct dapl_ia *ia, const char *what)
{
	dapl_log(DAPL_LOG_ERROR, "%s: cannot %s: %s", ia->name, what, strerror(errno));
	return DAPL_NO_RESOURCE;
}

/* A failure shows at the reading end, after whatever the peer had still sent. */
static void transmit(const struct link *link, struct header header, const void *data)
{
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)data, header.size } };
	const struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	int cancel_state;

	/* A consumer's thread must not be cancelled while it holds the adapter's lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (sendmsg(link->watch.fd, &message, MSG_NOSIGNAL) < 0)
		shutdown(link->watch.fd, SHUT_RDWR);
	pthread_setcancelstate(cancel_state, NULL);
}

static void say(const struct link *link, enum frame_type type, const struct dapl_private_data *data)
{
	transmit(link, (struct header){ .type = type, .size = data ? (uint32_t)data->size : 0 },
		 data ? data->bytes : NULL);
}

enum reception {
	GOT_NOTHING,
	GOT_FRAME,
	GOT_END,
};

static enum reception receive(const struct link *link, struct frame *frame)
{
	const ssize_t size = recv(link->watch.fd, frame, sizeof(*frame), 0);

	/* A reset is reported once, and ahead of the frames that were sent before it. */
	if (size < 0)
		return errno == EAGAIN || errno == ECONNRESET ? GOT_NOTHING : GOT_END;
	if ((size_t)size < sizeof(frame->header) ||
	    (size_t)size - sizeof(frame->header) != frame->header.size)
		return GOT_END;
	return GOT_FRAME;
}

static void link_free(struct dapl_ia *ia, struct link *link)
{
	dapl_watch_stop(ia, &link->watch);
	dapl_fd_close(&link->watch.fd);
	free(link);
}

/* Takes over `fd`, which may be the -1 of a call that failed. */
static struct link *link_new(struct dapl_ia *ia, int fd)
{
	struct link *link = fd < 0 ? NULL : calloc(1, sizeof(*link));

	if (!link) {
		cannot(ia, "make a connection's socket");
		dapl_fd_close(&fd);
		return NULL;
	}
	link->watch.fd = fd;
	return link;
}

/* ---- Transfers */

enum direction {
	FROM_WORK,
	INTO_WORK,
};

/* Copies between `bytes` and the work's segments, from `offset` bytes into those. */
static void copy(const struct dapl_work *work, uint32_t offset, uint8_t *bytes, uint32_t size,
		 enum direction direction)
{
	for (const struct dapl_segment *segment = work->segments; size; segment++) {
		const uint32_t skipped = MIN(offset, segment->length);
		const uint32_t part = MIN(size, segment->length - skipped);
		uint8_t *memory = (uint8_t *)(uintptr_t)segment->address + skipped;

		if (direction == INTO_WORK)
			memcpy(memory, bytes, part);
		else
			memcpy(bytes, memory, part);
		offset -= skipped;
		bytes += part;
		size -= part;
	}
}

static uint32_t piece_size(uint32_t length, uint32_t offset)
{
	return MIN(length - offset, PIECE);
}

static void send_piece(struct link *link, const struct dapl_work *work)
{
	const struct header header = {
		.type = FRAME_PIECE,
		.op = work->op,
		.flags = work->flags,
		.size = work->op == DAPL_OP_READ ? 0 : piece_size(work->length, link->offset),
		.offset = link->offset,
		.length = work->length,
		.key = work->remote_key,
		.address = work->remote_address,
	};
	uint8_t data[PIECE];

	copy(work, header.offset, data, header.size, FROM_WORK);
	transmit(link, header, data);
	link->busy = true;
}

static void advance(struct link *link)
{
	struct dapl_ep *ep = link->ep;

	while (!link->busy && ep->requests.head != ep->requests.tail) {
		struct dapl_work *work = dapl_queue_at(&ep->requests, ep->requests.head);

		if (work->op == DAPL_OP_BIND) {
			dapl_requests_done(ep, 1);
		} else if (dapl_work_valid(ep, work)) {
			send_piece(link, work);
		} else {
			dapl_request_failed(ep, DAT_DTO_ERR_LOCAL_PROTECTION);
			return;
		}
	}
}

static DAT_DTO_COMPLETION_STATUS take_read_data(struct link *link, struct dapl_work *work,
						struct frame *frame)
{
	if (frame->header.size != piece_size(work->length, link->offset))
		return DAT_DTO_ERR_BAD_RESPONSE;
	if (!dapl_work_valid(link->ep, work))
		return DAT_DTO_ERR_LOCAL_PROTECTION;
	copy(work, link->offset, frame->data, frame->header.size, INTO_WORK);
	return DAT_DTO_SUCCESS;
}

static void take_answer(struct link *link, struct frame *frame)
{
	struct dapl_ep *ep = link->ep;
	struct dapl_work *work = dapl_queue_at(&ep->requests, ep->requests.head);
	DAT_DTO_COMPLETION_STATUS status = frame->header.status;

	if (!status && work->op == DAPL_OP_READ)
		status = take_read_data(link, work, frame);
	if (status) {
		dapl_request_failed(ep, status);
		return;
	}
	link->busy = false;
	link->offset += piece_size(work->length, link->offset);
	if (link->offset == work->length) {
		link->offset = 0;
		dapl_requests_done(ep, 1);
	}
	advance(link);
}

static void answer(struct link *link, DAT_DTO_COMPLETION_STATUS status, const void *data,
		   uint32_t size)
{
	transmit(link, (struct header){ .type = FRAME_ANSWER, .status = status, .size = size },
		 data);
	link->holding = false;
	if (status)
		dapl_connection_report(link->ep, DAPL_FAILED, NULL);
}

/* Every piece checks the whole range: a bad request changes nothing, and a key can go midway. */
static void serve_rdma(struct link *link)
{
	const struct header *piece = &link->theirs.header;
	const bool reading = piece->op == DAPL_OP_READ;
	uint8_t *memory = dapl_remote_access(link->ep, piece->key, piece->address, piece->length,
					     reading ? DAT_MEM_PRIV_REMOTE_READ_FLAG
						     : DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

	if (!memory) {
		answer(link, piece->length ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_SUCCESS, NULL, 0);
	} else if (reading) {
		answer(link, DAT_DTO_SUCCESS, memory + piece->offset,
		       piece_size(piece->length, piece->offset));
	} else {
		memcpy(memory + piece->offset, link->theirs.data, piece->size);
		answer(link, DAT_DTO_SUCCESS, NULL, 0);
	}
}

static void serve_send(struct link *link)
{
	struct dapl_ep *ep = link->ep;
	struct dapl_work *work = dapl_recv_next(ep);
	const struct header *piece = &link->theirs.header;
	const bool last = piece->offset + piece->size == piece->length;
	struct dapl_arrival arrival = {
		.op = piece->op,
		.length = piece->length,
		.value = piece->key,
		.solicited = piece->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG,
	};

	if (!work)
		return;
	if (piece->length > work->length)
		arrival.status = DAT_DTO_ERR_LOCAL_LENGTH;
	else if (!dapl_work_valid(ep, work) || (last && piece->op == DAPL_OP_SEND_INVALIDATE &&
						!dapl_window_invalidate(ep, piece->key)))
		arrival.status = DAT_DTO_ERR_LOCAL_PROTECTION;
	else
		copy(work, piece->offset, link->theirs.data, piece->size, INTO_WORK);
	if (last || arrival.status)
		dapl_recv_done(ep, work, &arrival);
	answer(link, arrival.status ? DAT_DTO_ERR_REMOTE_RESPONDER : DAT_DTO_SUCCESS, NULL, 0);
}

/* False if the peer has broken the protocol. */
static bool take_piece(struct link *link, const struct frame *frame)
{
	const struct header *piece = &frame->header;

	if (link->holding || (uint64_t)piece->offset + piece->size > piece->length)
		return false;
	memcpy(&link->theirs, frame, sizeof(*piece) + piece->size);
	link->holding = true;
	if (piece->op == DAPL_OP_SEND || piece->op == DAPL_OP_SEND_INVALIDATE)
		serve_send(link);
	else if (piece->op == DAPL_OP_WRITE || piece->op == DAPL_OP_READ)
		serve_rdma(link);
	else
		return false;
	return true;
}

static DAT_RETURN example_post(struct dapl_ep *ep, struct dapl_work *work)
{
	(void)work;
	advance(ep->provider);
	return DAT_SUCCESS;
}

static void example_recv_ready(struct dapl_ep *ep)
{
	struct link *link = ep->provider;

	if (link->holding)
		serve_send(link);
}

/* ---- Connections */

static bool take_frame(struct link *link, struct frame *frame)
{
	const struct dapl_private_data data = { frame->data, frame->header.size };

	switch (frame->header.type) {
	case FRAME_ACCEPT:
		say(link, FRAME_READY, NULL);
		/* fall through */
	case FRAME_READY:
		dapl_connection_report(link->ep, DAPL_ESTABLISHED, &data);
		return true;
	case FRAME_REJECT:
		dapl_connection_report(link->ep, DAPL_REJECTED, &data);
		return true;
	case FRAME_GOODBYE:
		dapl_connection_report(link->ep, DAPL_CLOSED, NULL);
		return true;
	case FRAME_PIECE:
		return take_piece(link, frame);
	case FRAME_ANSWER:
		if (!link->busy)
			return false;
		take_answer(link, frame);
		return true;
	default:
		return false;
	}
}

/* One frame for each call, so that a connection which has ended is closed before the next. */
static void link_readable(struct dapl_watch *watch, uint32_t events)
{
	struct link *link = (struct link *)watch;
	struct frame frame;
	const enum reception got = receive(link, &frame);

	(void)events;
	if (got == GOT_END || (got == GOT_FRAME && !take_frame(link, &frame)))
		dapl_connection_report(link->ep, DAPL_FAILED, NULL);
}

/* From here on ep_close frees the link. */
static void attach(struct dapl_ep *ep, struct link *link, enum frame_type greeting,
		   struct dapl_private_data data)
{
	ep->provider = link;
	link->ep = ep;
	link->watch.ready = link_readable;
	if (dapl_watch_start(ep->ia, &link->watch, EPOLLIN))
		dapl_connection_report(ep, DAPL_FAILED, NULL);
	else
		say(link, greeting, &data);
}

static DAT_RETURN example_connect(struct dapl_ep *ep, const union dapl_address *to,
				  DAT_CONN_QUAL qual, struct dapl_private_data data)
{
	const struct sockaddr_un name = name_of(qual);

	if (to->any.sa_family != AF_INET || to->in.sin_addr.s_addr != htonl(INADDR_LOOPBACK)) {
		dapl_connection_report(ep, DAPL_UNREACHABLE, NULL);
		return DAT_SUCCESS;
	}

	struct link *link = link_new(ep->ia, new_socket());
	if (!link)
		return DAPL_NO_RESOURCE;
	if (connect(link->watch.fd, (const struct sockaddr *)&name, sizeof(name)) == 0 &&
	    same_user(link->watch.fd)) {
		attach(ep, link, FRAME_CONNECT, data);
	} else {
		link_free(ep->ia, link);
		dapl_connection_report(ep, DAPL_REFUSED, NULL);
	}
	return DAT_SUCCESS;
}

static void example_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	attach(ep, request, FRAME_ACCEPT, data);
}

static void example_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	if (data)
		say(request, FRAME_REJECT, data);
	link_free(ia, request);
}

/* An endpoint needs nothing until it has a link. */
static DAT_RETURN example_ep_open(struct dapl_ep *ep)
{
	ep->provider = NULL;
	return DAT_SUCCESS;
}

static void example_ep_close(struct dapl_ep *ep)
{
	if (!ep->provider)
		return;
	if (!ep->broken)
		say(ep->provider, FRAME_GOODBYE, NULL);
	link_free(ep->ia, ep->provider);
}

/* ---- Listening */

static void request_readable(struct dapl_watch *watch, uint32_t events)
{
	struct link *link = (struct link *)watch;
	const struct listener *listener = link->listener;
	const struct frame *frame = &link->theirs;
	const enum reception got = receive(link, &link->theirs);
	const struct dapl_caller caller = { .address = loopback(),
					    .data = { frame->data, frame->header.size } };

	(void)events;
	if (got == GOT_NOTHING)
		return;
	LIST_REMOVE(link, node);
	dapl_watch_stop(listener->ia, watch);
	if (got == GOT_END || frame->header.type != FRAME_CONNECT ||
	    !dapl_request_arrived(listener->sp, link, &caller))
		link_free(listener->ia, link);
}

static void listener_readable(struct dapl_watch *watch, uint32_t events)
{
	struct listener *listener = (struct listener *)watch;

	(void)events;
	for (;;) {
		const int fd = accept4(watch->fd, NULL, NULL, SOCKET_FLAGS);

		if (fd < 0 && errno == EAGAIN)
			return;

		struct link *link = link_new(listener->ia, dapl_fd_own(fd));
		if (!link)
			return;
		link->listener = listener;
		link->watch.ready = request_readable;
		if (same_user(fd) && !dapl_watch_start(listener->ia, &link->watch, EPOLLIN))
			LIST_INSERT_HEAD(&listener->silent, link, node);
		else
			link_free(listener->ia, link);
	}
}

static void example_unlisten(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct listener *listener = sp->provider;

	for (struct link *link = LIST_FIRST(&listener->silent), *next; link; link = next) {
		next = LIST_NEXT(link, node);
		link_free(ia, link);
	}
	dapl_watch_stop(ia, &listener->watch);
	dapl_fd_close(&listener->watch.fd);
	free(listener);
}

static DAT_RETURN example_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	const struct sockaddr_un name = name_of(sp->qual);
	struct listener *listener = malloc(sizeof(*listener));
	DAT_RETURN status;

	if (!listener)
		return cannot(ia, "listen");

	const int fd = new_socket();
	*listener = (struct listener){ .watch = { .ready = listener_readable, .fd = fd },
				       .ia = ia,
				       .sp = sp };
	sp->provider = listener;
	if (fd < 0 || bind(fd, (const struct sockaddr *)&name, sizeof(name)) ||
	    listen(fd, SOMAXCONN))
		status = errno == EADDRINUSE ? DAPL_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE)
					     : cannot(ia, "listen");
	else /* Edge-triggered, so that it does not spin while descriptors are lacking. */
		status = dapl_watch_start(ia, &listener->watch, EPOLLIN | EPOLLET);
	if (status)
		example_unlisten(ia, sp);
	return status;
}

/* ---- The adapter */

static DAT_RETURN example_ia_open(struct dapl_ia *ia)
{
	ia->address = loopback();
	ia->max_request_data = PRIVATE_DATA;
	ia->max_accept_data = PRIVATE_DATA;
	ia->max_reject_data = PRIVATE_DATA;
	/* SRQs and windows are the common layer's work, given its receives and its keys. */
	ia->features = DAPL_FEATURE_EXACT_PRIVATE_DATA | DAPL_FEATURE_REMOTE_ERRORS |
		       DAPL_FEATURE_SEND_WAITS | DAPL_FEATURE_SRQ | DAPL_FEATURE_SRQ_GROWS |
		       DAPL_FEATURE_ZONE_WINDOWS | DAPL_FEATURE_EP_WINDOWS |
		       DAPL_FEATURE_ZERO_BASED;
	/* memcpy stores in any order. */
	dapl_ia_describe(ia, NUDAPL_ATTR_LAST_WORD_LAST, "FALSE");
	return DAT_SUCCESS;
}

/* Its endpoints, requests and service points have gone before it, and it has nothing else. */
static void example_ia_close(struct dapl_ia *ia)
{
	(void)ia;
}

static const struct dapl_transport transport = {
	.version = DAPL_TRANSPORT_VERSION,
	.size = sizeof(transport),
	.name = "EXAMPLE",
	.ia_open = example_ia_open,
	.ia_close = example_ia_close,
	.ep_open = example_ep_open,
	.ep_close = example_ep_close,
	.listen = example_listen,
	.unlisten = example_unlisten,
	.connect = example_connect,
	.accept = example_accept,
	.reject = example_reject,
	.post = example_post,
	.recv_ready = example_recv_ready,
};

DAPL_PROVIDER(transport)
