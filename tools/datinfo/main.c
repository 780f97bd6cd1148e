/* datinfo: the command line and the settings. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <dapl/kit/settings.h>
#include <dat2/dat_nudapl.h>

#include "tools/datinfo/datinfo.h"

#define EXIT_USAGE 2

static const char usage[] =
	"usage: datinfo [--brief | --full | --json] [ADAPTER...]\n"
	"Shows each adapter, or why it cannot be opened, and every setting.\n\n"
	"  -b, --brief    one line for each adapter: the default on a terminal, if none is named\n"
	"  -f, --full     limits, attributes and settings too: the default otherwise\n"
	"  -j, --json     all that as one JSON object\n"
	"  -h, --help     print this text\n"
	"      --version  print the version";

typedef void printer(json_object *root);

static void put_number(json_object *object, const char *key, const struct setting *setting,
		       int64_t value)
{
	put_child(object, key, value < setting->min ? NULL : json_object_new_int64(value));
}

static json_object *describe_settings(void)
{
	json_object *array = json_object_new_array();

	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		const struct setting *setting = &settings[id];
		json_object *object = json_object_new_object();

		put_text(object, "name", setting->name);
		put_text(object, "scope", setting->scope);
		if (setting->type == SETTING_NUMBER) {
			put_number(object, "default", setting, setting->fallback);
			put_number(object, "value", setting, setting_number(id));
			put_integer(object, "min", setting->min);
			put_integer(object, "max", setting->max);
		} else {
			put_text(object, "default", NULL);
			put_text(object, "value", setting_text(id));
		}
		put_text(object, "help", setting->help);
		json_object_array_add(array, object);
	}
	return array;
}

static printer *printer_for(int option)
{
	if (option == 'j')
		return print_json;
	return option == 'b' ? print_brief : print_text;
}

static printer *parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "brief", no_argument, NULL, 'b' },   { "full", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },    { "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' }, { 0 },
	};
	int found, form = 0;

	while ((found = getopt_long(argc, argv, "bfjh", options, NULL)) != -1) {
		if (found == '?')
			errx(EXIT_USAGE, "--help lists the options");
		if (found == 'h' || found == 'v') {
			puts(found == 'h' ? usage : "datinfo " NUDAPL_VERSION);
			exit(EXIT_SUCCESS);
		}
		if (form && form != found)
			errx(EXIT_USAGE, "give only one of --brief, --full and --json");
		form = found;
	}
	if (!form && optind == argc && isatty(STDOUT_FILENO))
		return print_brief;
	return printer_for(form);
}

int main(int argc, char **argv)
{
	printer *const print = parse_options(argc, argv);
	/* First, while the environment is still the user's. */
	json_object *current_settings = describe_settings();
	json_object *root = json_object_new_object();

	put_text(root, "version", NUDAPL_VERSION);
	const bool all_opened = describe_adapters(root, argv + optind);
	put_child(root, "settings", current_settings);
	print(root);
	json_object_put(root);
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the report");
	/* A dat.conf often names devices that this host lacks: only one asked for is a failure. */
	return all_opened || optind == argc ? EXIT_SUCCESS : EXIT_FAILURE;
}
