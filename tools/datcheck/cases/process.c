/* The library as a guest in a process: signals, descriptors, threads, fork and idleness. */
#define GROUP "process"
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compat.h"
#include "tools/datcheck/fixture.h"

static int inheritable_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

/* Leaves a connection, an attempt with a timer, and a CNO with a descriptor. */
static void use_the_adapter(void)
{
	DAT_CNO_HANDLE cno;
	DAT_FD fd;

	connect_pair();
	exchange(client, server, 0);
	OK(dat_cno_fd_create(server->ia, &fd, &cno));

	const struct side pending = sibling(client);

	OK(connect_with(&pending, server->contact, 10 * WAIT_LIMIT, 0, NULL));
	next_request(server);
}

static void close_pair(void)
{
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
}

CASE(signal_handlers_and_mask_are_left_alone)
{
	static struct sigaction before[NSIG];
	struct sigaction after;
	sigset_t mask;

	for (int signal = 1; signal < NSIG; signal++)
		sigaction(signal, NULL, &before[signal]);
	use_the_adapter();
	EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
	for (int signal = 1; signal < NSIG; signal++) {
		check_context("signal %d", signal);
		if (sigaction(signal, NULL, &after) == 0)
			CHECK(after.sa_handler == before[signal].sa_handler);
		CHECK(!sigismember(&mask, signal));
	}
}

CASE(library_threads_take_no_signal)
{
	static const int fatal[] = { SIGTERM, SIGINT, SIGUSR1, SIGALRM };
	sigset_t set;

	use_the_adapter();
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT(fatal); i++)
		sigaddset(&set, fatal[i]);
	EQUAL(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
	for (size_t i = 0; i < COUNT(fatal); i++)
		EQUAL(kill(getpid(), fatal[i]), 0);
	nap(MOMENT);
	EQUAL(sigpending(&set), 0);
	for (size_t i = 0; i < COUNT(fatal); i++)
		CHECK(sigismember(&set, fatal[i]));
}

CASE(descriptors_are_closed_on_exec)
{
	const int before = inheritable_descriptors();

	use_the_adapter();
	EQUAL(inheritable_descriptors(), before);
}

CASE(nothing_is_printed_on_stdout)
{
	const int capture = memfd_create("stdout", MFD_CLOEXEC);

	CHECK(capture >= 0 && dup2(capture, STDOUT_FILENO) == STDOUT_FILENO);
	use_the_adapter();
	write_is_refused(client, server, remote_part(&server->memory, server->memory.size, SMALL));
	close_pair();
	fflush(stdout);
	EQUAL(lseek(capture, 0, SEEK_END), 0);
}

static void *note_threads(void *count)
{
	*(size_t *)count = count_threads();
	return NULL;
}

CASE(close_leaves_no_thread_and_no_descriptor)
{
	size_t with_one_more, settled = 0;

	/* A sanitizer may start a thread of its own along with the first of ours. */
	join_thread(start_thread(note_threads, &with_one_more));
	for (int round = 0; round < 5; round++) {
		use_the_adapter();
		close_pair();
		EVENTUALLY(count_threads() < with_one_more);
		/* A device's library may keep it open from its first use on. */
		if (round == 0)
			settled = count_descriptors();
		EQUAL(count_descriptors(), settled);
	}
}

static void churn(int rounds)
{
	for (int round = 0; round < rounds; round++) {
		const struct side active = sibling(client), passive = sibling(server);
		DAT_CR_HANDLE request = request_from(&active, server);

		if (round % 3) {
			accept_request(request, &active, &passive);
			exchange(&active, &passive, 0);
			part(&active, &passive);
		} else {
			OK(dat_cr_reject(request, 0, NULL));
			expect_connection(&active, DAT_CONNECTION_EVENT_PEER_REJECTED);
		}
		OK(dat_ep_free(active.ep));
		OK(dat_ep_free(passive.ep));
	}
}

CASE(connection_churn_leaks_no_descriptor)
{
	open_pair();
	churn(3);

	const size_t before = count_descriptors();

	churn(60);
	EVENTUALLY(count_descriptors() <= before);
}

/* Without descriptors a call may fail, but it has to return, and say why. */
static bool got_by(DAT_RETURN status)
{
	if (status == DAT_SUCCESS)
		return true;
	FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	CHECK(!adapter->has_nudapl_attributes || logged(" error: "));
	return false;
}

CASE(running_out_of_descriptors_is_survived)
{
	struct rlimit usual, none;
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_CONN_QUAL qual;
	DAT_HANDLE made;

	EQUAL(setenv("NUDAPL_LOG", "error", 1), 0);
	EQUAL(unsetenv("NUDAPL_LOG_FILE"), 0);
	capture_log();
	open_pair();
	EQUAL(getrlimit(RLIMIT_NOFILE, &usual), 0);

	const int first_free = dup(STDERR_FILENO);

	CHECK(first_free >= 0 && close(first_free) == 0);
	none = (struct rlimit){ (rlim_t)first_free, usual.rlim_max };
	EQUAL(setrlimit(RLIMIT_NOFILE, &none), 0);
	if (got_by(dat_psp_create_any(server->ia, &qual, server->cr_evd, 0, &made)))
		OK(dat_psp_free(made));
	if (got_by(dat_ia_open(adapter->name, 8, &async_evd, &made)))
		OK(dat_ia_close(made, DAT_CLOSE_ABRUPT_FLAG));
	EQUAL(setrlimit(RLIMIT_NOFILE, &usual), 0);
	join(client, server);
	exchange(client, server, 0);
}

CASE(forked_child_does_not_disturb_its_parent)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *bytes =
		mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status;

	CHECK(bytes != MAP_FAILED);
	connect_pair();
	server->memory = register_bytes(server, bytes, 2 * SLOT, DAT_MEM_PRIV_ALL_FLAG);
	post_recvs(server, 2);
	post_sends(client, 1);

	const pid_t child = fork();

	if (child == 0) {
		/* The rest of a page that is registered in part. */
		fill(bytes + 2 * SLOT, page - 2 * SLOT, 0);
		exit(0);
	}
	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	EQUAL(status, 0);
	OK(post_send(client, 1, SMALL, 0));
	expect_recvs(server, 2);
	expect_sends(client, 2);
	CHECK(is_blank(bytes + 2 * SLOT, page - 2 * SLOT));
	write_lands(client, server, 0, remote_slot(server, 0, SLOT));
	churn(2);
}

static uint64_t processor_time(const struct rusage *usage)
{
	return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SECOND +
	       (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

static bool rests_for_a_while(void)
{
	const DAT_TIMEOUT span = SECOND / 2;
	struct rusage before, after;

	EQUAL(getrusage(RUSAGE_SELF, &before), 0);
	nap(span);
	EQUAL(getrusage(RUSAGE_SELF, &after), 0);
	/* Loose enough for a slow timer; a thread that spins or polls is far beyond either. */
	return processor_time(&after) - processor_time(&before) < span / 10 &&
	       after.ru_nvcsw - before.ru_nvcsw < 25;
}

CASE(idle_connection_uses_no_processor)
{
	connect_pair();
	exchange(client, server, 0);
	post_recvs(server, 1);

	struct waiter *waiter = wait_on_evd(server->recv_evd, 1);

	/* A virtual machine charges its own stalls to whoever was running. */
	for (int tries = 1; !rests_for_a_while(); tries++)
		CHECK(tries < 6);
	post_sends(client, 1);
	OK(wait_result(waiter));
}
