/* The report in Prometheus's text format, in which all samples of a metric stand together. */
#include <stdio.h>
#include <string.h>

#include "tools/datstat/datstat.h"

struct metric {
	const char *name;  /* a counter's ends in "_total" */
	const char *array; /* of the adapter, or NULL for the adapter itself */
	const char *key;
	const char *help;
};

static const struct metric metrics[] = {
	{ "registered_bytes", NULL, "registered_bytes", "Memory in LMRs." },
	{ "regions", NULL, "regions", "LMRs." },
	{ "windows", NULL, "windows", "RMRs." },
	{ "connections_made_total", NULL, "connections_made", "Connections established." },
	{ "connections_broken_total", NULL, "connections_broken",
	  "Connections that ended as BROKEN." },
	{ "requests_rejected_total", NULL, "requests_rejected",
	  "Requests that the program rejected." },
	{ "evd_events", "evds", "queued", "Events that have not been dequeued." },
	{ "evd_length", "evds", "length", "Events that the EVD is made for." },
	{ "evd_waited_seconds", "evds", "waited_seconds", "Time that a thread has waited on it." },
	{ "srq_receives", "srqs", "receives", "Receives posted to the SRQ." },
	{ "endpoint_outstanding_requests", "endpoints", "outstanding_requests",
	  "Requests not completed." },
	{ "endpoint_posted_receives", "endpoints", "posted_receives", "Receives not completed." },
	{ "endpoint_working_paths", "endpoints", "working_paths",
	  "Paths of Multipath TCP that work." },
	{ "endpoint_sends_total", "endpoints", "sends", "Sends posted." },
	{ "endpoint_sent_bytes_total", "endpoints", "sent_bytes", "Bytes of the sends." },
	{ "endpoint_receives_total", "endpoints", "receives", "Receives completed." },
	{ "endpoint_received_bytes_total", "endpoints", "received_bytes",
	  "Bytes of the receives." },
	{ "endpoint_writes_total", "endpoints", "writes", "RDMA writes posted." },
	{ "endpoint_written_bytes_total", "endpoints", "written_bytes", "Bytes of the writes." },
	{ "endpoint_reads_total", "endpoints", "reads", "RDMA reads posted." },
	{ "endpoint_read_bytes_total", "endpoints", "read_bytes", "Bytes of the reads." },
	{ "endpoint_atomics_total", "endpoints", "atomics", "Atomics posted." },
};

static void print_heading(const char *name, const char *help)
{
	printf("# HELP nudapl_%s %s\n# TYPE nudapl_%s %s\n", name, help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
}

/* The text is printable, so only these two characters need care. */
static void print_label(const char *label, json_object *object, const char *key)
{
	if (!has(object, key))
		return;
	printf(",%s=\"", label);
	for (const char *c = text_at(object, key); *c; c++)
		printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
	putchar('"');
}

/* Leaves the labels open. `object` may be NULL. */
static void begin_sample(const char *name, json_object *process, json_object *adapter,
			 json_object *object)
{
	printf("nudapl_%s{pid=\"%s\"", name, text_at(process, "pid"));
	print_label("command", process, "command");
	print_label("adapter", adapter, "name");
	print_label("number", adapter, "number");
	print_label("handle", object, "handle");
	print_label("peer", object, "peer");
	print_label("qualifier", object, "qualifier");
}

static void print_value(const struct metric *metric, json_object *process, json_object *adapter,
			json_object *object)
{
	json_object *owner = object ? object : adapter;

	if (!has(owner, metric->key))
		return;
	begin_sample(metric->name, process, adapter, object);
	printf("} %.17g\n", number_at(owner, metric->key));
}

static void print_values(const struct metric *metric, json_object *process, json_object *adapter)
{
	if (!metric->array) {
		print_value(metric, process, adapter, NULL);
		return;
	}
	for_each_element (object, adapter, metric->array)
		print_value(metric, process, adapter, object);
}

static void print_up(const struct metric *metric, json_object *process, json_object *adapter)
{
	begin_sample(metric->name, process, adapter, NULL);
	printf("} %d\n", !has(adapter, "problem"));
}

static void print_stopped(const struct metric *metric, json_object *process, json_object *adapter)
{
	begin_sample(metric->name, process, adapter, NULL);
	printf("} %.0f\n", number_at(process, "stopped"));
}

static void print_info(const struct metric *metric, json_object *process, json_object *adapter)
{
	for_each_element (endpoint, adapter, metric->array) {
		begin_sample(metric->name, process, adapter, endpoint);
		print_label("state", endpoint, "state");
		print_label("transport", endpoint, "transport");
		print_label("path", endpoint, "path");
		puts("} 1");
	}
}

static void print_stalls(const struct metric *metric, json_object *process, json_object *adapter)
{
	for_each_element (object, adapter, metric->array) {
		for_each_element (stall, object, "stalls") {
			begin_sample(metric->name, process, adapter, object);
			print_label("kind", stall, "kind");
			printf("} %.3f\n", number_at(stall, "seconds"));
		}
	}
}

static void print_metric(json_object *report, const struct metric *metric,
			 void (*print)(const struct metric *, json_object *, json_object *))
{
	print_heading(metric->name, metric->help);
	for_each_element (process, report, "processes") {
		for_each_element (adapter, process, "adapters")
			print(metric, process, adapter);
	}
}

void print_prometheus(json_object *report)
{
	print_metric(report,
		     &(struct metric){ .name = "up", .help = "1 if the adapter has answered." },
		     print_up);
	print_metric(report,
		     &(struct metric){ .name = "stopped", .help = "1 if its process is stopped." },
		     print_stopped);
	print_metric(report,
		     &(struct metric){ "endpoint_info", "endpoints", NULL,
				       "An endpoint's state and path." },
		     print_info);
	print_metric(report,
		     &(struct metric){ "endpoint_stalled_seconds", "endpoints", NULL,
				       "Time that it has been stalled." },
		     print_stalls);
	print_metric(report,
		     &(struct metric){ "request_stalled_seconds", "connection_requests", NULL,
				       "Time that it has had no answer." },
		     print_stalls);
	for (size_t i = 0; i < sizeof(metrics) / sizeof(metrics[0]); i++)
		print_metric(report, &metrics[i], print_values);
}
