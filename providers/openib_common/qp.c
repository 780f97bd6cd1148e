/* A queue pair's life. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

/* Every so many suppressed requests one is signalled all the same, to free their places. */
#define SIGNAL_INTERVAL_MAX 64U

/* How long closing waits for the device to flush. */
#define FLUSH_TIME DAPL_MILLISECONDS(500)
#define FLUSH_NAP_NS 20000

static uint32_t send_depth(const struct dapl_ep *ep)
{
	return ep->requests.depth + MARKERS_MAX + MIN(ep->requests.depth, INVALIDATIONS_MAX);
}

static void index_qp(struct qp *qp)
{
	keymap_insert(&qp->send_cq->qps, qp->number, qp);
	if (qp->recv_cq != qp->send_cq)
		keymap_insert(&qp->recv_cq->qps, qp->number, qp);
	list_append(&qp->device->qps, &qp->node);
}

static void unindex_qp(struct qp *qp)
{
	keymap_remove(&qp->send_cq->qps, qp->number, qp);
	keymap_remove(&qp->recv_cq->qps, qp->number, qp);
	list_remove(&qp->node);
}

/* No attribute says how much inline data a device takes, so this finds out. */
static DAT_RETURN create(struct device *device, struct qp *qp)
{
	const struct dapl_ep *ep = qp->ep;

	for (uint32_t max_inline = device->max_inline;; max_inline /= 2) {
		struct ibv_qp_init_attr attr = {
			.qp_context = qp,
			.send_cq = qp->send_cq->verbs,
			.recv_cq = qp->recv_cq->verbs,
			.srq = ep->srq ? ((const struct srq *)ep->srq->provider)->verbs : NULL,
			.cap = { .max_send_wr = send_depth(ep),
				 .max_recv_wr = ep->srq ? 0 : MAX(ep->receives.depth, 1),
				 .max_send_sge = ep->requests.max_segments,
				 .max_recv_sge = ep->srq ? 0 : ep->receives.max_segments,
				 .max_inline_data = max_inline },
			.qp_type = ep->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		};

		qp->verbs = ibv_create_qp(ep->pz->provider, &attr);
		if (qp->verbs) {
			qp->number = qp->verbs->qp_num;
			qp->max_inline = max_inline;
			index_qp(qp);
			return DAT_SUCCESS;
		}
		if (errno != EINVAL)
			return device_error(device, "create a queue pair");
		if (!max_inline)
			return device_error(device,
					    "create a queue pair this deep (see DAPL_WR_MAX)");
	}
}

int datagram_qp_start(const struct device *device, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = DATAGRAM_QKEY,
				    .pkey_index = device->pkey_index,
				    .port_num = device->port };
	int error = ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	attr.qp_state = IBV_QPS_RTR;
	if (!error)
		error = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	return error ? error : ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static DAT_RETURN initialise(const struct device *device, struct qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = device->pkey_index,
		.port_num = device->port,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	};
	const int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	if (device->ia->features & DAPL_FEATURE_ATOMICS)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	qp->started = qp->ep->datagram;
	if (qp->ep->datagram)
		errno = datagram_qp_start(device, qp->verbs);
	else
		errno = ibv_modify_qp(qp->verbs, &attr,
				      device->iwarp ? mask : mask | IBV_QP_PKEY_INDEX);
	return errno ? device_error(device, "initialise a queue pair") : DAT_SUCCESS;
}

DAT_RETURN qp_open(struct dapl_ep *ep, size_t size)
{
	struct device *device = device_of(ep->ia);
	struct qp *qp = heap_lines_zeroed(size);

	if (!qp)
		return DAPL_NO_MEMORY;
	qp->ep = ep;
	qp->device = device;
	qp->posted = ep->requests.tail;
	qp->post_send = device->posts_by_write ? post_uncancelled : device->context->ops.post_send;
	qp->simple.num_sge = 1;
	/* A UD QP cannot post a marker. */
	qp->signal_interval = ep->datagram ? 0 : MIN(ep->requests.depth / 2, SIGNAL_INTERVAL_MAX);

	DAT_RETURN status = cq_reserve(qp, ep->request_evd, send_depth(ep), NULL, &qp->send_cq);
	if (!status)
		status = cq_reserve(qp, ep->recv_evd, ep->receives.depth, ep->srq, &qp->recv_cq);
	if (!status)
		status = create(device, qp);
	if (!status)
		status = initialise(device, qp);
	if (status)
		qp_close(qp);
	else
		ep->provider = qp;
	return status;
}

/* Programs written for Debian's provider may leave these 0, and it lets them read all the same. */
uint8_t qp_reads_in(const struct qp *qp)
{
	return (uint8_t)MIN(MAX(qp->ep->reads_in, 1), (uint32_t)qp->device->attr.max_qp_rd_atom);
}

uint8_t qp_reads_out(const struct qp *qp)
{
	return (uint8_t)MIN(MAX(qp->ep->reads_out, 1),
			    (uint32_t)qp->device->attr.max_qp_init_rd_atom);
}

bool qp_advance(struct qp *qp, struct ibv_qp_attr *attr, int mask, uint8_t depth)
{
	const struct device *device = qp->device;

	if (attr->qp_state == IBV_QPS_RTR) {
		attr->max_dest_rd_atomic = depth;
		attr->min_rnr_timer = device->rnr_timer;
		qp->started = true;
	} else if (attr->qp_state == IBV_QPS_RTS) {
		attr->max_rd_atomic = depth;
		if (device->ack_timer >= 0)
			attr->timeout = (uint8_t)device->ack_timer;
	}
	errno = ibv_modify_qp(qp->verbs, attr, mask);
	if (!errno)
		return true;
	device_error(device, "connect a queue pair");
	return false;
}

enum dapl_report qp_verdict(struct qp *qp)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	if (qp->device->iwarp) {
		/* There any end stops the QP. A failure has mostly sent an event ahead. */
		device_events_ready(&qp->device->async, 0);
		return DAPL_CLOSED;
	}
	if (ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &unused) == 0 &&
	    attr.qp_state == IBV_QPS_ERR)
		return DAPL_FAILED;
	return DAPL_CLOSED;
}

static bool has_flushed(const struct qp *qp)
{
	const struct dapl_ep *ep = qp->ep;

	if (!qp->requests_failed && ep->requests.head != qp->posted)
		return false;
	if (ep->srq)
		return qp->last_receive_reached || qp->device->iwarp;
	return !qp->receives || qp->receives_failed;
}

static void drain_cqs(const struct qp *qp)
{
	cq_drain(qp->device, qp->send_cq);
	if (qp->recv_cq != qp->send_cq)
		cq_drain(qp->device, qp->recv_cq);
}

void qp_await_datagrams(struct qp *qp)
{
	const struct dapl_queue *requests = &qp->ep->requests;
	const struct timespec nap = { .tv_nsec = FLUSH_NAP_NS };
	const uint64_t deadline = dapl_now() + FLUSH_TIME;

	for (;;) {
		cq_drain(qp->device, qp->send_cq);
		if (requests->head == qp->posted || qp->requests_failed || qp->device->dead ||
		    dapl_now() > deadline)
			return;
		nanosleep(&nap, NULL);
	}
}

/* Only the device knows which outstanding posts succeeded. Each queue's first flush tells. */
static void flush(struct qp *qp)
{
	struct device *device = qp->device;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	const struct timespec nap = { .tv_nsec = FLUSH_NAP_NS };

	if (qp->ep->datagram)
		qp_await_datagrams(qp);
	drain_cqs(qp);
	if (has_flushed(qp) || ibv_modify_qp(qp->verbs, &attr, IBV_QP_STATE) != 0)
		return;
	openib_drain(qp->ep);

	const uint64_t deadline = dapl_now() + FLUSH_TIME;
	for (;;) {
		if (qp->ep->srq)
			device_events_ready(&device->async, 0);
		drain_cqs(qp);
		if (has_flushed(qp) || qp->send_cq->failed || qp->recv_cq->failed ||
		    dapl_now() > deadline)
			return;
		nanosleep(&nap, NULL);
	}
}

void qp_close(struct qp *qp)
{
	const struct dapl_ep *ep = qp->ep;

	qp->closing = true;
	if (qp->verbs) {
		if (qp->started)
			flush(qp);
		errno = ibv_destroy_qp(qp->verbs);
		if (errno && !qp->device->dead)
			device_error(qp->device, "destroy a queue pair");
		/* Some devices leave its entries behind, and the next QP may get its number. */
		drain_cqs(qp);
		unindex_qp(qp);
	}
	if (qp->recv_cq)
		cq_release(qp->recv_cq, ep->receives.depth);
	if (qp->send_cq)
		cq_release(qp->send_cq, send_depth(ep));
	openib_evd_close(ep->ia, &qp->no_evd);
	free(qp);
}
