#include "tools/datperf/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#define SECOND UINT64_C(1000000000)

struct mark {
	uint64_t ns, messages;
};

static struct {
	const struct team *team; /* NULL if nothing is shown */
	pthread_t thread;

	/* Guards the rest. The measuring thread takes it only between sizes. */
	pthread_mutex_t lock;
	pthread_cond_t stopping;
	bool over;
	struct round first;	 /* with size 0 until there is one */
	struct mark began, last; /* the size's start; and the last line, or that start */
	uint64_t due_ns;
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct mark mark_now(void)
{
	return (struct mark){ monotonic_ns(), team_messages(progress.team) };
}

static void put_off(uint64_t now_ns)
{
	progress.due_ns = now_ns + progress.team->options->progress_ms * (SECOND / 1000);
}

/* A duration leaves out the warm-up, so the clock can pass it before the size is over. */
static unsigned int percent_done(double seconds, uint64_t messages)
{
	const uint32_t duration_ms = progress.team->options->duration_ms;
	const double part = duration_ms ? seconds * 1e3 / duration_ms
					: (double)messages / (double)(progress.first.untimed +
								      progress.first.timed);

	return (unsigned int)MIN(100 * part, 99);
}

static void print_line(struct mark now)
{
	const double seconds = (double)(now.ns - progress.began.ns) / SECOND;
	const uint64_t messages = now.messages - progress.began.messages;
	const double rate = (double)(now.messages - progress.last.messages) * SECOND /
			    (double)(now.ns - progress.last.ns);

	fprintf(stderr,
		"datperf: %" PRIu32 " bytes: %u%% after %.1f s, %" PRIu64
		" iterations, now %.0f a second\n",
		progress.first.size, percent_done(seconds, messages), seconds, messages, rate);
	progress.last = now;
}

static void *show(void *unused)
{
	/* Not where the measuring thread is pinned. */
	pin(UNSET);
	pthread_mutex_lock(&progress.lock);
	while (!progress.over) {
		const struct mark now = mark_now();

		if (now.ns >= progress.due_ns) {
			if (progress.first.size)
				print_line(now);
			put_off(now.ns);
		}
		pthread_cond_timedwait(&progress.stopping, &progress.lock,
				       &(struct timespec){ (time_t)(progress.due_ns / SECOND),
							   (long)(progress.due_ns % SECOND) });
	}
	pthread_mutex_unlock(&progress.lock);
	return unused;
}

void progress_start(const struct team *team)
{
	pthread_condattr_t attr;

	if (!team->options->progress_ms)
		return;
	progress.team = team;
	put_off(monotonic_ns());
	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(&progress.stopping, &attr);
	pthread_condattr_destroy(&attr);
	errno = pthread_create(&progress.thread, NULL, show, NULL);
	if (errno)
		fail("cannot start a thread: %m");
}

void progress_begin(const struct round *first)
{
	if (!progress.team)
		return;
	pthread_mutex_lock(&progress.lock);
	progress.first = *first;
	progress.began = progress.last = mark_now();
	/* A table's new row is sign enough. */
	if (!progress.team->options->json)
		put_off(progress.began.ns);
	pthread_mutex_unlock(&progress.lock);
}

void progress_stop(void)
{
	if (!progress.team)
		return;
	pthread_mutex_lock(&progress.lock);
	progress.over = true;
	pthread_cond_signal(&progress.stopping);
	pthread_mutex_unlock(&progress.lock);
	pthread_join(progress.thread, NULL);
}
