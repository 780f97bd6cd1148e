/* NuDAPL runs in user space only, so this adds nothing to dat_vendor_specific.h. */
#ifndef _UDAT_VENDOR_SPECIFIC_H_
#define _UDAT_VENDOR_SPECIFIC_H_

#include <dat2/dat_vendor_specific.h>

#endif
