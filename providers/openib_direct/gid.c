#include "providers/openib_direct/gid.h"

#include <dapl/kit/address.h>

enum gid_class gid_class_of(const uint8_t *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	if (IN6_IS_ADDR_UNSPECIFIED(&address))
		return GID_NONE;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&address) ? GID_LINK_LOCAL : GID_IPV6;
}

static unsigned int merit(const struct ibv_gid_entry *entry)
{
	const enum gid_class class = gid_class_of(entry->gid.raw);

	if (class < GID_IPV6 || entry->gid_type == IBV_GID_TYPE_IB)
		return 0;

	const uint8_t *ipv4 = entry->gid.raw + sizeof(entry->gid) - sizeof(struct in_addr);
	const bool link_local =
		class == GID_IPV4 && (ipv4[0] << 8 | ipv4[1]) == IPV4_LINK_LOCAL_NET;
	const unsigned int rank = link_local ? GID_LINK_LOCAL : class;
	return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? GID_IPV4 + rank : rank;
}

const struct ibv_gid_entry *gid_choose(const struct ibv_gid_entry *table, size_t count,
				       uint32_t port, unsigned int interface)
{
	const struct ibv_gid_entry *best = NULL;

	for (const struct ibv_gid_entry *entry = table; entry < table + count; entry++) {
		if (entry->port_num == port && (!interface || entry->ndev_ifindex == interface) &&
		    merit(entry) > (best ? merit(best) : 0))
			best = entry;
	}
	return best;
}
