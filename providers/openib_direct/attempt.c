/* Endpoints, and how an attempt's outcome reaches a connected or a datagram one. */
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "providers/openib_direct/direct.h"

/* It outlives an attempt that is dropped while the call is under way. */
struct linking {
	struct job job;
	struct attempt *attempt;
	void (*linked)(struct attempt *attempt, enum dapl_report outcome);
	struct ibv_qp_attr attr;
	uint8_t reads_in, reads_out;
	/* Each event gets one of its own, since consumers free duplicates and keep the first. */
	struct address_handle *handle;
};

DAT_RETURN direct_ep_open(struct dapl_ep *ep)
{
	const DAT_RETURN status = qp_open(ep, sizeof(struct direct_ep));

	if (!status)
		list_init(&direct_ep_of(ep)->connected_node);
	return status;
}

/* A handle has to outlive the sends that use it. The last few go with the QP. */
static void free_retired_handles(struct qp *qp)
{
	cq_drain(qp->send_cq);
	list_for_each (node, &qp->retired_handles) {
		struct address_handle *handle = container_of(node, struct address_handle, node);

		if ((int32_t)(qp->ep->requests.head - handle->retired_at) < 0)
			return;
		dapl_lanes_pause(qp->device->ia);
		handle_free(handle);
		dapl_lanes_resume(qp->device->ia);
	}
}

bool direct_address_free(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address)
{
	struct qp *qp = ep->provider;

	if (qp->stage >= QP_DESTROYING)
		return false;
	/* It is mostly the newest. */
	for (struct list *node = qp->handles.prev; node != &qp->handles; node = node->prev) {
		struct address_handle *handle = container_of(node, struct address_handle, node);

		if (handle->verbs == address->ah) {
			handle->retired_at = qp->posted;
			list_remove(node);
			list_append(&qp->retired_handles, node);
			free_retired_handles(qp);
			return true;
		}
	}
	return false;
}

void attempt_attach(struct attempt *attempt, struct dapl_ep *ep)
{
	*attempt = (struct attempt){ .ep = ep, .resolution = ep->resolving };
	if (ep->resolving)
		ep->resolving->provider = attempt;
	else
		direct_ep_of(ep)->attempt = attempt;
}

static int connect_qp(struct job *job)
{
	const struct linking *linking = container_of(job, struct linking, job);
	struct ibv_qp_attr attr = linking->attr;
	/* The partition may have moved in its table since the QP was made. */
	const int moved = attr.pkey_index == job->qp->pkey_index ? 0 : IBV_QP_PKEY_INDEX;

	attr.qp_state = IBV_QPS_RTR;

	const int error =
		qp_advance(job->qp, attr,
			   moved | IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
			   linking->reads_in);
	if (error)
		return error;
	attr.qp_state = IBV_QPS_RTS;
	return qp_advance(job->qp, attr,
			  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
			  linking->reads_out);
}

static int make_handle(struct job *job)
{
	struct linking *linking = container_of(job, struct linking, job);

	/* Drivers that resolve the neighbour themselves may fail without saying why. */
	errno = ETIMEDOUT;
	linking->handle->verbs = ibv_create_ah(job->qp->zone->verbs, &linking->attr.ah_attr);
	if (linking->handle->verbs)
		return 0;
	return errno ? errno : ETIMEDOUT;
}

static void finish_linking(struct job *job, int error)
{
	struct linking *linking = container_of(job, struct linking, job);
	const struct linking was = *linking;

	free(linking);
	if (was.handle && (error || !was.attempt))
		handle_free(was.handle);
	if (!was.attempt)
		return;
	was.attempt->linking = NULL;
	if (!error)
		was.attempt->handle = was.handle;
	errno = error;
	if (error)
		device_error(was.job.qp->device,
			     was.handle ? "create an address handle" : "connect a queue pair");
	/* The peer's first message must not complete ahead of the event. */
	dapl_lane_hold(was.attempt->ep->lane);
	if (error)
		was.linked(was.attempt, error == ETIMEDOUT ? DAPL_UNREACHABLE : DAPL_FAILED);
	else
		was.linked(was.attempt, DAPL_ESTABLISHED);
}

bool attempt_link(struct attempt *attempt, const struct cm_side *self, const struct cm_side *peer,
		  void (*linked)(struct attempt *attempt, enum dapl_report outcome))
{
	const bool datagram = attempt->ep->datagram;
	struct qp *qp = attempt->ep->provider;
	struct linking plan = {
		.job = { .run = datagram ? make_handle : connect_qp, .done = finish_linking },
		.attempt = attempt,
		.linked = linked,
		.reads_in = qp_reads_in(qp),
		.reads_out = MIN(qp_reads_out(qp), MAX(peer->reads_in, 1)),
	};

	if (peer->address.qp_type != (datagram ? IBV_QPT_UD : IBV_QPT_RC) ||
	    !path_attributes(port_of(attempt->ep->ia), self, peer, &plan.attr) ||
	    (datagram && !(plan.handle = heap_zeroed(sizeof(*plan.handle)))))
		return false;
	attempt->linking = heap_zeroed(sizeof(plan));
	if (!attempt->linking) {
		free(plan.handle);
		return false;
	}
	if (plan.handle)
		list_init(&plan.handle->node);
	*attempt->linking = plan;
	qp->started = true;
	job_start(&attempt->linking->job, qp,
		  neighbour_of(qp->device, plan.attr.ah_attr.grh.dgid.raw, CM_GID_SIZE));
	return true;
}

void attempt_drop(struct attempt *attempt)
{
	struct linking *linking = attempt->linking;

	if (attempt->handle)
		handle_free(attempt->handle);
	attempt->handle = NULL;
	attempt->linking = NULL;
	if (!linking)
		return;
	linking->attempt = NULL;
	job_abandon(&linking->job);
}

void attempt_established(struct attempt *attempt, const struct cm_side *peer,
			 const union dapl_address *address, const struct dapl_private_data *data)
{
	struct dapl_ep *ep = attempt->ep;

	if (attempt->resolution) {
		const DAT_IB_ADDR_HANDLE handle = { attempt->handle->verbs, peer->address.qpn,
						    address->in6 };

		list_append(&((struct qp *)ep->provider)->handles, &attempt->handle->node);
		attempt->handle = NULL;
		dapl_resolution_report(attempt->resolution, DAPL_ESTABLISHED, &handle, data);
		return;
	}
	parting_connected(ep->provider, true);
	keepalive_start(ep);
	dapl_connection_report(ep, DAPL_ESTABLISHED, data);
}

void attempt_ended(struct attempt *attempt, enum dapl_report report,
		   const struct dapl_private_data *data)
{
	attempt_drop(attempt);
	if (attempt->resolution) {
		dapl_resolution_report(attempt->resolution, report, NULL, data);
		return;
	}
	parting_connected(attempt->ep->provider, false);
	dapl_connection_report(attempt->ep, report, data);
}
