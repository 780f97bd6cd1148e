#include "providers/tcp/crc32c.h"

#include <stdbool.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78U

static uint32_t table[256];

__attribute__((constructor)) static void fill_table(void)
{
	for (uint32_t i = 0; i < 256; i++) {
		uint32_t value = i;

		for (int bit = 0; bit < 8; bit++)
			value = value >> 1 ^ (value & 1 ? POLYNOMIAL : 0);
		table[i] = value;
	}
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

uint32_t crc32c(uint32_t crc, const void *bytes, size_t size)
{
	const uint8_t *next = bytes;
	uint64_t word;

	if (has_instruction()) {
		crc = ~crc;
		for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
			memcpy(&word, next, sizeof(word));
			crc = step(crc, word);
		}
		crc = ~crc;
	}
	return crc32c_by_table(crc, next, size);
}
