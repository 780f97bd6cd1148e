/* What drivers do differently. drivers.c says which does what; nothing else names one. */
#ifndef PROVIDERS_OPENIB_COMMON_DRIVERS_H
#define PROVIDERS_OPENIB_COMMON_DRIVERS_H

#include <stdint.h>

/* What follows from each. A driver that has none is taken to follow the verbs specification. */
enum quirk {
	/* No post is a cancellation point, so none holds off cancellation. */
	POSTS_IN_USER_SPACE = 1 << 0,
	/* An EVD gets more CQs instead, and an SRQ cannot grow. */
	RESIZE_IS_UNSAFE = 1 << 1,
	/* Every request is signalled to the device. */
	LOSES_UNSIGNALLED = 1 << 2,
	/* Closing an endpoint that has an SRQ takes what the CQ has, and waits for no more. */
	NO_LAST_RECEIVE_EVENT = 1 << 3,
	/* An SRQ's error is only logged. */
	EMPTY_SRQ_IS_ERROR = 1 << 4,
	/* There are no datagram endpoints, and no ucm. */
	NO_DATAGRAMS = 1 << 5,
	/* A fenced request waits here for the reads before it. There are no windows. */
	UNRELIABLE_FENCE = 1 << 6,
	/* An empty transfer has one segment of no length. */
	NEEDS_A_SEGMENT = 1 << 7,
	/* Any receive wakes a waiter. */
	NO_SOLICITED_EVENTS = 1 << 8,
	/* NUDAPL_HEARS_OF_FAILURE is FALSE. */
	CLOSES_ON_FAILURE = 1 << 9,
	/* NUDAPL_WINDOW_BOUNDS is FALSE. */
	UNBOUNDED_WINDOWS = 1 << 10,
	/* DAPL_ACK_RETRY is at most 6. */
	SEVEN_RETRIES_NEVER_END = 1 << 11,
};

struct driver {
	const char *name;
	uint32_t vendor; /* as ibv_query_device gives it */
	uint32_t quirks;
};

/* Never NULL. */
const struct driver *driver_of(uint32_t vendor);

#endif
