/* How long work waits when a program that has been polling turns to computing. */
#ifndef DATPERF_HANDOVER_H
#define DATPERF_HANDOVER_H

#include "tools/datperf/traffic.h"

#define HANDOVER_SENDS 4

/* Posts the receives. */
void handover_init(const struct end *end);
/* The server has no result. */
/* Adds each handover to `count`. */
void handover_run(const struct end *end, const struct round *round, struct result *result,
		  uint64_t *count);

#endif
