/*
 * Who moves the data. At any time it is one of three:
 *
 *   the consumers, when they poll all the time ("attended"; only a software provider cares);
 *   the leader, a waiting consumer that sleeps on the provider's wake_fd itself;
 *   the adapter's thread, which watches wake_fd when there is neither.
 *
 * Attention is earned and expires. A consumer earns it with `patience` polls. The thread then looks
 * at the count of polls once a tick, without the lock, and takes over when it stands still. If data
 * lay waiting and the consumer calls right after it is placed, the consumer was spinning on that
 * memory: patience grows, so that such a program is seldom taken for a polling one again.
 */
#ifndef DAPL_COMMON_PROGRESS_H
#define DAPL_COMMON_PROGRESS_H

#include "dapl_common/waiter.h"

struct progress {
	_Atomic uint32_t polls;
	_Atomic bool attended;
	bool earning; /* polls count towards attention */
	uint32_t credit;
	_Atomic uint32_t patience;
	uint64_t rescued_at; /* when the thread last placed data that polling had left */

	uint32_t polls_at_tick; /* these three are the thread's own */
	uint32_t attended_ms;
	uint64_t next_tick;

	struct list waiters; /* all that are blocked */
	struct waiter *leader;
	unsigned int followers; /* other sleepers that need data moved, and CNOs that signal */
	int leader_fd;		/* wakes the leader */
	struct dapl_watch wake;
	bool listening;
	struct dapl_timer rearm;

	uint64_t spin_limit;
	unsigned int spin_misses, spins_to_skip;
};

DAT_RETURN progress_open(struct ia *ia);
void progress_close(struct ia *ia);

void progress_earn(struct ia *ia, uint32_t credit);
/* Counts something that sleeps and needs data moved, or ceases to. */
void progress_follow(struct ia *ia, bool following);
/* Makes the waiter the leader, or ends its lead. */
void progress_lead(struct ia *ia, struct waiter *leader);
/* Arms a software provider for the leader. Returns when to do so again. */
uint64_t progress_arm(struct ia *ia);

/* For the adapter's thread. Only the last needs the lock. */
int progress_tick_ms(struct ia *ia);
bool progress_deserted(struct ia *ia);
void progress_take_over(struct ia *ia);

#endif
