/* What a link's end waits for, and for how long. */
#define GROUP "leaving"
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/tcp/stranger.h"

#define TIMEOUT (5 * SECOND)
#define PIECE 16000

static void open_impatient_pair(void)
{
	EQUAL(setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1), 0);
	capture_log();
	open_pair();
}

CASE(sends_that_find_no_receive_in_time_break_the_connection)
{
	open_impatient_pair();
	join(client, server);
	post_sends(client, 2);
	expect_sends(client, 2);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	nap(TIMEOUT / 5);

	const uint64_t posted = now();
	post_recvs(server, 1);
	expect_recvs(server, 1);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(now() - posted >= TIMEOUT);
	CHECK(logged("no receive has been posted for 5000 ms (NUDAPL_TCP_TIMEOUT_MS)"));
}

CASE(consumer_can_end_the_wait_for_a_receive)
{
	connect_pair();
	post_sends(client, 1);
	expect_sends(client, 1);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	expect_quiet(server->conn_evd);
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(sends_that_came_before_a_reset_are_delivered)
{
	uint8_t bytes[SMALL];

	open_pair();

	struct stranger self = connect_stranger(server, 0);
	fill_slot(server, 0, SMALL);
	memcpy(bytes, slot(server, 0), SMALL);
	put_message(&self,
		    (struct message){ .opcode = OPCODE_SEND, .size = SMALL, .payload = bytes });
	EQUAL(setsockopt(self.fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			 sizeof(struct linger)),
	      0);
	close(self.fd);
	expect_quiet(server->conn_evd);
	post_recvs(server, 1);
	expect_recvs(server, 1);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
}

/* Sends until one does not complete, because the stranger reads nothing. Returns how many did. */
static size_t fill_the_sockets(struct stranger *self)
{
	DAT_LMR_TRIPLET source = local_part(&server->memory, 0, PIECE);
	size_t completed = 0;
	DAT_EVENT event;
	DAT_COUNT more;

	*self = connect_stranger(server, 0);
	send_to(self, server, 0);
	fill(server->memory.bytes, PIECE, 0);
	for (;; completed++) {
		OK(dat_ep_post_send(server->ep, 1, &source, cookie(0), 0));
		if (dat_evd_wait(server->request_evd, 10 * MOMENT, 1, &event, &more))
			return completed;
		check_completion(event, 0, DAT_DTO_SUCCESS);
	}
}

static void expect_pieces(const struct stranger *self, size_t count)
{
	while (count--)
		CHECK(holds(expect_message(self, OPCODE_SEND, PIECE).payload, PIECE, 0));
}

static atomic_bool closed;

static void *close_server(void *unused)
{
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	closed = true;
	return unused;
}

/* A socket that had been closed would answer the write with a reset, and drop what it holds. */
CASE(close_waits_for_completed_sends_although_the_peer_talks)
{
	struct stranger self;

	open_pair();

	const size_t completed = fill_the_sockets(&self);
	const pthread_t closer = start_thread(close_server, NULL);
	nap(SECOND);
	CHECK(!closed);
	put_message(&self, (struct message){ .opcode = OPCODE_WRITE });
	nap(MOMENT);
	expect_pieces(&self, completed);
	EVENTUALLY(closed);
	join_thread(closer);
}

CASE(close_leaves_the_socket_to_the_kernel_when_the_peer_takes_nothing)
{
	struct stranger self;

	open_impatient_pair();

	const size_t completed = fill_the_sockets(&self);
	const uint64_t began = now();
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	CHECK(now() - began >= TIMEOUT);
	CHECK(logged("of completed requests to the kernel"));
	expect_pieces(&self, completed);
}

/* It would take the whole timeout, and say so. */
CASE(close_does_not_wait_for_a_request_that_has_not_completed)
{
	const size_t size = 32 << 20;

	open_impatient_pair();

	struct stranger self = connect_stranger(server, 0);
	const struct region out = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET source = local_part(&out, 0, size);
	send_to(&self, server, 0);
	OK(post_send(server, 1, SMALL, 0));
	expect_done(server, 1, DAT_DTO_SEND, SMALL);
	OK(dat_ep_post_send(server->ep, 1, &source, cookie(2), 0));
	expect_quiet(server->request_evd);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	CHECK(!logged("NUDAPL_TCP_TIMEOUT_MS"));
	expect_message(&self, OPCODE_SEND, SMALL);
}

/* Completes sends until the peer, which posts no receive, takes no more. */
static void flood_and_exit(const struct side *side)
{
	DAT_LMR_TRIPLET source = local_part(&side->memory, 0, PIECE);
	DAT_EVENT event;
	DAT_COUNT more;

	do
		OK(dat_ep_post_send(side->ep, 1, &source, cookie(0), 0));
	while (dat_evd_wait(side->request_evd, 10 * MOMENT, 1, &event, &more) == DAT_SUCCESS);
	meet();
	exit(0);
}

static void accept_another_and_flood(void)
{
	const struct side second = sibling(server);

	OK(dat_cr_accept(next_request(server).cr_handle, second.ep, 0, NULL));
	expect_connection(&second, DAT_CONNECTION_EVENT_ESTABLISHED);
	flood_and_exit(&second);
}

CASE(processes_that_exit_together_do_not_wait_for_each_other)
{
	int ends[2];
	char byte;

	EQUAL(setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1), 0);
	capture_log();
	EQUAL(pipe(ends), 0);
	if (fork() == 0) {
		connect_to_peer(accept_another_and_flood);

		const struct side second = sibling(client);
		start_connect(&second, server->contact);
		expect_connection(&second, DAT_CONNECTION_EVENT_ESTABLISHED);
		flood_and_exit(client);
	}
	/* The pipe ends when both have. */
	close(ends[1]);
	EQUAL(read(ends[0], &byte, 1), 0);
	CHECK(!logged("has taken nothing"));
}
