/* A hash table from a key to its region. Lookups are on the data path. */
#ifndef DAPL_COMMON_KEYS_H
#define DAPL_COMMON_KEYS_H

#include <dapl/kit/compiler.h>
#include <dapl/transport.h>

struct key_slot {
	uint32_t key;
	struct dapl_region *region; /* NULL in an empty slot */
};

/* Linear probing, at most half full. */
struct key_table {
	struct key_slot *slots;
	uint32_t mask, count;
};

/* Makes room for `count` keys, so that inserting them cannot fail. A table starts with this. */
bool keys_reserve(struct key_table *table, uint32_t count);
void keys_insert(struct key_table *table, uint32_t key, struct dapl_region *region);
void keys_remove(struct key_table *table, uint32_t key, const struct dapl_region *region);
void keys_free(struct key_table *table);

static inline uint32_t keys_home(const struct key_table *table, uint32_t key)
{
	return (uint32_t)((uint64_t)key * 0x61c88647 >> 24) & table->mask;
}

static inline struct dapl_region *keys_find(const struct key_table *table, uint32_t key)
{
	const struct key_slot *slot = &table->slots[keys_home(table, key)];

	while (unlikely(slot->key != key) && slot->region)
		slot = slot == &table->slots[table->mask] ? table->slots : slot + 1;
	return slot->region;
}

#endif
