/* What all adapters of a process share, and what a forked child must let go of. */
#ifndef DAPL_COMMON_PROCESS_H
#define DAPL_COMMON_PROCESS_H

#include "dapl_common/runtime/thread.h"

/* Guards this library's globals. */
extern pthread_mutex_t process_mutex;

/* Is another in a forked child, and never 0. */
extern uint32_t process_generation __attribute__((visibility("hidden")));

/* Installs the fork handlers, once. */
bool process_init(void);

/* In a forked child, with process_mutex. */
void descriptors_close_inherited(void);

#endif
