#include "test/ucm/job.h"

#include <err.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FAULTS_SHOWN 3

/* A call's number is also that of both its data QPs, which is how a message leads back to it. */
static uint32_t number_of(const struct call *call)
{
	return (uint32_t)(call - call->job->calls);
}

static void require(const struct call *call, bool holds, const char *invariant)
{
	if (!holds && call->job->faults++ < FAULTS_SHOWN)
		warnx("seed %" PRIu64 ", call %" PRIu32 ": not true that %s", call->job->seed,
		      number_of(call), invariant);
}

static enum role role_of(const struct end *end)
{
	return end == &end->call->ends[ACTIVE] ? ACTIVE : PASSIVE;
}

static const struct conduct *conduct_of(const struct end *end)
{
	return &end->call->plan.conduct[role_of(end)];
}

static struct dapl_private_data data_of(const struct call *call, enum role role,
					uint8_t bytes[CM_DATA_MAX])
{
	const uint32_t key = 2 * number_of(call) + role + 1;

	for (uint32_t i = 0; i < CM_DATA_MAX; i++)
		bytes[i] = (uint8_t)(key + 7 * i);
	return (struct dapl_private_data){ bytes, key % (CM_DATA_MAX + 1) };
}

static void check_data(const struct call *call, enum role from, const struct dapl_private_data *got)
{
	uint8_t bytes[CM_DATA_MAX];
	const size_t size = data_of(call, from, bytes).size;

	require(call, got && got->size == size && !memcmp(got->bytes, bytes, size),
		"private data arrives as it was sent");
}

static struct cm_side describe(const struct call *call, enum role role)
{
	struct cm_side side = network_address(call->plan.ranks[role]);

	side.address.qpn = number_of(call);
	side.address.qp_type = call->plan.datagram ? IBV_QPT_UD : IBV_QPT_RC;
	return side;
}

static void proceed(struct end *end, enum phase phase, uint64_t delay)
{
	const struct call *call = end->call;

	end->phase = phase;
	network_after(&call->job->network.ranks[call->plan.ranks[role_of(end)]], &end->timer,
		      delay);
}

static struct exchange *let_go(struct end *end)
{
	struct exchange *exchange = end->exchange;

	end->exchange = NULL;
	if (end->preparation.started)
		network_after(rank_of(exchange), &end->preparation, DAPL_NEVER);
	proceed(end, GONE, DAPL_NEVER);
	return exchange;
}

static void get_under_way(struct end *end)
{
	const struct conduct *conduct = conduct_of(end);
	const bool timed = conduct->action != STAY && conduct->action != RELEASE_IN_REPORT;

	proceed(end, UNDER_WAY, timed ? conduct->after : DAPL_NEVER);
}

static void dial(struct end *end)
{
	const struct call *call = end->call;
	struct rank *rank = &call->job->network.ranks[call->plan.ranks[ACTIVE]];
	const struct cm_side self = describe(call, ACTIVE);
	struct cm_side peer = network_address(call->plan.ranks[PASSIVE]);
	uint8_t bytes[CM_DATA_MAX];

	peer.port = UINT16_MAX;
	end->exchange =
		protocol_connect(&rank->protocol, end, &self, &peer, data_of(call, ACTIVE, bytes));
	if (!end->exchange)
		err(EXIT_FAILURE, "connect");
	get_under_way(end);
}

static void answer(struct end *end)
{
	struct call *call = end->call;
	const struct cm_side self = describe(call, PASSIVE);
	uint8_t bytes[CM_DATA_MAX];

	if (call->plan.answer == REJECT) {
		protocol_reject(let_go(end), data_of(call, PASSIVE, bytes));
	} else if (call->plan.answer == ACCEPT && protocol_prepare_accept(end->exchange, &self)) {
		call->accepted = true;
		protocol_accept(end->exchange, data_of(call, PASSIVE, bytes));
		get_under_way(end);
	} else {
		protocol_release(let_go(end), false);
	}
}

static void act(struct end *end)
{
	const struct conduct *conduct = conduct_of(end);
	const bool can_disconnect = end->established || role_of(end) == PASSIVE;

	end->acted = true;
	if (conduct->action > DISCONNECT_AND_RELEASE || !can_disconnect) {
		protocol_release(let_go(end), conduct->action == BREAK);
		return;
	}
	protocol_disconnect(end->exchange);
	proceed(end, LEAVING, conduct->action == DISCONNECT ? DAPL_NEVER : conduct->hold);
}

static void step(struct dapl_timer *timer)
{
	struct end *end = container_of(timer, struct end, timer);

	if (end->phase == UNBORN)
		dial(end);
	else if (end->phase == OFFERED)
		answer(end);
	else if (end->phase == UNDER_WAY)
		act(end);
	else
		protocol_release(let_go(end), false);
}

static void *requested(struct exchange *exchange, const struct cm_message *request)
{
	struct job *job = container_of(rank_of(exchange)->network, struct job, network);
	struct call *call = &job->calls[request->from.address.qpn];
	struct end *end = &call->ends[PASSIVE];
	const struct dapl_private_data data = cm_data(request);
	const bool remembered = call->offered && job->network.now - call->offered_at <
							 exchange->protocol->timing.linger;

	require(call, !remembered && !end->exchange, "a request is offered once");
	check_data(call, ACTIVE, &data);
	call->offered = true;
	call->offered_at = job->network.now;
	if (call->plan.answer == NO_LISTENER || end->phase != UNBORN)
		return NULL;
	end->exchange = exchange;
	proceed(end, OFFERED, call->plan.think);
	return end;
}

static void be_prepared(struct dapl_timer *timer)
{
	const struct end *end = container_of(timer, struct end, preparation);

	protocol_prepared(end->exchange,
			  end->call->plan.unprepared ? DAPL_FAILED : DAPL_ESTABLISHED);
}

static void prepare(struct exchange *exchange)
{
	struct end *end = exchange->owner;

	end->preparation.expired = be_prepared;
	if (end->call->plan.preparing)
		network_after(rank_of(exchange), &end->preparation, end->call->plan.preparing);
	else
		be_prepared(&end->preparation);
}

static void established(struct end *end, const struct dapl_private_data *data)
{
	const struct call *call = end->call;

	require(call, !end->established, "an end is established once");
	require(call, call->accepted && end->exchange->peer.address.qpn == number_of(call),
		"an end is joined to the one that was meant");
	if (role_of(end) == ACTIVE)
		check_data(call, PASSIVE, data);
	else
		require(call, call->ends[ACTIVE].established,
			"the active end is established first");
	end->established = true;
	call->job->established++;
	call->job->last_established_at = call->job->network.now;
	if (call->plan.datagram)
		protocol_release_quietly(let_go(end));
	else if (conduct_of(end)->action == RELEASE_IN_REPORT)
		act(end);
}

static void report(struct exchange *exchange, enum dapl_report what,
		   const struct dapl_private_data *data)
{
	struct end *end = exchange->owner;

	require(end->call, end->exchange == exchange && !end->ended, "nothing follows an outcome");
	if (what == DAPL_ESTABLISHED) {
		established(end, data);
		return;
	}
	if (what == DAPL_REJECTED)
		check_data(end->call, PASSIVE, data);
	end->ended = true;
	end->outcome = what;
	if (conduct_of(end)->hold)
		proceed(end, LEAVING, conduct_of(end)->hold);
	else
		protocol_release(let_go(end), false);
}

static void doubt(struct exchange *exchange)
{
	const struct end *end = exchange->owner;

	require(end->call, !end->established && !end->ended, "only an open request is doubted");
}

void job_init(struct job *job, uint32_t ranks, uint32_t debians, uint32_t calls, uint64_t seed)
{
	static const struct protocol_ops consumer = {
		.requested = requested, .prepare = prepare, .report = report, .doubt = doubt
	};

	*job = (struct job){ .calls = calloc(calls, sizeof(struct call)), .seed = seed };
	if (!job->calls)
		err(EXIT_FAILURE, "calls");
	network_init(&job->network, &consumer, ranks, debians, seed);
}

struct call *job_add(struct job *job, const struct plan *plan)
{
	struct call *call = &job->calls[job->call_count++];
	const struct end end = { .timer.expired = step, .call = call };

	*call = (struct call){ .job = job, .plan = *plan, .ends = { end, end } };
	proceed(&call->ends[ACTIVE], UNBORN, plan->start);
	return call;
}

void job_restart(struct job *job, uint32_t rank, bool same_ids)
{
	for (struct call *call = job->calls; call < job->calls + job->call_count; call++) {
		for (enum role role = ACTIVE; role <= PASSIVE; role++) {
			if (call->plan.ranks[role] != rank || call->ends[ACTIVE].phase == UNBORN)
				continue;
			call->disturbed = true;
			call->offered &= role == ACTIVE;
			if (call->ends[role].exchange)
				let_go(&call->ends[role]);
		}
	}
	network_restart(&job->network.ranks[rank], same_ids);
}

static bool ended_in(const struct end *end, enum dapl_report outcome)
{
	return end->ended && end->outcome == outcome;
}

static bool outcome_fits_answer(const struct call *call)
{
	const struct end *active = &call->ends[ACTIVE];

	if (!active->established && !active->ended)
		return active->acted;
	if (call->plan.answer != ACCEPT)
		return ended_in(active, call->plan.answer == REJECT ? DAPL_REJECTED : DAPL_REFUSED);
	if (ended_in(active, DAPL_REFUSED))
		return call->ends[PASSIVE].acted;
	return call->plan.unprepared ? ended_in(active, DAPL_FAILED) : active->established;
}

/* An end that did nothing itself learns how the other one left. Debian's cannot say "broken". */
static void check_parting(const struct end *end, const struct end *other)
{
	const struct call *call = end->call;
	const struct rank *ranks = call->job->network.ranks;
	const bool broke = conduct_of(other)->action == BREAK &&
			   ranks[call->plan.ranks[role_of(other)]].protocol.self.incarnation;

	if (end->established && !end->acted && other->acted && !call->plan.datagram)
		require(call, ended_in(end, broke ? DAPL_PEER_FAILED : DAPL_CLOSED),
			"an end learns how its peer left");
}

static void check_agreement(const struct call *call)
{
	const struct end *active = &call->ends[ACTIVE], *passive = &call->ends[PASSIVE];

	require(call, outcome_fits_answer(call),
		"a connect has the outcome that its answer implies");
	if (call->accepted && !passive->acted)
		require(call,
			active->established ? passive->established
					    : ended_in(passive, DAPL_REFUSED),
			"both ends agree");
	check_parting(active, passive);
	check_parting(passive, active);
}

/* An idle connection to a peer that has gone is for the keepalive to find, as is done here. */
static void sweep(struct end *end)
{
	if (!end->exchange)
		return;
	require(end->call, end->phase == UNDER_WAY && end->established, "no end waits for ever");
	protocol_release(let_go(end), true);
}

uint32_t job_finish(struct job *job)
{
	network_run(&job->network, DAPL_NEVER);
	for (struct call *call = job->calls; call < job->calls + job->call_count; call++) {
		if (!call->disturbed)
			check_agreement(call);
		sweep(&call->ends[ACTIVE]);
		sweep(&call->ends[PASSIVE]);
	}
	network_run(&job->network, DAPL_NEVER);
	for (uint32_t i = 0; i < job->network.rank_count; i++) {
		const struct protocol *protocol = &job->network.ranks[i].protocol;

		require(job->calls,
			!protocol->count && !protocol->lingering_count &&
				!protocol->disconnecting_count,
			"every table is empty at the end");
	}
	require(job->calls, !job->network.waits_to_debian, "Debian's peers are never told to wait");
	return job->faults;
}

void job_destroy(struct job *job)
{
	network_destroy(&job->network);
	free(job->calls);
}
