/* The Terminate message, in both directions (RFC 5040, sections 4.8 and 7). */
#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>

#include "providers/tcp/tcp.h"

_Static_assert(TERMINATE_SIZE_MAX <= CONTROL_SIZE_MAX, "all of one that arrives is kept");

static const char *fault_text(enum fault fault)
{
	switch (fault) {
	case FAULT_LOCAL:
		return "a failure at that end";
	case FAULT_KEY:
	case FAULT_TAGGED_KEY:
		return "an access with an unknown key, or without the right";
	case FAULT_RIGHTS:
		return "an access without the right";
	case FAULT_BOUNDS:
	case FAULT_WRAP:
	case FAULT_TAGGED_BOUNDS:
	case FAULT_TAGGED_WRAP:
		return "an access beyond its region";
	case FAULT_SCOPE:
	case FAULT_TAGGED_SCOPE:
		return "an access with the key of another zone or endpoint";
	case FAULT_CANNOT_INVALIDATE:
		return "a key that cannot be invalidated";
	case FAULT_NO_BUFFER:
		return "a send without a receive, or too many reads at once";
	case FAULT_TOO_LONG:
		return "a send that is longer than its receive";
	case FAULT_CRC:
		return "a frame with a wrong CRC";
	case FAULT_READ_DEPTH:
	case FAULT_NO_READY:
		return "terms of the handshake that cannot be met";
	default:
		return "a frame that breaks the protocol";
	}
}

/* `header` is the refused frame's, and `request` its payload if it is a read. Each may be NULL. */
static COLD bool terminate(struct link *link, enum fault fault, const uint8_t *header,
			   const uint8_t *request)
{
	uint8_t payload[TERMINATE_SIZE_MAX] = { 0 };
	uint8_t *end = payload + TERMINATE_SIZE;

	if (!link->live)
		return false;
	log_info("%s: terminating a connection with code %#06x", link->ep->ia->name, fault);
	if (fault != FAULT_LOCAL)
		dapl_connection_cause(link->ep, "the peer sent %s (code %#06x)", fault_text(fault),
				      fault);
	put_16(payload, fault);
	if (header) {
		payload[TERMINATE_FLAGS] |= TERMINATE_HAS_LENGTH | TERMINATE_HAS_HEADER;
		end = mempcpy(end, header, size_of_header(header));
	}
	if (request) {
		payload[TERMINATE_FLAGS] |= TERMINATE_HAS_REQUEST;
		end = mempcpy(end, request, READ_SIZE);
	}
	link_send_control(link, OPCODE_TERMINATE, payload, (uint32_t)(end - payload));
	link_end(link, DAPL_FAILED);
	return false;
}

bool link_fail(struct link *link, enum fault fault)
{
	return terminate(link, fault, NULL, NULL);
}

bool link_refuse(struct link *link, const struct frame *frame, enum fault fault)
{
	return terminate(link, fault, fault == FAULT_LOCAL ? NULL : frame->header, NULL);
}

/* A read is checked when its turn comes, so its frame has to be put together again. */
bool link_refuse_read(struct link *link, const struct response *read, enum fault fault)
{
	uint8_t header[UNTAGGED_HEADER_SIZE] = {
		[AT_DDP] = DDP_VERSION | DDP_LAST, [AT_RDMAP] = RDMAP_VERSION | OPCODE_READ
	};
	uint8_t request[READ_SIZE];

	put_16(header, sizeof(header) - FRAME_LENGTH_SIZE + sizeof(request));
	put_32(header + AT_QUEUE, QUEUE_REQUEST);
	put_32(header + AT_SEQUENCE, read->sequence);
	put_32(request + READ_SINK_KEY, read->sink_key);
	put_64(request + READ_SINK_ADDRESS, read->sink_address);
	put_32(request + READ_LENGTH, read->length);
	put_32(request + READ_KEY, read->key);
	put_64(request + READ_ADDRESS, read->address);
	return terminate(link, fault, header, request);
}

enum fault access_fault(const struct link *link, enum opcode opcode, uint32_t key, uint64_t address,
			uint32_t length)
{
	static const uint32_t rights[OPCODE_COUNT] = {
		[OPCODE_WRITE] = DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
		[OPCODE_READ] = DAT_MEM_PRIV_REMOTE_READ_FLAG,
		[OPCODE_ATOMIC] = SOFT_ATOMIC_RIGHTS,
	};
	/* DDP refuses a write, and has no code for a missing right. RDMAP refuses the others. */
	const bool tagged = opcode == OPCODE_WRITE;

	switch (dapl_remote_refusal(link->ep, key, address, length, rights[opcode])) {
	case DAPL_REFUSAL_KEY:
		return tagged ? FAULT_TAGGED_KEY : FAULT_KEY;
	case DAPL_REFUSAL_SCOPE:
		return tagged ? FAULT_TAGGED_SCOPE : FAULT_SCOPE;
	case DAPL_REFUSAL_RIGHTS:
		return tagged ? FAULT_TAGGED_KEY : FAULT_RIGHTS;
	case DAPL_REFUSAL_BOUNDS:
		if (address + length < address)
			return tagged ? FAULT_TAGGED_WRAP : FAULT_WRAP;
		return tagged ? FAULT_TAGGED_BOUNDS : FAULT_BOUNDS;
	default:
		/* An atomic that is not aligned (RFC 7306, section 8.2). */
		return FAULT_STREAM;
	}
}

/* Fails the read or atomic that has so many unanswered ones before it, if there is one. */
static void blame(struct link *link, uint32_t before, enum fault fault)
{
	const struct dapl_queue *queue = &link->ep->requests;

	for (uint32_t number = queue->head; number != link_unsent(link); number++) {
		if (awaits_response(dapl_queue_at(queue, number)) && before-- == 0) {
			link_fail_request(link, number,
					  fault & FAULT_LAYER_MASK ? DAT_DTO_ERR_REMOTE_RESPONDER
								   : DAT_DTO_ERR_REMOTE_ACCESS);
			return;
		}
	}
}

bool link_terminated(struct link *link)
{
	const uint8_t *payload = link->input.control;
	const uint8_t *header = payload + TERMINATE_SIZE;
	const enum fault fault = get_16(payload);

	log_info("%s: the peer terminated a connection with code %#06x", link->ep->ia->name, fault);
	dapl_connection_cause(link->ep, "the peer ended it for %s (code %#06x)", fault_text(fault),
			      fault);
	if (!(payload[TERMINATE_FLAGS] & TERMINATE_HAS_HEADER)) {
		/* It does not say which frame. Of this kind, only one code is a send's. */
		if ((fault & FAULT_KIND_MASK) == FAULT_KEY && fault != FAULT_CANNOT_INVALIDATE)
			blame(link, 0, fault);
	} else if (link->input.frame.length >= TERMINATE_SIZE + UNTAGGED_HEADER_SIZE &&
		   !(header[AT_DDP] & DDP_TAGGED) && get_32(header + AT_QUEUE) == QUEUE_REQUEST) {
		blame(link, get_32(header + AT_SEQUENCE) - 1 - link->reads_done, fault);
	}
	link_end(link, DAPL_FAILED);
	return false;
}
