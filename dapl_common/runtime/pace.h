/*
 * Polling a lane that has several transports. A look at sockets takes longer than a whole transfer
 * in shared memory. So the second of two transports, if it polls slowly, *rests* while it has had
 * no work for a millisecond and the first has had some. It is then looked at every LOOK_INTERVAL.
 *
 * Under the lane's lock.
 */
#ifndef DAPL_COMMON_PACE_H
#define DAPL_COMMON_PACE_H

#include <dapl/provider.h>

struct lane;

struct pace {
	uint32_t free_polls; /* that are left before anything but the first transport matters */
	bool (*poll_quick)(struct dapl_lane *view, struct dapl_evd *evd);

	bool resting;
	bool skipped;	   /* by the last poll, which had an event to return */
	bool quick_worked; /* since the clock was read */
	uint32_t stride;   /* at most so many polls share a reading of the clock */
	uint32_t polls;	   /* that have, or will once `free_polls` is used up */
	uint64_t read_at, looked_at;
	uint64_t quick_busy_at, slow_busy_at;
};

/* Sets the `poll` of a lane whose transports are open. */
void pace_start(struct lane *lane);

/* Polls have turned out to be far apart, so the next one reads the clock. */
static inline void pace_slacken(struct pace *pace)
{
	pace->free_polls = 0;
	pace->polls = 0;
	pace->stride = 1;
}

#endif
