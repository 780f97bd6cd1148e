/*
 * A link that has a key: its frames pass through TLS's records, by way of the lane's buffers. No
 * byte of a record is looked at before all of it has verified.
 */
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

/* So many empty writes are longer than any record. */
#define FILLER_FRAMES                                                                              \
	((TLS_PAYLOAD_MAX + TLS_OVERHEAD_MAX) / (TAGGED_HEADER_SIZE + FRAME_CRC_SIZE) + 1)

void records_rest(struct lane *lane)
{
	if (lane->buffered && lane->buffered->tls)
		lane->buffered->tls->ops->rest(lane->buffered->tls);
	lane->buffered = NULL;
}

/* Allocating OpenSSL's buffers costs 0.2 us, and keeping them for every link 33 KiB each. */
static struct tls_wire wire_of(struct link *link)
{
	if (link->lane->buffered != link && link->live) {
		records_rest(link->lane);
		link->lane->buffered = link;
	}
	return (struct tls_wire){ .fd = -1,
				  .output = link->lane->records_out,
				  .output_room = sizeof(link->lane->records_out) };
}

static COLD void tls_failed(struct link *link)
{
	dapl_connection_cause(link->ep, "cannot go on with the peer: %s", link->tls->problem);
	link->shut = true;
	link_end(link, DAPL_FAILED);
}

size_t records_make(struct link *link, const uint8_t *bytes, size_t size, size_t ends[RECORDS_MAX])
{
	struct tls_wire wire = wire_of(link);

	for (size_t at = 0; at < size; at += TLS_PAYLOAD_MAX) {
		if (unlikely(!link->tls->ops->write(link->tls, &wire, bytes + at,
						    MIN(size - at, TLS_PAYLOAD_MAX)))) {
			tls_failed(link);
			return 0;
		}
		ends[at / TLS_PAYLOAD_MAX] = wire.output_size;
	}
	return wire.output_size;
}

struct iovec records_goodbye(struct link *link)
{
	struct tls_wire wire = wire_of(link);

	if (!link->said_goodbye)
		link->tls->ops->say_goodbye(link->tls, &wire);
	link->said_goodbye = true;
	return (struct iovec){ wire.output, wire.output_size };
}

/* Returns false at the end of the stream. */
static bool take_records(struct link *link, size_t size)
{
	struct lane *lane = link->lane;
	struct tls_wire wire = wire_of(link);
	enum tls_status status = TLS_DONE;

	wire.input = lane->records_in;
	wire.input_left = size;
	while (wire.input_left && status == TLS_DONE && link->live) {
		size_t got = sizeof(lane->input);

		status = link->tls->ops->read(link->tls, &wire, lane->input, &got);
		if (unlikely(wire.output_size)) {
			link_put(link, (struct iovec){ wire.output, wire.output_size });
			wire.output_size = 0;
		}
		if (status == TLS_DONE)
			link_input(link, lane->input, got);
	}
	store_relaxed(&link->record, status == TLS_PENDING ? RECORD_BEGUN : RECORD_NONE);
	if (unlikely(status == TLS_FAILED))
		tls_failed(link);
	return status != TLS_GOODBYE;
}

ssize_t records_read(struct link *link, size_t asked)
{
	const ssize_t got =
		syscall(SYS_recvfrom, link->fd, link->lane->records_in, asked, 0, NULL, NULL);

	/* Anybody on the way can end a stream, so only TLS's own end is an orderly one. */
	if (unlikely(!got) && !link->leaving) {
		dapl_connection_cause(link->ep, "the peer's stream ended without a goodbye: its "
						"process has ended, or the stream was cut");
		link->failed = true;
	}
	if (got <= 0)
		return got;
	if (!take_records(link, (size_t)got))
		return 0;
	if (unlikely(link->owes_filler)) {
		link->owes_filler = false;
		link_send_nothing(link, FILLER_FRAMES, SINK_KEY);
	}
	return got;
}

/*
 * A record whose length has been raised on the way fails only when that much has come, and the peer
 * may have nothing more to send. But a peer that is stopped can leave half a record too. So it is
 * asked for filler, with filler, in case the same has happened in the other direction.
 */
void records_check(struct link *link)
{
	enum record seen = RECORD_BEGUN;

	if (atomic_compare_exchange_strong(&link->record, &seen, RECORD_LATE) ||
	    seen != RECORD_LATE)
		return;
	dapl_lane_hold(link->ep->lane);
	if (link->record == RECORD_LATE && !link->is_full &&
	    link_send_nothing(link, FILLER_FRAMES, FILLER_KEY))
		link->record = RECORD_NONE;
}
