/*
 * Memory that is shared from the start can be mapped by the peer too, and written with ordinary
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

static void describe(const struct area *area, const struct dapl_region *region,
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
		return;
	}

	const int fd = open_object(area);
	entry->handle = fd;
	if (fd >= 0)
		entry->backing = SHM_BACKING_FILE;
}

void backing_find(const struct dapl_region *region, struct shm_key *entry)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t size = 0;

	while (maps && getline(&line, &size, maps) > 0) {
		const struct area area = parse_area(line);

		if (area.start <= region->address && region->address + region->length <= area.end &&
		    area.writable_shared) {
			describe(&area, region, entry);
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
}

static void backing_unmap(struct mapping *mapping)
{
	/* This detaches a SysV segment too. */
	if (mapping->base)
		munmap(mapping->base, mapping->size);
	*mapping = (struct mapping){ 0 };
}

void backing_unmap_all(struct board_use *use)
{
	for (size_t i = 0; use->mappings && i < MAPPINGS_PER_PEER; i++)
		backing_unmap(&use->mappings[i]);
	free(use->mappings);
	use->mappings = NULL;
}

/* The peer may close its descriptor at any time, and another file get that number. */
static int open_peers_file(pid_t pid, const struct shm_key *entry)
{
	struct stat status;
	char path[64];
	int fd = -1;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)pid, entry->handle);

	const int found = open(path, O_PATH | O_CLOEXEC);
	if (found < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", found);
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == entry->inode &&
	    entry->offset + entry->length <= (uint64_t)status.st_size)
		fd = open(path, O_RDWR | O_CLOEXEC);
	close(found);
	return fd;
}

static void map_file(struct mapping *mapping, pid_t pid, const struct shm_key *entry,
		     uint64_t offset, uint64_t length)
{
	const uint64_t lead = offset % (uint64_t)sysconf(_SC_PAGESIZE);
	const int fd = open_peers_file(pid, entry);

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
static struct mapping *free_place(const struct link *link, struct board_use *use)
{
	struct mapping *place = NULL;

	for (struct mapping *mapping = use->mappings; mapping < use->mappings + MAPPINGS_PER_PEER;
	     mapping++) {
		if (!mapping->key || peer_key(link, mapping->key)->key != mapping->key) {
			backing_unmap(mapping);
			place = place ? place : mapping;
		}
	}
	if (!place) {
		place = &use->mappings[use->next_mapping++ % MAPPINGS_PER_PEER];
		backing_unmap(place);
	}
	return place;
}

const struct mapping *backing_map(const struct link *link, const struct shm_key *entry)
{
	static const struct mapping none;
	struct board_use *use = board_use_of(link);
	int cancel_state;

	if (!use->mappings && !(use->mappings = calloc(MAPPINGS_PER_PEER, sizeof(*use->mappings))))
		return &none;

	struct mapping *mapping = free_place(link, use);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	dapl_fd_guard_begin();
	if (entry->offset <= INT64_MAX && entry->length <= INT64_MAX) {
		if (entry->backing == SHM_BACKING_SYSV)
			map_sysv(mapping, entry, entry->offset, entry->length);
		else
			map_file(mapping, link->peer->pid, entry, entry->offset, entry->length);
	}
	dapl_fd_guard_end();
	pthread_setcancelstate(cancel_state, NULL);
	if (mapping->base)
		madvise(mapping->base, mapping->size, MADV_DONTFORK);
	mapping->key = load_relaxed(&entry->key);
	return mapping;
}
