/* What arriving frames mean. Nothing in them is trusted: no byte is placed unchecked. */
#include <sys/param.h>

#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>
#include <dapl/kit/valgrind.h>

#include "providers/tcp/tcp.h"

static bool is_immediate(enum opcode opcode)
{
	return opcode == OPCODE_IMMEDIATE || opcode == OPCODE_IMMEDIATE_SOLICITED;
}

/* Refuses the frame that is arriving. */
static bool refuse(struct link *link, enum fault fault)
{
	return link_refuse(link, &link->input.frame, fault);
}

static bool fail_receive(struct link *link, struct dapl_work *receive, const struct frame *frame,
			 DAT_DTO_COMPLETION_STATUS status, enum fault fault)
{
	dapl_recv_done(link->ep, receive, &(struct dapl_arrival){ .status = status });
	return link_refuse(link, frame, fault);
}

static bool check_receive(struct link *link, struct dapl_work *receive, const struct frame *frame)
{
	const DAT_DTO_COMPLETION_STATUS status =
		receive_status(link->ep, receive, frame->offset + frame->length);

	return likely(!status) ||
	       fail_receive(link, receive, frame, status,
			    status == DAT_DTO_ERR_LOCAL_LENGTH ? FAULT_TOO_LONG : FAULT_LOCAL);
}

/* The request that the next response is for, if it is of this kind. */
static struct dapl_work *awaited(const struct link *link, bool atomic)
{
	const struct dapl_queue *queue = &link->ep->requests;
	struct dapl_work *work = dapl_queue_at(queue, queue->head);

	if (queue->head == link_unsent(link) || (work->op > DAPL_OP_READ) != atomic)
		return NULL;
	return work;
}

static bool fail_awaited(struct link *link)
{
	dapl_request_failed(link->ep, DAT_DTO_ERR_LOCAL_PROTECTION);
	return link_fail(link, FAULT_LOCAL);
}

static bool check_awaited(struct link *link, struct dapl_work *work)
{
	return dapl_work_valid(link->ep, work) || fail_awaited(link);
}

static void response_arrived(struct link *link)
{
	link->reads_done++;
	dapl_requests_done(link->ep, 1);
	link_complete(link);
}

bool rdmap_locate(struct link *link, struct dapl_segment *range, struct span *span, size_t *offset)
{
	const struct input *input = &link->input;
	const struct frame *frame = &input->frame;
	struct dapl_work *work;

	*range = (struct dapl_segment){ .length = frame->length };
	*span = (struct span){ range, 1 };
	*offset = 0;
	if (input->sink == SINK_PARKED) {
		range->address = (uintptr_t)input->parked->payload;
		return true;
	}
	if (input->sink == SINK_REGION) {
		range->address = (uintptr_t)dapl_remote_access(link->ep, frame->key, frame->offset,
							       frame->length,
							       DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
		return range->address || refuse(link, access_fault(link, OPCODE_WRITE, frame->key,
								   frame->offset, frame->length));
	}
	work = input->sink == SINK_READ ? awaited(link, false) : dapl_recv_next(link->ep);
	*span = span_of(work);
	*offset = frame->offset;
	return input->sink == SINK_READ ? check_awaited(link, work)
					: check_receive(link, work, frame);
}

static COLD bool unwritable(struct link *link, enum sink sink, const struct frame *frame)
{
	log_breaking(link->ep, "registered memory cannot be written");
	if (sink == SINK_REGION)
		return link_refuse(link, frame, FAULT_TAGGED_KEY);
	if (sink == SINK_READ)
		return fail_awaited(link);
	return fail_receive(link, dapl_recv_next(link->ep), frame, DAT_DTO_ERR_LOCAL_PROTECTION,
			    FAULT_LOCAL);
}

bool rdmap_unwritable(struct link *link)
{
	return unwritable(link, link->input.sink, &link->input.frame);
}

/* How long a message is shows only at its end, so any of several frames counts as large. */
static bool is_large(const struct frame *frame)
{
	return frame->length >= PROBED_SIZE || (frame->length && !frame->last);
}

static uintptr_t page_before(struct span span, size_t end)
{
	struct iovec byte;

	span_vector(span, end - 1, 1, &byte);
	return (uintptr_t)byte.iov_base / SMALLEST_PAGE;
}

void rdmap_copied(struct link *link, struct span span, size_t end)
{
	link->input.writable = page_before(span, end);
}

bool rdmap_may_copy(struct link *link, struct span span, size_t end)
{
	if (page_before(span, end) == link->input.writable)
		return true;
	rdmap_copied(link, span, end);
	return span_allows(span, end - 1, 1, ACCESS_WRITE) || rdmap_unwritable(link);
}

static bool continues_message(const struct input *input)
{
	return input->sink == SINK_REGION ? input->in_write : input->frame.offset > 0;
}

/*
 * The kernel places most of a large message, but its start and the edges of its frames come through
 * our own buffer. With a CRC, a key or short frames all of it does. The ends are then tried, and
 * long frames have a trial.
 */
static NOINLINE bool begin_probing(struct link *link)
{
	struct input *input = &link->input;
	struct dapl_segment range;
	struct span span;
	size_t offset;

	if (input->sink == SINK_CONTROL || input->sink == SINK_PARKED)
		return true;
	input->probing = input->frame.last || (!link->copies && input->frame.length >= DIRECT_MIN);
	if (link->copies && input->frame.length >= DIRECT_MIN) {
		if (!rdmap_locate(link, &range, &span, &offset))
			return false;
		if (!trial_allows(&link->writable, link->ep, span, offset, input->frame.length,
				  ACCESS_WRITE))
			return rdmap_unwritable(link);
	}
	if (continues_message(input))
		return true;
	input->writable = 0;
	return rdmap_locate(link, &range, &span, &offset) && rdmap_may_copy(link, span, offset + 1);
}

static bool begin_read_response(struct link *link)
{
	struct input *input = &link->input;
	const struct frame *frame = &input->frame;
	const struct dapl_work *read = awaited(link, false);

	if (link->opening == OPENING_READY_READ) {
		input->sink = SINK_CONTROL;
		return (frame->last && !frame->length) || refuse(link, FAULT_TAGGED_BOUNDS);
	}
	if (!read || frame->key != SINK_KEY)
		return refuse(link, FAULT_TAGGED_KEY);

	const bool is_receipt = wants_receipt(read);
	const uint32_t left = is_receipt ? 0 : read->length - input->read_offset;
	if (frame->offset != input->read_offset || frame->length > left ||
	    (frame->last && frame->length != left))
		return refuse(link, FAULT_TAGGED_BOUNDS);
	input->sink = is_receipt ? SINK_CONTROL : SINK_READ;
	return true;
}

static bool begin_send(struct link *link)
{
	struct input *input = &link->input;
	const struct frame *frame = &input->frame;

	if (frame->offset != input->send_offset || frame->offset + frame->length > UINT32_MAX)
		return refuse(link, FAULT_OFFSET);
	if (is_immediate(frame->opcode) &&
	    (frame->length != IMMEDIATE_SIZE || !frame->last || frame->offset))
		return refuse(link, FAULT_STREAM);
	if (unlikely(link->opening == OPENING_READY_SEND)) {
		input->sink = SINK_CONTROL;
		return (frame->last && !frame->length) || refuse(link, FAULT_STREAM);
	}
	if (likely(list_empty(&input->backlog) && dapl_recv_next(link->ep))) {
		input->sink = is_immediate(frame->opcode) ? SINK_CONTROL : SINK_RECEIVE;
		return true;
	}
	input->sink = SINK_PARKED;
	return backlog_extend(link, 0);
}

static bool begin_control(struct link *link)
{
	static const uint32_t sizes[OPCODE_COUNT] = { [OPCODE_READ] = READ_SIZE,
						      [OPCODE_ATOMIC] = ATOMIC_SIZE,
						      [OPCODE_ATOMIC_RESPONSE] = RESULT_SIZE };
	const struct frame *frame = &link->input.frame;

	link->input.sink = SINK_CONTROL;
	if (frame->opcode == OPCODE_TERMINATE ? frame->length < TERMINATE_SIZE
					      : frame->length != sizes[frame->opcode])
		return refuse(link, FAULT_STREAM);
	return (frame->last && !frame->offset) || refuse(link, FAULT_OFFSET);
}

static bool begin_untagged(struct link *link)
{
	struct input *input = &link->input;
	const enum queue queue = queue_of(input->frame.opcode);

	input->frame.offset = get_32(input->header + AT_OFFSET);
	if (unlikely(get_32(input->header + AT_QUEUE) != queue))
		return refuse(link, FAULT_QUEUE);
	if (unlikely(get_32(input->header + AT_SEQUENCE) != input->sequences[queue] + 1) &&
	    queue != QUEUE_TERMINATE)
		return refuse(link, FAULT_SEQUENCE);
	input->sequences[queue] += input->frame.last;
	return queue == QUEUE_SEND ? begin_send(link) : begin_control(link);
}

bool rdmap_begin(struct link *link)
{
	struct input *input = &link->input;
	struct frame *frame = &input->frame;
	const uint8_t *header = input->header;
	const bool tagged = header[AT_DDP] & DDP_TAGGED;
	const uint32_t size = FRAME_LENGTH_SIZE + get_16(header);

	*frame = (struct frame){
		.opcode = (enum opcode)(header[AT_RDMAP] & RDMAP_OPCODE_MASK),
		.last = header[AT_DDP] & DDP_LAST,
		.length = size - input->filled,
		.key = get_32(header + AT_KEY),
		.offset = get_64(header + AT_ADDRESS),
		.header = header,
	};
	if (unlikely((header[AT_DDP] & DDP_VERSION_MASK) != DDP_VERSION))
		return refuse(link, tagged ? FAULT_TAGGED_VERSION : FAULT_UNTAGGED_VERSION);
	if (unlikely((header[AT_RDMAP] & RDMAP_VERSION_MASK) != RDMAP_VERSION))
		return refuse(link, FAULT_RDMAP_VERSION);
	if (unlikely(size < input->filled))
		return refuse(link, FAULT_STREAM);
	if (unlikely(frame->opcode >= OPCODE_COUNT || is_tagged(frame->opcode) != tagged))
		return refuse(link, FAULT_OPCODE);
	/* An empty write touches nothing, whatever its key. */
	if (frame->opcode == OPCODE_WRITE)
		input->sink = frame->length ? SINK_REGION : SINK_CONTROL;
	else if (!(tagged ? begin_read_response(link) : begin_untagged(link)))
		return false;
	input->body = input->sink == SINK_CONTROL ? 0 : frame->length;
	if (frame->last && input->sink != SINK_PARKED)
		input->body -= MIN(input->body, LAST_WORD);
	input->probing = false;
	return likely(!is_large(frame) && !continues_message(input)) || begin_probing(link);
}

/* Before the last word is placed, since the consumer may be watching that. */
static bool invalidate(struct link *link, const struct frame *frame)
{
	if (frame->opcode != OPCODE_SEND_INVALIDATE &&
	    frame->opcode != OPCODE_SEND_SOLICITED_INVALIDATE)
		return true;
	return !frame->last || dapl_window_invalidate(link->ep, frame->key) ||
	       link_refuse(link, frame, FAULT_CANNOT_INVALIDATE);
}

static void complete_receive(struct link *link, const struct frame *frame, const uint8_t *payload,
			     uint32_t write_length)
{
	const enum opcode opcode = frame->opcode;
	struct dapl_arrival arrival = {
		.length = (uint32_t)frame->offset + frame->length,
		.value = frame->key,
		.solicited = opcode >= OPCODE_SEND_SOLICITED && opcode != OPCODE_IMMEDIATE,
	};

	if (is_immediate(opcode)) {
		arrival.op = DAPL_OP_WRITE_IMMEDIATE;
		arrival.length = write_length;
		arrival.value = (uint32_t)get_64(payload);
	} else if (opcode == OPCODE_SEND_INVALIDATE || opcode == OPCODE_SEND_SOLICITED_INVALIDATE) {
		arrival.op = DAPL_OP_SEND_INVALIDATE;
	}
	dapl_recv_done(link->ep, dapl_recv_next(link->ep), &arrival);
}

static bool may_deliver(struct link *link, struct span span, const struct frame *frame)
{
	return span_allows(span, frame->offset, 1, ACCESS_WRITE) &&
	       span_allows(span, frame->offset + frame->length - 1, 1, ACCESS_WRITE) &&
	       (!link->copies || trial_allows(&link->writable, link->ep, span, frame->offset,
					      frame->length, ACCESS_WRITE));
}

static bool deliver(struct link *link, struct dapl_work *receive, const struct parked *parked)
{
	const struct frame *frame = &parked->frame;

	if (!is_immediate(frame->opcode)) {
		if (!check_receive(link, receive, frame) || !invalidate(link, frame))
			return false;
		if (frame->length && (frame->offset || is_large(frame)) &&
		    !may_deliver(link, span_of(receive), frame))
			return unwritable(link, SINK_RECEIVE, frame);
		span_write(span_of(receive), frame->offset, parked->payload, frame->length,
			   frame->last);
	}
	if (frame->last)
		complete_receive(link, frame, parked->payload, parked->write_length);
	return true;
}

void rdmap_unpark(struct link *link)
{
	struct input *input = &link->input;

	for (struct dapl_work *receive; (link->live || link->keeping) &&
					!list_empty(&input->backlog) &&
					(receive = dapl_recv_next(link->ep));) {
		struct parked *parked =
			container_of(list_pop(&input->backlog), struct parked, node);

		if (!deliver(link, receive, parked))
			link_break(link);
		backlog_free(link, parked);
	}
}

static bool place_last_word(struct link *link)
{
	const struct input *input = &link->input;
	struct dapl_segment range;
	struct span span;
	size_t offset;

	if (input->sink == SINK_CONTROL)
		return true;
	if (!rdmap_locate(link, &range, &span, &offset))
		return false;
	if (input->body == input->frame.length)
		return true;
	if (unlikely(input->probing) && !rdmap_may_copy(link, span, offset + input->frame.length))
		return false;
	span_write(span, offset + input->body, input->control, input->frame.length - input->body,
		   true);
	return true;
}

static bool end_send(struct link *link)
{
	struct input *input = &link->input;
	const struct frame *frame = &input->frame;
	const uint32_t write_length = input->write_length;

	input->send_offset = frame->last ? 0 : input->send_offset + frame->length;
	input->write_length = 0;
	if (input->sink == SINK_PARKED) {
		input->parked->frame = *frame;
		input->parked->frame.header =
			memcpy(input->parked->header, input->header, sizeof(input->header));
		input->parked->write_length = write_length;
		list_append(&input->backlog, &input->parked->node);
		input->parked = NULL;
		/* A receive may have been posted while this was arriving. */
		rdmap_unpark(link);
		return link->live;
	}
	if (!invalidate(link, frame) || !place_last_word(link))
		return false;
	if (frame->last)
		complete_receive(link, frame, input->control, write_length);
	return true;
}

static struct response *next_response(struct link *link)
{
	if (link->responses_end - link->cursor.response >= link->reads_in) {
		refuse(link, FAULT_NO_BUFFER);
		return NULL;
	}
	return &link->responses[link->responses_end++ & link->response_mask];
}

/* Its key is checked as the response is sent. */
static bool end_read(struct link *link)
{
	const uint8_t *request = link->input.control;
	struct response *response = next_response(link);

	if (response)
		*response = (struct response){
			.length = get_32(request + READ_LENGTH),
			.key = get_32(request + READ_KEY),
			.address = get_64(request + READ_ADDRESS),
			.sink_key = get_32(request + READ_SINK_KEY),
			.sink_address = get_64(request + READ_SINK_ADDRESS),
			.sequence = link->input.sequences[QUEUE_REQUEST],
		};
	return response;
}

/* An add's mask marks the bits whose carry is dropped; a swap's, those that are swapped. */
static uint64_t apply_atomic(const uint8_t *request, bool adding, uint64_t before)
{
	const uint64_t operand = get_64(request + ATOMIC_OPERAND);
	const uint64_t mask = get_64(request + ATOMIC_OPERAND_MASK);

	if (adding)
		return ((before & ~mask) + (operand & ~mask)) ^ ((before ^ operand) & mask);
	if ((before ^ get_64(request + ATOMIC_COMPARE)) & get_64(request + ATOMIC_COMPARE_MASK))
		return before;
	return (before & ~mask) | (operand & mask);
}

static bool end_atomic(struct link *link)
{
	const uint8_t *request = link->input.control;
	const uint32_t code = get_32(request + ATOMIC_CODE) & 0xf;
	const uint32_t key = get_32(request + ATOMIC_KEY);
	const uint64_t address = get_64(request + ATOMIC_ADDRESS);
	_Atomic uint64_t *word = soft_atomic_target(link->ep, key, address);

	if (code != ATOMIC_FETCH_ADD && code != ATOMIC_COMPARE_SWAP)
		return refuse(link, FAULT_OPCODE);
	if (!word)
		return refuse(link, access_fault(link, OPCODE_ATOMIC, key, address, sizeof(*word)));

	struct response *response = next_response(link);
	if (!response)
		return false;

	if (unlikely(link->outlet.under_valgrind))
		valgrind_mark_initialised((const void *)word, sizeof(*word));

	uint64_t before = *word;
	while (!atomic_compare_exchange_weak(
		word, &before, apply_atomic(request, code == ATOMIC_FETCH_ADD, before)))
		continue;
	*response = (struct response){ .atomic = true,
				       .sink_key = get_32(request + ATOMIC_ID),
				       .sink_address = before };
	return true;
}

static bool end_atomic_response(struct link *link)
{
	struct input *input = &link->input;
	struct dapl_work *work = awaited(link, true);
	const uint64_t value = get_64(input->control + RESULT_VALUE);

	if (!work || get_32(input->control + RESULT_ID) != ++input->results)
		return refuse(link, FAULT_STREAM);
	if (!check_awaited(link, work))
		return false;
	span_write(span_of(work), 0, &value, sizeof(value), true);
	response_arrived(link);
	return true;
}

static bool end_read_response(struct link *link)
{
	struct input *input = &link->input;

	if (link->opening == OPENING_READY_READ) {
		link->opening = OPENING_DONE;
		link->reads_done++;
		return true;
	}
	if (!place_last_word(link))
		return false;
	input->read_offset = input->frame.last ? 0 : input->read_offset + input->frame.length;
	if (input->frame.last)
		response_arrived(link);
	return true;
}

/* Returns whether the frame was nothing but the ready message. */
static NOINLINE bool finish_opening(struct link *link)
{
	const enum opening opening = link->opening;

	link->opening = OPENING_DONE;
	if (opening != OPENING_FIRST_FRAME) {
		dapl_timer_stop(link->ep->ia, &link->timer);
		dapl_connection_report(link->ep, DAPL_ESTABLISHED, NULL);
	}
	return opening == OPENING_READY_SEND && link->input.frame.opcode > OPCODE_READ_RESPONSE &&
	       queue_of(link->input.frame.opcode) == QUEUE_SEND;
}

bool rdmap_end(struct link *link)
{
	struct input *input = &link->input;

	if (unlikely(link->opening != OPENING_DONE && link->opening != OPENING_READY_READ) &&
	    finish_opening(link))
		return true;
	switch (input->frame.opcode) {
	case OPCODE_WRITE:
		input->write_length =
			(input->in_write ? input->write_length : 0) + input->frame.length;
		input->in_write = !input->frame.last;
		link->owes_filler |= !input->frame.length && input->frame.key == FILLER_KEY;
		return place_last_word(link);
	case OPCODE_READ:
		return end_read(link);
	case OPCODE_READ_RESPONSE:
		return end_read_response(link);
	case OPCODE_ATOMIC:
		return end_atomic(link);
	case OPCODE_ATOMIC_RESPONSE:
		return end_atomic_response(link);
	case OPCODE_TERMINATE:
		return link_terminated(link);
	default:
		return end_send(link);
	}
}
