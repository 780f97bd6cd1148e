/* What the two ends of a line have in common. format.h has what is said on it. */
#ifndef PROVIDERS_SHM_LINE_H
#define PROVIDERS_SHM_LINE_H

#include <dapl/kit/local.h>

#include "providers/shm/message.h"
#include "providers/shm/shm.h"

#define SHM_FAMILY "nudapl/shm"
#define MESSAGES_PER_TURN 32

struct line {
	struct shm *shm;
	struct peer *peer;   /* of which it holds a use */
	struct board *board; /* for its links; likewise */
	int board_error;     /* why the caller has none */
	pid_t pid;
	struct list node;
	struct dapl_watch watch;
	uint32_t events;
	bool full;
	struct dapl_timer retry;
	uint64_t pause; /* the last one of a run */
};

void log_other_user(const struct dapl_ia *ia, struct ucred other);

/* Sends a message that has only a type and is among a line's first, so that it finds room. */
void line_say(int socket, enum shm_message_type type);
/* After a failure, the watch or the timer fires when it is worth trying again. */
bool line_send(struct line *line, const struct shm_message *message, const int *fds);
bool line_send_hello(struct line *line);
/* Has the watch follow `full`. Returns false if it cannot. */
bool line_watch(struct line *line);
/* Starts the timer, for longer each time, and so that many processes do not come back together. */
void line_pause(struct line *line);
void line_forget_peer(struct line *line);
void line_hang_up(struct line *line);

/* Whether a line other than `own` is open, which will give a descriptor back when it ends. */
bool lines_may_end(const struct shm *shm, const struct line *own);

/* Logs errno as the reason for a delay, unless that was the last reason too. */
void log_shortage(struct shm *shm);

/*
 * A link's descriptor is open only for a moment, between these two. It takes the place of one that
 * is kept for it, so that lines which use up all others can still come to an end.
 */
void spare_release(struct shm *shm);
void spare_reserve(struct shm *shm);
/* Opens the descriptors that an adapter needs only once it listens or connects. Logs a failure. */
bool lines_prepare(struct shm *shm);

#endif
