/* Local memory regions. Registering is on the data path of an MPI. */
#include <inttypes.h>

#include <dapl/kit/access.h>
#include <dapl/kit/log.h>

#include "dapl_common/memory/memory.h"
#include "dapl_common/object/calls.h"

static DAT_RETURN locate(const struct ia *ia, DAT_MEM_TYPE type,
			 const DAT_REGION_DESCRIPTION *description, DAT_VLEN length,
			 struct dapl_region *region)
{
	const struct lmr *other;

	region->length = length;
	switch (type) {
	case DAT_MEM_TYPE_VIRTUAL:
		region->address = (uintptr_t)description->for_va;
		break;
	case DAT_MEM_TYPE_SHARED_VIRTUAL:
		region->address = (uintptr_t)description->for_shared_memory.virtual_address;
		region->kind = DAPL_REGION_SHARED;
		break;
	case DAT_MEM_TYPE_LMR:
		other = object_of(ia, description->for_lmr_handle, DAT_HANDLE_TYPE_LMR);
		if (!other)
			return BAD_HANDLE(_LMR);
		region->address = other->pub.address;
		region->length = other->pub.length;
		region->kind = other->pub.kind;
		break;
	default:
		return BAD_ARGUMENT(2);
	}
	if (!region->length)
		return DAPL_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	if (!region->address)
		return BAD_ARGUMENT(3);
	return region->length > UINTPTR_MAX - region->address ? BAD_ARGUMENT(4) : DAT_SUCCESS;
}

static COLD DAT_RETURN check_memory(const struct ia *ia, const struct dapl_region *region)
{
	const void *bytes = (const void *)(uintptr_t)region->address;
	const bool writing =
		region->rights & (DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |
				  DAT_IB_MEM_PRIV_REMOTE_ATOMIC);

	if (memory_allows(bytes, region->length, writing ? ACCESS_WRITE : ACCESS_READ))
		return DAT_SUCCESS;
	log_error("%s: cannot register %" PRIu64 " bytes at %p: not all of them can be %s",
		  ia->info.name, region->length, bytes, writing ? "written" : "read");
	return BAD_ARGUMENT(3);
}

static DAT_RETURN enrol(struct ia *ia, const struct dapl_region *wanted, struct lmr **out)
{
	struct lmr *lmr = object_new(ia, DAT_HANDLE_TYPE_LMR, sizeof(*lmr));

	if (!lmr)
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
	lmr->pub = *wanted;

	DAT_RETURN status = region_open(ia, &lmr->pub);
	if (status)
		goto free_object;
	status = keys_issue(ia, &lmr->pub);
	if (status)
		goto close_region;
	keys_publish(ia, &lmr->pub);
	ia->counters[DCNT_IA_LMR_CREATE]++;
	*out = lmr;
	return DAT_SUCCESS;

close_region:
	region_close(ia, &lmr->pub, 0);
free_object:
	object_free(&lmr->object);
	return status;
}

DAT_RETURN lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type,
		      DAT_REGION_DESCRIPTION description, DAT_VLEN length, DAT_PZ_HANDLE pz_handle,
		      DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_LMR_HANDLE *handle,
		      DAT_LMR_CONTEXT *local_key, DAT_RMR_CONTEXT *remote_key,
		      DAT_VLEN *registered_length, DAT_VADDR *registered_address)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);
	struct lmr *lmr;

	if (!ia)
		return BAD_HANDLE(_IA);

	struct pz *pz = object_of(ia, pz_handle, DAT_HANDLE_TYPE_PZ);
	if (!pz)
		return leave(ia, BAD_HANDLE(_PZ));
	if (rights & ~KNOWN_RIGHTS)
		return leave(ia, BAD_ARGUMENT(6));
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return leave(ia, BAD_ARGUMENT(7));
	if (va_type == DAT_VA_TYPE_ZB && !ia_has(ia, DAPL_FEATURE_ZERO_BASED))
		return leave(ia, DAPL_NOT_SUPPORTED);
	if (!handle)
		return leave(ia, BAD_ARGUMENT(8));

	struct dapl_region region = { .rights = rights, .pz = &pz->pub };
	DAT_RETURN status = locate(ia, type, &description, length, &region);
	region.base = va_type == DAT_VA_TYPE_ZB ? 0 : region.address;
	if (!status && ia->checks_memory)
		status = check_memory(ia, &region);
	if (!status)
		status = enrol(ia, &region, &lmr);
	if (status)
		return leave(ia, status);
	lmr->type = type;
	lmr->description = description;
	lmr->va_type = va_type;
	*handle = lmr;
	if (local_key)
		*local_key = lmr->pub.local_key;
	if (remote_key)
		*remote_key = lmr->pub.remote_key;
	if (registered_length)
		*registered_length = lmr->pub.length;
	if (registered_address)
		*registered_address = lmr->pub.base;
	return leave(ia, DAT_SUCCESS);
}

static DAT_LMR_PARAM describe(struct ia *ia, const struct lmr *lmr)
{
	return (DAT_LMR_PARAM){
		.ia_handle = ia_consumer_handle(ia),
		.mem_type = lmr->type,
		.region_desc = lmr->description,
		.length = lmr->pub.length,
		.pz_handle = pz_of(lmr->pub.pz),
		.mem_priv = (DAT_MEM_PRIV_FLAGS)lmr->pub.rights,
		.va_type = lmr->va_type,
		.lmr_context = lmr->pub.local_key,
		.rmr_context = lmr->pub.remote_key,
		.registered_size = lmr->pub.length,
		.registered_address = lmr->pub.base,
	};
}

DEFINE_QUERY(lmr, LMR, describe)

void lmr_destroy(struct lmr *lmr)
{
	struct ia *ia = lmr->object.ia;
	const uint32_t lanes = keys_withdraw(ia, &lmr->pub, DAPL_KEY_WITHDRAWN);
	struct dapl_region region = lmr->pub;

	/* The handle dies before the lock is let go. */
	object_free(&lmr->object);
	keys_await_peers(ia, region.remote_key);
	region_close(ia, &region, lanes);
}

DEFINE_FREE(lmr, LMR, LMR, ((struct lmr *)handle)->windows ? BAD_STATE(LMR_IN_USE) : DAT_SUCCESS,
	    lmr_destroy)

/* Memory is coherent on every machine that Linux's RDMA supports: ordering is all that is left. */
DAT_RETURN lmr_sync_rdma_read(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET *segments,
			      DAT_VLEN count)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (count && !segments)
		return leave(ia, BAD_ARGUMENT(2));
	for (DAT_VLEN i = 0; i < count; i++) {
		const struct dapl_region *region =
			keymap_find(&ia->local_keys, segments[i].lmr_context);

		if (!region || !region_covers(region, segments[i].virtual_address - region->base,
					      segments[i].segment_length))
			return leave(ia, BAD_ARGUMENT(2));
	}
	full_fence();
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	return lmr_sync_rdma_read(ia, segments, count);
}
