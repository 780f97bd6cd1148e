/*
 * Turning responses and requests into frames, and handing many to the socket in one call. Headers
 * and small payloads are staged; large ones go from the consumer's memory. With a CRC all are
 * staged, because the consumer may change its memory between the summing and the sending. With a
 * key they are too, so that records are full.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include <dapl/kit/log.h>
#include <dapl/kit/valgrind.h>

#include "providers/tcp/crc32c.h"
#include "providers/tcp/tcp.h"

#define BATCH_FRAMES 64
#define BATCH_PARTS 256
#define BATCH_BYTES (1024 * 1024)
#define BATCHES_PER_TURN 8
#define STAGED_PAYLOAD_MAX 1024
#define PROBED_STRETCH (1024U * 1024)

struct batch {
	struct link *link;
	struct cursor cursor;
	size_t staged, size, part_count, frame_count;
	struct iovec parts[BATCH_PARTS];
	struct {
		size_t end;
		struct cursor cursor;
	} frames[BATCH_FRAMES];
};

/* A frame to be. */
struct piece {
	enum opcode opcode;
	bool last;
	uint32_t key;
	uint64_t address; /* of a tagged frame's message */
	struct span span;
	uint32_t offset, length; /* within the span, which is the whole message */
};

static void add_part(struct batch *batch, void *bytes, size_t size)
{
	struct iovec *last = batch->part_count ? &batch->parts[batch->part_count - 1] : NULL;

	if (last && (uint8_t *)last->iov_base + last->iov_len == bytes)
		last->iov_len += size;
	else
		batch->parts[batch->part_count++] = (struct iovec){ bytes, size };
	batch->size += size;
}

static uint8_t *stage(struct batch *batch, size_t size)
{
	uint8_t *bytes = batch->link->lane->staging + batch->staged;

	batch->staged += size;
	add_part(batch, bytes, size);
	return bytes;
}

static bool has_room(const struct batch *batch)
{
	return batch->frame_count < (batch->link->one_by_one ? 1 : BATCH_FRAMES) &&
	       batch->size < (batch->link->tls ? KEYED_BATCH_BYTES : BATCH_BYTES) &&
	       batch->part_count + SEGMENTS_MAX + 2 <= BATCH_PARTS &&
	       batch->staged + UNTAGGED_HEADER_SIZE + PAYLOAD_MAX + FRAME_TRAILER_MAX <=
		       STAGING_SIZE;
}

static void write_header(struct batch *batch, uint8_t *header, uint32_t size,
			 const struct piece *piece)
{
	const bool tagged = is_tagged(piece->opcode);
	const enum queue queue = queue_of(piece->opcode);

	put_16(header, (uint16_t)(size - FRAME_LENGTH_SIZE + piece->length));
	header[AT_DDP] = DDP_VERSION | (tagged ? DDP_TAGGED : 0) | (piece->last ? DDP_LAST : 0);
	header[AT_RDMAP] = (uint8_t)(RDMAP_VERSION | piece->opcode);
	put_32(header + AT_KEY, piece->key);
	if (tagged) {
		put_64(header + AT_ADDRESS, piece->address + piece->offset);
		return;
	}
	put_32(header + AT_QUEUE, queue);
	put_32(header + AT_SEQUENCE, batch->cursor.sequences[queue] + 1);
	put_32(header + AT_OFFSET, piece->offset);
	batch->cursor.sequences[queue] += piece->last;
}

static void add_frame(struct batch *batch, const struct piece *piece)
{
	const bool summing = batch->link->crc;
	const uint32_t header_size =
		is_tagged(piece->opcode) ? TAGGED_HEADER_SIZE : UNTAGGED_HEADER_SIZE;
	const uint32_t padding = trailer_size(piece->length) - FRAME_CRC_SIZE;
	/* The kernel is the first to touch a large message, its short last frame too. */
	const bool staging =
		(!piece->offset && piece->length <= STAGED_PAYLOAD_MAX) || batch->link->copies;
	const uint32_t staged = header_size + (staging ? piece->length : 0);
	uint8_t *header = stage(batch, staged);
	struct iovec parts[SEGMENTS_MAX];

	write_header(batch, header, header_size, piece);
	if (staging)
		span_read(piece->span, piece->offset, header + header_size, piece->length);
	if (batch->link->copies && batch->link->outlet.under_valgrind)
		valgrind_mark_initialised(header, staged);

	const uint32_t crc = summing ? crc32c(0, header, staged) : 0;
	const size_t count =
		staging ? 0 : span_vector(piece->span, piece->offset, piece->length, parts);
	for (size_t i = 0; i < count; i++)
		add_part(batch, parts[i].iov_base, parts[i].iov_len);

	uint8_t *trailer = stage(batch, padding + FRAME_CRC_SIZE);
	put_32(trailer, 0);
	put_32(trailer + padding, summing ? __builtin_bswap32(crc32c(crc, trailer, padding)) : 0);
}

static void add_control(struct batch *batch, enum opcode opcode, const uint8_t *payload,
			uint32_t size)
{
	const struct dapl_segment segment = { (uintptr_t)payload, size, 0 };

	add_frame(batch, &(struct piece){ .opcode = opcode,
					  .last = true,
					  .key = is_tagged(opcode) ? SINK_KEY : 0,
					  .span = { &segment, size > 0 },
					  .length = size });
}

/* Adds the message's next frame. Returns whether that was its last. */
static bool add_piece(struct batch *batch, struct piece *piece, uint32_t total)
{
	piece->offset = batch->cursor.offset;
	piece->length = piece_length(total - piece->offset, batch->link->payload_max);
	piece->last = piece->offset + piece->length == total;
	add_frame(batch, piece);
	batch->cursor.offset = piece->last ? 0 : piece->offset + piece->length;
	return piece->last;
}

/* Messages are never interleaved, and responses go before requests. */
static bool responds_next(const struct link *link, const struct cursor *cursor)
{
	const bool in_request = !cursor->responding && (cursor->offset || cursor->immediate_due);

	return !in_request && cursor->response != link->responses_end;
}

static COLD void explain_send_error(const struct link *link, int error)
{
	errno = error;
	if (error == EFAULT)
		log_breaking(link->ep, "registered memory cannot be read");
	else
		log_breaking(link->ep, "cannot send: %m");
}

/* Breaks the link because of the message that is next, or under way. */
static COLD bool cannot_send(struct link *link, int error)
{
	const struct response *response =
		&link->responses[link->cursor.response & link->response_mask];

	explain_send_error(link, error);
	if (responds_next(link, &link->cursor))
		return error == EFAULT ? link_refuse_read(link, response, FAULT_RIGHTS)
				       : link_fail(link, FAULT_LOCAL);
	link_fail_request(link, link->cursor.work,
			  error == EFAULT ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_TRANSPORT);
	return link_fail(link, FAULT_LOCAL);
}

/* Some frame starts that early in each stretch, and tries it up to where the next one does. */
static bool is_readable(struct link *link, struct span span, uint32_t offset, uint32_t length)
{
	if (!offset && !span_allows(span, 0, 1, ACCESS_READ))
		return false;
	return offset % PROBED_STRETCH >= link->payload_max ||
	       trial_allows(&link->readable, link->ep, span, offset,
			    MIN(length - offset, PROBED_STRETCH + link->payload_max), ACCESS_READ);
}

/* With a CRC or a key it is not the kernel that reads a large message's memory first. */
static bool may_stage(const struct batch *batch, struct span span, uint32_t length)
{
	if (likely(!batch->link->copies || length < PROBED_SIZE) || batch->cursor.immediate_due ||
	    is_readable(batch->link, span, batch->cursor.offset, length))
		return true;
	return !batch->frame_count && cannot_send(batch->link, EFAULT);
}

static bool add_response(struct batch *batch)
{
	struct link *link = batch->link;
	struct cursor *cursor = &batch->cursor;
	const struct response *response = &link->responses[cursor->response & link->response_mask];
	struct dapl_segment source = { .length = response->length };
	uint8_t result[RESULT_SIZE];

	if (response->atomic) {
		put_32(result + RESULT_ID, response->sink_key);
		put_64(result + RESULT_VALUE, response->sink_address);
		add_control(batch, OPCODE_ATOMIC_RESPONSE, result, sizeof(result));
		cursor->response++;
		return true;
	}
	if (response->length) {
		source.address = (uintptr_t)dapl_remote_access(link->ep, response->key,
							       response->address, response->length,
							       DAT_MEM_PRIV_REMOTE_READ_FLAG);
		/* What came before it goes out first. */
		if (!source.address)
			return !batch->frame_count &&
			       link_refuse_read(link, response,
						access_fault(link, OPCODE_READ, response->key,
							     response->address, response->length));
	}

	struct piece piece = { .opcode = OPCODE_READ_RESPONSE,
			       .key = response->sink_key,
			       .address = response->sink_address,
			       .span = { &source, response->length > 0 } };
	if (!may_stage(batch, piece.span, response->length))
		return false;
	cursor->responding = !add_piece(batch, &piece, response->length);
	cursor->response += !cursor->responding;
	return true;
}

static void add_read(struct batch *batch, uint32_t length, uint32_t key, uint64_t address)
{
	uint8_t request[READ_SIZE] = { 0 };

	put_32(request + READ_SINK_KEY, SINK_KEY);
	put_32(request + READ_LENGTH, length);
	put_32(request + READ_KEY, key);
	put_64(request + READ_ADDRESS, address);
	add_control(batch, OPCODE_READ, request, sizeof(request));
}

static void add_asking(struct batch *batch, const struct dapl_work *work)
{
	const bool adding = work->op == DAPL_OP_FETCH_ADD;
	uint8_t request[ATOMIC_SIZE] = { 0 };

	batch->cursor.reads++;
	if (work->op == DAPL_OP_READ) {
		add_read(batch, work->length, work->remote_key, work->remote_address);
		return;
	}
	/* The key of an empty read is not checked (RFC 5040, section 5.2.1), but some refuse 0. */
	if (wants_receipt(work)) {
		add_read(batch, 0, SINK_KEY, 0);
		batch->cursor.receipt_due = false;
		return;
	}
	put_32(request + ATOMIC_CODE, adding ? ATOMIC_FETCH_ADD : ATOMIC_COMPARE_SWAP);
	put_32(request + ATOMIC_ID, ++batch->cursor.atomics);
	put_32(request + ATOMIC_KEY, work->remote_key);
	put_64(request + ATOMIC_ADDRESS, work->remote_address);
	put_64(request + ATOMIC_OPERAND, work->operand);
	put_64(request + ATOMIC_OPERAND_MASK, adding ? 0 : UINT64_MAX);
	put_64(request + ATOMIC_COMPARE, adding ? 0 : work->compare);
	put_64(request + ATOMIC_COMPARE_MASK, UINT64_MAX);
	add_control(batch, OPCODE_ATOMIC, request, ATOMIC_SIZE);
}

/* Returns whether the frame was the work's last. */
static bool add_carrying(struct batch *batch, const struct dapl_work *work)
{
	const bool solicited = work->flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	struct piece piece = { .opcode = OPCODE_WRITE, .span = span_of(work) };
	uint8_t immediate[IMMEDIATE_SIZE];

	if (batch->cursor.immediate_due) {
		put_64(immediate, work->immediate);
		add_control(batch, solicited ? OPCODE_IMMEDIATE_SOLICITED : OPCODE_IMMEDIATE,
			    immediate, sizeof(immediate));
		batch->cursor.immediate_due = false;
		return true;
	}
	if (work->op == DAPL_OP_SEND) {
		piece.opcode = solicited ? OPCODE_SEND_SOLICITED : OPCODE_SEND;
	} else if (work->op == DAPL_OP_SEND_INVALIDATE) {
		piece.opcode =
			solicited ? OPCODE_SEND_SOLICITED_INVALIDATE : OPCODE_SEND_INVALIDATE;
		piece.key = work->remote_key;
	} else {
		piece.key = work->remote_key;
		piece.address = work->remote_address;
	}
	if (!add_piece(batch, &piece, work->length))
		return false;
	batch->cursor.immediate_due = work->op == DAPL_OP_WRITE_IMMEDIATE;
	return !batch->cursor.immediate_due;
}

/* A request that cannot be sent fails when those before it have completed. */
static bool refuse_work(struct batch *batch, DAT_DTO_COMPLETION_STATUS status)
{
	struct link *link = batch->link;

	if (batch->frame_count || link->ep->requests.head != link->cursor.work)
		return false;
	dapl_request_failed(link->ep, status);
	return link_fail(link, FAULT_LOCAL);
}

static bool add_request(struct batch *batch)
{
	struct link *link = batch->link;
	struct cursor *cursor = &batch->cursor;
	struct dapl_work *work = dapl_queue_at(&link->ep->requests, cursor->work);
	const uint32_t reads = cursor->reads - link->reads_done;

	if (!cursor->receipt_due && !dapl_work_valid(link->ep, work))
		return refuse_work(batch, DAT_DTO_ERR_LOCAL_PROTECTION);
	if ((work->flags & DAT_COMPLETION_BARRIER_FENCE_FLAG) && reads)
		return false;
	if (fetches(work) || cursor->receipt_due) {
		if (!link->reads_out)
			return refuse_work(batch, DAT_DTO_ERR_LOCAL_EP);
		if (reads >= link->reads_out)
			return false;
		add_asking(batch, work);
	} else if (!may_stage(batch, span_of(work), work->length)) {
		return false;
	} else if (work->op != DAPL_OP_BIND && !add_carrying(batch, work)) {
		return true;
	} else if (wants_receipt(work)) {
		cursor->receipt_due = true;
		return true;
	}
	cursor->work++;
	return true;
}

static void close_frame(struct batch *batch)
{
	batch->frames[batch->frame_count].end = batch->size;
	batch->frames[batch->frame_count++].cursor = batch->cursor;
}

static bool add_next(struct batch *batch)
{
	const struct link *link = batch->link;
	const struct cursor *cursor = &batch->cursor;

	if (responds_next(link, cursor))
		return add_response(batch);
	return cursor->work != link->ep->requests.tail && !link->leaving && add_request(batch);
}

static void batch_init(struct batch *batch, struct link *link)
{
	batch->link = link;
	batch->cursor = link->cursor;
	batch->staged = 0;
	batch->size = 0;
	batch->part_count = 0;
	batch->frame_count = 0;
}

/* Returns false for an error that is this end's own. */
static bool note_error(struct link *link, int error)
{
	link->blocked = error == EAGAIN;
	if (error != EPIPE && error != ECONNRESET && error != ETIMEDOUT && error != EHOSTUNREACH &&
	    error != ENETUNREACH)
		return error == EAGAIN;
	/* The connection is gone. The receiving side reads what is left, and reports it. */
	link->shut = true;
	link_note_error(link, error);
	shutdown(link->fd, SHUT_RD);
	return true;
}

/* Describes a range within one frame. Returns how many of `parts` it used. */
static size_t slice(const struct batch *batch, size_t from, size_t to, struct iovec *parts)
{
	size_t count = 0;

	for (size_t i = 0, start = 0; i < batch->part_count && start < to;
	     start += batch->parts[i++].iov_len) {
		const size_t first = MAX(from, start);
		const size_t end = MIN(to, start + batch->parts[i].iov_len);

		if (first < end)
			parts[count++] = (struct iovec){
				(uint8_t *)batch->parts[i].iov_base + (first - start), end - first
			};
	}
	return count;
}

/*
 * A frame that has been begun has to be finished, and its memory may go before the socket has
 * room. Mostly it was only our own limit that cut it. Returns 0 or an errno.
 */
static NOINLINE int finish_frame(const struct batch *batch, size_t from, size_t to)
{
	struct link *link = batch->link;
	struct iovec parts[SEGMENTS_MAX + 2];

	outlet_limit(&link->outlet, link->fd, false);

	const ssize_t sent =
		outlet_send(&link->outlet, link->fd, parts, slice(batch, from, to, parts));
	outlet_limit(&link->outlet, link->fd, true);
	if (sent < 0 && sent != -EAGAIN)
		return (int)-sent;

	const size_t count = slice(batch, from + (size_t)MAX(sent, 0), to, parts);
	/* A short count is also what the kernel gives when it comes to memory that it cannot read.
	 */
	for (size_t i = 0; i < count; i++) {
		if (!memory_allows(parts[i].iov_base, parts[i].iov_len, ACCESS_READ))
			return EFAULT;
	}
	return count ? outlet_spill(&link->outlet, parts, count) : 0;
}

/* Moves the link's cursor past the frames that have been begun. Returns 0 or an errno. */
static int commit(const struct batch *batch, size_t sent)
{
	struct link *link = batch->link;
	const uint64_t origin = link->outlet.handed - sent;

	for (size_t i = 0, start = 0; i < batch->frame_count; start = batch->frames[i++].end) {
		const size_t end = batch->frames[i].end;
		const bool ends_request = batch->frames[i].cursor.work != link->cursor.work;

		if (unlikely(end > sent)) {
			const int error = start < sent ? finish_frame(batch, sent, end) : 0;

			link->shut = error; /* nothing can follow a part of a frame */
			if (error || start >= sent)
				return error;
			link->held = link->outlet.spill && ends_request;
		}
		if (ends_request)
			dapl_queue_at(&link->ep->requests, link->cursor.work)->mark =
				(uint32_t)(origin + end);
		link->cursor = batch->frames[i].cursor;
	}
	return 0;
}

/* A request's mark is where it ends in the stream, in 32 bits. */
static void release_held(struct link *link)
{
	const struct dapl_queue *queue = &link->ep->requests;

	while (link->held && (int32_t)((uint32_t)link->outlet.handed -
				       dapl_queue_at(queue, link_unsent(link))->mark) >= 0)
		link->held--;
}

void link_complete(struct link *link)
{
	const struct dapl_queue *queue = &link->ep->requests;
	const uint32_t unsent = link_unsent(link);
	struct outlet *outlet = &link->outlet;
	uint32_t end = queue->head;

	while (end != unsent && !awaits_response(dapl_queue_at(queue, end)))
		end++;
	if (end == queue->head)
		return;
	outlet->promised =
		outlet->handed - ((uint32_t)outlet->handed - dapl_queue_at(queue, end - 1)->mark);
	dapl_requests_done(link->ep, end - queue->head);
}

void link_put(struct link *link, struct iovec bytes)
{
	if (link->shut || !bytes.iov_len)
		return;

	const ssize_t sent =
		link->outlet.spill ? 0 : outlet_send(&link->outlet, link->fd, &bytes, 1);
	bytes.iov_base = (uint8_t *)bytes.iov_base + MAX(sent, 0);
	bytes.iov_len -= (size_t)MAX(sent, 0);
	if (!bytes.iov_len)
		return;
	/* A send that fails takes the socket's error away from the receiving side. */
	if (sent < 0)
		note_error(link, (int)-sent);
	if (!link->shut && outlet_spill(&link->outlet, &bytes, 1) != 0) {
		link->shut = true;
		link_note_error(link, ENOMEM);
		shutdown(link->fd, SHUT_RD);
	}
	link->blocked = !link->shut;
	link_watch(link);
}

/*
 * Sends all of a batch that is staged, sooner or later. A record cannot be made again, and the peer
 * can see a request once it has the record in which that ends.
 */
static void put_batch(const struct batch *batch)
{
	struct link *link = batch->link;
	struct iovec bytes = { link->lane->staging, batch->size };
	size_t ends[RECORDS_MAX];

	if (link->tls)
		bytes = (struct iovec){ link->lane->records_out,
					records_make(link, bytes.iov_base, bytes.iov_len, ends) };
	if (!link->live)
		return;
	for (size_t i = 0; i < batch->frame_count; i++) {
		const size_t end = batch->frames[i].end;

		if (batch->frames[i].cursor.work == link->cursor.work)
			continue;
		dapl_queue_at(&link->ep->requests, link->cursor.work++)->mark =
			(uint32_t)(link->outlet.handed +
				   (end ? ends[(end - 1) / TLS_PAYLOAD_MAX] : 0));
		link->held++;
	}
	link->cursor = batch->cursor;
	link_put(link, bytes);
	release_held(link);
}

void link_send_control(struct link *link, enum opcode opcode, const uint8_t *payload, uint32_t size)
{
	struct batch batch;

	if (link->shut || link->said_goodbye)
		return;
	batch_init(&batch, link);
	add_control(&batch, opcode, payload, size);
	put_batch(&batch);
}

static bool may_send(const struct link *link)
{
	return link->live && !link->blocked && !link->shut && !link->said_goodbye &&
	       (link->opening == OPENING_DONE || link->opening == OPENING_READY_READ);
}

bool link_send_nothing(struct link *link, size_t count, uint32_t key)
{
	struct batch batch;

	if (!may_send(link) || link->cursor.offset || link->cursor.immediate_due)
		return false;
	batch_init(&batch, link);
	while (count--)
		add_frame(&batch, &(struct piece){ .opcode = OPCODE_WRITE,
						   .last = true,
						   .key = count ? SINK_KEY : key });
	put_batch(&batch);
	return true;
}

/* Returns false if the link has ended. */
static bool send_with_key(const struct batch *batch)
{
	put_batch(batch);
	if (batch->link->live)
		link_complete(batch->link);
	return batch->link->live;
}

static bool has_more(const struct link *link)
{
	return link->cursor.work != link->ep->requests.tail ||
	       link->cursor.response != link->responses_end;
}

/* Returns whether there may be more to send. */
static ALWAYS_INLINE bool transmit_batch(struct link *link)
{
	struct batch batch;
	bool more = true;

	batch_init(&batch, link);
	while (has_room(&batch) && (more = add_next(&batch)))
		close_frame(&batch);
	if (!link->live || !batch.frame_count)
		return false;
	if (link->tls)
		return send_with_key(&batch) && (more || has_more(link));

	const ssize_t sent =
		batch.size ? outlet_send(&link->outlet, link->fd, batch.parts, batch.part_count)
			   : 0;
	if (unlikely(sent == -EFAULT) && batch.frame_count > 1) {
		link->one_by_one = true;
		return true;
	}

	int error = commit(&batch, (size_t)MAX(sent, 0));
	link_complete(link);
	if (!error && sent != (ssize_t)batch.size)
		error = sent < 0 ? (int)-sent : EAGAIN;
	if (error && !note_error(link, error))
		return cannot_send(link, error);
	return more || has_more(link);
}

static void flush_spill(struct link *link)
{
	const int error = outlet_flush(&link->outlet, link->fd);

	release_held(link);
	link_complete(link);
	if (error && !note_error(link, error)) {
		explain_send_error(link, error);
		link_fail(link, FAULT_LOCAL);
	}
}

void link_withhold(struct link *link)
{
	if (!link->held)
		return;
	free(link->outlet.spill);
	link->outlet.spill = NULL;
	link->shut = true;
	link->said_goodbye = true; /* nothing can follow a part of a record */
}

static void finish_stream(struct link *link)
{
	if (link->tls)
		link_put(link, records_goodbye(link));
	if (link->blocked)
		return;
	outlet_finish(&link->outlet, link->fd);
	link->shut = true;
}

void link_transmit(struct link *link)
{
	list_remove(&link->burst.node);
	if (unlikely(link->keeping))
		link_flush_requests(link);
	if (!link->live || link->shut)
		return;
	if (link->outlet.spill && !link->blocked)
		flush_spill(link);
	for (int turn = 0; may_send(link) && transmit_batch(link);) {
		/* As if the socket were full, so that others get their turn. */
		if (++turn == BATCHES_PER_TURN)
			link->blocked = true;
	}
	if (unlikely(link->leaving) && link->live && !link->blocked && !link->shut)
		finish_stream(link);
	link_watch(link);
}
