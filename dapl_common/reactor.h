/* The adapter's thread, which serves its watches and timers. Guarded by the adapter's lock. */
#ifndef DAPL_COMMON_REACTOR_H
#define DAPL_COMMON_REACTOR_H

#include <pthread.h>

#include "dapl_common/object.h"

struct reactor {
	pthread_t thread;
	bool running, stopping;
	bool dispatching;  /* the thread holds the lock, and will set its alarm before it sleeps */
	uint32_t *sleeper; /* a futex to wake once it has let go of the lock */
	int epoll_fd, alarm_fd;
	uint64_t alarm; /* when alarm_fd fires; 0 if it has */
	struct dapl_timer *timers;
	struct dapl_watch **watches; /* by descriptor */
	size_t watch_slots;
};

DAT_RETURN reactor_open(struct ia *ia);
DAT_RETURN reactor_start(struct ia *ia);
/* Lets go of the lock while it joins the thread. */
void reactor_stop(struct ia *ia);
void reactor_close(struct ia *ia);

/* Makes the thread take a turn. The second is for another adapter, after it has set has_mail. */
void reactor_kick(struct reactor *reactor);
void reactor_kick_unlocked(const struct reactor *reactor);

bool reactor_is_this_thread(const struct reactor *reactor);

struct timespec timespec_of(uint64_t nanoseconds);

#endif
