/* Where the lines of the log go. Neither call raises a signal or is a cancellation point. */
#ifndef BASE_LOG_FILE_H
#define BASE_LOG_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* One write for each line, so that the lines of several ranks do not mix. */
bool log_write(int fd, const char *line, size_t size);

/* Appends to this process's file, which NUDAPL_LOG_FILE's `pattern` names. Sets errno if not. */
bool log_append(const char *pattern, const char *host, const char *line, size_t size);

#endif
