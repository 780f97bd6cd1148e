/*
 * Preloaded into Debian's tools in a guest, where they lose their own races: dtest gives its
 * address away before it listens, and dtestcm's server needs every connection to start before any
 * ends. Each variable names a file.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <dat2/udat.h>

#include "test/common/next.h"

static void await_file(const char *variable)
{
	const char *path = getenv(variable);

	while (path && access(path, F_OK) != 0)
		usleep(10000);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	const DAT_RETURN status = NEXT(dat_psp_create)(ia, qual, evd, flags, psp);
	const char *path = getenv("GATE_LISTENING");

	if (path)
		close(creat(path, 0600));
	return status;
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
			  DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos,
			  DAT_CONNECT_FLAGS flags)
{
	await_file("GATE_CONNECT");
	return NEXT(dat_ep_connect)(ep, address, qual, timeout, size, data, qos, flags);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags)
{
	await_file("GATE_DISCONNECT");
	return NEXT(dat_ep_disconnect)(ep, flags);
}
