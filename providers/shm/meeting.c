/*
 * A listener takes the name "nudapl/shm/QUALIFIER", which is the same from every user namespace. If
 * another user has that, it takes "nudapl/shm/UID/QUALIFIER". It holds the second while it decides,
 * so that two listeners of one user cannot end up with one each.
 */
#include "providers/shm/meeting.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/local.h>
#include <dapl/kit/socket.h>

#define FAMILY "nudapl/shm"

struct name {
	struct sockaddr_un address;
	socklen_t size;
};

static struct name common_name(DAT_CONN_QUAL qual)
{
	struct name name;

	name.size = local_name(FAMILY, qual, &name.address);
	return name;
}

static struct name users_name(uid_t user, DAT_CONN_QUAL qual)
{
	char family[sizeof(FAMILY "/4294967295")];
	struct name name;

	snprintf(family, sizeof(family), FAMILY "/%u", (unsigned int)user);
	name.size = local_name(family, qual, &name.address);
	return name;
}

enum dialled name_dial(const struct sockaddr_un *name, socklen_t size, struct dialling *dialling)
{
	dialling->fd = socket_open(AF_UNIX, SOCK_SEQPACKET);
	if (dialling->fd < 0)
		return DIALLED_FAILED;
	if (connect(dialling->fd, (const struct sockaddr *)name, size) == 0) {
		dialling->other = local_credentials(dialling->fd);
		return DIALLED_LISTENER;
	}
	dapl_fd_close(&dialling->fd);
	if (errno == ENOMEM || errno == ENOBUFS || errno == ENFILE)
		return DIALLED_FAILED;
	return errno == EAGAIN ? DIALLED_BUSY : DIALLED_NOBODY;
}

/* A listener that was root may be our user by now, and will see to that itself. */
static enum dialled dial_own_user(const struct name *name, struct dialling *dialling)
{
	const enum dialled dialled = name_dial(&name->address, name->size, dialling);

	if (dialled != DIALLED_LISTENER || dialling->other.uid == geteuid() ||
	    dialling->other.uid == 0)
		return dialled;
	dapl_fd_close(&dialling->fd);
	return DIALLED_OTHER_USER;
}

enum dialled meeting_dial(const struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual,
			  struct dialling *dialling)
{
	const struct name names[] = { users_name(geteuid(), qual), common_name(qual),
				      users_name(0, qual) };
	enum dialled result = DIALLED_NOBODY;

	if (shm->directory)
		return directory_dial(shm, to, qual, dialling);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const enum dialled dialled = dial_own_user(&names[i], dialling);

		if (dialled == DIALLED_OTHER_USER)
			result = dialled;
		else if (dialled != DIALLED_NOBODY)
			return dialled;
	}
	return result;
}

/* Sets errno if it returns false. */
static bool bind_to(const struct name *name, int *fd)
{
	*fd = socket_open(AF_UNIX, SOCK_SEQPACKET);
	return *fd >= 0 && bind(*fd, (const struct sockaddr *)&name->address, name->size) == 0;
}

/* Whether whoever has the common name is no listener of our user. Sets errno if not. */
static bool is_no_rival(const struct name *common)
{
	struct dialling dialling;
	const enum dialled dialled = name_dial(&common->address, common->size, &dialling);

	if (dialled == DIALLED_FAILED)
		return false;
	dapl_fd_close(&dialling.fd);
	errno = EADDRINUSE;
	return dialled == DIALLED_NOBODY ||
	       (dialled == DIALLED_LISTENER && dialling.other.uid != geteuid());
}

DAT_RETURN meeting_listen(struct shm *shm, const struct dapl_sp *sp, int *fd)
{
	const struct name own = users_name(geteuid(), sp->qual), common = common_name(sp->qual);
	int fds[2] = { -1, -1 }, *chosen = NULL;

	if (shm->directory)
		return directory_listen(shm, sp, fd);
	if (bind_to(&own, &fds[0])) {
		if (bind_to(&common, &fds[1]))
			chosen = &fds[1];
		else if (errno == EADDRINUSE && is_no_rival(&common))
			chosen = &fds[0];
	}

	const DAT_RETURN status =
		chosen && listen(*chosen, INT_MAX) == 0 ? DAT_SUCCESS : listen_error(shm->ia, sp);
	if (chosen && !status)
		*fd = descriptor_take(chosen);
	dapl_fd_close(&fds[0]);
	dapl_fd_close(&fds[1]);
	return status;
}
