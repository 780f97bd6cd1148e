/*
 * ucm's place in the directory on InfiniBand: the address of the port's IPoIB interface. Besides
 * its qualifiers an adapter publishes itself, so that its callers can tell when it has gone.
 */
#include <endian.h>
#include <string.h>

#include <dapl/kit/address.h>
#include <dapl/kit/settings.h>

#include "providers/ucm/ucm.h"

/* Below the ports that the kernel draws. */
#define PRESENCE_PORT_FIRST 8192
#define PRESENCE_PORT_COUNT 24576

struct search {
	const struct ucm *ucm;
	const char *wanted;
	struct in_addr found;
};

uint16_t presence_port(uint32_t cm_qpn)
{
	return (uint16_t)(PRESENCE_PORT_FIRST + cm_qpn % PRESENCE_PORT_COUNT);
}

static bool is_on_port(const struct rdma_cm_id *id, const struct port *port)
{
	const struct device *device = &port->device;

	return id->verbs && id->port_num == device->port &&
	       strcmp(ibv_get_device_name(id->verbs->device),
		      ibv_get_device_name(device->context->device)) == 0 &&
	       !((be16toh(id->route.addr.addr.ibaddr.pkey) ^ port->pkey) & PKEY_MASK);
}

static void consider(void *context, const char *name, const union dapl_address *address)
{
	struct search *search = context;
	union dapl_address bound = *address;
	struct rdma_cm_id *id;

	if (address->any.sa_family != AF_INET || address_is_loopback(address) ||
	    (search->found.s_addr && (!search->wanted || strcmp(name, search->wanted) != 0)) ||
	    rdma_create_id(search->ucm->directory, &id, NULL, RDMA_PS_UDP) != 0)
		return;
	if (rdma_bind_addr(id, &bound.any) == 0 && is_on_port(id, &search->ucm->port))
		search->found = address->in.sin_addr;
	rdma_destroy_id(id);
}

struct in_addr ipoib_find(const struct ucm *ucm)
{
	struct search search = { .ucm = ucm, .wanted = setting_text(SETTING_SCM_NETDEV) };

	interfaces_each(consider, &search);
	return search.found;
}
