/* Small requests that are held back, and the lane of a consumer that does little but post. */
#define GROUP "burst"
#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

#define WINDOW 16
#define MESSAGES 3000
#define LONG_POLLING (100 * MILLISECOND)

static atomic_int additions_to_refuse;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int epoll_ctl(int set, int change, int fd, struct epoll_event *event)
{
	if (change != EPOLL_CTL_ADD || additions_to_refuse <= 0)
		return (int)syscall(SYS_epoll_ctl, set, change, fd, event);
	additions_to_refuse--;
	errno = ENOSPC;
	return -1;
}

static size_t try_to_reap(size_t next)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(client->request_evd, &event) != DAT_SUCCESS)
		return 0;
	check_completion(event, next, DAT_DTO_SUCCESS);
	return 1;
}

static void poll_for(const struct side *side, DAT_TIMEOUT time)
{
	for (const uint64_t since = now(); now() - since < time;)
		expect_empty(side->recv_evd);
}

static void post_word(const struct region *words, size_t n, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET word = local_part(words, n * sizeof(uint64_t), sizeof(uint64_t));

	OK(dat_ep_post_send(client->ep, 1, &word, cookie(n), flags));
}

/* The last of them are held back when the consumer makes its last call. */
static void slide(size_t polls_after_each)
{
	const struct region words =
		new_region(client, MESSAGES * sizeof(uint64_t), DAT_MEM_PRIV_ALL_FLAG);
	size_t reaped = 0;

	fill(words.bytes, words.size, 0);
	poll_for(client, MILLISECOND);
	for (size_t n = 0; n < MESSAGES; n++) {
		while (n - reaped == WINDOW)
			reaped += try_to_reap(reaped);
		post_word(&words, n, 0);
		for (size_t i = 0; i < polls_after_each; i++)
			reaped += try_to_reap(reaped);
	}
	for (size_t n = 0; n < MESSAGES; n++) {
		OK(post_recv(server, 0));
		expect_done(server, 0, DAT_DTO_RECEIVE, sizeof(uint64_t));
		CHECK(holds(slot(server, 0), sizeof(uint64_t), n * sizeof(uint64_t)));
	}
	for (; reaped < MESSAGES; reaped++)
		expect_completion(client->request_evd, reaped, DAT_DTO_SUCCESS);
}

CASE(sliding_window_arrives_whole_however_it_polls_and_although_it_stops)
{
	connect_pair();
	for (size_t polls = 0; polls <= 6; polls++) {
		check_context("%zu polls after each post", polls);
		slide(polls);
	}
}

/* As in a ping-pong whose polls are slow: there are few of them between posts, but no window. */
CASE(requests_that_come_one_at_a_time_are_seldom_held_back)
{
	size_t held_back = 0;

	connect_pair();

	const DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));
	DAT_LMR_TRIPLET word = local_slot(client, 0, sizeof(uint64_t));
	poll_for(client, MILLISECOND);
	for (size_t n = 0; n < MESSAGES; n++) {
		OK(dat_ep_post_rdma_write(client->ep, 1, &word, cookie(n), &target, 0));
		if (!try_to_reap(n)) {
			held_back++;
			for (const uint64_t since = now(); !try_to_reap(n);)
				CHECK(now() - since < (uint64_t)WAIT_LIMIT);
		}
		expect_empty(client->recv_evd);
	}
	check_context("%zu were", held_back);
	CHECK(held_back < MESSAGES / 50);
}

CASE(read_is_answered_while_the_target_only_posts)
{
	const uint64_t since = now();
	DAT_EVENT event;

	connect_pair();
	exchange(client, server, 0);

	const DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));
	DAT_LMR_TRIPLET word = local_slot(client, 0, sizeof(uint64_t));
	fill_slot(client, 1, SMALL);
	poll_for(client, MILLISECOND);
	OK(post_read(server, 1, remote_slot(client, 1, SMALL)));
	while (dat_evd_dequeue(server->request_evd, &event) != DAT_SUCCESS) {
		dat_ep_post_rdma_write(client->ep, 1, &word, cookie(0), &target,
				       DAT_COMPLETION_SUPPRESS_FLAG);
		CHECK(now() - since < (uint64_t)WAIT_LIMIT);
	}
	CHECK(slot_holds(server, 1, SMALL));
}

CASE(request_that_is_held_back_goes_while_another_connection_streams)
{
	connect_pair();

	const struct side sender = sibling(client), taker = sibling(server);
	join(&sender, &taker);
	exchange(client, server, 0);

	const DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));
	DAT_LMR_TRIPLET word = local_slot(client, 0, sizeof(uint64_t));
	OK(post_recv(&taker, 1));
	poll_for(client, MILLISECOND);
	OK(post_send(&sender, 1, SMALL, NUDAPL_COMPLETION_MORE_FLAG));
	for (const uint64_t since = now(); !slot_holds(server, 1, SMALL);) {
		dat_ep_post_rdma_write(client->ep, 1, &word, cookie(0), &target,
				       DAT_COMPLETION_SUPPRESS_FLAG | NUDAPL_COMPLETION_MORE_FLAG);
		CHECK(now() - since < (uint64_t)WAIT_LIMIT);
	}
}

static void read_from_the_server(size_t n)
{
	fill_slot(server, n, SMALL);
	OK(post_read(client, n, remote_slot(server, n, SMALL)));
	expect_completion(client->request_evd, n, DAT_DTO_SUCCESS);
	CHECK(slot_holds(client, n, SMALL));
}

CASE(thread_serves_a_lane_whose_sockets_epoll_does_not_take_back)
{
	const int plenty = 1000000;

	connect_pair();
	additions_to_refuse = plenty;
	for (const uint64_t since = now(); additions_to_refuse == plenty; nap(MOMENT)) {
		poll_for(server, LONG_POLLING);
		keep_waiting(SITE("a refusal"), since);
	}
	read_from_the_server(0);
	additions_to_refuse = 0;
	nap(MOMENT);
	read_from_the_server(1);
}
