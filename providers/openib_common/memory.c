/* Protection domains, regions and windows. A zone's window is type 1, an endpoint's type 2. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/valgrind.h>

#include "providers/openib_common/openib.h"

/* An unbind that is still in a send queue keeps its region for a moment. */
#define DEREGISTER_TRIES 200
#define DEREGISTER_NAP_NS 1000000

struct window {
	struct ibv_mw *verbs;	 /* NULL after it had to be freed to end its key at once */
	struct ibv_mr *bound_to; /* once the device has done the last bind */
};

DAT_RETURN openib_pz_open(struct dapl_ia *ia, struct dapl_pz *pz)
{
	struct zone *zone = heap_zeroed(sizeof(*zone));

	if (!zone)
		return DAPL_NO_MEMORY;
	*zone = (struct zone){ ibv_alloc_pd(device_of(ia)->context), 1 };
	if (!zone->verbs) {
		const DAT_RETURN status = device_error(device_of(ia), "create a protection domain");

		free(zone);
		return status;
	}
	pz->provider = zone;
	return DAT_SUCCESS;
}

void zone_release(struct zone *zone)
{
	if (--zone->users)
		return;
	ibv_dealloc_pd(zone->verbs);
	free(zone);
}

void openib_pz_close(struct dapl_ia *ia, struct dapl_pz *pz)
{
	(void)ia;
	zone_release(pz->provider);
}

static bool is_window(const struct dapl_region *region)
{
	return region->kind == DAPL_REGION_ZONE_WINDOW || region->kind == DAPL_REGION_EP_WINDOW;
}

static unsigned int remote_access(const struct dapl_ia *ia, uint32_t rights)
{
	unsigned int access = 0;

	if (rights & DAT_MEM_PRIV_REMOTE_READ_FLAG)
		access |= IBV_ACCESS_REMOTE_READ;
	if (rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)
		access |= IBV_ACCESS_REMOTE_WRITE;
	if ((rights & (DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)) &&
	    (ia->features & DAPL_FEATURE_ATOMICS))
		access |= IBV_ACCESS_REMOTE_ATOMIC;
	return access;
}

/* valgrind does not see them. */
static void expect_remote_writes(const struct dapl_region *region)
{
	if (region->rights & (DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		valgrind_mark_initialised((const void *)(uintptr_t)region->address, region->length);
}

static DAT_RETURN register_memory(struct dapl_ia *ia, struct dapl_region *region)
{
	unsigned int access = remote_access(ia, region->rights);
	char what[64];

	if ((region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) || (access & ~IBV_ACCESS_REMOTE_READ))
		access |= IBV_ACCESS_LOCAL_WRITE;
	/* The kernel pins for writing whatever allows windows, which read-only memory cannot be. */
	if ((ia->features & (DAPL_FEATURE_ZONE_WINDOWS | DAPL_FEATURE_EP_WINDOWS)))
		access |= IBV_ACCESS_MW_BIND;

	void *address = (void *)(uintptr_t)region->address;
	struct ibv_mr *mr = ibv_reg_mr(pd_of(region->pz), address, region->length, access);
	if (!mr && errno == EFAULT && !(access & IBV_ACCESS_LOCAL_WRITE))
		mr = ibv_reg_mr(pd_of(region->pz), address, region->length,
				access & ~IBV_ACCESS_MW_BIND);
	if (!mr) {
		const bool unmapped = errno == EFAULT;

		snprintf(what, sizeof(what), "register %" PRIu64 " bytes", region->length);

		const DAT_RETURN status = device_error(device_of(ia), what);
		return unmapped ? DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3) : status;
	}
	expect_remote_writes(region);
	region->provider = mr;
	region->local_key = mr->lkey;
	region->remote_key = mr->rkey;
	return DAT_SUCCESS;
}

static bool allocate_window(struct window *window, const struct dapl_region *region)
{
	const enum ibv_mw_type type =
		region->kind == DAPL_REGION_EP_WINDOW ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1;

	if (!window->verbs)
		window->verbs = ibv_alloc_mw(pd_of(region->pz), type);
	return window->verbs;
}

static void free_window(struct window *window)
{
	if (window->verbs)
		ibv_dealloc_mw(window->verbs);
	*window = (struct window){ 0 };
}

DAT_RETURN openib_region_open(struct dapl_ia *ia, struct dapl_region *region)
{
	if (!is_window(region))
		return register_memory(ia, region);

	struct window *window = calloc(1, sizeof(*window));
	if (!window || !allocate_window(window, region)) {
		const DAT_RETURN status = device_error(device_of(ia), "create a memory window");

		free(window);
		return status;
	}
	region->provider = window;
	return DAT_SUCCESS;
}

void openib_region_close(struct dapl_ia *ia, struct dapl_region *region)
{
	const struct timespec nap = { .tv_nsec = DEREGISTER_NAP_NS };

	if (is_window(region)) {
		free_window(region->provider);
		free(region->provider);
		return;
	}
	for (int tries = 1; (errno = ibv_dereg_mr(region->provider)); tries++) {
		/* EIO comes from a device that is gone, and has let go of everything. */
		if (errno == EIO)
			return;
		if (tries == DEREGISTER_TRIES) {
			if (region->held)
				device_error(device_of(ia), "deregister memory");
			region->held = true;
			return;
		}
		nanosleep(&nap, NULL);
	}
}

void openib_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why)
{
	(void)ia;
	if (!is_window(region))
		return;
	if (why == DAPL_KEY_WITHDRAWN)
		free_window(region->provider);
	else if (why == DAPL_KEY_INVALIDATED)
		((struct window *)region->provider)->bound_to = NULL;
}

static int invalidate(struct qp *qp, const struct window *window, uint64_t id, unsigned int flags)
{
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = { .wr_id = id,
				  .opcode = IBV_WR_LOCAL_INV,
				  .send_flags = flags,
				  .invalidate_rkey = window->verbs->rkey };

	return ibv_post_send(qp->verbs, &wr, &refused);
}

static int bind_type_2(struct qp *qp, struct window *window, const struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { window->verbs, ibv_inc_rkey(window->verbs->rkey), bind->bind_info },
	};

	if (!bind->bind_info.length)
		return invalidate(qp, window, bind->wr_id, bind->send_flags);

	/* It must be invalidated before it is rebound, which takes a place of its own. */
	int error = window->bound_to
			    ? invalidate(qp, window, bind->wr_id, bind->send_flags & IBV_SEND_FENCE)
			    : 0;
	if (!error)
		error = ibv_post_send(qp->verbs, &wr, &refused);
	if (!error)
		window->verbs->rkey = wr.bind_mw.rkey;
	return error;
}

int window_post(struct qp *qp, struct dapl_region *region, uint64_t id, unsigned int flags)
{
	struct window *window = region->provider;
	struct ibv_mr *mr = region->parent ? region->parent->provider : window->bound_to;
	struct ibv_mw_bind bind = {
		.wr_id = id,
		.send_flags = flags,
		.bind_info = { mr, region->address, region->length,
			       remote_access(qp->device->ia, region->rights) },
	};

	if (!mr)
		return post_nothing(qp, id, flags);
	if (!allocate_window(window, region))
		return errno;

	const int error = region->kind == DAPL_REGION_EP_WINDOW
				  ? bind_type_2(qp, window, &bind)
				  : ibv_bind_mw(qp->verbs, window->verbs, &bind);
	if (error) {
		free_window(window);
		return error;
	}
	expect_remote_writes(region);
	window->bound_to = region->parent ? mr : NULL;
	region->remote_key = region->parent ? window->verbs->rkey : 0;
	return 0;
}
