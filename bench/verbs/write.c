/*
 * What callgrind counts: 8-byte writes, each posted and then reaped by one dequeue that succeeds.
 * run.sh names the exported functions to callgrind, and reads the last round's dump.
 */
#define GROUP "bench"
#include <semaphore.h>

#include "tools/datcheck/fixture.h"

#define WRITES 200
#define MAX_PAUSE (100 * MILLISECOND)

void uncounted_pause(DAT_TIMEOUT pause);
void uncounted_yield(void);
void *uncounted_turns(void *unused);
bool counted_round(DAT_TIMEOUT pause);

static bool taking_turns, over;
static sem_t its_turn, our_turn;

/* Another thread's write before each of ours keeps both from ever owning the lock. */
__attribute__((noinline)) void *uncounted_turns(void *unused)
{
	DAT_EVENT event;

	while (sem_wait(&its_turn) == 0 && !over) {
		OK(post_write(client, 1, remote_slot(server, 1, sizeof(uint64_t))));
		EVENTUALLY(dat_evd_dequeue(client->request_evd, &event) == DAT_SUCCESS);
		sem_post(&our_turn);
	}
	return unused;
}

__attribute__((noinline)) void uncounted_yield(void)
{
	sem_post(&its_turn);
	sem_wait(&our_turn);
}

/* Leaves the write time to complete, without a call into the library. */
__attribute__((noinline)) void uncounted_pause(DAT_TIMEOUT pause)
{
	EVENTUALLY(slot_holds(server, 0, sizeof(uint64_t)));
	blank(slot(server, 0), SLOT);
	nap(pause);
}

/* Whether every dequeue succeeded at once. */
__attribute__((noinline)) bool counted_round(DAT_TIMEOUT pause)
{
	DAT_LMR_TRIPLET source = local_slot(client, 0, sizeof(uint64_t));
	DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));
	DAT_EVENT event;

	for (int n = 0; n < WRITES; n++) {
		if (taking_turns)
			uncounted_yield();
		/* An assertion that holds would add its calls into CUnit to the count. */
		if (dat_ep_post_rdma_write(client->ep, 1, &source, cookie(0), &target, 0))
			check_failed(SITE("the post"), "failed");
		uncounted_pause(pause);
		if (dat_evd_dequeue(client->request_evd, &event) != DAT_SUCCESS) {
			expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS);
			return false;
		}
		if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
			check_failed(SITE("the write"), "failed");
	}
	return true;
}

static void count_writes(void)
{
	DAT_TIMEOUT pause = 2 * MILLISECOND;

	connect_pair();
	fill_slot(client, 0, sizeof(uint64_t));
	/* The first round pays for lazy binding and the like. */
	counted_round(pause);
	while (!counted_round(pause)) {
		pause *= 2;
		CHECK(pause < MAX_PAUSE);
	}
}

CASE(alone)
{
	count_writes();
}

CASE(in_turns)
{
	EQUAL(sem_init(&its_turn, 0, 0) | sem_init(&our_turn, 0, 0), 0);

	const pthread_t thread = start_thread(uncounted_turns, NULL);

	taking_turns = true;
	count_writes();
	over = true;
	sem_post(&its_turn);
	join_thread(thread);
}
