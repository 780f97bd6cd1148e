/* Asking the kernel which of an interface's addresses it would use. Nothing is sent. */
#ifndef DAPL_KIT_ROUTE_H
#define DAPL_KIT_ROUTE_H

#include <dapl/provider.h>

/* Its source address of this family for a distant peer, never a link-local one; or AF_UNSPEC. */
union dapl_address route_source(const char *interface, sa_family_t family);

#endif
