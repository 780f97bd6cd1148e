/*
 * What ucm and scm share: they connect QPs themselves, from what the two sides tell each other.
 * Each begins its adapter with a `port` and its endpoint with a `direct_ep`. Under the adapter's
 * lock.
 */
#ifndef PROVIDERS_OPENIB_DIRECT_DIRECT_H
#define PROVIDERS_OPENIB_DIRECT_DIRECT_H

#include "providers/openib_common/openib.h"
#include "providers/openib_direct/gid.h"
#include "providers/openib_direct/message.h"

/* About a second. Debian's 20 makes it more than half a minute before a dead peer is noticed. */
#define DEFAULT_ACK_TIMER 18

struct port {
	struct device device;
	struct cm_side self; /* what is the same for all connections */
	uint8_t routable_index;
	bool roce, global;
	uint8_t hop_limit, traffic_class;
	struct dapl_timer keepalive;
	uint64_t keepalive_interval;
};

/* A connect or an accept, from its start to the end of the connection, or of the resolution. */
struct attempt {
	struct dapl_ep *ep;
	struct dapl_resolution *resolution; /* of a datagram endpoint */
};

struct direct_ep {
	struct qp qp;
	struct attempt *attempt; /* of an endpoint that is not a datagram one */
	bool connected;
	struct list addresses; /* the address handles of one that is */
};

static inline struct port *port_of(const struct dapl_ia *ia)
{
	return ia->provider;
}

static inline struct direct_ep *direct_ep_of(const struct dapl_ep *ep)
{
	return ep->provider;
}

/* port.c */

/* Opens the device and port that the adapter's parameters name. */
DAT_RETURN port_open(struct port *port, struct dapl_ia *ia);
void port_close(struct port *port);
/* The socket address that a routable GID stands for; AF_UNSPEC for any other. */
union dapl_address address_of_gid(const uint8_t *gid);
/* Offers ofa-v2-DEVICE-PORT and the suffix, for each port that is InfiniBand or RoCE. */
int ports_discover(char suffix, const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context);

/* path.c */

/* The way to a peer: by its routable GID if we have one of that family, or else by its GID 0. */
struct ibv_ah_attr path_to(const struct port *port, const struct cm_side *peer);
/* What to tell the peer about an endpoint, apart from the connection's id and ports. */
struct cm_side path_describe(const struct dapl_ep *ep);
/* Brings the endpoint's QP to RTS. There is nothing to do for a datagram endpoint. */
bool path_connect(struct dapl_ep *ep, const struct cm_side *self, const struct cm_side *peer);

/* attempt.c */

DAT_RETURN direct_ep_open(struct dapl_ep *ep);
/* After the provider has ended the endpoint's attempt. */
void direct_ep_close(struct dapl_ep *ep);
bool direct_address_free(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address);

void attempt_attach(struct attempt *attempt, struct dapl_ep *ep);
/* These report to the endpoint or to the resolution. A resolution's attempt is then over. */
void attempt_established(struct attempt *attempt, const struct cm_side *peer,
			 const union dapl_address *address, const struct dapl_private_data *data);
void attempt_ended(struct attempt *attempt, enum dapl_report report,
		   const struct dapl_private_data *data);

/* keepalive.c */

void keepalive_start(struct port *port);
/* The nanoseconds that the probes may take to find a peer dead; 0 if they never do. */
uint64_t keepalive_bound(const struct port *port);

#define DIRECT_OPERATIONS                                                                          \
	OPENIB_OPERATIONS, .ep_open = direct_ep_open, .address_free = direct_address_free

#endif
