/*
 * ucm's protocol in a simulated job with the default timers. Every rank connects to all below it,
 * starting with rank 0, which is the worst order for the receive queues. Later all disconnect.
 *
 * The CPU time is an upper bound: here all ranks share one processor's caches.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "test/ucm/job.h"

#define TIME_PER_CONNECT DAPL_MICROSECONDS(100)
#define CONNECTED_FOR SECONDS(300)

static void plan_calls(struct job *job)
{
	for (uint32_t to = 0; to < job->network.rank_count; to++) {
		for (uint32_t from = to + 1; from < job->network.rank_count; from++)
			job_add(job,
				&(struct plan){ .ranks = { from, to },
						.start = to * TIME_PER_CONNECT,
						.conduct[ACTIVE] = { .action = DISCONNECT,
								     .after = CONNECTED_FOR } });
	}
}

static size_t state_bytes(const struct network *network)
{
	size_t bytes = 0;

	for (uint32_t i = 0; i < network->rank_count; i++) {
		const struct protocol *protocol = &network->ranks[i].protocol;

		bytes += sizeof(*protocol) + protocol->count * sizeof(struct exchange) +
			 2 * sizeof(void *) * protocol->bucket_count;
	}
	return bytes;
}

static bool measure(uint32_t ranks)
{
	const uint32_t calls = ranks * (ranks - 1) / 2;
	struct job job;

	job_init(&job, ranks, 0, calls, 1);
	plan_calls(&job);

	const clock_t began = clock();
	network_run(&job.network, CONNECTED_FOR - 1);

	const double to_connect = (double)job.network.sent;
	const double bytes = (double)state_bytes(&job.network);
	const bool correct = !job_finish(&job) && job.established == 2 * calls;
	const double seconds = (double)(clock() - began) / CLOCKS_PER_SEC;

	printf("%5" PRIu32 " %11" PRIu32 " %8.2f %10.2f %8.2f %7.1f %7.0f %11.2f%s\n", ranks, calls,
	       to_connect / calls, ((double)job.network.sent - to_connect) / calls,
	       (double)job.network.overflowed / calls, 1e6 * seconds / calls, bytes / calls,
	       (double)job.last_established_at / SECONDS(1), correct ? "" : "  FAILED");
	job_destroy(&job);
	return correct;
}

int main(void)
{
	static const uint32_t sizes[] = { 100, 256, 512, 1024 };
	bool correct = true;

	puts("ucm, simulated all-to-all. Per connection, both ends together: messages to connect "
	     "and\n"
	     "to disconnect, those lost to a full queue, CPU time with the simulator's, and "
	     "state.\n"
	     "ranks connections  connect disconnect     lost  CPU us   bytes  all up (s)");
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		correct &= measure(sizes[i]);
	return correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
