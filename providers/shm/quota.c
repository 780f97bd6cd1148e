/*
 * What one user's guarded callers may tie up in a listener, so that others can still connect.
 *
 * A descriptor that we have sent counts against our own user's limit until the caller reads it or
 * closes its socket, even if we have closed ours. So a line that ends with some unread is kept as a
 * debt, to see when they are gone.
 */
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "providers/shm/line.h"

/* Parts of ulimit -n. An idle line holds four descriptors. */
#define UNREAD_SHARE 4
#define IDLE_SHARE 16
/* The kernel charges at least this much for a message. */
#define MESSAGE_COST 512

/* Of the room that a listener has for silent callers. */
#define VISITORS_SHARE 8

bool quota_allows_visitors(size_t count)
{
	return count <= MAX(listener_room() / VISITORS_SHARE, 1);
}

/* Only the kernel's word counts. */
static uint32_t still_unread(struct line *line)
{
	int bytes;

	if (line->unread && ioctl(line->watch.fd, SIOCOUTQ, &bytes) == 0)
		line->unread = MIN(line->unread, (uint32_t)bytes / MESSAGE_COST * SHM_PAIR_COUNT);
	return line->unread;
}

static size_t unread_by(const struct list *lines, uid_t user)
{
	size_t count = 0;

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what is freed has left the list */
	list_for_each (node, lines) {
		struct line *line = container_of(node, struct line, node);

		if (line->user == user)
			count += still_unread(line);
	}
	return count;
}

void quota_forget_debts(struct shm *shm, bool all)
{
	list_for_each (node, &shm->debts) {
		struct line *debt = container_of(node, struct line, node);

		if (all || !still_unread(debt)) {
			dapl_fd_close(&debt->watch.fd);
			list_remove(node);
			free(debt);
		}
	}
}

bool quota_allows_descriptors(struct shm *shm, uid_t user)
{
	quota_forget_debts(shm, false);
	return unread_by(&shm->desks, user) + unread_by(&shm->debts, user) <
	       (size_t)getdtablesize() / UNREAD_SHARE;
}

void quota_note_debt(struct line *line)
{
	struct line *debt = still_unread(line) ? malloc(sizeof(*debt)) : NULL;

	if (!debt)
		return;
	dapl_watch_stop(line->shm->ia, &line->watch);
	shutdown(line->watch.fd, SHUT_RDWR);
	*debt = (struct line){ .user = line->user,
			       .unread = line->unread,
			       .watch.fd = descriptor_take(&line->watch.fd) };
	list_append(&line->shm->debts, &debt->node);
}

struct line *quota_idle_excess(const struct shm *shm, uid_t user)
{
	struct line *oldest = NULL;
	int count = 0;

	list_for_each (node, &shm->desks) {
		struct line *line = container_of(node, struct line, node);

		if (line->user != user || !line->idle_since)
			continue;
		count++;
		if (!oldest || line->idle_since < oldest->idle_since)
			oldest = line;
	}
	return count >= getdtablesize() / IDLE_SHARE ? oldest : NULL;
}
