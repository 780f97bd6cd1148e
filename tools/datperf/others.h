/* --others: idle connections on an end's EVDs, to a second open adapter of its own process. */
#ifndef DATPERF_OTHERS_H
#define DATPERF_OTHERS_H

#include "tools/datperf/end.h"

void others_start(const struct end *end);
void others_stop(void);

#endif
