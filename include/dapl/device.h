/*
 * A transport whose device moves the data, and has queues, registrations and keys of its own. It is
 * its adapter's only one. Read <dapl/provider.h> first.
 */
#ifndef DAPL_DEVICE_H
#define DAPL_DEVICE_H

#include <dapl/provider.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Says whose completion queue has fired, and stays safe to use after that has been freed. */
struct dapl_signal {
	struct dapl_evd *evd; /* or NULL, for an endpoint's queue that has none */
	struct dapl_ep *ep;
	void *queue;	       /* the provider's own */
	const void *common[2]; /* this and the next are the common layer's own */
	uint32_t life;
};

struct dapl_device_transport {
	uint32_t version; /* DAPL_INTERFACE_VERSION */
	uint32_t size;	  /* sizeof(struct dapl_device_transport) */
	const char *name;

	/* Required. */

	dapl_ia_open_op *ia_open;
	dapl_ia_close_op *ia_close;
	dapl_ep_open_op *ep_open; /* as soon as the endpoint has a PZ */
	dapl_ep_close_op *ep_close;
	dapl_listen_op *listen;
	dapl_unlisten_op *unlisten;
	dapl_connect_op *connect;
	dapl_accept_op *accept;
	dapl_reject_op *reject;
	dapl_post_op *post;

	/* The next five are the data path. Receives that were queued before ep_open follow that. */
	DAT_RETURN (*post_recv)(struct dapl_ep *ep, struct dapl_work *work);
	/* Reports some of what has completed for the EVD. Its result is ignored. */
	bool (*poll)(struct dapl_lane *lane, struct dapl_evd *evd);
	/* The same for an endpoint's queue that has no EVD. */
	void (*poll_ep)(struct dapl_ep *ep);
	/* Sees to it that every request posted so far will be reported, suppressed ones too. */
	void (*drain)(struct dapl_ep *ep);
	/* The EVD is watched: make wake_fd fire for its completions, and report those present. */
	void (*evd_watch)(struct dapl_ia *ia, struct dapl_evd *evd);

	/*
	 * The adapter's wake_fd was readable, or may have been. The first has no lock, and may run
	 * in several threads: it takes one signal, if there is any, and reports nothing but
	 * dapl_ia_failed. The second follows on the data path, if the EVD or endpoint is still
	 * there.
	 */
	bool (*take_signal)(struct dapl_ia *ia, struct dapl_signal *signal);
	void (*signalled)(const struct dapl_signal *signal);

	void (*evd_close)(struct dapl_ia *ia, struct dapl_evd *evd);

	DAT_RETURN (*pz_open)(struct dapl_ia *ia, struct dapl_pz *pz);
	void (*pz_close)(struct dapl_ia *ia, struct dapl_pz *pz);
	/* These two can take long, and so are called with no lock. */
	DAT_RETURN (*region_open)(struct dapl_ia *ia, struct dapl_region *region);
	void (*region_close)(struct dapl_ia *ia, struct dapl_region *region);

	/* The rest is optional, unless a feature needs it. What is left out does nothing. */

	dapl_disconnect_op *disconnect;
	dapl_exiting_op *exiting;
	/*
	 * Follows a `post` that has not returned 0, and says what that comes to; DAT_SUCCESS leaves
	 * the request in the queue. With this, `post` can end in a jump to the driver.
	 */
	DAT_RETURN (*post_refused)(struct dapl_ep *ep, DAT_RETURN result);
	/*
	 * `poll` for a dequeue. If the one thing that has completed is an endpoint's oldest
	 * request, and that has succeeded, it may return the endpoint instead of reporting it.
	 */
	struct dapl_ep *(*poll_one)(struct dapl_evd *evd);
	/*
	 * Does without waiting what ep_close would have to wait for, and comes before that when a
	 * connection ends or its endpoint is freed. Nothing is posted any more. Returns 0 when it
	 * is done, else the nanoseconds after which to call it again. It may be called
	 * earlier, and is after dapl_ep_stopped.
	 */
	uint64_t (*ep_stop)(struct dapl_ep *ep);
	/* Follows region_close on each lane that has used the region, to place data held back. */
	void (*region_closed)(struct dapl_lane *lane);
	/* For windows. With DAPL_KEY_INVALIDATED it is called on the data path. */
	void (*key_close)(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);

	/* For DAPL_FEATURE_SRQ. `srq_post` and `srq_watch` are the data path. */
	DAT_RETURN (*srq_open)(struct dapl_ia *ia, struct dapl_srq *srq);
	void (*srq_close)(struct dapl_ia *ia, struct dapl_srq *srq);
	DAT_RETURN (*srq_post)(struct dapl_srq *srq, struct dapl_work *work);
	DAT_RETURN (*srq_resize)(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth);
	/* Asks for dapl_srq_low when fewer than `level` receives are left. */
	void (*srq_watch)(struct dapl_srq *srq, uint32_t level);

	/* For DAPL_FEATURE_DATAGRAMS. The first gives up a resolution before its report. */
	void (*abandon)(struct dapl_ep *ep, struct dapl_resolution *resolution);
	/* Frees an address handle, if it is the endpoint's. Any left go with ep_close. */
	bool (*address_free)(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address);

	dapl_inspect_op *inspect; /* for datstat */
};

#define DAPL_DEVICE_PROVIDER(table)                                                                \
	DAPL_ENTRY_POINTS(dapl_device_add(table, info, params), dapl_device_remove(table, info))

/* All of these need the adapter's lock. */

/* For a queue of the EVD, or of the endpoint if `evd` is NULL. */
struct dapl_signal dapl_signal_for(struct dapl_evd *evd, struct dapl_ep *ep);
void dapl_ep_stopped(struct dapl_ep *ep);

/*
 * Lets the data path run during a call into the driver that takes a while. Between these two the
 * lanes that were held are not, and none may be added.
 */
void dapl_lanes_pause(struct dapl_ia *ia);
void dapl_lanes_resume(struct dapl_ia *ia);

void dapl_device_add(const struct dapl_device_transport *transport, const DAT_PROVIDER_INFO *info,
		     const char *params);
void dapl_device_remove(const struct dapl_device_transport *transport,
			const DAT_PROVIDER_INFO *info);

#ifdef __cplusplus
}
#endif

#endif
