/* The consumers on a simulated network: each call follows a plan, and its course is checked. */
#ifndef TEST_UCM_JOB_H
#define TEST_UCM_JOB_H

#include "test/ucm/network.h"

enum role {
	ACTIVE,
	PASSIVE
};

enum answer {
	ACCEPT,
	REJECT,
	REFUSE,
	NO_LISTENER,
	ANSWER_COUNT
};

enum action {
	STAY,
	DISCONNECT,
	DISCONNECT_AND_RELEASE, /* without waiting for longer than `hold` */
	RELEASE,		/* before an outcome, this is a connect's timeout */
	BREAK,
	RELEASE_IN_REPORT, /* from within the report of ESTABLISHED */
	ACTION_COUNT,
};

struct conduct {
	uint64_t after; /* from its connect or accept to its action */
	uint64_t hold;	/* from the last report to the release, which with 0 is in the report */
	enum action action;
};

struct plan {
	uint32_t ranks[2]; /* by role, as is `conduct` */
	uint64_t start, think;
	uint64_t preparing; /* from the reply until the active side can go on */
	struct conduct conduct[2];
	enum answer answer;
	bool datagram;
	bool unprepared; /* the active side cannot use the reply */
};

enum phase {
	UNBORN,
	OFFERED,
	UNDER_WAY,
	LEAVING,
	GONE
};

struct end {
	struct dapl_timer timer, preparation;
	struct call *call;
	struct exchange *exchange;
	enum phase phase;
	enum dapl_report outcome; /* if it has `ended` */
	bool established, ended, acted;
};

struct call {
	struct job *job;
	struct plan plan;
	struct end ends[2];
	uint64_t offered_at;
	bool offered; /* to the passive rank's present incarnation */
	bool accepted;
	bool disturbed; /* by a restart of either rank */
};

struct job {
	struct network network;
	struct call *calls;
	uint32_t call_count;
	uint32_t established; /* ends */
	uint64_t last_established_at;
	uint32_t faults; /* broken invariants; the first few are printed */
	uint64_t seed;
};

void job_init(struct job *job, uint32_t ranks, uint32_t debians, uint32_t calls, uint64_t seed);
struct call *job_add(struct job *job, const struct plan *plan);
void job_restart(struct job *job, uint32_t rank, bool same_ids);

/* Runs to the end, checks every call and that the tables are empty, and returns `faults`. */
uint32_t job_finish(struct job *job);
void job_destroy(struct job *job);

#endif
