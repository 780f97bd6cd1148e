/* Running datstat from a case, and matching what it and the log say. */
#ifndef TEST_COMMON_COMMAND_H
#define TEST_COMMON_COMMAND_H

#include "tools/datcheck/fixture.h"

/*
 * Runs a shell command, in which $datstat is the tool and $pid this process. Returns its status.
 * What it has printed is kept for `printed`, and shown if the case fails.
 */
int shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How many lines match an extended regular expression: of that output, or of the case's log. */
size_t printed(const char *format, ...) __attribute__((format(printf, 1, 2)));
size_t log_lines(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs datstat on this process, which has to succeed, and says whether a line matches. */
#define SHOWS(...) (look(), printed(__VA_ARGS__) > 0)
void look(void);

/* Sets NUDAPL_LOG. It comes before anything is opened. */
void log_at(const char *level);

/* Whether the side's connection has this transport. */
bool is_over(const struct side *side, const char *transport);

/* For a peer: tells the case its process id. */
void tell_process(void);

#endif
