#include "dapl_common/progress.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "dapl_common/ia.h"

/* A tick takes the consumer's core for a moment, so it grows to this share of the time polled. */
#define TICK_SHARE 16
#define TICK_MS_MAX 16
#define PATIENCE_MIN 16U
#define PATIENCE_MAX (1U << 18)
#define PATIENCE_GROWTH 8

/* A consumer that calls this soon after a rescue was waiting for the data. */
#define RESCUE_WINDOW DAPL_MICROSECONDS(300)

static bool in_software(const struct ia *ia)
{
	return ia->ops.arm;
}

uint64_t progress_arm(struct ia *ia)
{
	const struct progress *progress = &ia->progress;

	if (!in_software(ia))
		return DAPL_NEVER;
	return ia->ops.arm(&ia->pub, progress->leader || progress->followers);
}

static void rearm(struct ia *ia)
{
	struct progress *progress = &ia->progress;

	if (progress->attended && !progress->leader)
		return;

	const uint64_t again = progress_arm(ia);
	if (again != DAPL_NEVER)
		dapl_timer_start(&ia->pub, &progress->rearm, again ? again : dapl_now());
}

static void rearm_due(struct dapl_timer *timer)
{
	rearm(container_of(timer, struct ia, progress.rearm));
}

void dapl_rearm(struct dapl_ia *pub)
{
	struct progress *progress = &ia_of(pub)->progress;

	if (!progress->attended || progress->leader)
		dapl_timer_start(pub, &progress->rearm, dapl_now());
}

static void wake_fd_ready(struct dapl_watch *watch, uint32_t events)
{
	struct ia *ia = container_of(watch, struct ia, progress.wake);

	(void)events;
	ia->ops.woken(&ia->pub);
	rearm(ia);
}

/* Brings the thread and the provider into line with who is in charge now. */
static void hand_over(struct ia *ia)
{
	struct progress *progress = &ia->progress;
	const bool listen = !progress->attended && !progress->leader;

	progress->earning = in_software(ia) && !progress->attended && !progress->followers;
	if (listen != progress->listening && progress->wake.started) {
		progress->listening = listen;
		dapl_watch_start(&ia->pub, &progress->wake, listen ? EPOLLIN : 0);
	}
	if (ia->ops.attend)
		ia->ops.attend(&ia->pub, progress->attended && !progress->leader);
	if (listen)
		rearm(ia);
}

void progress_lead(struct ia *ia, struct waiter *leader)
{
	ia->progress.leader = leader;
	hand_over(ia);
}

void progress_follow(struct ia *ia, bool following)
{
	if (following) {
		ia->progress.followers++;
		ia->progress.attended = false;
	} else {
		ia->progress.followers--;
	}
	hand_over(ia);
}

void progress_earn(struct ia *ia, uint32_t credit)
{
	struct progress *progress = &ia->progress;
	uint32_t patience = load_relaxed(&progress->patience);

	if (progress->rescued_at) {
		if (dapl_now() - progress->rescued_at < RESCUE_WINDOW)
			patience = MIN(patience * PATIENCE_GROWTH, PATIENCE_MAX);
		else
			patience = MAX(patience / 2, PATIENCE_MIN);
		store_relaxed(&progress->patience, patience);
		progress->rescued_at = 0;
	}
	progress->credit += credit;
	if (progress->credit < patience)
		return;
	progress->credit = 0;
	progress->attended = true;
	hand_over(ia);
	reactor_kick(&ia->reactor);
}

void dapl_consumer_busy(struct dapl_ia *pub)
{
	if (ia_of(pub)->progress.earning)
		progress_earn(ia_of(pub), 1);
}

int progress_tick_ms(struct ia *ia)
{
	struct progress *progress = &ia->progress;

	if (!progress->attended) {
		progress->next_tick = 0;
		progress->attended_ms = 0;
		return -1;
	}

	const uint32_t tick = MAX(progress->attended_ms / TICK_SHARE, 1);
	if (!progress->next_tick) {
		progress->polls_at_tick = load_relaxed(&progress->polls);
		progress->next_tick = dapl_now() + DAPL_MILLISECONDS(tick);
		progress->attended_ms = MIN(progress->attended_ms + tick, TICK_SHARE * TICK_MS_MAX);
	}
	return (int)tick;
}

bool progress_deserted(struct ia *ia)
{
	struct progress *progress = &ia->progress;

	if (!progress->next_tick || dapl_now() < progress->next_tick)
		return false;
	progress->next_tick = 0;
	if (load_relaxed(&progress->polls) == progress->polls_at_tick) {
		progress->attended_ms = 0;
		return true;
	}

	/* A lost update here only delays the decay. */
	const uint32_t patience = load_relaxed(&progress->patience);
	if (patience > PATIENCE_MIN)
		store_relaxed(&progress->patience, patience - patience / 16);
	return false;
}

void progress_take_over(struct ia *ia)
{
	struct progress *progress = &ia->progress;

	if (!progress->attended || load_relaxed(&progress->polls) != progress->polls_at_tick)
		return;
	progress->attended = false;
	if (!progress->leader && ia->ops.poll(&ia->pub, NULL))
		progress->rescued_at = dapl_now();
	hand_over(ia);
}

DAT_RETURN progress_open(struct ia *ia)
{
	struct progress *progress = &ia->progress;

	list_init(&progress->waiters);
	progress->patience = PATIENCE_MIN;
	progress->spin_limit = DAPL_MICROSECONDS(setting_number(SETTING_SPIN_US));
	progress->rearm.expired = rearm_due;
	progress->leader_fd = dapl_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (progress->leader_fd < 0) {
		log_error("%s: cannot create the adapter's descriptors: %m", ia->pub.name);
		return DAPL_NO_RESOURCE;
	}
	progress->wake = (struct dapl_watch){ .ready = wake_fd_ready, .fd = ia->pub.wake_fd };
	if (ia->pub.wake_fd >= 0 && dapl_watch_start(&ia->pub, &progress->wake, 0)) {
		dapl_fd_close(&progress->leader_fd);
		return DAPL_NO_RESOURCE;
	}
	hand_over(ia);
	return DAT_SUCCESS;
}

void progress_close(struct ia *ia)
{
	dapl_watch_stop(&ia->pub, &ia->progress.wake);
	dapl_timer_stop(&ia->pub, &ia->progress.rearm);
	dapl_fd_close(&ia->progress.leader_fd);
}
