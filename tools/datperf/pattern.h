/* The contents of a verified message: every byte depends on its offset and on the message. */
#ifndef DATPERF_PATTERN_H
#define DATPERF_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/*
 * For code that touches memory which the adapter writes with no event. A software adapter's thread
 * is then ordered with ours only by the message's last byte, which ThreadSanitizer cannot see.
 */
#define WATCHED_MEMORY __attribute__((no_sanitize("thread")))

/* The last byte is never 0, and differs between two numbers that are less than 255 apart. */
void pattern_fill(uint8_t *data, size_t size, uint64_t number);

/* The offset of the first byte that pattern_fill would not have written, or `size`. */
size_t pattern_mismatch(const uint8_t *data, size_t size, uint64_t number);

#endif
