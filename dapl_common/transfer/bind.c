/* Binding windows. A bind takes effect when it is posted, and completes in its turn. */
#include "dapl_common/object/calls.h"
#include "dapl_common/transfer/post.h"

/* No status of DAT's: the locks were let go, so that every handle has to be checked again. */
#define START_OVER ((DAT_RETURN)-1)

static DAT_RETURN check_bind(const struct ia *ia, const struct rmr *rmr, const struct lmr *lmr,
			     const DAT_LMR_TRIPLET *range, uint32_t rights, DAT_VA_TYPE va_type)
{
	const uint32_t writing = DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

	if (!lmr)
		return BAD_HANDLE(_LMR);
	if (rights & ~KNOWN_RIGHTS)
		return BAD_ARGUMENT(4);
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return BAD_ARGUMENT(5);
	if (va_type == DAT_VA_TYPE_ZB && !ia_has(ia, DAPL_FEATURE_ZERO_BASED))
		return DAPL_NOT_SUPPORTED;
	if (lmr->pub.pz != rmr->pub.pz)
		return DAPL_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	if (!region_covers(&lmr->pub, range->virtual_address - lmr->pub.base,
			   range->segment_length))
		return BAD_ARGUMENT(3);
	if ((rights & writing) && !(lmr->pub.rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return DAPL_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE);
	if ((rights & DAT_MEM_PRIV_REMOTE_READ_FLAG) &&
	    !(lmr->pub.rights & DAT_MEM_PRIV_LOCAL_READ_FLAG))
		return DAPL_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_READ);
	return DAT_SUCCESS;
}

static DAT_RETURN open_window(struct ia *ia, struct rmr *rmr, struct lmr *lmr,
			      const DAT_LMR_TRIPLET *range, uint32_t rights, struct ep *ep)
{
	struct dapl_region window = rmr->pub;

	window.rights = rights;
	window.address = lmr->pub.address + (range->virtual_address - lmr->pub.base);
	window.length = range->segment_length;
	window.base = rmr->va_type == DAT_VA_TYPE_ZB ? 0 : window.address;
	window.parent = &lmr->pub;
	window.ep = window.kind == DAPL_REGION_EP_WINDOW ? &ep->pub : NULL;
	window.local_key = lmr->pub.local_key;

	const DAT_RETURN status = keys_issue(ia, &window);
	if (status)
		return status;
	rmr->pub = window;
	lmr->windows++;
	if (window.ep)
		list_append(&ep->windows, &rmr->ep_node);
	return DAT_SUCCESS;
}

/* DAT 1.2 names the LMR only by the key in the range. */
static struct lmr *lmr_to_bind(const struct ia *ia, DAT_LMR_HANDLE handle,
			       const DAT_LMR_TRIPLET *range)
{
	if (handle)
		return handle;

	const struct dapl_region *region = keymap_find(&ia->local_keys, range->lmr_context);
	return region ? lmr_of(region) : NULL;
}

/* A bind's `immediate` says whether it counts towards max_rebinds. */
static uint32_t count_rebinds(const struct dapl_queue *requests)
{
	uint32_t count = 0;

	for (uint32_t number = requests->head; number != requests->tail; number++) {
		const struct dapl_work *work = dapl_queue_at(requests, number);

		count += work->op == DAPL_OP_BIND && work->immediate;
	}
	return count;
}

static bool has_room_to_rebind(struct ia *ia, struct ep *ep)
{
	const uint32_t limit = ia->info.max_rebinds;

	if (!limit || count_rebinds(&ep->pub.requests) < limit)
		return true;
	/* Suppressed ones are known to be done only when something after them is. */
	ep_ops(ep)->drain(&ep->pub);
	ep_poll(ep, ep->pub.request_evd);
	return count_rebinds(&ep->pub.requests) < limit;
}

static DAT_RETURN bind_locked(struct ia *ia, struct rmr *rmr, struct lmr *lmr,
			      const DAT_LMR_TRIPLET *range, uint32_t rights, DAT_VA_TYPE va_type,
			      struct ep *ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct dapl_work *work;
	DAT_RETURN status = request_begin(ep, DAPL_OP_BIND, cookie, flags, &work);

	if (status)
		return status;
	if (!object_of(ia, rmr, DAT_HANDLE_TYPE_RMR))
		return BAD_HANDLE(_RMR);
	if (ep->pub.pz != rmr->pub.pz)
		return DAPL_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	if (range->segment_length) {
		status = check_bind(ia, rmr, object_of(ia, lmr, DAT_HANDLE_TYPE_LMR), range, rights,
				    va_type);
		if (status)
			return status;
	}
	work->length = 0;
	work->segment_count = 0;
	work->window = &rmr->pub;
	work->remote_key = 0;
	rmr_hold(rmr);
	work->immediate = rmr->pub.ep && range->segment_length;
	if (work->immediate && ep->phase == PHASE_CONNECTED && !has_room_to_rebind(ia, ep))
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_CREDITS);
	if (ep->phase != PHASE_CONNECTED)
		return request_submit(ep, work);
	if (rmr->pub.parent)
		rmr->left_key = rmr->pub.parent->local_key;

	const uint32_t old_key = rmr->pub.remote_key;
	rmr_unbind(rmr, DAPL_KEY_REBOUND);
	if (old_key && keys_await_peers(ia, old_key))
		return START_OVER;
	rmr->va_type = va_type;
	if (range->segment_length)
		status = open_window(ia, rmr, lmr, range, rights, ep);
	if (!status)
		status = request_submit(ep, work);
	if (status) {
		rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
	} else if (rmr->pub.parent) {
		/* A device chooses the key as it takes the post. */
		work->remote_key = rmr->pub.remote_key;
		keys_publish(ia, &rmr->pub);
	}
	return status;
}

DAT_RETURN rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET *range,
		    DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
		    DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *key)
{
	struct rmr *rmr = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_RMR);

	if (!ia)
		return BAD_HANDLE(_RMR);

	DAT_RETURN status = START_OVER;
	while (status == START_OVER) {
		struct ep *ep = object_of(ia, ep_handle, DAT_HANDLE_TYPE_EP);

		if (!ep)
			return leave(ia, BAD_HANDLE(_EP));
		if (!range)
			return leave(ia, BAD_ARGUMENT(3));
		lane_hold(ep->object.lane);
		status = bind_locked(ia, rmr, lmr_to_bind(ia, lmr_handle, range), range, rights,
				     va_type, ep, cookie, flags);
	}
	if (!status && key)
		*key = rmr->pub.remote_key;
	return leave(ia, status);
}
