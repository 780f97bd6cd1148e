#include "tools/datperf/pattern.h"

#include <endian.h>
#include <string.h>

#define WORD sizeof(uint64_t)

/* The eight bytes at `offset`, the same on hosts of either byte order. */
static uint64_t word_at(size_t offset, uint64_t number)
{
	const uint64_t mixed = ((number + 1) * 0x9e3779b97f4a7c15u + offset) * 0xd6e8feb86659fd93u;

	return htole64(mixed ^ mixed >> 32);
}

static uint8_t byte_at(size_t offset, size_t size, uint64_t number)
{
	const uint64_t word = le64toh(word_at(offset - offset % WORD, number));

	return (uint8_t)(offset == size - 1 ? 1 + number % 255 : word >> offset % WORD * 8);
}

WATCHED_MEMORY void pattern_fill(uint8_t *data, size_t size, uint64_t number)
{
	size_t offset = 0;

	for (; offset + WORD < size; offset += WORD) {
		const uint64_t word = word_at(offset, number);

		memcpy(data + offset, &word, WORD);
	}
	for (; offset < size; offset++)
		data[offset] = byte_at(offset, size, number);
}

WATCHED_MEMORY size_t pattern_mismatch(const uint8_t *data, size_t size, uint64_t number)
{
	size_t offset = 0;

	for (; offset + WORD < size; offset += WORD) {
		uint64_t word;

		memcpy(&word, data + offset, WORD);
		if (word != word_at(offset, number))
			break;
	}
	while (offset < size && data[offset] == byte_at(offset, size, number))
		offset++;
	return offset;
}
