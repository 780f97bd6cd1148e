/* The log: one line on stderr per message. Whoever detects an error logs it, and nobody else. */
#ifndef DAPL_KIT_LOG_H
#define DAPL_KIT_LOG_H

#include <stdarg.h>

enum log_level {
	LOG_LEVEL_NONE,
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARN,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/*
 * Keeps errno, escapes control characters, raises no signal and is no cancellation point. A format
 * that ends in %m is followed by the limit that causes such an error, if there is one.
 */
void log_vprint(enum log_level level, const char *format, va_list args)
	__attribute__((cold, format(printf, 2, 0)));
void log_print(enum log_level level, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Writes a line at the level of information, whichever level has been chosen. */
void log_announce(const char *message);

#define log_error(...) log_print(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_print(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_print(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_print(LOG_LEVEL_DEBUG, __VA_ARGS__)

#endif
