/*
 * A transport as the common layer calls it, whichever table its provider has filled. The traits
 * say how kinds of transport differ, and an operation is NULL only if a trait or a feature rules it
 * out. The public headers describe each operation.
 */
#ifndef DAPL_COMMON_TRANSPORT_H
#define DAPL_COMMON_TRANSPORT_H

#include <dapl/device.h>
#include <dapl/software.h>

struct traits {
	bool opens_early;	 /* an endpoint is opened as soon as it has a PZ */
	bool takes_receives;	 /* through post_recv */
	bool queues_completions; /* in a queue for each EVD, which has room for them all */
	bool reports_late;	 /* what has completed may be reported after the peer's goodbye */
	bool registers_memory;	 /* and chooses the keys as it does */
	bool chooses_keys;	 /* in key_issue */
	bool minds_polling;	 /* it needs set_polled and arm */
	bool keeps_fd_numbers;	 /* it was promised that dapl_fd_own changes none */
	bool shares_wake_fd;	 /* between lanes, and has take_signal for it */
	bool runs_errands;
};

struct transport_ops {
	const char *name;
	struct traits traits;
	uint64_t flags; /* enum dapl_transport_flag */

	dapl_ia_open_op *ia_open;
	dapl_ia_close_op *ia_close;
	dapl_exiting_op *exiting;
	dapl_ep_open_op *ep_open;
	dapl_ep_close_op *ep_close;
	dapl_listen_op *listen;
	dapl_unlisten_op *unlisten;
	dapl_connect_op *connect;
	dapl_accept_op *accept;
	dapl_reject_op *reject;
	dapl_disconnect_op *disconnect;
	dapl_inspect_op *inspect;
	bool (*reaches)(struct dapl_ia *ia, const union dapl_address *to);
	bool (*finds)(struct dapl_ia *ia, const union dapl_address *to, DAT_CONN_QUAL qual);
	bool (*ep_busy)(struct dapl_ep *ep, pid_t *peer);
	uint64_t (*ep_stop)(struct dapl_ep *ep);
	void (*abandon)(struct dapl_ep *ep, struct dapl_resolution *resolution);
	bool (*address_free)(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address);

	dapl_post_op *post, *post_recv;
	DAT_RETURN (*post_refused)(struct dapl_ep *ep, DAT_RETURN result);
	void (*recv_ready)(struct dapl_ep *ep);
	void (*drain)(struct dapl_ep *ep);
	void (*poll_ep)(struct dapl_ep *ep);

	DAT_RETURN (*lane_open)(struct dapl_lane *lane);
	void (*lane_close)(struct dapl_lane *lane);
	void (*ep_moved)(struct dapl_ep *ep, struct dapl_lane *from);
	bool (*poll)(struct dapl_lane *lane, struct dapl_evd *evd);
	struct dapl_ep *(*poll_one)(struct dapl_evd *evd); /* NULL unless a device has it */
	void (*set_polled)(struct dapl_lane *lane, bool polled);
	uint64_t (*arm)(struct dapl_lane *lane, bool eager);
	void (*woken)(struct dapl_lane *lane);
	bool (*take_signal)(struct dapl_ia *ia, struct dapl_signal *signal);
	void (*signalled)(const struct dapl_signal *signal);
	void (*evd_watch)(struct dapl_ia *ia, struct dapl_evd *evd);
	void (*evd_close)(struct dapl_ia *ia, struct dapl_evd *evd);

	DAT_RETURN (*pz_open)(struct dapl_ia *ia, struct dapl_pz *pz);
	void (*pz_close)(struct dapl_ia *ia, struct dapl_pz *pz);
	DAT_RETURN (*region_open)(struct dapl_ia *ia, struct dapl_region *region);
	void (*region_close)(struct dapl_ia *ia, struct dapl_region *region);
	void (*region_closed)(struct dapl_lane *lane);
	DAT_RETURN (*key_issue)(struct dapl_ia *ia, struct dapl_region *region);
	bool (*key_fits)(struct dapl_ia *ia, uint32_t key);
	void (*key_open)(struct dapl_ia *ia, const struct dapl_region *region);
	void (*key_close)(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);
	bool (*key_busy)(struct dapl_ia *ia, uint32_t key, pid_t *peer);

	DAT_RETURN (*srq_open)(struct dapl_ia *ia, struct dapl_srq *srq);
	void (*srq_close)(struct dapl_ia *ia, struct dapl_srq *srq);
	DAT_RETURN (*srq_post)(struct dapl_srq *srq, struct dapl_work *work);
	DAT_RETURN (*srq_resize)(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth);
	void (*srq_watch)(struct dapl_srq *srq, uint32_t level);
};

/* One of an open adapter's. */
struct transport {
	struct dapl_ia pub;
	struct transport_ops ops;
	struct runtime *runtime;
	size_t index;
	DAT_NAMED_ATTR attribute; /* of the endpoints that it serves */
};

static inline struct transport *transport_of(const struct dapl_ia *pub)
{
	return (struct transport *)(void *)pub;
}

#endif
