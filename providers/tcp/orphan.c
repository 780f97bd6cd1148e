/*
 * Closing a socket that has unread input resets it, which throws away what has not yet been sent,
 * and that includes requests that have completed. So it is shut down and read until the peer
 * closes.
 */
#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "providers/tcp/tcp.h"

#define ORPHAN_TIME DAPL_MILLISECONDS(10000)
#define CLOSING_TIME DAPL_MILLISECONDS(500)
#define READS_PER_TURN 64

struct orphan {
	struct tcp *tcp;
	struct dapl_watch watch;
	struct dapl_timer timer;
	struct list node;
	struct spill *spill;
	bool at_end;
};

static void orphan_free(struct orphan *orphan)
{
	dapl_watch_stop(orphan->tcp->ia, &orphan->watch);
	dapl_timer_stop(orphan->tcp->ia, &orphan->timer);
	dapl_fd_close(&orphan->watch.fd);
	list_remove(&orphan->node);
	free(orphan->spill);
	free(orphan);
}

/* Returns the events to wait for, or 0 if it is done. */
static uint32_t tend(struct orphan *orphan)
{
	const int fd = orphan->watch.fd;
	const int error = spill_flush(fd, &orphan->spill, 0);

	if (error && error != EAGAIN)
		return 0;
	if (!error)
		shutdown(fd, SHUT_WR);
	for (int i = 0; i < READS_PER_TURN && !orphan->at_end; i++) {
		const ssize_t got = recv(fd, orphan->tcp->input, INPUT_SIZE, 0);

		if (got < 0 && errno == EAGAIN)
			break;
		orphan->at_end = got <= 0;
	}
	return (orphan->at_end ? 0 : EPOLLIN) | (error ? EPOLLOUT : 0);
}

static void orphan_ready(struct dapl_watch *watch, uint32_t events)
{
	struct orphan *orphan = container_of(watch, struct orphan, watch);

	events = tend(orphan);
	if (!events || dapl_watch_start(orphan->tcp->ia, watch, events))
		orphan_free(orphan);
}

static void orphan_expired(struct dapl_timer *timer)
{
	orphan_free(container_of(timer, struct orphan, timer));
}

void orphan_adopt(struct tcp *tcp, int fd, struct spill *spill)
{
	struct orphan *orphan = malloc(sizeof(*orphan));

	if (!orphan) {
		dapl_fd_close(&fd);
		free(spill);
		return;
	}
	*orphan = (struct orphan){ .tcp = tcp,
				   .watch = { .ready = orphan_ready, .fd = fd },
				   .timer.expired = orphan_expired,
				   .spill = spill };
	list_append(&tcp->orphans, &orphan->node);
	dapl_timer_start(tcp->ia, &orphan->timer, dapl_now() + ORPHAN_TIME);
	orphan_ready(&orphan->watch, 0);
}

static bool is_delivered(struct orphan *orphan)
{
	int unacknowledged = 0;

	if (!tend(orphan))
		return true;
	/* The FIN counts as one byte. */
	return !orphan->spill &&
	       (ioctl(orphan->watch.fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged <= 1);
}

void orphans_close(struct tcp *tcp)
{
	const uint64_t deadline = dapl_now() + CLOSING_TIME;

	list_for_each (node, &tcp->orphans) {
		struct orphan *orphan = container_of(node, struct orphan, node);

		while (!is_delivered(orphan) && dapl_now() < deadline)
			poll(NULL, 0, 1);
		orphan_free(orphan);
	}
}
