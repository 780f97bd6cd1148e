/* Posting receives, to an endpoint or to a shared context. */
#include "ofi/post.h"

COLD ssize_t post_refused(const struct domain *domain, struct op *op, DAT_RETURN status)
{
	if (op)
		op_free(op);
	if (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES)
		return -FI_EAGAIN;
	if (DAT_GET_TYPE(status) == DAT_INVALID_STATE)
		return -FI_EOPBADSTATE;
	return failure(domain->fabric, "post, perhaps for a wrong descriptor or length", status);
}

static ALWAYS_INLINE ssize_t post(struct fid_ep *fid, bool shared, struct vector vector,
				  void *context, uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;
	struct srx *srx = (struct srx *)fid;
	const struct domain *domain = shared ? srx->domain : ep->domain;
	DAT_LMR_TRIPLET segments[1 + IOV_MAX_COUNT];
	DAT_DTO_COOKIE cookie = { .as_ptr = context };
	struct op *op = NULL;

	if (unlikely(vector.count > IOV_MAX_COUNT))
		return -FI_EINVAL;
	if (unlikely(flags & FI_MULTI_RECV))
		return -FI_EBADFLAGS;
	if (domain->protocol == PROTOCOL_HEADED) {
		op = pool_take(shared ? &srx->pool : &ep->rx.cq->pool, NULL);
		if (!op)
			return -FI_ENOMEM;
		op->context = context;
		store_relaxed(&op->ep, shared ? NULL : ep);
		op->report = !shared && ep->rx.selective && !(flags & FI_COMPLETION)
				     ? REPORT_FAILURE
				     : REPORT_ALWAYS;
		segments[0] = segment_of(&op->header, sizeof(op->header), op->key);
		cookie.as_ptr = op;
	}
	vector_describe(vector, &segments[op != NULL]);

	const DAT_COUNT count = (DAT_COUNT)vector.count + (op != NULL);
	const DAT_RETURN status = !shared ? dat_ep_post_recv(ep->handle, count, segments, cookie,
							     DAT_COMPLETION_DEFAULT_FLAG)
					  : dat_srq_post_recv(srx->srq, count, segments, cookie);
	return likely(!status) ? 0 : post_refused(domain, op, status);
}

/* The endpoint may have been closed: see ep_close. */
static ALWAYS_INLINE ssize_t post_to_ep(struct ep *ep, struct vector vector, void *context,
					uint64_t flags)
{
	if (unlikely(!ep->handle || !ep->rx.cq))
		return -FI_EOPBADSTATE;
	return post(&ep->fid, false, vector, context, flags);
}

ssize_t ep_recv(struct fid_ep *fid, void *bytes, size_t size, void *desc, fi_addr_t source,
		void *context)
{
	struct ep *ep = (struct ep *)fid;

	(void)source;
	return post_to_ep(ep, ONE_BUFFER(bytes, size, desc), context, ep->rx.flags);
}

ssize_t ep_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		 fi_addr_t source, void *context)
{
	struct ep *ep = (struct ep *)fid;

	(void)source;
	return post_to_ep(ep, (struct vector){ iov, desc, count }, context, ep->rx.flags);
}

ssize_t ep_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	return post_to_ep((struct ep *)fid,
			  (struct vector){ message->msg_iov, message->desc, message->iov_count },
			  message->context, flags);
}

static ssize_t shared_recv(struct fid_ep *fid, void *bytes, size_t size, void *desc,
			   fi_addr_t source, void *context)
{
	(void)source;
	return post(fid, true, ONE_BUFFER(bytes, size, desc), context, 0);
}

static ssize_t shared_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t source, void *context)
{
	(void)source;
	return post(fid, true, (struct vector){ iov, desc, count }, context, 0);
}

static ssize_t shared_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	return post(fid, true,
		    (struct vector){ message->msg_iov, message->desc, message->iov_count },
		    message->context, flags);
}

struct fi_ops_msg shared_receive_ops = {
	.size = sizeof(shared_receive_ops),
	.recv = shared_recv,
	.recvv = shared_recvv,
	.recvmsg = shared_recvmsg,
};
