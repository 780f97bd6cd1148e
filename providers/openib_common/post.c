/* Handing work to the device. */
#include <errno.h>
#include <pthread.h>

#include <dapl/kit/valgrind.h>

#include "providers/openib_common/openib.h"

_Static_assert(sizeof(struct dapl_segment) == sizeof(struct ibv_sge) &&
		       offsetof(struct dapl_segment, length) == offsetof(struct ibv_sge, length) &&
		       offsetof(struct dapl_segment, key) == offsetof(struct ibv_sge, lkey),
	       "segments go to the device as they are");

/* An empty write touches nothing, but some iWARP cards give the key 0 a meaning of its own. */
#define KEY_OF_NOTHING 1

struct ibv_sge no_segment;

static const enum ibv_wr_opcode opcodes[] = {
	[DAPL_OP_SEND] = IBV_WR_SEND,
	[DAPL_OP_SEND_INVALIDATE] = IBV_WR_SEND_WITH_INV,
	[DAPL_OP_WRITE] = IBV_WR_RDMA_WRITE,
	[DAPL_OP_WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
	[DAPL_OP_READ] = IBV_WR_RDMA_READ,
	[DAPL_OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
	[DAPL_OP_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
	[DAPL_OP_SEND_DATAGRAM] = IBV_WR_SEND,
};

int post_uncancelled(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const int error = ibv_post_send(qp, wr, refused);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

COLD DAT_RETURN post_error(const struct device *device, int error)
{
	/* Some drivers return -1, or a negated errno. */
	if (error != -1)
		errno = error < 0 ? -error : error;
	return device_error(device, "post to the device");
}

/*
 * Some drivers refuse a post once the connection is ending. It stays queued for the flush. On iWARP
 * an orderly close leads back to the first state. siw says ENOTCONN before the state has changed.
 */
static COLD DAT_RETURN refusal(const struct qp *qp, int error)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;
	int cancel_state;

	if (qp->started && error == -1 && errno == ENOTCONN)
		return DAT_SUCCESS;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	const bool ending = error != ENOMEM && error != -ENOMEM && qp->started &&
			    ibv_query_qp(qp->verbs, &attr, IBV_QP_STATE, &unused) == 0 &&
			    (attr.qp_state > IBV_QPS_RTS ||
			     (qp->device->iwarp && attr.qp_state <= IBV_QPS_INIT));
	pthread_setcancelstate(cancel_state, NULL);
	return ending ? DAT_SUCCESS : post_error(qp->device, error);
}

int post_nothing(struct qp *qp, uint64_t id, unsigned int flags)
{
	struct ibv_send_wr wr = { .wr_id = id,
				  .sg_list = &no_segment,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = flags,
				  .wr.rdma.rkey = KEY_OF_NOTHING };
	struct ibv_send_wr *refused;

	return qp->post_send(qp->verbs, &wr, &refused);
}

/*
 * One place stays free for the marker that closing needs. No other follows an outstanding read,
 * which a device may then refuse to repeat. A fence is no cure: retransmitted, it may wait for
 * later reads too. A read is always signalled, so a caller that asks again gets its marker.
 */
void qp_mark(struct qp *qp)
{
	dapl_lane_hold(qp->ep->lane);

	const uint64_t id = (uint64_t)qp->posted << WORK_KIND_BITS | WORK_MARKER;

	if (qp->stage > QP_FLUSHING ||
	    qp->markers >= (qp->closing ? MARKERS_MAX : MARKERS_MAX - 1) ||
	    (!qp->closing && qp_is_reading(qp)) || post_nothing(qp, id, IBV_SEND_SIGNALED) != 0)
		return;
	qp->markers++;
	qp->unsignalled = 0;
}

void openib_drain(struct dapl_ep *ep)
{
	struct qp *qp = ep->provider;

	if (qp->unsignalled)
		qp_mark(qp);
}

COLD void expect_device_write(const struct dapl_work *work)
{
	for (size_t i = 0; i < work->segment_count; i++)
		valgrind_mark_initialised((const void *)(uintptr_t)work->segments[i].address,
					  work->segments[i].length);
}

static NOINLINE void describe_rare(struct ibv_send_wr *wr, const struct dapl_work *work)
{
	if (work->op == DAPL_OP_SEND_INVALIDATE) {
		wr->invalidate_rkey = work->remote_key;
	} else if (work->op == DAPL_OP_WRITE_IMMEDIATE) {
		wr->imm_data = work->immediate;
	} else if (work->op == DAPL_OP_SEND_DATAGRAM) {
		wr->wr.ud.ah = work->destination->ah;
		wr->wr.ud.remote_qpn = work->destination->qpn;
		wr->wr.ud.remote_qkey = DATAGRAM_QKEY;
	} else if (work->op != DAPL_OP_READ) {
		const bool adding = work->op == DAPL_OP_FETCH_ADD;

		wr->wr.atomic.remote_addr = work->remote_address;
		wr->wr.atomic.rkey = work->remote_key;
		wr->wr.atomic.compare_add = adding ? work->operand : work->compare;
		wr->wr.atomic.swap = adding ? 0 : work->operand;
	}
}

static inline bool carries_data(const struct dapl_work *work)
{
	return work->op <= DAPL_OP_WRITE_IMMEDIATE || work->op == DAPL_OP_SEND_DATAGRAM;
}

static NOINLINE unsigned int rare_flags(struct qp *qp, const struct dapl_work *work)
{
	unsigned int flags = IBV_SEND_SIGNALED;

	if ((work->flags & DAT_COMPLETION_SUPPRESS_FLAG) && !fetches(work) &&
	    qp->unsignalled < qp->signal_interval)
		flags = 0;
	if ((work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) && carries_data(work) &&
	    work->op != DAPL_OP_WRITE)
		flags |= IBV_SEND_SOLICITED;
	if ((work->flags & FENCE_FLAGS) && !has_quirk(qp->device, UNRELIABLE_FENCE))
		flags |= IBV_SEND_FENCE;
	return flags;
}

static NOINLINE DAT_RETURN hand_over(struct qp *qp, struct dapl_work *work, uint32_t max_inline)
{
	const unsigned int flags = work->flags ? rare_flags(qp, work) : IBV_SEND_SIGNALED;
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr; /* a driver reads only what the opcode uses */
	int error;

	wr.wr_id = request_id(qp->posted);
	if (unlikely(work->op == DAPL_OP_BIND)) {
		error = window_post(qp, work->window, wr.wr_id, flags);
	} else {
		wr.next = NULL;
		wr.num_sge = list_segments(qp->device, work, &wr.sg_list);
		wr.opcode = opcodes[work->op];
		wr.send_flags = flags;
		wr.imm_data = 0;
		wr.wr.rdma.remote_addr = work->remote_address;
		wr.wr.rdma.rkey = work->remote_key;
		if (unlikely(work->op != DAPL_OP_SEND && work->op != DAPL_OP_WRITE))
			describe_rare(&wr, work);
		if (unlikely(qp->device->under_valgrind) && !carries_data(work))
			expect_device_write(work);
		/* Inline data is read now, which a fence forbids. */
		if (work->length - 1 < max_inline && carries_data(work) &&
		    !(flags & IBV_SEND_FENCE))
			wr.send_flags |= IBV_SEND_INLINE;
		error = qp->post_send(qp->verbs, &wr, &refused);
	}
	qp->posted++;
	qp->unsignalled = flags & IBV_SEND_SIGNALED ? 0 : qp->unsignalled + 1;
	return (DAT_RETURN)error;
}

/* A request counts as posted until this. Those before it may have been unsignalled. */
COLD DAT_RETURN openib_post_refused(struct dapl_ep *ep, DAT_RETURN error)
{
	struct qp *qp = ep->provider;

	qp->posted--;
	qp->unsignalled = qp->signal_interval;
	return refusal(qp, (int)error);
}

/* Its memory may have been freed since, which only the device can find out safely. */
DAT_RETURN post_held(struct qp *qp, struct dapl_work *work)
{
	const DAT_RETURN error = hand_over(qp, work, 0);

	return error ? openib_post_refused(qp->ep, error) : DAT_SUCCESS;
}

static NOINLINE DAT_RETURN post_any(struct qp *qp, struct dapl_work *work)
{
	if (unlikely(has_quirk(qp->device, UNRELIABLE_FENCE)) && fence_holds(qp, work))
		return DAT_SUCCESS;
	return hand_over(qp, work, qp->max_inline);
}

static ALWAYS_INLINE DAT_RETURN post_simple(struct qp *qp, const struct dapl_work *work,
					    struct ibv_send_wr *wr)
{
	wr->send_flags = IBV_SEND_SIGNALED | (work->length <= qp->max_inline ? IBV_SEND_INLINE : 0);
	wr->sg_list = (struct ibv_sge *)work->segments;
	wr->wr_id = request_id(qp->posted++);
	qp->unsignalled = 0;
	return (DAT_RETURN)qp->post_send(qp->verbs, wr, &qp->refused);
}

static NOINLINE DAT_RETURN post_other(struct qp *qp, struct dapl_work *work, uint32_t shape)
{
	return shape == dapl_shape(DAPL_OP_SEND, 0, 1) ? post_simple(qp, work, &qp->send)
						       : post_any(qp, work);
}

DAT_RETURN openib_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct qp *qp = ep->provider;
	const uint32_t shape = dapl_work_shape(work) | qp->holding;

	if (shape != dapl_shape(DAPL_OP_WRITE, 0, 1))
		return post_other(qp, work, shape);
	qp->write.wr.rdma.remote_addr = work->remote_address;
	qp->write.wr.rdma.rkey = work->remote_key;
	return post_simple(qp, work, &qp->write);
}

DAT_RETURN openib_post_recv(struct dapl_ep *ep, struct dapl_work *work)
{
	struct qp *qp = ep->provider;
	struct ibv_recv_wr *refused;
	struct ibv_recv_wr wr = { .wr_id = WORK_RECEIVE };

	wr.num_sge = list_segments(qp->device, work, &wr.sg_list);
	if (unlikely(qp->device->under_valgrind))
		expect_device_write(work);

	const int error = ibv_post_recv(qp->verbs, &wr, &refused);
	if (unlikely(error))
		return refusal(qp, error);
	qp->receives++;
	return DAT_SUCCESS;
}
