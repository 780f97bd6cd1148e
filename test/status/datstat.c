/* datstat's forms and options, whom it answers, and what it leaves alone. On shm, as root. */
#define GROUP "datstat"
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compat.h"
#include "base/status.h"
#include "test/common/command.h"

#define USER 61001
#define MANY 1000

#define JQ(options, filter) EQUAL(shell("$datstat --json " options " | jq -e '" filter "'"), 0)

CASE(list_has_a_line_for_each_open_adapter)
{
	EQUAL(shell("$datstat"), 0);
	EQUAL(printed("^ *%d ", (int)getpid()), 0);
	connect_pair();
	EQUAL(shell("$datstat"), 0);
	EQUAL(printed("^ *%d +root +operatorcheck +shm +1 +0 +64.0 KiB$", (int)getpid()), 2);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(shell("$datstat"), 0);
	EQUAL(printed("^ *%d ", (int)getpid()), 1);
}

CASE(json_and_prometheus_have_the_stall)
{
	connect_pair();
	post_sends(client, 3);
	EVENTUALLY(SHOWS("3 sends wait") && printed("3 messages"));
	JQ("$pid",
	   ".processes[0].adapters[].endpoints[] | select(.role == \"active\") | "
	   ".outstanding_requests == 3 and .sent_bytes == 300 and .transport == \"SHM\" and "
	   ".peer_stopped == false and (.stalls[0] | .kind == \"requests\" and .seconds >= 1 and "
	   ".text == \"3 sends wait for the peer to post a receive\")");

	EQUAL(shell("$datstat --prometheus $pid"), 0);
	EQUAL(printed("^nudapl_up\\{pid=\"%d\",.*\\} 1$", (int)getpid()), 2);
	EQUAL(printed("^nudapl_endpoint_stalled_seconds\\{.*handle=\"%p\".*kind=\"requests\"\\} "
		      "[1-9]",
		      client->ep),
	      1);
	EQUAL(printed("^nudapl_endpoint_sent_bytes_total\\{.*handle=\"%p\".*\\} 300$", client->ep),
	      1);
	EQUAL(printed("^# TYPE nudapl_endpoint_sent_bytes_total counter$"), 1);
	EQUAL(printed("^(# (HELP|TYPE) nudapl_[a-z_]+ "
		      ".+|nudapl_[a-z_]+\\{([a-z]+=\"[^\"]*\",?)+\\} [0-9.]+)$"),
	      printed("^."));
	EQUAL(shell("$datstat --prometheus $pid | grep -v '^#' | cut -d ' ' -f 1 | sort | uniq -d"),
	      0);
	EQUAL(printed("."), 0);
}

CASE(name_stays_text)
{
	EQUAL(prctl(PR_SET_NAME, "a\"b\\\033[2J\xc3"), 0);
	open_side(client);
	CHECK(SHOWS("^process [0-9]+ \\(a\"b\\\\\\?\\[2J\\?\\) of root$"));
	JQ("$pid", ".processes[0].command == \"a\\\"b\\\\?[2J?\"");
	EQUAL(shell("$datstat --prometheus $pid"), 0);
	CHECK(printed(",command=\"a\\\\\"b\\\\\\\\\\?\\[2J\\?\","));
}

static atomic_bool enough;

static void *stream(void *unused)
{
	while (!enough)
		exchange(client, server, 0);
	return unused;
}

/* Several askers at once, of a process whose threads are busy. */
CASE(watch_shows_rates)
{
	connect_pair();

	const pthread_t thread = start_thread(stream, NULL);
	EQUAL(shell("for i in 1 2 3; do $datstat -t 20 -i 0.01 -n 30 $pid | grep -c '^adapter shm "
		    "at' & done; wait"),
	      0);
	EQUAL(printed("^60$"), 3);
	EQUAL(shell("$datstat --json -t 20 -i 0.2 -n 2 $pid | jq -es 'length == 2 and "
		    "([.[].processes[0].adapters[0] | {clock, e: .endpoints[0]}] | "
		    "(.[1].e.sends - .[0].e.sends) / (.[1].clock - .[0].clock) / "
		    ".[1].e.per_second.sends | "
		    ". > 0.999 and . < 1.001)'"),
	      0);
	EQUAL(shell("$datstat -i 0.2 -n 1 $pid; $datstat -i 0.2 -n 1"), 0);
	CHECK(printed("each second: sends [1-9][0-9]* \\(.*iB\\), receives 0 "));
	EQUAL(printed("^ *%d .* [1-9][0-9]* transfers/s", (int)getpid()), 2);
	enough = true;
	join_thread(thread);
}

CASE(watch_ends_with_its_process)
{
	EQUAL(shell("sleep 0 & wait; $datstat --watch $!"), 1);
	CHECK(printed("there is no process [0-9]+"));
	EQUAL(shell("(sleep 0.5; exec ${datstat%%/*}/datperf --self -d shm -D 1 >/dev/null) & "
		    "$datstat -t 20 -i 0.05 $!"),
	      0);
	CHECK(printed("^adapter shm at") && printed("^datstat: ") <= 1);
}

CASE(bad_options_are_refused)
{
	static const char *const options[] = { "x",	"0",	  "-- -1", "99999999999",
					       "-i 0",	"-i nan", "-t ''", "-n 1x",
					       "-p -j", "-p -w",  "--what" };

	for (size_t i = 0; i < COUNT(options); i++) {
		EQUAL(shell("$datstat %s", options[i]), 2);
		CHECK(printed("^datstat: .+"));
	}
}

CASE(setting_turns_it_off)
{
	const size_t before = count_descriptors();

	open_side(client);

	const size_t with = count_descriptors() - before;
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(setenv("NUDAPL_STAT", "0", 1), 0);
	open_side(client);
	EQUAL(count_descriptors() - before, with - 2);
	EQUAL(shell("$datstat $pid"), 1);
	CHECK(printed("has no adapter open, has NUDAPL_STAT=0"));
}

CASE(ring_has_its_reason)
{
	EQUAL(setenv("NUDAPL_SHM_DIRECT", "0", 1), 0);
	connect_pair();
	CHECK(SHOWS("path: ring \\(NUDAPL_SHM_DIRECT is 0 here\\)"));
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	expect_loss(server);
	OK(dat_ep_reset(server->ep));
	EQUAL(unsetenv("NUDAPL_SHM_DIRECT"), 0);
	open_side(client);
	join(client, server);
	CHECK(SHOWS(
		"path: direct \\(only the peer copies directly, because NUDAPL_SHM_DIRECT is 0"));
	CHECK(printed("path: direct \\(only this process copies"));
}

/* The build may be in a directory that other users cannot enter. */
static int ask_as(int user, const char *arguments)
{
	return shell("setpriv --reuid %d --regid %d --clear-groups /proc/self/fd/9 %s 9<$datstat",
		     user, user, arguments);
}

/* That leaves the process not dumpable. */
static void become_user(void)
{
	CHECK(setgroups(0, NULL) == 0 && setgid(USER) == 0 && setuid(USER) == 0);
}

static void open_as_user(void)
{
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	EQUAL(unshare(CLONE_NEWNET), 0);
	become_user();
	/* As after an exec. */
	EQUAL(prctl(PR_SET_DUMPABLE, 1), 0);
	open_side(server);
	tell_process();
}

CASE(only_its_user_and_root_are_answered_in_any_network_namespace)
{
	char peer[16];
	pid_t pid;

	start_peer(open_as_user);
	hear(&pid, sizeof(pid));
	snprintf(peer, sizeof(peer), "%d", (int)pid);
	for (int user = 0; user <= USER; user += USER) {
		EQUAL(ask_as(user, peer), 0);
		CHECK(printed("^adapter shm at"));
	}
	EQUAL(ask_as(USER, ""), 0);
	CHECK(printed("^ *%s ", peer) && !printed("^ *%d ", (int)getpid()));
	EQUAL(ask_as(USER + 1, peer), 1);
	CHECK(printed("only root, or its own user") && !printed("adapter"));
	EQUAL(ask_as(USER + 1, ""), 0);
	CHECK(printed("^No process"));
}

static void open_undumpable(void)
{
	become_user();
	tell_process();
}

CASE(process_that_is_not_dumpable_is_explained)
{
	char arguments[32];
	pid_t pid;

	start_peer(open_undumpable);
	hear(&pid, sizeof(pid));
	snprintf(arguments, sizeof(arguments), "--watch %d", (int)pid);
	EQUAL(ask_as(USER, arguments), 1);
	CHECK(printed("only root may look at .* is not dumpable"));
}

static atomic_bool agent_runs;

static void hold_thread(DAT_PVOID context, DAT_EVD_HANDLE evd)
{
	(void)context, (void)evd;
	agent_runs = true;
	EVENTUALLY(enough);
}

CASE(adapter_whose_thread_is_held_is_not_waited_for)
{
	open_side(client);

	DAT_CNO_HANDLE cno = new_cno(client);
	DAT_EVD_HANDLE evd = new_evd(client, 1, DAT_EVD_SOFTWARE_FLAG);
	OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){ NULL, hold_thread }));
	OK(dat_evd_modify_cno(evd, cno));
	OK(post_software(evd, 1));
	EVENTUALLY(agent_runs);
	EQUAL(shell("$datstat --timeout 0.2 $pid; $datstat -t 0.2 --prometheus $pid"), 0);
	CHECK(printed("^adapter shm: it does not answer") && printed("^nudapl_up.* 0$"));
	enough = true;
	CHECK(SHOWS("^adapter shm at"));
}

CASE(many_endpoints_are_all_shown_or_the_limit_is_named)
{
	open_side(client);
	for (size_t i = 1; i < MANY; i++)
		sibling(client);
	EQUAL(shell("$datstat -t 20 $pid | grep -c 'endpoint .*: UNCONNECTED'"), 0);
	CHECK(printed("^%d$", MANY));
	set_limit(RLIMIT_FSIZE, 65536);
	CHECK(SHOWS("cannot write its answer: File too large"));
}

static int pose(int version, int pipe_fd)
{
	char name[128];
	struct stat file;

	EQUAL(fstat(pipe_fd, &file), 0);
	snprintf(name, sizeof(name), STATUS_NAME " %d %d %" PRIu64 " posed", version, pipe_fd,
		 (uint64_t)file.st_ino);
	return memfd_create(name, MFD_CLOEXEC);
}

/* So it is when an adapter closes, and the program reuses the number, between two steps of datstat.
 */
CASE(programs_own_file_is_never_written)
{
	const int own = memfd_create("own", MFD_CLOEXEC);

	pose(STATUS_VERSION, own);
	EQUAL(shell("$datstat $pid"), 1);
	EQUAL(lseek(own, 0, SEEK_END), 0);
	pose(STATUS_VERSION + 1, own);
	CHECK(SHOWS("its library answers in format %d, and this datstat reads %d",
		    STATUS_VERSION + 1, STATUS_VERSION));
}

static int posed_pipe[2], posed_answers;

/* Answers with seeded runs of the keys that mean most to datstat, in any order and of any kind. */
static void *answer_with_nonsense(void *unused)
{
	static const char *const keys[] = { "endpoints", "stalls",	"evds",	   "handle",
					    "name",	 "per_second",	"problem", "clock",
					    "\033\xff",	 "peer_process" };
	uint32_t seed = 1;
	char byte;

	for (uint64_t sequence = 2; read(posed_pipe[0], &byte, 1) == 1 && !enough; sequence += 2) {
		char items[512];
		size_t size = 0;

		for (int i = 0; i < 6; i++)
			size += (size_t)sprintf(items + size, "%c%s%c1\"\n",
						"OOPTNS"[rand_r(&seed) % 6],
						keys[(size_t)rand_r(&seed) % COUNT(keys)], 0) +
				1;

		const struct status_header header = { sequence, size - (sequence % 10 == 0), 0 };
		EQUAL(pwrite(posed_answers, items, size, sizeof(header)), size);
		EQUAL(pwrite(posed_answers, &header, sizeof(header), 0), sizeof(header));
	}
	return unused;
}

CASE(nonsense_is_survived)
{
	EQUAL(pipe2(posed_pipe, O_CLOEXEC), 0);
	posed_answers = pose(STATUS_VERSION, posed_pipe[0]);

	const pthread_t thread = start_thread(answer_with_nonsense, NULL);
	EQUAL(shell("$datstat -t 20 -i 0.01 -n 50 $pid"), 0);
	CHECK(printed("its answer makes no sense") && printed("^adapter .* at ") &&
	      !printed("\033"));
	EQUAL(shell("$datstat -t 20 -j -i 0.01 -n 50 $pid | jq -s length"), 0);
	CHECK(printed("^50$"));
	EQUAL(shell("for i in $(seq 20); do $datstat -t 20 -p $pid >/dev/null || exit; done"), 0);
	enough = true;
	EQUAL(write(posed_pipe[1], "", 1), 1);
	join_thread(thread);
}

static void *answer_with_a_flood(void *unused)
{
	const struct status_header header = { 2, (64 << 20) + 1, 0 };
	char byte;

	EQUAL(read(posed_pipe[0], &byte, 1), 1);
	EQUAL(pwrite(posed_answers, &header, sizeof(header), 0), sizeof(header));
	return unused;
}

CASE(answer_past_the_limit_is_refused)
{
	EQUAL(pipe2(posed_pipe, O_CLOEXEC), 0);
	posed_answers = pose(STATUS_VERSION, posed_pipe[0]);

	const pthread_t thread = start_thread(answer_with_a_flood, NULL);
	CHECK(SHOWS("its answer is longer than the limit of 64 MiB"));
	join_thread(thread);
}

/* TSan has a thread that never rests. */
#ifndef __SANITIZE_THREAD__
static long switches_of_other_threads(void)
{
	struct rusage all, own;

	CHECK(getrusage(RUSAGE_THREAD, &own) == 0 && getrusage(RUSAGE_SELF, &all) == 0);
	return all.ru_nvcsw - own.ru_nvcsw;
}

static bool rests(void)
{
	const long before = switches_of_other_threads();

	nap(SECOND + 5 * MOMENT);
	return switches_of_other_threads() == before;
}

CASE(timing_stops_when_posting_does)
{
	connect_pair();
	exchange(client, server, 0);
	post_sends(client, 1);
	EVENTUALLY(rests());
	CHECK(SHOWS("1 send waits for the peer to post a receive, for [1-9]"));
}
#endif
