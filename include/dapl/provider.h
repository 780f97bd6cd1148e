/*
 * What the common layer, which applies DAT's rules, offers to a provider, which moves bytes and
 * reports what happened. <dapl/software.h> and <dapl/device.h> have what a provider offers in turn.
 *
 * Locks. A provider needs no lock or thread of its own, since the common layer holds one of two
 * around every call:
 *
 *   A lane's lock, on the data path. Endpoints that complete to the same EVDs are in one lane, and
 *   threads that work on different lanes run at the same time.
 *
 *   The adapter's lock, for all other operations and for the handlers of watches and timers. Its
 *   holder can add any lane's with dapl_lane_hold(), and gets that of an endpoint that it is given.
 *
 * An adapter without DAPL_FEATURE_LANES has one lane, and one lock for everything.
 *
 * Reports. A provider makes them from inside those calls. A report frees nothing and calls no
 * operation, unless it says so: what follows from it is done after the provider has returned.
 *
 * Growth. The common layer allocates every structure that it hands down, and adds fields only at
 * their ends. A provider states the size of its table, so that operations can be added too.
 */
#ifndef DAPL_PROVIDER_H
#define DAPL_PROVIDER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DAPL_INTERFACE_VERSION 2

#define DAPL_ERROR(type, subtype) ((DAT_RETURN)(DAT_CLASS_ERROR | (type) | (subtype)))
#define DAPL_NO_MEMORY DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY)
#define DAPL_NO_RESOURCE DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE)
#define DAPL_NOT_SUPPORTED DAPL_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE)

/* No provider's limit on private data may be higher. */
#define DAPL_PRIVATE_DATA_MAX 512
/* An empty EVD takes this many completions without allocating, however short it is. */
#define DAPL_POLL_BATCH 16
#define DAPL_LANES_MAX 32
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
	/* Its data path shares nothing between lanes, and its handlers hold what they touch. */
	DAPL_FEATURE_LANES = 1 << 13,
	/*
	 * It heeds NUDAPL_COMPLETION_DELIVERY_FLAG. One that has only DAPL_FEATURE_REMOTE_ERRORS
	 * never sees that flag, and does what it asks anyway.
	 */
	DAPL_FEATURE_DELIVERY = 1 << 14,
	/* It is to see NUDAPL_COMPLETION_MORE_FLAG. */
	DAPL_FEATURE_MORE = 1 << 15,
	/*
	 * It heeds an endpoint's `connect_flags`. Of several transports the last decides this,
	 * since those before it are for peers that need no network.
	 */
	DAPL_FEATURE_MULTIPATH = 1 << 16,
};

/*
 * An open adapter, as one of its transports sees it. ia_open sets the fields from `address` on,
 * where their defaults do not suit.
 */
struct dapl_ia {
	void *provider;
	const char *name;
	const char *params; /* the "ia params" of its dat.conf line */
	uint32_t key_epoch; /* that of its lane, if it can have only one */

	union dapl_address address;
	uint32_t features; /* enum dapl_feature */
	uint32_t max_request_data, max_accept_data, max_reject_data;
	uint32_t mtu;
	int wake_fd; /* a device's: readable when `ia_woken` has something to do */
	DAT_IA_ATTR attr;
	/* Binds of bound endpoint windows that an endpoint can have outstanding; 0 for any. */
	uint32_t max_rebinds;
};

/* A lane, as one transport sees it. It lasts until the adapter is closed. */
struct dapl_lane {
	void *provider;
	struct dapl_ia *ia;
	uint32_t index;	    /* below DAPL_LANES_MAX */
	uint32_t key_epoch; /* changes whenever a key that the lane has used stops working */
	int wake_fd;	    /* software: lane_open may set it; see `arm` */
	void *whole;	    /* the common layer's own */
	bool busy;	    /* software: see DAPL_TRANSPORT_POLLS_SLOWLY */
	/* Software: <dapl/software.h> explains these three, under `arm`. */
	bool silent, sleeps_on_word;
	uint32_t *wake_word;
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
	struct dapl_lane *lane;
};

struct dapl_srq {
	void *provider;
	struct dapl_pz *pz;
	uint32_t depth, max_segments;
	uint64_t fed_at; /* software: when a receive was last posted while an endpoint lacked one */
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
	uint32_t lanes; /* the common layer's own */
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

/* `op`, `flags` and `segment_count` as one number, to be set or compared at once. */
static inline uint32_t dapl_shape(uint8_t op, uint32_t flags, uint16_t segment_count)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return (uint32_t)op | flags << 8 | (uint32_t)segment_count << 16;
#else
	return (uint32_t)op << 24 | flags << 16 | segment_count;
#endif
}

static inline uint32_t dapl_work_shape(const struct dapl_work *work)
{
	uint32_t shape;

	memcpy(&shape, (const char *)work + offsetof(struct dapl_work, op), sizeof(shape));
	return shape;
}

static inline void dapl_work_set_shape(struct dapl_work *work, uint32_t shape)
{
	memcpy((char *)work + offsetof(struct dapl_work, op), &shape, sizeof(shape));
}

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
	bool established;	  /* for ep_close: it has been, if only by the peer's first data */
	DAT_PORT_QUAL local_port; /* the provider may set it when it connects */
	/* During `connect` and `accept` on a datagram endpoint. */
	struct dapl_resolution *resolving;
	struct dapl_lane *lane;
	bool patient;		/* sends that have arrived wait for receives without a time limit */
	pid_t peer_process;	/* the provider may set it, for a peer on this host */
	uint32_t connect_flags; /* DAT_CONNECT_FLAGS, as its connect had them; 0 for an accept */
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

/* ---- What every transport does. Whoever returns an error has logged its cause. */

typedef DAT_RETURN dapl_ia_open_op(struct dapl_ia *ia);
/* Its endpoints, requests, service points and lanes have gone before it. */
typedef void dapl_ia_close_op(struct dapl_ia *ia);
/*
 * The process is exiting with the adapter open. Waits for what ia_close would wait for. Other
 * threads and later destructors may still make calls.
 */
typedef void dapl_exiting_op(struct dapl_ia *ia);

/*
 * An endpoint is opened for one connection, and closed when that ends, in any state. Closing tells
 * the peer, may report last completions, and leaves nobody touching the endpoint's buffers. The
 * common layer then flushes what is left. Its lane may be polled between a report and the close.
 */
typedef DAT_RETURN dapl_ep_open_op(struct dapl_ep *ep);
typedef void dapl_ep_close_op(struct dapl_ep *ep);

/* DAT_CONN_QUAL_IN_USE needs no logging. Reported requests outlive their service point. */
typedef DAT_RETURN dapl_listen_op(struct dapl_ia *ia, struct dapl_sp *sp);
typedef void dapl_unlisten_op(struct dapl_ia *ia, struct dapl_sp *sp);

/* Both end in a dapl_connection_report, unless connecting fails. The common layer keeps the time.
 */
typedef DAT_RETURN dapl_connect_op(struct dapl_ep *ep, const union dapl_address *to,
				   DAT_CONN_QUAL qual, struct dapl_private_data data);
typedef void dapl_accept_op(struct dapl_ep *ep, void *request, struct dapl_private_data data);
/* `data` is NULL unless the consumer rejects. This and an accept free the request. */
typedef void dapl_reject_op(struct dapl_ia *ia, void *request,
			    const struct dapl_private_data *data);
/* Starts an orderly end, which DAPL_CLOSED reports. The default reports that at once. */
typedef void dapl_disconnect_op(struct dapl_ep *ep);

/* Data path: starts the newest request of a connected endpoint. An error takes the post back. */
typedef DAT_RETURN dapl_post_op(struct dapl_ep *ep, struct dapl_work *work);

#define DAPL_PATHS_SHOWN 8

/* One of the ways by which a connection reaches its peer. */
struct dapl_path {
	union dapl_address local, peer;
	uint32_t round_trip_us;
	bool works;
};

/* What datstat shows of a connection. It comes zeroed. No text may reveal a key or any data. */
struct dapl_outlook {
	const char *path; /* one word for how data moves */
	char detail[200]; /* why, or whatever else an operator wants to know */
	/* Of the oldest requests, how many are done although no poll has reported them yet. */
	uint32_t finished;
	char wait[200]; /* what the next one waits for, such as "for the peer to post a receive" */
	uint32_t arrived;     /* messages that are known to wait for a receive here */
	uint64_t undelivered; /* bytes of completed requests that the peer lacks; `wait` says why */
	uint64_t undelivered_for; /* nanoseconds for which it has taken none of them, at least */
	uint64_t progress;	  /* any number that changes while a request moves, and only then */
	const char *encryption;	  /* its name, if there is any */
	/* For a connection that can have several paths. `paths` has the first of them. */
	bool is_multipath;
	uint32_t path_count, working_paths;
	struct dapl_path paths[DAPL_PATHS_SHOWN];
};

/* Describes an established connection, and changes nothing. */
typedef void dapl_inspect_op(const struct dapl_ep *ep, struct dapl_outlook *outlook);

/* Defines the two functions by which the registry loads a provider library. */
#define DAPL_ENTRY_POINTS(add, remove)                                                             \
	void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);                 \
	void dat_provider_fini(const DAT_PROVIDER_INFO *info);                                     \
	void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)                  \
	{                                                                                          \
		add;                                                                               \
	}                                                                                          \
	void dat_provider_fini(const DAT_PROVIDER_INFO *info)                                      \
	{                                                                                          \
		remove;                                                                            \
	}

/* A provider may define this too: see <dat2/dat_nudapl.h>. */
int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context);

/*
 * ---- What a provider reports. Private data is copied. Whoever completes work or uses keys must
 * hold the endpoint's lane. dapl_request_arrived and dapl_resolution_report need the adapter's
 * lock. The others can be called with either.
 */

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

/*
 * Says why the connect fails or the connection ends, for the log and datstat. It comes before the
 * report or the failed completion, and the first cause stands. Without one, those have to do.
 */
void dapl_connection_cause(struct dapl_ep *ep, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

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

enum dapl_refusal {
	DAPL_REFUSAL_NONE,
	DAPL_REFUSAL_KEY,   /* no region has it */
	DAPL_REFUSAL_SCOPE, /* it is of another zone, or of another endpoint */
	DAPL_REFUSAL_RIGHTS,
	DAPL_REFUSAL_BOUNDS,
};

/* Why dapl_remote_access gives NULL for these arguments. */
enum dapl_refusal dapl_remote_refusal(const struct dapl_ep *ep, uint32_t key, uint64_t address,
				      uint64_t length, uint32_t rights);

/* Unbinds the endpoint's window that has this key, through key_close. False if there is none. */
bool dapl_window_invalidate(struct dapl_ep *ep, uint32_t key);

bool dapl_work_recheck(const struct dapl_ep *ep, struct dapl_work *work);

/* Whether the work's memory is still registered. Ask before touching it in any later call. */
static inline bool dapl_work_valid(const struct dapl_ep *ep, struct dapl_work *work)
{
	return work->key_epoch == ep->lane->key_epoch || dapl_work_recheck(ep, work);
}

/*
 * ---- Services. Handlers run on the adapter's thread, and may free their own watch or timer.
 * Watches need the adapter's lock. A timer can be started and stopped on the data path too; its
 * handler then holds the lane and looks again, since the timer may have been stopped or moved just
 * as it expired.
 */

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

/*
 * With the adapter's lock: takes the lane's too, until the operation or handler returns. On the
 * data path, where it is held already, this does nothing.
 */
void dapl_lane_hold(struct dapl_lane *lane);

/* A call that computes for long, or blocks for as long as a peer likes, on a thread of its own. */
struct dapl_errand {
	void (*run)(struct dapl_errand *errand);  /* with no lock */
	void (*done)(struct dapl_errand *errand); /* with the adapter's; it may free the errand */
	uint64_t peer;		  /* errands with the same, unless that is 0, run one at a time */
	struct dapl_errand *next; /* the common layer's own */
};

/* Closing waits for all errands before ia_close. One that is started in there runs in the call. */
void dapl_errand_start(struct dapl_ia *ia, struct dapl_errand *errand);
/* True if it had not begun, and then it never does. */
bool dapl_errand_cancel(struct dapl_ia *ia, struct dapl_errand *errand);

/* Software: starts the thread, during ia_open. Without it, errands run in the call. */
DAT_RETURN dapl_errands_open(struct dapl_ia *ia);

/*
 * Has a new descriptor closed in forked children. Returns it, under another number if it had 0, 1
 * or 2; or -1 if it was -1 or that fails.
 */
int dapl_fd_own(int fd);
/* The same for a descriptor that a library closes, and that is disowned just before. */
bool dapl_fd_adopt(int fd);
void dapl_fd_disown(int fd);
/*
 * No descriptor that is opened between these two gets the number of a closed standard stream, even
 * for a moment. They nest, and are around ia_open already. The second keeps errno.
 */
void dapl_fd_guard_begin(void);
void dapl_fd_guard_end(void);
/* Closes an owned descriptor, unless it is -1, and sets it to -1. Keeps errno. */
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
