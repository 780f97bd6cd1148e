/* Registered memory that cannot be touched, in transfers that the kernel copies. */
#define GROUP "faults"
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

#define SIZE (512 * 1024)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

static size_t size;
static struct region near, far;

static uint8_t *map(int protection)
{
	uint8_t *bytes = mmap(NULL, SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

/* Each fault is tried on a connection of its own: in all of the memory, its middle and its end. */
static void spoil_in_turn(struct region *region, int protection, void (*transfer)(void))
{
	const struct {
		size_t size, offset, length;
	} ranges[] = { { SIZE, 0, SIZE },	    { SIZE, SIZE / 2 - PAGE, PAGE },
		       { SIZE, SIZE - PAGE, PAGE }, { 65536, 0, SIZE },
		       { SIZE, PAGE, SIZE - PAGE }, { 65536 + 8, 65536, PAGE },
		       { 65536 + 500, 65536, PAGE } };

	capture_log();
	open_pair();
	for (size_t i = 0; i < COUNT(ranges); i++) {
		check_context("range %zu", i);
		size = ranges[i].size;
		near = register_bytes(client, map(PROT_READ | PROT_WRITE), SIZE,
				      DAT_MEM_PRIV_ALL_FLAG);
		far = register_bytes(server, map(PROT_READ | PROT_WRITE), SIZE,
				     DAT_MEM_PRIV_ALL_FLAG);
		EQUAL(mprotect(region->bytes + ranges[i].offset, ranges[i].length, protection), 0);
		rejoin(client, server);
		transfer();
		expect_connection(client, DAT_CONNECTION_EVENT_BROKEN);
		expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	}
	CHECK(logged("registered memory"));
}

static void post_send_and_receive(void)
{
	DAT_LMR_TRIPLET source = local_part(&near, 0, size), sink = local_part(&far, 0, size);

	OK(dat_ep_post_recv(server->ep, 1, &sink, cookie(0), 0));
	OK(dat_ep_post_send(client->ep, 1, &source, cookie(0), 0));
}

static void post_rdma(bool reading)
{
	DAT_LMR_TRIPLET local = local_part(&near, 0, size);
	const DAT_RMR_TRIPLET remote = remote_part(&far, 0, size);

	if (reading)
		OK(dat_ep_post_rdma_read(client->ep, 1, &local, cookie(0), &remote, 0));
	else
		OK(dat_ep_post_rdma_write(client->ep, 1, &local, cookie(0), &remote, 0));
}

/* Without remote errors it may have succeeded already. */
static void expect_refused(DAT_DTO_COMPLETION_STATUS status)
{
	if (has(HAS_REMOTE_ERRORS))
		expect_completion(client->request_evd, 0, status);
	else
		expect_event(client->request_evd, DAT_DTO_COMPLETION_EVENT);
}

static void send_fails(void)
{
	post_send_and_receive();
	expect_completion(client->request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_flushed(server->recv_evd, 1);
}

CASE(send_from_unreadable_memory)
{
	spoil_in_turn(&near, PROT_NONE, send_fails);
}

static void receive_fails(void)
{
	post_send_and_receive();
	expect_completion(server->recv_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_refused(DAT_DTO_ERR_REMOTE_RESPONDER);
}

CASE(receive_into_read_only_memory)
{
	spoil_in_turn(&far, PROT_READ, receive_fails);
}

/* The send waits for its receive, so on tcp it is the library that copies. */
CASE(receive_into_memory_that_has_become_read_only)
{
	size = 60000;
	connect_pair();
	near = register_bytes(client, map(PROT_READ | PROT_WRITE), SIZE, DAT_MEM_PRIV_ALL_FLAG);
	far = register_bytes(server, map(PROT_READ | PROT_WRITE), SIZE, DAT_MEM_PRIV_ALL_FLAG);

	DAT_LMR_TRIPLET source = local_part(&near, 0, size), sink = local_part(&far, 0, size);
	for (int spoilt = 0; spoilt < 2; spoilt++) {
		OK(dat_ep_post_send(client->ep, 1, &source, cookie(0), 0));
		nap(MOMENT);
		OK(dat_ep_post_recv(server->ep, 1, &sink, cookie(0), 0));
		expect_completion(server->recv_evd, 0,
				  spoilt ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_SUCCESS);
		EQUAL(mprotect(far.bytes, SIZE, PROT_READ), 0);
	}
}

static void write_fails_here(void)
{
	post_rdma(false);
	expect_completion(client->request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE(write_from_unreadable_memory)
{
	spoil_in_turn(&near, PROT_NONE, write_fails_here);
}

static void write_fails_there(void)
{
	post_rdma(false);
	expect_refused(DAT_DTO_ERR_REMOTE_ACCESS);
}

CASE(write_to_read_only_memory)
{
	spoil_in_turn(&far, PROT_READ, write_fails_there);
}

static void read_fails_here(void)
{
	post_rdma(true);
	expect_completion(client->request_evd, 0, DAT_DTO_ERR_LOCAL_PROTECTION);
}

CASE(read_into_read_only_memory)
{
	spoil_in_turn(&near, PROT_READ, read_fails_here);
}

/* A stream that is cut inside a frame cannot say why. */
static void read_fails_there(void)
{
	post_rdma(true);

	const DAT_EVENT event = next_event(client->request_evd);
	if (has(HAS_REMOTE_ERRORS) ||
	    event.event_data.dto_completion_event_data.status != DAT_DTO_ERR_FLUSHED)
		check_completion(event, 0, DAT_DTO_ERR_REMOTE_ACCESS);
}

CASE(read_from_unreadable_memory)
{
	spoil_in_turn(&far, PROT_NONE, read_fails_there);
}

static DAT_RETURN register_mapping(int protection, DAT_MEM_PRIV_FLAGS rights)
{
	struct region region = { .bytes = map(PROT_READ | PROT_WRITE), .size = SIZE };

	EQUAL(mprotect(region.bytes + SIZE - PAGE, PAGE, protection), 0);
	return register_as(client, &region, DAT_MEM_TYPE_VIRTUAL,
			   (DAT_REGION_DESCRIPTION){ .for_va = region.bytes }, rights,
			   DAT_VA_TYPE_VA);
}

CASE(setting_has_registration_check_the_memory)
{
	EQUAL(setenv("NUDAPL_CHECK_MEMORY", "1", 1), 0);
	open_side(client);
	OK(register_mapping(PROT_READ | PROT_WRITE, DAT_MEM_PRIV_ALL_FLAG));
	OK(register_mapping(PROT_READ, DAT_MEM_PRIV_READ_FLAG));
	FAILS(register_mapping(PROT_READ, DAT_MEM_PRIV_REMOTE_WRITE_FLAG), DAT_INVALID_PARAMETER);
	FAILS(register_mapping(PROT_READ, DAT_MEM_PRIV_LOCAL_WRITE_FLAG), DAT_INVALID_PARAMETER);
	FAILS(register_mapping(PROT_NONE, DAT_MEM_PRIV_READ_FLAG), DAT_INVALID_PARAMETER);
}
