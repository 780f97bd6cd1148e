/*
 * More processes than cores: in each round, every one of eight sends a word to each other, and
 * blocks until it has theirs. Prints the times of the rounds as JSON, in microseconds.
 *
 *   crowd ADAPTER    waits in dat_evd_wait
 *   crowd pipes      waits in read(2), and so never spins
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "bench/host/checked.h"
#include "bench/host/host.h"
#include "tools/common/tool.h"

#define RANKS 8
#define ROUNDS 2000
#define SAMPLES ((size_t)RANKS * ROUNDS)
/* A rank is at most one round ahead of another. */
#define RECEIVES 3

static struct board {
	pthread_barrier_t barrier;
	struct sockaddr_in6 addresses[RANKS];
	DAT_CONN_QUAL quals[RANKS];
	double times[SAMPLES];
} * board;

static int pipes[RANKS][RANKS][2];
static size_t rank;

static DAT_HANDLE ia, evd, eps[RANKS];
static DAT_LMR_CONTEXT key;
static uint64_t words[RANKS], received[RANKS];

static DAT_LMR_TRIPLET word_of(size_t owner)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)&words[owner], sizeof(*words), key };
}

static void post_receive(size_t from)
{
	DAT_LMR_TRIPLET word = word_of(from);

	CHECK(dat_ep_post_recv, eps[from], 1, &word, (DAT_DTO_COOKIE){ .as_64 = from },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

/* Each rank calls those below it. */
static void connect_all(DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connections)
{
	for (size_t to = 0; to < rank; to++)
		CHECK(dat_ep_connect, eps[to], (DAT_IA_ADDRESS_PTR)&board->addresses[to],
		      board->quals[to], DAT_TIMEOUT_INFINITE, sizeof(rank), &rank,
		      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	for (size_t i = rank + 1; i < RANKS; i++) {
		DAT_CR_HANDLE request = await(requests, DAT_CONNECTION_REQUEST_EVENT)
						.cr_arrival_event_data.cr_handle;
		DAT_CR_PARAM param;
		size_t from;

		CHECK(dat_cr_query, request, DAT_CR_FIELD_ALL, &param);
		memcpy(&from, param.private_data, sizeof(from));
		CHECK(dat_cr_accept, request, eps[from % RANKS], 0, NULL);
	}
	for (size_t i = 1; i < RANKS; i++)
		await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void join(char *adapter)
{
	DAT_HANDLE async = DAT_HANDLE_NULL, pz, lmr, psp, requests, connections;
	DAT_IA_ATTR attr;

	CHECK(dat_ia_open, adapter, 8, &async, &ia);
	CHECK(dat_ia_query, ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	memcpy(&board->addresses[rank], attr.ia_address_ptr,
	       tool_address_size(attr.ia_address_ptr));
	CHECK(dat_pz_create, ia, &pz);
	CHECK(dat_lmr_create, ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = words },
	      sizeof(words), pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, NULL, NULL,
	      NULL);
	CHECK(dat_evd_create, ia, RANKS * RECEIVES, NULL, DAT_EVD_DTO_FLAG, &evd);
	CHECK(dat_evd_create, ia, RANKS, NULL, DAT_EVD_CR_FLAG, &requests);
	CHECK(dat_evd_create, ia, 2 * RANKS, NULL, DAT_EVD_CONNECTION_FLAG, &connections);
	CHECK(dat_psp_create_any, ia, &board->quals[rank], requests, DAT_PSP_CONSUMER_FLAG, &psp);
	for (size_t other = 0; other < RANKS; other++) {
		CHECK(dat_ep_create, ia, pz, evd, evd, connections, NULL, &eps[other]);
		for (int i = 0; i < RECEIVES && other != rank; i++)
			post_receive(other);
	}
	pthread_barrier_wait(&board->barrier);
	connect_all(requests, connections);
}

static void round_by_dat(uint64_t round)
{
	DAT_LMR_TRIPLET word = word_of(rank);

	for (size_t i = 1; i < RANKS; i++)
		CHECK(dat_ep_post_send, eps[(rank + i) % RANKS], 1, &word, (DAT_DTO_COOKIE){ 0 },
		      DAT_COMPLETION_SUPPRESS_FLAG);
	for (size_t i = 1; i < RANKS; i++) {
		while (received[(rank + i) % RANKS] <= round) {
			const DAT_DTO_COMPLETION_EVENT_DATA done =
				await(evd, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;

			if (done.status)
				errx(1, "a transfer failed: %s", tool_dto_status(done.status).text);
			received[done.user_cookie.as_64]++;
			post_receive(done.user_cookie.as_64);
		}
	}
}

static void round_by_pipes(uint64_t round)
{
	for (size_t i = 1; i < RANKS; i++)
		MUST(write(pipes[rank][(rank + i) % RANKS][1], &round, sizeof(round)) > 0);
	for (size_t i = 1; i < RANKS; i++)
		MUST(read(pipes[(rank + i) % RANKS][rank][0], &round, sizeof(round)) > 0);
}

static _Noreturn void play(char *adapter)
{
	if (adapter)
		join(adapter);
	pthread_barrier_wait(&board->barrier);
	for (uint64_t round = 0; round < ROUNDS; round++) {
		const double start = microseconds();

		(adapter ? round_by_dat : round_by_pipes)(round);
		board->times[rank * ROUNDS + round] = microseconds() - start;
	}
	pthread_barrier_wait(&board->barrier);
	_exit(0);
}

int main(int argc, char **argv)
{
	double sum = 0;
	int status;

	if (argc != 2)
		errx(2, "usage: crowd ADAPTER|pipes");
	board = shared_memory(sizeof(*board));
	shared_barrier_init(&board->barrier, RANKS);
	for (size_t i = 0; i < (size_t)RANKS * RANKS; i++)
		MUST(pipe(pipes[i / RANKS][i % RANKS]) == 0);
	for (rank = 0; rank < RANKS; rank++) {
		if (!fork_follower())
			play(strcmp(argv[1], "pipes") ? argv[1] : NULL);
	}
	while (wait(&status) > 0) {
		if (status)
			errx(1, "a rank failed");
	}
	qsort(board->times, SAMPLES, sizeof(*board->times), by_value);
	for (size_t i = 0; i < SAMPLES; i++)
		sum += board->times[i];
	printf("{\"mean_us\": %g, \"p99_us\": %g, \"p99_9_us\": %g, \"max_us\": %g}\n",
	       sum / SAMPLES, board->times[SAMPLES * 99 / 100], board->times[SAMPLES * 999 / 1000],
	       board->times[SAMPLES - 1]);
	return 0;
}
