/* datstat: the command line, and repeating a report. */
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/datstat/datstat.h"

#define EXIT_USAGE 2
#define SECONDS_MIN 0.01
#define SECONDS_MAX 86400.0

static const char usage[] =
	"usage: datstat [OPTION...] [PID...]\n"
	"Lists your processes that have a DAT adapter open, or shows what these are doing.\n\n"
	"  -w, --watch             repeat, and show rates\n"
	"  -i, --interval SECONDS  between two reports (1); implies --watch\n"
	"  -n, --count N           stop after N reports; implies --watch\n"
	"  -j, --json              print JSON: with --watch, one line for each report\n"
	"  -p, --prometheus        print Prometheus's text format\n"
	"  -t, --timeout SECONDS   wait this long for an answer (2)\n"
	"  -h, --help              print this text\n"
	"      --version           print the version";

struct options {
	bool watch, json, prometheus;
	double interval, timeout;
	long count; /* or 0 */
	struct named *pids;
	size_t pid_count;
};

static double parse_seconds(const char *option, const char *text)
{
	char *end;
	const double seconds = strtod(text, &end);

	if (*end || !(seconds >= SECONDS_MIN && seconds <= SECONDS_MAX))
		errx(EXIT_USAGE, "%s is from %g to %g seconds, not \"%s\"", option, SECONDS_MIN,
		     SECONDS_MAX, text);
	return seconds;
}

static long parse_positive(const char *what, const char *text)
{
	char *end;
	const long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > INT_MAX)
		errx(EXIT_USAGE, "%s is a number from 1 to %d, not \"%s\"", what, INT_MAX, text);
	return number;
}

static void take_option(struct options *options, int letter)
{
	options->watch |= letter == 'w' || letter == 'i' || letter == 'n';
	options->json |= letter == 'j';
	options->prometheus |= letter == 'p';
	if (letter == 'i')
		options->interval = parse_seconds("--interval", optarg);
	if (letter == 't')
		options->timeout = parse_seconds("--timeout", optarg);
	if (letter == 'n')
		options->count = parse_positive("--count", optarg);
	if (letter == '?')
		errx(EXIT_USAGE, "--help lists the options");
	if (letter == 'h' || letter == 'v') {
		puts(letter == 'h' ? usage : "datstat " NUDAPL_VERSION);
		exit(EXIT_SUCCESS);
	}
}

static void take_pid(struct options *options, pid_t pid)
{
	for (size_t i = 0; i < options->pid_count; i++) {
		if (options->pids[i].pid == pid)
			return;
	}
	options->pids[options->pid_count++].pid = pid;
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "watch", no_argument, NULL, 'w' },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		{ "timeout", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	struct options options = { .interval = 1,
				   .timeout = 2,
				   .pids = calloc((size_t)argc, sizeof(struct named)) };

	if (!options.pids)
		err(EXIT_FAILURE, "cannot read the arguments");
	for (int letter; (letter = getopt_long(argc, argv, "wi:n:jpt:h", known, NULL)) != -1;)
		take_option(&options, letter);
	if (options.prometheus && (options.json || options.watch))
		errx(EXIT_USAGE, "--prometheus goes with neither --json nor --watch");
	while (optind < argc)
		take_pid(&options, (pid_t)parse_positive("a PID", argv[optind++]));
	return options;
}

static void print(const struct options *options, json_object *report)
{
	if (options->prometheus) {
		print_prometheus(report);
	} else if (options->json && options->watch) {
		puts(json_object_to_json_string_ext(report, JSON_C_TO_STRING_NOSLASHESCAPE));
	} else if (options->json) {
		print_json(report);
	} else {
		if (options->watch)
			fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
		(options->pid_count ? print_details : print_list)(report);
	}
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the report");
}

/* A process may open its adapter late, or again. */
static bool is_over(const struct options *options)
{
	for (size_t i = 0; i < options->pid_count; i++) {
		if (options->pids[i].accessible)
			return false;
	}
	return options->pid_count;
}

/* Returns the last report. The first only gives the second its rates. */
static json_object *watch(const struct options *options, json_object *before)
{
	const struct timespec pause = {
		(time_t)options->interval,
		(long)((options->interval - (double)(time_t)options->interval) * 1e9)
	};

	for (long done = 0; !is_over(options) && (!options->count || done < options->count);
	     done++) {
		nanosleep(&pause, NULL);

		json_object *report = ask(options->pids, options->pid_count, options->timeout);
		rates_add(report, before);
		json_object_put(before);
		before = report;
		if (!options->pid_count || length_at(report, "processes"))
			print(options, report);
	}
	return before;
}

/* Each adapter that has yet to answer takes a descriptor. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
	const struct options options = parse_options(argc, argv);

	allow_many_files();

	json_object *report = ask(options.pids, options.pid_count, options.timeout);
	if (options.watch)
		report = watch(&options, report);
	else
		print(&options, report);

	bool all_found = true;
	for (size_t i = 0; i < options.pid_count; i++)
		all_found &= options.pids[i].shown;
	json_object_put(report);
	free(options.pids);
	return all_found ? EXIT_SUCCESS : EXIT_FAILURE;
}
