/* Posting sends, writes and reads. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "ofi/post.h"

/* Of fi_inject and its kin, which have no completion. No flag of libfabric's has this bit. */
#define UNREPORTED (UINT64_C(1) << 63)
#define INJECTED (FI_INJECT | UNREPORTED)

struct transfer {
	uint64_t kind; /* the flags of its completion */
	struct vector vector;
	uint64_t address, key; /* at the peer */
	uint64_t data;
	void *context;
	uint64_t flags;
};

#define SEND (FI_MSG | FI_SEND)
#define WRITE (FI_RMA | FI_WRITE)
#define READ (FI_RMA | FI_READ)

/* rxm passes its caller's flags on and needs every completion. It never binds selectively. */
static ALWAYS_INLINE enum report report_of(const struct ep *ep, uint64_t flags)
{
	if (flags & UNREPORTED)
		return ep->protocol == PROTOCOL_PLAIN ? REPORT_NEVER : REPORT_FAILURE;
	return ep->tx.selective && !(flags & FI_COMPLETION) ? REPORT_FAILURE : REPORT_ALWAYS;
}

/* MPICH counts on a put having landed when it completes, and does not ask for that. */
static ALWAYS_INLINE DAT_COMPLETION_FLAGS dat_flags_of(const struct transfer *transfer)
{
	const bool delivers = transfer->kind == WRITE ||
			      (transfer->kind == SEND &&
			       (transfer->flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)));

	return (delivers ? NUDAPL_COMPLETION_DELIVERY_FLAG : 0) |
	       (transfer->flags & FI_MORE ? NUDAPL_COMPLETION_MORE_FLAG : 0);
}

/*
 * rxm sends 16 to 128 KiB as a run of segments, and says so in their headers and not with FI_MORE.
 * If a later version's header is misread, a send goes a little later.
 */
static ALWAYS_INLINE uint64_t more_if_segment(const struct fid_ep *fid, const void *bytes,
					      size_t size)
{
	enum {
		VERSION = 4,
		TYPE_SEGMENT = 1,
		LAST_SEGMENT = 3,
		HEADER_SIZE = 64
	};
	struct {
		uint8_t version, type;
		uint16_t size;
		uint32_t number;
		uint64_t connection, message;
		uint32_t place : 2;
	} header;

	if (likely(size <= 16 * HEADER_SIZE) ||
	    ((const struct ep *)fid)->protocol != PROTOCOL_PLAIN)
		return 0;
	memcpy(&header, bytes, sizeof(header));
	return header.version == VERSION && header.type == TYPE_SEGMENT &&
			       header.place != LAST_SEGMENT
		       ? FI_MORE
		       : 0;
}

static ALWAYS_INLINE DAT_RETURN submit(const struct ep *ep, const struct transfer *transfer,
				       DAT_LMR_TRIPLET *segments, size_t count, struct op *op,
				       DAT_RMR_TRIPLET remote)
{
	const DAT_COMPLETION_FLAGS flags = dat_flags_of(transfer);
	const DAT_DTO_COOKIE cookie = { .as_ptr = op };

	if (transfer->kind == SEND)
		return dat_ep_post_send(ep->handle, (DAT_COUNT)count, segments, cookie, flags);
	if (transfer->kind == READ)
		return dat_ep_post_rdma_read(ep->handle, (DAT_COUNT)count, segments, cookie,
					     &remote, flags);
	if ((transfer->flags & FI_REMOTE_CQ_DATA) && op)
		return dat_ib_post_rdma_write_immed(ep->handle, count, segments, cookie, &remote,
						    transfer->data, flags);
	return dat_ep_post_rdma_write(ep->handle, (DAT_COUNT)count, segments, cookie, &remote,
				      flags);
}

static ALWAYS_INLINE DAT_RMR_TRIPLET remote_of(const struct transfer *transfer, size_t offset,
					       size_t size)
{
	return (DAT_RMR_TRIPLET){ .virtual_address = transfer->address + offset,
				  .segment_length = (DAT_SEG_LENGTH)size,
				  .rmr_context = (DAT_RMR_CONTEXT)transfer->key };
}

/*
 * For RMA that is longer than DAT allows. Only the last piece has the operation, and fails if an
 * earlier one does. They all need room at once, so this waits for an empty queue.
 */
static COLD DAT_RETURN submit_in_pieces(const struct ep *ep, const struct transfer *transfer,
					size_t size, struct op *op)
{
	const size_t limit = ep->max_rdma;
	const struct vector vector = transfer->vector;
	DAT_BOOLEAN recv_idle;
	DAT_BOOLEAN idle = DAT_FALSE;
	DAT_EP_STATE state;
	DAT_RETURN status = dat_ep_get_status(ep->handle, &state, &recv_idle, &idle);

	if (ep->protocol != PROTOCOL_PLAIN || transfer->kind == SEND ||
	    size / limit + vector.count > ep->tx.size)
		return DAT_CLASS_ERROR | DAT_LENGTH_ERROR;
	if (!idle)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES;
	for (size_t i = 0, done = 0; i < vector.count; i++) {
		for (size_t offset = 0; offset < vector.iov[i].iov_len && !status;) {
			const size_t piece = MIN(vector.iov[i].iov_len - offset, limit);
			DAT_LMR_TRIPLET segment =
				segment_of((uint8_t *)vector.iov[i].iov_base + offset, piece,
					   vector_key(vector, i));

			status = submit(ep, transfer, &segment, 1, done + piece == size ? op : NULL,
					remote_of(transfer, done, piece));
			offset += piece;
			done += piece;
		}
	}
	return status;
}

static ALWAYS_INLINE void gather(uint8_t *to, struct vector vector)
{
	for (size_t i = 0; i < vector.count; i++) {
		if (vector.iov[i].iov_len)
			to = mempcpy(to, vector.iov[i].iov_base, vector.iov[i].iov_len);
	}
}

/* Describes the header, if any, and the bytes. Returns how many segments that takes, or -1. */
static ALWAYS_INLINE int describe(const struct transfer *transfer, size_t size, bool headed,
				  struct op *op, DAT_LMR_TRIPLET *segments)
{
	const size_t header_size = headed ? sizeof(op->header) : 0;
	const bool copied = transfer->kind != READ && (transfer->flags & FI_INJECT);

	_Static_assert(offsetof(struct op, bytes) ==
			       offsetof(struct op, header) + sizeof(op->header),
		       "the two make one segment");
	if (headed)
		op->header = (struct header){ htonl((transfer->flags & FI_REMOTE_CQ_DATA) != 0),
					      htonl((uint32_t)transfer->data) };
	if (copied && likely(size <= sizeof(op->bytes))) {
		gather(op->bytes, transfer->vector);
		segments[0] = segment_of(headed ? (void *)&op->header : op->bytes,
					 header_size + size, op->key);
		return 1;
	}
	if (headed)
		segments[0] = segment_of(&op->header, header_size, op->key);
	if (!copied) {
		vector_describe(transfer->vector, &segments[headed]);
		return headed + (int)transfer->vector.count;
	}

	/* rxm injects writes up to its own limit, whatever ours is. */
	uint8_t *bytes = op_bounce(op, size, &segments[headed]);
	if (!bytes)
		return -1;
	gather(bytes, transfer->vector);
	return headed + 1;
}

/* The endpoint may have been closed: see ep_close. */
static ALWAYS_INLINE ssize_t transmit(struct fid_ep *fid, const struct transfer *transfer)
{
	struct ep *ep = (struct ep *)fid;
	const bool headed = transfer->kind == SEND && ep->protocol == PROTOCOL_HEADED;
	DAT_LMR_TRIPLET segments[1 + IOV_MAX_COUNT];
	DAT_RETURN status;

	if (unlikely(!ep->handle || !ep->tx.cq))
		return -FI_EOPBADSTATE;
	if (unlikely(transfer->vector.count > ep->iov_limit))
		return -FI_EINVAL;

	struct op *op = pool_take(&ep->tx.cq->pool, ep->tx.cq);
	if (unlikely(!op))
		return -FI_ENOMEM;
	op->context = transfer->context;
	op->flags = transfer->kind;
	store_relaxed(&op->ep, ep);
	op->report = report_of(ep, transfer->flags);

	const size_t size = vector_size(transfer->vector);
	if (unlikely(size > ep->max_rdma)) {
		status = submit_in_pieces(ep, transfer, size, op);
	} else {
		const int count = describe(transfer, size, headed, op, segments);

		if (unlikely(count < 0)) {
			op_free(op);
			return -FI_ENOMEM;
		}
		status = submit(ep, transfer, segments, (size_t)count, op,
				remote_of(transfer, 0, size));
	}
	return likely(!status) ? 0 : post_refused(ep->domain, op, status);
}

/* For the calls that MPIs do not make at a high rate. */
static NOINLINE ssize_t transmit_any(struct fid_ep *fid, const struct transfer *transfer)
{
	return transmit(fid, transfer);
}

static uint64_t usual_flags(const struct fid_ep *fid)
{
	return ((const struct ep *)fid)->tx.flags;
}

#define TRANSFER(kind_, ...) (&(const struct transfer){ .kind = (kind_), __VA_ARGS__ })

/* A connected endpoint has no use for its calls' addresses. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static ssize_t ep_send(struct fid_ep *fid, const void *bytes, size_t size, void *desc, fi_addr_t to,
		       void *context)
{
	return transmit(fid,
			TRANSFER(SEND, .vector = ONE_BUFFER(bytes, size, desc), .context = context,
				 .flags = usual_flags(fid) | more_if_segment(fid, bytes, size)));
}

static ssize_t ep_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t to, void *context)
{
	return transmit_any(fid, TRANSFER(SEND, .vector = { iov, desc, count }, .context = context,
					  .flags = usual_flags(fid)));
}

static ssize_t ep_sendmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	return transmit_any(
		fid,
		TRANSFER(SEND, .vector = { message->msg_iov, message->desc, message->iov_count },
			 .data = message->data, .context = message->context,
			 .flags = flags & ~UNREPORTED));
}

static ssize_t ep_inject(struct fid_ep *fid, const void *bytes, size_t size, fi_addr_t to)
{
	return transmit(fid,
			TRANSFER(SEND, .vector = ONE_BUFFER(bytes, size, NULL), .flags = INJECTED));
}

static ssize_t ep_senddata(struct fid_ep *fid, const void *bytes, size_t size, void *desc,
			   uint64_t data, fi_addr_t to, void *context)
{
	return transmit_any(fid, TRANSFER(SEND, .vector = ONE_BUFFER(bytes, size, desc),
					  .data = data, .context = context,
					  .flags = usual_flags(fid) | FI_REMOTE_CQ_DATA));
}

static ssize_t ep_injectdata(struct fid_ep *fid, const void *bytes, size_t size, uint64_t data,
			     fi_addr_t to)
{
	return transmit_any(fid, TRANSFER(SEND, .vector = ONE_BUFFER(bytes, size, NULL),
					  .data = data, .flags = INJECTED | FI_REMOTE_CQ_DATA));
}

static ssize_t ep_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t from, uint64_t address, uint64_t key, void *context)
{
	return transmit_any(fid,
			    TRANSFER(READ, .vector = { iov, desc, count }, .address = address,
				     .key = key, .context = context, .flags = usual_flags(fid)));
}

static ssize_t ep_read(struct fid_ep *fid, void *bytes, size_t size, void *desc, fi_addr_t from,
		       uint64_t address, uint64_t key, void *context)
{
	return ep_readv(fid, &(struct iovec){ bytes, size }, &desc, 1, from, address, key, context);
}

static ssize_t ep_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t to, uint64_t address, uint64_t key, void *context)
{
	return transmit_any(fid,
			    TRANSFER(WRITE, .vector = { iov, desc, count }, .address = address,
				     .key = key, .context = context, .flags = usual_flags(fid)));
}

static ssize_t ep_write(struct fid_ep *fid, const void *bytes, size_t size, void *desc,
			fi_addr_t to, uint64_t address, uint64_t key, void *context)
{
	return ep_writev(fid, &(struct iovec){ (void *)bytes, size }, &desc, 1, to, address, key,
			 context);
}

static ssize_t ep_writedata(struct fid_ep *fid, const void *bytes, size_t size, void *desc,
			    uint64_t data, fi_addr_t to, uint64_t address, uint64_t key,
			    void *context)
{
	return transmit_any(fid, TRANSFER(WRITE, .vector = ONE_BUFFER(bytes, size, desc),
					  .address = address, .key = key, .data = data,
					  .context = context,
					  .flags = usual_flags(fid) | FI_REMOTE_CQ_DATA));
}

static ssize_t ep_inject_write(struct fid_ep *fid, const void *bytes, size_t size, fi_addr_t to,
			       uint64_t address, uint64_t key)
{
	return transmit_any(fid, TRANSFER(WRITE, .vector = ONE_BUFFER(bytes, size, NULL),
					  .address = address, .key = key, .flags = INJECTED));
}

static ssize_t ep_inject_writedata(struct fid_ep *fid, const void *bytes, size_t size,
				   uint64_t data, fi_addr_t to, uint64_t address, uint64_t key)
{
	return transmit_any(fid, TRANSFER(WRITE, .vector = ONE_BUFFER(bytes, size, NULL),
					  .address = address, .key = key, .data = data,
					  .flags = INJECTED | FI_REMOTE_CQ_DATA));
}

/* NOLINTEND(misc-unused-parameters) */

static ssize_t transmit_rma(struct fid_ep *fid, uint64_t kind, const struct fi_msg_rma *message,
			    uint64_t flags)
{
	const struct vector vector = { message->msg_iov, message->desc, message->iov_count };

	if (message->rma_iov_count != 1 || message->rma_iov->len < vector_size(vector))
		return -FI_EINVAL;
	return transmit_any(fid,
			    TRANSFER(kind, .vector = vector, .address = message->rma_iov->addr,
				     .key = message->rma_iov->key, .data = message->data,
				     .context = message->context, .flags = flags & ~UNREPORTED));
}

static ssize_t ep_readmsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return transmit_rma(fid, READ, message, flags);
}

static ssize_t ep_writemsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return transmit_rma(fid, WRITE, message, flags);
}

struct fi_ops_msg message_ops = {
	.size = sizeof(message_ops),
	.recv = ep_recv,
	.recvv = ep_recvv,
	.recvmsg = ep_recvmsg,
	.send = ep_send,
	.sendv = ep_sendv,
	.sendmsg = ep_sendmsg,
	.inject = ep_inject,
	.senddata = ep_senddata,
	.injectdata = ep_injectdata,
};

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = ep_read,
	.readv = ep_readv,
	.readmsg = ep_readmsg,
	.write = ep_write,
	.writev = ep_writev,
	.writemsg = ep_writemsg,
	.inject = ep_inject_write,
	.writedata = ep_writedata,
	.injectdata = ep_inject_writedata,
};
