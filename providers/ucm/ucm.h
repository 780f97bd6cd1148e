/* Connections set up over one UD queue pair for each adapter, under the adapter's lock. */
#ifndef PROVIDERS_UCM_UCM_H
#define PROVIDERS_UCM_UCM_H

#include <rdma/rdma_cma.h>

#include <dapl/kit/backoff.h>

#include "providers/openib_direct/direct.h"
#include "providers/ucm/protocol.h"

#define ROUTES 256

/* An address handle for the CM QP. Those in use stay; the others make way. */
struct route {
	struct ibv_ah *verbs;
	struct ibv_ah_attr path;
	unsigned int sends; /* in flight */
};

/* The CM QP and its buffers. */
struct mailbox {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct letter *letters; /* `depth` for receiving, then as many for sending */
	uint32_t depth, sent, reaped;
	struct dapl_watch watch;
	struct route routes[ROUTES];
	struct list surveys; /* of routes that are being made */
};

struct ucm {
	struct port port;
	struct mailbox mailbox;
	struct protocol protocol;
	struct list listeners;

	/* For callers that know only an IP address. NULL on a port that has none. */
	struct rdma_event_channel *directory;
	struct in_addr host;
	struct rdma_cm_id *presence;
	struct dapl_watch directory_watch;
	struct backoff directory_backoff;
	struct list lookups;
};

struct service {
	struct list node;
	struct dapl_sp *sp;
	struct rdma_cm_id *entry; /* in the directory */
};

/* A connect or an accept. */
struct call {
	struct attempt attempt;
	struct exchange *exchange; /* NULL until the peer's CM QP is known */
	union dapl_address entry;  /* of the peer in the directory, or AF_UNSPEC */
	struct cm_side peer;
	bool looked_up; /* the address did not name the CM QP */
	struct list lookup_node;
	uint8_t size; /* of what the request or the reply carries */
	uint8_t data[CM_DATA_MAX];
};

static inline struct ucm *ucm_of(const struct dapl_ia *ia)
{
	return ia->provider;
}

/* mailbox.c */

DAT_RETURN mailbox_open(struct ucm *ucm);
void mailbox_close(struct ucm *ucm);
void mailbox_send(struct protocol *protocol, const struct cm_side *to,
		  const struct cm_message *message);
/* The second needs the first to be true. */
bool mailbox_has_room(struct ucm *ucm);
void mailbox_post(struct ucm *ucm, struct route *route, uint32_t qpn,
		  const struct cm_message *message);
/* Waits a short while for the last messages to leave, and for disconnects to be answered. */
void mailbox_linger(struct ucm *ucm);

/* route.c */

/* Sends it now, or when the path has an address handle. */
void route_send(struct ucm *ucm, const struct ibv_ah_attr *path, uint32_t qpn,
		const struct cm_message *message);

/* address.c */

/* The address by which consumers know the adapter that this side belongs to. */
union dapl_address ucm_address(const struct cm_side *side);
/* The way to an address. Its CM QP is 0 if the directory has to be asked. */
struct cm_side ucm_destination(const struct port *port, const union dapl_address *address,
			       uint16_t qualifier);
union dapl_address ipv4_address(struct in_addr host, uint16_t port);

/* ipoib.c */

/* The address of an interface on the adapter's port and in its partition, or 0. */
struct in_addr ipoib_find(const struct ucm *ucm);
uint16_t presence_port(uint32_t cm_qpn);

/* directory.c */

DAT_RETURN directory_open(struct ucm *ucm);
void directory_close(struct ucm *ucm);
DAT_RETURN directory_publish(struct ucm *ucm, struct service *service);
/* Asks who has the call's entry. Ends in call_located(), perhaps at once. */
void directory_ask(struct ucm *ucm, struct call *call, bool afresh);

/* call.c */

extern const struct protocol_ops call_ops;

/* `found` is NULL if nobody was, and then `failure` says why. */
void call_located(struct call *call, const struct cm_side *found, enum dapl_report failure);

DAT_RETURN ucm_listen(struct dapl_ia *ia, struct dapl_sp *sp);
void ucm_unlisten(struct dapl_ia *ia, struct dapl_sp *sp);
DAT_RETURN ucm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data);
void ucm_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data);
void ucm_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);
void ucm_disconnect(struct dapl_ep *ep);
void ucm_abandon(struct dapl_ep *ep, struct dapl_resolution *resolution);
void ucm_hang_up(struct dapl_ep *ep);

/* fork.c. Returns false if memory is short. */
bool guard_against_fork(void);

#endif
