/* fan.c on the DAT adapter NAME, with one EVD for everything. */
#include "bench/host/fan.h"
#include "bench/host/rank.h"

#define DEPTH 4
#define SENT SIZE_MAX

static struct rank rank;
static DAT_HANDLE evd, eps[FAN_MAX];
static size_t to_post = SENT; /* a receive, once its message has been answered */
static struct {
	uint64_t in[FAN_MAX], out;
} words;

static void post_receive(size_t connection)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.in[connection], sizeof(uint64_t));

	CHECK(dat_ep_post_recv, eps[connection], 1, &word, (DAT_DTO_COOKIE){ .as_64 = connection },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

bool fan_open(const char *name, size_t connections)
{
	struct meeting *meeting = meeting_new();
	const bool is_child = !fork_follower();

	rank_open(&rank, name, &words, sizeof(words));
	evd = rank_evd(&rank, connections * 2 * DEPTH);
	for (size_t i = 0; i < connections; i++) {
		eps[i] = rank_ep(&rank, evd, evd, DEPTH, NULL);
		for (int n = 0; n < DEPTH; n++)
			post_receive(i);
	}
	rank_meet(&rank, meeting, is_child, eps, connections);
	return is_child;
}

void fan_send(size_t connection)
{
	DAT_LMR_TRIPLET word = rank_part(&rank, &words.out, sizeof(words.out));

	CHECK(dat_ep_post_send, eps[connection], 1, &word, (DAT_DTO_COOKIE){ .as_64 = SENT },
	      DAT_COMPLETION_DEFAULT_FLAG);
}

size_t fan_receive(void)
{
	DAT_DTO_COMPLETION_EVENT_DATA done;

	if (to_post != SENT)
		post_receive(to_post);
	while (!reap(evd, &done) || done.user_cookie.as_64 == SENT)
		continue;
	to_post = (size_t)done.user_cookie.as_64;
	return to_post;
}
