/*
 * Completion queues: sizing them, arming them, and reporting what they hold. One that nobody waits
 * on stays armed for solicited events, which include errors, so that a failure is noticed even if
 * the consumer watches only its connection EVD.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

#define SMALLEST_CQ 256U
#define GROWTH 4

/* Soft-RoCE passes on the kernel's flag, whose bit has another name here and no use on RC. */
#define WITH_INVALIDATE (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)

static DAT_DTO_COMPLETION_STATUS status_of(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_WR_FLUSH_ERR:
		return DAT_DTO_ERR_FLUSHED;
	case IBV_WC_LOC_LEN_ERR:
		return DAT_DTO_ERR_LOCAL_LENGTH;
	case IBV_WC_LOC_QP_OP_ERR:
		return DAT_DTO_ERR_LOCAL_EP;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
		return DAT_DTO_ERR_LOCAL_PROTECTION;
	case IBV_WC_MW_BIND_ERR:
		return DAT_RMR_OPERATION_FAILED;
	case IBV_WC_BAD_RESP_ERR:
		return DAT_DTO_ERR_BAD_RESPONSE;
	case IBV_WC_REM_ACCESS_ERR:
		return DAT_DTO_ERR_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return DAT_DTO_ERR_RECEIVER_NOT_READY;
	default:
		return DAT_DTO_ERR_TRANSPORT;
	}
}

/* A flush means that the QP has failed, except on iWARP, where every disconnect begins with one. */
static COLD void note_failure(const struct qp *qp, const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_WR_FLUSH_ERR)
		log_info("%s: a transfer failed: %s (vendor code %#x)", qp->device->ia->name,
			 ibv_wc_status_str(wc->status), wc->vendor_err);
	else if (!qp->closing && !qp->device->iwarp)
		dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
}

/*
 * Any entry says that the requests before it succeeded, since a failure always gets one of its own.
 * What is flushed is left to the common layer.
 */
static ALWAYS_INLINE void request_completed(struct qp *qp, const struct ibv_wc *wc, bool marker)
{
	const uint32_t before = (uint32_t)(wc->wr_id >> WORK_KIND_BITS) - qp->ep->requests.head;

	qp->markers -= marker;
	if (unlikely(qp->requests_failed))
		return;
	if (likely(wc->status == IBV_WC_SUCCESS)) {
		dapl_requests_done(qp->ep, before + !marker);
		return;
	}
	qp->requests_failed = true;
	dapl_requests_done(qp->ep, before);
	note_failure(qp, wc);
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return;
	if (marker)
		dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
	else
		dapl_request_failed(qp->ep, status_of(wc->status));
}

static ALWAYS_INLINE void receive_completed(struct qp *qp, const struct ibv_wc *wc,
					    struct dapl_work *work)
{
	struct dapl_arrival arrival = { .length = wc->byte_len };

	if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		note_failure(qp, wc);
		arrival.status = status_of(wc->status);
		/* Some devices say no more. The post was checked, so two causes are left. */
		if (arrival.status != DAT_DTO_ERR_FLUSHED && !dapl_work_valid(qp->ep, work))
			arrival.status = DAT_DTO_ERR_LOCAL_PROTECTION;
		else if (arrival.status == DAT_DTO_ERR_LOCAL_EP)
			arrival.status = DAT_DTO_ERR_LOCAL_LENGTH;
		qp->receives_failed |= arrival.status == DAT_DTO_ERR_FLUSHED;
	} else if (unlikely(qp->ep->datagram)) {
		arrival.op = DAPL_OP_SEND_DATAGRAM;
	} else if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		/* Not byte-swapped, because Debian's provider does not. */
		arrival.op = DAPL_OP_WRITE_IMMEDIATE;
		arrival.value = wc->imm_data;
	} else if (unlikely(wc->wc_flags & WITH_INVALIDATE)) {
		arrival.op = DAPL_OP_SEND_INVALIDATE;
		arrival.value = wc->invalidated_rkey;
		dapl_window_invalidate(qp->ep, wc->invalidated_rkey);
	}
	if (likely(!qp->receives_failed) || qp->ep->srq)
		dapl_recv_done(qp->ep, work, &arrival);
}

static ALWAYS_INLINE void report(const struct cq *cq, const struct ibv_wc *wc)
{
	const enum work_kind kind = wc->wr_id % (1 << WORK_KIND_BITS);
	struct qp *qp = keymap_find(&cq->qps, wc->qp_num);

	if (unlikely(!qp))
		return;
	if (likely(kind == WORK_REQUEST)) {
		request_completed(qp, wc, false);
	} else if (kind == WORK_RECEIVE) {
		qp->receives--;
		receive_completed(qp, wc, dapl_queue_at(&qp->ep->receives, qp->ep->receives.head));
	} else if (kind == WORK_SHARED_RECEIVE) {
		receive_completed(qp, wc, (struct dapl_work *)(uintptr_t)wc->wr_id);
	} else {
		request_completed(qp, wc, true);
	}
}

/* A poll that fails may have lost entries, and receives are matched by their order. */
static NOINLINE bool report_batch(struct device *device, struct cq *cq, int count)
{
	if (unlikely(count < 0)) {
		cq->lost_entries = true;
		cq_failed(device, cq);
	}
	/* After that, only those of an SRQ say which receive they are about. */
	for (int i = 0; i < count; i++) {
		if (likely(!cq->lost_entries) || cq->srq)
			report(cq, &cq->batch[i]);
	}
	return false;
}

static int poll_batch(struct device *device, struct cq *cq)
{
	const int count = ibv_poll_cq(cq->verbs, DAPL_POLL_BATCH, cq->batch);

	report_batch(device, cq, count);
	return count;
}

static NOINLINE bool poll_chain(struct device *device, const struct dapl_evd *evd)
{
	for (struct cq *cq = evd->provider; cq; cq = cq->next)
		poll_batch(device, cq);
	return false;
}

bool openib_poll(struct dapl_lane *lane, struct dapl_evd *evd)
{
	struct cq *cq = evd->provider;

	if (unlikely(!cq || cq->next))
		return poll_chain(device_of(lane->ia), evd);

	const struct ibv_wc *wc = cq->batch;
	const int count = ibv_poll_cq(cq->verbs, DAPL_POLL_BATCH, cq->batch);
	if (count != 1)
		return count && report_batch(device_of(lane->ia), cq, count);

	/* A lone request that succeeded. */
	struct qp *qp = keymap_find(&cq->qps, wc->qp_num);
	if (!qp || wc->status || qp->requests_failed ||
	    wc->wr_id != request_id(qp->ep->requests.head))
		return report_batch(device_of(lane->ia), cq, 1);
	dapl_requests_done(qp->ep, 1);
	return false;
}

void openib_poll_ep(struct dapl_ep *ep)
{
	const struct qp *qp = ep->provider;

	poll_chain(qp->device, &qp->no_evd);
}

/* It ends, because nothing is posted meanwhile. */
void cq_drain(struct device *device, struct cq *cq)
{
	dapl_lane_hold(cq_lane(cq));
	while (poll_batch(device, cq) == DAPL_POLL_BATCH)
		continue;
}

/* When a region goes: mlx5 keeps a short payload in its completion, and a poll copies it. */
void openib_drain_lane(struct dapl_lane *lane)
{
	struct device *device = device_of(lane->ia);

	list_for_each (node, &device->cqs) {
		struct cq *cq = container_of(node, struct cq, node);

		if (cq_lane(cq) == lane)
			cq_drain(device, cq);
	}
}

static void arm(struct device *device, struct cq *cq)
{
	/* On SoftiWARP a CQ that is armed for solicited events gets none. */
	const bool all = cq->evd->watched && (!cq->evd->solicited_only || device->soft_iwarp);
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
	for (struct cq *cq = evd->provider; cq; cq = cq->next) {
		arm(device_of(ia), cq);
		cq_drain(device_of(ia), cq);
	}
}

void openib_woken(struct dapl_ia *ia)
{
	struct device *device = device_of(ia);
	struct ibv_cq *verbs;
	void *context;

	if (ibv_get_cq_event(device->channel, &verbs, &context) != 0) {
		if (errno != EAGAIN && errno != EINTR)
			device_lost(device, "the device's completion events cannot be read");
		return;
	}
	ibv_ack_cq_events(verbs, 1);

	struct cq *cq = context;
	dapl_lane_hold(cq_lane(cq));
	cq->armed = ARMED_NOT;
	cq_drain(device, cq);
	arm(device, cq);
	cq_drain(device, cq);
	if (!cq->owner)
		dapl_evd_signalled(cq->evd);
}

static DAT_RETURN cq_create(const struct qp *qp, struct dapl_evd *evd, uint32_t size,
			    struct cq **out)
{
	struct device *device = qp->device;
	struct cq *cq = heap_lines_zeroed(sizeof(*cq));

	if (!cq)
		return DAPL_NO_MEMORY;
	*cq = (struct cq){ .next = evd->provider,
			   .evd = evd,
			   .owner = evd == &qp->no_evd ? qp->ep : NULL };
	if (!keymap_reserve(&cq->qps, 1)) {
		free(cq);
		return DAPL_NO_MEMORY;
	}
	cq->verbs = ibv_create_cq(device->context, (int)size, cq, device->channel, 0);
	if (!cq->verbs) {
		const DAT_RETURN status = device_error(device, "create a completion queue");

		keymap_free(&cq->qps);
		free(cq);
		return status;
	}
	evd->provider = cq;
	list_append(&device->cqs, &cq->node);
	arm(device, cq);
	*out = cq;
	return DAT_SUCCESS;
}

static void cq_destroy(struct cq *cq)
{
	struct cq *before = cq->evd->provider;

	if (before == cq) {
		cq->evd->provider = cq->next;
	} else {
		while (before->next != cq)
			before = before->next;
		before->next = cq->next;
	}
	list_remove(&cq->node);
	ibv_destroy_cq(cq->verbs);
	keymap_free(&cq->qps);
	free(cq);
}

void openib_evd_close(struct dapl_ia *ia, struct dapl_evd *evd)
{
	(void)ia;
	for (struct cq *cq = evd->provider, *next; cq; cq = next) {
		next = cq->next;
		cq_destroy(cq);
	}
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
	if (cq && size >= needed && device->resizes_cqs &&
	    ibv_resize_cq(cq->verbs, (int)size) == 0) {
		*out = cq;
		return DAT_SUCCESS;
	}
	return cq_create(qp, evd, size, out);
}

DAT_RETURN cq_reserve(struct qp *qp, struct dapl_evd *evd, uint32_t count, struct dapl_srq *srq,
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
		status = cq_create(qp, evd, ((const struct srq *)srq->provider)->capacity, &cq);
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
	if (--cq->users == 0 && (cq->srq || cq->failed))
		cq_destroy(cq);
}

DAT_RETURN cq_grow_for_srq(struct device *device, const struct dapl_srq *srq, uint32_t depth)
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
