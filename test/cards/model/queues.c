/* Queue pairs, completion queues and SRQs, with the limits and habits of the personality. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "test/cards/model/model.h"

/* mlx5's send queue: a request takes this and 16 for each segment, in blocks of 64. */
#define REQUEST_BYTES 192
#define SEND_QUEUE_BYTES (2U << 20)

struct model_srq {
	struct list node;
	struct ibv_srq *verbs;
	unsigned int posted;
};

static struct model_qp *qps[QP_NUMBERS];
static _Thread_local int probes_at_last_poll;
static struct ibv_qp *_Atomic slow_to_flush;
static _Thread_local bool awaits_flush;

struct model_qp *model_qp_of(uint32_t number)
{
	return qps[number % QP_NUMBERS];
}

int card_probes_at_last_poll(void)
{
	return probes_at_last_poll;
}

static int check_qp(const struct model *model, const struct ibv_qp_init_attr *attr)
{
	const struct personality *own = model->personality;
	const struct ibv_qp_cap *cap = &attr->cap;
	const uint32_t bytes = MAX(16 * cap->max_send_sge, cap->max_inline_data + 4);

	if (attr->qp_type == IBV_QPT_UD && has_habit(model, NO_DATAGRAMS))
		return EOPNOTSUPP;
	if (MAX(cap->max_send_wr, cap->max_recv_wr) > (uint32_t)own->depth ||
	    MAX(cap->max_send_sge, cap->max_recv_sge) > (uint32_t)own->segments ||
	    cap->max_inline_data > own->max_inline)
		return EINVAL;
	if (has_habit(model, SEND_QUEUE_IN_BYTES) &&
	    cap->max_send_wr * roundup(REQUEST_BYTES + bytes, 64) > SEND_QUEUE_BYTES)
		return EINVAL;
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct model *model = model_of(pd->context);
	const uint32_t depth = qp_init_attr->cap.max_send_wr;

	if (model && (errno = check_qp(model, qp_init_attr)))
		return NULL;
	model_may_hold(CALL_CREATE_QP);

	struct ibv_qp *verbs = REAL(ibv_create_qp)(pd, qp_init_attr);
	if (!verbs || !model)
		return verbs;

	struct model_qp *qp = malloc(sizeof(*qp) + depth * sizeof(*qp->ids));
	if (!qp)
		model_crash("out of memory");
	*qp = (struct model_qp){ .verbs = verbs, .depth = depth };
	pthread_mutex_lock(&model_mutex);
	qps[verbs->qp_num % QP_NUMBERS] = qp;
	list_append(&model->qps, &qp->node);
	pthread_mutex_unlock(&model_mutex);
	return verbs;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	model_may_hold(CALL_DESTROY_QP);
	if (model_of(qp->context)) {
		pthread_mutex_lock(&model_mutex);

		struct model_qp *own = model_qp_of(qp->qp_num);
		qps[qp->qp_num % QP_NUMBERS] = NULL;
		list_remove(&own->node);
		if (slow_to_flush == qp)
			slow_to_flush = NULL;
		pthread_mutex_unlock(&model_mutex);
		free(own);
	}
	return REAL(ibv_destroy_qp)(qp);
}

static int stop(struct ibv_qp *qp)
{
	return REAL(ibv_modify_qp)(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				   IBV_QP_STATE);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	const struct model *model = model_of(qp->context);
	struct model_qp *own = model_qp_of(qp->qp_num);
	struct ibv_qp_attr real = *attr;

	if (!model)
		return REAL(ibv_modify_qp)(qp, attr, attr_mask);
	if (attr_mask & IBV_QP_PKEY_INDEX) {
		if (attr->pkey_index >= (is_infiniband(model) ? CARD_PKEYS : 1))
			return EINVAL;
		own->pkey_index = attr->pkey_index;
		real.pkey_index = 0;
		fabric_publish(model, own);
	}
	if (attr_mask & IBV_QP_AV) {
		errno = fabric_resolve(model, &real.ah_attr);
		if (errno)
			return errno;
		real.dest_qp_num = fabric_route(model, own, &attr->ah_attr, attr->dest_qp_num);
	}
	/* To Soft-RoCE 7 means "for ever". */
	real.retry_cnt = MIN(attr->retry_cnt, 6);
	if ((attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR) {
		model_may_hold(CALL_STOP_QP);
		own->stopped = true;
		if (model_takes_hold(CALL_FLUSH)) {
			slow_to_flush = qp;
			awaits_flush = true;
			return 0;
		}
	}
	return REAL(ibv_modify_qp)(qp, &real, attr_mask);
}

static bool has_closed(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr unused;
	struct ibv_qp_attr attr;

	return qp->context->device->transport_type == IBV_TRANSPORT_IWARP &&
	       REAL(ibv_query_qp)(qp, &attr, IBV_QP_STATE, &unused) == 0 &&
	       attr.qp_state > IBV_QPS_RTS;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	const int error = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);

	if (!error && has_habit(model_of(qp->context), CLOSED_QP_REFUSES) && has_closed(qp))
		attr->qp_state = IBV_QPS_INIT;
	return error;
}

static int refusal(const struct model *model, struct ibv_qp *qp)
{
	if (card.changing_state) {
		errno = ENOTCONN;
		return -1;
	}
	if (has_habit(model, STOPPED_QP_REFUSES) && qp->state == IBV_QPS_ERR)
		return -EIO;
	return has_habit(model, CLOSED_QP_REFUSES) && has_closed(qp) ? -EINVAL : 0;
}

/* The number of segments that the card gets. */
static int segments_taken(bool reads_first, const struct ibv_sge *list, int count)
{
	if (count || !reads_first)
		return count;
	if (!list)
		model_crash("the driver reads the first segment of a null list");
	return list->length != 0;
}

static void apply_habits(struct model *model, const struct model_qp *qp, struct ibv_send_wr *wr)
{
	const bool reads = wr->opcode == IBV_WR_RDMA_READ, writes = wr->opcode == IBV_WR_RDMA_WRITE;

	if (reads || writes)
		wr->num_sge = segments_taken(
			has_habit(model, reads ? READ_READS_FIRST_SEGMENT : READS_FIRST_SEGMENT),
			wr->sg_list, wr->num_sge);
	if ((reads || writes) && has_habit(model, FENCES_SENDS_ONLY))
		wr->send_flags &= ~IBV_SEND_FENCE;
	/* SoftiWARP would break the connection. Its peer takes reads in order anyway. */
	if (reads && model_is_on_iwarp)
		wr->send_flags &= ~IBV_SEND_FENCE;
	if (writes && !wr->wr.rdma.rkey && has_habit(model, KEY_0_BREAKS))
		model_crash("a write names the key 0");
	if (qp->verbs->qp_type == IBV_QPT_UD) {
		const struct ibv_ah_attr path = fabric_path_of(model, wr->wr.ud.ah);

		wr->wr.ud.remote_qpn = fabric_route(model, qp, &path, wr->wr.ud.remote_qpn);
	}
	/* SoftiWARP takes a read's length from a first segment that has to be there. */
	if (reads && !wr->num_sge &&
	    qp->verbs->context->device->transport_type == IBV_TRANSPORT_IWARP)
		wr->num_sge = 1;
}

/* A card frees a request's place only when an entry retires it. */
static int post_one(struct model *model, struct model_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *refused;
	int error = refusal(model, qp->verbs);

	if (error || qp->count == qp->depth)
		return error ? error : ENOMEM;
	if (qp->stopped && qp->count && has_habit(model, FLUSHES_ONLY_EMPTY_RING))
		return 0;
	if (wr.opcode == IBV_WR_RDMA_WRITE && !wr.num_sge) {
		card.probes++;
		card.probes_of_used_qps += qp->used;
	} else {
		qp->used = true;
	}
	apply_habits(model, qp, &wr);
	wr.next = NULL;
	error = model->driver.post_send(qp->verbs, &wr, &refused);
	if (!error)
		qp->ids[(qp->first + qp->count++) % qp->depth] = wr.wr_id;
	return error;
}

/* A card's post is no system call, and so no thread is cancelled in it. */
static int enter(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&model_mutex);
	return cancel_state;
}

static int leave(int cancel_state, int result)
{
	pthread_mutex_unlock(&model_mutex);
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	const int cancel_state = enter();
	int error = 0;

	while (wr && !(error = post_one(model_of(qp->context), model_qp_of(qp->qp_num), *wr)))
		wr = wr->next;
	*refused = wr;
	return leave(cancel_state, error);
}

static struct ibv_recv_wr receive_taken(const struct model *model, struct ibv_recv_wr wr)
{
	wr.num_sge = segments_taken(has_habit(model, READS_FIRST_SEGMENT), wr.sg_list, wr.num_sge);
	/* SoftiWARP refuses one without a segment. */
	if (!wr.num_sge && model->context->device->transport_type == IBV_TRANSPORT_IWARP)
		wr.num_sge = 1;
	return wr;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	const int cancel_state = enter();
	const struct model *model = model_of(qp->context);
	struct ibv_recv_wr taken = receive_taken(model, *wr);
	const int error = refusal(model, qp);

	return leave(cancel_state, error ? error : model->driver.post_recv(qp, &taken, refused));
}

static struct model_srq *srq_of(struct model *model, const struct ibv_srq *verbs)
{
	list_for_each (node, &model->srqs) {
		if (container_of(node, struct model_srq, node)->verbs == verbs)
			return container_of(node, struct model_srq, node);
	}
	model_crash("an SRQ is used that does not exist");
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	const int cancel_state = enter();
	struct model *model = model_of(srq->context);
	struct ibv_recv_wr taken = receive_taken(model, *wr);
	const int error = model->driver.post_srq_recv(srq, &taken, refused);

	srq_of(model, srq)->posted += !error;
	return leave(cancel_state, error);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct model *model = model_of(pd->context);

	if (model && srq_init_attr->attr.max_sge > (uint32_t)model->personality->srq_segments) {
		errno = EINVAL;
		return NULL;
	}

	struct ibv_srq *verbs = REAL(ibv_create_srq)(pd, srq_init_attr);
	if (!verbs || !model)
		return verbs;

	struct model_srq *srq = calloc(1, sizeof(*srq));
	if (!srq)
		model_crash("out of memory");
	srq->verbs = verbs;
	pthread_mutex_lock(&model_mutex);
	list_append(&model->srqs, &srq->node);
	pthread_mutex_unlock(&model_mutex);
	return verbs;
}

/* As the kernel does, this withdraws the SRQ's events that have not been read. */
int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct model *model = model_of(srq->context);

	if (model) {
		pthread_mutex_lock(&model_mutex);

		struct model_srq *own = srq_of(model, srq);
		list_remove(&own->node);
		free(own);
		for (unsigned int i = 0; i < model->raised_count; i++) {
			if (model->raised[i].event_type == IBV_EVENT_SRQ_ERR &&
			    model->raised[i].element.srq == srq)
				model->raised[i] = (struct ibv_async_event){
					.element.port_num = 1, .event_type = IBV_EVENT_SM_CHANGE
				};
		}
		pthread_mutex_unlock(&model_mutex);
	}
	return REAL(ibv_destroy_srq)(srq);
}

/* False if the entry is not a request's. */
static bool retire(const struct model *model, struct model_qp *qp, struct ibv_wc *wc)
{
	uint32_t before = 0;

	while (before < qp->count && qp->ids[(qp->first + before) % qp->depth] != wc->wr_id)
		before++;
	if (before == qp->count || (!wc->status && (wc->opcode & IBV_WC_RECV)))
		return false;
	if (wc->status && has_habit(model, ERROR_NAMES_OLDEST)) {
		wc->wr_id = qp->ids[qp->first];
		before = 0;
	}
	qp->first = (qp->first + before + 1) % qp->depth;
	qp->count -= before + 1;
	return true;
}

static void account(struct model *model, const struct ibv_cq *cq, struct ibv_wc *wc)
{
	struct model_qp *qp = model_qp_of(wc->qp_num);

	if (!qp || (cq == qp->verbs->send_cq && retire(model, qp, wc)))
		return;
	if (qp->verbs->srq && --srq_of(model, qp->verbs->srq)->posted == 0 &&
	    has_habit(model, EMPTY_SRQ_IS_ERROR))
		model_raise(model, (struct ibv_async_event){ .element.srq = qp->verbs->srq,
							     .event_type = IBV_EVENT_SRQ_ERR });
}

static bool poll_fails(const struct ibv_wc *first)
{
	const struct model_qp *qp = model_qp_of(first->qp_num);

	if (card.fails_only_datagrams && qp && qp->verbs->qp_type != IBV_QPT_UD)
		return false;
	return card.failing_polls > 0 && card.failing_polls-- > 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *entries)
{
	const int cancel_state = enter();
	struct model *model = model_of(cq->context);

	if (cq == model->unmapped)
		model_crash("a completion queue is polled whose ring the driver has unmapped");
	if (slow_to_flush && !card.holding)
		stop(atomic_exchange(&slow_to_flush, NULL));
	card.polls_during_flush +=
		slow_to_flush && !awaits_flush && cq->context == slow_to_flush->context;
	probes_at_last_poll = card.probes;

	const int count = model->driver.poll_cq(cq, room, entries);
	for (int i = 0; i < count; i++)
		account(model, cq, &entries[i]);
	return leave(cancel_state, count > 0 && poll_fails(entries) ? -1 : count);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	if (comp_vector < 0 || comp_vector >= context->num_comp_vectors) {
		errno = EINVAL;
		return NULL;
	}
	card.last_vector = comp_vector;
	return REAL(ibv_create_cq)(context, cqe, cq_context, channel, 0);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	model_may_hold(CALL_DESTROY_CQ);
	return REAL(ibv_destroy_cq)(cq);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	struct model *model = model_of(cq->context);

	if (has_habit(model, NO_RESIZE))
		return EOPNOTSUPP;
	card.resizes++;
	if (!card.refuses_resize)
		return REAL(ibv_resize_cq)(cq, cqe);
	if (has_habit(model, FAILED_RESIZE_UNMAPS))
		model->unmapped = cq;
	return ENOMEM;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	const struct model *model = model_of(pd->context);

	errno = EOPNOTSUPP;
	return has_habit(model, NO_WINDOWS) || !model->driver.alloc_mw
		       ? NULL
		       : model->driver.alloc_mw(pd, type);
}

void queues_install(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
	ops->alloc_mw = alloc_mw;
}
