#include "dapl_common/runtime/reactor.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <dapl/kit/log.h>

#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/runtime.h"

#define BATCH 64
/* While descriptors queue up: timers that make more of them ready would never let that end. */
#define TIMERS_WHEN_BEHIND 8

static THREAD_LOCAL const struct reactor *served;
static THREAD_LOCAL const uint32_t *sleeper;

/* An event's data is a source's address, which is even, or else a descriptor. */
static uint64_t tag_of(int fd)
{
	return 2 * (uint64_t)fd + 1;
}

bool reactor_is_this_thread(const struct reactor *reactor)
{
	return served == reactor;
}

void wake_now(void)
{
	if (sleeper)
		futex_wake(sleeper, 1);
	sleeper = NULL;
}

void wake_soon(const uint32_t *futex)
{
	if (served && !sleeper)
		sleeper = futex;
	else
		futex_wake(futex, 1);
}

static struct reactor *reactor_of(const struct dapl_ia *ia)
{
	return &transport_of(ia)->runtime->reactor;
}

void dapl_timer_start(struct dapl_ia *ia, struct dapl_timer *timer, uint64_t deadline)
{
	struct reactor *reactor = reactor_of(ia);

	mutex_lock(&reactor->mutex);
	if (timer->started)
		timers_remove(&reactor->timers, timer);
	timer->deadline = deadline;
	timers_insert(&reactor->timers, timer);
	if (deadline < reactor->alarm && !reactor->awake) {
		reactor->alarm = deadline;
		timerfd_set(reactor->alarm_fd, deadline);
	}
	mutex_unlock(&reactor->mutex);
}

void dapl_timer_stop(struct dapl_ia *ia, struct dapl_timer *timer)
{
	struct reactor *reactor = reactor_of(ia);

	mutex_lock(&reactor->mutex);
	if (timer->started)
		timers_remove(&reactor->timers, timer);
	mutex_unlock(&reactor->mutex);
}

bool reactor_listen(const struct reactor *reactor, struct source *source, int change,
		    uint32_t events)
{
	struct epoll_event event = { .events = events, .data.u64 = (uintptr_t)source };

	return source->fd < 0 || epoll_ctl(reactor->epoll_fd, change, source->fd, &event) == 0;
}

DAT_RETURN dapl_watch_start(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events)
{
	struct reactor *reactor = reactor_of(ia);
	struct epoll_event event = { .events = events, .data.u64 = tag_of(watch->fd) };
	const int op = watch->started ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	void *table =
		fd_table_cover(reactor->watches, &reactor->watch_slots, sizeof(void *), watch->fd);

	if (table)
		reactor->watches = table;
	if (!table || epoll_ctl(reactor->epoll_fd, op, watch->fd, &event) != 0) {
		log_error("%s: cannot watch a descriptor: %m", ia->name);
		return DAPL_NO_RESOURCE;
	}
	reactor->watches[watch->fd] = watch;
	watch->started = true;
	return DAT_SUCCESS;
}

void dapl_watch_stop(struct dapl_ia *ia, struct dapl_watch *watch)
{
	struct reactor *reactor = reactor_of(ia);

	if (!watch->started)
		return;
	epoll_ctl(reactor->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	reactor->watches[watch->fd] = NULL;
	watch->started = false;
}

/* The events were read before the lock was taken, so each watch is looked up afresh. */
static void serve_watches(struct runtime *runtime, const struct epoll_event *events, int count)
{
	const struct reactor *reactor = &runtime->reactor;

	for (int i = 0; i < count; i++) {
		const uint64_t fd = events[i].data.u64 / 2;

		if (events[i].data.u64 % 2 && fd < reactor->watch_slots && reactor->watches[fd]) {
			reactor->watches[fd]->ready(reactor->watches[fd], events[i].events);
			runtime_settle(runtime);
		}
	}
}

static struct dapl_timer *take_expired(struct reactor *reactor, uint64_t now)
{
	mutex_lock(&reactor->mutex);
	struct dapl_timer *timer =
		reactor->timers && reactor->timers->deadline <= now ? reactor->timers : NULL;
	if (timer)
		timers_remove(&reactor->timers, timer);
	mutex_unlock(&reactor->mutex);
	return timer;
}

/* Bounded, so that a timer which restarts itself cannot keep the lock. */
static void serve_timers(struct runtime *runtime, int limit)
{
	const uint64_t now = dapl_now();

	for (struct dapl_timer *timer; limit-- && (timer = take_expired(&runtime->reactor, now));) {
		timer->expired(timer);
		runtime_settle(runtime);
	}
}

/* Serves the sources. Returns whether there is anything to do with the adapter's lock. */
static bool begin_turn(struct reactor *reactor, const struct epoll_event *events, int count)
{
	bool needs_lock = false;

	mutex_lock(&reactor->mutex);
	reactor->awake = true;
	for (int i = 0; i < count; i++) {
		needs_lock |= events[i].data.u64 % 2;
		if (events[i].data.u64 == tag_of(reactor->alarm_fd))
			reactor->alarm = 0;
	}
	mutex_unlock(&reactor->mutex);
	for (int i = 0; i < count; i++) {
		struct source *source = (struct source *)(uintptr_t)events[i].data.u64;

		if (events[i].data.u64 % 2 == 0) {
			source->ready(source);
			wake_now();
		}
	}
	mutex_lock(&reactor->mutex);
	needs_lock |= reactor->timers && reactor->timers->deadline <= dapl_now();
	mutex_unlock(&reactor->mutex);
	return needs_lock;
}

static void end_turn(struct reactor *reactor)
{
	mutex_lock(&reactor->mutex);
	const uint64_t next = reactor->timers ? reactor->timers->deadline : DAPL_NEVER;
	if (next < reactor->alarm || !reactor->alarm) {
		reactor->alarm = next;
		timerfd_set(reactor->alarm_fd, next);
	}
	reactor->awake = false;
	mutex_unlock(&reactor->mutex);
}

static void *run(void *argument)
{
	struct runtime *runtime = argument;
	struct reactor *reactor = &runtime->reactor;
	struct epoll_event events[BATCH];

	served = reactor;
	lock_shun_ownership();
	pthread_setname_np(pthread_self(), "nudapl");
	/* With a device no data waits for this thread, and short slices slow its connects down. */
	if (!traits_of(runtime)->queues_completions)
		schedule_promptly();
	for (bool stopping = false; !stopping; end_turn(reactor)) {
		const int count = epoll_wait(reactor->epoll_fd, events, BATCH, -1);

		if (!begin_turn(reactor, events, count))
			continue;
		runtime_relock(runtime);
		stopping = reactor->stopping;
		if (!stopping) {
			runtime_settle(runtime);
			serve_watches(runtime, events, count);
			serve_timers(runtime, count == BATCH ? TIMERS_WHEN_BEHIND : BATCH);
		}
		runtime_unlock(runtime);
	}
	return NULL;
}

DAT_RETURN reactor_open(struct runtime *runtime)
{
	struct reactor *reactor = &runtime->reactor;

	reactor->alarm = DAPL_NEVER;
	reactor->epoll_fd = dapl_fd_own(epoll_create1(EPOLL_CLOEXEC));
	reactor->alarm_fd = dapl_fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));

	struct epoll_event event = { .events = EPOLLIN, .data.u64 = tag_of(reactor->alarm_fd) };
	if (reactor->epoll_fd >= 0 && reactor->alarm_fd >= 0 &&
	    epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, reactor->alarm_fd, &event) == 0)
		return DAT_SUCCESS;
	log_error("%s: cannot create the adapter's descriptors: %m", runtime->name);
	reactor_close(runtime);
	return DAPL_NO_RESOURCE;
}

DAT_RETURN reactor_start(struct runtime *runtime)
{
	return thread_start(&runtime->reactor.thread, run, runtime) ? DAT_SUCCESS
								    : no_thread(runtime->name);
}

void reactor_stop(struct runtime *runtime)
{
	runtime->reactor.stopping = true;
	dapl_timer_start(&runtime->transports->pub, &runtime->task_timer, 0);
	runtime_unlock(runtime);
	pthread_join(runtime->reactor.thread, NULL);
	runtime_relock(runtime);
}

void reactor_close(struct runtime *runtime)
{
	dapl_fd_close(&runtime->reactor.epoll_fd);
	dapl_fd_close(&runtime->reactor.alarm_fd);
	free(runtime->reactor.watches);
}
