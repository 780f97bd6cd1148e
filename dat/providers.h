/* The providers that are registered now, and loading one for an entry. */
#ifndef DAT_PROVIDERS_H
#define DAT_PROVIDERS_H

#include <dat2/dat_registry.h>

#include "dat/entries.h"

struct provider;

/* Takes a reference to the entry's provider, which is loaded if need be. Logs why it cannot be. */
DAT_RETURN provider_get(const struct entry *entry, struct provider **provider);
/* The last reference to a loaded provider ends it with dat_provider_fini. */
void provider_put(struct provider *provider);

const DAT_PROVIDER *provider_table(const struct provider *provider);

/* Adds those that the program registered itself: all of them if `name` is NULL. */
void providers_collect(const char *name, struct entries *entries);

/* As library_open. Call it with no lock held. */
void *provider_library_open(const char *name);

#endif
