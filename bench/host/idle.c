/*
 * What idle objects cost. Prints one number.
 *
 *   idle ADAPTER lmr COUNT     microseconds to free an LMR that one peer has written, beside so
 *                              many connections
 *   idle ADAPTER cno COUNT     microseconds of half a round trip between two that sleep in
 *                              dat_cno_wait, each with so many idle EVDs
 *   idle ADAPTER rest RANKS    MiB of shared memory and heap that so many processes hold 3 s after
 *                              each has sent each other 1 MiB in sends of 4 KiB
 *   idle ADAPTER peak RANKS    the same just after those sends
 *   idle ADAPTER srq SENDERS   MiB by which a process grows while each of so many connections sends
 *                              8 MiB to its empty SRQ. It then takes them all
 */
#include <stdio.h>
#include <string.h>

#include <dat2/dat_nudapl.h>

#include "bench/host/rank.h"

#define CONNECTIONS_MAX 8192
#define RANKS_MAX 256
#define ROUNDS 2000
#define MIB (1 << 20)
#define PAGE 4096
#define WINDOW 64
#define REST_US 3000000
#define SRQ_SEND (64 * 1024)
#define SRQ_SENDS 128

static const char *adapter;
static struct rank rank;
static DAT_HANDLE evd, eps[CONNECTIONS_MAX];
static uint8_t bytes[SRQ_SEND];

static void post_receive(DAT_EP_HANDLE ep, size_t size, uint64_t cookie)
{
	DAT_LMR_TRIPLET part = rank_part(&rank, bytes, size);

	CHECK(dat_ep_post_recv, ep, 1, &part, (DAT_DTO_COOKIE){ .as_64 = cookie }, 0);
}

static void post_send(DAT_EP_HANDLE ep, size_t size, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET part = rank_part(&rank, bytes, size);

	CHECK(dat_ep_post_send, ep, 1, &part, (DAT_DTO_COOKIE){ .as_64 = UINT64_MAX }, flags);
}

/* Returns whether this is the child. The parent's endpoints get an SRQ if `srq` is given. */
static bool connect_pair(size_t count, size_t depth, DAT_SRQ_HANDLE *srq)
{
	struct meeting *meeting = meeting_new();
	const bool is_child = !fork_follower();

	rank_open(&rank, adapter, bytes, sizeof(bytes));
	evd = rank_evd(&rank, 2 * count + depth);
	if (srq && !is_child)
		CHECK(dat_srq_create, rank.ia, rank.pz, &(DAT_SRQ_ATTR){ .max_recv_dtos = 1 }, srq);
	for (size_t i = 0; i < count; i++)
		eps[i] = rank_ep(&rank, evd, evd, depth, srq && !is_child ? *srq : NULL);
	rank_meet(&rank, meeting, !is_child, eps, count);
	return is_child;
}

static _Noreturn void write_with_each(_Atomic DAT_RMR_CONTEXT *key)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, bytes, sizeof(uint64_t));

	for (;;) {
		while (!*key)
			continue;
		CHECK(dat_ep_post_rdma_write, eps[0], 1, &word, (DAT_DTO_COOKIE){ 0 },
		      &(DAT_RMR_TRIPLET){ word.virtual_address, word.segment_length, *key },
		      NUDAPL_COMPLETION_DELIVERY_FLAG);
		await_completion(evd);
		*key = 0;
	}
}

static double free_lmrs(size_t count)
{
	static double times[ROUNDS];
	_Atomic DAT_RMR_CONTEXT *key = shared_memory(sizeof(*key));

	if (connect_pair(count, 1, NULL))
		write_with_each(key);
	for (size_t i = 0; i < ROUNDS; i++) {
		DAT_LMR_HANDLE lmr = rank_register(&rank, bytes, PAGE);

		for (*key = rank.remote_key; *key;)
			continue;

		const double start = microseconds();
		CHECK(dat_lmr_free, lmr);
		times[i] = microseconds() - start;
	}
	qsort(times, ROUNDS, sizeof(*times), by_value);
	return times[ROUNDS / 2];
}

static double wait_on_cno(size_t count)
{
	const bool answers = connect_pair(1, WINDOW, NULL);
	DAT_HANDLE cno, other;
	double start = 0;

	CHECK(dat_cno_create, rank.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno);
	CHECK(dat_evd_modify_cno, evd, cno);
	while (count--)
		CHECK(dat_evd_create, rank.ia, 1, cno, DAT_EVD_DTO_FLAG, &other);
	for (int round = -ROUNDS / 10; round < ROUNDS || answers; round++) {
		start = round ? start : microseconds();
		post_receive(eps[0], sizeof(uint64_t), 0);
		if (!answers)
			post_send(eps[0], sizeof(uint64_t), DAT_COMPLETION_SUPPRESS_FLAG);
		CHECK(dat_cno_wait, cno, DAT_TIMEOUT_INFINITE, &other);
		await_completion(evd);
		if (answers)
			post_send(eps[0], sizeof(uint64_t), DAT_COMPLETION_SUPPRESS_FLAG);
	}
	return (microseconds() - start) / ROUNDS / 2;
}

/* The number in the line of that label, as MiB. */
static double mebibytes(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	char line[256];

	MUST(file);
	do
		MUST(fgets(line, sizeof(line), file));
	while (strncmp(line, label, strlen(label)) != 0);
	fclose(file);
	return strtod(line + strlen(label), NULL) / 1024;
}

static double private_memory(void)
{
	return mebibytes("/proc/self/status", "RssAnon:");
}

static double fill_srq(size_t count)
{
	DAT_SRQ_HANDLE srq;

	if (connect_pair(count, SRQ_SENDS, &srq)) {
		for (size_t n = 0; n < count * SRQ_SENDS; n++)
			post_send(eps[n % count], sizeof(bytes), DAT_COMPLETION_SUPPRESS_FLAG);
		await_the_end();
	}

	const double before = private_memory();
	DAT_LMR_TRIPLET part = rank_part(&rank, bytes, sizeof(bytes));
	double most = 0;

	usleep(REST_US);
	for (size_t n = 0; n < count * SRQ_SENDS; n++) {
		const double now = n % count ? most : private_memory();

		most = now > most ? now : most;
		CHECK(dat_srq_post_recv, srq, 1, &part, (DAT_DTO_COOKIE){ 0 });
		await_completion(evd);
	}
	return most - before;
}

/* Both ends post a window of sends before either posts a receive, so the rings fill. */
static void exchange_mebibyte(DAT_EP_HANDLE ep)
{
	for (int window = 0; window < MIB / PAGE / WINDOW; window++) {
		for (int n = 0; n < WINDOW; n++)
			post_send(ep, PAGE, 0);
		for (int n = 0; n < WINDOW; n++)
			post_receive(ep, PAGE, 0);
		for (int n = 0; n < 2 * WINDOW; n++)
			await_completion(evd);
	}
}

static double run_job(size_t ranks, useconds_t rest)
{
	struct {
		pthread_barrier_t barrier;
		struct door doors[RANKS_MAX];
		double memory[RANKS_MAX];
	} *job = shared_memory(sizeof(*job));
	size_t self = ranks - 1;
	double sum = 0;

	MUST(ranks <= RANKS_MAX && !(ranks & (ranks - 1)));
	shared_barrier_init(&job->barrier, (unsigned int)ranks);
	while (self && fork_follower())
		self--;
	rank_open(&rank, adapter, bytes, sizeof(bytes));
	evd = rank_evd(&rank, (size_t)2 * WINDOW);
	rank_listen(&rank, &job->doors[self], 0);
	pthread_barrier_wait(&job->barrier);
	job->memory[self] = -private_memory();
	for (size_t other = 0; other < ranks; other++)
		eps[other] = rank_ep(&rank, evd, evd, WINDOW, NULL);
	for (size_t other = 0; other < self; other++)
		rank_connect(eps[other], &job->doors[other], self);
	rank_accept(&rank, eps, ranks - 1 - self);
	rank_await_established(&rank, ranks - 1);
	for (size_t step = 1; step < ranks; step++)
		exchange_mebibyte(eps[self ^ step]);
	pthread_barrier_wait(&job->barrier);
	usleep(rest);
	job->memory[self] += private_memory() + mebibytes("/proc/self/smaps_rollup", "Pss_Shmem:");
	pthread_barrier_wait(&job->barrier);
	if (self)
		await_the_end();
	for (size_t i = 0; i < ranks; i++)
		sum += job->memory[i];
	return sum;
}

static double run(const char *test, size_t count)
{
	if (!strcmp(test, "lmr"))
		return free_lmrs(count);
	if (!strcmp(test, "cno"))
		return wait_on_cno(count);
	if (!strcmp(test, "srq"))
		return fill_srq(count);
	if (!strcmp(test, "rest") || !strcmp(test, "peak"))
		return run_job(count, strcmp(test, "rest") ? 0 : REST_US);
	errx(2, "there is no test '%s'", test);
}

int main(int argc, char **argv)
{
	const size_t count = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;

	if (!count || (count > CONNECTIONS_MAX && strcmp(argv[2], "cno") != 0))
		errx(2, "usage: idle ADAPTER lmr|cno|rest|peak|srq COUNT");
	adapter = argv[1];
	printf("%g\n", run(argv[2], count));
	end_with_followers();
}
