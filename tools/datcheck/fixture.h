/*
 * What cases are written with. Functions that return a DAT_RETURN leave it to the case to judge;
 * all others assert their own success. Whatever a case leaves open is closed after it.
 */
#ifndef DATCHECK_FIXTURE_H
#define DATCHECK_FIXTURE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

#include "tools/datcheck/adapter.h"
#include "tools/datcheck/check.h"

/* Time, in DAT's microseconds. */
#define MILLISECOND 1000U
#define SECOND 1000000U
#define WAIT_LIMIT (20 * SECOND)  /* for what should happen, on the slowest of machines */
#define MOMENT (30 * MILLISECOND) /* for what should not */

uint64_t now(void);
void nap(DAT_TIMEOUT time);

/* Polls for up to WAIT_LIMIT, and leaves the processor to whoever has to make it true. */
#define EVENTUALLY(condition)                                                                      \
	for (const uint64_t since = now(); !(condition);)                                          \
	keep_waiting(SITE(#condition), since)
void keep_waiting(struct site site, uint64_t since);

/* Entries of a directory, and so what this process holds. Only differences mean anything. */
size_t count_entries(const char *path);
size_t count_descriptors(void);
size_t count_threads(void);

/* Lowers or raises a soft limit of getrlimit(2), as far as the hard one allows. */
void set_limit(int resource, uint64_t value);

/* From now on this process's standard error, and so the library's log, is kept for `logged`. */
void capture_log(void);
bool logged(const char *words);

/* Memory: blank when new, and filled with a pattern that has no blank byte. */

struct region {
	uint8_t *bytes;
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

void *allocate(size_t size);
/* The pattern is one endless string; `from` says where in it to start. */
void fill(uint8_t *bytes, size_t size, size_t from);
bool holds(const uint8_t *bytes, size_t size, size_t from);
/* New bytes that start at their size in the pattern, so that each message has its own. */
void *private_data(size_t size);
void blank(uint8_t *bytes, size_t size);
bool is_blank(const uint8_t *bytes, size_t size);
DAT_LMR_TRIPLET local_part(const struct region *region, size_t offset, size_t length);
DAT_RMR_TRIPLET remote_part(const struct region *region, size_t offset, size_t length);

/* One open of the adapter with one endpoint. A copy with another endpoint is a side too. */

#define QUEUE_LENGTH 128

struct contact {
	struct sockaddr_in6 address;
	DAT_CONN_QUAL qual;
};

struct side {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd, cr_evd, conn_evd, recv_evd, request_evd;
	DAT_EP_HANDLE ep;
	DAT_PSP_HANDLE psp;
	struct contact contact; /* the qualifier is set by listen_on */
	struct region memory;	/* SLOTS slots, with every right */
};

/* The client connects and, as iWARP demands, sends first. */
extern struct side *const client, *const server;

/* Opens the adapter and nothing else. */
void open_adapter(struct side *side);
void open_side(struct side *side);
void close_side(struct side *side, DAT_CLOSE_FLAGS flags);
/* Opens both sides; the server listens. */
void open_pair(void);
void connect_pair(void);
void tear_down(void);

DAT_PZ_HANDLE new_pz(const struct side *side);
DAT_EVD_HANDLE new_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags);
DAT_EVD_PARAM query_evd(DAT_EVD_HANDLE evd);
DAT_CNO_HANDLE new_cno(const struct side *side);
/* A window of whichever scope the adapter has. */
DAT_RMR_HANDLE new_window(const struct side *side);
DAT_SRQ_HANDLE new_srq(const struct side *side, DAT_COUNT depth);
/* Registers region->size bytes, in the side's PZ, and fills in the handle and the keys. */
DAT_RETURN register_as(const struct side *side, struct region *region, DAT_MEM_TYPE type,
		       DAT_REGION_DESCRIPTION where, DAT_MEM_PRIV_FLAGS rights,
		       DAT_VA_TYPE va_type);
struct region register_bytes(const struct side *side, void *bytes, size_t size,
			     DAT_MEM_PRIV_FLAGS rights);
struct region new_region(const struct side *side, size_t size, DAT_MEM_PRIV_FLAGS rights);
/* A copy of the side whose slots are new memory with these rights. */
struct side with_memory(const struct side *side, DAT_MEM_PRIV_FLAGS rights);

DAT_EP_ATTR usual_attributes(void);
/* Creates an endpoint on the side's PZ and EVDs. */
DAT_RETURN create_ep(const struct side *side, const DAT_EP_ATTR *attributes, DAT_EP_HANDLE *ep);
/* Replaces the side's endpoint, after a change to its EVDs or for other attributes. */
void renew_ep(struct side *side, DAT_EP_ATTR attributes);
/* A copy of the side with a new endpoint. */
struct side sibling(const struct side *side);
DAT_EP_PARAM query_ep(const struct side *side);
DAT_EP_STATE state_of(const struct side *side);

/* Connections. */

/* Listens on a qualifier that is drawn at random, so that runs do not meet. */
void listen_on(struct side *side);
/* The side's address with a qualifier that was free a moment ago. */
struct contact vacant_contact(const struct side *side);
DAT_IA_ADDRESS_PTR address_of(struct contact *contact);
/* The address with the qualifier as its port, as a CSP takes it. */
struct contact with_port(struct contact contact);
DAT_COMM stream_comm(const struct side *side);
bool same_host(const struct sockaddr *address, const struct side *side);
DAT_RETURN connect_with(const struct side *side, struct contact to, DAT_TIMEOUT timeout,
			DAT_COUNT size, void *data);
void start_connect(const struct side *side, struct contact to);
DAT_CR_ARRIVAL_EVENT_DATA next_request(const struct side *side);
/* Connects, and returns the request unanswered. */
DAT_CR_HANDLE request_from(const struct side *active, const struct side *passive);
DAT_CR_PARAM query_request(DAT_CR_HANDLE request);
void accept_request(DAT_CR_HANDLE request, const struct side *active, const struct side *passive);
void expect_established(const struct side *active, const struct side *passive);
void join(const struct side *active, const struct side *passive);
/* Disconnects abruptly, and takes the event of each side. */
void part(const struct side *side, const struct side *other);
/* Resets both endpoints and connects them again. */
void rejoin(const struct side *active, const struct side *passive);

/* Events. */

DAT_RETURN post_software(DAT_EVD_HANDLE evd, uintptr_t value);
DAT_EVENT next_event(DAT_EVD_HANDLE evd);
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);
void expect_software(DAT_EVD_HANDLE evd, uintptr_t value);
DAT_CONNECTION_EVENT_DATA expect_connection(const struct side *side, DAT_EVENT_NUMBER number);
/* BROKEN or DISCONNECTED: a transport need not know that its peer died. */
void expect_loss(const struct side *side);
/* Returns the reason. */
DAT_COUNT expect_async(const struct side *side, DAT_EVENT_NUMBER number, DAT_HANDLE object);
void expect_empty(DAT_EVD_HANDLE evd);
/* The EVD is empty after a MOMENT. */
void expect_quiet(DAT_EVD_HANDLE evd);

/* A thread that is blocked in dat_evd_wait or dat_cno_wait. */
struct waiter {
	DAT_EVD_HANDLE evd; /* what it waits on, or what the CNO gave */
	DAT_CNO_HANDLE cno;
	DAT_COUNT threshold, more;
	DAT_EVENT event;
	DAT_RETURN status;
	atomic_bool returned;
	pthread_t thread;
};

/* The EVD must be empty. */
struct waiter *wait_on_evd(DAT_EVD_HANDLE evd, DAT_COUNT threshold);
struct waiter *wait_on_cno(DAT_CNO_HANDLE cno);
bool still_waits(struct waiter *waiter);
DAT_RETURN wait_result(struct waiter *waiter);
void cancel_waiter(struct waiter *waiter);
pthread_t start_thread(void *(*function)(void *), void *argument);
void join_thread(pthread_t thread);

/*
 * Transfers. Transfer n has cookie n and pattern n, and uses slot n of the memory on both sides.
 * Posts that carry data fill their slot first, and posts that fetch it blank theirs.
 */

#define SLOT 1024
#define SLOTS 64
#define SMALL 100 /* the length of a transfer whose length does not matter */

DAT_DTO_COOKIE cookie(size_t n);
uint8_t *slot(const struct side *side, size_t n);
void fill_slot(const struct side *side, size_t n, size_t length);
/* The slot has `length` bytes of pattern n and nothing else. */
bool slot_holds(const struct side *side, size_t n, size_t length);
DAT_LMR_TRIPLET local_slot(const struct side *side, size_t n, size_t length);
DAT_RMR_TRIPLET remote_slot(const struct side *side, size_t n, size_t length);

DAT_RETURN post_recv(const struct side *side, size_t n);
DAT_RETURN post_send(const struct side *side, size_t n, size_t length, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_write(const struct side *side, size_t n, DAT_RMR_TRIPLET target);
DAT_RETURN post_read(const struct side *side, size_t n, DAT_RMR_TRIPLET source);
/* These do the same for each of the transfers 0 to count - 1, with SMALL sends. */
void post_recvs(const struct side *side, size_t count);
void post_sends(const struct side *side, size_t count);
void expect_sends(const struct side *side, size_t count);
void expect_recvs(const struct side *side, size_t count);
void expect_flushed(DAT_EVD_HANDLE evd, size_t count);

DAT_DTO_COMPLETION_EVENT_DATA check_completion(DAT_EVENT event, size_t n,
					       DAT_DTO_COMPLETION_STATUS status);
DAT_DTO_COMPLETION_EVENT_DATA expect_completion(DAT_EVD_HANDLE evd, size_t n,
						DAT_DTO_COMPLETION_STATUS status);
/* Transfer n succeeds, and its event names the endpoint, the operation and the length. */
void expect_done(const struct side *side, size_t n, DAT_DTOS operation, size_t length);
/* As expect_done, and the data is in its slot. */
void expect_received(const struct side *side, size_t n, size_t length);
/* One whole message. Earlier writes from that side have landed when it returns. */
void exchange(const struct side *from, const struct side *to, size_t n);
/* One whole write, through `target`, that lands in slot n of the other side. */
void write_lands(const struct side *from, const struct side *to, size_t n, DAT_RMR_TRIPLET target);
/* BROKEN, on a side that has no failed completion to tell it so, if the adapter promises that. */
void expect_break(const struct side *side);
/* The target refuses request n, and the connection breaks on both sides. */
void expect_refusal(const struct side *from, const struct side *to, size_t n,
		    DAT_DTO_COMPLETION_STATUS status);
/* A write through `target` is refused, and changes nothing in the other side's slots. */
void write_is_refused(const struct side *from, const struct side *to, DAT_RMR_TRIPLET target);
void read_is_refused(const struct side *from, const struct side *to, DAT_RMR_TRIPLET source);

/*
 * A peer is a forked process that plays the server, with a socket to the case beside the adapter.
 * Start it before anything is opened. The case learns the server's `contact` and `memory`.
 */

/* The peer opens the server and listens, then runs `body`. The case opens the client. */
void start_peer(void (*body)(void));
/* As start_peer, with the two connected before `body` runs. */
void connect_to_peer(void (*body)(void));
void kill_peer(void);
void freeze_peer(void);
void thaw_peer(void);
/* Lets a living peer close its adapter, and checks how it ended. */
void finish_peer(void);
/* For a process that the case has forked by itself: the socket of the next three. */
void use_channel(int socket);
void tell(const void *data, size_t size);
void hear(void *data, size_t size);
/* Returns when both processes have called it. */
void meet(void);
/* Forks a process that does nothing until the case ends. */
void leave_child(void);

/*
 * A job's start. Each of the callers is a process that makes all its connects in a row, and then
 * awaits a greeting on each. This process listens, and accepts none before `batch` have come.
 */
struct storm {
	size_t callers, connects, batch;
};

void raise_storm(struct storm storm);

#ifndef FIXTURE_SOURCE
#include "tools/datcheck/traced.h"
#endif

#endif
