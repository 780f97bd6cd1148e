/* The pools, under process_mutex. */
#include "dapl_common/object/object.h"

#include <stdlib.h>
#include <string.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "dapl_common/object/ia.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(bytes, size)
#define ASAN_UNPOISON_MEMORY_REGION(bytes, size)
#endif

/* A freed handle stays invalid until this many more of its kind have been freed. */
#define QUARANTINE 32

static struct pool {
	struct object *oldest, *newest; /* of the free ones */
	size_t count, size, kept;
} pools[KIND_COUNT];

void *pool_take(DAT_HANDLE_TYPE kind, size_t size, size_t kept)
{
	struct pool *pool = &pools[kind];
	struct object *object = NULL;

	mutex_lock(&process_mutex);
	pool->size = size;
	pool->kept = kept;
	if (pool->count > QUARANTINE) {
		object = pool->oldest;
		pool->oldest = object->next_free;
		pool->count--;
	}
	mutex_unlock(&process_mutex);
	if (!object)
		return heap_lines_zeroed(size);
	ASAN_UNPOISON_MEMORY_REGION((char *)object + kept, size - kept);
	memset((char *)object + kept, 0, size - kept);
	store_relaxed(&object->context, 0);
	return object;
}

void pool_return(struct object *object, DAT_HANDLE_TYPE kind)
{
	struct pool *pool = &pools[kind];

	mutex_lock(&process_mutex);
	store_relaxed(&object->tag, 0);
	store_relaxed(&object->generation, load_relaxed(&object->generation) + 1);
	ASAN_POISON_MEMORY_REGION((char *)object + pool->kept, pool->size - pool->kept);
	object->next_free = NULL;
	if (pool->count++)
		pool->newest->next_free = object;
	else
		pool->oldest = object;
	pool->newest = object;
	mutex_unlock(&process_mutex);
}

static DAT_COUNT limit_of(const DAT_IA_ATTR *attr, DAT_HANDLE_TYPE kind)
{
	const DAT_COUNT *const limits[KIND_COUNT] = {
		[DAT_HANDLE_TYPE_EP] = &attr->max_eps,	 [DAT_HANDLE_TYPE_EVD] = &attr->max_evds,
		[DAT_HANDLE_TYPE_LMR] = &attr->max_lmrs, [DAT_HANDLE_TYPE_PZ] = &attr->max_pzs,
		[DAT_HANDLE_TYPE_RMR] = &attr->max_rmrs, [DAT_HANDLE_TYPE_SRQ] = &attr->max_srqs,
	};

	return limits[kind] ? *limits[kind] : INT32_MAX;
}

void *object_new(struct ia *ia, DAT_HANDLE_TYPE kind, size_t size)
{
	static const char *const names[KIND_COUNT] = { "CR", "EP",  "EVD", "IA",  "LMR", "PSP",
						       "PZ", "RMR", "RSP", "CNO", "SRQ", "CSP" };

	if (ia->object_counts[kind] >= limit_of(&ia->info.attr, kind)) {
		log_error("%s: cannot create another %s: the limit is %d", ia->info.name,
			  names[kind], ia->object_counts[kind]);
		return NULL;
	}

	struct object *object = pool_take(kind, size, sizeof(*object));
	if (!object)
		return NULL;
	object->table = ia->object.table;
	object->calls_to_stay = 0;
	object->moved = NULL;
	object->visit = 0;
	object->stay = 0;
	list_init(&object->bonds);
	store_release(&object->lane, ia->runtime.lanes[0]);
	store_release(&object->ia, ia);
	/* Pairs with the load in enter(), which reads `ia` next. */
	store_release(&object->tag, TAG_BASE + kind);
	list_append(&ia->objects[kind], &object->node);
	ia->object_counts[kind]++;
	return object;
}

void object_free(struct object *object)
{
	const DAT_HANDLE_TYPE kind = object_kind(object);

	load_relaxed(&object->ia)->object_counts[kind]--;
	if (object->moved)
		object->lane->members--;
	list_remove(&object->node);
	pool_return(object, kind);
}
