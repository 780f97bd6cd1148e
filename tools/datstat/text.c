/* The report for people: a line for each adapter, or all about some processes. */
#include <stdio.h>
#include <string.h>

#include "tools/datstat/datstat.h"

struct amount {
	char text[24];
};

static struct amount bytes_text(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
	struct amount amount;
	size_t unit = 0;

	for (; bytes >= 1024 && unit + 1 < sizeof(units) / sizeof(units[0]); unit++)
		bytes /= 1024;
	snprintf(amount.text, sizeof(amount.text), "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
	return amount;
}

static struct amount time_text(double seconds)
{
	const unsigned long long whole = (unsigned long long)seconds;
	struct amount amount;

	if (whole < 120)
		snprintf(amount.text, sizeof(amount.text), "%llu s", whole);
	else if (whole < 7200)
		snprintf(amount.text, sizeof(amount.text), "%llu min", whole / 60);
	else
		snprintf(amount.text, sizeof(amount.text), "%llu h", whole / 3600);
	return amount;
}

static bool is_true(json_object *object, const char *key)
{
	return json_object_get_boolean(json_object_object_get(object, key));
}

/* ---- The list */

struct totals {
	size_t connected, stalled;
	bool has_rates;
	double transfers, bytes; /* a second */
};

static struct totals add_up(json_object *adapter)
{
	struct totals totals = { 0 };

	for_each_element (request, adapter, "connection_requests")
		totals.stalled += length_at(request, "stalls") > 0;
	for_each_element (endpoint, adapter, "endpoints") {
		json_object *rates = json_object_object_get(endpoint, "per_second");

		totals.connected += strcmp(text_at(endpoint, "state"), "CONNECTED") == 0;
		totals.stalled += length_at(endpoint, "stalls") > 0;
		totals.has_rates |= rates != NULL;
		for (size_t i = 0; i < COUNTER_COUNT; i++)
			*(i % 2 ? &totals.bytes : &totals.transfers) +=
				number_at(rates, counters[i]);
	}
	return totals;
}

static void print_row(json_object *process, json_object *adapter)
{
	const struct totals totals = add_up(adapter);

	printf("%7s  %-10s %-15s %-14s", text_at(process, "pid"), text_at(process, "user"),
	       text_at(process, "command"), text_at(adapter, "name"));
	if (has(adapter, "problem")) {
		printf(" %s\n", text_at(adapter, "problem"));
		return;
	}
	printf(" %9zu %7zu %10s", totals.connected, totals.stalled,
	       bytes_text(number_at(adapter, "registered_bytes")).text);
	if (totals.has_rates)
		printf("  %.0f transfers/s, %s/s", totals.transfers, bytes_text(totals.bytes).text);
	putchar('\n');
}

void print_list(json_object *report)
{
	if (!length_at(report, "processes")) {
		puts("No process has an adapter open.");
		return;
	}
	printf("%7s  %-10s %-15s %-14s %9s %7s %10s\n", "PID", "USER", "COMMAND", "ADAPTER",
	       "CONNECTED", "STALLED", "REGISTERED");
	for_each_element (process, report, "processes") {
		for_each_element (adapter, process, "adapters")
			print_row(process, adapter);
	}
}

/* ---- The details */

static void print_peer(json_object *object)
{
	printf("peer %s", text_at(object, "peer"));
	if (has(object, "peer_port"))
		printf(" port %s", text_at(object, "peer_port"));
	if (has(object, "peer_process"))
		printf(" process %s%s", text_at(object, "peer_process"),
		       is_true(object, "peer_stopped") ? " (stopped)" : "");
	printf(", qualifier %s", text_at(object, "qualifier"));
}

static void print_stalls(json_object *adapter, const char *array, const char *noun)
{
	for_each_element (object, adapter, array) {
		if (!length_at(object, "stalls"))
			continue;
		printf("  STALLED: %s %s", noun, text_at(object, "handle"));
		if (has(object, "peer")) {
			printf(", ");
			print_peer(object);
		}
		putchar('\n');
		for_each_element (stall, object, "stalls")
			printf("    %s, for %s\n", text_at(stall, "text"),
			       time_text(number_at(stall, "seconds")).text);
	}
}

static void print_evd(json_object *evd)
{
	printf("  EVD %s (%s): %s of %s events queued", text_at(evd, "handle"),
	       text_at(evd, "events"), text_at(evd, "queued"), text_at(evd, "length"));
	if (has(evd, "cno"))
		printf(", CNO %s", text_at(evd, "cno"));
	if (has(evd, "waited_seconds"))
		printf(", a thread has waited for %s",
		       time_text(number_at(evd, "waited_seconds")).text);
	putchar('\n');
}

/* Both kinds of message always, and the other transfers if there have been any. */
static void print_traffic(const char *label, json_object *counts, json_object *endpoint)
{
	printf("    %s:", label);
	for (size_t i = 0; i < COUNTER_COUNT; i += 2) {
		if (i > 2 && !number_at(endpoint, counters[i]))
			continue;
		printf("%s %s %.0f", i ? "," : "", counters[i], number_at(counts, counters[i]));
		if (i + 1 < COUNTER_COUNT)
			printf(" (%s)", bytes_text(number_at(counts, counters[i + 1])).text);
	}
	putchar('\n');
}

static void print_queues(json_object *endpoint)
{
	printf("    outstanding: %s of %s requests", text_at(endpoint, "outstanding_requests"),
	       text_at(endpoint, "request_depth"));
	if (has(endpoint, "request_evd"))
		printf(" (EVD %s)", text_at(endpoint, "request_evd"));
	if (has(endpoint, "srq"))
		printf(", receives from SRQ %s", text_at(endpoint, "srq"));
	else
		printf(", %s of %s receives", text_at(endpoint, "posted_receives"),
		       text_at(endpoint, "receive_depth"));
	if (has(endpoint, "receive_evd"))
		printf(" (EVD %s)", text_at(endpoint, "receive_evd"));
	putchar('\n');
}

static void print_paths(json_object *endpoint)
{
	printf("    working paths: %s\n", text_at(endpoint, "working_paths"));
	for_each_element (path, endpoint, "paths")
		printf("      %s to %s: %s, round trip %.0f us\n", text_at(path, "local"),
		       text_at(path, "peer"), text_at(path, "state"),
		       1e6 * number_at(path, "round_trip_seconds"));
}

static void print_endpoint(json_object *endpoint)
{
	printf("  endpoint %s: %s", text_at(endpoint, "handle"), text_at(endpoint, "state"));
	if (has(endpoint, "state_seconds"))
		printf(" for %s", time_text(number_at(endpoint, "state_seconds")).text);
	if (has(endpoint, "peer")) {
		printf(", %s, ", text_at(endpoint, "role"));
		print_peer(endpoint);
		printf(", over %s", text_at(endpoint, "transport"));
	}
	putchar('\n');
	if (has(endpoint, "cause"))
		printf("    cause: %s\n", text_at(endpoint, "cause"));
	if (has(endpoint, "path"))
		printf("    path: %s (%s)\n", text_at(endpoint, "path"),
		       text_at(endpoint, "path_detail"));
	if (has(endpoint, "encryption"))
		printf("    encryption: %s\n", text_at(endpoint, "encryption"));
	if (has(endpoint, "working_paths"))
		print_paths(endpoint);
	print_queues(endpoint);
	print_traffic("so far", endpoint, endpoint);
	if (has(endpoint, "per_second"))
		print_traffic("each second", json_object_object_get(endpoint, "per_second"),
			      endpoint);
}

static void print_adapter(json_object *adapter)
{
	if (has(adapter, "problem")) {
		printf("adapter %s: %s\n", text_at(adapter, "name"), text_at(adapter, "problem"));
		return;
	}
	printf("adapter %s at %s, lanes %s\n", text_at(adapter, "name"),
	       text_at(adapter, "address"), text_at(adapter, "lanes"));
	print_stalls(adapter, "connection_requests", "request");
	print_stalls(adapter, "endpoints", "endpoint");
	printf("  registered: %s, regions %s, windows %s\n",
	       bytes_text(number_at(adapter, "registered_bytes")).text, text_at(adapter, "regions"),
	       text_at(adapter, "windows"));
	printf("  connections: %s made, %s broken, %s rejected here, %zu not yet answered\n",
	       text_at(adapter, "connections_made"), text_at(adapter, "connections_broken"),
	       text_at(adapter, "requests_rejected"), length_at(adapter, "connection_requests"));
	for_each_element (sp, adapter, "service_points")
		printf("  %s %s: qualifier %s, EVD %s\n", text_at(sp, "kind"),
		       text_at(sp, "handle"), text_at(sp, "qualifier"), text_at(sp, "evd"));
	for_each_element (evd, adapter, "evds")
		print_evd(evd);
	for_each_element (srq, adapter, "srqs")
		printf("  SRQ %s: %s of %s receives posted, endpoints %s\n", text_at(srq, "handle"),
		       text_at(srq, "receives"), text_at(srq, "depth"), text_at(srq, "endpoints"));
	for_each_element (endpoint, adapter, "endpoints")
		print_endpoint(endpoint);
}

void print_details(json_object *report)
{
	for_each_element (process, report, "processes") {
		printf("process %s (%s) of %s\n", text_at(process, "pid"),
		       text_at(process, "command"), text_at(process, "user"));
		for_each_element (adapter, process, "adapters")
			print_adapter(adapter);
	}
}
