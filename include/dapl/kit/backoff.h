/* A descriptor that is ready but cannot be served would wake the adapter's thread without end. */
#ifndef DAPL_KIT_BACKOFF_H
#define DAPL_KIT_BACKOFF_H

#include <dapl/provider.h>

/* Zeroed at first. Its owner clears `warned` after a success, and stops the timer at the end. */
struct backoff {
	struct dapl_timer timer;
	struct dapl_ia *ia;
	struct dapl_watch *watch;
	bool warned;
};

/* Ignores the watch for a moment. */
void back_off_quietly(struct backoff *backoff, struct dapl_ia *ia, struct dapl_watch *watch);
/* The same after a failure. The first of a run of failures is logged, with errno. */
void back_off(struct backoff *backoff, struct dapl_ia *ia, struct dapl_watch *watch,
	      const char *what);

#endif
