#include "test/common/network.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/common/command.h"

static const char *const variables[] = { "NEAR_NETWORK", "FAR_NETWORK", "TWIN_NETWORK" };

int name_this_host(enum host host)
{
	const int network = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	char path[32];

	CHECK(network >= 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", network);
	EQUAL(setenv(variables[host], path, 1), 0);
	return network;
}

void go_to(enum host host)
{
	const char *path = getenv(variables[host]);

	CHECK(path);

	const int network = open(path, O_RDONLY | O_CLOEXEC);
	EQUAL(setns(network, CLONE_NEWNET), 0);
	close(network);
}

void on(enum host host, const char *format, ...)
{
	char command[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	go_to(host);
	EQUAL(shell("set -e; PATH=$PATH:/usr/sbin n=%d; %s", host + 1, command), 0);
	go_to(NEAR);
}

void open_across(void)
{
	go_to(FAR);
	open_side(server);
	listen_on(server);
	go_to(NEAR);
	open_side(client);
}
