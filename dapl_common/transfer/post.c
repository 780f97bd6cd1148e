/* Posting to an endpoint. */
#include "dapl_common/transfer/post.h"

#include "dapl_common/object/calls.h"

#define LENGTH_ERROR DAPL_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)
#define QUEUE_FULL DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_CREDITS)

/* A suppressed request gives its poster no event to wait for, so the post waits instead. */
#define SUPPRESSED_WAIT DAPL_MILLISECONDS(250)
#define SUPPRESSED_SPIN DAPL_MICROSECONDS(50)

COLD DAT_RETURN segment_error(const struct dapl_region *region, const struct dapl_pz *pz,
			      uint32_t rights)
{
	if (region && region->pz != pz)
		return DAPL_ERROR(DAT_PROTECTION_VIOLATION,
				  rights ? DAT_PROTECTION_WRITE : DAT_PROTECTION_READ);
	if (!region || (region->rights & rights) != rights)
		return DAPL_ERROR(DAT_PRIVILEGES_VIOLATION,
				  rights ? DAT_PRIVILEGES_WRITE : DAT_PRIVILEGES_READ);
	return BAD_ARGUMENT(3);
}

DAT_RETURN request_check_flags(const struct ep *ep, DAT_COMPLETION_FLAGS flags)
{
	if (flags & ~(POST_FLAGS | NUDAPL_COMPLETION_DELIVERY_FLAG))
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	return !ep->pub.datagram && ia_has(ep->object.ia, DELIVERY_FEATURES) ? DAT_SUCCESS
									     : DAPL_NOT_SUPPORTED;
}

static bool is_full(const struct dapl_queue *queue)
{
	return queue_length(queue) >= queue->depth;
}

static bool held_up_by_suppressed(const struct ep *ep)
{
	const struct dapl_queue *queue = &ep->pub.requests;

	return ep->phase == PHASE_CONNECTED && queue->depth && is_full(queue) &&
	       (dapl_queue_at(queue, queue->head)->flags & DAT_COMPLETION_SUPPRESS_FLAG);
}

static void poll_requests(struct ep *ep)
{
	ep_poll(ep, ep->pub.request_evd);
	progress_count_call(ep->object.lane, false, false);
}

static bool wait_for_suppressed(struct ep *ep)
{
	const uint64_t start = dapl_now();

	for (uint64_t waited = 0; waited < SUPPRESSED_WAIT && held_up_by_suppressed(ep);
	     waited = dapl_now() - start) {
		if (!object_pause(&ep->object, waited > SUPPRESSED_SPIN ? SUPPRESSED_SPIN : 0))
			return false;
		poll_requests(ep);
	}
	return true;
}

/* An end takes a moment, unless it waits for a stopped peer. Then posts queue up for its flush. */
static bool let_end_finish(struct ep *ep)
{
	return ep->phase != PHASE_ENDING || object_pause(&ep->object, 0);
}

DAT_RETURN request_make_way(struct ep *ep)
{
	if (ep->phase == PHASE_CONNECTED)
		poll_requests(ep);
	if (held_up_by_suppressed(ep) && !wait_for_suppressed(ep))
		return BAD_HANDLE(_EP);
	ep->tell(ep, NEWS_LATE_POST);
	if (!let_end_finish(ep))
		return BAD_HANDLE(_EP);
	if (ep->phase != PHASE_CONNECTED && ep->phase < PHASE_ENDING)
		return state_error(ep->phase);
	return is_full(&ep->pub.requests) ? QUEUE_FULL : DAT_SUCCESS;
}

/* What differs between the calls that post a request. All of it is constant where it is inlined. */
struct request {
	enum dapl_op op;
	uint32_t feature;
	DAT_EP_COUNTERS counter; /* the next one counts bytes, except for atomics */
	DAT_COUNT count;
	const DAT_LMR_TRIPLET *local;
	const DAT_RMR_TRIPLET *remote;
	const DAT_RMR_TRIPLET *sink; /* of a read, instead of `local` */
	DAT_DTO_COOKIE cookie;
	DAT_COMPLETION_FLAGS flags;
	uint32_t value; /* immediate data, or the key to invalidate */
	uint64_t compare, operand;
	const DAT_IB_ADDR_HANDLE *destination;
};

static inline bool is_atomic(enum dapl_op op)
{
	return op == DAPL_OP_FETCH_ADD || op == DAPL_OP_COMPARE_SWAP;
}

/* Drops what lies beyond `length` bytes, which is no more than the work has. */
static void shorten(struct dapl_work *work, uint32_t length)
{
	uint16_t count = 0;

	work->length = length;
	for (; length; length -= work->segments[count++].length) {
		if (work->segments[count].length > length)
			work->segments[count].length = length;
	}
	work->segment_count = count;
}

static DAT_RETURN gather_sink(const struct ep *ep, struct dapl_work *work,
			      const DAT_RMR_TRIPLET *sink)
{
	const uint32_t rights = DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	const struct dapl_region *region =
		key_find_remote(ep->object.lane, &ep->pub, sink->rmr_context);
	const void *address = dapl_remote_access(&ep->pub, sink->rmr_context, sink->virtual_address,
						 sink->segment_length, rights);

	if (!address)
		return segment_error(region, ep->pub.pz, rights);
	work->segments[0] = (struct dapl_segment){ (uintptr_t)address, sink->segment_length,
						   region->local_key };
	work->segment_count = sink->segment_length > 0;
	work->length = sink->segment_length;
	work->key_epoch = lane_key_epoch(ep->object.lane);
	return DAT_SUCCESS;
}

static ALWAYS_INLINE DAT_RETURN aim(const struct ia *ia, struct dapl_work *work,
				    const struct request *request)
{
	const DAT_RMR_TRIPLET *remote = request->remote;

	if (unlikely(!remote))
		return BAD_ARGUMENT(5);
	work->remote_address = remote->virtual_address;
	work->remote_key = remote->rmr_context;
	if (request->op == DAPL_OP_READ || is_atomic(request->op)) {
		const uint32_t length = is_atomic(request->op) ? 8 : remote->segment_length;

		if (unlikely(work->length < length))
			return LENGTH_ERROR;
		if (work->length > length)
			shorten(work, length);
		if (unlikely(work->segment_count > ia->info.attr.max_iov_segments_per_rdma_read))
			return BAD_ARGUMENT(2);
	} else if (unlikely(!write_fits(work->length, remote))) {
		return LENGTH_ERROR;
	}
	if (is_atomic(request->op)) {
		if (remote->virtual_address % 8)
			return BAD_ARGUMENT(5);
		work->compare = request->compare;
		work->operand = request->operand;
	} else if (request->op == DAPL_OP_WRITE_IMMEDIATE) {
		work->immediate = request->value;
	}
	return DAT_SUCCESS;
}

static ALWAYS_INLINE DAT_RETURN post_locked(struct ep *ep, const struct request *request)
{
	const struct ia *ia = load_relaxed(&ep->object.ia);
	const enum dapl_op op = request->op;
	const bool sending =
		op == DAPL_OP_SEND || op == DAPL_OP_SEND_INVALIDATE || op == DAPL_OP_SEND_DATAGRAM;
	uint32_t rights = op == DAPL_OP_READ || is_atomic(op) ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG : 0;
	struct dapl_work *work;

	if (op == DAPL_OP_READ && ia_has(ia, DAPL_READS_NEED_REMOTE_WRITE))
		rights |= DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	if (request->feature && !ia_has(ia, request->feature))
		return DAPL_NOT_SUPPORTED;

	DAT_RETURN status = request_begin(ep, op, request->cookie, request->flags, &work);
	if (unlikely(status))
		return status;
	if (request->sink)
		status = gather_sink(ep, work, request->sink);
	else
		status = work_gather(ep->object.lane, ep->pub.pz, work,
				     ep->pub.requests.max_segments, request->count, request->local,
				     rights);
	if (!sending && likely(!status))
		status = aim(ia, work, request);
	if (unlikely(status))
		return status;
	if (op == DAPL_OP_SEND_INVALIDATE)
		work->remote_key = request->value;
	if (op == DAPL_OP_SEND_DATAGRAM) {
		if (!request->destination || !request->destination->ah)
			return BAD_ARGUMENT(4);
		if (work->length > ia->info.mtu)
			return LENGTH_ERROR;
		work->destination = request->destination;
	}

	const uint32_t length = work->length;
	if (unlikely(length >
		     (sending ? ia->info.attr.max_message_size : ia->info.attr.max_rdma_size)))
		return LENGTH_ERROR;
	status = request_submit(ep, work);
	if (unlikely(status))
		return status;
	ep_count(ep, request->counter, is_atomic(op) ? 0 : length);
	return DAT_SUCCESS;
}

static ALWAYS_INLINE DAT_RETURN post(DAT_EP_HANDLE handle, const struct request *request)
{
	if (unlikely(!enter_lane(handle, DAT_HANDLE_TYPE_EP)))
		return BAD_HANDLE(_EP);
	return lock_release(post_locked(handle, request));
}

#define REQUEST(name, counted, ...)                                                                \
	&(const struct request)                                                                    \
	{                                                                                          \
		.op = DAPL_OP_##name, .counter = DCNT_EP_POST_##counted, .cookie = cookie,         \
		.flags = flags, __VA_ARGS__                                                        \
	}

DAT_RETURN post_any_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			 DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return lock_release(
		post_locked(handle, REQUEST(SEND, SEND, .count = count, .local = local)));
}

DAT_RETURN ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
					DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					DAT_RMR_CONTEXT key)
{
	if (!invalidate)
		return ep_post_send(handle, count, local, cookie, flags);
	return post(handle, REQUEST(SEND_INVALIDATE, SEND, .feature = DAPL_FEATURE_EP_WINDOWS,
				    .count = count, .local = local, .value = key));
}

DAT_RETURN post_any_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
			  DAT_COMPLETION_FLAGS flags)
{
	return lock_release(post_locked(
		handle, REQUEST(WRITE, WRITE, .count = count, .local = local, .remote = remote)));
}

DAT_RETURN post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *local,
				DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				uint32_t immediate, DAT_COMPLETION_FLAGS flags)
{
	return post(handle,
		    REQUEST(WRITE_IMMEDIATE, WRITE_IMM, .feature = DAPL_FEATURE_IMMEDIATE,
			    .count = count, .local = local, .remote = remote, .value = immediate));
}

DAT_RETURN ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			     DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
			     DAT_COMPLETION_FLAGS flags)
{
	return post(handle, REQUEST(READ, READ, .count = count, .local = local, .remote = remote));
}

DAT_RETURN ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *local,
				    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				    DAT_COMPLETION_FLAGS flags)
{
	/* Without a sink, the one segment that is missing is reported. */
	return post(handle, REQUEST(READ, READ, .count = 1, .sink = local, .remote = remote));
}

DAT_RETURN post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *local,
			 const DAT_IB_ADDR_HANDLE *destination, DAT_DTO_COOKIE cookie,
			 DAT_COMPLETION_FLAGS flags)
{
	return post(handle, REQUEST(SEND_DATAGRAM, SEND_UD, .feature = DAPL_FEATURE_DATAGRAMS,
				    .count = count, .local = local, .destination = destination));
}

DAT_RETURN post_atomic(DAT_EP_HANDLE handle, enum dapl_op op, uint64_t compare, uint64_t operand,
		       const DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
		       const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	const struct request request = {
		.op = op,
		.feature = DAPL_FEATURE_ATOMICS,
		.counter = op == DAPL_OP_FETCH_ADD ? DCNT_EP_POST_FETCH_ADD : DCNT_EP_POST_CMP_SWAP,
		.count = 1,
		.local = local,
		.remote = remote,
		.cookie = cookie,
		.flags = flags,
		.compare = compare,
		.operand = operand,
	};

	return post(handle, &request);
}

static void do_nothing(struct object *object)
{
	(void)object;
}

static COLD DAT_RETURN recv_make_way(struct ep *ep)
{
	do {
		/* The queue may be about to be replaced. The adapter's lock waits for that. */
		while (ep->changing) {
			if (!object_control(&ep->object, 0, do_nothing))
				return BAD_HANDLE(_EP);
		}
		if (ep->pub.srq)
			return state_error(ep->phase);
		if (!ep->pub.pz)
			return BAD_STATE(EP_UNCONFIGURED);
		if (is_full(&ep->pub.receives))
			ep_poll(ep, ep->pub.recv_evd);
		if (!let_end_finish(ep))
			return BAD_HANDLE(_EP);
	} while (ep->changing);
	return is_full(&ep->pub.receives) ? QUEUE_FULL : DAT_SUCCESS;
}

static ALWAYS_INLINE DAT_RETURN recv_locked(struct ep *ep, DAT_COUNT count,
					    const DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
					    DAT_COMPLETION_FLAGS flags)
{
	struct dapl_queue *queue = &ep->pub.receives;
	DAT_RETURN status = DAT_SUCCESS;

	if (unlikely(is_full(queue) || !ep->opened || ep->changing || ep->phase == PHASE_ENDING))
		status = recv_make_way(ep);
	if (unlikely(status))
		return status;

	struct dapl_work *work = dapl_queue_at(queue, queue->tail);
	status = work_gather(ep->object.lane, ep->pub.pz, work, queue->max_segments, count, local,
			     DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	work->cookie = cookie.as_64;
	work->op = DAPL_OP_RECEIVE;
	work->flags = (uint8_t)(flags & ep->recv_flags);
	if (ep->hands_over_receives && likely(ep->opened && ep->phase != PHASE_ENDING && !status))
		status = ep_ops(ep)->post_recv(&ep->pub, work);
	if (unlikely(status))
		return status;
	probe_post(ep, work);
	queue->tail++;
	ep_count(ep, DCNT_EP_POST_RECV, work->length);
	if (unlikely(ep->phase == PHASE_ENDED))
		ep_flush(ep);
	if (unlikely((ep->soft_watermark & ep->hard_watermark) != NO_WATERMARK))
		ep_check_watermarks(ep, queue_length(queue));
	if (ep->starved)
		ep_feed(ep);
	return DAT_SUCCESS;
}

DAT_RETURN post_any_receive(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return lock_release(recv_locked(handle, count, local, cookie, flags));
}
