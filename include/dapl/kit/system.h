/* What old C libraries have no call for. Each sets errno when it fails. */
#ifndef DAPL_KIT_SYSTEM_H
#define DAPL_KIT_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

bool random_fill(void *bytes, size_t size);

enum sharing {
	SHARED_READ_WRITE,
	SHARED_READ_ONLY, /* to all but its maker; before Linux 5.1 only because they map it so */
};

/*
 * Makes and maps shared memory that has no name and cannot change its size. `*fd` is an owned
 * descriptor for it, or -1 if this returns NULL.
 */
void *memory_create(const char *name, size_t size, enum sharing sharing, int *fd);
/* Maps a peer's, after checking that the peer cannot shrink it. */
void *memory_map(int fd, size_t size, enum sharing sharing);

#endif
