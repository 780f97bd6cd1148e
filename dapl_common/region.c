/* What LMRs and windows share: the provider's object, the keys, and checks against them. */

#include <dapl/kit/log.h>

#include "base/compat.h"
#include "dapl_common/memory.h"

DAT_RETURN region_open(struct ia *ia, struct dapl_region *region)
{
	DAT_RETURN status = DAT_SUCCESS;

	pz_of(region->pz)->users++;
	if (ia->ops.region_open) {
		ia_step_out(ia);
		status = ia->ops.region_open(&ia->pub, region);
		ia_step_in(ia);
	}
	if (status)
		pz_of(region->pz)->users--;
	return status;
}

static void close_unlocked(struct ia *ia, struct dapl_region *region)
{
	ia_step_out(ia);
	ia->ops.region_close(&ia->pub, region);
	ia_step_in(ia);
}

void region_close(struct ia *ia, struct dapl_region *region)
{
	if (ia->ops.region_close)
		close_unlocked(ia, region);
	if (region->held) {
		rmr_force_off(ia, region->local_key);
		close_unlocked(ia, region);
	}
	if (ia->ops.region_closed)
		ia->ops.region_closed(&ia->pub);
	pz_of(region->pz)->users--;
}

static DAT_RETURN issue_random_key(const struct ia *ia, struct dapl_region *region)
{
	uint32_t key;

	do {
		if (getrandom(&key, sizeof(key), 0) != sizeof(key)) {
			log_error("%s: cannot draw a key: %m", ia->pub.name);
			return DAPL_NO_RESOURCE;
		}
	} while (!key || keys_find(&ia->local_keys, key) || keys_find(&ia->remote_keys, key));
	region->local_key = key;
	region->remote_key = key;
	return DAT_SUCCESS;
}

DAT_RETURN region_issue_keys(struct ia *ia, struct dapl_region *region)
{
	if (!keys_reserve(&ia->local_keys, ia->local_keys.count + 1) ||
	    !keys_reserve(&ia->remote_keys, ia->remote_keys.count + 1))
		return DAPL_NO_MEMORY;
	if (ia->ops.key_open)
		return ia->ops.key_open(&ia->pub, region);
	return ia->ops.region_open ? DAT_SUCCESS : issue_random_key(ia, region);
}

void region_withdraw_keys(struct ia *ia, struct dapl_region *region, enum dapl_key_end why)
{
	keys_remove(&ia->local_keys, region->local_key, region);
	keys_remove(&ia->remote_keys, region->remote_key, region);
	ia->pub.key_epoch++;
	if (ia->ops.key_close)
		ia->ops.key_close(&ia->pub, region, why);
}

static ALWAYS_INLINE enum dapl_refusal judge(const struct dapl_region *region,
					     const struct dapl_ep *ep, uint64_t address,
					     uint64_t length, uint32_t rights)
{
	if (!region)
		return DAPL_REFUSAL_KEY;
	if (region->pz != ep->pz || (region->ep && region->ep != ep))
		return DAPL_REFUSAL_SCOPE;
	if (!(region->rights & rights))
		return DAPL_REFUSAL_RIGHTS;
	return region_covers(region, address - region->base, length) ? DAPL_REFUSAL_NONE
								     : DAPL_REFUSAL_BOUNDS;
}

void *dapl_remote_access(const struct dapl_ep *ep, uint32_t key, uint64_t address, uint64_t length,
			 uint32_t rights)
{
	const struct dapl_region *region = keys_find(&ia_of(ep->ia)->remote_keys, key);

	if (judge(region, ep, address, length, rights))
		return NULL;
	return (void *)(uintptr_t)(region->address + (address - region->base));
}

enum dapl_refusal dapl_remote_refusal(const struct dapl_ep *ep, uint32_t key, uint64_t address,
				      uint64_t length, uint32_t rights)
{
	return judge(keys_find(&ia_of(ep->ia)->remote_keys, key), ep, address, length, rights);
}

bool dapl_work_recheck(const struct dapl_ep *ep, struct dapl_work *work)
{
	const struct ia *ia = ia_of(ep->ia);
	const struct dapl_pz *pz = work->op == DAPL_OP_RECEIVE && ep->srq ? ep->srq->pz : ep->pz;

	for (size_t i = 0; i < work->segment_count; i++) {
		const struct dapl_segment *segment = &work->segments[i];
		const struct dapl_region *region = keys_find(&ia->local_keys, segment->key);

		/* A read into a window keeps the window's key, if that is of use locally. */
		if (!region && work->op == DAPL_OP_READ)
			region = keys_find(&ia->remote_keys, segment->key);
		if (!region || region->pz != pz ||
		    !region_covers(region, segment->address - region->address, segment->length))
			return false;
	}
	work->key_epoch = ia->pub.key_epoch;
	return true;
}
