/* The pace of a lane with a quick and a slow transport, by a clock that the test moves. */
#include <sys/param.h>

#include "dapl_common/runtime/runtime.h"
#include "test/unit/unit.h"

static uint64_t clock_time;

static uint64_t read_test_clock(void)
{
	return clock_time;
}

#define dapl_now read_test_clock
#include "dapl_common/runtime/pace.c" // NOLINT(bugprone-suspicious-include)

enum {
	QUICK,
	SLOW
};

static struct runtime runtime;
static struct lane lane;
static struct dapl_evd any_evd;
static bool has_work[2];
static struct looks {
	uint64_t count, thorough, last_at, longest_gap;
} looks;

static bool poll_quick(struct dapl_lane *view, struct dapl_evd *evd)
{
	(void)evd;
	view->busy |= has_work[QUICK];
	return has_work[QUICK];
}

static bool poll_sockets(struct dapl_lane *view, struct dapl_evd *evd)
{
	(void)view;
	looks.count++;
	looks.thorough += !evd;
	looks.longest_gap = MAX(looks.longest_gap, clock_time - looks.last_at);
	looks.last_at = clock_time;
	return has_work[SLOW];
}

/* Polls at random times, up to `gap` nanoseconds apart. Returns how often. */
static uint64_t poll_for(uint64_t time, uint32_t gap)
{
	uint64_t polls = 0;

	looks = (struct looks){ .last_at = clock_time };
	for (const uint64_t end = clock_time + time; clock_time < end; polls++) {
		clock_time += 1 + draw(gap);
		lane_poll(&lane, &any_evd);
	}
	looks.longest_gap = MAX(looks.longest_gap, clock_time - looks.last_at);
	return polls;
}

static void start(bool quick_has_work)
{
	runtime.transport_count = 2;
	runtime.transports[QUICK].ops.poll = poll_quick;
	runtime.transports[SLOW].ops.poll = poll_sockets;
	runtime.transports[SLOW].ops.flags = DAPL_TRANSPORT_POLLS_SLOWLY;
	lane.runtime = &runtime;
	for (size_t i = 0; i < 2; i++)
		lane.views[i] = (struct dapl_lane){ .ia = &runtime.transports[i].pub };
	pace_start(&lane);
	clock_time = DAPL_MILLISECONDS(1000);
	has_work[QUICK] = quick_has_work;
	has_work[SLOW] = false;
	poll_for(DAPL_MILLISECONDS(2), 100);
}

static void idle_sockets_are_looked_at_seldom_and_within_50_us_at_any_rate(void)
{
	for (uint32_t gap = 10; gap <= 20000; gap += gap / 2) {
		start(true);
		poll_for(DAPL_MILLISECONDS(1), gap);
		poll_for(DAPL_MILLISECONDS(5), gap);
		CU_ASSERT(looks.longest_gap <= DAPL_MICROSECONDS(50));
		CU_ASSERT(looks.count <= 5000 / 20 + 1);
		CU_ASSERT_EQUAL(looks.thorough, looks.count);
	}
}

static void a_poller_that_turns_to_computing_soon_looks_at_every_poll(void)
{
	start(true);
	looks.count = 0;
	for (int i = 0; i < 100; i++) {
		clock_time += DAPL_MICROSECONDS(100);
		lane_poll(&lane, &any_evd);
	}
	CU_ASSERT(looks.count >= 100 - STRIDE);
}

static void sockets_are_looked_at_always_while_all_else_is_idle(void)
{
	start(true);
	has_work[QUICK] = false;
	poll_for(DAPL_MILLISECONDS(2), 100);

	const uint64_t polls = poll_for(DAPL_MILLISECONDS(1), 100);
	CU_ASSERT_EQUAL(looks.count, polls);
}

static void sending_counts_as_work(void)
{
	start(false);
	lane.views[QUICK].busy = true;
	poll_for(DAPL_MICROSECONDS(10), 100);
	poll_for(DAPL_MICROSECONDS(100), 100);
	CU_ASSERT(looks.count <= 6);

	lane.views[SLOW].busy = true;

	const uint64_t polls = poll_for(DAPL_MICROSECONDS(500), 100);
	CU_ASSERT_EQUAL(looks.count, polls);
}

static void neither_starves_the_other_while_both_have_work(void)
{
	start(true);
	has_work[SLOW] = true;
	poll_for(DAPL_MICROSECONDS(50), 100);

	const uint64_t polls = poll_for(DAPL_MILLISECONDS(2), 100);
	CU_ASSERT(looks.count >= polls / 2);
}

CU_TestInfo pace_tests[] = {
	TEST(idle_sockets_are_looked_at_seldom_and_within_50_us_at_any_rate),
	TEST(a_poller_that_turns_to_computing_soon_looks_at_every_poll),
	TEST(sockets_are_looked_at_always_while_all_else_is_idle),
	TEST(sending_counts_as_work),
	TEST(neither_starves_the_other_while_both_have_work),
	CU_TEST_INFO_NULL,
};
