/* datrun: runs an MPI job over DAT, and says so if it has not used DAT after all. */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dat2/dat_nudapl.h>

#include "tools/datrun/datrun.h"

static const char usage[] =
	"Usage: datrun [-d ADAPTER] COMMAND [ARGUMENT]...\n"
	"Runs an MPI job over DAT, as in: datrun mpirun -n 4 ./app\n"
	"It sets the variables that Open MPI, MPICH and MVAPICH2 need, unless you have.\n"
	"\n"
	"  -d, --adapter NAME  one that datinfo lists (default: FI_DAT_ADAPTER, or else auto)\n"
	"  --version           print the version\n";

static char *mark_path;

static void remove_mark(void)
{
	unlink(mark_path);
}

static void create_mark(void)
{
	const char *directory = getenv("TMPDIR");

	if (!directory || *directory != '/')
		directory = P_tmpdir;

	const int fd =
		asprintf(&mark_path, "%s/datrun.XXXXXX", directory) < 0 ? -1 : mkstemp(mark_path);
	if (fd < 0)
		err(EXIT_OWN_FAILURE, "cannot create a file in %s (TMPDIR)", directory);
	close(fd);
	atexit(remove_mark);
}

/* It is opened anew, since another host may have changed it. */
static bool mark_has_grown(void)
{
	FILE *file = fopen(mark_path, "re");
	const bool grown = file && getc(file) != EOF;

	if (file)
		fclose(file);
	return grown;
}

/* A shell stops its script only if the command was itself ended by the interrupt. */
static _Noreturn void end_as(int status)
{
	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));

	sigset_t only;
	remove_mark();
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	_exit(128 + WTERMSIG(status));
}

static const char *read_options(int argc, char *argv[])
{
	static const struct option options[] = { { "adapter", required_argument, NULL, 'd' },
						 { "help", no_argument, NULL, 'h' },
						 { "version", no_argument, NULL, 'V' },
						 { 0 } };
	const char *adapter = NULL;

	for (int option; (option = getopt_long(argc, argv, "+d:h", options, NULL)) != -1;) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? usage : "datrun " NUDAPL_VERSION "\n", stdout);
			exit(EXIT_SUCCESS);
		}
		if (option != 'd' || !*optarg)
			errx(EXIT_OWN_FAILURE, "%ssee datrun --help",
			     option == 'd' ? "the adapter's name is empty; " : "");
		adapter = optarg;
	}
	if (optind == argc)
		errx(EXIT_OWN_FAILURE,
		     "name a command, such as mpirun -n 4 ./app; see datrun --help");
	return adapter;
}

int main(int argc, char *argv[])
{
	const char *adapter = read_options(argc, argv);

	create_mark();
	choose_dat(adapter, mark_path);

	const struct outcome outcome = run_job(&argv[optind]);
	const int code = WIFEXITED(outcome.status) ? WEXITSTATUS(outcome.status) : 0;
	if (!outcome.marked && !mark_has_grown() && code != EXIT_NOT_FOUND &&
	    code != EXIT_CANNOT_RUN) {
		warnx("the job has ended without having used DAT: none of its processes made a "
		      "connection (see nudapl-mpi(7))");
		explain_choices();
	}
	end_as(outcome.status);
}
