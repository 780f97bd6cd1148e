/* Habits of MVAPICH2 and Open MPI that DAT does not spell out and no other group has. */
#define GROUP "mpi"
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "tools/datcheck/fixture.h"

#define RANKS 4

/* What is left of an address after a trip through a DAT_SOCK_ADDR. IPv6 does not survive that. */
static struct contact carried(struct contact contact)
{
	if (contact.address.sin6_family == AF_INET)
		memset((char *)&contact.address + sizeof(DAT_SOCK_ADDR), 0xff,
		       sizeof(contact.address) - sizeof(DAT_SOCK_ADDR));
	return contact;
}

/* Open MPI keeps the qualifier in the port, where a 16-bit one fits unswapped. */
CASE(sixteen_bytes_of_an_address_are_enough_whatever_their_port)
{
	open_pair();

	struct contact contact = carried(server->contact);

	contact.address.sin6_port = (uint16_t)contact.qual;
	start_connect(client, contact);
	accept_request(next_request(server).cr_handle, client, server);
	exchange(client, server, 0);
}

static struct side ranks[RANKS], links[RANKS][RANKS];

/* Each rank connects to those above it before anyone accepts, and says who it is. */
static void request_mesh(void)
{
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		open_side(&ranks[rank]);
		listen_on(&ranks[rank]);
		for (size_t other = 0; other < RANKS; other++)
			links[rank][other] = sibling(&ranks[rank]);
	}
	for (uint32_t rank = 0; rank < RANKS; rank++)
		for (size_t other = rank + 1; other < RANKS; other++)
			OK(connect_with(&links[rank][other], carried(ranks[other].contact),
					DAT_TIMEOUT_INFINITE, sizeof(rank), &rank));
}

static void accept_mesh(void)
{
	for (size_t rank = 0; rank < RANKS; rank++) {
		for (size_t i = 0; i < rank; i++) {
			DAT_CR_HANDLE request = next_request(&ranks[rank]).cr_handle;
			uint32_t other;

			memcpy(&other, query_request(request).private_data, sizeof(other));
			CHECK(other < rank);
			accept_request(request, &links[other][rank], &links[rank][other]);
			exchange(&links[other][rank], &links[rank][other], rank * RANKS + other);
		}
	}
}

/* MPI_Finalize waits for DISCONNECTED alone, so BROKEN would hang it. */
CASE(mesh_ends_cleanly_although_its_memory_is_freed_first)
{
	request_mesh();
	accept_mesh();
	for (size_t rank = 0; rank < RANKS; rank++) {
		for (size_t other = 0; other < RANKS; other++)
			OK(post_recv(&links[rank][other], other));
		OK(dat_lmr_free(ranks[rank].memory.lmr));
	}
	for (size_t rank = 0; rank < RANKS; rank++)
		for (size_t other = 0; other < RANKS; other++)
			if (other != rank)
				OK(dat_ep_disconnect(links[rank][other].ep,
						     DAT_CLOSE_GRACEFUL_FLAG));
	for (size_t rank = 0; rank < RANKS; rank++) {
		for (size_t i = 1; i < RANKS; i++)
			expect_event(ranks[rank].conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_empty(ranks[rank].conn_evd);
	}
}

/* Open MPI resizes its shared EVDs as it learns of peers, and never waits. */
CASE_IF(connecting_needs_only_dequeues_from_one_resized_evd, HAS_MERGING)
{
	DAT_EVENT event;

	open_side(client);
	open_side(server);
	server->cr_evd = new_evd(server, 1, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
	server->conn_evd = server->cr_evd;
	listen_on(server);
	OK(dat_evd_resize(server->cr_evd, QUEUE_LENGTH));
	renew_ep(server, usual_attributes());
	start_connect(client, server->contact);

	EVENTUALLY(dat_evd_dequeue(server->cr_evd, &event) == DAT_SUCCESS);
	EQUAL(event.event_number, DAT_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, server->ep, 0, NULL));
	EVENTUALLY(dat_evd_dequeue(server->conn_evd, &event) == DAT_SUCCESS);
	EQUAL(event.event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(client, DAT_CONNECTION_EVENT_ESTABLISHED);
	exchange(client, server, 0);
}

/* A registration cache holds overlapping regions, and evicts them in any order. */
CASE(region_outlives_another_over_the_same_bytes)
{
	connect_pair();

	const struct region older =
		register_bytes(server, slot(server, 0), (size_t)3 * SLOT, DAT_MEM_PRIV_ALL_FLAG);
	const struct region newer =
		register_bytes(server, slot(server, 1), (size_t)3 * SLOT, DAT_MEM_PRIV_ALL_FLAG);

	write_lands(client, server, 1, remote_part(&older, SLOT, SMALL));
	OK(dat_lmr_free(older.lmr));
	write_lands(client, server, 2, remote_part(&newer, SLOT, SMALL));
}

/* Large messages go to the application's own buffers, which malloc maps and unmaps. */
CASE(address_can_be_registered_again_with_new_pages)
{
	const size_t size = MIN((size_t)256 * 1024, adapter->max_rdma);
	uint8_t *bytes = NULL;

	connect_pair();

	const struct region source = new_region(client, size, DAT_MEM_PRIV_ALL_FLAG);
	DAT_LMR_TRIPLET segment = local_part(&source, 0, size);

	for (size_t round = 0; round < 4; round++) {
		check_context("round %zu", round);
		bytes = mmap(bytes, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | (bytes ? MAP_FIXED : 0), -1, 0);
		CHECK(bytes != MAP_FAILED);

		const struct region region =
			register_bytes(server, bytes, size, DAT_MEM_PRIV_ALL_FLAG);
		const DAT_RMR_TRIPLET target = remote_part(&region, 0, size);

		fill(source.bytes, size, round);
		OK(dat_ep_post_rdma_write(client->ep, 1, &segment, cookie(round), &target, 0));
		expect_done(client, round, DAT_DTO_RDMA_WRITE, size);
		exchange(client, server, round);
		OK(dat_lmr_free(region.lmr));
		CHECK(holds(bytes, size, round));
	}
	EQUAL(munmap(bytes, size), 0);
}
