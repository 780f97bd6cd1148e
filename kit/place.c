#include <dapl/kit/place.h>

#include <sys/param.h>

typedef uint32_t __attribute__((aligned(1), may_alias)) unaligned_32;
typedef uint16_t __attribute__((aligned(1), may_alias)) unaligned_16;

/* Either way, a naturally aligned word at the end is never split. */
size_t first_store_width(uintptr_t address, size_t length)
{
	const size_t run = MIN(length, STORE_BLOCK - address % STORE_BLOCK);
	size_t width = sizeof(uint32_t);

	/* No store has an odd width, so the widest that fits comes last. */
	if (STORE_BLOCK > LAST_WORD)
		return run & -run;
	while (width > run || address % width)
		width /= 2;
	return width;
}

void place_in_parts(uint8_t *to, const uint8_t *from, size_t length)
{
	for (size_t width; length; to += width, from += width, length -= width) {
		width = first_store_width((uintptr_t)to, length);
		/* Pairs with the consumer's read of these bytes. */
		release_fence();
		if (width == sizeof(uint32_t))
			*(volatile unaligned_32 *)to = *(const unaligned_32 *)from;
		else if (width == sizeof(uint16_t))
			*(volatile unaligned_16 *)to = *(const unaligned_16 *)from;
		else
			*(volatile uint8_t *)to = *from;
	}
}

size_t span_vector(struct span span, size_t offset, size_t length, struct iovec *vector)
{
	size_t used = 0;

	for (size_t i = 0; i < span.count && length; i++) {
		const struct dapl_segment *segment = &span.segments[i];

		if (offset >= segment->length) {
			offset -= segment->length;
			continue;
		}

		const size_t part = MIN(segment->length - offset, length);
		vector[used++] = (struct iovec){ segment_bytes(segment) + offset, part };
		length -= part;
		offset = 0;
	}
	return used;
}

void span_read_general(struct span span, size_t offset, void *to, size_t length)
{
	struct iovec parts[SEGMENTS_MAX];
	const size_t count = span_vector(span, offset, length, parts);

	for (size_t i = 0; i < count; i++)
		to = mempcpy(to, parts[i].iov_base, parts[i].iov_len);
}

void span_write_general(struct span span, size_t offset, const void *from, size_t length, bool last)
{
	struct iovec parts[SEGMENTS_MAX];
	const size_t count = span_vector(span, offset, length, parts);
	const uint8_t *bytes = from;

	for (size_t i = 0; i < count; bytes += parts[i++].iov_len)
		place(parts[i].iov_base, bytes, parts[i].iov_len, last && i == count - 1);
}

bool span_allows(struct span span, size_t offset, size_t length, enum access access)
{
	struct iovec parts[SEGMENTS_MAX];
	const size_t count = span_vector(span, offset, length, parts);

	for (size_t i = 0; i < count; i++) {
		if (!memory_allows(parts[i].iov_base, parts[i].iov_len, access))
			return false;
	}
	return true;
}

bool span_allows_last_word(struct span span, size_t length, enum access access)
{
	struct iovec parts[SEGMENTS_MAX];

	if (span_vector(span, length - LAST_WORD - 1, LAST_WORD + 1, parts) == 1 &&
	    (uintptr_t)parts[0].iov_base % SMALLEST_PAGE < SMALLEST_PAGE - LAST_WORD)
		return true;
	return span_allows(span, length - LAST_WORD, LAST_WORD, access);
}
