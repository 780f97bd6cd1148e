/* What datstat says of an adapter's objects and stalls, on any adapter. */
#define GROUP "status"
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "test/common/command.h"

#define LARGE (8 * 1024 * 1024)

CASE(objects_and_traffic_are_shown)
{
	connect_pair();
	exchange(client, server, 0);
	exchange(client, server, 1);
	write_lands(client, server, 2, remote_slot(server, 2, SMALL));
	post_recvs(server, 5);
	OK(post_software(new_evd(server, 7, DAT_EVD_SOFTWARE_FLAG), 1));

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);
	look();
	EQUAL(printed("^adapter %s at ", adapter->name), 2);
	EQUAL(printed("registered: 64.0 KiB, regions 1, windows 0"), 2);
	EQUAL(printed("PSP %p: qualifier %" PRIu64 ", EVD %p", server->psp, server->contact.qual,
		      server->cr_evd),
	      1);
	EQUAL(printed("EVD .* \\(software\\): 1 of 7 events queued$"), 1);
	EQUAL(printed("EVD %p \\(dto\\): 0 of .* a thread has waited for [0-9]+ s",
		      server->recv_evd),
	      1);
	EQUAL(printed("endpoint %p: CONNECTED .*active, peer [0-9a-f].*qualifier %" PRIu64
		      ", over %s",
		      client->ep, server->contact.qual, tool_transport(client->ep)),
	      1);
	EQUAL(printed("endpoint %p: CONNECTED .*passive, .*qualifier %" PRIu64, server->ep,
		      server->contact.qual),
	      1);
	EQUAL(printed("path: (direct|socket|device) \\(.+\\)"), 2);
	EQUAL(printed("outstanding: 0 of .*, 5 of [0-9]+ receives"), 1);
	EQUAL(printed("so far: sends 2 \\(200 B\\), receives 0 \\(0 B\\), writes 1 \\(100 B\\)$"),
	      1);
	EQUAL(printed("so far: sends 0 \\(0 B\\), receives 2 "), 1);
	EQUAL(printed("STALLED"), 0);
	cancel_waiter(waiter);

	part(client, server);
	CHECK(SHOWS("cause: this program disconnected"));
	CHECK(printed("cause: the peer disconnected"));
}

/* The time runs from the post, and not from the first look. tcp's sends do not wait, but arrive. */
CASE_IF(sends_without_a_receive_are_explained, HAS_SEND_WAITS)
{
	connect_pair();
	exchange(client, server, 0);
	post_sends(client, 3);
	nap(3 * SECOND);
	look();
	if (!is_over(client, "TCP"))
		CHECK(printed("^ +3 sends wait for the peer to post a receive.*, for "
			      "([2-9]|[1-9][0-9]+) s$"));
	if (is_over(client, "TCP") || is_over(client, "SHM"))
		CHECK(printed("^ +3 messages of the peer wait for this program to post a receive, "
			      "for ([2-9]|[1-9][0-9]+) s$"));
	post_recvs(server, 3);
	expect_recvs(server, 3);
	expect_sends(client, 3);
	CHECK(!SHOWS("STALLED"));

	/* The earlier wait does not count against later requests. */
	const uint64_t began = now();
	OK(post_send(client, 0, SMALL, 0));
	CHECK(!SHOWS("STALLED") || now() - began >= SECOND - MOMENT);
}

CASE_IF(empty_srq_is_explained, HAS_SRQ | HAS_SEND_WAITS)
{
	const DAT_EP_ATTR attributes = usual_attributes();

	open_pair();

	DAT_SRQ_HANDLE srq = new_srq(server, 4);
	OK(dat_ep_free(server->ep));
	OK(dat_ep_create_with_srq(server->ia, server->pz, server->recv_evd, server->request_evd,
				  server->conn_evd, srq, &attributes, &server->ep));
	join(client, server);
	post_sends(client, 1);
	if (is_over(client, "TCP") || is_over(client, "SHM"))
		EVENTUALLY(SHOWS("1 message of the peer waits for this program to post a receive "
				 "to its SRQ"));
	CHECK(SHOWS("SRQ %p: 0 of [0-9]+ receives posted, endpoints 1", srq));
}

/* They stay in the queue until the program polls, and on a device until a later one is signalled.
 */
CASE_IF(requests_that_are_done_but_unreaped_are_no_stall, HAS_SUPPRESS)
{
	connect_pair();
	post_recvs(server, 3);
	OK(post_send(client, 0, SMALL, 0));
	OK(post_send(client, 1, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(post_send(client, 2, SMALL, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_recvs(server, 3);
	nap(2 * SECOND + MOMENT);
	CHECK(!SHOWS("STALLED"));
	expect_done(client, 0, DAT_DTO_SEND, SMALL);
	expect_empty(client->request_evd);
}

CASE(unanswered_request_is_explained_at_both_ends)
{
	open_pair();
	OK(connect_with(client, server->contact, DAT_TIMEOUT_INFINITE, 0, NULL));

	DAT_CR_HANDLE request = next_request(server).cr_handle;
	EVENTUALLY(SHOWS("the request waits for this program to accept or reject it, for [1-9]"));
	CHECK(SHOWS("the connect waits for the peer to be reached, and to accept or reject it"));
	CHECK(printed("STALLED: request %p, peer .*qualifier %" PRIu64, request,
		      server->contact.qual));
}

CASE_IF(stopped_peer_is_named_and_is_not_waited_for, HAS_SEND_WAITS)
{
	pid_t peer;

	connect_to_peer(tell_process);
	hear(&peer, sizeof(peer));
	freeze_peer();
	if (is_over(client, "SHM"))
		CHECK(SHOWS("endpoint .*: CONNECTED.* process %d \\(stopped\\)", (int)peer));

	const struct region region = new_region(client, LARGE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET whole = local_part(&region, 0, LARGE);
	for (size_t n = 0; n < 4; n++)
		OK(dat_ep_post_send(client->ep, 1, &whole, cookie(n), 0));
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	EVENTUALLY(SHOWS("sends wait for the peer(%s)",
			 is_over(client, "SHM") ? "'s process to answer" : " to post a receive"));
	EVENTUALLY(SHOWS("the graceful disconnect waits for the requests"));
	if (is_over(client, "SHM"))
		CHECK(printed("STALLED: .* process %d \\(stopped\\)", (int)peer));

	/* It would wait for a day, and the case for far less. */
	EQUAL(shell("$datstat --timeout 86400 %d", (int)peer), 0);
	CHECK(printed("^adapter %s: the process is stopped", adapter->name));
	thaw_peer();
	EQUAL(shell("$datstat --timeout 20 %d", (int)peer), 0);
	CHECK(printed("endpoint .*: CONNECTED"));
	kill_peer();
}

static void shrink_window(void)
{
	for (int fd = 0; fd < 1024; fd++) {
		int protocol = 0;

		getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol,
			   &(socklen_t){ sizeof(protocol) });
		/* TCP or Multipath TCP; a Unix socket has none. */
		if (protocol)
			EQUAL(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 1 }, sizeof(int)), 0);
	}
}

static void accept_with_small_window(void)
{
	shrink_window();
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
}

/* A program that goes on posting does not hide the stall. */
static bool send_a_byte(void)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(client->request_evd, &event) == DAT_SUCCESS)
		continue;
	OK(post_send(client, 0, 1, 0));
	nap(MOMENT);
	return true;
}

/* Only on tcp does a request complete before the peer's host has it. */
CASE_IF(completed_sends_that_are_undelivered_are_a_stall, HAS_SEND_WAITS)
{
	start_peer(accept_with_small_window);
	meet();
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
	freeze_peer();
	for (size_t n = 0; n < 12; n++)
		OK(post_send(client, n, SLOT, 0));
	if (is_over(client, "TCP"))
		EVENTUALLY(send_a_byte() &&
			   SHOWS("[0-9]+ bytes of completed requests wait for the peer"));
	else
		EVENTUALLY(SHOWS("12 sends wait for the peer"));
	kill_peer();
}

#define QUEUE 64
#define PIECE (1024 * 1024)

static atomic_bool looked;
static uint64_t longest_pause;

static void *receive_slowly(void *part)
{
	for (size_t n = 0; n < QUEUE && !looked; n++) {
		const uint64_t began = now();

		nap(SECOND / 16);
		OK(dat_ep_post_recv(server->ep, 1, part, cookie(n), 0));
		expect_done(server, n, DAT_DTO_RECEIVE, PIECE);
		longest_pause = MAX(longest_pause, now() - began);
	}
	return NULL;
}

CASE_IF(long_queue_that_moves_is_no_stall, HAS_SEND_WAITS)
{
	DAT_EP_ATTR attributes = usual_attributes();

	open_pair();
	attributes.max_request_dtos = QUEUE;
	renew_ep(client, attributes);
	join(client, server);

	const struct region from = new_region(client, PIECE, DAT_MEM_PRIV_ALL_FLAG);
	const struct region to = new_region(server, PIECE, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET source = local_part(&from, 0, PIECE);
	DAT_LMR_TRIPLET sink = local_part(&to, 0, PIECE);
	for (size_t n = 0; n < QUEUE; n++)
		OK(dat_ep_post_send(client->ep, 1, &source, cookie(n), 0));

	const pthread_t thread = start_thread(receive_slowly, &sink);
	nap(2 * SECOND + MOMENT);
	look();
	looked = true;
	join_thread(thread);
	/* On a busy machine it may really have stood still. */
	CHECK(!printed("sends wait") || longest_pause > SECOND / 8);
}

CASE(no_key_and_no_data_is_shown)
{
	open_pair();
	OK(connect_with(client, server->contact, WAIT_LIMIT, 6, "secret"));
	accept_request(next_request(server).cr_handle, client, server);
	memcpy(slot(client, 0), "secret", 6);

	DAT_LMR_TRIPLET part = local_slot(client, 0, 6);
	OK(post_recv(server, 0));
	OK(dat_ep_post_send(client->ep, 1, &part, cookie(0), 0));
	EQUAL(shell("$datstat --json $pid && for fd in /proc/$pid/fd/*; do "
		    "case $(readlink $fd) in *nudapl-status*) tr -c '[:print:]' '\\n' <$fd; esac; "
		    "done"),
	      0);
	EQUAL(printed("^Oendpoints$"), 2);
	EQUAL(printed("secret|%p|%" PRIuPTR, (void *)server->memory.bytes,
		      (uintptr_t)server->memory.bytes),
	      0);
	/* A device's keys are small numbers, which a report may have by chance. */
	if (server->memory.remote_key > UINT16_MAX * 16)
		EQUAL(printed("\\<(%u|(0x)?%x)\\>", server->memory.remote_key,
			      server->memory.remote_key),
		      0);
}
