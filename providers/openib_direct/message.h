/* The message by which ucm and scm set up connections. docs/verbs.md has its layout. */
#ifndef PROVIDERS_OPENIB_DIRECT_MESSAGE_H
#define PROVIDERS_OPENIB_DIRECT_MESSAGE_H

#include <dapl/provider.h>

#define CM_VERSION 9
#define CM_VERSION_MIN 8
#define CM_EXTENSION_VERSION 1

#define CM_HEADER_SIZE 148
#define CM_DATA_MAX 68
#define CM_MESSAGE_MAX (CM_HEADER_SIZE + CM_DATA_MAX)
#define CM_GID_SIZE 16

enum cm_op {
	CM_REQUEST = 1,
	CM_REPLY,
	CM_REJECT, /* by the consumer */
	CM_REFUSE,
	CM_READY,
	CM_DISCONNECT,
	CM_DISCONNECTED,
	CM_WAIT = 0x100, /* ours alone: Debian's providers take it for a refusal */
};

/* A QP on a port. As an adapter's address it takes the place of a sockaddr_in6. */
struct cm_address {
	uint8_t gid[CM_GID_SIZE];
	uint32_t qpn;
	uint16_t lid;
	uint8_t sl;
	uint8_t qp_type; /* enum ibv_qp_type */
};

enum roce_version {
	ROCE_VERSION_1 = 1,
	ROCE_VERSION_2 = 2,
};

/* What one side tells the other about itself. */
struct cm_side {
	struct cm_address address;	   /* of the data QP, with GID 0 */
	uint8_t routable_gid[CM_GID_SIZE]; /* or zeros */
	uint64_t incarnation; /* drawn when its adapter opened; 0 if it is not NuDAPL */
	uint32_t id;	      /* of the connection */
	uint32_t port;	      /* 24 bits */
	uint32_t cm_qpn;
	uint8_t reads_in;
	uint8_t mtu; /* enum ibv_mtu, or 0 */
	/* RoCE: the versions that each of the two GIDs has, or 0 if it does not say. */
	uint8_t first_versions, routable_versions;
	/* InfiniBand. */
	bool needs_grh;
	bool named_by_ipoib;  /* that is its adapter's address */
	struct in_addr ipoib; /* where its ucm can be looked up, or 0 */
};

struct cm_message {
	enum cm_op op;
	struct cm_side from;
	union dapl_address to; /* the peer's for ucm, and the sender's socket address for scm */
	uint64_t to_incarnation;
	uint32_t to_id, to_port, to_cm_qpn;
	uint8_t retries;
	bool broken; /* a disconnect after a failure */
	uint8_t size;
	uint8_t data[CM_DATA_MAX];
};

enum cm_decoding {
	CM_DECODED,
	CM_INCOMPLETE, /* the header, or the data that it announces, is not all there */
	CM_OTHER_VERSION,
	CM_MALFORMED,
};

/* Returns the length. */
size_t cm_encode(const struct cm_message *message, uint8_t bytes[CM_MESSAGE_MAX]);
enum cm_decoding cm_decode(const uint8_t *bytes, size_t length, struct cm_message *message);
/* The same for a whole datagram. One that ends with its header has no data, whatever it says. */
enum cm_decoding cm_decode_datagram(const uint8_t *bytes, size_t length,
				    struct cm_message *message);

/* How long the message is that begins with these bytes, as far as they show. */
size_t cm_length(const uint8_t *bytes, size_t length);

union dapl_address cm_address_pack(const struct cm_address *address);
struct cm_address cm_address_unpack(const union dapl_address *packed);

static inline struct dapl_private_data cm_data(const struct cm_message *message)
{
	return (struct dapl_private_data){ message->data, message->size };
}

#endif
