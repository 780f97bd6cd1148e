#include "providers/ucm/table.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_BUCKETS 64

/* An active exchange's id is also its port, which is all that Debian's refusals name it by. */
#define ID_MAX 0xffffffU

static struct exchange **id_bucket(const struct protocol *protocol, uint32_t id)
{
	return &protocol->buckets[id & (protocol->bucket_count - 1)];
}

static struct exchange **peer_bucket(const struct protocol *protocol, const struct cm_side *peer)
{
	uint64_t hash;

	memcpy(&hash, peer->address.gid + CM_GID_SIZE - sizeof(hash), sizeof(hash));
	hash = (hash ^ hash >> 32 ^ peer->incarnation) + ((uint64_t)peer->cm_qpn << 24) +
	       peer->port;
	hash *= UINT64_C(0x9e3779b97f4a7c15);
	return &protocol->buckets[protocol->bucket_count +
				  (hash >> 32 & (protocol->bucket_count - 1))];
}

static void link_in(struct exchange *exchange)
{
	struct exchange **bucket = id_bucket(exchange->protocol, exchange->self.id);

	exchange->next_by_id = *bucket;
	*bucket = exchange;
	if (exchange->passive) {
		bucket = peer_bucket(exchange->protocol, &exchange->peer);
		exchange->next_by_peer = *bucket;
		*bucket = exchange;
	}
}

static void each_in(struct exchange **buckets, uint32_t count,
		    void (*visit)(struct exchange *exchange))
{
	for (uint32_t i = 0; i < count; i++) {
		for (struct exchange *exchange = buckets[i], *next; exchange; exchange = next) {
			next = exchange->next_by_id;
			visit(exchange);
		}
	}
}

void table_each(struct protocol *protocol, void (*visit)(struct exchange *exchange))
{
	each_in(protocol->buckets, protocol->bucket_count, visit);
}

static bool resize(struct protocol *protocol, uint32_t count)
{
	struct exchange **old = protocol->buckets;
	const uint32_t old_count = protocol->bucket_count;
	struct exchange **buckets = calloc(2 * (size_t)count, sizeof(void *));

	if (!buckets)
		return false;
	protocol->buckets = buckets;
	protocol->bucket_count = count;
	each_in(old, old_count, link_in);
	free(old);
	return true;
}

bool table_init(struct protocol *protocol)
{
	return resize(protocol, FIRST_BUCKETS);
}

struct exchange *table_add(struct protocol *protocol, const struct cm_side *requester)
{
	struct exchange *exchange = protocol->count < ID_MAX ? calloc(1, sizeof(*exchange)) : NULL;

	if (!exchange)
		return NULL;
	/* A table that cannot grow only gets slower. */
	if (++protocol->count > protocol->bucket_count)
		resize(protocol, 2 * protocol->bucket_count);
	do
		protocol->last_id = protocol->last_id % ID_MAX + 1;
	while (table_by_id(protocol, protocol->last_id));
	exchange->protocol = protocol;
	exchange->self = protocol->self;
	exchange->self.id = protocol->last_id;
	exchange->passive = requester;
	if (requester)
		exchange->peer = *requester;
	list_init(&exchange->lingering_node);
	link_in(exchange);
	return exchange;
}

void table_remove(struct exchange *exchange)
{
	struct protocol *protocol = exchange->protocol;
	struct exchange **place = id_bucket(protocol, exchange->self.id);

	while (*place != exchange)
		place = &(*place)->next_by_id;
	*place = exchange->next_by_id;
	if (exchange->passive) {
		place = peer_bucket(protocol, &exchange->peer);
		while (*place != exchange)
			place = &(*place)->next_by_peer;
		*place = exchange->next_by_peer;
	}
	protocol->count--;
	free(exchange);
}

struct exchange *table_by_id(const struct protocol *protocol, uint32_t id)
{
	struct exchange *exchange = *id_bucket(protocol, id);

	while (exchange && exchange->self.id != id)
		exchange = exchange->next_by_id;
	return exchange;
}

/* Debian's peers have no incarnation and reuse ids and ports at once, but not with the same QP. */
static bool same_requester(const struct cm_side *a, const struct cm_side *b)
{
	return a->id == b->id && a->port == b->port && a->cm_qpn == b->cm_qpn &&
	       a->incarnation == b->incarnation && a->address.qpn == b->address.qpn &&
	       a->address.lid == b->address.lid &&
	       !memcmp(a->address.gid, b->address.gid, CM_GID_SIZE);
}

struct exchange *table_by_requester(const struct protocol *protocol,
				    const struct cm_side *requester)
{
	struct exchange *exchange = *peer_bucket(protocol, requester);

	while (exchange && !same_requester(&exchange->peer, requester))
		exchange = exchange->next_by_peer;
	return exchange;
}
