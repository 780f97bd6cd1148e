/* A poll can find the end of a busy connection before the start of another, which came first. */
#define GROUP "order"
#include <signal.h>
#include <sys/wait.h>

#include "tools/datcheck/fixture.h"

#define ROUNDS 20
#define SENDS 8	   /* after which polls look at that connection first */
#define POLLS 1000 /* after which the adapter's thread leaves the work to the poller */

static void poll_in_vain(size_t times)
{
	DAT_EVENT event;

	for (size_t n = 0; n < times; n++)
		GIVES(dat_evd_dequeue(server->recv_evd, &event), DAT_QUEUE_EMPTY);
}

static void accept_and_stop(void)
{
	struct side old = *server;

	for (int round = 0; round < ROUNDS; round++) {
		const struct side next = sibling(server);

		check_context("round %d", round);
		for (size_t n = 0; n < SENDS; n++) {
			OK(post_recv(&old, n));
			meet();
			expect_received(&old, n, SMALL);
		}

		const DAT_CR_HANDLE request = next_request(server).cr_handle;
		poll_in_vain(POLLS);
		OK(dat_cr_accept(request, next.ep, 0, NULL));
		raise(SIGSTOP);
		/* Every other round, the poller goes on to find the start as well. */
		poll_in_vain(round % 2 ? POLLS : 1);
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

		for (size_t n = 0; n < SENDS; n++) {
			meet();
			OK(post_send(&old, n, SMALL, 0));
			expect_done(&old, n, DAT_DTO_SEND, SMALL);
		}
		start_connect(&next, server->contact);
		CHECK(waitpid(-1, &status, WUNTRACED) > 0 && WIFSTOPPED(status));
		expect_connection(&next, DAT_CONNECTION_EVENT_ESTABLISHED);
		OK(dat_ep_free(old.ep));
		thaw_peer();
		old = next;
	}
	meet();
}
