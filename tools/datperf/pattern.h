/* The contents of a verified message: every byte depends on its offset and on the message. */
#ifndef DATPERF_PATTERN_H
#define DATPERF_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * For code that touches the target of a write or read. A software adapter's thread is ordered with
 * ours only by a message's last byte or by the side channel, which ThreadSanitizer cannot see.
 */
#define WATCHED_MEMORY __attribute__((no_sanitize_thread))

static inline WATCHED_MEMORY uint8_t peek(const uint8_t *byte)
{
	/* Acquire: the adapter stores a message's last byte after the others. */
	return __atomic_load_n(byte, __ATOMIC_ACQUIRE);
}

static inline WATCHED_MEMORY void clear(uint8_t *byte)
{
	*byte = 0;
}

/* The two directions differ, so that an echo of our own message does not pass. */
static inline uint64_t pattern_number(uint64_t message, bool from_server)
{
	return 2 * message + from_server;
}

/* The last byte is never 0, and differs between two numbers that are less than 255 apart. */
void pattern_fill(uint8_t *data, size_t size, uint64_t number);

/* The offset of the first byte that pattern_fill would not have written, or `size`. */
size_t pattern_mismatch(const uint8_t *data, size_t size, uint64_t number);

#endif
