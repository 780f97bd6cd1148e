/* The tcp provider's own state. A link is under its lane's lock. docs/tcp.md has the design. */
#ifndef PROVIDERS_TCP_TCP_H
#define PROVIDERS_TCP_TCP_H

#include <stdatomic.h>

#include <dapl/kit/list.h>
#include <dapl/kit/paths.h>
#include <dapl/kit/place.h>
#include <dapl/software.h>

#include "providers/tcp/exchange.h"
#include "providers/tcp/outlet.h"
#include "providers/tcp/stream.h"
#include "providers/tcp/trial.h"
#include "providers/tcp/wire.h"

/* What the longest frame has room for, in whole cache lines. */
#define PAYLOAD_MAX ((FRAME_LENGTH_MAX + FRAME_LENGTH_SIZE - UNTAGGED_HEADER_SIZE) / 64U * 64U)

/* Of one link's sends that have found no receive: see backlog.c. */
#define BACKLOG_MAX (4U * 1024 * 1024)

/* From this many bytes on, a payload is read straight into its place. */
#define DIRECT_MIN 2048

#define INPUT_SIZE (128 * 1024)
#define STAGING_SIZE (272 * 1024)

/* With a key, a batch ends at this size, since all of it has to be sent once it is encrypted. */
#define KEYED_BATCH_BYTES (32 * 1024)
#define RECORDS_MAX                                                                                \
	((KEYED_BATCH_BYTES + FRAME_LENGTH_MAX + FRAME_TRAILER_MAX) / TLS_PAYLOAD_MAX + 1)
#define ENCRYPTION "TLS 1.3"

/* With a key, an empty write that names this asks for filler: see records_check. */
#define FILLER_KEY 0x200

/* The key that our reads name as their sink. It opens nothing but the oldest read's buffer. */
#define SINK_KEY 0x100

/* Under the adapter's lock, apart from the settings. */
struct tcp {
	struct dapl_ia *ia;
	uint32_t host;	 /* as marks name it */
	bool has_others; /* transports */
	bool wants_crc, fits_frames, wants_paths;
	int multipath_protocol; /* 0 if there is none */
	uint32_t timeout_ms;
	size_t backlog_max;
	/* Any lane reads these, and changes the first. They order nothing. */
	_Atomic size_t backlog_size;
	_Atomic uint32_t link_count;
	const struct tls_ops *tls; /* these two are NULL without a key */
	struct tls_keys *keys;
	struct exchanges exchanges;
	struct dapl_timer watchdog, paths_timer;
	struct list telling;	    /* links whose consumer is told of their paths */
	struct list links, orphans; /* that have a socket */
	struct list accepts;	    /* links that may still await their ready message */
	uint8_t discarded[INPUT_SIZE];
};

/* A lane's part in holding small requests back: see burst.c. */
struct bursts {
	struct list links; /* that do */
	uint64_t due_at;
	uint64_t active_at, paused_at; /* the last post or send, and the first after a pause */
	uint32_t polls, polls_to_outlast;
	uint64_t attended_at;
	unsigned int attends, looks_then;
};

/* A link's part in that. */
struct burst {
	struct list node;
	uint64_t active_at;
	uint32_t polls_then;
	uint32_t length; /* of what is held back */
	uint8_t posts;	 /* counted only until it is long */
	uint8_t misses;	 /* requests in a row that were held back across polls and went alone */
	bool has_polls;	 /* between its posts, so the next few polls send nothing */
};

struct lane {
	struct dapl_lane *pub; /* its wake_fd is an epoll descriptor for the sockets */
	struct link *hot; /* the only link that has been busy lately, which a poll reads directly */
	struct link *latest;
	struct link *buffered;	/* the one link for which OpenSSL keeps its buffers */
	struct link *unwatched; /* the hot link, once epoll has been spared its packets */
	unsigned int streak, looks;
	bool polling;
	struct list links; /* that are live */
	struct bursts bursts;
	uint8_t input[INPUT_SIZE], staging[STAGING_SIZE];
	/* Untouched without a key. */
	uint8_t records_in[INPUT_SIZE],
		records_out[RECORDS_MAX * (TLS_PAYLOAD_MAX + TLS_OVERHEAD_MAX)];
};

/* A frame's header, decoded. */
struct frame {
	enum opcode opcode;
	bool last;
	uint32_t length; /* of the payload */
	uint32_t key;
	uint64_t offset;       /* in the message, or the address if it is tagged */
	const uint8_t *header; /* as it came, for a Terminate */
};

/* A frame of the send queue that came when there was no receive for it. */
struct parked {
	struct list node;
	struct frame frame;
	uint32_t write_length; /* for immediate data */
	uint32_t room;	       /* in `payload`, which may grow as the frame arrives */
	uint8_t header[UNTAGGED_HEADER_SIZE];
	uint8_t payload[];
};

enum stage {
	STAGE_HEADER,
	STAGE_PAYLOAD,
	STAGE_TRAILER,
};

/* Where the payload of the frame that is arriving goes. */
enum sink {
	SINK_CONTROL, /* into `control`, as far as that has room */
	SINK_REGION,
	SINK_READ,
	SINK_RECEIVE,
	SINK_PARKED,
};

struct input {
	enum stage stage;
	uint32_t filled; /* of the stage */
	struct frame frame;
	enum sink sink;
	uint32_t body; /* the payload less the last word, which waits in `control` for the CRC */
	uint32_t crc;
	bool probing;	    /* it belongs to a large message, so memory is tried before a copy */
	uintptr_t writable; /* the page of that message that was last found to be */
	struct parked *parked;
	uint8_t header[UNTAGGED_HEADER_SIZE], trailer[FRAME_TRAILER_MAX], control[CONTROL_SIZE_MAX];

	uint32_t sequences[QUEUE_COUNT]; /* of the last whole message */
	uint32_t send_offset, read_offset;
	uint32_t write_length; /* of the write in progress, or the last one */
	bool in_write;
	uint32_t results; /* of atomics, which is also the last one's id */

	struct list backlog;
	size_t backlog_size;	/* with the frame that is arriving */
	size_t backlog_counted; /* in the adapter's */
};

/* What the peer has asked for and not yet been sent. */
struct response {
	bool atomic;
	uint32_t length, key, sink_key; /* the last is an atomic's id */
	uint32_t sequence;		/* of the request */
	uint64_t address, sink_address; /* the last is an atomic's result */
};

/* How far sending has come. A batch advances a copy, and keeps it as far as the socket takes it. */
struct cursor {
	uint32_t work, response;
	uint32_t offset; /* in the one of those two that is under way */
	bool responding;
	bool immediate_due, receipt_due; /* frames that follow the request's data */
	uint32_t sequences[QUEUE_COUNT];
	uint32_t reads, atomics; /* requested so far; the first counts both */
};

enum opening {
	OPENING_DONE,
	OPENING_FIRST_FRAME, /* MPA lets the passive side send only after one has come */
	OPENING_READY,	     /* and the peer has promised one at once */
	OPENING_READY_SEND,  /* in the form of an empty send, which takes no receive */
	OPENING_READY_READ,  /* we have sent that as an empty read, and expect its response */
};

/* Of a record of TLS that has come only in part. */
enum record {
	RECORD_NONE,
	RECORD_BEGUN,
	RECORD_LATE, /* the watchdog has seen it, and no byte has come since */
};

struct link {
	struct dapl_ep *ep;
	struct tcp *tcp;
	struct lane *lane;
	int fd;	   /* changing it takes the adapter's lock too */
	bool live; /* past the handshake, and not yet ended */
	bool crc;
	bool copies;	    /* every byte passes through our own buffers, for a CRC or a key */
	bool leaving, shut; /* the second once nothing more can be sent */
	bool peer_left;	    /* the socket has all that will ever come */
	bool failed;	    /* so the end of the stream is no orderly one */
	bool vanished;	    /* the peer's host has */
	/* It is no longer live, but `verdict` waits until the consumer has taken the backlog. */
	bool keeping;
	enum dapl_report verdict;
	uint64_t keep_until;
	bool owes_first_frame;
	uint32_t events, watched; /* that it can use, and that epoll watches for */
	/* Its backlog is, so it is not read. The watchdog looks without the lane. */
	_Atomic bool is_full;
	enum opening opening;

	struct tls *tls;	    /* with a key, for as long as there is a socket; as `fd` */
	_Atomic enum record record; /* the watchdog looks without the lane; it orders nothing */
	bool owes_filler, said_goodbye;

	/* The watchdog's, under the adapter's lock. */
	bool has_spare_path, needs_pulse;

	struct cursor cursor;
	uint32_t held; /* requests just before the cursor that end in the spill */
	struct outlet outlet;
	uint32_t payload_max;
	bool blocked;	 /* the socket is full */
	bool one_by_one; /* some frame's memory cannot be read, and this finds out which */
	struct burst burst;
	uint32_t reads_done, reads_out;

	struct response *responses;
	uint32_t response_mask, reads_in, responses_end;

	struct input input;
	struct trial readable, writable;
	struct dapl_timer timer;
	struct list node, lane_node, accept_node, telling_node;
	struct handshake *handshake;
};

/* provider.c. The auto provider uses this too. */

extern const struct dapl_software_transport dapl_tcp_transport;

/* key.c */

DAT_RETURN key_open(struct tcp *tcp);
void key_close(struct tcp *tcp);

/* call.c */

DAT_RETURN tcp_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data);
void handshake_end(struct link *link);

/* answer.c */

DAT_RETURN tcp_listen(struct dapl_ia *ia, struct dapl_sp *sp);
void tcp_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data);
void tcp_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);
/* Establishes the accepted links whose ready message has come, although no poll has seen it. */
void accepts_check(struct tcp *tcp);

/* link.c */

struct mpa;

DAT_RETURN link_open(struct dapl_ep *ep);
void link_close(struct dapl_ep *ep);
void link_disconnect(struct dapl_ep *ep);
void link_moved(struct dapl_ep *ep, struct dapl_lane *from);
void link_agree(struct link *link, const struct mpa *theirs);
/* Takes over the stream, once `crc`, `opening` and the read depths are agreed. */
bool link_start(struct link *link, struct stream stream);
/* Has epoll watch for what the link can use now. */
void link_watch(struct link *link);
/* Ends the traffic. The report waits for the consumer to take the sends that have arrived. */
void link_end(struct link *link, enum dapl_report report);
/* Reports a failure without that wait. */
void link_break(struct link *link);
/* Takes a socket's errno, or 0. All but EPIPE mean that the end of the stream is a failure. */
void link_note_error(struct link *link, int error);
/* Follows rdmap_unpark on a link that is keeping. */
void link_keep(struct link *link);
/* With the adapter's lock: hands the socket of a link that has ended to orphan.c. */
void link_release_socket(struct link *link);
/* Fails this request, after flushing those before it. */
void link_fail_request(struct link *link, uint32_t number, DAT_DTO_COMPLETION_STATUS status);
void link_flush_requests(struct link *link);

/* watchdog.c, with the adapter's lock. */

void watchdog_open(struct tcp *tcp);
void watchdog_close(struct tcp *tcp);
/* errno says why it fails. */
bool watchdog_add(struct link *link);
void watchdog_remove(struct link *link);
bool path_works(const struct path *path);
/* Of at least one, that which was heard from last. */
const struct path *best_path(const struct paths *paths);

/* terminate.c: telling the peer why a link breaks. These return false, to be passed on. */

bool link_fail(struct link *link, enum fault fault);
/* The same for a fault in this frame. */
bool link_refuse(struct link *link, const struct frame *frame, enum fault fault);
bool link_refuse_read(struct link *link, const struct response *read, enum fault fault);
/* The peer's Terminate has arrived. */
bool link_terminated(struct link *link);
/* The code for an access that dapl_remote_access has refused. */
enum fault access_fault(const struct link *link, enum opcode opcode, uint32_t key, uint64_t address,
			uint32_t length);

/* inspect.c */

void tcp_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook);

/* orphan.c: sockets that outlive their link, so that closing them loses nothing that was sent. */

void orphan_adopt(struct tcp *tcp, int fd, struct outlet outlet);
/* Both wait for completed requests to reach their peers' hosts. */
void orphans_close(struct tcp *tcp);
void tcp_exiting(struct dapl_ia *ia);

/* poll.c */

/* Does what epoll's `events` allow. Returns whether anything was read. */
bool link_serve(struct link *link, uint32_t events);
/* Serves the sockets that are ready: all of them, or perhaps only the hot link's. As link_serve. */
bool lane_look(struct lane *lane, bool at_all);
DAT_RETURN tcp_lane_open(struct dapl_lane *pub);
void tcp_lane_close(struct dapl_lane *pub);
bool tcp_poll(struct dapl_lane *pub, struct dapl_evd *evd);
void tcp_woken(struct dapl_lane *pub);
void tcp_set_polled(struct dapl_lane *pub, bool polled);
uint64_t tcp_arm(struct dapl_lane *pub, bool eager);
void tcp_recv_ready(struct dapl_ep *ep);

/* burst.c */

DAT_RETURN tcp_post(struct dapl_ep *ep, struct dapl_work *work);
/* Sends all that is held back. Returns whether there was anything. */
bool bursts_send(struct lane *lane, bool by_poll);

/* Whether this poll is one of the few between two posts of a burst, and so has nothing to do. */
static inline bool bursts_outlast_poll(struct bursts *bursts)
{
	if (!bursts->polls_to_outlast || list_empty(&bursts->links))
		return false;
	bursts->polls_to_outlast--;
	return true;
}

/* framing.c */

/* Takes bytes of the stream, cut anywhere. */
void link_input(struct link *link, const uint8_t *bytes, size_t size);
/* Reads what the socket has, within bounds. Returns whether there was anything. */
bool link_read(struct link *link);

/* records.c, for a link with a key. What it makes is in the lane's `records_out`. */

/* Returns their size, and where each ends. If that is 0 for some bytes, the link has ended. */
size_t records_make(struct link *link, const uint8_t *bytes, size_t size, size_t ends[RECORDS_MAX]);
/* The last thing to send. It is empty the second time. */
struct iovec records_goodbye(struct link *link);
/* As one recv, which gives 0 at the peer's goodbye too. It passes what it finds to link_input. */
ssize_t records_read(struct link *link, size_t asked);
/* Gives back the buffers of the link that has them. */
void records_rest(struct lane *lane);
/* For the watchdog. */
void records_check(struct link *link);

/* rdmap.c: what frames mean. Those that return false have ended the link. */

/* Checks a header, and chooses the sink. */
bool rdmap_begin(struct link *link);
/* The memory for the frame's payload, checked anew. `range` is room for the span's segment. */
bool rdmap_locate(struct link *link, struct dapl_segment *range, struct span *span, size_t *offset);
/* Comes before a copy that ends at `end` in that memory. */
bool rdmap_may_copy(struct link *link, struct span span, size_t end);
/* The kernel has written up to there. */
void rdmap_copied(struct link *link, struct span span, size_t end);
/* That memory turns out not to be writable. */
bool rdmap_unwritable(struct link *link);
/* The frame is whole and has verified. */
bool rdmap_end(struct link *link);
/* Gives parked frames to the receives that are there. */
void rdmap_unpark(struct link *link);

/* backlog.c */

/* What a frame with so much payload counts for, with the allocator's own part. */
static inline size_t parked_size(uint32_t payload)
{
	return sizeof(struct parked) + payload + 2 * sizeof(size_t);
}

bool backlog_is_full(const struct link *link);
/* How many bytes the link may read now. It is 0 if its backlog is full. */
size_t backlog_allowance(const struct link *link);
/* Has `input.parked` hold so much of the arriving frame. False if that has ended the link. */
bool backlog_extend(struct link *link, uint32_t needed);
void backlog_free(struct link *link, struct parked *parked);
/* Drops the frames of a last send that is not whole. Returns how many whole ones are left. */
size_t backlog_trim(struct link *link);
void backlog_drop(struct link *link);

/* output.c */

/* Sends responses and requests until the socket is full or none is left. */
void link_transmit(struct link *link);
/* Completes the requests at the head that have been sent and await no response. */
void link_complete(struct link *link);
/* Sends one frame of RDMAP's own, ahead of all that has not been begun. */
void link_send_control(struct link *link, enum opcode opcode, const uint8_t *payload,
		       uint32_t size);
/* The peer has left, but may still read. It must not get requests that are about to be flushed. */
void link_withhold(struct link *link);
/* Sends empty writes, unless other data is under way. The last names `key`. */
bool link_send_nothing(struct link *link, size_t count, uint32_t key);
/* Sends bytes as they are, and spills what the socket has no room for. */
void link_put(struct link *link, struct iovec bytes);

/* The number of the first request that the kernel does not have all of. */
static inline uint32_t link_unsent(const struct link *link)
{
	return link->cursor.work - link->held;
}

static inline bool awaits_ready(const struct link *link)
{
	return link->live &&
	       (link->opening == OPENING_READY || link->opening == OPENING_READY_SEND);
}

static inline bool link_wants_paths(const struct link *link)
{
	return link->tcp->wants_paths || link->ep->connect_flags;
}

static inline bool fetches(const struct dapl_work *work)
{
	return work->op >= DAPL_OP_READ && work->op <= DAPL_OP_COMPARE_SWAP;
}

/* A send or write that is followed by an empty read, whose response shows that it has arrived. */
static inline bool wants_receipt(const struct dapl_work *work)
{
	return (work->flags & NUDAPL_COMPLETION_DELIVERY_FLAG) && work->op < DAPL_OP_READ;
}

static inline bool awaits_response(const struct dapl_work *work)
{
	return fetches(work) || wants_receipt(work);
}

#endif
