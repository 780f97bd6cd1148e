/* The processor's cycle counter, and a histogram of intervals that takes constant memory. */
#ifndef DATPERF_TIMING_H
#define DATPERF_TIMING_H

#include <stddef.h>
#include <stdint.h>

/* An interval keeps this many bits below its highest, so it is rounded down by under 0.1%. */
#define HISTOGRAM_BITS 10

struct histogram {
	uint64_t counts[(64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS];
};

uint64_t monotonic_ns(void);

/* The CPU time of all a process's threads, and the time in which they used it. */
struct usage {
	uint64_t user_ns, system_ns, elapsed_ns;
};

/* From an arbitrary start. */
struct usage usage_now(void);
struct usage usage_since(struct usage start);
void usage_add(struct usage *sum, struct usage more);

static inline uint64_t ticks_now(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#else
	return monotonic_ns();
#endif
}

/* The first call takes 20 ms, to time the counter against the system's clock. */
double ticks_to_seconds(uint64_t ticks);

static inline void histogram_add(struct histogram *histogram, uint64_t ticks)
{
	const int shift = 63 - HISTOGRAM_BITS - __builtin_clzll(ticks | 1u << HISTOGRAM_BITS);

	histogram->counts[((size_t)shift << HISTOGRAM_BITS) + (ticks >> shift)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* Makes no call for that long. */
void compute(uint64_t microseconds);

/* The smallest interval that at least `per_mille` thousandths of all do not exceed. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned int per_mille);

#endif
