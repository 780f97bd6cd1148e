/*
 * Publishing regions in the home, so that peers can check their own direct accesses. A key is a
 * slot's index under a generation, and a slot waits its turn before it is used again.
 */
#include <stdlib.h>

#include <dapl/kit/heap.h>

#include "providers/shm/shm.h"

#define GENERATIONS (1U << (32 - SHM_KEY_BITS))
#define QUARANTINE 64

static bool take_slot(struct shm *shm, uint32_t *slot)
{
	if (shm->free_keys > QUARANTINE) {
		*slot = shm->oldest_free_key;
		shm->oldest_free_key = shm->keys[*slot].next_free;
		shm->free_keys--;
		return true;
	}
	if (shm->keys_used == shm->key_slots) {
		const uint32_t slots = shm->key_slots ? 2 * shm->key_slots : 2 * QUARANTINE;
		struct key_record *grown = heap_array(shm->keys, slots, sizeof(*grown));

		if (!grown)
			return false;
		shm->keys = grown;
		shm->key_slots = slots;
	}
	*slot = shm->keys_used++;
	/* So that one adapter's keys mean nothing to another. */
	shm->keys[*slot].generation = (uint32_t)(shm->proof % GENERATIONS);
	return true;
}

static void return_slot(struct shm *shm, uint32_t slot)
{
	if (shm->free_keys++)
		shm->keys[shm->newest_free_key].next_free = slot;
	else
		shm->oldest_free_key = slot;
	shm->newest_free_key = slot;
}

DAT_RETURN shm_key_open(struct dapl_ia *ia, struct dapl_region *region)
{
	struct shm *shm = ia->provider;
	uint32_t slot;

	if (!take_slot(shm, &slot))
		return DAPL_NO_MEMORY;

	struct key_record *record = &shm->keys[slot];
	struct shm_key *entry = &shm->home->keys[slot];
	record->generation = record->generation % (GENERATIONS - 1) + 1;
	region->local_key = record->generation << SHM_KEY_BITS | slot;
	region->remote_key = region->local_key;

	store_relaxed(&entry->touched, 0);
	entry->rights = (uint8_t)region->rights;
	entry->zone = region->pz->id;
	entry->link = region->ep ? ((const struct link *)region->ep->provider)->id + 1 : 0;
	entry->address = region->address;
	entry->base = region->base;
	entry->length = region->length;
	store_relaxed(&entry->backing, SHM_BACKING_NONE);
	record->fd = -1;
	record->backed = region->kind == DAPL_REGION_SHARED && !shm->under_valgrind;
	if (record->backed) {
		entry->serial = ++shm->last_serial;
		dapl_fd_guard_begin();
		record->fd = backing_find(region, entry);
		dapl_fd_guard_end();
		shm->home->backed_keys++;
	}
	/* Pairs with the load in pin(). */
	store_release(&entry->key, region->remote_key);
	return DAT_SUCCESS;
}

void shm_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why)
{
	struct shm *shm = ia->provider;
	const uint32_t slot = region->remote_key % SHM_KEYS;
	struct shm_key *entry = &shm->home->keys[slot];

	(void)why;
	/* Pairs with pin(): either it sees that the key is gone, or we see that it is busy. */
	atomic_store(&entry->key, 0);
	if (atomic_load(&entry->touched)) {
		for (uint32_t id = 0; id < shm->link_slots; id++) {
			if (shm->links[id] && shm->links[id]->peer)
				direct_wait_for_peer(shm->links[id]);
		}
	}
	if (shm->keys[slot].backed) {
		shm->home->backed_keys--;
		dapl_fd_close(&shm->keys[slot].fd);
	}
	return_slot(shm, slot);
}
