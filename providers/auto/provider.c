/*
 * The auto provider: the transports of shm and tcp in one adapter, with one address. The common
 * layer offers each connect to shm first, which passes on what it cannot serve.
 */
#include <dirent.h>
#include <stdlib.h>

#include <dapl/kit/address.h>
#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>
#include <dapl/software.h>

#include "providers/auto/network.h"

/* An attribute has room for a little more. */
#define NAMES_SIZE 120

extern const struct dapl_software_transport dapl_shm_transport, dapl_tcp_transport;

static struct dapl_software_transport shm, tcp;

static int is_device(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void describe_unused_devices(struct dapl_ia *ia)
{
	struct dirent **devices = NULL;
	const int count = scandir("/sys/class/infiniband", &devices, is_device, alphasort);
	char names[NAMES_SIZE];
	char *end = names;
	bool cut = false;

	for (int i = 0; i < count; i++) {
		cut |= strlen(devices[i]->d_name) + 2 > (size_t)(names + sizeof(names) - end);
		if (!cut)
			end = stpcpy(stpcpy(end, i ? " " : ""), devices[i]->d_name);
		free(devices[i]);
	}
	free(devices);
	if (count > 0)
		dapl_ia_describe(ia, NUDAPL_ATTR_UNUSED_DEVICES, "%.*s%s", (int)(end - names),
				 names, cut ? " ..." : "");
}

/* The first transport to get here chooses for both. */
static DAT_RETURN take_address(struct dapl_ia *ia)
{
	char text[ADDRESS_TEXT_SIZE];
	struct choice choice;

	if (ia->address.any.sa_family != AF_UNSPEC)
		return DAT_SUCCESS;

	const DAT_RETURN status = network_choose(ia, &choice);
	if (status)
		return status;
	ia->address = choice.address;
	address_mark(&ia->address, host_identity());
	log_info("%s: has the address %s of %s: %s", ia->name, address_text(&ia->address, text),
		 choice.interface, choice.reason);
	dapl_ia_describe(ia, "DAT_IB_PROVIDER_NAME", "AUTO");
	dapl_ia_describe(ia, NUDAPL_ATTR_INTERFACE, "%s", choice.interface);
	dapl_ia_describe(ia, NUDAPL_ATTR_ADDRESS_REASON, "%s", choice.reason);
	describe_unused_devices(ia);
	return DAT_SUCCESS;
}

static DAT_RETURN open_shm(struct dapl_ia *ia)
{
	const DAT_RETURN status = take_address(ia);

	return status ? status : dapl_shm_transport.ia_open(ia);
}

static DAT_RETURN open_tcp(struct dapl_ia *ia)
{
	const DAT_RETURN status = take_address(ia);

	return status ? status : dapl_tcp_transport.ia_open(ia);
}

__attribute__((constructor)) static void make_tables(void)
{
	shm = dapl_shm_transport;
	shm.ia_open = open_shm;
	tcp = dapl_tcp_transport;
	tcp.ia_open = open_tcp;
}

/* shm listens first, so a local caller that has reached the socket can count on finding it too. */
DAPL_SOFTWARE_PROVIDER(&shm, &tcp)

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	(void)wanted;
	found(context, "auto", "");
	return 0;
}
