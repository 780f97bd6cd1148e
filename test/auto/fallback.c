/* Peers that shared memory cannot serve, and peers that have another adapter. */
#define GROUP "fallback"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "providers/shm/format.h"
#include "test/auto/scene.h"
#include "test/common/traffic.h"

static void expect_data(const void *bytes, DAT_COUNT size, DAT_COUNT wanted)
{
	EQUAL(size, wanted);
	CHECK(holds(bytes, (size_t)size, (size_t)size));
}

/* A reject and an accept, each with all the private data that it can have. */
static void meet_on(char *caller, enum host host, char *listener, const char *transport)
{
	const DAT_COUNT most = adapter->max_request_data;

	capture_log();
	open_at(server, host, listener);
	listen_on(server);
	open_at(client, NEAR, caller);
	for (int accepts = 0; accepts < 2; accepts++) {
		const DAT_COUNT answer =
			accepts ? adapter->max_accept_data : adapter->max_reject_data;

		OK(dat_ep_reset(client->ep));
		OK(connect_with(client, server->contact, WAIT_LIMIT, most,
				private_data((size_t)most)));

		DAT_CR_HANDLE request = next_request(server).cr_handle;
		const DAT_CR_PARAM param = query_request(request);
		expect_data(param.private_data, param.private_data_size, most);
		OK(accepts ? dat_cr_accept(request, server->ep, answer,
					   private_data((size_t)answer))
			   : dat_cr_reject(request, answer, private_data((size_t)answer)));

		const DAT_CONNECTION_EVENT_DATA data =
			expect_connection(client, accepts ? DAT_CONNECTION_EVENT_ESTABLISHED
							  : DAT_CONNECTION_EVENT_PEER_REJECTED);
		expect_data(data.private_data, data.private_data_size, answer);
	}
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_transport(client, server, transport);
	expect_quiet(server->cr_evd);
	CHECK(!logged("nudapl"));
}

CASE(calls_a_local_tcp_listener)
{
	meet_on("auto", NEAR, "tcp-wire", "TCP");
}

CASE(calls_a_remote_tcp_listener)
{
	meet_on("auto", FAR, "tcp-wire", "TCP");
}

CASE(calls_a_tcp_listener_on_loopback)
{
	meet_on("auto", NEAR, "tcp", "TCP");
}

CASE(calls_a_shm_listener)
{
	meet_on("auto", NEAR, "shm", "SHM");
}

CASE(takes_a_local_tcp_caller)
{
	meet_on("tcp-wire", NEAR, "auto", "TCP");
}

CASE(takes_a_remote_tcp_caller)
{
	meet_on("tcp-wire", FAR, "auto", "TCP");
}

CASE(takes_a_shm_caller)
{
	meet_on("shm", NEAR, "auto", "SHM");
}

CASE(listener_in_shared_memory_does_not_take_what_is_for_another_address)
{
	struct side bystander;
	DAT_PSP_HANDLE psp;

	open_at(server, NEAR, "tcp-wire");
	listen_on(server);
	open_at(&bystander, NEAR, "shm");
	OK(dat_psp_create(bystander.ia, server->contact.qual, bystander.cr_evd, 0, &psp));
	open_side(client);
	join(client, server);
	expect_transport(client, server, "TCP");
	expect_empty(bystander.cr_evd);
	close_side(&bystander, DAT_CLOSE_ABRUPT_FLAG);
}

CASE(qualifier_that_either_transport_lacks_is_in_use_and_leaves_the_other_free)
{
	static char *const names[] = { "shm", "tcp-wire" };
	struct side rivals[2];
	DAT_PSP_HANDLE psp;

	open_side(server);
	for (size_t i = 0; i < 2; i++)
		open_at(&rivals[i], NEAR, names[i]);
	for (size_t i = 0; i < 2; i++) {
		const DAT_CONN_QUAL qual = vacant_contact(server).qual;

		OK(dat_psp_create(rivals[i].ia, qual, rivals[i].cr_evd, 0, &psp));
		FAILS(dat_psp_create(server->ia, qual, server->cr_evd, 0, &psp),
		      DAT_CONN_QUAL_IN_USE);
		OK(dat_psp_create(rivals[!i].ia, qual, rivals[!i].cr_evd, 0, &psp));
	}
	for (size_t i = 0; i < 2; i++)
		close_side(&rivals[i], DAT_CLOSE_ABRUPT_FLAG);
}

/* Debian's tools connect just before they listen. tcp has the connect by then, and gives it back.
 */
static void listen_late(enum host host, char *name)
{
	open_at(server, host, name);
	open_at(client, NEAR, "auto");
	for (int met = 0; met < 3;) {
		DAT_EVENT event;

		go_to(host);

		const struct contact to = vacant_contact(server);
		const uint64_t began = now();
		go_to(NEAR);
		start_connect(client, to);
		nap((DAT_TIMEOUT)met * 10 * MILLISECOND);
		go_to(host);
		OK(dat_psp_create(server->ia, to.qual, server->cr_evd, 0, &server->psp));

		/* On a busy machine the moment may have been too long. */
		const bool in_time = now() - began < 50 * MILLISECOND;
		EVENTUALLY(dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS ||
			   (!in_time && dat_evd_dequeue(client->conn_evd, &event) == DAT_SUCCESS));
		if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
			accept_request(event.event_data.cr_arrival_event_data.cr_handle, client,
				       server);
			expect_transport(client, server, "SHM");
			part(client, server);
			met++;
		}
		OK(dat_psp_free(server->psp));
		OK(dat_ep_reset(client->ep));
		OK(dat_ep_reset(server->ep));
	}
}

CASE(listener_that_comes_a_moment_late_is_still_met_in_shared_memory)
{
	listen_late(NEAR, "auto");
}

CASE(so_is_one_that_has_no_socket)
{
	listen_late(NEAR, "shm");
}

CASE(so_is_one_that_no_socket_reaches)
{
	EQUAL(setenv("NUDAPL_SHM_DIR", ".", 1), 0);
	EQUAL(setenv("NUDAPL_NETWORK", "lo", 1), 0);
	listen_late(TWIN, "auto");
}

CASE(listener_on_auto_does_not_take_what_is_for_tcp_on_loopback)
{
	struct side bystander;
	DAT_PSP_HANDLE psp;

	open_at(server, NEAR, "tcp");
	listen_on(server);
	open_side(&bystander);
	OK(dat_psp_create(bystander.ia, server->contact.qual, bystander.cr_evd, 0, &psp));
	open_side(client);
	join(client, server);
	expect_transport(client, server, "TCP");
	expect_empty(bystander.cr_evd);
	close_side(&bystander, DAT_CLOSE_ABRUPT_FLAG);
}

static void type_loopback(struct contact *contact)
{
	const struct sockaddr_in loopback = { .sin_family = AF_INET,
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	memcpy(&contact->address, &loopback, sizeof(loopback));
}

CASE(loopback_address_that_was_typed_leads_to_this_hosts_listener)
{
	open_pair();
	type_loopback(&server->contact);
	join(client, server);
	expect_transport(client, server, "SHM");
}

CASE(connect_that_is_passed_on_has_one_outcome_and_keeps_its_timeout)
{
	open_at(server, NEAR, "tcp-wire");
	listen_on(server);
	open_side(client);
	OK(connect_with(client, server->contact, 10 * MOMENT, 0, NULL));
	expect_connection(client, DAT_CONNECTION_EVENT_TIMED_OUT);
	OK(dat_ep_reset(client->ep));
	start_connect(client, vacant_contact(server));
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	expect_quiet(client->conn_evd);
	OK(dat_ep_reset(client->ep));
	start_connect(client, vacant_contact(server));
	OK(dat_ep_free(client->ep));
	expect_quiet(client->conn_evd);
}

CASE(shared_memory_of_another_release_gives_way_to_tcp)
{
	const struct shm_message mismatch = { SHM_MAGIC, SHM_VERSION - 1, .type = SHM_MISMATCH };
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	const int old = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	capture_log();
	open_at(server, NEAR, "tcp-wire");
	listen_on(server);

	const int length =
		sprintf(name.sun_path + 1, "nudapl/shm/%u", (unsigned)server->contact.qual);
	EQUAL(bind(old, (struct sockaddr *)&name,
		   (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)),
	      0);
	EQUAL(listen(old, 1), 0);
	open_side(client);
	start_connect(client, server->contact);
	CHECK(send(accept(old, NULL, NULL), &mismatch, offsetof(struct shm_message, data), 0) > 0);
	accept_request(next_request(server).cr_handle, client, server);
	expect_transport(client, server, "TCP");
	CHECK(logged("of the shared-memory format"));
}

CASE(adapter_that_can_have_no_shared_memory_has_tcp)
{
	capture_log();
	open_side(server);
	listen_on(server);
	set_limit(RLIMIT_FSIZE, 4096);
	open_side(client);
	CHECK(logged("raise ulimit -f") && logged("going on without its transport SHM"));
	listen_on(client);
	join(client, server);
	expect_transport(client, server, "TCP");
	part(client, server);
	rejoin(server, client);
	expect_transport(server, client, "TCP");
}

static void serve_one(void)
{
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	serve_transfers();
}

static void connect_by(const char *transport)
{
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	CHECK(strcmp(transport_of(client), transport) == 0);
	make_transfers();
	CHECK(!logged("nudapl"));
}

CASE(another_user_reaches_root_by_tcp)
{
	capture_log();
	start_peer(serve_one);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	become_another_user();
	open_side(client);
	connect_by("TCP");
}

static void listen_again_as_another_user(void)
{
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	become_another_user();
	open_side(server);
	listen_on(server);
	tell(&server->contact, sizeof(server->contact));
	serve_one();
}

CASE(another_user_is_reached_by_tcp)
{
	capture_log();
	start_peer(listen_again_as_another_user);
	hear(&server->contact, sizeof(server->contact));
	connect_by("TCP");
}

CASE(another_user_is_reached_at_a_loopback_address_too)
{
	capture_log();
	start_peer(listen_again_as_another_user);
	hear(&server->contact, sizeof(server->contact));
	type_loopback(&server->contact);
	connect_by("TCP");
}

CASE(directory_joins_namespaces_that_have_it_and_tcp_the_others)
{
	struct side twin, outsider;
	DAT_PSP_HANDLE psp;

	EQUAL(setenv("NUDAPL_SHM_DIR", ".", 1), 0);
	open_at(server, FAR, "auto");
	listen_on(server);
	open_at(client, NEAR, "auto");
	/* Each address has its own qualifiers. */
	OK(dat_psp_create(client->ia, server->contact.qual, client->cr_evd, 0, &psp));
	join(client, server);
	expect_transport(client, server, "SHM");

	open_at(&twin, TWIN, "auto");
	struct side passive = sibling(server);
	join(&twin, &passive);
	expect_transport(&twin, &passive, "SHM");

	EQUAL(unsetenv("NUDAPL_SHM_DIR"), 0);
	open_at(&outsider, NEAR, "auto");
	listen_on(&outsider);
	passive = sibling(server);
	join(&outsider, &passive);
	expect_transport(&outsider, &passive, "TCP");

	const struct side active = sibling(client);
	passive = sibling(&outsider);
	join(&active, &passive);
	expect_transport(&active, &passive, "TCP");
	close_side(&twin, DAT_CLOSE_ABRUPT_FLAG);
	close_side(&outsider, DAT_CLOSE_ABRUPT_FLAG);
}
