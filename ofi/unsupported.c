#include "ofi/unsupported.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return -FI_ENOSYS;
}

int no_control(struct fid *fid, int command, void *argument)
{
	return -FI_ENOSYS;
}

int no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	return -FI_ENOSYS;
}

int no_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **out)
{
	return -FI_ENOSYS;
}

int no_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context)
{
	return -FI_ENOSYS;
}

int no_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		   void *context)
{
	return -FI_ENOSYS;
}

int no_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context)
{
	return -FI_ENOSYS;
}

int no_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **out)
{
	return -FI_ENOSYS;
}

ssize_t no_cancel(struct fid *fid, void *context)
{
	return -FI_ENOSYS;
}

int no_getopt(struct fid *fid, int level, int name, void *value, size_t *size)
{
	return -FI_ENOPROTOOPT;
}

int no_setopt(struct fid *fid, int level, int name, const void *value, size_t size)
{
	return -FI_ENOPROTOOPT;
}

int no_tx_ctx(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **out,
	      void *context)
{
	return -FI_ENOSYS;
}

int no_rx_ctx(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **out,
	      void *context)
{
	return -FI_ENOSYS;
}

ssize_t no_size_left(struct fid_ep *ep)
{
	return -FI_ENOSYS;
}

int no_getpeer(struct fid_ep *ep, void *address, size_t *size)
{
	return -FI_ENOSYS;
}

int no_connect(struct fid_ep *ep, const void *address, const void *data, size_t size)
{
	return -FI_ENOSYS;
}

int no_listen(struct fid_pep *pep)
{
	return -FI_ENOSYS;
}

int no_accept(struct fid_ep *ep, const void *data, size_t size)
{
	return -FI_ENOSYS;
}

int no_reject(struct fid_pep *pep, struct fid *handle, const void *data, size_t size)
{
	return -FI_ENOSYS;
}

int no_shutdown(struct fid_ep *ep, uint64_t flags)
{
	return -FI_ENOSYS;
}

/* NOLINTEND(misc-unused-parameters) */
