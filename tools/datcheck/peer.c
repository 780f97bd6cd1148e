/* The second process of a case, and the socket between the two. */
#define FIXTURE_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

static pid_t peer;
static bool frozen;
static int channel = -1;

void use_channel(int socket)
{
	channel = socket;
}

void tell(const void *data, size_t size)
{
	EQUAL(send(channel, data, size, MSG_NOSIGNAL), size);
}

void hear(void *data, size_t size)
{
	if (recv(channel, data, size, 0) != (ssize_t)size)
		check_failed(SITE("the other process"), "ended before its part was done");
}

void meet(void)
{
	char token = 0;

	tell(&token, sizeof(token));
	hear(&token, sizeof(token));
}

static _Noreturn void become_peer(void (*body)(void), bool accepts)
{
	char token;

	open_side(server);
	listen_on(server);
	tell(server, sizeof(*server));
	if (accepts) {
		OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
		expect_connection(server, DAT_CONNECTION_EVENT_ESTABLISHED);
		meet();
	}
	if (body)
		body();
	/* The adapter stays open until the case hangs up. */
	EQUAL(recv(channel, &token, sizeof(token), 0), 0);
	tear_down();
	exit(0);
}

static void fork_peer(void (*body)(void), bool accepts)
{
	struct side remote;
	int ends[2];

	EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	peer = fork();
	CHECK(peer >= 0);
	channel = ends[peer != 0];
	close(ends[peer == 0]);
	if (peer == 0)
		become_peer(body, accepts);

	open_side(client);
	hear(&remote, sizeof(remote));
	*server = (struct side){ .contact = remote.contact, .memory = remote.memory };
}

void start_peer(void (*body)(void))
{
	fork_peer(body, false);
}

void connect_to_peer(void (*body)(void))
{
	fork_peer(body, true);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	meet();
}

static int await_peer(int options)
{
	int status;

	EQUAL(waitpid(peer, &status, options), peer);
	if (!WIFSTOPPED(status)) {
		peer = 0;
		frozen = false;
		close(channel);
	}
	return status;
}

void kill_peer(void)
{
	CHECK(peer > 0 && kill(peer, SIGKILL) == 0);
	EQUAL(await_peer(0), SIGKILL);
}

void freeze_peer(void)
{
	CHECK(peer > 0 && kill(peer, SIGSTOP) == 0);

	const int status = await_peer(WUNTRACED);
	CHECK(WIFSTOPPED(status));
	frozen = true;
}

void thaw_peer(void)
{
	CHECK(peer > 0 && kill(peer, SIGCONT) == 0);
	frozen = false;
}

void finish_peer(void)
{
	if (!peer)
		return;
	/* To a peer that is exiting, it would cancel the stop for which a leak checker waits. */
	if (frozen)
		kill(peer, SIGCONT);
	shutdown(channel, SHUT_WR);
	EQUAL(await_peer(0), EXIT_SUCCESS);
}

void leave_child(void)
{
	const pid_t child = fork();

	CHECK(child >= 0);
	if (child > 0)
		return;
	for (;;)
		pause();
}
