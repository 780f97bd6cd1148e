/* Memory windows. A bind takes effect when it is posted; its completion keeps its place in line. */
#include "dapl_common/calls.h"
#include "dapl_common/post.h"

static DAT_RETURN create(DAT_PZ_HANDLE pz_handle, enum dapl_region_kind kind, uint32_t feature,
			 DAT_RMR_HANDLE *handle)
{
	struct pz *pz = pz_handle;
	struct ia *ia = enter(pz_handle, DAT_HANDLE_TYPE_PZ);

	if (!ia)
		return BAD_HANDLE(_PZ);
	if (!handle)
		return leave(ia, BAD_ARGUMENT(2));
	if (!ia_has(ia, feature))
		return leave(ia, DAPL_NOT_SUPPORTED);

	struct rmr *rmr = object_new(ia, DAT_HANDLE_TYPE_RMR, sizeof(*rmr));
	if (!rmr)
		return leave(ia,
			     DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION));
	rmr->pub = (struct dapl_region){ .kind = kind, .pz = &pz->pub };
	list_init(&rmr->ep_node);

	const DAT_RETURN status = region_open(ia, &rmr->pub);
	if (status) {
		object_free(&rmr->object);
		return leave(ia, status);
	}
	ia->counters[DCNT_IA_RMR_CREATE]++;
	*handle = rmr;
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle)
{
	return create(pz, DAPL_REGION_ZONE_WINDOW, DAPL_FEATURE_ZONE_WINDOWS, handle);
}

DAT_RETURN rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *handle)
{
	return create(pz, DAPL_REGION_EP_WINDOW, DAPL_FEATURE_EP_WINDOWS, handle);
}

void rmr_unbind(struct rmr *rmr, enum dapl_key_end why)
{
	struct dapl_region *window = &rmr->pub;

	if (!window->parent)
		return;
	region_withdraw_keys(rmr->object.ia, window, why);
	lmr_of(window->parent)->windows--;
	list_remove(&rmr->ep_node);
	*window = (struct dapl_region){ .provider = window->provider,
					.kind = window->kind,
					.pz = window->pz };
}

void rmr_force_off(struct ia *ia, uint32_t key)
{
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_RMR]) {
		struct rmr *rmr = container_of(node, struct rmr, object.node);

		if (rmr->left_key != key)
			continue;
		if (rmr->pub.parent)
			rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
		else
			region_withdraw_keys(ia, &rmr->pub, DAPL_KEY_WITHDRAWN);
	}
}

bool dapl_window_invalidate(struct dapl_ep *ep, uint32_t key)
{
	struct dapl_region *window = keys_find(&ia_of(ep->ia)->remote_keys, key);

	if (!window || window->ep != ep)
		return false;
	rmr_unbind(rmr_of(window), DAPL_KEY_INVALIDATED);
	return true;
}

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

	const DAT_RETURN status = region_issue_keys(ia, &window);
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

	const struct dapl_region *region = keys_find(&ia->local_keys, range->lmr_context);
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
	const uint32_t limit = ia->pub.max_rebinds;

	if (!limit || count_rebinds(&ep->pub.requests) < limit)
		return true;
	/* Suppressed ones are known to be done only when something after them is. */
	if (ia->ops.drain)
		ia->ops.drain(&ep->pub);
	ia->ops.poll(&ia->pub, ep->pub.request_evd);
	return count_rebinds(&ep->pub.requests) < limit;
}

static DAT_RETURN bind_locked(struct ia *ia, struct rmr *rmr, struct lmr *lmr,
			      const DAT_LMR_TRIPLET *range, uint32_t rights, DAT_VA_TYPE va_type,
			      struct ep *ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct dapl_work *work;
	DAT_RETURN status = request_begin(ia, ep, DAPL_OP_BIND, cookie, flags, &work);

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
	if (ep->phase != PHASE_CONNECTED)
		return request_submit(ia, ep, work);

	work->immediate = rmr->pub.ep && range->segment_length;
	if (work->immediate && !has_room_to_rebind(ia, ep))
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_CREDITS);
	if (rmr->pub.parent)
		rmr->left_key = rmr->pub.parent->local_key;
	rmr_unbind(rmr, DAPL_KEY_REBOUND);
	rmr->va_type = va_type;
	if (range->segment_length)
		status = open_window(ia, rmr, lmr, range, rights, ep);
	if (!status)
		status = request_submit(ia, ep, work);
	if (status) {
		rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
	} else if (rmr->pub.parent) {
		/* A device chooses the key as it takes the post. */
		work->remote_key = rmr->pub.remote_key;
		keys_insert(&ia->remote_keys, rmr->pub.remote_key, &rmr->pub);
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

	struct ep *ep = object_of(ia, ep_handle, DAT_HANDLE_TYPE_EP);
	if (!ep)
		return leave(ia, BAD_HANDLE(_EP));
	if (!range)
		return leave(ia, BAD_ARGUMENT(3));

	struct lmr *lmr = lmr_to_bind(ia, lmr_handle, range);
	const DAT_RETURN status =
		bind_locked(ia, rmr, lmr, range, rights, va_type, ep, cookie, flags);
	if (!status && key)
		*key = rmr->pub.remote_key;
	return leave(ia, status);
}

DAT_RETURN rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	const struct rmr *rmr = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_RMR);

	(void)mask;
	if (!ia)
		return BAD_HANDLE(_RMR);
	if (!param)
		return leave(ia, BAD_ARGUMENT(3));

	const struct dapl_region *window = &rmr->pub;
	const struct dapl_region *lmr = window->parent;
	*param = (DAT_RMR_PARAM){
		.ia_handle = ia_consumer_handle(ia),
		.pz_handle = pz_of(window->pz),
		.mem_priv = (DAT_MEM_PRIV_FLAGS)window->rights,
		.rmr_context = window->remote_key,
		.rmr_scope =
			window->kind == DAPL_REGION_EP_WINDOW ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ,
		.va_type = rmr->va_type,
	};
	if (lmr)
		param->lmr_triplet = (DAT_LMR_TRIPLET){
			.virtual_address = lmr->base + (window->address - lmr->address),
			.segment_length = (DAT_SEG_LENGTH)window->length,
			.lmr_context = lmr->local_key,
		};
	return leave(ia, DAT_SUCCESS);
}

void rmr_destroy(struct rmr *rmr)
{
	struct ia *ia = rmr->object.ia;
	struct dapl_region window;

	rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
	window = rmr->pub;
	object_free(&rmr->object);
	region_close(ia, &window);
}

DAT_RETURN rmr_free(DAT_RMR_HANDLE handle)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_RMR);

	if (!ia)
		return BAD_HANDLE(_RMR);
	rmr_destroy(handle);
	ia->counters[DCNT_IA_RMR_FREE]++;
	return leave(ia, DAT_SUCCESS);
}
