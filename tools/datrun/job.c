/* Runs the command, passes signals on to it, and takes the ranks' marks out of its stderr. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mark.h"
#include "tools/datrun/datrun.h"

/* The start of a line is held this long for its end, in milliseconds. A prompt has none. */
#define LINE_WAIT 50

struct relay {
	int fd;
	bool marked;
	size_t used;
	char bytes[64 * 1024];
};

/* Where stderr takes no more, the job goes on without it. */
static void emit(const char *bytes, size_t size)
{
	while (size) {
		const ssize_t written = write(STDERR_FILENO, bytes, size);

		if (written < 0 && errno != EAGAIN)
			return;
		if (written < 0) {
			poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
			continue;
		}
		bytes += written;
		size -= (size_t)written;
	}
}

/* A line that has more than the mark, such as a launcher's label or a rank's text, is kept. */
static bool is_only_a_mark(struct relay *relay, const char *line, size_t size)
{
	static const char start[] = "nudapl[";

	if (!memmem(line, size, MARK_MESSAGE, strlen(MARK_MESSAGE)))
		return false;
	relay->marked = true;
	return memcmp(line, start, strlen(start)) == 0;
}

static void flush(struct relay *relay, bool whole_lines_only)
{
	const char *const end = relay->bytes + relay->used;
	const char *unwritten = relay->bytes;
	const char *line = relay->bytes;

	for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
	     line = newline + 1) {
		if (is_only_a_mark(relay, line, (size_t)(newline - line))) {
			emit(unwritten, (size_t)(line - unwritten));
			unwritten = newline + 1;
		}
	}
	if (!whole_lines_only || (size_t)(end - line) == sizeof(relay->bytes))
		line = end;
	emit(unwritten, (size_t)(line - unwritten));
	relay->used = (size_t)(end - line);
	memmove(relay->bytes, line, relay->used);
}

/* Returns how many bytes came. */
static size_t take(struct relay *relay)
{
	const ssize_t got =
		read(relay->fd, relay->bytes + relay->used, sizeof(relay->bytes) - relay->used);

	if (got <= 0) {
		close(relay->fd);
		relay->fd = -1;
		return 0;
	}
	relay->used += (size_t)got;
	flush(relay, true);
	return (size_t)got;
}

/* Not to the end of the pipe, which a daemon that the job has left behind may hold open. */
static void take_the_rest(struct relay *relay)
{
	int left = 0;

	if (relay->fd >= 0)
		ioctl(relay->fd, FIONREAD, &left);
	while (left > 0 && relay->fd >= 0)
		left -= (int)take(relay);
	flush(relay, false);
}

static _Noreturn void become(char *const command[], int stderr_fd, const sigset_t *mask)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigprocmask(SIG_SETMASK, mask, NULL);
	dup2(stderr_fd, STDERR_FILENO);
	execvp(command[0], command);

	const int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	warn("cannot run %s", command[0]);
	_exit(status);
}

/* Returns whether the job has ended. */
static bool serve_signal(int fd, pid_t job, int *status)
{
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal) || signal.ssi_signo == SIGPIPE)
		return false;
	if (signal.ssi_signo == SIGCHLD)
		return waitpid(job, status, WNOHANG) == job;
	/*
	 * The terminal's has reached the job too, and mpirun takes a second one badly. Only a
	 * hang-up goes to a session's leader alone.
	 */
	if (signal.ssi_code != SI_KERNEL || (signal.ssi_signo == SIGHUP && getsid(0) == getpid()))
		kill(job, (int)signal.ssi_signo);
	return false;
}

struct outcome run_job(char *const command[])
{
	static const int taken[] = { SIGCHLD, SIGHUP,  SIGINT,	SIGQUIT,
				     SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE };
	static struct relay relay;
	sigset_t signals;
	sigset_t before;
	int ends[2];
	int status;

	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(taken) / sizeof(*taken); i++)
		sigaddset(&signals, taken[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &before);

	const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	const pid_t job = signal_fd >= 0 && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (job < 0)
		err(EXIT_OWN_FAILURE, "cannot start the job");
	if (job == 0)
		become(command, ends[1], &before);
	close(ends[1]);
	relay.fd = ends[0];
	for (bool ended = false; !ended;) {
		struct pollfd fds[] = { { .fd = relay.fd, .events = POLLIN },
					{ .fd = signal_fd, .events = POLLIN } };

		if (poll(fds, 2, relay.used ? LINE_WAIT : -1) == 0)
			flush(&relay, false);
		if (fds[0].revents)
			take(&relay);
		ended = fds[1].revents && serve_signal(signal_fd, job, &status);
	}
	take_the_rest(&relay);
	return (struct outcome){ status, relay.marked };
}
