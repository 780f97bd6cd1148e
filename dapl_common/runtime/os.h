/* Helpers for the kernel's sleeping, waking and descriptors. None is a cancellation point. */
#ifndef DAPL_COMMON_OS_H
#define DAPL_COMMON_OS_H

#include <time.h>

#include <dapl/provider.h>

struct timespec timespec_of(uint64_t nanoseconds);
/* dapl_now() as it was up to a few milliseconds ago, for a fraction of its cost. */
uint64_t coarse_now(void);
void nap(uint64_t nanoseconds);

void futex_wait(const void *futex, uint32_t value);
/* The futex may be gone by now: whoever has its place then sees a wake-up without a cause. */
void futex_wake(const void *futex, int count);

void eventfd_signal(int fd);
void eventfd_clear(int fd);

/* 0 fires at once, and DAPL_NEVER never. */
void timerfd_set(int fd, uint64_t deadline);

/* Grows a table by descriptor, with zeros, until it has `fd`. NULL leaves it as it was. */
void *fd_table_cover(void *table, size_t *slots, size_t slot_size, int fd);

/* Asks the kernel to run the calling thread soon after each wake-up, for short turns. */
void schedule_promptly(void);

#endif
