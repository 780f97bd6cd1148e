/* What run.sh has happen in the networks that it makes. */
#define GROUP "scene"
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/common/network.h"

#define LARGE 200001
#define FLOOD_SIZE (64 * 1024 * 1024)
/* NUDAPL_TCP_TIMEOUT_MS as run.sh sets it, and a little for a busy machine. */
#define NOTICE_TIME (5 * SECOND + 3 * SECOND)

static void succeeds(DAT_EVD_HANDLE evd)
{
	EQUAL(next_event(evd).event_data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
}

static void send_one(DAT_COMPLETION_FLAGS flags, bool invalidating)
{
	DAT_LMR_TRIPLET segment = local_slot(client, 0, SMALL + 1);
	DAT_LMR_TRIPLET range = local_slot(server, 1, SLOT);
	DAT_RMR_CONTEXT key = 0;
	DAT_RMR_HANDLE window;

	if (invalidating) {
		OK(dat_rmr_create_for_ep(server->pz, &window));
		OK(dat_rmr_bind(window, server->memory.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
				DAT_VA_TYPE_VA, server->ep, cookie(0), 0, &key));
		expect_event(server->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	}
	OK(post_recv(server, 0));
	OK(dat_ep_post_send_with_invalidate(client->ep, 1, &segment, cookie(0), flags,
					    invalidating ? DAT_TRUE : DAT_FALSE, key));
	succeeds(client->request_evd);
	succeeds(server->recv_evd);
}

/* run.sh looks for these numbers. */
static void use_extensions(void)
{
	DAT_LMR_TRIPLET local = local_slot(client, 0, sizeof(uint64_t));
	DAT_RMR_TRIPLET word = remote_slot(server, 2, sizeof(uint64_t));

	memcpy(slot(server, 2), &(uint64_t){ 1000 }, sizeof(uint64_t));
	OK(dat_ib_post_fetch_and_add(client->ep, 234, &local, cookie(0), &word, 0));
	next_event(client->request_evd);
	OK(dat_ib_post_cmp_and_swap(client->ep, 1234, 5678, &local, cookie(0), &word, 0));
	next_event(client->request_evd);
	OK(post_recv(server, 0));
	OK(dat_ib_post_rdma_write_immed(client->ep, 1, &local, cookie(0), &word, 1, 0));
	next_event(client->request_evd);
	next_event(server->recv_evd);
}

static void write_and_read(size_t size)
{
	const struct region near = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	const struct region far = new_region(server, size, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET local = local_part(&near, 0, size);
	const DAT_RMR_TRIPLET remote = remote_part(&far, 0, size);

	OK(dat_ep_post_rdma_write(client->ep, 1, &local, cookie(0), &remote, 0));
	OK(dat_ep_post_rdma_read(client->ep, 1, &local, cookie(1), &remote, 0));
}

CASE(every_message)
{
	open_pair();
	OK(dat_cr_reject(request_from(client, server), 2, "no"));
	expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
	OK(dat_ep_reset(client->ep));
	join(client, server);
	for (int kind = 0; kind < 4; kind++)
		send_one(kind & 1 ? DAT_COMPLETION_SOLICITED_WAIT_FLAG : 0, kind & 2);
	use_extensions();
	write_and_read(LARGE);
	succeeds(client->request_evd);
	succeeds(client->request_evd);

	DAT_RMR_TRIPLET nowhere = remote_slot(server, 0, SMALL);
	nowhere.rmr_context ^= 0x10000;
	read_is_refused(client, server, nowhere);
}

/* Listens for as long as the file that it makes exists. */
CASE(listener)
{
	open_side(server);
	listen_on(server);
	EQUAL(close(creat("listening", 0600)), 0);
	EVENTUALLY(access("listening", F_OK) != 0);
}

CASE(another_host)
{
	struct sockaddr_in far = { .sin_family = AF_INET };
	const char *text = getenv("FAR_HOST");
	struct contact to = { .qual = 7000 };

	CHECK(text && inet_pton(AF_INET, text, &far.sin_addr) == 1);
	memcpy(&to.address, &far, sizeof(far));
	capture_log();
	open_side(client);
	start_connect(client, to);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	CHECK(logged("has a loopback address, which reaches no other host"));
}

CASE(few_ports)
{
	DAT_RETURN status = DAT_SUCCESS;

	capture_log();
	connect_pair();
	for (int i = 0; i < 20 && !status; i++) {
		const struct side active = sibling(client);

		status = connect_with(&active, server->contact, WAIT_LIMIT, 0, NULL);
	}
	FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	CHECK(logged("net.ipv4.ip_local_port_range"));
	exchange(client, server, 0);
}

static void connect_across(void)
{
	name_this_host(NEAR);
	open_across();
	join(client, server);
	exchange(client, server, 0);
	post_recvs(client, 2);
	post_recvs(server, 2);
}

/* Runs $CUT in both networks, and then `traffic`. */
static void partition(void (*traffic)(void))
{
	const char *cut = getenv("CUT");

	CHECK(cut);
	on(FAR, "%s", cut);
	on(NEAR, "%s", cut);

	const uint64_t began = now();
	if (traffic)
		traffic();
	expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	check_context("after %u ms", (unsigned int)((now() - began) / MILLISECOND));
	CHECK(now() - began < NOTICE_TIME);
	expect_flushed(client->recv_evd, 2);
	expect_flushed(server->recv_evd, 2);
}

CASE(idle_partition)
{
	connect_across();
	/* Silence alone breaks nothing. */
	nap(NOTICE_TIME);
	expect_empty(client->conn_evd);
	expect_empty(server->conn_evd);
	partition(NULL);
}

static void flood(void)
{
	write_and_read(FLOOD_SIZE);
	OK(post_read(server, 0, remote_slot(client, 3, SMALL)));
}

CASE(busy_partition)
{
	connect_across();
	partition(flood);
	expect_flushed(client->request_evd, 2);
	expect_flushed(server->request_evd, 1);
}
