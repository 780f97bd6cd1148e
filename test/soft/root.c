/* What only root can set up: two users, and a process that changes its user. */
#define GROUP "root"
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/common/traffic.h"

static void expect_no_request(void)
{
	meet();
	expect_quiet(server->cr_evd);
}

static void connect_as_another_user(bool hidden)
{
	start_peer(expect_no_request);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	become_another_user();
	if (hidden)
		EQUAL(unshare(CLONE_NEWUSER), 0);
	open_side(client);
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	meet();
}

CASE(another_user_cannot_connect)
{
	connect_as_another_user(false);
}

/* A process that has TSan's thread cannot make a user namespace. */
#ifndef __SANITIZE_THREAD__
/* There both users look like "nobody", so the connecting side's own check passes. */
CASE(another_user_cannot_connect_from_a_user_namespace)
{
	connect_as_another_user(true);
}
#endif

static void serve_as_another_user(void)
{
	become_another_user();
	meet();
	OK(dat_cr_accept(next_request(server).cr_handle, server->ep, 0, NULL));
	serve_transfers();
}

static void connect_after_setuid(bool opens_again)
{
	start_peer(serve_as_another_user);
	become_another_user();
	if (opens_again) {
		close_side(client, DAT_CLOSE_ABRUPT_FLAG);
		open_side(client);
	}
	meet();
	start_connect(client, server->contact);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	make_transfers();
}

CASE(both_sides_can_give_up_root_after_opening)
{
	connect_after_setuid(false);
}

CASE(listener_that_has_given_up_root_serves_its_new_user)
{
	connect_after_setuid(true);
}

/* Root is exempt from the quota of descriptors in flight. */
CASE(storm_fits_an_ordinary_users_limits)
{
	become_another_user();
	set_limit(RLIMIT_NOFILE, 1024);
	raise_storm((struct storm){ .callers = 8, .connects = 256, .batch = 1 });
}

/* Returns a socket whose closing gives the quota back. */
static int use_up_the_quota(void)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = sizeof(control) };
	int ends[2];

	memcpy(CMSG_DATA(&control.header), &(int){ STDOUT_FILENO }, sizeof(int));
	EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	while (sendmsg(ends[0], &message, 0) > 0)
		continue;
	EQUAL(errno, ETOOMANYREFS);
	return ends[1];
}

CASE(quota_of_descriptors_in_flight_names_itself_and_only_delays)
{
	become_another_user();
	capture_log();
	set_limit(RLIMIT_NOFILE, 64);
	open_pair();

	int hoard = use_up_the_quota();
	start_connect(client, server->contact);
	EVENTUALLY(logged("raise ulimit -n"));
	close(hoard);

	DAT_CR_HANDLE request = next_request(server).cr_handle;
	hoard = use_up_the_quota();
	OK(dat_cr_accept(request, server->ep, 0, NULL));
	expect_quiet(client->conn_evd);
	close(hoard);
	expect_established(client, server);
}
