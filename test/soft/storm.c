/* A job's start, at full size. On tcp each connection holds a descriptor, which bounds that. */
#define GROUP "storm"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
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
	raise_storm(storm_of(1, CONNECTIONS, false));
}

CASE(few_callers_and_a_listener_that_waits_for_all)
{
	raise_storm(storm_of(8, 2048, true));
}

CASE(many_callers_with_many_connects)
{
	raise_storm(storm_of(CALLERS, CONNECTIONS, false));
}

#ifndef RANKS
#define RANKS (CALLERS / 2)
#endif

struct job {
	pthread_barrier_t barrier;
	struct contact contacts[RANKS];
};

/* Every descriptor may be in use by connects and accepts that need one more to finish. */
static _Noreturn void be_rank(struct job *job, size_t rank)
{
	open_side(server);
	server->cr_evd = new_evd(server, RANKS, DAT_EVD_CR_FLAG);
	server->conn_evd = new_evd(server, 4 * RANKS, DAT_EVD_CONNECTION_FLAG);
	listen_on(server);
	job->contacts[rank] = server->contact;
	set_limit(RLIMIT_NOFILE, count_descriptors() + 2 * RANKS + 8);
	pthread_barrier_wait(&job->barrier);
	for (size_t i = 1; i < RANKS; i++) {
		const struct side active = sibling(server);

		start_connect(&active, job->contacts[(rank + i) % RANKS]);
	}
	for (size_t i = 1; i < RANKS; i++)
		OK(dat_cr_accept(next_request(server).cr_handle, sibling(server).ep, 0, NULL));
	for (size_t i = 0; i < 2 * (RANKS - 1); i++)
		expect_event(server->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	pthread_barrier_wait(&job->barrier);
	set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
	tear_down();
	exit(0);
}

CASE(all_to_all_with_hardly_a_descriptor_to_spare)
{
	struct job *job =
		mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;
	int status;

	CHECK(job != MAP_FAILED && pthread_barrierattr_init(&shared) == 0);
	EQUAL(pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED), 0);
	EQUAL(pthread_barrier_init(&job->barrier, &shared, RANKS), 0);
	for (size_t rank = 0; rank < RANKS; rank++) {
		if (fork() == 0)
			be_rank(job, rank);
	}
	for (size_t rank = 0; rank < RANKS; rank++)
		CHECK(wait(&status) > 0 && status == 0);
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

static void hold_a_request_and_stop_listening(void)
{
	next_request(server);
	OK(dat_psp_free(server->psp));
	meet();
}

CASE(new_listener_is_reached_although_the_old_one_is_stopped)
{
	struct side successor;

	start_peer(hold_a_request_and_stop_listening);
	start_connect(client, server->contact);
	meet();
	freeze_peer();
	open_side(&successor);
	OK(dat_psp_create(successor.ia, server->contact.qual, successor.cr_evd, 0, &successor.psp));
	successor.contact = server->contact;
	/* For the caller's thread to hear that the old one has gone. */
	nap(SECOND);

	const struct side active = sibling(client);
	join(&active, &successor);
	close_side(&successor, DAT_CLOSE_ABRUPT_FLAG);
}
