/*
 * The fast path of a post: one segment, with a key that the lane has used, on a connected endpoint
 * that has room. It applies post.h's rules but explains no refusal: post.c starts over and finds
 * out. Arguments go into the queue's next entry as early as they can, which keeps the rest in
 * registers.
 */
#include <sys/param.h>

#include "dapl_common/object/calls.h"
#include "dapl_common/transfer/post.h"

void ep_review_fast_posts(struct ep *ep)
{
	const DAT_IA_ATTR *limits = &ep->object.ia->info.attr;
	const bool connected = ep->phase == PHASE_CONNECTED && !ep->pub.datagram;
	const bool watermarked = (ep->soft_watermark & ep->hard_watermark) != NO_WATERMARK;

	ep->fast_requests = connected && ep->posts_timed ? ep->pub.requests.depth : 0;
	ep->fast_receives = connected && !watermarked ? ep->pub.receives.depth : 0;
	ep->fast_length =
		(uint32_t)MIN(MIN(limits->max_message_size, limits->max_rdma_size), UINT32_MAX);
}

static ALWAYS_INLINE struct dapl_work *begin(const struct dapl_queue *queue, enum dapl_op op,
					     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct dapl_work *work = dapl_queue_at(queue, queue->tail);

	work->cookie = cookie.as_64;
	dapl_work_set_shape(work, dapl_shape(op, flags, 1));
	return work;
}

static ALWAYS_INLINE bool describe(const struct lane *lane, const struct ep *ep,
				   struct dapl_work *work, enum dapl_op op,
				   const DAT_LMR_TRIPLET *local)
{
	const struct recent_key *recent = &lane->recent_keys[op == DAPL_OP_RECEIVE];

	work->key_epoch = lane_key_epoch(lane);
	if (unlikely(recent->key != local->lmr_context))
		return false;
	if (!segment_resolve(work->segments, local, recent->region, ep->pub.pz,
			     op == DAPL_OP_RECEIVE ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG : 0))
		return false;
	work->length = work->segments[0].length;
	return likely(work->length - 1 < ep->fast_length);
}

static ALWAYS_INLINE void append(struct ep *ep, struct dapl_queue *queue,
				 const struct dapl_work *work, DAT_EP_COUNTERS counter)
{
	ep_count(ep, counter, work->length);
	queue->tail++;
	probe_post(ep, work);
}

static COLD DAT_RETURN take_back(struct ep *ep, DAT_EP_COUNTERS counter, DAT_RETURN result)
{
	struct dapl_queue *queue = &ep->pub.requests;
	const DAT_RETURN status = ep_ops(ep)->post_refused(&ep->pub, result);

	if (!status)
		return lock_release(status);
	ep->counters[counter]--;
	ep->counters[counter + 1] -= dapl_queue_at(queue, --queue->tail)->length;
	return lock_release(status);
}

static ALWAYS_INLINE DAT_RETURN submit(struct entry entry, struct ep *ep, struct dapl_work *work,
				       DAT_EP_COUNTERS counter)
{
	append(ep, &ep->pub.requests, work, counter);

	const DAT_RETURN status = ep_ops(ep)->post(&ep->pub, work);
	return unlikely(status) ? take_back(ep, counter, status)
				: entry_release(entry, DAT_SUCCESS);
}

static NOINLINE DAT_RETURN hand_over_receive(struct ep *ep, struct dapl_work *work)
{
	const DAT_RETURN status =
		ep->hands_over_receives ? ep_ops(ep)->post_recv(&ep->pub, work) : DAT_SUCCESS;

	if (unlikely(status))
		return lock_release(status);
	append(ep, &ep->pub.receives, work, DCNT_EP_POST_RECV);
	if (ep->starved)
		ep_feed(ep);
	return lock_release(DAT_SUCCESS);
}

static ALWAYS_INLINE DAT_RETURN submit_receive(struct entry entry, struct ep *ep,
					       struct dapl_work *work)
{
	if (ep->hands_over_receives || ep->starved)
		return hand_over_receive(ep, work);
	append(ep, &ep->pub.receives, work, DCNT_EP_POST_RECV);
	return entry_release(entry, DAT_SUCCESS);
}

static ALWAYS_INLINE bool describe_by_other_key(const struct ep *ep, struct dapl_work *work,
						enum dapl_op op, const DAT_LMR_TRIPLET *local)
{
	struct lane *lane = load_relaxed(&ep->object.lane);
	const struct dapl_region *region = keymap_find(&lane->local_keys, local->lmr_context);

	if (!region)
		return false;
	lane->recent_keys[op == DAPL_OP_RECEIVE] =
		(struct recent_key){ region, local->lmr_context };
	return describe(lane, ep, work, op, local);
}

/* For work that has not been described by the recent key. */
static NOINLINE DAT_RETURN start_over(struct ep *ep, struct dapl_work *work, DAT_LMR_TRIPLET *local,
				      const DAT_RMR_TRIPLET *remote)
{
	const struct entry entry = entry_to(load_relaxed(&ep->object.lane));
	const DAT_DTO_COOKIE cookie = { .as_64 = work->cookie };

	if (work->op == DAPL_OP_WRITE)
		return describe_by_other_key(ep, work, DAPL_OP_WRITE, local)
			       ? submit(entry, ep, work, DCNT_EP_POST_WRITE)
			       : post_any_write(ep, 1, local, cookie, remote, work->flags);
	if (work->op == DAPL_OP_SEND)
		return describe_by_other_key(ep, work, DAPL_OP_SEND, local)
			       ? submit(entry, ep, work, DCNT_EP_POST_SEND)
			       : post_any_send(ep, 1, local, cookie, work->flags);
	return describe_by_other_key(ep, work, DAPL_OP_RECEIVE, local)
		       ? submit_receive(entry, ep, work)
		       : post_any_receive(ep, 1, local, cookie, work->flags);
}

static ALWAYS_INLINE bool takes_request(const struct ep *ep, DAT_COUNT count,
					const DAT_LMR_TRIPLET *local, DAT_COMPLETION_FLAGS flags)
{
	return likely(queue_length(&ep->pub.requests) < ep->fast_requests) && likely(local) &&
	       likely(!(flags & ep->other_request_flags)) && likely(count == 1);
}

static ALWAYS_INLINE DAT_RETURN send_locked(struct entry entry, struct ep *ep, DAT_COUNT count,
					    DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
					    DAT_COMPLETION_FLAGS flags)
{
	if (!takes_request(ep, count, local, flags))
		return post_any_send(ep, count, local, cookie, flags);

	struct dapl_work *work = begin(&ep->pub.requests, DAPL_OP_SEND, cookie, flags);
	if (!describe(entry.lane, ep, work, DAPL_OP_SEND, local))
		return start_over(ep, work, local, NULL);
	return submit(entry, ep, work, DCNT_EP_POST_SEND);
}

static ALWAYS_INLINE DAT_RETURN write_locked(struct entry entry, struct ep *ep, DAT_COUNT count,
					     DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
					     const DAT_RMR_TRIPLET *remote,
					     DAT_COMPLETION_FLAGS flags)
{
	if (!takes_request(ep, count, local, flags))
		return post_any_write(ep, count, local, cookie, remote, flags);
	if (unlikely(!remote || !write_fits(local->segment_length, remote)))
		return post_any_write(ep, 1, local, cookie, remote, flags);

	struct dapl_work *work = begin(&ep->pub.requests, DAPL_OP_WRITE, cookie, flags);
	work->remote_address = remote->virtual_address;
	work->remote_key = remote->rmr_context;
	if (!describe(entry.lane, ep, work, DAPL_OP_WRITE, local))
		return start_over(ep, work, local, remote);
	return submit(entry, ep, work, DCNT_EP_POST_WRITE);
}

static ALWAYS_INLINE DAT_RETURN receive_locked(struct entry entry, struct ep *ep, DAT_COUNT count,
					       DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
					       DAT_COMPLETION_FLAGS flags)
{
	if (unlikely((count ^ 1) | flags) ||
	    unlikely(queue_length(&ep->pub.receives) >= ep->fast_receives) || unlikely(!local))
		return post_any_receive(ep, count, local, cookie, flags);

	struct dapl_work *work = begin(&ep->pub.receives, DAPL_OP_RECEIVE, cookie, flags);
	if (!describe(entry.lane, ep, work, DAPL_OP_RECEIVE, local))
		return start_over(ep, work, local, NULL);
	return submit_receive(entry, ep, work);
}

DEFINE_FAST_CALL(ep_post_send, EP, send_locked, (handle, count, local, cookie, flags),
		 DAT_COUNT count, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
		 DAT_COMPLETION_FLAGS flags)
DEFINE_FAST_CALL(ep_post_recv, EP, receive_locked, (handle, count, local, cookie, flags),
		 DAT_COUNT count, DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
		 DAT_COMPLETION_FLAGS flags)
DEFINE_FAST_CALL(ep_post_rdma_write, EP, write_locked,
		 (handle, count, local, cookie, remote, flags), DAT_COUNT count,
		 DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
		 DAT_COMPLETION_FLAGS flags)
