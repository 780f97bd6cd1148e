/* The process of a case: starting it, its deadline, what it printed, and how it ended. */
#include "tools/datcheck/isolate.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compat.h"
#include "tools/datcheck/fixture.h"

#define MAX_CAPTURE (64 * 1024)

static int new_capture(void)
{
	const int fd = memfd_create("datcheck", MFD_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
		err(2, "cannot create a file for a case's output");
	return fd;
}

/* The end is what explains a failure, so that is what is kept of a long output. */
static char *take_capture(int fd)
{
	const off_t end = lseek(fd, 0, SEEK_END);
	const off_t size = MIN(end, MAX_CAPTURE);
	char *text = end < 0 ? NULL : calloc(1, (size_t)size + 1);

	if (!text || pread(fd, text, (size_t)size, end - size) < 0)
		err(2, "cannot read a case's output");
	close(fd);
	return text;
}

static _Noreturn void become_case(void (*body)(void), int report, int output)
{
	sigset_t none;

	sigemptyset(&none);
	if (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 || setpgid(0, 0) ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) || sigprocmask(SIG_SETMASK, &none, NULL))
		err(2, "cannot set a case up");
	check_run(body, tear_down, report);
	/* Not _exit: a leak checker and the provider's destructors are part of the case. */
	exit(0);
}

/* The signal that ended the wait. The case is not reaped, so its group's id stays its own. */
static int await_case(pid_t pid, const sigset_t *signals)
{
	for (;;) {
		const int signal = sigwaitinfo(signals, NULL);
		siginfo_t info = { 0 };

		if (signal > 0 && signal != SIGCHLD)
			return signal;
		if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid)
			return SIGCHLD;
	}
}

static int end_group(pid_t pid)
{
	int status = 0;

	kill(-pid, SIGKILL);
	waitpid(pid, &status, 0);
	while (waitpid(-pid, NULL, 0) > 0)
		continue;
	return status;
}

static void report_ending(int report, int status, int signal, unsigned int timeout_seconds)
{
	if (lseek(report, 0, SEEK_END) > 0)
		return;
	if (signal == SIGALRM)
		dprintf(report, "still running after %u s\n", timeout_seconds);
	else if (WIFSIGNALED(status))
		dprintf(report, "ended by a signal: %s\n", strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status))
		dprintf(report, "exited with status %d\n", WEXITSTATUS(status));
	else if (signal != SIGCHLD)
		dprintf(report, "interrupted: %s\n", strsignal(signal));
}

struct outcome run_isolated(void (*body)(void), unsigned int timeout_seconds)
{
	static const int awaited[] = { SIGCHLD, SIGALRM, SIGINT, SIGTERM, SIGHUP };
	const int report = new_capture(), output = new_capture();
	const uint64_t start = now();
	sigset_t signals, before;

	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT(awaited); i++)
		sigaddset(&signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	/* The children of a killed peer become ours to reap. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	fflush(NULL);

	const pid_t pid = fork();

	if (pid < 0)
		err(2, "cannot start a case");
	if (pid == 0)
		become_case(body, report, output);
	setpgid(pid, pid);
	alarm(timeout_seconds);

	const int signal = await_case(pid, &signals);

	alarm(0);
	report_ending(report, end_group(pid), signal, timeout_seconds);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (signal != SIGCHLD && signal != SIGALRM)
		raise(signal);
	return (struct outcome){
		.failures = take_capture(report),
		.output = take_capture(output),
		.seconds = (double)(now() - start) / SECOND,
	};
}
