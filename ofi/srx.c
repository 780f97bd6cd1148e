/* Shared contexts. One for receives is an SRQ. One for transmits has nothing to hold. */
#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

static struct fi_ops_ep context_ops = ENDPOINT_OPS(no_getopt);

static int srx_close(struct fid *fid)
{
	struct srx *srx = (struct srx *)fid;

	if (srx->users)
		return -FI_EBUSY;
	dat_srq_free(srx->srq);
	pool_close(&srx->pool);
	srx->domain->users--;
	free(srx);
	return 0;
}

/* It needs no enabling, and takes that kindly. */
static int context_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE ? 0 : no_control(fid, command, argument);
}

int srx_open(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(srx_close, no_bind, context_control);
	struct domain *domain = (struct domain *)fid;
	const struct adapter *adapter = domain->fabric->adapter;

	if (!attr || attr->size > adapter->srq_depth)
		return adapter->has_srq ? -FI_EINVAL : -FI_ENOSYS;

	struct srx *srx = heap_lines_zeroed(sizeof(*srx));
	if (!srx)
		return -FI_ENOMEM;

	DAT_SRQ_ATTR limits = { .max_recv_dtos = (DAT_COUNT)attr->size,
				.max_recv_iov = receive_segments(domain) };
	const DAT_RETURN status =
		dat_srq_create(domain->fabric->ia, domain->pz, &limits, &srx->srq);
	if (status) {
		free(srx);
		return failure(domain->fabric, "create a shared receive context", status);
	}
	srx->fid = (struct fid_ep){ .fid = { FI_CLASS_SRX_CTX, context, &fid_ops },
				    .ops = &context_ops,
				    .msg = &shared_receive_ops };
	srx->domain = domain;
	/* Its endpoints may have different CQs. */
	pool_init(&srx->pool, domain, true);
	domain->users++;
	*out = &srx->fid;
	return 0;
}

struct stx {
	struct fid_stx fid;
	struct domain *domain;
};

static int stx_close(struct fid *fid)
{
	struct stx *stx = (struct stx *)fid;

	stx->domain->users--;
	free(stx);
	return 0;
}

/* Each connection has its own queue in DAT, so an endpoint that is bound to this keeps that. */
int stx_open(struct fid_domain *fid, struct fi_tx_attr *attr, struct fid_stx **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(stx_close, no_bind, context_control);
	struct stx *stx = heap_zeroed(sizeof(*stx));

	(void)attr;
	if (!stx)
		return -FI_ENOMEM;
	stx->fid = (struct fid_stx){ { FI_CLASS_STX_CTX, context, &fid_ops }, &context_ops };
	stx->domain = (struct domain *)fid;
	stx->domain->users++;
	*out = &stx->fid;
	return 0;
}
