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
#include <sys/wait.h>

#include "bench/host/checked.h"
#include "bench/host/host.h"
#include "tools/common/tool.h"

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
	struct sockaddr_in6 address;
	DAT_CONN_QUAL qual;
	atomic_bool over;
} * board;

static DAT_HANDLE ia, evd, events, eps[CONNECTIONS];
static DAT_LMR_CONTEXT key;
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
	CHECK(dat_ep_post_recv, eps[to], 1,
	      &(DAT_LMR_TRIPLET){ (uintptr_t)&words.in[to], sizeof(double), key },
	      (DAT_DTO_COOKIE){ .as_64 = to }, DAT_COMPLETION_DEFAULT_FLAG);
}

static void post_send(size_t to)
{
	CHECK(dat_ep_post_send, eps[to], 1,
	      &(DAT_LMR_TRIPLET){ (uintptr_t)&words.out[to], sizeof(double), key },
	      (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_SUPPRESS_FLAG);
}

static void open_end(const char *cpu)
{
	DAT_HANDLE async = DAT_HANDLE_NULL, pz, lmr;

	CHECK(dat_ia_open, "auto", 8, &async, &ia);
	CHECK(dat_pz_create, ia, &pz);
	CHECK(dat_lmr_create, ia, DAT_MEM_TYPE_VIRTUAL,
	      (DAT_REGION_DESCRIPTION){ .for_va = &words }, sizeof(words), pz,
	      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, NULL, NULL, NULL);
	CHECK(dat_evd_create, ia, CONNECTIONS * DEPTH, NULL, DAT_EVD_DTO_FLAG, &evd);
	CHECK(dat_evd_create, ia, 32, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &events);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		CHECK(dat_ep_create, ia, pz, evd, evd, events, NULL, &eps[i]);
		for (int n = 0; n < DEPTH; n++)
			post_receive(i);
	}
	pin(cpu);
}

static void establish(size_t i)
{
	await(events, DAT_CONNECTION_EVENT_ESTABLISHED);
	if (strcmp(tool_transport(eps[i]), i ? "TCP" : "SHM") != 0)
		errx(1, "connection %zu has the wrong transport", i);
}

/* The connection that has got a message, or CONNECTIONS. */
static size_t poll_once(void)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		return CONNECTIONS;
	if (event.event_data.dto_completion_event_data.status && !board->over)
		errx(1, "a transfer failed");
	return event.event_data.dto_completion_event_data.user_cookie.as_64;
}

static _Noreturn void serve(void)
{
	DAT_IA_ATTR attr;
	DAT_HANDLE psp;

	CHECK(dat_ia_query, ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	memcpy(&board->address, attr.ia_address_ptr, tool_address_size(attr.ia_address_ptr));
	for (board->qual = FOLDED_FIRST; dat_psp_create(ia, board->qual, events, 0, &psp);)
		MUST(++board->qual < FOLDED_FIRST + 100);
	pthread_barrier_wait(&board->barrier);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		CHECK(dat_cr_accept,
		      await(events, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data.cr_handle,
		      eps[i], 0, NULL);
		establish(i);
		pthread_barrier_wait(&board->barrier);
	}
	while (!board->over) {
		const size_t from = poll_once();

		if (from == CONNECTIONS)
			continue;
		post_send(from);
		post_receive(from);
	}
	for (;;)
		pause();
}

static void connect_all(void)
{
	pthread_barrier_wait(&board->barrier);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		CHECK(dat_ep_connect, eps[i], (DAT_IA_ADDRESS_PTR)&board->address,
		      i ? board->qual - FOLDED_FIRST + 3 * (DAT_CONN_QUAL)FOLD : board->qual,
		      DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
		establish(i);
		pthread_barrier_wait(&board->barrier);
	}
}

/* Counts the answers of both kinds. Returns how long it took. */
static double circle(double time, uint64_t *answers)
{
	const double start = microseconds();
	double now = start;

	answers[0] = answers[1] = 0;
	while (now - start < time) {
		for (int i = 0; i < POLLS_PER_CLOCK; i++) {
			const size_t from = poll_once();

			if (from == CONNECTIONS)
				continue;
			post_send(from);
			post_receive(from);
			answers[from > 0]++;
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
	board->over = true;
	MUST(waitpid(-1, NULL, WNOHANG) == 0);
	qsort(gaps, gap_count, sizeof(*gaps), by_value);
	printf("{\"local_per_us\": %g, \"remote_per_us\": %g, \"typical_us\": %g, \"p99_us\": "
	       "%g}\n",
	       2 * (double)answers[0] / time, 2 * (double)answers[1] / time, gaps[gap_count / 2],
	       gaps[gap_count * 99 / 100]);
	fflush(stdout);
	/* An exit would wait for the messages that still circle. */
	_exit(0);
}
