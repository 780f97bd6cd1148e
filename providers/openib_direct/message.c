#include "providers/openib_direct/message.h"

#include <endian.h>
#include <string.h>

#define EXTENSION_MAGIC 0x4e754441U
#define FLAG_BROKEN 1
#define FLAG_NEEDS_GRH 2
#define FLAG_NAMED_BY_IPOIB 4

/* Everything is big-endian, except the family, which is the host's. */
struct wire_address {
	uint16_t family, lid;
	uint32_t qpn;
	uint8_t gid[CM_GID_SIZE];
	uint16_t port;
	uint8_t sl, qp_type;
};

/* In the place of the second alternate address, which Debian's providers leave zero. */
struct wire_extension {
	uint32_t magic;
	uint8_t version, flags;
	uint8_t first_versions, routable_versions;
	struct in_addr ipoib;
	uint8_t incarnation[8], to_incarnation[8];
};

struct wire_header {
	uint16_t version, op;
	uint16_t from_port, to_port;
	uint32_t from_cm_qpn, to_cm_qpn;
	uint16_t size, padding;
	uint32_t from_id, to_id;
	uint8_t reads_in, from_port_high, to_port_high, retries, mtu;
	uint8_t unused[3];
	struct wire_address from, to, routable;
	struct wire_extension extension;
};

_Static_assert(sizeof(struct wire_header) == CM_HEADER_SIZE, "there is no padding");
_Static_assert(sizeof(struct wire_address) == sizeof(union dapl_address), "one fits the other");

static struct wire_address address_to_wire(const struct cm_address *address)
{
	struct wire_address wire = { .family = AF_INET6,
				     .lid = htobe16(address->lid),
				     .qpn = htobe32(address->qpn),
				     .sl = address->sl,
				     .qp_type = address->qp_type };

	memcpy(wire.gid, address->gid, sizeof(wire.gid));
	return wire;
}

static struct cm_address address_from_wire(const struct wire_address *wire)
{
	struct cm_address address = { .qpn = be32toh(wire->qpn),
				      .lid = be16toh(wire->lid),
				      .sl = wire->sl,
				      .qp_type = wire->qp_type };

	memcpy(address.gid, wire->gid, sizeof(address.gid));
	return address;
}

union dapl_address cm_address_pack(const struct cm_address *address)
{
	const struct wire_address wire = address_to_wire(address);
	union dapl_address packed;

	memcpy(&packed, &wire, sizeof(packed));
	return packed;
}

struct cm_address cm_address_unpack(const union dapl_address *packed)
{
	struct wire_address wire;

	memcpy(&wire, packed, sizeof(wire));
	return address_from_wire(&wire);
}

size_t cm_encode(const struct cm_message *message, uint8_t bytes[CM_MESSAGE_MAX])
{
	const struct cm_side *from = &message->from;
	const uint64_t incarnations[] = { htobe64(from->incarnation),
					  htobe64(message->to_incarnation) };
	struct wire_header header = {
		.version = htobe16(CM_VERSION),
		.op = htobe16(message->op),
		.from_port = htobe16((uint16_t)from->port),
		.to_port = htobe16((uint16_t)message->to_port),
		.from_cm_qpn = htobe32(from->cm_qpn),
		.to_cm_qpn = htobe32(message->to_cm_qpn),
		.size = htobe16(message->size),
		.from_id = htobe32(from->id),
		.to_id = htobe32(message->to_id),
		.reads_in = from->reads_in,
		.from_port_high = (uint8_t)(from->port >> 16),
		.to_port_high = (uint8_t)(message->to_port >> 16),
		.retries = message->retries,
		.mtu = from->mtu,
		.from = address_to_wire(&from->address),
	};

	memcpy(&header.to, &message->to, sizeof(header.to));
	if (from->incarnation) {
		memcpy(header.routable.gid, from->routable_gid, CM_GID_SIZE);
		header.extension.magic = htobe32(EXTENSION_MAGIC);
		header.extension.version = CM_EXTENSION_VERSION;
		header.extension.flags = (message->broken ? FLAG_BROKEN : 0) |
					 (from->needs_grh ? FLAG_NEEDS_GRH : 0) |
					 (from->named_by_ipoib ? FLAG_NAMED_BY_IPOIB : 0);
		header.extension.first_versions = from->first_versions;
		header.extension.routable_versions = from->routable_versions;
		header.extension.ipoib = from->ipoib;
		memcpy(header.extension.incarnation, &incarnations[0], sizeof(incarnations[0]));
		memcpy(header.extension.to_incarnation, &incarnations[1], sizeof(incarnations[1]));
	}
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), message->data, message->size);
	return sizeof(header) + message->size;
}

static bool carries_data(unsigned int op)
{
	return op == CM_REQUEST || op == CM_REPLY || op == CM_REJECT;
}

/* In Debian's other messages the size is left over from the request. */
size_t cm_length(const uint8_t *bytes, size_t length)
{
	struct wire_header header;

	if (length < sizeof(header))
		return sizeof(header);
	memcpy(&header, bytes, sizeof(header));
	return sizeof(header) + (carries_data(be16toh(header.op)) ? be16toh(header.size) : 0);
}

static uint64_t read_64(const uint8_t *bytes)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return be64toh(value);
}

enum cm_decoding cm_decode(const uint8_t *bytes, size_t length, struct cm_message *message)
{
	const size_t whole = cm_length(bytes, length);
	struct wire_header header;

	if (length < sizeof(header))
		return CM_INCOMPLETE;
	memcpy(&header, bytes, sizeof(header));

	const unsigned int op = be16toh(header.op);
	const bool ours = be32toh(header.extension.magic) == EXTENSION_MAGIC;
	if (((op < CM_REQUEST || op > CM_DISCONNECTED) && op != CM_WAIT) || whole > CM_MESSAGE_MAX)
		return CM_MALFORMED;
	if (be16toh(header.version) < CM_VERSION_MIN ||
	    (ours && header.extension.version != CM_EXTENSION_VERSION))
		return CM_OTHER_VERSION;
	if (length < whole)
		return CM_INCOMPLETE;

	*message = (struct cm_message){
		.op = (enum cm_op)op,
		.from = { .address = address_from_wire(&header.from),
			  .id = be32toh(header.from_id),
			  .port = (uint32_t)header.from_port_high << 16 | be16toh(header.from_port),
			  .cm_qpn = be32toh(header.from_cm_qpn),
			  .reads_in = header.reads_in,
			  .mtu = be16toh(header.version) >= CM_VERSION ? header.mtu : 0 },
		.to_id = be32toh(header.to_id),
		.to_port = (uint32_t)header.to_port_high << 16 | be16toh(header.to_port),
		.to_cm_qpn = be32toh(header.to_cm_qpn),
		.retries = header.retries,
		.size = (uint8_t)(whole - sizeof(header)),
	};
	memcpy(&message->to, &header.to, sizeof(message->to));
	memcpy(message->data, bytes + sizeof(header), message->size);
	if (ours && read_64(header.extension.incarnation)) {
		memcpy(message->from.routable_gid, header.routable.gid, CM_GID_SIZE);
		message->from.incarnation = read_64(header.extension.incarnation);
		message->to_incarnation = read_64(header.extension.to_incarnation);
		message->broken = header.extension.flags & FLAG_BROKEN;
		message->from.needs_grh = header.extension.flags & FLAG_NEEDS_GRH;
		message->from.named_by_ipoib = header.extension.flags & FLAG_NAMED_BY_IPOIB;
		message->from.first_versions = header.extension.first_versions;
		message->from.routable_versions = header.extension.routable_versions;
		message->from.ipoib = header.extension.ipoib;
	}
	return CM_DECODED;
}

/* Debian's ucm leaves the request's size in a reply or a reject that has no data. */
enum cm_decoding cm_decode_datagram(const uint8_t *bytes, size_t length, struct cm_message *message)
{
	struct wire_header header;

	if (length != sizeof(header))
		return cm_decode(bytes, length, message);
	memcpy(&header, bytes, sizeof(header));
	header.size = 0;
	return cm_decode((const uint8_t *)&header, length, message);
}
