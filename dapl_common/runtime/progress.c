#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include <dapl/kit/log.h>

#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/runtime.h"
#include "dapl_common/runtime/waiter.h"

/*
 * A push costs 3 to 20 us in a virtual machine, so all pollers of a host do it at the same moments,
 * and hold each other up only once. When the timer fires the poller is asked to answer at its next
 * poll, within ANSWER_TIME. So work waits 160 to 760 us for a poller that has left.
 */
#define PUSH_INTERVAL DAPL_MICROSECONDS(600)
#define PUSH_SLACK DAPL_MICROSECONDS(80)
#define ANSWER_TIME DAPL_MICROSECONDS(80)
/* What it has when a peer is known to be waiting. */
#define QUICK_ANSWER_TIME DAPL_MICROSECONDS(2)

/* Listing many sockets again takes a while, so a lane is first polled for this long. */
#define PUSHES_TO_UNLIST 32

/* A poller reads the clock about this often. */
#define LOOK_INTERVAL DAPL_MICROSECONDS(32)
#define POLLS_PER_LOOK_MAX 1024U

#define THRESHOLD_MIN 16U
#define THRESHOLD_MAX (1U << 18)
#define THRESHOLD_GROWTH 8
#define THRESHOLD_DECAY 16 /* it loses one part in so many at each push */
/* A consumer that polls this soon after the adapter's thread found work was waiting for that. */
#define REACTION_TIME DAPL_MICROSECONDS(300)

uint64_t progress_arm(struct lane *lane)
{
	const struct progress *progress = &lane->progress;
	const bool eager = progress->leader || progress->followers || progress->subscribers;
	uint64_t again = DAPL_NEVER;

	lane->views->sleeps_on_word = progress->leader && progress->leader->word;
	for_each_transport (transport, lane->runtime) {
		const uint64_t due = transport->ops.arm(&lane->views[transport->index], eager);

		again = MIN(again, due);
	}
	return again;
}

static bool is_unattended(const struct progress *progress)
{
	return !load_relaxed(&progress->polled) && !progress->leader;
}

/* The thread has to serve the lane, but epoll has refused to take its descriptors back. */
static bool is_unheard(const struct progress *progress)
{
	return is_unattended(progress) && progress->wakers->unlisted;
}

static void arm_if_unattended(struct lane *lane)
{
	uint64_t again = is_unattended(&lane->progress) ? progress_arm(lane) : DAPL_NEVER;

	if (is_unheard(&lane->progress))
		again = MIN(again, dapl_now() + PUSH_INTERVAL);
	if (again != DAPL_NEVER)
		timerfd_set(lane->progress.timer.fd, again);
}

void dapl_lane_rearm(struct dapl_lane *view)
{
	const struct lane *lane = lane_of(view);

	if (lane->progress.leader)
		waiter_wake(lane->progress.leader);
	else if (is_unattended(&lane->progress) && lane->progress.timer.fd >= 0)
		timerfd_set(lane->progress.timer.fd, 0);
}

/* epoll is told of each packet on a descriptor that it has, even if it is to ignore that. */
static void unlist_sockets(struct lane *lane)
{
	struct wakers *wakers = &lane->progress.own_wakers;

	for_each_transport (transport, lane->runtime) {
		if (!(transport->ops.flags & DAPL_TRANSPORT_POLLS_SLOWLY) || wakers->abandoned)
			continue;
		reactor_listen(&lane->runtime->reactor, &wakers->sources[transport->index].source,
			       EPOLL_CTL_DEL, 0);
		wakers->unlisted |= 1U << transport->index;
	}
}

static void list_again(struct runtime *runtime, struct wakers *wakers)
{
	for (size_t i = 0; i < runtime->transport_count; i++) {
		if (!(wakers->unlisted & 1U << i))
			continue;
		if (wakers->abandoned ||
		    reactor_listen(&runtime->reactor, &wakers->sources[i].source, EPOLL_CTL_ADD,
				   EPOLLIN))
			wakers->unlisted &= ~(1U << i);
		else
			log_limited(LOG_LEVEL_WARN, "%s: cannot watch a descriptor: %m",
				    runtime->name);
	}
}

static void set_listening(struct runtime *runtime, struct wakers *wakers, bool listening)
{
	if (listening && wakers->unlisted)
		list_again(runtime, wakers);
	if (listening == wakers->listening)
		return;
	wakers->listening = listening;
	for (size_t i = 0; i < runtime->transport_count; i++)
		reactor_listen(&runtime->reactor, &wakers->sources[i].source, EPOLL_CTL_MOD,
			       listening ? EPOLLIN : 0);
}

void progress_update(struct lane *lane)
{
	struct progress *progress = &lane->progress;

	if (progress->wakers != &progress->own_wakers)
		return;
	set_listening(lane->runtime, progress->wakers, is_unattended(progress));
	for_each_transport (transport, lane->runtime)
		transport->ops.set_polled(&lane->views[transport->index],
					  load_relaxed(&progress->polled) && !progress->leader);
	arm_if_unattended(lane);
}

void progress_subscribe(struct lane *lane, int change)
{
	lane->progress.subscribers += (unsigned int)change;
	progress_update(lane);
}

static void end_polling(struct progress *progress)
{
	store_relaxed(&progress->polled, false);
	progress->pushes = 0;
	store_relaxed(&progress->countdown, progress->found_work_at ? 1 : progress->threshold);
}

struct wakers *progress_join(struct lane *lane, struct waiter *waiter)
{
	struct progress *progress = &lane->progress;
	struct wakers *wakers = progress->wakers;
	const bool polled_by_other =
		load_relaxed(&progress->polled) && progress->poller != this_thread;
	const bool leads = !polled_by_other && !atomic_exchange(&wakers->slept_on, true);

	if (leads)
		progress->leader = waiter;
	else
		progress->followers++;
	/* A poller that sleeps alone is expected back, which saves waking and telling anybody. */
	if (load_relaxed(&progress->polled) && !polled_by_other && progress->followers)
		end_polling(progress);
	if (leads && wakers != &progress->own_wakers)
		set_listening(lane->runtime, wakers, false);
	progress_update(lane);
	return leads ? wakers : NULL;
}

void progress_quit(struct lane *lane, const struct waiter *waiter)
{
	if (lane->progress.leader == waiter)
		lane->progress.leader = NULL;
	else
		lane->progress.followers--;
	progress_update(lane);
}

void progress_return_wakers(struct runtime *runtime, struct wakers *wakers)
{
	if (wakers == &runtime->shared_wakers)
		set_listening(runtime, wakers, true);
	wakers->slept_on = false;
}

static void push_timer(struct progress *progress, uint64_t now)
{
	progress->push_at = roundup(now + 1, PUSH_INTERVAL);
	progress->threshold =
		MAX(progress->threshold - progress->threshold / THRESHOLD_DECAY, THRESHOLD_MIN);
	timerfd_set(progress->timer.fd, progress->push_at + PUSH_SLACK);
}

static void adjust_threshold(struct progress *progress, uint64_t now)
{
	progress->threshold = now - progress->found_work_at < REACTION_TIME
				      ? MIN(progress->threshold * THRESHOLD_GROWTH, THRESHOLD_MAX)
				      : MAX(progress->threshold / 2, THRESHOLD_MIN);
	progress->found_work_at = 0;
	store_relaxed(&progress->countdown, progress->threshold);
}

void progress_look(struct lane *lane)
{
	struct progress *progress = &lane->progress;
	const bool was_polled = load_relaxed(&progress->polled);

	if (progress->timer.fd < 0)
		return;

	const uint64_t now = dapl_now();
	if (progress->found_work_at) {
		adjust_threshold(progress, now);
		return;
	}
	progress->polls_per_look = now - progress->looked_at < LOOK_INTERVAL
					   ? MIN(2 * progress->polls_per_look, POLLS_PER_LOOK_MAX)
					   : 1;
	if (load_relaxed(&progress->asked))
		pace_slacken(&lane->pace);
	progress->looked_at = now;
	progress->poller = this_thread;
	store_relaxed(&progress->countdown, progress->polls_per_look);
	store_relaxed(&progress->polled, true);
	if (progress->leader)
		waiter_depose(progress->leader);
	else if (!was_polled)
		progress_update(lane);
	store_relaxed(&progress->asked, false);
	if (was_polled && now < progress->push_at)
		return;
	push_timer(progress, now);
	if (++progress->pushes == PUSHES_TO_UNLIST)
		unlist_sockets(lane);
}

void dapl_lane_count_poll(struct dapl_lane *view)
{
	struct lane *lane = lane_of(view);

	progress_count_poll(lane, &lane->progress);
}

void dapl_lane_keep_polled(struct dapl_lane *view)
{
	struct lane *lane = lane_of(view);
	const struct progress *progress = &lane->progress;

	if (!load_relaxed(&progress->polled) || progress->leader || progress->poller != this_thread)
		return;
	for_each_transport (transport, lane->runtime) {
		if (&lane->views[transport->index] != view)
			transport->ops.poll(&lane->views[transport->index], NULL);
	}
	progress_look(lane);
}

void progress_count_if_polled(struct lane *lane)
{
	if (load_relaxed(&lane->progress.polled) && !lane->progress.leader)
		progress_count_poll(lane, &lane->progress);
}

/* Threads that all sleep would only take the lead from each other. */
void progress_count_call(struct lane *lane, bool may_sleep, bool subscribed)
{
	struct progress *progress = &lane->progress;

	if (may_sleep && (progress->leader || progress->followers))
		return;
	if (subscribed)
		progress_count_if_polled(lane);
	else
		progress_count_poll(lane, progress);
}

/* The poller may overwrite the countdown, and then answers a few quick polls later. */
static void ask_poller(struct progress *progress)
{
	store_relaxed(&progress->asked, true);
	store_relaxed(&progress->countdown, 1);
}

/* With the lane, which the poller may have had for one long poll. */
static void take_over_unless_answered(struct lane *lane)
{
	struct progress *progress = &lane->progress;

	if (!load_relaxed(&progress->polled) || !load_relaxed(&progress->asked))
		return;
	if (!progress->leader && lane_poll(lane, NULL))
		progress->found_work_at = dapl_now();
	end_polling(progress);
	progress_update(lane);
}

static void timer_ready(struct source *source)
{
	struct lane *lane = container_of(source, struct lane, progress.timer);
	struct progress *progress = &lane->progress;

	if (load_relaxed(&progress->polled) && !load_relaxed(&progress->asked)) {
		ask_poller(progress);
		timerfd_set(source->fd, dapl_now() + ANSWER_TIME);
		return;
	}
	lock_acquire(&lane->lock);
	if (is_unheard(progress)) {
		lane_poll(lane, NULL);
		list_again(lane->runtime, progress->wakers);
	}
	arm_if_unattended(lane);
	take_over_unless_answered(lane);
	if (load_relaxed(&progress->polled))
		push_timer(progress, dapl_now());
	lock_release(DAT_SUCCESS);
}

void dapl_lane_check_poller(struct dapl_lane *view)
{
	struct lane *lane = lane_of(view);
	struct progress *progress = &lane->progress;
	const uint64_t deadline = dapl_now() + QUICK_ANSWER_TIME;

	if (!load_relaxed(&progress->polled))
		return;
	ask_poller(progress);
	while (dapl_now() < deadline) {
		if (!load_relaxed(&progress->asked))
			return;
	}
	lane_hold(lane);
	take_over_unless_answered(lane);
}

static void lane_woken(struct source *source)
{
	const struct wake_source *wake = container_of(source, struct wake_source, source);
	struct lane *lane = wake->owner;
	const size_t index = (size_t)(wake - lane->progress.own_wakers.sources);

	if (load_relaxed(&lane->progress.polled))
		return;
	lock_acquire(&lane->lock);
	if (is_unattended(&lane->progress)) {
		lane->runtime->transports[index].ops.woken(&lane->views[index]);
		arm_if_unattended(lane);
	}
	lock_release(DAT_SUCCESS);
}

void signal_deliver(void (*signalled)(const struct dapl_signal *), const struct dapl_signal *signal)
{
	const _Atomic uint32_t *generation = signal->common[1];

	lane_acquire(signal->common[0]);
	if (*generation == signal->life)
		signalled(signal);
	lock_release(DAT_SUCCESS);
}

static void adapter_woken(struct source *source)
{
	struct runtime *runtime = container_of(source, struct wake_source, source)->owner;
	struct transport *device = runtime->transports;
	struct dapl_signal signal;

	if (device->ops.take_signal(&device->pub, &signal))
		signal_deliver(device->ops.signalled, &signal);
}

static void forget_sources(struct runtime *runtime, struct wakers *wakers)
{
	for (size_t i = 0; i < runtime->transport_count; i++)
		reactor_listen(&runtime->reactor, &wakers->sources[i].source, EPOLL_CTL_DEL, 0);
}

static bool open_wakers(struct lane *lane, struct wakers *wakers)
{
	struct runtime *runtime = lane->runtime;
	const bool shared = wakers == &runtime->shared_wakers;

	wakers->listening = shared;
	wakers->leader_fd = dapl_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));

	bool good = wakers->leader_fd >= 0;
	for_each_transport (transport, runtime) {
		struct wake_source *wake = &wakers->sources[transport->index];

		*wake = shared ? (struct wake_source){ { adapter_woken, transport->pub.wake_fd },
						       runtime }
			       : (struct wake_source){
					 { lane_woken, lane->views[transport->index].wake_fd }, lane
				 };
		good = good && reactor_listen(&runtime->reactor, &wake->source, EPOLL_CTL_ADD,
					      shared ? EPOLLIN : 0);
	}
	return good;
}

/* The first lane looks after what all share. */
static bool owns_wakers(const struct lane *lane)
{
	return lane->progress.wakers == &lane->progress.own_wakers || lane->views[0].index == 0;
}

bool progress_open(struct lane *lane)
{
	struct runtime *runtime = lane->runtime;
	struct progress *progress = &lane->progress;
	const struct traits *traits = traits_of(runtime);

	progress->threshold = THRESHOLD_MIN;
	progress->countdown = THRESHOLD_MIN;
	progress->polls_per_look = 1;
	progress->wakers = traits->shares_wake_fd ? &runtime->shared_wakers : &progress->own_wakers;
	progress->timer = (struct source){ timer_ready, -1 };

	bool good = !owns_wakers(lane) || open_wakers(lane, progress->wakers);
	if (good && traits->minds_polling) {
		progress->timer.fd = dapl_fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
		good = progress->timer.fd >= 0 &&
		       reactor_listen(&runtime->reactor, &progress->timer, EPOLL_CTL_ADD,
				      EPOLLIN | EPOLLET);
	}
	if (!good) {
		log_error("%s: cannot create the adapter's descriptors: %m", runtime->name);
		progress_close(lane);
	}
	return good;
}

void progress_abandon(struct lane *lane)
{
	struct wakers *wakers = lane->progress.wakers;

	forget_sources(lane->runtime, wakers);
	wakers->abandoned = true;
	dapl_lane_rearm(lane->views);
}

void progress_close(struct lane *lane)
{
	dapl_fd_close(&lane->progress.timer.fd);
	if (!owns_wakers(lane))
		return;
	forget_sources(lane->runtime, lane->progress.wakers);
	dapl_fd_close(&lane->progress.wakers->leader_fd);
}
