/* Asking the kernel how it would reach a distant peer. Nothing is sent. */
#ifndef DAPL_KIT_ROUTE_H
#define DAPL_KIT_ROUTE_H

#include <dapl/provider.h>

struct route {
	uint32_t interface; /* 0 if there is no route */
	union dapl_address source;
};

/* `fd` is from netlink_open(). The route leads through that interface, or through any if it is 0.
 */
struct route route_to_distant_peer(int fd, sa_family_t family, uint32_t interface);

/* The interface's source address of this family, never a link-local one; or AF_UNSPEC. */
union dapl_address route_source(const char *interface, sa_family_t family);

#endif
