/* Connections that come and go, one after another, and carry one message each way. */
#ifndef DATPERF_CHURN_H
#define DATPERF_CHURN_H

#include "tools/datperf/traffic.h"

struct churn {
	struct end *end;
	struct service service;
	uint64_t cycles; /* ever, alike on both ends */
};

/* Both ends call this together, once they are connected. */
void churn_init(struct churn *churn, struct end *end);
void churn_finish(const struct churn *churn);

/* Adds to the result, which the server lacks. Returns how many messages it has verified. */
uint64_t churn_run(struct churn *churn, const struct round *round, struct result *result);

#endif
