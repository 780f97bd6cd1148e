/* One end of a test: its adapter, memory and connections. Every call fails the process on error. */
#ifndef DATPERF_END_H
#define DATPERF_END_H

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <dat2/dat_ib_extensions.h>

#include "tools/common/tool.h"
#include "tools/datperf/channel.h"
#include "tools/datperf/options.h"

/* Every slot has this much room after the largest message. */
#define SLOT_SLACK 64
/* Offsets in the memory of the one-byte notes that pace a test, a cache line pair apart. */
#define NOTE_OUT 0
#define NOTE_IN 128
/* The notes that a flow can have on their way, each way, on one connection. */
#define FLOW_NOTES 8

/* A row of buffers, at the same offset in both ends' memory. */
struct slots {
	size_t offset, stride;
	uint32_t count;
};

struct idle_cost {
	double seconds;
	int64_t own_bytes, peer_bytes; /* growth of resident memory */
};

struct end {
	const struct options *options;
	bool server;
	uint32_t request_depth, receive_depth; /* of each connection */

	DAT_IA_HANDLE ia;
	DAT_IA_ATTR limits;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE request_evd, receive_evd, connection_evd;
	DAT_SRQ_HANDLE srq; /* with --srq: of every endpoint that is on those EVDs */
	DAT_CNO_HANDLE cno; /* of the first two, if the end waits on both at once */
	DAT_FD cno_fd;
	DAT_EP_HANDLE ep, *eps; /* the first; and all, with the idle ones last */
	uint32_t idle;
	DAT_EVD_HANDLE *idle_evds; /* with --own-evds */
	struct idle_cost idle_cost;

	uint8_t *memory;
	size_t memory_size;
	int memory_fd;
	char memory_id[DAT_LMR_COOKIE_SIZE];
	struct slots sources, sinks;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context, peer_context;
	DAT_VADDR peer_memory;
};

static inline void check(DAT_RETURN status, const char *call)
{
	if (status != DAT_SUCCESS)
		fail("%s: %s", call, tool_status(status).text);
}

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

/* Opens the adapter, pins the calling thread and allocates the memory. */
void end_open(struct end *end, const struct options *options, bool server);
void end_close(struct end *end);
/* Another end on the same open adapter, with its own memory. */
void end_share(struct end *end, const struct end *first, const struct options *options,
	       bool server);
void end_free_memory(const struct end *end);

/* Pins the calling thread. UNSET lets it run wherever the process could at first. */
void pin(uint32_t cpu);

/* Registers `size` bytes at `offset` in the memory, as end->lmr. */
void end_register(struct end *end, size_t offset, size_t size);

/* Registers all the memory, and creates the EVDs and the endpoints that are measured. */
void end_prepare(struct end *end);

static inline DAT_LMR_TRIPLET end_segment(const struct end *end, size_t offset, uint32_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)end->memory + offset, size, end->lmr_context };
}

/* An endpoint on its EVDs and its SRQ, or with `own_evd` for both queues. */
DAT_EP_HANDLE end_make_ep(const struct end *end, uint32_t requests, uint32_t receives,
			  DAT_EVD_HANDLE own_evd);

/* Where connections are made: the server's service point, as each end knows it. */
struct service {
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_EVD_HANDLE evd;
	struct sockaddr_storage address;
};

/* In these, an end is NULL if it is in another process. */
struct service service_open(const struct end *server);
/* Opens the server's, and tells a client in another process of it. */
struct service service_share(const struct end *client, const struct end *server);
void service_close(const struct service *service);
void establish(const struct end *client, const struct end *server, struct service *service,
	       uint32_t index);
/* Ends that connection, and frees its endpoints. */
void hang_up(const struct end *client, const struct end *server, uint32_t index);
/* Prepares the ends and makes all their connections. */
void ends_connect(struct end *client, struct end *server);
void ends_disconnect(struct end *client, struct end *server);
/* Undoes end_prepare(), once the endpoints are gone. */
void end_release(const struct end *end);

/* Fails unless an atomic or a write with immediate data has succeeded: theirs is another event. */
void check_other_event(const struct end *end, const DAT_EVENT *event);

static inline __attribute__((always_inline)) void check_completion(const struct end *end,
								   const DAT_EVENT *event)
{
	if (event->event_number != DAT_DTO_COMPLETION_EVENT ||
	    event->event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		check_other_event(end, event);
}

static inline __attribute__((always_inline)) void check_length(const DAT_EVENT *event,
							       uint32_t size)
{
	const uint32_t length = event->event_data.dto_completion_event_data.transfered_length;

	if (length != size)
		fail("a message of %" PRIu32 " bytes arrived with %" PRIu32, size, length);
}

static inline __attribute__((always_inline)) bool
poll_completion(const struct end *end, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	const DAT_RETURN status = dat_evd_dequeue(evd, event);

	if (DAT_GET_TYPE(status) == DAT_QUEUE_EMPTY)
		return false;
	check(status, "dat_evd_dequeue");
	check_completion(end, event);
	return true;
}

/* Sleeps until either EVD has an event, if the end has a CNO. */
void end_sleep(const struct end *end);
/* The next completion, waited for as --wait says. */
DAT_EVENT end_await(const struct end *end, DAT_EVD_HANDLE evd);

/* Fails unless the data of that message is the pattern with that number. */
void end_verify(const struct end *end, const uint8_t *data, uint32_t size, uint64_t number,
		uint64_t message);

#endif
