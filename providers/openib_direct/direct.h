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

/* The top bit of a partition key only says whether the port is a full member. */
#define PKEY_MASK 0x7fff

/* Where one address is in the GID table. */
struct gid_entries {
	uint8_t usual; /* for a peer that names no versions */
	uint8_t of_version_1, of_version_2;
};

struct port {
	struct device device;
	struct cm_side self; /* what is the same for all connections */
	struct gid_entries first, routable;
	uint8_t routable_at_open[CM_GID_SIZE];
	uint16_t pkey;
	uint8_t hop_limit, traffic_class;

	/* The settings, as they were at the open. */
	uint16_t wanted_pkey;
	int wanted_gid_index; /* or -1 */
	unsigned int wanted_interface;

	struct dapl_timer keepalive;
	uint64_t keepalive_interval;
	struct list connected; /* in the order of their next visits */
	size_t connected_count;
};

/* A connect or an accept, from its start to the end of the connection, or of the resolution. */
struct attempt {
	struct dapl_ep *ep;
	struct dapl_resolution *resolution; /* of a datagram endpoint */
	struct linking *linking;	    /* between attempt_link() and its callback */
	struct address_handle *handle;	    /* that it has made, until it is established */
};

struct direct_ep {
	struct qp qp;
	struct attempt *attempt; /* of an endpoint that is not a datagram one */
	struct list connected_node;
	uint32_t completed; /* at the last visit of the keepalive */
	bool probed;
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
DAT_RETURN port_open(struct port *port, struct dapl_ia *ia, void (*hang_up)(struct dapl_ep *ep));
/* Reads the port's addresses again, and reports it if ours have changed. */
void port_changed(struct device *device);
void port_close(struct port *port);
/* The socket address that a routable GID stands for; AF_UNSPEC for any other. */
union dapl_address address_of_gid(const uint8_t *gid);
/* Offers ofa-v2-DEVICE-PORT and the suffix, for each InfiniBand or RoCE port without these quirks.
 */
int ports_discover(char suffix, uint32_t unfit, const char *wanted, DAT_ADAPTER_FOUND_FUNC found,
		   void *context);

/* path.c */

/* The way to a peer. False if the two ports have no version of RoCE in common. */
bool path_to(const struct port *port, const struct cm_side *peer, struct ibv_ah_attr *path);
/* Another way that may be the right one, to a peer that has not been heard. False if none. */
bool path_alternative(const struct port *port, const struct cm_side *peer,
		      struct ibv_ah_attr *path);
/* What to tell the peer about an endpoint, apart from the connection's id and ports. */
struct cm_side path_describe(const struct dapl_ep *ep);
/* All that a QP needs to reach RTS. A path that there is not has been logged. */
bool path_attributes(const struct port *port, const struct cm_side *self,
		     const struct cm_side *peer, struct ibv_qp_attr *attr);

/* attempt.c */

DAT_RETURN direct_ep_open(struct dapl_ep *ep);
bool direct_address_free(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address);

void attempt_attach(struct attempt *attempt, struct dapl_ep *ep);
/*
 * Brings the endpoint's QP to RTS, or makes a datagram endpoint's address handle. Unless this
 * fails at once, `linked` follows later with the lane held, and with DAPL_ESTABLISHED or a failure.
 */
bool attempt_link(struct attempt *attempt, const struct cm_side *self, const struct cm_side *peer,
		  void (*linked)(struct attempt *attempt, enum dapl_report outcome));
/* Gives that up, and what it has made. This comes before an attempt is freed. */
void attempt_drop(struct attempt *attempt);
/* These report to the endpoint or to the resolution. A resolution's attempt is then over. */
void attempt_established(struct attempt *attempt, const struct cm_side *peer,
			 const union dapl_address *address, const struct dapl_private_data *data);
void attempt_ended(struct attempt *attempt, enum dapl_report report,
		   const struct dapl_private_data *data);

/* keepalive.c */

void keepalive_start(struct dapl_ep *ep);
void keepalive_stop(struct dapl_ep *ep);
/* The nanoseconds that the probes may take to find a peer dead; 0 if they never do. */
uint64_t keepalive_bound(const struct port *port);

#define DIRECT_OPERATIONS                                                                          \
	OPENIB_OPERATIONS, .ep_open = direct_ep_open, .address_free = direct_address_free

#endif
