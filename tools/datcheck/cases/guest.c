/* Processes that are not as a library would wish: without standard streams, limited, interrupted.
 */
#define GROUP "guest"
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

CASE(closed_standard_streams_stay_the_programs)
{
	DAT_CNO_HANDLE cno;
	DAT_FD cno_fd;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	connect_pair();
	OK(dat_cno_fd_create(server->ia, &cno_fd, &cno));

	const struct side active = sibling(client), passive = sibling(server);
	DAT_CR_HANDLE request = request_from(&active, server);
	/* An adapter's thread may hold a number for a moment, to keep a new descriptor off it. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		EVENTUALLY(fcntl(fd, F_GETFD) < 0);
	CHECK(freopen("/dev/null", "r", stdin) && freopen("/dev/null", "w", stdout) &&
	      freopen("/dev/null", "w", stderr));
	accept_request(request, &active, &passive);
	exchange(&active, &passive, 0);
	exchange(client, server, 1);
}

CASE(limit_on_file_size_raises_no_signal)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	set_limit(RLIMIT_FSIZE, 4096);

	const DAT_RETURN status = dat_ia_open(adapter->name, 8, &async_evd, &ia);
	set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
	if (status)
		FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	else
		OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	connect_pair();
	exchange(client, server, 0);
}

/* ThreadSanitizer reports any exit from a handler. */
#ifndef __SANITIZE_THREAD__

static pthread_t victim;
static bool victim_waits;

static void leave(int signal)
{
	(void)signal;
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): programs do this */
	exit(0);
}

static void close_at_exit(void)
{
	const DAT_RETURN status = dat_ia_close(server->ia, DAT_CLOSE_ABRUPT_FLAG);

	/* It may be refused if the signal came in the middle of a poll, but it returns. */
	if (status && !victim_waits)
		FAILS(status, DAT_INVALID_HANDLE);
	else
		OK(status);
}

/* It is the process's first thread. */
static bool victim_sleeps(void)
{
	char path[64], line[512] = "";

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", (int)getpid(), (int)getpid());

	FILE *file = fopen(path, "re");
	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strstr(line, ") S ");
}

static void *interrupt(void *unused)
{
	/* More than once, so that it is not a lock that it sleeps on. */
	for (int i = 0; i < 3; i++) {
		nap(MOMENT);
		EVENTUALLY(!victim_waits || victim_sleeps());
	}
	EQUAL(pthread_kill(victim, SIGINT), 0);
	return unused;
}

static void prepare_to_leave(bool waiting)
{
	victim = pthread_self();
	victim_waits = waiting;
	EQUAL(atexit(close_at_exit), 0);
	CHECK(signal(SIGINT, leave) != SIG_ERR);
	EQUAL(pthread_detach(start_thread(interrupt, NULL)), 0);
}

static void wait_for_the_signal(void)
{
	prepare_to_leave(true);
	next_event(server->recv_evd);
}

static void wait_on_a_cno_for_the_signal(void)
{
	DAT_CNO_HANDLE cno = new_cno(server);
	DAT_EVD_HANDLE evd;

	OK(dat_evd_modify_cno(server->recv_evd, cno));
	prepare_to_leave(true);
	OK(dat_cno_wait(cno, WAIT_LIMIT, &evd));
}

static void poll_for_the_signal(void)
{
	prepare_to_leave(false);
	for (;;)
		expect_empty(server->recv_evd);
}

static void expect_exit(void (*body)(void))
{
	connect_to_peer(body);
	finish_peer();
}

CASE(handler_can_exit_and_close_during_a_wait)
{
	expect_exit(wait_for_the_signal);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(handler_can_exit_and_close_during_a_wait_on_a_cno)
{
	expect_exit(wait_on_a_cno_for_the_signal);
	expect_connection(client, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(handler_can_exit_and_close_while_polling)
{
	expect_exit(poll_for_the_signal);
}

#endif
