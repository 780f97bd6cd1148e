/* A hash table from a 32-bit key to a pointer. Lookups are on the data path. */
#ifndef BASE_KEYMAP_H
#define BASE_KEYMAP_H

#include <stdbool.h>
#include <stdint.h>

#include <dapl/kit/compiler.h>

struct keymap_slot {
	uint32_t key;
	void *value; /* NULL in an empty slot */
};

/* Linear probing, at most half full. */
struct keymap {
	struct keymap_slot *slots;
	uint32_t mask, count;
};

/* Makes room for `count` keys, so that inserting them cannot fail. A table starts with this. */
bool keymap_reserve(struct keymap *table, uint32_t count);
void keymap_insert(struct keymap *table, uint32_t key, void *value);
void keymap_remove(struct keymap *table, uint32_t key, const void *value);
void keymap_free(struct keymap *table);

static inline uint32_t keymap_home(const struct keymap *table, uint32_t key)
{
	return (uint32_t)((uint64_t)key * 0x61c88647 >> 24) & table->mask;
}

static inline void *keymap_find(const struct keymap *table, uint32_t key)
{
	const struct keymap_slot *slot = &table->slots[keymap_home(table, key)];

	while (unlikely(slot->key != key) && slot->value)
		slot = slot == &table->slots[table->mask] ? table->slots : slot + 1;
	return slot->value;
}

#endif
