/* Starts the workers, and stops and kills them at random for STRESS_SECONDS. */
#define GROUP "stress"
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/stress/stress.h"
#include "test/stress/usage.h"

struct board *board;

static _Noreturn void work(uint32_t worker, uint32_t life, unsigned short *seed)
{
	static struct actor actors[ACTORS];
	pthread_t threads[ACTORS];
	const bool blocks = draw(seed, 2);

	if (!draw(seed, 4))
		EQUAL(setenv("NUDAPL_LANES", "1", 1), 0);
	open_adapter(client);
	client->pz = new_pz(client);

	DAT_CNO_HANDLE cno = new_cno(client);
	for (uint32_t i = 0; i < ACTORS; i++) {
		struct side *side = &actors[i].side;

		actors[i] = (struct actor){
			.side = *client,
			.worker = worker,
			.life = life,
			.index = worker * ACTORS + i,
			.cno = cno,
			.blocks = blocks,
			.seed = { seed[0], seed[1], (unsigned short)draw(seed, 65536) },
		};
		side->cr_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_CR_FLAG);
		side->conn_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_CONNECTION_FLAG);
		side->recv_evd = new_evd(side, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
		side->request_evd = draw(seed, 2) ? side->recv_evd
						  : new_evd(side, QUEUE_LENGTH, DAT_EVD_DTO_FLAG);
		threads[i] = start_thread(act, &actors[i]);
	}
	for (size_t i = 0; i < ACTORS; i++)
		join_thread(threads[i]);
	tear_down();
	exit(0);
}

static pid_t hire(uint32_t worker, unsigned short *seed)
{
	const uint32_t life = board->lives[worker];
	const pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid)
		work(worker, life, seed);
	draw(seed, 1);
	return pid;
}

static int signal_and_wait(pid_t pid, int signal)
{
	int status;

	EQUAL(kill(pid, signal), 0);
	EQUAL(waitpid(pid, &status, WUNTRACED), pid);
	return status;
}

/* A machine too slow to have done each thing in the time gets more. */
static bool has_done_everything(void)
{
	for (size_t i = 0; i < TALLIES; i++) {
		if (!board->tallies[i])
			return false;
	}
	return true;
}

CASE(random_calls_agree_with_the_model)
{
	const unsigned long number = wish("STRESS_SEED", 1);
	const uint64_t end = now() + wish("STRESS_SECONDS", 4) * SECOND;
	unsigned short seed[3] = { 0, (unsigned short)number, (unsigned short)(number >> 16) };
	pid_t pids[WORKERS];

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(board != MAP_FAILED);
	for (uint32_t worker = 0; worker < WORKERS; worker++)
		pids[worker] = hire(worker, seed);
	while (now() < end || !has_done_everything()) {
		const uint32_t worker = draw(seed, WORKERS);

		nap(draw(seed, 600 * MILLISECOND));
		if (draw(seed, 3)) {
			EQUAL(signal_and_wait(pids[worker], SIGSTOP), W_STOPCODE(SIGSTOP));
			nap(draw(seed, 50 * MILLISECOND));
			EQUAL(kill(pids[worker], SIGCONT), 0);
		} else {
			board->lives[worker]++;
			EQUAL(signal_and_wait(pids[worker], SIGKILL), SIGKILL);
			pids[worker] = hire(worker, seed);
		}
	}
	board->over = true;
	for (size_t worker = 0; worker < WORKERS; worker++)
		EQUAL(signal_and_wait(pids[worker], 0), 0);
}
