/* Polling completion queues, and reporting what they hold. */
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

/* A driver may pass on the kernel's flag, whose bit has another name here and no use on RC. */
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
	if (wc->status != IBV_WC_WR_FLUSH_ERR) {
		log_info("%s: a transfer failed: %s (vendor code %#x)", qp->device->ia->name,
			 ibv_wc_status_str(wc->status), wc->vendor_err);
		dapl_connection_cause(qp->ep, "the device reports: %s%s",
				      ibv_wc_status_str(wc->status),
				      wc->status == IBV_WC_RETRY_EXC_ERR
					      ? "; the peer has died or cannot be reached"
					      : "");
	} else if (!qp->closing && !qp->device->iwarp) {
		dapl_connection_report(qp->ep, DAPL_FAILED, NULL);
	}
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
		if (unlikely(qp->holding))
			fence_lift(qp);
		return;
	}
	qp->requests_failed = true;
	qp->send_cq->recent_number = NO_QP;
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

static ALWAYS_INLINE void report_to(struct qp *qp, const struct ibv_wc *wc)
{
	const enum work_kind kind = wc->wr_id % (1 << WORK_KIND_BITS);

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
static NOINLINE void report_batch(struct cq *cq, int count)
{
	if (unlikely(count < 0)) {
		cq->lost_entries = true;
		cq->recent_number = NO_QP;
		cq_failed(cq);
	}
	/* After that, only those of an SRQ say which receive they are about. */
	for (int i = 0; i < count; i++) {
		struct qp *qp = keymap_find(&cq->qps, cq->batch[i].qp_num);

		if (likely(qp) && (likely(!cq->lost_entries) || cq->srq))
			report_to(qp, &cq->batch[i]);
	}
}

static int poll_batch(struct cq *cq)
{
	const int count = ibv_poll_cq(cq->verbs, DAPL_POLL_BATCH, cq->batch);

	if (count)
		report_batch(cq, count);
	return count;
}

static NOINLINE void poll_chain(struct cq *cq)
{
	for (; cq; cq = cq->next)
		poll_batch(cq);
}

bool openib_poll(struct dapl_lane *lane, struct dapl_evd *evd)
{
	(void)lane;
	poll_chain(evd->provider);
	return false;
}

static ALWAYS_INLINE bool is_oldest_request(const struct ibv_wc *wc, const struct dapl_ep *ep)
{
	return likely(wc->wr_id == request_id(ep->requests.head)) && likely(!wc->status);
}

/* A CQ with others behind it never has a recent endpoint, so that they are polled too. */
static NOINLINE struct dapl_ep *take_entries(struct cq *cq, int count)
{
	const struct ibv_wc *wc = cq->batch;
	struct qp *qp = count == 1 && !cq->next ? keymap_find(&cq->qps, wc->qp_num) : NULL;

	if (!qp || unlikely(cq->lost_entries)) {
		if (count)
			report_batch(cq, count);
		poll_chain(cq->next);
	} else if (is_oldest_request(wc, qp->ep) && !qp->requests_failed && !qp->holding) {
		cq->recent_number = wc->qp_num;
		cq->recent_ep = qp->ep;
		return qp->ep;
	} else {
		report_to(qp, wc);
	}
	return NULL;
}

struct dapl_ep *openib_poll_one(struct dapl_evd *evd)
{
	struct cq *cq = evd->provider;

	if (unlikely(!cq))
		return NULL;

	const int count = ibv_poll_cq(cq->verbs, DAPL_POLL_BATCH, cq->batch);
	if (count != 1)
		return count || cq->next ? take_entries(cq, count) : NULL;
	if (likely(cq->batch->qp_num == cq->recent_number) &&
	    is_oldest_request(cq->batch, cq->recent_ep))
		return cq->recent_ep;
	return take_entries(cq, 1);
}

void openib_poll_ep(struct dapl_ep *ep)
{
	const struct qp *qp = ep->provider;

	poll_chain(qp->no_evd.provider);
}

/* It ends, because nothing is posted meanwhile. */
void cq_drain(struct cq *cq)
{
	dapl_lane_hold(cq_lane(cq));
	while (poll_batch(cq) == DAPL_POLL_BATCH)
		continue;
}

/* When a region goes: a driver may keep a short payload in its completion, and a poll copies it. */
void openib_drain_lane(struct dapl_lane *lane)
{
	struct device *device = device_of(lane->ia);

	list_for_each (node, &device->cqs) {
		struct cq *cq = container_of(node, struct cq, node);

		if (cq_lane(cq) == lane)
			cq_drain(cq);
	}
}
