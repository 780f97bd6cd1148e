/* What has happened between two reports, by the adapters' own clocks. */
#include "tools/datstat/datstat.h"

const char *const counters[COUNTER_COUNT] = { "sends",		"sent_bytes", "receives",
					      "received_bytes", "writes",     "written_bytes",
					      "reads",		"read_bytes", "atomics" };

static json_object *same_adapter(json_object *report, json_object *process, json_object *adapter)
{
	for_each_element (other, report, "processes") {
		if (number_at(other, "pid") != number_at(process, "pid"))
			continue;
		for_each_element (candidate, other, "adapters") {
			if (has(candidate, "clock") &&
			    number_at(candidate, "number") == number_at(adapter, "number"))
				return candidate;
		}
	}
	return NULL;
}

/* `before` is NULL for a new endpoint. The program can reset its counters, or reuse its handle. */
static void put_rates(json_object *endpoint, json_object *before, double seconds)
{
	json_object *rates = put_child(endpoint, "per_second", json_object_new_object());

	for (size_t i = 0; i < COUNTER_COUNT; i++) {
		const double count = number_at(endpoint, counters[i]);
		const double earlier = number_at(before, counters[i]);

		put_real(rates, counters[i], (count < earlier ? count : count - earlier) / seconds);
	}
}

static void compare(json_object *adapter, json_object *before)
{
	const double seconds = number_at(adapter, "clock") - number_at(before, "clock");

	if (!before || seconds <= 0)
		return;

	json_object *by_handle = json_object_new_object();
	for_each_element (endpoint, before, "endpoints")
		put_child(by_handle, text_at(endpoint, "handle"), json_object_get(endpoint));
	for_each_element (endpoint, adapter, "endpoints")
		put_rates(endpoint, json_object_object_get(by_handle, text_at(endpoint, "handle")),
			  seconds);
	json_object_put(by_handle);
}

void rates_add(json_object *report, json_object *before)
{
	for_each_element (process, report, "processes") {
		for_each_element (adapter, process, "adapters")
			compare(adapter, same_adapter(before, process, adapter));
	}
}
