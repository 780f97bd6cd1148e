/*
 * Memory that is shared from the start can be mapped by the peer too, and written with plain
 * stores. DAT gives only its address, so the object behind it is looked up in /proc/self/maps.
 */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <dapl/kit/log.h>

#include "providers/shm/shm.h"

struct area {
	uint64_t start, end, offset, inode;
	dev_t device;
	bool writable_shared;
	char *path;
};

/* A line is "start-end rwxs offset major:minor inode path". */
static struct area parse_area(char *line)
{
	struct area area;

	area.start = strtoull(line, &line, 16);
	area.end = strtoull(line + 1, &line, 16);
	area.writable_shared = line[2] == 'w' && line[4] == 's';
	area.offset = strtoull(line + 5, &line, 16);

	const unsigned int major_number = (unsigned int)strtoul(line, &line, 16);
	const unsigned int minor_number = (unsigned int)strtoul(line + 1, &line, 16);
	area.device = makedev(major_number, minor_number);
	area.inode = strtoull(line, &line, 10);
	area.path = line + strspn(line, " ");
	area.path[strcspn(area.path, "\n")] = '\0';
	return area;
}

static bool is_behind(const struct stat *status, const struct area *area)
{
	return S_ISREG(status->st_mode) && status->st_ino == area->inode &&
	       status->st_dev == area->device;
}

/* By its name, or else by a descriptor that the program still has open. */
static int open_object(const struct area *area)
{
	struct stat status;
	int fd = -1;

	if (stat(area->path, &status) == 0 && is_behind(&status, area))
		return dapl_fd_own(open(area->path, O_PATH | O_CLOEXEC));

	DIR *descriptors = opendir("/proc/self/fd");
	if (!descriptors)
		return -1;
	for (const struct dirent *each; fd < 0 && (each = readdir(descriptors));) {
		if (fstatat(dirfd(descriptors), each->d_name, &status, 0) == 0 &&
		    is_behind(&status, area))
			fd = dapl_fd_own(
				openat(dirfd(descriptors), each->d_name, O_PATH | O_CLOEXEC));
	}
	closedir(descriptors);
	return fd;
}

static int describe(const struct area *area, const struct dapl_region *region,
		    struct shm_key *entry)
{
	entry->offset = area->offset + (region->address - area->start);
	entry->inode = area->inode;
	if (strncmp(area->path, "/SYSV", 5) == 0) {
		/* The id means the same only in the same IPC namespace. */
		struct stat space;

		if (stat("/proc/self/ns/ipc", &space) == 0) {
			entry->handle = (int32_t)area->inode;
			entry->inode = space.st_ino;
			entry->backing = SHM_BACKING_SYSV;
		}
		return -1;
	}

	const int fd = open_object(area);
	entry->handle = fd;
	if (fd >= 0)
		entry->backing = SHM_BACKING_FILE;
	return fd;
}

int backing_find(const struct dapl_region *region, struct shm_key *entry)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t size = 0;
	int fd = -1;

	while (maps && getline(&line, &size, maps) > 0) {
		const struct area area = parse_area(line);

		if (area.start <= region->address && region->address + region->length <= area.end &&
		    area.writable_shared) {
			fd = describe(&area, region, entry);
			break;
		}
	}
	free(line);
	if (maps)
		fclose(maps);
	if (!entry->backing)
		log_info("shared memory at %p takes the ordinary path: nothing behind it can be "
			 "opened",
			 (void *)(uintptr_t)region->address);
	return fd;
}

void backing_unmap(struct mapping *mapping)
{
	/* This detaches a SysV segment too. */
	if (mapping->base)
		munmap(mapping->base, mapping->size);
	*mapping = (struct mapping){ 0 };
}

static void map_file(struct mapping *mapping, pid_t pid, const struct shm_key *entry,
		     uint64_t offset, uint64_t length)
{
	const uint64_t lead = offset % (uint64_t)sysconf(_SC_PAGESIZE);
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)pid, entry->handle);
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_ino != entry->inode ||
	    offset + length > (uint64_t)status.st_size)
		return;

	const int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return;

	uint8_t *base = mmap(NULL, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			     (off_t)(offset - lead));
	close(fd);
	if (base != MAP_FAILED)
		*mapping = (struct mapping){
			.start = base + lead, .base = base, .size = lead + length, .length = length
		};
}

static void map_sysv(struct mapping *mapping, const struct shm_key *entry, uint64_t offset,
		     uint64_t length)
{
	const int id = entry->handle;
	struct shmid_ds status;
	struct stat space;

	if (stat("/proc/self/ns/ipc", &space) != 0 || space.st_ino != entry->inode ||
	    shmctl(id, IPC_STAT, &status) != 0 || offset + length > status.shm_segsz)
		return;

	uint8_t *base = shmat(id, NULL, 0);
	if ((intptr_t)base != -1)
		*mapping = (struct mapping){ .start = base + offset,
					     .base = base,
					     .size = status.shm_segsz,
					     .length = length };
}

/* Lets go of what the peer has withdrawn, and of one more if that leaves no room. */
static struct mapping *free_place(struct peer *peer)
{
	struct mapping *place = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(peer->mappings); i++) {
		struct mapping *mapping = &peer->mappings[i];

		if (!mapping->key ||
		    peer->home->keys[mapping->key % SHM_KEYS].key != mapping->key) {
			backing_unmap(mapping);
			place = place ? place : mapping;
		}
	}
	if (!place) {
		place = &peer->mappings[peer->next_mapping++ % ARRAY_SIZE(peer->mappings)];
		backing_unmap(place);
	}
	return place;
}

const struct mapping *backing_map(struct peer *peer, uint32_t key, const struct shm_key *entry)
{
	const uint64_t offset = *(const volatile uint64_t *)&entry->offset;
	const uint64_t length = *(const volatile uint64_t *)&entry->length;
	struct mapping *mapping = free_place(peer);
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	dapl_fd_guard_begin();
	if (offset <= INT64_MAX && length <= INT64_MAX) {
		if (entry->backing == SHM_BACKING_SYSV)
			map_sysv(mapping, entry, offset, length);
		else
			map_file(mapping, peer->pid, entry, offset, length);
	}
	dapl_fd_guard_end();
	pthread_setcancelstate(cancel_state, NULL);
	if (mapping->base)
		madvise(mapping->base, mapping->size, MADV_DONTFORK);
	mapping->key = key;
	mapping->serial = entry->serial;
	return mapping;
}
