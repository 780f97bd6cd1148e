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

/*
 * Nobody waits for longer. A signal handler can exit or fork while its own thread is inside, and a
 * fork handler of the program can wait for a thread that is at the gate.
 */
#define PATIENCE DAPL_MILLISECONDS(250)

static struct {
	_Alignas(128) atomic_uint inside;
} counters[COUNTERS];

/* Each side writes its own word and then reads the other's, so all accesses are sequential. */
static atomic_uint forks;
static _Atomic uint64_t patience_ends;
static atomic_bool is_gone;
static bool is_open;

static atomic_uint *own_counter(void)
{
	const uint64_t hash = (uint64_t)(uintptr_t)pthread_self() * GOLDEN_RATIO;

	return &counters[hash >> (64 - COUNTER_BITS)].inside;
}

static bool is_closed_for_fork(void)
{
	return forks && dapl_now() < patience_ends;
}

bool gate_enter(void)
{
	atomic_uint *inside = own_counter();

	for (++*inside; is_gone || is_closed_for_fork(); ++*inside) {
		--*inside;
		if (is_gone)
			return false;
		while (is_closed_for_fork())
			sched_yield();
	}
	return true;
}

void gate_leave(void)
{
	--*own_counter();
}

static void see_all_out(void)
{
	const uint64_t deadline = dapl_now() + PATIENCE;

	for (size_t i = 0; i < COUNTERS; i++) {
		while (counters[i].inside && dapl_now() < deadline)
			sched_yield();
	}
}

static void close_for_fork(void)
{
	patience_ends = dapl_now() + PATIENCE;
	forks++;
	see_all_out();
}

static void reopen_in_parent(void)
{
	forks--;
}

/* Other threads may have been on their way in or out. */
static void reopen_in_child(void)
{
	for (size_t i = 0; i < COUNTERS; i++) {
		if (counters[i].inside)
			counters[i].inside = 0;
	}
	forks = 0;
}

#if OPENSSL_VERSION_NUMBER < 0x40000000L

static void close_for_good(void)
{
	is_gone = true;
	see_all_out();
}

/* If we are its first user, it stays up until the end, for adapters that close at exit. */
static bool start_openssl(void)
{
	return OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) && OPENSSL_atexit(close_for_good);
}

#else

/* It no longer shuts itself down at exit. */
static bool start_openssl(void)
{
	return OPENSSL_init_ssl(0, NULL);
}

#endif

static void open_gate(void)
{
	is_open = start_openssl() &&
		  pthread_atfork(close_for_fork, reopen_in_parent, reopen_in_child) == 0;
}

bool gate_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, open_gate);
	return is_open;
}
