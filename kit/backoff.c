#include <dapl/kit/backoff.h>

#include <sys/epoll.h>

#include <dapl/kit/list.h>
#include <dapl/kit/log.h>

#define PAUSE DAPL_MILLISECONDS(10)

static void resume(struct dapl_timer *timer)
{
	const struct backoff *backoff = container_of(timer, struct backoff, timer);

	dapl_watch_start(backoff->ia, backoff->watch, EPOLLIN);
}

void back_off_quietly(struct backoff *backoff, struct dapl_ia *ia, struct dapl_watch *watch)
{
	backoff->ia = ia;
	backoff->watch = watch;
	backoff->timer.expired = resume;
	dapl_watch_start(ia, watch, 0);
	dapl_timer_start(ia, &backoff->timer, dapl_now() + PAUSE);
}

void back_off(struct backoff *backoff, struct dapl_ia *ia, struct dapl_watch *watch,
	      const char *what)
{
	if (!backoff->warned)
		log_warn("%s: %s have to wait: %m", ia->name, what);
	backoff->warned = true;
	back_off_quietly(backoff, ia, watch);
}
