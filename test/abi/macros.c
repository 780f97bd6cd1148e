/* Uses whose validity depends on the language. run.sh compiles this as each C and C++. */
#include <dat2/dat_ib_extensions.h>

DAT_RETURN use_macros(DAT_HANDLE handle, const DAT_IB_EXTENSION_EVENT_DATA *event);

DAT_RETURN use_macros(DAT_HANDLE handle, const DAT_IB_EXTENSION_EVENT_DATA *event)
{
	DAT_PROVIDER_ATTR attr;
	DAT_RETURN status = dat_ia_query(handle, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr);

	status |= dat_cno_modify_agent(handle, DAT_OS_WAIT_PROXY_AGENT_NULL);
	status |= dat_ib_ud_ah_free(handle, &event->remote_ah);
	status |= dat_ib_ud_cm_free(handle, event->context);
#ifndef __cplusplus
	status |= dat_ib_ud_cm_free(handle, event->context.as_ptr);
#endif
	return status;
}
