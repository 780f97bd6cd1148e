/* The timed loops. Both ends run the same rounds, and the client keeps the time. */
#ifndef DATPERF_TRAFFIC_H
#define DATPERF_TRAFFIC_H

#include <stdint.h>

#include "tools/datperf/end.h"
#include "tools/datperf/timing.h"

struct round {
	uint32_t size;
	uint64_t untimed, timed; /* messages; a latency test needs an untimed one */
};

/* For a count that has one writer, and that the thread which shows progress reads. */
static inline void count_up(uint64_t *count)
{
	__atomic_store_n(count, *count + 1, __ATOMIC_RELAXED);
}

/* What the rounds of one size add up to. */
struct result {
	uint32_t size;
	uint64_t iterations, ticks, verified;
	uint64_t connect_ticks; /* the part of a churn's ticks */
	struct usage client, server;
	struct histogram intervals; /* of a latency test */
};

struct traffic {
	struct end *end;
	struct options options; /* a copy, to save the loops a load */
	uint32_t size;
	uint64_t message;	    /* counts iterations, alike on both ends */
	uint64_t posted, completed; /* requests; each one's cookie is its number */
	uint32_t suppressed;	    /* requests since the last that asked for a completion */
	bool receives_data;	    /* if not, it receives notes */
	uint64_t verified;	    /* in this round */
};

/* Posts the receives, if the end is connected. */
void traffic_init(struct traffic *traffic, struct end *end);

/* Both ends must have prepared a round before the client runs it. */
void traffic_prepare(struct traffic *traffic, const struct round *round);

/* Adds to the result's ticks and intervals. The server has no result. */
void traffic_run(struct traffic *traffic, const struct round *round, struct result *result);

#endif
