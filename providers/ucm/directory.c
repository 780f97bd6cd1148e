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
	uint32_t qpn;	       /* once it is answered */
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

static void conclude(struct lookup *lookup, uint32_t qpn, enum dapl_report failure)
{
	hang_up(lookup);
	lookup->qpn = qpn;
	while (!list_empty(&lookup->calls))
		call_located(container_of(list_pop(&lookup->calls), struct call, lookup_node), qpn,
			     failure);
	if (qpn)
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
	conclude(lookup, 0, DAPL_UNREACHABLE);
}

static void ask(struct lookup *lookup)
{
	struct dapl_ia *ia = lookup->ucm->port.device.ia;
	union dapl_address from = address_with_port(&ia->address, 0);

	lookup->qpn = 0;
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
	const union dapl_address to = address_with_port(&call->to, (uint16_t)call->peer.port);
	struct lookup *lookup = find_or_make(ucm, &to);

	if (!lookup) {
		call_located(call, 0, DAPL_FAILED);
	} else if (lookup->qpn && !afresh) {
		call_located(call, lookup->qpn, DAPL_ESTABLISHED);
	} else {
		list_append(&lookup->calls, &call->lookup_node);
		if (!lookup->id)
			ask(lookup);
	}
}

static void advance(struct lookup *lookup, enum rdma_cm_event_type type, int status, uint32_t qpn)
{
	const bool refused = type == RDMA_CM_EVENT_UNREACHABLE && status > 0;

	errno = status < 0 ? -status : EHOSTUNREACH;
	if (type == RDMA_CM_EVENT_ESTABLISHED) {
		conclude(lookup, qpn, DAPL_REFUSED);
	} else if (refused && dapl_now() < lookup->give_up) {
		hang_up(lookup);
		dapl_timer_start(lookup->ucm->port.device.ia, &lookup->timer,
				 dapl_now() + LISTENER_RETRY);
	} else if (refused) {
		conclude(lookup, 0, DAPL_REFUSED);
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
			advance(copy.id->context, copy.event, copy.status, copy.param.ud.qp_num);
		}
	}
}

DAT_RETURN directory_publish(struct ucm *ucm, struct service *service)
{
	struct dapl_ia *ia = ucm->port.device.ia;
	union dapl_address address = address_with_port(&ia->address, (uint16_t)service->sp->qual);

	if (!ucm->directory)
		return DAT_SUCCESS;
	if (rdma_create_id(ucm->directory, &service->entry, NULL, RDMA_PS_UDP) != 0)
		return device_error(&ucm->port.device, "publish a qualifier");
	/* librdmacm opens the device for itself when it first needs it. */
	dapl_fd_guard_begin();

	const bool bound = rdma_bind_addr(service->entry, &address.any) == 0;
	dapl_fd_guard_end();
	if (bound && rdma_listen(service->entry, BACKLOG) == 0)
		return DAT_SUCCESS;

	const DAT_RETURN status = listen_error(ia, service->sp);
	rdma_destroy_id(service->entry);
	return status;
}

DAT_RETURN directory_open(struct ucm *ucm)
{
	const struct device *device = &ucm->port.device;

	if (device->ia->address.any.sa_family != AF_INET)
		return DAT_SUCCESS;
	ucm->directory = rdma_create_event_channel();
	if (!ucm->directory || !descriptor_adopt(ucm->directory->fd))
		return device_error(device, "reach the RDMA connection manager (rdma_ucm)");
	ucm->directory_watch =
		(struct dapl_watch){ .ready = directory_ready, .fd = ucm->directory->fd };
	return dapl_watch_start(device->ia, &ucm->directory_watch, EPOLLIN);
}

void directory_close(struct ucm *ucm)
{
	if (!ucm->directory)
		return;
	list_for_each (node, &ucm->lookups)
		lookup_free(container_of(node, struct lookup, node));
	dapl_timer_stop(ucm->port.device.ia, &ucm->directory_backoff.timer);
	dapl_watch_stop(ucm->port.device.ia, &ucm->directory_watch);
	dapl_fd_disown(ucm->directory->fd);
	rdma_destroy_event_channel(ucm->directory);
}
