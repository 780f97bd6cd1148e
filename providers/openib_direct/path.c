/* From what two sides know of each other to a connected QP. */
#include <sys/param.h>

#include "providers/openib_direct/direct.h"

#define PSN_MASK 0xffffffU

struct ibv_ah_attr path_to(const struct port *port, const struct cm_side *peer)
{
	const enum gid_class ours = gid_class_of(port->self.routable_gid);
	const bool routed = ours != GID_NONE && ours == gid_class_of(peer->routable_gid);
	const uint8_t *gid = routed ? peer->routable_gid : peer->address.gid;
	struct ibv_ah_attr attr = {
		.dlid = peer->address.lid,
		.sl = port->self.address.sl,
		.port_num = port->device.port,
		.is_global = port->global,
		.grh = { .hop_limit = port->hop_limit, .traffic_class = port->traffic_class },
	};

	/* Both GIDs of a packet have to be of one family. */
	if (ours != GID_NONE && gid_class_of(gid) == ours)
		attr.grh.sgid_index = port->routable_index;
	if (port->global)
		memcpy(attr.grh.dgid.raw, gid, CM_GID_SIZE);
	return attr;
}

struct cm_side path_describe(const struct dapl_ep *ep)
{
	const struct qp *qp = ep->provider;
	struct cm_side side = port_of(ep->ia)->self;

	side.address.qpn = qp->number;
	side.address.qp_type = ep->datagram ? IBV_QPT_UD : IBV_QPT_RC;
	side.reads_in = qp_reads_in(qp);
	return side;
}

/* Debian's peers always start at 1. Ours start where no packet of an earlier QP would fit. */
static uint32_t first_psn(const struct cm_side *sender, const struct cm_side *peer)
{
	return peer->incarnation ? (sender->id * 0x9e3779b1U) & PSN_MASK : 1;
}

bool path_connect(struct dapl_ep *ep, const struct cm_side *self, const struct cm_side *peer)
{
	const struct port *port = port_of(ep->ia);
	const struct device *device = &port->device;
	const bool says_mtu = peer->mtu >= IBV_MTU_256 && peer->mtu <= IBV_MTU_4096;
	struct qp *qp = ep->provider;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(device->mtu, says_mtu ? peer->mtu : IBV_MTU_2048),
		.dest_qp_num = peer->address.qpn,
		.rq_psn = first_psn(peer, peer),
		.sq_psn = first_psn(self, peer),
		.ah_attr = path_to(port, peer),
		.timeout = DEFAULT_ACK_TIMER,
		.retry_cnt = device->ack_retries,
		.rnr_retry = device->rnr_retries,
	};

	if (ep->datagram || peer->address.qp_type != IBV_QPT_RC)
		return ep->datagram && peer->address.qp_type == IBV_QPT_UD;
	if (!qp_advance(qp, &attr,
			IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
			qp_reads_in(qp)))
		return false;
	attr.qp_state = IBV_QPS_RTS;
	return qp_advance(qp, &attr,
			  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
			  MIN(qp_reads_out(qp), MAX(peer->reads_in, 1)));
}
