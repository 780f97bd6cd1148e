/* datcheck: runs the behaviour suite on one adapter. This file has the options and the report. */
#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tools/datcheck/adapter.h"
#include "tools/datcheck/check.h"
#include "tools/datcheck/isolate.h"

#define MAX_TIMEOUT 86400

enum exit_status {
	EXIT_PASSED,
	EXIT_FAILED,
	EXIT_CANNOT_RUN
};
enum verdict {
	PASSED,
	FAILED,
	SKIPPED,
	VERDICTS
};

static const char *const verdict_names[VERDICTS] = { "passed", "failed", "skipped" };

static const char usage[] =
	"Usage: datcheck ADAPTER [--json] [--list] [--filter GLOB] [--timeout S]\n"
	"Checks that a DAT adapter behaves as it should. datinfo lists the adapters.\n"
	"\n"
	"  --filter GLOB  only the cases whose names match, such as 'evd.*'\n"
	"  --timeout S    seconds after which a case fails (default 120)\n"
	"  --list         name the cases and run none; needs no adapter\n"
	"  --json         report in JSON\n"
	"  --version      print the version\n";

static struct {
	char *adapter;
	const char *filter;
	unsigned int timeout;
	bool json, list;
} options = { .filter = "*", .timeout = 120 };

static unsigned int parse_timeout(const char *text)
{
	char *end;
	const long seconds = strtol(text, &end, 10);

	if (*end || seconds < 1 || seconds > MAX_TIMEOUT)
		errx(EXIT_CANNOT_RUN, "--timeout takes 1 to %d seconds, not '%s'", MAX_TIMEOUT,
		     text);
	return (unsigned int)seconds;
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "filter", required_argument, NULL, 'f' },
		{ "timeout", required_argument, NULL, 't' },
		{ "list", no_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "version", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		switch (option) {
		case 'f':
			options.filter = optarg;
			break;
		case 't':
			options.timeout = parse_timeout(optarg);
			break;
		case 'l':
			options.list = true;
			break;
		case 'j':
			options.json = true;
			break;
		case 'v':
			puts("datcheck " NUDAPL_VERSION);
			exit(EXIT_PASSED);
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_PASSED);
		default:
			errx(EXIT_CANNOT_RUN, "see datcheck --help");
		}
	}
	if (argc - optind > 1 || (argc == optind && !options.list))
		errx(EXIT_CANNOT_RUN, "name one adapter, such as shm; see datcheck --help");
	options.adapter = argv[optind];
}

static void drop_filtered_cases(void)
{
	for (struct test_case **place = &all_cases; *place;) {
		if (fnmatch(options.filter, (*place)->name, 0) == 0)
			place = &(*place)->next;
		else
			*place = (*place)->next;
	}
	if (!all_cases)
		errx(EXIT_CANNOT_RUN, "no case matches '%s'; see datcheck --list", options.filter);
}

static void print_indented(FILE *stream, const char *prefix, const char *text)
{
	while (*text) {
		const size_t length = strcspn(text, "\n");

		fprintf(stream, "    %s%.*s\n", prefix, (int)length, text);
		text += length + (text[length] == '\n');
	}
}

static void free_outcome(struct outcome *outcome)
{
	free(outcome->failures);
	free(outcome->output);
}

static bool learn_adapter(void)
{
	adapter = mmap(NULL, sizeof(*adapter), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	if (adapter == MAP_FAILED)
		err(EXIT_CANNOT_RUN, "cannot map memory");
	adapter->name = options.adapter;

	struct outcome outcome = run_isolated(probe_adapter, options.timeout);
	const bool usable = !*outcome.failures;

	if (!usable) {
		warnx("cannot use the adapter '%s'", adapter->name);
		print_indented(stderr, "", outcome.failures);
		print_indented(stderr, "| ", outcome.output);
	}
	free_outcome(&outcome);
	return usable;
}

static void add_text(json_object *object, const char *key, const char *text)
{
	json_object_object_add(object, key, json_object_new_string(text));
}

static void report_json(json_object *cases, const struct test_case *test, enum verdict verdict,
			const struct outcome *outcome)
{
	json_object *entry = json_object_new_object();

	add_text(entry, "name", test->name);
	add_text(entry, "result", verdict_names[verdict]);
	json_object_object_add(entry, "milliseconds",
			       json_object_new_int64((int64_t)(outcome->seconds * 1000)));
	if (verdict == SKIPPED)
		add_text(entry, "disclaimed_by", disclaimer(test->needs));
	if (verdict == FAILED) {
		add_text(entry, "failure", outcome->failures);
		add_text(entry, "output", outcome->output);
	}
	json_object_array_add(cases, entry);
}

static void report_text(const struct test_case *test, enum verdict verdict,
			const struct outcome *outcome)
{
	if (verdict == SKIPPED) {
		printf("skip  %s: disclaimed by %s\n", test->name, disclaimer(test->needs));
		return;
	}
	printf("%s  %s (%.2f s)\n", verdict == PASSED ? "pass" : "FAIL", test->name,
	       outcome->seconds);
	if (verdict == FAILED) {
		print_indented(stdout, "", outcome->failures);
		print_indented(stdout, "| ", outcome->output);
	}
}

static enum verdict run_case(const struct test_case *test, json_object *cases)
{
	struct outcome outcome = { 0 };
	enum verdict verdict = SKIPPED;

	if (has(test->needs)) {
		outcome = run_isolated(test->body, options.timeout);
		verdict = *outcome.failures ? FAILED : PASSED;
	}
	if (options.json)
		report_json(cases, test, verdict, &outcome);
	else
		report_text(test, verdict, &outcome);
	free_outcome(&outcome);
	return verdict;
}

static enum exit_status run_cases(json_object *report, json_object *cases)
{
	int counts[VERDICTS] = { 0 };

	for (const struct test_case *test = all_cases; test; test = test->next)
		counts[run_case(test, cases)]++;

	add_text(report, "adapter", adapter->name);
	for (int verdict = 0; verdict < VERDICTS; verdict++)
		json_object_object_add(report, verdict_names[verdict],
				       json_object_new_int(counts[verdict]));
	if (!options.json)
		printf("%d passed, %d failed, %d skipped\n", counts[PASSED], counts[FAILED],
		       counts[SKIPPED]);
	return counts[FAILED] ? EXIT_FAILED : EXIT_PASSED;
}

static void list_cases(json_object *cases)
{
	for (const struct test_case *test = all_cases; test; test = test->next) {
		json_object *entry = json_object_new_object();

		add_text(entry, "name", test->name);
		json_object_array_add(cases, entry);
		if (!options.json)
			puts(test->name);
	}
}

int main(int argc, char **argv)
{
	/* Static, so that a leak checker in a case's process finds it reachable. */
	static json_object *volatile report;
	enum exit_status status = EXIT_PASSED;

	parse_options(argc, argv);
	drop_filtered_cases();
	if (!options.list && !learn_adapter())
		return EXIT_CANNOT_RUN;

	json_object *cases = json_object_new_array();

	report = json_object_new_object();
	json_object_object_add(report, "cases", cases);
	if (options.list)
		list_cases(cases);
	else
		status = run_cases(report, cases);
	if (options.json)
		puts(json_object_to_json_string_ext(
			report, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(report);
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_CANNOT_RUN, "cannot write the report");
	return (int)status;
}
