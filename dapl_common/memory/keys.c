#include "dapl_common/memory/keys.h"

#include <sys/param.h>

#include <dapl/kit/log.h>

#include "base/compat.h"
#include "dapl_common/memory/cipher.h"
#include "dapl_common/memory/memory.h"
#include "dapl_common/runtime/os.h"

#define FIRST_KEY_ROOM 32

static struct ia *ia_of_lane(const struct lane *lane)
{
	return container_of(lane->runtime, struct ia, runtime);
}

static bool reserve(struct keymap *local, struct keymap *remote, uint32_t room)
{
	return keymap_reserve(local, room) && keymap_reserve(remote, room);
}

/* The lanes' tables grow here, so that learning a key allocates nothing. */
static bool make_room(struct ia *ia, uint32_t room)
{
	for (uint32_t i = 0; i < ia->runtime.lane_count; i++) {
		struct lane *lane = ia->runtime.lanes[i];

		lane_hold(lane);
		if (!reserve(&lane->local_keys, &lane->remote_keys, room))
			return false;
	}
	mutex_lock(&ia->keys_mutex);
	const bool grown = reserve(&ia->local_keys, &ia->remote_keys, room);
	mutex_unlock(&ia->keys_mutex);
	if (grown)
		ia->key_room = room;
	return grown;
}

DAT_RETURN keys_open(struct ia *ia)
{
	uint64_t secret;

	pthread_mutex_init(&ia->keys_mutex, NULL);
	ia->last_key_epoch = DAPL_LANES_MAX; /* a lane begins with its index */
	if (getrandom(&secret, sizeof(secret), 0) != sizeof(secret)) {
		log_error("%s: cannot draw a key: %m", ia->runtime.name);
		return DAPL_NO_RESOURCE;
	}
	cipher_expand(secret, ia->key_secret);
	return make_room(ia, FIRST_KEY_ROOM) ? DAT_SUCCESS : DAPL_NO_MEMORY;
}

void keys_close(struct ia *ia)
{
	keymap_free(&ia->local_keys);
	keymap_free(&ia->remote_keys);
}

static bool is_in_use(struct ia *ia, uint32_t key)
{
	mutex_lock(&ia->keys_mutex);
	const bool found = keymap_find(&ia->local_keys, key) || keymap_find(&ia->remote_keys, key);
	mutex_unlock(&ia->keys_mutex);
	return found;
}

/* A key can only come up again once the counter has gone round. */
static bool is_usable(struct ia *ia, uint32_t key)
{
	bool usable = key && key != UINT32_MAX && !(ia->keys_drawn >> 32 && is_in_use(ia, key));

	for_each_transport (transport, &ia->runtime)
		usable = usable && transport->ops.key_fits(&transport->pub, key);
	return usable;
}

DAT_RETURN keys_issue(struct ia *ia, struct dapl_region *region)
{
	const DAT_COUNT regions =
		ia->object_counts[DAT_HANDLE_TYPE_LMR] + ia->object_counts[DAT_HANDLE_TYPE_RMR];
	uint32_t key;

	if ((uint32_t)regions > ia->key_room &&
	    !make_room(ia, MAX(2 * ia->key_room, (uint32_t)regions)))
		return DAPL_NO_MEMORY;
	if (ia_traits(ia)->chooses_keys)
		return DEVICE_CALL(ia, key_issue, region);
	if (ia_traits(ia)->registers_memory)
		return DAT_SUCCESS;
	do
		key = cipher_encrypt(ia->key_secret, (uint32_t)ia->keys_drawn++);
	while (!is_usable(ia, key));
	region->local_key = key;
	region->remote_key = key;
	for_each_transport (transport, &ia->runtime)
		transport->ops.key_open(&transport->pub, region);
	return DAT_SUCCESS;
}

void keys_publish(struct ia *ia, struct dapl_region *region)
{
	mutex_lock(&ia->keys_mutex);
	if (!region->parent)
		keymap_insert(&ia->local_keys, region->local_key, region);
	if (region->parent || (region->rights & REMOTE_RIGHTS))
		keymap_insert(&ia->remote_keys, region->remote_key, region);
	mutex_unlock(&ia->keys_mutex);
}

/* No two lanes ever have the same, so work that has moved is checked again too. */
void lane_renew_key_epoch(struct lane *lane)
{
	const uint32_t epoch = ++ia_of_lane(lane)->last_key_epoch;

	for_each_transport (transport, lane->runtime) {
		lane->views[transport->index].key_epoch = epoch;
		if (lane->runtime->one_lock)
			transport->pub.key_epoch = epoch;
	}
}

static void drop(struct lane *lane, const struct dapl_region *region)
{
	keymap_remove(&lane->local_keys, region->local_key, region);
	keymap_remove(&lane->remote_keys, region->remote_key, region);
	lane_forget_recent_keys(lane);
	lane_renew_key_epoch(lane);
}

static uint32_t bit_of(const struct lane *lane)
{
	return UINT32_C(1) << lane->views[0].index;
}

void lane_forget_keys(struct lane *lane, struct dapl_region *region)
{
	struct ia *ia = ia_of_lane(lane);

	mutex_lock(&ia->keys_mutex);
	region->lanes &= ~bit_of(lane);
	mutex_unlock(&ia->keys_mutex);
	drop(lane, region);
}

uint32_t keys_withdraw(struct ia *ia, struct dapl_region *region, enum dapl_key_end why)
{
	mutex_lock(&ia->keys_mutex);
	if (!region->parent)
		keymap_remove(&ia->local_keys, region->local_key, region);
	keymap_remove(&ia->remote_keys, region->remote_key, region);
	/* A version 1 provider expects the epoch to change in any case. */
	const uint32_t lanes = region->lanes | ia->runtime.one_lock;
	region->lanes = 0;
	mutex_unlock(&ia->keys_mutex);

	for (uint32_t left = lanes; left; left &= left - 1) {
		struct lane *lane = ia->runtime.lanes[__builtin_ctz(left)];

		lane_hold(lane);
		drop(lane, region);
	}
	for_each_transport (transport, &ia->runtime)
		transport->ops.key_close(&transport->pub, region, why);
	return lanes;
}

bool keys_await_peers(struct ia *ia, uint32_t key)
{
	struct peer_wait wait = { 0 };

	for_each_transport (transport, &ia->runtime) {
		for (pid_t peer = 0; transport->ops.key_busy(&transport->pub, key, &peer);) {
			const uint64_t pause =
				peer_wait_next(&wait, ia, peer, "withdrawing memory");

			ia_step_out(ia);
			nap(pause);
			ia_step_in(ia);
		}
	}
	return wait.since;
}

struct dapl_region *lane_learn_key(struct lane *lane, const struct dapl_ep *ep, uint32_t key)
{
	static struct dapl_region out_of_scope;
	struct ia *ia = ia_of_lane(lane);

	mutex_lock(&ia->keys_mutex);
	struct dapl_region *region = keymap_find(ep ? &ia->remote_keys : &ia->local_keys, key);
	if (region && region->ep && region->ep != ep) {
		/* Its endpoint's lane can end it with no other lock, so only that may have it. */
		region = &out_of_scope;
	} else if (region) {
		region->lanes |= bit_of(lane);
		keymap_insert(ep ? &lane->remote_keys : &lane->local_keys, key, region);
	}
	mutex_unlock(&ia->keys_mutex);
	return region;
}
