/* Each resource that opening, connecting and closing ask for is refused in turn. */
#define GROUP "shortage"
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "test/stress/spoiler.h"
#include "test/stress/usage.h"
#include "tools/datcheck/fixture.h"

/* Enough to fill the pools of freed objects. */
#define WARM_UP 40

#define GOT(call) got(SITE(#call), call)

static bool got(struct site site, DAT_RETURN status)
{
	if (status)
		check_status(site, status, DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES);
	return !status;
}

static bool try_to_open(struct side *side)
{
	static uint8_t memory[2][SLOT];
	const DAT_EP_ATTR attributes = usual_attributes();
	DAT_IA_ATTR ia;

	*side = (struct side){ .memory = { .bytes = memory[side == server], .size = SLOT } };

	/* A provider that cannot be loaded is not found. */
	const DAT_RETURN opened = dat_ia_open(adapter->name, 8, &side->async_evd, &side->ia);
	if (DAT_GET_TYPE(opened) == DAT_PROVIDER_NOT_FOUND || !GOT(opened))
		return false;
	OK(dat_ia_query(side->ia, NULL, DAT_IA_FIELD_ALL, &ia, 0, NULL));
	memcpy(&side->contact.address, ia.ia_address_ptr, tool_address_size(ia.ia_address_ptr));
	return GOT(dat_pz_create(side->ia, &side->pz)) &&
	       GOT(dat_evd_create(side->ia, 8, NULL, DAT_EVD_CR_FLAG, &side->cr_evd)) &&
	       GOT(dat_evd_create(side->ia, 8, NULL, DAT_EVD_CONNECTION_FLAG, &side->conn_evd)) &&
	       GOT(dat_evd_create(side->ia, 8, NULL, DAT_EVD_DTO_FLAG, &side->recv_evd)) &&
	       GOT(dat_evd_create(side->ia, 8, NULL, DAT_EVD_DTO_FLAG, &side->request_evd)) &&
	       GOT(register_as(side, &side->memory, DAT_MEM_TYPE_VIRTUAL,
			       (DAT_REGION_DESCRIPTION){ .for_va = side->memory.bytes },
			       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA)) &&
	       GOT(create_ep(side, &attributes, &side->ep)) && GOT(post_recv(side, 0));
}

/* A listener that is short of descriptors waits for some, so only the timeout is sure to come. */
static bool try_to_connect(void)
{
	DAT_EVENT event;
	bool accepted = false;

	if (!GOT(dat_psp_create_any(server->ia, &server->contact.qual, server->cr_evd, 0,
				    &server->psp)) ||
	    !GOT(connect_with(client, server->contact, 2 * SECOND, 0, NULL)))
		return false;
	for (const uint64_t since = now(); dat_evd_dequeue(client->conn_evd, &event);) {
		if (!accepted && dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS) {
			accepted =
				GOT(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle,
						  server->ep, 0, NULL));
			if (!accepted)
				return false;
		}
		keep_waiting(SITE("the connect's outcome"), since);
	}
	return accepted && next_event(server->conn_evd).event_number == event.event_number &&
	       event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
}

static bool try_to_send(void)
{
	if (!GOT(post_send(client, 0, SMALL, 0)) ||
	    next_event(server->recv_evd).event_data.dto_completion_event_data.status)
		return false;
	CHECK(slot_holds(server, 0, SMALL));
	OK(dat_ep_disconnect(client->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_loss(client);
	expect_loss(server);
	return true;
}

static bool try_it_all(void)
{
	const bool worked =
		try_to_open(client) && try_to_open(server) && try_to_connect() && try_to_send();

	if (client->ia)
		close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	if (server->ia)
		close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	return worked;
}

struct holdings {
	size_t descriptors, threads, mappings;
	long allocations;
};

static struct holdings settle(void)
{
	DAT_EVENT event;

	/* The C library reads its time zone once, as for the log's first line. */
	tzset();
	/* A thread that polls much gets a record, once. */
	open_adapter(client);
	for (int i = 0; i < 1000; i++)
		dat_evd_dequeue(client->async_evd, &event);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	for (int round = 0; round < WARM_UP; round++)
		CHECK(try_it_all());
	nap(MOMENT);
	return (struct holdings){ count_descriptors(), count_threads(), count_shared_mappings(),
				  allocations_held() };
}

static void expect_holdings(const struct holdings *before)
{
	EQUAL(count_descriptors(), before->descriptors);
	EQUAL(count_shared_mappings(), before->mappings);
	EVENTUALLY(count_threads() <= before->threads);
	EQUAL(allocations_held(), before->allocations);
}

static void refuse_each(enum resource resource)
{
	const struct holdings before = settle();
	long failures = 0;

	for (long number = 1;; number++) {
		check_context("call %ld", number);
		spoil(resource, number);

		const bool worked = try_it_all();
		if (!stop_spoiling()) {
			CHECK(worked && failures);
			return;
		}
		failures += !worked;
		expect_holdings(&before);
	}
}

CASE(of_memory_gives_an_error_and_leaks_nothing)
{
	refuse_each(RESOURCE_MEMORY);
}

CASE(of_a_descriptor_gives_an_error_and_leaks_nothing)
{
	refuse_each(RESOURCE_DESCRIPTOR);
}

CASE(of_a_thread_gives_an_error_and_leaks_nothing)
{
	refuse_each(RESOURCE_THREAD);
}

static void try_each_limit(const struct holdings *before)
{
	struct rlimit usual;
	bool worked = false;

	EQUAL(getrlimit(RLIMIT_NOFILE, &usual), 0);
	for (rlim_t limit = 1; !worked; limit++) {
		check_context("a limit of %d", (int)limit);
		EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, usual.rlim_max }), 0);
		worked = try_it_all();
		EQUAL(setrlimit(RLIMIT_NOFILE, &usual), 0);
		CHECK(limit > 1 || !worked);
		if (before)
			expect_holdings(before);
	}
}

/* This also reaches the descriptors that come in a message, or from within another library. */
CASE(under_every_descriptor_limit_gives_an_error_and_leaks_nothing)
{
	/* An adapter that cannot be discovered has the registry load more providers, once. */
	CHECK(try_it_all());
	try_each_limit(NULL);

	const struct holdings before = settle();
	try_each_limit(&before);
}

/* The first open reads dat.conf and loads the provider, so each try needs a process of its own. */
CASE(of_memory_in_the_first_open_does_not_spoil_the_next)
{
	int status = 0;

	for (long number = 1; !status; number++) {
		check_context("call %ld", number);
		if (!fork()) {
			spoil(RESOURCE_MEMORY, number);
			try_to_open(client);

			const bool spoiled = stop_spoiling();
			CHECK(try_to_open(server));
			_exit(!spoiled);
		}
		CHECK(wait(&status) > 0 && WIFEXITED(status));
	}
}

CASE(of_mappings_names_the_limit)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	struct side active;

	capture_log();
	connect_pair();
	/* Neighbours with the same rights would be one mapping. */
	for (int i = 0; mmap(NULL, page, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0) != MAP_FAILED;
	     i++)
		continue;
	CHECK(!try_to_open(&active));
	CHECK(logged("vm.max_map_count"));
	exchange(client, server, 0);
}
