/* One connection, from resolving its address to the end of its disconnect. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/log.h>

#include "providers/openib_cma/cma.h"

/* The reason that InfiniBand's CM gives for a reject from above it. */
#define REJECTED_BY_CONSUMER 28

/* Older kernels ask for these attributes of RoCE on InfiniBand too, and then refuse them. */
#define ROCE_ONLY_ATTRIBUTES 0xe00000

struct connection *connection_adopt(struct cma *cma, enum role role, struct rdma_cm_id *id)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (!connection) {
		log_error("%s: cannot keep track of a connection: %m", cma->device.ia->name);
		return NULL;
	}
	*connection = (struct connection){ .cma = cma, .id = id, .role = role };
	list_init(&connection->orphan_node);
	id->context = connection;
	return connection;
}

struct connection *connection_new(struct cma *cma, enum role role)
{
	const enum rdma_port_space space = role == ROLE_ANCHOR ? UNUSED_PORT_SPACE : RDMA_PS_TCP;
	struct rdma_cm_id *id;

	if (rdma_create_id(cma->channel, &id, NULL, space) != 0) {
		log_error("%s: cannot create a connection identifier: %m", cma->device.ia->name);
		return NULL;
	}

	struct connection *connection = connection_adopt(cma, role, id);
	if (!connection)
		rdma_destroy_id(id);
	else if (cma->tos >= 0 && rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
						  &(uint8_t){ (uint8_t)cma->tos }, 1) != 0)
		log_warn("%s: cannot set the type of service: %m", cma->device.ia->name);
	return connection;
}

/* The kernel answers for an identifier that goes: with a reject, or the reply to a disconnect. */
void connection_free(struct connection *connection)
{
	list_remove(&connection->orphan_node);
	rdma_destroy_id(connection->id);
	free(connection);
}

static struct qp *qp_of(const struct connection *connection)
{
	return connection->ep->provider;
}

static void end(struct connection *connection, enum dapl_report report,
		const struct dapl_private_data *data)
{
	connection->role = ROLE_ENDED;
	parting_connected(qp_of(connection), false);
	dapl_connection_report(connection->ep, report, data);
}

static void unreachable(struct connection *connection, const char *step)
{
	char text[ADDRESS_TEXT_SIZE];

	log_warn("%s: cannot reach %s: %s: %m", connection->cma->device.ia->name,
		 address_text(&connection->to, text), step);
	end(connection, DAPL_UNREACHABLE, NULL);
}

static bool advance(struct connection *connection, enum ibv_qp_state state, uint8_t depth)
{
	const struct device *device = &connection->cma->device;
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(connection->id, &attr, &mask) != 0) {
		/* The peer has given up, and its event is on the way. */
		log_info("%s: a connection went away while it was set up: %m", device->ia->name);
		return false;
	}
	if (device->port_attr.link_layer == IBV_LINK_LAYER_INFINIBAND)
		mask &= ~ROCE_ONLY_ATTRIBUTES;
	if (state == IBV_QPS_INIT)
		mask &= ~IBV_QP_ACCESS_FLAGS;
	return qp_advance(qp_of(connection), &attr, mask, depth);
}

/* On iWARP the kernel does this. Only InfiniBand can have another partition key than the first. */
static bool start_qp(struct connection *connection)
{
	const struct device *device = &connection->cma->device;

	qp_of(connection)->started = true;
	if (device->iwarp)
		return true;
	if (device->port_attr.link_layer == IBV_LINK_LAYER_INFINIBAND &&
	    !advance(connection, IBV_QPS_INIT, 0))
		return false;
	return advance(connection, IBV_QPS_RTR, connection->reads_in) &&
	       advance(connection, IBV_QPS_RTS, connection->reads_out);
}

static struct rdma_conn_param parameters(const struct connection *connection, const void *data,
					 size_t size)
{
	const struct device *device = &connection->cma->device;

	return (struct rdma_conn_param){
		.private_data = size ? data : NULL,
		.private_data_len = (uint8_t)size,
		.responder_resources = connection->reads_in,
		.initiator_depth = connection->reads_out,
		.flow_control = 1,
		.retry_count = device->ack_retries,
		.rnr_retry_count = device->rnr_retries,
		.srq = connection->ep->srq != NULL,
		.qp_num = qp_of(connection)->number,
	};
}

/* Returns false if no local port is left, which it has not reported. */
static bool resolve_address(struct connection *connection)
{
	const struct cma *cma = connection->cma;
	union dapl_address from = address_with_port(&cma->device.ia->address, 0);
	/* The first try binds the identifier. */
	const bool binds = !connection->tries++;

	if (rdma_resolve_addr(connection->id, binds ? &from.any : NULL, &connection->to.any,
			      cma->address.timeout_ms) == 0)
		return true;

	/* The kernel says the same of an address that has gone. */
	const int error = errno;
	if (binds && error == EADDRNOTAVAIL && host_has_address(&from))
		return false;
	errno = error;
	unreachable(connection, "resolving its address");
	return true;
}

static void resolve_route(struct connection *connection)
{
	connection->tries++;
	if (rdma_resolve_route(connection->id, connection->cma->route.timeout_ms) != 0)
		unreachable(connection, "finding a route");
}

static void send_request(struct connection *connection)
{
	struct rdma_conn_param param =
		parameters(connection, connection->data, connection->data_size);

	connection->ep->local_port = ntohs(rdma_get_src_port(connection->id));
	if (rdma_connect(connection->id, &param) == 0)
		return;
	/* SoftiWARP makes its TCP connection within the call. */
	if (errno == ECONNREFUSED)
		end(connection, DAPL_REFUSED, NULL);
	else
		unreachable(connection, "sending the request");
}

static void attach(struct connection *connection, struct dapl_ep *ep)
{
	((struct cma_ep *)ep->provider)->connection = connection;
	connection->ep = ep;
}

DAT_RETURN cma_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	if (to->any.sa_family != ep->ia->address.any.sa_family)
		return address_of_other_family(ep->ia);

	struct connection *connection = connection_new(cma_of(ep->ia), ROLE_CONNECTING);
	if (!connection)
		return DAPL_NO_RESOURCE;
	attach(connection, ep);
	connection->to = address_in_own_scope(ep->ia, to);
	connection->to = address_with_port(&connection->to, port_of_qualifier(qual));
	connection->reads_in = qp_reads_in(ep->provider);
	connection->reads_out = qp_reads_out(ep->provider);
	connection->data_size = (uint8_t)data.size;
	if (data.size)
		memcpy(connection->data, data.bytes, data.size);
	if (resolve_address(connection))
		return DAT_SUCCESS;
	((struct cma_ep *)ep->provider)->connection = NULL;
	connection_free(connection);
	return out_of_ports(ep->ia);
}

/* The kernel gives the peer's depths in our terms. */
static void agree_on_reads(struct connection *connection, uint8_t reads_in, uint8_t reads_out)
{
	connection->reads_in = MIN(reads_in, qp_reads_in(qp_of(connection)));
	connection->reads_out = MIN(reads_out, qp_reads_out(qp_of(connection)));
}

void cma_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	struct connection *connection = request;
	const bool withdrawn = connection->role != ROLE_REQUEST;

	attach(connection, ep);
	connection->role = ROLE_ACCEPTING;
	agree_on_reads(connection, connection->reads_in, connection->reads_out);

	struct rdma_conn_param param = parameters(connection, data.bytes, data.size);
	if (withdrawn || !start_qp(connection) || rdma_accept(connection->id, &param) != 0)
		end(connection, DAPL_FAILED, NULL);
}

static void established(struct connection *connection, const struct event *event)
{
	qp_of(connection)->started = true;
	connection->role = ROLE_ESTABLISHED;
	parting_connected(qp_of(connection), true);
	dapl_connection_report(connection->ep, DAPL_ESTABLISHED,
			       &(struct dapl_private_data){ event->data, event->data_size });
}

static void accepted(struct connection *connection, const struct event *event)
{
	agree_on_reads(connection, event->reads_in, event->reads_out);
	if (start_qp(connection) && rdma_establish(connection->id) == 0)
		established(connection, event);
	else
		end(connection, DAPL_FAILED, NULL);
}

static void rejected(struct connection *connection, const struct event *event)
{
	const bool from_above =
		connection->cma->device.iwarp || event->status == REJECTED_BY_CONSUMER;
	struct dapl_private_data data = { event->data, event->data_size };

	if (from_above && reject_unwrap(&data))
		end(connection, DAPL_REJECTED, &data);
	else
		end(connection, DAPL_REFUSED, NULL);
}

static void handle_connecting(struct connection *connection, const struct event *event)
{
	const struct cma *cma = connection->cma;
	const bool timed_out = event->status == -ETIMEDOUT;

	errno = event->status < 0 ? -event->status : EHOSTUNREACH;
	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		connection->tries = 0;
		resolve_route(connection);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		if (timed_out && connection->tries < cma->address.tries)
			resolve_address(connection);
		else
			unreachable(connection, "resolving its address");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		send_request(connection);
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		if (timed_out && connection->tries < cma->route.tries)
			resolve_route(connection);
		else
			unreachable(connection, "finding a route");
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		accepted(connection, event);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		established(connection, event);
		break;
	case RDMA_CM_EVENT_REJECTED:
		rejected(connection, event);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		end(connection, DAPL_REFUSED, NULL);
		break;
	default:
		unreachable(connection, "waiting for an answer");
		break;
	}
}

void connection_handle(const struct event *event)
{
	struct connection *connection = event->connection;

	switch (connection->role) {
	case ROLE_CONNECTING:
		handle_connecting(connection, event);
		break;
	case ROLE_REQUEST:
		connection->role = ROLE_WITHDRAWN;
		break;
	case ROLE_ACCEPTING:
	case ROLE_ESTABLISHED:
		if (event->type == RDMA_CM_EVENT_ESTABLISHED)
			established(connection, event);
		else if (event->type == RDMA_CM_EVENT_DISCONNECTED)
			end(connection, qp_verdict(qp_of(connection)), NULL);
		else
			end(connection, DAPL_FAILED, NULL);
		break;
	case ROLE_DISCONNECTING:
		if (event->type == RDMA_CM_EVENT_ESTABLISHED)
			break;
		if (connection->ep)
			end(connection, DAPL_CLOSED, NULL);
		else
			connection_free(connection);
		break;
	default:
		break;
	}
}

static bool start_disconnect(struct connection *connection)
{
	/* Data has shown that the peer is there, but its last handshake message is late. */
	if (connection->role == ROLE_ACCEPTING)
		rdma_notify(connection->id, IBV_EVENT_COMM_EST);
	connection->role = rdma_disconnect(connection->id) == 0 ? ROLE_DISCONNECTING : ROLE_ENDED;
	return connection->role == ROLE_DISCONNECTING;
}

/* The QP goes on until the peer replies, so that what is in flight is still acknowledged. */
static void say_goodbye(struct dapl_ep *ep)
{
	if (!start_disconnect(((struct cma_ep *)ep->provider)->connection))
		dapl_connection_report(ep, DAPL_CLOSED, NULL);
}

void cma_disconnect(struct dapl_ep *ep)
{
	parting_begin(ep->provider, say_goodbye);
}

void cma_ep_close(struct dapl_ep *ep)
{
	struct connection *connection = ((struct cma_ep *)ep->provider)->connection;

	parting_await(ep->provider);
	if (connection && connection->role == ROLE_ESTABLISHED)
		start_disconnect(connection);
	/* The kernel repeats a disconnect request only while its identifier lives. */
	if (connection && connection->role == ROLE_DISCONNECTING && !connection->cma->device.dead) {
		connection->ep = NULL;
		list_append(&connection->cma->orphans, &connection->orphan_node);
	} else if (connection) {
		connection_free(connection);
	}
	qp_close(ep->provider);
}
