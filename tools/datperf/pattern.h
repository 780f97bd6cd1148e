/* The contents of a verified message: every byte depends on its offset and on the message. */
#ifndef DATPERF_PATTERN_H
#define DATPERF_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/*
 * For code that touches the target of a write or read. A software adapter's thread is ordered with
 * ours only by a message's last byte or by the side channel, which ThreadSanitizer cannot see.
 */
#define WATCHED_MEMORY __attribute__((no_sanitize_thread))

/* The last byte is never 0, and differs between two numbers that are less than 255 apart. */
void pattern_fill(uint8_t *data, size_t size, uint64_t number);

/* The offset of the first byte that pattern_fill would not have written, or `size`. */
size_t pattern_mismatch(const uint8_t *data, size_t size, uint64_t number);

#endif
