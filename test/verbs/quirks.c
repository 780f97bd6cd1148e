#include "test/verbs/quirks.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#define REAL(function) ((__typeof__(&(function)))dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

struct quirks quirks;

static struct ibv_context_ops driver;

static void note_list(const struct ibv_sge *list, int count)
{
	if (count)
		return;
	quirks.empty_posts++;
	quirks.stale_lists += !list || list->addr || list->length || list->lkey;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	const bool is_empty_write = wr->opcode == IBV_WR_RDMA_WRITE && !wr->num_sge;

	if (wr->opcode <= IBV_WR_RDMA_READ)
		note_list(wr->sg_list, wr->num_sge);
	quirks.empty_writes += is_empty_write;
	quirks.writes_to_key_0 += is_empty_write && !wr->wr.rdma.rkey;
	return driver.post_send(qp, wr, refused);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	note_list(wr->sg_list, wr->num_sge);
	return driver.post_recv(qp, wr, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	note_list(wr->sg_list, wr->num_sge);
	return driver.post_srq_recv(srq, wr, refused);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *entries)
{
	const int count = driver.poll_cq(cq, room, entries);

	return count > 0 && quirks.failing_polls > 0 && quirks.failing_polls-- > 0 ? -1 : count;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (!context)
		return NULL;
	if (!driver.poll_cq)
		driver = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.post_srq_recv = post_srq_recv;
	context->ops.poll_cq = poll_cq;
	return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const int error = REAL(ibv_query_device)(context, device_attr);

	if (quirks.vendor)
		device_attr->vendor_id = quirks.vendor;
	return error;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	quirks.resizes++;
	return REAL(ibv_resize_cq)(cq, cqe);
}
