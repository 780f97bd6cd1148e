/* Shared receive queues on a device. */
#include <errno.h>
#include <stdlib.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/openib_common/openib.h"

DAT_RETURN openib_srq_open(struct dapl_ia *ia, struct dapl_srq *pub)
{
	struct ibv_srq_init_attr attr = {
		.srq_context = pub,
		.attr = { .max_wr = pub->depth, .max_sge = pub->max_segments },
	};
	struct device *device = device_of(ia);

	if (pub->max_segments > (uint32_t)device->attr.max_srq_sge) {
		log_error("%s: an SRQ's max_recv_iov is %u, and the device takes at most %d",
			  ia->name, pub->max_segments, device->attr.max_srq_sge);
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
	}

	struct srq *srq = heap_zeroed(sizeof(*srq));
	if (!srq)
		return DAPL_NO_MEMORY;
	*srq = (struct srq){
		.device = device, .zone = pub->pz->provider, .capacity = pub->depth, .users = 1
	};
	dapl_lanes_pause(ia);
	srq->verbs = ibv_create_srq(srq->zone->verbs, &attr);
	dapl_lanes_resume(ia);
	if (!srq->verbs) {
		const DAT_RETURN status =
			device_error(srq->device, "create a shared receive queue");

		free(srq);
		return status;
	}
	srq->zone->users++;
	pub->provider = srq;
	return DAT_SUCCESS;
}

void srq_release(struct srq *srq)
{
	if (--srq->users)
		return;
	ibv_destroy_srq(srq->verbs);
	zone_release(srq->zone);
	free(srq);
}

void openib_srq_close(struct dapl_ia *ia, struct dapl_srq *pub)
{
	struct srq *srq = pub->provider;

	(void)ia;
	srq->verbs->srq_context = NULL;
	srq_release(srq);
}

DAT_RETURN openib_srq_post(struct dapl_srq *pub, struct dapl_work *work)
{
	const struct srq *srq = pub->provider;
	struct ibv_recv_wr *refused;
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)work | WORK_SHARED_RECEIVE };

	wr.num_sge = list_segments(srq->device, work, &wr.sg_list);
	if (unlikely(srq->device->under_valgrind))
		expect_device_write(work);

	const int error = ibv_post_srq_recv(srq->verbs, &wr, &refused);
	return unlikely(error) ? post_error(srq->device, error) : DAT_SUCCESS;
}

DAT_RETURN openib_srq_resize(struct dapl_ia *ia, struct dapl_srq *pub, uint32_t depth)
{
	struct srq *srq = pub->provider;
	struct ibv_srq_attr attr = { .max_wr = depth };
	const DAT_RETURN status = cq_grow_for_srq(device_of(ia), srq, depth);

	if (status)
		return status;
	errno = ibv_modify_srq(srq->verbs, &attr, IBV_SRQ_MAX_WR);
	if (errno)
		return device_error(srq->device, "enlarge a shared receive queue");
	srq->capacity = depth;
	return DAT_SUCCESS;
}

/* If the device cannot, the watermark still fires when the completions are polled. */
void openib_srq_watch(struct dapl_srq *pub, uint32_t level)
{
	const struct srq *srq = pub->provider;
	struct ibv_srq_attr attr = { .srq_limit = level };

	errno = ibv_modify_srq(srq->verbs, &attr, IBV_SRQ_LIMIT);
	if (errno)
		log_info("%s: the device cannot watch an SRQ's level: %m", srq->device->ia->name);
}
