/* What LMRs and windows share: the device's object, and the checks of an access. */
#include "dapl_common/memory/memory.h"

DAT_RETURN region_open(struct ia *ia, struct dapl_region *region)
{
	DAT_RETURN status = DAT_SUCCESS;

	pz_of(region->pz)->users++;
	if (ia_traits(ia)->registers_memory) {
		ia_step_out(ia);
		status = DEVICE_CALL(ia, region_open, region);
		ia_step_in(ia);
	}
	if (status)
		pz_of(region->pz)->users--;
	return status;
}

static void close_unlocked(struct ia *ia, struct dapl_region *region)
{
	ia_step_out(ia);
	DEVICE_CALL(ia, region_close, region);
	ia_step_in(ia);
}

void region_close(struct ia *ia, struct dapl_region *region, uint32_t lanes)
{
	if (ia_traits(ia)->registers_memory)
		close_unlocked(ia, region);
	if (region->held) {
		rmr_force_off(ia, region->local_key);
		close_unlocked(ia, region);
	}
	for (; lanes; lanes &= lanes - 1) {
		struct lane *lane = ia->runtime.lanes[__builtin_ctz(lanes)];

		lane_hold(lane);
		DEVICE_OPS(ia)->region_closed(lane->views);
	}
	pz_of(region->pz)->users--;
}

static ALWAYS_INLINE enum dapl_refusal judge(const struct dapl_region *region,
					     const struct dapl_ep *ep, uint64_t address,
					     uint64_t length, uint32_t rights)
{
	if (!region || (region->parent && load_relaxed(&rmr_of(region)->failed)))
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
	const struct dapl_region *region = key_find_remote(lane_of(ep->lane), ep, key);

	if (unlikely(judge(region, ep, address, length, rights)))
		return NULL;
	return (void *)(uintptr_t)(region->address + (address - region->base));
}

enum dapl_refusal dapl_remote_refusal(const struct dapl_ep *ep, uint32_t key, uint64_t address,
				      uint64_t length, uint32_t rights)
{
	return judge(key_find_remote(lane_of(ep->lane), ep, key), ep, address, length, rights);
}

bool work_recheck(struct lane *lane, const struct dapl_ep *ep, const struct dapl_pz *pz,
		  struct dapl_work *work)
{
	for (size_t i = 0; i < work->segment_count; i++) {
		const struct dapl_segment *segment = &work->segments[i];
		const struct dapl_region *region = key_find_local(lane, segment->key);

		/* A read into a window keeps the window's key, if that is of use locally. */
		if (!region && work->op == DAPL_OP_READ)
			region = key_find_remote(lane, ep, segment->key);
		if (!region || region->pz != pz ||
		    !region_covers(region, segment->address - region->address, segment->length))
			return false;
	}
	work->key_epoch = lane_key_epoch(lane);
	return true;
}

bool dapl_work_recheck(const struct dapl_ep *ep, struct dapl_work *work)
{
	return work_recheck(lane_of(ep->lane), ep,
			    work->op == DAPL_OP_RECEIVE && ep->srq ? ep->srq->pz : ep->pz, work);
}
