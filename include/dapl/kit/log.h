/* The log: one line per message. Whoever detects an error logs it, and nobody else. */
#ifndef DAPL_KIT_LOG_H
#define DAPL_KIT_LOG_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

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

/* Whether such a message would be written, and so is worth putting together. */
bool log_wants(enum log_level level);

/* For what many peers can cause at once: a few lines in some seconds, unless the level is info. */
struct log_limit {
	uint32_t period_end, count; /* not _Atomic, which C++ lacks */
};

void log_print_limited(struct log_limit *limit, enum log_level level, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Each place in the source has a limit of its own. */
#define log_limited(...)                                                                           \
	do {                                                                                       \
		static struct log_limit limit_;                                                    \
		log_print_limited(&limit_, __VA_ARGS__);                                           \
	} while (0)

/* For a provider: a fault at this end is an error, and the cause of the connection's end too. */
#define log_breaking(ep, cause)                                                                    \
	do {                                                                                       \
		log_limited(LOG_LEVEL_ERROR, "%s: breaking a connection: " cause, (ep)->ia->name); \
		dapl_connection_cause(ep, cause);                                                  \
	} while (0)

/* Writes a line to stderr at the level of information, whatever the settings say. */
void log_announce(const char *message);

#define log_error(...) log_print(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_print(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_print(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_print(LOG_LEVEL_DEBUG, __VA_ARGS__)

#endif
