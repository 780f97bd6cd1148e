/* Many connects at once, to a listener that speaks first. */
#define FIXTURE_SOURCE
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

static void open_for(struct side *side, size_t connections)
{
	const DAT_COUNT length = (DAT_COUNT)(2 * connections);

	open_side(side);
	side->cr_evd = new_evd(side, length, DAT_EVD_CR_FLAG);
	side->conn_evd = new_evd(side, length, DAT_EVD_CONNECTION_FLAG);
	side->recv_evd = new_evd(side, length, DAT_EVD_DTO_FLAG);
	side->request_evd = side->recv_evd;
}

static struct side small_sibling(const struct side *side)
{
	DAT_EP_ATTR attributes = usual_attributes();
	struct side copy = *side;

	attributes.max_recv_dtos = 1;
	attributes.max_request_dtos = 1;
	OK(create_ep(side, &attributes, &copy.ep));
	return copy;
}

static _Noreturn void call_in_a_row(size_t connects)
{
	struct contact to;
	char token;

	open_for(client, connects);
	hear(&to, sizeof(to));
	for (size_t i = 0; i < connects; i++) {
		const struct side side = small_sibling(client);
		DAT_LMR_TRIPLET segment = local_slot(client, 0, SLOT);

		OK(dat_ep_post_recv(side.ep, 1, &segment, cookie(0), 0));
		start_connect(&side, to);
	}
	for (size_t i = 0; i < connects; i++) {
		check_context("connection %zu", i);
		expect_event(client->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	if (!has(HAS_CONFIRMED_ACCEPT))
		tell("", 1);
	for (size_t i = 0; i < connects; i++) {
		check_context("greeting %zu", i);
		expect_completion(client->recv_evd, 0, DAT_DTO_SUCCESS);
	}
	CHECK(slot_holds(client, 0, SMALL));
	hear(&token, sizeof(token));
	tear_down();
	exit(0);
}

static void accept_all(size_t total, size_t batch)
{
	DAT_CR_HANDLE *requests = allocate(batch * sizeof(*requests));

	for (size_t done = 0; done < total; done += batch) {
		check_context("after %zu accepts", done);
		for (size_t i = 0; i < batch; i++)
			requests[i] = next_request(server).cr_handle;
		for (size_t i = 0; i < batch; i++)
			OK(dat_cr_accept(requests[i], small_sibling(server).ep, 0, NULL));
	}
}

static void await_callers(const int *channels, size_t count)
{
	char token;

	for (size_t i = 0; i < count; i++) {
		use_channel(channels[i]);
		hear(&token, sizeof(token));
	}
}

static void greet_all(size_t total)
{
	DAT_LMR_TRIPLET greeting = local_slot(server, 0, SMALL);

	fill_slot(server, 0, SMALL);
	for (size_t i = 0; i < total; i++) {
		const DAT_EVENT event =
			expect_event(server->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);

		OK(dat_ep_post_send(event.event_data.connect_event_data.ep_handle, 1, &greeting,
				    cookie(0), 0));
	}
	for (size_t i = 0; i < total; i++)
		expect_completion(server->request_evd, 0, DAT_DTO_SUCCESS);
}

void raise_storm(struct storm storm)
{
	const size_t total = storm.callers * storm.connects;
	int *channels = allocate(storm.callers * sizeof(*channels));
	int status;

	for (size_t i = 0; i < storm.callers; i++) {
		int ends[2];

		EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
		use_channel(ends[1]);

		const pid_t caller = fork();
		CHECK(caller >= 0);
		if (caller == 0)
			call_in_a_row(storm.connects);
		channels[i] = ends[0];
		close(ends[1]);
	}
	open_for(server, total);
	listen_on(server);
	for (size_t i = 0; i < storm.callers; i++) {
		use_channel(channels[i]);
		tell(&server->contact, sizeof(server->contact));
	}
	accept_all(total, storm.batch);
	/* SoftiWARP's caller fails if it finds data behind the answer. */
	if (!has(HAS_CONFIRMED_ACCEPT))
		await_callers(channels, storm.callers);
	greet_all(total);
	for (size_t i = 0; i < storm.callers; i++) {
		use_channel(channels[i]);
		tell("", 1);
	}
	for (size_t i = 0; i < storm.callers; i++)
		CHECK(wait(&status) > 0 && status == 0);
}
