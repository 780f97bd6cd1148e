#include "tools/datperf/team.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/datperf/flow.h"
#include "tools/datperf/handover.h"

enum role {
	ROLE_CLIENT,
	ROLE_SERVER,
	ROLES
};

/* A thread. With --turns all work the flows of the first. */
struct member {
	_Alignas(128) struct flow flows[ROLES];
	struct end *ends[ROLES], own_ends[ROLES];
	struct team *team;
	pthread_t thread;
	sem_t turn;
	uint64_t began, ended, ticks;
	struct histogram intervals;
};

static uint32_t index_of(const struct member *member)
{
	return (uint32_t)(member - member->team->members);
}

static struct flow *flow_of(struct member *member, enum role role)
{
	return member->ends[role] ? &member->flows[role] : NULL;
}

static void pass(struct member *member, struct member *owner, uint64_t count, bool timed)
{
	const struct team *team = member->team;
	const bool has_intervals = timed && team->options->measure == MEASURE_LATENCY;

	member->began = ticks_now();
	flows_run(flow_of(owner, ROLE_CLIENT), flow_of(owner, ROLE_SERVER), team->round.size, count,
		  has_intervals ? &member->intervals : NULL);
	member->ended = ticks_now();
	member->ticks += timed ? member->ended - member->began : 0;
}

/* The time between two turns is the scheduler's, and does not count. */
static void take_turns(struct member *member, uint64_t count, bool timed)
{
	const struct team *team = member->team;
	const uint64_t length = team->options->turns;
	const uint32_t index = index_of(member);

	for (uint64_t done = index * length; done < count; done += team->size * length) {
		while (done && sem_wait(&member->turn) != 0)
			continue;
		pass(member, team->members, MIN(length, count - done), timed);
		if (done + length < count)
			sem_post(&team->members[(index + 1) % team->size].turn);
	}
}

static void do_share(struct member *member, uint64_t count, bool timed)
{
	struct team *team = member->team;

	if (team->options->turns)
		take_turns(member, count, timed);
	else
		pass(member, member, (count + team->size - 1 - index_of(member)) / team->size,
		     timed);
	pthread_barrier_wait(&team->barrier);
}

/* Returns false if there is none. */
static bool do_round(struct member *member)
{
	struct team *team = member->team;

	pthread_barrier_wait(&team->barrier);
	if (!team->round.size)
		return false;
	member->ticks = 0;
	memset(&member->intervals, 0, sizeof(member->intervals));
	do_share(member, team->round.untimed, false);
	do_share(member, team->round.timed, true);
	return true;
}

static void *work(void *argument)
{
	struct member *member = argument;
	const struct options *options = member->team->options;

	if (options->cpu != UNSET && !options->turns)
		pin(options->cpu + index_of(member));
	while (do_round(member))
		continue;
	return NULL;
}

static void connect_member(struct member *member)
{
	struct team *team = member->team;
	const enum role own_role = team->first.server ? ROLE_SERVER : ROLE_CLIENT;

	for (enum role role = ROLE_CLIENT; role < ROLES; role++) {
		if (role == own_role && member == team->members) {
			member->ends[role] = &team->first;
		} else if (role == own_role || team->options->self) {
			member->ends[role] = &member->own_ends[role];
			end_share(member->ends[role], &team->first, team->options,
				  role == ROLE_SERVER);
			member->ends[role]->idle = member == team->members ? team->first.idle : 0;
		}
	}
	ends_connect(member->ends[ROLE_CLIENT], member->ends[ROLE_SERVER]);
	for (enum role role = ROLE_CLIENT; role < ROLES; role++) {
		if (member->ends[role])
			flow_init(&member->flows[role], member->ends[role]);
	}
}

static void start_members(struct team *team)
{
	const struct options *options = team->options;

	team->size = options->turns && team->first.server ? 1 : options->threads;
	team->members = aligned_alloc(_Alignof(struct member), team->size * sizeof(*team->members));
	if (!team->members)
		fail("cannot allocate the threads: %m");
	memset(team->members, 0, team->size * sizeof(*team->members));
	pthread_barrier_init(&team->barrier, NULL, team->size);
	for (uint32_t i = 0; i < team->size; i++) {
		struct member *member = &team->members[i];

		member->team = team;
		sem_init(&member->turn, 0, 0);
		if (!i || !options->turns)
			connect_member(member);
		if (i && (errno = pthread_create(&member->thread, NULL, work, member)))
			fail("cannot start a thread: %m");
	}
}

static void stop_members(struct team *team)
{
	team->round.size = 0;
	do_round(team->members);
	for (uint32_t i = 0; i < team->size; i++) {
		struct member *member = &team->members[i];

		if (i)
			pthread_join(member->thread, NULL);
		if (!i || !team->options->turns)
			ends_disconnect(member->ends[ROLE_CLIENT], member->ends[ROLE_SERVER]);
		for (enum role role = ROLE_CLIENT; role < ROLES; role++) {
			flow_finish(&member->flows[role]);
			if (member->ends[role] == &member->own_ends[role])
				end_free_memory(member->ends[role]);
		}
	}
	free(team->members);
}

void team_open(struct team *team, const struct options *options, bool server)
{
	*team = (struct team){ .options = options };
	end_open(&team->first, options, server);
}

static void with_only_end(struct team *team, void (*action)(struct end *client, struct end *server))
{
	struct end *end = &team->first;

	if (team->options->operation != OPERATION_REGISTER)
		action(end->server ? NULL : end, end->server ? end : NULL);
}

void team_start(struct team *team)
{
	if (options_need_flows(team->options)) {
		start_members(team);
		return;
	}
	with_only_end(team, ends_connect);
	if (team->options->measure == MEASURE_HANDOVER)
		handover_init(&team->first);
	else if (team->options->measure == MEASURE_CHURN)
		churn_init(&team->churn, &team->first);
	else
		traffic_init(&team->traffic, &team->first);
}

void team_close(struct team *team)
{
	if (team->churn.end)
		churn_finish(&team->churn);
	if (team->members)
		stop_members(team);
	else
		with_only_end(team, ends_disconnect);
	end_close(&team->first);
}

void team_prepare(struct team *team, const struct round *round)
{
	if (team->traffic.end)
		traffic_prepare(&team->traffic, round);
}

/* Threads that stream side by side are timed from the first start to the last end. */
static void add_times(const struct team *team, struct result *result)
{
	const bool side_by_side =
		team->options->measure == MEASURE_BANDWIDTH && !team->options->turns;
	uint64_t began = UINT64_MAX, ended = 0, ticks = 0;

	for (uint32_t i = 0; i < team->size; i++) {
		const struct member *member = &team->members[i];

		began = MIN(began, member->began);
		ended = MAX(ended, member->ended);
		ticks += member->ticks;
		histogram_merge(&result->intervals, &member->intervals);
	}
	result->ticks += side_by_side ? ended - began : ticks;
}

uint64_t team_run(struct team *team, const struct round *round, struct result *result)
{
	uint64_t verified = 0;

	if (team->options->measure == MEASURE_HANDOVER) {
		handover_run(&team->first, round, result, &team->handovers);
		return 0;
	}
	if (team->churn.end)
		return churn_run(&team->churn, round, result);
	if (!team->members) {
		traffic_run(&team->traffic, round, result);
		return team->traffic.verified;
	}
	team->round = *round;
	do_round(team->members);
	if (result)
		add_times(team, result);
	for (uint32_t i = 0; i < team->size; i++) {
		for (enum role role = ROLE_CLIENT; role < ROLES; role++) {
			verified += team->members[i].flows[role].verified;
			team->members[i].flows[role].verified = 0;
		}
	}
	return verified;
}

uint64_t team_messages(const struct team *team)
{
	uint64_t count = __atomic_load_n(&team->traffic.message, __ATOMIC_RELAXED) +
			 __atomic_load_n(&team->churn.cycles, __ATOMIC_RELAXED) +
			 __atomic_load_n(&team->handovers, __ATOMIC_RELAXED);

	for (uint32_t i = 0; i < team->size; i++)
		count += flow_sent(&team->members[i].flows[ROLE_CLIENT]);
	return count;
}
