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
