#include "test/users/users.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char *new_directory(mode_t mode)
{
	static char path[PATH_MAX];
	const char *scratch = getenv("USERS_SCRATCH");

	CHECK(scratch);
	snprintf(path, sizeof(path), "%s/%0120dXXXXXX", scratch, 0);
	CHECK(mkdtemp(path) && chmod(path, mode) == 0);
	EQUAL(setenv("NUDAPL_SHM_DIR", path, 1), 0);
	umask(077);
	return path;
}

struct person start_as(uid_t user, void (*body)(void))
{
	int ends[2];

	EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);

	const pid_t pid = fork();
	CHECK(pid >= 0);
	use_channel(ends[!pid]);
	close(ends[!!pid]);
	if (pid)
		return (struct person){ pid, ends[0] };
	become_user(user);
	body();
	tear_down();
	exit(0);
}

void turn_to(struct person person)
{
	use_channel(person.channel);
}

void await_success(struct person person)
{
	int status;

	EQUAL(waitpid(person.pid, &status, 0), person.pid);
	EQUAL(status, 0);
}

void kill_person(struct person person)
{
	EQUAL(kill(person.pid, SIGKILL), 0);
	EQUAL(waitpid(person.pid, NULL, 0), person.pid);
}

void listen_on_qual(struct side *side)
{
	side->contact.qual = QUAL;
	OK(dat_psp_create(side->ia, QUAL, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &side->psp));
}

void call_qual(DAT_EVENT_NUMBER outcome)
{
	if (!client->ia)
		open_side(client);
	OK(dat_ep_reset(client->ep));
	start_connect(client, (struct contact){ client->contact.address, QUAL });
	expect_connection(client, outcome);
}

bool has_mapped(pid_t pid, const char *words)
{
	char path[64], line[512];
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/maps", (int)pid);

	FILE *maps = fopen(path, "re");
	CHECK(maps);
	while (!found && fgets(line, sizeof(line), maps))
		found = strstr(line, words);
	fclose(maps);
	return found;
}
