/*
 * Fork. A child that kept our descriptors would keep dead listeners and connections alive, and one
 * that used our handles would speak for its parent. So it closes the first and loses the second.
 */
#include "dapl_common/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dapl_common/ia.h"

pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
struct list process_adapters = { &process_adapters, &process_adapters };

/* Kept only so that leak checkers in a child can still reach them. */
static struct list inherited_adapters = { &inherited_adapters, &inherited_adapters };

static bool *owned; /* by descriptor */
static size_t owned_size;

static void before_fork(void)
{
	pthread_mutex_lock(&process_mutex);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&process_mutex);
}

static void in_child(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	for (size_t fd = 0; fd < owned_size; fd++) {
		if (owned[fd])
			close((int)fd);
		owned[fd] = false;
	}
	while (!list_empty(&process_adapters)) {
		struct list *node = list_pop(&process_adapters);

		lock_abandon(&container_of(node, struct ia, object.node)->lock);
		list_append(&inherited_adapters, node);
	}
	pthread_mutex_unlock(&process_mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

static bool handlers_installed;

static void install_handlers(void)
{
	handlers_installed = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool process_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	return handlers_installed;
}

static bool make_room(size_t fd)
{
	if (fd < owned_size)
		return true;

	const size_t size = 2 * fd + 256;
	bool *grown = realloc(owned, size);

	if (!grown)
		return false;
	memset(grown + owned_size, 0, size - owned_size);
	owned = grown;
	owned_size = size;
	return true;
}

bool dapl_fd_adopt(int fd)
{
	pthread_mutex_lock(&process_mutex);
	const bool recorded = make_room((size_t)fd);
	if (recorded)
		owned[fd] = true;
	pthread_mutex_unlock(&process_mutex);
	return recorded;
}

int dapl_fd_own(int fd)
{
	if (fd < 0 || dapl_fd_adopt(fd))
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

void dapl_fd_disown(int fd)
{
	pthread_mutex_lock(&process_mutex);
	if (fd >= 0 && (size_t)fd < owned_size)
		owned[fd] = false;
	pthread_mutex_unlock(&process_mutex);
}

void dapl_fd_close(int *fd)
{
	const int saved_errno = errno;

	if (*fd < 0)
		return;
	pthread_mutex_lock(&process_mutex);
	if ((size_t)*fd < owned_size)
		owned[*fd] = false;
	close(*fd);
	pthread_mutex_unlock(&process_mutex);
	*fd = -1;
	errno = saved_errno;
}
