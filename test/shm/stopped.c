/* A peer that stops in the middle of a copy, or that leaves nonsense in what it shares. */
#define GROUP "stopped"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/shm/caller.h"

static struct stranger stranger;
static struct side victim; /* on the server's EVDs, and so in the lane of its other connection */
static atomic_bool returned;

static void connect_stranger(void)
{
	capture_log();
	connect_pair();
	victim = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);
	victim = sibling(&victim);
	stranger = call();
	say_hello(&stranger);
	be_accepted(&stranger, victim.ep);
	say_ready(&stranger);
	expect_connection(&victim, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static _Atomic uint64_t *claim(void)
{
	return &stranger.board->lanes[0].claims[SIDE_ACTIVE].head;
}

static void begin_copy(void)
{
	connect_stranger();
	stranger.board->claiming_lanes[SIDE_ACTIVE] = 1;
	*claim() = UINT64_C(1) << 48 | (uint64_t)stranger.link_id << 32 | victim.memory.remote_key;
}

static void others_carry_on(void)
{
	const struct side active = sibling(client), passive = sibling(server);

	exchange(client, server, 0);
	exchange(server, client, 1);
	OK(dat_lmr_free(new_region(server, SLOT, DAT_MEM_PRIV_ALL_FLAG).lmr));
	join(&active, &passive);
	exchange(&active, &passive, 2);
	part(&active, &passive);
}

static void expect_wait_in_log(const char *what)
{
	char words[128];

	snprintf(words, sizeof(words), "%s waits for process %d,", what, (int)getpid());
	EVENTUALLY(logged(words));
}

static void only_this_call_waits(void *(*function)(void *), const char *what, bool peer_dies)
{
	begin_copy();

	const pthread_t thread = start_thread(function, NULL);

	expect_wait_in_log(what);
	others_carry_on();
	CHECK(!returned);
	if (peer_dies)
		hang_up(&stranger);
	else
		*claim() = 0;
	EVENTUALLY(returned);
	join_thread(thread);
}

static void *free_region(void *unused)
{
	OK(dat_lmr_free(victim.memory.lmr));
	returned = true;
	return unused;
}

static void *free_endpoint(void *unused)
{
	OK(dat_ep_free(victim.ep));
	returned = true;
	return unused;
}

CASE(delays_only_the_free_of_its_region)
{
	only_this_call_waits(free_region, "withdrawing memory", false);
}

CASE(delays_only_the_free_of_its_endpoint)
{
	only_this_call_waits(free_endpoint, "the end of a connection", false);
}

CASE(and_then_killed_delays_nothing)
{
	only_this_call_waits(free_region, "withdrawing memory", true);
}

CASE(delays_only_its_own_flush_and_end)
{
	begin_copy();
	OK(post_recv(&victim, 0));
	OK(dat_ep_disconnect(victim.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_wait_in_log("the end of a connection");
	others_carry_on();
	EQUAL(state_of(&victim), DAT_EP_STATE_DISCONNECT_PENDING);
	expect_empty(server->recv_evd);
	expect_empty(server->conn_evd);
	*claim() = 0;
	expect_connection(&victim, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_flushed(server->recv_evd, 1);
}

CASE(or_not_a_peer_cannot_write_the_home)
{
	const size_t size = sizeof(*stranger.home);
	char path[64];

	connect_stranger();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", stranger.home_fd);

	const int fds[] = { stranger.home_fd, open(path, O_RDWR) };

	CHECK(mprotect(stranger.home, size, PROT_READ | PROT_WRITE) != 0);
	for (size_t i = 0; i < COUNT(fds); i++) {
		CHECK(fds[i] >= 0);
		CHECK(mmap(NULL, size, PROT_WRITE, MAP_SHARED, fds[i], 0) == MAP_FAILED);
		CHECK(pwrite(fds[i], "x", 1, 0) < 0 && errno == EPERM);
		CHECK(fallocate(fds[i], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096) != 0);
	}
}

static void *scribble(void *unused)
{
	const size_t words = offsetof(struct shm_board, far_words) / sizeof(uint64_t);
	unsigned short seed[3] = { 1, 2, 3 };

	for (size_t turn = 0; !returned; turn++) {
		const uint64_t bits = (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);

		stranger.hints->lanes[0].boards = turn % 64 ? 0 : bits;
		__atomic_store_n(&stranger.hints->lanes[0].futex, 0, __ATOMIC_RELAXED);
		((_Atomic uint64_t *)stranger.board)[turn % words] = turn % 3 ? bits : UINT64_MAX;
	}
	return unused;
}

CASE(or_not_a_peer_that_spoils_hints_and_bells_holds_up_nobody)
{
	DAT_EVENT event;

	connect_stranger();

	const pthread_t thread = start_thread(scribble, NULL);

	for (size_t n = 0; n < 20; n++) {
		others_carry_on();
		OK(post_recv(server, 3));
		OK(post_send(client, 3, SMALL, 0));
		EVENTUALLY(dat_evd_dequeue(server->recv_evd, &event) == DAT_SUCCESS);
		expect_done(client, 3, DAT_DTO_SEND, SMALL);
	}
	returned = true;
	join_thread(thread);
	hang_up(&stranger);
	expect_connection(&victim, DAT_CONNECTION_EVENT_BROKEN);
}
