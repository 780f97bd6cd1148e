/*
 * The side channel between the two ends, and failure. A thread of its own reads the channel and
 * ends the process when the peer fails, dies or stalls, so no other code needs a deadline.
 */
#ifndef DATPERF_CHANNEL_H
#define DATPERF_CHANNEL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGE_WORDS 16
#define MESSAGE_BYTES 256

enum message_type {
	MESSAGE_OPTIONS,   /* client: the options; bytes: its adapter's name */
	MESSAGE_LISTENING, /* server: qualifier, address family; bytes: the adapter's address */
	MESSAGE_CONNECTED, /* both: the memory's address and key, growth of resident memory */
	MESSAGE_ROUND,	   /* client: size, untimed and timed messages; size 0 ends the test */
	MESSAGE_READY,	   /* server: the round can start */
	MESSAGE_DONE,	  /* server: messages verified; its struct usage, or zeros if it is older */
	MESSAGE_PROGRESS, /* both: this end has moved since the last tick */
	MESSAGE_FAILED,	  /* both; bytes: the cause */
	MESSAGE_BYE,	  /* both: nothing follows */
	MESSAGE_SHAPE,	  /* client: more options */
};

struct message {
	uint64_t words[MESSAGE_WORDS];
	char bytes[MESSAGE_BYTES]; /* on receipt the last one is 0 */
};

/* Each returns a connected socket. */
int channel_accept(const char *address, uint32_t port);
int channel_dial(const char *host, uint32_t port, uint32_t timeout_s);

/*
 * A client speaks the protocol's first version, which every server knows, unless it has called this
 * before it starts. An older server then refuses it, and the failure names the `feature`.
 */
void channel_require(const char *feature);

/* Takes over `fd`. With `shared_stderr` the peer's failure is not printed a second time. */
void channel_start(int fd, const char *peer, bool shared_stderr, uint32_t timeout_s);
/* Keeps only the timeout, for a test that has no peer. */
void channel_start_alone(uint32_t timeout_s);
void channel_set_timeout(uint32_t timeout_s);
/* Returns once the peer has finished too. */
void channel_finish(void);

void channel_send(enum message_type type, const struct message *message);
struct message channel_receive(enum message_type type);

/* Prints the cause, tells the peer and exits with status 1. */
_Noreturn void fail(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

extern atomic_bool channel_moved;

/* Puts off the timeout. Threads share the flag, so it is seldom written. */
static inline void note_progress(void)
{
	if (!atomic_load_explicit(&channel_moved, memory_order_relaxed))
		atomic_store_explicit(&channel_moved, true, memory_order_relaxed);
}

#endif
