/*
 * The interface between the common layer, which applies DAT's rules, and a provider, which moves
 * bytes and reports what happened.
 *
 * Locking. Each open adapter has one lock, and the common layer holds it around every operation,
 * watch handler and timer handler. A provider needs no lock or thread of its own. It makes its
 * reports from inside those calls. A report frees nothing and calls no operation, unless it says
 * so: what follows from it is done after the provider has returned.
 *
 * Growth. The common layer allocates every structure that it hands down, and adds fields only at
 * their ends. A provider states the size of its table, so that operations can be added too.
 * DAPL_TRANSPORT_VERSION changes only when built providers would break.
 */
#ifndef DAPL_TRANSPORT_H
#define DAPL_TRANSPORT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DAPL_TRANSPORT_VERSION 1

#define DAPL_ERROR(type, subtype) ((DAT_RETURN)(DAT_CLASS_ERROR | (type) | (subtype)))
#define DAPL_NO_MEMORY DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY)
#define DAPL_NO_RESOURCE DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE)
#define DAPL_NOT_SUPPORTED DAPL_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE)

/* No provider's limit on private data may be higher. */
#define DAPL_PRIVATE_DATA_MAX 512
/* An empty EVD takes this many completions without allocating, however short it is. */
#define DAPL_POLL_BATCH 16
#define DAPL_NEVER UINT64_MAX

/* ---- Objects. In each, `provider` is the provider's own; the rest is read-only unless noted. */

union dapl_address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

enum dapl_feature {
	DAPL_FEATURE_ATOMICS = 1 << 0,
	DAPL_FEATURE_IMMEDIATE = 1 << 1,
	DAPL_FEATURE_SRQ = 1 << 2,
	DAPL_FEATURE_SRQ_GROWS = 1 << 3,
	DAPL_FEATURE_ZONE_WINDOWS = 1 << 4,
	DAPL_FEATURE_EP_WINDOWS = 1 << 5, /* and send with invalidate */
	DAPL_FEATURE_ZERO_BASED = 1 << 6,
	DAPL_FEATURE_DATAGRAMS = 1 << 7,
	/* <dat2/dat_nudapl.h> explains the next three. */
	DAPL_FEATURE_EXACT_PRIVATE_DATA = 1 << 8,
	DAPL_FEATURE_REMOTE_ERRORS = 1 << 9,
	DAPL_FEATURE_SEND_WAITS = 1 << 10,
	/* Two things that a device may lack. */
	DAPL_READS_NEED_REMOTE_WRITE = 1 << 11, /* on the memory that they fetch into */
	DAPL_NO_SOLICITED_WAIT = 1 << 12,	/* any receive wakes a waiter */
};

/* An open adapter. ia_open sets the fields from `address` on, where their defaults do not suit. */
struct dapl_ia {
	void *provider;
	const char *name;
	const char *params; /* the "ia params" of its dat.conf line */
	uint32_t key_epoch; /* changes whenever a key stops working */

	union dapl_address address;
	uint32_t features; /* enum dapl_feature */
	uint32_t max_request_data, max_accept_data, max_reject_data;
	uint32_t mtu;
	int wake_fd; /* readable when `woken` has something to do; -1 if there is none */
	DAT_IA_ATTR attr;
	/* Binds of bound endpoint windows that an endpoint can have outstanding; 0 for any number.
	 */
	uint32_t max_rebinds;
};

struct dapl_pz {
	void *provider;
	uint32_t id; /* unique within the adapter, and never 0 */
};

struct dapl_evd {
	void *provider;
	uint32_t length;
	bool watched;	     /* a thread, descriptor or agent is waiting for its events */
	bool solicited_only; /* only solicited receives and errors need wake it */
};

struct dapl_srq {
	void *provider;
	struct dapl_pz *pz;
	uint32_t depth, max_segments;
};

/* A service point: something that listens. */
struct dapl_sp {
	void *provider;
	DAT_CONN_QUAL qual;
};

enum dapl_region_kind {
	DAPL_REGION_PRIVATE,
	DAPL_REGION_SHARED, /* DAT_MEM_TYPE_SHARED_VIRTUAL */
	DAPL_REGION_ZONE_WINDOW,
	DAPL_REGION_EP_WINDOW,
};

/* An LMR, or a window on one. An operation may get a copy: keep the fields, not the pointer. */
struct dapl_region {
	void *provider;
	enum dapl_region_kind kind;
	uint32_t rights;		/* DAT_MEM_PRIV_FLAGS */
	uint32_t local_key, remote_key; /* set by the provider, if it has a say */
	uint64_t address, length;
	uint64_t base; /* what posts call the first byte: `address`, or 0 if zero-based */
	struct dapl_pz *pz;
	struct dapl_region *parent; /* the LMR under a bound window */
	struct dapl_ep *ep;	    /* the only endpoint that may use it, or NULL */
	/*
	 * region_close sets it on an LMR that a bind has failed to take a window off. Such windows
	 * get key_close, and region_close is called once more.
	 */
	bool held;
};

/* ---- Work. The common layer checks each post and queues it until the provider reports it done. */

/* Has the layout of ibv_sge. It is never empty, and `address` is a real one. */
struct dapl_segment {
	uint64_t address;
	uint32_t length;
	uint32_t key;
};

enum dapl_op {
	DAPL_OP_SEND,
	DAPL_OP_SEND_INVALIDATE, /* of remote_key */
	DAPL_OP_WRITE,
	DAPL_OP_WRITE_IMMEDIATE,
	DAPL_OP_READ,
	DAPL_OP_FETCH_ADD,
	DAPL_OP_COMPARE_SWAP,
	DAPL_OP_BIND, /* without a device the window is already bound: just complete it in turn */
	DAPL_OP_SEND_DATAGRAM,
	DAPL_OP_RECEIVE,
};

struct dapl_work {
	uint64_t cookie;
	uint32_t length; /* the sum of the segments */
	uint8_t op;	 /* enum dapl_op */
	uint8_t flags;	 /* DAT_COMPLETION_FLAGS */
	uint16_t segment_count;
	uint32_t key_epoch; /* when its keys were last checked */
	uint32_t mark;	    /* the provider's own */
	uint64_t remote_address;
	uint32_t remote_key;
	uint32_t immediate;
	union {
		uint64_t operand;		       /* to add, or to swap in */
		struct dapl_region *window;	       /* to bind; valid only during `post` */
		const DAT_IB_ADDR_HANDLE *destination; /* likewise, of a datagram */
	};
	uint64_t compare;
	__extension__ struct dapl_segment segments[];
};

/* Posts are numbered as they come. Those from `head` up to `tail` have not completed. */
struct dapl_queue {
	char *entries;
	uint32_t head, tail;
	uint32_t depth, max_segments;
	uint32_t mask, stride;
};

static inline struct dapl_work *dapl_queue_at(const struct dapl_queue *queue, uint32_t number)
{
	return (struct dapl_work *)(void *)(queue->entries +
					    (size_t)(number & queue->mask) * queue->stride);
}

/* One of a datagram endpoint's many connects or accepts. It yields an address handle. */
struct dapl_resolution {
	void *provider;
};

struct dapl_ep {
	void *provider;
	struct dapl_ia *ia;
	struct dapl_queue requests, receives;
	struct dapl_pz *pz;
	struct dapl_evd *request_evd, *recv_evd; /* either may be NULL */
	struct dapl_srq *srq;
	uint32_t reads_in, reads_out; /* the depths that the consumer asked for */
	bool datagram;
	bool broken;		  /* for ep_close: the connection ends with a failure */
	DAT_PORT_QUAL local_port; /* the provider may set it when it connects */
	/* During `connect` and `accept` on a datagram endpoint. */
	struct dapl_resolution *resolving;
};

/* What a receive got. */
struct dapl_arrival {
	DAT_DTO_COMPLETION_STATUS status;
	enum dapl_op op; /* what the peer posted */
	uint32_t length;
	uint32_t value; /* the immediate data, or the key that was invalidated */
	bool solicited;
};

struct dapl_private_data {
	const void *bytes;
	size_t size;
};

enum dapl_key_end {
	DAPL_KEY_REBOUND,     /* a bind follows at once, to something or to nothing */
	DAPL_KEY_INVALIDATED, /* by the peer */
	DAPL_KEY_WITHDRAWN,
};

/* ---- What a provider does. Whoever returns an error has logged its cause. */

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
};

/* Defines the two functions by which the registry loads a provider library. */
#define DAPL_PROVIDER(transport)                                                                   \
	void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);                 \
	void dat_provider_fini(const DAT_PROVIDER_INFO *info);                                     \
	void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)                  \
	{                                                                                          \
		dapl_provider_add(&(transport), info, params);                                     \
	}                                                                                          \
	void dat_provider_fini(const DAT_PROVIDER_INFO *info)                                      \
	{                                                                                          \
		dapl_provider_remove(&(transport), info);                                          \
	}

/* A provider may define this too: see <dat2/dat_nudapl.h>. */
int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context);

void dapl_provider_add(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info,
		       const char *params);
void dapl_provider_remove(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info);

/* ---- What a provider reports. Private data is copied. */

struct dapl_caller {
	union dapl_address address;
	DAT_PORT_QUAL port;
	struct dapl_private_data data;
	bool datagram;
};

/* Offers a connection request. If this returns false, the provider refuses and frees it. */
bool dapl_request_arrived(struct dapl_sp *sp, void *request, const struct dapl_caller *caller);

/* Any of these may be reported in any state; one that comes too late is ignored. */
enum dapl_report {
	DAPL_ESTABLISHED,
	DAPL_REJECTED, /* by the peer's consumer */
	DAPL_REFUSED,  /* by anything else at the peer's address */
	DAPL_UNREACHABLE,
	DAPL_CLOSED, /* in good order, by either side */
	DAPL_FAILED,
	DAPL_PEER_FAILED, /* by the peer's word, which may have overtaken the error of a request */
};

void dapl_connection_report(struct dapl_ep *ep, enum dapl_report report,
			    const struct dapl_private_data *data);

/* Ends a resolution, once. `address` goes with DAPL_ESTABLISHED. */
void dapl_resolution_report(struct dapl_resolution *resolution, enum dapl_report report,
			    const DAT_IB_ADDR_HANDLE *address,
			    const struct dapl_private_data *data);

/* The `count` oldest requests succeeded. */
void dapl_requests_done(struct dapl_ep *ep, uint32_t count);
/* The oldest request failed. Any status but DAT_DTO_ERR_FLUSHED breaks the connection. A bind
 * that fails is undone, through key_close. */
void dapl_request_failed(struct dapl_ep *ep, DAT_DTO_COMPLETION_STATUS status);

/* Software: the receive for the next message, the same until it is done; NULL if none is posted. */
struct dapl_work *dapl_recv_next(struct dapl_ep *ep);
/* Completes the endpoint's oldest receive, or one from its SRQ. Errors are as for requests. */
void dapl_recv_done(struct dapl_ep *ep, struct dapl_work *work, const struct dapl_arrival *arrival);
/* The `count` oldest of its own receives got unsolicited sends, of the lengths in `mark`. */
void dapl_recvs_done(struct dapl_ep *ep, uint32_t count);

/* A device signalled the EVD: whatever it holds now wakes its waiter. */
void dapl_evd_signalled(struct dapl_evd *evd);
void dapl_srq_low(struct dapl_srq *srq);

/* Puts an event on the async EVD. It names the endpoint, or the adapter if `ep` is NULL. */
void dapl_async_report(struct dapl_ia *ia, struct dapl_ep *ep, DAT_EVENT_NUMBER number, int reason);
/* The adapter cannot go on: reports that, breaks every connection, and gives up wake_fd. */
void dapl_ia_failed(struct dapl_ia *ia);

/* ---- Keys, for providers without a device. */

/* Where the peer's access to this range goes, or NULL if it has none of `rights` there. */
void *dapl_remote_access(const struct dapl_ep *ep, uint32_t key, uint64_t address, uint64_t length,
			 uint32_t rights);

/* Unbinds the endpoint's window that has this key, through key_close. False if there is none. */
bool dapl_window_invalidate(struct dapl_ep *ep, uint32_t key);

bool dapl_work_recheck(const struct dapl_ep *ep, struct dapl_work *work);

/* Whether the work's memory is still registered. Ask before touching it in any later call. */
static inline bool dapl_work_valid(const struct dapl_ep *ep, struct dapl_work *work)
{
	return work->key_epoch == ep->ia->key_epoch || dapl_work_recheck(ep, work);
}

/* ---- Services. Handlers run on the adapter's thread, and may free their own watch or timer. */

/* A zeroed watch is stopped. `events` are epoll's; a handler may run when nothing is ready. */
struct dapl_watch {
	void (*ready)(struct dapl_watch *watch, uint32_t events);
	int fd;
	bool started;
};

/* Starts watching watch->fd, or changes the events. */
DAT_RETURN dapl_watch_start(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events);
void dapl_watch_stop(struct dapl_ia *ia, struct dapl_watch *watch);

/* A zeroed timer is stopped. Only `expired` is the provider's to set. */
struct dapl_timer {
	void (*expired)(struct dapl_timer *timer);
	uint64_t deadline;
	struct dapl_timer *child, *next, *prev;
	bool started;
};

/* Nanoseconds on the monotonic clock: the unit of every time here. */
uint64_t dapl_now(void);
#define DAPL_MICROSECONDS(count) ((uint64_t)(count)*1000)
#define DAPL_MILLISECONDS(count) ((uint64_t)(count)*1000000)

/* Starts the timer, or moves it. */
void dapl_timer_start(struct dapl_ia *ia, struct dapl_timer *timer, uint64_t deadline);
void dapl_timer_stop(struct dapl_ia *ia, struct dapl_timer *timer);

/* Software: work has come up that wake_fd will not announce, so call `arm` again soon. */
void dapl_rearm(struct dapl_ia *ia);
/* Software: the consumer posts so fast that it counts as a poll. This may call `attend`. */
void dapl_consumer_busy(struct dapl_ia *ia);

/* Has a new descriptor closed in forked children. Returns it, or -1 if it was -1 or that fails. */
int dapl_fd_own(int fd);
/* The same for a descriptor that a library closes, and that is disowned just before. */
bool dapl_fd_adopt(int fd);
void dapl_fd_disown(int fd);
/* Closes an owned descriptor, unless it is -1, and sets it to -1. */
void dapl_fd_close(int *fd);

/* Adds a named attribute, during ia_open. `name` must stay valid. */
void dapl_ia_describe(struct dapl_ia *ia, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void dapl_count(struct dapl_ia *ia, DAT_IA_COUNTERS counter);

enum dapl_log_level {
	DAPL_LOG_ERROR = 1,
	DAPL_LOG_WARN,
	DAPL_LOG_INFO,
	DAPL_LOG_DEBUG,
};

void dapl_log(enum dapl_log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#ifdef __cplusplus
}
#endif

#endif
