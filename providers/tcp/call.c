/* The active side of a link's handshake: TLS if there is a key, and MPA's request and reply. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/dialer.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/paths.h>
#include <dapl/kit/reject.h>
#include <dapl/kit/socket.h>
#include <dapl/kit/soft.h>

#include "providers/tcp/addressee.h"
#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

/* Without a ready message, the consumer has this long to send the first frame itself. */
#define FIRST_FRAME_TIME DAPL_MILLISECONDS(100)

struct handshake {
	struct link *link;
	struct dialer dialer;
	struct dapl_watch watch;
	struct tls *tls;
	struct exchange exchange;
	uint64_t dialled_at;
	bool has_said_hello, has_asked; /* on this socket: in TLS, and in MPA */
	bool has_asked_again;
	struct mpa request;
	struct mpa_reader reader;
	uint8_t data[ADDRESSED_SIZE];
};

static struct stream stream_of(const struct handshake *handshake)
{
	return (struct stream){ handshake->watch.fd, handshake->tls };
}

static void hang_up(struct handshake *handshake)
{
	dapl_watch_stop(handshake->link->ep->ia, &handshake->watch);
	if (exchange_stop(&handshake->exchange)) {
		handshake->watch.fd = -1;
		handshake->tls = NULL;
	}
	dapl_fd_close(&handshake->watch.fd);
	tls_drop(&handshake->tls);
	handshake->has_said_hello = false;
	handshake->has_asked = false;
}

void handshake_end(struct link *link)
{
	struct handshake *handshake = link->handshake;

	if (!handshake)
		return;
	dialer_stop(&handshake->dialer);
	hang_up(handshake);
	free(handshake);
	link->handshake = NULL;
}

static void give_up(struct link *link, enum dapl_report report,
		    const struct dapl_private_data *data)
{
	dapl_connection_report(link->ep, report, data);
	handshake_end(link);
}

/* Makes room for as many reads as the listener says that it will send, if there can be. */
static bool take_reads(struct link *link, const struct mpa *reply)
{
	const uint32_t reads = reply->ord & MPA_DEPTH_MASK;

	if (!(reply->flags & MPA_ENHANCED) || reads == MPA_DEPTH_UNSTATED)
		return true;
	if (reads > (uint32_t)link->ep->ia->attr.max_rdma_read_per_ep_in)
		return false;
	link->reads_in = MAX(link->reads_in, reads);
	return true;
}

static void say_ready(struct link *link, uint16_t ord)
{
	uint8_t read[READ_SIZE] = { 0 };

	if (ord & MPA_ORD_READY_WRITE) {
		link_send_control(link, OPCODE_WRITE, NULL, 0);
		return;
	}
	put_32(read + READ_SINK_KEY, SINK_KEY);
	put_32(read + READ_KEY, SINK_KEY);
	link->opening = OPENING_READY_READ;
	link->cursor.reads++;
	link_send_control(link, OPCODE_READ, read, sizeof(read));
}

static void cannot_use(const struct link *link, const char *why)
{
	log_error("%s: cannot use the listener: %s", link->ep->ia->name, why);
	dapl_connection_cause(link->ep, "cannot use the listener: %s", why);
}

static void fail_for_key(struct link *link, const char *why)
{
	char text[ADDRESS_TEXT_SIZE];

	log_limited(LOG_LEVEL_WARN,
		    "%s: cannot connect to the listener at %s: %s (NUDAPL_TCP_KEY_FILE)",
		    link->ep->ia->name, address_text(&link->handshake->dialer.to, text), why);
	dapl_connection_cause(link->ep, "cannot connect to the listener: %s", why);
	give_up(link, DAPL_REFUSED, NULL);
}

/* Returns whether the connect goes on. A socket can still fall back after it has connected. */
static bool check_multipath(struct handshake *handshake)
{
	struct link *link = handshake->link;
	char text[ADDRESS_TEXT_SIZE];

	if (!(link->ep->connect_flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) ||
	    socket_is_multipath(handshake->watch.fd))
		return true;
	log_limited(
		LOG_LEVEL_WARN,
		"%s: cannot connect to %s with DAT_CONNECT_MULTIPATH_REQUIRED_FLAG: the listener, "
		"or something on the way, lacks Multipath TCP, or the kernel has turned it off "
		"after lost packets (net.mptcp.enabled, net.mptcp.blackhole_timeout)",
		link->ep->ia->name, address_text(&handshake->dialer.to, text));
	dapl_connection_cause(link->ep, "the listener lacks Multipath TCP, which is required");
	give_up(link, DAPL_REFUSED, NULL);
	return false;
}

static void accepted(struct handshake *handshake, const struct mpa *reply)
{
	struct link *link = handshake->link;
	struct dapl_ia *ia = link->ep->ia;
	const bool peer_to_peer =
		(reply->flags & MPA_ENHANCED) && (reply->ird & MPA_IRD_PEER_TO_PEER);
	const struct stream stream = stream_of(handshake);

	if (!check_multipath(handshake))
		return;
	if (mpa_objection(reply)) {
		cannot_use(link, mpa_objection(reply));
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	dapl_lane_hold(link->ep->lane);
	link_agree(link, reply);

	const bool reads_fit = take_reads(link, reply);
	dapl_watch_stop(ia, &handshake->watch);
	handshake->watch.fd = -1;
	handshake->tls = NULL;
	if (!link_start(link, stream)) {
		give_up(link, DAPL_FAILED, NULL);
		return;
	}
	if (!reads_fit ||
	    (peer_to_peer && !(reply->ord & (MPA_ORD_READY_WRITE | MPA_ORD_READY_READ)))) {
		cannot_use(link,
			   reads_fit ? "it takes none of the ready messages that were offered"
				     : "it would send more reads at once than the adapter takes");
		link_fail(link, reads_fit ? FAULT_NO_READY : FAULT_READ_DEPTH);
		handshake_end(link);
		return;
	}
	if (peer_to_peer) {
		say_ready(link, reply->ord);
	} else {
		link->owes_first_frame = true;
		dapl_timer_start(ia, &link->timer, dapl_now() + FIRST_FRAME_TIME);
	}
	dapl_connection_report(link->ep, DAPL_ESTABLISHED, &reply->data);
	handshake_end(link);
}

static bool await_listener(struct handshake *handshake)
{
	return dapl_watch_start(handshake->link->ep->ia, &handshake->watch, EPOLLIN) == DAT_SUCCESS;
}

static void ask(struct handshake *handshake)
{
	handshake->has_asked = true;
	if (!mpa_send(stream_of(handshake), MPA_REQUEST_KEY, &handshake->request) ||
	    !await_listener(handshake))
		give_up(handshake->link, DAPL_REFUSED, NULL);
}

static void dial_again(struct handshake *handshake)
{
	/* It does not count if the listener lost patience while our own exchanges queued. */
	if (!handshake->has_said_hello && dapl_now() - handshake->dialled_at >= CALLER_GRACE)
		handshake->dialer.redials = 0;
	hang_up(handshake);
	if (!dialer_redial(&handshake->dialer))
		fail_for_key(handshake->link,
			     "it hangs up, as one does that knows nothing of keys");
}

/* The request, with its private data, goes only to a listener that has shown the key. */
static void exchanged(struct exchange *exchange, enum tls_status status)
{
	struct handshake *handshake = container_of(exchange, struct handshake, exchange);

	if (status == TLS_FAILED) {
		fail_for_key(handshake->link, handshake->tls->problem);
	} else if (status == TLS_PENDING) {
		handshake->has_said_hello = true;
		if (!await_listener(handshake))
			give_up(handshake->link, DAPL_REFUSED, NULL);
	} else if (status == TLS_DONE && !socket_has_hung_up(handshake->watch.fd)) {
		ask(handshake);
	} else {
		dial_again(handshake);
	}
}

static void exchange_keys(struct handshake *handshake)
{
	struct tcp *tcp = handshake->link->tcp;

	if (!handshake->tls)
		handshake->tls = tcp->tls->open(tcp->keys, false);
	if (!handshake->tls) {
		give_up(handshake->link, DAPL_FAILED, NULL);
		return;
	}
	dapl_watch_stop(tcp->ia, &handshake->watch);
	handshake->exchange =
		(struct exchange){ .stream = stream_of(handshake), .done = exchanged };
	exchange_start(&tcp->exchanges, &handshake->exchange, handshake->has_said_hello);
}

static void dialled(struct dialer *dialer, int fd, enum dapl_report failure)
{
	struct handshake *handshake = container_of(dialer, struct handshake, dialer);
	struct link *link = handshake->link;

	handshake->watch.fd = fd;
	if (fd < 0) {
		give_up(link, failure, NULL);
		return;
	}
	if (dapl_connect_pass_back(link->ep)) {
		handshake_end(link);
		return;
	}

	const union dapl_address local = socket_local_address(fd);
	link->ep->local_port = address_port(&local);
	if (!check_multipath(handshake))
		return;
	handshake->dialled_at = dapl_now();
	if (link->tcp->keys)
		exchange_keys(handshake);
	else
		ask(handshake);
}

/*
 * A listener that knows only revision 1 hangs up without a word. So does one with a key whose
 * patience ended while the request was on its way.
 */
static bool ask_again(struct handshake *handshake)
{
	const union dapl_address to = handshake->dialer.to;

	if (handshake->reader.filled || handshake->has_asked_again)
		return false;
	handshake->has_asked_again = true;
	if (!handshake->tls) {
		handshake->request.revision = 1;
		handshake->request.flags &= (uint8_t)~MPA_ENHANCED;
	}
	hang_up(handshake);
	if (dialer_start_with(&handshake->dialer, handshake->link->ep->ia, &to,
			      handshake->dialer.protocol, dialled) != DAT_SUCCESS)
		return false;
	dialer_proceed(&handshake->dialer);
	return true;
}

static bool asks_for_key(struct dapl_private_data data)
{
	return data.size == strlen(MPA_KEY_NEEDED) &&
	       memcmp(data.bytes, MPA_KEY_NEEDED, data.size) == 0;
}

static void read_reply(struct handshake *handshake)
{
	struct link *link = handshake->link;
	struct mpa reply;
	const enum mpa_progress progress =
		mpa_read(stream_of(handshake), &handshake->reader, MPA_REPLY_KEY, &reply);

	if (handshake->tls && *handshake->tls->problem) {
		fail_for_key(link, handshake->tls->problem);
		return;
	}
	if (progress == MPA_PENDING || (progress == MPA_CLOSED && ask_again(handshake)))
		return;
	if (progress == MPA_GARBAGE) {
		log_limited(LOG_LEVEL_WARN,
			    "%s: whatever listens on that port does not speak iWARP",
			    link->ep->ia->name);
		dapl_connection_cause(link->ep, "the listener does not speak iWARP");
	}
	if (progress != MPA_COMPLETE)
		give_up(link, DAPL_REFUSED, NULL);
	else if (!(reply.flags & MPA_REJECT))
		accepted(handshake, &reply);
	else if (asks_for_key(reply.data))
		fail_for_key(link, "it demands a key, and this process has none");
	else if (addressee_was_wrong(link->ep->ia, &handshake->dialer.to, reply.data))
		give_up(link, DAPL_UNREACHABLE, NULL);
	else
		give_up(link, reject_unwrap(&reply.data) ? DAPL_REJECTED : DAPL_REFUSED,
			&reply.data);
}

static void socket_ready(struct dapl_watch *watch, uint32_t events)
{
	struct handshake *handshake = container_of(watch, struct handshake, watch);

	(void)events;
	if (handshake->has_asked)
		read_reply(handshake);
	else
		exchange_keys(handshake);
}

DAT_RETURN tcp_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct link *link = ep->provider;
	const union dapl_address address = address_with_port(to, port_of_qualifier(qual));

	if (!addressee_may_be_reached(ep->ia, link->tcp->host, to)) {
		dapl_connection_report(ep, DAPL_UNREACHABLE, NULL);
		return DAT_SUCCESS;
	}

	struct handshake *handshake = heap_zeroed(sizeof(*handshake));
	if (!handshake)
		return DAPL_NO_MEMORY;
	link->handshake = handshake;
	handshake->link = link;
	handshake->watch = (struct dapl_watch){ .ready = socket_ready, .fd = -1 };
	handshake->request = (struct mpa){
		.flags = MPA_ENHANCED | (link->tcp->wants_crc ? MPA_CRC : 0),
		.revision = MPA_REVISION,
		.ird = (uint16_t)(MPA_IRD_PEER_TO_PEER | MAX(ep->reads_in, 1)),
		.ord = (uint16_t)(MPA_ORD_READY_WRITE | MPA_ORD_READY_READ | MAX(ep->reads_out, 1)),
		.data = addressee_add(to, data, handshake->data),
	};

	const int protocol = link_wants_paths(link) ? link->tcp->multipath_protocol : 0;
	const DAT_RETURN status =
		dialer_start_with(&handshake->dialer, ep->ia, &address, protocol, dialled);
	if (status) {
		handshake_end(link);
		return status;
	}
	/* As in shared memory, a loopback address that was typed finds a listener at our own. */
	if (link->tcp->has_others && address_is_typed_loopback(to))
		handshake->dialer.alternative =
			address_with_port(&ep->ia->address, address_port(&address));
	dialer_proceed(&handshake->dialer);
	return DAT_SUCCESS;
}
