#include <dapl/kit/log.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/limit.h>
#include <dapl/kit/settings.h>

#include "base/log_file.h"

#define MESSAGE_MAX 900
#define STAMP_MAX 128
#define LINE_SIZE (64 + STAMP_MAX + 4 * MESSAGE_MAX)

/* A limited message is logged this often in a period. */
#define LINES_PER_PERIOD 10
#define PERIOD_SECONDS 5

static const char *const level_names[] = { "none", "error", "warn", "info", "debug" };
static enum log_level threshold = LOG_LEVEL_WARN;
static pthread_once_t threshold_once = PTHREAD_ONCE_INIT;

/* The time in UTC and the host. */
struct stamp {
	struct utsname host;
	char text[STAMP_MAX];
};

static void stamp_now(struct stamp *stamp)
{
	struct timespec now;
	struct tm date;

	uname(&stamp->host);
	clock_gettime(CLOCK_REALTIME, &now);

	const size_t used = strftime(stamp->text, sizeof(stamp->text), "%Y-%m-%dT%H:%M:%S",
				     gmtime_r(&now.tv_sec, &date));
	snprintf(stamp->text + used, sizeof(stamp->text) - used, ".%06ldZ %s", now.tv_nsec / 1000,
		 stamp->host.nodename);
}

/* Returns the end of what it wrote. */
static char *add_message(char *to, enum log_level level, const char *message)
{
	to += sprintf(to, "nudapl[%d] %s: ", (int)getpid(), level_names[level]);
	for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
		if (*c < ' ' || *c == 0x7f)
			to += sprintf(to, "\\x%02x", *c);
		else
			*to++ = (char)*c;
	}
	return to;
}

/* The stamp comes last, because scripts know these lines by their beginning. */
static void emit_to_stderr(enum log_level level, const char *message)
{
	char line[LINE_SIZE];
	struct stamp stamp;
	char *end = add_message(line, level, message);

	stamp_now(&stamp);
	end += sprintf(end, " [%s]\n", stamp.text);
	log_write(STDERR_FILENO, line, (size_t)(end - line));
}

/* The stamp comes first, so that sorting merges a job's files. */
static NOINLINE bool emit_to_file(const char *pattern, enum log_level level, const char *message)
{
	char line[LINE_SIZE];
	struct stamp stamp;

	stamp_now(&stamp);

	char *end = add_message(line + sprintf(line, "%s ", stamp.text), level, message);
	*end++ = '\n';
	return log_append(pattern, stamp.host.nodename, line, (size_t)(end - line));
}

static void emit(enum log_level level, const char *message)
{
	static atomic_flag complained = ATOMIC_FLAG_INIT;
	const char *pattern = setting_text(SETTING_LOG_FILE);

	if (pattern && emit_to_file(pattern, level, message))
		return;
	if (pattern && !atomic_flag_test_and_set(&complained)) {
		char complaint[MESSAGE_MAX];

		snprintf(complaint, sizeof(complaint),
			 "cannot write to the file of NUDAPL_LOG_FILE=%.500s, so its lines come "
			 "here: %m",
			 pattern);
		emit_to_stderr(LOG_LEVEL_WARN, complaint);
	}
	emit_to_stderr(level, message);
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

bool log_wants(enum log_level level)
{
	const int saved_errno = errno;

	pthread_once(&threshold_once, read_threshold);
	errno = saved_errno;
	return level > LOG_LEVEL_NONE && level <= threshold;
}

void log_vprint(enum log_level level, const char *format, va_list args)
{
	const int saved_errno = errno;
	char message[MESSAGE_MAX];

	if (log_wants(level)) {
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

/* Returns how many have come in this period. One that begins is told of those left out before. */
static uint32_t count_in_period(struct log_limit *limit, uint32_t *left_out)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint32_t end = __atomic_load_n(&limit->period_end, __ATOMIC_RELAXED);
	if ((uint32_t)now.tv_sec >= end &&
	    __atomic_compare_exchange_n(&limit->period_end, &end,
					(uint32_t)now.tv_sec + PERIOD_SECONDS, false,
					__ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
		const uint32_t count = __atomic_exchange_n(&limit->count, 0, __ATOMIC_RELAXED);

		*left_out = count > LINES_PER_PERIOD ? count - LINES_PER_PERIOD : 0;
	}
	return __atomic_add_fetch(&limit->count, 1, __ATOMIC_RELAXED);
}

void log_print_limited(struct log_limit *limit, enum log_level level, const char *format, ...)
{
	uint32_t left_out = 0;
	const uint32_t count = log_wants(LOG_LEVEL_INFO) ? 0 : count_in_period(limit, &left_out);
	va_list args;

	if (left_out)
		log_print(level, "left out %" PRIu32 " messages like the next", left_out);
	if (count == LINES_PER_PERIOD + 1)
		log_print(level,
			  "leaving out more messages like the last for up to %d s; "
			  "NUDAPL_LOG=info shows all",
			  PERIOD_SECONDS);
	if (count > LINES_PER_PERIOD)
		return;
	va_start(args, format);
	log_vprint(level, format, args);
	va_end(args);
}

void log_announce(const char *message)
{
	char cut[MESSAGE_MAX];

	snprintf(cut, sizeof(cut), "%s", message);
	emit_to_stderr(LOG_LEVEL_INFO, cut);
}
