/* Event dispatchers: a ring of events, its waiter and its CNO. Under its lane's lock. */
#ifndef DAPL_COMMON_EVD_H
#define DAPL_COMMON_EVD_H

#include <string.h>
#include <sys/param.h>

#include "dapl_common/object/group.h"

#define EVD_DATA_FLAGS (DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG)

/* How a dequeue can end. The five counters of dequeues are sums of these. */
enum dequeue_end {
	DEQUEUE_QUEUED,
	DEQUEUE_EMPTY,
	DEQUEUE_POLLED,
	DEQUEUE_POLLED_EMPTY,
	DEQUEUE_ENDS
};

struct evd {
	struct object object;
	struct dapl_evd pub;

	/* The ring holds pub.length events, and more once it has overflowed. */
	DAT_EVENT *events;
	uint32_t capacity, first, count;
	/* The newest so many events wake no waiter. It may be more than there are. */
	uint32_t quiet;
	bool overflowed;
	/* While a dequeue polls an empty ring: its caller's, which gets the first event. */
	DAT_EVENT *sink;

	struct dapl_ep *(*poll_one)(struct dapl_evd *evd); /* its device's, if it carries data */
	bool carries_data;
	bool enabled, waitable;
	DAT_EVD_FLAGS flags;
	struct waiter *waiter;
	uint32_t threshold;

	struct cno *cno;
	struct list cno_node, recent_node, triggered_node;
	struct bond cno_bond;
	/* Where it is while it carries no data and has no CNO, so that it disturbs no other. */
	struct lane *bare_lane;

	_Atomic unsigned int users;
	/* Completion streams: all, those that can hold events back, and the solicited of those. */
	unsigned int streams, quiet_streams, solicited_streams;
	uint64_t dequeues[DEQUEUE_ENDS]; /* not yet in `counters` */
	uint64_t counters[DCNT_EVD_ALL_COUNTERS];
};

/* An EVD of any adapter, which may be freed without notice if it is not the holder's. */
struct evd_ref {
	struct evd *evd;
	uint32_t generation;
	bool foreign;
};

static inline struct evd *evd_of(const struct dapl_evd *pub)
{
	return container_of(pub, struct evd, pub);
}

static inline DAT_EVENT *evd_event_at(const struct evd *evd, uint32_t position)
{
	return &evd->events[(evd->first + position) % evd->capacity];
}

static inline bool evd_has_waking_event(const struct evd *evd)
{
	return evd->count > evd->quiet;
}

DAT_RETURN evd_new(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags, struct evd **out);
void evd_destroy(struct evd *evd);

/* The adapter's EVD behind a handle, if it takes events of this kind; otherwise NULL. */
struct evd *evd_for(const struct ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flags);

/* Counts an endpoint's completion stream in (+1) or out (-1). */
void evd_count_stream(struct evd *evd, DAT_COMPLETION_FLAGS flags, int change);

bool evd_reallocate(struct evd *evd, uint32_t capacity);
void evd_report_overflow(struct evd *evd);
bool evd_make_room(struct evd *evd);
void evd_announce(struct evd *evd);
void evd_update_watched(struct evd *evd);

/* Where the next event is to be written, before evd_commit(). There has to be room. */
static ALWAYS_INLINE DAT_EVENT *evd_next(const struct evd *evd)
{
	if (evd->sink)
		return evd->sink;

	const uint32_t index = evd->first + evd->count;
	return &evd->events[index < evd->capacity ? index : index - evd->capacity];
}

/* The same, making room. NULL if the event has to be dropped. */
static ALWAYS_INLINE DAT_EVENT *evd_reserve(struct evd *evd)
{
	return likely(evd->count < evd->pub.length) || evd_make_room(evd) ? evd_next(evd) : NULL;
}

static ALWAYS_INLINE void evd_commit(struct evd *evd, bool waking)
{
	if (evd->sink) {
		evd->sink = NULL;
		return;
	}
	evd->quiet = waking ? 0 : MIN(evd->quiet, evd->count) + 1;
	evd->count++;
	if (evd->waiter || evd->cno)
		evd_announce(evd);
}

/* The place of `count` events in a row, in an EVD that has no sink. NULL if there is none. */
static ALWAYS_INLINE DAT_EVENT *evd_run(const struct evd *evd, uint32_t count)
{
	const uint32_t index = evd->first + evd->count;

	return index + count <= evd->pub.length ? &evd->events[index] : NULL;
}

static ALWAYS_INLINE void evd_commit_run(struct evd *evd, uint32_t count)
{
	evd->count += count - 1;
	evd_commit(evd, true);
}

/* Two neighbouring fields of 32 bits, which are written and read as one. */
typedef uint64_t __attribute__((aligned(4), may_alias)) field_pair;

_Static_assert(offsetof(DAT_DTO_COMPLETION_EVENT_DATA, rmr_context) ==
		       offsetof(DAT_DTO_COMPLETION_EVENT_DATA, status) + 3 * sizeof(uint32_t),
	       "a completion ends with two such pairs");

static ALWAYS_INLINE void set_fields(void *fields, uint32_t first, uint32_t second)
{
	const bool little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;

	*(field_pair *)fields =
		(uint64_t)(little ? second : first) << 32 | (little ? first : second);
}

static ALWAYS_INLINE void evd_pop(struct evd *evd, DAT_EVENT *event)
{
	const uint32_t first = evd->first, count = evd->count;
	const DAT_EVENT *head = &evd->events[first];

	event->event_number = head->event_number;
	event->evd_handle = evd;
	if (likely(head->event_number == DAT_DTO_COMPLETION_EVENT)) {
		/* Read as it was written a moment ago: a wider load would wait for those stores. */
		const volatile DAT_DTO_COMPLETION_EVENT_DATA *from =
			&head->event_data.dto_completion_event_data;
		DAT_DTO_COMPLETION_EVENT_DATA *to = &event->event_data.dto_completion_event_data;

		to->ep_handle = from->ep_handle;
		to->user_cookie.as_64 = from->user_cookie.as_64;
		*(field_pair *)&to->status = *(const volatile field_pair *)&from->status;
		*(field_pair *)&to->operation = *(const volatile field_pair *)&from->operation;
	} else {
		event->event_data = head->event_data;
		memcpy(event->event_extension_data, head->event_extension_data,
		       sizeof(head->event_extension_data));
	}
	evd->count = count - 1;
	if (unlikely(count == 1)) {
		/* Starting over keeps a long queue in few cache lines. */
		evd->first = 0;
		evd->overflowed = false;
	} else {
		evd->first = likely(first + 1 < evd->capacity) ? first + 1 : 0;
	}
}

/* What the fast path of a dequeue falls back on, with the lane held. It releases that. */
DAT_RETURN evd_dequeue_any(struct evd *evd, DAT_EVENT *event);
/* Reached through dat_extension_op, with no lock. */
DAT_RETURN evd_dequeue_many(DAT_EVD_HANDLE handle, DAT_EVENT *events, DAT_COUNT room,
			    DAT_COUNT *count);

static inline void event_extend(DAT_EVENT *event, const DAT_IB_EXTENSION_EVENT_DATA *extension)
{
	_Static_assert(sizeof(*extension) <= sizeof(event->event_extension_data), "it fits");
	memcpy(event->event_extension_data, extension, sizeof(*extension));
}

/* With the EVD's lane, or the adapter's lock. */
void evd_post(struct evd *evd, const DAT_EVENT *event);
/* With the adapter's lock. */
void evd_append_async(struct ia *ia, const DAT_EVENT *event);

/* With the adapter's lock: removes the queued events for which `unwanted` returns true. */
void evd_withdraw(struct evd *evd, bool (*unwanted)(const DAT_EVENT *event, void *context),
		  void *context);

/* evd_mail.c: connection EVDs, which may belong to another adapter. A null handle is accepted. */
bool evd_ref_take(struct evd_ref *ref, const struct ia *holder, DAT_EVD_HANDLE handle);
void evd_ref_drop(struct evd_ref *ref);
void evd_ref_post(const struct evd_ref *ref, const DAT_EVENT *event);

/* With any lock of the adapter. */
void evd_post_async(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle, int reason);

#endif
