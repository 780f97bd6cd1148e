/* One call between two ranks, with chosen messages lost or doubled. */
#include "providers/ucm/table.h"
#include "test/ucm/job.h"
#include "test/ucm/suites.h"

#define LATER SECONDS(120)

static const struct {
	struct plan plan;
	uint32_t messages, established; /* when nothing is lost */
} courses[] = {
	{ { .conduct[ACTIVE] = { .action = DISCONNECT, .after = LATER } }, 5, 2 },
	{ { .conduct[PASSIVE] = { .action = BREAK, .after = LATER } }, 5, 2 },
	{ { .conduct[ACTIVE].action = RELEASE_IN_REPORT }, 5, 2 },
	{ { .answer = REJECT }, 2, 0 },
	{ { .answer = NO_LISTENER }, 2, 0 },
	{ { .datagram = true }, 3, 2 },
	{ { .unprepared = true, .conduct[ACTIVE].hold = SECONDS(600) }, 3, 0 },
	/* The disconnects cross: the accept is one message later than the connect. */
	{ { .conduct = { { .action = DISCONNECT, .after = LATER + DAPL_MICROSECONDS(30) },
			 { .action = DISCONNECT, .after = LATER } } },
	  7,
	  2 },
};

static struct call *begin(struct job *job, struct plan plan, uint32_t debians)
{
	job_init(job, 2, debians, 2, 1);
	plan.ranks[PASSIVE] = 1;
	return job_add(job, &plan);
}

static uint64_t run_course(size_t course, struct weather weather, uint32_t debians)
{
	struct job job;

	begin(&job, courses[course].plan, debians);
	job.network.weather = weather;
	CU_ASSERT_EQUAL(job_finish(&job), 0);
	CU_ASSERT_EQUAL(job.established, courses[course].established);
	job_destroy(&job);
	return job.network.sent;
}

static void nothing_is_repeated_without_loss(void)
{
	for (size_t i = 0; i < COUNT(courses); i++)
		CU_ASSERT_EQUAL(run_course(i, (struct weather){ 0 }, 0), courses[i].messages);
}

static void any_of_the_first_messages_may_be_lost_or_doubled(void)
{
	for (size_t i = 0; i < COUNT(courses); i++) {
		for (uint64_t set = 1; set < 1 << 7; set++) {
			for (uint32_t debians = 0; debians < 2; debians++) {
				run_course(i, (struct weather){ .drop_these = set }, debians);
				run_course(i, (struct weather){ .duplicate_these = set }, debians);
			}
		}
	}
}

/* It takes far longer than the repeats of an unanswered request last. */
static void slow_acceptor_is_awaited_and_not_flooded(void)
{
	struct job job;

	begin(&job, (struct plan){ .think = SECONDS(900) }, 0);
	CU_ASSERT_EQUAL(job_finish(&job), 0);
	CU_ASSERT_EQUAL(job.established, 2);
	CU_ASSERT(job.network.requests <= 900 / 5);
	job_destroy(&job);
}

static void silent_peer_is_unreachable(void)
{
	struct job job;
	const struct end *end = &begin(&job, (struct plan){ 0 }, 0)->ends[ACTIVE];

	job.network.weather.drop = 100;
	network_run(&job.network, DAPL_NEVER);
	CU_ASSERT(end->ended && end->outcome == DAPL_UNREACHABLE);
	CU_ASSERT_EQUAL(job.network.sent, job.network.ranks->protocol.timing.retries + 1U);
	CU_ASSERT(job.network.now > SECONDS(120) && job.network.now < SECONDS(220));
	CU_ASSERT_EQUAL(job.network.ranks->protocol.count, 0);
	job_destroy(&job);
}

static void unanswered_reply_fails_the_accept(void)
{
	struct job job;
	const struct end *end = &begin(&job, (struct plan){ 0 }, 0)->ends[PASSIVE];

	job.network.weather.drop_these = ~UINT64_C(1);
	network_run(&job.network, DAPL_NEVER);
	CU_ASSERT(end->ended && end->outcome == DAPL_FAILED);
	CU_ASSERT_EQUAL(job.established, 0);
	job_destroy(&job);
}

static void reply_to_an_old_incarnation_is_refused(void)
{
	struct job job;
	const struct call *old = begin(&job, (struct plan){ .think = SECONDS(2) }, 0);
	const struct plan plan = { .ranks[PASSIVE] = 1, .think = SECONDS(5) };

	network_run(&job.network, SECONDS(1));
	job_restart(&job, 0, true);

	const struct call *fresh = job_add(&job, &plan);
	CU_ASSERT_EQUAL(job_finish(&job), 0);
	CU_ASSERT(old->ends[PASSIVE].ended && old->ends[PASSIVE].outcome == DAPL_REFUSED);
	CU_ASSERT(fresh->ends[ACTIVE].established && fresh->ends[PASSIVE].established);
	job_destroy(&job);
}

static void finished_requests_are_remembered_up_to_a_limit(void)
{
	const uint32_t calls = LINGERING_MAX + 100;
	struct job job;

	job_init(&job, 2, 0, calls, 1);
	for (uint32_t i = 0; i < calls; i++)
		job_add(&job, &(struct plan){ .ranks[PASSIVE] = 1,
					      .start = DAPL_MICROSECONDS(100 * i),
					      .answer = REJECT });
	network_run(&job.network, SECONDS(10));
	CU_ASSERT_EQUAL(job.network.ranks[1].protocol.count, LINGERING_MAX);
	CU_ASSERT_EQUAL(job_finish(&job), 0);
	job_destroy(&job);
}

/* Enough incarnations are tried that some share a bucket with the first. */
static void restarted_caller_is_new_even_with_the_same_numbers(void)
{
	struct job job;
	const struct call *call = begin(&job, (struct plan){ .think = SECONDS(2) }, 0);

	network_run(&job.network, SECONDS(1));

	const struct exchange *offer = call->ends[PASSIVE].exchange;
	struct cm_side caller = offer->peer;
	CU_ASSERT_PTR_EQUAL(table_by_requester(offer->protocol, &caller), offer);
	for (int i = 0; i < 1000; i++) {
		caller.incarnation++;
		CU_ASSERT_PTR_NULL(table_by_requester(offer->protocol, &caller));
	}
	job_destroy(&job);
}

CU_TestInfo exchange_tests[] = {
	{ "clean", nothing_is_repeated_without_loss },
	{ "lost or doubled", any_of_the_first_messages_may_be_lost_or_doubled },
	{ "slow acceptor", slow_acceptor_is_awaited_and_not_flooded },
	{ "silent peer", silent_peer_is_unreachable },
	{ "unanswered reply", unanswered_reply_fails_the_accept },
	{ "old incarnation", reply_to_an_old_incarnation_is_refused },
	{ "restarted caller", restarted_caller_is_new_even_with_the_same_numbers },
	{ "memory", finished_requests_are_remembered_up_to_a_limit },
	CU_TEST_INFO_NULL,
};
