/* Tells stderr how far a long test has come, from a thread that sleeps in between. */
#ifndef DATPERF_PROGRESS_H
#define DATPERF_PROGRESS_H

#include "tools/datperf/team.h"

/* Without --progress these do nothing. */
void progress_start(const struct team *team);
void progress_stop(void);

/* A size begins with that round. */
void progress_begin(const struct round *first);

#endif
