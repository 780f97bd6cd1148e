/*
 * What every handle points at. Objects come from per-kind pools whose memory is never returned, so
 * the header of a freed object can still be read and says that it is free.
 */
#ifndef DAPL_COMMON_OBJECT_H
#define DAPL_COMMON_OBJECT_H

#include <dat2/dat_registry.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/list.h>
#include <dapl/provider.h>

#include "base/handle.h"

#define KIND_COUNT (DAT_HANDLE_TYPE_CSP + 1)

/* A live object's tag is this plus its kind, which no other provider's is likely to be. */
#define TAG_BASE 0x4e754400U

/* DAT has no subtype for an EVD as such. */
#define DAT_INVALID_HANDLE_EVD DAT_INVALID_HANDLE1
#define BAD_HANDLE(which) DAPL_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE##which)
#define BAD_ARGUMENT(number) DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG##number)
#define BAD_STATE(which) DAPL_ERROR(DAT_INVALID_STATE, DAT_INVALID_STATE_##which)

struct ia;
struct lane;

struct object {
	const DAT_PROVIDER *table; /* first, for the registry's dispatch */
	_Atomic uint32_t tag;
	_Atomic uint32_t generation; /* counts the slot's lives; changed under process_mutex */
	struct lane *_Atomic lane;   /* that guards it if it is in a group, and otherwise any */
	struct ia *_Atomic ia;
	union {
		struct list node; /* on its adapter's list of this kind */
		/* A leak checker doubts a block that only a pointer into its middle leads to. */
		struct object *next_free;
	};
	_Atomic uint64_t context;

	/* See group.h. The first is under its lane's lock, and the second NULL if it is in none. */
	uint32_t calls_to_stay;
	void (*moved)(struct object *object, struct lane *from);
	struct list bonds;
	struct object *next_in_group;
	uint64_t visit, moved_at;
	uint32_t stay;
};

/*
 * A slot of `size` bytes, zeroed from offset `kept` on. What lies before that survives freeing, and
 * is zero only at first.
 */
void *pool_take(DAT_HANDLE_TYPE kind, size_t size, size_t kept);
void pool_return(struct object *object, DAT_HANDLE_TYPE kind);

/* A zeroed object of the adapter, or NULL if the adapter has its limit or memory is short. */
void *object_new(struct ia *ia, DAT_HANDLE_TYPE kind, size_t size);
/* Its lane is held, and it has no bonds left. */
void object_free(struct object *object);

static inline DAT_HANDLE_TYPE object_kind(const struct object *object)
{
	return (DAT_HANDLE_TYPE)(load_relaxed(&object->tag) - TAG_BASE);
}

/* The object behind a handle if it is live, of this kind and of this adapter; otherwise NULL. */
static inline void *object_of(const struct ia *ia, DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct object *object = handle;

	if (!handle_is_pointer(handle) || object_kind(object) != kind ||
	    load_relaxed(&object->ia) != ia)
		return NULL;
	return object;
}

#endif
