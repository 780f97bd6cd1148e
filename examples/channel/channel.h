/*
 * Message channels for an event loop: reliable, ordered, and of any size up to a limit.
 *
 * A hub is one open adapter. Watch hub_fd() for input, level-triggered, and call hub_dispatch()
 * when it is readable. All callbacks come from there. They may call anything here but hub_dispatch
 * and hub_close, and so may free any channel or listener, their own too. One thread at a time uses
 * a hub and what belongs to it.
 */
#ifndef CHANNEL_H
#define CHANNEL_H

#include <stddef.h>

#include <dat2/udat.h>

#define CHANNEL_MESSAGE_MAX ((size_t)64 << 20)

struct hub;
struct listener;
struct channel;

/* Bytes that a callback is given last until it returns. */
struct bytes {
	const void *data;
	size_t size;
};

enum channel_end {
	CHANNEL_CLOSED,	   /* by either side, with no message here half received or unsent */
	CHANNEL_REJECTED,  /* by the listener's callback */
	CHANNEL_NO_ANSWER, /* nobody listens, the address cannot be reached, or time ran out */
	CHANNEL_ABANDONED, /* our `received` returned an error */
	CHANNEL_BROKEN,
};

struct channel_callbacks {
	/* Optional. The caller gets the accept's private data. */
	void (*connected)(struct channel *channel, void *context, struct bytes private_data);
	/* Anything but 0 ends this channel, and no other. */
	int (*received)(struct channel *channel, void *context, struct bytes message);
	/* Optional. Nothing is queued any more: the time to send more. */
	void (*drained)(struct channel *channel, void *context);
	/* The last callback, with a reject's private data. The channel is still to be freed. */
	void (*ended)(struct channel *channel, void *context, enum channel_end why,
		      struct bytes private_data);
};

DAT_RETURN hub_open(const char *adapter, struct hub **out);
/* Frees its channels and listeners too, without callbacks. */
void hub_close(struct hub *hub);
int hub_fd(const struct hub *hub);
DAT_IA_ADDRESS_PTR hub_address(const struct hub *hub);
/* Never blocks. It does a bounded amount of work, and the descriptor stays readable for more. */
void hub_dispatch(struct hub *hub);

/*
 * Answer a request, during the callback or later, with channel_accept or channel_reject; it stays
 * unanswered if they fail. Some adapters pad private data with zeros.
 */
typedef void request_callback(void *context, DAT_CR_HANDLE request, struct bytes private_data);

/* If *qual is 0, this picks a free qualifier and stores it there. */
DAT_RETURN listener_open(struct hub *hub, DAT_CONN_QUAL *qual, request_callback *requested,
			 void *context, struct listener **out);
void listener_free(struct listener *listener);

/* `callbacks` must outlive the channel. The timeout is in microseconds. */
DAT_RETURN channel_connect(struct hub *hub, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
			   DAT_TIMEOUT timeout, struct bytes private_data,
			   const struct channel_callbacks *callbacks, void *context,
			   struct channel **out);
DAT_RETURN channel_accept(struct hub *hub, DAT_CR_HANDLE request, struct bytes private_data,
			  const struct channel_callbacks *callbacks, void *context,
			  struct channel **out);
DAT_RETURN channel_reject(DAT_CR_HANDLE request, struct bytes private_data);

/*
 * Copies the message, and sends it when the channel is connected and the peer has room. Only memory
 * bounds the queue: see channel_queued and `drained`. It gives DAT_LENGTH_ERROR above
 * CHANNEL_MESSAGE_MAX, and DAT_INVALID_STATE once the channel is closing.
 */
DAT_RETURN channel_send(struct channel *channel, struct bytes message);
/* The bytes that wait for a buffer. */
size_t channel_queued(const struct channel *channel);

/* Delivers what is queued, and then disconnects; `ended` follows. */
void channel_close(struct channel *channel);
/* Disconnects at once, and drops what is queued. No callback follows. */
void channel_free(struct channel *channel);

#endif
