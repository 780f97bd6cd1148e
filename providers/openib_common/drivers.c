/*
 * The table of drivers. It comes from reading rdma-core 65 and Linux 6.12; only the two software
 * devices have been run. Paths are under rdma-core's providers/, unless they say Linux.
 */
#include "providers/openib_common/drivers.h"

#include <stddef.h>

#include <dapl/kit/compiler.h>

/* clang-format off */
static const struct driver drivers[] = {
	/* The firmware gives the maker's OUI, or on some cards its PCI id. */
	{ "mlx4, mlx5", 0x02c9, POSTS_IN_USER_SPACE },
	{ "mlx4, mlx5", 0x15b3, POSTS_IN_USER_SPACE },

	{ "bnxt_re", 0x14e4, POSTS_IN_USER_SPACE
	  /* When the kernel refuses, bnxt_re_resize_cq unmaps the ring that is in use. */
	  | RESIZE_IS_UNSAFE
	  /* bnxt_re_poll_err_scqe names the oldest request that no entry has retired. */
	  | LOSES_UNSIGNALLED },

	{ "irdma", 0x8086, POSTS_IN_USER_SPACE
	  /*
	   * irdma_uk_cq_poll_cmpl calls a finished request flushed unless an entry has retired it,
	   * and irdma_upost_send has a late marker flushed only if there is no such request.
	   */
	  | LOSES_UNSIGNALLED },

	{ "erdma", 0x1ded, POSTS_IN_USER_SPACE
	  /* erdma_post_send refuses the marker that would tell what a stopped QP has finished. */
	  | LOSES_UNSIGNALLED
	  /* Linux's erdma_qp_validate_attr takes only RC. */
	  | NO_DATAGRAMS },

	{ "qedr", 0x1077, POSTS_IN_USER_SPACE
	  /* Linux's qedr_affiliated_event never raises LAST_WQE_REACHED, */
	  | NO_LAST_RECEIVE_EVENT
	  /* and raises SRQ_ERR for an SRQ that has only run empty. */
	  | EMPTY_SRQ_IS_ERROR
	  /* Linux's qedr_check_qp_attrs refuses UD. */
	  | NO_DATAGRAMS },

	{ "cxgb4", 0x1425, POSTS_IN_USER_SPACE
	  /* c4iw_flush_sq calls every request flushed that no entry has retired. */
	  | LOSES_UNSIGNALLED
	  /* c4iw_post_send passes the fence on only for sends. */
	  | UNRELIABLE_FENCE
	  /* Linux's c4iw_create_qp takes only RC. */
	  | NO_DATAGRAMS },

	{ "hns", 0x19e5, POSTS_IN_USER_SPACE },

	/* Each post is a write() to the kernel. */
	{ "hfi1, qib", 0x1175, 0 },

	{ "rxe", 0xffffff,
	  /* Linux checks an access through a window only against the region under it. */
	  UNBOUNDED_WINDOWS
	  /* Linux's rxe_completer does not count down from 7, so no peer is ever found dead. */
	  | SEVEN_RETRIES_NEVER_END },

	{ "siw", 0x626d74,
	  /* siw_post_recv refuses a receive without one, and a read's length is its first one's. */
	  NEEDS_A_SEGMENT
	  /* A CQ that is armed for solicited events gets none. */
	  | NO_SOLICITED_EVENTS
	  /* A refused transfer may end the connection as an orderly close does. */
	  | CLOSES_ON_FAILURE
	  /* Linux's siw_activate_tx_from_sq breaks the connection at a fenced read. */
	  | UNRELIABLE_FENCE },
};
/* clang-format on */

const struct driver *driver_of(uint32_t vendor)
{
	static const struct driver unknown = { "unknown", 0, 0 };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		if (drivers[i].vendor == vendor)
			return &drivers[i];
	}
	return &unknown;
}
