/*
 * Finding the CM QP behind an IP address and a port, by librdmacm's service lookup for UD. The
 * peer's kernel answers when nobody listens, so this also tells a dead listener from a stopped one.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/ucm/ucm.h"

#define RESOLVE_MS 4000
#define BACKLOG 1024
#define EVENTS_PER_TURN 16

/* A burst of connects shares one answer. A call that got a stale one asks again. */
#define ANSWER_LIFE DAPL_MILLISECONDS(1000)

struct lookup {
	struct ucm *ucm;
	struct list node, calls;
	union dapl_address to;
	struct rdma_cm_id *id; /* while the question is out */
	struct cm_side found;  /* its CM QP is 0 until it is answered */
	uint64_t give_up;      /* on a missing listener */
	struct dapl_timer timer;
};

static void hang_up(struct lookup *lookup)
{
	if (lookup->id)
		rdma_destroy_id(lookup->id);
	lookup->id = NULL;
}

static void lookup_free(struct lookup *lookup)
{
	hang_up(lookup);
	dapl_timer_stop(lookup->ucm->port.device.ia, &lookup->timer);
	list_remove(&lookup->node);
	free(lookup);
}

static void conclude(struct lookup *lookup, enum dapl_report failure)
{
	const struct cm_side *found = lookup->found.cm_qpn ? &lookup->found : NULL;

	hang_up(lookup);
	while (!list_empty(&lookup->calls))
		call_located(container_of(list_pop(&lookup->calls), struct call, lookup_node),
			     found, failure);
	if (found)
		dapl_timer_start(lookup->ucm->port.device.ia, &lookup->timer,
				 dapl_now() + ANSWER_LIFE);
	else
		lookup_free(lookup);
}

static void unreachable(struct lookup *lookup)
{
	char text[ADDRESS_TEXT_SIZE];

	log_warn("%s: cannot ask %s who listens there: %m", lookup->ucm->port.device.ia->name,
		 address_text(&lookup->to, text));
	conclude(lookup, DAPL_UNREACHABLE);
}

static void ask(struct lookup *lookup)
{
	struct dapl_ia *ia = lookup->ucm->port.device.ia;
	union dapl_address from = ipv4_address(lookup->ucm->host, 0);

	lookup->found.cm_qpn = 0;
	dapl_timer_stop(ia, &lookup->timer);
	dapl_fd_guard_begin();
	if (rdma_create_id(lookup->ucm->directory, &lookup->id, lookup, RDMA_PS_UDP) != 0 ||
	    rdma_resolve_addr(lookup->id, &from.any, &lookup->to.any, RESOLVE_MS) != 0)
		unreachable(lookup);
	dapl_fd_guard_end();
}

static void timer_expired(struct dapl_timer *timer)
{
	struct lookup *lookup = container_of(timer, struct lookup, timer);

	if (list_empty(&lookup->calls))
		lookup_free(lookup);
	else
		ask(lookup);
}

static struct lookup *find_or_make(struct ucm *ucm, const union dapl_address *to)
{
	struct lookup *lookup;

	list_for_each (node, &ucm->lookups) {
		lookup = container_of(node, struct lookup, node);
		if (lookup->to.in.sin_addr.s_addr == to->in.sin_addr.s_addr &&
		    lookup->to.in.sin_port == to->in.sin_port)
			return lookup;
	}
	lookup = heap_zeroed(sizeof(*lookup));
	if (!lookup)
		return NULL;
	*lookup = (struct lookup){ .ucm = ucm,
				   .to = *to,
				   .give_up = dapl_now() + LISTENER_GRACE,
				   .timer.expired = timer_expired };
	list_init(&lookup->calls);
	list_append(&ucm->lookups, &lookup->node);
	return lookup;
}

void directory_ask(struct ucm *ucm, struct call *call, bool afresh)
{
	struct lookup *lookup = find_or_make(ucm, &call->entry);

	if (!lookup) {
		call_located(call, NULL, DAPL_FAILED);
	} else if (lookup->found.cm_qpn && !afresh) {
		call_located(call, &lookup->found, DAPL_ESTABLISHED);
	} else {
		list_append(&lookup->calls, &call->lookup_node);
		if (!lookup->id)
			ask(lookup);
	}
}

static void advance(struct lookup *lookup, const struct rdma_cm_event *event)
{
	const enum rdma_cm_event_type type = event->event;
	const struct rdma_ud_param *answer = &event->param.ud;
	const int status = event->status;
	const bool refused = type == RDMA_CM_EVENT_UNREACHABLE && status > 0;

	errno = status < 0 ? -status : EHOSTUNREACH;
	if (type == RDMA_CM_EVENT_ESTABLISHED) {
		lookup->found = (struct cm_side){ .address.lid = answer->ah_attr.dlid,
						  .cm_qpn = answer->qp_num,
						  .needs_grh = answer->ah_attr.is_global };
		memcpy(lookup->found.address.gid, lookup->id->route.addr.addr.ibaddr.dgid.raw,
		       CM_GID_SIZE);
		conclude(lookup, DAPL_REFUSED);
	} else if (refused && dapl_now() < lookup->give_up) {
		hang_up(lookup);
		dapl_timer_start(lookup->ucm->port.device.ia, &lookup->timer,
				 dapl_now() + LISTENER_RETRY);
	} else if (refused) {
		conclude(lookup, DAPL_REFUSED);
	} else if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		if (rdma_resolve_route(lookup->id, RESOLVE_MS) != 0)
			unreachable(lookup);
	} else if (type != RDMA_CM_EVENT_ROUTE_RESOLVED ||
		   rdma_connect(lookup->id, &(struct rdma_conn_param){ 0 }) != 0) {
		unreachable(lookup);
	}
}

static void directory_ready(struct dapl_watch *watch, uint32_t events)
{
	struct ucm *ucm = container_of(watch, struct ucm, directory_watch);
	struct rdma_cm_event *event;

	(void)events;
	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		if (rdma_get_cm_event(ucm->directory, &event) != 0) {
			if (errno != EAGAIN && errno != EINTR)
				back_off(&ucm->directory_backoff, ucm->port.device.ia, watch,
					 "connection events");
			return;
		}
		ucm->directory_backoff.warned = false;

		const struct rdma_cm_event copy = *event;

		rdma_ack_cm_event(event);
		if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			rdma_accept(copy.id,
				    &(struct rdma_conn_param){ .qp_num = ucm->mailbox.qp->qp_num });
			rdma_destroy_id(copy.id);
		} else if (copy.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
			device_lost(&ucm->port.device, "the device is being removed");
		} else if (copy.id->context) {
			advance(copy.id->context, &copy);
		}
	}
}

/* NULL with errno if it cannot. */
static struct rdma_cm_id *publish(struct ucm *ucm, uint16_t port)
{
	union dapl_address address = ipv4_address(ucm->host, port);
	struct rdma_cm_id *id;

	if (rdma_create_id(ucm->directory, &id, NULL, RDMA_PS_UDP) != 0)
		return NULL;
	/* librdmacm opens the device for itself when it first needs it. */
	dapl_fd_guard_begin();

	const bool bound = rdma_bind_addr(id, &address.any) == 0;
	dapl_fd_guard_end();
	if (bound && rdma_listen(id, BACKLOG) == 0)
		return id;

	const int error = errno;
	rdma_destroy_id(id);
	errno = error;
	return NULL;
}

/* An adapter that is known by its LID has qualifiers of its own, whoever has them on the host. */
DAT_RETURN directory_publish(struct ucm *ucm, struct service *service)
{
	struct dapl_ia *ia = ucm->port.device.ia;

	if (!ucm->directory || (service->entry = publish(ucm, (uint16_t)service->sp->qual)))
		return DAT_SUCCESS;
	if (ia->address.any.sa_family == AF_INET)
		return listen_error(ia, service->sp);
	log_info("%s: the qualifier %" PRIu64 " cannot be reached by the host's IPv4 address: %m",
		 ia->name, service->sp->qual);
	return DAT_SUCCESS;
}

static bool open_channel(struct ucm *ucm)
{
	ucm->directory = rdma_create_event_channel();
	return ucm->directory && descriptor_adopt(ucm->directory->fd);
}

static DAT_RETURN watch_channel(struct ucm *ucm)
{
	ucm->directory_watch =
		(struct dapl_watch){ .ready = directory_ready, .fd = ucm->directory->fd };
	return dapl_watch_start(ucm->port.device.ia, &ucm->directory_watch, EPOLLIN);
}

/* Without IPoIB or rdma_ucm an adapter works all the same, for callers that have its own address.
 */
static DAT_RETURN open_on_infiniband(struct ucm *ucm)
{
	struct cm_side *self = &ucm->port.self;

	self->named_by_ipoib = setting_number(SETTING_UCM_IPV4);
	if (open_channel(ucm))
		ucm->host = ipoib_find(ucm);
	else if (is_shortage())
		return device_error(&ucm->port.device, "reach the RDMA connection manager");
	if (ucm->host.s_addr) {
		if (!self->named_by_ipoib)
			ucm->presence = publish(ucm, presence_port(self->cm_qpn));
		if (self->named_by_ipoib || ucm->presence)
			self->ipoib = ucm->host;
		return watch_channel(ucm);
	}
	directory_close(ucm);
	if (!self->named_by_ipoib)
		return DAT_SUCCESS;
	log_error("%s: NUDAPL_UCM_IPV4 needs an IPoIB interface with an IPv4 address in the port's "
		  "partition, and the module rdma_ucm",
		  ucm->port.device.ia->name);
	return NOT_THERE;
}

DAT_RETURN directory_open(struct ucm *ucm)
{
	const union dapl_address own = address_of_gid(ucm->port.self.routable_gid);

	if (!ucm->port.device.roce)
		return open_on_infiniband(ucm);
	if (own.any.sa_family != AF_INET)
		return DAT_SUCCESS;
	ucm->host = own.in.sin_addr;
	if (!open_channel(ucm))
		return device_error(&ucm->port.device,
				    "reach the RDMA connection manager (rdma_ucm)");
	return watch_channel(ucm);
}

void directory_close(struct ucm *ucm)
{
	if (!ucm->directory)
		return;
	list_for_each (node, &ucm->lookups)
		lookup_free(container_of(node, struct lookup, node));
	if (ucm->presence)
		rdma_destroy_id(ucm->presence);
	dapl_timer_stop(ucm->port.device.ia, &ucm->directory_backoff.timer);
	dapl_watch_stop(ucm->port.device.ia, &ucm->directory_watch);
	dapl_fd_disown(ucm->directory->fd);
	rdma_destroy_event_channel(ucm->directory);
	ucm->directory = NULL;
}
