/*
 * The steps of TLS's handshake. One can take milliseconds, and reads the key
 * file, so they run one at a time on a thread that holds no lock. All this is under the adapter's
 * lock.
 */
#ifndef PROVIDERS_TCP_EXCHANGE_H
#define PROVIDERS_TCP_EXCHANGE_H

#include <dapl/kit/list.h>

#include "providers/tcp/stream.h"

/* A zeroed one is stopped. Its owner leaves the stream alone until `done` is called. */
struct exchange {
	struct exchanges *all; /* while it is under way */
	struct stream stream;
	void (*done)(struct exchange *exchange, enum tls_status status);
	struct list node;
};

struct exchanges {
	struct dapl_ia *ia;
	/* A peer waits for an answer, so those mostly go before the start of a handshake. */
	struct list answers, beginnings;
	struct dapl_errand errand;
	unsigned int turns;
	bool is_busy;
	struct exchange *running; /* NULL if its owner has left */
	struct stream stream;
	enum tls_status status;
};

void exchanges_init(struct exchanges *all, struct dapl_ia *ia);

/* Runs stream_shake. */
void exchange_start(struct exchanges *all, struct exchange *exchange, bool is_answer);
/* Returns true if the stream is still in use. It is then taken over, and closed later. */
bool exchange_stop(struct exchange *exchange);

#endif
