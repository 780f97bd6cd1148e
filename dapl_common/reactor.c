#include "dapl_common/reactor.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "dapl_common/cno.h"
#include "dapl_common/evd.h"
#include "dapl_common/ia.h"
#include "dapl_common/schedule.h"
#include "dapl_common/timers.h"

#define BATCH 64
/* While descriptors queue up: timers that make more of them ready would never let that end. */
#define TIMERS_WHEN_BEHIND 8
#define SECOND UINT64_C(1000000000)

uint64_t dapl_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

struct timespec timespec_of(uint64_t nanoseconds)
{
	return (struct timespec){ .tv_sec = (time_t)MIN(nanoseconds / SECOND, INT32_MAX),
				  .tv_nsec = (long)(nanoseconds % SECOND) };
}

/* Also clears an alarm that has fired. */
static void set_alarm(const struct reactor *reactor, uint64_t deadline)
{
	struct itimerspec alarm = { 0 };

	if (deadline != DAPL_NEVER)
		alarm.it_value = timespec_of(MAX(deadline, 1));
	timerfd_settime(reactor->alarm_fd, TFD_TIMER_ABSTIME, &alarm, NULL);
}

void reactor_kick(struct reactor *reactor)
{
	if (reactor->alarm) {
		reactor->alarm = 0;
		set_alarm(reactor, 0);
	}
}

void reactor_kick_unlocked(const struct reactor *reactor)
{
	set_alarm(reactor, 0);
}

void dapl_timer_start(struct dapl_ia *pub, struct dapl_timer *timer, uint64_t deadline)
{
	struct reactor *reactor = &ia_of(pub)->reactor;

	dapl_timer_stop(pub, timer);
	timer->deadline = deadline;
	timers_insert(&reactor->timers, timer);
	if (deadline < reactor->alarm && !reactor->dispatching) {
		reactor->alarm = deadline;
		set_alarm(reactor, deadline);
		/* That may have undone the kick that came with mail. */
		if (ia_of(pub)->has_mail)
			reactor_kick(reactor);
	}
}

void dapl_timer_stop(struct dapl_ia *pub, struct dapl_timer *timer)
{
	if (timer->started)
		timers_remove(&ia_of(pub)->reactor.timers, timer);
}

static bool make_room(struct reactor *reactor, size_t fd)
{
	if (fd < reactor->watch_slots)
		return true;

	const size_t slots = 2 * fd + 16;
	struct dapl_watch **grown = heap_array(reactor->watches, slots, sizeof(void *));

	if (!grown)
		return false;
	memset(grown + reactor->watch_slots, 0, (slots - reactor->watch_slots) * sizeof(void *));
	reactor->watches = grown;
	reactor->watch_slots = slots;
	return true;
}

DAT_RETURN dapl_watch_start(struct dapl_ia *pub, struct dapl_watch *watch, uint32_t events)
{
	struct reactor *reactor = &ia_of(pub)->reactor;
	struct epoll_event event = { .events = events, .data.fd = watch->fd };
	const int op = watch->started ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (!make_room(reactor, (size_t)watch->fd) ||
	    epoll_ctl(reactor->epoll_fd, op, watch->fd, &event) != 0) {
		log_error("%s: cannot watch a descriptor: %m", pub->name);
		return DAPL_NO_RESOURCE;
	}
	reactor->watches[watch->fd] = watch;
	watch->started = true;
	return DAT_SUCCESS;
}

void dapl_watch_stop(struct dapl_ia *pub, struct dapl_watch *watch)
{
	struct reactor *reactor = &ia_of(pub)->reactor;

	if (!watch->started)
		return;
	epoll_ctl(reactor->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	reactor->watches[watch->fd] = NULL;
	watch->started = false;
}

/* The events were read before the lock was taken, so each watch is looked up afresh. */
static void serve_watches(struct ia *ia, const struct epoll_event *events, int count)
{
	struct reactor *reactor = &ia->reactor;

	for (int i = 0; i < count; i++) {
		const size_t fd = (size_t)events[i].data.fd;

		if (events[i].data.fd == reactor->alarm_fd) {
			reactor->alarm = 0;
		} else if (fd < reactor->watch_slots && reactor->watches[fd]) {
			reactor->watches[fd]->ready(reactor->watches[fd], events[i].events);
			ia_settle(ia);
		}
	}
}

/* Bounded, so that a timer which restarts itself cannot keep the lock. */
static void serve_timers(struct ia *ia, int limit)
{
	struct reactor *reactor = &ia->reactor;
	const uint64_t now = reactor->timers ? dapl_now() : 0;

	for (int i = 0; i < limit && reactor->timers && reactor->timers->deadline <= now; i++) {
		struct dapl_timer *timer = reactor->timers;

		timers_remove(&reactor->timers, timer);
		timer->expired(timer);
		ia_settle(ia);
	}
}

static void take_turn(struct ia *ia, const struct epoll_event *events, int count)
{
	struct reactor *reactor = &ia->reactor;

	reactor->dispatching = true;
	serve_watches(ia, events, count);
	serve_timers(ia, count == BATCH ? TIMERS_WHEN_BEHIND : BATCH);
	reactor->dispatching = false;

	const uint64_t next = reactor->timers ? reactor->timers->deadline : DAPL_NEVER;
	if (next < reactor->alarm || !reactor->alarm) {
		reactor->alarm = next;
		set_alarm(reactor, next);
	}
	/* Whatever is announced by a kick is looked at after the alarm has been set. */
	evd_collect_mail(ia);
	if (!list_empty(&ia->agents_due) && reactor->sleeper)
		futex_wake(reactor->sleeper);
	cno_call_agents(ia);
}

static void *run(void *argument)
{
	struct ia *ia = argument;
	struct epoll_event events[BATCH];

	pthread_setname_np(pthread_self(), "nudapl");
	/* With a device no data waits for this thread, and short slices slow its connects down. */
	if (!ia->ops.evd_watch)
		schedule_promptly();
	for (bool stopping = false; !stopping;) {
		const int count =
			epoll_wait(ia->reactor.epoll_fd, events, BATCH, progress_tick_ms(ia));
		const bool deserted = progress_deserted(ia);

		if (count <= 0 && !deserted)
			continue;
		lock_acquire(&ia->lock);
		if (deserted)
			progress_take_over(ia);
		if (!ia->reactor.stopping)
			take_turn(ia, events, count);
		stopping = ia->reactor.stopping;

		/* Woken any sooner, it would only wait for the lock. */
		uint32_t *sleeper = ia->reactor.sleeper;
		ia->reactor.sleeper = NULL;
		leave_fast(ia);
		if (sleeper)
			futex_wake(sleeper);
	}
	return NULL;
}

DAT_RETURN reactor_open(struct ia *ia)
{
	struct reactor *reactor = &ia->reactor;

	reactor->alarm = DAPL_NEVER;
	reactor->epoll_fd = dapl_fd_own(epoll_create1(EPOLL_CLOEXEC));
	reactor->alarm_fd = dapl_fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));

	struct epoll_event event = { .events = EPOLLIN, .data.fd = reactor->alarm_fd };
	if (reactor->epoll_fd >= 0 && reactor->alarm_fd >= 0 &&
	    epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, reactor->alarm_fd, &event) == 0)
		return DAT_SUCCESS;
	log_error("%s: cannot create the adapter's descriptors: %m", ia->pub.name);
	reactor_close(ia);
	return DAPL_NO_RESOURCE;
}

DAT_RETURN reactor_start(struct ia *ia)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const int error = pthread_create(&ia->reactor.thread, NULL, run, ia);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error) {
		errno = error;
		log_error(
			"%s: cannot start the adapter's thread, which counts against ulimit -u and "
			"a container's pids.max, and its stack against ulimit -v: %m",
			ia->pub.name);
		return DAPL_NO_RESOURCE;
	}
	ia->reactor.running = true;
	return DAT_SUCCESS;
}

void reactor_stop(struct ia *ia)
{
	if (!ia->reactor.running)
		return;
	ia->reactor.stopping = true;
	reactor_kick(&ia->reactor);
	lock_release(&ia->lock);
	pthread_join(ia->reactor.thread, NULL);
	lock_acquire(&ia->lock);
	ia->reactor.running = false;
}

void reactor_close(struct ia *ia)
{
	dapl_fd_close(&ia->reactor.epoll_fd);
	dapl_fd_close(&ia->reactor.alarm_fd);
	free(ia->reactor.watches);
}

bool reactor_is_this_thread(const struct reactor *reactor)
{
	return reactor->running && pthread_equal(reactor->thread, pthread_self());
}
