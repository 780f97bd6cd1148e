/* A job's start, at full size. On tcp each connection holds a descriptor, which bounds that. */
#define GROUP "storm"
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

/* Each process and thread costs a sanitizer tens of megabytes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CALLERS 8
#define CONNECTIONS 1024
#else
#define CALLERS 128
#define CONNECTIONS 16384
#endif

static struct storm storm_of(size_t callers, size_t connections, bool accepts_late)
{
	size_t total = MIN(connections, CONNECTIONS);

	if (strcmp(adapter->name, "shm") == 0) {
		set_limit(RLIMIT_NOFILE, 1024);
	} else {
		set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
		total = MIN(total, (size_t)getdtablesize() - callers - 64);
	}

	const size_t connects = total / callers;
	return (struct storm){ callers, connects, accepts_late ? callers * connects : 1 };
}

CASE(one_caller_with_thousands_of_connects)
{
	raise_storm(storm_of(1, 4000, false));
}

CASE(few_callers_and_a_listener_that_waits_for_all)
{
	raise_storm(storm_of(8, 2048, true));
}

CASE(many_callers_with_many_connects)
{
	raise_storm(storm_of(CALLERS, CONNECTIONS, false));
}

#define REJECTS 900

static void reject_all_and_close(void)
{
	static DAT_CR_HANDLE requests[REJECTS];

	server->cr_evd = new_evd(server, REJECTS, DAT_EVD_CR_FLAG);
	listen_on(server);
	tell(&server->contact, sizeof(server->contact));
	for (size_t i = 0; i < REJECTS; i++)
		requests[i] = next_request(server).cr_handle;
	for (size_t i = 0; i < REJECTS; i++)
		OK(dat_cr_reject(requests[i], SMALL, private_data(SMALL)));
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
}

CASE(rejects_all_arrive_although_the_listener_closes_at_once)
{
	start_peer(reject_all_and_close);
	hear(&server->contact, sizeof(server->contact));
	client->conn_evd = new_evd(client, REJECTS, DAT_EVD_CONNECTION_FLAG);
	for (size_t i = 0; i < REJECTS; i++) {
		const struct side active = sibling(client);

		start_connect(&active, server->contact);
	}
	for (size_t i = 0; i < REJECTS; i++)
		EQUAL(expect_event(client->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED)
			      .event_data.connect_event_data.private_data_size,
		      SMALL);
}

CASE(new_listener_gets_what_is_sent_while_the_old_one_has_a_request)
{
	struct side successor;

	open_pair();

	DAT_CR_HANDLE held = request_from(client, server);
	OK(dat_psp_free(server->psp));
	open_side(&successor);
	OK(dat_psp_create(successor.ia, server->contact.qual, successor.cr_evd, 0, &successor.psp));
	successor.contact = server->contact;

	const struct side active = sibling(client);
	join(&active, &successor);
	accept_request(held, client, server);
	exchange(&active, &successor, 0);
	exchange(client, server, 1);
	close_side(&successor, DAT_CLOSE_ABRUPT_FLAG);
}
