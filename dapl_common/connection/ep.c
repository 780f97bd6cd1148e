/*
 * Creating, changing and freeing endpoints. The queues are ours, so a change or a reset is the
 * same for every provider: close its side, open it anew, and hand it the receives again.
 */
#include "dapl_common/connection/connection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "dapl_common/connection/journal.h"
#include "dapl_common/object/calls.h"

#define MODIFIABLE                                                                                 \
	(DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE | \
	 DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_ALL)

#define REQUEST_FLAGS                                                                              \
	(DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |                       \
	 DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG)

/* Everything that configures an endpoint, checked and allocated before anything changes. */
struct setup {
	struct pz *pz;
	struct evd *recv_evd, *request_evd;
	struct evd_ref connect_evd;
	struct srq *srq;
	DAT_EP_ATTR attr;
	struct dapl_queue requests, receives;
};

static bool queue_allocate(struct dapl_queue *queue, DAT_COUNT depth, DAT_COUNT segments)
{
	uint32_t slots = 1;

	while (slots < (uint32_t)depth)
		slots *= 2;
	*queue = (struct dapl_queue){
		.depth = (uint32_t)depth,
		.max_segments = (uint32_t)MAX(segments, 1),
		.mask = slots - 1,
	};
	queue->stride = (uint32_t)work_size(queue->max_segments);
	queue->entries = heap_lines((size_t)slots * queue->stride);
	return queue->entries;
}

static bool queue_copy(struct dapl_queue *to, const struct dapl_queue *from)
{
	if (queue_length(from) > to->depth)
		return false;
	for (uint32_t number = from->head; number != from->tail; number++) {
		const struct dapl_work *work = dapl_queue_at(from, number);

		if (work->segment_count > to->max_segments)
			return false;
		memcpy(dapl_queue_at(to, to->tail++), work, work_size(work->segment_count));
	}
	return true;
}

static void setup_discard(struct setup *setup)
{
	evd_ref_drop(&setup->connect_evd);
	free(setup->requests.entries);
	free(setup->receives.entries);
}

static DAT_RETURN setup_resolve(struct ia *ia, const DAT_EP_PARAM *param, struct setup *setup)
{
	setup->pz = object_of(ia, param->pz_handle, DAT_HANDLE_TYPE_PZ);
	setup->recv_evd = evd_for(ia, param->recv_evd_handle, DAT_EVD_DTO_FLAG);
	setup->request_evd = evd_for(ia, param->request_evd_handle, EVD_DATA_FLAGS);
	setup->srq = object_of(ia, param->srq_handle, DAT_HANDLE_TYPE_SRQ);
	if (param->pz_handle && !setup->pz)
		return BAD_HANDLE(_PZ);
	if (param->recv_evd_handle && !setup->recv_evd)
		return BAD_HANDLE(_EVD_RECV);
	if (param->request_evd_handle && !setup->request_evd)
		return BAD_HANDLE(_EVD_REQUEST);
	if (param->srq_handle && !setup->srq)
		return BAD_HANDLE(_SRQ);
	if (!evd_ref_take(&setup->connect_evd, ia, param->connect_evd_handle))
		return BAD_HANDLE(_EVD_CONN);
	return DAT_SUCCESS;
}

static DAT_RETURN setup_prepare(struct ia *ia, const DAT_EP_PARAM *param, struct setup *setup)
{
	*setup = (struct setup){ .attr = param->ep_attr };

	const DAT_EP_ATTR *attr = &setup->attr;
	DAT_RETURN status = setup_resolve(ia, param, setup);
	if (!status)
		status = ep_vet_attributes(ia, &setup->attr, setup->srq);
	if (!status) {
		const DAT_COUNT segments = MAX(attr->max_rdma_read_iov, attr->max_rdma_write_iov);

		if (!queue_allocate(&setup->requests, attr->max_request_dtos,
				    MAX(attr->max_request_iov, segments)) ||
		    !queue_allocate(&setup->receives, setup->srq ? 0 : attr->max_recv_dtos,
				    setup->srq ? 0 : attr->max_recv_iov))
			status = DAPL_NO_MEMORY;
	}
	if (status)
		setup_discard(setup);
	return status;
}

static void count_uses(const struct ep *ep, int change)
{
	const struct dapl_ep *pub = &ep->pub;

	if (pub->pz)
		pz_of(pub->pz)->users += (unsigned int)change;
	if (pub->srq)
		srq_of(pub->srq)->users += (unsigned int)change;
	if (pub->recv_evd)
		evd_count_stream(evd_of(pub->recv_evd), ep->attr.recv_completion_flags, change);
	if (pub->request_evd)
		evd_count_stream(evd_of(pub->request_evd),
				 ep->attr.request_completion_flags &
					 DAT_COMPLETION_UNSIGNALLED_FLAG,
				 change);
}

static void bond_with(struct ep *ep, struct bond *bond, struct object *other)
{
	if (list_empty(&ep->object.bonds))
		group_join(bond, &ep->object, other);
	else
		group_join(bond, other, &ep->object);
}

static void renew_bonds(struct ep *ep, const struct setup *setup)
{
	group_part(&ep->recv_bond);
	group_part(&ep->request_bond);
	group_part(&ep->srq_bond);
	if (setup->srq)
		bond_with(ep, &ep->srq_bond, &setup->srq->object);
	if (setup->recv_evd)
		bond_with(ep, &ep->recv_bond, &setup->recv_evd->object);
	if (setup->request_evd)
		bond_with(ep, &ep->request_bond, &setup->request_evd->object);
}

static void recheck_keys(const struct ep *ep, const struct dapl_queue *queue)
{
	for (uint32_t number = queue->head; number != queue->tail; number++)
		dapl_work_recheck(&ep->pub, dapl_queue_at(queue, number));
}

static void ep_moved(struct object *object, struct lane *from)
{
	struct ep *ep = (struct ep *)object;
	const size_t transport = transport_of(ep->pub.ia)->index;

	ep->pub.lane = &object->lane->views[transport];
	list_for_each (node, &ep->windows)
		lane_forget_keys(from, &container_of(node, struct rmr, ep_node)->pub);
	/* Freeing a region has to reach the lane in which a device may still place data there. */
	recheck_keys(ep, &ep->pub.requests);
	recheck_keys(ep, &ep->pub.receives);
	if (ep->opened)
		ep_ops(ep)->ep_moved(&ep->pub, &from->views[transport]);
}

/* Gives the endpoint this setup, and returns the one it had. The provider's side is closed. */
static struct setup setup_exchange(struct ep *ep, const struct setup *setup)
{
	struct dapl_ep *pub = &ep->pub;
	const DAT_EP_ATTR *attr = &setup->attr;
	const struct setup old = {
		.pz = pub->pz ? pz_of(pub->pz) : NULL,
		.recv_evd = pub->recv_evd ? evd_of(pub->recv_evd) : NULL,
		.request_evd = pub->request_evd ? evd_of(pub->request_evd) : NULL,
		.connect_evd = ep->connect_evd,
		.srq = pub->srq ? srq_of(pub->srq) : NULL,
		.attr = ep->attr,
		.requests = pub->requests,
		.receives = pub->receives,
	};

	count_uses(ep, -1);
	renew_bonds(ep, setup);
	pub->pz = setup->pz ? &setup->pz->pub : NULL;
	pub->recv_evd = setup->recv_evd ? &setup->recv_evd->pub : NULL;
	pub->request_evd = setup->request_evd ? &setup->request_evd->pub : NULL;
	pub->srq = setup->srq ? &setup->srq->pub : NULL;
	pub->requests = setup->requests;
	pub->receives = setup->receives;
	pub->reads_in = (uint32_t)attr->max_rdma_read_in;
	pub->reads_out = (uint32_t)attr->max_rdma_read_out;
	pub->datagram = attr->service_type != DAT_SERVICE_TYPE_RC;
	pub->patient = attr->recv_completion_flags & NUDAPL_COMPLETION_DELIVERY_FLAG;
	ep->connect_evd = setup->connect_evd;
	ep->attr = *attr;
	ep->request_flags =
		REQUEST_FLAGS | (attr->request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG);
	if (ia_has(ep->object.ia, DAPL_FEATURE_DELIVERY))
		ep->request_flags |= NUDAPL_COMPLETION_DELIVERY_FLAG;
	if (ia_has(ep->object.ia, DAPL_FEATURE_MORE))
		ep->request_flags |= NUDAPL_COMPLETION_MORE_FLAG;
	ep->other_request_flags = ~(uint32_t)ep->request_flags;
	ep->recv_flags = attr->recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG;
	ep->solicited_wait = attr->recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	/* Programs that know nothing of watermarks leave the attribute 0. */
	if (pub->srq && attr->srq_soft_hw > 0)
		ep->soft_watermark = (uint32_t)attr->srq_soft_hw;
	count_uses(ep, 1);
	return old;
}

static void withdraw_windows(struct ep *ep)
{
	while (!list_empty(&ep->windows))
		rmr_unbind(container_of(ep->windows.next, struct rmr, ep_node), DAPL_KEY_WITHDRAWN);
}

uint64_t ep_stop_peer(struct ep *ep)
{
	uint64_t pause = 0;
	pid_t peer = 0;

	/* A device cannot destroy a queue pair that a window is bound to. */
	if (ep_ops(ep)->traits.registers_memory)
		withdraw_windows(ep);
	if (ep->opened)
		pause = ep_ops(ep)->ep_busy(&ep->pub, &peer)
				? peer_wait_next(&ep->peer_wait, ep->object.ia, peer,
						 "the end of a connection")
				: ep_ops(ep)->ep_stop(&ep->pub);
	if (!pause)
		ep->peer_wait = (struct peer_wait){ 0 };
	return pause;
}

uint64_t ep_pause_for_peer(struct ep *ep)
{
	const uint64_t pause = ep_stop_peer(ep);

	return pause ? MIN(pause, peer_wait_pause(&ep->peer_wait)) : 0;
}

void ep_close_transport(struct ep *ep)
{
	withdraw_windows(ep);
	if (!ep->opened)
		return;
	ep->changing = true;
	ep_ops(ep)->ep_close(&ep->pub);
	ep->changing = false;
	ep->opened = false;
	ep->starved = false;
	ep->pub.provider = NULL;
	if (ep->pub.srq)
		srq_detach(srq_of(ep->pub.srq), ep);
}

static void assign(struct ep *ep, struct transport *transport)
{
	ep->pub.ia = &transport->pub;
	ep->pub.lane = &ep->object.lane->views[transport->index];
}

DAT_RETURN ep_open_transport(struct ep *ep, struct transport *transport)
{
	const struct dapl_queue *receives = &ep->pub.receives;

	if (ep->pub.ia != &transport->pub)
		ep_close_transport(ep);
	if (ep->opened || !ep->pub.pz)
		return DAT_SUCCESS;
	assign(ep, transport);
	ep->changing = true;

	DAT_RETURN status = transport->ops.ep_open(&ep->pub);
	ep->changing = false;
	ep->opened = !status;
	for (uint32_t number = receives->head;
	     ep->hands_over_receives && number != receives->tail && !status; number++)
		status = transport->ops.post_recv(&ep->pub, dapl_queue_at(receives, number));
	if (status)
		ep_close_transport(ep);
	return status;
}

static DAT_RETURN open_if_early(struct ep *ep)
{
	struct transport *transport = transport_of(ep->pub.ia);

	return transport->ops.traits.opens_early ? ep_open_transport(ep, transport) : DAT_SUCCESS;
}

void ep_destroy(struct ep *ep)
{
	struct runtime *runtime = &ep->object.ia->runtime;
	const struct setup nothing = { 0 };

	/* Whatever the provider still reports about the connection no longer applies. */
	lane_hold(ep->object.lane);
	journal_freed(ep);
	ep->phase = PHASE_ENDING;
	ep->phase_since = dapl_now();
	ep->freed = true;
	ep_review_fast_posts(ep);
	datagram_close(ep);
	for (uint64_t pause; (pause = ep_pause_for_peer(ep));) {
		if (!object_pause(&ep->object, pause))
			return;
	}
	task_cancel(runtime, &ep->established);
	task_cancel(runtime, &ep->ending);
	choice_free(ep);
	dapl_timer_stop(ep->pub.ia, &ep->timer);
	age_forget(ep);
	ep_close_transport(ep);

	struct setup old = setup_exchange(ep, &nothing);
	setup_discard(&old);
	free(ep->private_data);
	object_free(&ep->object);
}

static DAT_RETURN ep_new(struct ia *ia, const DAT_EP_PARAM *param, struct ep **out)
{
	struct setup setup;
	DAT_RETURN status = setup_prepare(ia, param, &setup);

	if (status)
		return status;

	struct ep *ep = object_new(ia, DAT_HANDLE_TYPE_EP, sizeof(*ep));
	if (!ep) {
		setup_discard(&setup);
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP);
	}
	group_start(&ep->object, group_default_lane(ia), ep_moved);
	lane_hold(ep->object.lane);
	assign(ep, ia->runtime.transports);
	connection_init(ep);
	age_init(ep);
	ep->hands_over_receives = ia_traits(ia)->takes_receives;
	ep->soft_watermark = NO_WATERMARK;
	ep->hard_watermark = NO_WATERMARK;
	list_init(&ep->starved_node);
	list_init(&ep->windows);
	list_init(&ep->resolutions);
	setup_exchange(ep, &setup);
	status = open_if_early(ep);
	if (status) {
		ep_destroy(ep);
		return status;
	}
	ia->counters[DCNT_IA_EP_CREATE]++;
	*out = ep;
	return DAT_SUCCESS;
}

DAT_RETURN ep_new_unconfigured(struct ia *ia, struct ep **out)
{
	const DAT_EP_PARAM param = { .ep_attr = ep_default_attributes(ia) };

	return ep_new(ia, &param, out);
}

static DAT_RETURN create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
			 const DAT_EP_ATTR *attr, DAT_EP_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);
	struct ep *ep;

	if (!ia)
		return BAD_HANDLE(_IA);
	if (!handle)
		return leave(ia, BAD_ARGUMENT(7));

	const DAT_EP_PARAM param = {
		.pz_handle = pz,
		.recv_evd_handle = recv_evd,
		.request_evd_handle = request_evd,
		.connect_evd_handle = connect_evd,
		.srq_handle = srq,
		.ep_attr = attr ? *attr : ep_default_attributes(ia),
	};
	const DAT_RETURN status = ep_new(ia, &param, &ep);
	if (!status)
		*handle = ep;
	return leave(ia, status);
}

DAT_RETURN ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
		     DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
		     const DAT_EP_ATTR *attr, DAT_EP_HANDLE *handle)
{
	return create(ia, pz, recv_evd, request_evd, connect_evd, NULL, attr, handle);
}

DAT_RETURN ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			      DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			      DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *handle)
{
	return srq ? create(ia, pz, recv_evd, request_evd, connect_evd, srq, attr, handle)
		   : BAD_HANDLE(_SRQ);
}

static DAT_EP_ATTR current_attributes(const struct ep *ep)
{
	DAT_EP_ATTR attr = ep->attr;

	if (ep->pub.established) {
		attr.ep_transport_specific_count = 1;
		attr.ep_transport_specific = &transport_of(ep->pub.ia)->attribute;
		attr.ep_provider_specific_count = 1;
		attr.ep_provider_specific = attr.ep_transport_specific;
	}
	return attr;
}

static DAT_EP_PARAM describe(struct ia *ia, struct ep *ep)
{
	const struct dapl_ep *pub = &ep->pub;

	return (DAT_EP_PARAM){
		.ia_handle = ia_consumer_handle(ia),
		.ep_state = state_as_dat(ep->phase, pub->pz),
		.comm = { .domain = ia->info.address.any.sa_family,
			  .type = pub->datagram ? SOCK_DGRAM : SOCK_STREAM },
		.local_ia_address_ptr = &ia->info.address.any,
		.local_port_qual = pub->local_port,
		.remote_ia_address_ptr = &ep->remote_address.any,
		.remote_port_qual = ep->remote_port,
		.pz_handle = pub->pz ? pz_of(pub->pz) : NULL,
		.recv_evd_handle = pub->recv_evd ? evd_of(pub->recv_evd) : NULL,
		.request_evd_handle = pub->request_evd ? evd_of(pub->request_evd) : NULL,
		.connect_evd_handle = ep->connect_evd.evd,
		.srq_handle = pub->srq ? srq_of(pub->srq) : NULL,
		.ep_attr = current_attributes(ep),
	};
}

DEFINE_QUERY(ep, EP, describe)

static DAT_RETURN reconfigure(struct ia *ia, struct ep *ep, const DAT_EP_PARAM *param)
{
	struct setup setup;
	DAT_RETURN status = setup_prepare(ia, param, &setup);

	if (status)
		return status;
	if (!queue_copy(&setup.receives, &ep->pub.receives)) {
		setup_discard(&setup);
		return state_error(ep->phase);
	}
	ep_close_transport(ep);
	setup = setup_exchange(ep, &setup);
	/* The queued receives may belong to another zone now. */
	lane_renew_key_epoch(ep->object.lane);
	status = open_if_early(ep);
	if (status)
		setup = setup_exchange(ep, &setup);
	setup_discard(&setup);
	return status;
}

DAT_RETURN ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *changes)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (mask & ~MODIFIABLE)
		return leave(ia, BAD_ARGUMENT(2));
	if (!changes)
		return leave(ia, BAD_ARGUMENT(3));

	const bool quiescent = ep->phase == PHASE_IDLE || ep->phase == PHASE_TENTATIVE;
	const bool reserved = ep->phase == PHASE_RESERVED || ep->phase == PHASE_OFFERED;
	const bool moving = (mask & DAT_EP_FIELD_PZ_HANDLE) && ep->pub.pz;
	if (!quiescent && (!reserved || moving))
		return leave(ia, state_error(ep->phase));

	DAT_EP_PARAM param = describe(ia, ep);
	if (mask & DAT_EP_FIELD_PZ_HANDLE)
		param.pz_handle = changes->pz_handle;
	if (mask & DAT_EP_FIELD_RECV_EVD_HANDLE)
		param.recv_evd_handle = changes->recv_evd_handle;
	if (mask & DAT_EP_FIELD_REQUEST_EVD_HANDLE)
		param.request_evd_handle = changes->request_evd_handle;
	if (mask & DAT_EP_FIELD_CONNECT_EVD_HANDLE)
		param.connect_evd_handle = changes->connect_evd_handle;
	ep_merge_attributes(&param.ep_attr, mask, &changes->ep_attr);
	return leave(ia, reconfigure(ia, ep, &param));
}

DAT_RETURN ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			 DAT_BOOLEAN *request_idle)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (request_idle && queue_length(&ep->pub.requests)) {
		if (ep->phase == PHASE_CONNECTED)
			ep_ops(ep)->drain(&ep->pub);
		ep_poll(ep, ep->pub.request_evd);
	}
	if (recv_idle && queue_length(&ep->pub.receives))
		ep_poll(ep, ep->pub.recv_evd);
	tasks_run(&ia->runtime);
	if (state)
		*state = state_as_dat(ep->phase, ep->pub.pz);
	if (recv_idle)
		*recv_idle = queue_length(&ep->pub.receives) || ep->taken ? DAT_FALSE : DAT_TRUE;
	if (request_idle)
		*request_idle = queue_length(&ep->pub.requests) ? DAT_FALSE : DAT_TRUE;
	return leave(ia, DAT_SUCCESS);
}

static uint32_t receives_held(const struct ep *ep)
{
	return ep->taken ? 1 : queue_length(&ep->pub.receives);
}

DAT_RETURN ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *allocated, DAT_COUNT *span)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	ep_poll(ep, ep->pub.recv_evd);
	/* Messages arrive in order, so the buffers span just their own number. */
	if (allocated)
		*allocated = (DAT_COUNT)receives_held(ep);
	if (span)
		*span = (DAT_COUNT)receives_held(ep);
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (soft < DAT_WATERMARK_INFINITE)
		return leave(ia, BAD_ARGUMENT(2));
	if (hard < DAT_WATERMARK_INFINITE)
		return leave(ia, BAD_ARGUMENT(3));
	ep->attr.srq_soft_hw = soft;
	ep->soft_watermark = (uint32_t)soft;
	ep->hard_watermark = (uint32_t)hard;
	ep_review_fast_posts(ep);
	ep_check_watermarks(ep, receives_held(ep));
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN ep_reset(DAT_EP_HANDLE handle)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (!connection_hurry(ep))
		return leave(ia, BAD_HANDLE(_EP));
	if (!state_step(ep->phase, INPUT_RESET).next)
		return leave(ia, state_error(ep->phase));

	const DAT_RETURN status = open_if_early(ep);
	if (!status) {
		datagram_close(ep);
		connection_input(ep, INPUT_RESET);
	}
	return leave(ia, status);
}

static DAT_RETURN check_unpromised(const struct ep *ep)
{
	return ep->phase == PHASE_RESERVED || ep->phase == PHASE_OFFERED ||
			       ep->phase == PHASE_TENTATIVE
		       ? state_error(ep->phase)
		       : DAT_SUCCESS;
}

DEFINE_FREE(ep, EP, EP, check_unpromised(handle), ep_destroy)
