/*
 * ucm's addresses. Consumers pass on 16 bytes of one, or only an IPv4 address, and some put the
 * qualifier in its port field.
 *
 * So a RoCE port that has an IPv4 address uses it, with the CM QP's number in sin_zero. An
 * InfiniBand port keeps the form that Debian's peers need, whose port field is the LID. They take
 * no GID from it, so the subnet's prefix, which a caller knows anyway, makes way for the LID again.
 */
#include "providers/ucm/ucm.h"

#define FIRST_MULTICAST_LID 0xc000

/* All big-endian. */
struct ip_mark {
	uint32_t qpn, check;
};

struct lid_mark {
	uint16_t lid, check;
	struct in_addr ipoib;
};

static uint32_t check_value(uint32_t number, struct in_addr host)
{
	return htonl(((number ^ ntohl(host.s_addr)) * 0x9e3779b1U) ^ 0x55434d31U);
}

static uint16_t lid_check_value(uint32_t qpn, uint16_t lid, struct in_addr ipoib)
{
	return htons((uint16_t)(ntohl(check_value(qpn * 0x10001U + lid, ipoib)) >> 16));
}

union dapl_address ipv4_address(struct in_addr host, uint16_t port)
{
	union dapl_address address;

	memset(&address, 0, sizeof(address));
	address.in = (struct sockaddr_in){ .sin_family = AF_INET,
					   .sin_port = htons(port),
					   .sin_addr = host };
	return address;
}

union dapl_address ucm_address(const struct cm_side *side)
{
	const enum gid_class class = gid_class_of(side->routable_gid);
	struct cm_address address = side->address;

	if (class == GID_IPV4 || side->named_by_ipoib) {
		union dapl_address ip = class == GID_IPV4 ? address_of_gid(side->routable_gid)
							  : ipv4_address(side->ipoib, 0);
		const struct ip_mark mark = { htonl(side->cm_qpn),
					      check_value(side->cm_qpn, ip.in.sin_addr) };

		memcpy(ip.in.sin_zero, &mark, sizeof(mark));
		return ip;
	}
	if (class == GID_IPV6) {
		memcpy(address.gid, side->routable_gid, CM_GID_SIZE);
	} else if (address.lid && side->incarnation && !side->needs_grh) {
		const struct lid_mark mark = {
			htons(address.lid), lid_check_value(side->cm_qpn, address.lid, side->ipoib),
			side->ipoib
		};

		memcpy(address.gid, &mark, sizeof(mark));
	}
	address.qpn = side->cm_qpn;
	address.qp_type = IBV_QPT_UD;
	return cm_address_pack(&address);
}

/* A port field that holds anything but the qualifier or 0 is a LID that the consumer means. */
static void read_lid_mark(const struct port *port, struct cm_side *side)
{
	const uint16_t field = side->address.lid;
	struct lid_mark mark;

	memcpy(&mark, side->address.gid, sizeof(mark));

	const uint16_t lid = ntohs(mark.lid);
	if (!lid || lid >= FIRST_MULTICAST_LID ||
	    mark.check != lid_check_value(side->cm_qpn, lid, mark.ipoib))
		return;
	memcpy(side->address.gid, port->self.address.gid, sizeof(mark));
	if (!field || field == side->port || __builtin_bswap16(field) == side->port)
		side->address.lid = lid;
	if (side->address.lid == lid)
		side->ipoib = mark.ipoib;
}

struct cm_side ucm_destination(const struct port *port, const union dapl_address *address,
			       uint16_t qualifier)
{
	struct cm_side side = { .port = qualifier };
	struct ip_mark mark;

	if (address->any.sa_family == AF_INET6) {
		side.address = cm_address_unpack(address);
		side.cm_qpn = side.address.qpn;
		if (!port->device.roce)
			read_lid_mark(port, &side);
		return side;
	}
	if (!port->device.roce)
		return side;
	memset(side.address.gid + 10, 0xff, 2);
	memcpy(side.address.gid + 12, &address->in.sin_addr, sizeof(address->in.sin_addr));
	memcpy(&mark, address->in.sin_zero, sizeof(mark));
	if (mark.check == check_value(ntohl(mark.qpn), address->in.sin_addr))
		side.cm_qpn = ntohl(mark.qpn);
	return side;
}
