/*
 * A provider believes the personality, and so claims what the software device under it cannot do.
 * The model does not make up for that: it takes those claims back.
 */
#include <string.h>

#include <dat2/udat.h>

#include <dat2/dat_nudapl.h>

#include "test/cards/model/model.h"

static void take_back(DAT_NAMED_ATTR *attributes, DAT_COUNT count)
{
	const char *name =
		model_is_on_iwarp ? NUDAPL_ATTR_HEARS_OF_FAILURE : NUDAPL_ATTR_WINDOW_BOUNDS;

	for (DAT_COUNT i = 0; i < count; i++) {
		if (strcmp(attributes[i].name, name) == 0)
			attributes[i].value = "FALSE";
	}
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	const DAT_RETURN status =
		NEXT(dat_ia_query)(ia, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);

	if (status || !provider_mask)
		return status;
	take_back(provider_attr->provider_specific_attr, provider_attr->num_provider_specific_attr);
	if (model_is_on_iwarp)
		provider_attr->completion_flags_supported &= ~DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	return status;
}
