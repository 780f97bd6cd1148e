/* Cutting the stream into frames, and moving each payload to where rdmap.c says. */
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/crc32c.h"
#include "providers/tcp/tcp.h"

#define READS_PER_TURN 32
/* What is asked for when a large payload may follow, which is better read into its place. */
#define FIRST_READ (32 * 1024)

/* What follows a payload's body, up to the end of the next header. */
#define BETWEEN_BODIES (LAST_WORD + FRAME_TRAILER_MAX + UNTAGGED_HEADER_SIZE)

static inline void add_to_crc(struct link *link, const void *bytes, size_t size)
{
	if (link->crc)
		link->input.crc = crc32c(link->input.crc, bytes, size);
}

/* Fills `to` up to `size` bytes. Returns how many it took. */
static inline size_t collect(struct input *input, uint8_t *to, uint32_t size, const uint8_t *bytes,
			     size_t available)
{
	const uint32_t taken = (uint32_t)MIN(size - input->filled, available);

	memcpy(to + input->filled, bytes, taken);
	input->filled += taken;
	return taken;
}

static inline void enter(struct input *input, enum stage stage)
{
	input->stage = stage;
	input->filled = 0;
}

static size_t take_header(struct link *link, const uint8_t *bytes, size_t size)
{
	struct input *input = &link->input;
	/* The shorter header comes first, and says which one it is. */
	const uint32_t wanted =
		input->filled < TAGGED_HEADER_SIZE ? TAGGED_HEADER_SIZE : UNTAGGED_HEADER_SIZE;
	const size_t taken = collect(input, input->header, wanted, bytes, size);

	if (input->filled < TAGGED_HEADER_SIZE || input->filled < size_of_header(input->header))
		return taken;
	input->crc = 0;
	add_to_crc(link, input->header, input->filled);
	if (rdmap_begin(link))
		enter(input, input->frame.length ? STAGE_PAYLOAD : STAGE_TRAILER);
	return taken;
}

static void advance(struct input *input, size_t size)
{
	input->filled += (uint32_t)size;
	if (input->filled == input->frame.length)
		enter(input, STAGE_TRAILER);
}

static size_t take_payload(struct link *link, const uint8_t *bytes, size_t size)
{
	struct input *input = &link->input;
	struct dapl_segment range;
	struct span span;
	size_t offset;

	if (input->filled < input->body) {
		size = MIN(size, input->body - input->filled);
		if ((unlikely(input->sink == SINK_PARKED) &&
		     !backlog_extend(link, input->filled + (uint32_t)size)) ||
		    !rdmap_locate(link, &range, &span, &offset) ||
		    (unlikely(input->probing) &&
		     !rdmap_may_copy(link, span, offset + input->filled + size)))
			return size;
		span_write(span, offset + input->filled, bytes, size, false);
	} else {
		const size_t held = input->filled - input->body;

		size = MIN(size, input->frame.length - input->filled);
		if (held < sizeof(input->control))
			memcpy(input->control + held, bytes,
			       MIN(size, sizeof(input->control) - held));
	}
	add_to_crc(link, bytes, size);
	advance(input, size);
	return size;
}

static size_t take_trailer(struct link *link, const uint8_t *bytes, size_t size)
{
	struct input *input = &link->input;
	const uint32_t whole = trailer_size(input->frame.length);
	const size_t taken = collect(input, input->trailer, whole, bytes, size);

	if (input->filled < whole)
		return taken;
	enter(input, STAGE_HEADER);
	add_to_crc(link, input->trailer, whole - FRAME_CRC_SIZE);
	if (link->crc &&
	    get_32(input->trailer + whole - FRAME_CRC_SIZE) != __builtin_bswap32(input->crc))
		link_fail(link, FAULT_CRC);
	else
		rdmap_end(link);
	return taken;
}

/* A header that has come alone is refused now, and not when its payload follows. */
static void check_sink(struct link *link)
{
	struct dapl_segment range;
	struct span span;
	size_t offset;

	if (link->live && link->input.body)
		rdmap_locate(link, &range, &span, &offset);
}

void link_input(struct link *link, const uint8_t *bytes, size_t size)
{
	while (size && link->live) {
		size_t taken;

		if (link->input.stage == STAGE_HEADER)
			taken = take_header(link, bytes, size);
		else if (link->input.stage == STAGE_PAYLOAD)
			taken = take_payload(link, bytes, size);
		else
			taken = take_trailer(link, bytes, size);
		bytes += taken;
		size -= taken;
	}
	if (unlikely(link->input.stage == STAGE_PAYLOAD && !link->input.filled))
		check_sink(link);
}

/* None of the system calls here goes through libc's wrapper, which is a cancellation point. */
static ssize_t read_through_buffer(struct link *link, size_t *asked)
{
	const struct input *input = &link->input;
	const struct frame *frame = &input->frame;
	const size_t rest = input->stage == STAGE_PAYLOAD ? frame->length - input->filled : 0;
	/* A run of such messages is read with fewer calls than it would take to place each. */
	const bool is_middling =
		frame->last && frame->length >= DIRECT_MIN && frame->length < FIRST_READ;

	if (link->crc || is_middling ||
	    (!frame->last && frame->length && frame->length < DIRECT_MIN))
		*asked = MIN(*asked, INPUT_SIZE);
	else if (!frame->last && frame->length && rest < DIRECT_MIN)
		*asked = MIN(*asked, rest + BETWEEN_BODIES);
	else
		*asked = MIN(*asked, FIRST_READ);

	const ssize_t got =
		syscall(SYS_recvfrom, link->fd, link->lane->input, *asked, 0, NULL, NULL);
	if (got > 0)
		link_input(link, link->lane->input, (size_t)got);
	return got;
}

static ssize_t read_into_place(struct link *link, size_t *asked)
{
	struct input *input = &link->input;
	const size_t left = input->body - input->filled;
	struct iovec parts[SEGMENTS_MAX + 1];
	struct dapl_segment range;
	struct span span;
	size_t offset;

	*asked = left + BETWEEN_BODIES;
	if (!rdmap_locate(link, &range, &span, &offset))
		return 0;

	const size_t count = span_vector(span, offset + input->filled, left, parts);
	parts[count] = (struct iovec){ link->lane->input, BETWEEN_BODIES };

	const ssize_t got =
		syscall(SYS_recvmsg, link->fd,
			&(struct msghdr){ .msg_iov = parts, .msg_iovlen = count + 1 }, 0);
	if (got < 0 && errno == EFAULT)
		rdmap_unwritable(link);
	if (got <= 0)
		return got;

	const size_t placed = MIN((size_t)got, left);
	rdmap_copied(link, span, offset + input->filled + placed);
	advance(input, placed);
	link_input(link, link->lane->input, (size_t)got - placed);
	return got;
}

static COLD void end_of_stream(struct link *link, int error)
{
	const struct input *input = &link->input;

	link_note_error(link, error);
	/* An orderly end never cuts a frame. */
	if (input->stage != STAGE_HEADER || input->filled) {
		dapl_connection_cause(link->ep, "the peer's stream ended in the middle of a frame");
		link->failed = true;
	}
	if (!error)
		link_withhold(link);
	/* The peer's end is still open if only this call has failed. */
	if (error && error != EPIPE)
		link_fail(link, FAULT_LOCAL);
	else
		link_end(link, link->failed ? DAPL_FAILED : DAPL_CLOSED);
}

/* `asked` comes as the most that may be read ahead, and goes back as what has been asked for. */
static ssize_t read_once(struct link *link, size_t *asked)
{
	const struct input *input = &link->input;

	if (link->tls) {
		*asked = MIN(*asked, sizeof(link->lane->records_in));
		return records_read(link, *asked);
	}
	/* A CRC is of the bytes that came, and the consumer may change those in place. */
	if (!link->crc && input->stage == STAGE_PAYLOAD &&
	    input->filled + DIRECT_MIN <= input->body &&
	    (input->sink != SINK_PARKED || input->parked->room == input->body))
		return read_into_place(link, asked);
	return read_through_buffer(link, asked);
}

bool link_read(struct link *link)
{
	bool any = false;

	for (int turn = 0; turn < READS_PER_TURN && link->live; turn++) {
		size_t asked = backlog_allowance(link);

		if (unlikely(!asked))
			break;

		const ssize_t got = read_once(link, &asked);
		if (!link->live || (got < 0 && errno == EAGAIN))
			break;
		if (got <= 0) {
			end_of_stream(link, got ? errno : 0);
			break;
		}
		any = true;
		if ((size_t)got < asked)
			break;
	}
	if (unlikely(link->input.backlog_size))
		link_watch(link);
	return any;
}
