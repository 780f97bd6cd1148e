#include "providers/tcp/tls/gate.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>

#include <openssl/ssl.h>

#include <dapl/provider.h>

/* Threads count themselves in on different cache lines, as far as a hash can tell them apart. */
#define COUNTER_BITS 8
#define COUNTERS (1U << COUNTER_BITS)
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A signal handler can exit or fork while its own thread is inside. */
#define PATIENCE DAPL_MILLISECONDS(1000)

static struct {
	_Alignas(128) atomic_uint inside;
} counters[COUNTERS];

/* Each side writes its own word and then reads the other's, so all accesses are sequential. */
static atomic_uint closers;
static atomic_bool is_gone;
static bool is_open;

static atomic_uint *own_counter(void)
{
	const uint64_t hash = (uint64_t)(uintptr_t)pthread_self() * GOLDEN_RATIO;

	return &counters[hash >> (64 - COUNTER_BITS)].inside;
}

bool gate_enter(void)
{
	atomic_uint *inside = own_counter();

	for (++*inside; closers; ++*inside) {
		--*inside;
		if (is_gone)
			return false;
		while (closers && !is_gone)
			sched_yield();
	}
	return true;
}

void gate_leave(void)
{
	--*own_counter();
}

static void close_gate(void)
{
	const uint64_t deadline = dapl_now() + PATIENCE;

	closers++;
	for (size_t i = 0; i < COUNTERS; i++) {
		while (counters[i].inside && dapl_now() < deadline)
			sched_yield();
	}
}

static void reopen_in_parent(void)
{
	closers--;
}

/* Other threads may have been on their way in or out. */
static void reopen_in_child(void)
{
	for (size_t i = 0; i < COUNTERS; i++) {
		if (counters[i].inside)
			counters[i].inside = 0;
	}
	closers = is_gone;
}

static void close_for_good(void)
{
	close_gate();
	is_gone = true;
}

/* If we are the first to use it, it stays up until the end, for adapters that are closed at exit.
 */
static void start_openssl(void)
{
	is_open = OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) &&
		  OPENSSL_atexit(close_for_good) &&
		  pthread_atfork(close_gate, reopen_in_parent, reopen_in_child) == 0;
}

bool gate_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_openssl);
	return is_open;
}
