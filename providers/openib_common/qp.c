/* Making a queue pair, and connecting it. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

/* Every so many suppressed requests one is signalled all the same, to free their places. */
#define SIGNAL_INTERVAL_MAX 64U

static uint32_t send_depth(const struct dapl_ep *ep)
{
	return ep->requests.depth + MARKERS_MAX + MIN(ep->requests.depth, INVALIDATIONS_MAX);
}

/* A QP that had this number may have been destroyed a moment ago, and have left entries. */
static void index_in(struct qp *qp, struct cq *cq)
{
	const struct qp *former = keymap_find(&cq->qps, qp->number);

	cq_drain(cq);
	if (former)
		keymap_remove(&cq->qps, qp->number, former);
	keymap_insert(&cq->qps, qp->number, qp);
	cq->recent_number = NO_QP;
}

void qp_unindex(struct qp *qp)
{
	qp->send_cq->recent_number = NO_QP;
	keymap_remove(&qp->send_cq->qps, qp->number, qp);
	keymap_remove(&qp->recv_cq->qps, qp->number, qp);
}

static DAT_RETURN too_large(const struct qp *qp)
{
	const struct dapl_ep *ep = qp->ep;

	log_error("%s: the device has no queue pair for %u requests of %u segments each and %u "
		  "receives of %u: ask for fewer of either, or set DAPL_WR_MAX",
		  qp->device->ia->name, ep->requests.depth, ep->requests.max_segments,
		  ep->receives.depth, ep->receives.max_segments);
	return DAPL_NO_RESOURCE;
}

/* No attribute says how much inline data a device takes, so this finds out. */
static DAT_RETURN create(const struct device *device, struct qp *qp)
{
	const struct dapl_ep *ep = qp->ep;

	for (uint32_t max_inline = device->max_inline;; max_inline /= 2) {
		struct ibv_qp_init_attr attr = {
			.qp_context = qp,
			.send_cq = qp->send_cq->verbs,
			.recv_cq = qp->recv_cq->verbs,
			.srq = qp->srq ? qp->srq->verbs : NULL,
			.cap = { .max_send_wr = qp->send_room,
				 .max_recv_wr = qp->srq ? 0 : MAX(ep->receives.depth, 1),
				 .max_send_sge = ep->requests.max_segments,
				 .max_recv_sge = qp->srq ? 0 : ep->receives.max_segments,
				 .max_inline_data = max_inline },
			.qp_type = ep->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		};

		qp->verbs = ibv_create_qp(qp->zone->verbs, &attr);
		if (qp->verbs) {
			qp->number = qp->verbs->qp_num;
			qp->max_inline = max_inline;
			return DAT_SUCCESS;
		}
		if (errno != EINVAL)
			return device_error(device, "create a queue pair");
		if (!max_inline)
			return too_large(qp);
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

static DAT_RETURN make(struct device *device, struct qp *qp)
{
	dapl_lanes_pause(device->ia);

	DAT_RETURN status = create(device, qp);
	if (!status)
		status = initialise(device, qp);
	dapl_lanes_resume(device->ia);
	if (status)
		return status;
	index_in(qp, qp->send_cq);
	if (qp->recv_cq != qp->send_cq)
		index_in(qp, qp->recv_cq);
	return DAT_SUCCESS;
}

DAT_RETURN qp_open(struct dapl_ep *ep, size_t size)
{
	struct device *device = device_of(ep->ia);
	struct qp *qp = heap_lines_zeroed(size);

	if (!qp)
		return DAPL_NO_MEMORY;
	qp->ep = ep;
	qp->device = device;
	qp->pkey_index = device->pkey_index;
	qp->zone = ep->pz->provider;
	qp->zone->users++;
	qp->srq = ep->srq ? ep->srq->provider : NULL;
	if (qp->srq)
		qp->srq->users++;
	qp->send_room = send_depth(ep);
	qp->receive_room = ep->receives.depth;
	list_init(&qp->handles);
	list_init(&qp->retired_handles);
	qp->post_send = has_quirk(device, POSTS_IN_USER_SPACE) ? device->context->ops.post_send
							       : post_uncancelled;
	qp->write = (struct ibv_send_wr){ .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE };
	qp->send = (struct ibv_send_wr){ .num_sge = 1, .opcode = IBV_WR_SEND };
	/* A UD QP cannot post a marker, nor can one on iWARP whose connection has ended. */
	if (!ep->datagram && !device->iwarp && !has_quirk(device, LOSES_UNSIGNALLED))
		qp->signal_interval = MIN(ep->requests.depth / 2, SIGNAL_INTERVAL_MAX);

	DAT_RETURN status = cq_reserve(qp, ep->request_evd, qp->send_room, NULL, &qp->send_cq);
	if (!status)
		status = cq_reserve(qp, ep->recv_evd, qp->receive_room, qp->srq, &qp->recv_cq);
	if (!status)
		status = make(device, qp);
	if (status) {
		qp_close(qp);
		return status;
	}
	qp->posted = ep->requests.tail;
	ep->provider = qp;
	return DAT_SUCCESS;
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

int qp_advance(const struct qp *qp, struct ibv_qp_attr attr, int mask, uint8_t depth)
{
	const struct device *device = qp->device;

	if (attr.qp_state == IBV_QPS_RTR) {
		attr.max_dest_rd_atomic = depth;
		attr.min_rnr_timer = device->rnr_timer;
	} else if (attr.qp_state == IBV_QPS_RTS) {
		attr.max_rd_atomic = depth;
		if (device->ack_timer >= 0)
			attr.timeout = (uint8_t)device->ack_timer;
	}
	return ibv_modify_qp(qp->verbs, &attr, mask);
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
	if (qp->stage < QP_DESTROYING &&
	    ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &unused) == 0 &&
	    attr.qp_state == IBV_QPS_ERR)
		return DAPL_FAILED;
	return DAPL_CLOSED;
}

void handle_free(struct address_handle *handle)
{
	list_remove(&handle->node);
	if (handle->verbs)
		ibv_destroy_ah(handle->verbs);
	free(handle);
}
