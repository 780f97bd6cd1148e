/* Protection zones, LMRs and windows. Guarded by the adapter's lock. */
#ifndef DAPL_COMMON_MEMORY_H
#define DAPL_COMMON_MEMORY_H

#include "dapl_common/ia.h"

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
	unsigned int windows;
};

/* Bound while pub.parent is set. */
struct rmr {
	struct object object;
	struct dapl_region pub;
	DAT_VA_TYPE va_type;
	uint32_t left_key; /* the local key of the LMR that its last bind was to take it off */
	struct list ep_node;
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
	return offset <= region->length && length <= region->length - offset;
}

/* Both may let go of the lock. Between the two, the region counts in `users` of its PZ. */
DAT_RETURN region_open(struct ia *ia, struct dapl_region *region);
void region_close(struct ia *ia, struct dapl_region *region);

/* Makes room in the key tables, and has a software provider give the region its keys. */
DAT_RETURN region_issue_keys(struct ia *ia, struct dapl_region *region);
void region_withdraw_keys(struct ia *ia, struct dapl_region *region, enum dapl_key_end why);

void pz_destroy(struct pz *pz);
void lmr_destroy(struct lmr *lmr);
void rmr_destroy(struct rmr *rmr);
/* Takes every window off the LMR with this local key, where a bind has not. */
void rmr_force_off(struct ia *ia, uint32_t key);
void rmr_unbind(struct rmr *rmr, enum dapl_key_end why);

#endif
