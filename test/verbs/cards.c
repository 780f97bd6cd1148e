/* What the drivers of real cards would make of our calls. */
#define GROUP "cards"
#include "test/verbs/quirks.h"
#include "tools/datcheck/fixture.h"

#define BROADCOM 0x14e4

CASE(empty_transfer_shows_the_driver_no_old_segment)
{
	connect_pair();

	const DAT_RMR_TRIPLET nothing = remote_slot(server, 0, 0);
	/* Every place in the queues has had a segment. */
	for (size_t n = 0; n < 2 * (size_t)adapter->depth; n++)
		exchange(client, server, n);
	OK(dat_ep_post_recv(server->ep, 0, NULL, cookie(0), 0));
	OK(dat_ep_post_send(client->ep, 0, NULL, cookie(0), 0));
	OK(dat_ep_post_rdma_write(client->ep, 0, NULL, cookie(1), &nothing, 0));
	OK(dat_ep_post_rdma_read(client->ep, 0, NULL, cookie(2), &nothing, 0));
	expect_done(server, 0, DAT_DTO_RECEIVE, 0);
	for (size_t n = 0; n < 3; n++)
		expect_completion(client->request_evd, n, DAT_DTO_SUCCESS);
	CHECK(quirks.empty_posts >= 4);
	EQUAL(quirks.stale_lists, 0);
}

static void outgrow_the_first_queue(void)
{
	struct side active, passive;

	open_pair();
	for (int i = 0; i < 16; i++) {
		active = sibling(client);
		passive = sibling(server);
		post_recvs(&passive, 1);
	}
	join(&active, &passive);
	post_sends(&active, 1);
	expect_recvs(&passive, 1);
	expect_sends(&active, 1);
}

CASE(completion_queue_is_resized)
{
	outgrow_the_first_queue();
	CHECK(quirks.resizes > 0);
}

CASE(completion_queue_is_never_resized_on_broadcom)
{
	quirks.vendor = BROADCOM;
	outgrow_the_first_queue();
	EQUAL(quirks.resizes, 0);
}

CASE(marker_goes_before_a_goodbye_and_not_to_key_0)
{
	connect_pair();
	part(client, server);
	CHECK(quirks.empty_writes > 0);
	rejoin(client, server);
	quirks.empty_writes = 0;
	OK(dat_ep_free(client->ep));
	CHECK(quirks.empty_writes > 0);
	EQUAL(quirks.writes_to_key_0, 0);
	EQUAL(quirks.stale_lists, 0);
}

static void send_twice(void)
{
	meet();
	post_sends(server, 2);
}

CASE(failed_poll_breaks_the_connection_and_mistakes_no_receive)
{
	connect_to_peer(send_twice);
	post_recvs(client, 3);
	/* The last message of the handshake has been reaped by then. */
	expect_quiet(client->conn_evd);
	quirks.failing_polls = 1;
	meet();
	expect_flushed(client->recv_evd, 3);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
}

CASE(failed_poll_of_the_ucm_mailbox_is_reported)
{
	start_peer(NULL);
	quirks.failing_polls = 1;
	start_connect(client, server->contact);
	expect_async(client, DAT_ASYNC_ERROR_IA_CATASTROPHIC, client->ia);
}
