/* What fan.c needs of a way to pass 8-byte messages between two processes. */
#ifndef BENCH_HOST_FAN_H
#define BENCH_HOST_FAN_H

#include <stdbool.h>
#include <stddef.h>

#define FAN_MAX 8192

/* Forks, and connects the two so many times. Returns whether this is the child. */
bool fan_open(const char *name, size_t connections);
void fan_send(size_t connection);
/* Polls until a message has come, and returns its connection. */
size_t fan_receive(void);

#endif
