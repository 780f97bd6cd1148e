/*
 * Publishing regions in the home, so that peers can check their own direct accesses. A key has one
 * slot, and one whose slot is taken is declined. The table is kept half empty, so that is seldom.
 */
#include "providers/shm/shm.h"

static struct shm_key *slot_of(const struct shm *shm, uint32_t key)
{
	return &shm->home->keys[key & load_relaxed(&shm->home->key_mask)];
}

/* A peer that looks in the old place meanwhile finds no key, and leaves its request to us. */
static void grow(struct shm *shm)
{
	struct shm_key *keys = shm->home->keys;
	const uint32_t slots = shm->home->key_mask + 1;

	/* Any lane can invalidate a key. */
	for (size_t i = 0; i < SHM_LANES && shm->lanes[i]; i++)
		dapl_lane_hold(shm->lanes[i]->pub);
	for (uint32_t i = 0; i < slots; i++) {
		if (load_relaxed(&keys[i].key) & slots)
			memcpy(&keys[i + slots], &keys[i], sizeof(*keys));
	}
	/* Pairs with the load in peer_key(). */
	store_release(&shm->home->key_mask, 2 * slots - 1);
	for (uint32_t i = 0; i < slots; i++) {
		if (load_relaxed(&keys[i].key) & slots)
			keys[i].key = 0;
	}
}

bool shm_key_fits(struct dapl_ia *ia, uint32_t key)
{
	struct shm *shm = ia->provider;
	const uint32_t slots = load_relaxed(&shm->home->key_mask) + 1;

	if (load_relaxed(&shm->key_count) >= slots / 2 && slots < SHM_KEYS)
		grow(shm);
	return !slot_of(shm, key)->key;
}

static uint32_t only_link(const struct dapl_ia *ia, const struct dapl_ep *ep)
{
	if (!ep)
		return 0;
	return ep->ia == ia ? ((const struct link *)ep->provider)->id + 1 : UINT32_MAX;
}

void shm_key_open(struct dapl_ia *ia, const struct dapl_region *region)
{
	struct shm *shm = ia->provider;
	struct shm_key *entry = slot_of(shm, region->remote_key);

	entry->rights = (uint8_t)region->rights;
	entry->zone = region->pz->id;
	entry->link = only_link(ia, region->ep);
	entry->address = region->address;
	entry->base = region->base;
	entry->length = region->length;
	entry->parent = region->parent ? region->parent->remote_key : 0;
	entry->backing = SHM_BACKING_NONE;
	if (region->kind == DAPL_REGION_SHARED && !shm->under_valgrind) {
		dapl_fd_guard_begin();
		backing_find(region, entry);
		dapl_fd_guard_end();
		shm->home->backed_keys += entry->backing != SHM_BACKING_NONE;
	}
	shm->key_count++;
	/* Pairs with the load in read_entry(). */
	store_release(&entry->key, region->remote_key);
}

void shm_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why)
{
	struct shm *shm = ia->provider;
	struct shm_key *entry = slot_of(shm, region->remote_key);
	const enum shm_backing backing = entry->backing;
	int fd = entry->handle;

	(void)why;
	/* Pairs with claim(): either it sees that the key is gone, or we see the claim. */
	atomic_store(&entry->key, 0);
	shm->key_count--;
	if (backing != SHM_BACKING_NONE)
		shm->home->backed_keys--;
	if (backing == SHM_BACKING_FILE)
		dapl_fd_close(&fd);
}
