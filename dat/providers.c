/*
 * One provider for each key (name, version, thread safety), from dat_provider_init to
 * dat_provider_fini. The registry lock guards the list and the providers on it; `users` and
 * `module` change only with the lifecycle lock held as well.
 */
#include "dat/providers.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/library.h>
#include <dapl/kit/list.h>
#include <dapl/kit/log.h>

#include "dat/lock.h"
#include "dat/status.h"

/* A provider library, as loaded for one entry. */
struct module {
	void *library;
	DAT_PROVIDER_INIT_FUNC init;
	DAT_PROVIDER_FINI_FUNC fini;
	DAT_PROVIDER_INFO info; /* the provider may keep pointers to these two until fini */
	char params[];
};

/* It exists for as long as it has a table or a module. */
struct provider {
	struct list node;
	DAT_PROVIDER_INFO info;
	const DAT_PROVIDER *table;
	struct module *module; /* NULL if the program registered it */
	unsigned int users;
};

static struct list providers = { &providers, &providers };

static struct provider *find(const DAT_PROVIDER_INFO *info)
{
	list_for_each (node, &providers) {
		struct provider *provider = container_of(node, struct provider, node);

		if (info_equal(&provider->info, info))
			return provider;
	}
	return NULL;
}

static struct provider *find_or_create(const DAT_PROVIDER_INFO *info)
{
	struct provider *provider = find(info);

	if (provider)
		return provider;
	provider = heap_zeroed(sizeof(*provider));
	if (provider) {
		provider->info = *info;
		list_append(&providers, &provider->node);
	}
	return provider;
}

static void free_if_empty(struct provider *provider)
{
	if (provider->table || provider->module)
		return;
	list_remove(&provider->node);
	free(provider);
}

static DAT_RETURN check_arguments(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	if (!table)
		return BAD_ARGUMENT(1);
	return info && name_is_valid(info->ia_name) ? DAT_SUCCESS : BAD_ARGUMENT(2);
}

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN status = check_arguments(table, info);

	if (status != DAT_SUCCESS)
		return status;
	registry_lock();

	struct provider *provider = find_or_create(info);

	if (!provider)
		status = NO_MEMORY;
	else if (provider->table)
		status = FAILURE(DAT_PROVIDER_ALREADY_REGISTERED, DAT_NO_SUBTYPE);
	else
		provider->table = table;
	registry_unlock();
	return status;
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	DAT_RETURN status = check_arguments(table, info);

	if (status != DAT_SUCCESS)
		return status;
	registry_lock();

	struct provider *provider = find(info);

	if (!provider || provider->table != table) {
		status = NOT_REGISTERED;
	} else if (provider->users) {
		status = FAILURE(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE);
	} else {
		provider->table = NULL;
		free_if_empty(provider);
	}
	registry_unlock();
	return status;
}

void providers_collect(const char *name, struct entries *entries)
{
	registry_lock();
	list_for_each (node, &providers) {
		const struct provider *provider = container_of(node, struct provider, node);

		if (!provider->module && (!name || strcmp(name, provider->info.ia_name) == 0))
			entries_add(entries, &(struct entry){ .info = provider->info });
	}
	registry_unlock();
}

const DAT_PROVIDER *provider_table(const struct provider *provider)
{
	return provider->table;
}

static DAT_RETURN report(const struct entry *entry, const char *problem, const char *detail)
{
	if (entry->file)
		log_error("%s:%u: adapter %s: library %s %s: %s", entry->file, entry->line,
			  entry->info.ia_name, entry->library, problem, detail);
	else
		log_error("adapter %s: library %s %s: %s", entry->info.ia_name, entry->library,
			  problem, detail);
	return NOT_REGISTERED;
}

static void module_close(struct module *module)
{
	if (module && module->library)
		dlclose(module->library);
	free(module);
}

void *provider_library_open(const char *name)
{
	/* Debian's providers do not link libdat2: they look for its symbols in the global scope. */
	library_make_global();
	return library_open(name);
}

static DAT_RETURN module_open(const struct entry *entry, struct module *module)
{
	module->library = provider_library_open(entry->library);
	if (!module->library)
		return report(entry, "cannot be loaded", dlerror());
	module->fini = (DAT_PROVIDER_FINI_FUNC)dlsym(module->library, DAT_PROVIDER_FINI_FUNC_STR);
	module->init = (DAT_PROVIDER_INIT_FUNC)dlsym(module->library, DAT_PROVIDER_INIT_FUNC_STR);
	if (!module->init)
		return report(entry, "is not a DAT provider", "no " DAT_PROVIDER_INIT_FUNC_STR);
	return DAT_SUCCESS;
}

/* Returns the provider with a reference, if the key has one that is ready. */
static struct provider *use(const DAT_PROVIDER_INFO *info)
{
	lifecycle_lock();
	registry_lock();

	struct provider *provider = find(info);

	if (provider && provider->table)
		provider->users++;
	else
		provider = NULL;
	registry_unlock();
	lifecycle_unlock();
	return provider;
}

/*
 * Runs fini, with the lifecycle lock held, and returns the module for the caller to close. A
 * provider that stays registered keeps its module, and will be used again as it is.
 */
static struct module *stop(struct provider *provider)
{
	struct module *module = provider->module;

	if (module->fini)
		module->fini(&module->info);
	registry_lock();
	if (provider->table) {
		module->fini = NULL;
		module = NULL;
	} else {
		provider->module = NULL;
		free_if_empty(provider);
	}
	registry_unlock();
	return module;
}

/* Runs init, with the lifecycle lock held. Leaves in *module what the caller has to close. */
static DAT_RETURN start(const struct entry *entry, struct module **module, struct provider **used)
{
	struct module *const starting = *module;

	registry_lock();

	struct provider *provider = find_or_create(&entry->info);

	if (provider) {
		/* There is one already only if this process was forked during an init or a fini. */
		*module = provider->module;
		provider->module = starting;
	}
	registry_unlock();
	if (!provider)
		return NO_MEMORY;
	starting->init(&starting->info, starting->params);
	*used = use(&entry->info);
	if (*used)
		return DAT_SUCCESS;
	free(*module);
	*module = stop(provider);
	return report(entry, "did not accept the parameters",
		      *entry->params ? entry->params : "none");
}

DAT_RETURN provider_get(const struct entry *entry, struct provider **provider)
{
	*provider = use(&entry->info);
	if (*provider)
		return DAT_SUCCESS;
	if (!entry->library)
		return NOT_REGISTERED;

	const size_t params_size = strlen(entry->params) + 1;
	struct module *module = heap_zeroed(sizeof(*module) + params_size);

	if (!module)
		return NO_MEMORY;
	module->info = entry->info;
	memcpy(module->params, entry->params, params_size);

	/* Outside the lifecycle lock: a constructor may open an adapter under the loader's. */
	DAT_RETURN status = module_open(entry, module);

	if (status == DAT_SUCCESS) {
		lifecycle_lock();
		*provider = use(&entry->info);
		if (!*provider)
			status = start(entry, &module, provider);
		lifecycle_unlock();
	}
	module_close(module);
	return status;
}

void provider_put(struct provider *provider)
{
	lifecycle_lock();
	registry_lock();

	const bool last = --provider->users == 0 && provider->module;

	registry_unlock();

	struct module *module = last ? stop(provider) : NULL;

	lifecycle_unlock();
	module_close(module);
}
