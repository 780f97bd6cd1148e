/* datperf: the client leads the server through the rounds of a test, one size after another. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datperf/others.h"
#include "tools/datperf/progress.h"
#include "tools/datperf/report.h"
#include "tools/datperf/team.h"

#define DEFAULT_ADAPTER "shm"
#define WARMUP_MESSAGES 1000u
#define WARMUP_CONNECTIONS 10u
#define WARMUP_BYTES (64u << 20)
/* A test of a given duration starts with a round this short, and each may be this much longer. */
#define ROUND_GROWTH 16
#define ROUND_MAX UINT32_MAX

static bool has_peer(const struct options *options)
{
	return options->operation != OPERATION_REGISTER && !options->self;
}

static void lead_round(struct team *team, const struct round *round, struct result *result)
{
	const bool peer = has_peer(team->options);

	team_prepare(team, round);
	if (peer) {
		channel_send(MESSAGE_ROUND,
			     &(struct message){
				     .words = { round->size, round->untimed, round->timed } });
		channel_receive(MESSAGE_READY);
	}

	const struct usage start = usage_now();
	result->verified += team_run(team, round, result);
	usage_add(&result->client, usage_since(start));
	result->iterations += round->timed;
	if (peer) {
		const struct message done = channel_receive(MESSAGE_DONE);

		result->verified += done.words[0];
		usage_add(&result->server,
			  (struct usage){ done.words[1], done.words[2], done.words[3] });
	}
}

static void follow_round(struct team *team, const struct round *round)
{
	team_prepare(team, round);

	const struct usage start = usage_now();
	channel_send(MESSAGE_READY, &(struct message){ 0 });
	const uint64_t verified = team_run(team, round, NULL);
	const struct usage used = usage_since(start);

	channel_send(MESSAGE_DONE,
		     &(struct message){ .words = { verified, used.user_ns, used.system_ns,
						   used.elapsed_ns } });
}

static void follow_rounds(struct team *team)
{
	for (;;) {
		const struct message order = channel_receive(MESSAGE_ROUND);
		const struct round round = { (uint32_t)order.words[0], order.words[1],
					     order.words[2] };

		if (order.words[0] == 0)
			return;
		if (order.words[0] > team->options->size || round.untimed > ROUND_MAX ||
		    round.timed > ROUND_MAX)
			fail("the client asked for a round that is out of range");
		follow_round(team, &round);
	}
}

/* How many more messages would fill the duration, at the pace so far. */
static uint64_t messages_left(const struct options *options, const struct result *result)
{
	const double spent = ticks_to_seconds(result->ticks),
		     left = options->duration_ms / 1e3 - spent;
	const double done = (double)result->iterations;

	if (left <= 0)
		return 0;
	return (uint64_t)MIN(done * MIN(1.01 * left / spent, ROUND_GROWTH) + 1, ROUND_MAX);
}

static uint32_t warmup(const struct options *options, uint32_t size)
{
	if (options->warmup != UNSET)
		return options->warmup;
	if (options->measure == MEASURE_HANDOVER)
		return 0;
	return MIN(options->measure == MEASURE_CHURN ? WARMUP_CONNECTIONS : WARMUP_MESSAGES,
		   howmany(WARMUP_BYTES, size));
}

static void measure_size(struct team *team, uint32_t size, struct report *report)
{
	static struct result result;
	const struct options *options = team->options;
	struct round round = {
		.size = size,
		.untimed = warmup(options, size),
		.timed = options->iterations ? options->iterations : ROUND_GROWTH,
	};

	progress_begin(&round);
	memset(&result, 0, sizeof(result));
	result.size = size;
	while (round.timed) {
		if (options->measure == MEASURE_LATENCY)
			round.untimed = MAX(round.untimed, 1);
		lead_round(team, &round, &result);
		round.untimed = 0;
		round.timed = messages_left(options, &result);
	}
	report_result(report, &result);
}

/* `fd` is the channel to the server, if there is one. */
static void run_client(const struct options *options, int fd, struct report *report)
{
	static struct beside_result beside;
	struct team team;

	if (options->beside == BESIDE_STOPPED)
		stopped_fork(options, fd);
	if (options_novelty(options))
		channel_require(options_novelty(options));
	if (has_peer(options))
		channel_start(fd, "server", options->loopback, options->timeout_s);
	else if (options->self)
		channel_start_alone(options->timeout_s);
	team_open(&team, options, false);
	if (has_peer(options))
		options_send(options);
	team_start(&team);
	others_start(&team.first);
	beside_start(&team.first, &beside);
	report_begin(report, &team.first);
	progress_start(&team);
	for (uint32_t size = options->all_sizes ? 1 : options->size; size <= options->size;
	     size *= 2)
		measure_size(&team, size, report);
	progress_stop();
	beside_stop();
	others_stop();
	report_beside(report, &beside);
	if (has_peer(options))
		channel_send(MESSAGE_ROUND, &(struct message){ 0 });
	team_close(&team);
	if (has_peer(options))
		channel_finish();
}

static void run_server(struct options options, int fd)
{
	static struct beside_result beside;
	char adapter[MESSAGE_BYTES];
	struct team team;

	channel_start(fd, "client", options.loopback, options.timeout_s);
	options_receive(&options, adapter);
	channel_set_timeout(options.timeout_s);
	if (!options.adapter)
		options.adapter = adapter;
	if (options.cpu == UNSET || options.loopback)
		options.cpu = options.server_cpu;
	if (options.beside == BESIDE_STOPPED)
		options.beside = BESIDE_NOTHING;

	team_open(&team, &options, true);
	team_start(&team);
	others_start(&team.first);
	beside_start(&team.first, &beside);
	follow_rounds(&team);
	beside_stop();
	others_stop();
	team_close(&team);
	channel_finish();
}

static void run_loopback(const struct options *options, struct report *report)
{
	int fds[2], status;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		fail("cannot make a socket pair: %m");
	const pid_t server = fork();
	if (server < 0)
		fail("cannot start the server: %m");
	if (server == 0) {
		/* Even a server that has been stopped must not outlive its client. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(fds[0]);
		run_server(*options, fds[1]);
		exit(EXIT_SUCCESS);
	}
	close(fds[1]);
	run_client(options, fds[0], report);
	if (waitpid(server, &status, 0) == server && status != 0)
		fail("the server failed while it was exiting");
}

int main(int argc, char **argv)
{
	struct options options;
	struct report report;

	options_parse(&options, argc, argv);
	if (has_peer(&options) && !options.host && !options.loopback) {
		run_server(options, channel_accept(options.bind, options.port));
		return EXIT_SUCCESS;
	}

	if (!options.adapter)
		options.adapter = DEFAULT_ADAPTER;
	if (!has_peer(&options))
		run_client(&options, -1, &report);
	else if (options.loopback)
		run_loopback(&options, &report);
	else
		run_client(&options, channel_dial(options.host, options.port, options.timeout_s),
			   &report);
	report_finish(&report);
	return EXIT_SUCCESS;
}
