/* Reading librdmacm's events. Only this file gets one, and it acknowledges it at once. */
#include <errno.h>

#include <dapl/kit/log.h>

#include "providers/openib_cma/cma.h"

#define EVENTS_PER_TURN 16

static bool read_event(struct cma *cma, struct event *copy)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(cma->channel, &event) != 0)
		return false;

	const struct rdma_conn_param *param = &event->param.conn;
	copy->type = event->event;
	copy->status = event->status;
	copy->id = event->id;
	copy->connection = (event->listen_id ? event->listen_id : event->id)->context;
	copy->reads_in = param->responder_resources;
	copy->reads_out = param->initiator_depth;
	copy->data_size = param->private_data ? param->private_data_len : 0;
	if (copy->data_size)
		memcpy(copy->data, param->private_data, copy->data_size);
	rdma_ack_cm_event(event);
	return true;
}

static void dispatch(struct cma *cma, const struct event *event)
{
	log_debug("%s: %s, status %d", cma->device.ia->name, rdma_event_str(event->type),
		  event->status);
	switch (event->type) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		listener_handle_request(event);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		device_lost(&cma->device, "the device is being removed");
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		device_lost(&cma->device, "its address has moved to another device");
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
	case RDMA_CM_EVENT_MULTICAST_JOIN:
	case RDMA_CM_EVENT_MULTICAST_ERROR:
		/* No QP is used twice, and no group is joined. */
		break;
	default:
		connection_handle(event);
		break;
	}
}

void events_ready(struct dapl_watch *watch, uint32_t events)
{
	struct cma *cma = container_of(watch, struct cma, watch);
	struct event event;

	(void)events;
	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		if (read_event(cma, &event)) {
			cma->backoff.warned = false;
			dispatch(cma, &event);
			continue;
		}
		if (errno != EAGAIN && errno != EINTR)
			back_off(&cma->backoff, cma->device.ia, watch, "connection events");
		return;
	}
}
