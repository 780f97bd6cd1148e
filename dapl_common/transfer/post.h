/* The steps of a post, inlined into each call: they are the data path. */
#ifndef DAPL_COMMON_POST_H
#define DAPL_COMMON_POST_H

#include "dapl_common/runtime/probe.h"
#include "dapl_common/transfer/ep.h"

/* Those that every adapter takes. */
#define POST_FLAGS (0x3fU | NUDAPL_COMPLETION_MORE_FLAG)

/* `owner` is an endpoint or an SRQ. */
#define probe_post(owner, work) PROBE(post, owner, (work)->cookie, (int)(work)->op, (work)->length)

DAT_RETURN request_check_flags(const struct ep *ep, DAT_COMPLETION_FLAGS flags);
DAT_RETURN request_make_way(struct ep *ep);
DAT_RETURN segment_error(const struct dapl_region *region, const struct dapl_pz *pz,
			 uint32_t rights);

/*
 * The rule for a consumer's segment that is not empty: it lies in a region of the zone that has
 * every one of `rights`. This writes `segment` in any case, which keeps a caller's registers free.
 */
static ALWAYS_INLINE bool segment_resolve(struct dapl_segment *segment,
					  const DAT_LMR_TRIPLET *triplet,
					  const struct dapl_region *region,
					  const struct dapl_pz *pz, uint32_t rights)
{
	if (unlikely(region->pz != pz || (region->rights & rights) != rights))
		return false;

	const uint32_t length = triplet->segment_length;
	const uint64_t offset = triplet->virtual_address - region->base;
	segment->key = triplet->lmr_context;
	segment->length = length;
	segment->address = region->address + offset;
	return likely(region_covers(region, offset, length));
}

/* Checks a consumer's segments and copies them into the work. */
static ALWAYS_INLINE DAT_RETURN work_gather(struct lane *lane, const struct dapl_pz *pz,
					    struct dapl_work *work, uint32_t max_segments,
					    DAT_COUNT count, const DAT_LMR_TRIPLET *triplets,
					    uint32_t rights)
{
	struct dapl_segment *segment = work->segments;
	uint64_t total = 0;

	if (unlikely((uint32_t)count > max_segments))
		return BAD_ARGUMENT(2);
	if (unlikely(!triplets && count))
		return BAD_ARGUMENT(3);
	for (DAT_COUNT i = 0; i < count; i++) {
		if (unlikely(!triplets[i].segment_length))
			continue;

		const struct dapl_region *region = key_find_local(lane, triplets[i].lmr_context);
		if (!region || !segment_resolve(segment, &triplets[i], region, pz, rights))
			return segment_error(region, pz, rights);
		total += segment++->length;
	}
	if (unlikely(total > UINT32_MAX))
		return DAPL_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	work->length = (uint32_t)total;
	work->segment_count = (uint16_t)(segment - work->segments);
	work->key_epoch = lane_key_epoch(lane);
	return DAT_SUCCESS;
}

static ALWAYS_INLINE bool write_fits(uint32_t length, const DAT_RMR_TRIPLET *remote)
{
	return length <= remote->segment_length;
}

/* Finds the next request's place. It may let go of the lock meanwhile. */
static ALWAYS_INLINE DAT_RETURN request_begin(struct ep *ep, enum dapl_op op, DAT_CONTEXT cookie,
					      DAT_COMPLETION_FLAGS flags, struct dapl_work **out)
{
	const struct dapl_queue *queue = &ep->pub.requests;

	if (unlikely(ep->pub.datagram != (op == DAPL_OP_SEND_DATAGRAM)))
		return BAD_ARGUMENT(1);
	if (unlikely(flags & ~POST_FLAGS)) {
		const DAT_RETURN status = request_check_flags(ep, flags);

		if (status)
			return status;
	}
	if (unlikely(ep->phase != PHASE_CONNECTED || queue_length(queue) >= queue->depth)) {
		const DAT_RETURN status = request_make_way(ep);

		if (status)
			return status;
	}

	struct dapl_work *work = dapl_queue_at(queue, queue->tail);
	work->cookie = cookie.as_64;
	work->op = (uint8_t)op;
	work->flags = (uint8_t)(flags & ep->request_flags);
	*out = work;
	return DAT_SUCCESS;
}

static ALWAYS_INLINE DAT_RETURN request_submit(struct ep *ep, struct dapl_work *work)
{
	probe_post(ep, work);
	ep->pub.requests.tail++;
	if (unlikely(ep->phase != PHASE_CONNECTED)) {
		if (ep->phase == PHASE_ENDED)
			ep_flush(ep);
		return DAT_SUCCESS;
	}

	DAT_RETURN status = ep_ops(ep)->post(&ep->pub, work);
	if (unlikely(status) && (status = ep_ops(ep)->post_refused(&ep->pub, status)))
		ep->pub.requests.tail--;
	else if (unlikely(!ep->posts_timed))
		age_start_timing(ep);
	return status;
}

static inline void ep_feed(struct ep *ep)
{
	ep->starved = false;
	if (ep->phase != PHASE_ENDING)
		ep_ops(ep)->recv_ready(&ep->pub);
}

/* What post_fast.c falls back on, with the lane held. They release it. */
DAT_RETURN post_any_send(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			 DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_any_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
			  DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_any_receive(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *local,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/* The posts that are reached through dat_extension_op. */
DAT_RETURN post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *local,
				DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				uint32_t immediate, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *local,
			 const DAT_IB_ADDR_HANDLE *destination, DAT_DTO_COOKIE cookie,
			 DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_atomic(DAT_EP_HANDLE handle, enum dapl_op op, uint64_t compare, uint64_t operand,
		       const DAT_LMR_TRIPLET *local, DAT_DTO_COOKIE cookie,
		       const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags);

#endif
