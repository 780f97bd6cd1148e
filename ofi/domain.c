/* A domain is a PZ, and its memory regions are LMRs. A region's descriptor is its local key. */
#include <string.h>

#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

struct mr {
	struct fid_mr fid;
	struct domain *domain;
	DAT_LMR_HANDLE lmr;
	uint8_t stand_in; /* is registered for an empty region, which DAT refuses */
};

int domain_register(const struct domain *domain, const void *bytes, size_t size,
		    DAT_MEM_PRIV_FLAGS rights, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *key,
		    DAT_RMR_CONTEXT *remote_key)
{
	const DAT_REGION_DESCRIPTION where = { .for_va = (void *)bytes };
	const DAT_RETURN status =
		dat_lmr_create(domain->fabric->ia, DAT_MEM_TYPE_VIRTUAL, where, size, domain->pz,
			       rights, DAT_VA_TYPE_VA, lmr, key, remote_key, NULL, NULL);

	return status ? failure(domain->fabric, "register memory", status) : 0;
}

static int mr_close(struct fid *fid)
{
	struct mr *mr = (struct mr *)fid;
	const DAT_RETURN status = dat_lmr_free(mr->lmr);

	if (status)
		return failure(mr->domain->fabric, "free a memory region", status);
	mr->domain->users--;
	free(mr);
	return 0;
}

static DAT_MEM_PRIV_FLAGS rights_of(uint64_t access)
{
	unsigned int rights = DAT_MEM_PRIV_LOCAL_READ_FLAG;

	if (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE))
		rights |= DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	if (access & FI_REMOTE_WRITE)
		rights |= DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	if (access & FI_REMOTE_READ)
		rights |= DAT_MEM_PRIV_REMOTE_READ_FLAG;
	return (DAT_MEM_PRIV_FLAGS)rights;
}

static int mr_reg(struct fid *fid, const void *bytes, size_t size, uint64_t access, uint64_t offset,
		  uint64_t requested_key, uint64_t flags, struct fid_mr **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(mr_close, no_bind, no_control);
	struct domain *domain = (struct domain *)fid;
	DAT_RMR_CONTEXT remote_key;
	DAT_LMR_CONTEXT key;

	(void)requested_key;
	if (offset)
		return -FI_EINVAL;
	if (flags & (FI_RMA_EVENT | FI_RMA_PMEM))
		return -FI_EBADFLAGS;

	struct mr *mr = heap_zeroed(sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;

	const int error = domain_register(domain, size ? bytes : &mr->stand_in, size ? size : 1,
					  rights_of(access), &mr->lmr, &key, &remote_key);
	if (error) {
		free(mr);
		return error;
	}
	mr->fid = (struct fid_mr){ { FI_CLASS_MR, context, &fid_ops },
				   (void *)(uintptr_t)key,
				   remote_key };
	mr->domain = domain;
	domain->users++;
	*out = &mr->fid;
	return 0;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **out,
		   void *context)
{
	if (count > 1)
		return -FI_EINVAL;
	return mr_reg(fid, count ? iov->iov_base : NULL, count ? iov->iov_len : 0, access, offset,
		      requested_key, flags, out, context);
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **out)
{
	return mr_regv(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, out, attr->context);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->users)
		return -FI_EBUSY;
	dat_pz_free(domain->pz);
	if (domain->eq)
		domain->eq->users--;
	domain->fabric->users--;
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct domain *domain = (struct domain *)fid;

	/* A flag asks for something like registering in the background. */
	return flags ? -FI_ENOSYS : eq_bind((struct eq *)other, domain->fabric, &domain->eq);
}

int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **out,
		void *context)
{
	static struct fi_ops fid_ops = FID_OPS(domain_close, domain_bind, no_control);
	static struct fi_ops_domain ops = { .size = sizeof(ops),
					    .av_open = no_av_open,
					    .cq_open = cq_open,
					    .endpoint = ep_open,
					    .scalable_ep = no_scalable_ep,
					    .cntr_open = no_cntr_open,
					    .poll_open = no_poll_open,
					    .stx_ctx = stx_open,
					    .srx_ctx = srx_open };
	static struct fi_ops_mr mr_ops = { sizeof(mr_ops), mr_reg, mr_regv, mr_regattr };
	struct fabric *fabric = (struct fabric *)fid;
	const struct fi_domain_attr *attr = info->domain_attr;

	if (!attr || (attr->name && strcmp(attr->name, fabric->adapter->name) != 0)) {
		log_error("%s: libfabric's domain must have the name of its fabric",
			  fabric->adapter->name);
		return -FI_EINVAL;
	}

	struct domain *domain = heap_zeroed(sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;

	const DAT_RETURN status = dat_pz_create(fabric->ia, &domain->pz);
	if (status) {
		free(domain);
		return failure(fabric, "create a domain", status);
	}
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &fid_ops }, &ops, &mr_ops };
	domain->fabric = fabric;
	domain->protocol = info_protocol(info);
	domain->threads_share_cqs =
		attr->threading != FI_THREAD_DOMAIN && attr->threading != FI_THREAD_COMPLETION;
	fabric->users++;
	*out = &domain->fid;
	return 0;
}
