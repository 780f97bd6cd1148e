/* An open adapter: what all its objects share. Under its lock, unless it says otherwise. */
#ifndef DAPL_COMMON_IA_H
#define DAPL_COMMON_IA_H

#include "dapl_common/object/object.h"
#include "dapl_common/runtime/runtime.h"

#define NAMED_ATTRS_MAX 48
#define NAMED_VALUE_MAX 128
#define KEY_CIPHER_ROUNDS 22

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `object` has to come first */
struct ia {
	struct object object;
	struct runtime runtime;

	/* What its transports say of themselves, put together. Fixed once it is open. */
	struct dapl_ia info;
	const struct adapter *adapter;
	DAT_COUNT max_depth; /* of a queue; DAPL_WR_MAX may lower what is reported */
	bool checks_memory;
	DAT_NAMED_ATTR named[NAMED_ATTRS_MAX];
	char named_values[NAMED_ATTRS_MAX][NAMED_VALUE_MAX];
	DAT_COUNT named_count;

	struct list objects[KIND_COUNT];
	DAT_COUNT object_counts[KIND_COUNT];
	uint32_t last_pz_id;
	uint64_t group_visits;
	struct evd *async_evd;
	bool failed;
	struct task failure;
	bool told_of_exit; /* under process_mutex */
	uint64_t counters[DCNT_IA_ALL_COUNTERS];
	uint64_t broken_count;	       /* of connections */
	struct status_channel *status; /* NULL if datstat cannot ask; fixed once it is open */

	/* memory/keys.h has the rules for these. */
	pthread_mutex_t keys_mutex;
	struct keymap local_keys, remote_keys;
	uint32_t key_room;
	_Atomic uint32_t last_key_epoch;
	uint64_t keys_drawn;
	uint16_t key_secret[KEY_CIPHER_ROUNDS];
};

/* `pub` is one of its transports'. */
static inline struct ia *ia_of(const struct dapl_ia *pub)
{
	return container_of(transport_of(pub)->runtime, struct ia, runtime);
}

static inline bool ia_has(const struct ia *ia, uint32_t features)
{
	return ia->info.features & features;
}

static inline const struct traits *ia_traits(const struct ia *ia)
{
	return traits_of(&ia->runtime);
}

/* For what only a device does, which is its adapter's only transport. */
#define DEVICE_OPS(ia) (&(ia)->runtime.transports[0].ops)
#define DEVICE_CALL(ia, operation, ...)                                                            \
	DEVICE_OPS(ia)->operation(&(ia)->runtime.transports[0].pub, __VA_ARGS__)

/* The handle by which the consumer knows the adapter. */
static inline DAT_IA_HANDLE ia_consumer_handle(struct ia *ia)
{
	DAT_IA_HANDLE handle;

	return dats_get_ia_handle(ia, &handle) == DAT_SUCCESS ? handle : ia;
}

#endif
