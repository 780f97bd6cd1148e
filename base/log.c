#include <dapl/kit/log.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <dapl/kit/limit.h>
#include <dapl/kit/settings.h>

#define MESSAGE_MAX 900

static const char *const level_names[] = { "none", "error", "warn", "info", "debug" };
static enum log_level threshold = LOG_LEVEL_WARN;
static pthread_once_t threshold_once = PTHREAD_ONCE_INIT;

/* Stderr may be a pipe that nobody reads, or a file that has reached ulimit -f. */
static void write_without_signals(const char *line, size_t size)
{
	sigset_t signals;
	sigset_t before;
	sigset_t pending;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, &before);
	sigpending(&pending);
	if (syscall(SYS_write, STDERR_FILENO, line, size) < 0 &&
	    (errno == EPIPE || errno == EFBIG)) {
		const int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
		int cancel_state;

		sigdelset(&signals, raised == SIGPIPE ? SIGXFSZ : SIGPIPE);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		if (!sigismember(&pending, raised))
			sigtimedwait(&signals, NULL, &(struct timespec){ 0 });
		pthread_setcancelstate(cancel_state, NULL);
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* One write per line, so that the lines of several ranks do not mix. */
static void emit(enum log_level level, const char *message)
{
	char line[64 + 4 * MESSAGE_MAX];
	size_t used = (size_t)sprintf(line, "nudapl[%d] %s: ", (int)getpid(), level_names[level]);

	for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
		if (*c < ' ' || *c == 0x7f)
			used += (size_t)sprintf(line + used, "\\x%02x", *c);
		else
			line[used++] = (char)*c;
	}
	line[used++] = '\n';
	write_without_signals(line, used);
}

static void read_threshold(void)
{
	const char *name = setting_text(SETTING_LOG);
	const char *mask = setting_text(SETTING_DBG_TYPE);
	char *end;

	if (mask && strtoull(mask, &end, 0) == 0 && !*end)
		threshold = LOG_LEVEL_NONE;
	if (!name)
		return;
	for (enum log_level level = LOG_LEVEL_NONE; level <= LOG_LEVEL_DEBUG; level++) {
		if (strcasecmp(name, level_names[level]) == 0) {
			threshold = level;
			return;
		}
	}
	emit(LOG_LEVEL_WARN, "ignoring NUDAPL_LOG: expected none, error, warn, info or debug");
}

static bool ends_in_errno(const char *format)
{
	const char *last = strrchr(format, '%');

	return last && strcmp(last, "%m") == 0;
}

void log_vprint(enum log_level level, const char *format, va_list args)
{
	const int saved_errno = errno;
	char message[MESSAGE_MAX];

	pthread_once(&threshold_once, read_threshold);
	if (level > LOG_LEVEL_NONE && level <= threshold) {
		errno = saved_errno;
		vsnprintf(message, sizeof(message), format, args);

		const size_t used = strlen(message);
		if (ends_in_errno(format))
			limit_describe(saved_errno, message + used, sizeof(message) - used);
		emit(level, message);
	}
	errno = saved_errno;
}

void log_print(enum log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_vprint(level, format, args);
	va_end(args);
}

void log_announce(const char *message)
{
	char cut[MESSAGE_MAX];

	snprintf(cut, sizeof(cut), "%s", message);
	emit(LOG_LEVEL_INFO, cut);
}
