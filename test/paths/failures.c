/* Links that fail under a connection. Each case that has traffic writes its pauses to $PAUSES. */
#define GROUP "failures"
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "test/common/command.h"
#include "test/common/next.h"
#include "test/paths/hosts.h"

#define SIZE 100001
#define SENDS 16
#define ROUNDS_OF_PROOF 30
/* For a busy machine. */
#define SLACK (3 * SECOND)

static bool is_old_kernel;

/* Multipath TCP of early kernels refuses these. */
int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
	if (is_old_kernel && level == IPPROTO_TCP &&
	    (name == TCP_KEEPIDLE || name == TCP_KEEPINTVL || name == TCP_KEEPCNT ||
	     name == TCP_NOTSENT_LOWAT)) {
		errno = ENOPROTOOPT;
		return -1;
	}
	return NEXT(setsockopt)(fd, level, name, value, size);
}

static _Atomic uint64_t looks_slow_from = UINT64_MAX;

/* So that the program is the first to act when it is continued. */
int getsockopt(int fd, int level, int name, void *restrict value, socklen_t *restrict size)
{
	if (now() > looks_slow_from)
		nap(100 * MILLISECOND);
	return NEXT(getsockopt)(fd, level, name, value, size);
}

/* ---- Traffic: in each round, each side sends to the other and reads from it. */

enum part {
	SOURCE,
	RECEIVED,
	FETCHED,
	PARTS
};

static struct region memory[HOSTS];
static atomic_size_t rounds;
static _Atomic uint64_t longest_round;

static const struct side *side_on(enum host host)
{
	return host == NEAR ? client : server;
}

static void post_round(enum host host)
{
	const DAT_EP_HANDLE ep = side_on(host)->ep;
	DAT_LMR_TRIPLET parts[PARTS];
	const DAT_RMR_TRIPLET source = remote_part(&memory[!host], 0, SIZE);

	for (size_t part = 0; part < PARTS; part++)
		parts[part] = local_part(&memory[host], part * SIZE, SIZE);
	OK(dat_ep_post_recv(ep, 1, &parts[RECEIVED], cookie(0), 0));
	OK(dat_ep_post_send(ep, 1, &parts[SOURCE], cookie(0), 0));
	OK(dat_ep_post_rdma_read(ep, 1, &parts[FETCHED], cookie(0), &source, 0));
}

static bool succeeds(DAT_EVD_HANDLE evd)
{
	return next_event(evd).event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
}

static bool finish_round(enum host host)
{
	const struct side *side = side_on(host);
	const uint8_t *bytes = memory[host].bytes;
	const size_t pattern = 2 * rounds + !host;

	for (int request = 0; request < 2; request++) {
		if (!succeeds(side->request_evd))
			return false;
	}
	if (!succeeds(side->recv_evd))
		return false;
	CHECK(holds(bytes + RECEIVED * SIZE, SIZE, pattern) &&
	      holds(bytes + FETCHED * SIZE, SIZE, pattern));
	return true;
}

/* Until the connection breaks. */
static void *run_traffic(void *unused)
{
	for (;; rounds++) {
		nap(5 * MILLISECOND);
		for (enum host host = NEAR; host < HOSTS; host++)
			fill(memory[host].bytes, SIZE, 2 * rounds + host);

		const uint64_t began = now();
		post_round(NEAR);
		post_round(FAR);
		if (!finish_round(NEAR) || !finish_round(FAR))
			return unused;
		longest_round = MAX(longest_round, now() - began);
	}
}

static pthread_t start_traffic(void)
{
	for (enum host host = NEAR; host < HOSTS; host++)
		memory[host] = new_region(side_on(host), PARTS * SIZE, DAT_MEM_PRIV_ALL_FLAG);
	return start_thread(run_traffic, NULL);
}

static void expect_traffic(void)
{
	const size_t wanted = rounds + ROUNDS_OF_PROOF;

	EVENTUALLY(rounds >= wanted);
}

/* ---- Failures */

struct failure {
	const char *name;
	void (*begin)(const char *link);
	void (*end)(const char *link);
};

static void set_down(const char *link)
{
	on(NEAR, "ip link set %s down", link);
}

static void set_up(const char *link)
{
	on(NEAR, "ip link set %s up", link);
	add_route(NEAR);
}

static void drop_all(const char *link)
{
	for (enum host host = NEAR; host < HOSTS; host++)
		on(host, "nft '" DROPPING("iif %s") "'", link);
}

static void drop_nothing(const char *link)
{
	(void)link;
	for (enum host host = NEAR; host < HOSTS; host++)
		on(host, "nft flush ruleset");
}

static const struct failure going_down = { "goes down", set_down, set_up };
static const struct failure dropping = { "drops everything", drop_all, drop_nothing };
static const char *const links[] = { "one", "two" };

static void connect_twice_over(void)
{
	make_hosts();
	capture_log();
	open_across();
	join_flagged(DAT_CONNECT_MULTIPATH_REQUIRED_FLAG);
	expect_async(client, DAT_HA_UP_TO_MULTI_PATH, client->ep);
}

static void both_fail(const struct failure *failure)
{
	expect_empty(client->conn_evd);
	expect_empty(server->conn_evd);
	for (size_t i = 0; i < COUNT(links); i++)
		failure->begin(links[i]);

	const uint64_t began = now();
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	check_context("after %u ms", (unsigned int)((now() - began) / MILLISECOND));
	CHECK(now() - began < TIMEOUT + SLACK);
}

static void report_pause(const struct failure *failure, const char *link)
{
	const char *name = getenv("PAUSES");
	FILE *file = name ? fopen(name, "ae") : NULL;

	CHECK(file);
	fprintf(file, "link %s %s%s: a pause of %u ms\n", link, failure->name,
		getenv("NUDAPL_TCP_KEY_FILE") ? ", with a key" : "",
		(unsigned int)(longest_round / MILLISECOND));
	EQUAL(fclose(file), 0);
}

static void each_fails_in_turn(const struct failure *failure)
{
	connect_twice_over();

	const pthread_t traffic = start_traffic();
	for (size_t i = 0; i < COUNT(links); i++) {
		check_context("link %s", links[i]);
		expect_traffic();
		longest_round = 0;
		failure->begin(links[i]);
		expect_async(client, DAT_HA_DOWN_TO_1, client->ep);
		expect_traffic();
		report_pause(failure, links[i]);
		CHECK(SHOWS("^      %s.1 to 192.0.2.2: failing", i ? "198.51.100" : "192.0.2"));
		failure->end(links[i]);
		expect_async(client, DAT_HA_UP_TO_MULTI_PATH, client->ep);
	}
	CHECK(logged("a connection has lost its spare path; peer 192.0.2.2"));
	expect_traffic();
	both_fail(failure);
	join_thread(traffic);
}

CASE(each_link_goes_down)
{
	each_fails_in_turn(&going_down);
}

CASE(each_link_drops_everything)
{
	each_fails_in_turn(&dropping);
}

/* The kernel's usual count of probes would have closed the first path by then. */
CASE(idle_connection_outlasts_the_timeout_on_one_path_and_gets_the_other_back)
{
	connect_twice_over();
	drop_all("one");
	expect_async(client, DAT_HA_DOWN_TO_1, client->ep);
	nap(2 * TIMEOUT);
	drop_nothing("one");
	expect_async(client, DAT_HA_UP_TO_MULTI_PATH, client->ep);
	both_fail(&dropping);
}

CASE(idle_connection_is_watched_on_a_kernel_that_refuses_our_options)
{
	is_old_kernel = true;
	connect_twice_over();
	drop_all("one");
	nap(TIMEOUT + 2 * SECOND);
	exchange(client, server, 0);
	both_fail(&dropping);
}

/* Both ends are stopped for longer than the timeout, and then a send is not answered at once. */
CASE(suspended_job_goes_on_there)
{
	is_old_kernel = true;
	connect_twice_over();
	OK(post_recv(server, 0));
	on(NEAR, "nft 'table inet test { chain in { type filter hook input priority 0; }; }'");
	nap(SECOND / 2);
	looks_slow_from = now() + TIMEOUT;
	on(NEAR, "kill -STOP $pid; sleep 6; nft add rule inet test in drop; kill -CONT $pid; "
		 "(sleep 0.6; nft flush ruleset) >/dev/null 2>&1 &");
	OK(post_send(client, 0, SMALL, 0));
	expect_received(server, 0, SMALL);
	nap(2 * SECOND);
	expect_empty(client->conn_evd);
	expect_empty(server->conn_evd);
}

/* The server has no receives, and so stops reading. */
CASE(peer_that_does_not_read_keeps_its_connection_on_one_path)
{
	const size_t size = (size_t)32 * 1024 * 1024;

	connect_twice_over();

	const struct region near = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region far = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET source = local_part(&near, 0, size), sink = local_part(&far, 0, size);

	fill(near.bytes, size, 0);
	OK(dat_ep_post_send(client->ep, 1, &source, cookie(0), 0));
	nap(SECOND);
	drop_all("one");
	nap(2 * TIMEOUT);
	expect_empty(client->request_evd);
	OK(dat_ep_post_recv(server->ep, 1, &sink, cookie(0), 0));
	CHECK(succeeds(server->recv_evd) && holds(far.bytes, size, 0));
}

CASE(completed_send_arrives_although_its_path_fails_and_its_adapter_closes)
{
	connect_twice_over();
	post_recvs(server, SENDS);
	drop_all("one");
	post_sends(client, SENDS);
	expect_sends(client, SENDS);
	close_side(client, DAT_CLOSE_ABRUPT_FLAG);
	expect_recvs(server, SENDS);
	expect_connection(server, DAT_CONNECTION_EVENT_DISCONNECTED);
}

CASE(connection_breaks_when_the_kernel_has_closed_its_last_path)
{
	connect_twice_over();
	on(NEAR, "nft 'table inet test { chain in { type filter hook input priority 0; "
		 "meta l4proto tcp reject with tcp reset; }; }'");
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
}
