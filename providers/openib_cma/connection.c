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

static void take_as_answered(struct connection *connection)
{
	if (connection->unanswered)
		qp_unpin(connection->unanswered);
	connection->unanswered = NULL;
}

/* The kernel answers for an identifier that goes: with a reject, or the reply to a disconnect. */
void connection_free(struct connection *connection)
{
	list_remove(&connection->orphan_node);
	rdma_destroy_id(connection->id);
	take_as_answered(connection);
	free(connection);
}

static void free_if_idle(struct connection *connection)
{
	if (connection->role == ROLE_ABANDONED && !connection->requesting.active &&
	    !connection->starting.active && !connection->unanswered)
		connection_free(connection);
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

	log_limited(LOG_LEVEL_WARN, "%s: cannot reach %s: %s: %m", connection->cma->device.ia->name,
		    address_text(&connection->to, text), step);
	end(connection, DAPL_UNREACHABLE, NULL);
}

/* For a job. Returns an errno. */
static int advance(const struct connection *connection, const struct qp *qp,
		   enum ibv_qp_state state, uint8_t depth)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	/* The peer has given up, and its event is on the way. */
	if (rdma_init_qp_attr(connection->id, &attr, &mask) != 0)
		return ECONNRESET;
	if (!qp->device->roce)
		mask &= ~ROCE_ONLY_ATTRIBUTES;
	if (state == IBV_QPS_INIT)
		mask &= ~IBV_QP_ACCESS_FLAGS;
	return qp_advance(qp, attr, mask, depth);
}

/* On iWARP the kernel does this. Only InfiniBand can have another partition key than the first. */
static int start_qp(struct job *job)
{
	const struct connection *connection = container_of(job, struct connection, starting);
	const struct qp *qp = job->qp;

	if (qp->device->iwarp)
		return 0;

	int error = qp->device->roce ? 0 : advance(connection, qp, IBV_QPS_INIT, 0);
	if (!error)
		error = advance(connection, qp, IBV_QPS_RTR, connection->reads_in);
	return error ? error : advance(connection, qp, IBV_QPS_RTS, connection->reads_out);
}

static void start_starting(struct connection *connection, int (*run)(struct job *job),
			   void (*done)(struct job *job, int error))
{
	const union dapl_address peer = address_from(rdma_get_peer_addr(connection->id));
	const union dapl_address host = address_with_port(&peer, 0);
	struct qp *qp = qp_of(connection);

	qp->started = true;
	connection->starting = (struct job){ .run = run, .done = done };
	job_start(&connection->starting, qp, neighbour_of(qp->device, &host, address_size(&host)));
}

static void fail_to_start(struct connection *connection, int error)
{
	const struct device *device = &connection->cma->device;

	errno = error;
	if (error == ECONNRESET)
		log_info("%s: a connection went away while it was set up", device->ia->name);
	else
		device_error(device, "connect a queue pair");
	end(connection, error == ETIMEDOUT ? DAPL_UNREACHABLE : DAPL_FAILED, NULL);
}

static void keep_data(struct connection *connection, const void *bytes, size_t size)
{
	connection->data_size = (uint8_t)size;
	if (size)
		memcpy(connection->data, bytes, size);
}

static struct rdma_conn_param parameters(const struct connection *connection)
{
	const struct device *device = &connection->cma->device;

	return (struct rdma_conn_param){
		.private_data = connection->data_size ? connection->data : NULL,
		.private_data_len = connection->data_size,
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

/* On iWARP this may ask the peer's port mapper, and make the TCP connection. */
static int request(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, requesting);

	return rdma_connect(connection->id, &connection->param) == 0 ? 0 : errno;
}

static void requested(struct job *job, int error)
{
	struct connection *connection = container_of(job, struct connection, requesting);

	if (error)
		take_as_answered(connection);
	errno = error;
	if (!error || connection->role != ROLE_CONNECTING)
		free_if_idle(connection);
	else if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
		end(connection, DAPL_REFUSED, NULL);
	else
		unreachable(connection, "sending the request");
}

static void send_request(struct connection *connection)
{
	struct qp *qp = qp_of(connection);

	connection->ep->local_port = ntohs(rdma_get_src_port(connection->id));
	connection->param = parameters(connection);
	/* There the kernel takes the QP over now. */
	if (qp->device->iwarp) {
		qp->started = true;
		qp->pins++;
		connection->unanswered = qp;
	}
	connection->requesting = (struct job){ .run = request, .done = requested };
	job_start(&connection->requesting, qp, 0);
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
	keep_data(connection, data.bytes, data.size);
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

static int start_and_reply(struct job *job)
{
	struct connection *connection = container_of(job, struct connection, starting);
	const int error = start_qp(job);

	if (error)
		return error;
	return rdma_accept(connection->id, &connection->param) == 0 ? 0 : ECONNRESET;
}

static void replied(struct job *job, int error)
{
	struct connection *connection = container_of(job, struct connection, starting);

	if (error && connection->role == ROLE_ACCEPTING)
		fail_to_start(connection, error);
	else
		free_if_idle(connection);
}

void cma_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	struct connection *connection = request;
	const bool withdrawn = connection->role != ROLE_REQUEST;

	attach(connection, ep);
	connection->role = ROLE_ACCEPTING;
	agree_on_reads(connection, connection->reads_in, connection->reads_out);
	keep_data(connection, data.bytes, data.size);
	connection->param = parameters(connection);
	if (withdrawn)
		end(connection, DAPL_FAILED, NULL);
	else
		start_starting(connection, start_and_reply, replied);
}

static void established(struct connection *connection, struct dapl_private_data data)
{
	connection->role = ROLE_ESTABLISHED;
	parting_connected(qp_of(connection), true);
	dapl_connection_report(connection->ep, DAPL_ESTABLISHED, &data);
}

static struct dapl_private_data data_of(const struct event *event)
{
	return (struct dapl_private_data){ event->data, event->data_size };
}

static void confirm(struct job *job, int error)
{
	struct connection *connection = container_of(job, struct connection, starting);

	if (connection->role != ROLE_CONNECTING) {
		free_if_idle(connection);
		return;
	}
	/* The peer's first message must not complete ahead of the event. */
	dapl_lane_hold(connection->ep->lane);
	if (!error && rdma_establish(connection->id) != 0)
		error = ECONNRESET;
	if (error)
		fail_to_start(connection, error);
	else
		established(connection,
			    (struct dapl_private_data){ connection->data, connection->data_size });
}

/* The kernel has read the request's data, even if that call has yet to return. */
static void accepted(struct connection *connection, const struct event *event)
{
	agree_on_reads(connection, event->reads_in, event->reads_out);
	keep_data(connection, event->data, event->data_size);
	start_starting(connection, start_qp, confirm);
}

static void rejected(struct connection *connection, const struct event *event)
{
	const bool from_above =
		connection->cma->device.iwarp || event->status == REJECTED_BY_CONSUMER;
	struct dapl_private_data data = data_of(event);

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
		established(connection, data_of(event));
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

/* It is on the list of orphans. */
static void abandon(struct connection *connection)
{
	connection->role = ROLE_ENDED;
	job_abandon(&connection->requesting);
	job_abandon(&connection->starting);
	connection->role = ROLE_ABANDONED;
	free_if_idle(connection);
}

/*
 * The peer's data can overtake its last handshake message. rdma_notify is no way round waiting for
 * that: Linux cancels the reply only later, and not if a disconnect has come between. It then
 * repeats it for a minute, and rdma_destroy_id blocks for as long.
 */
static bool start_disconnect(struct connection *connection)
{
	if (connection->role == ROLE_ACCEPTING)
		connection->role = ROLE_LEAVING_EARLY;
	else
		connection->role =
			rdma_disconnect(connection->id) == 0 ? ROLE_DISCONNECTING : ROLE_ENDED;
	return connection->role != ROLE_ENDED;
}

static void fail_for(struct connection *connection, const struct event *event)
{
	dapl_connection_cause(connection->ep, "the connection manager reports %s",
			      rdma_event_str(event->type));
	end(connection, DAPL_FAILED, NULL);
}

void connection_handle(const struct event *event)
{
	struct connection *connection = event->connection;

	take_as_answered(connection);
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
			established(connection, data_of(event));
		else if (event->type == RDMA_CM_EVENT_DISCONNECTED)
			end(connection, qp_verdict(qp_of(connection)), NULL);
		else
			fail_for(connection, event);
		break;
	case ROLE_LEAVING_EARLY:
	case ROLE_DISCONNECTING:
		if (event->type == RDMA_CM_EVENT_ESTABLISHED && start_disconnect(connection))
			break;
		if (connection->ep)
			end(connection, DAPL_CLOSED, NULL);
		else
			abandon(connection);
		break;
	case ROLE_ABANDONED:
		free_if_idle(connection);
		break;
	default:
		break;
	}
}

/* The QP goes on until the peer replies, so that what is in flight is still acknowledged. */
static void say_goodbye(struct dapl_ep *ep)
{
	dapl_lanes_pause(ep->ia);

	const bool started = start_disconnect(((struct cma_ep *)ep->provider)->connection);
	dapl_lanes_resume(ep->ia);
	if (!started)
		dapl_connection_report(ep, DAPL_CLOSED, NULL);
}

void cma_disconnect(struct dapl_ep *ep)
{
	parting_begin(ep->provider, say_goodbye);
}

void cma_hang_up(struct dapl_ep *ep)
{
	struct connection *connection = ((struct cma_ep *)ep->provider)->connection;

	if (!connection)
		return;
	if (connection->role == ROLE_ESTABLISHED ||
	    (connection->role == ROLE_ACCEPTING && ep->established))
		start_disconnect(connection);
	connection->ep = NULL;
	list_append(&connection->cma->orphans, &connection->orphan_node);
	/* The kernel repeats a disconnect request only while its identifier lives. */
	if ((connection->role != ROLE_DISCONNECTING && connection->role != ROLE_LEAVING_EARLY) ||
	    connection->cma->device.dead)
		abandon(connection);
}
