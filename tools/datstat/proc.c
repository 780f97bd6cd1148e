/* Processes as /proc shows them. Nothing here reads a file that waits for the process's memory. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/datstat/datstat.h"

#define PATH_SIZE 64

/* False for a thread that has ended. Its name is in brackets, and may have any character. */
static bool read_thread(struct process *process)
{
	char path[PATH_SIZE];
	char line[128] = "";

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", (int)process->pid,
		 (int)process->thread);

	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	const ssize_t got = read(fd, line, sizeof(line) - 1);
	const char *name = strchr(line, '(');
	const char *end = strrchr(line, ')');
	close(fd);
	if (got <= 0 || !name || !end)
		return false;
	if (!*process->command)
		snprintf(process->command, sizeof(process->command), "%.*s", (int)(end - name - 1),
			 name + 1);
	process->stopped = end[2] == 'T' || end[2] == 't';
	return end[2] != 'Z' && end[2] != 'X';
}

bool process_read(pid_t pid, struct process *process)
{
	char path[PATH_SIZE];
	struct stat directory;

	*process = (struct process){ .pid = pid, .thread = pid };
	snprintf(path, sizeof(path), "/proc/%d/task", (int)pid);
	if (stat(path, &directory) != 0)
		return false;
	process->user = directory.st_uid;

	bool lives = read_thread(process);
	DIR *threads = lives ? NULL : opendir(path);
	for (const struct dirent *entry; threads && !lives && (entry = readdir(threads));) {
		process->thread = (pid_t)strtol(entry->d_name, NULL, 10);
		lives = read_thread(process);
	}
	if (threads)
		closedir(threads);
	return lives;
}

bool process_shares_ids(const struct process *process)
{
	char path[PATH_SIZE];
	struct stat theirs;
	struct stat ours;

	snprintf(path, sizeof(path), "/proc/%d/ns/pid", (int)process->thread);
	return stat(path, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
	       theirs.st_ino == ours.st_ino;
}

static bool read_target(int directory, const char *path, char target[PATH_MAX])
{
	const ssize_t length = readlinkat(directory, path, target, PATH_MAX - 1);

	if (length >= 0)
		target[length] = '\0';
	return length >= 0;
}

bool process_descriptors(const struct process *process,
			 void (*found)(void *context, int fd, const char *target), void *context)
{
	char path[PATH_MAX];
	int error = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", (int)process->thread);

	DIR *descriptors = opendir(path);
	if (!descriptors)
		return false;
	for (const struct dirent *entry; !error && (entry = readdir(descriptors));) {
		if (read_target(dirfd(descriptors), entry->d_name, path))
			found(context, (int)strtol(entry->d_name, NULL, 10), path);
		else if (errno == EACCES)
			error = errno;
	}
	closedir(descriptors);
	errno = error;
	return !error;
}

/* The number may stand for one of the program's own files by now, which must not even be opened. */
int process_open(const struct process *process, int fd, const char *target, int flags)
{
	char path[PATH_SIZE];
	char actual[PATH_MAX];
	struct stat file;
	int opened = -1;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)process->thread, fd);

	const int pinned = open(path, O_PATH | O_CLOEXEC);
	if (pinned < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", pinned);
	if (read_target(AT_FDCWD, path, actual) && strcmp(actual, target) == 0 &&
	    fstat(pinned, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISREG(file.st_mode)))
		opened = open(path, flags | O_NONBLOCK | O_CLOEXEC);
	else
		errno = ENOENT;

	const int error = errno;
	close(pinned);
	errno = error;
	return opened;
}
