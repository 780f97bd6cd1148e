/* The shm provider's own state. A link is under its lane's lock. docs/shm.md has the design. */
#ifndef PROVIDERS_SHM_SHM_H
#define PROVIDERS_SHM_SHM_H

#include <sys/types.h>

#include <dapl/kit/list.h>
#include <dapl/kit/system.h>

#include "providers/shm/format.h"

#define MAPPINGS_PER_PEER 16
#define CACHE_LINE 64U
#define HOT_MAX 64

/* Whether so many bytes are at least a word, and fit in a slot. */
static inline bool is_words(uint32_t length)
{
	return length - LAST_WORD <= SHM_INLINE - LAST_WORD;
}

/* Another adapter, shared by all links to it. Lanes use its memory and what is atomic. */
struct peer {
	struct shm *shm;
	const struct shm_lane *lanes;
	const struct shm_home *home; /* NULL if it is guarded, and so are its hints */
	struct shm_hints *hints;
	int bell;		/* if it is guarded */
	uid_t user;		/* likewise */
	_Atomic pid_t pid;	/* 0 if it has none here, or is dead */
	_Atomic bool reachable; /* by process_vm_writev */
	_Atomic int obstacle;	/* the errno that has kept it from being that, or 0 */
	bool dead;
	struct dapl_watch life, process;
	uint64_t identity;
	unsigned int users;
	struct list node, links, boards;
	struct list accepts; /* the requests that await its READY */

	_Atomic uint32_t woken_for[SHM_LANES]; /* the value of that lane's alarm */
	_Atomic uint32_t unwoken;	       /* lanes whose datagram could not be sent */
	struct dapl_timer wake_retry;
	_Atomic uint64_t wake_pause;
};

/* Under the adapter's lock, apart from what is fixed once it is open. */
struct shm {
	struct dapl_ia *ia;
	struct shm_home *home;
	struct shm_hints *hints;
	int fds[SHM_FD_COUNT]; /* as peers get them */
	int life_fd, spare_fd;
	struct dapl_watch alerts; /* the thread's socket, from which we also send */
	uint64_t identity;	  /* the inode of its home */
	bool under_valgrind;
	bool direct; /* may touch its peers' memory */
	uint64_t proof;
	bool has_others;     /* transports, which take what it cannot serve */
	uint32_t host;	     /* its network namespace, as marks name it */
	char *directory;     /* in which it meets its peers, or NULL */
	uid_t unmapped_user; /* with a directory: how those of other user namespaces appear */
	struct peer self;    /* by which one lane wakes another */

	struct lane *lanes[SHM_LANES];
	struct list peers, boards, calls, desks;
	struct list entries, debts; /* directory.c's and quota.c's */
	uint64_t attempts;	    /* made so far */
	int shortage;		    /* the errno that last delayed a handshake */
	struct link **links;	    /* by id */
	uint32_t link_slots, first_free_link;
	_Atomic uint32_t key_count;
};

struct sleeper {
	struct peer *peer;
	uint32_t lane;
};

struct next_record {
	const _Atomic uint32_t *stamp;
	uint32_t wanted;
};

struct lane {
	/* What a poll looks at for new bells: the hints, or the bells of its only board. */
	_Atomic uint64_t *news;
	struct list active; /* links that each poll visits */
	uint32_t active_count, parked_count, hot_count;
	uint32_t polls, polls_at_arm;
	bool others_skipped; /* by the last poll: the parked links and the bells */
	bool polling, eager;
	bool just_woken; /* a consumer has been, so a poll or an `arm` is certain to follow */
	struct sleeper unwoken;
	uint32_t alarms;      /* set so far */
	struct list awaiting; /* links whose target has yet to take a write, read or atomic */
	uint64_t alerted_at, alert_delay;

	struct dapl_lane *pub;
	struct shm *shm;
	struct shm_lane *shared;
	int socket;	     /* which is its wake_fd, unless there is a directory */
	struct list guarded; /* uses of boards */
	unsigned int guarded_count;
	struct link **links; /* by id; NULL for those of other lanes */
	uint32_t link_slots;
	unsigned int board_count;
	uint64_t hints_in_use, hints_unchecked;
	struct list boards[SHM_HINTS]; /* by hint */
	/* Links that have filled pages: all, apart from those that are left of a round of looks. */
	struct list with_pages, to_look_at;
	struct dapl_timer rest_timer;
	uint64_t rest_began_at;
	struct next_record parked[HOT_MAX];
	struct link *parked_links[HOT_MAX];
};

/* A peer's shared memory, mapped here. */
struct mapping {
	uint32_t key;
	uint8_t *start; /* the region's first byte */
	void *base;
	size_t size;
	uint64_t length;
};

enum side_index {
	SIDE_ACTIVE,
	SIDE_PASSIVE,
};

/* A lane's use of a board, under that lane's lock. */
struct board_use {
	struct board *board;
	struct list node, guarded_node;
	unsigned int links;
	struct mapping *mappings; /* MAPPINGS_PER_PEER of them, once there is one */
	unsigned int next_mapping;
};

struct board {
	struct shm_board *shared;
	enum side_index side;
	uint32_t hint;
	struct peer *peer; /* of which it holds a use */
	uint64_t identity;
	unsigned int users;
	struct list node, peer_node;
	struct board_use uses[SHM_LANES];
};

/* heat.c explains these. */
enum heat {
	HEAT_COLD,
	HEAT_COOLING,
	HEAT_EXPECTANT,
	HEAT_HOT,
};

/* What comes next for a request that the target leaves in the ring. */
enum remedy {
	REMEDY_UNTIMED,
	REMEDY_TAKE_BACK,
	REMEDY_ALERT,
	REMEDY_NONE_LEFT,
};

/* Of the bulk area and the bounce buffer, since rest.c last looked. */
enum pages {
	PAGES_UNTOUCHED,
	PAGES_FILLED,
	PAGES_STALLED, /* they wait for the peer, and rest.c has stopped looking */
};

/* What the initiator remembers of a record, since it cannot trust the slot. */
struct note {
	uint32_t bulk_end;
	uint16_t returned; /* bytes to copy out when it is acknowledged */
	uint16_t flags;
};

/* The last mapped region that the link has been found to have the right to write. */
struct shortcut {
	uint32_t key; /* or 0 */
	uint32_t parent;
	uint64_t base;
	const struct mapping *mapping; /* which may have been replaced since */
	const struct shm_key *slot;
};

struct link {
	struct dapl_ep *ep;
	struct shm *shm;
	struct lane *lane;
	struct peer *peer;
	struct board *board;
	struct shm_side *mine, *theirs;
	struct list active_node;
	bool live;	   /* established, and not yet reported as ended */
	bool transmitting; /* live and not leaving */
	bool due;	   /* something other than a new record needs looking at */
	bool is_parked;
	uint8_t place;	  /* among those */
	uint8_t watching; /* enum shm_watch, as the peer has been told */
	enum heat heat;
	uint32_t id, peer_id, peer_zone;
	enum shm_state state;
	uint32_t bells, alarm_at_bell;
	uint32_t traffic_at_sweep, idle_sweeps;

	/* As target. */
	struct shm_slot *inbox;
	uint8_t *in_bulk;
	const uint8_t *next_line; /* of the bulk area, if the last record's data had only one */
	uint32_t received, acked;
	uint32_t placed;    /* bytes of the transfer in progress */
	uint32_t rest;	    /* polls that do not look at the ring, to let a stream get ahead */
	uint32_t rested_at; /* the record */
	uint8_t placing;    /* its enum dapl_op */
	bool ack_urgently;
	bool stalled; /* records have had to wait, so the 16 bits of their `ack` may have wrapped */
	uint32_t job_offset, job_length; /* the part that the initiator has, if any */
	bool job_bounces;
	bool bouncing;	  /* the large transfer in progress cannot go directly */
	bool invalidated; /* the send in progress has done that */

	/* As initiator. */
	struct shm_slot *outbox;
	uint8_t *out_bulk;
	uint32_t written, reaped; /* records */
	uint32_t heard;		  /* an acknowledgement that came in a record, if `has_heard` */
	bool has_heard;
	/* For is_too_early(): `written` at the last poll, and at the last look at `acked`. */
	uint32_t written_at_poll, written_at_look;
	bool outruns;	       /* that look found the consumer ahead of the acknowledgements */
	uint32_t simple_since; /* each record from this one on is a whole request, with no bulk */
	uint32_t next_work, next_offset;
	uint32_t bulk_head, bulk_tail;
	enum pages pages;
	uint32_t returning_count, large_count; /* among the records not yet reaped */
	uint32_t returned;		       /* bytes of the oldest read */
	struct shm_claim *claim;
	struct list awaiting_node;
	uint32_t awaited; /* records up to the last that needs no consumer to take it */
	uint32_t reaped_at_round;
	uint32_t acked_then; /* when `remedy` was last started over */
	enum remedy remedy;
	uint64_t remedy_at;
	uint32_t direct_turns; /* requests to do directly, although the target seems to poll */
	uint32_t direct_run, taken_back_at; /* of the last take-back: extra turns, and the record */
	bool suspect; /* the kernel met a fault in the next request's memory, here or there */
	struct shortcut shortcut;

	uint64_t cooled_at;
	struct dapl_timer timer;
	struct list peer_node, pages_node;
	struct shm_segment *segment;
	enum side_index side;
	struct attempt *attempt; /* while it connects */
	struct request *request; /* while it accepts */
	struct note notes[SHM_SLOTS];
};

static inline uint32_t whole_lines(uint32_t size)
{
	return (size + CACHE_LINE - 1) & ~(CACHE_LINE - 1);
}

static inline uint64_t header_address(const struct shm_header *header)
{
	return (uint64_t)header->address_high << 32 | header->address_low;
}

/* What a request does to its initiator's memory, and to its target's. */
static inline enum access access_by(uint8_t op)
{
	return op == DAPL_OP_READ ? ACCESS_WRITE : ACCESS_READ;
}

static inline enum access access_at_target(uint8_t op)
{
	return op == DAPL_OP_READ ? ACCESS_READ : ACCESS_WRITE;
}

/* provider.c. The auto provider uses this too. */

extern const struct dapl_software_transport dapl_shm_transport;

/* peer.c */

static inline bool peer_is_guarded(const struct peer *peer)
{
	return !peer->home;
}

static inline int descriptor_take(int *fd)
{
	const int taken = *fd;

	*fd = -1;
	return taken;
}

/* One that has no memory and no descriptors yet, with one use. */
struct peer *peer_new(struct shm *shm, pid_t pid, uint64_t identity);
/* Finds or makes the peer that sent these descriptors, taking those it needs. NULL on failure. */
struct peer *peer_get(struct shm *shm, int *fds, pid_t pid);
/* Takes a use of a living peer in this process: that with the identity, or any if it is NULL. */
struct peer *peer_find(struct shm *shm, pid_t pid, const uint64_t *identity);
void peer_put(struct peer *peer);
/* Asks the kernel, and so knows before the adapter's thread does. */
bool peer_has_died(const struct peer *peer);
/* Ends its links if it has. */
void peer_check_life(struct peer *peer);
/* An owned pidfd, or -1. */
int process_descriptor(const struct shm *shm, pid_t pid);

/* guarded.c. line.h has its part in the handshake. */

/* Whether that user is certainly ours. */
bool user_is_own(const struct shm *shm, uid_t user);
/*
 * Whether descriptors can be sent to the socket. Closing one can block for as long as its sender
 * likes. Linux before 6.16 always admits them.
 */
void descriptors_admit(int socket, bool admitted);
/* Sends a lane's number. Sets errno on failure. */
bool guarded_signal(int socket, uint32_t lane);
/* A lane's wake_fd that stands for this socket and its guarded peers' bells, or -1. */
int guarded_wake_fd(int socket);
void guarded_clear(const struct lane *lane);
/* Follows a change of the lane's `alarm` or `polling`. */
void guarded_publish(const struct lane *lane);
void guarded_join(struct lane *lane, struct board_use *use);
void guarded_leave(struct lane *lane, struct board_use *use);

/* wake.c: waking a peer's lanes and its thread. */

/* Returns a socket that takes the datagrams for that, or -1. */
int wake_socket_open(const struct shm *shm, uint64_t *id);
void wake_socket_clear(int fd);
bool alerts_open(struct shm *shm);
/* Whether they get to this peer. Sets errno if not. */
bool peer_can_be_woken(const struct peer *peer);
/* For a consumer to sleep on, unless the lane has guarded peers, which cannot reach it. */
void lane_offer_futex(const struct lane *lane);
/* Returns whether it had to. */
bool peer_wake(struct peer *peer, uint32_t lane, bool urgent);
/* The same for the link's peer, but it may leave that to the next, which returns likewise. */
void link_wake(const struct link *link, uint32_t lane, bool urgent);
bool lane_wake_late(struct lane *lane);
void peer_wake_again(struct dapl_timer *timer);
/* Asks the target's thread to check whether its consumer still polls. */
void link_alert(const struct link *link);

/* late.c: deals with requests that have lain in a ring: for a while, or at all if `sleeping`. */
void chase_late_requests(struct lane *lane, bool sleeping);

/* board.c: bells, and which boards a lane listens to. */

/* Each of these three takes a use of what it returns, and sets errno for NULL. */
struct board *board_create(struct peer *peer, int *fd);
struct board *board_map(struct peer *peer, int fd);
/* One that we have that side of: that with the identity, or any if it is NULL. */
struct board *board_find(struct peer *peer, enum side_index side, const uint64_t *identity);
void board_put(struct board *board);
/* Has the peer ring the bells of the link's lane, which listens to them from now on. */
void link_join_lane(struct link *link);
void link_leave_lane(struct link *link);
void peer_ring(const struct link *link, bool urgent);
void answer_news(struct lane *lane);
/* These ignore the hints, which any peer can spoil. The first looks at the next few boards. */
void answer_some_boards(struct lane *lane);
void answer_all_boards(struct lane *lane);

static inline const struct shm_lane *peer_lane(const struct link *link)
{
	return &link->peer->lanes[load_relaxed(&link->theirs->lane) % SHM_LANES];
}

/* Whether the peer will notice a change without being told. */
static inline bool link_is_watched(const struct link *link)
{
	/* No fence: a link that has ceased to be hot is still polled for a while. See heat.c. */
	atomic_signal_fence(memory_order_seq_cst);
	return likely(load_relaxed(&link->theirs->watching) == SHM_WATCH_ALL);
}

static inline void link_notify(const struct link *link, bool urgent)
{
	if (!link_is_watched(link))
		peer_ring(link, urgent);
}

/* call.c */

bool shm_reaches(struct dapl_ia *ia, const union dapl_address *to);
bool shm_finds(struct dapl_ia *ia, const union dapl_address *to, DAT_CONN_QUAL qual);
DAT_RETURN shm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data);
void attempt_cancel(struct attempt *attempt);

/* visitor.c */

DAT_RETURN shm_listen(struct dapl_ia *ia, struct dapl_sp *sp);

/* desk.c */

void shm_unlisten(struct dapl_ia *ia, struct dapl_sp *sp);
void shm_accept(struct dapl_ep *ep, void *request, struct dapl_private_data data);
void shm_reject(struct dapl_ia *ia, void *request, const struct dapl_private_data *data);
/* Establishes the link if the caller has joined it, ahead of its READY. */
void request_check(struct request *request);
/* The same for every accept that the peer has yet to confirm. */
void requests_check(struct peer *peer);
void request_cancel(struct request *request);
/* Both send the rejects that have found no room so far. */
void shm_exiting(struct dapl_ia *ia);
void desks_close(struct shm *shm);

/* link.c */

/* Grows a table of links by id to at least `wanted` slots. */
bool links_make_room(struct link ***links, uint32_t *slots, uint32_t wanted);
DAT_RETURN link_open(struct dapl_ep *ep);
bool link_busy(struct dapl_ep *ep, pid_t *pid);
void link_close(struct dapl_ep *ep);
void link_moved(struct dapl_ep *ep, struct dapl_lane *from);
void link_disconnect(struct dapl_ep *ep);
/* Takes over the segment. `message` is the peer's request or accept. */
void link_meet(struct link *link, struct board *board, const struct shm_message *message,
	       struct shm_segment *segment);
void link_establish(struct link *link, const struct dapl_private_data *data);
/* Follows a peer that is no longer open. `drained` says that none of its records can be taken. */
void link_follow_peer(struct link *link, enum shm_state theirs, bool drained);
void link_peer_died(struct link *link);
/* Breaks the link. `refusal` is what the peer's oldest request completes with, or 0. */
void link_fail(struct link *link, DAT_DTO_COMPLETION_STATUS refusal);
/* The same, because of our own oldest request. */
void link_fail_oldest(struct link *link, DAT_DTO_COMPLETION_STATUS status);
/* The same, because its memory cannot be touched. */
void link_fault_oldest(struct link *link);
void log_fault(const struct link *link);
void link_corrupt(struct link *link);

/* poll.c */

DAT_RETURN shm_lane_open(struct dapl_lane *pub);
void shm_lane_close(struct dapl_lane *pub);
bool shm_poll(struct dapl_lane *pub, struct dapl_evd *evd);
void shm_woken(struct dapl_lane *pub);
void shm_set_polled(struct dapl_lane *pub, bool polled);
uint64_t shm_arm(struct dapl_lane *pub, bool eager);
void shm_recv_ready(struct dapl_ep *ep);
/* Looks at everything about a live link. Returns whether there is more to do at once. */
bool link_serve(struct link *link);
/* The same outside a poll. It sees to it that what is left gets done. */
void link_serve_now(struct link *link);

/* rest.c */

void link_note_pages(struct link *link);
void lane_rest(struct dapl_timer *timer);

static inline void link_note_release(struct link *link)
{
	if (unlikely(link->pages == PAGES_STALLED))
		link_note_pages(link);
}

/* heat.c */

void link_activate(struct link *link);
/* Has the next poll serve it. */
void link_schedule(struct link *link);
/* For one that is idle, and hot or expectant. */
void link_set_aside(struct link *link);
void link_unschedule(struct link *link);
/* Has the peer ring for everything again. */
void link_cool(struct link *link, uint64_t now);
void bell_rang(struct link *link);
/* Before a send. If this is true, the caller says so in the record and activates the link. */
bool link_expect(struct link *link);
void lane_sweep(struct lane *lane, bool sleeping);
/* After a sweep for a sleep: when the lane has to be looked at although nobody rings. */
uint64_t lane_next_look(const struct lane *lane);

/* Fetches what a record and its answer need of a link that has been idle. */
static inline void link_prefetch(const struct link *link)
{
	prefetch_range(link, offsetof(struct link, claim));
	__builtin_prefetch(&link->inbox[link->received % SHM_SLOTS]);
	__builtin_prefetch(&link->theirs->state);
	__builtin_prefetch(&link->notes[link->written % SHM_SLOTS]);
	dapl_ep_prefetch(link->ep);
}

/* initiator.c */

DAT_RETURN shm_post(struct dapl_ep *ep, struct dapl_work *work);
void link_transmit(struct link *link);

/* reap.c: completes the records before number `acked`. */
void link_reap(struct link *link, uint32_t acked);

/* target.c */

enum outcome {
	OUTCOME_DONE,
	OUTCOME_MORE,	 /* call again soon */
	OUTCOME_WAITING, /* for the initiator's part of a large transfer; it will ring */
	OUTCOME_STUCK,	 /* no receive is posted, or the link has failed */
	OUTCOME_FAULT,	 /* the target's memory cannot be touched; it stays within target.c */
};

/* One turn takes no more than this, so that other links and the consumer get theirs. */
#define RECORDS_PER_TURN 32U

/* Takes up to `limit` records. DONE means that there is none left. */
enum outcome link_receive(struct link *link, unsigned int limit);

/* `is_expected` says that the newest record has SHM_ACK_EXPECTED. */
static inline void link_acknowledge_as(struct link *link, bool is_expected)
{
	link->acked = link->received;
	/* Pairs with the loads that feed link_reap(): the slots are free, and hold any results. */
	store_release(&link->mine->acked, link->acked);
	if (!link_is_watched(link) &&
	    !(is_expected && load_relaxed(&link->theirs->watching) == SHM_WATCH_ACKS))
		peer_ring(link, link->ack_urgently);
	link->ack_urgently = false;
}

static inline void link_acknowledge(struct link *link)
{
	if (link->acked != link->received)
		link_acknowledge_as(link, false);
}

/* 0 if the record of that number is there, SHM_REVOCABLE if it is there for now, or else more. */
static inline uint32_t stamp_difference(const struct shm_slot *inbox, uint32_t number)
{
	/* Pairs with the stores in seal() and late.c. */
	return atomic_load(&inbox[number % SHM_SLOTS].stamp) ^ (number + 1);
}

static inline bool is_record(uint32_t difference)
{
	return !(difference & ~SHM_REVOCABLE);
}

static inline bool link_has_record(const struct link *link)
{
	return is_record(stamp_difference(link->inbox, link->received));
}

/* hot.c: for a link that has a record, in a lane that polls. It may leave later ones to the next
 * poll. */
void link_receive_hot(struct link *link, bool revocable);

/* large.c: transfers that go straight from one process to the other, each side copying half. */

enum outcome large_serve(struct link *link, const struct shm_header *header, struct shm_slot *slot,
			 struct span local);
void large_help(struct link *link);

/* inspect.c */

void shm_inspect(const struct dapl_ep *ep, struct dapl_outlook *outlook);

/* tracing.c: Yama, which lets only a process's ancestors into its memory. */

/* Obeys NUDAPL_SHM_PTRACER, and gives the adapter an attribute that says how things stand. */
void tracing_open(struct shm *shm);
/* What to add to the message that a peer's memory is out of reach; it may be "". Keeps errno. */
const char *tracing_advice(void);

/* keys.c */

#define FIRST_KEY_SLOTS 64

bool shm_key_fits(struct dapl_ia *ia, uint32_t key);
void shm_key_open(struct dapl_ia *ia, const struct dapl_region *region);
void shm_key_close(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why);

/* direct.c: access to the peer's memory. Each returns false if the ring has to do instead. */

static inline const struct shm_key *peer_key(const struct link *link, uint32_t key)
{
	const struct shm_home *home = link->peer->home;

	return &home->keys[key & load_acquire(&home->key_mask) & (SHM_KEYS - 1)];
}

/* A guess, without any check: a target that polls is quicker than a system call. */
static inline bool direct_is_better(const struct link *link, const struct dapl_work *work)
{
	if (peer_is_guarded(link->peer))
		return false;
	if (link->direct_turns || !load_relaxed(&peer_lane(link)->polling))
		return true;
	return load_relaxed(&link->peer->home->backed_keys) &&
	       peer_key(link, work->remote_key)->backing;
}

/* For a write of one segment that has the shortcut's key. */
bool direct_write_again(struct link *link, const struct dapl_work *work);
bool direct_perform(struct link *link, const struct dapl_work *work);
/* With `word`, a copy from the peer also fetches the 8 bytes that follow the range. */
bool direct_copy(struct link *link, bool to_peer, struct span local, struct span remote,
		 size_t offset, size_t length, uint8_t *word);
/* Whether a peer is in an access to our memory that it has begun with that key, or on that link. */
bool direct_key_busy(struct dapl_ia *ia, uint32_t key, pid_t *pid);
bool direct_link_busy(const struct link *link, pid_t *pid);

/* backing.c: the object behind DAT_MEM_TYPE_SHARED_VIRTUAL memory. */

static inline struct board_use *board_use_of(const struct link *link)
{
	return &link->board->uses[link->lane->pub->index];
}

/* Fills in the entry's backing, if it can be found. A file's descriptor is the caller's to close.
 */
void backing_find(const struct dapl_region *region, struct shm_key *entry);
/* Maps the peer's region here. A mapping that failed has length 0, and is not tried again. */
const struct mapping *backing_map(const struct link *link, const struct shm_key *entry);
void backing_unmap_all(struct board_use *use);

#endif
