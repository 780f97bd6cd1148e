/* What the two ends of a line have in common. format.h has what is said on it. */
#ifndef PROVIDERS_SHM_LINE_H
#define PROVIDERS_SHM_LINE_H

#include <dapl/kit/local.h>

#include "providers/shm/message.h"
#include "providers/shm/shm.h"

#define MESSAGES_PER_TURN 32

struct line {
	struct shm *shm;
	struct peer *peer;   /* of which it holds a use */
	struct board *board; /* for its links; likewise */
	int board_error;     /* why the caller has none */
	pid_t pid;
	uid_t user;
	struct list node;
	struct dapl_watch watch;
	uint32_t events;
	bool full;
	struct dapl_timer retry;
	uint64_t pause; /* the last one of a run */

	/* At a listener, for a guarded peer. */
	bool deaf;	     /* until the caller has read its answers */
	uint32_t unread;     /* descriptors that it may not have read */
	uint64_t idle_since; /* it has had no request that matters; or 0 */
};

void log_other_user(const struct shm *shm, struct ucred other);

/* Sends a message that is among a line's first, so that it finds room. */
void line_send_early(int socket, const struct shm_message *message);
/* The same for one that has only a type. */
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

/* desk.c */

/*
 * Takes over the line's socket, peer and board, unless it returns false. `first` is a request, the
 * hello that has to be returned, or a visit that has had its answer.
 */
bool desk_open(struct line *line, struct dapl_sp *sp, const struct shm_message *first);
void desk_evict(struct line *line);

/* guarded.c. Each of these gives the line a guarded peer and its board, or sets errno. */

/* One that it has met. `identity` is the listener's at a caller, and the board's at a listener. */
bool guarded_find(struct line *line, enum side_index side, uint64_t identity);
/* Makes and sends a new pair. */
bool guarded_offer(struct line *line);
/* Takes the descriptors that it needs of one. */
bool guarded_take(struct line *line, uint64_t listener, int *fds);

/* quota.c */

/* Whether one user may have so many callers of a listener that have not said what they want. */
bool quota_allows_visitors(size_t count);
/* Whether more can be sent to that user's guarded callers. */
bool quota_allows_descriptors(struct shm *shm, uid_t user);
/* Comes before a listener hangs up, and may take the socket. */
void quota_note_debt(struct line *line);
void quota_forget_debts(struct shm *shm, bool all);
/* The line that has been idle longest, if the user has no room for another; or NULL. */
struct line *quota_idle_excess(const struct shm *shm, uid_t user);

#endif
