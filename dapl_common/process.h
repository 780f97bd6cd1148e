/* What all adapters of a process share, and what a forked child must let go of. */
#ifndef DAPL_COMMON_PROCESS_H
#define DAPL_COMMON_PROCESS_H

#include <pthread.h>

#include <dapl/kit/list.h>

#include "dapl_common/lock.h"

/* Guards this library's globals. It may be taken under an adapter's lock, never the reverse. */
extern pthread_mutex_t process_mutex;

/* The open adapters, by their object's node. */
extern struct list process_adapters;

/* Installs the fork handlers, once. */
bool process_init(void);

/* In a forked child, with process_mutex. */
void descriptors_close_inherited(void);

#endif
