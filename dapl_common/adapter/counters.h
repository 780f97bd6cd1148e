/* The counters extension. Each object keeps its own, under the adapter's lock. */
#ifndef DAPL_COMMON_COUNTERS_H
#define DAPL_COMMON_COUNTERS_H

#include "dapl_common/object/object.h"

/* `which` is one counter of the handle's kind, or that kind's ALL_COUNTERS. */
DAT_RETURN counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset);
DAT_RETURN counters_print(DAT_HANDLE handle, int which, bool reset);

/* Starting a group of an adapter's counters clears it. Stopping one prints it. */
DAT_RETURN counters_start(DAT_HANDLE handle, int group);
DAT_RETURN counters_stop(DAT_HANDLE handle, int group);

#endif
