#include "test/paths/hosts.h"

#include <sched.h>
#include <stdlib.h>

void add_route(enum host host)
{
	on(host, "ip route replace 192.0.2.0/24 dev two table 100");
}

void make_hosts(void)
{
	int networks[HOSTS];

	for (enum host host = NEAR; host < HOSTS; host++) {
		EQUAL(unshare(CLONE_NEWNET), 0);
		networks[host] = name_this_host(host);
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
