#include "dapl_common/keys.h"

#include <stdlib.h>

#include <dapl/kit/heap.h>

void keys_insert(struct key_table *table, uint32_t key, struct dapl_region *region)
{
	uint32_t i = keys_home(table, key);

	while (table->slots[i].region)
		i = (i + 1) & table->mask;
	table->slots[i] = (struct key_slot){ key, region };
	table->count++;
}

bool keys_reserve(struct key_table *table, uint32_t count)
{
	uint32_t size = table->slots ? table->mask + 1 : 64;

	while (size / 2 < count)
		size *= 2;
	if (table->slots && size == table->mask + 1)
		return true;

	struct key_table grown = { .slots = heap_zeroed(size * sizeof(*grown.slots)),
				   .mask = size - 1 };
	if (!grown.slots)
		return false;
	for (uint32_t i = 0; table->slots && i <= table->mask; i++) {
		if (table->slots[i].region)
			keys_insert(&grown, table->slots[i].key, table->slots[i].region);
	}
	free(table->slots);
	*table = grown;
	return true;
}

void keys_remove(struct key_table *table, uint32_t key, const struct dapl_region *region)
{
	struct key_slot *slots = table->slots;
	const uint32_t mask = table->mask;
	uint32_t hole = keys_home(table, key);

	for (; slots[hole].region != region; hole = (hole + 1) & mask) {
		if (!slots[hole].region)
			return;
	}
	/* Moves back each later key that a search would no longer reach across the hole. */
	for (uint32_t i = (hole + 1) & mask; slots[i].region; i = (i + 1) & mask) {
		if (((i - keys_home(table, slots[i].key)) & mask) >= ((i - hole) & mask)) {
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole] = (struct key_slot){ 0 };
	table->count--;
}

void keys_free(struct key_table *table)
{
	free(table->slots);
}
