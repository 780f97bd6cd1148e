/*
 * Random calls from several threads in several processes, against a model. Each thread is an actor
 * with a few connections of its own, on an adapter that it shares with its process. What is sent
 * follows from the connection's id, so the receiver can check it without being told.
 */
#ifndef TEST_STRESS_STRESS_H
#define TEST_STRESS_STRESS_H

#include "tools/datcheck/fixture.h"

#define WORKERS 3
#define ACTORS 2 /* in each worker */
#define LINES 3	 /* of each actor */

#define DEPTH 16
#define TARGET_CELLS 4
#define CELL ((size_t)40 * 1024)
#define REMEMBERED_ENDS 65536

enum tally {
	TALLY_ESTABLISHED,
	TALLY_REJECTED,
	TALLY_UNANSWERED,
	TALLY_RECEIVED,
	TALLY_READ_BACK,
	TALLY_FLUSHED,
	TALLIES
};

/* Shared by all processes. */
struct board {
	atomic_bool over;
	_Atomic uint64_t last_id;
	_Atomic uint32_t lives[WORKERS];	/* goes up before a worker is killed */
	_Atomic uint64_t ends[REMEMBERED_ENDS]; /* the ids of connections that may end */
	_Atomic uint64_t tallies[TALLIES];
	struct {
		_Atomic uint32_t version; /* odd while it changes, or its writer died doing that */
		_Atomic uint8_t contact[sizeof(struct contact)];
	} listeners[WORKERS * ACTORS];
};

extern struct board *board;

/* The private data of a request and of an accept. */
struct greeting {
	uint64_t id, address;
	uint32_t key, worker, life;
};

enum line_state {
	LINE_IDLE,
	LINE_CONNECTING,
	LINE_ACCEPTING,
	LINE_CONNECTED,
	LINE_LEAVING,
};

struct request {
	DAT_DTOS operation;
	uint32_t length;
	size_t pattern;
	bool suppressed;
};

/* An endpoint, and what the model expects of it. */
struct line {
	DAT_EP_HANDLE ep;
	enum line_state state;
	bool active, failed, hasty; /* the last if it may time out */
	struct greeting peer;
	uint64_t waiting_since; /* for the outcome, the end or the oldest request */

	struct region buffers, target;
	uint32_t posted, completed, sends, probes, probes_done;
	uint32_t receives_posted, receives_completed;
	struct request requests[DEPTH];
};

struct actor {
	struct side side;
	uint32_t worker, life, index;
	DAT_CNO_HANDLE cno; /* its worker's, through which it can share a lane */
	bool blocks;
	unsigned short seed[3];
	struct line lines[LINES];
};

uint32_t draw(unsigned short *seed, uint32_t below);

/* actor.c: connections. */

void *act(void *actor);

/* traffic.c: transfers. */

void line_prepare(struct actor *actor, struct line *line);
void post_receives(struct actor *actor, struct line *line);
void post_at_random(struct actor *actor, struct line *line);
/* Returns whether there was any. Those of `freed` are dropped. */
bool take_completions(struct actor *actor, DAT_EP_HANDLE freed);
bool owes_completion(const struct line *line);
/* Nobody may touch its memory from now on, which line_prepare() checks. */
void line_retire(struct line *line);

#endif
