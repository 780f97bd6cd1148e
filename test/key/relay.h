/* A thread between the client and the server, which sees all that they send and can change it. */
#ifndef TEST_KEY_RELAY_H
#define TEST_KEY_RELAY_H

#include "test/tcp/stranger.h"

#define RECORDING_MAX (4 * 1024 * 1024)
#define NOWHERE SIZE_MAX

enum way {
	TO_SERVER,
	TO_CLIENT,
	WAYS
};

struct relay {
	struct stranger ends[WAYS]; /* where each way leads */
	pthread_t thread;
	atomic_bool stopping;
	struct {
		uint8_t bytes[RECORDING_MAX]; /* as they were sent */
		atomic_size_t size;
		/* The case sets these. They count from the stream's start. */
		atomic_size_t change_at, hold_from;
		_Atomic uint8_t change; /* the bits to invert */
	} ways[WAYS];
};

/* Has the client connect through a new relay, with SMALL private data. The case accepts. */
struct relay *relay_start(size_t change_at, enum way way);
/* The same with no change, and the two are connected and quiet. */
struct relay *relay_join(void);
/* Closes its sockets. What it has recorded stays until the next start. */
void relay_stop(struct relay *relay);

#endif
