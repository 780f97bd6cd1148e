/*
 * Who moves a lane's data. It is the first of these that there is:
 *
 *   the leader, a blocked consumer that sleeps on the transports' wake_fds itself;
 *   the consumers, while the lane is polled. Other threads that block on it are woken by them;
 *   the adapter's thread, while the lane is unattended.
 *
 * A lane counts as polled after `threshold` polls. A poller can leave without a word, so it keeps
 * pushing a timer forward, and the adapter's thread takes over when that fires. If work lay waiting
 * then, and a consumer polls right after it is done, that consumer was waiting for it in some other
 * way: the threshold grows, so that such a program is seldom taken for a polling one again.
 *
 * All this is under the lane's lock, apart from what is atomic. test/model/handover.pml checks it.
 */
#ifndef DAPL_COMMON_PROGRESS_H
#define DAPL_COMMON_PROGRESS_H

#include <dapl/device.h>
#include <dapl/kit/compiler.h>
#include <dapl/software.h>

#include "dapl_common/runtime/reactor.h"

struct lane;
struct waiter;

/* What a leader sleeps on: a lane's own descriptors, or those that a device has for all lanes. */
struct wakers {
	struct wake_source {
		struct source source;
		void *owner;		/* the lane, or the runtime */
	} sources[DAPL_TRANSPORTS_MAX]; /* by transport */
	int leader_fd;
	/* By a leader, or by one that has been deposed and has not woken yet. */
	_Atomic bool slept_on;
	bool listening;	   /* the adapter's thread is */
	uint32_t unlisted; /* a bit for each source that the thread's epoll lacks for now */
	bool abandoned;
};

struct progress {
	_Atomic uint32_t countdown; /* polls until progress_look() */
	_Atomic bool polled;
	_Atomic bool asked; /* the adapter's thread wants to know whether it still is */
	const struct thread *poller;
	uint32_t threshold, polls_per_look;
	uint32_t pushes; /* of the timer, since it has been polled */
	uint64_t looked_at, push_at;
	uint64_t found_work_at; /* by the adapter's thread, as it took over */

	struct waiter *leader;
	unsigned int followers;	  /* other blocked threads that need its data moved */
	unsigned int subscribers; /* descriptors and agents that do */
	struct wakers *wakers, own_wakers;
	struct source timer; /* for the poller, or else for the next `arm` */

	unsigned int spin_misses, spins_to_skip;
};

bool progress_open(struct lane *lane);
void progress_close(struct lane *lane);
/* With every lane held: nobody is to sleep on a failed adapter's descriptors again. */
void progress_abandon(struct lane *lane);

void progress_look(struct lane *lane);

static ALWAYS_INLINE void progress_count_poll(struct lane *lane, struct progress *progress)
{
	const uint32_t left = load_relaxed(&progress->countdown) - 1;

	store_relaxed(&progress->countdown, left);
	if (unlikely(!left))
		progress_look(lane);
}

/* Counts the poll that begins a wait or another call, as far as that shows a poller. */
void progress_count_call(struct lane *lane, bool may_sleep, bool subscribed);
/* A poll by somebody who may sleep next. It keeps a lane polled, and does not make it so. */
void progress_count_if_polled(struct lane *lane);

/* Brings the thread and the transports into line with who is in charge now. */
void progress_update(struct lane *lane);
/* Counts a subscriber in (+1) or out (-1). */
void progress_subscribe(struct lane *lane, int change);

/* For a thread that is about to sleep: what it sleeps on as the leader, or NULL as a follower. */
struct wakers *progress_join(struct lane *lane, struct waiter *waiter);
void progress_quit(struct lane *lane, const struct waiter *waiter);
/* The leader, or the one that was, has woken and will not sleep on them again. */
void progress_return_wakers(struct runtime *runtime, struct wakers *wakers);
/* Arms the transports. Returns when to do so again. */
uint64_t progress_arm(struct lane *lane);

/* With no lock. The signal has the places of its object's lane and generation, which never go. */
void signal_deliver(void (*signalled)(const struct dapl_signal *),
		    const struct dapl_signal *signal);

#endif
