/* The registry's two locks. Dispatch takes neither. */
#ifndef DAT_LOCK_H
#define DAT_LOCK_H

#include <stdbool.h>

/*
 * Guards all of the registry's data, and is held across fork. It is never held while a provider or
 * the dynamic loader runs, so those may call back and may have fork handlers of their own.
 */
void registry_lock(void);
void registry_unlock(void);
/* By this thread, which a signal handler must then have interrupted. */
bool registry_is_held(void);

/*
 * Lets one dat_provider_init or dat_provider_fini run at a time, as providers expect. It is taken
 * before the other lock, and is recursive, because a provider may be built on another adapter.
 */
void lifecycle_lock(void);
void lifecycle_unlock(void);

#endif
