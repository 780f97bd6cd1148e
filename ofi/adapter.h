/* DAT's adapters as libfabric sees them: which are offered, with what limits and addresses. */
#ifndef OFI_ADAPTER_H
#define OFI_ADAPTER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#include <dapl/kit/list.h>
#include <dapl/kit/log.h>

#include "tools/common/tool.h"

#include <rdma/fabric.h>

/* rxm uses no more segments than this. */
#define IOV_MAX_COUNT 4

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* What an open of the adapter has shown. It never changes, and lasts until libfabric unloads us. */
struct adapter {
	struct list node;
	char name[DAT_NAME_MAX_LENGTH];
	const char *objection; /* why it is not offered, or NULL */
	union address address;
	bool is_device, has_srq;
	bool acknowledges; /* a request that has completed has reached the peer */
	size_t depth, srq_depth, evd_length, iov_limit, reads;
	size_t max_message, max_rdma;
	size_t eps, evds, lmrs;
	size_t max_cm_data; /* that a connect, an accept and a reject can all carry */
};

/* NULL if it is not offered. `level` is that of the message which says why. */
const struct adapter *adapter_find(const char *name, enum log_level level);
/* Calls `visit` for each that is offered, in the order of preference, while it returns true. */
void adapters_each(bool (*visit)(const struct adapter *adapter, void *context), void *context);
void adapters_forget(void);

/* address.c */

/* Copies an IPv4 or IPv6 address, and clears all but its host and port. False for other kinds. */
bool address_take(union address *to, const void *from);
/* The same for one that has a size. */
bool address_take_sized(union address *to, const void *from, size_t size);
/* Returns 0 or a negative libfabric error. Without a node, the host is the wildcard. */
int address_resolve(union address *to, int family, const char *node, const char *service,
		    uint64_t flags);
size_t address_size(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
bool address_is_wildcard(const union address *address);
bool address_is_loopback(const union address *address);
bool address_same_host(const union address *one, const union address *other);
struct tool_text address_text(const union address *address);
/* As fi_getname answers. */
int address_give(const union address *address, void *to, size_t *size);
/* Replaces one of an fi_info's addresses. */
bool address_store(const union address *address, void **to, size_t *size);

#endif
