/* Protection zones. */
#include "dapl_common/memory/memory.h"
#include "dapl_common/object/calls.h"

DAT_RETURN pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (!handle)
		return leave(ia, BAD_ARGUMENT(2));

	struct pz *pz = object_new(ia, DAT_HANDLE_TYPE_PZ, sizeof(*pz));
	if (!pz)
		return leave(
			ia, DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_PROTECTION_DOMAIN));
	ia->last_pz_id = ia->last_pz_id % UINT32_MAX + 1;
	pz->pub.id = ia->last_pz_id;

	const DAT_RETURN status = DEVICE_CALL(ia, pz_open, &pz->pub);
	if (status) {
		object_free(&pz->object);
		return leave(ia, status);
	}
	ia->counters[DCNT_IA_PZ_CREATE]++;
	*handle = pz;
	return leave(ia, DAT_SUCCESS);
}

static DAT_PZ_PARAM describe(struct ia *ia, const struct pz *pz)
{
	(void)pz;
	return (DAT_PZ_PARAM){ ia_consumer_handle(ia) };
}

DEFINE_QUERY(pz, PZ, describe)

void pz_destroy(struct pz *pz)
{
	struct ia *ia = pz->object.ia;

	DEVICE_CALL(ia, pz_close, &pz->pub);
	object_free(&pz->object);
}

DEFINE_FREE(pz, PZ, PZ, ((struct pz *)handle)->users ? BAD_STATE(PZ_IN_USE) : DAT_SUCCESS,
	    pz_destroy)
