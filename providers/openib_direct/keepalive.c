/*
 * Noticing a dead peer on an idle connection. The probe is an empty write on the connection itself.
 * The peer's device answers it, so a process that is merely stopped or busy is not taken for dead.
 */
#include "providers/openib_direct/direct.h"

#define ACK_TIMER_UNIT UINT64_C(4096) /* nanoseconds */

static void probe_all(struct dapl_timer *timer)
{
	struct port *port = container_of(timer, struct port, keepalive);
	struct device *device = &port->device;
	bool any = false;

	/* Not every device signals the failure of the last round's probes. */
	list_for_each (node, &device->cqs)
		cq_drain(device, container_of(node, struct cq, node));
	list_for_each (node, &device->qps) {
		struct qp *qp = container_of(node, struct qp, node);

		if (device->dead || !direct_ep_of(qp->ep)->connected)
			continue;
		any = true;
		qp_mark(qp);
	}
	if (any)
		keepalive_start(port);
}

void keepalive_start(struct port *port)
{
	if (!port->keepalive_interval || port->keepalive.started)
		return;
	port->keepalive.expired = probe_all;
	dapl_timer_start(port->device.ia, &port->keepalive, dapl_now() + port->keepalive_interval);
}

uint64_t keepalive_bound(const struct port *port)
{
	const struct device *device = &port->device;
	const int timer = device->ack_timer < 0 ? DEFAULT_ACK_TIMER : device->ack_timer;

	/* A timer of 0 waits for ever. */
	if (!port->keepalive_interval || !timer)
		return 0;
	return 2 * port->keepalive_interval +
	       (device->ack_retries + 1U) * (ACK_TIMER_UNIT << timer);
}
