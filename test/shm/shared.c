/* Memory that is shared from the start is mapped by the peer, which then needs no help at all. */
#define GROUP "shared"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#include "test/common/traffic.h"

#define SIZE (64 * 1024)
#define LEAD 5000

static uint8_t *(*share)(void);

static uint8_t *map(int fd)
{
	CHECK(fd >= 0 && ftruncate(fd, 2 * SIZE) == 0);

	void *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, SIZE);
	CHECK(bytes != MAP_FAILED);
	return bytes;
}

static uint8_t *memfd(void)
{
	return map(memfd_create("shared", MFD_CLOEXEC));
}

static char file_name[] = "/tmp/shared memory XXXXXX";

static uint8_t *closed_file(void)
{
	const int fd = mkstemp(file_name);
	uint8_t *bytes = map(fd);

	close(fd);
	return bytes;
}

static uint8_t *system_v(void)
{
	const int id = shmget(IPC_PRIVATE, SIZE, 0600);
	void *bytes = shmat(id, NULL, 0);

	CHECK((intptr_t)bytes != -1 && shmctl(id, IPC_RMID, NULL) == 0);
	return bytes;
}

static uint8_t *anonymous(void)
{
	void *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(bytes != MAP_FAILED);
	return bytes;
}

static void offer_memory(void)
{
	struct region region = { .bytes = share() + LEAD, .size = SIZE - LEAD };
	const DAT_REGION_DESCRIPTION where = { .for_shared_memory.virtual_address = region.bytes };

	blank(region.bytes, region.size);
	OK(register_as(server, &region, DAT_MEM_TYPE_SHARED_VIRTUAL, where, DAT_MEM_PRIV_ALL_FLAG,
		       DAT_VA_TYPE_VA));
	if (share == closed_file)
		EQUAL(unlink(file_name), 0);
	tell(&region, sizeof(region));
	meet();
	CHECK(is_blank(region.bytes, 3) && !is_blank(region.bytes + 3, 1));
	OK(dat_lmr_free(region.lmr));
	blank(region.bytes, region.size);
	meet();
	meet();
	CHECK(is_blank(region.bytes, region.size));
}

static void use_memory(uint8_t *(*kind)(void), bool mappable)
{
	struct region remote;

	share = kind;
	connect_to_peer(offer_memory);
	hear(&remote, sizeof(remote));
	if (mappable) {
		forbid_cross_memory();
		freeze_peer();
	}
	OK(post_write(client, 1, remote_part(&remote, 3, SMALL)));
	expect_done(client, 1, DAT_DTO_RDMA_WRITE, SMALL);
	OK(post_read(client, 2, remote_part(&remote, 3, SMALL)));
	expect_done(client, 2, DAT_DTO_RDMA_READ, SMALL);
	EQUAL(memcmp(slot(client, 2), slot(client, 1), SMALL), 0);
	thaw_peer();
	meet();
	meet();
	OK(post_write(client, 3, remote_part(&remote, 3, SMALL)));
	expect_completion(client->request_evd, 3, DAT_DTO_ERR_REMOTE_ACCESS);
	meet();
}

CASE(memfd_is_mapped_until_it_is_freed)
{
	use_memory(memfd, true);
}

CASE(file_is_mapped_until_it_is_freed)
{
	use_memory(closed_file, true);
}

CASE(system_v_segment_is_mapped_until_it_is_freed)
{
	use_memory(system_v, true);
}

CASE(anonymous_memory_takes_the_ordinary_path)
{
	use_memory(anonymous, false);
}

static void offer_memory_for_good(void)
{
	struct region region = { .bytes = memfd(), .size = SMALL };
	const DAT_REGION_DESCRIPTION where = { .for_shared_memory.virtual_address = region.bytes };

	blank(region.bytes, SIZE);
	OK(register_as(server, &region, DAT_MEM_TYPE_SHARED_VIRTUAL, where, DAT_MEM_PRIV_ALL_FLAG,
		       DAT_VA_TYPE_VA));
	tell(&region, sizeof(region));
	meet();
	fill_slot(server, 2, SMALL);
	EQUAL(memcmp(region.bytes, slot(server, 2), SLOT), 0);
}

CASE(later_write_to_a_mapped_region_keeps_to_its_bounds)
{
	struct region remote;

	connect_to_peer(offer_memory_for_good);
	hear(&remote, sizeof(remote));
	for (size_t n = 1; n <= 2; n++) {
		OK(post_write(client, n, remote_part(&remote, 0, SMALL)));
		expect_done(client, n, DAT_DTO_RDMA_WRITE, SMALL);
	}
	OK(post_write(client, 3, remote_part(&remote, 1, SMALL)));
	expect_completion(client->request_evd, 3, DAT_DTO_ERR_REMOTE_ACCESS);
	meet();
}

/* Twice what an initiator keeps mapped, so that the first comes back to the place that it had. */
#define REGIONS 32

static void offer_many_regions(void)
{
	uint8_t *bytes = memfd();
	const DAT_REGION_DESCRIPTION where = { .for_shared_memory.virtual_address = bytes };

	for (size_t i = 0; i < REGIONS; i++) {
		struct region region = { .bytes = bytes, .size = SMALL };

		OK(register_as(server, &region, DAT_MEM_TYPE_SHARED_VIRTUAL, where,
			       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA));
		tell(&region, sizeof(region));
	}
	meet();
	fill_slot(server, 2, SMALL);
	EQUAL(memcmp(bytes, slot(server, 2), SMALL), 0);
}

CASE(writes_land_when_their_region_cannot_be_mapped_again)
{
	struct region remotes[REGIONS];

	connect_to_peer(offer_many_regions);
	for (size_t i = 0; i < REGIONS; i++)
		hear(&remotes[i], sizeof(remotes[i]));
	OK(post_write(client, 0, remote_part(remotes, 0, SMALL)));
	expect_done(client, 0, DAT_DTO_RDMA_WRITE, SMALL);
	for (size_t n = 1; n < REGIONS; n++) {
		OK(post_read(client, n, remote_part(&remotes[n], 0, SMALL)));
		expect_done(client, n, DAT_DTO_RDMA_READ, SMALL);
	}
	set_limit(RLIMIT_NOFILE, 0);
	for (size_t n = 1; n <= 2; n++) {
		OK(post_write(client, n, remote_part(remotes, 0, SMALL)));
		expect_done(client, n, DAT_DTO_RDMA_WRITE, SMALL);
	}
	set_limit(RLIMIT_NOFILE, 1024);
	meet();
}
