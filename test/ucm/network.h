/* Ranks that run ucm's protocol and codec over an unreliable network, in virtual time. */
#ifndef TEST_UCM_NETWORK_H
#define TEST_UCM_NETWORK_H

#include "providers/ucm/protocol.h"

#define SECONDS(count) DAPL_MILLISECONDS(1000 * (uint64_t)(count))

struct weather {
	uint32_t drop, duplicate, delay; /* percent of the messages */
	uint32_t delay_max_ms;
	uint64_t drop_these, duplicate_these; /* bit n stands for the nth message sent */
};

struct rank {
	struct protocol protocol;
	struct network *network;
	struct dapl_timer *timers;
	struct dapl_timer alarm; /* in the network's heap, for the first of those */
	uint64_t busy_until;	 /* when its receive queue will be empty */
};

struct network {
	struct rank *ranks;
	uint32_t rank_count, queue_size;
	struct weather weather;
	struct protocol_ops ops;
	struct dapl_timer *alarms;
	uint64_t now, random;
	uint64_t sent, overflowed, requests, waits_to_debian;
};

/* `consumer` has all but `send` and `schedule`. The first `debians` ranks have no incarnation. */
void network_init(struct network *network, const struct protocol_ops *consumer, uint32_t ranks,
		  uint32_t debians, uint64_t seed);
void network_destroy(struct network *network);

/* The rank forgets everything, and comes back with the same CM QP and a new incarnation. */
void network_restart(struct rank *rank, bool same_ids);

/* A number below `bound` from the seeded sequence. */
uint32_t network_draw(struct network *network, uint32_t bound);

/* Starts the timer anew, or stops it if the delay is DAPL_NEVER. */
void network_after(struct rank *rank, struct dapl_timer *timer, uint64_t delay);

/* Runs until that time, or with DAPL_NEVER until nothing is left to happen. */
void network_run(struct network *network, uint64_t until);

/* The rank as one knows it who has only its address. */
struct cm_side network_address(uint32_t rank);

static inline struct rank *rank_of(const struct exchange *exchange)
{
	return container_of(exchange->protocol, struct rank, protocol);
}

#endif
