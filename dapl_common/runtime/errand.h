/*
 * The threads that make a device's blocking calls. An adapter has one, and gets another whenever
 * all of them have been stuck for a while and an errand waits. Under the adapter's lock.
 */
#ifndef DAPL_COMMON_ERRAND_H
#define DAPL_COMMON_ERRAND_H

#include <dapl/device.h>

struct runtime;
struct helper;

/* A zeroed one has no thread, and runs each errand in the call that starts it. */
struct errands {
	struct dapl_errand *first, *last; /* that wait */
	struct helper *helpers;
	unsigned int helper_count;
	bool progressed; /* since the timer was started */
	struct dapl_timer timer;
};

DAT_RETURN errands_start(struct runtime *runtime);
/* Lets go of the adapter's lock until all are done. */
void errands_stop(struct runtime *runtime);

#endif
