/* A process's part of a test: its ends, the threads that work them, and the loops that they run. */
#ifndef DATPERF_TEAM_H
#define DATPERF_TEAM_H

#include <pthread.h>

#include "tools/datperf/churn.h"
#include "tools/datperf/traffic.h"

struct team {
	const struct options *options;
	struct end first; /* which has opened the adapter */
	struct traffic traffic;
	struct churn churn;
	uint64_t handovers;

	/* With flows. The first member is the main thread. */
	struct member *members;
	uint32_t size;
	pthread_barrier_t barrier;
	struct round round; /* with size 0 to end the threads */
};

void team_open(struct team *team, const struct options *options, bool server);
/* Connects, together with the peer. */
void team_start(struct team *team);
void team_close(struct team *team);

/* Both ends must have prepared a round before the client runs it. */
void team_prepare(struct team *team, const struct round *round);
/* Adds to the result, which the server lacks. Returns how many messages it has verified. */
uint64_t team_run(struct team *team, const struct round *round, struct result *result);

/* How many messages the client has begun, ever. Any thread may ask. */
uint64_t team_messages(const struct team *team);

#endif
