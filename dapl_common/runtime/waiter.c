/* Blocking waits: poll for a moment if that has been paying off, then sleep. */
#include "dapl_common/runtime/waiter.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/probe.h"
#include "dapl_common/runtime/runtime.h"

#define POLLS_PER_CLOCK_READ 16
#define SPIN_MISSES_MAX 8
/* After this long a wait uses descriptors, since any peer can spoil a futex and lose a wake. */
#define WORD_TIME DAPL_MILLISECONDS(10)

static THREAD_LOCAL struct waiter *innermost;

void waiter_wake(struct waiter *waiter)
{
	if (!waiter->asleep || waiter->woken)
		return;
	waiter->woken = true;
	if (waiter->word) {
		__atomic_fetch_add(waiter->word, 1, __ATOMIC_RELAXED);
		syscall(SYS_futex, waiter->word, FUTEX_WAKE, INT_MAX);
	} else if (waiter->wakers) {
		eventfd_signal(waiter->wakers->leader_fd);
	} else {
		wake_soon(&waiter->woken);
	}
}

static void quit(struct waiter *waiter)
{
	if (!waiter->joined)
		return;
	waiter->joined = false;
	progress_quit(waiter->lane, waiter);
}

void waiter_depose(struct waiter *waiter)
{
	quit(waiter);
	waiter_wake(waiter);
}

void waiter_move(struct waiter *waiter, struct lane *to)
{
	quit(waiter);
	waiter->lane = to;
	waiter_wake(waiter);
}

void waiter_abort(struct waiter *waiter, DAT_RETURN status)
{
	waiter->ops->detach(waiter);
	waiter->aborted = true;
	waiter->status = status;
	waiter_depose(waiter);
}

static bool finished(const struct waiter *waiter)
{
	return waiter->aborted || waiter->ops->satisfied(waiter);
}

/* Gives other threads a chance at the lane. */
static void step_aside(const struct waiter *waiter)
{
	lock_release(DAT_SUCCESS);
	lane_acquire(&waiter->lane);
}

/*
 * Spinning helps only while the peer runs on another core. Each miss doubles the number of waits
 * that go straight to sleep, so on a crowded machine it costs almost nothing.
 */
static void spin(struct waiter *waiter, uint64_t end)
{
	struct progress *progress = &waiter->lane->progress;

	if (progress->spins_to_skip) {
		progress->spins_to_skip--;
		return;
	}
	do {
		for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
			step_aside(waiter);
			if (waiter->aborted)
				return;
			progress = &waiter->lane->progress;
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
	if (waiter->woken && waiter->wakers && !waiter->word)
		eventfd_clear(waiter->wakers->leader_fd);
	waiter->asleep = false;
	waiter->woken = false;
}

static void return_wakers(struct waiter *waiter)
{
	if (waiter->wakers)
		progress_return_wakers(waiter->runtime, waiter->wakers);
	waiter->wakers = NULL;
	waiter->word = NULL;
}

/* Leaves no trace of a waiter that is awake. */
static void finish(struct waiter *waiter)
{
	struct waiter **place = &innermost;

	quit(waiter);
	return_wakers(waiter);
	if (!waiter->aborted)
		waiter->ops->detach(waiter);
	while (*place && *place != waiter)
		place = &(*place)->outer;
	if (*place)
		*place = waiter->outer;
}

void waiter_end_if_interrupted(struct waiter *waiter, DAT_RETURN status)
{
	if (waiter->thread != this_thread)
		return;
	wake_up(waiter);
	if (!waiter->aborted)
		waiter_abort(waiter, status);
	finish(waiter);
	/* The signal may have come just before the system call, which must not sleep long now. */
	waiter->woken = true;
	waiter->fds[0].fd = INT_MAX;
}

static struct waiter *interrupted_on(const struct runtime *runtime, struct waiter *first)
{
	while (first && first->runtime != runtime)
		first = first->outer;
	return first;
}

void waiters_end_interrupted(const struct runtime *runtime, DAT_RETURN status)
{
	struct waiter *waiter = interrupted_on(runtime, innermost);

	if (!waiter)
		return;
	/* Only the adapter's holder aborts another thread's wait, and that lane may be gone. */
	if (!waiter->aborted)
		lane_hold(waiter->lane);
	waiter_end_if_interrupted(waiter, status);
}

#ifdef __x86_64__
/* musl before 1.2.4 calls this with a stack that is not aligned. */
__attribute__((force_align_arg_pointer))
#endif
static void
cancelled(void *argument)
{
	struct waiter *waiter = argument;

	lane_acquire(&waiter->lane);
	wake_up(waiter);
	finish(waiter);
	lock_release(DAT_SUCCESS);
}

/*
 * The one place where a thread can be cancelled. A futex has no cancellable wrapper, so this does
 * what those do: it allows cancellation for the length of the system call. Cancellation skips
 * this frame's exit, so it has no variable whose red zones ASan would leave on the stack.
 */
static NOINLINE void sleep_cancellably(struct waiter *waiter, uint32_t *word, nfds_t fd_count,
				       struct timespec *time, int cancel_state)
{
	pthread_setcancelstate(cancel_state, NULL);
	/* NOLINTNEXTLINE(cert-pos47-c) */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &waiter->cancel_type);
	if (word)
		syscall(SYS_futex, word, FUTEX_WAIT, waiter->word_was, time);
	else if (fd_count)
		syscall(SYS_ppoll, waiter->fds, fd_count, time, NULL, 0);
	else
		syscall(SYS_futex, &waiter->woken, FUTEX_WAIT_PRIVATE, 0, time);
	pthread_setcanceltype(waiter->cancel_type, NULL);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
}

/* The first is the one by which other threads wake it. Returns how many there are. */
static nfds_t list_descriptors(struct waiter *waiter)
{
	const struct wakers *wakers = waiter->wakers;
	nfds_t count = 0;

	if (!wakers || waiter->word)
		return 0;
	waiter->fds[count++] = (struct pollfd){ .fd = wakers->leader_fd, .events = POLLIN };
	for (size_t i = 0; i < waiter->runtime->transport_count; i++)
		waiter->fds[count++] =
			(struct pollfd){ .fd = wakers->abandoned ? -1
								 : wakers->sources[i].source.fd,
					 .events = POLLIN };
	return count;
}

/* A device's one descriptor may speak of any lane. This needs no lock, and returns with none. */
static void read_shared_descriptor(struct waiter *waiter)
{
	struct transport *device = waiter->runtime->transports;
	void (*signalled)(const struct dapl_signal *) = NULL;
	struct dapl_signal signal;

	/* Until then a signal handler can end the wait, and close the adapter. */
	thread_enter();
	if (waiter->wakers && device->ops.take_signal(&device->pub, &signal))
		signalled = device->ops.signalled;
	thread_leave();
	if (!signalled)
		return;
	/* So that what it reports for this thread does not signal it. */
	lane_acquire(&waiter->lane);
	wake_up(waiter);
	lock_release(DAT_SUCCESS);
	signal_deliver(signalled, &signal);
}

static void doze(struct waiter *waiter, uint64_t deadline, int cancel_state)
{
	struct runtime *runtime = waiter->runtime;
	const uint64_t now = deadline == DAPL_NEVER ? 0 : dapl_now();
	struct timespec time = timespec_of(deadline > now ? deadline - now : 0);
	const nfds_t fd_count = list_descriptors(waiter);
	const bool shared = waiter->wakers == &runtime->shared_wakers;
	uint32_t *word = waiter->word;

	waiter->asleep = true;
	lock_release(DAT_SUCCESS);
	PROBE(sleep, waiter->object);
	pthread_cleanup_push(cancelled, waiter);
	sleep_cancellably(waiter, word, fd_count, deadline == DAPL_NEVER ? NULL : &time,
			  cancel_state);
	pthread_cleanup_pop(0);
	PROBE(wake, waiter->object);
	if (shared && waiter->fds[1].revents)
		read_shared_descriptor(waiter);
	lane_acquire(&waiter->lane);
	wake_up(waiter);
	if (word && waiter->joined)
		runtime->transports->ops.woken(waiter->lane->views);
	for (nfds_t i = 1; i < fd_count && waiter->joined && !shared; i++) {
		if (waiter->fds[i].revents)
			runtime->transports[i - 1].ops.woken(&waiter->lane->views[i - 1]);
	}
}

static void join(struct waiter *waiter)
{
	return_wakers(waiter);
	waiter->joined = true;
	waiter->wakers = progress_join(waiter->lane, waiter);
}

static uint64_t arm_as_leader(struct waiter *waiter)
{
	const struct dapl_lane *views = waiter->lane->views;
	const uint64_t end = waiter->since + WORD_TIME;
	uint32_t *word = waiter->wakers->abandoned ? NULL : views->wake_word;

	for (size_t i = 1; i < waiter->runtime->transport_count; i++)
		word = views[i].silent ? word : NULL;
	waiter->word = word && dapl_now() < end ? word : NULL;
	if (!waiter->word)
		return progress_arm(waiter->lane);
	/* Before the arming, after which a peer can change it. */
	waiter->word_was = __atomic_load_n(waiter->word, __ATOMIC_ACQUIRE);

	const uint64_t again = progress_arm(waiter->lane);
	return MIN(again, end);
}

static void sleep_until(struct waiter *waiter, uint64_t deadline)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	waiter->ops->before_sleep(waiter);
	while (!finished(waiter) && (deadline == DAPL_NEVER || dapl_now() < deadline)) {
		if (waiter->needs_data && !waiter->joined)
			join(waiter);

		const uint64_t again = waiter->wakers ? arm_as_leader(waiter) : DAPL_NEVER;
		if (finished(waiter))
			break;
		if (again)
			doze(waiter, MIN(deadline, again), cancel_state);
		else
			step_aside(waiter);
	}
	pthread_setcancelstate(cancel_state, NULL);
}

static COLD void end_outer_wait(const struct waiter *waiter, struct waiter *outer)
{
	lock_release(DAT_SUCCESS);
	lane_acquire(&outer->lane);
	waiter_end_if_interrupted(outer, WAIT_INTERRUPTED);
	lock_release(DAT_SUCCESS);
	lane_acquire(&waiter->lane);
}

void waiter_block(struct waiter *waiter, DAT_TIMEOUT timeout)
{
	const uint64_t start = dapl_now();
	const uint64_t deadline =
		timeout == DAT_TIMEOUT_INFINITE ? DAPL_NEVER : start + DAPL_MICROSECONDS(timeout);
	const uint64_t spin_limit = waiter->may_spin ? waiter->lane->runtime->spin_limit : 0;

	waiter->runtime = waiter->lane->runtime;
	waiter->since = start;
	waiter->thread = this_thread;
	waiter->outer = innermost;
	innermost = waiter;

	struct waiter *outer = interrupted_on(waiter->runtime, waiter->outer);
	if (unlikely(outer))
		end_outer_wait(waiter, outer);
	if (spin_limit && !finished(waiter))
		spin(waiter, MIN(deadline, start + spin_limit));
	if (!finished(waiter))
		sleep_until(waiter, deadline);
	finish(waiter);
}
