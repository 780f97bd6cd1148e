/*
 * What the machine does with no library in the way. Prints one mean, in microseconds.
 *
 *   floor TEST CPU OTHER_CPU
 *
 *   line     half a round trip of a word in shared memory, with a cache line for each direction
 *   glance   the same, in a few milliseconds
 *   writev   the same, with each word put into private memory by process_vm_writev
 *   socket   the same over loopback TCP, both ends polling
 *   pair     the same over a socket pair, both ends blocking
 *   call     one process_vm_writev of a word that nobody watches
 *   memcpy   one copy of 1 MiB
 *   timer    no mean: the 99th percentile of the time until a thread that sleeps on a timerfd runs,
 *            when that is set for half a millisecond and both CPUs are kept busy
 *   tick     the period of the scheduler's clock
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <dapl/kit/compiler.h>

#include "bench/host/host.h"

#define DURATION_US 250e3
#define GLANCE_US 3e3
#define STEPS_PER_CLOCK_READ 64
#define TIMER_NS 500000
#define TIMER_SAMPLES 300
#define TIMER_PAUSE_US 5e3
#define MIB ((size_t)1 << 20)

static struct line {
	_Alignas(128) _Atomic uint64_t word;
} * lines, mailbox;
static size_t side;
static pid_t peer;
static int sockets[2];
static uint8_t *volatile buffers;

static void store_line(uint64_t value)
{
	atomic_store_explicit(&lines[side].word, value, memory_order_release);
}

static void await_line(uint64_t value)
{
	while (lines[!side].word != value)
		cpu_relax();
}

static void write_mailbox(uint64_t value)
{
	const struct iovec here = { &value, sizeof(value) };
	const struct iovec there = { &mailbox, sizeof(value) };

	MUST(process_vm_writev(peer, &here, 1, &there, 1, 0) == sizeof(value));
}

static void await_mailbox(uint64_t value)
{
	while (mailbox.word != value)
		cpu_relax();
}

static void send_word(uint64_t value)
{
	MUST(send(sockets[side], &value, sizeof(value), 0) == sizeof(value));
}

static void await_word(uint64_t value)
{
	while (recv(sockets[side], &value, sizeof(value), MSG_DONTWAIT) < 0)
		continue;
}

static void block_for_word(uint64_t value)
{
	MUST(recv(sockets[side], &value, sizeof(value), 0) == sizeof(value));
}

static void copy(uint64_t value)
{
	(void)value;
	memcpy(buffers, buffers + MIB, MIB);
}

static const struct test {
	const char *name;
	void (*act)(uint64_t value);
	void (*await)(uint64_t value); /* NULL if nothing comes back */
} tests[] = {
	{ "line", store_line, await_line },
	{ "glance", store_line, await_line },
	{ "writev", write_mailbox, await_mailbox },
	{ "socket", send_word, await_word },
	{ "pair", send_word, block_for_word },
	{ "call", write_mailbox, NULL },
	{ "memcpy", copy, NULL },
};

static _Noreturn void answer(const struct test *test)
{
	while (!test->await)
		pause();
	for (uint64_t value = 1;; value++) {
		test->await(value);
		test->act(value);
	}
}

static double measure(const struct test *test, uint64_t *value, double duration)
{
	const double start = microseconds();
	const uint64_t first = *value;

	do {
		for (int i = 0; i < STEPS_PER_CLOCK_READ; i++) {
			test->act(++*value);
			if (test->await)
				test->await(*value);
		}
	} while (microseconds() - start < duration);
	return (microseconds() - start) / (double)(*value - first) / (test->await ? 2 : 1);
}

static void *await_timer(void *timer)
{
	uint64_t expirations;

	while (read(*(const int *)timer, &expirations, sizeof(expirations)) > 0)
		mailbox.word++;
	return NULL;
}

/* The thread is free to run on either CPU, as an adapter's is. */
static double time_timer(const char *cpu)
{
	static int timer;
	double samples[TIMER_SAMPLES];
	pthread_t thread;

	MUST((timer = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0);
	MUST(pthread_create(&thread, NULL, await_timer, &timer) == 0);
	pin(cpu);
	for (size_t i = 0; i < TIMER_SAMPLES; i++) {
		for (const double since = microseconds(); microseconds() - since < TIMER_PAUSE_US;)
			continue;

		const double start = microseconds();
		MUST(!timerfd_settime(timer, 0,
				      &(struct itimerspec){ .it_value.tv_nsec = TIMER_NS }, NULL));
		await_mailbox(i + 1);
		samples[i] = microseconds() - start;
	}
	qsort(samples, TIMER_SAMPLES, sizeof(*samples), by_value);
	return samples[TIMER_SAMPLES * 99 / 100 - 1];
}

int main(int argc, char **argv)
{
	const struct test *test = NULL;
	const pid_t parent = getpid();
	uint64_t value = 0;

	for (size_t i = 0; argc == 4 && i < sizeof(tests) / sizeof(*tests); i++)
		test = strcmp(argv[1], tests[i].name) ? test : &tests[i];
	if (argc == 4 && !strcmp(argv[1], "tick")) {
		struct timespec tick;

		MUST(clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0);
		printf("%ld\n", tick.tv_nsec / 1000);
		return 0;
	}
	if (argc == 4 && !strcmp(argv[1], "timer")) {
		if (!fork_follower()) {
			pin(argv[3]);
			await_mailbox(1);
		}
		printf("%g\n", time_timer(argv[2]));
		return 0;
	}
	if (!test)
		errx(2, "usage: floor line|glance|writev|socket|pair|call|memcpy|timer|tick CPU "
			"OTHER_CPU");
	lines = shared_memory(2 * sizeof(*lines));
	if (test->await == block_for_word)
		MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	else
		connect_sockets(sockets);
	peer = fork_follower();
	side = !peer;
	pin(argv[2 + side]);
	if (side) {
		peer = parent;
		answer(test);
	}
	MUST((buffers = aligned_alloc(4096, 2 * MIB)));
	memset(buffers, 1, 2 * MIB);

	const double duration = strcmp(test->name, "glance") ? DURATION_US : GLANCE_US;
	measure(test, &value, duration / 10);
	printf("%g\n", measure(test, &value, duration));
	end_with_followers();
}
