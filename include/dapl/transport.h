/*
 * Version 1 of the interface, for the providers that were written for it. New ones start from
 * <dapl/software.h> or <dapl/device.h>.
 *
 * The adapter has one lock, which is held around every operation, watch handler and timer handler.
 * An endpoint whose end has been reported is closed before the provider is polled again.
 */
#ifndef DAPL_TRANSPORT_H
#define DAPL_TRANSPORT_H

#include <dapl/provider.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DAPL_TRANSPORT_VERSION 1

/* Whoever returns an error has logged its cause. */
struct dapl_transport {
	uint32_t version; /* DAPL_TRANSPORT_VERSION */
	uint32_t size;	  /* sizeof(struct dapl_transport) */
	const char *name;

	/* Required. */

	DAT_RETURN (*ia_open)(struct dapl_ia *ia);
	void (*ia_close)(struct dapl_ia *ia);

	/*
	 * An endpoint is opened for one connection, and closed when that ends, in any state.
	 * Closing tells the peer, may report last completions, and leaves nobody touching the
	 * endpoint's buffers. The common layer then flushes what is left.
	 */
	DAT_RETURN (*ep_open)(struct dapl_ep *ep);
	void (*ep_close)(struct dapl_ep *ep);

	/* DAT_CONN_QUAL_IN_USE needs no logging. Reported requests outlive their service point. */
	DAT_RETURN (*listen)(struct dapl_ia *ia, struct dapl_sp *sp);
	void (*unlisten)(struct dapl_ia *ia, struct dapl_sp *sp);

	/* Both end in a dapl_connection_report, unless `connect` fails.
	 * The common layer keeps the timeout. */
	DAT_RETURN(*connect)
	(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
	 struct dapl_private_data data);
	void (*accept)(struct dapl_ep *ep, void *request, struct dapl_private_data data);
	/* `data` is NULL unless the consumer rejects. This and `accept` free the request. */
	void (*reject)(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);

	/* Starts the newest request of a connected endpoint. An error takes the post back. */
	DAT_RETURN (*post)(struct dapl_ep *ep, struct dapl_work *work);

	/* Optional. */

	/* Starts an orderly end, which DAPL_CLOSED reports. Default: go straight to ep_close. */
	void (*disconnect)(struct dapl_ep *ep);
	/* Sees to it that every request posted so far will be reported, suppressed ones too. */
	void (*drain)(struct dapl_ep *ep);

	/* Software: dapl_recv_next returned NULL for this endpoint, and now would not. */
	void (*recv_ready)(struct dapl_ep *ep);

	/*
	 * Does what can be done without waiting, for `evd` at least. NULL means every EVD to
	 * software, and to a device the endpoints that have none. Returns whether it placed a
	 * peer's data. This and `post` are the data path. Default: all progress comes from watches
	 * and timers.
	 */
	bool (*poll)(struct dapl_ia *ia, struct dapl_evd *evd);
	/* wake_fd was readable, or may have been: clear it, and do the work. Required with it. */
	void (*woken)(struct dapl_ia *ia);

	/*
	 * Software: `attend` says that consumers have begun or ceased to poll all the time. While
	 * they do, nobody watches wake_fd. `arm` comes before somebody sleeps on it: make it fire
	 * when there is data to place and, if `eager`, when there is any completion. It returns the
	 * time by which it wants to be called again: DAPL_NEVER, or 0 if work is left.
	 */
	void (*attend)(struct dapl_ia *ia, bool polling);
	uint64_t (*arm)(struct dapl_ia *ia, bool eager);

	/*
	 * Software: gives a region keys that differ from all others, and takes them away so that
	 * the peer can no longer touch it. Default: random keys, if there is no region_open.
	 */
	DAT_RETURN (*key_open)(struct dapl_ia *ia, struct dapl_region *region);
	void (*key_close)(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);

	/* Optional, for devices that have objects of their own. */

	DAT_RETURN (*pz_open)(struct dapl_ia *ia, struct dapl_pz *pz);
	void (*pz_close)(struct dapl_ia *ia, struct dapl_pz *pz);

	/* These two can take long, and so are the only operations called without the lock. */
	DAT_RETURN (*region_open)(struct dapl_ia *ia, struct dapl_region *region);
	void (*region_close)(struct dapl_ia *ia, struct dapl_region *region);

	/* The EVD is watched: make wake_fd fire for its completions, and report those present. */
	void (*evd_watch)(struct dapl_ia *ia, struct dapl_evd *evd);
	void (*evd_close)(struct dapl_ia *ia, struct dapl_evd *evd);

	/* Also called after ep_open, for each receive that is already queued. */
	DAT_RETURN (*post_recv)(struct dapl_ep *ep, struct dapl_work *work);

	DAT_RETURN (*srq_open)(struct dapl_ia *ia, struct dapl_srq *srq);
	void (*srq_close)(struct dapl_ia *ia, struct dapl_srq *srq);
	DAT_RETURN (*srq_post)(struct dapl_srq *srq, struct dapl_work *work);
	DAT_RETURN (*srq_resize)(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth);
	/* Asks for dapl_srq_low when fewer than `level` receives are left. */
	void (*srq_watch)(struct dapl_srq *srq, uint32_t level);

	/* Required with DAPL_FEATURE_DATAGRAMS. */

	/* Gives up a resolution that has not been reported. */
	void (*abandon)(struct dapl_ep *ep, struct dapl_resolution *resolution);
	/* Frees an address handle, if it is the endpoint's. Any left go with ep_close. */
	bool (*address_free)(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address);

	/* Optional: follows region_close, with the lock, to place data that is still held back. */
	void (*region_closed)(struct dapl_ia *ia);

	/*
	 * Optional: the process is exiting with the adapter open. Waits for what ia_close would
	 * wait for. Other threads and later destructors may still make calls.
	 */
	void (*exiting)(struct dapl_ia *ia);
};

#define DAPL_PROVIDER(transport)                                                                   \
	DAPL_ENTRY_POINTS(dapl_provider_add(&(transport), info, params),                           \
			  dapl_provider_remove(&(transport), info))

void dapl_provider_add(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info,
		       const char *params);
void dapl_provider_remove(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info);

/* Software: work has come up that wake_fd will not announce, so call `arm` again soon. */
void dapl_rearm(struct dapl_ia *ia);
/* Software: the consumer posts so fast that it counts as a poll. This may call `attend`. */
void dapl_consumer_busy(struct dapl_ia *ia);

#ifdef __cplusplus
}
#endif

#endif
