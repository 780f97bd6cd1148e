/* The registry's locks, and what fork does to them. */
#include "dat/lock.h"

#include <pthread.h>

#include "base/log.h"
#include "dat/handles.h"

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lifecycle = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;

static void before_fork(void)
{
	pthread_mutex_lock(&registry);
}

/*
 * Fork cannot wait for the lifecycle lock: a provider's own fork handler has already run, and holds
 * locks that its dat_provider_init may want. So the child may inherit it from a thread it lacks.
 */
static void in_child(void)
{
	lifecycle = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	handles_forget();
	registry_unlock();
}

static void watch_fork(void)
{
	if (pthread_atfork(before_fork, registry_unlock, in_child))
		log_warn("out of memory: a forked child may be unable to open adapters");
}

void registry_lock(void)
{
	pthread_once(&fork_once, watch_fork);
	pthread_mutex_lock(&registry);
}

void registry_unlock(void)
{
	pthread_mutex_unlock(&registry);
}

void lifecycle_lock(void)
{
	pthread_once(&fork_once, watch_fork);
	pthread_mutex_lock(&lifecycle);
}

void lifecycle_unlock(void)
{
	pthread_mutex_unlock(&lifecycle);
}
