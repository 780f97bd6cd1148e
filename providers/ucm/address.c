/*
 * ucm's addresses. Consumers pass on 16 bytes of one, or only an IPv4 address. So a port that has
 * such an address uses it, with the CM QP's number and a check value in sin_zero.
 */
#include "providers/ucm/ucm.h"

struct mark {
	uint32_t qpn, check; /* big-endian */
};

static uint32_t check_value(uint32_t qpn, struct in_addr host)
{
	return htonl(((qpn ^ ntohl(host.s_addr)) * 0x9e3779b1U) ^ 0x55434d31U);
}

union dapl_address ucm_address(const struct cm_side *side)
{
	const enum gid_class class = gid_class_of(side->routable_gid);
	struct cm_address address = side->address;

	if (class == GID_IPV4) {
		union dapl_address ip = address_of_gid(side->routable_gid);
		const struct mark mark = { htonl(side->cm_qpn),
					   check_value(side->cm_qpn, ip.in.sin_addr) };

		memcpy(ip.in.sin_zero, &mark, sizeof(mark));
		return ip;
	}
	if (class == GID_IPV6)
		memcpy(address.gid, side->routable_gid, CM_GID_SIZE);
	address.qpn = side->cm_qpn;
	address.qp_type = IBV_QPT_UD;
	return cm_address_pack(&address);
}

struct cm_side ucm_destination(const union dapl_address *address)
{
	struct cm_side side = { 0 };
	struct mark mark;

	if (address->any.sa_family == AF_INET6) {
		side.address = cm_address_unpack(address);
		side.cm_qpn = side.address.qpn;
		return side;
	}
	memset(side.address.gid + 10, 0xff, 2);
	memcpy(side.address.gid + 12, &address->in.sin_addr, sizeof(address->in.sin_addr));
	memcpy(&mark, address->in.sin_zero, sizeof(mark));
	if (mark.check == check_value(ntohl(mark.qpn), address->in.sin_addr))
		side.cm_qpn = ntohl(mark.qpn);
	return side;
}
