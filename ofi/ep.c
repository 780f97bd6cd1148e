/* Active endpoints: creating, binding, enabling and closing. The DAT endpoint is made last. */
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

static int bind_cq(struct ep *ep, struct cq *cq, uint64_t flags)
{
	const bool selective = flags & FI_SELECTIVE_COMPLETION;

	if (cq->domain != ep->domain || ((flags & FI_TRANSMIT) && ep->tx.cq) ||
	    ((flags & FI_RECV) && ep->rx.cq))
		return -FI_EINVAL;
	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)))
		return -FI_EBADFLAGS;
	if (flags & FI_TRANSMIT) {
		ep->tx.cq = cq;
		ep->tx.selective = selective;
		cq->users++;
	}
	if (flags & FI_RECV) {
		ep->rx.cq = cq;
		ep->rx.selective = selective;
		cq->users++;
	}
	return 0;
}

static int bind_srx(struct ep *ep, struct srx *srx)
{
	if (srx->domain != ep->domain || ep->srx)
		return -FI_EINVAL;
	ep->srx = srx;
	srx->users++;
	return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;

	if (ep->handle)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
	case FI_CLASS_CQ:
		return bind_cq(ep, (struct cq *)other, flags);
	case FI_CLASS_EQ:
		return eq_bind((struct eq *)other, ep->domain->fabric, &ep->eq);
	case FI_CLASS_SRX_CTX:
		return bind_srx(ep, (struct srx *)other);
	case FI_CLASS_STX_CTX:
		return 0;
	default:
		return -FI_EINVAL;
	}
}

static DAT_EP_ATTR attributes_of(const struct ep *ep)
{
	const struct adapter *adapter = ep->domain->fabric->adapter;

	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = (DAT_SEG_LENGTH)adapter->max_message,
		.max_rdma_size = (DAT_SEG_LENGTH)adapter->max_rdma,
		/* A rank may compute for any time before it takes what a finished one has sent. */
		.recv_completion_flags = NUDAPL_COMPLETION_DELIVERY_FLAG,
		.max_recv_dtos = ep->srx ? 0 : (DAT_COUNT)ep->rx.size,
		.max_request_dtos = (DAT_COUNT)ep->tx.size,
		.max_recv_iov = receive_segments(ep->domain),
		.max_request_iov = (DAT_COUNT)ep->iov_limit + (ep->protocol == PROTOCOL_HEADED),
		.max_rdma_read_in = (DAT_COUNT)adapter->reads,
		.max_rdma_read_out = (DAT_COUNT)adapter->reads,
		.max_rdma_read_iov = (DAT_COUNT)ep->iov_limit,
		.max_rdma_write_iov = (DAT_COUNT)ep->iov_limit,
	};
}

static DAT_EVD_HANDLE evd_of(const struct channel *channel)
{
	return channel->cq ? channel->cq->evd : DAT_HANDLE_NULL;
}

static DAT_RETURN create_locked(struct ep *ep)
{
	DAT_IA_HANDLE ia = ep->domain->fabric->ia;
	DAT_PZ_HANDLE pz = ep->domain->pz;
	const DAT_EP_ATTR attr = attributes_of(ep);
	DAT_EP_HANDLE handle;
	const DAT_RETURN status =
		ep->srx ? dat_ep_create_with_srq(ia, pz, evd_of(&ep->rx), evd_of(&ep->tx),
						 ep->eq->evd, ep->srx->srq, &attr, &handle)
			: dat_ep_create(ia, pz, evd_of(&ep->rx), evd_of(&ep->tx), ep->eq->evd,
					&attr, &handle);

	if (!status) {
		set_owner(handle, ep);
		ep->handle = handle;
	}
	return status;
}

int ep_enable(struct ep *ep)
{
	struct fabric *fabric = ep->domain->fabric;

	if (ep->handle)
		return 0;
	if (!ep->eq && (!ep->domain->eq || eq_bind(ep->domain->eq, fabric, &ep->eq)))
		return -FI_ENOEQ;
	if ((!ep->tx.cq && (ep->caps & (FI_SEND | FI_READ | FI_WRITE))) ||
	    (!ep->rx.cq && (ep->srx || (ep->caps & FI_RECV))))
		return -FI_ENOCQ;
	pthread_mutex_lock(&fabric->lock);

	const DAT_RETURN status = create_locked(ep);
	pthread_mutex_unlock(&fabric->lock);
	return status ? failure(fabric, "create an endpoint", status) : 0;
}

static int access_flags(struct ep *ep, int command, uint64_t *flags)
{
	const uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV);
	struct channel *channel = direction == FI_TRANSMIT ? &ep->tx : &ep->rx;

	if (direction != FI_TRANSMIT && direction != FI_RECV)
		return -FI_EINVAL;
	if (command == FI_GETOPSFLAG)
		*flags = channel->flags;
	else
		channel->flags = *flags & ~direction;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *argument)
{
	struct ep *ep = (struct ep *)fid;

	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return access_flags(ep, command, argument);
	return command == FI_ENABLE ? ep_enable(ep) : -FI_ENOSYS;
}

int endpoint_option(const struct fabric *fabric, int level, int name, void *value, size_t *size)
{
	const size_t room = *size;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	*size = sizeof(size_t);
	if (room < *size)
		return -FI_ETOOSMALL;
	*(size_t *)value = fabric->adapter->max_cm_data;
	return 0;
}

static int ep_getopt(struct fid *fid, int level, int name, void *value, size_t *size)
{
	return endpoint_option(((struct ep *)fid)->domain->fabric, level, name, value, size);
}

/* Afterwards no event and no operation refers to the endpoint. */
static void release_handle(struct ep *ep)
{
	struct fabric *fabric = ep->domain->fabric;

	pthread_mutex_lock(&fabric->lock);
	if (ep->request)
		request_refuse(ep->request);
	if (ep->handle) {
		dat_ep_free(ep->handle);
		eq_forget(ep->eq, &ep->fid.fid);
	}
	list_remove(&ep->ending_node);
	ep->handle = DAT_HANDLE_NULL;
	pthread_mutex_unlock(&fabric->lock);
	ep_collect(ep);
	/* DAT cannot flush an endpoint that has never tried to connect. */
	if (ep->state == EP_IDLE && ep->protocol == PROTOCOL_HEADED && ep->rx.cq)
		pool_reclaim(&ep->rx.cq->pool, ep);
}

void ep_collect(const struct ep *ep)
{
	if (ep->tx.cq)
		cq_collect(ep->tx.cq);
	if (ep->rx.cq && ep->rx.cq != ep->tx.cq)
		cq_collect(ep->rx.cq);
}

static int ep_close(struct fid *fid)
{
	struct ep *ep = (struct ep *)fid;
	struct cq *tx_cq = ep->tx.cq;
	struct cq *rx_cq = ep->rx.cq;

	/* libfabric says that closing discards in silence, but rxm needs its buffers back. */
	ep->discarding = ep->protocol == PROTOCOL_HEADED;
	if (ep->handle)
		linger(ep);
	release_handle(ep);
	if (ep->srx)
		ep->srx->users--;
	if (ep->eq)
		ep->eq->users--;
	ep->domain->users--;
	/* rxm reads the CQ after this, and posts to the endpoint for each message that it finds. */
	if (ep->protocol == PROTOCOL_PLAIN && rx_cq)
		cq_keep_closed(rx_cq, ep);
	else
		free(ep);
	if (tx_cq)
		tx_cq->users--;
	if (rx_cq)
		rx_cq->users--;
	return 0;
}

/* A handle is a request to accept, or a passive endpoint that hands its name over. */
static int take_handle(struct ep *ep, struct fid *handle)
{
	struct fabric *fabric = ep->domain->fabric;

	pthread_mutex_lock(&fabric->lock);

	struct request *request = request_find(fabric, handle);
	const bool is_free = request && !request->ep;
	if (is_free) {
		request->ep = ep;
		ep->request = request;
	}
	pthread_mutex_unlock(&fabric->lock);
	if (request || handle->fclass != FI_CLASS_PEP)
		return is_free ? 0 : -FI_EINVAL;
	ep->address = ((struct pep *)handle)->address;
	return 0;
}

static int configure(struct ep *ep, const struct fi_info *info)
{
	const struct adapter *adapter = ep->domain->fabric->adapter;
	const size_t fallback = MIN(DEFAULT_DEPTH, adapter->depth);
	const int error = fabric_take_name(ep->domain->fabric, &ep->address, info->src_addr,
					   info->src_addrlen);

	if (error)
		return error;
	if (info->dest_addr && !address_take_sized(&ep->peer, info->dest_addr, info->dest_addrlen))
		return -FI_EINVAL;
	ep->caps = info->caps;
	ep->protocol = ep->domain->protocol;
	ep->iov_limit = adapter->iov_limit;
	ep->max_rdma = adapter->max_rdma;
	ep->tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	ep->tx.size = info->tx_attr && info->tx_attr->size ? info->tx_attr->size : fallback;
	ep->rx.size = info->rx_attr && info->rx_attr->size ? info->rx_attr->size : fallback;
	if (ep->tx.size > INT32_MAX || ep->rx.size > INT32_MAX)
		return -FI_EINVAL;
	return info->handle ? take_handle(ep, info->handle) : 0;
}

int ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(ep_close, ep_bind, ep_control);
	static struct fi_ops_ep ops = ENDPOINT_OPS(ep_getopt);

	if (info->ep_attr && info->ep_attr->type && info->ep_attr->type != FI_EP_MSG)
		return -FI_EINVAL;

	struct ep *ep = heap_lines_zeroed(sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &fid_ops },
				   .ops = &ops,
				   .cm = &connection_ops,
				   .msg = &message_ops,
				   .rma = &rma_ops };
	ep->domain = (struct domain *)fid;
	list_init(&ep->ending_node);

	const int error = configure(ep, info);
	if (error) {
		free(ep);
		return error;
	}
	ep->domain->users++;
	*out = &ep->fid;
	return 0;
}
