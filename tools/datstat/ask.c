/* Finding the adapters, asking them all at once, and waiting for their answers: see base/status.h.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/datstat/datstat.h"

#define TARGET_START "/memfd:" STATUS_NAME " "
#define TARGET_END " (deleted)"

#define LOOK_MICROSECONDS 2000
/* A tracer stops a process all the time, but only for moments. */
#define STOPPED_SECONDS 0.1
/* Enough for 100,000 endpoints. */
#define ANSWER_MAX (UINT64_C(64) << 20)

struct question {
	struct question *next;
	struct process process;
	json_object *owner, *adapter;
	int answers;
	uint64_t sequence; /* the first whole answer that was begun after it */
	double ran_at;
};

struct survey {
	json_object *processes;
	struct question *questions;
	struct process process; /* the one whose descriptors are being read */
	json_object *owner;	/* and its part of the report, once it has one */
};

static __attribute__((format(printf, 2, 3))) void put_problem(json_object *adapter,
							      const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	put_text(adapter, "problem", text);
}

static json_object *add_adapter(struct survey *survey, int fd, const char *name)
{
	struct process *process = &survey->process;
	json_object *adapter = json_object_new_object();
	char text[STATUS_ADAPTER_MAX + 1];

	if (!survey->owner) {
		const struct passwd *user = getpwuid(process->user);

		snprintf(text, sizeof(text), "%s", user ? user->pw_name : "");
		if (!user)
			snprintf(text, sizeof(text), "%u", (unsigned int)process->user);
		survey->owner = json_object_new_object();
		json_object_array_add(survey->processes, survey->owner);
		put_integer(survey->owner, "pid", process->pid);
		put_text(survey->owner, "user", printable(text));
		put_text(survey->owner, "command", printable(process->command));
		put_boolean(survey->owner, "stopped", false);
		put_child(survey->owner, "adapters", json_object_new_array());
	}
	snprintf(text, sizeof(text), "%.*s", (int)(strlen(name) - strlen(TARGET_END)), name);
	put_text(adapter, "name", printable(text));
	put_integer(adapter, "number", fd);
	json_object_array_add(json_object_object_get(survey->owner, "adapters"), adapter);
	return adapter;
}

/* One that is being written, or has not been, reads as odd or as 0. */
static struct status_header read_header(int answers)
{
	struct status_header header;

	return pread(answers, &header, sizeof(header), 0) == sizeof(header)
		       ? header
		       : (struct status_header){ 0 };
}

/* It is opened for reading too, so that an adapter which closes just now raises no SIGPIPE. */
static bool knock(const struct process *process, int fd, uint64_t inode)
{
	char target[48];

	snprintf(target, sizeof(target), "pipe:[%" PRIu64 "]", inode);

	const int questions = process_open(process, fd, target, O_RDWR);
	if (questions < 0)
		return false;

	const bool asked = write(questions, "?", 1) == 1 || errno == EAGAIN;
	close(questions);
	return asked;
}

static void consider(void *context, int fd, const char *target)
{
	struct survey *survey = context;

	if (strncmp(target, TARGET_START, strlen(TARGET_START)) != 0 || !strstr(target, TARGET_END))
		return;

	char *word;
	const long version = strtol(target + strlen(TARGET_START), &word, 10);
	if (version != STATUS_VERSION) {
		put_problem(add_adapter(survey, fd, TARGET_END),
			    "its library answers in format %ld, and this datstat reads %d", version,
			    STATUS_VERSION);
		return;
	}

	const int pipe_fd = (int)strtol(word, &word, 10);
	const uint64_t inode = strtoull(word, &word, 10);
	const int answers = process_open(&survey->process, fd, target, O_RDONLY);
	const uint64_t sequence = answers < 0 ? 0 : read_header(answers).sequence;
	if (answers < 0 || !knock(&survey->process, pipe_fd, inode)) {
		const int error = errno;

		if (error != ENOENT)
			put_problem(add_adapter(survey, fd, word + 1), "it cannot be asked: %s",
				    strerror(error));
		if (answers >= 0)
			close(answers);
		return;
	}

	json_object *adapter = add_adapter(survey, fd, word + 1);
	struct question *question = malloc(sizeof(*question));
	if (!question)
		err(EXIT_FAILURE, "cannot ask another process");
	*question =
		(struct question){ survey->questions, survey->process, survey->owner,
				   adapter,	      answers,	       sequence + sequence % 2 + 2,
				   seconds_now() };
	survey->questions = question;
}

static void complain_of_refusal(const struct process *process)
{
	if (process->user == geteuid())
		warn("only root may look at process %d, which has another group, or is not "
		     "dumpable because it has capabilities, has changed its user or has asked for "
		     "that",
		     (int)process->pid);
	else
		warn("only root, or its own user and group, may look at process %d",
		     (int)process->pid);
}

static void ask_named(struct survey *survey, struct named *named)
{
	const bool lives = process_read(named->pid, &survey->process);

	survey->owner = NULL;
	named->accessible = lives && process_descriptors(&survey->process, consider, survey);
	named->shown |= survey->owner != NULL;
	if (named->asked)
		return;
	named->asked = true;
	if (!lives)
		warnx("there is no process %d", (int)named->pid);
	else if (!named->accessible)
		complain_of_refusal(&survey->process);
	else if (!named->shown)
		warnx("process %d has no adapter open, has NUDAPL_STAT=0, or runs an older library",
		      (int)named->pid);
}

static void ask_all(struct survey *survey)
{
	DIR *all = opendir("/proc");

	if (!all)
		err(EXIT_FAILURE, "cannot read /proc");
	for (const struct dirent *entry; (entry = readdir(all));) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		survey->owner = NULL;
		if (pid > 0 && process_read(pid, &survey->process) &&
		    (geteuid() == 0 || survey->process.user == geteuid()))
			process_descriptors(&survey->process, consider, survey);
	}
	closedir(all);
}

/* Returns whether it has come. Another datstat's question can replace it while it is being read. */
static bool take_answer(const struct question *question)
{
	const struct status_header header = read_header(question->answers);

	if (header.sequence < question->sequence || header.sequence % 2 || header.error == ESTALE)
		return false;
	if (header.error) {
		put_problem(question->adapter, "it cannot write its answer: %s",
			    strerror((int)header.error));
		return true;
	}
	if (header.size > ANSWER_MAX) {
		put_problem(question->adapter, "its answer is longer than the limit of %d MiB",
			    (int)(ANSWER_MAX >> 20));
		return true;
	}

	char *items = malloc(header.size + 1);
	if (!items)
		err(EXIT_FAILURE, "cannot read an answer");

	const ssize_t got = pread(question->answers, items, header.size, sizeof(header));
	const bool stable = read_header(question->answers).sequence == header.sequence;
	if (stable &&
	    (got != (ssize_t)header.size || !items_read(question->adapter, items, header.size)))
		put_problem(question->adapter, "its answer makes no sense");
	free(items);
	return stable;
}

/* Returns whether there is no use in waiting any longer. */
static bool give_up(struct question *question, double deadline)
{
	const double now = seconds_now();
	struct process process;
	const bool lives = process_read(question->process.pid, &process);

	if (!process.stopped)
		question->ran_at = now;
	if (!lives) {
		put_problem(question->adapter, "the process has just ended");
	} else if (now - question->ran_at >= STOPPED_SECONDS ||
		   (process.stopped && now >= deadline)) {
		put_boolean(question->owner, "stopped", true);
		put_problem(question->adapter, "the process is stopped, by a signal or a debugger");
	} else if (now >= deadline) {
		put_problem(
			question->adapter,
			"it does not answer: its thread is frozen, held up by a CNO's agent or a "
			"call, or has just closed it");
	}
	return has(question->adapter, "problem");
}

/* A peer's process is known by the id that it has where the process runs. */
static void mark_stopped_peers(const struct question *question)
{
	struct process peer = { 0 };

	if (!process_shares_ids(&question->process))
		return;
	for_each_element (endpoint, question->adapter, "endpoints") {
		const pid_t pid =
			json_object_get_int(json_object_object_get(endpoint, "peer_process"));

		if (pid && pid != peer.pid)
			process_read(pid, &peer);
		if (pid)
			put_boolean(endpoint, "peer_stopped", peer.stopped);
	}
}

static void await_answers(struct question *questions, double deadline)
{
	while (questions) {
		usleep(LOOK_MICROSECONDS);
		for (struct question **place = &questions, *question; (question = *place);) {
			if (!take_answer(question) && !give_up(question, deadline)) {
				place = &question->next;
				continue;
			}
			mark_stopped_peers(question);
			*place = question->next;
			close(question->answers);
			free(question);
		}
	}
}

json_object *ask(struct named *named, size_t count, double timeout)
{
	json_object *report = json_object_new_object();
	struct survey survey = { .processes = json_object_new_array() };

	put_text(report, "version", NUDAPL_VERSION);
	put_child(report, "processes", survey.processes);
	for (size_t i = 0; i < count; i++)
		ask_named(&survey, &named[i]);
	if (!count)
		ask_all(&survey);
	await_answers(survey.questions, seconds_now() + timeout);
	return report;
}
