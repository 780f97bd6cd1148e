#include "tools/datperf/options.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <dat2/udat.h>

#include "tools/datperf/end.h"

#define EXIT_USAGE 2
#define MIB (1u << 20)
/* With verification each message in flight has a buffer of its own. */
#define VERIFIED_WINDOW_BYTES (16 * MIB)
/* The receives of an SRQ by default: common cards allow just under twice as many. */
#define SRQ_RECEIVES 16384
#define TERMINAL_PROGRESS_MS 2000
/* getopt's value for an option that has no letter. */
#define LONG_ONLY 256

const char *const operation_names[] = { "send",	     "write",	  "read",	  "register",
					"write-imm", "fetch-add", "compare-swap", NULL };
const char *const measure_names[] = { "latency", "bandwidth", "handover", "churn", NULL };
const char *const wait_names[] = { "poll", "block", "descriptor", "memory", NULL };
const char *const target_names[] = { "memory", "evd", NULL };
const char *const memory_names[] = { "malloc", "shared", NULL };
const char *const beside_names[] = {
	"nothing", "sleeper", "descriptor", "poller", "stopped", NULL
};

enum syntax {
	FLAG,
	CHOICE,
	NUMBER,
	SECONDS,
	TEXT,
	HELP,
	VERSION
};

struct spec {
	const char *name;
	char letter;
	enum syntax syntax;
	const char *argument;
	size_t offset;
	uint32_t min, max;
	const char *help;
	const char *const *choices;
};

#define AT(field) offsetof(struct options, field)

/*
 * The first BASIC_SPECS go to the server, in this order: a change needs a new CHANNEL_VERSION. The
 * SHAPE_SPECS after them follow only if one is used, so that an older server can run other tests.
 * Such a server ignores the words that it does not know, so options_novelty() must name their use.
 */
#define BASIC_SPECS 13
#define SHAPE_SPECS 10
static const struct spec specs[] = {
	{ "operation", 'o', CHOICE, "OP", AT(operation), 0, OPERATION_COMPARE_SWAP,
	  "send (default), write, write-imm, read, fetch-add, compare-swap or register",
	  operation_names },
	{ "measure", 'm', CHOICE, "WHAT", AT(measure), 0, MEASURE_CHURN,
	  "latency (default), bandwidth, handover or churn", measure_names },
	{ "size", 's', NUMBER, "BYTES", AT(size), 1, 1024 * MIB,
	  "message size; K, M and G are powers of 1024", NULL },
	{ "all", 'a', FLAG, NULL, AT(all_sizes), 0, 1,
	  "every power of two up to --size (default 4M)", NULL },
	{ "window", 'w', NUMBER, "N", AT(window), 1, 65536, "requests in flight (default 128)",
	  NULL },
	{ "signal", 0, NUMBER, "N", AT(signal), 1, 65536,
	  "ask for one completion in N requests (default 1)", NULL },
	{ "wait", 0, CHOICE, "HOW", AT(wait), 0, WAIT_MEMORY,
	  "poll (default), block, descriptor or memory", wait_names },
	{ "target", 0, CHOICE, "HOW", AT(target), 0, TARGET_EVD,
	  "a target watches memory (default), or also polls an evd", target_names },
	{ "memory", 0, CHOICE, "KIND", AT(memory), 0, MEMORY_SHARED, "malloc (default) or shared",
	  memory_names },
	{ "verify", 'V', FLAG, NULL, AT(verify), 0, 1, "check every byte of every message", NULL },
	{ "idle", 0, NUMBER, "N", AT(idle), 0, 100000, "idle connections to add to the same EVDs",
	  NULL },
	{ "server-cpu", 0, NUMBER, "CPU", AT(server_cpu), 0, CPU_SETSIZE - 1,
	  "pin the server, unless it has a --cpu", NULL },
	{ "timeout", 't', NUMBER, "SECONDS", AT(timeout_s), 1, 3600,
	  "fail after this long without progress (default 30)", NULL },

	{ "threads", 'T', NUMBER, "N", AT(threads), 1, 256,
	  "threads, each with its own EVDs, memory and connections", NULL },
	{ "turns", 0, NUMBER, "N", AT(turns), 0, 1000000000,
	  "the threads share all that, and take turns of N messages", NULL },
	{ "connections", 'C', NUMBER, "N", AT(connections), 1, 65536,
	  "of each thread; every message takes the next", NULL },
	{ "duplex", 0, FLAG, NULL, AT(duplex), 0, 1, "stream in both directions at once", NULL },
	{ "sliding", 0, FLAG, NULL, AT(sliding), 0, 1, "reap one completion, and post one request",
	  NULL },
	{ "compute", 0, NUMBER, "US", AT(compute_us), 0, 1000000,
	  "compute for this many microseconds after each message", NULL },
	{ "own-evds", 0, FLAG, NULL, AT(own_evds), 0, 1, "give each idle connection its own EVD",
	  NULL },
	{ "beside", 0, CHOICE, "WHAT", AT(beside), 0, BESIDE_STOPPED,
	  "nothing (default), a sleeper, descriptor, poller or stopped", beside_names },
	{ "poll-for", 0, NUMBER, "MS", AT(poll_ms), 1, 10000,
	  "milliseconds of polling before a handover (default 300)", NULL },
	{ "srq", 0, FLAG, NULL, AT(srq), 0, 1, "each thread's connections share one receive queue",
	  NULL },

	{ "iterations", 'n', NUMBER, "N", AT(iterations), 1, 1000000000,
	  "timed messages of each size", NULL },
	{ "duration", 'D', SECONDS, "SECONDS", AT(duration_ms), 1, 86400000,
	  "time for each size instead (default 0.25)", NULL },
	{ "warmup", 0, NUMBER, "N", AT(warmup), 0, 1000000000,
	  "untimed messages first (default 1000, at most 64M)", NULL },
	{ "adapter", 'd', TEXT, "NAME", AT(adapter), 0, 0,
	  "default: shm, and on the server the client's", NULL },
	{ "others", 0, NUMBER, "N", AT(others), 0, 1000,
	  "idle connections from this end's EVDs to a second open here", NULL },
	{ "others-on", 0, TEXT, "NAME", AT(others_adapter), 0, 0,
	  "the adapter of that open (default: the same)", NULL },
	{ "cpu", 'c', NUMBER, "CPU", AT(cpu), 0, CPU_SETSIZE - 1, "pin this end", NULL },
	{ "loopback", 'l', FLAG, NULL, AT(loopback), 0, 1, "start both ends here", NULL },
	{ "self", 0, FLAG, NULL, AT(self), 0, 1, "each thread works both ends, on one open adapter",
	  NULL },
	{ "port", 'p', NUMBER, "PORT", AT(port), 0, 65535,
	  "the server's TCP port (default 18516; 0 picks one)", NULL },
	{ "bind", 'b', TEXT, "ADDRESS", AT(bind), 0, 0,
	  "where the server listens (default 0.0.0.0)", NULL },
	{ "show-cpu", 0, FLAG, NULL, AT(show_cpu), 0, 1, "add each end's CPU time to the table",
	  NULL },
	{ "progress", 0, SECONDS, "SECONDS", AT(progress_ms), 0, 86400000,
	  "tell stderr this often (default: 2 on a terminal; 0 is never)", NULL },
	{ "json", 'j', FLAG, NULL, AT(json), 0, 1, "print the results as JSON", NULL },
	{ "help", 'h', HELP, NULL, 0, 0, 0, "print this text", NULL },
	{ "version", 0, VERSION, NULL, 0, 0, 0, "print the version", NULL },
};
#define SPECS (sizeof(specs) / sizeof(*specs))

_Static_assert(BASIC_SPECS < MESSAGE_WORDS, "a word is left to say that the shape follows");
_Static_assert(sizeof(enum operation) == sizeof(uint32_t), "enums are stored as the numbers are");

static void store(struct options *options, const struct spec *spec, uint32_t value)
{
	memcpy((char *)options + spec->offset, &value, sizeof(value));
}

static void print_help(void)
{
	puts("usage: datperf [OPTIONS]             wait for one client\n"
	     "       datperf [OPTIONS] HOST        measure against the server on HOST\n"
	     "       datperf [OPTIONS] --loopback  measure between two processes here\n"
	     "       datperf [OPTIONS] --self      measure within this process\n");
	for (const struct spec *spec = specs; spec < specs + SPECS; spec++) {
		const char letter[] = { '-', spec->letter, ',', '\0' };

		printf("  %3s --%s %-*s %s\n", spec->letter ? letter : "", spec->name,
		       16 - (int)strlen(spec->name), spec->argument ? spec->argument : "",
		       spec->help);
	}
}

static uint32_t parse_choice(const struct spec *spec, const char *text)
{
	uint32_t i = 0;

	while (spec->choices[i] && strcmp(spec->choices[i], text) != 0)
		i++;
	if (!spec->choices[i])
		errx(EXIT_USAGE, "--%s %s: expected %s", spec->name, text, spec->help);
	return i;
}

static uint32_t parse_number(const struct spec *spec, const char *text)
{
	static const char suffixes[] = "KMG";
	char *end;
	unsigned long long value = strtoull(text, &end, 10);
	const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;

	if (suffix && value <= spec->max) {
		value <<= 10 * (suffix - suffixes + 1);
		end++;
	}
	if (!isdigit((unsigned char)*text) || *end || value < spec->min || value > spec->max)
		errx(EXIT_USAGE, "--%s %s: expected a number from %" PRIu32 " to %" PRIu32,
		     spec->name, text, spec->min, spec->max);
	return (uint32_t)value;
}

static uint32_t parse_milliseconds(const struct spec *spec, const char *text)
{
	char *end;
	const double value = strtod(text, &end) * 1000;

	if (end == text || *end || !(value >= spec->min && value <= spec->max))
		errx(EXIT_USAGE, "--%s %s: expected seconds from %g to %g", spec->name, text,
		     spec->min / 1000.0, spec->max / 1000.0);
	return (uint32_t)value;
}

static void apply(struct options *options, const struct spec *spec, const char *text)
{
	switch (spec->syntax) {
	case FLAG:
		store(options, spec, true);
		break;
	case CHOICE:
		store(options, spec, parse_choice(spec, text));
		break;
	case NUMBER:
		store(options, spec, parse_number(spec, text));
		break;
	case SECONDS:
		store(options, spec, parse_milliseconds(spec, text));
		break;
	case TEXT:
		memcpy((char *)options + spec->offset, &text, sizeof(text));
		break;
	case HELP:
		print_help();
		exit(EXIT_SUCCESS);
	case VERSION:
		puts("datperf " NUDAPL_VERSION);
		exit(EXIT_SUCCESS);
	}
}

static void read_arguments(struct options *options, int argc, char **argv)
{
	struct option names[SPECS + 1] = { 0 };
	char letters[2 * SPECS + 1] = "", *letter = letters;
	int found;

	for (size_t i = 0; i < SPECS; i++) {
		names[i] =
			(struct option){ specs[i].name, specs[i].argument != NULL, NULL,
					 specs[i].letter ? specs[i].letter : LONG_ONLY + (int)i };
		if (specs[i].letter)
			*letter++ = specs[i].letter;
		if (specs[i].letter && specs[i].argument)
			*letter++ = ':';
	}
	while ((found = getopt_long(argc, argv, letters, names, NULL)) != -1) {
		if (found == '?')
			errx(EXIT_USAGE, "--help lists the options");
		for (size_t i = 0; i < SPECS; i++) {
			if (names[i].val == found)
				apply(options, &specs[i], optarg);
		}
	}
	if (argc - optind > 1)
		errx(EXIT_USAGE, "expected one host, but %s is a second", argv[optind + 1]);
	options->host = argv[optind];
}

static const struct options defaults = {
	.bind = "0.0.0.0",
	.port = 18516,
	.cpu = UNSET,
	.server_cpu = UNSET,
	.timeout_s = 30,
	.size = UNSET,
	.warmup = UNSET,
	.window = UNSET,
	.signal = 1,
	.threads = 1,
	.connections = 1,
	.poll_ms = 300,
	.progress_ms = UNSET,
};

static uint32_t default_size(const struct options *options)
{
	if (is_atomic(options->operation))
		return ATOMIC_BYTES;
	if (options->all_sizes)
		return 4 * MIB;
	if (options->measure == MEASURE_BANDWIDTH || options->operation == OPERATION_REGISTER)
		return MIB;
	return 8;
}

static bool window_fits(const struct options *options, uint32_t window)
{
	if (options->verify && options->size > VERIFIED_WINDOW_BYTES / window)
		return false;
	return !options->srq || options->connections * (2 * window + FLOW_NOTES) <= SRQ_RECEIVES;
}

static uint32_t default_window(const struct options *options)
{
	uint32_t window = options->measure == MEASURE_CHURN ? 1 : 128;

	while (window > 1 && !window_fits(options, window))
		window /= 2;
	return window;
}

static void fill_defaults(struct options *options)
{
	if (options->size == UNSET)
		options->size = default_size(options);
	if (options->window == UNSET)
		options->window = default_window(options);
	if (options->progress_ms == UNSET)
		options->progress_ms = isatty(STDERR_FILENO) ? TERMINAL_PROGRESS_MS : 0;
	if (!options->iterations && !options->duration_ms && options->measure == MEASURE_HANDOVER)
		options->iterations = 10;
	if (!options->iterations && !options->duration_ms)
		options->duration_ms = 250;
	if (options->beside && options->beside != BESIDE_STOPPED) {
		options->own_evds = true;
		options->idle += !options->idle;
	}
}

void options_parse(struct options *options, int argc, char **argv)
{
	*options = defaults;
	read_arguments(options, argc, argv);
	if (options->host && options->loopback)
		errx(EXIT_USAGE, "--loopback takes no host");
	if (options->self && (options->host || options->loopback))
		errx(EXIT_USAGE, "--self takes neither a host nor --loopback");
	if (options->measure == MEASURE_HANDOVER && options->duration_ms)
		errx(EXIT_USAGE, "--measure handover takes --iterations, and no --duration");
	if (options->iterations && options->duration_ms)
		errx(EXIT_USAGE, "give either --iterations or --duration");
	if (options->adapter && strlen(options->adapter) >= DAT_NAME_MAX_LENGTH)
		errx(EXIT_USAGE, "--adapter: a name has at most %d characters",
		     DAT_NAME_MAX_LENGTH - 1);
	fill_defaults(options);
	if (options_conflict(options))
		errx(EXIT_USAGE, "%s", options_conflict(options));
}

static struct message encode(const struct options *options, size_t first, size_t count)
{
	struct message message = { 0 };

	for (size_t i = 0; i < count; i++) {
		uint32_t value;

		memcpy(&value, (const char *)options + specs[first + i].offset, sizeof(value));
		message.words[i] = value;
	}
	return message;
}

static void decode(struct options *options, size_t first, size_t count, const uint64_t *words)
{
	for (size_t i = 0; i < count; i++) {
		const struct spec *spec = &specs[first + i];
		const bool unpinned = spec->offset == AT(server_cpu) && words[i] == UNSET;

		if (!unpinned && (words[i] < spec->min || words[i] > spec->max))
			fail("the client's --%s is out of range", spec->name);
		store(options, spec, (uint32_t)words[i]);
	}
}

void options_send(const struct options *options)
{
	const struct message usual = encode(&defaults, BASIC_SPECS, SHAPE_SPECS);
	const struct message shape = encode(options, BASIC_SPECS, SHAPE_SPECS);
	struct message basics = encode(options, 0, BASIC_SPECS);

	basics.words[BASIC_SPECS] = memcmp(shape.words, usual.words, sizeof(shape.words)) != 0;
	snprintf(basics.bytes, sizeof(basics.bytes), "%s", options->adapter);
	channel_send(MESSAGE_OPTIONS, &basics);
	if (basics.words[BASIC_SPECS])
		channel_send(MESSAGE_SHAPE, &shape);
}

void options_receive(struct options *options, char *name)
{
	const struct message basics = channel_receive(MESSAGE_OPTIONS);
	const struct message shape = basics.words[BASIC_SPECS]
					     ? channel_receive(MESSAGE_SHAPE)
					     : encode(&defaults, BASIC_SPECS, SHAPE_SPECS);

	decode(options, 0, BASIC_SPECS, basics.words);
	decode(options, BASIC_SPECS, SHAPE_SPECS, shape.words);
	memcpy(name, basics.bytes, sizeof(basics.bytes));
	if (options->operation == OPERATION_REGISTER || options_conflict(options) ||
	    (options->beside && options->beside != BESIDE_STOPPED &&
	     !(options->idle && options->own_evds)))
		fail("the client asked for a test that cannot run");
}
