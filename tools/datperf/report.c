#include "tools/datperf/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COLUMNS_MAX 7

struct column {
	const char *key, *title;
	int decimals;
};

static const struct column time_columns[COLUMNS_MAX] = {
	{ "min_us", "min[us]", 3 },
	{ "typical_us", "typical[us]", 3 },
	{ "mean_us", "mean[us]", 3 },
	{ "p99_us", "p99[us]", 3 },
	{ "p99_9_us", "p99.9[us]", 3 },
	/* Only of churn. */
	{ "connect_us", "connect[us]", 3 },
	{ "connections_per_s", "connects/s", 0 },
};

static const struct column rate_columns[] = {
	{ "mb_per_s", "MB/s", 1 },
	{ "messages_per_s", "messages/s", 0 },
};

static const struct {
	const struct column *columns;
	size_t count;
} tables[] = {
	[MEASURE_LATENCY] = { time_columns, 5 },
	[MEASURE_BANDWIDTH] = { rate_columns, 2 },
	[MEASURE_HANDOVER] = { time_columns, 5 },
	[MEASURE_CHURN] = { time_columns, 7 },
};

static bool halves_round_trip(const struct options *options)
{
	return options->measure == MEASURE_LATENCY &&
	       (takes_receive(options->operation) || options->operation == OPERATION_WRITE);
}

/* Fills `values` in the order of the columns. */
static void evaluate(const struct options *options, const struct result *result, double *values)
{
	const double seconds = ticks_to_seconds(result->ticks) / (double)result->iterations;
	const double to_us = halves_round_trip(options) ? 0.5e6 : 1e6;

	if (options->measure == MEASURE_BANDWIDTH) {
		values[1] = (options->duplex ? 2 : 1) / seconds;
		values[0] = result->size * values[1] / 1e6;
		return;
	}
	values[0] = to_us * ticks_to_seconds(histogram_quantile(&result->intervals, 0));
	values[1] = to_us * ticks_to_seconds(histogram_quantile(&result->intervals, 500));
	values[2] = to_us * seconds;
	values[3] = to_us * ticks_to_seconds(histogram_quantile(&result->intervals, 990));
	values[4] = to_us * ticks_to_seconds(histogram_quantile(&result->intervals, 999));
	values[5] = to_us * ticks_to_seconds(result->connect_ticks) / (double)result->iterations;
	values[6] = 1 / seconds;
}

static void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		fail("cannot write the results: %m");
}

static void report_idle(struct report *report, const struct idle_cost *cost)
{
	const uint32_t count = report->options->idle;
	const double connect_us = cost->seconds * 1e6 / count;
	const int64_t client = cost->own_bytes / count, server = cost->peer_bytes / count;
	json_object *idle = put_child(report->root, "idle", json_object_new_object());

	put_integer(idle, "connections", count);
	put_real(idle, "connect_us", connect_us);
	put_integer(idle, "client_resident_bytes", client);
	put_integer(idle, "server_resident_bytes", server);
	if (!report->options->json)
		printf("%" PRIu32 " idle connections, each: %.1f us to connect, %" PRId64
		       " resident bytes on the client, %" PRId64 " on the server\n",
		       count, connect_us, client, server);
}

static void print_heading(const struct options *options, const char *transport)
{
	printf("%s %s on %s", operation_names[options->operation], measure_names[options->measure],
	       options->adapter);
	if (transport && strcmp(options->adapter, "auto") == 0)
		printf(" by %s", transport);
	if (halves_round_trip(options))
		printf(", half a round trip");
	if (options->measure == MEASURE_BANDWIDTH)
		printf(", window %" PRIu32, options->window);
	if (options->measure == MEASURE_CHURN)
		printf(", a connection's whole life");
	if (options->srq)
		printf(", with an SRQ");
	if (options->show_cpu)
		printf(", with each end's CPU time");
	printf("\n%10s %12s", "bytes", "iterations");
	for (size_t i = 0; i < tables[options->measure].count; i++)
		printf(" %12s", tables[options->measure].columns[i].title);
	if (options->verify)
		printf(" %12s", "verified");
	if (options->show_cpu)
		printf(" %10s %10s %10s %10s", "client[s]", "client[%]", "server[s]", "server[%]");
	putchar('\n');
}

void report_begin(struct report *report, const struct end *end)
{
	const struct options *options = end->options;
	const char *transport = end->ep ? tool_transport(end->ep) : NULL;
	json_object *root = json_object_new_object();

	*report = (struct report){ .options = options, .root = root };
	put_text(root, "adapter", options->adapter);
	put_text(root, "transport", transport);
	put_text(root, "operation", operation_names[options->operation]);
	put_text(root, "measure", measure_names[options->measure]);
	put_text(root, "wait", wait_names[options->wait]);
	put_text(root, "target", target_names[options->target]);
	put_text(root, "memory", memory_names[options->memory]);
	put_integer(root, "window", options->window);
	put_integer(root, "signal", options->signal);
	put_boolean(root, "verify", options->verify);
	put_integer(root, "threads", options->threads);
	put_integer(root, "turns", options->turns);
	put_integer(root, "connections", options->connections);
	put_boolean(root, "duplex", options->duplex);
	put_boolean(root, "sliding", options->sliding);
	put_integer(root, "compute_us", options->compute_us);
	put_text(root, "beside", beside_names[options->beside]);
	put_integer(root, "others", options->others);
	put_boolean(root, "srq", options->srq);
	if (options->idle)
		report_idle(report, &end->idle_cost);
	report->results = put_child(root, "results", json_object_new_array());
	if (!options->json)
		print_heading(options, transport);
	flush_output();
}

static double cpu_seconds(const struct usage *usage)
{
	return (double)(usage->user_ns + usage->system_ns) / 1e9;
}

static double cpu_percent(const struct usage *usage)
{
	return 100e9 * cpu_seconds(usage) / (double)usage->elapsed_ns;
}

/* No time has elapsed for a server that does not exist, or is too old to say. */
static void put_usage(json_object *row, const char *key, const struct usage *usage)
{
	json_object *object =
		put_child(row, key, usage->elapsed_ns ? json_object_new_object() : NULL);

	if (!object)
		return;
	put_real(object, "user_seconds", (double)usage->user_ns / 1e9);
	put_real(object, "system_seconds", (double)usage->system_ns / 1e9);
	put_real(object, "elapsed_seconds", (double)usage->elapsed_ns / 1e9);
	put_real(object, "percent", cpu_percent(usage));
}

static void print_usage(const struct usage *usage)
{
	if (usage->elapsed_ns)
		printf(" %10.4f %10.1f", cpu_seconds(usage), cpu_percent(usage));
	else
		printf(" %10s %10s", "-", "-");
}

static void print_row(const struct options *options, const struct result *result,
		      const double *values)
{
	printf("%10" PRIu32 " %12" PRIu64, result->size, result->iterations);
	for (size_t i = 0; i < tables[options->measure].count; i++)
		printf(" %12.*f", tables[options->measure].columns[i].decimals, values[i]);
	if (options->verify)
		printf(" %12" PRIu64, result->verified);
	if (options->show_cpu) {
		print_usage(&result->client);
		print_usage(&result->server);
	}
	putchar('\n');
	flush_output();
}

void report_result(struct report *report, const struct result *result)
{
	const struct column *column = tables[report->options->measure].columns;
	json_object *row = json_object_new_object();
	double values[COLUMNS_MAX] = { 0 };

	evaluate(report->options, result, values);
	put_integer(row, "bytes", result->size);
	put_integer(row, "iterations", (int64_t)result->iterations);
	put_real(row, "seconds", ticks_to_seconds(result->ticks));
	for (size_t i = 0; i < tables[report->options->measure].count; i++)
		put_real(row, column[i].key, values[i]);
	put_integer(row, "verified", (int64_t)result->verified);
	put_usage(row, "client_cpu", &result->client);
	put_usage(row, "server_cpu", &result->server);
	json_object_array_add(report->results, row);
	if (!report->options->json)
		print_row(report->options, result, values);
}

void report_beside(struct report *report, const struct beside_result *beside)
{
	if (report->options->beside != BESIDE_POLLER)
		return;

	const double first = 1e6 * ticks_to_seconds(beside->first);
	const double typical = 1e6 * ticks_to_seconds(histogram_quantile(&beside->later, 500));
	const double p99 = 1e6 * ticks_to_seconds(histogram_quantile(&beside->later, 990));
	const double most = 1e6 * ticks_to_seconds(histogram_quantile(&beside->later, 1000));
	json_object *poller = put_child(report->root, "poller", json_object_new_object());

	put_real(poller, "first_us", first);
	put_real(poller, "typical_us", typical);
	put_real(poller, "p99_us", p99);
	put_real(poller, "max_us", most);
	if (!report->options->json)
		printf("a dequeue on an idle EVD, us: first %.3f; then typical %.3f, p99 %.3f, max "
		       "%.3f\n",
		       first, typical, p99, most);
}

void report_finish(struct report *report)
{
	if (report->options->json)
		print_json(report->root);
	json_object_put(report->root);
	flush_output();
}
