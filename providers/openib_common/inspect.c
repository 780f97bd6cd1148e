/* A queue pair as datstat shows it. A device does not say why it waits, so that is inferred. */
#include <stdio.h>

#include "providers/openib_common/openib.h"

static bool needs_receive(const struct dapl_work *work)
{
	return work->op <= DAPL_OP_SEND_INVALIDATE || work->op == DAPL_OP_WRITE_IMMEDIATE;
}

/* Suppressed requests that have succeeded may still be in the queue, ahead of the one that waits.
 */
static const char *what_requests_wait_for(const struct qp *qp)
{
	const struct dapl_queue *requests = &qp->ep->requests;

	if (qp->ep->datagram)
		return "for the device";
	for (uint32_t number = requests->head; number != qp->posted && !qp->device->iwarp;
	     number++) {
		if (needs_receive(dapl_queue_at(requests, number)))
			return "for the peer to post a receive, or for its device to answer";
	}
	return "for the peer's device to answer";
}

void openib_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook)
{
	const struct qp *qp = ep->provider;
	const struct device *device = qp->device;

	outlook->path = "device";
	snprintf(outlook->detail, sizeof(outlook->detail), "%s port %u, queue pair %u",
		 ibv_get_device_name(device->context->device), device->port, qp->number);
	snprintf(outlook->wait, sizeof(outlook->wait), "%s", what_requests_wait_for(qp));
}
