/*
 * libfabric's objects, each made of DAT's: a fabric is an open adapter, a domain a PZ, and both
 * kinds of queue are EVDs. docs/libfabric.md has the design.
 *
 * A fabric's lock guards its event queues and all that concerns connections. A CQ and a pool each
 * have a guard, and are taken in that order, after the fabric's lock.
 */
#ifndef OFI_OFI_H
#define OFI_OFI_H

#include <pthread.h>

#include <dapl/kit/compiler.h>

#include "ofi/adapter.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#define PROVIDER_NAME "dat"

/* What is sent in each message. */
enum protocol {
	/* The program's bytes. This is for rxm, which has a header of its own. */
	PROTOCOL_PLAIN = 0x4441,
	/* A struct header and then those, because DAT's sends have no immediate data. */
	PROTOCOL_HEADED,
};

/* libfabric leaves the numbers with the highest bit to providers. */
#define PROTOCOL_NUMBER(protocol) (UINT32_C(1) << 31 | (protocol))

/* In network byte order. */
struct header {
	uint32_t has_data, data;
};

#define INJECT_SIZE 192
#define DEFAULT_DEPTH 256
/* An RMA operation of rxm's may be this many times as long as DAT allows. */
#define PIECES_MAX 32

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* A lock that is left out where the program has promised to keep its threads apart. */
struct guard {
	bool needed;
	pthread_mutex_t mutex;
};

static inline void guard_init(struct guard *guard, bool needed)
{
	guard->needed = needed;
	pthread_mutex_init(&guard->mutex, NULL);
}

static inline void guard_enter(struct guard *guard)
{
	if (guard->needed)
		pthread_mutex_lock(&guard->mutex);
}

static inline void guard_leave(struct guard *guard)
{
	if (guard->needed)
		pthread_mutex_unlock(&guard->mutex);
}

struct fabric {
	struct fid_fabric fid;
	const struct adapter *adapter;
	DAT_IA_HANDLE ia;
	atomic_uint users;
	pthread_mutex_t lock;
	struct list requests; /* that have not been answered */
	struct list failings; /* peers to which the last connect failed */
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	DAT_PZ_HANDLE pz;
	enum protocol protocol;
	bool threads_share_cqs;
	atomic_uint users;
	struct eq *eq; /* for the endpoints that are given none */
};

/* The descriptor on which a program sleeps until a queue has something. See wait.c. */
struct waitable {
	enum fi_wait_obj kind;
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE evd;
	DAT_CNO_HANDLE cno;
	int fd, bell_fd; /* -1 until they are asked for */
	bool armed, ringing;
	unsigned int reads; /* since it was last armed */
};

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	DAT_EVD_HANDLE evd;
	struct list entries;
	struct entry *last_error; /* whose data the program may still be reading */
	struct waitable wait;
	bool writable;
	atomic_uint users;
};

/* When an operation has an entry in its CQ. */
enum report {
	REPORT_ALWAYS,
	REPORT_FAILURE,
	REPORT_NEVER,
};

/* A post, from the call until its event has been taken from the EVD. It is in registered memory. */
struct op {
	union {
		void *context;
		struct op *next; /* while it is free */
	};
	uint64_t flags; /* of its completion */
	struct pool *pool;
	struct ep *_Atomic ep; /* NULL while it is free, and for a receive of a shared context */
	struct bounce *bounce;
	DAT_LMR_CONTEXT key;
	enum report report;
	struct header header;
	uint8_t bytes[INJECT_SIZE];
};

struct pool {
	struct guard guard;
	struct domain *domain;
	struct op *free;
	struct list blocks;
};

struct completion {
	struct fi_cq_data_entry entry;
	int error; /* libfabric's, positive; 0 for a success */
	DAT_DTO_COMPLETION_STATUS status;
};

struct cq {
	struct fid_cq fid;
	struct guard guard;
	struct domain *domain;
	DAT_EVD_HANDLE evd;
	enum protocol protocol;
	enum fi_cq_format format;
	/* What has been taken from the EVD, and not yet read. The capacity is a power of 2. */
	struct completion *ring;
	size_t head, tail, capacity;
	bool signalled;
	bool emptied; /* a read has found nothing since the last of `closed` was added */
	struct waitable wait;
	struct pool pool;
	/* Endpoints whose FI_SHUTDOWN waits until this has been read. Under the fabric's lock. */
	struct list ending;
	_Atomic uint64_t ends_held, ends_released; /* so far */
	/* Under the guard: so many ends come after no more than the ring's first `mark` entries. */
	uint64_t ends_marked;
	size_t mark;
	struct list closed; /* endpoints that rxm may still post to */
	atomic_uint users;
};

struct srx {
	struct fid_ep fid;
	struct domain *domain;
	DAT_SRQ_HANDLE srq;
	struct pool pool;
	atomic_uint users;
};

struct pep {
	struct fid_pep fid;
	struct fabric *fabric;
	struct fi_info *info;
	struct eq *eq;
	union address address;
	DAT_PSP_HANDLE psp;
};

/* A connection request, which is the handle of its fi_info. */
struct request {
	struct fid fid;
	struct list node;
	struct fabric *fabric;
	DAT_CR_HANDLE cr;
	struct ep *ep; /* that was made for it */
};

enum ep_state {
	EP_IDLE,
	EP_CONNECTING,
	EP_ACCEPTING,
	EP_CONNECTED,
	EP_ENDED,
};

/* One direction of an endpoint. */
struct channel {
	struct cq *cq;
	uint64_t flags; /* of the calls that take none */
	bool selective;
	size_t size;
};

struct ep {
	struct fid_ep fid;
	DAT_EP_HANDLE handle; /* from fi_enable to fi_close */
	struct channel tx, rx;
	enum protocol protocol;
	size_t iov_limit, max_rdma;
	bool discarding; /* what is flushed now has no entry */

	struct domain *domain;
	struct eq *eq;
	struct srx *srx;
	uint64_t caps;
	enum ep_state state;
	struct request *request;
	union address address, peer;
	uint64_t called_at;
	uint64_t end_number; /* among its CQ's `ends_held` */
	struct list ending_node, closed_node;
};

static inline DAT_LMR_TRIPLET segment_of(const void *bytes, size_t size, DAT_LMR_CONTEXT key)
{
	return (DAT_LMR_TRIPLET){ .virtual_address = (uintptr_t)bytes,
				  .segment_length = (DAT_SEG_LENGTH)size,
				  .lmr_context = key };
}

/* rxm's receives have one, and a device makes each as large as the largest may be. */
static inline DAT_COUNT receive_segments(const struct domain *domain)
{
	return domain->protocol == PROTOCOL_PLAIN
		       ? 1
		       : 1 + (DAT_COUNT)domain->fabric->adapter->iov_limit;
}

/* provider.c */

/* Our object behind one of DAT's. That of one which has been freed is NULL. */
void set_owner(DAT_HANDLE handle, void *owner);
void *owner_of(DAT_HANDLE handle);
uint64_t now(void);
/* Logs that `what` failed, and returns the negative error for it. */
int failure(const struct fabric *fabric, const char *what, DAT_RETURN status);
int error_of(DAT_RETURN status);
/* As fi_cq_strerror and fi_eq_strerror answer. */
const char *give_text(struct tool_text text, char *buffer, size_t size);

/* info.c */

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
enum protocol info_protocol(const struct fi_info *info);

/* fabric.c, domain.c and srx.c */

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context);
/* Whether error entries have err_data_size, which came with version 1.5. */
bool fabric_sizes_error_data(const struct fabric *fabric);
/* An endpoint's name: the adapter's address, with the port of `name` if that is not NULL. */
int fabric_take_name(const struct fabric *fabric, union address *to, const void *name, size_t size);
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		void *context);
/* Returns 0, or a negative error that it has logged. `remote_key` may be NULL. */
int domain_register(const struct domain *domain, const void *bytes, size_t size,
		    DAT_MEM_PRIV_FLAGS rights, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *key,
		    DAT_RMR_CONTEXT *remote_key);
int srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **out,
	     void *context);
int stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **out,
	     void *context);

/* wait.c. All but the last need the lock of the queue. */

int waitable_init(struct waitable *wait, DAT_IA_HANDLE ia, enum fi_wait_obj kind);
void waitable_close(struct waitable *wait);
int waitable_control(struct waitable *wait, int command, void *argument);
int waitable_arm(struct waitable *wait);
void waitable_count_read(struct waitable *wait);
void waitable_toggle(struct waitable *wait);
/* The time by which a wait of so many milliseconds ends; a negative number is without end. */
uint64_t waitable_deadline(int timeout);
/* Returns 0 if the descriptor is readable, and -FI_EAGAIN if the deadline or a signal came. */
int waitable_sleep(const struct waitable *wait, uint64_t deadline);

/* Follows each change to a queue. `holds` says whether it has entries outside its EVD. */
static inline void waitable_update(struct waitable *wait, bool holds)
{
	if (unlikely(wait->ringing != (holds || !wait->armed)))
		waitable_toggle(wait);
}

/* eq.c. Those that take a struct eq need the fabric's lock, apart from eq_trywait and eq_bind. */

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context);
int eq_trywait(struct eq *eq);
/* Makes it the one queue, `*bound`, of an object of this fabric. */
int eq_bind(struct eq *eq, const struct fabric *fabric, struct eq **bound);
/* `info`, which may be NULL, belongs to the entry if this succeeds. */
bool eq_add_event(struct eq *eq, uint32_t event, struct fid *fid, struct fi_info *info,
		  const void *data, size_t size);
void eq_add_error(struct eq *eq, struct fid *fid, int error, DAT_EVENT_NUMBER cause,
		  const void *data, size_t size);
/* Removes the entries of an object that is being closed, and refuses the requests among them. */
void eq_forget(struct eq *eq, const struct fid *fid);

/* cq.c */

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context);
int cq_trywait(struct cq *cq);
/* Takes all events from the EVD, which frees their operations. */
void cq_collect(struct cq *cq);
/* Frees a closed endpoint, but not before the CQ has been read to its end. */
void cq_keep_closed(struct cq *cq, struct ep *ep);

/* pool.c */

void pool_init(struct pool *pool, struct domain *domain, bool shared);
void pool_close(struct pool *pool);
/* For a pool that has nothing free. `cq`, if there is one, may have something to give back. */
struct op *pool_take_slowly(struct pool *pool, struct cq *cq);
/* Frees the endpoint's operations, for which no event will come. */
void pool_reclaim(struct pool *pool, const struct ep *ep);
/* Gives the operation a registered buffer of this size, and describes that. */
void *op_bounce(struct op *op, size_t size, DAT_LMR_TRIPLET *segment);
void op_end_bounce(struct op *op);

static inline struct op *pool_pop(struct pool *pool)
{
	guard_enter(&pool->guard);

	struct op *op = pool->free;
	if (likely(op))
		pool->free = op->next;
	guard_leave(&pool->guard);
	return op;
}

static inline struct op *pool_take(struct pool *pool, struct cq *cq)
{
	struct op *op = pool_pop(pool);

	return likely(op) ? op : pool_take_slowly(pool, cq);
}

/* With the pool's guard. */
static inline void pool_push(struct pool *pool, struct op *op)
{
	store_relaxed(&op->ep, NULL);
	op->next = pool->free;
	pool->free = op;
}

static inline void op_free(struct op *op)
{
	struct pool *pool = op->pool;

	if (unlikely(op->bounce))
		op_end_bounce(op);
	guard_enter(&pool->guard);
	pool_push(pool, op);
	guard_leave(&pool->guard);
}

/* pep.c. All but the first need the fabric's lock. */

int pep_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out, void *context);
void pep_request_arrived(const DAT_CR_ARRIVAL_EVENT_DATA *arrival);
/* NULL unless the handle is of one of the fabric's requests that has not been answered. */
struct request *request_find(struct fabric *fabric, const struct fid *handle);
void request_free(struct request *request);
void request_refuse(struct request *request);

/* ep.c */

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context);
int ep_enable(struct ep *ep);
/* cq_collect for its CQs. */
void ep_collect(const struct ep *ep);
/* What both kinds of endpoint answer to fi_getopt. */
int endpoint_option(const struct fabric *fabric, int level, int name, void *value, size_t *size);

/* connection.c */

extern struct fi_ops_cm connection_ops;
/* With the fabric's lock. */
void connection_event(const DAT_EVENT *event);
/* All that came before the ends of so many endpoints has been read from the CQ. */
void connection_release_ends(struct cq *cq, uint64_t count);
/* Returns 0, or a negative error that it has logged. */
int connection_check_data(const struct fabric *fabric, size_t size);

/* failing.c, with the fabric's lock. */

void failing_note(struct ep *ep, DAT_EVENT_NUMBER cause);
void failing_clear(struct ep *ep);
/* Whether rxm may try again: 0, or the negative error for fi_connect. */
int failing_verdict(struct ep *ep);
void failings_forget(struct fabric *fabric);

/* linger.c: returns once nothing that was posted depends on the endpoint. */

void linger(struct ep *ep);

/* transmit.c and receive.c */

extern struct fi_ops_msg message_ops, shared_receive_ops;
extern struct fi_ops_rma rma_ops;

#endif
