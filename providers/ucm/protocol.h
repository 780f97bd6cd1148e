/*
 * ucm's protocol, with no I/O and no clock: messages and expiries come in by calls, and everything
 * else goes out through `protocol_ops`. The provider and the simulation run this same code.
 *
 * Whoever waits for an answer sends again, with back-off and jitter: the active side its request,
 * the passive side its reply, and either its disconnect. The rest is sent only in answer.
 */
#ifndef PROVIDERS_UCM_PROTOCOL_H
#define PROVIDERS_UCM_PROTOCOL_H

#include <dapl/kit/list.h>

#include "providers/openib_direct/message.h"

/* Finished exchanges that are remembered. Beyond that, the oldest is forgotten early. */
#define LINGERING_MAX 16384

enum exchange_state {
	EXCHANGE_REQUESTING,
	EXCHANGE_PREPARING, /* the reply has come, and its data is kept */
	EXCHANGE_OFFERED,
	EXCHANGE_REPLYING,
	EXCHANGE_CONNECTED,
	EXCHANGE_DISCONNECTING,
	EXCHANGE_FINISHED,
};

/* One side of one connection. It has an owner until protocol_release(), and may live on after. */
struct exchange {
	struct protocol *protocol;
	void *owner;
	struct dapl_timer timer; /* the caller's to use for `schedule` */
	struct exchange *next_by_id, *next_by_peer;
	struct list lingering_node;
	struct cm_side self, peer;
	enum exchange_state state;
	enum cm_op last_word; /* a finished one's answer to a repeated message, or 0 */
	bool passive;
	bool heard; /* the peer has the request */
	bool broken;
	uint8_t tries; /* since the peer was last heard */
	uint8_t size;
	uint8_t data[CM_DATA_MAX];
};

struct protocol_ops {
	void (*send)(struct protocol *protocol, const struct cm_side *to,
		     const struct cm_message *message);
	/* Asks for protocol_expired() after that many nanoseconds; DAPL_NEVER cancels. */
	void (*schedule)(struct exchange *exchange, uint64_t delay);
	/* Offers a request. Returns its owner, or NULL to refuse it. */
	void *(*requested)(struct exchange *exchange, const struct cm_message *request);
	/* The reply has come. The owner calls protocol_prepared(), at once or later. */
	void (*prepare)(struct exchange *exchange);
	/* ESTABLISHED at most once, then one other at most. It may release the exchange. */
	void (*report)(struct exchange *exchange, enum dapl_report report,
		       const struct dapl_private_data *data);
	/* A request has gone unanswered again and again. It must not release the exchange. */
	void (*doubt)(struct exchange *exchange);
};

struct protocol_timing {
	uint64_t request, reply, disconnect; /* before the first repeat */
	uint64_t linger;
	uint8_t retries, disconnect_retries;
};

struct protocol {
	const struct protocol_ops *ops;
	struct protocol_timing timing;
	struct cm_side self;
	uint64_t random;
	uint32_t last_id;
	struct exchange **buckets; /* those by id, and then as many by peer */
	uint32_t bucket_count, count;
	struct list lingering;
	uint32_t lingering_count, disconnecting_count;
};

/* `self` has our CM QP and incarnation, which also seeds the jitter and the ids. */
bool protocol_init(struct protocol *protocol, const struct protocol_ops *ops,
		   const struct protocol_timing *timing, const struct cm_side *self);
void protocol_destroy(struct protocol *protocol);

void protocol_receive(struct protocol *protocol, const struct cm_message *message);
void protocol_expired(struct exchange *exchange);
/* Repeats every unanswered disconnect now. */
void protocol_hurry(struct protocol *protocol);

/* `self` describes the endpoint, and `peer` the CM QP and port to call. NULL without memory. */
struct exchange *protocol_connect(struct protocol *protocol, void *owner,
				  const struct cm_side *self, const struct cm_side *peer,
				  struct dapl_private_data data);
/* `outcome` is DAPL_ESTABLISHED if the owner can go on, and otherwise what to report. */
void protocol_prepared(struct exchange *exchange, enum dapl_report outcome);
/* Takes the endpoint's part of `self`. False if the request has been withdrawn. */
bool protocol_prepare_accept(struct exchange *exchange, const struct cm_side *self);
void protocol_accept(struct exchange *exchange, struct dapl_private_data data);
/* Rejects with the consumer's data, and releases. */
void protocol_reject(struct exchange *exchange, struct dapl_private_data data);
/* Ends in a report of DAPL_CLOSED, unless the end has been reported already. */
void protocol_disconnect(struct exchange *exchange);
/* The owner is done, in any state. The peer is told as that state calls for. */
void protocol_release(struct exchange *exchange, bool broken);
/* The same for an established exchange that only resolved an address, and has nothing to end. */
void protocol_release_quietly(struct exchange *exchange);

#endif
