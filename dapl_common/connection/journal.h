/* The log's lines about connections: one for each connect, accept, reject and end. */
#ifndef DAPL_COMMON_JOURNAL_H
#define DAPL_COMMON_JOURNAL_H

#include <dapl/kit/log.h>

#include "dapl_common/connection/connection.h"

/* Returned by value, so that host_text(address).text can be an argument. */
struct host_text {
	char text[INET6_ADDRSTRLEN];
};

/* "" for an address that is not set. */
struct host_text host_text(const union dapl_address *address);

/* The qualifier of the service point through which the endpoint is connected. */
static inline DAT_CONN_QUAL ep_qualifier(const struct ep *ep)
{
	return ep->active ? ep->remote_port : ep->pub.local_port;
}

/* Why it ends or has ended: the cause that was given, or else what the last input stands for. */
const char *ep_cause(const struct ep *ep);

/* For a connect or an accept that has begun, for one that has succeeded, and for any end. */
void journal_begun(const struct ep *ep);
void journal_established(const struct ep *ep);
void journal_ended(const struct ep *ep);
/* An endpoint is being freed in the middle of any of that. */
void journal_freed(struct ep *ep);

/* What became of a request, such as "rejected a request: ...". */
void journal_request(enum log_level level, const struct transport *transport,
		     const struct dapl_caller *caller, DAT_CONN_QUAL qual, const char *what);
/* The end of one of a datagram endpoint's connects or accepts. */
void journal_resolution(const struct ep *ep, const union dapl_address *peer, DAT_CONN_QUAL qual,
			bool active, enum dapl_report report);

#endif
