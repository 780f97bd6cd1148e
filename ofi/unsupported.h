/* The operations that this provider does not have. libfabric calls them without looking. */
#ifndef OFI_UNSUPPORTED_H
#define OFI_UNSUPPORTED_H

#include "ofi/ofi.h"

int no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int no_control(struct fid *fid, int command, void *argument);
/* This also tells rxm that there is no flow control. It relies on sends that wait. */
int no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

int no_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **out);
int no_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context);
int no_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		   void *context);
int no_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context);
int no_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **out);

ssize_t no_cancel(struct fid *fid, void *context);
int no_getopt(struct fid *fid, int level, int name, void *value, size_t *size);
int no_setopt(struct fid *fid, int level, int name, const void *value, size_t size);
int no_tx_ctx(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **out,
	      void *context);
int no_rx_ctx(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **out,
	      void *context);
ssize_t no_size_left(struct fid_ep *ep);

int no_getpeer(struct fid_ep *ep, void *address, size_t *size);
int no_connect(struct fid_ep *ep, const void *address, const void *data, size_t size);
int no_listen(struct fid_pep *pep);
int no_accept(struct fid_ep *ep, const void *data, size_t size);
int no_reject(struct fid_pep *pep, struct fid *handle, const void *data, size_t size);
int no_shutdown(struct fid_ep *ep, uint64_t flags);

#define FID_OPS(close_, bind_, control_)                                                           \
	{                                                                                          \
		.size = sizeof(struct fi_ops), .close = (close_), .bind = (bind_),                 \
		.control = (control_), .ops_open = no_ops_open                                     \
	}

#define ENDPOINT_OPS(getopt_)                                                                      \
	{                                                                                          \
		.size = sizeof(struct fi_ops_ep), .cancel = no_cancel, .getopt = (getopt_),        \
		.setopt = no_setopt, .tx_ctx = no_tx_ctx, .rx_ctx = no_rx_ctx,                     \
		.rx_size_left = no_size_left, .tx_size_left = no_size_left                         \
	}

#endif
