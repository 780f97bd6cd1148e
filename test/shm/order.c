/* A connection starts through a socket and ends through shared memory, which is quicker. */
#define GROUP "order"
#include <signal.h>
#include <sys/wait.h>

#include "tools/datcheck/fixture.h"

#define ROUNDS 20

static void accept_and_stop(void)
{
	struct side old = *server;
	DAT_EVENT event;

	for (int round = 0; round < ROUNDS; round++) {
		const struct side next = sibling(server);

		check_context("round %d", round);
		OK(dat_cr_accept(next_request(server).cr_handle, next.ep, 0, NULL));
		raise(SIGSTOP);
		/* Looks at the memory before the adapter's thread has read the socket. */
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
		expect_connection(&next, DAT_CONNECTION_EVENT_ESTABLISHED);
		expect_connection(&old, DAT_CONNECTION_EVENT_DISCONNECTED);
		old = next;
	}
	meet();
}

/* dtestcm's server counts on this. */
CASE(end_does_not_overtake_the_start_of_another_connection)
{
	int status;

	connect_to_peer(accept_and_stop);

	struct side old = *client;

	for (int round = 0; round < ROUNDS; round++) {
		const struct side next = sibling(client);

		start_connect(&next, server->contact);
		CHECK(waitpid(-1, &status, WUNTRACED) > 0 && WIFSTOPPED(status));
		expect_connection(&next, DAT_CONNECTION_EVENT_ESTABLISHED);
		OK(dat_ep_free(old.ep));
		thaw_peer();
		old = next;
	}
	meet();
}
