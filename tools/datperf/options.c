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

#include <dat2/udat.h>

#include "tools/datperf/channel.h"

#define EXIT_USAGE 2
#define MIB (1u << 20)
/* With verification each message in flight has a buffer of its own. */
#define VERIFIED_WINDOW_BYTES (16 * MIB)
/* getopt's value for an option that has no letter. */
#define LONG_ONLY 256

const char *const operation_names[] = { "send", "write", "read", "register", NULL };
const char *const measure_names[] = { "latency", "bandwidth", NULL };
const char *const wait_names[] = { "poll", "block", NULL };
const char *const target_names[] = { "memory", "evd", NULL };
const char *const memory_names[] = { "malloc", "shared", NULL };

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

/* The first SENT_SPECS go to the server, in this order: a change needs a new CHANNEL_VERSION. */
#define SENT_SPECS 13
static const struct spec specs[] = {
	{ "operation", 'o', CHOICE, "OP", AT(operation), 0, OPERATION_REGISTER,
	  "send (default), write, read or register", operation_names },
	{ "measure", 'm', CHOICE, "WHAT", AT(measure), 0, MEASURE_BANDWIDTH,
	  "latency (default) or bandwidth", measure_names },
	{ "size", 's', NUMBER, "BYTES", AT(size), 1, 1024 * MIB,
	  "message size; K, M and G are powers of 1024", NULL },
	{ "all", 'a', FLAG, NULL, AT(all_sizes), 0, 1,
	  "every power of two up to --size (default 4M)", NULL },
	{ "window", 'w', NUMBER, "N", AT(window), 1, 65536, "requests in flight (default 128)",
	  NULL },
	{ "signal", 0, NUMBER, "N", AT(signal), 1, 65536,
	  "ask for one completion in N requests (default 1)", NULL },
	{ "wait", 0, CHOICE, "HOW", AT(wait), 0, WAIT_BLOCK, "poll (default) or block",
	  wait_names },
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

	{ "iterations", 'n', NUMBER, "N", AT(iterations), 1, 1000000000,
	  "timed messages of each size", NULL },
	{ "duration", 'D', SECONDS, "SECONDS", AT(duration_ms), 1, 86400000,
	  "time for each size instead (default 0.25)", NULL },
	{ "warmup", 0, NUMBER, "N", AT(warmup), 0, 1000000000,
	  "untimed messages first (default 1000, at most 64M)", NULL },
	{ "adapter", 'd', TEXT, "NAME", AT(adapter), 0, 0,
	  "default: shm, and on the server the client's", NULL },
	{ "cpu", 'c', NUMBER, "CPU", AT(cpu), 0, CPU_SETSIZE - 1, "pin this end", NULL },
	{ "loopback", 'l', FLAG, NULL, AT(loopback), 0, 1, "start both ends here", NULL },
	{ "port", 'p', NUMBER, "PORT", AT(port), 0, 65535,
	  "the server's TCP port (default 18516; 0 picks one)", NULL },
	{ "bind", 'b', TEXT, "ADDRESS", AT(bind), 0, 0,
	  "where the server listens (default 0.0.0.0)", NULL },
	{ "json", 'j', FLAG, NULL, AT(json), 0, 1, "print the results as JSON", NULL },
	{ "help", 'h', HELP, NULL, 0, 0, 0, "print this text", NULL },
	{ "version", 0, VERSION, NULL, 0, 0, 0, "print the version", NULL },
};
#define SPECS (sizeof(specs) / sizeof(*specs))

_Static_assert(SENT_SPECS <= MESSAGE_WORDS, "the options fit in one message");
_Static_assert(sizeof(enum operation) == sizeof(uint32_t), "enums are stored as the numbers are");

static void store(struct options *options, const struct spec *spec, uint32_t value)
{
	memcpy((char *)options + spec->offset, &value, sizeof(value));
}

static void print_help(void)
{
	puts("usage: datperf [OPTIONS]             wait for one client\n"
	     "       datperf [OPTIONS] HOST        measure against the server on HOST\n"
	     "       datperf [OPTIONS] --loopback  measure between two processes here\n");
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

	if (*end || !(value >= spec->min && value <= spec->max))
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

/* What is wrong with the test that the options describe, or NULL. */
static const char *conflict(const struct options *options)
{
	if (options->signal > options->window)
		return "--signal is larger than the window, so no completion would come";
	if (options->wait == WAIT_BLOCK && options->operation == OPERATION_WRITE &&
	    options->measure == MEASURE_LATENCY)
		return "write latency cannot use --wait block: a write gives its target no event";
	if (options->operation == OPERATION_REGISTER &&
	    (options->host || options->measure != MEASURE_LATENCY || options->verify ||
	     options->idle))
		return "--operation register has no peer: it takes no host, --measure bandwidth, "
		       "--verify or --idle";
	return NULL;
}

static void fill_defaults(struct options *options)
{
	if (options->size == UNSET && options->all_sizes)
		options->size = 4 * MIB;
	if (options->size == UNSET)
		options->size = options->measure == MEASURE_BANDWIDTH ||
						options->operation == OPERATION_REGISTER
					? MIB
					: 8;
	if (options->window == UNSET) {
		options->window = 128;
		while (options->verify && options->window > 1 &&
		       options->size > VERIFIED_WINDOW_BYTES / options->window)
			options->window /= 2;
	}
	if (!options->iterations && !options->duration_ms)
		options->duration_ms = 250;
}

void options_parse(struct options *options, int argc, char **argv)
{
	*options = (struct options){
		.bind = "0.0.0.0",
		.port = 18516,
		.cpu = UNSET,
		.server_cpu = UNSET,
		.timeout_s = 30,
		.size = UNSET,
		.warmup = UNSET,
		.window = UNSET,
		.signal = 1,
	};
	read_arguments(options, argc, argv);
	if (options->host && options->loopback)
		errx(EXIT_USAGE, "--loopback takes no host");
	if (options->iterations && options->duration_ms)
		errx(EXIT_USAGE, "give either --iterations or --duration");
	if (options->adapter && strlen(options->adapter) >= DAT_NAME_MAX_LENGTH)
		errx(EXIT_USAGE, "--adapter: a name has at most %d characters",
		     DAT_NAME_MAX_LENGTH - 1);
	fill_defaults(options);
	if (conflict(options))
		errx(EXIT_USAGE, "%s", conflict(options));
}

void options_encode(const struct options *options, uint64_t *words)
{
	for (size_t i = 0; i < SENT_SPECS; i++) {
		uint32_t value;

		memcpy(&value, (const char *)options + specs[i].offset, sizeof(value));
		words[i] = value;
	}
}

void options_decode(struct options *options, const uint64_t *words)
{
	for (size_t i = 0; i < SENT_SPECS; i++) {
		const struct spec *spec = &specs[i];
		const bool unpinned = spec->offset == AT(server_cpu) && words[i] == UNSET;

		if (!unpinned && (words[i] < spec->min || words[i] > spec->max))
			fail("the client's --%s is out of range", spec->name);
		store(options, spec, (uint32_t)words[i]);
	}
	if (options->operation == OPERATION_REGISTER || conflict(options))
		fail("the client asked for a test that cannot run");
}
