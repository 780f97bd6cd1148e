#include "test/common/command.h"

#include <libgen.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT_MAX (1024 * 1024)

static char output[TEXT_MAX];

int shell(const char *format, ...)
{
	char *self = realpath("/proc/self/exe", NULL);
	char command[4096];
	va_list args;

	CHECK(self);

	const int used = snprintf(command, sizeof(command),
				  "exec 2>&1; datstat='%s/../bin/datstat' pid=%d; ", dirname(self),
				  (int)getpid());
	free(self);
	va_start(args, format);
	vsnprintf(command + used, sizeof(command) - (size_t)used, format, args);
	va_end(args);

	FILE *pipe = popen(command, "re"); /* NOLINT(cert-env33-c) */
	CHECK(pipe);
	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';

	const int status = pclose(pipe);
	printf("$ %s\n%s", command + used, output);
	fflush(stdout);
	return WEXITSTATUS(status);
}

void look(void)
{
	EQUAL(shell("$datstat --timeout 20 $pid"), 0);
}

static size_t count_matches(const char *text, const char *format, va_list args)
{
	char pattern[1024];
	regex_t regex;
	regmatch_t match;
	size_t count = 0;

	vsnprintf(pattern, sizeof(pattern), format, args);
	EQUAL(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE), 0);
	for (; *text && regexec(&regex, text, 1, &match, 0) == 0; count++) {
		text += match.rm_eo;
		text += strcspn(text, "\n");
		text += *text != '\0';
	}
	regfree(&regex);
	return count;
}

size_t printed(const char *format, ...)
{
	va_list args;

	va_start(args, format);

	const size_t count = count_matches(output, format, args);
	va_end(args);
	return count;
}

/* The harness keeps a case's stderr in a file. */
size_t log_lines(const char *format, ...)
{
	static char text[TEXT_MAX];
	const ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);
	va_list args;

	CHECK(size >= 0);
	text[size] = '\0';
	va_start(args, format);

	const size_t count = count_matches(text, format, args);
	va_end(args);
	return count;
}

void log_at(const char *level)
{
	EQUAL(setenv("NUDAPL_LOG", level, 1), 0);
	EQUAL(unsetenv("NUDAPL_LOG_FILE"), 0);
}

bool is_over(const struct side *side, const char *transport)
{
	return strcmp(tool_transport(side->ep), transport) == 0;
}

void tell_process(void)
{
	const pid_t pid = getpid();

	tell(&pid, sizeof(pid));
}
