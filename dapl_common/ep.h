/* Endpoints and shared receive queues. Guarded by the adapter's lock. */
#ifndef DAPL_COMMON_EP_H
#define DAPL_COMMON_EP_H

#include "dapl_common/evd.h"
#include "dapl_common/memory.h"
#include "dapl_common/state.h"

#define NO_WATERMARK UINT32_MAX

struct ep {
	struct object object;
	struct dapl_ep pub;
	enum phase phase;
	bool opened;			   /* the provider has its side of it */
	bool starved;			   /* dapl_recv_next() found nothing */
	bool leaving;			   /* the consumer asked for the end */
	uint8_t request_flags, recv_flags; /* the completion flags that posts may use */
	bool solicited_wait;
	/* The depths of its queues while posts need no look at its state, and otherwise 0. */
	uint32_t plain_requests, plain_receives;
	uint32_t plain_length; /* that both a send and a write may have */
	uint32_t soft_watermark, hard_watermark;
	uint64_t counters[DCNT_EP_ALL_COUNTERS];

	struct dapl_work *taken; /* from the SRQ, for the message that is arriving */
	struct list starved_node;

	DAT_EP_ATTR attr;
	struct evd_ref connect_evd;
	union dapl_address remote_address;
	DAT_PORT_QUAL remote_port;
	struct dapl_timer timer;
	uint64_t drain_interval;
	uint64_t parting_until; /* last acknowledgements are awaited from a closed peer; or 0 */
	bool peer_failed;	/* and it is closed because it has failed */
	DAT_EVENT_NUMBER outcome;
	struct list ending_node;
	void *private_data; /* DAPL_PRIVATE_DATA_MAX bytes, once it has been the active side */
	size_t private_data_size;
	bool active;
	struct list resolutions; /* of a datagram endpoint */
	struct list windows;	 /* bound for this connection only */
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
	unsigned int users;
};

static inline struct ep *ep_of(const struct dapl_ep *pub)
{
	return container_of(pub, struct ep, pub);
}

static inline struct srq *srq_of(const struct dapl_srq *pub)
{
	return container_of(pub, struct srq, pub);
}

static inline uint32_t queue_length(const struct dapl_queue *queue)
{
	return queue->tail - queue->head;
}

static inline size_t work_size(uint32_t max_segments)
{
	return sizeof(struct dapl_work) + max_segments * sizeof(struct dapl_segment);
}

/* ep.c */

/* An endpoint with default attributes and nothing else, as a PSP makes for a request. */
DAT_RETURN ep_new_unconfigured(struct ia *ia, struct ep **out);
/* Follows a change of its phase or its watermarks. */
void ep_review_plain_posts(struct ep *ep);
/* Has the provider open its side, unless it has. */
DAT_RETURN ep_open_transport(struct ep *ep);
void ep_close_transport(struct ep *ep);
void ep_destroy(struct ep *ep);

/* ep_attr.c */

DAT_EP_ATTR ep_default_attributes(const struct ia *ia);
/* Checks the consumer's attributes, and lowers those that are only wishes to the limits. */
DAT_RETURN ep_vet_attributes(const struct ia *ia, DAT_EP_ATTR *attr, bool has_srq);
void ep_merge_attributes(DAT_EP_ATTR *attr, DAT_EP_PARAM_MASK mask, const DAT_EP_ATTR *changes);

/* connection.c */

/* Feeds the state machine. False if the input does not apply. */
bool connection_input(struct ep *ep, enum input input);
void connection_break(struct ep *ep);
/* Ends an abrupt disconnect now, for a consumer that does not wait for its event. */
void connection_hurry(struct ep *ep);
void connection_timer_expired(struct dapl_timer *timer);
DAT_RETURN check_private_data(DAT_COUNT size, const void *bytes, uint32_t limit, const char *what);
/* The qualifier that a socket address stands for, or an error. */
DAT_RETURN qualifier_of(const struct sockaddr *address, DAT_CONN_QUAL *qual);
DAT_RETURN address_copy(union dapl_address *to, const struct sockaddr *from);

/* datagram.c */

DAT_RETURN datagram_connect(struct ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, struct dapl_private_data data);
/* `theirs` came with the request. On failure the request is as it was. */
DAT_RETURN datagram_accept(struct ep *ep, void *request, struct dapl_private_data theirs,
			   struct dapl_private_data data);
/* Ends the pending connects and accepts with an event each. Their data stays until the close. */
void datagram_give_up(struct ep *ep);
void datagram_close(struct ep *ep);
DAT_RETURN datagram_free_resolution(DAT_EP_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);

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
