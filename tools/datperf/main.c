/* datperf: the client leads the server through the rounds of a test, one size after another. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datperf/report.h"

#define DEFAULT_ADAPTER "shm"
#define WARMUP_MESSAGES 1000u
#define WARMUP_BYTES (64u << 20)
/* A test of a given duration starts with a round this short, and each may be this much longer. */
#define ROUND_GROWTH 16
#define ROUND_MAX UINT32_MAX

static bool has_peer(const struct options *options)
{
	return options->operation != OPERATION_REGISTER;
}

static void lead_round(struct traffic *traffic, const struct round *round, struct result *result)
{
	const bool peer = has_peer(&traffic->options);

	traffic_prepare(traffic, round);
	if (peer) {
		channel_send(MESSAGE_ROUND,
			     &(struct message){
				     .words = { round->size, round->untimed, round->timed } });
		channel_receive(MESSAGE_READY);
	}
	traffic_run(traffic, round, result);
	result->iterations += round->timed;
	result->verified += traffic->verified;
	if (peer)
		result->verified += channel_receive(MESSAGE_DONE).words[0];
}

static void follow_rounds(struct traffic *traffic)
{
	for (;;) {
		const struct message order = channel_receive(MESSAGE_ROUND);
		const struct round round = { (uint32_t)order.words[0], order.words[1],
					     order.words[2] };

		if (order.words[0] == 0)
			return;
		if (order.words[0] > traffic->options.size || round.untimed > ROUND_MAX ||
		    round.timed > ROUND_MAX)
			fail("the client asked for a round that is out of range");
		traffic_prepare(traffic, &round);
		channel_send(MESSAGE_READY, &(struct message){ 0 });
		traffic_run(traffic, &round, NULL);
		channel_send(MESSAGE_DONE, &(struct message){ .words = { traffic->verified } });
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

static void measure_size(struct traffic *traffic, uint32_t size, struct report *report)
{
	static struct result result;
	const struct options *options = &traffic->options;
	struct round round = {
		.size = size,
		.untimed = options->warmup != UNSET
				   ? options->warmup
				   : MIN(WARMUP_MESSAGES, howmany(WARMUP_BYTES, size)),
		.timed = options->iterations ? options->iterations : ROUND_GROWTH,
	};

	memset(&result, 0, sizeof(result));
	result.size = size;
	while (round.timed) {
		if (options->measure == MEASURE_LATENCY)
			round.untimed = MAX(round.untimed, 1);
		lead_round(traffic, &round, &result);
		round.untimed = 0;
		round.timed = messages_left(options, &result);
	}
	report_result(report, &result);
}

static void measure(struct end *end, struct report *report)
{
	const struct options *options = end->options;
	struct traffic traffic;

	traffic_init(&traffic, end);
	report_begin(report, end);
	for (uint32_t size = options->all_sizes ? 1 : options->size; size <= options->size;
	     size *= 2)
		measure_size(&traffic, size, report);
}

static void run_alone(const struct options *options, struct report *report)
{
	struct end end;

	end_open(&end, options, false);
	measure(&end, report);
	end_close(&end);
}

static void run_client(const struct options *options, int fd, struct report *report)
{
	struct message hello = { 0 };
	struct end end;

	channel_start(fd, "server", options->loopback, options->timeout_s);
	end_open(&end, options, false);
	options_encode(options, hello.words);
	snprintf(hello.bytes, sizeof(hello.bytes), "%s", options->adapter);
	channel_send(MESSAGE_OPTIONS, &hello);
	end_connect(&end);
	measure(&end, report);
	channel_send(MESSAGE_ROUND, &(struct message){ 0 });
	end_disconnect(&end);
	end_close(&end);
	channel_finish();
}

static void run_server(struct options options, int fd)
{
	struct traffic traffic;
	struct end end;

	channel_start(fd, "client", options.loopback, options.timeout_s);
	const struct message hello = channel_receive(MESSAGE_OPTIONS);
	options_decode(&options, hello.words);
	channel_set_timeout(options.timeout_s);
	if (!options.adapter)
		options.adapter = hello.bytes;
	if (options.cpu == UNSET || options.loopback)
		options.cpu = options.server_cpu;

	end_open(&end, &options, true);
	end_connect(&end);
	traffic_init(&traffic, &end);
	follow_rounds(&traffic);
	end_disconnect(&end);
	end_close(&end);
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
		run_alone(&options, &report);
	else if (options.loopback)
		run_loopback(&options, &report);
	else
		run_client(&options, channel_dial(options.host, options.port, options.timeout_s),
			   &report);
	report_finish(&report);
	return EXIT_SUCCESS;
}
