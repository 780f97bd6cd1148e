#include "providers/tcp/crc32c.h"

#include <stdbool.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78U

/* The instruction takes three cycles but can start in each, so three runs are summed at once. */
#define RUN ((size_t)256)

static uint32_t table[256];
/* What a run of zeros makes of each byte of a sum. */
static uint32_t past_run[sizeof(uint32_t)][256];

static void fill_past_run(void)
{
	static const uint8_t zeros[RUN];

	for (unsigned int bit = 0; bit < 32; bit++) {
		const uint32_t moved = ~crc32c_by_table(~(1U << bit), zeros, RUN);

		for (unsigned int byte = 0; byte < 256; byte++)
			past_run[bit / 8][byte] ^= byte >> bit % 8 & 1 ? moved : 0;
	}
}

__attribute__((constructor)) static void fill_tables(void)
{
	for (uint32_t i = 0; i < 256; i++) {
		uint32_t value = i;

		for (int bit = 0; bit < 8; bit++)
			value = value >> 1 ^ (value & 1 ? POLYNOMIAL : 0);
		table[i] = value;
	}
	fill_past_run();
}

uint32_t crc32c_by_table(uint32_t crc, const void *bytes, size_t size)
{
	crc = ~crc;
	for (size_t i = 0; i < size; i++)
		crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)bytes)[i]) & 0xff];
	return ~crc;
}

#if defined(__x86_64__)

static bool has_instruction(void)
{
	return __builtin_cpu_supports("sse4.2");
}

static inline uint32_t step(uint32_t crc, uint64_t word)
{
	uint64_t wide = crc;

	__asm__("crc32q %1, %0" : "+r"(wide) : "r"(word));
	return (uint32_t)wide;
}

#elif defined(__aarch64__) && defined(__AARCH64EL__)

#include <sys/auxv.h>

static bool has_instruction(void)
{
	return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

static inline uint32_t step(uint32_t crc, uint64_t word)
{
	__asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
	return crc;
}

#else

static bool has_instruction(void)
{
	return false;
}

static inline uint32_t step(uint32_t crc, uint64_t word)
{
	return ~crc32c_by_table(~crc, &word, sizeof(word));
}

#endif

static inline uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint32_t move_past_run(uint32_t crc)
{
	return past_run[0][crc & 0xff] ^ past_run[1][crc >> 8 & 0xff] ^
	       past_run[2][crc >> 16 & 0xff] ^ past_run[3][crc >> 24];
}

static uint32_t sum_three_runs(uint32_t first, const uint8_t *bytes)
{
	uint32_t second = 0;
	uint32_t third = 0;

	for (size_t at = 0; at < RUN; at += sizeof(uint64_t)) {
		first = step(first, word_at(bytes + at));
		second = step(second, word_at(bytes + RUN + at));
		third = step(third, word_at(bytes + 2 * RUN + at));
	}
	return move_past_run(move_past_run(first) ^ second) ^ third;
}

uint32_t crc32c(uint32_t crc, const void *bytes, size_t size)
{
	const uint8_t *next = bytes;

	if (has_instruction()) {
		crc = ~crc;
		for (; size >= 3 * RUN; size -= 3 * RUN, next += 3 * RUN)
			crc = sum_three_runs(crc, next);
		for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), next += sizeof(uint64_t))
			crc = step(crc, word_at(next));
		crc = ~crc;
	}
	return crc32c_by_table(crc, next, size);
}
