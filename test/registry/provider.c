/* A provider with adapters and nothing else: see provider.h. */
#include "test/registry/provider.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <dat2/dat_ib_extensions.h>

struct device {
	DAT_PROVIDER table;
	const DAT_PROVIDER_INFO *info; /* NULL while the slot is free */
	const char *params;
	DAT_IA_HANDLE lower;
};

struct adapter {
	struct device *device;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[8];
static struct device *const devices_end = devices + sizeof(devices) / sizeof(devices[0]);

static void note(const char *event, const char *name)
{
	const int fd = open("events", O_WRONLY | O_CREAT | O_APPEND, 0600);

	dprintf(fd, "%s %s;", event, name);
	close(fd);
}

static struct device *find(const char *name)
{
	struct device *found = NULL;

	pthread_mutex_lock(&mutex);
	for (struct device *device = devices; device < devices_end; device++) {
		if (device->info && strcmp(device->info->ia_name, name) == 0)
			found = device;
	}
	pthread_mutex_unlock(&mutex);
	return found;
}

static DAT_RETURN ia_open(char *name, DAT_COUNT qlen, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	struct device *device = find(name);

	if (!device || *evd)
		return DAT_CLASS_ERROR | DAT_INTERNAL_ERROR;
	*evd = (DAT_EVD_HANDLE)(uintptr_t)qlen;
	if (strcmp(device->params, "broken") == 0)
		return DAT_CLASS_ERROR | DAT_INVALID_ADDRESS;

	struct adapter *adapter = malloc(sizeof(*adapter));

	if (!adapter)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES;
	adapter->device = device;
	*ia = adapter;
	return DAT_SUCCESS;
}

static DAT_RETURN ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	const struct adapter *adapter = ia;
	DAT_IA_HANDLE number;

	if (dats_get_ia_handle(ia, &number) != DAT_SUCCESS)
		return DAT_CLASS_ERROR | DAT_INTERNAL_ERROR;
	if (flags == DAT_CLOSE_GRACEFUL_FLAG && strcmp(adapter->device->params, "busy") == 0)
		return DAT_CLASS_ERROR | DAT_INVALID_STATE;
	free(ia);
	return DAT_SUCCESS;
}

/* Gives the consumer's handle for the adapter in place of an async EVD. */
static DAT_RETURN ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			   DAT_IA_ATTR *attr, DAT_PROVIDER_ATTR_MASK mask,
			   DAT_PROVIDER_ATTR *provider)
{
	const struct adapter *adapter = ia;
	Dl_info self;

	if (ia_mask)
		snprintf(attr->vendor_name, DAT_NAME_MAX_LENGTH, "%s", adapter->device->params);
	if (mask && dladdr(devices, &self))
		snprintf(provider->provider_name, DAT_NAME_MAX_LENGTH, "%s", self.dli_fname);
	return evd ? dats_get_ia_handle(ia, evd) : DAT_SUCCESS;
}

static DAT_RETURN ia_related(DAT_IA_HANDLE ia, char *name, DAT_BOOLEAN *related)
{
	const char *params = ((const struct adapter *)ia)->device->params;

	if (strncmp(params, "like ", 5) != 0)
		return DAT_MODEL_NOT_SUPPORTED;
	*related = strcmp(params + 5, name) == 0 ? DAT_TRUE : DAT_FALSE;
	return DAT_SUCCESS;
}

static DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	if (op == DAT_IB_CLOSE_QUERY_OP) {
		free(handle);
		return DAT_SUCCESS;
	}

	DAT_HANDLE *query = va_arg(args, DAT_HANDLE *);
	const DAT_IA_ATTR_MASK mask = va_arg(args, DAT_IA_ATTR_MASK);
	const DAT_RETURN status = ia_open(handle, 0, &evd, query);

	return status ? status : ia_query(*query, NULL, mask, va_arg(args, DAT_IA_ATTR *), 0, NULL);
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)
{
	struct device *device = devices;
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE lower = DAT_HANDLE_NULL;

	note("init", info->ia_name);
	if (strcmp(params, "refuse") == 0)
		return;
	if (strcmp(params, "slow") == 0 && access("gate", F_OK) == 0)
		close(open("gate", O_RDONLY));
	if (strncmp(params, "over ", 5) == 0 && dat_ia_open((char *)params + 5, 0, &evd, &lower))
		return;
	pthread_mutex_lock(&mutex);
	while (device->info)
		device++;
	*device = (struct device){
		.table = { .device_name = info->ia_name,
			   .ia_open_func = ia_open,
			   .ia_close_func = ia_close,
			   .ia_query_func = ia_query,
			   .ia_ha_related_func = ia_related,
			   .handle_extendedop_func = extension },
		.info = info,
		.params = params,
		.lower = lower,
	};
	pthread_mutex_unlock(&mutex);
	dat_registry_add_provider(&device->table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	struct device *device = find(info->ia_name);

	note("fini", info->ia_name);
	if (!device || dat_registry_remove_provider(&device->table, info) != DAT_SUCCESS)
		return;
	if (device->lower)
		dat_ia_close(device->lower, DAT_CLOSE_DEFAULT);
	pthread_mutex_lock(&mutex);
	device->info = NULL;
	pthread_mutex_unlock(&mutex);
}
