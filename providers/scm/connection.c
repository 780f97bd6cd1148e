/* The exchange on one socket: request, reply or reject, ready, and at last a goodbye. */
#include <endian.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include <dapl/kit/address.h>
#include <dapl/kit/dialer.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>

#include "providers/scm/scm.h"

#define PORT_OFFSET 1000

/* How long an accept waits for the peer, which may be a rank that is slow to start. */
#define READY_TIME DAPL_MILLISECONDS(120000)

/* The last two messages are one big-endian word each. Any word will do for Debian's goodbye. */
#define WORD_READY ((uint32_t)CM_VERSION << 16 | CM_READY)
#define WORD_GOODBYE 0xdeadU
#define WORD_BROKEN 0xbadU

enum stage {
	STAGE_REQUESTING,
	STAGE_LINKING, /* the QP is being connected, on either side */
	STAGE_ACCEPTING,
	STAGE_CONNECTED,
	STAGE_LEAVING,
	STAGE_ENDED,
};

struct connection {
	/* Its watch has the socket, and its timer bounds the wait for READY. */
	struct caller caller;
	struct attempt attempt;
	struct dialer dialer;
	enum stage stage;
	struct cm_message own, peer;
	union dapl_address peer_address;
	size_t filled;
	uint8_t input[CM_MESSAGE_MAX];
};

enum progress {
	PROGRESS_PENDING,
	PROGRESS_COMPLETE,
	PROGRESS_ENDED,
};

static uint16_t port_of_scm_qualifier(DAT_CONN_QUAL qual)
{
	return (uint16_t)(qual + PORT_OFFSET);
}

static void connection_free(struct connection *connection)
{
	struct dapl_ia *ia = connection->caller.ia;

	attempt_drop(&connection->attempt);
	dialer_stop(&connection->dialer);
	dapl_timer_stop(ia, &connection->caller.timer);
	caller_drop(&connection->caller);
}

/* Nothing is ever sent that an empty socket buffer could not take whole. */
static bool send_bytes(const struct connection *connection, const void *bytes, size_t size)
{
	return send(connection->caller.watch.fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool send_word(const struct connection *connection, uint32_t word)
{
	const uint32_t wire = htobe32(word);

	return send_bytes(connection, &wire, sizeof(wire));
}

static void compose(struct connection *connection, enum cm_op op, struct dapl_private_data data)
{
	struct cm_message *message = &connection->own;

	*message = (struct cm_message){ .op = op,
					.to = connection->caller.ia->address,
					.size = (uint8_t)data.size };
	if (connection->attempt.ep)
		message->from = path_describe(connection->attempt.ep);
	/* It has no other use here than to choose the first packet's number. */
	message->from.id = (uint32_t)dapl_now();
	if (data.size)
		memcpy(message->data, data.bytes, data.size);
}

static bool send_own(const struct connection *connection)
{
	uint8_t bytes[CM_MESSAGE_MAX];

	return send_bytes(connection, bytes, cm_encode(&connection->own, bytes));
}

/* Reads no further than `size` bytes in all. */
static enum progress fill(struct connection *connection, size_t size)
{
	while (connection->filled < size) {
		const ssize_t got =
			recv(connection->caller.watch.fd, connection->input + connection->filled,
			     size - connection->filled, 0);

		if (got <= 0)
			return got < 0 && errno == EAGAIN ? PROGRESS_PENDING : PROGRESS_ENDED;
		connection->filled += (size_t)got;
	}
	return PROGRESS_COMPLETE;
}

static enum progress read_message(struct connection *connection)
{
	enum cm_decoding decoding = CM_INCOMPLETE;

	while (decoding == CM_INCOMPLETE) {
		enum progress progress = fill(connection, CM_HEADER_SIZE);

		if (progress != PROGRESS_COMPLETE)
			return progress;
		decoding = cm_decode(connection->input, connection->filled, &connection->peer);
		if (decoding == CM_INCOMPLETE)
			progress =
				fill(connection, cm_length(connection->input, connection->filled));
		if (progress != PROGRESS_COMPLETE)
			return progress;
	}
	connection->filled = 0;
	if (decoding == CM_DECODED)
		return PROGRESS_COMPLETE;
	log_limited(LOG_LEVEL_WARN, "%s: dropping a peer that sent %s", connection->caller.ia->name,
		    decoding == CM_MALFORMED ? "garbage"
					     : "an unsupported version of the connection message");
	return PROGRESS_ENDED;
}

static enum progress read_word(struct connection *connection, uint32_t *word)
{
	const enum progress progress = fill(connection, sizeof(*word));

	*word = 0;
	if (progress == PROGRESS_COMPLETE) {
		memcpy(word, connection->input, sizeof(*word));
		*word = be32toh(*word);
		connection->filled = 0;
	}
	return progress;
}

static void end(struct connection *connection, enum dapl_report report,
		const struct dapl_private_data *data)
{
	/* The peer waits for a goodbye in return, and gets it when the endpoint is closed. */
	if (connection->stage != STAGE_CONNECTED)
		connection->stage = STAGE_ENDED;
	dapl_watch_stop(connection->caller.ia, &connection->caller.watch);
	attempt_ended(&connection->attempt, report, data);
	if (connection->attempt.resolution)
		connection_free(connection);
}

static void establish(struct connection *connection, const struct dapl_private_data *data)
{
	connection->stage = STAGE_CONNECTED;
	dapl_timer_stop(connection->caller.ia, &connection->caller.timer);
	attempt_established(&connection->attempt, &connection->peer.from, &connection->peer_address,
			    data);
	if (connection->attempt.resolution)
		connection_free(connection);
}

static void confirm(struct attempt *attempt, enum dapl_report outcome)
{
	struct connection *connection = container_of(attempt, struct connection, attempt);
	const struct dapl_private_data data = cm_data(&connection->peer);

	if (outcome == DAPL_ESTABLISHED && send_word(connection, WORD_READY))
		establish(connection, &data);
	else
		end(connection, outcome == DAPL_UNREACHABLE ? outcome : DAPL_REFUSED, NULL);
}

static void read_answer(struct connection *connection)
{
	const enum progress progress = read_message(connection);
	const enum cm_op op = progress == PROGRESS_COMPLETE ? connection->peer.op : CM_REFUSE;
	const struct dapl_private_data data = cm_data(&connection->peer);

	if (progress == PROGRESS_PENDING)
		return;
	if (op == CM_REJECT)
		end(connection, DAPL_REJECTED, &data);
	else if (op == CM_REPLY && attempt_link(&connection->attempt, &connection->own.from,
						&connection->peer.from, confirm))
		connection->stage = STAGE_LINKING;
	else
		end(connection, DAPL_REFUSED, NULL);
}

static enum dapl_report verdict(const struct connection *connection, uint32_t word)
{
	if (connection->peer.from.incarnation && word == WORD_BROKEN)
		return DAPL_PEER_FAILED;
	if (!connection->peer.from.incarnation)
		return qp_verdict(connection->attempt.ep->provider);
	if (word == WORD_GOODBYE)
		return DAPL_CLOSED;
	/* One of ours always says goodbye, unless it dies. */
	dapl_connection_cause(connection->attempt.ep,
			      "the peer's process ended without disconnecting");
	return DAPL_FAILED;
}

static void socket_ready(struct dapl_watch *watch, uint32_t events)
{
	struct connection *connection = container_of(watch, struct connection, caller.watch);
	uint32_t word;

	(void)events;
	if (connection->stage == STAGE_REQUESTING)
		read_answer(connection);
	else if (read_word(connection, &word) == PROGRESS_PENDING)
		return;
	else if (connection->stage != STAGE_LINKING && connection->stage != STAGE_ACCEPTING)
		end(connection, verdict(connection, word), NULL);
	else if (connection->stage == STAGE_ACCEPTING && (word & UINT16_MAX) == CM_READY)
		establish(connection, NULL);
	else
		end(connection, DAPL_FAILED, NULL);
}

static bool start_watching(struct connection *connection)
{
	connection->caller.watch.ready = socket_ready;
	return dapl_watch_start(connection->caller.ia, &connection->caller.watch, EPOLLIN) ==
	       DAT_SUCCESS;
}

static void dialled(struct dialer *dialer, int fd, enum dapl_report failure)
{
	struct connection *connection = container_of(dialer, struct connection, dialer);

	connection->caller.watch.fd = fd;
	if (fd < 0) {
		end(connection, failure, NULL);
		return;
	}
	connection->own.to = socket_local_address(fd);
	connection->attempt.ep->local_port = address_port(&connection->own.to);
	if (!send_own(connection) || !start_watching(connection))
		end(connection, DAPL_REFUSED, NULL);
}

DAT_RETURN scm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct connection *connection = heap_zeroed(sizeof(*connection));
	const union dapl_address address = address_with_port(to, port_of_scm_qualifier(qual));

	if (!connection)
		return DAPL_NO_MEMORY;
	connection->caller.ia = ep->ia;
	connection->caller.watch.fd = -1;
	connection->peer_address = *to;

	const DAT_RETURN status = dialer_start(&connection->dialer, ep->ia, &address, dialled);
	if (status) {
		free(connection);
		return status;
	}
	attempt_attach(&connection->attempt, ep);
	compose(connection, CM_REQUEST, data);
	dialer_proceed(&connection->dialer);
	return DAT_SUCCESS;
}

static void read_request(struct caller *caller)
{
	struct connection *connection = container_of(caller, struct connection, caller);
	const enum progress progress = read_message(connection);

	if (progress == PROGRESS_PENDING)
		return;
	if (progress == PROGRESS_COMPLETE && connection->peer.op == CM_REQUEST) {
		const union dapl_address from = socket_peer_address(caller->watch.fd);
		const struct dapl_caller who = {
			.address = address_with_port(&from, 0),
			.port = address_port(&from),
			.data = cm_data(&connection->peer),
			.datagram = connection->peer.from.address.qp_type == IBV_QPT_UD,
		};

		connection->peer_address = who.address;
		if (dapl_request_arrived(caller_done(caller), connection, &who))
			return;
	}
	caller_drop(caller);
}

DAT_RETURN scm_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	return listener_open_tcp(ia, sp, port_of_scm_qualifier(sp->qual), sizeof(struct connection),
				 read_request);
}

static void ready_overdue(struct dapl_timer *timer)
{
	end(container_of(timer, struct connection, caller.timer), DAPL_FAILED, NULL);
}

static void reply(struct attempt *attempt, enum dapl_report outcome)
{
	struct connection *connection = container_of(attempt, struct connection, attempt);

	if (outcome == DAPL_ESTABLISHED && send_own(connection))
		connection->stage = STAGE_ACCEPTING;
	else
		end(connection, DAPL_FAILED, NULL);
}

void scm_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	struct connection *connection = request;

	attempt_attach(&connection->attempt, ep);
	compose(connection, CM_REPLY, data);
	connection->stage = STAGE_LINKING;
	connection->caller.timer.expired = ready_overdue;
	dapl_timer_start(ep->ia, &connection->caller.timer, dapl_now() + READY_TIME);
	if (!start_watching(connection) ||
	    !attempt_link(&connection->attempt, &connection->own.from, &connection->peer.from,
			  reply))
		end(connection, DAPL_FAILED, NULL);
}

void scm_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	struct connection *connection = request;

	(void)ia;
	/* Debian's provider would take a bare hang-up for an older version, and call again. */
	compose(connection, data ? CM_REJECT : CM_REFUSE,
		data ? *data : (struct dapl_private_data){ 0 });
	connection->own.from.address.qp_type = connection->peer.from.address.qp_type;
	send_own(connection);
	connection_free(connection);
}

static struct connection *connection_of(struct attempt *attempt)
{
	return attempt ? container_of(attempt, struct connection, attempt) : NULL;
}

static void say_goodbye(struct dapl_ep *ep)
{
	struct connection *connection = connection_of(direct_ep_of(ep)->attempt);

	connection->stage = STAGE_LEAVING;
	if (!send_word(connection, WORD_GOODBYE))
		end(connection, DAPL_CLOSED, NULL);
}

void scm_disconnect(struct dapl_ep *ep)
{
	parting_begin(ep->provider, say_goodbye);
}

void scm_abandon(struct dapl_ep *ep, struct dapl_resolution *resolution)
{
	(void)ep;
	connection_free(connection_of(resolution->provider));
}

void scm_hang_up(struct dapl_ep *ep)
{
	struct connection *connection = connection_of(direct_ep_of(ep)->attempt);

	keepalive_stop(ep);
	if (connection &&
	    (connection->stage == STAGE_CONNECTED || connection->stage == STAGE_ACCEPTING))
		send_word(connection, ep->broken ? WORD_BROKEN : WORD_GOODBYE);
	if (connection)
		connection_free(connection);
}
