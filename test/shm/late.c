/* Writes and reads for a target that seems to poll, and does not take them. */
#define GROUP "late"
#include <stdlib.h>

#include "tools/datcheck/fixture.h"

/* A last word that may straddle two cache lines would leave the write to the target. */
#define WORDS (12 * sizeof(uint64_t))
#define ROUNDS 3000
#define RECORDS_BETWEEN 64 /* so that the initiator keeps trying the ring first */
#define LONGEST_PAUSE 30   /* microseconds, which is well past the time for a take-back */

static void poll_until_a_send_comes(void)
{
	DAT_EVENT event;

	fill_slot(server, 2, WORDS);
	post_recvs(server, 1);
	meet();
	while (dat_evd_dequeue(server->recv_evd, &event) != DAT_SUCCESS)
		continue;
	CHECK(slot_holds(server, 0, WORDS) && slot_holds(server, 1, WORDS));
	meet();
}

static void freeze_a_poller(void (*poller)(void))
{
	connect_to_peer(poller);
	meet();
	nap(MOMENT);
	freeze_peer();
}

static void post_three(void)
{
	OK(post_write(client, 1, remote_slot(server, 1, WORDS)));
	OK(post_read(client, 2, remote_slot(server, 2, WORDS)));
	OK(post_send(client, 0, WORDS, 0));
}

static void *reap_three(void *unused)
{
	expect_completion(client->request_evd, 1, DAT_DTO_SUCCESS);
	expect_completion(client->request_evd, 2, DAT_DTO_SUCCESS);
	CHECK(slot_holds(client, 2, WORDS));
	expect_quiet(client->request_evd);
	thaw_peer();
	expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS);
	meet();
	return unused;
}

CASE(requests_are_done_without_a_poller_that_is_frozen)
{
	freeze_a_poller(poll_until_a_send_comes);
	post_three();
	reap_three(NULL);
}

CASE(requests_are_done_so_after_their_endpoint_has_moved_to_another_thread)
{
	freeze_a_poller(poll_until_a_send_comes);
	/* This thread keeps its lane, since something stays in it. */
	expect_empty(new_evd(client, QUEUE_LENGTH, DAT_EVD_DTO_FLAG));
	post_three();
	join_thread(start_thread(reap_three, NULL));
}

static void poll_until_broken(void)
{
	DAT_EVENT event;

	meet();
	while (dat_evd_dequeue(server->conn_evd, &event) != DAT_SUCCESS)
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
	EQUAL(event.event_number, DAT_CONNECTION_EVENT_BROKEN);
	CHECK(is_blank(slot(server, 1), SLOT));
	meet();
}

CASE(write_that_is_not_allowed_is_still_refused_by_the_target)
{
	freeze_a_poller(poll_until_broken);
	OK(post_write(client, 0, remote_part(&server->memory, server->memory.size, WORDS)));
	OK(post_write(client, 1, remote_slot(server, 1, WORDS)));
	expect_quiet(client->request_evd);
	thaw_peer();
	expect_completion(client->request_evd, 0, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_completion(client->request_evd, 1, DAT_DTO_ERR_FLUSHED);
	meet();
}

/* A write that landed twice would be there again after it was wiped, and one that was late not yet.
 */
static void poll_with_pauses(void)
{
	unsigned short seed[3] = { 1 };
	DAT_EVENT event;

	blank(slot(server, 1), SLOT);
	for (size_t n = 0; n < ROUNDS; n++) {
		OK(post_recv(server, 0));
		OK(post_send(server, 2, 0, DAT_COMPLETION_SUPPRESS_FLAG));
		for (const uint64_t end = now() + nrand48(seed) % LONGEST_PAUSE; now() < end;)
			continue;
		while (dat_evd_dequeue(server->recv_evd, &event) != DAT_SUCCESS)
			continue;
		EQUAL(event.event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
		CHECK(slot_holds(server, 1, WORDS));
		blank(slot(server, 1), WORDS);
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
		CHECK(is_blank(slot(server, 1), WORDS));
	}
	meet();
}

CASE(write_lands_once_and_before_the_next_send_whoever_wins)
{
	const DAT_RMR_TRIPLET nowhere = { 0 };

	connect_to_peer(poll_with_pauses);
	for (size_t n = 0; n < ROUNDS; n++) {
		OK(post_recv(client, 2));
		expect_completion(client->recv_evd, 2, DAT_DTO_SUCCESS);
		OK(post_write(client, 1, remote_slot(server, 1, WORDS)));
		expect_completion(client->request_evd, 1, DAT_DTO_SUCCESS);
		for (size_t i = 0; i < RECORDS_BETWEEN; i++)
			OK(dat_ep_post_rdma_write(client->ep, 0, NULL, cookie(0), &nowhere,
						  DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post_send(client, 0, 0, 0));
		expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS);
	}
	meet();
}
