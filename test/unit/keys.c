#include <dapl/kit/compiler.h>

#include <dapl/provider.h>

#include "base/keymap.h"
#include "dapl_common/memory/cipher.h"
#include "test/unit/unit.h"

static void a_key_is_found_just_while_it_is_in_the_table(void)
{
	static struct dapl_region regions[500];
	bool present[ARRAY_SIZE(regions)] = { false };
	struct keymap table = { 0 };

	/* The first key is 0, which is also what an empty slot holds. */
	for (uint32_t i = 0; i < ARRAY_SIZE(regions); i++)
		regions[i].local_key = i ? draw(1U << 20) << 9 | i : 0;
	for (int turn = 0; turn < 5000; turn++) {
		const uint32_t i = draw(ARRAY_SIZE(regions));

		CU_ASSERT_FATAL(keymap_reserve(&table, table.count + 1));
		if (present[i])
			keymap_remove(&table, regions[i].local_key, &regions[i]);
		else
			keymap_insert(&table, regions[i].local_key, &regions[i]);
		present[i] = !present[i];

		size_t right = 0;
		for (size_t j = 0; j < ARRAY_SIZE(regions); j++)
			right += keymap_find(&table, regions[j].local_key) ==
				 (present[j] ? &regions[j] : NULL);
		CU_ASSERT_EQUAL_FATAL(right, ARRAY_SIZE(regions));
	}
	keymap_free(&table);
}

/* The test vector of the cipher's designers. */
static void the_cipher_is_speck(void)
{
	uint16_t keys[KEY_CIPHER_ROUNDS];

	cipher_expand(UINT64_C(0x1918111009080100), keys);
	CU_ASSERT_EQUAL(cipher_encrypt(keys, 0x6574694c), 0xa86842f2);
}

CU_TestInfo key_tests[] = {
	TEST(the_cipher_is_speck),
	TEST(a_key_is_found_just_while_it_is_in_the_table),
	CU_TEST_INFO_NULL,
};
