/*
 * Meeting in a directory. A listener is a socket called "ADDRESS-QUALIFIER.SLOT" that anybody may
 * call, so that only the directory's permissions count.
 *
 * A killed listener leaves its socket, and in a sticky directory another user cannot remove that.
 * Hence the slots. A listener gets its socket ready under a name of its own, links it into a free
 * slot, and stays only if it then finds no other that is alive. So at most one stays, with no lock
 * that a stopped process could hold. That one alone removes the dead sockets, as far as it may.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/limit.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/socket.h>

#include "providers/shm/meeting.h"

#define BAD_SETTING DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE)

#define SLOTS 16
#define NO_SLOT SLOTS
/* Listeners that see each other both step back, and try again. */
#define TRIES 32

/* The names of one address and qualifier. */
struct row {
	int directory;
	char address[ADDRESS_TEXT_SIZE];
	DAT_CONN_QUAL qual;
};

struct entry {
	const struct dapl_sp *sp;
	struct row row;
	unsigned int slot;
	ino_t inode;
	struct list node;
};

/* Through the descriptor, since a socket's path has room for only 107 bytes. */
static struct sockaddr_un name_of(const struct row *row, unsigned int slot)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path, sizeof(name.sun_path), "/proc/thread-self/fd/%d/%s-%" PRIu64 ".%u",
		 row->directory, row->address, row->qual, slot % SLOTS);
	return name;
}

static int open_path(const char *path, int flags)
{
	dapl_fd_guard_begin();

	const int fd = dapl_fd_own(open(path, O_PATH | O_CLOEXEC | flags));
	dapl_fd_guard_end();
	return fd;
}

/* The directory is looked up each time, since a service manager may have made it anew. */
static bool row_open(struct row *row, const struct shm *shm, const union dapl_address *address,
		     DAT_CONN_QUAL qual)
{
	address_text(address, row->address);
	row->qual = qual;
	row->directory = open_path(shm->directory, O_DIRECTORY);
	return row->directory >= 0;
}

static enum dialled row_dial(const struct row *row, unsigned int except, struct dialling *dialling)
{
	dialling->fd = -1;
	for (unsigned int slot = 0; slot < SLOTS; slot++) {
		const struct sockaddr_un name = name_of(row, slot);
		struct stat status;

		if (slot == except)
			continue;
		if (lstat(name.sun_path, &status) != 0) {
			if (errno == EACCES)
				return DIALLED_FORBIDDEN;
		} else if (S_ISSOCK(status.st_mode)) {
			const enum dialled dialled = name_dial(&name, sizeof(name), dialling);

			if (dialled != DIALLED_NOBODY)
				return dialled;
		}
	}
	return DIALLED_NOBODY;
}

static enum dialled dial_address(const struct shm *shm, const union dapl_address *address,
				 DAT_CONN_QUAL qual, struct dialling *dialling)
{
	struct row row;

	dialling->fd = -1;
	if (!row_open(&row, shm, address, qual)) {
		if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
			return DIALLED_FAILED;
		return errno == ENOENT ? DIALLED_NOBODY : DIALLED_FORBIDDEN;
	}

	const enum dialled dialled = row_dial(&row, NO_SLOT, dialling);
	dapl_fd_close(&row.directory);
	return dialled;
}

/* A destination that only means this host also leads to a listener that has our own address. */
enum dialled directory_dial(const struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual,
			    struct dialling *dialling)
{
	const union dapl_address *own = &shm->ia->address;
	const enum dialled dialled = dial_address(shm, to, qual, dialling);

	if (dialled != DIALLED_NOBODY || address_same_host(to, own) ||
	    !(shm->has_others ? address_is_loopback(to) : host_has_address(to)))
		return dialled;
	return dial_address(shm, own, qual, dialling);
}

/* This and the others that return a bool set errno for false. */
static bool has_no_rival(const struct row *row, unsigned int except)
{
	struct dialling dialling;
	const enum dialled dialled = row_dial(row, except, &dialling);

	if (dialled == DIALLED_LISTENER || dialled == DIALLED_BUSY) {
		dapl_fd_close(&dialling.fd);
		errno = EADDRINUSE;
	}
	return dialled == DIALLED_NOBODY;
}

/* Not by its name, for which whoever may write the directory could put a link to another file. */
static bool open_to_all(const char *name, ino_t *inode)
{
	int fd = open_path(name, O_NOFOLLOW);
	struct stat status = { 0 };
	char path[64];
	int error = fd < 0 || fstat(fd, &status) != 0 ? errno : 0;

	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	if (!error && (!S_ISSOCK(status.st_mode) || status.st_nlink != 1))
		error = ENOTSOCK;
	else if (!error && chmod(path, 0666) != 0)
		error = errno;
	*inode = status.st_ino;
	dapl_fd_close(&fd);
	errno = error;
	return !error;
}

static bool take_free_slot(struct entry *entry, const char *own_name)
{
	for (entry->slot = 0; entry->slot < SLOTS; entry->slot++) {
		if (link(own_name, name_of(&entry->row, entry->slot).sun_path) == 0)
			return true;
		if (errno != EEXIST)
			break;
	}
	return false;
}

/* Somebody may have tidied the directory up, and another listener have come since. */
static void remove_own(const struct entry *entry)
{
	const struct sockaddr_un name = name_of(&entry->row, entry->slot);
	const int error = errno;
	struct stat status;

	if (lstat(name.sun_path, &status) == 0 && status.st_ino == entry->inode)
		unlink(name.sun_path);
	errno = error;
}

static void remove_dead(const struct entry *entry)
{
	for (unsigned int slot = 0; slot < SLOTS; slot++) {
		const struct sockaddr_un name = name_of(&entry->row, slot);
		struct dialling dialling = { .fd = -1 };
		struct stat status;

		if (slot != entry->slot && lstat(name.sun_path, &status) == 0 &&
		    S_ISSOCK(status.st_mode) &&
		    name_dial(&name, sizeof(name), &dialling) == DIALLED_NOBODY &&
		    errno == ECONNREFUSED)
			unlink(name.sun_path);
		dapl_fd_close(&dialling.fd);
	}
}

static bool compete(struct entry *entry, const char *own_name)
{
	for (int i = 0; i < TRIES; i++) {
		if (!has_no_rival(&entry->row, NO_SLOT) || !take_free_slot(entry, own_name))
			return false;
		if (has_no_rival(&entry->row, entry->slot))
			return true;
		remove_own(entry);
	}
	return false;
}

/* Returns 0 or an errno. */
static int enter(struct entry *entry, int *fd)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	uint64_t id;

	*fd = random_fill(&id, sizeof(id)) ? socket_open(AF_UNIX, SOCK_SEQPACKET) : -1;
	if (*fd < 0)
		return errno;
	descriptors_admit(*fd, false);
	snprintf(name.sun_path, sizeof(name.sun_path), "/proc/thread-self/fd/%d/.%016" PRIx64,
		 entry->row.directory, id);

	const bool entered = bind(*fd, (const struct sockaddr *)&name, sizeof(name)) == 0 &&
			     open_to_all(name.sun_path, &entry->inode) &&
			     listen(*fd, INT_MAX) == 0 && compete(entry, name.sun_path);
	const int error = entered ? 0 : errno;
	unlink(name.sun_path);
	if (error)
		dapl_fd_close(fd);
	return error;
}

static DAT_RETURN explain(const struct shm *shm, const struct entry *entry, int error)
{
	errno = error;
	if (error == EADDRINUSE)
		return DAPL_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	if (error == EEXIST)
		log_error("%s: cannot listen on qualifier %" PRIu64
			  ": remove the files %s/%s-%" PRIu64
			  ".*, which killed listeners of other users have left",
			  shm->ia->name, entry->row.qual, shm->directory, entry->row.address,
			  entry->row.qual);
	else
		log_error("%s: cannot listen on qualifier %" PRIu64 " in NUDAPL_SHM_DIR=%s: %m",
			  shm->ia->name, entry->row.qual, shm->directory);
	return error == EEXIST || error == EACCES || error == EROFS
		       ? DAPL_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE)
		       : DAPL_NO_RESOURCE;
}

DAT_RETURN directory_listen(struct shm *shm, const struct dapl_sp *sp, int *fd)
{
	struct entry *entry = heap_zeroed(sizeof(*entry));

	if (!entry)
		return DAPL_NO_MEMORY;

	const int error =
		row_open(&entry->row, shm, &shm->ia->address, sp->qual) ? enter(entry, fd) : errno;
	if (error) {
		const DAT_RETURN status = explain(shm, entry, error);

		dapl_fd_close(&entry->row.directory);
		free(entry);
		return status;
	}
	remove_dead(entry);
	entry->sp = sp;
	list_append(&shm->entries, &entry->node);
	return DAT_SUCCESS;
}

void directory_withdraw(struct shm *shm, const struct dapl_sp *sp)
{
	list_for_each (node, &shm->entries) {
		struct entry *entry = container_of(node, struct entry, node);

		if (sp && entry->sp != sp)
			continue;
		remove_own(entry);
		dapl_fd_close(&entry->row.directory);
		list_remove(node);
		free(entry);
	}
}

/* There another host's listeners would seem dead. These are statfs's values. */
static bool is_on_a_network(uint32_t type)
{
	static const uint32_t types[] = {
		0x6969,	    /* NFS */
		0xff534d42, /* CIFS */
		0xfe534d42, /* SMB2 */
		0x00c36400, /* Ceph */
		0x0bd00bd0, /* Lustre */
		0x47504653, /* GPFS */
		0x19830326, /* BeeGFS */
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (type == types[i])
			return true;
	}
	return false;
}

DAT_RETURN directory_open(struct shm *shm)
{
	const char *path = setting_text(SETTING_SHM_DIR);
	struct statfs system;
	struct stat status;

	if (!path)
		return DAT_SUCCESS;
	shm->unmapped_user = (uid_t)kernel_setting("/proc/sys/kernel/overflowuid");
	shm->directory = realpath(path, NULL);
	if (!shm->directory || stat(shm->directory, &status) != 0 ||
	    statfs(shm->directory, &system) != 0) {
		log_error("%s: cannot use NUDAPL_SHM_DIR=%s: %m", shm->ia->name, path);
		return errno == ENOMEM ? DAPL_NO_MEMORY : BAD_SETTING;
	}
	if (S_ISDIR(status.st_mode) && !is_on_a_network((uint32_t)system.f_type))
		return DAT_SUCCESS;
	log_error("%s: cannot use NUDAPL_SHM_DIR=%s: %s", shm->ia->name, path,
		  S_ISDIR(status.st_mode) ? "other hosts share its file system"
					  : "it is no directory");
	return BAD_SETTING;
}
