#include "test/paths/hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/status/command.h"

static int networks[HOSTS];

/* A socket, and an adapter's threads, stay in the network where they were made. */
static void go_to(enum host host)
{
	EQUAL(setns(networks[host], CLONE_NEWNET), 0);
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

void add_route(enum host host)
{
	on(host, "ip route replace 192.0.2.0/24 dev two table 100");
}

void make_hosts(void)
{
	for (enum host host = NEAR; host < HOSTS; host++) {
		EQUAL(unshare(CLONE_NEWNET), 0);
		networks[host] = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	}
	on(NEAR,
	   "for link in one two; do ip link add $link type veth peer name $link netns "
	   "/proc/$pid/fd/%d; done",
	   networks[FAR]);
	for (enum host host = NEAR; host < HOSTS; host++) {
		on(host,
		   "for link in lo one two; do ip link set $link up; done; "
		   "ip address add 192.0.2.$n/24 dev one; ip address add 198.51.100.$n/24 dev two; "
		   "for link in all one two; do echo 0 >/proc/sys/net/ipv4/conf/$link/rp_filter; "
		   "done; "
		   "sysctl -e net.mptcp.blackhole_timeout=0 "
		   "net.mptcp.syn_retrans_before_tcp_fallback=16; "
		   "ip mptcp limits set subflows 4; "
		   "ip mptcp endpoint add 198.51.100.$n dev two subflow; "
		   "ip rule add from 198.51.100.$n table 100");
		add_route(host);
	}
	for (enum host host = NEAR; host < HOSTS; host++)
		on(host, "until [ $(ip link | grep -c 'state UP') = 2 ]; do sleep 0.02; done");
	EQUAL(setenv("NUDAPL_TCP_TIMEOUT_MS", "5000", 1), 0);
	EQUAL(setenv("NUDAPL_NETWORK", "one", 1), 0);
}

void open_across(void)
{
	go_to(FAR);
	open_side(server);
	listen_on(server);
	go_to(NEAR);
	open_side(client);
}

DAT_RETURN connect_flagged(const struct side *active, DAT_CONNECT_FLAGS flags)
{
	return dat_ep_connect(active->ep, address_of(&server->contact), server->contact.qual,
			      WAIT_LIMIT, 0, NULL, DAT_QOS_BEST_EFFORT, flags);
}

void join_flagged(DAT_CONNECT_FLAGS flags)
{
	OK(connect_flagged(client, flags));
	accept_request(next_request(server).cr_handle, client, server);
}
