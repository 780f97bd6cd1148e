/*
 * A transport that moves the data itself. The common layer keeps its queues, SRQs and windows, and
 * gives out the keys. Read <dapl/provider.h> first.
 */
#ifndef DAPL_SOFTWARE_H
#define DAPL_SOFTWARE_H

#include <sys/types.h>

#include <dapl/provider.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DAPL_TRANSPORTS_MAX 4

enum dapl_transport_flag {
	/* If its ia_open lacks a resource, the adapter goes on with the transports after it. */
	DAPL_TRANSPORT_OPTIONAL = 1 << 0,
	/*
	 * Its poll makes a system call. As the second of two transports, it is then polled only
	 * every 20 us while it is idle and the first is not. Both have to set their lane's `busy`
	 * whenever they move data.
	 */
	DAPL_TRANSPORT_POLLS_SLOWLY = 1 << 1,
};

struct dapl_software_transport {
	uint32_t version; /* DAPL_INTERFACE_VERSION */
	uint32_t size;	  /* sizeof(struct dapl_software_transport) */
	const char *name;

	/* Required. */

	dapl_ia_open_op *ia_open;
	dapl_listen_op *listen;
	dapl_unlisten_op *unlisten;
	dapl_connect_op *connect;
	dapl_accept_op *accept;
	dapl_reject_op *reject;
	dapl_post_op *post;
	dapl_ep_close_op *ep_close;

	/* The rest is optional. What is left out does nothing, unless it says otherwise. */

	dapl_ia_close_op *ia_close;
	dapl_exiting_op *exiting;
	dapl_ep_open_op *ep_open; /* just before the connect or the accept */
	dapl_disconnect_op *disconnect;

	/* Data path: dapl_recv_next returned NULL for this endpoint, and now would not. */
	void (*recv_ready)(struct dapl_ep *ep);

	/* A connect takes the first transport that says yes, or else the last. Default: yes. */
	bool (*reaches)(struct dapl_ia *ia, const union dapl_address *to);

	/* ---- To have the consumers' own threads move the data, and not only watches and timers.
	 */

	DAT_RETURN (*lane_open)(struct dapl_lane *lane);
	void (*lane_close)(struct dapl_lane *lane);
	/* An open endpoint has moved from that lane to ep->lane. Both are held.
	 */
	void (*ep_moved)(struct dapl_ep *ep, struct dapl_lane *from);

	/*
	 * The next four are the data path. `poll` does what can be done without waiting, for `evd`
	 * at least, or for all if that is NULL. It returns whether any work had been waiting for
	 * it.
	 */
	bool (*poll)(struct dapl_lane *lane, struct dapl_evd *evd);
	/* Consumers have begun or ceased to poll all the time. While they do, wake_fd is ignored.
	 */
	void (*set_polled)(struct dapl_lane *lane, bool polled);
	/*
	 * Somebody is about to sleep on wake_fd: make it readable when there is data to place and,
	 * if `eager`, when there is any completion. Returns the time by which it wants to be called
	 * again: 0 if work is left, or DAPL_NEVER, which is the default.
	 *
	 * A futex is quicker. The first transport may offer a shared one as its lane's `wake_word`.
	 * A wait begins on that instead if all other transports have set `silent`, to say that
	 * their wake_fd has nothing to announce. `sleeps_on_word` is then set for this call and for
	 * `woken`, and waking means adding 1 to the word and FUTEX_WAKE. Whoever takes back the
	 * offer or `silent` calls dapl_lane_rearm.
	 */
	uint64_t (*arm)(struct dapl_lane *lane, bool eager);
	/* wake_fd was readable, or may have been: clear it, and do the work. lane_open needs it. */
	void (*woken)(struct dapl_lane *lane);

	/* ---- To let peers touch this process's memory by themselves. */

	/* Whether it can take this key. If not, it is offered another. Default: yes. */
	bool (*key_fits)(struct dapl_ia *ia, uint32_t key);
	/* A region has got its remote_key. */
	void (*key_open)(struct dapl_ia *ia, const struct dapl_region *region);
	/* No new access may begin. For DAPL_KEY_INVALIDATED this is called on the data path. */
	void (*key_close)(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);
	/*
	 * Whether a peer is still in an access that it began with this key, or through a window on
	 * the LMR that had it. If so, it names the process if it can, and is asked again: the
	 * common layer does the waiting, with no lock held.
	 */
	bool (*key_busy)(struct dapl_ia *ia, uint32_t key, pid_t *peer);
	/* Comes before a connection's ep_close. It stops new accesses for that connection, and
	 * answers likewise.
	 */
	bool (*ep_busy)(struct dapl_ep *ep, pid_t *peer);

	/* ---- For one of several transports. */

	/* Whether somebody listens there at this moment: see dapl_connect_pass_on. Default: no.
	 */
	bool (*finds)(struct dapl_ia *ia, const union dapl_address *to, DAT_CONN_QUAL qual);
	uint64_t flags; /* enum dapl_transport_flag */

	/* ---- For datstat. */

	dapl_inspect_op *inspect;
};

/*
 * Makes a provider library from pointers to one or more tables. With several, the adapter listens
 * on all, in order, has the last one's address, and claims what all of them do. Its keys serve on
 * each. A transport's ia_open finds the address of the one before it in ia->address.
 */
#define DAPL_SOFTWARE_PROVIDER(...)                                                                \
	static const struct dapl_software_transport *const dapl_tables_[] = { __VA_ARGS__, NULL }; \
	DAPL_ENTRY_POINTS(dapl_software_add(dapl_tables_, info, params),                           \
			  dapl_software_remove(dapl_tables_, info))

/* The list ends with NULL, and has to stay. */
void dapl_software_add(const struct dapl_software_transport *const *transports,
		       const DAT_PROVIDER_INFO *info, const char *params);
void dapl_software_remove(const struct dapl_software_transport *const *transports,
			  const DAT_PROVIDER_INFO *info);

/*
 * With the adapter's lock: gives up a connect that no consumer at the other end has heard of, so
 * that a later transport makes it. ep_close follows, in place of a report. If this returns false
 * there is none, and nothing happens. `for_now` says that only a listener was lacking: if this
 * transport `finds` one within 100 ms, it gets the connect back, once.
 */
bool dapl_connect_pass_on(struct dapl_ep *ep, bool for_now);
/*
 * A transport after one that does so calls this when it has reached a listener, and before it sends
 * the request. If it returns true, the connect has gone back, and ep_close follows.
 */
bool dapl_connect_pass_back(struct dapl_ep *ep);

/* A message may have come on an endpoint that has been idle: fetches what it and an answer need. */
void dapl_ep_prefetch(const struct dapl_ep *ep);

/* Work has come up that wake_fd will not announce, so call `arm` again soon. The lane is held. */
void dapl_lane_rearm(struct dapl_lane *lane);
/* The consumer posts so fast that this counts as a poll. It may call `set_polled`. */
void dapl_lane_count_poll(struct dapl_lane *lane);
/*
 * From a post of a transport that now and then does its poll's work there. If this thread has been
 * polling, the lane stays polled while this is called every 50 us. It polls the other transports.
 */
void dapl_lane_keep_polled(struct dapl_lane *lane);
/* From a handler: a peer is waiting for a lane that seems polled. If nobody does, it is served. */
void dapl_lane_check_poller(struct dapl_lane *lane);

#ifdef __cplusplus
}
#endif

#endif
