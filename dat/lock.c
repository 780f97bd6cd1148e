/* The registry's locks, and what fork does to them. */
#include "dat/lock.h"

#include <pthread.h>

#include <dapl/kit/log.h>

#include "dat/handles.h"

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lifecycle;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static _Thread_local volatile bool holds_registry;

static void lock_registry(void)
{
	holds_registry = true;
	pthread_mutex_lock(&registry);
}

static void make_lifecycle_lock(void)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&lifecycle, &attr);
	pthread_mutexattr_destroy(&attr);
}

/*
 * Fork cannot wait for the lifecycle lock: a provider's own fork handler has already run, and holds
 * locks that its dat_provider_init may want. So the child may inherit it from a thread it lacks.
 */
static void in_child(void)
{
	make_lifecycle_lock();
	handles_forget();
	registry_unlock();
}

static void set_up(void)
{
	make_lifecycle_lock();
	if (pthread_atfork(lock_registry, registry_unlock, in_child))
		log_warn("out of memory: a forked child may be unable to open adapters");
}

void registry_lock(void)
{
	pthread_once(&once, set_up);
	lock_registry();
}

void registry_unlock(void)
{
	pthread_mutex_unlock(&registry);
	holds_registry = false;
}

bool registry_is_held(void)
{
	return holds_registry;
}

void lifecycle_lock(void)
{
	pthread_once(&once, set_up);
	pthread_mutex_lock(&lifecycle);
}

void lifecycle_unlock(void)
{
	pthread_mutex_unlock(&lifecycle);
}
