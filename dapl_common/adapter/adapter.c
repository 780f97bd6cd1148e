/* The names that provider libraries have registered, under process_mutex. */
#include <string.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "dapl_common/adapter/adapter.h"
#include "dapl_common/object/calls.h"

#define TABLE_SLOT(name) .name##_func = (name),

static const DAT_PROVIDER calls = { EACH_CALL(TABLE_SLOT) TABLE_SLOT(ia_open) TABLE_SLOT(
	ia_ha_related) TABLE_SLOT(handle_extendedop) };

static struct adapter *adapters;

void dapl_log(enum dapl_log_level level, const char *format, ...)
{
	va_list args;

	_Static_assert((int)DAPL_LOG_DEBUG == (int)LOG_LEVEL_DEBUG, "the levels are the same");
	va_start(args, format);
	log_vprint((enum log_level)level, format, args);
	va_end(args);
}

/* Our registry passes the adapter's own name. From Debian's, the entry loaded last is meant. */
const struct adapter *adapter_find(const char *name)
{
	const struct adapter *found = NULL;

	mutex_lock(&process_mutex);
	for (const struct adapter *adapter = adapters; adapter; adapter = adapter->next) {
		if (adapter->info.ia_name == name) {
			found = adapter;
			break;
		}
		if (strcmp(adapter->info.ia_name, name) == 0 &&
		    adapter->registered > (found ? found->registered : 0))
			found = adapter;
	}
	mutex_unlock(&process_mutex);
	return found;
}

static bool serves(const struct adapter *adapter, const void *identity,
		   const DAT_PROVIDER_INFO *info)
{
	return adapter->provider.identity == identity &&
	       strcmp(adapter->info.ia_name, info->ia_name) == 0 &&
	       adapter->info.dapl_version_major == info->dapl_version_major &&
	       adapter->info.dapl_version_minor == info->dapl_version_minor &&
	       adapter->info.is_thread_safe == info->is_thread_safe;
}

static struct adapter *find_or_make(const struct provider *provider, const DAT_PROVIDER_INFO *info,
				    const char *params)
{
	struct adapter *adapter;

	for (adapter = adapters; adapter; adapter = adapter->next) {
		if (serves(adapter, provider->identity, info) &&
		    strcmp(adapter->params, params) == 0)
			return adapter;
	}

	const size_t params_size = strlen(params) + 1;
	adapter = heap_zeroed(sizeof(*adapter) + params_size);
	if (!adapter)
		return NULL;
	*adapter = (struct adapter){
		.table = calls, .info = *info, .provider = *provider, .next = adapters
	};
	adapter->table.device_name = adapter->info.ia_name;
	memcpy(adapter->params, params, params_size);
	adapters = adapter;
	return adapter;
}

void adapter_add(const struct provider *provider, const DAT_PROVIDER_INFO *info, const char *params)
{
	static uint64_t registrations;

	mutex_lock(&process_mutex);
	struct adapter *adapter = find_or_make(provider, info, params ? params : "");
	if (adapter)
		adapter->registered = ++registrations;
	mutex_unlock(&process_mutex);
	if (adapter)
		dat_registry_add_provider(&adapter->table, info);
	else
		log_error("%s: cannot register the provider: %m", info->ia_name);
}

void adapter_remove(const void *identity, const DAT_PROVIDER_INFO *info)
{
	struct adapter *adapter;

	mutex_lock(&process_mutex);
	for (adapter = adapters; adapter; adapter = adapter->next) {
		if (adapter->registered && serves(adapter, identity, info)) {
			adapter->registered = 0;
			break;
		}
	}
	mutex_unlock(&process_mutex);
	if (adapter)
		dat_registry_remove_provider(&adapter->table, info);
}
