/*
 * What callgrind counts: 8-byte transfers, each posted and then reaped by one dequeue that
 * succeeds. run.sh names the exported functions to callgrind, and reads the last round's dump.
 * BENCH_POST is write, send or receive.
 */
#define GROUP "bench"
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "tools/datcheck/fixture.h"

#define TRANSFERS 200
#define SIZE sizeof(uint64_t)
#define MAX_PAUSE (100 * MILLISECOND)

void uncounted_prepare(void);
void uncounted_pause(DAT_TIMEOUT pause);
void *uncounted_turns(void *unused);
bool uncounted_new_thread(DAT_TIMEOUT pause);
bool counted_round(DAT_TIMEOUT pause);

static DAT_DTOS operation;
static bool taking_turns, over;
static sem_t its_turn, our_turn;

static DAT_EVD_HANDLE evd_of_client(void)
{
	return operation == DAT_DTO_RECEIVE ? client->recv_evd : client->request_evd;
}

/* Another thread's write before each of our transfers keeps both from ever owning the lock. */
__attribute__((noinline)) void *uncounted_turns(void *unused)
{
	DAT_EVENT event;

	while (sem_wait(&its_turn) == 0 && !over) {
		OK(post_write(client, 1, remote_slot(server, 1, SIZE)));
		EVENTUALLY(dat_evd_dequeue(client->request_evd, &event) == DAT_SUCCESS);
		sem_post(&our_turn);
	}
	return unused;
}

__attribute__((noinline)) void uncounted_prepare(void)
{
	if (operation == DAT_DTO_SEND)
		OK(post_recv(server, 0));
	if (taking_turns) {
		sem_post(&its_turn);
		sem_wait(&our_turn);
	}
}

/* Leaves the transfer time to complete, without a call on the client's adapter. */
__attribute__((noinline)) void uncounted_pause(DAT_TIMEOUT pause)
{
	DAT_EVENT event;

	if (operation == DAT_DTO_RDMA_WRITE) {
		EVENTUALLY(slot_holds(server, 0, SIZE));
		blank(slot(server, 0), SLOT);
	} else if (operation == DAT_DTO_SEND) {
		EVENTUALLY(dat_evd_dequeue(server->recv_evd, &event) == DAT_SUCCESS);
	} else {
		OK(post_send(server, 0, SIZE, 0));
		EVENTUALLY(dat_evd_dequeue(server->request_evd, &event) == DAT_SUCCESS);
	}
	nap(pause);
}

/* Whether every dequeue succeeded at once. An assertion that holds would add to the count. */
__attribute__((noinline)) bool counted_round(DAT_TIMEOUT pause)
{
	DAT_LMR_TRIPLET local = local_slot(client, 0, SIZE);
	DAT_RMR_TRIPLET target = remote_slot(server, 0, SIZE);
	DAT_EVENT event;

	for (int n = 0; n < TRANSFERS; n++) {
		DAT_RETURN status;

		uncounted_prepare();
		if (operation == DAT_DTO_RDMA_WRITE)
			status = dat_ep_post_rdma_write(client->ep, 1, &local, cookie(0), &target,
							0);
		else if (operation == DAT_DTO_SEND)
			status = dat_ep_post_send(client->ep, 1, &local, cookie(0), 0);
		else
			status = dat_ep_post_recv(client->ep, 1, &local, cookie(0), 0);
		if (status)
			check_failed(SITE("the post"), "failed");
		uncounted_pause(pause);
		if (dat_evd_dequeue(evd_of_client(), &event) != DAT_SUCCESS) {
			expect_completion(evd_of_client(), 0, DAT_DTO_SUCCESS);
			return false;
		}
		if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
			check_failed(SITE("the transfer"), "failed");
	}
	return true;
}

static void set_up(void)
{
	const char *post = getenv("BENCH_POST");

	operation = !post || strcmp(post, "write") == 0 ? DAT_DTO_RDMA_WRITE
		    : strcmp(post, "send") == 0		? DAT_DTO_SEND
							: DAT_DTO_RECEIVE;
	connect_pair();
	exchange(client, server, 0);
	fill_slot(client, 0, SIZE);
	blank(slot(server, 0), SLOT);
}

/* The first round pays for lazy binding and the like. */
static void count(bool (*round)(DAT_TIMEOUT pause))
{
	DAT_TIMEOUT pause = 2 * MILLISECOND;

	counted_round(pause);
	while (!round(pause)) {
		pause *= 2;
		CHECK(pause < MAX_PAUSE);
	}
}

CASE(alone)
{
	set_up();
	count(counted_round);
}

static void *run_round(void *pause)
{
	if (!counted_round(*(DAT_TIMEOUT *)pause))
		*(DAT_TIMEOUT *)pause = 0;
	return NULL;
}

__attribute__((noinline)) bool uncounted_new_thread(DAT_TIMEOUT pause)
{
	join_thread(start_thread(run_round, &pause));
	return pause;
}

CASE(new_thread)
{
	set_up();
	count(uncounted_new_thread);
}

CASE(in_turns)
{
	EQUAL(sem_init(&its_turn, 0, 0) | sem_init(&our_turn, 0, 0), 0);
	set_up();

	const pthread_t thread = start_thread(uncounted_turns, NULL);

	taking_turns = true;
	count(counted_round);
	over = true;
	sem_post(&its_turn);
	join_thread(thread);
}
