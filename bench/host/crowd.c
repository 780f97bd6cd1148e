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

#include "bench/host/rank.h"

#define RANKS 8
#define ROUNDS 2000
#define SAMPLES ((size_t)RANKS * ROUNDS)
/* A rank is at most one round ahead of another. */
#define RECEIVES 3
#define DEPTH 16

static struct board {
	pthread_barrier_t barrier;
	struct door doors[RANKS];
	double times[SAMPLES];
} * board;

static int pipes[RANKS][RANKS][2];
static size_t rank;

static struct rank self;
static DAT_HANDLE evd, eps[RANKS];
static uint64_t words[RANKS], received[RANKS];

static DAT_LMR_TRIPLET word_of(size_t owner)
{
	return rank_part(&self, &words[owner], sizeof(*words));
}

static void post_receive(size_t from)
{
	DAT_LMR_TRIPLET word = word_of(from);

	CHECK(dat_ep_post_recv, eps[from], 1, &word, (DAT_DTO_COOKIE){ .as_64 = from },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

/* Each rank calls those below it. */
static void join(const char *adapter)
{
	rank_open(&self, adapter, words, sizeof(words));
	evd = rank_evd(&self, (size_t)RANKS * RECEIVES);
	rank_listen(&self, &board->doors[rank], 0);
	for (size_t other = 0; other < RANKS; other++) {
		eps[other] = rank_ep(&self, evd, evd, DEPTH, NULL);
		for (int i = 0; i < RECEIVES && other != rank; i++)
			post_receive(other);
	}
	pthread_barrier_wait(&board->barrier);
	for (size_t to = 0; to < rank; to++)
		rank_connect(eps[to], &board->doors[to], rank);
	rank_accept(&self, eps, RANKS - 1 - rank);
	rank_await_established(&self, RANKS - 1);
}

static void round_by_dat(uint64_t round)
{
	DAT_LMR_TRIPLET word = word_of(rank);

	for (size_t i = 1; i < RANKS; i++)
		CHECK(dat_ep_post_send, eps[(rank + i) % RANKS], 1, &word, (DAT_DTO_COOKIE){ 0 },
		      DAT_COMPLETION_SUPPRESS_FLAG);
	for (size_t i = 1; i < RANKS; i++) {
		while (received[(rank + i) % RANKS] <= round) {
			const DAT_DTO_COMPLETION_EVENT_DATA done = await_completion(evd);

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

static void play(const char *adapter)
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
}

int main(int argc, char **argv)
{
	double sum = 0;

	if (argc != 2)
		errx(2, "usage: crowd ADAPTER|pipes");
	board = shared_memory(sizeof(*board));
	shared_barrier_init(&board->barrier, RANKS);
	for (size_t i = 0; i < (size_t)RANKS * RANKS; i++)
		MUST(pipe(pipes[i / RANKS][i % RANKS]) == 0);
	for (rank = RANKS - 1; rank && fork_follower();)
		rank--;
	play(strcmp(argv[1], "pipes") ? argv[1] : NULL);
	if (rank)
		await_the_end();
	qsort(board->times, SAMPLES, sizeof(*board->times), by_value);
	for (size_t i = 0; i < SAMPLES; i++)
		sum += board->times[i];
	printf("{\"mean_us\": %g, \"p99_us\": %g, \"p99_9_us\": %g, \"max_us\": %g}\n",
	       sum / SAMPLES, board->times[SAMPLES * 99 / 100], board->times[SAMPLES * 999 / 1000],
	       board->times[SAMPLES - 1]);
	end_with_followers();
}
