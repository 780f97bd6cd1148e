/* An end's traffic over all its connections, made in steps so that one thread can work two ends. */
#ifndef DATPERF_FLOW_H
#define DATPERF_FLOW_H

#include "tools/datperf/traffic.h"

/* A connection's share of a flow. */
struct strand {
	DAT_EP_HANDLE ep;
	uint64_t sent, received;   /* messages, ever */
	uint64_t receives;	   /* that have completed, notes included */
	uint32_t in_flight, notes; /* requests that have not been reaped */
	/* Messages of this run: that the peer has yet to confirm, that we have, and still to come.
	 */
	uint64_t unconfirmed, untold, expected;
	uint64_t early; /* of the next run, which a peer in duplex has begun before us */
};

struct flow {
	const struct end *end;
	struct options options; /* a copy, to save the loops a load */
	struct strand *strands;
	uint32_t size;
	uint32_t next; /* the strand of the next message */
	/* Over all strands. A run is over when these are 0. */
	uint64_t to_send, unconfirmed, expected, unreaped;
	uint64_t verified;
};

/* Posts the receives. */
void flow_init(struct flow *flow, const struct end *end);
void flow_finish(const struct flow *flow);

/* Messages, ever. Any thread may ask. */
uint64_t flow_sent(const struct flow *flow);

/*
 * Passes `count` messages. Either end is NULL if it is in another process. A latency test adds
 * each round trip to `intervals`, unless that is NULL.
 */
void flows_run(struct flow *client, struct flow *server, uint32_t size, uint64_t count,
	       struct histogram *intervals);

#endif
