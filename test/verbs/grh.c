/*
 * A preload that lets Debian's ucm reach peers on its own RoCE port. That provider addresses by LID
 * alone, which Ethernet refuses, so each of its paths gets a routing header to the port's GID 0.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "test/common/next.h"

static void add_header(struct ibv_context *context, struct ibv_ah_attr *path)
{
	if (path->is_global)
		return;
	path->is_global = 1;
	path->grh = (struct ibv_global_route){ .hop_limit = 1 };
	if (ibv_query_gid(context, path->port_num, 0, &path->grh.dgid) != 0)
		abort();
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	add_header(pd->context, attr);
	return NEXT(ibv_create_ah)(pd, attr);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr_mask & IBV_QP_AV)
		add_header(qp->context, &attr->ah_attr);
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}
