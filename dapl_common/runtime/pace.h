/*
 * Polling a lane that has several transports. A look at sockets takes longer than a whole transfer
 * in shared memory. So a last transport that polls slowly *rests* while it has had no work for a
 * millisecond and another has had some: it is then looked at only every LOOK_INTERVAL.
 *
 * Under the lane's lock.
 */
#ifndef DAPL_COMMON_PACE_H
#define DAPL_COMMON_PACE_H

#include <stdbool.h>
#include <stdint.h>

struct lane;

struct pace {
	uint32_t countdown; /* polls until the clock is read */
	bool resting;
	bool skipped;		      /* by the last poll, which had an event to return */
	bool quick_found, slow_found; /* work, since the clock was read */
	uint32_t stride;	      /* what `countdown` started from */
	uint64_t read_at, looked_at;
	uint64_t quick_busy_at, slow_busy_at;
};

/* Sets the `poll` of a lane whose transports are open. */
void pace_start(struct lane *lane);

#endif
