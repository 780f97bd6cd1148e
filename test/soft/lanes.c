/* Which thread gets a lane, and who moves the data when a poller leaves. */
#define GROUP "lanes"
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/datcheck/fixture.h"

#define THREADS 4
/* Enough to count as a poller, even for a thread that is off its CPU for all the time it was given.
 */
#define POLLS_MIN 100

static void poll_for(DAT_EVD_HANDLE evd, DAT_TIMEOUT time)
{
	const uint64_t start = now();
	DAT_EVENT event;

	for (size_t polls = 0; polls < POLLS_MIN || now() - start < time; polls++)
		GIVES(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY);
}

static void *new_data_evd(void)
{
	return new_evd(server, 8, DAT_EVD_DTO_FLAG);
}

/* A lane has descriptors, which is how these cases count them. */
CASE(one_thread_needs_one_however_many_evds_it_polls)
{
	open_side(server);

	const size_t before = count_descriptors();

	for (int i = 0; i < 1000; i++)
		poll_for(new_data_evd(), 10);
	EQUAL(count_descriptors(), before);
}

static pthread_barrier_t all_have_polled;

static void *poll_with_the_others(void *evd)
{
	poll_for(evd, MILLISECOND);
	pthread_barrier_wait(&all_have_polled);
	return NULL;
}

/* Returns how many descriptors the adapter gains. */
static size_t poll_in_threads(const char *limit, size_t count)
{
	pthread_t threads[THREADS];

	EQUAL(setenv("NUDAPL_LANES", limit, 1), 0);
	EQUAL(pthread_barrier_init(&all_have_polled, NULL, (unsigned int)count), 0);
	open_side(server);
	poll_for(server->recv_evd, MILLISECOND);

	const size_t before = count_descriptors();

	for (size_t i = 0; i < count; i++)
		threads[i] = start_thread(poll_with_the_others, new_data_evd());
	for (size_t i = 0; i < count; i++)
		join_thread(threads[i]);

	const size_t gained = count_descriptors() - before;

	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	return gained;
}

CASE(each_thread_that_polls_gets_one_up_to_the_limit)
{
	const size_t each = poll_in_threads("16", 1);

	CHECK(each > 0);
	EQUAL(poll_in_threads("16", THREADS), THREADS * each);
	EQUAL(poll_in_threads("3", THREADS), 2 * each);
	EQUAL(poll_in_threads("1", THREADS), 0);
}

static void *poll_briefly(void *evd)
{
	poll_for(evd, MILLISECOND);
	return NULL;
}

static void poll_and_leave(void)
{
	fill_slot(server, 0, SMALL);
	poll_for(server->recv_evd, 50 * MILLISECOND);
	meet();
	meet();
}

CASE(read_is_served_after_the_poller_has_left)
{
	connect_to_peer(poll_and_leave);
	meet();
	OK(post_read(client, 0, remote_slot(server, 0, SMALL)));
	EVENTUALLY(slot_holds(client, 0, SMALL));
	meet();
}

static void poll_send_and_leave(void)
{
	post_recvs(server, 1);
	expect_recvs(server, 1);
	poll_for(server->recv_evd, 50 * MILLISECOND);
	post_sends(server, 8);
	meet();
}

CASE(sends_go_out_after_the_poller_has_left)
{
	connect_to_peer(poll_send_and_leave);
	post_sends(client, 1);
	expect_sends(client, 1);
	post_recvs(client, 8);
	expect_recvs(client, 8);
	meet();
}

CASE(data_lands_in_the_lane_of_a_thread_that_has_ended)
{
	connect_pair();
	poll_for(new_data_evd(), MILLISECOND);
	post_recvs(server, 1);
	join_thread(start_thread(poll_briefly, server->recv_evd));
	post_sends(client, 1);
	EVENTUALLY(slot_holds(server, 0, SMALL));
	expect_recvs(server, 1);
}

/* How often the library's threads have gone to sleep. */
static unsigned long count_sleeps(void)
{
	DIR *tasks = opendir("/proc/self/task");
	unsigned long sum = 0;
	char text[4096];

	CHECK(tasks);
	for (const struct dirent *task; (task = readdir(tasks));) {
		snprintf(text, sizeof(text), "/proc/self/task/%s/status", task->d_name);

		FILE *status = fopen(text, "re");
		if (!status)
			continue;
		text[fread(text, 1, sizeof(text) - 1, status)] = '\0';
		fclose(status);

		const char *line = strstr(text, "\nvoluntary_ctxt_switches:");
		if (line && strstr(text, "Name:\tnudapl\n"))
			sum += strtoul(strchr(line, ':') + 1, NULL, 10);
	}
	closedir(tasks);
	return sum;
}

static bool nothing_wakes_for_a_while(void)
{
	const unsigned long before = count_sleeps();

	CHECK(before > 0);
	nap(SECOND);
	return count_sleeps() == before;
}

CASE(no_timer_runs_once_the_pollers_have_left)
{
	connect_pair();
	for (size_t n = 0; n < 100; n++)
		exchange(client, server, n);
	poll_for(client->recv_evd, 10 * MILLISECOND);
	join_thread(start_thread(poll_briefly, server->recv_evd));
	nap(MOMENT);
	EVENTUALLY(nothing_wakes_for_a_while());
}
