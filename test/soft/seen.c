/* What the target has received and what has succeeded agree, however the connection ends. */
#define GROUP "seen"
#include "tools/datcheck/fixture.h"

#define DEPTH 1024
#define LENGTH 1000
#define STILL (200 * MILLISECOND)

struct tally {
	size_t posted, succeeded, failed;
};

static void deepen(struct side *side)
{
	DAT_EP_ATTR attributes = usual_attributes();

	attributes.max_recv_dtos = attributes.max_request_dtos = DEPTH;
	side->recv_evd = new_evd(side, DEPTH, DAT_EVD_DTO_FLAG);
	side->request_evd = new_evd(side, DEPTH, DAT_EVD_DTO_FLAG);
	renew_ep(side, attributes);
}

static bool reap(DAT_EVD_HANDLE evd, struct tally *tally)
{
	const size_t before = tally->succeeded;

	for (DAT_EVENT event; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;)
		++*(event.event_data.dto_completion_event_data.status ? &tally->failed
								      : &tally->succeeded);
	return tally->succeeded != before;
}

/* Keeps the queue full until nothing has succeeded for a while. */
static void run_until_still(const struct side *side, bool sending, struct tally *tally)
{
	for (uint64_t moved = now(); now() - moved < STILL;) {
		for (; tally->posted - tally->succeeded < DEPTH && !tally->failed;
		     tally->posted++) {
			if (sending ? post_send(side, 0, LENGTH, 0) : post_recv(side, 0))
				break;
		}
		if (reap(sending ? side->request_evd : side->recv_evd, tally))
			moved = now();
	}
}

static void send_until_the_end(void)
{
	struct tally sends = { 0 };

	deepen(server);
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	run_until_still(server, true, &sends);
	meet();
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
	reap(server->request_evd, &sends);
	CHECK(sends.failed > 0);
	tell(&sends.succeeded, sizeof(sends.succeeded));
}

/* The sender finds room in its socket and the target's goodbye at the same moment. */
CASE(target_that_leaves_gets_no_send_that_was_flushed)
{
	struct tally receives = { 0 };
	size_t sent;

	start_peer(send_until_the_end);
	deepen(client);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
	freeze_peer();
	run_until_still(client, false, &receives);
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	thaw_peer();
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
	reap(client->recv_evd, &receives);
	hear(&sent, sizeof(sent));
	CHECK(sent > 0);
	check_context("%zu succeeded, and %zu were received", sent, receives.succeeded);
	CHECK(receives.succeeded <= sent);
}
