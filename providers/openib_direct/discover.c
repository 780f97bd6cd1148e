/* The built-in adapters: one for each active port. */
#include <stdio.h>
#include <string.h>

#include "providers/openib_direct/direct.h"

struct search {
	char suffix;
	uint32_t unfit;
	const char *wanted;
	DAT_ADAPTER_FOUND_FUNC found;
	void *context;
};

static void offer_port(const struct search *search, struct ibv_context *verbs, uint8_t number)
{
	const char *device = ibv_get_device_name(verbs->device);
	char name[DAT_NAME_MAX_LENGTH];
	char params[DAT_NAME_MAX_LENGTH];
	struct ibv_port_attr attr;

	snprintf(name, sizeof(name), "ofa-v2-%s-%u%c", device, number, search->suffix);
	snprintf(params, sizeof(params), "%s %u", device, number);
	if (search->wanted ||
	    (ibv_query_port(verbs, number, &attr) == 0 && attr.state == IBV_PORT_ACTIVE))
		search->found(search->context, name, params);
}

/* Returns an errno if a shortage kept it from looking. */
static int offer_device(const struct search *search, struct ibv_device *device)
{
	struct ibv_device_attr attr;

	if (device->transport_type != IBV_TRANSPORT_IB ||
	    (search->wanted && !strstr(search->wanted, ibv_get_device_name(device))))
		return 0;

	struct ibv_context *verbs = ibv_open_device(device);
	if (!verbs)
		return is_shortage() ? errno : 0;
	if (ibv_query_device(verbs, &attr) == 0 &&
	    (search->wanted || !(driver_of(attr.vendor_id)->quirks & search->unfit))) {
		for (unsigned int number = 1; number <= attr.phys_port_cnt; number++)
			offer_port(search, verbs, (uint8_t)number);
	}
	ibv_close_device(verbs);
	return 0;
}

int ports_discover(char suffix, uint32_t unfit, const char *wanted, DAT_ADAPTER_FOUND_FUNC found,
		   void *context)
{
	const struct search search = { suffix, unfit, wanted, found, context };

	if (wanted && wanted[strlen(wanted) - 1] != suffix)
		return 0;
	dapl_fd_guard_begin();
	errno = 0;

	struct ibv_device **list = ibv_get_device_list(NULL);
	int error = (!list || !list[0]) && is_shortage() ? errno : 0;
	for (size_t i = 0; list && list[i] && !error; i++)
		error = offer_device(&search, list[i]);
	if (list)
		ibv_free_device_list(list);
	dapl_fd_guard_end();
	return error;
}
