/* A preload that makes every adapter claim no SRQs, atomics or immediate data. */
#include <dat2/udat.h>

#include "test/common/next.h"

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	const DAT_RETURN status =
		NEXT(dat_ia_query)(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

	ia_attr->num_transport_attr = ia_attr->num_vendor_attr = 0;
	provider_attr->num_provider_specific_attr = 0;
	provider_attr->srq_supported = DAT_FALSE;
	return status;
}
