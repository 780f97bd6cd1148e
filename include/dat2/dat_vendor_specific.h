/* The place that DAT reserves for an implementation's own definitions. */
#ifndef _DAT_VENDOR_SPECIFIC_H_
#define _DAT_VENDOR_SPECIFIC_H_

#include <dat2/dat_nudapl.h>

#endif
