#include "test/verbs/probe.h"

#include <arpa/inet.h>
#include <stdlib.h>

void set(const char *name, const char *value)
{
	EQUAL(setenv(name, value, 1), 0);
}

const char *named_attribute(const struct side *side, const char *name)
{
	DAT_EVD_HANDLE async_evd;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR ia;

	OK(dat_ia_query(side->ia, &async_evd, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
			&provider));
	return tool_attr(&ia, &provider, name);
}

uint64_t counter(const struct side *side, DAT_IA_COUNTERS which)
{
	DAT_UINT64 value;

	OK(dat_ib_query_counters(side->ia, which, &value, 0));
	return value;
}

void use_legacy_address(struct side *side)
{
	struct sockaddr_in6 *address = &side->contact.address;
	const char *qpn = named_attribute(side, "NUDAPL_UCM_QPN");

	if (!qpn || address->sin6_family == AF_INET6)
		return;
	/* The LID is 0 on RoCE, and the queue pair takes the place of the flow label. */
	*address =
		(struct sockaddr_in6){ .sin6_family = AF_INET6,
				       .sin6_flowinfo = htonl((uint32_t)strtoul(qpn, NULL, 10)) };
	EQUAL(inet_pton(AF_INET6, named_attribute(side, "DAT_IB_GID"), &address->sin6_addr), 1);
}
