/* The kernel's means of sleeping and waking. None of these is a cancellation point. */
#ifndef DAPL_COMMON_OS_H
#define DAPL_COMMON_OS_H

#include <time.h>

#include <dapl/provider.h>

struct timespec timespec_of(uint64_t nanoseconds);
void nap(uint64_t nanoseconds);

/* `timeout` is in nanoseconds, or DAPL_NEVER. */
void futex_wait(const void *futex, uint32_t value, uint64_t timeout);
/* The futex may be gone by now: whoever has its place then sees a wake-up without a cause. */
void futex_wake(const void *futex, int count);

void eventfd_signal(int fd);
void eventfd_clear(int fd);

/* 0 fires at once, and DAPL_NEVER never. */
void timerfd_set(int fd, uint64_t deadline);

#endif
