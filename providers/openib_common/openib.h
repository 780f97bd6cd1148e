/*
 * What the providers on libibverbs share: everything but setting up connections. Each embeds a
 * `device` at the start of its adapter and a `qp` at the start of its endpoint. A CQ and
 * the queues of a QP are under their lane's lock, and the rest under the adapter's.
 */
#ifndef PROVIDERS_OPENIB_COMMON_OPENIB_H
#define PROVIDERS_OPENIB_COMMON_OPENIB_H

#include <errno.h>
#include <infiniband/verbs.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/list.h>

#include "base/keymap.h"
#include <dapl/device.h>

/* Room in each send queue for what we post besides the consumer's requests. */
#define MARKERS_MAX 2
#define INVALIDATIONS_MAX 8

/* Of every UD QP, as in Debian's providers. */
#define DATAGRAM_QKEY 0x78654321U

/* The low bits of a wr_id. A request's number, or how many came before a marker, is above them. */
enum work_kind {
	WORK_SHARED_RECEIVE, /* the wr_id is the address of the work */
	WORK_REQUEST,
	WORK_RECEIVE,
	WORK_MARKER,
};
#define WORK_KIND_BITS 2

static inline uint64_t request_id(uint32_t number)
{
	return ((uint64_t)number << WORK_KIND_BITS) + WORK_REQUEST;
}

struct device {
	struct dapl_ia *ia;
	struct ibv_context *context; /* our own, so that nobody else reads its events */
	struct ibv_comp_channel *channel;
	struct dapl_watch async;
	struct list qps, cqs;
	_Atomic bool dead;

	uint8_t port;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
	enum ibv_mtu mtu;
	bool iwarp, soft_iwarp;
	bool resizes_cqs, under_valgrind;
	bool posts_by_write; /* its driver tells the kernel of each request with write() */
	uint16_t pkey_index;
	uint32_t max_inline;
	int ack_timer; /* or -1, for the provider's default */
	uint8_t ack_retries, rnr_timer, rnr_retries;
	uint64_t hurried_until; /* closing hardly waits, because a peer has not answered */
};

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED, /* which includes every error */
	ARMED_ALL,
};

/*
 * An EVD has a chain of these, nearly always one. Each queue reserves room for all that it can have
 * outstanding, so a CQ never overflows.
 */
struct cq {
	struct ibv_cq *verbs;
	struct cq *next;
	struct keymap qps; /* that use it, by number */
	struct dapl_evd *evd;
	struct dapl_ep *owner; /* if `evd` is that endpoint's stand-in */
	struct dapl_srq *srq;  /* if it serves that alone */
	uint32_t reserved;
	unsigned int users;
	enum arming armed;
	bool failed, lost_entries;
	struct list node;
	struct ibv_wc batch[DAPL_POLL_BATCH];
};

struct srq {
	struct ibv_srq *verbs;
	struct device *device;
	uint32_t capacity;
};

enum parting_stage {
	PARTING_NEEDLESS, /* it is not connected, or the peer has left first */
	PARTING_DUE,
	PARTING_MARKED,
};

struct parting {
	enum parting_stage stage;
	uint64_t began, time_limit;
	struct dapl_timer timer;
	void (*goodbye)(struct dapl_ep *ep);
};

struct qp {
	struct ibv_qp *verbs;
	struct dapl_ep *ep;
	uint32_t number;
	uint32_t max_inline;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
	struct ibv_send_wr simple, *refused; /* for a signalled send or write of one segment */

	uint32_t unsignalled, signal_interval;
	uint32_t posted; /* the number of the next request */
	unsigned int markers;
	bool requests_failed;
	uint32_t receives; /* that the device has */
	bool receives_failed;

	_Atomic bool started;
	bool closing, last_receive_reached;
	struct parting parting;
	struct device *device;
	struct cq *send_cq, *recv_cq;
	struct dapl_evd no_evd; /* stands in for those that the endpoint lacks */
	struct list node;
};

static inline struct device *device_of(const struct dapl_ia *ia)
{
	return ia->provider;
}

static inline struct dapl_lane *cq_lane(const struct cq *cq)
{
	return cq->owner ? cq->owner->lane : cq->evd->lane;
}

/* A list of no segments. irdma and erdma read its first entry all the same. */
extern struct ibv_sge no_segment;

/* SoftiWARP refuses a receive that has no segments, and takes a read's length from the first. */
static ALWAYS_INLINE int list_segments(const struct device *device, const struct dapl_work *work,
				       struct ibv_sge **list)
{
	if (unlikely(!work->segment_count)) {
		*list = &no_segment;
		return device->soft_iwarp;
	}
	*list = (struct ibv_sge *)work->segments;
	return work->segment_count;
}

/* Whether errno says that the process is short of something, and not that a thing is absent. */
static inline bool is_shortage(void)
{
	return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

#define NOT_THERE DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)

/* device.c */

/* Opens a port of the named device, and describes it in the adapter's attributes. */
DAT_RETURN device_open(struct device *device, struct dapl_ia *ia, const char *name, uint8_t port);
void device_close(struct device *device);
/* Logs that `what` failed with errno, naming the locked-memory limit if that may be why. */
DAT_RETURN device_error(const struct device *device, const char *what);
void device_describe_gid(const struct device *device, const union ibv_gid *gid);
/* Makes a library's descriptor non-blocking, and closed in forked children. */
bool descriptor_adopt(int fd);

/* async.c */

void device_events_ready(struct dapl_watch *watch, uint32_t events);
void device_lost(struct device *device, const char *why);
/* Breaks the connections that use it. */
void cq_failed(struct device *device, struct cq *cq);

/* cq.c */

/* Finds the QP a CQ of the EVD, which may be NULL, with room for `count` more, or for that SRQ. */
DAT_RETURN cq_reserve(struct qp *qp, struct dapl_evd *evd, uint32_t count, struct dapl_srq *srq,
		      struct cq **out);
void cq_release(struct cq *cq, uint32_t count);
DAT_RETURN cq_grow_for_srq(struct device *device, const struct dapl_srq *srq, uint32_t depth);
void cq_drain(struct device *device, struct cq *cq);
bool openib_poll(struct dapl_lane *lane, struct dapl_evd *evd);
void openib_poll_ep(struct dapl_ep *ep);
void openib_drain_lane(struct dapl_lane *lane);
void openib_woken(struct dapl_ia *ia);
void openib_evd_watch(struct dapl_ia *ia, struct dapl_evd *evd);
void openib_evd_close(struct dapl_ia *ia, struct dapl_evd *evd);

/* qp.c */

/* Allocates `size` zeroed bytes as the endpoint's provider part, with a QP in the INIT state. */
DAT_RETURN qp_open(struct dapl_ep *ep, size_t size);
/* Brings a new UD QP to RTS. Returns an errno. */
int datagram_qp_start(const struct device *device, struct ibv_qp *qp);
/* Lets a UD QP send what it has, which needs no peer. dtestx frees it right after a post. */
void qp_await_datagrams(struct qp *qp);
/* Stops the QP, reports what it completed, and frees it all. */
void qp_close(struct qp *qp);
/* Takes a step towards RTS with the settings applied. `depth` is of reads in (RTR) or out (RTS). */
bool qp_advance(struct qp *qp, struct ibv_qp_attr *attr, int mask, uint8_t depth);
uint8_t qp_reads_in(const struct qp *qp);
uint8_t qp_reads_out(const struct qp *qp);
/* How a connection ended that the peer has closed: in good order, unless the QP had failed. */
enum dapl_report qp_verdict(struct qp *qp);

/* parting.c: letting the device's last acknowledgements reach the peer ahead of a goodbye. */

void parting_connected(struct qp *qp, bool connected);
/* Calls `goodbye` when that is so, unless the QP is closed first. */
void parting_begin(struct qp *qp, void (*goodbye)(struct dapl_ep *ep));
/* Returns when that is so. */
void parting_await(struct qp *qp);

/* post.c */

/* ibv_post_send, but no cancellation point. */
int post_uncancelled(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
DAT_RETURN openib_post(struct dapl_ep *ep, struct dapl_work *work);
DAT_RETURN openib_post_recv(struct dapl_ep *ep, struct dapl_work *work);
/* Posts a marker, if there is room for one. On a QP whose peer has gone, it fails in the end. */
void qp_mark(struct qp *qp);
void openib_drain(struct dapl_ep *ep);
DAT_RETURN post_error(const struct device *device, int error);
/* valgrind does not see what a device writes, so this goes ahead of that. */
void expect_device_write(const struct dapl_work *work);
/* An empty write, which does nothing but complete in its turn. Returns an errno. */
int post_nothing(struct qp *qp, uint64_t id, unsigned int flags);

/* memory.c */

DAT_RETURN openib_pz_open(struct dapl_ia *ia, struct dapl_pz *pz);
void openib_pz_close(struct dapl_ia *ia, struct dapl_pz *pz);
DAT_RETURN openib_region_open(struct dapl_ia *ia, struct dapl_region *region);
void openib_region_close(struct dapl_ia *ia, struct dapl_region *region);
void openib_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);
/* Posts what a bind needs. Returns an errno. */
int window_post(struct qp *qp, struct dapl_region *region, uint64_t id, unsigned int flags);

/* srq.c */

DAT_RETURN openib_srq_open(struct dapl_ia *ia, struct dapl_srq *srq);
void openib_srq_close(struct dapl_ia *ia, struct dapl_srq *srq);
DAT_RETURN openib_srq_post(struct dapl_srq *srq, struct dapl_work *work);
DAT_RETURN openib_srq_resize(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth);
void openib_srq_watch(struct dapl_srq *srq, uint32_t level);

/* The part of a table of operations that is the same for all. */
#define OPENIB_OPERATIONS                                                                          \
	.version = DAPL_INTERFACE_VERSION, .size = sizeof(struct dapl_device_transport),           \
	.post = openib_post, .post_recv = openib_post_recv, .drain = openib_drain,                 \
	.poll = openib_poll, .poll_ep = openib_poll_ep, .ia_woken = openib_woken,                  \
	.evd_watch = openib_evd_watch, .evd_close = openib_evd_close, .pz_open = openib_pz_open,   \
	.pz_close = openib_pz_close, .region_open = openib_region_open,                            \
	.region_close = openib_region_close, .key_close = openib_key_close,                        \
	.srq_open = openib_srq_open, .srq_close = openib_srq_close, .srq_post = openib_srq_post,   \
	.srq_resize = openib_srq_resize, .srq_watch = openib_srq_watch,                            \
	.region_closed = openib_drain_lane

#endif
