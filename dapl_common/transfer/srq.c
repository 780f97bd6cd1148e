/* Shared receive queues. Entries never move, because a device holds their addresses. */
#include <stdlib.h>

#include <dapl/kit/heap.h>

#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/os.h"
#include "dapl_common/transfer/post.h"

static struct dapl_work *work_of(struct list *entry)
{
	return (struct dapl_work *)(entry + 1);
}

static struct list *entry_of(struct dapl_work *work)
{
	return (struct list *)work - 1;
}

static uint32_t outstanding(const struct srq *srq)
{
	return srq->posted_count + srq->taken_count;
}

static bool allocate_entries(struct srq *srq, uint32_t depth)
{
	const size_t stride = sizeof(struct list) + work_size(srq->pub.max_segments);

	if (depth <= srq->allocated)
		return true;

	struct list *block = heap_lines(sizeof(*block) + (depth - srq->allocated) * stride);
	if (!block)
		return false;
	list_append(&srq->blocks, block);
	for (char *entry = (char *)(block + 1); srq->allocated < depth; entry += stride) {
		list_append(&srq->spare, (struct list *)(void *)entry);
		srq->allocated++;
	}
	return true;
}

void dapl_srq_low(struct dapl_srq *pub)
{
	struct srq *srq = srq_of(pub);

	lane_hold(srq->object.lane);
	if (!srq->watermark_armed)
		return;
	srq->watermark_armed = false;
	evd_post_async(srq->object.ia, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, srq,
		       DAT_SRQ_LOW_WATERMARK_EVENT);
}

static void check_low_watermark(struct srq *srq)
{
	if (srq->posted_count < srq->low_watermark)
		dapl_srq_low(&srq->pub);
}

static void assign(struct srq *srq, struct ep *ep, struct dapl_work *work)
{
	list_remove(entry_of(work));
	srq->posted_count--;
	srq->taken_count++;
	ep->taken = work;
	check_low_watermark(srq);
	ep_check_watermarks(ep, 1);
}

struct dapl_work *srq_take(struct srq *srq, struct ep *ep)
{
	if (!ep->taken && srq->posted_count)
		assign(srq, ep, work_of(srq->posted.next));
	if (!ep->taken && !list_linked(&ep->starved_node)) {
		list_append(&srq->starved, &ep->starved_node);
		ep->starved_since = coarse_now();
	}
	return ep->taken;
}

void srq_retire(struct srq *srq, struct ep *ep, struct dapl_work *work)
{
	/* A device takes receives without telling. */
	if (!ep->taken)
		assign(srq, ep, work);
	ep->taken = NULL;
	srq->taken_count--;
	list_append(srq->spare.next, entry_of(work));
}

static void feed_starved(struct srq *srq)
{
	if (!list_empty(&srq->starved))
		srq->pub.fed_at = dapl_now();
	while (srq->posted_count && !list_empty(&srq->starved)) {
		struct ep *ep = container_of(list_pop(&srq->starved), struct ep, starved_node);

		if (ep->phase == PHASE_ENDING)
			continue;
		/* Taking it now keeps a busier endpoint from getting there first, every time. */
		srq_take(srq, ep);
		ep_ops(ep)->recv_ready(&ep->pub);
	}
}

void srq_detach(struct srq *srq, struct ep *ep)
{
	list_remove(&ep->starved_node);
	if (!ep->taken)
		return;
	list_append(srq->posted.next, entry_of(ep->taken));
	srq->posted_count++;
	srq->taken_count--;
	ep->taken = NULL;
	feed_starved(srq);
}

/* A device can watch a level only once the queue has reached it. */
static COLD void watch_level(struct ia *ia, struct srq *srq)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (srq->watermark_armed)
		DEVICE_OPS(ia)->srq_watch(&srq->pub, srq->low_watermark);
	pthread_setcancelstate(cancel_state, NULL);
}

static DAT_RETURN post_locked(struct ia *ia, struct srq *srq, DAT_COUNT count,
			      const DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie)
{
	if (outstanding(srq) >= srq->pub.depth)
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ);

	struct dapl_work *work = work_of(srq->spare.next);
	DAT_RETURN status = work_gather(srq->object.lane, srq->pub.pz, work, srq->pub.max_segments,
					count, local, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	work->cookie = cookie.as_64;
	work->op = DAPL_OP_RECEIVE;
	work->flags = 0;
	if (!status)
		status = DEVICE_OPS(ia)->srq_post(&srq->pub, work);
	if (status)
		return status;
	probe_post(srq, work);
	list_append(&srq->posted, list_pop(&srq->spare));
	if (unlikely(++srq->posted_count == srq->low_watermark))
		watch_level(ia, srq);
	feed_starved(srq);
	return DAT_SUCCESS;
}

DAT_RETURN srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			 DAT_DTO_COOKIE cookie)
{
	struct srq *srq = handle;

	if (unlikely(!enter_lane(handle, DAT_HANDLE_TYPE_SRQ)))
		return BAD_HANDLE(_SRQ);
	return lock_release(post_locked(srq->object.ia, srq, count, local, cookie));
}

/* Freeing a region has to reach the lane in which a device may still place data there. */
static void srq_moved(struct object *object, struct lane *from)
{
	const struct srq *srq = (struct srq *)object;

	(void)from;
	list_for_each (entry, &srq->posted)
		work_recheck(object->lane, NULL, srq->pub.pz, work_of(entry));
}

static void free_memory(struct srq *srq)
{
	list_for_each (block, &srq->blocks)
		free(block);
	object_free(&srq->object);
}

static DAT_RETURN create(struct ia *ia, struct pz *pz, const DAT_SRQ_ATTR *attr,
			 DAT_SRQ_HANDLE *handle)
{
	struct srq *srq = object_new(ia, DAT_HANDLE_TYPE_SRQ, sizeof(*srq));

	if (!srq)
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_SRQ);
	srq->pub.pz = &pz->pub;
	srq->pub.depth = (uint32_t)attr->max_recv_dtos;
	srq->pub.max_segments = attr->max_recv_iov ? (uint32_t)attr->max_recv_iov : 1;
	/* A new SRQ is empty, so a watermark given now waits for the first receive to be taken. */
	srq->low_watermark = (uint32_t)attr->low_watermark;
	srq->watermark_armed = true;
	list_init(&srq->posted);
	list_init(&srq->spare);
	list_init(&srq->blocks);
	list_init(&srq->starved);

	DAT_RETURN status = allocate_entries(srq, srq->pub.depth) ? DAT_SUCCESS : DAPL_NO_MEMORY;
	if (!status)
		status = DEVICE_CALL(ia, srq_open, &srq->pub);
	if (status) {
		free_memory(srq);
		return status;
	}
	group_start(&srq->object, group_default_lane(ia), srq_moved);
	pz->users++;
	ia->counters[DCNT_IA_SRQ_CREATE]++;
	*handle = srq;
	return DAT_SUCCESS;
}

DAT_RETURN srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attr,
		      DAT_SRQ_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);

	const DAT_IA_ATTR *limits = &ia->info.attr;
	struct pz *pz = object_of(ia, pz_handle, DAT_HANDLE_TYPE_PZ);
	if (!pz)
		return leave(ia, BAD_HANDLE(_PZ));
	if (!ia_has(ia, DAPL_FEATURE_SRQ))
		return leave(ia, DAPL_NOT_SUPPORTED);
	if (!attr || attr->max_recv_dtos < 1 || attr->max_recv_dtos > limits->max_recv_per_srq ||
	    attr->max_recv_iov < 0 || attr->max_recv_iov > limits->max_iov_segments_per_dto ||
	    attr->low_watermark < 0 || attr->low_watermark > attr->max_recv_dtos)
		return leave(ia, BAD_ARGUMENT(3));
	return leave(ia, handle ? create(ia, pz, attr, handle) : BAD_ARGUMENT(4));
}

void srq_destroy(struct srq *srq)
{
	struct ia *ia = srq->object.ia;

	lane_hold(srq->object.lane);
	DEVICE_CALL(ia, srq_close, &srq->pub);
	pz_of(srq->pub.pz)->users--;
	free_memory(srq);
}

DEFINE_FREE(srq, SRQ, SRQ, ((struct srq *)handle)->users ? BAD_STATE(SRQ_IN_USE) : DAT_SUCCESS,
	    srq_destroy)

static bool is_receive_of(const struct srq *srq, const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;
	const int number = event->event_number;
	const int operation = data->operation;

	if (number != DAT_DTO_COMPLETION_EVENT && number != DAT_IB_DTO_EVENT)
		return false;
	if (operation != DAT_DTO_RECEIVE && operation != DAT_DTO_RECEIVE_WITH_INVALIDATE &&
	    operation != DAT_IB_DTO_RECV_IMMED && operation != DAT_IB_DTO_RECV_UD)
		return false;

	const struct ep *ep = object_of(srq->object.ia, data->ep_handle, DAT_HANDLE_TYPE_EP);
	return ep && ep->pub.srq == &srq->pub;
}

/* DAT counts a receive as outstanding until it is reaped. Only this query pays for knowing that. */
static uint32_t count_unreaped(struct ia *ia, const struct srq *srq)
{
	uint32_t count = 0;

	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_EVD]) {
		struct evd *evd = container_of(node, struct evd, object.node);

		if (evd->object.lane != srq->object.lane || !evd->streams)
			continue;
		lane_poll(evd->object.lane, &evd->pub);
		for (uint32_t i = 0; i < evd->count; i++)
			count += is_receive_of(srq, evd_event_at(evd, i));
	}
	return count;
}

static DAT_SRQ_PARAM describe(struct ia *ia, const struct srq *srq)
{
	const uint32_t unreaped = count_unreaped(ia, srq);

	return (DAT_SRQ_PARAM){
		.ia_handle = ia_consumer_handle(ia),
		.srq_state = ia->failed ? DAT_SRQ_STATE_ERROR : DAT_SRQ_STATE_OPERATIONAL,
		.pz_handle = pz_of(srq->pub.pz),
		.max_recv_dtos = (DAT_COUNT)srq->pub.depth,
		.max_recv_iov = (DAT_COUNT)srq->pub.max_segments,
		.low_watermark = (DAT_COUNT)srq->low_watermark,
		.available_dto_count = (DAT_COUNT)srq->posted_count,
		.outstanding_dto_count = (DAT_COUNT)(outstanding(srq) + unreaped),
	};
}

DEFINE_QUERY(srq, SRQ, describe)

DAT_RETURN srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT size)
{
	struct srq *srq = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_SRQ);
	const uint32_t depth = (uint32_t)size;

	if (!ia)
		return BAD_HANDLE(_SRQ);
	if (size < 1 || size > ia->info.attr.max_recv_per_srq)
		return leave(ia, BAD_ARGUMENT(2));
	if (depth < outstanding(srq) || depth < srq->low_watermark)
		return leave(ia, BAD_STATE(SRQ_IN_USE));
	if (depth > srq->allocated && !ia_has(ia, DAPL_FEATURE_SRQ_GROWS))
		return leave(ia, DAPL_NOT_SUPPORTED);

	DAT_RETURN status = DAT_SUCCESS;
	if (depth > srq->allocated)
		status = DEVICE_CALL(ia, srq_resize, &srq->pub, depth);
	if (!status && !allocate_entries(srq, depth))
		status = DAPL_NO_MEMORY;
	if (!status)
		srq->pub.depth = depth;
	return leave(ia, status);
}

DAT_RETURN srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT level)
{
	struct srq *srq = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_SRQ);

	if (!ia)
		return BAD_HANDLE(_SRQ);
	if (level < 0 || (uint32_t)level > srq->pub.depth)
		return leave(ia, BAD_ARGUMENT(2));
	srq->low_watermark = (uint32_t)level;
	srq->watermark_armed = level > 0;
	check_low_watermark(srq);
	watch_level(ia, srq);
	return leave(ia, DAT_SUCCESS);
}
