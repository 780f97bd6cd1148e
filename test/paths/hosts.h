/* Two new network namespaces as hosts, joined by the links `one` and `two`. */
#ifndef TEST_PATHS_HOSTS_H
#define TEST_PATHS_HOSTS_H

#include "test/common/network.h"

#define HOSTS (FAR + 1)

/* NUDAPL_TCP_TIMEOUT_MS, as it is set here. */
#define TIMEOUT (5 * SECOND)

/* The rules of nft that drop such packets as they arrive. */
#define DROPPING(match)                                                                            \
	"table inet test { chain in { type filter hook input priority 0; " match " drop; }; }"

/* Each has a second endpoint of Multipath TCP, by the steps of docs/multipath.md. */
void make_hosts(void);
/* The route for the second endpoint, which goes when its link is set down. */
void add_route(enum host host);

DAT_RETURN connect_flagged(const struct side *active, DAT_CONNECT_FLAGS flags);
void join_flagged(DAT_CONNECT_FLAGS flags);

#endif
