/* The names that provider libraries have registered, and opening adapters by them. */
#ifndef DAPL_COMMON_ADAPTER_H
#define DAPL_COMMON_ADAPTER_H

#include <dapl/transport.h>

#include "dapl_common/object/enter.h"

/* A provider's tables, in the common layer's terms. */
struct provider {
	const void *identity; /* the address that it has registered */
	size_t transport_count;
	struct transport_ops ops[DAPL_TRANSPORTS_MAX];
	/* What is wrong with the way that a transport has described itself in ia_open, or NULL. */
	const char *(*contradiction)(const struct transport *transport);
	struct dapl_transport version1; /* if that is what it has */
};

/* A name that the registry has asked a provider library for. Never freed: handles point into it. */
struct adapter {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	struct provider provider;
	uint64_t registered; /* its place in the order of registration, or 0 */
	struct adapter *next;
	char params[];
};

/* adapter.c */

void adapter_add(const struct provider *provider, const DAT_PROVIDER_INFO *info,
		 const char *params);
void adapter_remove(const void *identity, const DAT_PROVIDER_INFO *info);
const struct adapter *adapter_find(const char *name);

/* tables.c */

/* Operations that do nothing, for those that a table leaves out. */
extern const struct transport_ops default_ops;
/* Copies as much of a provider's table as both sides know, or logs that its version differs. */
bool table_read(void *to, size_t size, const void *table, uint32_t version,
		const DAT_PROVIDER_INFO *info);
void log_lacking(const DAT_PROVIDER_INFO *info, const char *operation);

/* With `ops`, `table` and `info` in scope, in a function that returns false to refuse. */
#define TAKE(name) (ops->name = table->name ? table->name : ops->name)
#define REQUIRE(name)                                                                              \
	if (!table->name)                                                                          \
		return log_lacking(info, #name), false;                                            \
	TAKE(name)

/* counters.c */

/* `which` is one counter of the handle's kind, or its ALL_COUNTERS. Without `values` it prints. */
DAT_RETURN counters_read(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset);
/* Starting a group of an adapter's counters clears it. Stopping one prints it. */
DAT_RETURN counters_switch(DAT_HANDLE handle, int group, bool on);

/* ia_attr.c */

/* Limits that suit a transport without a device. */
void ia_default_attributes(struct dapl_ia *pub);
void ia_finish_attributes(struct ia *ia);

#endif
