/* What a program does besides the traffic that is measured: --beside. */
#ifndef DATPERF_BESIDE_H
#define DATPERF_BESIDE_H

#include "tools/datperf/end.h"
#include "tools/datperf/timing.h"

/* The ticks that the poller's dequeues took. */
struct beside_result {
	uint64_t first;
	struct histogram later;
};

/* Makes the process that will be stopped, before this one has threads. It closes `channel`. */
void stopped_fork(const struct options *options, int channel);

void beside_start(const struct end *end, struct beside_result *result);
void beside_stop(void);

#endif
