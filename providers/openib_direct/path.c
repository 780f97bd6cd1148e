/* From what two sides know of each other to the way between them. Both come to the same. */
#include <sys/param.h>

#include <dapl/kit/log.h>

#include "providers/openib_direct/direct.h"

#define PSN_MASK 0xffffffU

#define BOTH_VERSIONS (ROCE_VERSION_1 | ROCE_VERSION_2)

static struct ibv_ah_attr path_by(const struct port *port, const struct cm_side *peer,
				  const uint8_t *gid, uint8_t index)
{
	struct ibv_ah_attr path = {
		.dlid = peer->address.lid,
		.sl = port->self.address.sl,
		.port_num = port->device.port,
		.is_global = gid != NULL,
		.grh = { .sgid_index = index,
			 .hop_limit = port->hop_limit,
			 .traffic_class = port->traffic_class },
	};

	if (gid)
		memcpy(path.grh.dgid.raw, gid, CM_GID_SIZE);
	return path;
}

struct roce_choice {
	const uint8_t *gid;
	const struct gid_entries *source;
	uint8_t ours, theirs; /* versions */
	bool routed;
};

/* By the routable GIDs if they are of one family and can agree, and else to the peer's first. */
static struct roce_choice choose_gids(const struct port *port, const struct cm_side *peer)
{
	const struct cm_side *self = &port->self;
	const enum gid_class ours = gid_class_of(self->routable_gid);
	const bool routed =
		ours != GID_NONE && ours == gid_class_of(peer->routable_gid) &&
		(!peer->routable_versions || (peer->routable_versions & self->routable_versions));
	const uint8_t *gid = routed ? peer->routable_gid : peer->address.gid;
	/* Both GIDs of a packet have to be of one family. */
	const bool from_routable = ours != GID_NONE && gid_class_of(gid) == ours;

	return (struct roce_choice){
		.gid = gid,
		.source = from_routable ? &port->routable : &port->first,
		.ours = from_routable ? self->routable_versions : self->first_versions,
		.theirs = routed ? peer->routable_versions : peer->first_versions,
		.routed = routed,
	};
}

bool path_to(const struct port *port, const struct cm_side *peer, struct ibv_ah_attr *path)
{
	if (!port->device.roce) {
		const bool global = port->self.needs_grh || peer->needs_grh;

		*path = path_by(port, peer, global ? peer->address.gid : NULL, port->first.usual);
		return true;
	}

	const struct roce_choice choice = choose_gids(port, peer);
	const uint8_t common = choice.ours & choice.theirs;
	uint8_t index = choice.source->usual;
	/* Only version 2 crosses routers, and only version 1 does without IPv6 on the link. */
	if (common == ROCE_VERSION_2 || (common == BOTH_VERSIONS && choice.routed))
		index = choice.source->of_version_2;
	else if (common)
		index = choice.source->of_version_1;
	*path = path_by(port, peer, choice.gid, index);
	return common || !choice.ours || !choice.theirs;
}

bool path_alternative(const struct port *port, const struct cm_side *peer, struct ibv_ah_attr *path)
{
	if (!port->device.roce) {
		*path = path_by(port, peer, peer->address.gid, port->first.usual);
		return !port->self.needs_grh && !peer->needs_grh &&
		       gid_class_of(peer->address.gid) != GID_NONE;
	}

	const struct roce_choice choice = choose_gids(port, peer);
	const struct gid_entries *source = choice.source;
	*path = path_by(port, peer, choice.gid,
			source->usual == source->of_version_1 ? source->of_version_2
							      : source->of_version_1);
	return choice.ours == BOTH_VERSIONS && !choice.theirs;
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

bool path_attributes(const struct port *port, const struct cm_side *self,
		     const struct cm_side *peer, struct ibv_qp_attr *attr)
{
	const struct device *device = &port->device;
	const bool says_mtu = peer->mtu >= IBV_MTU_256 && peer->mtu <= IBV_MTU_4096;

	*attr = (struct ibv_qp_attr){
		.path_mtu = MIN(device->mtu, says_mtu ? peer->mtu : IBV_MTU_2048),
		.pkey_index = device->pkey_index,
		.dest_qp_num = peer->address.qpn,
		.rq_psn = first_psn(peer, peer),
		.sq_psn = first_psn(self, peer),
		.timeout = DEFAULT_ACK_TIMER,
		.retry_cnt = device->ack_retries,
		.rnr_retry = device->rnr_retries,
	};
	if (path_to(port, peer, &attr->ah_attr))
		return true;
	log_error("%s: cannot connect: the peer's port has no RoCE version that ours has "
		  "(see NUDAPL_GID_INDEX)",
		  device->ia->name);
	return false;
}
