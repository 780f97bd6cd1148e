/* Connecting, accepting and shutting down, and the entries for what DAT then reports. */
#include "ofi/unsupported.h"

int connection_check_data(const struct fabric *fabric, size_t size)
{
	if (size <= fabric->adapter->max_cm_data)
		return 0;
	log_error("%s: libfabric cannot send %zu bytes of connection data: the limit is %zu",
		  fabric->adapter->name, size, fabric->adapter->max_cm_data);
	return -FI_EINVAL;
}

/* There is no time limit, because a rank accepts only when it next calls its MPI. */
static int connect_locked(struct ep *ep, const void *data, size_t size)
{
	const int verdict = failing_verdict(ep);
	union address host = ep->peer;

	if (verdict)
		return verdict;
	address_set_port(&host, 0);

	const DAT_RETURN status = dat_ep_connect(
		ep->handle, &host.any, address_port(&ep->peer), DAT_TIMEOUT_INFINITE,
		(DAT_COUNT)size, (void *)data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	if (status) {
		log_error("%s: libfabric cannot connect to %s: %s",
			  ep->domain->fabric->adapter->name, address_text(&ep->peer).text,
			  tool_status(status).text);
		return error_of(status);
	}
	ep->state = EP_CONNECTING;
	ep->called_at = now();
	return 0;
}

static int accept_locked(struct ep *ep, const void *data, size_t size)
{
	const DAT_RETURN status =
		dat_cr_accept(ep->request->cr, ep->handle, (DAT_COUNT)size, (void *)data);

	if (status)
		return failure(ep->domain->fabric, "accept a connection", status);
	request_free(ep->request);
	ep->state = EP_ACCEPTING;
	return 0;
}

static int prepare(struct ep *ep, size_t size)
{
	const int error = connection_check_data(ep->domain->fabric, size);

	return error ? error : ep_enable(ep);
}

static int ep_connect(struct fid_ep *fid, const void *address, const void *data, size_t size)
{
	struct ep *ep = (struct ep *)fid;
	struct fabric *fabric = ep->domain->fabric;
	int error = prepare(ep, size);

	if (error)
		return error;
	pthread_mutex_lock(&fabric->lock);
	if (ep->state != EP_IDLE || ep->request)
		error = -FI_EOPBADSTATE;
	else if (address ? !address_take(&ep->peer, address) : !ep->peer.any.sa_family)
		error = -FI_EINVAL;
	else
		error = connect_locked(ep, data, size);
	pthread_mutex_unlock(&fabric->lock);
	return error;
}

static int ep_accept(struct fid_ep *fid, const void *data, size_t size)
{
	struct ep *ep = (struct ep *)fid;
	struct fabric *fabric = ep->domain->fabric;
	int error = prepare(ep, size);

	if (error)
		return error;
	pthread_mutex_lock(&fabric->lock);
	error = ep->request ? accept_locked(ep, data, size) : -FI_EOPBADSTATE;
	pthread_mutex_unlock(&fabric->lock);
	return error;
}

/* What has been posted still goes out. Both ends get the event. */
static int ep_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;
	struct fabric *fabric = ep->domain->fabric;

	(void)flags;
	pthread_mutex_lock(&fabric->lock);

	const enum ep_state state = ep->state;
	if (state != EP_IDLE && state != EP_ENDED)
		dat_ep_disconnect(ep->handle, DAT_CLOSE_GRACEFUL_FLAG);
	pthread_mutex_unlock(&fabric->lock);
	return state == EP_IDLE ? -FI_ENOTCONN : 0;
}

static int error_of_event(DAT_EVENT_NUMBER number)
{
	switch (number) {
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return FI_ECONNREFUSED;
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		return FI_EHOSTUNREACH;
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return FI_ETIMEDOUT;
	default:
		return FI_ECONNABORTED;
	}
}

static void end_attempt(struct ep *ep, DAT_EVENT_NUMBER number,
			const DAT_CONNECTION_EVENT_DATA *data)
{
	const size_t size = (size_t)data->private_data_size;
	const bool established = number == DAT_CONNECTION_EVENT_ESTABLISHED;

	/* A caller that gives up is no failure: of two that call each other, one does. */
	if (established || number == DAT_CONNECTION_EVENT_PEER_REJECTED)
		failing_clear(ep);
	else if (ep->state == EP_CONNECTING && number != DAT_CONNECTION_EVENT_DISCONNECTED)
		failing_note(ep, number);
	ep->state = established ? EP_CONNECTED : EP_ENDED;
	if (established)
		eq_add_event(ep->eq, FI_CONNECTED, &ep->fid.fid, NULL, data->private_data, size);
	else
		eq_add_error(ep->eq, &ep->fid.fid, error_of_event(number), number,
			     data->private_data, size);
}

/* On FI_SHUTDOWN rxm drops the messages that it has only some segments of. So that has to wait. */
static void hold_end(struct ep *ep, struct cq *cq)
{
	list_append(&cq->ending, &ep->ending_node);
	ep->end_number = ++cq->ends_held;
}

void connection_release_ends(struct cq *cq, uint64_t count)
{
	struct fabric *fabric = cq->domain->fabric;

	pthread_mutex_lock(&fabric->lock);
	list_for_each (node, &cq->ending) {
		struct ep *ep = container_of(node, struct ep, ending_node);

		if (ep->end_number > count)
			break;
		list_remove(node);
		eq_add_event(ep->eq, FI_SHUTDOWN, &ep->fid.fid, NULL, NULL, 0);
	}
	if (count > cq->ends_released)
		cq->ends_released = count;
	pthread_mutex_unlock(&fabric->lock);
}

static void end_connection(struct ep *ep, DAT_EVENT_NUMBER number)
{
	if (number == DAT_CONNECTION_EVENT_BROKEN)
		log_limited(LOG_LEVEL_WARN,
			    "%s: the connection with %s broke: that process has died or cannot be "
			    "reached, or a transfer has failed",
			    ep->domain->fabric->adapter->name, address_text(&ep->peer).text);
	ep->state = EP_ENDED;
	if (ep->protocol == PROTOCOL_PLAIN && ep->rx.cq)
		hold_end(ep, ep->rx.cq);
	else
		eq_add_event(ep->eq, FI_SHUTDOWN, &ep->fid.fid, NULL, NULL, 0);
}

void connection_event(const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;
	struct ep *ep = owner_of(data->ep_handle);

	if (ep && ep->state == EP_CONNECTED)
		end_connection(ep, event->event_number);
	else if (ep && (ep->state == EP_CONNECTING || ep->state == EP_ACCEPTING))
		end_attempt(ep, event->event_number, data);
}

/* DAT does not bind the active side, so the name is only what fi_getname gives. */
static int setname(struct fid *fid, void *name, size_t size)
{
	struct ep *ep = (struct ep *)fid;

	return fabric_take_name(ep->domain->fabric, &ep->address, name, size);
}

static int getname(struct fid *fid, void *name, size_t *size)
{
	return address_give(&((struct ep *)fid)->address, name, size);
}

static int getpeer(struct fid_ep *fid, void *name, size_t *size)
{
	const struct ep *ep = (struct ep *)fid;

	return ep->peer.any.sa_family ? address_give(&ep->peer, name, size) : -FI_ENOTCONN;
}

struct fi_ops_cm connection_ops = {
	.size = sizeof(connection_ops),
	.setname = setname,
	.getname = getname,
	.getpeer = getpeer,
	.connect = ep_connect,
	.listen = no_listen,
	.accept = ep_accept,
	.reject = no_reject,
	.shutdown = ep_shutdown,
};
