/* Memory windows: making, unbinding and freeing them. Binding one is a post. */
#include "dapl_common/memory/memory.h"
#include "dapl_common/object/calls.h"

static void undo_bind(struct task *task)
{
	struct rmr *rmr = container_of(task, struct rmr, undo);

	if (rmr->failed)
		rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
}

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
	rmr->undo.run = undo_bind;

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

void rmr_hold(struct rmr *rmr)
{
	struct ia *ia = rmr->object.ia;

	mutex_lock(&ia->keys_mutex);
	const struct dapl_ep *ep = rmr->pub.ep;
	mutex_unlock(&ia->keys_mutex);
	if (ep)
		dapl_lane_hold(ep->lane);
}

void rmr_unbind(struct rmr *rmr, enum dapl_key_end why)
{
	struct ia *ia = rmr->object.ia;
	struct dapl_region *window = &rmr->pub;

	rmr_hold(rmr);
	if (!window->parent)
		return;
	keys_withdraw(ia, window, why);
	list_remove(&rmr->ep_node);
	mutex_lock(&ia->keys_mutex);
	rmr->failed = false;
	lmr_of(window->parent)->windows--;
	*window = (struct dapl_region){ .provider = window->provider,
					.kind = window->kind,
					.pz = window->pz };
	mutex_unlock(&ia->keys_mutex);
}

/* The window may have been freed or bound again since. Other lanes may have it, too. */
void rmr_bind_failed(struct ia *ia, struct rmr *rmr, uint32_t key)
{
	mutex_lock(&ia->keys_mutex);
	if (keymap_find(&ia->remote_keys, key) == &rmr->pub) {
		rmr->failed = true;
		task_queue(&ia->runtime, &rmr->undo);
	}
	mutex_unlock(&ia->keys_mutex);
}

void rmr_force_off(struct ia *ia, uint32_t key)
{
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_RMR]) {
		struct rmr *rmr = container_of(node, struct rmr, object.node);

		if (rmr->left_key != key)
			continue;
		rmr_hold(rmr);
		if (rmr->pub.parent)
			rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
		else
			keys_withdraw(ia, &rmr->pub, DAPL_KEY_WITHDRAWN);
	}
}

bool dapl_window_invalidate(struct dapl_ep *ep, uint32_t key)
{
	struct dapl_region *window = key_find_remote(lane_of(ep->lane), ep, key);

	if (!window || window->ep != ep || rmr_of(window)->failed)
		return false;
	rmr_unbind(rmr_of(window), DAPL_KEY_INVALIDATED);
	return true;
}

static DAT_RMR_PARAM describe(struct ia *ia, struct rmr *rmr)
{
	rmr_hold(rmr);

	const struct dapl_region *window = &rmr->pub;
	const struct dapl_region *lmr = window->parent;
	DAT_RMR_PARAM param = {
		.ia_handle = ia_consumer_handle(ia),
		.pz_handle = pz_of(window->pz),
		.mem_priv = (DAT_MEM_PRIV_FLAGS)window->rights,
		.rmr_context = window->remote_key,
		.rmr_scope =
			window->kind == DAPL_REGION_EP_WINDOW ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ,
		.va_type = rmr->va_type,
	};
	if (lmr)
		param.lmr_triplet = (DAT_LMR_TRIPLET){
			.virtual_address = lmr->base + (window->address - lmr->address),
			.segment_length = (DAT_SEG_LENGTH)window->length,
			.lmr_context = lmr->local_key,
		};
	return param;
}

DEFINE_QUERY(rmr, RMR, describe)

void rmr_destroy(struct rmr *rmr)
{
	struct ia *ia = rmr->object.ia;

	rmr_hold(rmr);

	const uint32_t key = rmr->pub.remote_key;
	rmr_unbind(rmr, DAPL_KEY_WITHDRAWN);
	task_cancel(&ia->runtime, &rmr->undo);

	struct dapl_region window = rmr->pub;
	object_free(&rmr->object);
	if (key)
		keys_await_peers(ia, key);
	region_close(ia, &window, ia->runtime.one_lock);
}

DEFINE_FREE(rmr, RMR, RMR, DAT_SUCCESS, rmr_destroy)
