/*
 * The variables that make each MPI use DAT. An MPI ignores those of the others, so all are set, and
 * nothing has to be guessed from the command, which may be a script or a batch system's launcher.
 */
#include <dlfcn.h>
#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/settings.h>
#include <dat2/udat.h>

#include "tools/datrun/datrun.h"

#define OPEN_MPI_PREFIX "OMPI_MCA_"
#define PROVIDER_FILE "libdat-fi.so"

#define MPICH_NAMES(name) "MPIR_CVAR_" name, "MPIR_PARAM_" name, "MPICH_" name

struct choice {
	const char *value; /* NULL for the adapter's name */
	/* The first is set, unless the user has set any of them. */
	const char *names[7];
	const char *users; /* the one that the user has set, if it says something else */
};

static struct choice choices[] = {
	{ .value = "dat", .names = { "FI_PROVIDER" } },
	{ .names = { "FI_DAT_ADAPTER" } },
	{ .value = "cm", .names = { OPEN_MPI_PREFIX "pml" } },
	{ .value = "ofi", .names = { OPEN_MPI_PREFIX "mtl" } },
	{ .value = "dat",
	  .names = { OPEN_MPI_PREFIX "mtl_ofi_provider_include",
		     OPEN_MPI_PREFIX "mtl_ofi_provider_exclude",
		     OPEN_MPI_PREFIX "opal_common_ofi_provider_include",
		     OPEN_MPI_PREFIX "opal_common_ofi_provider_exclude" } },
	/* It is so anyway. But unless it is asked for, rxm takes locks that one thread has no use
	   for. */
	{ .value = "manual", .names = { OPEN_MPI_PREFIX "mtl_ofi_data_progress" } },
	/* Across hosts only pt2pt can make a window over us, and Debian turns that off. */
	{ .value = "^ucx", .names = { OPEN_MPI_PREFIX "osc" } },
	{ .value = "ofi", .names = { MPICH_NAMES("CH4_NETMOD") } },
	{ .value = "1", .names = { MPICH_NAMES("NOLOCAL"), MPICH_NAMES("NO_LOCAL") } },
	{ .value = "ofi", .names = { "I_MPI_FABRICS" } },
	{ .names = { "MV2_DAPL_PROVIDER" } },
	{ .value = "0", .names = { "MV2_USE_SHARED_MEM" } },
};

static char *provider_directory;

static void set(const char *name, const char *value)
{
	if (setenv(name, value, 1) != 0)
		err(EXIT_OWN_FAILURE, "cannot set %s", name);
}

static char *join(const char *first, const char *between, const char *second)
{
	char *text;

	if (asprintf(&text, "%s%s%s", first, between, second) < 0)
		err(EXIT_OWN_FAILURE, "cannot put a name together");
	return text;
}

/* Open MPI lets the environment override the user's own file, whose lines are "name = value". */
static bool is_in_open_mpi_file(const char *name)
{
	if (!getenv("HOME") || strncmp(name, OPEN_MPI_PREFIX, strlen(OPEN_MPI_PREFIX)) != 0)
		return false;

	char *path = join(getenv("HOME"), "/", ".openmpi/mca-params.conf");
	FILE *file = fopen(path, "re");
	bool found = false;
	char *line = NULL;
	size_t room = 0;
	while (file && !found && getline(&line, &room, file) > 0) {
		const char *word = strtok(line, " \t=");

		found = word && strcmp(word, name + strlen(OPEN_MPI_PREFIX)) == 0;
	}
	if (file)
		fclose(file);
	free(line);
	free(path);
	return found;
}

static void apply(struct choice *choice, const char *adapter)
{
	const char *value = choice->value ? choice->value : adapter;

	for (const char *const *name = choice->names; *name; name++) {
		const char *given = getenv(*name);

		if (!given && !is_in_open_mpi_file(*name))
			continue;
		if (!given || strcmp(given, value) != 0 || strstr(*name, "exclude"))
			choice->users = *name;
		return;
	}
	set(choice->names[0], value);
}

/* The provider is installed below the registry's library. */
static char *find_provider(void)
{
	Dl_info library;

	if (!dladdr((void *)(uintptr_t)dat_ia_openv, &library))
		errx(EXIT_OWN_FAILURE, "cannot find libdat2");

	char *path = realpath(library.dli_fname, NULL);
	if (!path)
		err(EXIT_OWN_FAILURE, "cannot find %s", library.dli_fname);

	char *directory = join(dirname(path), "/", "libfabric");
	free(path);
	return directory;
}

static void append_if_set(char **list, const char *name)
{
	if (!getenv(name))
		return;

	char *longer = *list ? join(*list, ";", name) : join("", "", name);
	free(*list);
	*list = longer;
}

/*
 * Open MPI gives ranks on other hosts only its own variables, and those on a list. This is the list
 * that its parameter files add to: the public one would make mpirun refuse the user's -x.
 */
static void forward_for_open_mpi(void)
{
	const char *name = OPEN_MPI_PREFIX "mca_base_env_list_internal";
	char *list = getenv(name) ? join("", "", getenv(name)) : NULL;

	append_if_set(&list, "FI_PROVIDER");
	append_if_set(&list, "FI_PROVIDER_PATH");
	for (size_t i = 0; i < SETTING_COUNT; i++)
		append_if_set(&list, settings[i].name);
	if (list)
		set(name, list);
	free(list);
}

void choose_dat(const char *adapter, const char *mark_path)
{
	const char *chosen = adapter ? adapter : setting_text(SETTING_FI_ADAPTER);

	if (adapter) {
		set(settings[SETTING_FI_ADAPTER].name, adapter);
		set("MV2_DAPL_PROVIDER", adapter);
	}
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		apply(&choices[i], chosen ? chosen : "auto");
	provider_directory = find_provider();
	if (!getenv("FI_PROVIDER_PATH"))
		set("FI_PROVIDER_PATH", provider_directory);
	set(settings[SETTING_RUN_MARK].name, mark_path);
	forward_for_open_mpi();
}

static bool has_provider(const char *directory)
{
	char *path = join(directory, "/", PROVIDER_FILE);
	const bool found = access(path, R_OK) == 0;

	free(path);
	return found;
}

static bool path_has_provider(const char *path)
{
	char *copy = join("", "", path);
	bool found = false;

	/* Since libfabric 1.20 a leading @ asks for the path's order. */
	for (char *entry = strtok(copy, ":"); entry && !found; entry = strtok(NULL, ":"))
		found = has_provider(entry + (*entry == '@'));
	free(copy);
	return found;
}

void explain_choices(void)
{
	const char *path = getenv("FI_PROVIDER_PATH");

	if (!has_provider(provider_directory))
		warnx("the libfabric provider is not installed: %s has no " PROVIDER_FILE,
		      provider_directory);
	else if (path && !path_has_provider(path))
		warnx("your FI_PROVIDER_PATH was left as it is, and lacks %s", provider_directory);
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		const char *name = choices[i].users;

		if (name && getenv(name))
			warnx("your %s=%s was left as it is", name, getenv(name));
		else if (name)
			warnx("your %s in ~/.openmpi/mca-params.conf was left as it is",
			      name + strlen(OPEN_MPI_PREFIX));
	}
}
