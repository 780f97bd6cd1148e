#include "dapl_common/runtime/os.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)

static inline uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t dapl_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t coarse_now(void)
{
	return read_clock(CLOCK_MONOTONIC_COARSE);
}

struct timespec timespec_of(uint64_t nanoseconds)
{
	return (struct timespec){ .tv_sec = (time_t)MIN(nanoseconds / SECOND, INT32_MAX),
				  .tv_nsec = (long)(nanoseconds % SECOND) };
}

void nap(uint64_t nanoseconds)
{
	struct timespec left = timespec_of(nanoseconds);

	while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &left, &left) != 0 &&
	       errno == EINTR)
		continue;
}

void futex_wait(const void *futex, uint32_t value)
{
	syscall(SYS_futex, futex, FUTEX_WAIT_PRIVATE, value, NULL);
}

void futex_wake(const void *futex, int count)
{
	syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, count);
}

void eventfd_signal(int fd)
{
	const uint64_t one = 1;

	syscall(SYS_write, fd, &one, sizeof(one));
}

void eventfd_clear(int fd)
{
	uint64_t count;

	syscall(SYS_read, fd, &count, sizeof(count));
}

void timerfd_set(int fd, uint64_t deadline)
{
	struct itimerspec alarm = { 0 };

	if (deadline != DAPL_NEVER)
		alarm.it_value = timespec_of(MAX(deadline, 1));
	timerfd_settime(fd, TFD_TIMER_ABSTIME, &alarm, NULL);
}
