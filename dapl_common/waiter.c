/* Blocking waits: poll for a moment if that has been paying off, then sleep. */
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl_common/ia.h"

#define POLLS_PER_CLOCK_READ 16
#define SPIN_MISSES_MAX 8

/* A wait this short counts as polling, with this weight. */
#define BRIEF_WAIT DAPL_MICROSECONDS(500)
#define BRIEF_WAIT_CREDIT 4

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

void futex_wake(uint32_t *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, 1);
}

void waiter_wake(struct waiter *waiter)
{
	if (waiter->sleep == WAITER_AWAKE || waiter->woken)
		return;
	waiter->woken = true;

	struct reactor *reactor = &waiter->ia->reactor;
	if (waiter->sleep == WAITER_LEADING)
		eventfd_signal(waiter->ia->progress.leader_fd);
	else if (reactor->dispatching && !reactor->sleeper)
		reactor->sleeper = &waiter->woken;
	else
		futex_wake(&waiter->woken);
}

void waiter_abort(struct waiter *waiter, DAT_RETURN status)
{
	waiter->ops->detach(waiter);
	waiter->aborted = true;
	waiter->status = status;
	waiter_wake(waiter);
}

static bool finished(const struct waiter *waiter)
{
	return waiter->aborted || waiter->ops->satisfied(waiter);
}

static void step_out(struct waiter *waiter)
{
	waiter->ia->visitors++;
	leave_fast(waiter->ia);
}

/* The lock outlives its adapter. */
static void step_in(struct waiter *waiter)
{
	lock_acquire(&waiter->ia->lock);
	if (!waiter->interrupted)
		waiter->ia->visitors--;
}

/*
 * Spinning helps only while the peer runs on another core. Each miss doubles the number of waits
 * that go straight to sleep, so on a crowded machine it costs almost nothing.
 */
static void spin(struct waiter *waiter, uint64_t start, uint64_t deadline)
{
	struct ia *ia = waiter->ia;
	struct progress *progress = &ia->progress;
	const uint64_t end = MIN(deadline, start + progress->spin_limit);

	if (progress->spins_to_skip) {
		progress->spins_to_skip--;
		return;
	}
	do {
		for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
			step_out(waiter);
			step_in(waiter);
			if (waiter->aborted)
				return;
			waiter->ops->poll(waiter);
			if (finished(waiter)) {
				progress->spin_misses = 0;
				return;
			}
		}
	} while (dapl_now() < end);
	progress->spin_misses = MIN(progress->spin_misses + 1, SPIN_MISSES_MAX);
	progress->spins_to_skip = (1U << progress->spin_misses) / 2 - 1;
}

static void wake_up(struct waiter *waiter)
{
	if (waiter->woken && waiter->sleep == WAITER_LEADING)
		eventfd_clear(waiter->ia->progress.leader_fd);
	waiter->sleep = WAITER_AWAKE;
	waiter->woken = false;
}

static void stand_down(struct waiter *waiter)
{
	struct ia *ia = waiter->ia;

	if (waiter->role == WAITER_LEADING)
		progress_lead(ia, NULL);
	else if (waiter->role == WAITER_FOLLOWING && waiter->needs_data)
		progress_follow(ia, false);
	waiter->role = WAITER_AWAKE;
}

void waiters_end_interrupted(struct ia *ia, DAT_RETURN status)
{
	list_for_each (node, &ia->progress.waiters) {
		struct waiter *waiter = container_of(node, struct waiter, blocked_node);

		if (!pthread_equal(waiter->thread, pthread_self()))
			continue;
		wake_up(waiter);
		if (!waiter->aborted)
			waiter_abort(waiter, status);
		stand_down(waiter);
		list_remove(node);
		ia->visitors--;
		waiter->interrupted = true;
		/* The signal may have come just before the system call, which must not sleep now.
		 */
		waiter->woken = true;
		waiter->fds[1].fd = INT_MAX;
	}
}

#ifdef __x86_64__
/* musl before 1.2.4 calls this with a stack that is not aligned. */
__attribute__((force_align_arg_pointer))
#endif
static void
cancelled(void *argument)
{
	struct waiter *waiter = argument;

	step_in(waiter);
	wake_up(waiter);
	if (!waiter->aborted)
		waiter->ops->detach(waiter);
	stand_down(waiter);
	list_remove(&waiter->blocked_node);
	leave_fast(waiter->ia);
}

/*
 * The one place where a thread can be cancelled. A futex has no cancellable wrapper, so this does
 * what those do: it allows cancellation for the length of the system call. Cancellation skips
 * this frame's exit, so it has no variable whose red zones ASan would leave on the stack.
 */
static NOINLINE void sleep_cancellably(struct waiter *waiter, struct timespec *time,
				       int cancel_state)
{
	pthread_setcancelstate(cancel_state, NULL);
	/* NOLINTNEXTLINE(cert-pos47-c) */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &waiter->cancel_type);
	if (waiter->role == WAITER_LEADING)
		syscall(SYS_ppoll, waiter->fds, ARRAY_SIZE(waiter->fds), time, NULL, 0);
	else
		syscall(SYS_futex, &waiter->woken, FUTEX_WAIT_PRIVATE, 0, time);
	pthread_setcanceltype(waiter->cancel_type, NULL);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
}

static struct timespec time_until(uint64_t deadline)
{
	const uint64_t now = dapl_now();

	return timespec_of(deadline > now ? deadline - now : 0);
}

/* Returns whether wake_fd is readable. */
static bool doze(struct waiter *waiter, uint64_t deadline, int cancel_state)
{
	const struct ia *ia = waiter->ia;
	struct timespec time = time_until(deadline);

	waiter->fds[0] = (struct pollfd){ .fd = ia->pub.wake_fd, .events = POLLIN };
	waiter->fds[1] = (struct pollfd){ .fd = ia->progress.leader_fd, .events = POLLIN };
	waiter->sleep = waiter->role;
	step_out(waiter);
	pthread_cleanup_push(cancelled, waiter);
	sleep_cancellably(waiter, deadline == DAPL_NEVER ? NULL : &time, cancel_state);
	pthread_cleanup_pop(0);
	step_in(waiter);
	wake_up(waiter);
	return waiter->fds[0].revents && !waiter->interrupted;
}

static void sleep_until(struct waiter *waiter, uint64_t deadline)
{
	struct ia *ia = waiter->ia;
	const bool leading = waiter->needs_data && !ia->progress.leader && ia->pub.wake_fd >= 0;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	waiter->role = leading ? WAITER_LEADING : WAITER_FOLLOWING;
	if (leading)
		progress_lead(ia, waiter);
	else if (waiter->needs_data)
		progress_follow(ia, true);
	waiter->ops->before_sleep(waiter);
	while (!finished(waiter) && (deadline == DAPL_NEVER || dapl_now() < deadline)) {
		const uint64_t again = leading ? progress_arm(ia) : DAPL_NEVER;

		ia_settle(ia);
		if (finished(waiter))
			break;
		if (!again) {
			step_out(waiter);
			step_in(waiter);
		} else if (doze(waiter, MIN(deadline, again), cancel_state)) {
			ia->ops.woken(&ia->pub);
			ia_settle(ia);
		}
	}
	stand_down(waiter);
	pthread_setcancelstate(cancel_state, NULL);
}

void waiter_block(struct waiter *waiter, DAT_TIMEOUT timeout)
{
	struct ia *ia = waiter->ia;
	const uint64_t start = dapl_now();
	const uint64_t deadline =
		timeout == DAT_TIMEOUT_INFINITE ? DAPL_NEVER : start + DAPL_MICROSECONDS(timeout);

	waiters_end_interrupted(ia, WAIT_INTERRUPTED);
	waiter->thread = pthread_self();
	list_append(&ia->progress.waiters, &waiter->blocked_node);
	if (waiter->may_spin && ia->progress.spin_limit)
		spin(waiter, start, deadline);
	if (!finished(waiter))
		sleep_until(waiter, deadline);
	list_remove(&waiter->blocked_node);
	if (waiter->aborted)
		return;
	waiter->ops->detach(waiter);
	if (waiter->needs_data && ia->progress.earning && dapl_now() - start < BRIEF_WAIT)
		progress_earn(ia, BRIEF_WAIT_CREDIT);
}
