#include "base/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It may be a pipe that nobody reads, or a file that has reached ulimit -f. */
bool log_write(int fd, const char *line, size_t size)
{
	sigset_t signals;
	sigset_t before;
	sigset_t pending;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	sigpending(&pending);

	const long written = syscall(SYS_write, fd, line, size);
	const int error = written < 0 ? errno : ENOSPC;
	if (error == EPIPE || error == EFBIG) {
		const int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
		int cancel_state;

		sigdelset(&signals, raised == SIGPIPE ? SIGXFSZ : SIGPIPE);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		if (!sigismember(&pending, raised))
			sigtimedwait(&signals, NULL, &(struct timespec){ 0 });
		pthread_setcancelstate(cancel_state, NULL);
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = error;
	return written == (long)size;
}

/* Returns false if the name is too long. */
static bool name_file(const char *pattern, const char *host, char name[PATH_MAX])
{
	bool has_process = false;
	int used = 0;

	for (const char *c = pattern; *c && used < PATH_MAX; c++) {
		const size_t room = (size_t)(PATH_MAX - used);

		if (c[0] == '%' && c[1] == 'h') {
			used += snprintf(name + used, room, "%s", host);
			c++;
		} else if (c[0] == '%' && c[1] == 'p') {
			used += snprintf(name + used, room, "%d", (int)getpid());
			has_process = true;
			c++;
		} else {
			used += snprintf(name + used, room, "%c", *c);
		}
	}
	if (!has_process && used < PATH_MAX)
		used += snprintf(name + used, (size_t)(PATH_MAX - used), ".%s.%d", host,
				 (int)getpid());
	return used < PATH_MAX;
}

/*
 * The file is opened for each line. So the libraries, which each have this code, share no
 * descriptor, a forked child gets a file of its own, and one that is moved away is begun again.
 */
bool log_append(const char *pattern, const char *host, const char *line, size_t size)
{
	/* Its name can be guessed, so somebody may have put a link or a FIFO there. */
	const int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK |
			  O_NOCTTY | O_LARGEFILE;
	char name[PATH_MAX];

	errno = ENAMETOOLONG;
	if (!name_file(pattern, host, name))
		return false;

	const int fd = (int)syscall(SYS_openat, AT_FDCWD, name, flags, 0666);
	if (fd < 0)
		return false;

	const bool written = log_write(fd, line, size);
	const int error = errno;
	if (syscall(SYS_close, fd) != 0)
		return false;
	errno = error;
	return written;
}
