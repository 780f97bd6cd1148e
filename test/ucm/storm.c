/* Many calls with random plans at once, among few ranks so that they cross, in bad weather. */
#include "test/ucm/job.h"
#include "test/ucm/suites.h"

#define SEEDS 40
#define RANKS 5
#define CALLS 400
#define RESTARTS 6

/* From nothing to a minute, spread over the magnitudes so that every state is hit. */
static uint64_t draw_time(struct network *network)
{
	return DAPL_MICROSECONDS(network_draw(network, 1U << network_draw(network, 27)));
}

static struct plan draw_plan(struct network *network)
{
	struct plan plan = { 0 };

	/* Calls start in bursts, which overflow the receive queues. */
	plan.start = SECONDS(network_draw(network, RESTARTS));
	plan.think = draw_time(network);
	plan.preparing = network_draw(network, 2) ? 0 : draw_time(network);
	plan.answer = network_draw(network, 2) ? ACCEPT : network_draw(network, ANSWER_COUNT);
	plan.datagram = !network_draw(network, 6);
	plan.unprepared = !network_draw(network, 12);
	for (enum role role = ACTIVE; role <= PASSIVE; role++) {
		plan.ranks[role] = network_draw(network, RANKS);
		plan.conduct[role].action = network_draw(network, ACTION_COUNT);
		plan.conduct[role].after = draw_time(network);
		plan.conduct[role].hold = network_draw(network, 2) ? 0 : 5 * draw_time(network);
	}
	return plan;
}

static void storm(uint32_t debians, uint32_t restarts)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct job job;
		struct network *network = &job.network;

		job_init(&job, RANKS, debians, CALLS, seed);
		network->queue_size = 16;
		network->weather = (struct weather){
			.drop = 15, .duplicate = 15, .delay = 30, .delay_max_ms = 2000
		};
		for (uint32_t i = 0; i < CALLS; i++) {
			const struct plan plan = draw_plan(network);

			job_add(&job, &plan);
		}
		/* Only ids keep a Debian peer's message from the wrong incarnation. */
		for (uint32_t i = 1; i <= restarts; i++) {
			network_run(network, SECONDS(i) - 1);
			job_restart(&job, debians + network_draw(network, RANKS - debians),
				    !debians);
		}
		CU_ASSERT_EQUAL(job_finish(&job), 0);
		CU_ASSERT(job.established > CALLS / 4);
		job_destroy(&job);
	}
}

static void among_ours(void)
{
	storm(0, 0);
}

static void with_restarts(void)
{
	storm(0, RESTARTS);
}

static void with_debian_peers(void)
{
	storm(2, 0);
	storm(2, RESTARTS);
}

CU_TestInfo storm_tests[] = {
	{ "among ours", among_ours },
	{ "with restarts", with_restarts },
	{ "with Debian's peers", with_debian_peers },
	CU_TEST_INFO_NULL,
};
