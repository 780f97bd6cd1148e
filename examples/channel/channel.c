/*
 * Messages travel as fragments, through a few registered buffers. A sender spends a credit on each
 * fragment and the receiver grants credits back, so that a send always finds a receive.
 *
 * Each channel and listener has an EVD of its own on the hub's CNO. Freeing one therefore takes
 * its pending events with it.
 */
#include "channel.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BUFFER_SIZE 32768
#define CREDITS 8
/* Grants need no credit. Each returns at least this many, so only two can be under way. */
#define GRANT_MIN (CREDITS / 2)
#define BUFFERS (CREDITS + 2) /* for receiving, and as many again for sending */
#define BACKLOG 128
#define EVENTS_PER_DISPATCH 64

#define FAILURE(type) ((DAT_RETURN)(DAT_CLASS_ERROR | (type)))

/* In network byte order. */
struct header {
	uint32_t credits; /* not 0 in a grant, which has no data */
	uint32_t message_size;
};

struct buffer {
	struct header header;
	uint8_t data[BUFFER_SIZE - sizeof(struct header)];
};

struct message {
	struct message *next;
	size_t size, done;
	uint8_t data[];
};

/* What a channel and a listener begin with, and what their EVD has as its context. */
struct source {
	struct hub *hub;
	struct source *next, **place; /* the second is what points at it */
	DAT_EVD_HANDLE evd;
	void (*handle)(struct source *source, const DAT_EVENT *event);
	void (*release)(struct source *source); /* all that uses the EVD */
	void *context;
	bool freed; /* by its own callback */
};

struct hub {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_CNO_HANDLE cno;
	DAT_FD fd;
	DAT_IA_ADDRESS_PTR address;
	struct source *sources;
	struct source *dispatching;
};

struct listener {
	struct source source;
	DAT_PSP_HANDLE psp;
	request_callback *requested;
};

enum state {
	CONNECTING,
	OPEN,
	LEAVING,  /* all is sent, and messages may still come */
	ABORTING, /* for the reason in `why` */
	ENDED,
};

struct channel {
	struct source source;
	const struct channel_callbacks *callbacks;
	DAT_EP_HANDLE ep;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT key;
	enum state state;
	enum channel_end why;
	bool closing;
	bool awaits_drain;

	struct message *queue, *newest;
	size_t queued;
	struct message *incoming;
	uint32_t credits, owed;
	uint32_t undelivered;	     /* fragments that were posted, and have not succeeded */
	uint32_t next_send, sending; /* sends complete in order, so their buffers are a ring */
	struct buffer buffers[2 * BUFFERS];
};

/* ---- The hub */

static void source_free(struct source *source)
{
	source->freed = true;
	if (source == source->hub->dispatching)
		return;
	source->release(source);
	if (source->evd)
		dat_evd_free(source->evd);
	*source->place = source->next;
	if (source->next)
		source->next->place = source->place;
	free(source);
}

/* source_free undoes it, also after a failure. */
static DAT_RETURN source_open(struct source *source, struct hub *hub, DAT_COUNT events,
			      DAT_EVD_FLAGS flags)
{
	source->hub = hub;
	source->next = hub->sources;
	source->place = &hub->sources;
	if (source->next)
		source->next->place = &source->next;
	hub->sources = source;

	const DAT_RETURN status = dat_evd_create(hub->ia, events, hub->cno, flags, &source->evd);
	return status ? status
		      : dat_set_consumer_context(source->evd, (DAT_CONTEXT){ .as_ptr = source });
}

DAT_RETURN hub_open(const char *adapter, struct hub **out)
{
	struct hub *hub = calloc(1, sizeof(*hub));
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_ATTR attr;

	if (!hub)
		return FAILURE(DAT_INSUFFICIENT_RESOURCES);

	DAT_RETURN status = dat_ia_open((DAT_NAME_PTR)adapter, 8, &async_evd, &hub->ia);
	if (!status)
		status = dat_ia_query(hub->ia, &async_evd, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	if (!status)
		status = dat_pz_create(hub->ia, &hub->pz);
	if (!status)
		status = dat_cno_fd_create(hub->ia, &hub->fd, &hub->cno);
	if (status) {
		hub_close(hub);
		return status;
	}
	hub->address = attr.ia_address_ptr;
	*out = hub;
	return DAT_SUCCESS;
}

void hub_close(struct hub *hub)
{
	for (struct source *source = hub->sources, *next; source; source = next) {
		next = source->next;
		source_free(source);
	}
	if (hub->ia)
		dat_ia_close(hub->ia, DAT_CLOSE_ABRUPT_FLAG);
	free(hub);
}

int hub_fd(const struct hub *hub)
{
	return hub->fd;
}

DAT_IA_ADDRESS_PTR hub_address(const struct hub *hub)
{
	return hub->address;
}

/* The CNO names its EVDs in turn, so a busy channel cannot starve the others. */
void hub_dispatch(struct hub *hub)
{
	DAT_EVD_HANDLE evd;
	DAT_CONTEXT context;
	DAT_EVENT event;

	for (int i = 0; i < EVENTS_PER_DISPATCH && !dat_cno_trigger(hub->cno, &evd); i++) {
		if (dat_get_consumer_context(evd, &context) || dat_evd_dequeue(evd, &event))
			continue;

		struct source *source = context.as_ptr;
		hub->dispatching = source;
		source->handle(source, &event);
		hub->dispatching = NULL;
		if (source->freed)
			source_free(source);
	}
}

/* ---- Listeners */

static void listener_handle(struct source *source, const DAT_EVENT *event)
{
	const struct listener *listener = (struct listener *)source;
	DAT_CR_HANDLE request = event->event_data.cr_arrival_event_data.cr_handle;
	DAT_CR_PARAM param;

	if (dat_cr_query(request, DAT_CR_FIELD_ALL, &param))
		return;

	/* The request's own copy goes when the callback answers it. */
	uint8_t copy[param.private_data_size + 1];
	memcpy(copy, param.private_data, (size_t)param.private_data_size);
	listener->requested(source->context, request,
			    (struct bytes){ copy, (size_t)param.private_data_size });
}

static void listener_release(struct source *source)
{
	const struct listener *listener = (struct listener *)source;

	if (listener->psp)
		dat_psp_free(listener->psp);
}

DAT_RETURN listener_open(struct hub *hub, DAT_CONN_QUAL *qual, request_callback *requested,
			 void *context, struct listener **out)
{
	struct listener *listener = malloc(sizeof(*listener));

	if (!listener)
		return FAILURE(DAT_INSUFFICIENT_RESOURCES);
	*listener = (struct listener){
		.source = { .handle = listener_handle,
			    .release = listener_release,
			    .context = context },
		.requested = requested,
	};

	DAT_RETURN status = source_open(&listener->source, hub, BACKLOG, DAT_EVD_CR_FLAG);
	if (!status && *qual)
		status = dat_psp_create(hub->ia, *qual, listener->source.evd, DAT_PSP_CONSUMER_FLAG,
					&listener->psp);
	else if (!status)
		status = dat_psp_create_any(hub->ia, qual, listener->source.evd,
					    DAT_PSP_CONSUMER_FLAG, &listener->psp);
	if (status)
		listener_free(listener);
	else
		*out = listener;
	return status;
}

void listener_free(struct listener *listener)
{
	source_free(&listener->source);
}

/* ---- Sending */

/* The connection's event then brings the callback, so that no call of the user's runs one. */
static void abort_channel(struct channel *channel, enum channel_end why)
{
	channel->state = ABORTING;
	channel->why = why;
	dat_ep_disconnect(channel->ep, DAT_CLOSE_ABRUPT_FLAG);
}

static struct message *message_new(size_t size)
{
	struct message *message = malloc(sizeof(*message) + size);

	if (message)
		*message = (struct message){ .size = size };
	return message;
}

/* A post's cookie is the index of its buffer. */
static DAT_RETURN post(struct channel *channel, size_t index, size_t size)
{
	DAT_LMR_TRIPLET segment = { (uintptr_t)&channel->buffers[index], (DAT_SEG_LENGTH)size,
				    channel->key };

	return (index < BUFFERS ? dat_ep_post_recv : dat_ep_post_send)(
		channel->ep, 1, &segment, (DAT_DTO_COOKIE){ .as_64 = index },
		DAT_COMPLETION_DEFAULT_FLAG);
}

/* Returns the size of its data. */
static size_t write_fragment(struct channel *channel, struct buffer *buffer)
{
	struct message *message = channel->queue;
	const size_t size = MIN(message->size - message->done, sizeof(buffer->data));

	buffer->header = (struct header){ .message_size = htonl((uint32_t)message->size) };
	memcpy(buffer->data, message->data + message->done, size);
	message->done += size;
	channel->queued -= size;
	channel->credits--;
	channel->undelivered++;
	if (message->done == message->size) {
		channel->queue = message->next;
		free(message);
	}
	return size;
}

/* Sends whatever buffers and credits allow. */
static void pump(struct channel *channel)
{
	while (channel->state == OPEN && channel->sending < BUFFERS) {
		const size_t index = BUFFERS + channel->next_send;
		struct buffer *buffer = &channel->buffers[index];
		size_t size = sizeof(buffer->header);

		if (channel->owed >= GRANT_MIN) {
			buffer->header = (struct header){ .credits = htonl(channel->owed) };
			channel->owed = 0;
		} else if (channel->credits && channel->queue) {
			size += write_fragment(channel, buffer);
		} else {
			break;
		}
		channel->next_send = (channel->next_send + 1) % BUFFERS;
		channel->sending++;
		if (post(channel, index, size))
			abort_channel(channel, CHANNEL_BROKEN);
	}
	if (channel->state == OPEN && channel->closing && !channel->queue) {
		channel->state = LEAVING;
		dat_ep_disconnect(channel->ep, DAT_CLOSE_GRACEFUL_FLAG);
	}
}

DAT_RETURN channel_send(struct channel *channel, struct bytes message)
{
	if (message.size > CHANNEL_MESSAGE_MAX)
		return FAILURE(DAT_LENGTH_ERROR);
	if (channel->closing || channel->state > OPEN)
		return FAILURE(DAT_INVALID_STATE);

	struct message *copy = message_new(message.size);
	if (!copy)
		return FAILURE(DAT_INSUFFICIENT_RESOURCES);
	if (message.size)
		memcpy(copy->data, message.data, message.size);
	copy->next = NULL;
	*(channel->queue ? &channel->newest->next : &channel->queue) = copy;
	channel->newest = copy;
	channel->queued += message.size;
	channel->awaits_drain = true;
	pump(channel);
	return DAT_SUCCESS;
}

size_t channel_queued(const struct channel *channel)
{
	return channel->queued;
}

void channel_close(struct channel *channel)
{
	channel->closing = true;
	pump(channel);
}

/* ---- Receiving */

/* False if the peer has broken the protocol, or memory is lacking. */
static bool read_buffer(struct channel *channel, const struct buffer *buffer, size_t length)
{
	const size_t message_size = ntohl(buffer->header.message_size);
	const uint32_t credits = ntohl(buffer->header.credits);

	if (length < sizeof(buffer->header) || message_size > CHANNEL_MESSAGE_MAX ||
	    credits > CREDITS - channel->credits)
		return false;
	channel->credits += credits;
	if (credits)
		return true;
	if (!channel->incoming)
		channel->incoming = message_new(message_size);

	struct message *message = channel->incoming;
	const size_t size = length - sizeof(buffer->header);
	if (!message || message->size != message_size || size > message->size - message->done)
		return false;
	memcpy(message->data + message->done, buffer->data, size);
	message->done += size;
	channel->owed++;
	return true;
}

static void take_receive(struct channel *channel, size_t index, size_t length)
{
	if (!read_buffer(channel, &channel->buffers[index], length) ||
	    post(channel, index, BUFFER_SIZE)) {
		abort_channel(channel, CHANNEL_BROKEN);
		return;
	}

	struct message *message = channel->incoming;
	if (!message || message->done < message->size)
		return;
	channel->incoming = NULL;
	if (channel->callbacks->received(channel, channel->source.context,
					 (struct bytes){ message->data, message->size }))
		abort_channel(channel, CHANNEL_ABANDONED);
	free(message);
}

/* After a transfer that failed, the connection's last event follows. */
static void take_completion(struct channel *channel, const DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	const size_t index = (size_t)done->user_cookie.as_64;

	if (done->status || channel->state == ABORTING)
		return;
	if (index < BUFFERS) {
		take_receive(channel, index, done->transfered_length);
	} else {
		channel->sending--;
		channel->undelivered -= !channel->buffers[index].header.credits;
	}
}

/* ---- Connections */

static enum channel_end reason_for(const struct channel *channel, DAT_EVENT_NUMBER number)
{
	if (channel->state == ABORTING)
		return channel->why;
	if (number == DAT_CONNECTION_EVENT_PEER_REJECTED)
		return CHANNEL_REJECTED;
	if (channel->state == CONNECTING)
		return CHANNEL_NO_ANSWER;
	if (number == DAT_CONNECTION_EVENT_DISCONNECTED && !channel->incoming && !channel->queue &&
	    !channel->undelivered)
		return CHANNEL_CLOSED;
	return CHANNEL_BROKEN;
}

static void take_connection_event(struct channel *channel, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	const struct bytes private_data = { data->private_data, (size_t)data->private_data_size };
	const struct channel_callbacks *callbacks = channel->callbacks;

	if (event->event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
		channel->state = OPEN;
		if (callbacks->connected)
			callbacks->connected(channel, channel->source.context, private_data);
		return;
	}

	const enum channel_end why = reason_for(channel, event->event_number);
	channel->state = ENDED;
	callbacks->ended(channel, channel->source.context, why, private_data);
}

static void channel_handle(struct source *source, const DAT_EVENT *event)
{
	struct channel *channel = (struct channel *)source;

	if (event->event_number == DAT_DTO_COMPLETION_EVENT)
		take_completion(channel, &event->event_data.dto_completion_event_data);
	else
		take_connection_event(channel, event);
	if (source->freed)
		return;
	pump(channel);
	if (channel->state == OPEN && channel->awaits_drain && !channel->queue) {
		channel->awaits_drain = false;
		if (channel->callbacks->drained)
			channel->callbacks->drained(channel, source->context);
	}
}

static void channel_release(struct source *source)
{
	struct channel *channel = (struct channel *)source;

	if (channel->ep)
		dat_ep_free(channel->ep);
	if (channel->lmr)
		dat_lmr_free(channel->lmr);
	for (struct message *message = channel->queue, *next; message; message = next) {
		next = message->next;
		free(message);
	}
	free(channel->incoming);
}

static struct channel *channel_new(const struct channel_callbacks *callbacks, void *context)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->source = (struct source){ .handle = channel_handle,
					   .release = channel_release,
					   .context = context };
	channel->callbacks = callbacks;
	return channel;
}

/* Gives the channel an endpoint, with every receive posted. */
static DAT_RETURN equip(struct channel *channel, struct hub *hub)
{
	static const DAT_EP_ATTR attr = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = BUFFER_SIZE,
		.max_recv_dtos = BUFFERS,
		.max_request_dtos = BUFFERS,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.srq_soft_hw = DAT_HW_DEFAULT,
	};
	/* One event for each buffer, and the connection's first and last. */
	DAT_RETURN status = source_open(&channel->source, hub, 2 * BUFFERS + 2,
					DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
	DAT_EVD_HANDLE evd = channel->source.evd;

	if (!status)
		status = dat_lmr_create(
			hub->ia, DAT_MEM_TYPE_VIRTUAL,
			(DAT_REGION_DESCRIPTION){ .for_va = channel->buffers },
			sizeof(channel->buffers), hub->pz,
			DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
			DAT_VA_TYPE_VA, &channel->lmr, &channel->key, NULL, NULL, NULL);
	if (!status)
		status = dat_ep_create(hub->ia, hub->pz, evd, evd, evd, &attr, &channel->ep);
	for (size_t index = 0; index < BUFFERS && !status; index++)
		status = post(channel, index, BUFFER_SIZE);
	return status;
}

static DAT_RETURN hand_out(struct channel *channel, DAT_RETURN status, struct channel **out)
{
	if (status)
		channel_free(channel);
	else
		*out = channel;
	return status;
}

/* A size that DAT cannot express becomes one that it refuses. */
static DAT_COUNT count_of(struct bytes bytes)
{
	return (DAT_COUNT)MIN(bytes.size, INT32_MAX);
}

DAT_RETURN channel_connect(struct hub *hub, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
			   DAT_TIMEOUT timeout, struct bytes private_data,
			   const struct channel_callbacks *callbacks, void *context,
			   struct channel **out)
{
	struct channel *channel = channel_new(callbacks, context);

	if (!channel)
		return FAILURE(DAT_INSUFFICIENT_RESOURCES);
	/* On iWARP the caller must send first, so the other side starts by waiting for a grant. */
	channel->credits = CREDITS;
	channel->owed = CREDITS;

	DAT_RETURN status = equip(channel, hub);
	if (!status)
		status = dat_ep_connect(channel->ep, address, qual, timeout, count_of(private_data),
					(DAT_PVOID)private_data.data, DAT_QOS_BEST_EFFORT,
					DAT_CONNECT_DEFAULT_FLAG);
	return hand_out(channel, status, out);
}

DAT_RETURN channel_accept(struct hub *hub, DAT_CR_HANDLE request, struct bytes private_data,
			  const struct channel_callbacks *callbacks, void *context,
			  struct channel **out)
{
	struct channel *channel = channel_new(callbacks, context);

	if (!channel)
		return FAILURE(DAT_INSUFFICIENT_RESOURCES);

	DAT_RETURN status = equip(channel, hub);
	if (!status)
		status = dat_cr_accept(request, channel->ep, count_of(private_data),
				       (DAT_PVOID)private_data.data);
	return hand_out(channel, status, out);
}

DAT_RETURN channel_reject(DAT_CR_HANDLE request, struct bytes private_data)
{
	return dat_cr_reject(request, count_of(private_data), (DAT_PVOID)private_data.data);
}

void channel_free(struct channel *channel)
{
	source_free(&channel->source);
}
