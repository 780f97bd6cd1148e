/*
 * Moving bytes into and out of a consumer's memory. Programs spin on the end of a buffer and then
 * overwrite it, so the last 8 bytes of a transfer are stored last and only once: together where the
 * processor can do that, and otherwise in ascending order.
 */
#ifndef DAPL_KIT_PLACE_H
#define DAPL_KIT_PLACE_H

#include <string.h>
#include <sys/uio.h>

#include <dapl/kit/access.h>
#include <dapl/kit/compiler.h>
#include <dapl/provider.h>

#define LAST_WORD 8U

/* A store that stays within an aligned block of this size is seen whole. */
#if defined(__x86_64__)
#define STORE_BLOCK 64U
#else
#define STORE_BLOCK 8U
#endif

/*
 * A transfer of this size is worth a system call to see that its memory can be touched, before the
 * library copies any of it.
 */
#define PROBED_SIZE (32U * 1024)
#define SMALLEST_PAGE 4096U

/* No software provider takes more segments in one post. */
#define SEGMENTS_MAX 16

/* A list of segments, seen as one run of bytes. */
struct span {
	const struct dapl_segment *segments;
	size_t count;
};

static inline struct span span_of(const struct dapl_work *work)
{
	return (struct span){ work->segments, work->segment_count };
}

static inline uint8_t *segment_bytes(const struct dapl_segment *segment)
{
	return (uint8_t *)(uintptr_t)segment->address;
}

/* memcpy, without the call for the sizes where it would cost more than the copy. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t length)
{
	if (length >= 8 && length <= 16) {
		memcpy(to, from, 8);
		memcpy((uint8_t *)to + length - 8, (const uint8_t *)from + length - 8, 8);
	} else if (length) {
		memcpy(to, from, length);
	}
}

/* For 8 to 32 bytes. */
static ALWAYS_INLINE void copy_words(uint8_t *to, const uint8_t *from, size_t length)
{
	if (likely(length <= 16)) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else {
		memcpy(to, from, 16);
		memcpy(to + length - 16, from + length - 16, 16);
	}
}

static inline bool word_lands_whole(uintptr_t address)
{
	return address % STORE_BLOCK <= STORE_BLOCK - LAST_WORD;
}

/* The width of the first store for up to 8 bytes that one store cannot place. */
size_t first_store_width(uintptr_t address, size_t length);
void place_in_parts(uint8_t *to, const uint8_t *from, size_t length);

/* Copies the end of a transfer. */
static ALWAYS_INLINE void place_last(uint8_t *to, const uint8_t *from, size_t length)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_word;
	uint64_t word;

	if (length < LAST_WORD) {
		place_in_parts(to, from, length);
		return;
	}
	length -= LAST_WORD;
	if (length)
		copy_bytes(to, from, length);
	if (unlikely(!word_lands_whole((uintptr_t)to + length))) {
		place_in_parts(to + length, from + length, LAST_WORD);
		return;
	}
	memcpy(&word, from + length, sizeof(word));
	/* Pairs with the consumer's read of this word. */
	release_fence();
	*(volatile unaligned_word *)(to + length) = word;
}

/* Copies a part of a transfer, which may be its last. */
static inline void place(uint8_t *to, const uint8_t *from, size_t length, bool last)
{
	if (last)
		place_last(to, from, length);
	else
		memcpy(to, from, length);
}

void span_read_general(struct span span, size_t offset, void *to, size_t length);
void span_write_general(struct span span, size_t offset, const void *from, size_t length,
			bool last);

/* In all of these, the range lies inside the span. */
static ALWAYS_INLINE void span_read(struct span span, size_t offset, void *to, size_t length)
{
	if (likely(span.count == 1))
		copy_bytes(to, segment_bytes(span.segments) + offset, length);
	else
		span_read_general(span, offset, to, length);
}

/* `last` says that the range ends the transfer. It then holds the whole last word. */
static ALWAYS_INLINE void span_write(struct span span, size_t offset, const void *from,
				     size_t length, bool last)
{
	if (likely(span.count == 1 && last))
		place_last(segment_bytes(span.segments) + offset, from, length);
	else
		span_write_general(span, offset, from, length, last);
}

/* Describes a range in `vector`, which has room for the span's count. Returns how many it used. */
size_t span_vector(struct span span, size_t offset, size_t length, struct iovec *vector);

/* Whether the range can be touched without a signal. It makes a system call for each page. */
bool span_allows(struct span span, size_t offset, size_t length, enum access access);

/* The same for the last word of a transfer whose other bytes the kernel has just copied. */
bool span_allows_last_word(struct span span, size_t length, enum access access);

/* The next piece of a transfer that has `left` bytes to go: it never splits the last word. */
static inline uint32_t piece_length(uint32_t left, uint32_t limit)
{
	if (left <= limit)
		return left;
	return left - limit < LAST_WORD ? limit - LAST_WORD : limit;
}

#endif
