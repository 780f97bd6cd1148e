#include "bench/host/host.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define FOLLOWERS_MAX 256

static pid_t followers[FOLLOWERS_MAX];
static size_t follower_count;

pid_t fork_follower(void)
{
	MUST(follower_count < FOLLOWERS_MAX);

	const pid_t child = fork();
	MUST(child >= 0);
	if (child)
		followers[follower_count++] = child;
	else
		MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	return child;
}

void end_with_followers(void)
{
	fflush(stdout);
	for (size_t i = 0; i < follower_count; i++) {
		int status;

		kill(followers[i], SIGSTOP);
		if (waitpid(followers[i], &status, WUNTRACED) < 0 || !WIFSTOPPED(status))
			errx(1, "a process has failed");
	}
	_exit(0);
}
