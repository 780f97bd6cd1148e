/*
 * libquirks.so stands between a provider and libibverbs. The device is the real one, seen through
 * a driver that has some habits of those for real cards.
 */
#ifndef TEST_VERBS_QUIRKS_H
#define TEST_VERBS_QUIRKS_H

#include <stdatomic.h>

struct quirks {
	/* Set by a case. */
	atomic_uint vendor;
	atomic_int failing_polls; /* this many of those that find entries lose them, and fail */

	atomic_int resizes;
	atomic_int empty_posts, empty_writes;
	atomic_int stale_lists; /* empty ones whose first entry is missing or not zero */
	atomic_int writes_to_key_0;
};

extern struct quirks quirks;

#endif
