/* DAT calls that end the program if they fail. */
#ifndef BENCH_HOST_CHECKED_H
#define BENCH_HOST_CHECKED_H

#include <err.h>

#include "tools/common/tool.h"

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

static inline void check(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		errx(1, "%s: %s", call, tool_status(status).text);
}

static inline DAT_EVENT_DATA await(DAT_EVD_HANDLE from, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	CHECK(dat_evd_wait, from, 10000000, 1, &event, &more);
	if (event.event_number != number)
		errx(1, "got %s", tool_event(event.event_number).text);
	return event.event_data;
}

#endif
