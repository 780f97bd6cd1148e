/*
 * What the providers on libibverbs share: everything but setting up connections. Each embeds a
 * `device` at the start of its adapter and a `qp` at the start of its endpoint. A CQ and
 * the queues of a QP are under their lane's lock, and the rest under the adapter's. What a driver
 * takes a while for is done with the lanes paused, and what waits for a peer with no lock at all.
 */
#ifndef PROVIDERS_OPENIB_COMMON_OPENIB_H
#define PROVIDERS_OPENIB_COMMON_OPENIB_H

#include <errno.h>
#include <infiniband/verbs.h>

#include <dapl/kit/compiler.h>
#include <dapl/kit/list.h>

#include "base/keymap.h"
#include "providers/openib_common/drivers.h"
#include <dapl/device.h>

/* Room in each send queue for what we post besides the consumer's requests. */
#define MARKERS_MAX 2
#define INVALIDATIONS_MAX 8

/* Of every UD QP, as in Debian's providers. */
#define DATAGRAM_QKEY 0x78654321U

#define NO_QP UINT32_MAX

#define FENCE_FLAGS (DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG)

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
	struct list cqs;
	_Atomic bool dead;

	/* The provider's. The first tells the peer, and touches no lane. */
	void (*hang_up)(struct dapl_ep *ep);
	void (*port_changed)(struct device *device); /* a LID, GID or P_Key may have; or NULL */

	uint8_t port;
	struct ibv_device_attr attr;
	struct ibv_port_attr port_attr;
	enum ibv_mtu mtu;
	uint32_t quirks;
	bool iwarp, roce, under_valgrind;
	uint16_t pkey_index;
	uint32_t max_inline;
	int ack_timer; /* or -1, for the provider's default */
	uint8_t ack_retries, rnr_timer, rnr_retries;
	uint64_t resolve_time;	/* for which a neighbour that does not answer is tried */
	uint64_t hurried_until; /* closing hardly waits, because a peer has not answered */
	uint64_t last_disposal; /* of a QP, by a helper */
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
	/* Of the last lone entry, while its QP neither has failed nor holds requests back. */
	struct dapl_ep *recent_ep;
	uint32_t recent_number; /* or NO_QP */
	struct device *device;
	struct keymap qps;	   /* that use it, by number */
	struct dapl_evd *evd;	   /* NULL once only orphans use it */
	struct dapl_ep *owner;	   /* if `evd` is that endpoint's stand-in */
	struct srq *srq;	   /* if it serves that alone */
	struct dapl_signal signal; /* never changes, so it is read with no lock */
	uint32_t reserved;
	unsigned int users, holders; /* QPs, and those of them that hold requests back */
	enum arming armed;
	bool failed, lost_entries;
	struct list node;
	struct ibv_wc batch[DAPL_POLL_BATCH];
};

/* This and an SRQ outlive their DAT objects for as long as an orphan uses them. */
struct zone {
	struct ibv_pd *verbs;
	unsigned int users;
};

struct srq {
	struct ibv_srq *verbs;
	struct device *device;
	struct zone *zone;
	uint32_t capacity;
	unsigned int users;
};

struct address_handle {
	struct list node;
	struct ibv_ah *verbs;
	uint32_t retired_at; /* the QP's next request, when the consumer freed it */
};

/* A call about a QP that can block on its peer. The first two fields are the caller's. */
struct job {
	int (*run)(struct job *job); /* with no lock; returns an errno */
	void (*done)(struct job *job, int error);
	struct qp *qp;
	struct dapl_errand errand;
	struct dapl_timer retry;
	uint64_t give_up;
	int error;
	bool active, waiting, abandoned;
};

enum qp_stage {
	QP_RUNNING,
	QP_PARTING,
	QP_FLUSHING,
	QP_FLUSHED,
	QP_DESTROYING,
	QP_DESTROYED,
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
	struct dapl_ep *ep; /* NULL once it is an orphan */
	uint32_t number;
	uint32_t max_inline;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
	struct ibv_send_wr write, send; /* for a signalled one of one segment */
	struct ibv_send_wr *refused;

	uint32_t unsignalled, signal_interval;
	uint32_t posted; /* the number of the next request */
	unsigned int markers;
	bool requests_failed;
	uint32_t holding;  /* UINT32_MAX while it holds requests from `posted` on, for a fence */
	uint32_t receives; /* that the device has */
	bool receives_failed;

	_Atomic bool started; /* it has been, or is being, connected */
	bool closing, stopped, last_receive_reached;
	enum qp_stage stage;
	uint64_t stage_began;
	unsigned int pins; /* by jobs and the like, which keep it in being */
	struct dapl_errand disposal;
	struct parting parting;
	struct device *device;
	uint16_t pkey_index; /* that it was made with */
	struct zone *zone;
	struct srq *srq;
	struct cq *send_cq, *recv_cq;
	uint32_t send_room, receive_room;     /* reserved in those */
	struct list handles, retired_handles; /* of a UD QP */
	struct dapl_evd no_evd;		      /* stands in for those that the endpoint lacks */
};

static inline struct device *device_of(const struct dapl_ia *ia)
{
	return ia->provider;
}

static inline bool has_quirk(const struct device *device, enum quirk quirk)
{
	return device->quirks & quirk;
}

static inline struct ibv_pd *pd_of(const struct dapl_pz *pz)
{
	return ((const struct zone *)pz->provider)->verbs;
}

static inline struct dapl_lane *cq_lane(const struct cq *cq)
{
	return cq->owner ? cq->owner->lane : cq->evd->lane;
}

/* A list of no segments. Some drivers read its first entry all the same. */
extern struct ibv_sge no_segment;

static ALWAYS_INLINE int list_segments(const struct device *device, const struct dapl_work *work,
				       struct ibv_sge **list)
{
	if (unlikely(!work->segment_count)) {
		*list = &no_segment;
		return has_quirk(device, NEEDS_A_SEGMENT);
	}
	*list = (struct ibv_sge *)work->segments;
	return work->segment_count;
}

static inline bool fetches(const struct dapl_work *work)
{
	return work->op == DAPL_OP_READ || work->op == DAPL_OP_FETCH_ADD ||
	       work->op == DAPL_OP_COMPARE_SWAP;
}

/* Whether errno says that the process is short of something, and not that a thing is absent. */
static inline bool is_shortage(void)
{
	return errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

#define NOT_THERE DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)

/* device.c */

/* Opens a port of the named device, and describes it in the adapter's attributes. */
DAT_RETURN device_open(struct device *device, struct dapl_ia *ia, const char *name, uint8_t port,
		       void (*hang_up)(struct dapl_ep *ep));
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
void cq_failed(struct cq *cq);

/* cq.c */

/* Finds the QP a CQ of the EVD, which may be NULL, with room for `count` more, or for that SRQ. */
DAT_RETURN cq_reserve(struct qp *qp, struct dapl_evd *evd, uint32_t count, struct srq *srq,
		      struct cq **out);
void cq_release(struct cq *cq, uint32_t count);
DAT_RETURN cq_grow_for_srq(struct device *device, const struct srq *srq, uint32_t depth);
/* Processes take different ones, so that the ranks of a host do not share an interrupt. */
int completion_vector(const struct device *device);
void cq_arm_for_fence(struct cq *cq);
bool openib_take_signal(struct dapl_ia *ia, struct dapl_signal *signal);
void openib_signalled(const struct dapl_signal *signal);
void openib_evd_watch(struct dapl_ia *ia, struct dapl_evd *evd);
void openib_evd_close(struct dapl_ia *ia, struct dapl_evd *evd);

/* completion.c */

void cq_drain(struct cq *cq);
bool openib_poll(struct dapl_lane *lane, struct dapl_evd *evd);
struct dapl_ep *openib_poll_one(struct dapl_evd *evd);
void openib_poll_ep(struct dapl_ep *ep);
void openib_drain_lane(struct dapl_lane *lane);

/* qp.c */

/* Allocates `size` zeroed bytes as the endpoint's provider part, with a QP in the INIT state. */
DAT_RETURN qp_open(struct dapl_ep *ep, size_t size);
void qp_unindex(struct qp *qp);
/* Brings a new UD QP to RTS. Returns an errno. */
int datagram_qp_start(const struct device *device, struct ibv_qp *qp);
/*
 * For a job: takes a step towards RTS with the settings applied, and returns an errno. `depth` is
 * of reads in (RTR) or out (RTS).
 */
int qp_advance(const struct qp *qp, struct ibv_qp_attr attr, int mask, uint8_t depth);
uint8_t qp_reads_in(const struct qp *qp);
uint8_t qp_reads_out(const struct qp *qp);
/* How a connection ended that the peer has closed: in good order, unless the QP had failed. */
enum dapl_report qp_verdict(struct qp *qp);
void handle_free(struct address_handle *handle);

/* ending.c */

uint64_t openib_ep_stop(struct dapl_ep *ep);
void openib_ep_close(struct dapl_ep *ep);
/* Reports what the QP has completed, and frees it unless it is pinned. */
void qp_close(struct qp *qp);
void qp_unpin(struct qp *qp);
/* When to look again for something that has been awaited since then. */
uint64_t pause_since(uint64_t began);

/* job.c */

/* If the call resolves a neighbour, it is repeated for as long as that times out. */
void job_start(struct job *job, struct qp *qp, uint64_t neighbour);
/* Its `done` comes now, with ECANCELED, or when the call returns. An idle job is left alone. */
void job_abandon(struct job *job);
/* Stands for the host at this address if calls have to resolve it, and is otherwise 0. */
uint64_t neighbour_of(const struct device *device, const void *address, size_t size);

/* parting.c: letting the device's last acknowledgements reach the peer ahead of a goodbye. */

void parting_connected(struct qp *qp, bool connected);
/* Calls `goodbye` when that is so, unless the endpoint is stopped first. */
void parting_begin(struct qp *qp, void (*goodbye)(struct dapl_ep *ep));
/* For an endpoint that is stopped: the first begins it, and the second is 0 once it is so. */
void parting_hurry(struct qp *qp);
uint64_t parting_pause(struct qp *qp);

/* inspect.c */

void openib_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook);

/* fence.c */

/* Whether the device has a read or an atomic outstanding. */
bool qp_is_reading(const struct qp *qp);
/* Whether the newest request has to stay in the queue. */
bool fence_holds(struct qp *qp, const struct dapl_work *work);
/* After a completion on a QP that is holding: posts what may go now. */
void fence_lift(struct qp *qp);
void fence_forget(struct qp *qp);

/* post.c */

/* ibv_post_send, but no cancellation point. */
int post_uncancelled(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
/* The first returns what the driver does, and the second makes a status of that. */
DAT_RETURN openib_post(struct dapl_ep *ep, struct dapl_work *work);
DAT_RETURN openib_post_refused(struct dapl_ep *ep, DAT_RETURN error);
DAT_RETURN post_held(struct qp *qp, struct dapl_work *work);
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
void zone_release(struct zone *zone);
DAT_RETURN openib_region_open(struct dapl_ia *ia, struct dapl_region *region);
void openib_region_close(struct dapl_ia *ia, struct dapl_region *region);
void openib_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);
/* Posts what a bind needs. Returns an errno. */
int window_post(struct qp *qp, struct dapl_region *region, uint64_t id, unsigned int flags);

/* srq.c */

DAT_RETURN openib_srq_open(struct dapl_ia *ia, struct dapl_srq *srq);
void openib_srq_close(struct dapl_ia *ia, struct dapl_srq *srq);
void srq_release(struct srq *srq);
DAT_RETURN openib_srq_post(struct dapl_srq *srq, struct dapl_work *work);
DAT_RETURN openib_srq_resize(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth);
void openib_srq_watch(struct dapl_srq *srq, uint32_t level);

/* The part of a table of operations that is the same for all. */
#define OPENIB_OPERATIONS                                                                          \
	.version = DAPL_INTERFACE_VERSION, .size = sizeof(struct dapl_device_transport),           \
	.post = openib_post, .post_refused = openib_post_refused, .post_recv = openib_post_recv,   \
	.drain = openib_drain, .poll = openib_poll, .poll_one = openib_poll_one,                   \
	.poll_ep = openib_poll_ep, .take_signal = openib_take_signal,                              \
	.signalled = openib_signalled, .ep_stop = openib_ep_stop, .ep_close = openib_ep_close,     \
	.evd_watch = openib_evd_watch, .evd_close = openib_evd_close, .pz_open = openib_pz_open,   \
	.pz_close = openib_pz_close, .region_open = openib_region_open,                            \
	.region_close = openib_region_close, .key_close = openib_key_close,                        \
	.srq_open = openib_srq_open, .srq_close = openib_srq_close, .srq_post = openib_srq_post,   \
	.srq_resize = openib_srq_resize, .srq_watch = openib_srq_watch,                            \
	.region_closed = openib_drain_lane, .inspect = openib_inspect

#endif
