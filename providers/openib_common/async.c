/* A device's asynchronous events. Each is acknowledged before anything is reported. */
#include <errno.h>

#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

void device_lost(struct device *device, const char *why)
{
	if (atomic_exchange(&device->dead, true))
		return;
	log_error("%s: %s: close the adapter and open it again", device->ia->name, why);
	dapl_ia_failed(device->ia);
}

static void qp_failed(struct device *device, const struct qp *qp, enum ibv_event_type type)
{
	if (!qp->ep)
		return;
	dapl_lane_hold(qp->ep->lane);
	dapl_connection_cause(qp->ep, "%s", ibv_event_type_str(type));
	dapl_count(device->ia, DCNT_IA_ASYNC_QP_ERROR);
	/* An endpoint with an SRQ gets this event whenever its connection ends. */
	if (!qp->ep->srq && !qp->closing)
		dapl_async_report(device->ia, qp->ep, DAT_ASYNC_ERROR_EP_BROKEN,
				  DAT_EP_OTHER_ERROR);
	dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
}

COLD void cq_failed(struct cq *cq)
{
	struct device *device = cq->device;

	if (!cq->evd)
		return;
	dapl_lane_hold(cq_lane(cq));
	if (cq->failed)
		return;
	log_error("%s: a completion queue failed, and its connections with it", device->ia->name);
	cq->failed = true;
	dapl_count(device->ia, DCNT_IA_ASYNC_CQ_ERROR);
	dapl_async_report(device->ia, NULL, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR,
			  DAT_IA_OTHER_ERROR);
	for (uint32_t i = 0; i <= cq->qps.mask; i++) {
		const struct qp *qp = cq->qps.slots[i].value;

		if (!qp)
			continue;
		dapl_connection_cause(qp->ep, "its completion queue has failed");
		dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
	}
}

/* The port may come back before a connection's retries run out, so none is broken here. */
static void port_down(struct device *device)
{
	log_error("%s: port %u of %s went down", device->ia->name, device->port,
		  ibv_get_device_name(device->context->device));
	dapl_async_report(device->ia, NULL, DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_IA_OTHER_ERROR);
}

/* Each of its QPs gets an error of its own. */
static void srq_failed(struct device *device)
{
	if (has_quirk(device, EMPTY_SRQ_IS_ERROR)) {
		log_info("%s: a shared receive queue has run empty", device->ia->name);
		return;
	}
	log_error("%s: a shared receive queue failed", device->ia->name);
	dapl_async_report(device->ia, NULL, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR,
			  DAT_IA_OTHER_ERROR);
}

/* An errand may destroy a QP as soon as its event is acknowledged, but frees nothing of ours. */
static struct qp *qp_of_event(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return event->element.qp->qp_context;
	default:
		return NULL;
	}
}

static void handle(struct device *device, const struct ibv_async_event *event, struct qp *qp)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		/* Only a provider's own QP has no context. */
		if (qp)
			qp_failed(device, qp, event->event_type);
		else
			device_lost(device, "the connection manager's queue pair has failed");
		break;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (qp)
			qp->last_receive_reached = true;
		break;
	case IBV_EVENT_CQ_ERR:
		if (event->element.cq->cq_context)
			cq_failed(event->element.cq->cq_context);
		else
			device_lost(device, "the connection manager's completion queue has failed");
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		if (event->element.srq->srq_context)
			dapl_srq_low(event->element.srq->srq_context);
		break;
	case IBV_EVENT_SRQ_ERR:
		srq_failed(device);
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num == device->port)
			port_down(device);
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		log_info("%s: %s", device->ia->name, ibv_event_type_str(event->event_type));
		if (event->element.port_num == device->port && device->port_changed)
			device->port_changed(device);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		device_lost(device, "the device has failed or was removed");
		break;
	default:
		log_info("%s: %s", device->ia->name, ibv_event_type_str(event->event_type));
		break;
	}
}

void device_events_ready(struct dapl_watch *watch, uint32_t events)
{
	struct device *device = container_of(watch, struct device, async);
	struct ibv_async_event event;

	(void)events;
	while (!device->dead) {
		if (ibv_get_async_event(device->context, &event) != 0) {
			if (errno != EAGAIN && errno != EINTR)
				device_lost(device, "the device's events cannot be read");
			return;
		}

		struct qp *qp = qp_of_event(&event);
		ibv_ack_async_event(&event);
		handle(device, &event, qp);
	}
	dapl_watch_stop(device->ia, watch);
}
