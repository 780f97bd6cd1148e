/*
 * A forked child that kept our descriptors would keep dead listeners and connections alive, and one
 * that used our handles would speak for its parent. So it closes the first and loses the second.
 */
#include "dapl_common/runtime/thread.h"

pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
uint32_t process_generation = 1;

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
	process_generation++;
	threads_forget();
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
