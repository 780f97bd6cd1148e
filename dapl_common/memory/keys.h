/*
 * From a key to its region.
 *
 * The adapter's tables have every key, under keys_mutex. A lane has tables of its own, with the
 * keys that it has used, so the data path takes that mutex only for a key's first use. A region
 * knows which lanes have it, and withdrawing it holds those and no others. Posted work remembers
 * its lane's key_epoch, which then changes, and so knows when to look its keys up again.
 */
#ifndef DAPL_COMMON_KEYS_H
#define DAPL_COMMON_KEYS_H

#include "dapl_common/object/ia.h"

DAT_RETURN keys_open(struct ia *ia);
void keys_close(struct ia *ia);

/* Makes room in every table, and gives the region its keys unless a device has or will. */
DAT_RETURN keys_issue(struct ia *ia, struct dapl_region *region);
/* Lets lanes find it by its keys. */
void keys_publish(struct ia *ia, struct dapl_region *region);
/*
 * No new access begins after this. On the data path it is only for a region that no other lane has.
 * Returns the lanes that had it, one bit for each.
 */
uint32_t keys_withdraw(struct ia *ia, struct dapl_region *region, enum dapl_key_end why);
/* Lets go of all locks for as long as a peer is still in an access with that key, if it is. */
bool keys_await_peers(struct ia *ia, uint32_t key);

/* Has a lane, which is held, forget a region, or only check its posted work again. */
void lane_forget_keys(struct lane *lane, struct dapl_region *region);
void lane_renew_key_epoch(struct lane *lane);

/* A remote key for that endpoint, or without one a local key. */
COLD struct dapl_region *lane_learn_key(struct lane *lane, const struct dapl_ep *ep, uint32_t key);

static ALWAYS_INLINE struct dapl_region *key_find_local(struct lane *lane, uint32_t key)
{
	struct dapl_region *region = keymap_find(&lane->local_keys, key);

	return likely(region) ? region : lane_learn_key(lane, NULL, key);
}

/* Another endpoint's window may come back as an empty region of no zone. */
static ALWAYS_INLINE struct dapl_region *key_find_remote(struct lane *lane,
							 const struct dapl_ep *ep, uint32_t key)
{
	struct dapl_region *region = keymap_find(&lane->remote_keys, key);

	return likely(region) ? region : lane_learn_key(lane, ep, key);
}

#endif
