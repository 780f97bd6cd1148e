/* A port's own addresses: its LID, GIDs and partition. */
#include <endian.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/system.h>

#include "providers/openib_direct/direct.h"

/* The top bit of a partition key only says whether the port is a full member. */
#define PKEY_MASK 0x7fff

union dapl_address address_of_gid(const uint8_t *gid)
{
	union dapl_address address;

	memset(&address, 0, sizeof(address));
	if (gid_class_of(gid) == GID_IPV4) {
		address.in.sin_family = AF_INET;
		memcpy(&address.in.sin_addr, gid + CM_GID_SIZE - sizeof(struct in_addr),
		       sizeof(struct in_addr));
	} else if (gid_class_of(gid) == GID_IPV6) {
		address.in6.sin6_family = AF_INET6;
		memcpy(&address.in6.sin6_addr, gid, CM_GID_SIZE);
	}
	return address;
}

static DAT_RETURN find_routable_gid(struct port *port)
{
	const struct device *device = &port->device;
	const size_t room = (size_t)device->port_attr.gid_tbl_len * device->attr.phys_port_cnt;
	const char *interface = setting_text(SETTING_SCM_NETDEV);
	struct ibv_gid_entry *table = heap_array(NULL, room, sizeof(*table));

	if (!table)
		return DAPL_NO_MEMORY;

	const ssize_t count = ibv_query_gid_table(device->context, table, room, 0);
	if (count < 0) {
		free(table);
		errno = (int)-count;
		return device_error(device, "read the GID table");
	}

	/* For scm the interface may be another network's, which carries only the sockets. */
	const struct ibv_gid_entry *best = gid_choose(table, (size_t)count, device->port,
						      interface ? if_nametoindex(interface) : 0);
	if (!best)
		best = gid_choose(table, (size_t)count, device->port, 0);
	if (best) {
		memcpy(port->self.routable_gid, best->gid.raw, CM_GID_SIZE);
		port->routable_index = (uint8_t)best->gid_index;
	}
	free(table);
	return DAT_SUCCESS;
}

static DAT_RETURN find_partition(struct device *device)
{
	const uint16_t wanted = (uint16_t)setting_number(SETTING_IB_PKEY);
	bool found = !wanted;

	for (uint16_t index = 0; wanted && index < device->port_attr.pkey_tbl_len; index++) {
		__be16 key;

		if (ibv_query_pkey(device->context, device->port, index, &key) == 0 &&
		    (be16toh(key) & PKEY_MASK) == (wanted & PKEY_MASK)) {
			device->pkey_index = index;
			found = true;
			/* Two limited members cannot talk, so a full membership is better. */
			if (be16toh(key) & ~PKEY_MASK)
				break;
		}
	}
	if (found)
		return DAT_SUCCESS;
	log_error("%s: the port is not in the partition %#x (DAPL_IB_PKEY)", device->ia->name,
		  wanted);
	return NOT_THERE;
}

static DAT_RETURN find_addresses(struct port *port)
{
	struct device *device = &port->device;
	struct cm_side *self = &port->self;
	union ibv_gid first;

	if (device->iwarp) {
		log_error("%s: an iWARP device needs the cma provider", device->ia->name);
		return NOT_THERE;
	}
	if (ibv_query_gid(device->context, device->port, 0, &first) != 0 ||
	    !random_fill(&self->incarnation, sizeof(self->incarnation)))
		return device_error(device, "read the port's address");
	device_describe_gid(device, &first);
	memcpy(self->address.gid, first.raw, CM_GID_SIZE);
	self->address.lid = device->port_attr.lid;
	self->address.sl = (uint8_t)setting_number(SETTING_IB_SL);
	self->incarnation |= 1;
	self->mtu = device->mtu;
	port->roce = device->port_attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->global = port->roce || (device->port_attr.flags & IBV_QPF_GRH_REQUIRED) ||
		       setting_number(SETTING_GLOBAL_ROUTING);
	port->hop_limit = (uint8_t)setting_number(SETTING_HOP_LIMIT);
	port->traffic_class = (uint8_t)setting_number(SETTING_TCLASS);

	const DAT_RETURN status = find_partition(device);
	return !status && port->roce ? find_routable_gid(port) : status;
}

DAT_RETURN port_open(struct port *port, struct dapl_ia *ia)
{
	const size_t length = strcspn(ia->params, " \t");
	char name[IBV_SYSFS_NAME_MAX];
	char *end;
	const unsigned long number = strtoul(ia->params + length, &end, 10);

	if (!length || length >= sizeof(name) || number < 1 || number > UINT8_MAX ||
	    end[strspn(end, " \t")]) {
		log_error(
			"%s: expected a device and a port number, such as \"mlx5_0 1\", not \"%s\"",
			ia->name, ia->params);
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	}
	snprintf(name, sizeof(name), "%.*s", (int)length, ia->params);

	DAT_RETURN status = device_open(&port->device, ia, name, (uint8_t)number);
	if (!status)
		status = find_addresses(port);
	if (status)
		return status;
	port->keepalive_interval = DAPL_MILLISECONDS(setting_number(SETTING_KEEPALIVE));
	ia->features |= DAPL_FEATURE_DATAGRAMS | DAPL_FEATURE_EXACT_PRIVATE_DATA;
	ia->max_request_data = CM_DATA_MAX;
	ia->max_accept_data = CM_DATA_MAX;
	ia->max_reject_data = CM_DATA_MAX;
	return DAT_SUCCESS;
}

void port_close(struct port *port)
{
	if (port->device.ia)
		dapl_timer_stop(port->device.ia, &port->keepalive);
	device_close(&port->device);
}
