/* What NuDAPL adds to DAT 2.0. Nothing here is needed to use the standard API. */
#ifndef DAT_NUDAPL_H
#define DAT_NUDAPL_H

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: nudapl_release - which release of NuDAPL a program is built with, and runs on
 *
 * The macros describe the headers. Other implementations of DAT lack them, and so do releases
 * before 0.2.0. Numbers can be compared, in the preprocessor too.
 */

#define NUDAPL_VERSION "0.2.0"
#define NUDAPL_VERSION_MAJOR 0
#define NUDAPL_VERSION_MINOR 2
#define NUDAPL_VERSION_PATCH 0
#define NUDAPL_MAKE_VERSION(major, minor, patch) ((major)*1000000L + (minor)*1000L + (patch))
#define NUDAPL_VERSION_NUMBER                                                                      \
	NUDAPL_MAKE_VERSION(NUDAPL_VERSION_MAJOR, NUDAPL_VERSION_MINOR, NUDAPL_VERSION_PATCH)

/**
 * nudapl_version - ask which release the loaded libdat2 is
 *
 * Returns its NUDAPL_VERSION_NUMBER, and sets *@text to its NUDAPL_VERSION unless @text is null. A
 * program that calls this does not start with another libdat2; one that has to can use dlsym.
 */
long nudapl_version(const char **text);

/**
 * DOC: dat_nudapl - NuDAPL's named attributes, and adapters that need no dat.conf
 *
 * dat_ia_query lists the named attributes both in transport_attr and in provider_specific_attr.
 * Sizes are decimal; booleans are "TRUE" or "FALSE".
 */

/* The most private data that an accept and a reject can carry. */
#define NUDAPL_ATTR_MAX_ACCEPT_DATA "NUDAPL_MAX_ACCEPT_DATA"
#define NUDAPL_ATTR_MAX_REJECT_DATA "NUDAPL_MAX_REJECT_DATA"
/* Private data arrives with the size it was sent with. If not, it is zero-padded to the limit. */
#define NUDAPL_ATTR_EXACT_PRIVATE_DATA "NUDAPL_EXACT_PRIVATE_DATA"
/*
 * A request that the target refuses changes no byte there and completes with an error. If not, it
 * changes no byte outside the region, may already have completed, and shows as BROKEN.
 */
#define NUDAPL_ATTR_REMOTE_ERRORS "NUDAPL_REMOTE_ERRORS"
/* A send that finds no receive waits for one. If not, it breaks the connection. */
#define NUDAPL_ATTR_SEND_WAITS "NUDAPL_SEND_WAITS"
/* Posts can have NUDAPL_COMPLETION_DELIVERY_FLAG. An adapter without this attribute refuses it. */
#define NUDAPL_ATTR_DELIVERY "NUDAPL_DELIVERY"
/* There is nudapl_evd_dequeue_many. An adapter without this attribute lacks it. */
#define NUDAPL_ATTR_DEQUEUE_MANY "NUDAPL_DEQUEUE_MANY"
/* dat_srq_resize can make an SRQ larger than it was created. */
#define NUDAPL_ATTR_SRQ_GROWS "NUDAPL_SRQ_GROWS"
/* The last 8 bytes of a transfer land last and once. No RDMA device promises that. */
#define NUDAPL_ATTR_LAST_WORD_LAST "NUDAPL_LAST_WORD_LAST"
/* A window's key opens only its range. Soft-RoCE lets it reach the whole LMR. */
#define NUDAPL_ATTR_WINDOW_BOUNDS "NUDAPL_WINDOW_BOUNDS"
/* A refused transfer gives BROKEN on both sides. SoftiWARP may give DISCONNECTED instead. */
#define NUDAPL_ATTR_HEARS_OF_FAILURE "NUDAPL_HEARS_OF_FAILURE"
/*
 * An accept is ESTABLISHED only once the caller has confirmed it, as on an adapter without this
 * attribute. If not, one whose caller has just given up may be established, and then ends.
 */
#define NUDAPL_ATTR_CONFIRMS_ACCEPT "NUDAPL_CONFIRMS_ACCEPT"
/*
 * An endpoint can have max_dto_per_ep posts of max_iov_segments_per_dto each, as on an adapter
 * without this attribute. If not, that may give DAT_INSUFFICIENT_RESOURCES: a card limits the
 * bytes of a queue.
 */
#define NUDAPL_ATTR_LIMITS_COMBINE "NUDAPL_LIMITS_COMBINE"
/*
 * The milliseconds within which a connection to a process that has died ends; 0 if an idle one
 * never does. An adapter without this attribute takes at most a second.
 */
#define NUDAPL_ATTR_DEAD_PEER_MS "NUDAPL_DEAD_PEER_MS"
/* On a device: the entry of NuDAPL's table of drivers, or "unknown"; the firmware's version. */
#define NUDAPL_ATTR_DRIVER "NUDAPL_DRIVER"
#define NUDAPL_ATTR_FIRMWARE "NUDAPL_FIRMWARE"
/* On a device: "InfiniBand", "RoCE" or "iWARP". */
#define NUDAPL_ATTR_LINK "NUDAPL_LINK"
/* shm: "on" if large transfers can go straight between processes, or else "off: " and the cause. */
#define NUDAPL_ATTR_SHM_DIRECT "NUDAPL_SHM_DIRECT_PATH"
/* tcp and auto: "TLS 1.3" with a key (NUDAPL_TCP_KEY_FILE), and otherwise "none". */
#define NUDAPL_ATTR_TCP_ENCRYPTION "NUDAPL_TCP_ENCRYPTION"
/* auto: the interface whose address it has, and why that one. */
#define NUDAPL_ATTR_INTERFACE "NUDAPL_INTERFACE"
#define NUDAPL_ATTR_ADDRESS_REASON "NUDAPL_ADDRESS_REASON"
/* auto: this host's RDMA devices, which it never uses, with spaces between; absent without any. */
#define NUDAPL_ATTR_UNUSED_DEVICES "NUDAPL_UNUSED_DEVICES"
/*
 * Of an endpoint: the transport that carries its connection, such as "SHM" or "TCP". From the
 * moment that it is established until it is reset, dat_ep_query lists this both in
 * ep_transport_specific and in ep_provider_specific. The text lasts until the adapter is closed.
 */
#define NUDAPL_ATTR_TRANSPORT "NUDAPL_TRANSPORT"

/*
 * A provider library may export dat_provider_discover to offer adapters that need no dat.conf
 * line. It calls `found` once for each, with the name and the "ia params" that a line would give.
 * `wanted` is NULL for a listing. Otherwise it is the name being opened, which the provider may
 * offer even if it is not usable, so that opening it says why.
 * It returns 0, or an errno if a lack of memory or descriptors kept it from looking.
 */
#define DAT_PROVIDER_DISCOVER_FUNC_STR "dat_provider_discover"
typedef void (*DAT_ADAPTER_FOUND_FUNC)(void *context, const char *name, const char *params);
typedef int (*DAT_PROVIDER_DISCOVER_FUNC)(const char *wanted, DAT_ADAPTER_FOUND_FUNC found,
					  void *context);

#ifdef __cplusplus
}
#endif

/**
 * DOC: nudapl_delivery - a write or send that completes only when the peer has it
 *
 * On iWARP, and so on tcp, a request completes as soon as its buffer can be used again. A third
 * process that is told of it then may still find the old bytes at the target.
 *
 * Add this flag to those of a post, and a write completes only when it has been placed. A send
 * completes only when the peer's adapter has all of it, which may be before there is a receive for
 * it. On tcp that takes a round trip, and counts as one of the endpoint's outstanding RDMA reads.
 * Like a read, it may be flushed if the peer disconnects as soon as it has seen the data.
 * Where NUDAPL_ATTR_REMOTE_ERRORS is true, every request is like that and the flag costs nothing.
 *
 * In an endpoint's recv_completion_flags it keeps the sends of a peer that has left until receives
 * take them, and the connection's event until then. Otherwise tcp keeps them for a limited time.
 *
 * Where NUDAPL_ATTR_DELIVERY is false, as on iWARP devices, the post gives DAT_MODEL_NOT_SUPPORTED.
 */
#define NUDAPL_COMPLETION_DELIVERY_FLAG ((DAT_COMPLETION_FLAGS)0x40)

/**
 * DOC: nudapl_more - a request that another follows at once
 *
 * Add this flag to those of a post to say that the next post to the endpoint follows at once. tcp
 * then sends about 48 KiB of such requests in one system call, if the consumer has been polling. It
 * is only a hint: if no post follows, the request goes at the next poll, or within a millisecond.
 *
 * An adapter that has NUDAPL_ATTR_DEQUEUE_MANY takes the flag, and most have no use for it.
 */
#define NUDAPL_COMPLETION_MORE_FLAG ((DAT_COMPLETION_FLAGS)0x80)

#define NUDAPL_DEQUEUE_MANY_OP 0x4e00

/**
 * nudapl_evd_dequeue_many - take the events that are there, without waiting
 *
 * Writes up to @room events to the array @events, oldest first, and their number to @count. It
 * looks for new completions once, and only if the EVD is empty. A loop over dat_evd_dequeue ends
 * with one more look, which on tcp is a system call that delays the events already taken.
 *
 * If there is no event it gives DAT_QUEUE_EMPTY and a @count of 0. A @room below 1 gives
 * DAT_INVALID_PARAMETER. Otherwise it is as dat_evd_dequeue.
 */
#define nudapl_evd_dequeue_many(evd, events, room, count)                                          \
	dat_extension_op((DAT_HANDLE)(evd), NUDAPL_DEQUEUE_MANY_OP, (DAT_EVENT *)(events),         \
			 (DAT_COUNT)(room), (DAT_COUNT *)(count))

#endif
