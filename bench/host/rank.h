/* One process of a benchmark that uses DAT. Every call ends the program if it fails. */
#ifndef BENCH_HOST_RANK_H
#define BENCH_HOST_RANK_H

#include <err.h>

#include "bench/host/host.h"
#include "tools/common/tool.h"

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

/* Where a rank listens. It belongs in memory that the ranks share. */
struct door {
	struct sockaddr_in6 address;
	DAT_CONN_QUAL qual;
};

struct rank {
	DAT_HANDLE ia, pz, requests, connections;
	DAT_LMR_CONTEXT key;
	DAT_RMR_CONTEXT remote_key;
};

static inline void check(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		errx(1, "%s: %s", call, tool_status(status).text);
}

static inline DAT_LMR_TRIPLET rank_part(const struct rank *rank, const void *bytes, size_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)bytes, (DAT_SEG_LENGTH)size, rank->key };
}

/* Whether a completion was there. */
static inline bool reap(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_EVENT_DATA *done)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		return false;
	if (event.event_data.dto_completion_event_data.status)
		errx(1, "a transfer failed");
	done->user_cookie = event.event_data.dto_completion_event_data.user_cookie;
	done->ep_handle = event.event_data.dto_completion_event_data.ep_handle;
	return true;
}

/* Opens the adapter and registers that memory. */
void rank_open(struct rank *rank, const char *adapter, void *memory, size_t size);
DAT_LMR_HANDLE rank_register(struct rank *rank, void *memory, size_t size);
/* An EVD of completions. */
DAT_EVD_HANDLE rank_evd(const struct rank *rank, size_t length);
/* An endpoint whose queues are so deep. `srq` may be NULL. */
DAT_EP_HANDLE rank_ep(const struct rank *rank, DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests,
		      size_t depth, DAT_SRQ_HANDLE srq);

/* On the first free qualifier from `first` on, or on any if that is 0. */
void rank_listen(const struct rank *rank, struct door *door, DAT_CONN_QUAL first);
/* Asks for the listener's endpoint of that index. */
void rank_connect(DAT_EP_HANDLE ep, const struct door *door, size_t index);
/* Accepts so many requests, each on the endpoint that it asks for. */
void rank_accept(const struct rank *rank, const DAT_EP_HANDLE *eps, size_t count);
void rank_await_established(const struct rank *rank, size_t count);

/* Two ranks connect their endpoints in pairs. The one that `listens` is at the door. */
struct meeting {
	pthread_barrier_t barrier;
	struct door door;
};

struct meeting *meeting_new(void);
void rank_meet(const struct rank *rank, struct meeting *meeting, bool listens,
	       const DAT_EP_HANDLE *eps, size_t count);

/* The next event, which has to be of this kind. */
DAT_EVENT_DATA await(DAT_EVD_HANDLE from, DAT_EVENT_NUMBER number);
/* The same for a completion that has to be a success. */
DAT_DTO_COMPLETION_EVENT_DATA await_completion(DAT_EVD_HANDLE from);

#endif
