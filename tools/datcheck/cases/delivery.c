/* A send that has succeeded reaches its receive, whatever its sender does next. */
#define GROUP "delivery"
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

static size_t size, count;
static bool exits;
static DAT_TIMEOUT standstill = 300 * MILLISECOND;

/* Another process continues it, because this one may be gone by then. */
static void stop_the_case_for_a_while(void)
{
	const pid_t receiver = getppid();

	EQUAL(kill(receiver, SIGSTOP), 0);
	if (fork() == 0) {
		nap(standstill);
		_exit(kill(receiver, SIGCONT));
	}
}

static void send_and_leave(void)
{
	const struct region out = new_region(server, count * size, DAT_MEM_PRIV_ALL_FLAG);

	fill(out.bytes, out.size, 0);
	post_recvs(server, 2);
	meet();
	expect_recvs(server, 1);
	stop_the_case_for_a_while();
	for (size_t n = 0; n < count; n++) {
		DAT_LMR_TRIPLET segment = local_part(&out, n * size, size);

		OK(dat_ep_post_send(server->ep, 1, &segment, cookie(n), 0));
	}
	for (size_t n = 0; n < count; n++)
		expect_done(server, n, DAT_DTO_SEND, size);
	if (exits)
		exit(0);
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_GRACEFUL_FLAG));
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
}

static void receive_after_a_standstill(size_t sends, bool sender_exits)
{
	size = MIN(125000, adapter->max_message);
	count = sends;
	exits = sender_exits;
	connect_to_peer(send_and_leave);

	const struct region in = new_region(client, count * size, DAT_MEM_PRIV_ALL_FLAG);
	for (size_t n = 0; n < count; n++) {
		DAT_LMR_TRIPLET segment = local_part(&in, n * size, size);

		OK(dat_ep_post_recv(client->ep, 1, &segment, cookie(n), 0));
	}
	meet();
	post_sends(client, 1);
	for (size_t n = 0; n < count; n++)
		expect_done(client, n, DAT_DTO_RECEIVE, size);
	CHECK(holds(in.bytes, in.size, 0));
}

CASE(stopped_receiver_gets_what_was_sent_before_a_close)
{
	standstill = 1500 * MILLISECOND;
	receive_after_a_standstill(2, false);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(stopped_receiver_gets_what_was_sent_before_an_exit)
{
	receive_after_a_standstill(2, true);
}

CASE(stopped_receiver_gets_more_than_any_buffer_holds)
{
	receive_after_a_standstill((size_t)adapter->depth, false);
}

CASE_IF(late_receive_gets_the_send_of_a_peer_that_has_disconnected, HAS_SEND_WAITS)
{
	connect_pair();
	post_sends(client, 1);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	nap(2500 * MILLISECOND);
	expect_empty(server->conn_evd);
	post_recvs(server, 1);
	expect_recvs(server, 1);
	expect_sends(client, 1);
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
}

#define SENDERS 20

CASE_IF(slow_srq_gets_the_sends_of_peers_that_have_disconnected, HAS_SEND_WAITS | HAS_SRQ)
{
	const DAT_EP_ATTR attributes = usual_attributes();

	open_pair();

	DAT_SRQ_HANDLE srq = new_srq(server, 1);
	struct side senders[SENDERS];
	for (size_t i = 0; i < SENDERS; i++) {
		struct side passive = *server;

		senders[i] = sibling(client);
		OK(dat_ep_create_with_srq(server->ia, server->pz, server->recv_evd,
					  server->request_evd, server->conn_evd, srq, &attributes,
					  &passive.ep));
		join(&senders[i], &passive);
	}
	for (size_t i = 0; i < SENDERS; i++) {
		DAT_LMR_TRIPLET segment = local_slot(client, i, SMALL);

		for (size_t n = 0; n < 2; n++)
			OK(dat_ep_post_send(senders[i].ep, 1, &segment, cookie(n), 0));
		OK(dat_ep_disconnect(senders[i].ep, DAT_CLOSE_GRACEFUL_FLAG));
	}
	for (size_t n = 0; n < 2 * SENDERS; n++) {
		DAT_LMR_TRIPLET segment = local_slot(server, n, SLOT);

		nap(70 * MILLISECOND);
		OK(dat_srq_post_recv(srq, 1, &segment, cookie(n)));
		EQUAL(expect_completion(server->recv_evd, n, DAT_DTO_SUCCESS).transfered_length,
		      SMALL);
	}
	for (size_t i = 0; i < SENDERS; i++)
		expect_event(server->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

#define CHANGING (256 * 1024)
#define CHANGING_TIME (300 * MILLISECOND)

static atomic_bool changing = true;

__attribute__((no_sanitize_thread)) static void *keep_changing(void *bytes)
{
	for (size_t at = 0; changing; at = (at + 61) % CHANGING)
		((volatile uint8_t *)bytes)[at]++;
	return NULL;
}

static void offer_changing_memory(void)
{
	const struct region region = new_region(server, CHANGING, DAT_MEM_PRIV_ALL_FLAG);
	const pthread_t thread = start_thread(keep_changing, region.bytes);

	tell(&region, sizeof(region));
	meet();
	changing = false;
	join_thread(thread);
}

CASE_IF(memory_that_changes_during_a_transfer_breaks_nothing, HAS_READ)
{
	const size_t length = MIN(CHANGING, adapter->max_rdma);
	struct region far;

	connect_to_peer(offer_changing_memory);
	hear(&far, sizeof(far));

	const struct region near = new_region(client, CHANGING, DAT_MEM_PRIV_ALL_FLAG);
	const DAT_RMR_TRIPLET remote = remote_part(&far, 0, length);
	DAT_LMR_TRIPLET local = local_part(&near, 0, length);
	const pthread_t thread = start_thread(keep_changing, near.bytes);
	const uint64_t end = now() + CHANGING_TIME;
	for (size_t n = 0; n == 0 || now() < end; n++) {
		OK(dat_ep_post_rdma_read(client->ep, 1, &local, cookie(n), &remote, 0));
		expect_done(client, n, DAT_DTO_RDMA_READ, length);
		OK(dat_ep_post_rdma_write(client->ep, 1, &local, cookie(n), &remote, 0));
		expect_done(client, n, DAT_DTO_RDMA_WRITE, length);
	}
	changing = false;
	join_thread(thread);
	meet();
}
