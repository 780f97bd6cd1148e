/* The form of the log's lines, its files and its limit. */
#define GROUP "log"
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/common/command.h"

#define TIME "20[0-9]{2}-[01][0-9]-[0-3][0-9]T[0-9:]{8}\\.[0-9]{6}Z"
#define BREAKS 30

static char host[256];

/* The registry's copy of the log's code says this, and the common layer's speaks of connections. */
static void open_wrong_adapter(void)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	EQUAL(gethostname(host, sizeof(host)), 0);
	FAILS(dat_ia_open("wrong\n", 8, &evd, &ia), DAT_PROVIDER_NOT_FOUND);
}

CASE(line_begins_as_ever_and_ends_with_time_and_host)
{
	log_at("");
	EQUAL(setenv("TZ", "XYZ-5", 1), 0);
	open_wrong_adapter();
	EQUAL(log_lines("^nudapl\\[%d\\] error: no adapter is named \"wrong\\\\x0a\".* \\[" TIME
			" %s\\]$",
			(int)getpid(), host),
	      1);
	EQUAL(shell("age=$(($(date +%%s) - $(date +%%s -d $(grep -aoE '" TIME
		    "' /proc/$pid/fd/2 | head -n 1))));"
		    "test $age -ge 0 -a $age -lt 600"),
	      0);
}

static void enter_new_directory(char *name)
{
	CHECK(mkdtemp(name));
	EQUAL(chdir(name), 0);
}

CASE(each_process_has_one_file_for_all_libraries)
{
	char directory[] = "/tmp/nudapl-log-XXXXXX";
	int status;

	enter_new_directory(directory);
	log_at("info");
	EQUAL(setenv("NUDAPL_LOG_FILE", "job%s", 1), 0);
	open_wrong_adapter();

	const pid_t child = fork();
	if (child == 0) {
		open_wrong_adapter();
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	connect_pair();
	EQUAL(setenv("NUDAPL_LOG_FILE", "%p-on-%h.log", 1), 0);
	open_wrong_adapter();
	EQUAL(log_lines("nudapl\\["), 0);
	EQUAL(shell("grep '' *; rm -r %s", directory), 0);
	EQUAL(printed("^job%%s.%s.%d:" TIME
		      " %s nudapl\\[%d\\] (error: no adapter|info: .*: connected;)",
		      host, (int)getpid(), host, (int)getpid()),
	      2);
	EQUAL(printed("^job%%s.%s.%d:.* nudapl\\[%d\\] error", host, (int)child, (int)child), 1);
	EQUAL(printed("^%d-on-%s.log:.* error", (int)getpid(), host), 1);
}

CASE(file_that_cannot_be_written_loses_no_line)
{
	char directory[] = "/tmp/nudapl-log-XXXXXX";

	enter_new_directory(directory);
	log_at("");
	EQUAL(shell("ln -s victim link.$pid && mkfifo fifo.$pid"), 0);
	EQUAL(setenv("NUDAPL_LOG_FILE", "missing/log", 1), 0);
	open_wrong_adapter();
	EQUAL(setenv("NUDAPL_LOG_FILE", "link.%p", 1), 0);
	open_wrong_adapter();
	EQUAL(setenv("NUDAPL_LOG_FILE", "fifo.%p", 1), 0);
	open_wrong_adapter();
	EQUAL(shell("test ! -e victim; status=$?; rm -r %s; exit $status", directory), 0);
	EQUAL(log_lines("^nudapl.* warn: cannot write to the file of "
			"NUDAPL_LOG_FILE=missing/log.*No such file"),
	      1);
	EQUAL(log_lines("^nudapl.* error: no adapter is named"), 3);
}

/* Each break has a line at both ends. */
static void break_many(void)
{
	connect_pair();
	for (size_t i = 0; i < BREAKS; i++) {
		DAT_RMR_TRIPLET beyond = remote_slot(server, 0, SMALL);

		beyond.virtual_address += SLOTS * SLOT;
		write_is_refused(client, server, beyond);
		rejoin(client, server);
	}
}

/* A slow machine may take several periods, in each of which ten lines get through. */
CASE(breaks_are_limited_and_counted)
{
	log_at("");

	const uint64_t began = now();
	break_many();

	const size_t periods = (size_t)((now() - began) / (4 * SECOND)) + 1;
	CHECK(log_lines("a connection broke") >= 10 &&
	      log_lines("a connection broke") <= 10 * periods);
	CHECK(log_lines("warn: leaving out more messages like the last") || periods > 1);
	nap(5 * SECOND);
	write_is_refused(client, server, (DAT_RMR_TRIPLET){ .segment_length = SMALL });
	CHECK(log_lines("warn: left out %d messages like the next", 2 * BREAKS - 10) ||
	      periods > 1);
}

CASE(info_shows_every_break)
{
	log_at("info");
	break_many();
	EQUAL(log_lines("warn: .*a connection broke"), 2 * BREAKS);
}
