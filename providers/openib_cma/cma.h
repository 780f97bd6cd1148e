/*
 * Connections by librdmacm, under the adapter's lock. The QPs are ours and librdmacm never sees
 * them, so an endpoint has its QP before it has a connection, on a device context that is not
 * shared.
 */
#ifndef PROVIDERS_OPENIB_CMA_CMA_H
#define PROVIDERS_OPENIB_CMA_CMA_H

#include <rdma/rdma_cma.h>

#include <dapl/kit/backoff.h>
#include <dapl/kit/reject.h>

#include "providers/openib_common/openib.h"

struct resolving {
	int timeout_ms, tries;
};

struct cma {
	struct device device;
	struct rdma_event_channel *channel;
	struct dapl_watch watch;
	struct backoff backoff;
	struct connection *anchor; /* bound to the adapter's address, to hear what becomes of it */
	struct list orphans;
	struct resolving address, route;
	int tos; /* or -1 */
};

/* Binding takes a port. Where only the device is wanted, it must not be anybody's qualifier. */
#define UNUSED_PORT_SPACE RDMA_PS_IB

enum role {
	ROLE_ANCHOR,
	ROLE_LISTENER,
	ROLE_REQUEST, /* that the consumer has not answered */
	ROLE_WITHDRAWN,
	ROLE_CONNECTING,
	ROLE_ACCEPTING,
	ROLE_ESTABLISHED,
	ROLE_LEAVING_EARLY, /* it disconnects as soon as the handshake is over */
	ROLE_DISCONNECTING,
	ROLE_ENDED,
	ROLE_ABANDONED, /* it goes as soon as that would not block */
};

/* The context of every rdma_cm_id. */
struct connection {
	struct cma *cma;
	struct rdma_cm_id *id;
	enum role role;
	struct dapl_sp *sp;
	/* NULL once it is an orphan, which stays to finish disconnecting, or until it can go. */
	struct dapl_ep *ep;
	struct job requesting, starting;
	struct rdma_conn_param param; /* for those */
	struct qp *unanswered;	      /* pinned while the kernel cannot withdraw our request */
	struct list orphan_node;
	union dapl_address to;
	int tries;
	uint8_t reads_in, reads_out;
	uint8_t data_size;
	uint8_t data[UINT8_MAX];
};

struct cma_ep {
	struct qp qp;
	struct connection *connection;
};

/* An event, copied so that it can be acknowledged before anything is done about it. */
struct event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	struct connection *connection; /* the listener, for a request */
	uint8_t reads_in, reads_out;
	uint8_t data_size;
	uint8_t data[UINT8_MAX];
};

static inline struct cma *cma_of(const struct dapl_ia *ia)
{
	return ia->provider;
}

/* connection.c */

struct connection *connection_new(struct cma *cma, enum role role);
struct connection *connection_adopt(struct cma *cma, enum role role, struct rdma_cm_id *id);
/* It has no job. This blocks if it has a request out on iWARP. */
void connection_free(struct connection *connection);
void connection_handle(const struct event *event);

DAT_RETURN cma_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data);
void cma_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data);
void cma_disconnect(struct dapl_ep *ep);
void cma_hang_up(struct dapl_ep *ep);

/* listener.c */

DAT_RETURN cma_listen(struct dapl_ia *ia, struct dapl_sp *sp);
void cma_unlisten(struct dapl_ia *ia, struct dapl_sp *sp);
void cma_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);
void listener_handle_request(const struct event *event);

/* events.c */

void events_ready(struct dapl_watch *watch, uint32_t events);

#endif
