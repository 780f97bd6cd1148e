/* A port's own addresses: its LID, GIDs and partition. */
#include <endian.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/system.h>

#include "providers/openib_direct/direct.h"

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

/* Notes the entries that have the address and the interface of `chosen`. Returns their versions. */
static uint8_t gather(const struct ibv_gid_entry *table, size_t count,
		      const struct ibv_gid_entry *chosen, struct gid_entries *entries)
{
	uint8_t versions = 0;

	entries->usual = (uint8_t)chosen->gid_index;
	for (const struct ibv_gid_entry *entry = table; entry < table + count; entry++) {
		if (entry->port_num != chosen->port_num ||
		    entry->ndev_ifindex != chosen->ndev_ifindex ||
		    memcmp(entry->gid.raw, chosen->gid.raw, CM_GID_SIZE) != 0)
			continue;
		if (entry->gid_type == IBV_GID_TYPE_ROCE_V1) {
			versions |= ROCE_VERSION_1;
			entries->of_version_1 = (uint8_t)entry->gid_index;
		} else if (entry->gid_type == IBV_GID_TYPE_ROCE_V2) {
			versions |= ROCE_VERSION_2;
			entries->of_version_2 = (uint8_t)entry->gid_index;
		}
	}
	return versions;
}

/* An adapter stays with the address that it was opened with, for as long as the port has it. */
static const struct ibv_gid_entry *routable_among(const struct port *port,
						  const struct ibv_gid_entry *table, size_t count)
{
	const uint8_t number = port->device.port;
	const struct ibv_gid_entry *best = NULL;

	for (const struct ibv_gid_entry *entry = table; entry < table + count; entry++) {
		if (memcmp(entry->gid.raw, port->routable_at_open, CM_GID_SIZE) == 0 &&
		    gid_choose(entry, 1, number, 0) &&
		    (!best || entry->gid_type == IBV_GID_TYPE_ROCE_V2))
			best = entry;
	}
	/* For scm the interface may be another network's, which carries only the sockets. */
	if (!best)
		best = gid_choose(table, count, number, port->wanted_interface);
	return best ? best : gid_choose(table, count, number, 0);
}

static DAT_RETURN choose_gids(struct port *port, const struct ibv_gid_entry *table, size_t count)
{
	const struct device *device = &port->device;
	const uint32_t index = (uint32_t)MAX(port->wanted_gid_index, 0);
	const struct ibv_gid_entry *first = table;
	struct cm_side *self = &port->self;

	while (first < table + count &&
	       (first->port_num != device->port || first->gid_index != index))
		first++;
	if (first == table + count && port->wanted_gid_index >= 0) {
		log_error("%s: the port has no GID with the index %u (NUDAPL_GID_INDEX)",
			  device->ia->name, index);
		return NOT_THERE;
	}
	if (port->wanted_gid_index >= 0) {
		table = first;
		count = 1;
	}
	if (first < table + count) {
		memcpy(self->address.gid, first->gid.raw, CM_GID_SIZE);
		self->first_versions = gather(table, count, first, &port->first);
	}

	const struct ibv_gid_entry *routable = routable_among(port, table, count);
	memset(self->routable_gid, 0, CM_GID_SIZE);
	self->routable_versions = routable ? gather(table, count, routable, &port->routable) : 0;
	if (routable)
		memcpy(self->routable_gid, routable->gid.raw, CM_GID_SIZE);
	return DAT_SUCCESS;
}

static DAT_RETURN find_gids(struct port *port)
{
	const struct device *device = &port->device;
	const size_t room = (size_t)device->port_attr.gid_tbl_len * device->attr.phys_port_cnt;
	struct ibv_gid_entry *table = heap_array(NULL, room, sizeof(*table));

	if (!table)
		return DAPL_NO_MEMORY;

	const ssize_t count = ibv_query_gid_table(device->context, table, room, 0);
	errno = (int)-count;

	const DAT_RETURN status = count < 0 ? device_error(device, "read the GID table")
					    : choose_gids(port, table, (size_t)count);
	free(table);
	return status;
}

static DAT_RETURN find_partition(struct port *port)
{
	struct device *device = &port->device;
	const uint16_t wanted = port->wanted_pkey;
	const uint16_t count = wanted ? device->port_attr.pkey_tbl_len : 1;
	bool found = !wanted;

	for (uint16_t index = 0; index < count; index++) {
		__be16 key;

		if (ibv_query_pkey(device->context, device->port, index, &key) == 0 &&
		    (!wanted || (be16toh(key) & PKEY_MASK) == (wanted & PKEY_MASK))) {
			device->pkey_index = index;
			port->pkey = be16toh(key);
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

void port_changed(struct device *device)
{
	struct port *port = container_of(device, struct port, device);
	const struct cm_side *self = &port->self, before = *self;
	const uint16_t pkey = port->pkey, pkey_index = device->pkey_index;
	struct ibv_port_attr attr;

	/* A port that is down has no addresses to speak of, and says so again when it is up. */
	if (ibv_query_port(device->context, device->port, &attr) != 0 ||
	    attr.state != IBV_PORT_ACTIVE)
		return;
	port->self.address.lid = attr.lid;
	if (find_partition(port) != DAT_SUCCESS) {
		device_lost(device, "its partition has gone");
		return;
	}
	if (find_gids(port) == DAT_SUCCESS && self->address.lid == before.address.lid &&
	    port->pkey == pkey && device->pkey_index == pkey_index &&
	    memcmp(self->address.gid, before.address.gid, CM_GID_SIZE) == 0 &&
	    (gid_class_of(before.routable_gid) == GID_NONE ||
	     memcmp(self->routable_gid, before.routable_gid, CM_GID_SIZE) == 0))
		return;
	log_error("%s: the port's LID, GID or P_Key has changed: connections may break, and "
		  "peers may need the address of a newly opened adapter",
		  device->ia->name);
	dapl_async_report(device->ia, NULL, DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_IA_OTHER_ERROR);
}

static void read_settings(struct port *port)
{
	const struct device *device = &port->device;
	const char *interface = setting_text(SETTING_SCM_NETDEV);

	port->wanted_interface = interface ? if_nametoindex(interface) : 0;
	port->wanted_pkey = (uint16_t)setting_number(SETTING_IB_PKEY);
	port->wanted_gid_index = (int)setting_number(SETTING_GID_INDEX);
	port->hop_limit = (uint8_t)setting_number(SETTING_HOP_LIMIT);
	port->traffic_class = (uint8_t)setting_number(SETTING_TCLASS);
	port->keepalive_interval = DAPL_MILLISECONDS(setting_number(SETTING_KEEPALIVE));
	port->self.address.sl = (uint8_t)setting_number(SETTING_IB_SL);
	port->self.needs_grh = !device->roce && ((device->port_attr.flags & IBV_QPF_GRH_REQUIRED) ||
						 setting_number(SETTING_GLOBAL_ROUTING));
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
	if (!random_fill(&self->incarnation, sizeof(self->incarnation)))
		return device_error(device, "draw the adapter's number");
	read_settings(port);
	self->address.lid = device->port_attr.lid;
	self->incarnation |= 1;
	self->mtu = device->mtu;

	DAT_RETURN status = find_partition(port);
	if (!status)
		status = find_gids(port);
	memcpy(port->routable_at_open, self->routable_gid, CM_GID_SIZE);
	memcpy(first.raw, self->address.gid, CM_GID_SIZE);
	device_describe_gid(device, &first);
	return status;
}

DAT_RETURN port_open(struct port *port, struct dapl_ia *ia, void (*hang_up)(struct dapl_ep *ep))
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

	DAT_RETURN status = device_open(&port->device, ia, name, (uint8_t)number, hang_up);
	if (!status)
		status = find_addresses(port);
	if (status)
		return status;
	list_init(&port->connected);
	port->device.port_changed = port_changed;
	ia->features |= DAPL_FEATURE_EXACT_PRIVATE_DATA;
	if (!has_quirk(&port->device, NO_DATAGRAMS))
		ia->features |= DAPL_FEATURE_DATAGRAMS;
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
