/* An open adapter, and how a call enters and leaves its lock. */
#ifndef DAPL_COMMON_IA_H
#define DAPL_COMMON_IA_H

#include "dapl_common/keys.h"
#include "dapl_common/lock.h"
#include "dapl_common/object.h"
#include "dapl_common/progress.h"
#include "dapl_common/reactor.h"

#define NAMED_ATTRS_MAX 48
#define NAMED_VALUE_MAX 64

/* A name that the registry has asked a provider library for. Never freed: handles point into it. */
struct adapter {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	const struct dapl_transport *transport;
	uint64_t registered; /* its place in the order of registration, or 0 */
	struct adapter *next;
	char params[];
};

struct ia {
	struct object object;
	struct lock lock; /* guards the rest, and every object of the adapter; outlives it */
	/* Endpoints whose connection is over, for ia_settle(). It outlives the adapter too, empty.
	 */
	struct list ending;

	struct dapl_ia pub;
	struct dapl_transport ops;
	struct key_table local_keys, remote_keys;
	struct progress progress;
	struct reactor reactor;

	const struct adapter *adapter;
	struct list objects[KIND_COUNT];
	DAT_COUNT object_counts[KIND_COUNT];
	DAT_COUNT max_depth; /* of a queue; DAPL_WR_MAX may lower what is reported */
	uint32_t last_pz_id;
	unsigned int visitors; /* calls that have let go of the lock and will come back */
	bool failed;
	bool checks_memory;
	bool told_of_exit; /* under process_mutex */

	struct evd *async_evd;
	struct list agents_due; /* CNOs */
	struct list mail;	/* events from other adapters; under process_mutex */
	_Atomic bool has_mail;

	DAT_NAMED_ATTR named[NAMED_ATTRS_MAX];
	char named_values[NAMED_ATTRS_MAX][NAMED_VALUE_MAX];
	DAT_COUNT named_count;
	uint64_t counters[DCNT_IA_ALL_COUNTERS];
};

static inline struct ia *ia_of(const struct dapl_ia *pub)
{
	return container_of(pub, struct ia, pub);
}

static inline bool ia_has(const struct ia *ia, uint32_t features)
{
	return ia->pub.features & features;
}

/* The handle by which the consumer knows the adapter. */
DAT_IA_HANDLE ia_consumer_handle(struct ia *ia);

const struct adapter *adapter_find(const char *name);
void ia_default_attributes(struct ia *ia);
void ia_finish_attributes(struct ia *ia);

void connections_finish(struct ia *ia);

/* Does what follows from a provider's reports, now that the provider has returned. */
static ALWAYS_INLINE void ia_settle(struct ia *ia)
{
	if (unlikely(!list_empty(&ia->ending)))
		connections_finish(ia);
}

/* Locks the adapter of a live object of this kind, or returns NULL. The handle is a pointer. */
static ALWAYS_INLINE struct ia *enter_fast(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct object *object = handle;

	/* Pairs with the store in object_new(). */
	if (unlikely(load_acquire(&object->tag) != TAG_BASE + kind))
		return NULL;

	struct ia *ia = load_relaxed(&object->ia);
	if (unlikely(!lock_acquire(&ia->lock)))
		return NULL;
	if (likely(object_kind(object) == kind && load_relaxed(&object->ia) == ia))
		return ia;
	lock_release(&ia->lock);
	return NULL;
}

static ALWAYS_INLINE void leave_fast(struct ia *ia)
{
	ia_settle(ia);
	lock_release(&ia->lock);
}

/*
 * The data path's usual case has a short way in, which only the lock's owner can take. Where this
 * or a check after it fails, the call starts over with enter_again().
 */
static ALWAYS_INLINE bool enter_as_owner(DAT_HANDLE handle, DAT_HANDLE_TYPE kind, struct ia **ia)
{
	const struct object *object = handle;

	/* Pairs with the store in object_new(). A freed object still names an adapter's slot. */
	*ia = load_acquire(&object->ia);
	return likely(lock_try_as_owner(&(*ia)->lock) && object_kind(object) == kind &&
		      load_relaxed(&object->ia) == *ia);
}

static ALWAYS_INLINE struct ia *enter_again(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	lock_retreat();
	return enter_fast(handle, kind);
}

/* Both return `status`, so that they can be tail calls. */
DAT_RETURN wake_revokers_and_return(DAT_RETURN status);
DAT_RETURN settle_and_leave(struct ia *ia, DAT_RETURN status);

/* For a call that has not let go of the lock since enter_as_owner(). */
static ALWAYS_INLINE DAT_RETURN leave_as_owner(DAT_RETURN status)
{
	return lock_step_outside() ? wake_revokers_and_return(status) : status;
}

/* The same if the provider has been called meanwhile. */
static ALWAYS_INLINE DAT_RETURN settle_as_owner(struct ia *ia, DAT_RETURN status)
{
	return likely(list_empty(&ia->ending)) ? leave_as_owner(status)
					       : settle_and_leave(ia, status);
}

/* Entering and leaving off the data path, where cancellation has to be held off too. */
struct ia *enter(DAT_HANDLE handle, DAT_HANDLE_TYPE kind);
struct ia *enter_any(DAT_HANDLE handle);
DAT_RETURN leave(struct ia *ia, DAT_RETURN status);
/* The part of leave() that is left to do when the adapter is gone. */
void allow_cancellation(void);

/* Lets go of the lock for a while. The adapter stays open until ia_step_in(). */
void ia_step_out(struct ia *ia);
void ia_step_in(struct ia *ia);
/* Whether this thread is between those two, as it is when a signal handler has interrupted it. */
bool ia_is_visited_by_this_thread(const struct ia *ia);

#endif
