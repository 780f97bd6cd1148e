/* Endpoints and shared receive queues. Under their lane's lock. */
#ifndef DAPL_COMMON_EP_H
#define DAPL_COMMON_EP_H

#include "dapl_common/event/evd.h"
#include "dapl_common/memory/memory.h"
#include "dapl_common/transfer/phase.h"

#define NO_WATERMARK UINT32_MAX
#define CAUSE_SIZE 160
/* An adapter with either can complete a request on delivery. */
#define DELIVERY_FEATURES (DAPL_FEATURE_DELIVERY | DAPL_FEATURE_REMOTE_ERRORS)

/* What the data path has to tell an endpoint's connection. */
enum ep_news {
	NEWS_FAILURE,
	NEWS_EARLY_DATA, /* the peer's first message has overtaken the end of the handshake */
	NEWS_LATE_POST,	 /* the consumer has not waited for the end of an abrupt disconnect */
};

/* age.c's. All requests before number `tail` had been posted by `time`. */
struct post_mark {
	uint32_t tail;
	uint64_t time;
};

struct ep {
	struct object object;
	struct dapl_ep pub;
	enum phase phase;
	bool opened;		  /* the transport has its side of it */
	bool changing;		  /* it is opening or closing that, perhaps with the lanes paused */
	bool starved;		  /* dapl_recv_next() found nothing */
	bool hands_over_receives; /* to a device */
	uint8_t request_flags, recv_flags; /* the completion flags that posts may use */
	bool solicited_wait;
	bool posts_timed; /* or they need not be */
	/* The depths of its queues while posts need no look at its state, and otherwise 0. */
	uint32_t fast_requests, fast_receives;
	uint32_t other_request_flags; /* all but `request_flags` */
	uint32_t fast_length;	      /* that both a send and a write may have */
	uint32_t soft_watermark, hard_watermark;
	uint64_t counters[DCNT_EP_ALL_COUNTERS];
	struct dapl_work *taken; /* from the SRQ, for the message that is arriving */
	struct list starved_node;
	struct list windows; /* bound for this connection only */
	void (*tell)(struct ep *ep, enum ep_news news);
	uint64_t starved_since;
	struct post_mark older_mark, latest_mark;
	struct dapl_timer age_timer;
	/* status/'s: whether its requests seemed stalled at a question, and how far they were. */
	bool suspected;
	uint64_t progress_then;

	/* The rest is connection/'s. */
	DAT_EP_ATTR attr;
	struct bond recv_bond, request_bond, srq_bond;
	struct evd_ref connect_evd;
	union dapl_address remote_address;
	DAT_PORT_QUAL remote_port;
	struct dapl_timer timer;
	bool active;
	bool leaving; /* the consumer asked for the end */
	bool freed;   /* and that call is still waiting for the peer */
	bool untold;  /* of being established */
	uint64_t drain_interval;
	uint64_t parting_until; /* last acknowledgements are awaited from a closed peer; or 0 */
	bool peer_failed;	/* and it is closed because it has failed */
	DAT_EVENT_NUMBER outcome;
	uint8_t ended_by; /* enum input */
	uint64_t phase_since;
	char cause[CAUSE_SIZE]; /* of its end, or "" while none is known */
	struct task established, ending;
	struct choice *choice; /* once it has connected on an adapter with several transports */
	struct peer_wait peer_wait;
	void *private_data; /* DAPL_PRIVATE_DATA_MAX bytes, once it has been the active side */
	size_t private_data_size;
	struct list resolutions; /* of a datagram endpoint */
};

/* Each entry of an SRQ is a list node followed by the work. */
struct srq {
	struct object object;
	struct dapl_srq pub;
	struct list posted, spare;
	uint32_t posted_count, taken_count, allocated;
	uint32_t low_watermark;
	bool watermark_armed;
	struct list blocks; /* of entries */
	struct list starved;
	unsigned int users; /* under the adapter's lock */
};

static inline struct ep *ep_of(const struct dapl_ep *pub)
{
	return container_of(pub, struct ep, pub);
}

static inline struct srq *srq_of(const struct dapl_srq *pub)
{
	return container_of(pub, struct srq, pub);
}

static inline const struct transport_ops *ep_ops(const struct ep *ep)
{
	return &transport_of(ep->pub.ia)->ops;
}

/* Has the transport report what it has for the queue whose EVD this is, which may be none. */
static inline void ep_poll(struct ep *ep, struct dapl_evd *evd)
{
	if (evd || !ep_ops(ep)->traits.queues_completions)
		lane_poll(ep->object.lane, evd);
	else if (ep->opened)
		ep_ops(ep)->poll_ep(&ep->pub);
}

/* Counts a transfer. The counter after this one counts bytes. */
static ALWAYS_INLINE void ep_count(struct ep *ep, DAT_EP_COUNTERS counter, uint32_t length)
{
	ep->counters[counter]++;
	ep->counters[counter + 1] += length;
}

static inline uint32_t queue_length(const struct dapl_queue *queue)
{
	return queue->tail - queue->head;
}

static inline size_t work_size(uint32_t max_segments)
{
	return sizeof(struct dapl_work) + max_segments * sizeof(struct dapl_segment);
}

/* Follows a change of its phase, its watermarks or `posts_timed`. */
void ep_review_fast_posts(struct ep *ep);

/* age.c */

/* For a new endpoint, and for one whose connection is over. The second needs the adapter's lock. */
void age_init(struct ep *ep);
void age_forget(struct ep *ep);
/* Follows a request that was posted while `posts_timed` was false. */
void age_start_timing(struct ep *ep);
/* How long ago at least that request was posted. It is outstanding. */
uint64_t age_of_request(const struct ep *ep, uint32_t number, uint64_t now);

/* cause.c */

/* What a transfer of this kind is called. An "s" makes the plural. */
const char *op_name(enum dapl_op op);
/* Gives a completion's error as the cause of the connection's end. */
void cause_of_work(struct ep *ep, const struct dapl_work *work, DAT_DTO_COMPLETION_STATUS status);

/* complete.c */

void ep_flush(struct ep *ep);
/* Fires the watermarks that `held` receives pass. */
void ep_check_watermarks(struct ep *ep, uint32_t held);

/* srq.c */

struct dapl_work *srq_take(struct srq *srq, struct ep *ep);
void srq_retire(struct srq *srq, struct ep *ep, struct dapl_work *work);
/* The endpoint draws on the SRQ no more. A receive that it had taken goes back. */
void srq_detach(struct srq *srq, struct ep *ep);
void srq_destroy(struct srq *srq);

#endif
