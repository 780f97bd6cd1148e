/*
 * Two processes on auto, with a connection in shared memory and eight sockets between them, all on
 * one EVD. Each answers every 8-byte message. Prints its figures as JSON.
 *
 *   mixed LOCAL REMOTE CPU CPU
 *
 * LOCAL and REMOTE are the messages that circle on the first and on one of the sockets. It also
 * times the gaps between the library's looks at its sockets, by standing in for syscall().
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "bench/host/rank.h"

#define CONNECTIONS 9
#define DEPTH 256
#define WARM_UP_US 100e3
#define RUN_US 900e3
#define GAPS_MAX 100000
#define POLLS_PER_CLOCK 64

/* tcp folds a qualifier that is this much higher onto the same port, and shm does not. */
#define FOLDED_FIRST 33534
#define FOLD 32001

static struct board {
	pthread_barrier_t barrier;
	struct door door;
} * board;

static struct rank rank;
static DAT_HANDLE evd, eps[CONNECTIONS];
static struct {
	double in[CONNECTIONS], out[CONNECTIONS];
} words;

static _Thread_local bool timing;
static double gaps[GAPS_MAX], looked_at;
static size_t gap_count;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
	static long (*_Atomic next)(long, ...);
	long a[6];
	va_list args;

	va_start(args, number);
	for (size_t i = 0; i < 6; i++)
		a[i] = va_arg(args, long);
	va_end(args);
	if (!next)
		next = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	if (number == SYS_epoll_pwait && timing && gap_count < GAPS_MAX) {
		const double now = microseconds();

		gaps[gap_count++] = now - looked_at;
		looked_at = now;
	}
	return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void post_receive(size_t to)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.in[to], sizeof(double));

	CHECK(dat_ep_post_recv, eps[to], 1, &word, (DAT_DTO_COOKIE){ .as_64 = to },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

static void post_send(size_t to)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.out[to], sizeof(double));

	CHECK(dat_ep_post_send, eps[to], 1, &word, (DAT_DTO_COOKIE){ 0 },
	      DAT_COMPLETION_SUPPRESS_FLAG);
}

static void open_end(const char *cpu)
{
	rank_open(&rank, "auto", &words, sizeof(words));
	evd = rank_evd(&rank, (size_t)CONNECTIONS * DEPTH);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		eps[i] = rank_ep(&rank, evd, evd, DEPTH, NULL);
		for (int n = 0; n < DEPTH; n++)
			post_receive(i);
	}
	pin(cpu);
}

static void establish(void)
{
	rank_await_established(&rank, CONNECTIONS);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		if (strcmp(tool_transport(eps[i]), i ? "TCP" : "SHM") != 0)
			errx(1, "connection %zu has the wrong transport", i);
	}
	pthread_barrier_wait(&board->barrier);
}

/* Answers a message, if one has come. Returns its connection, or CONNECTIONS. */
static size_t answer(void)
{
	DAT_DTO_COMPLETION_EVENT_DATA done;

	if (!reap(evd, &done))
		return CONNECTIONS;
	post_send(done.user_cookie.as_64);
	post_receive(done.user_cookie.as_64);
	return done.user_cookie.as_64;
}

static _Noreturn void serve(void)
{
	rank_listen(&rank, &board->door, FOLDED_FIRST);
	pthread_barrier_wait(&board->barrier);
	rank_accept(&rank, eps, CONNECTIONS);
	establish();
	for (;;)
		answer();
}

static void connect_all(void)
{
	pthread_barrier_wait(&board->barrier);

	struct door folded = board->door;
	folded.qual += 3 * (DAT_CONN_QUAL)FOLD - FOLDED_FIRST;
	for (size_t i = 0; i < CONNECTIONS; i++)
		rank_connect(eps[i], i ? &folded : &board->door, i);
	establish();
}

/* Counts the answers of both kinds. Returns how long it took. */
static double circle(double time, uint64_t *answers)
{
	const double start = microseconds();
	double now = start;

	answers[0] = answers[1] = 0;
	while (now - start < time) {
		for (int i = 0; i < POLLS_PER_CLOCK; i++) {
			const size_t from = answer();

			answers[from > 0] += from < CONNECTIONS;
		}
		now = microseconds();
	}
	return now - start;
}

int main(int argc, char **argv)
{
	uint64_t answers[2];

	if (argc != 5)
		errx(2, "usage: mixed LOCAL REMOTE CPU CPU");

	const long circling[] = { strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10) };
	board = shared_memory(sizeof(*board));
	shared_barrier_init(&board->barrier, 2);

	const bool is_server = !fork_follower();
	open_end(argv[3 + is_server]);
	if (is_server)
		serve();
	connect_all();
	for (size_t kind = 0; kind < 2; kind++) {
		for (long i = 0; i < circling[kind]; i++)
			post_send(kind);
	}
	circle(WARM_UP_US, answers);
	timing = !circling[1];
	looked_at = microseconds();

	const double time = circle(RUN_US, answers);
	qsort(gaps, gap_count, sizeof(*gaps), by_value);
	printf("{\"local_per_us\": %g, \"remote_per_us\": %g, \"typical_us\": %g, \"p99_us\": "
	       "%g}\n",
	       2 * (double)answers[0] / time, 2 * (double)answers[1] / time, gaps[gap_count / 2],
	       gaps[gap_count * 99 / 100]);
	end_with_followers();
}
