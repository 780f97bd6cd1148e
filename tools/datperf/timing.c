#include "tools/datperf/timing.h"

#include <sys/resource.h>
#include <time.h>

#define CALIBRATION_NS 20000000
#define BUCKETS (sizeof(struct histogram) / sizeof(uint64_t))

struct instant {
	uint64_t ticks, ns;
};

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

struct usage usage_now(void)
{
	struct rusage used;

	getrusage(RUSAGE_SELF, &used);
	return (struct usage){ nanoseconds(used.ru_utime), nanoseconds(used.ru_stime),
			       monotonic_ns() };
}

struct usage usage_since(struct usage start)
{
	const struct usage now = usage_now();

	return (struct usage){ now.user_ns - start.user_ns, now.system_ns - start.system_ns,
			       now.elapsed_ns - start.elapsed_ns };
}

void usage_add(struct usage *sum, struct usage more)
{
	sum->user_ns += more.user_ns;
	sum->system_ns += more.system_ns;
	sum->elapsed_ns += more.elapsed_ns;
}

/* Reads both clocks. The tightest of several tries cannot have been preempted in between. */
static struct instant read_clocks(void)
{
	struct instant best = { 0 };
	uint64_t best_gap = UINT64_MAX;

	for (int i = 0; i < 8; i++) {
		const uint64_t before = ticks_now();
		const uint64_t ns = monotonic_ns();
		const uint64_t gap = ticks_now() - before;

		if (gap < best_gap) {
			best_gap = gap;
			best = (struct instant){ before + gap / 2, ns };
		}
	}
	return best;
}

double ticks_to_seconds(uint64_t ticks)
{
	static double ns_per_tick;

	if (ns_per_tick == 0) {
		const struct instant start = read_clocks();

		nanosleep(&(struct timespec){ .tv_nsec = CALIBRATION_NS }, NULL);
		const struct instant end = read_clocks();
		ns_per_tick = (double)(end.ns - start.ns) / (double)(end.ticks - start.ticks);
	}
	return (double)ticks * ns_per_tick / 1e9;
}

static uint64_t bucket_start(size_t bucket)
{
	const size_t octave = bucket >> HISTOGRAM_BITS;
	const size_t shift = octave ? octave - 1 : 0;

	return (uint64_t)(bucket - (shift << HISTOGRAM_BITS)) << shift;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (size_t i = 0; i < BUCKETS; i++)
		into->counts[i] += from->counts[i];
}

void compute(uint64_t microseconds)
{
	for (const uint64_t end = monotonic_ns() + 1000 * microseconds; monotonic_ns() < end;)
		continue;
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned int per_mille)
{
	uint64_t total = 0, seen = 0;

	for (size_t i = 0; i < BUCKETS; i++)
		total += histogram->counts[i];
	for (size_t i = 0; i < BUCKETS; i++) {
		seen += histogram->counts[i];
		if (seen && seen * 1000 >= total * per_mille)
			return bucket_start(i);
	}
	return 0;
}
