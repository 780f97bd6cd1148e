/*
 * Plain posts: one segment, on a connected endpoint that has room, by the lock's owner. Every check
 * is made here too, but none says what was wrong: post.c starts over and finds out. Arguments go
 * into the queue's next entry as early as they can, which keeps the rest in registers.
 */
#include "dapl_common/calls.h"
#include "dapl_common/post.h"

static ALWAYS_INLINE struct dapl_work *begin(const struct dapl_queue *queue, enum dapl_op op,
					     DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct dapl_work *work = dapl_queue_at(queue, queue->tail);

	work->cookie = cookie.as_64;
	work->op = (uint8_t)op;
	work->flags = (uint8_t)flags;
	work->segment_count = 1;
	return work;
}

static ALWAYS_INLINE bool describe(const struct ia *ia, const struct ep *ep, struct dapl_work *work,
				   const DAT_LMR_TRIPLET *local, uint32_t rights)
{
	const uint32_t key = local->lmr_context;
	const struct dapl_region *region = keys_find(&ia->local_keys, key);

	if (unlikely(!region || region->pz != ep->pub.pz || (region->rights & rights) != rights))
		return false;
	work->segments[0].key = key;
	work->key_epoch = ia->pub.key_epoch;

	const uint32_t length = local->segment_length;
	const uint64_t offset = local->virtual_address - region->base;
	work->length = length;
	work->segments[0].length = length;
	work->segments[0].address = region->address + offset;
	return likely(length - 1 < ep->plain_length && region_covers(region, offset, length));
}

static NOINLINE DAT_RETURN start_over(struct ep *ep, const struct dapl_work *work,
				      DAT_LMR_TRIPLET *local, const DAT_RMR_TRIPLET *remote)
{
	const DAT_DTO_COOKIE cookie = { .as_64 = work->cookie };
	const DAT_COMPLETION_FLAGS flags = work->flags;

	if (work->op == DAPL_OP_WRITE)
		return post_any_write(ep, 1, local, cookie, remote, flags);
	return (work->op == DAPL_OP_SEND ? post_any_send : post_any_receive)(ep, 1, local, cookie,
									     flags);
}

static ALWAYS_INLINE void append(struct ep *ep, struct dapl_queue *queue,
				 const struct dapl_work *work, DAT_EP_COUNTERS counter)
{
	ep->counters[counter]++;
	ep->counters[counter + 1] += work->length;
	queue->tail++;
}

static COLD DAT_RETURN take_back(struct ep *ep, DAT_EP_COUNTERS counter, DAT_RETURN status)
{
	struct dapl_queue *queue = &ep->pub.requests;

	ep->counters[counter]--;
	ep->counters[counter + 1] -= dapl_queue_at(queue, --queue->tail)->length;
	return settle_and_leave(ep->object.ia, status);
}

static ALWAYS_INLINE DAT_RETURN submit(struct ia *ia, struct ep *ep, struct dapl_work *work,
				       DAT_EP_COUNTERS counter)
{
	append(ep, &ep->pub.requests, work, counter);

	const DAT_RETURN status = ia->ops.post(&ep->pub, work);
	if (unlikely(status))
		return take_back(ep, counter, status);
	return settle_as_owner(load_relaxed(&ep->object.ia), DAT_SUCCESS);
}

static ALWAYS_INLINE bool takes_request(const struct ep *ep, DAT_COUNT count,
					const DAT_LMR_TRIPLET *local, DAT_COMPLETION_FLAGS flags)
{
	return likely(count == 1 && local && !(flags & ~ep->request_flags) &&
		      queue_length(&ep->pub.requests) < ep->plain_requests);
}

DAT_RETURN ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct ia *ia;

	if (!enter_as_owner(handle, DAT_HANDLE_TYPE_EP, &ia) ||
	    !takes_request(ep, count, local, flags))
		return post_any_send(handle, count, local, cookie, flags);

	struct dapl_work *work = begin(&ep->pub.requests, DAPL_OP_SEND, cookie, flags);
	if (!describe(ia, ep, work, local, 0))
		return start_over(ep, work, local, NULL);
	return submit(ia, ep, work, DCNT_EP_POST_SEND);
}

DAT_RETURN ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			      DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
			      DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct ia *ia;

	if (!enter_as_owner(handle, DAT_HANDLE_TYPE_EP, &ia) ||
	    !takes_request(ep, count, local, flags) ||
	    unlikely(!remote || local->segment_length > remote->segment_length))
		return post_any_write(handle, count, local, cookie, remote, flags);

	struct dapl_work *work = begin(&ep->pub.requests, DAPL_OP_WRITE, cookie, flags);
	work->remote_address = remote->virtual_address;
	work->remote_key = remote->rmr_context;
	if (!describe(ia, ep, work, local, 0))
		return start_over(ep, work, local, remote);
	return submit(ia, ep, work, DCNT_EP_POST_WRITE);
}

static NOINLINE DAT_RETURN hand_over_receive(struct ep *ep, struct dapl_work *work, struct ia *ia)
{
	const DAT_RETURN status = ia->ops.post_recv ? ia->ops.post_recv(&ep->pub, work) : 0;

	if (unlikely(status))
		return settle_and_leave(ia, status);
	append(ep, &ep->pub.receives, work, DCNT_EP_POST_RECV);
	if (ep->starved)
		ep_feed(ia, ep);
	return settle_as_owner(ia, DAT_SUCCESS);
}

DAT_RETURN ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct ep *ep = handle;
	struct ia *ia;

	if (!enter_as_owner(handle, DAT_HANDLE_TYPE_EP, &ia) ||
	    unlikely(count != 1 || !local || flags ||
		     queue_length(&ep->pub.receives) >= ep->plain_receives))
		return post_any_receive(handle, count, local, cookie, flags);

	struct dapl_work *work = begin(&ep->pub.receives, DAPL_OP_RECEIVE, cookie, flags);
	if (!describe(ia, ep, work, local, DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return start_over(ep, work, local, NULL);
	if (ia->ops.post_recv || ep->starved)
		return hand_over_receive(ep, work, ia);
	append(ep, &ep->pub.receives, work, DCNT_EP_POST_RECV);
	return leave_as_owner(DAT_SUCCESS);
}
