#include "tools/datperf/others.h"

#include <stdlib.h>

static struct options options;
/* The first has the measured end's EVDs for transfers, and its own for connection events. */
static struct end near, far;

void others_start(const struct end *end)
{
	const uint32_t count = end->options->others;

	if (!count)
		return;
	options = (struct options){
		.adapter = end->options->others_adapter ? end->options->others_adapter
							: end->options->adapter,
		.cpu = end->options->cpu,
		.timeout_s = end->options->timeout_s,
		.size = 1,
		.window = 1,
		.connections = count,
	};
	pin(UNSET);
	end_open(&far, &options, true);
	end_prepare(&far);
	near = *end;
	near.eps = calloc(count, sizeof(*near.eps));
	if (!near.eps)
		fail("cannot allocate the endpoints: %m");
	CHECK(dat_evd_create, near.ia, (DAT_COUNT)count, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG,
	      &near.connection_evd);

	struct service service = service_open(&far);
	for (uint32_t i = 0; i < count; i++) {
		near.eps[i] = end_make_ep(&near, 1, 1, NULL);
		establish(&near, &far, &service, i);
	}
	service_close(&service);
}

void others_stop(void)
{
	if (!near.eps)
		return;
	for (uint32_t i = 0; i < options.connections; i++) {
		CHECK(dat_ep_free, near.eps[i]);
		CHECK(dat_ep_free, far.eps[i]);
	}
	CHECK(dat_evd_free, near.connection_evd);
	free(near.eps);
	end_release(&far);
	end_close(&far);
}
