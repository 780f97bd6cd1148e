/* Protection zones, LMRs and windows. Under the adapter's lock, unless it says otherwise. */
#ifndef DAPL_COMMON_MEMORY_H
#define DAPL_COMMON_MEMORY_H

#include "dapl_common/memory/keys.h"
#include "dapl_common/object/enter.h"

#define REMOTE_RIGHTS                                                                              \
	(DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |                          \
	 DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
#define KNOWN_RIGHTS (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

struct pz {
	struct object object;
	struct dapl_pz pub;
	unsigned int users;
};

struct lmr {
	struct object object;
	struct dapl_region pub;
	DAT_MEM_TYPE type;
	DAT_REGION_DESCRIPTION description;
	DAT_VA_TYPE va_type;
	_Atomic unsigned int windows;
};

/*
 * Bound while pub.parent is set. While it is bound for one endpoint, that endpoint's lane can
 * unbind it at any time: see rmr_hold().
 */
struct rmr {
	struct object object;
	struct dapl_region pub;
	DAT_VA_TYPE va_type;
	uint32_t left_key; /* the local key of the LMR that its last bind was to take it off */
	struct list ep_node;
	_Atomic bool failed; /* its bind has, so it opens nothing until `undo` has unbound it */
	struct task undo;
};

static inline struct pz *pz_of(const struct dapl_pz *pub)
{
	return container_of(pub, struct pz, pub);
}

static inline struct lmr *lmr_of(const struct dapl_region *pub)
{
	return container_of(pub, struct lmr, pub);
}

static inline struct rmr *rmr_of(const struct dapl_region *pub)
{
	return container_of(pub, struct rmr, pub);
}

/* Whether `length` bytes at `offset` lie inside the region. A wrapped offset does not. */
static inline bool region_covers(const struct dapl_region *region, uint64_t offset, uint64_t length)
{
	uint64_t end;

	return !__builtin_add_overflow(offset, length, &end) && end <= region->length;
}

/* Both may let go of the lock. Between the two, the region counts in `users` of its PZ. */
DAT_RETURN region_open(struct ia *ia, struct dapl_region *region);
/* `lanes` are those that have used it. */
void region_close(struct ia *ia, struct dapl_region *region, uint32_t lanes);

/* With the lane: whether the work's segments are still registered in this zone. */
bool work_recheck(struct lane *lane, const struct dapl_ep *ep, const struct dapl_pz *pz,
		  struct dapl_work *work);

void pz_destroy(struct pz *pz);
void lmr_destroy(struct lmr *lmr);
void rmr_destroy(struct rmr *rmr);
/* Takes every window off the LMR with this local key, where a bind has not. */
void rmr_force_off(struct ia *ia, uint32_t key);
/* Holds the lane that could unbind it, if there is one. */
void rmr_hold(struct rmr *rmr);
/* With any lock: a bind that gave the window this key has failed. */
void rmr_bind_failed(struct ia *ia, struct rmr *rmr, uint32_t key);
void rmr_unbind(struct rmr *rmr, enum dapl_key_end why);

#endif
