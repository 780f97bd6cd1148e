/*
 * Fences for a driver that cannot be trusted with them. A fenced request, and all that follow it,
 * stay in the endpoint's queue until the reads before it have completed.
 */
#include "providers/openib_common/openib.h"

bool qp_is_reading(const struct qp *qp)
{
	const struct dapl_queue *requests = &qp->ep->requests;

	for (uint32_t number = requests->head; number != qp->posted; number++) {
		if (fetches(dapl_queue_at(requests, number)))
			return true;
	}
	return false;
}

static bool must_wait(const struct qp *qp, const struct dapl_work *work)
{
	return (work->flags & FENCE_FLAGS) && qp_is_reading(qp);
}

bool fence_holds(struct qp *qp, const struct dapl_work *work)
{
	if (qp->holding || !must_wait(qp, work))
		return qp->holding;
	qp->holding = UINT32_MAX;
	qp->send_cq->recent_number = NO_QP;
	/* The consumer need not poll for it to go on. */
	qp->send_cq->holders++;
	cq_arm_for_fence(qp->send_cq);
	return true;
}

void fence_forget(struct qp *qp)
{
	qp->send_cq->holders -= qp->holding != 0;
	qp->holding = 0;
}

void fence_lift(struct qp *qp)
{
	const struct dapl_queue *requests = &qp->ep->requests;

	while (qp->posted != requests->tail) {
		const uint32_t number = qp->posted;
		struct dapl_work *work = dapl_queue_at(requests, number);

		if (must_wait(qp, work))
			return;
		if (post_held(qp, work) != DAT_SUCCESS) {
			dapl_connection_cause(
				qp->ep, "the device refused a request that a fence had held back");
			dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
		}
		/* The connection is ending, and the rest is flushed. */
		if (qp->posted == number)
			return;
	}
	fence_forget(qp);
}
