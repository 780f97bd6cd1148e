/* The adapter's thread, and what it waits for: watches, timers, and the lanes' descriptors. */
#ifndef DAPL_COMMON_REACTOR_H
#define DAPL_COMMON_REACTOR_H

#include <pthread.h>

#include <dapl/provider.h>

struct runtime;

/* A descriptor that is there until the thread stops. Unlike a watch's, its handler gets no lock. */
struct source {
	void (*ready)(struct source *source);
	int fd;
};

struct reactor {
	int epoll_fd, alarm_fd;

	/* Under the adapter's lock. */
	pthread_t thread;
	bool stopping;
	struct dapl_watch **watches; /* by descriptor */
	size_t watch_slots;

	pthread_mutex_t mutex; /* guards the rest */
	bool awake;	       /* the thread will set its alarm before it sleeps again */
	uint64_t alarm;	       /* when alarm_fd fires; 0 if it has */
	struct dapl_timer *timers;
};

DAT_RETURN reactor_open(struct runtime *runtime);
DAT_RETURN reactor_start(struct runtime *runtime);
/* Lets go of the adapter's lock while it joins the thread. */
void reactor_stop(struct runtime *runtime);
void reactor_close(struct runtime *runtime);

/* This needs no lock. `change` and `events` are epoll's. */
bool reactor_listen(const struct reactor *reactor, struct source *source, int change,
		    uint32_t events);

/* timers.c: `*first` is the timer with the earliest deadline, or NULL. */
void timers_insert(struct dapl_timer **first, struct dapl_timer *timer);
void timers_remove(struct dapl_timer **first, struct dapl_timer *timer);

bool reactor_is_this_thread(const struct reactor *reactor);

/* Wakes a futex; on the adapter's thread only once that has let go of what the sleeper needs. */
void wake_soon(const uint32_t *futex);
void wake_now(void);

#endif
