#include "base/keymap.h"

#include <stdlib.h>

#include <dapl/kit/heap.h>

void keymap_insert(struct keymap *table, uint32_t key, void *value)
{
	uint32_t i = keymap_home(table, key);

	while (table->slots[i].value)
		i = (i + 1) & table->mask;
	table->slots[i] = (struct keymap_slot){ key, value };
	table->count++;
}

bool keymap_reserve(struct keymap *table, uint32_t count)
{
	uint32_t size = table->slots ? table->mask + 1 : 8;

	while (size / 2 < count)
		size *= 2;
	if (table->slots && size == table->mask + 1)
		return true;

	struct keymap grown = { .slots = heap_lines_zeroed(size * sizeof(*grown.slots)),
				.mask = size - 1 };
	if (!grown.slots)
		return false;
	for (uint32_t i = 0; table->slots && i <= table->mask; i++) {
		if (table->slots[i].value)
			keymap_insert(&grown, table->slots[i].key, table->slots[i].value);
	}
	free(table->slots);
	*table = grown;
	return true;
}

void keymap_remove(struct keymap *table, uint32_t key, const void *value)
{
	struct keymap_slot *slots = table->slots;
	const uint32_t mask = table->mask;
	uint32_t hole = keymap_home(table, key);

	for (; slots[hole].value != value; hole = (hole + 1) & mask) {
		if (!slots[hole].value)
			return;
	}
	/* Moves back each later key that a search would no longer reach across the hole. */
	for (uint32_t i = (hole + 1) & mask; slots[i].value; i = (i + 1) & mask) {
		if (((i - keymap_home(table, slots[i].key)) & mask) >= ((i - hole) & mask)) {
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole] = (struct keymap_slot){ 0 };
	table->count--;
}

void keymap_free(struct keymap *table)
{
	free(table->slots);
}
