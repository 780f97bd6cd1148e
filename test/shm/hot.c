/* A link that is polled all the time takes its sends by a way of its own, with the same checks. */
#define GROUP "hot"
#include "tools/datcheck/fixture.h"

/* Several times what it takes for a link to turn hot. */
#define WARM_UP 40

/* A wait would let the link cool. */
static DAT_EVENT polled(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	EVENTUALLY(dat_evd_dequeue(evd, &event) == DAT_SUCCESS);
	return event;
}

static void poll_received(const struct side *side, size_t n, size_t length)
{
	EQUAL(check_completion(polled(side->recv_evd), n, DAT_DTO_SUCCESS).transfered_length,
	      length);
	CHECK(slot_holds(side, n, length));
}

static void pass(const struct side *from, const struct side *to, size_t n, size_t length)
{
	OK(post_recv(to, n));
	OK(post_send(from, n, length, 0));
	poll_received(to, n, length);
	check_completion(polled(from->request_evd), n, DAT_DTO_SUCCESS);
}

static void heat(void)
{
	for (size_t n = 0; n < WARM_UP; n++) {
		pass(client, server, n, SMALL);
		pass(server, client, n, SMALL);
	}
}

CASE(sends_of_every_size_arrive)
{
	connect_pair();
	heat();
	for (size_t length = 0; length <= SLOT; length++) {
		check_context("%zu bytes", length);
		pass(client, server, length, length);
	}
}

CASE(send_too_long_for_the_receive_changes_nothing)
{
	connect_pair();
	heat();

	DAT_LMR_TRIPLET room = local_slot(server, 0, SMALL - 1);

	blank(slot(server, 0), SLOT);
	OK(dat_ep_post_recv(server->ep, 1, &room, cookie(0), 0));
	OK(post_send(client, 0, SMALL, 0));
	check_completion(polled(server->recv_evd), 0, DAT_DTO_ERR_LOCAL_LENGTH);
	CHECK(is_blank(slot(server, 0), SLOT));
}

CASE(receive_fails_if_its_region_was_freed)
{
	connect_pair();

	const struct side doomed = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);

	heat();
	OK(post_recv(&doomed, 0));
	OK(dat_lmr_free(doomed.memory.lmr));
	OK(post_send(client, 0, SMALL, 0));
	check_completion(polled(server->recv_evd), 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	CHECK(is_blank(slot(&doomed, 0), SLOT));
}

CASE(send_waits_for_a_receive)
{
	connect_pair();
	heat();
	OK(post_send(client, 0, SMALL, 0));
	expect_empty(server->recv_evd);
	expect_empty(client->request_evd);
	OK(post_recv(server, 0));
	poll_received(server, 0, SMALL);
}

static void post_split_recv(size_t n)
{
	DAT_LMR_TRIPLET halves[] = { local_slot(server, n, 4), local_slot(server, n, SLOT - 4) };

	halves[1].virtual_address += 4;
	blank(slot(server, n), SLOT);
	OK(dat_ep_post_recv(server->ep, 2, halves, cookie(n), 0));
}

CASE(stream_keeps_its_order_around_writes_and_scattered_receives)
{
	const size_t count = 30, write = 13, split = 21;

	connect_pair();
	heat();
	for (size_t n = 0; n < count; n++) {
		if (n == split)
			post_split_recv(n);
		else if (n != write)
			OK(post_recv(server, n));
	}
	blank(slot(server, write), SLOT);
	for (size_t n = 0; n < count; n++)
		OK(n == write ? post_write(client, n, remote_slot(server, n, SMALL))
			      : post_send(client, n, 8 + 3 * n, 0));
	for (size_t n = 0; n < count; n++) {
		if (n != write)
			poll_received(server, n, 8 + 3 * n);
		CHECK(n <= write || slot_holds(server, write, SMALL));
	}
	for (size_t n = 0; n < count; n++)
		check_completion(polled(client->request_evd), n, DAT_DTO_SUCCESS);
}

CASE(answer_comes_after_the_completion_of_its_question)
{
	open_pair();
	client->recv_evd = client->request_evd;
	renew_ep(client, usual_attributes());
	join(client, server);
	heat();
	OK(post_recv(server, 0));
	OK(post_recv(client, 1));
	OK(post_send(client, 0, SMALL, 0));
	poll_received(server, 0, SMALL);
	OK(post_send(server, 1, SMALL, 0));
	check_completion(polled(client->request_evd), 0, DAT_DTO_SUCCESS);
	poll_received(client, 1, SMALL);
}

/* More than can be hot, so that some are parked, some expect and some ring. */
#define MANY 80

static struct side callers[MANY], callees[MANY];

static void connect_and_heat_many(void)
{
	open_pair();
	for (size_t i = 0; i < MANY; i++) {
		callers[i] = sibling(client);
		callees[i] = sibling(server);
		join(&callers[i], &callees[i]);
	}
	for (size_t n = 0; n < (size_t)MANY * WARM_UP / 2; n++) {
		pass(&callers[n % MANY], &callees[n % MANY], n, sizeof(uint64_t));
		pass(&callees[n % MANY], &callers[n % MANY], n, n % 3 ? sizeof(uint64_t) : SMALL);
	}
}

CASE(each_of_many_links_is_served_after_the_polling_has_stopped)
{
	connect_and_heat_many();
	for (size_t i = MANY; i--;) {
		OK(post_recv(&callees[i], i));
		OK(post_send(&callers[i], i, sizeof(uint64_t), 0));
		EVENTUALLY(slot_holds(server, i, sizeof(uint64_t)));
		expect_done(&callers[i], i, DAT_DTO_SEND, sizeof(uint64_t));
		expect_received(&callees[i], i, sizeof(uint64_t));
	}
}

CASE(sleeper_gets_an_acknowledgement_that_it_expected_while_it_polled)
{
	connect_and_heat_many();
	OK(post_send(&callers[MANY - 1], 0, sizeof(uint64_t), 0));

	struct waiter *waiter = wait_on_evd(client->request_evd, 1);
	nap(MOMENT);
	OK(post_recv(&callees[MANY - 1], 0));
	OK(wait_result(waiter));
	check_completion(waiter->event, 0, DAT_DTO_SUCCESS);
}

CASE(each_of_many_links_ends_in_good_order)
{
	connect_and_heat_many();
	for (size_t i = 0; i < MANY; i++) {
		pass(&callers[i], &callees[i], i, sizeof(uint64_t));
		part(&callers[i], &callees[i]);
	}
}
