/*
 * Noticing a dead peer on an idle connection. The probe is an empty write on the connection itself.
 * The peer's device answers it, so a process that is merely stopped or busy is not taken for dead.
 *
 * Each connection is visited twice in an interval, a few at a time, and probed unless something
 * has completed since the visit before. So an idle one is probed once in an interval.
 */
#include <sys/param.h>

#include "providers/openib_direct/direct.h"

#define ACK_TIMER_UNIT UINT64_C(4096) /* nanoseconds */
#define VISITS_AT_A_TIME 16U

static void visit(struct direct_ep *own)
{
	struct qp *qp = &own->qp;

	/* Not every device signals the failure of a probe. */
	cq_drain(qp->send_cq);
	cq_drain(qp->recv_cq);

	const uint32_t completed = qp->ep->requests.head + qp->ep->receives.head;
	own->probed = completed == own->completed && !own->probed;
	own->completed = completed;
	if (own->probed)
		qp_mark(qp);
}

static void schedule(struct port *port, uint64_t from)
{
	const size_t turns = howmany(port->connected_count, VISITS_AT_A_TIME);

	if (turns && !port->device.dead)
		dapl_timer_start(port->device.ia, &port->keepalive,
				 from + port->keepalive_interval / 2 / turns);
}

static void visit_next(struct dapl_timer *timer)
{
	struct port *port = container_of(timer, struct port, keepalive);
	const size_t count = port->connected_count;
	const uint64_t began = dapl_now();

	for (size_t left = count ? howmany(count, howmany(count, VISITS_AT_A_TIME)) : 0; left;
	     left--) {
		struct list *node = list_pop(&port->connected);

		list_append(&port->connected, node);
		visit(container_of(node, struct direct_ep, connected_node));
	}
	schedule(port, began);
}

void keepalive_start(struct dapl_ep *ep)
{
	struct port *port = port_of(ep->ia);
	struct direct_ep *own = direct_ep_of(ep);

	if (!port->keepalive_interval || list_linked(&own->connected_node))
		return;
	/* The handshake stands for a probe. */
	own->probed = true;
	list_append(&port->connected, &own->connected_node);
	port->connected_count++;
	port->keepalive.expired = visit_next;
	if (!port->keepalive.started)
		schedule(port, dapl_now());
}

void keepalive_stop(struct dapl_ep *ep)
{
	struct list *node = &direct_ep_of(ep)->connected_node;

	port_of(ep->ia)->connected_count -= list_linked(node);
	list_remove(node);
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
