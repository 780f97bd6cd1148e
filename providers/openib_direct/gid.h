/* Choosing among a RoCE port's GIDs, whose order differs between devices and between boots. */
#ifndef PROVIDERS_OPENIB_DIRECT_GID_H
#define PROVIDERS_OPENIB_DIRECT_GID_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

enum gid_class {
	GID_NONE, /* all zeros */
	GID_LINK_LOCAL,
	GID_IPV6,
	GID_IPV4,
};

enum gid_class gid_class_of(const uint8_t *gid);

/*
 * The port's best routable entry, or NULL: RoCE v2 before v1, and then IPv4 before IPv6 before
 * 169.254. If `interface` is not 0, only that one's count.
 */
const struct ibv_gid_entry *gid_choose(const struct ibv_gid_entry *table, size_t count,
				       uint32_t port, unsigned int interface);

#endif
