/*
 * Where listeners are found: under abstract names (meeting.c), or in the directory that
 * NUDAPL_SHM_DIR names (directory.c). With the adapter's lock.
 */
#ifndef PROVIDERS_SHM_MEETING_H
#define PROVIDERS_SHM_MEETING_H

#include <sys/un.h>

#include "providers/shm/shm.h"

enum dialled {
	DIALLED_NOBODY,
	DIALLED_LISTENER,
	DIALLED_BUSY,	    /* its queue is full */
	DIALLED_OTHER_USER, /* and nobody else */
	DIALLED_FORBIDDEN,  /* the directory is, as errno says */
	DIALLED_FAILED,	    /* for the lack of what errno says */
};

struct dialling {
	int fd; /* of DIALLED_LISTENER; otherwise -1 */
	struct ucred other;
};

/* Gives a listening socket in `fd`. */
DAT_RETURN meeting_listen(struct shm *shm, const struct dapl_sp *sp, int *fd);
enum dialled meeting_dial(const struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual,
			  struct dialling *dialling);
/* One try at one name. */
enum dialled name_dial(const struct sockaddr_un *name, socklen_t size, struct dialling *dialling);

/* Obeys the setting. */
DAT_RETURN directory_open(struct shm *shm);
DAT_RETURN directory_listen(struct shm *shm, const struct dapl_sp *sp, int *fd);
/* Removes the name of a service point that still listens, or of all if it is NULL. */
void directory_withdraw(struct shm *shm, const struct dapl_sp *sp);
enum dialled directory_dial(const struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual,
			    struct dialling *dialling);

#endif
