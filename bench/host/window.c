/*
 * A stream of 8-byte sends in a sliding window, in the ways that programs write one. Prints
 * millions of messages a second. The receiver reaps a message and posts its receive again.
 *
 *   window ADAPTER LOOP WINDOW MESSAGES CPU CPU
 *
 *   full    reaps a completion when the window is full, and then posts
 *   eager   tries to reap one after every post
 *   drain   after every post, reaps until both of its EVDs are empty
 */
#include <stdio.h>
#include <string.h>

#include "bench/host/rank.h"

#define RECEIVES 512

enum loop {
	LOOP_FULL,
	LOOP_EAGER,
	LOOP_DRAIN,
	LOOPS
};

static struct rank rank;
static DAT_HANDLE receives, requests, ep;
static struct {
	uint64_t in, out;
} words;

static void post_receive(void)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.in, sizeof(words.in));

	CHECK(dat_ep_post_recv, ep, 1, &word, (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG);
}

static void post_send(void)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.out, sizeof(words.out));

	CHECK(dat_ep_post_send, ep, 1, &word, (DAT_DTO_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG);
}

static void take(size_t count)
{
	DAT_DTO_COMPLETION_EVENT_DATA done;

	while (count) {
		if (reap(receives, &done)) {
			post_receive();
			count--;
		}
	}
}

static void answer(size_t count)
{
	DAT_DTO_COMPLETION_EVENT_DATA done;

	take(count);
	post_send();
	while (!reap(requests, &done))
		continue;
}

/* Returns when the receiver has answered the last. */
static void stream(enum loop loop, size_t window, size_t count)
{
	DAT_DTO_COMPLETION_EVENT_DATA done;
	size_t in_flight = 0;

	while (count--) {
		if (loop == LOOP_DRAIN)
			MUST(!reap(receives, &done));
		while (in_flight == window)
			in_flight -= reap(requests, &done);
		post_send();
		in_flight++;
		if (loop == LOOP_EAGER)
			in_flight -= reap(requests, &done);
		while (loop == LOOP_DRAIN && reap(requests, &done))
			in_flight--;
	}
	while (in_flight)
		in_flight -= reap(requests, &done);
	take(1);
}

int main(int argc, char **argv)
{
	static const char *const names[LOOPS] = { "full", "eager", "drain" };
	enum loop loop = LOOP_FULL;

	while (argc == 7 && loop < LOOPS && strcmp(argv[2], names[loop]) != 0)
		loop++;
	if (argc != 7 || loop == LOOPS)
		errx(2, "usage: window ADAPTER full|eager|drain WINDOW MESSAGES CPU CPU");

	const size_t window = strtoul(argv[3], NULL, 10), count = strtoul(argv[4], NULL, 10);
	struct meeting *meeting = meeting_new();
	const bool is_receiver = !fork_follower();

	rank_open(&rank, argv[1], &words, sizeof(words));
	pin(argv[5 + is_receiver]);
	receives = rank_evd(&rank, RECEIVES);
	requests = rank_evd(&rank, window);
	ep = rank_ep(&rank, receives, requests, window > RECEIVES ? window : RECEIVES, NULL);
	for (size_t i = 0; i < RECEIVES; i++)
		post_receive();
	rank_meet(&rank, meeting, is_receiver, &ep, 1);
	if (is_receiver) {
		answer(count / 10);
		answer(count);
		await_the_end();
	}
	stream(loop, window, count / 10);

	const double start = microseconds();
	stream(loop, window, count);
	printf("%g\n", (double)count / (microseconds() - start));
	end_with_followers();
}
