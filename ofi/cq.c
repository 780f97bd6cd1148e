/*
 * Completion queues. Events go from the EVD to a ring of our own. So a failure can wait there for
 * fi_cq_readerr, and a post or a close can free operations while the program is not reading.
 */
#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

#define BATCH 32
/* rxm asks for a quarter of a million. A shorter EVD loses nothing when it overflows. */
#define EVD_LENGTH_MIN 1024
#define EVD_LENGTH_MAX 16384

static size_t length_of(const struct cq *cq)
{
	return cq->tail - cq->head;
}

static struct completion *at(const struct cq *cq, size_t number)
{
	return &cq->ring[number & (cq->capacity - 1)];
}

static COLD bool grow(struct cq *cq)
{
	const size_t capacity = MAX(2 * cq->capacity, 2 * BATCH);
	struct completion *ring = heap_array(NULL, capacity, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t number = cq->head; number != cq->tail; number++)
		ring[number & (capacity - 1)] = *at(cq, number);
	free(cq->ring);
	cq->ring = ring;
	cq->capacity = capacity;
	return true;
}

static COLD int error_of_status(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
	case DAT_DTO_ERR_FLUSHED:
		return FI_ECANCELED;
	case DAT_DTO_ERR_LOCAL_LENGTH:
		return FI_ETRUNC;
	case DAT_DTO_ERR_LOCAL_PROTECTION:
	case DAT_DTO_ERR_REMOTE_ACCESS:
		return FI_EACCES;
	case DAT_DTO_ERR_RECEIVER_NOT_READY:
		return FI_ENORX;
	case DAT_DTO_ERR_TRANSPORT:
		return FI_ENOTCONN;
	default:
		return FI_EIO;
	}
}

/* rxm takes any context for one of its buffers, so it never hears of a post that had none. */
static bool is_reported(const struct op *op, const struct completion *out)
{
	if (likely(!out->error))
		return op->report == REPORT_ALWAYS || (out->entry.flags & FI_REMOTE_WRITE);
	return op->report != REPORT_NEVER &&
	       !(out->error == FI_ECANCELED && op->ep && op->ep->discarding);
}

static bool finish_op(struct op *op, struct completion *out)
{
	const bool reported = is_reported(op, out);

	out->entry.op_context = op->context;
	op_free(op);
	return reported;
}

static void read_header(const struct header *header, struct completion *out)
{
	if (out->entry.len < sizeof(*header)) {
		out->error = FI_EIO;
		return;
	}
	out->entry.len -= sizeof(*header);
	if (header->has_data) {
		out->entry.flags |= FI_REMOTE_CQ_DATA;
		out->entry.data = ntohl(header->data);
	}
}

static NOINLINE void read_immediate(const DAT_EVENT *event, struct completion *out)
{
	DAT_IB_EXTENSION_EVENT_DATA extension;

	memcpy(&extension, event->event_extension_data, sizeof(extension));
	out->entry.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
	out->entry.data = extension.val.immed.data;
}

/* Returns whether the event has an entry. A request's cookie is its operation, or null. */
static ALWAYS_INLINE bool translate(const struct cq *cq, const DAT_EVENT *event,
				    struct completion *out)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event->event_data.dto_completion_event_data;
	const bool is_immediate = (int)done->operation == DAT_IB_DTO_RECV_IMMED;
	struct op *op = done->user_cookie.as_ptr;

	out->status = done->status;
	out->error = unlikely(done->status) ? error_of_status(done->status) : 0;
	out->entry = (struct fi_cq_data_entry){ .flags = FI_MSG | FI_RECV,
						.len = done->transfered_length };
	if (done->operation != DAT_DTO_RECEIVE && !is_immediate) {
		if (unlikely(!op))
			return false;
		out->entry.flags = op->flags;
		out->entry.len = 0;
		return finish_op(op, out);
	}
	if (unlikely(is_immediate))
		read_immediate(event, out);
	/* A plain receive has no operation, and its cookie is its context. */
	if (cq->protocol == PROTOCOL_PLAIN) {
		out->entry.op_context = done->user_cookie.as_ptr;
		return true;
	}
	if (!is_immediate && !out->error)
		read_header(&op->header, out);
	return finish_op(op, out);
}

/* Returns whether the EVD may have more. */
static ALWAYS_INLINE bool collect_batch(struct cq *cq)
{
	DAT_EVENT events[BATCH];
	DAT_COUNT count;

	if (unlikely(cq->capacity - length_of(cq) < BATCH) && !grow(cq))
		return false;
	if (nudapl_evd_dequeue_many(cq->evd, events, BATCH, &count) != DAT_SUCCESS)
		return false;
	for (DAT_COUNT i = 0; i < count; i++)
		cq->tail += translate(cq, &events[i], at(cq, cq->tail));
	return count == BATCH;
}

static void collect_all(struct cq *cq)
{
	while (collect_batch(cq))
		continue;
}

static ALWAYS_INLINE bool has_entry(struct cq *cq)
{
	while (!length_of(cq) && collect_batch(cq))
		continue;
	return length_of(cq);
}

static ALWAYS_INLINE void leave(struct cq *cq)
{
	waitable_update(&cq->wait, length_of(cq) || cq->signalled);
	guard_leave(&cq->guard);
}

void cq_collect(struct cq *cq)
{
	guard_enter(&cq->guard);
	collect_all(cq);
	leave(cq);
}

static ALWAYS_INLINE void copy_out(enum fi_cq_format format, const struct fi_cq_data_entry *entry,
				   void *buffer, size_t index)
{
	if (likely(format == FI_CQ_FORMAT_DATA))
		((struct fi_cq_data_entry *)buffer)[index] = *entry;
	else if (format == FI_CQ_FORMAT_TAGGED)
		((struct fi_cq_tagged_entry *)buffer)[index] = (struct fi_cq_tagged_entry){
			entry->op_context, entry->flags, entry->len, NULL, entry->data, 0
		};
	else if (format == FI_CQ_FORMAT_MSG)
		((struct fi_cq_msg_entry *)buffer)[index] =
			(struct fi_cq_msg_entry){ entry->op_context, entry->flags, entry->len };
	else
		((struct fi_cq_entry *)buffer)[index].op_context = entry->op_context;
}

static ALWAYS_INLINE ssize_t read_locked(struct cq *cq, void *buffer, size_t room)
{
	size_t count = 0;

	if (!has_entry(cq)) {
		cq->emptied = true;
		return -FI_EAGAIN;
	}
	if (unlikely(at(cq, cq->head)->error))
		return -FI_EAVAIL;
	for (; count < room && length_of(cq) && !at(cq, cq->head)->error; count++)
		copy_out(cq->format, &at(cq, cq->head++)->entry, buffer, count);
	return (ssize_t)count;
}

/* Returns how many of its endpoints' ends have no completion before them that is still unread. */
static COLD uint64_t count_passed_ends(struct cq *cq, uint64_t ends)
{
	if (cq->ends_marked == load_relaxed(&cq->ends_released)) {
		collect_all(cq);
		cq->ends_marked = ends;
		cq->mark = cq->tail;
	}
	return cq->tail - cq->mark >= length_of(cq) ? cq->ends_marked : 0;
}

static ssize_t cq_read(struct fid_cq *fid, void *buffer, size_t room)
{
	struct cq *cq = (struct cq *)fid;
	/* Pairs with hold_end(): their completions are in the EVD by now. */
	const uint64_t ends = load_acquire(&cq->ends_held);
	uint64_t passed = 0;

	guard_enter(&cq->guard);
	if (unlikely(cq->wait.armed))
		waitable_count_read(&cq->wait);
	if (unlikely(ends > load_relaxed(&cq->ends_released)))
		passed = count_passed_ends(cq, ends);

	const ssize_t result = read_locked(cq, buffer, room);
	leave(cq);
	if (unlikely(passed))
		connection_release_ends(cq, passed);
	return result;
}

static ssize_t without_sources(ssize_t count, fi_addr_t *sources)
{
	for (ssize_t i = 0; sources && i < count; i++)
		sources[i] = FI_ADDR_NOTAVAIL;
	return count;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buffer, size_t room, fi_addr_t *sources)
{
	return without_sources(cq_read(fid, buffer, room), sources);
}

/* Version 2's entry is longer, so each field is written by itself. */
static void describe_error(const struct cq *cq, const struct completion *failed,
			   struct fi_cq_err_entry *out)
{
	out->op_context = failed->entry.op_context;
	out->flags = failed->entry.flags;
	out->len = 0;
	out->buf = NULL;
	out->data = 0;
	out->tag = 0;
	out->olen = 0;
	out->err = failed->error;
	out->prov_errno = (int)failed->status;
	if (fabric_sizes_error_data(cq->domain->fabric) && out->err_data_size)
		out->err_data_size = 0;
	else
		out->err_data = NULL;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *out, uint64_t flags)
{
	struct cq *cq = (struct cq *)fid;

	(void)flags;
	guard_enter(&cq->guard);

	const bool found = has_entry(cq) && at(cq, cq->head)->error;
	if (found)
		describe_error(cq, at(cq, cq->head++), out);
	leave(cq);
	return found ? 1 : -FI_EAGAIN;
}

/* As fi_trywait, but a signal, which this takes, gives -FI_ECANCELED. */
static int prepare_sleep(struct cq *cq)
{
	guard_enter(&cq->guard);

	int error = waitable_arm(&cq->wait);
	if (!error && (has_entry(cq) || cq->ends_held != cq->ends_released)) {
		error = -FI_EAGAIN;
	} else if (!error && cq->signalled) {
		cq->signalled = false;
		error = -FI_ECANCELED;
	}
	leave(cq);
	return error;
}

int cq_trywait(struct cq *cq)
{
	const int error = prepare_sleep(cq);

	return error == -FI_ECANCELED ? -FI_EAGAIN : error;
}

/* A threshold is only a hint, and this returns at the first entry. */
static ssize_t cq_sread(struct fid_cq *fid, void *buffer, size_t room, const void *condition,
			int timeout)
{
	struct cq *cq = (struct cq *)fid;
	const uint64_t deadline = waitable_deadline(timeout);
	ssize_t result;

	(void)condition;
	if (cq->wait.kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	while ((result = cq_read(fid, buffer, room)) == -FI_EAGAIN) {
		const int error = prepare_sleep(cq);

		if (error == -FI_ECANCELED || (!error && waitable_sleep(&cq->wait, deadline)))
			break;
		if (error && error != -FI_EAGAIN)
			return error;
	}
	return result;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buffer, size_t room, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	return without_sources(cq_sread(fid, buffer, room, condition, timeout), sources);
}

static int cq_signal(struct fid_cq *fid)
{
	struct cq *cq = (struct cq *)fid;

	if (cq->wait.kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	guard_enter(&cq->guard);
	cq->signalled = true;
	leave(cq);
	return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int status, const void *data, char *buffer,
			       size_t size)
{
	(void)fid;
	(void)data;
	return give_text(tool_dto_status((DAT_DTO_COMPLETION_STATUS)status), buffer, size);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	struct cq *cq = (struct cq *)fid;

	guard_enter(&cq->guard);

	const int error = waitable_control(&cq->wait, command, argument);
	leave(cq);
	return error;
}

static void free_closed(struct cq *cq)
{
	list_for_each (node, &cq->closed)
		free(container_of(node, struct ep, closed_node));
	list_init(&cq->closed);
}

void cq_keep_closed(struct cq *cq, struct ep *ep)
{
	guard_enter(&cq->guard);
	if (cq->emptied)
		free_closed(cq);
	cq->emptied = false;
	list_append(&cq->closed, &ep->closed_node);
	leave(cq);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = (struct cq *)fid;

	if (cq->users)
		return -FI_EBUSY;
	free_closed(cq);
	waitable_close(&cq->wait);
	dat_evd_free(cq->evd);
	pool_close(&cq->pool);
	pthread_mutex_destroy(&cq->guard.mutex);
	cq->domain->users--;
	free(cq->ring);
	free(cq);
	return 0;
}

int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(cq_close, no_bind, cq_control);
	static struct fi_ops_cq ops = { sizeof(ops), cq_read,	   cq_readfrom, cq_readerr,
					cq_sread,    cq_sreadfrom, cq_signal,	cq_strerror };
	struct domain *domain = (struct domain *)fid;
	struct fabric *fabric = domain->fabric;
	const size_t length = MIN(MIN(MAX(attr->size, EVD_LENGTH_MIN), EVD_LENGTH_MAX),
				  fabric->adapter->evd_length);
	const bool is_bare = domain->protocol == PROTOCOL_HEADED;
	const bool waits = attr->wait_obj != FI_WAIT_NONE;
	/* rxm holds a lock around every call on a CQ, apart from its own thread's fi_trywait. */
	const bool shared = domain->threads_share_cqs && (is_bare || waits);
	struct waitable wait;
	const int error = waitable_init(&wait, fabric->ia, attr->wait_obj);

	if (error || attr->format > FI_CQ_FORMAT_TAGGED)
		return error ? error : -FI_EINVAL;

	struct cq *cq = heap_lines_zeroed(sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;

	const DAT_RETURN status = dat_evd_create(fabric->ia, (DAT_COUNT)length, DAT_HANDLE_NULL,
						 DAT_EVD_DTO_FLAG, &cq->evd);
	if (status) {
		free(cq);
		return failure(fabric, "create a completion queue", status);
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &ops };
	/* Whatever the program has promised, it signals a sleeper from another thread. */
	guard_init(&cq->guard, shared || (is_bare && waits));
	cq->domain = domain;
	cq->protocol = domain->protocol;
	cq->format = attr->format;
	cq->wait = wait;
	cq->wait.evd = cq->evd;
	pool_init(&cq->pool, domain, shared);
	list_init(&cq->ending);
	list_init(&cq->closed);
	domain->users++;
	*out = &cq->fid;
	return 0;
}
