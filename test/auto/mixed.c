/* One open adapter, the server's, with a peer on its own host and one on another. */
#define GROUP "mixed"
#include <poll.h>
#include <string.h>

#include "test/auto/scene.h"

enum kind {
	LOCAL,
	REMOTE,
	KINDS
};

static const char *const transports[KINDS] = { "SHM", "TCP" };
static struct side callers[KINDS], served[KINDS];

static void open_all(void)
{
	open_at(server, NEAR, "auto");
	listen_on(server);
	open_at(&callers[LOCAL], NEAR, "auto");
	open_at(&callers[REMOTE], FAR, "auto");
	for (enum kind kind = 0; kind < KINDS; kind++)
		served[kind] = sibling(server);
}

static void join_both(void)
{
	for (enum kind kind = 0; kind < KINDS; kind++) {
		go_to(kind == LOCAL ? NEAR : FAR);

		DAT_CR_HANDLE request = request_from(&callers[kind], server);
		CHECK(same_host(query_request(request).remote_ia_address_ptr, &callers[kind]));
		accept_request(request, &callers[kind], &served[kind]);
	}
	go_to(NEAR);
}

static void connect_all(void)
{
	open_all();
	join_both();
}

static void close_callers(void)
{
	for (enum kind kind = 0; kind < KINDS; kind++)
		close_side(&callers[kind], DAT_CLOSE_ABRUPT_FLAG);
}

CASE(one_service_point_takes_both_and_each_endpoint_names_its_transport)
{
	connect_all();
	for (enum kind kind = 0; kind < KINDS; kind++)
		expect_transport(&callers[kind], &served[kind], transports[kind]);
	close_callers();
}

CASE(local_send_lands_while_the_consumer_only_posts_to_a_socket)
{
	connect_all();
	exchange(&callers[REMOTE], &served[REMOTE], 0);

	const DAT_RMR_TRIPLET target = remote_slot(&callers[REMOTE], 0, sizeof(uint64_t));
	DAT_LMR_TRIPLET word = local_slot(server, 0, sizeof(uint64_t));
	OK(post_recv(&served[LOCAL], 1));
	for (const uint64_t since = now(); now() - since < MILLISECOND;)
		expect_empty(server->recv_evd);
	OK(post_send(&callers[LOCAL], 1, SMALL, 0));
	for (const uint64_t since = now(); !slot_holds(server, 1, SMALL);) {
		dat_ep_post_rdma_write(served[REMOTE].ep, 1, &word, cookie(0), &target,
				       DAT_COMPLETION_SUPPRESS_FLAG);
		CHECK(now() - since < (uint64_t)WAIT_LIMIT);
	}
	close_callers();
}

CASE(endpoint_chooses_anew_for_each_connection)
{
	struct side far;

	open_at(&far, FAR, "auto");
	listen_on(&far);
	open_at(server, NEAR, "auto");
	listen_on(server);
	open_side(client);
	for (int round = 0; round < 4; round++) {
		const struct side *passive = round % 2 ? &far : server;

		CHECK(!*transport_of(client));
		OK(post_recv(client, 5));
		join(client, passive);
		OK(post_send(passive, 5, SMALL, 0));
		expect_received(client, 5, SMALL);
		expect_done(passive, 5, DAT_DTO_SEND, SMALL);
		expect_transport(client, passive, transports[round % 2]);
		part(client, passive);
		OK(dat_ep_reset(client->ep));
		OK(dat_ep_reset(passive->ep));
	}
	close_side(&far, DAT_CLOSE_ABRUPT_FLAG);
}

CASE(attributes_are_the_lesser_of_both)
{
	static char *const names[] = { "auto", "shm", "tcp-wire" };
	static const char *const booleans[] = { NUDAPL_ATTR_REMOTE_ERRORS, NUDAPL_ATTR_SEND_WAITS };
	DAT_PROVIDER_ATTR providers[3];
	DAT_IA_ATTR limits[3];
	struct side sides[3];

	for (size_t i = 0; i < COUNT(names); i++) {
		open_at(&sides[i], NEAR, names[i]);
		OK(dat_ia_query(sides[i].ia, NULL, DAT_IA_FIELD_ALL, &limits[i],
				DAT_PROVIDER_FIELD_ALL, &providers[i]));
	}
	EQUAL(limits[0].max_rmrs,
	      limits[1].max_rmrs < limits[2].max_rmrs ? limits[1].max_rmrs : limits[2].max_rmrs);
	CHECK(providers[1].max_private_data_size > providers[2].max_private_data_size);
	EQUAL(providers[0].max_private_data_size, providers[2].max_private_data_size);
	for (size_t i = 0; i < COUNT(booleans); i++)
		EQUAL(tool_attr_true(&limits[0], &providers[0], booleans[i]),
		      tool_attr_true(&limits[1], &providers[1], booleans[i]) &&
			      tool_attr_true(&limits[2], &providers[2], booleans[i]));
	for (size_t i = 0; i < COUNT(names); i++)
		close_side(&sides[i], DAT_CLOSE_ABRUPT_FLAG);
}

CASE(one_key_serves_both_and_ends_for_both)
{
	connect_all();

	const struct side other = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);
	for (enum kind kind = 0; kind < KINDS; kind++)
		write_lands(&callers[kind], &other, kind, remote_slot(&other, kind, SMALL));
	OK(dat_lmr_free(other.memory.lmr));
	for (enum kind kind = 0; kind < KINDS; kind++) {
		served[kind].memory = other.memory;
		write_is_refused(&callers[kind], &served[kind], remote_slot(&other, kind, SMALL));
	}
	close_callers();
}

static DAT_RMR_TRIPLET bind_on(const struct side *side, DAT_RMR_HANDLE window)
{
	const DAT_LMR_TRIPLET range = local_slot(side, 2, SMALL);
	DAT_RMR_TRIPLET target = remote_slot(side, 2, SMALL);

	OK(dat_rmr_bind(window, side->memory.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
			DAT_VA_TYPE_VA, side->ep, cookie(2), 0, &target.rmr_context));
	expect_event(side->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	return target;
}

CASE(window_of_a_zone_serves_both_whichever_has_bound_it)
{
	connect_all();

	DAT_RMR_HANDLE window = new_window(server);
	for (enum kind binder = 0; binder < KINDS; binder++) {
		const DAT_RMR_TRIPLET target = bind_on(&served[binder], window);

		for (enum kind kind = 0; kind < KINDS; kind++)
			write_lands(&callers[kind], server, 2, target);
	}
	close_callers();
}

static void bind_for_one_endpoint(enum kind binder)
{
	DAT_RMR_HANDLE window;

	connect_all();
	OK(dat_rmr_create_for_ep(server->pz, &window));

	const DAT_RMR_TRIPLET target = bind_on(&served[binder], window);
	/* Until the server no longer seems to poll, so that a local write goes directly. */
	nap(MOMENT);
	write_is_refused(&callers[!binder], &served[!binder], target);
	write_lands(&callers[binder], server, 2, target);
	close_callers();
}

CASE(window_of_a_local_endpoint_is_closed_to_a_remote_peer)
{
	bind_for_one_endpoint(LOCAL);
}

CASE(window_of_a_remote_endpoint_is_closed_to_a_local_peer)
{
	bind_for_one_endpoint(REMOTE);
}

#define ADDS 200

static void *add_often(void *argument)
{
	const struct side *side = argument;
	DAT_LMR_TRIPLET local = local_slot(side, 0, sizeof(uint64_t));
	DAT_RMR_TRIPLET word = remote_slot(server, 0, sizeof(uint64_t));

	for (int i = 0; i < ADDS; i++) {
		OK(dat_ib_post_fetch_and_add(side->ep, 1, &local, cookie(0), &word, 0));
		expect_completion(side->request_evd, 0, DAT_DTO_SUCCESS);
	}
	return NULL;
}

CASE(atomics_of_both_add_up)
{
	connect_all();

	_Atomic uint64_t *sum = (void *)slot(server, 0);
	*sum = 0;

	const pthread_t thread = start_thread(add_often, &callers[REMOTE]);
	go_to(NEAR);
	add_often(&callers[LOCAL]);
	join_thread(thread);
	EQUAL(*sum, 2 * ADDS);
	close_callers();
}

CASE(one_srq_feeds_both_also_when_they_have_had_to_wait)
{
	const DAT_EP_ATTR attributes = usual_attributes();

	open_all();

	DAT_SRQ_HANDLE srq = new_srq(server, 8);
	for (enum kind kind = 0; kind < KINDS; kind++)
		OK(dat_ep_create_with_srq(server->ia, server->pz, server->recv_evd,
					  server->request_evd, server->conn_evd, srq, &attributes,
					  &served[kind].ep));
	join_both();
	for (enum kind kind = 0; kind < KINDS; kind++)
		OK(post_send(&callers[kind], kind, SMALL, 0));
	expect_quiet(server->recv_evd);

	unsigned int senders = 0;
	for (size_t n = 0; n < KINDS; n++) {
		DAT_LMR_TRIPLET segment = local_slot(server, n, SLOT);

		OK(dat_srq_post_recv(srq, 1, &segment, cookie(n)));

		const enum kind kind =
			expect_completion(server->recv_evd, n, DAT_DTO_SUCCESS).ep_handle ==
					served[LOCAL].ep
				? LOCAL
				: REMOTE;
		CHECK(holds(slot(server, n), SMALL, (size_t)kind * SLOT));
		senders |= 1U << kind;
	}
	EQUAL(senders, 3);
	close_callers();
}

CASE(either_wakes_a_thread_that_waits_on_an_evd_or_a_cno)
{
	connect_all();
	for (enum kind kind = 0; kind < KINDS; kind++) {
		OK(post_recv(&served[kind], 0));

		struct waiter *waiter = wait_on_evd(server->recv_evd, 1);
		CHECK(still_waits(waiter));
		OK(post_send(&callers[kind], 0, SMALL, 0));
		OK(wait_result(waiter));
		CHECK(check_completion(waiter->event, 0, DAT_DTO_SUCCESS).ep_handle ==
		      served[kind].ep);
	}

	DAT_CNO_HANDLE cno = new_cno(server);
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	for (enum kind kind = 0; kind < KINDS; kind++) {
		OK(post_recv(&served[kind], 1));

		struct waiter *waiter = wait_on_cno(cno);
		CHECK(still_waits(waiter));
		OK(post_send(&callers[kind], 1, SMALL, 0));
		OK(wait_result(waiter));
		expect_received(&served[kind], 1, SMALL);
	}
	close_callers();
}

CASE(either_makes_a_cnos_descriptor_readable)
{
	struct pollfd readable = { .events = POLLIN };
	DAT_CNO_HANDLE cno;

	connect_all();
	OK(dat_cno_fd_create(server->ia, &readable.fd, &cno));
	OK(dat_evd_modify_cno(server->recv_evd, cno));
	for (enum kind kind = 0; kind < KINDS; kind++) {
		OK(post_recv(&served[kind], 0));
		EQUAL(poll(&readable, 1, 0), 0);
		OK(post_send(&callers[kind], 0, SMALL, 0));
		EQUAL(poll(&readable, 1, WAIT_LIMIT / MILLISECOND), 1);
		expect_received(&served[kind], 0, SMALL);
	}
	close_callers();
}

/* Polls, and never sleeps. Returns whether the event was the remote peer's. */
static bool poll_for_one(void)
{
	DAT_EVENT event;

	for (const uint64_t since = now(); dat_evd_dequeue(server->recv_evd, &event);)
		CHECK(now() - since < WAIT_LIMIT);
	return event.event_data.dto_completion_event_data.ep_handle == served[REMOTE].ep;
}

/* test/unit/pace.c checks how soon. */
CASE(remote_message_arrives_while_local_ones_never_stop)
{
	connect_all();
	OK(post_recv(&served[REMOTE], 1));

	const uint64_t since = now();
	bool sent = false, arrived = false;
	while (!arrived) {
		if (!sent && now() - since > MOMENT) {
			OK(post_send(&callers[REMOTE], 1, SMALL, 0));
			sent = true;
		}
		OK(post_recv(&served[LOCAL], 0));
		OK(post_send(&callers[LOCAL], 0, SMALL, 0));
		while (poll_for_one())
			arrived = true;
		expect_done(&callers[LOCAL], 0, DAT_DTO_SEND, SMALL);
		CHECK(now() - since < WAIT_LIMIT);
	}
	CHECK(slot_holds(server, 1, SMALL));
	close_callers();
}

/* What dapltest passes on, and a copy of one's own address with the peer's IP address put in. */
CASE(ipv4_address_alone_is_enough)
{
	open_all();
	for (int copies_own = 0; copies_own < 2; copies_own++) {
		for (enum kind kind = 0; kind < KINDS; kind++) {
			struct contact to = { .qual = server->contact.qual };
			struct sockaddr_in address = { .sin_family = AF_INET };

			if (copies_own)
				memcpy(&address, &callers[kind].contact.address, sizeof(address));
			address.sin_addr =
				((struct sockaddr_in *)address_of(&server->contact))->sin_addr;
			memcpy(&to.address, &address, sizeof(address));
			go_to(kind == LOCAL ? NEAR : FAR);
			start_connect(&callers[kind], to);
			accept_request(next_request(server).cr_handle, &callers[kind],
				       &served[kind]);
			expect_transport(&callers[kind], &served[kind], transports[kind]);
			part(&callers[kind], &served[kind]);
			OK(dat_ep_reset(callers[kind].ep));
			OK(dat_ep_reset(served[kind].ep));
		}
	}
	close_callers();
}
