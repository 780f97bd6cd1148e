/* Service points of all three kinds, and the requests they receive. Under the adapter's lock. */
#ifndef DAPL_COMMON_SP_H
#define DAPL_COMMON_SP_H

#include "dapl_common/connection/connection.h"

struct sp {
	struct object object;
	DAT_CONN_QUAL qual;
	struct listening {
		struct dapl_sp pub;
		struct sp *sp;
	} on[DAPL_TRANSPORTS_MAX]; /* by transport */
	struct evd *evd;
	DAT_PSP_FLAGS flags;
	struct ep *ep; /* of an RSP */
	bool spent;    /* an RSP that has had its request */
	DAT_COMM comm; /* of a CSP */
	union dapl_address address;
};

struct cr {
	struct object object;
	struct transport *transport;
	void *request; /* the transport's */
	struct dapl_caller caller;
	DAT_CONN_QUAL qual;
	uint64_t since;
	struct ep *ep; /* reserved or made for it */
	_Alignas(max_align_t) uint8_t private_data[DAPL_PRIVATE_DATA_MAX];
};

struct sp *sp_find(const struct ia *ia, DAT_CONN_QUAL qual);
void sp_destroy(struct sp *sp);

/* Refuses the request as if nobody had listened. */
void cr_refuse(struct cr *cr);

#endif
