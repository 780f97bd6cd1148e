/*
 * Lets a program on datcheck's fixture load with Debian's libdat2, which lacks one call that the
 * fixture refers to. Such a program cannot use windows.
 */
#include <dat2/udat.h>

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz_handle, DAT_RMR_HANDLE *rmr_handle)
{
	(void)pz_handle;
	(void)rmr_handle;
	return DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED;
}
