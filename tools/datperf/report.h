/* The client's output: a table that grows as sizes finish, or one JSON object at the end. */
#ifndef DATPERF_REPORT_H
#define DATPERF_REPORT_H

#include "tools/common/json.h"
#include "tools/datperf/beside.h"
#include "tools/datperf/traffic.h"

struct report {
	const struct options *options;
	json_object *root, *results;
};

void report_begin(struct report *report, const struct end *end);
void report_result(struct report *report, const struct result *result);
void report_beside(struct report *report, const struct beside_result *beside);
void report_finish(struct report *report);

#endif
