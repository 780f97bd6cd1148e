/* Between the common layer's operations and the protocol. */
#include <stdlib.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/ucm/ucm.h"

static struct ucm *ucm_of_exchange(const struct exchange *exchange)
{
	return container_of(exchange->protocol, struct ucm, protocol);
}

static struct call *call_of(struct attempt *attempt)
{
	return attempt ? container_of(attempt, struct call, attempt) : NULL;
}

static struct call *call_new(void)
{
	struct call *call = heap_zeroed(sizeof(*call));

	if (call)
		list_init(&call->lookup_node);
	return call;
}

static void call_free(struct call *call, bool broken)
{
	attempt_drop(&call->attempt);
	if (call->exchange)
		protocol_release(call->exchange, broken);
	list_remove(&call->lookup_node);
	free(call);
}

static void end(struct call *call, enum dapl_report report, const struct dapl_private_data *data)
{
	list_remove(&call->lookup_node);
	attempt_ended(&call->attempt, report, data);
	if (call->attempt.resolution)
		call_free(call, false);
}

static void timer_expired(struct dapl_timer *timer)
{
	protocol_expired(container_of(timer, struct exchange, timer));
}

static void schedule(struct exchange *exchange, uint64_t delay)
{
	struct dapl_ia *ia = ucm_of_exchange(exchange)->port.device.ia;

	exchange->timer.expired = timer_expired;
	if (delay == DAPL_NEVER)
		dapl_timer_stop(ia, &exchange->timer);
	else
		dapl_timer_start(ia, &exchange->timer, dapl_now() + delay);
}

static struct service *find_service(const struct ucm *ucm, uint32_t port)
{
	list_for_each (node, &ucm->listeners) {
		struct service *service = container_of(node, struct service, node);

		if ((uint16_t)service->sp->qual == port)
			return service;
	}
	return NULL;
}

static void *requested(struct exchange *exchange, const struct cm_message *request)
{
	const struct service *service = find_service(ucm_of_exchange(exchange), request->to_port);
	struct call *call = service ? call_new() : NULL;
	const struct dapl_caller caller = {
		.address = ucm_address(&request->from),
		.port = request->from.port,
		.data = cm_data(request),
		.datagram = request->from.address.qp_type == IBV_QPT_UD,
	};

	if (!call)
		return NULL;
	call->exchange = exchange;
	if (dapl_request_arrived(service->sp, call, &caller))
		return call;
	free(call);
	return NULL;
}

static void prepared(struct attempt *attempt, enum dapl_report outcome)
{
	protocol_prepared(call_of(attempt)->exchange, outcome);
}

static void prepare(struct exchange *exchange)
{
	struct call *call = exchange->owner;

	/* The directory has nothing more to say about a peer that has replied. */
	list_remove(&call->lookup_node);
	if (!attempt_link(&call->attempt, &exchange->self, &exchange->peer, prepared))
		protocol_prepared(exchange, DAPL_FAILED);
}

static void report(struct exchange *exchange, enum dapl_report what,
		   const struct dapl_private_data *data)
{
	struct call *call = exchange->owner;
	const union dapl_address peer = ucm_address(&exchange->peer);

	if (what == DAPL_CLOSED && !exchange->peer.incarnation)
		what = qp_verdict(call->attempt.ep->provider);
	if (what != DAPL_ESTABLISHED) {
		end(call, what, data);
		return;
	}
	list_remove(&call->lookup_node);
	attempt_established(&call->attempt, &exchange->peer, &peer, data);
	if (call->attempt.resolution) {
		protocol_release_quietly(exchange);
		free(call);
	}
}

static void doubt(struct exchange *exchange)
{
	struct ucm *ucm = ucm_of_exchange(exchange);
	struct call *call = exchange->owner;

	if (ucm->directory && call->entry.any.sa_family == AF_INET &&
	    !list_linked(&call->lookup_node))
		directory_ask(ucm, call, true);
}

const struct protocol_ops call_ops = { mailbox_send, schedule, requested, prepare, report, doubt };

static void start(struct call *call)
{
	struct dapl_ep *ep = call->attempt.ep;
	const struct cm_side self = path_describe(ep);

	call->exchange = protocol_connect(&ucm_of(ep->ia)->protocol, call, &self, &call->peer,
					  (struct dapl_private_data){ call->data, call->size });
	if (call->exchange)
		ep->local_port = call->exchange->self.port;
	else
		end(call, DAPL_FAILED, NULL);
}

void call_located(struct call *call, const struct cm_side *found, enum dapl_report failure)
{
	/* An exchange under way ends only if the directory is sure that its listener has gone. */
	if (call->exchange &&
	    (found ? found->cm_qpn == call->peer.cm_qpn : failure != DAPL_REFUSED))
		return;

	const bool can_move = call->looked_up && !(call->exchange && call->exchange->heard);
	if (call->exchange)
		protocol_release(call->exchange, false);
	call->exchange = NULL;
	if (!found || !can_move) {
		end(call, found ? DAPL_REFUSED : failure, NULL);
		return;
	}
	call->peer.cm_qpn = found->cm_qpn;
	if (!device_of(call->attempt.ep->ia)->roce) {
		call->peer.address = found->address;
		call->peer.needs_grh = found->needs_grh;
	}
	start(call);
}

static void keep_data(struct call *call, struct dapl_private_data data)
{
	call->size = (uint8_t)data.size;
	if (data.size)
		memcpy(call->data, data.bytes, data.size);
}

static DAT_RETURN refuse_ipv4(const struct dapl_ia *ia)
{
	if (device_of(ia)->roce)
		return address_of_other_family(ia);
	log_error("%s: cannot look up an IPv4 address: the port needs an IPoIB interface in its "
		  "partition, and the module rdma_ucm",
		  ia->name);
	return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
}

DAT_RETURN ucm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct ucm *ucm = ucm_of(ep->ia);

	if (to->any.sa_family == AF_INET && !ucm->directory)
		return refuse_ipv4(ep->ia);

	struct call *call = call_new();
	if (!call)
		return DAPL_NO_MEMORY;
	attempt_attach(&call->attempt, ep);
	call->peer = ucm_destination(&ucm->port, to, (uint16_t)qual);
	if (to->any.sa_family == AF_INET)
		call->entry = ipv4_address(to->in.sin_addr, (uint16_t)qual);
	else if (call->peer.ipoib.s_addr)
		call->entry = ipv4_address(call->peer.ipoib, presence_port(call->peer.cm_qpn));
	call->looked_up = !call->peer.cm_qpn && to->any.sa_family == AF_INET;
	keep_data(call, data);
	if (call->looked_up)
		directory_ask(ucm, call, false);
	else
		start(call);
	return DAT_SUCCESS;
}

/* The request may have been withdrawn meanwhile. */
static void reply(struct attempt *attempt, enum dapl_report outcome)
{
	struct call *call = call_of(attempt);

	if (outcome == DAPL_ESTABLISHED && call->exchange->state == EXCHANGE_OFFERED)
		protocol_accept(call->exchange,
				(struct dapl_private_data){ call->data, call->size });
	else
		end(call, DAPL_FAILED, NULL);
}

void ucm_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	struct call *call = request;
	struct exchange *exchange = call->exchange;
	const struct cm_side self = path_describe(ep);

	attempt_attach(&call->attempt, ep);
	keep_data(call, data);
	if (!protocol_prepare_accept(exchange, &self) ||
	    !attempt_link(&call->attempt, &exchange->self, &exchange->peer, reply))
		end(call, DAPL_FAILED, NULL);
}

void ucm_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data)
{
	struct call *call = request;

	(void)ia;
	if (data) {
		protocol_reject(call->exchange, *data);
		call->exchange = NULL;
	}
	call_free(call, false);
}

static void say_goodbye(struct dapl_ep *ep)
{
	protocol_disconnect(call_of(direct_ep_of(ep)->attempt)->exchange);
}

void ucm_disconnect(struct dapl_ep *ep)
{
	parting_begin(ep->provider, say_goodbye);
}

void ucm_abandon(struct dapl_ep *ep, struct dapl_resolution *resolution)
{
	(void)ep;
	call_free(call_of(resolution->provider), false);
}

void ucm_hang_up(struct dapl_ep *ep)
{
	struct call *call = call_of(direct_ep_of(ep)->attempt);

	keepalive_stop(ep);
	if (call)
		call_free(call, ep->broken);
}

DAT_RETURN ucm_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct ucm *ucm = ucm_of(ia);

	if (!(uint16_t)sp->qual)
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	if (find_service(ucm, (uint16_t)sp->qual))
		return DAPL_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);

	struct service *service = heap_zeroed(sizeof(*service));
	if (!service)
		return DAPL_NO_MEMORY;
	*service = (struct service){ .sp = sp };

	const DAT_RETURN status = directory_publish(ucm, service);
	if (status) {
		free(service);
		return status;
	}
	list_append(&ucm->listeners, &service->node);
	sp->provider = service;
	return DAT_SUCCESS;
}

void ucm_unlisten(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct service *service = sp->provider;

	(void)ia;
	if (service->entry)
		rdma_destroy_id(service->entry);
	list_remove(&service->node);
	free(service);
}
