/*
 * Completion queues: making, sizing and arming them. One that nobody waits on stays armed for
 * solicited events, which include errors, so that a failure is noticed even if the consumer watches
 * only its connection EVD.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

#define SMALLEST_CQ 256U
#define GROWTH 4

static void arm(struct cq *cq)
{
	struct device *device = cq->device;
	const bool all = cq->holders ||
			 (cq->evd->watched &&
			  (!cq->evd->solicited_only || has_quirk(device, NO_SOLICITED_EVENTS)));
	const enum arming wanted = all ? ARMED_ALL : ARMED_SOLICITED;

	if (cq->armed >= wanted || device->dead)
		return;
	if (ibv_req_notify_cq(cq->verbs, !all) == 0)
		cq->armed = wanted;
	else
		device_lost(device, "a completion queue cannot be armed");
}

void openib_evd_watch(struct dapl_ia *ia, struct dapl_evd *evd)
{
	(void)ia;
	for (struct cq *cq = evd->provider; cq; cq = cq->next) {
		arm(cq);
		cq_drain(cq);
	}
}

void cq_arm_for_fence(struct cq *cq)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	arm(cq);
	cq_drain(cq);
	pthread_setcancelstate(cancel_state, NULL);
}

/* The CQ cannot be destroyed before its event is acknowledged. */
bool openib_take_signal(struct dapl_ia *ia, struct dapl_signal *signal)
{
	struct device *device = device_of(ia);
	struct ibv_cq *verbs;
	void *cq;

	if (ibv_get_cq_event(device->channel, &verbs, &cq) != 0) {
		if (errno != EAGAIN && errno != EINTR)
			device_lost(device, "the device's completion events cannot be read");
		return false;
	}
	*signal = ((const struct cq *)cq)->signal;
	ibv_ack_cq_events(verbs, 1);
	return true;
}

void openib_signalled(const struct dapl_signal *signal)
{
	struct qp *qp = signal->ep ? signal->ep->provider : NULL;
	const struct dapl_evd *evd = qp ? &qp->no_evd : signal->evd;
	struct cq *cq = evd ? evd->provider : NULL;

	while (cq && cq != signal->queue)
		cq = cq->next;
	if (!cq)
		return;
	cq->armed = ARMED_NOT;
	cq_drain(cq);
	arm(cq);
	cq_drain(cq);
	if (!cq->owner)
		dapl_evd_signalled(cq->evd);
}

int completion_vector(const struct device *device)
{
	return getpid() % MAX(device->context->num_comp_vectors, 1);
}

static DAT_RETURN cq_create(const struct qp *qp, struct dapl_evd *evd, uint32_t size,
			    struct cq **out)
{
	struct device *device = qp->device;
	struct dapl_ep *owner = evd == &qp->no_evd ? qp->ep : NULL;
	struct cq *cq = heap_lines_zeroed(sizeof(*cq));

	if (!cq)
		return DAPL_NO_MEMORY;
	*cq = (struct cq){ .next = evd->provider,
			   .recent_number = NO_QP,
			   .device = device,
			   .evd = evd,
			   .owner = owner,
			   .signal = dapl_signal_for(owner ? NULL : evd, owner) };
	cq->signal.queue = cq;
	if (!keymap_reserve(&cq->qps, 1)) {
		free(cq);
		return DAPL_NO_MEMORY;
	}
	dapl_lanes_pause(device->ia);
	cq->verbs = ibv_create_cq(device->context, (int)size, cq, device->channel,
				  completion_vector(device));
	dapl_lanes_resume(device->ia);
	if (!cq->verbs) {
		const DAT_RETURN status = device_error(device, "create a completion queue");

		keymap_free(&cq->qps);
		free(cq);
		return status;
	}
	evd->provider = cq;
	list_append(&device->cqs, &cq->node);
	arm(cq);
	*out = cq;
	return DAT_SUCCESS;
}

static void cq_destroy(struct cq *cq)
{
	struct dapl_ia *ia = cq->device->ia;

	dapl_lanes_pause(ia);
	ibv_destroy_cq(cq->verbs);
	dapl_lanes_resume(ia);
	keymap_free(&cq->qps);
	free(cq);
}

/* Takes it from its EVD. It is destroyed with its last user. */
static void cq_detach(struct cq *cq)
{
	struct cq *before = cq->evd->provider;

	dapl_lane_hold(cq_lane(cq));
	if (before == cq) {
		cq->evd->provider = cq->next;
	} else {
		while (before->next != cq)
			before = before->next;
		before->next = cq->next;
	}
	list_remove(&cq->node);
	cq->evd = NULL;
	if (!cq->users)
		cq_destroy(cq);
}

void openib_evd_close(struct dapl_ia *ia, struct dapl_evd *evd)
{
	(void)ia;
	while (evd->provider)
		cq_detach(evd->provider);
}

/* Growing the newest is preferred to a longer chain, but not every device can. */
static DAT_RETURN cq_enlarge(const struct qp *qp, struct dapl_evd *evd, uint32_t count,
			     struct cq **out)
{
	const struct device *device = qp->device;
	const uint32_t limit = (uint32_t)device->attr.max_cqe;
	struct cq *cq = evd->provider;

	while (cq && (cq->srq || cq->failed))
		cq = cq->next;

	const uint32_t needed = count + (cq ? cq->reserved : 0);
	const uint32_t wish =
		cq ? GROWTH * (uint32_t)cq->verbs->cqe : MAX(evd->length, SMALLEST_CQ);
	const uint32_t size = MIN(MAX(needed, wish), limit);
	if (cq && size >= needed && !has_quirk(device, RESIZE_IS_UNSAFE) &&
	    ibv_resize_cq(cq->verbs, (int)size) == 0) {
		*out = cq;
		return DAT_SUCCESS;
	}
	return cq_create(qp, evd, size, out);
}

DAT_RETURN cq_reserve(struct qp *qp, struct dapl_evd *evd, uint32_t count, struct srq *srq,
		      struct cq **out)
{
	DAT_RETURN status = DAT_SUCCESS;

	if (!evd)
		evd = &qp->no_evd;

	struct cq *cq = evd->provider;
	while (cq &&
	       (cq->failed || cq->srq != srq || cq->reserved + count > (uint32_t)cq->verbs->cqe))
		cq = cq->next;
	if (!cq && srq)
		status = cq_create(qp, evd, srq->capacity, &cq);
	else if (!cq)
		status = cq_enlarge(qp, evd, count, &cq);
	if (!cq)
		return status;
	if (!keymap_reserve(&cq->qps, cq->users + 1))
		return DAPL_NO_MEMORY;
	cq->srq = srq;
	cq->reserved += count;
	cq->users++;
	*out = cq;
	return DAT_SUCCESS;
}

void cq_release(struct cq *cq, uint32_t count)
{
	cq->reserved -= count;
	if (--cq->users)
		return;
	if (!cq->evd)
		cq_destroy(cq);
	else if (cq->srq || cq->failed)
		cq_detach(cq);
}

DAT_RETURN cq_grow_for_srq(struct device *device, const struct srq *srq, uint32_t depth)
{
	list_for_each (node, &device->cqs) {
		const struct cq *cq = container_of(node, struct cq, node);

		if (cq->srq != srq || (uint32_t)cq->verbs->cqe >= depth)
			continue;
		errno = ibv_resize_cq(cq->verbs, (int)depth);
		if (errno)
			return device_error(device, "enlarge a completion queue");
	}
	return DAT_SUCCESS;
}
