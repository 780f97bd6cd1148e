/* Preloaded into a rank, it prints what each DAT endpoint has received, and by which transport. */
#include <dlfcn.h>
#include <stdio.h>

#include "tools/common/tool.h"

#include <dat2/dat_ib_extensions.h>

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep)
{
	const char *transport = tool_transport(ep);
	DAT_UINT64 counts[DCNT_EP_ALL_COUNTERS];

	if (transport &&
	    dat_ib_query_counters(ep, DCNT_EP_ALL_COUNTERS, counts, 0) == DAT_SUCCESS) {
		printf("carried by %s: %llu sent %llu read\n", transport,
		       (unsigned long long)counts[DCNT_EP_RECV_DATA],
		       (unsigned long long)counts[DCNT_EP_POST_READ_DATA]);
		fflush(stdout);
	}
	return ((__typeof__(dat_ep_free) *)dlsym(RTLD_NEXT, "dat_ep_free"))(ep);
}
