/*
 * What two processes share: the handshake's messages, and four kinds of memory.
 *
 *   a home for each adapter, which only its owner can write;
 *   its hints, which all its peers write, and on which nothing depends;
 *   a board for each pair of adapters, and a segment for each link, which only those two write.
 *
 * Guarded peers (guarded.c) share only the last two.
 *
 * Any change here needs a new SHM_VERSION, except a field in the padding that only datstat reads
 * and an older peer leaves 0. A peer can change its part at any time, so a value is copied before
 * it is checked.
 */
#ifndef PROVIDERS_SHM_FORMAT_H
#define PROVIDERS_SHM_FORMAT_H

#include <dapl/kit/place.h>
#include <dapl/software.h>

#define SHM_MAGIC 0x6d687344U
#define SHM_VERSION 5

#define APART _Alignas(LINE_PAIR)
#define SHM_LANES 32

/*
 * ---- The handshake. All of an adapter's connects to one address and qualifier share a line: a
 * Unix socket, which the caller closes when it has none left.
 *
 * A line begins KNOCK, WELCOME, HELLO, HELLO. So no descriptor waits in a socket that nobody has
 * accepted, where it would use up the user's quota. A caller that has met the listener's process
 * begins with its requests, and gets a WELCOME only if they were dropped because it was mistaken.
 * A line between guarded peers begins KNOCK, WELCOME, VISIT, and PAIR or KNOWN.
 */

#define SHM_PRIVATE_DATA 256

enum shm_message_type {
	SHM_REQUEST = 1,
	SHM_ACCEPT, /* with the link's descriptor */
	SHM_REJECT,
	SHM_READY,    /* the ticket counts the accepts that the caller has read */
	SHM_MISMATCH, /* gets through because a message's first three fields never change */
	SHM_KNOCK,
	SHM_WELCOME,
	SHM_HELLO,   /* with the adapter's descriptors */
	SHM_RETIRED, /* the service point is gone */
	/* These two are about one request, or about all if the ticket is 0. */
	SHM_REFUSE,
	SHM_AGAIN,     /* on a new line */
	SHM_BOARD,     /* with its descriptor, for the line's accepts from now on */
	SHM_ELSEWHERE, /* the request is for another address or host */
	SHM_VISIT,
	SHM_PAIR,  /* with new descriptors */
	SHM_KNOWN, /* the visit has named a board that both have */
};

enum shm_message_flag {
	SHM_OWN_USER = 1 << 0,	    /* in a welcome: a hello may follow */
	SHM_EXACT_ADDRESS = 1 << 1, /* in a request: it is not for the host's other addresses */
};

enum shm_descriptor {
	SHM_FD_HOME,
	SHM_FD_HINTS,
	SHM_FD_LIFE,	/* the reading end of a pipe, which hangs up when the adapter is gone */
	SHM_FD_PROCESS, /* a pidfd, or that pipe again where there are none */
	SHM_FD_COUNT
};

enum shm_pair_descriptor {
	SHM_PAIR_BOARD,
	SHM_PAIR_BELL,
	SHM_PAIR_LIFE,
	SHM_PAIR_COUNT
};

struct shm_message {
	uint32_t magic;
	uint16_t version;
	uint16_t type;
	uint64_t ticket;	   /* a request's, which its answer repeats */
	uint64_t caller, listener; /* in a request or a welcome: the inodes of their homes */
	uint64_t board;		   /* the inode of the one that the caller has, or of the link's */
	uint32_t link_id;	   /* the sender's bit among its bells */
	uint32_t zone;		   /* of its endpoint */
	uint32_t flags;
	uint32_t host;		     /* in a welcome: the network namespace, as marks name it */
	union dapl_address from, to; /* of a request */
	uint32_t size;
	uint8_t data[SHM_PRIVATE_DATA];
};

/* ---- The home. */

#define SHM_LINKS 65536
#define SHM_KEYS (1U << 18)

enum shm_backing {
	SHM_BACKING_NONE,
	SHM_BACKING_FILE, /* `handle` is a descriptor of the owner */
	SHM_BACKING_SYSV, /* `handle` is a segment's id */
};

/*
 * A region, at the index that `key_mask` leaves of its key. The rest is stable while `key` is, and
 * a key does not come back to a slot that it has left.
 */
struct shm_key {
	_Atomic uint32_t key;
	uint8_t rights, backing;
	uint16_t unused;
	uint32_t zone;
	uint32_t link; /* the id of the only link that may use it, plus 1; or 0 */
	uint64_t address, base, length;
	int32_t handle;
	uint32_t parent; /* the key of a window's LMR, or 0 */
	uint64_t inode, offset;
};

/* The low bits of `alarm`. The rest counts the times it was set; a peer wakes once for each. */
enum shm_sleep {
	SHM_AWAKE,
	SHM_WAKE_IF_URGENT,
	SHM_WAKE_ALWAYS,
	SHM_WAKE_BY_FUTEX, /* always, and through the hints in place of a datagram */
};
#define SHM_SLEEP_BITS 2

/*
 * A datagram wakes a lane, or asks the adapter's thread to look after one. It goes to the abstract
 * name "nudapl/wake/" and a socket's id in 16 hexadecimal digits.
 */
struct shm_wake {
	uint32_t token; /* the home's; the kernel drops a datagram that lacks it */
	uint32_t lane;
};

struct shm_lane {
	APART _Atomic uint32_t polling;
	APART _Atomic uint32_t alarm;
	_Atomic int32_t processor; /* on which a consumer has set that, or -1 */
	uint64_t socket_id;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each writer has its own cache line */
struct shm_home {
	/* Reading this value at this address proves that a process id is the owner's. */
	uint64_t proof, proof_address;
	uint32_t keeps_out; /* peers must not touch its memory */
	uint32_t token;
	uint64_t thread_socket_id;
	_Atomic uint32_t key_mask;
	_Atomic uint32_t backed_keys; /* how many there are */
	struct shm_lane lanes[SHM_LANES];
	_Alignas(4096) struct shm_key keys[SHM_KEYS];
};

/* ---- The hints: on which boards a lane should look first. */

struct shm_hints {
	struct {
		APART _Atomic uint64_t boards; /* bits from shm_hint_of() */
		APART uint32_t futex;	       /* a wrong value delays a wake-up by 10 ms at most */
	} lanes[SHM_LANES];
};

#define SHM_HINTS 64

static inline uint32_t shm_hint_of(uint64_t board_inode)
{
	return (uint32_t)(board_inode * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

/* ---- The board. Index 0 is the calling side's, and 1 the listening side's. */

#define SHM_BELL_WORDS (SHM_LINKS / 64)
#define SHM_GROUPS 32
#define SHM_WORDS_PER_GROUP (SHM_BELL_WORDS / SHM_GROUPS)
#define SHM_NEAR_WORDS 7

/*
 * A bit for each link that has news for the lane, and one for each group of words that has such a
 * bit. A link that finds `groups` empty puts its id plus 1 above the groups' bits instead.
 */
struct shm_bells {
	APART _Atomic uint64_t groups;
	_Atomic uint64_t words[SHM_NEAR_WORDS];
};

/* What a lane is doing in the other side's memory. */
struct shm_claim {
	/* The first key, the other side's id of the link << 32, and the count of keys << 48; or 0.
	 */
	APART _Atomic uint64_t head;
	_Atomic uint32_t more_keys[SEGMENTS_MAX];
};

/* With a few lanes and a few hundred links, only the first page is touched. */
struct shm_board {
	APART _Atomic uint32_t claiming_lanes[2]; /* that have ever had a link here */
	struct {
		struct shm_bells bells[2];
		struct shm_claim claims[2];
	} lanes[SHM_LANES];
	_Atomic uint64_t far_words[2][SHM_LANES][SHM_BELL_WORDS];
	struct shm_lane states[2][SHM_LANES]; /* between guarded peers, in place of the homes' */
};

static inline _Atomic uint64_t *shm_bell_word(struct shm_board *board, size_t side, uint32_t lane,
					      uint32_t word)
{
	return word < SHM_NEAR_WORDS ? &board->lanes[lane].bells[side].words[word]
				     : &board->far_words[side][lane][word];
}

/* ---- The link: one for each connection. Index 0 is the active side's, 1 the passive side's. */

#define SHM_SLOTS 128
#define SHM_INLINE 32
#define SHM_BULK (256 * 1024)
#define SHM_BOUNCE (64 * 1024)

enum shm_record_flag {
	SHM_FIRST = 1 << 0,
	SHM_LAST = 1 << 1,
	SHM_LARGE = 1 << 2, /* the bulk area has the initiator's segments, not the data */
	SHM_SOLICITED = 1 << 3,
	SHM_ACK_URGENTLY = 1 << 4, /* the initiator has work that waits for this one */
	SHM_STREAMING = 1 << 5,	   /* it has many records in flight */
	SHM_SUSPECT = 1 << 6,	   /* the kernel could not touch the target's memory */
	SHM_ACK_EXPECTED = 1 << 7, /* that needs no bell while the initiator has SHM_WATCH_ACKS */
};

/*
 * A request or a piece of one. What a read or an atomic returns is written over the place where a
 * send's data would be, before the record is acknowledged; so no response ever queues behind a
 * send.
 */
struct shm_header {
	uint16_t ack; /* the low bits of the sender's `acked` */
	uint8_t op;   /* enum dapl_op */
	uint8_t flags;
	uint32_t length; /* of this piece */
	uint32_t total;
	uint32_t key;
	uint32_t immediate;
	uint32_t address_low, address_high;
};

/*
 * The number of a side's first record. Links that go in step would otherwise have their next slots
 * at one place in their pages, and so all in one set of the cache.
 */
static inline uint32_t shm_first_record(uint32_t link_id)
{
	return link_id % 64;
}

/* Flipped in the stamp of a record that its initiator may take back: see late.c. */
#define SHM_REVOCABLE 0x80000000U

struct shm_slot {
	_Atomic uint32_t stamp; /* the record's number plus 1, once it is whole */
	struct shm_header header;
	union {
		uint8_t data[SHM_INLINE];
		struct {
			uint64_t operand, compare; /* an atomic's result replaces the first */
		};
		struct {
			uint32_t bulk_offset, segment_count;
			uint8_t last_word[LAST_WORD]; /* of a large transfer */
		};
	};
};

enum shm_state {
	SHM_OPEN,
	SHM_LEAVING, /* sends no more */
	SHM_DRAINED, /* has seen that the peer is leaving, and takes no more */
	SHM_GONE,    /* from here on, nothing may touch its memory */
	SHM_FLUSHED, /* and it has told its consumer that what is left in its ring failed */
	SHM_BROKEN,
};

/* What a side finds by polling, and so needs no bell for. */
enum shm_watch {
	SHM_WATCH_NOTHING,
	SHM_WATCH_ACKS,
	SHM_WATCH_ALL,
};

enum shm_job_state {
	SHM_JOB_NONE,
	SHM_JOB_OFFERED, /* the initiator may copy this part, unless the target takes it back */
	SHM_JOB_BOUNCE,	 /* it must, through the bounce buffer */
	SHM_JOB_CLAIMED,
	SHM_JOB_DONE,
	SHM_JOB_FAILED,
};

/* A part of the large transfer that the target has reached. */
struct shm_job {
	_Atomic uint32_t state;
	uint32_t offset, length, segment_count;
	struct dapl_segment segments[SEGMENTS_MAX]; /* the target's */
};

struct shm_side {
	APART _Atomic uint32_t acked;  /* records of the peer that it has dealt with */
	APART _Atomic uint32_t taking; /* it may have begun a revocable record beyond those */
	_Atomic uint32_t starved_at;   /* the stamp of the last record that found no receive */
	APART _Atomic uint32_t state;
	_Atomic uint32_t refusal;   /* of the next record, as the peer's completion status */
	_Atomic uint32_t watching;  /* enum shm_watch */
	_Atomic uint32_t can_reach; /* the peer's memory */
	_Atomic uint32_t joined;    /* the active side has taken the accept */
	_Atomic uint32_t lane;	    /* whose bell the peer has to ring */
	APART struct shm_job job;
};

/* An idle link touches only the first five pages. */
struct shm_segment {
	struct shm_side sides[2];
	_Alignas(4096) struct shm_slot slots[2][SHM_SLOTS];
	uint8_t bulk[2][SHM_BULK];
	uint8_t bounce[2][SHM_BOUNCE];
};

_Static_assert(sizeof(struct shm_slot) == 64 && sizeof(struct shm_key) == 64, "one cache line");
_Static_assert(offsetof(struct shm_segment, slots) == 4096, "the sides share a page");
_Static_assert(SHM_LANES >= DAPL_LANES_MAX, "every lane has its place");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics work between processes");

#endif
