/* A socket's sending side: how much of the stream the kernel has, and how much the peer's host. */
#ifndef PROVIDERS_TCP_OUTLET_H
#define PROVIDERS_TCP_OUTLET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* The end of a frame, or of some records of TLS, that the socket had no room for. */
struct spill {
	size_t start, end;
	uint8_t bytes[];
};

struct outlet {
	uint64_t handed;   /* bytes that the kernel has taken */
	uint64_t promised; /* of those, up to the end of the last request that has completed */
	struct spill *spill;
	bool finished; /* the kernel has a FIN too */
	bool multipath;
	bool under_valgrind;
};

/* Limits how much the socket holds that TCP has not yet sent, or lets it fill. */
void outlet_limit(const struct outlet *outlet, int fd, bool limited);

/* Returns how much the kernel took, or a negated errno. It is no cancellation point. */
ssize_t outlet_send(struct outlet *outlet, int fd, const struct iovec *parts, size_t count);

/* Copies bytes into the spill. These two return 0 or an errno. */
int outlet_spill(struct outlet *outlet, const struct iovec *parts, size_t count);
int outlet_flush(struct outlet *outlet, int fd);

void outlet_finish(struct outlet *outlet, int fd);

/* The bytes of completed requests that the peer's host has not acknowledged. */
uint64_t outlet_owed(const struct outlet *outlet, int fd);

#endif
