#include "providers/ucm/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "providers/ucm/table.h"

/* Back-off stops at this, unless the first interval is already longer. */
#define INTERVAL_MAX DAPL_MILLISECONDS(8000)
/* After "received, wait" a request is repeated this seldom, only to learn that the peer lives. */
#define WAITING_INTERVAL DAPL_MILLISECONDS(6000)
#define TRIES_BEFORE_DOUBT 2

/* Between three and five quarters of the interval, so that ranks do not repeat in step. */
static void schedule(struct exchange *exchange, uint64_t interval)
{
	struct protocol *protocol = exchange->protocol;

	protocol->random = protocol->random * UINT64_C(6364136223846793005) + 1442695040888963407;
	protocol->ops->schedule(exchange, interval / 1024 * (768 + (protocol->random >> 55)));
}

static void back_off(struct exchange *exchange, uint64_t first)
{
	schedule(exchange, MAX(first, MIN(first << MIN(exchange->tries, 12), INTERVAL_MAX)));
}

static void send_between(struct protocol *protocol, const struct cm_side *self,
			 const struct cm_side *peer, struct cm_message *message)
{
	message->from = *self;
	message->to = cm_address_pack(&peer->address);
	message->to_incarnation = peer->incarnation;
	message->to_id = peer->id;
	message->to_port = peer->port;
	message->to_cm_qpn = peer->cm_qpn;
	protocol->ops->send(protocol, peer, message);
}

static void transmit(struct exchange *exchange, enum cm_op op)
{
	/* Debian's peers look for a duplicate only if this is not 0. */
	struct cm_message message = { .op = op,
				      .retries = MAX(exchange->tries, exchange->heard),
				      .broken = exchange->broken };

	if (op == CM_REQUEST || op == CM_REPLY || op == CM_REJECT) {
		message.size = exchange->size;
		memcpy(message.data, exchange->data, exchange->size);
	}
	send_between(exchange->protocol, &exchange->self, &exchange->peer, &message);
}

/* Answers a message that belongs to no exchange, as the one that it was meant for. */
static void answer_stranger(struct protocol *protocol, const struct cm_message *message,
			    enum cm_op op)
{
	struct cm_side self = protocol->self;

	self.id = message->to_id;
	self.port = message->to_port;
	self.address.qp_type = message->from.address.qp_type;
	if (message->to_incarnation)
		self.incarnation = message->to_incarnation;
	send_between(protocol, &self, &message->from, &(struct cm_message){ .op = op });
}

static void enter(struct exchange *exchange, enum exchange_state state)
{
	struct protocol *protocol = exchange->protocol;

	protocol->disconnecting_count -= exchange->state == EXCHANGE_DISCONNECTING;
	protocol->disconnecting_count += state == EXCHANGE_DISCONNECTING;
	exchange->state = state;
	exchange->tries = 0;
	protocol->ops->schedule(exchange, DAPL_NEVER);
}

/* Sends what the state waits for an answer to. */
static void press(struct exchange *exchange)
{
	const struct protocol_timing *timing = &exchange->protocol->timing;

	if (exchange->state == EXCHANGE_REQUESTING) {
		back_off(exchange, timing->request);
		transmit(exchange, CM_REQUEST);
	} else if (exchange->state == EXCHANGE_REPLYING) {
		back_off(exchange, timing->reply);
		transmit(exchange, CM_REPLY);
	} else {
		back_off(exchange, timing->disconnect);
		transmit(exchange, CM_DISCONNECT);
	}
}

static void forget(struct exchange *exchange)
{
	exchange->protocol->lingering_count -= list_linked(&exchange->lingering_node);
	list_remove(&exchange->lingering_node);
	enter(exchange, EXCHANGE_FINISHED);
	table_remove(exchange);
}

/* A passive exchange is remembered, lest a late copy of its request be taken for a new one. */
static void retire(struct exchange *exchange)
{
	struct protocol *protocol = exchange->protocol;

	if (!exchange->passive && !exchange->last_word) {
		forget(exchange);
		return;
	}
	if (protocol->lingering_count == LINGERING_MAX)
		forget(container_of(protocol->lingering.next, struct exchange, lingering_node));
	list_append(&protocol->lingering, &exchange->lingering_node);
	protocol->lingering_count++;
	protocol->ops->schedule(exchange, protocol->timing.linger);
}

static void finish(struct exchange *exchange, enum dapl_report report,
		   const struct dapl_private_data *data)
{
	enter(exchange, EXCHANGE_FINISHED);
	if (exchange->owner)
		exchange->protocol->ops->report(exchange, report, data);
	else
		retire(exchange);
}

static void keep_data(struct exchange *exchange, struct dapl_private_data data)
{
	exchange->size = (uint8_t)data.size;
	if (data.size)
		memcpy(exchange->data, data.bytes, data.size);
}

static void take_endpoint(struct exchange *exchange, const struct cm_side *self)
{
	exchange->self.address = self->address;
	exchange->self.reads_in = self->reads_in;
}

struct exchange *protocol_connect(struct protocol *protocol, void *owner,
				  const struct cm_side *self, const struct cm_side *peer,
				  struct dapl_private_data data)
{
	struct exchange *exchange = table_add(protocol, NULL);

	if (!exchange)
		return NULL;
	exchange->owner = owner;
	exchange->peer = *peer;
	exchange->self.port = exchange->self.id;
	take_endpoint(exchange, self);
	keep_data(exchange, data);
	press(exchange);
	return exchange;
}

bool protocol_prepare_accept(struct exchange *exchange, const struct cm_side *self)
{
	take_endpoint(exchange, self);
	return exchange->state == EXCHANGE_OFFERED;
}

void protocol_accept(struct exchange *exchange, struct dapl_private_data data)
{
	keep_data(exchange, data);
	enter(exchange, EXCHANGE_REPLYING);
	press(exchange);
}

void protocol_reject(struct exchange *exchange, struct dapl_private_data data)
{
	keep_data(exchange, data);
	exchange->last_word = CM_REJECT;
	protocol_release(exchange, false);
}

void protocol_disconnect(struct exchange *exchange)
{
	if (exchange->state != EXCHANGE_REPLYING && exchange->state != EXCHANGE_CONNECTED)
		return;
	enter(exchange, EXCHANGE_DISCONNECTING);
	press(exchange);
}

void protocol_release(struct exchange *exchange, bool broken)
{
	exchange->owner = NULL;
	exchange->broken |= broken;
	protocol_disconnect(exchange);
	if (exchange->state == EXCHANGE_DISCONNECTING)
		return;
	if (exchange->state == EXCHANGE_OFFERED)
		transmit(exchange, exchange->last_word);
	else if (exchange->state == EXCHANGE_PREPARING ||
		 (exchange->state == EXCHANGE_REQUESTING && exchange->heard))
		transmit(exchange, CM_REFUSE);
	finish(exchange, DAPL_CLOSED, NULL);
}

void protocol_release_quietly(struct exchange *exchange)
{
	exchange->owner = NULL;
	exchange->last_word = exchange->passive ? 0 : CM_READY;
	finish(exchange, DAPL_CLOSED, NULL);
}

void protocol_expired(struct exchange *exchange)
{
	const struct protocol *protocol = exchange->protocol;
	const enum exchange_state state = exchange->state;
	const uint8_t retries = state == EXCHANGE_DISCONNECTING
					? protocol->timing.disconnect_retries
					: protocol->timing.retries;

	if (state == EXCHANGE_FINISHED) {
		forget(exchange);
	} else if (exchange->tries++ < retries) {
		press(exchange);
		if (state == EXCHANGE_REQUESTING && exchange->tries >= TRIES_BEFORE_DOUBT)
			protocol->ops->doubt(exchange);
	} else if (state == EXCHANGE_REQUESTING) {
		finish(exchange, exchange->heard ? DAPL_REFUSED : DAPL_UNREACHABLE, NULL);
	} else if (state == EXCHANGE_REPLYING) {
		/* The peer may think that it is connected. */
		exchange->broken = true;
		transmit(exchange, CM_DISCONNECT);
		finish(exchange, DAPL_FAILED, NULL);
	} else {
		finish(exchange, DAPL_CLOSED, NULL);
	}
}

static void new_request(struct protocol *protocol, const struct cm_message *request)
{
	struct exchange *exchange = table_add(protocol, &request->from);

	/* Without memory it is as if the message had been lost. */
	if (!exchange)
		return;
	exchange->self.port = request->to_port;
	exchange->self.address.qp_type = request->from.address.qp_type;
	exchange->state = EXCHANGE_OFFERED;
	exchange->last_word = CM_REFUSE;
	exchange->owner = protocol->ops->requested(exchange, request);
	if (!exchange->owner)
		protocol_release(exchange, false);
}

static void repeated_request(struct exchange *exchange)
{
	if (exchange->state == EXCHANGE_OFFERED && exchange->peer.incarnation)
		transmit(exchange, CM_WAIT);
	else if (exchange->state == EXCHANGE_REPLYING)
		transmit(exchange, CM_REPLY);
	else if (exchange->state == EXCHANGE_FINISHED && exchange->last_word)
		transmit(exchange, exchange->last_word);
}

static void establish(struct exchange *exchange, const struct dapl_private_data *data)
{
	enter(exchange, EXCHANGE_CONNECTED);
	exchange->protocol->ops->report(exchange, DAPL_ESTABLISHED, data);
}

void protocol_prepared(struct exchange *exchange, enum dapl_report outcome)
{
	uint8_t bytes[CM_DATA_MAX];

	if (exchange->state != EXCHANGE_PREPARING)
		return;
	if (outcome != DAPL_ESTABLISHED) {
		transmit(exchange, CM_REFUSE);
		finish(exchange, outcome, NULL);
		return;
	}
	/* The report may release the exchange. */
	memcpy(bytes, exchange->data, exchange->size);
	transmit(exchange, CM_READY);
	establish(exchange, &(struct dapl_private_data){ bytes, exchange->size });
}

static void while_requesting(struct exchange *exchange, const struct cm_message *message)
{
	const struct dapl_private_data data = cm_data(message);

	switch (message->op) {
	case CM_WAIT:
		exchange->heard = true;
		exchange->tries = 0;
		schedule(exchange, MAX(WAITING_INTERVAL, exchange->protocol->timing.request));
		break;
	case CM_REPLY:
		exchange->peer = message->from;
		keep_data(exchange, data);
		enter(exchange, EXCHANGE_PREPARING);
		exchange->protocol->ops->prepare(exchange);
		break;
	case CM_REJECT:
		finish(exchange, DAPL_REJECTED, &data);
		break;
	case CM_DISCONNECT:
		answer_stranger(exchange->protocol, message, CM_DISCONNECTED);
		finish(exchange, DAPL_REFUSED, NULL);
		break;
	case CM_REFUSE:
		finish(exchange, DAPL_REFUSED, NULL);
		break;
	default:
		break;
	}
}

/* A reply that comes again is answered when the owner is ready. */
static void while_preparing(struct exchange *exchange, const struct cm_message *message)
{
	if (message->op == CM_DISCONNECT)
		transmit(exchange, CM_DISCONNECTED);
	if (message->op == CM_DISCONNECT || message->op == CM_REFUSE)
		finish(exchange, DAPL_REFUSED, NULL);
}

static void peer_disconnects(struct exchange *exchange, const struct cm_message *message)
{
	struct protocol *protocol = exchange->protocol;
	const uint32_t id = exchange->self.id;

	/* Only a peer that was connected says this, so it stands for a READY that was lost. */
	if (exchange->state == EXCHANGE_REPLYING) {
		establish(exchange, NULL);
		exchange = table_by_id(protocol, id);
	}
	if (!exchange)
		return;
	transmit(exchange, CM_DISCONNECTED);
	if (exchange->state == EXCHANGE_CONNECTED || exchange->state == EXCHANGE_DISCONNECTING)
		finish(exchange, message->broken ? DAPL_PEER_FAILED : DAPL_CLOSED, NULL);
}

static void after_requesting(struct exchange *exchange, const struct cm_message *message)
{
	const enum exchange_state state = exchange->state;

	switch (message->op) {
	case CM_REPLY:
		if (state != EXCHANGE_FINISHED)
			transmit(exchange, CM_READY);
		else
			transmit(exchange, exchange->last_word ? exchange->last_word : CM_REFUSE);
		break;
	case CM_READY:
		if (state == EXCHANGE_REPLYING)
			establish(exchange, NULL);
		break;
	case CM_REFUSE:
		/* The owner of an offer learns of this when it answers. */
		if (state == EXCHANGE_OFFERED)
			enter(exchange, EXCHANGE_FINISHED);
		else if (state == EXCHANGE_REPLYING)
			finish(exchange, DAPL_REFUSED, NULL);
		break;
	case CM_DISCONNECT:
		peer_disconnects(exchange, message);
		break;
	case CM_DISCONNECTED:
		if (state == EXCHANGE_DISCONNECTING)
			finish(exchange, DAPL_CLOSED, NULL);
		break;
	default:
		break;
	}
}

/* The exchange that a message other than a request is for, if it is from that one's peer. */
static struct exchange *addressee(const struct protocol *protocol, const struct cm_message *message)
{
	const struct cm_side *from = &message->from;

	if (message->to_incarnation && message->to_incarnation != protocol->self.incarnation)
		return NULL;
	/* A withdrawal is sent before our id is known. */
	if (!message->to_id && from->incarnation)
		return table_by_requester(protocol, from);

	struct exchange *exchange =
		table_by_id(protocol, message->to_id ? message->to_id : message->to_port);
	if (!exchange || exchange->peer.cm_qpn != from->cm_qpn || exchange->peer.port != from->port)
		return NULL;
	if (exchange->state == EXCHANGE_REQUESTING)
		return exchange;
	return exchange->peer.id == from->id && exchange->peer.incarnation == from->incarnation
		       ? exchange
		       : NULL;
}

void protocol_receive(struct protocol *protocol, const struct cm_message *message)
{
	const bool request = message->op == CM_REQUEST;
	struct exchange *exchange = request ? table_by_requester(protocol, &message->from)
					    : addressee(protocol, message);

	if (request && exchange)
		repeated_request(exchange);
	else if (request)
		new_request(protocol, message);
	else if (exchange && exchange->state == EXCHANGE_REQUESTING)
		while_requesting(exchange, message);
	else if (exchange && exchange->state == EXCHANGE_PREPARING)
		while_preparing(exchange, message);
	else if (exchange)
		after_requesting(exchange, message);
	else if (message->op == CM_REPLY)
		answer_stranger(protocol, message, CM_REFUSE);
	else if (message->op == CM_DISCONNECT)
		answer_stranger(protocol, message, CM_DISCONNECTED);
}

static void repeat_disconnect(struct exchange *exchange)
{
	if (exchange->state == EXCHANGE_DISCONNECTING)
		transmit(exchange, CM_DISCONNECT);
}

void protocol_hurry(struct protocol *protocol)
{
	table_each(protocol, repeat_disconnect);
}

bool protocol_init(struct protocol *protocol, const struct protocol_ops *ops,
		   const struct protocol_timing *timing, const struct cm_side *self)
{
	*protocol = (struct protocol){ .ops = ops,
				       .timing = *timing,
				       .self = *self,
				       .random = self->incarnation,
				       .last_id = (uint32_t)(self->incarnation >> 32) };
	list_init(&protocol->lingering);
	return table_init(protocol);
}

void protocol_destroy(struct protocol *protocol)
{
	table_each(protocol, forget);
	free(protocol->buckets);
}
