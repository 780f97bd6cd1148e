/* What sends, RMA and receives share. It is inlined into each call: it is the data path. */
#ifndef OFI_POST_H
#define OFI_POST_H

#include "ofi/ofi.h"

/* A call's buffers. */
struct vector {
	const struct iovec *iov;
	void **desc;
	size_t count;
};

#define ONE_BUFFER(bytes, size, desc)                                                              \
	((struct vector){ &(struct iovec){ (void *)(bytes), size }, &(void *){ desc }, 1 })

static ALWAYS_INLINE size_t vector_size(struct vector vector)
{
	size_t size = 0;

	for (size_t i = 0; i < vector.count; i++)
		size += vector.iov[i].iov_len;
	return size;
}

static ALWAYS_INLINE DAT_LMR_CONTEXT vector_key(struct vector vector, size_t index)
{
	return vector.desc ? (DAT_LMR_CONTEXT)(uintptr_t)vector.desc[index] : 0;
}

/* No message is longer than a segment can be, so the rest of a longer buffer is never used. */
static ALWAYS_INLINE void vector_describe(struct vector vector, DAT_LMR_TRIPLET *segments)
{
	for (size_t i = 0; i < vector.count; i++) {
		const size_t size = vector.iov[i].iov_len;

		segments[i] =
			segment_of(vector.iov[i].iov_base, size < UINT32_MAX ? size : UINT32_MAX,
				   vector_key(vector, i));
	}
}

/* The result of a post that DAT has refused. Frees its operation, if it has one. */
ssize_t post_refused(const struct domain *domain, struct op *op, DAT_RETURN status);

/* receive.c */

ssize_t ep_recv(struct fid_ep *fid, void *bytes, size_t size, void *desc, fi_addr_t source,
		void *context);
ssize_t ep_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		 fi_addr_t source, void *context);
ssize_t ep_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags);

#endif
