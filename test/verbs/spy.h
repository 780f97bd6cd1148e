/*
 * libspy.so stands between a provider and librdmacm, linked or preloaded. It aborts if an event is
 * acknowledged twice, or is still held when its channel is destroyed. It can also make calls fail.
 */
#ifndef TEST_VERBS_SPY_H
#define TEST_VERBS_SPY_H

#include <rdma/rdma_cma.h>
#include <stdatomic.h>

/* One of the two resolutions that precede a connect. */
struct spy_resolution {
	atomic_int calls, timeout_ms;
	atomic_int timeouts; /* set by a case: this many calls are answered with ETIMEDOUT */
};

struct spy {
	atomic_int events, acks;
	atomic_int read_error; /* set by a case: every other read fails with this errno */
	atomic_int failed_reads;
	struct spy_resolution address, route;
	atomic_int route_tos; /* what the id had when its route was resolved, or -1 */
	/* The latest id given to each call. */
	_Atomic(struct rdma_cm_id *) listening, connecting, accepting;
};

extern struct spy spy;

/* Queues an event for the id, which must live until it has been read. One at a time. */
void spy_inject(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status);

#endif
