/* The same thing many times over: STRESS_CYCLES says how many. */
#define GROUP "soak"
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/stress/usage.h"
#include "tools/datcheck/fixture.h"

/* Enough to fill the pools of freed objects. */
#define WARM_UP 40
#define HEAP_SLACK ((size_t)16 * 1024)
#define RESIDENT_SLACK ((size_t)1024 * 1024)

static unsigned long cycles(void)
{
	return wish("STRESS_CYCLES", 2000);
}

static void stays_flat(void (*cycle)(unsigned long round), unsigned long count)
{
	/* An adapter adds threads when its device is slow, and an arena for each would stay. */
	mallopt(M_ARENA_MAX, 1);
	for (unsigned long round = 0; round < WARM_UP; round++)
		cycle(round);

	const size_t descriptors = count_descriptors(), mappings = count_shared_mappings();
	const size_t resident = resident_bytes(), heap = mallinfo2().uordblks;
	for (unsigned long round = 0; round < count; round++) {
		check_context("round %lu", round);
		cycle(round);
	}
	EVENTUALLY(count_descriptors() <= descriptors && count_shared_mappings() <= mappings);
	EVENTUALLY(mallinfo2().uordblks <= heap + HEAP_SLACK);
	/* A sanitizer keeps freed memory for itself, and has a heap of its own. */
	CHECK(!heap || resident_bytes() <= resident + RESIDENT_SLACK);
}

static void drop_events(const struct side *side)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(side->conn_evd, &event) == DAT_SUCCESS)
		continue;
}

static void *free_endpoint(void *ep)
{
	OK(dat_ep_free(ep));
	return NULL;
}

static void connect_and_end(unsigned long round)
{
	const struct side active = sibling(client), passive = sibling(server);
	DAT_CR_HANDLE request = request_from(&active, server);

	if (round % 4 == 0) {
		OK(dat_cr_reject(request, 0, NULL));
		expect_connection(&active, DAT_CONNECTION_EVENT_PEER_REJECTED);
	} else {
		accept_request(request, &active, &passive);
		exchange(&active, &passive, round);
	}
	if (round % 4 == 1)
		part(&active, &passive);

	/* Both ends at once, with or without a disconnect. */
	const pthread_t thread = start_thread(free_endpoint, passive.ep);
	free_endpoint(active.ep);
	join_thread(thread);
	drop_events(client);
	drop_events(server);
}

CASE(connections_come_and_go)
{
	open_pair();
	stays_flat(connect_and_end, cycles());
}

static void swap_roles(unsigned long round)
{
	const struct side *active = round % 2 ? client : server;
	const struct side *passive = round % 2 ? server : client;

	rejoin(active, passive);
	exchange(active, passive, round);
	part(passive, active);
}

CASE(endpoints_are_reset_and_swap_roles)
{
	open_pair();
	listen_on(client);
	stays_flat(swap_roles, cycles() / 2);
}

static void open_and_fail_to(unsigned long round)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	FAILS(dat_ia_open(adapter->name, INT32_MAX - (DAT_COUNT)round, &async_evd, &ia),
	      DAT_INVALID_PARAMETER);
	open_adapter(client);
	close_side(client, DAT_CLOSE_GRACEFUL_FLAG);
}

CASE(adapters_are_opened_and_closed)
{
	stays_flat(open_and_fail_to, cycles() / 10);
}

static _Noreturn void be_a_client(void)
{
	open_side(client);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
	_exit(0);
}

/* A process that has no threads, so that a sanitizer lets its children start some. */
static _Noreturn void start_clients(void)
{
	int status;

	for (;;) {
		hear(&server->contact, sizeof(server->contact));
		if (!fork())
			be_a_client();
		CHECK(wait(&status) > 0 && status == 0);
	}
}

static void serve_a_client(unsigned long round)
{
	(void)round;
	tell(&server->contact, sizeof(server->contact));
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
	/* Not every transport notices an exit soon. */
	OK(dat_ep_disconnect(server->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_loss(server);
	OK(dat_ep_reset(server->ep));
}

CASE(clients_exit_and_restart_under_a_low_descriptor_limit)
{
	int ends[2];

	EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }), 0);
	EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	use_channel(ends[0]);
	if (!fork())
		start_clients();
	use_channel(ends[1]);
	open_side(server);
	listen_on(server);
	stays_flat(serve_a_client, cycles() / 10);
}

CASE(storm_on_a_slow_listener_gives_each_connect_one_outcome)
{
	const size_t count = MIN(cycles() / 2, 1000);
	DAT_EP_HANDLE *eps = allocate(count * sizeof(*eps));
	struct rlimit files;

	EQUAL(getrlimit(RLIMIT_NOFILE, &files), 0);
	EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }), 0);
	open_pair();
	OK(dat_evd_resize(server->cr_evd, (DAT_COUNT)count));
	OK(dat_evd_resize(server->conn_evd, (DAT_COUNT)count));
	OK(dat_evd_resize(client->conn_evd, (DAT_COUNT)count));
	for (size_t i = 0; i < count; i++) {
		const struct side active = sibling(client);

		eps[i] = active.ep;
		start_connect(&active, server->contact);
	}
	for (size_t i = 0; i < count; i++) {
		nap(MILLISECOND / 2);
		OK(dat_cr_accept(next_request(server).cr_handle, sibling(server).ep, 0, NULL));
	}
	for (size_t i = 0; i < count; i++) {
		const DAT_EVENT event =
			expect_event(client->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		size_t which = 0;

		while (eps[which] != event.event_data.connect_event_data.ep_handle)
			CHECK(++which < count);
		eps[which] = NULL;
		expect_event(server->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	expect_quiet(client->conn_evd);
	expect_empty(server->cr_evd);
}

static _Noreturn void connect_and_be_killed(DAT_CONN_QUAL qual)
{
	open_side(client);
	open_side(server);
	server->contact.qual = qual;
	OK(dat_psp_create(server->ia, qual, server->cr_evd, DAT_PSP_CONSUMER_FLAG, &server->psp));
	join(client, server);
	exchange(client, server, 0);
	raise(SIGKILL);
	_exit(1);
}

CASE(killed_job_restarts_at_once_on_its_qualifier)
{
	int status;

	open_side(server);

	const DAT_CONN_QUAL qual = vacant_contact(server).qual;
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	for (int round = 0; round < 5; round++) {
		if (!fork())
			connect_and_be_killed(qual);
		CHECK(wait(&status) > 0 && status == SIGKILL);
	}
}
