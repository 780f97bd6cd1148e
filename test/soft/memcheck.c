/* For valgrind: uninitialised bytes may be sent, and whatever a peer has put in place is defined.
 */
#define GROUP "memcheck"
#include <stdlib.h>
#include <valgrind/memcheck.h>

#include "tools/datcheck/fixture.h"

#define ROOM 300000

static const size_t sizes[] = { 1, 8, 100, 5000, ROOM };

static struct region new_room(const struct side *side, DAT_MEM_PRIV_FLAGS rights)
{
	uint8_t *bytes = allocate(ROOM);

	CHECK(RUNNING_ON_VALGRIND);
	VALGRIND_MAKE_MEM_UNDEFINED(bytes, ROOM);
	return register_bytes(side, bytes, ROOM, rights);
}

static void expect_defined(const struct region *region, size_t size)
{
	check_context("%zu bytes", size);
	EQUAL(VALGRIND_CHECK_MEM_IS_DEFINED(region->bytes, size), 0);
}

static void be_target(void)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		const struct region rooms[] = { new_room(server, DAT_MEM_PRIV_ALL_FLAG),
						new_room(server, DAT_MEM_PRIV_READ_FLAG) };
		const struct region received = new_room(server, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
		DAT_LMR_TRIPLET sink = local_part(&received, 0, sizes[i]);

		OK(dat_ep_post_recv(server->ep, 1, &sink, cookie(i), 0));
		tell(rooms, sizeof(rooms));
		meet();
		expect_done(server, i, DAT_DTO_RECEIVE, sizes[i]);
		expect_defined(&rooms[0], sizes[i]);
		expect_defined(&received, sizes[i]);
	}
}

CASE(what_a_peer_writes_sends_or_answers_is_defined)
{
	connect_to_peer(be_target);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		const size_t size = sizes[i];
		const struct region out = new_room(client, DAT_MEM_PRIV_READ_FLAG);
		const struct region in = new_room(client, DAT_MEM_PRIV_WRITE_FLAG);
		DAT_LMR_TRIPLET source = local_part(&out, 0, size), sink = local_part(&in, 0, size);
		struct region rooms[2];

		hear(rooms, sizeof(rooms));

		const DAT_RMR_TRIPLET written = remote_part(&rooms[0], 0, size);
		const DAT_RMR_TRIPLET read = remote_part(&rooms[1], 0, size);
		OK(dat_ep_post_rdma_write(client->ep, 1, &source, cookie(0), &written, 0));
		expect_done(client, 0, DAT_DTO_RDMA_WRITE, size);
		OK(dat_ep_post_rdma_read(client->ep, 1, &sink, cookie(1), &read, 0));
		expect_done(client, 1, DAT_DTO_RDMA_READ, size);
		OK(dat_ep_post_send(client->ep, 1, &source, cookie(2), 0));
		expect_done(client, 2, DAT_DTO_SEND, size);
		expect_defined(&in, size);
		meet();
	}
}
