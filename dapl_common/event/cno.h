/* Consumer notification objects: one thing to wait on for many EVDs. Under its lane's lock. */
#ifndef DAPL_COMMON_CNO_H
#define DAPL_COMMON_CNO_H

#include "dapl_common/event/evd.h"

/* The agent's call with no EVD, once the last has been freed. */
enum farewell {
	FAREWELL_NONE,
	FAREWELL_DUE,
	FAREWELL_UNDER_WAY,
};

struct cno {
	struct object object;
	struct list evds;
	/*
	 * The EVDs that a wait polls and arms: those that have changed lately. The others stay
	 * watched between waits, so a device signals them, and they cost a wait nothing.
	 */
	struct list recent;
	size_t recent_count;
	struct list triggered; /* EVDs, the one whose turn it is first */
	struct list waiters;
	unsigned int sleepers;
	size_t passed_over; /* EVDs that waits have returned since any of them last changed */
	int fd;		    /* readable while `triggered` has an EVD; -1 if there is none */
	DAT_OS_WAIT_PROXY_AGENT agent;
	struct dapl_timer agent_timer; /* so that the adapter's thread makes the call */
	bool agent_due;
	enum farewell farewell;
	bool signals; /* it has a descriptor or an agent */
};

static inline bool cno_is_watched(const struct cno *cno)
{
	return cno->signals || cno->sleepers;
}

static inline bool cno_watches(const struct cno *cno, const struct evd *evd)
{
	return evd->enabled && (cno_is_watched(cno) || !list_linked(&evd->recent_node));
}

/* These three need the adapter's lock. The first moves the EVD to this CNO, or to none. */
void cno_attach(struct evd *evd, struct cno *cno);
/* Takes an EVD that is being freed off its CNO. The last one ends the waits and tells the agent. */
void cno_forget(struct evd *evd);
/* Lets go of the lock until the agent has been told that. False if the CNO was freed meanwhile. */
bool cno_await_farewell(struct cno *cno);
/* Updates the EVD's CNO, if any, after a change. `news` is worth calling an agent for. */
void cno_notice(struct evd *evd, bool news);
void cno_destroy(struct cno *cno);

#endif
