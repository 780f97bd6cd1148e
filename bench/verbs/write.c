/*
 * What callgrind counts: 8-byte writes, each posted and then reaped by one dequeue that succeeds.
 * run.sh names the two exported functions to callgrind, and reads the last round's dump.
 */
#define GROUP "bench"
#include "tools/datcheck/fixture.h"

#define WRITES 200
#define MAX_PAUSE (100 * MILLISECOND)

void uncounted_pause(DAT_TIMEOUT pause);
bool counted_round(DAT_TIMEOUT pause);

/* Leaves the write time to complete, without a call into the library. */
__attribute__((noinline)) void uncounted_pause(DAT_TIMEOUT pause)
{
	EVENTUALLY(slot_holds(server, 0, sizeof(uint64_t)));
	blank(slot(server, 0), SLOT);
	nap(pause);
}

/* Whether every dequeue succeeded at once. */
__attribute__((noinline)) bool counted_round(DAT_TIMEOUT pause)
{
	DAT_LMR_TRIPLET source = local_slot(client, 0, sizeof(uint64_t));
	DAT_RMR_TRIPLET target = remote_slot(server, 0, sizeof(uint64_t));
	DAT_EVENT event;

	for (int n = 0; n < WRITES; n++) {
		/* An assertion that holds would add its calls into CUnit to the count. */
		if (dat_ep_post_rdma_write(client->ep, 1, &source, cookie(0), &target, 0))
			check_failed(SITE("the post"), "failed");
		uncounted_pause(pause);
		if (dat_evd_dequeue(client->request_evd, &event) != DAT_SUCCESS) {
			expect_completion(client->request_evd, 0, DAT_DTO_SUCCESS);
			return false;
		}
		if (event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
			check_failed(SITE("the write"), "failed");
	}
	return true;
}

CASE(writes)
{
	DAT_TIMEOUT pause = 2 * MILLISECOND;

	connect_pair();
	fill_slot(client, 0, sizeof(uint64_t));
	/* The first round pays for lazy binding and the like. */
	counted_round(pause);
	while (!counted_round(pause)) {
		pause *= 2;
		CHECK(pause < MAX_PAUSE);
	}
}
