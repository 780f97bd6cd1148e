/*
 * A preload for Debian's providers in a guest. They stop a QP as soon as the peer's goodbye comes,
 * so the device first gets to handle the acknowledgements that it has received. Those that are
 * still on their way get no help.
 */
#include <infiniband/verbs.h>

#include "test/common/next.h"
#include "test/verbs/workers.h"

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if ((attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR)
		await_kernel_threads();
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}
