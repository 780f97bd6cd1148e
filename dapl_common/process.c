/*
 * Fork and exit. A child that kept our descriptors would keep dead listeners and connections alive,
 * and one that used our handles would speak for its parent. So it closes the first and loses the
 * second.
 */
#include "dapl_common/process.h"

#include "dapl_common/ia.h"

pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
struct list process_adapters = { &process_adapters, &process_adapters };

/* Kept only so that leak checkers in a child can still reach them. */
static struct list inherited_adapters = { &inherited_adapters, &inherited_adapters };

static void before_fork(void)
{
	mutex_lock(&process_mutex);
}

static void in_parent(void)
{
	mutex_unlock(&process_mutex);
}

static void in_child(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	descriptors_close_inherited();
	while (!list_empty(&process_adapters)) {
		struct list *node = list_pop(&process_adapters);

		lock_abandon(&container_of(node, struct ia, object.node)->lock);
		list_append(&inherited_adapters, node);
	}
	mutex_unlock(&process_mutex);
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

static struct ia *next_to_tell_of_exit(void)
{
	struct ia *found = NULL;

	mutex_lock(&process_mutex);
	list_for_each (node, &process_adapters) {
		struct ia *ia = container_of(node, struct ia, object.node);

		if (ia->ops.exiting && !ia->told_of_exit) {
			ia->told_of_exit = true;
			found = ia;
			break;
		}
	}
	mutex_unlock(&process_mutex);
	return found;
}

/* The library is never unloaded, so this runs at exit, after the program's own handlers. */
__attribute__((destructor)) static void before_exit(void)
{
	if (lock_is_held())
		return;
	for (struct ia *ia; (ia = next_to_tell_of_exit());) {
		if (!enter(ia, DAT_HANDLE_TYPE_IA))
			continue;
		if (ia->ops.exiting)
			ia->ops.exiting(&ia->pub);
		leave(ia, DAT_SUCCESS);
	}
}
