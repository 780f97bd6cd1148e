/*
 * Speck32/64, a keyed permutation of 32 bits. Applied to a counter it gives keys that cannot be
 * told from earlier ones, and that do not repeat until the counter does.
 */
#ifndef DAPL_COMMON_CIPHER_H
#define DAPL_COMMON_CIPHER_H

#include "dapl_common/object/ia.h"

static inline void cipher_round(uint16_t *high, uint16_t *low, uint16_t key)
{
	*high = (uint16_t)((uint16_t)(*high >> 7 | *high << 9) + *low) ^ key;
	*low = (uint16_t)(*low << 2 | *low >> 14) ^ *high;
}

static inline void cipher_expand(uint64_t secret, uint16_t keys[KEY_CIPHER_ROUNDS])
{
	uint16_t words[] = { (uint16_t)(secret >> 16), (uint16_t)(secret >> 32),
			     (uint16_t)(secret >> 48) };
	uint16_t key = (uint16_t)secret;

	for (uint16_t i = 0; i < KEY_CIPHER_ROUNDS; i++) {
		keys[i] = key;
		cipher_round(&words[i % ARRAY_SIZE(words)], &key, i);
	}
}

static inline uint32_t cipher_encrypt(const uint16_t keys[KEY_CIPHER_ROUNDS], uint32_t block)
{
	uint16_t high = (uint16_t)(block >> 16);
	uint16_t low = (uint16_t)block;

	for (size_t i = 0; i < KEY_CIPHER_ROUNDS; i++)
		cipher_round(&high, &low, keys[i]);
	return (uint32_t)high << 16 | low;
}

#endif
