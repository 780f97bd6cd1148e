/* The provider's calls of these come here first, because the program exports them. */
#include "test/common/next.h"
#include "test/ofi/ends.h"

atomic_int evds_with_a_cno, registrations;
const char *denied_attribute;
DAT_SEG_LENGTH rdma_limit;

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno)
{
	evds_with_a_cno += (cno != NULL) - (query_evd(evd).cno_handle != NULL);
	return NEXT(dat_evd_modify_cno)(evd, cno);
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS rights,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *key,
			  DAT_RMR_CONTEXT *remote_key, DAT_VLEN *registered_length,
			  DAT_VADDR *registered_address)
{
	registrations++;
	return NEXT(dat_lmr_create)(ia, type, region, length, pz, rights, va_type, lmr, key,
				    remote_key, registered_length, registered_address);
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	static DAT_NAMED_ATTR denial = { .value = "FALSE" };
	const DAT_RETURN status =
		NEXT(dat_ia_query)(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

	if (!status && ia_attr && rdma_limit)
		ia_attr->max_rdma_size = rdma_limit;
	/* The others are still found among the provider's attributes. */
	if (!status && ia_attr && denied_attribute) {
		denial.name = denied_attribute;
		ia_attr->transport_attr = &denial;
		ia_attr->num_transport_attr = 1;
	}
	return status;
}
