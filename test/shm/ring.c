/* What only a long run on the ring shows. */
#define GROUP "ring"
#include "tools/datcheck/fixture.h"

/* A record carries 16 bits of its writer's acknowledgements. */
#define WRAP 65536

CASE(old_acknowledgement_in_a_waiting_send_completes_nothing)
{
	DAT_EVENT event;

	connect_pair();
	OK(post_send(server, 0, SMALL, 0));
	for (size_t n = 0; n < WRAP - 1; n++)
		exchange(client, server, 1);
	OK(post_send(client, 2, SMALL, 0));
	/* The second send makes the client look at the first one again. */
	OK(post_send(server, 3, SMALL, 0));
	GIVES(dat_evd_dequeue(client->recv_evd, &event), DAT_QUEUE_EMPTY);
	expect_quiet(client->request_evd);
}

CASE(hard_watermark_is_a_failure_to_the_peer_too)
{
	connect_pair();
	OK(dat_ep_set_watermark(server->ep, DAT_WATERMARK_INFINITE, 0));
	OK(post_recv(server, 0));
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
}

/* Twice what the bulk area holds, in sends that each go through it in one piece. */
#define PIECE 8192
#define PIECES 64

static void send_piece(const struct region *source, size_t n)
{
	DAT_LMR_TRIPLET segment = local_part(source, n * PIECE, PIECE);

	fill(source->bytes + n * PIECE, PIECE, n * PIECE);
	OK(dat_ep_post_send(client->ep, 1, &segment, cookie(n), 0));
}

static void receive_piece(const struct region *sink, size_t n)
{
	DAT_LMR_TRIPLET segment = local_part(sink, 0, PIECE);

	OK(dat_ep_post_recv(server->ep, 1, &segment, cookie(n), 0));
	expect_completion(server->recv_evd, n, DAT_DTO_SUCCESS);
	CHECK(holds(sink->bytes, PIECE, n * PIECE));
	expect_completion(client->request_evd, n, DAT_DTO_SUCCESS);
}

static void connect_with_a_deep_queue(void)
{
	DAT_EP_ATTR deep = usual_attributes();

	open_pair();
	deep.max_request_dtos = 2 * PIECES;
	renew_ep(client, deep);
	join(client, server);
}

CASE(short_send_between_long_ones_frees_none_of_their_space)
{
	connect_with_a_deep_queue();

	const struct region source = new_region(client, PIECES * PIECE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = new_region(server, PIECE, DAT_MEM_PRIV_ALL_FLAG);
	send_piece(&source, 0);
	OK(post_send(client, 0, sizeof(uint64_t), 0));
	receive_piece(&sink, 0);
	for (size_t n = 1; n < PIECES; n++)
		send_piece(&source, n);
	OK(post_recv(server, 0));
	expect_received(server, 0, sizeof(uint64_t));
	expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS);
	for (size_t n = 1; n < PIECES; n++)
		receive_piece(&sink, n);
}

CASE(send_that_waits_for_room_fails_in_its_turn_if_its_region_was_freed)
{
	connect_with_a_deep_queue();

	const struct region source = new_region(client, PIECES * PIECE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region sink = new_region(server, PIECE, DAT_MEM_PRIV_ALL_FLAG);
	const struct side doomed = with_memory(client, DAT_MEM_PRIV_ALL_FLAG);
	for (size_t n = 0; n < PIECES; n++)
		send_piece(&source, n);
	OK(post_send(&doomed, 1, SMALL, 0));
	OK(dat_lmr_free(doomed.memory.lmr));
	for (size_t n = 0; n < PIECES; n++)
		receive_piece(&sink, n);
	expect_completion(client->request_evd, 1, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
}
