/* An end's adapter and memory. */
#include "tools/datperf/end.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/compat.h"
#include "tools/datperf/pattern.h"

#define PAGE ((size_t)4096)
#define ASYNC_EVENTS 8
#define MEMORY_LIMIT UINT32_MAX

void pin(uint32_t cpu)
{
	static cpu_set_t anywhere;
	cpu_set_t set;

	/* The first call is the main thread's, before it has started another that pins. */
	if (!CPU_COUNT(&anywhere))
		sched_getaffinity(0, sizeof(anywhere), &anywhere);
	if (cpu == UNSET) {
		sched_setaffinity(0, sizeof(anywhere), &anywhere);
		return;
	}
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		fail("cannot run on CPU %" PRIu32 ": %m", cpu);
}

/* Returns the offset that follows the row. */
static size_t lay_out(struct slots *slots, size_t offset, uint64_t count, uint32_t size)
{
	const uint64_t stride = roundup((uint64_t)size + SLOT_SLACK, DAT_OPTIMAL_ALIGNMENT);
	const uint64_t next = roundup(offset + count * stride, PAGE);

	if (next > MEMORY_LIMIT)
		fail("the buffers would take more than 4 GiB: lower --window or --size");
	*slots = (struct slots){ offset, (size_t)stride, (uint32_t)count };
	return (size_t)next;
}

/* The descriptor stays open: it is how a provider finds the memory again. */
static void *map_shared(struct end *end)
{
	end->memory_fd = memfd_create("datperf", MFD_CLOEXEC);
	if (end->memory_fd < 0 || ftruncate(end->memory_fd, (off_t)end->memory_size))
		return NULL;
	snprintf(end->memory_id, sizeof(end->memory_id), "datperf-%d", (int)getpid());
	void *memory =
		mmap(NULL, end->memory_size, PROT_READ | PROT_WRITE, MAP_SHARED, end->memory_fd, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static void allocate(struct end *end)
{
	const struct options *options = end->options;
	const uint64_t connections = options->connections;
	const uint32_t notes = options_need_flows(options) ? FLOW_NOTES : 0;
	/* The atomics of each connection have a word of their own. */
	const uint64_t words = is_atomic(options->operation) ? connections : 1;

	end->request_depth = options->window + notes;
	end->receive_depth = 2 * options->window + notes;

	const size_t sinks =
		lay_out(&end->sources, PAGE,
			options->verify ? connections * options->window : words, options->size);
	end->memory_size =
		lay_out(&end->sinks, sinks, options->verify ? connections * end->receive_depth : 1,
			options->size);
	end->memory = options->memory == MEMORY_SHARED ? map_shared(end)
						       : aligned_alloc(PAGE, end->memory_size);
	if (!end->memory)
		fail("cannot allocate %zu bytes: %m", end->memory_size);
	/* Not zeros, which a compiler may turn into untouched pages that all share one frame. */
	memset(end->memory, 0xa5, end->memory_size);
}

static void check_features(const struct end *end, const DAT_PROVIDER_ATTR *provider)
{
	static const char *const needs[] = {
		[OPERATION_WRITE_IMM] = DAT_IB_ATTR_IMMED_DATA,
		[OPERATION_FETCH_ADD] = DAT_IB_ATTR_FETCH_AND_ADD,
		[OPERATION_COMPARE_SWAP] = DAT_IB_ATTR_CMP_AND_SWAP,
	};
	const struct options *options = end->options;
	const char *attribute = needs[options->operation];

	if (attribute && !tool_attr_true(&end->limits, provider, attribute))
		fail("adapter %s cannot do --operation %s: it lacks the attribute %s",
		     options->adapter, operation_names[options->operation], attribute);
	if (options->srq && !provider->srq_supported)
		fail("adapter %s cannot do --srq: it has no shared receive queues",
		     options->adapter);
}

void end_open(struct end *end, const struct options *options, bool server)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	/* Debian's providers leave some fields as they are. */
	DAT_PROVIDER_ATTR provider = { 0 };

	*end = (struct end){ .options = options, .server = server, .idle = options->idle };
	const DAT_RETURN status =
		dat_ia_open((char *)options->adapter, ASYNC_EVENTS, &async_evd, &end->ia);
	if (status != DAT_SUCCESS)
		fail("cannot open adapter %s: %s; datinfo lists the adapters", options->adapter,
		     tool_status(status).text);
	CHECK(dat_ia_query, end->ia, &async_evd, DAT_IA_FIELD_ALL, &end->limits,
	      DAT_PROVIDER_FIELD_ALL, &provider);
	check_features(end, &provider);
	CHECK(dat_pz_create, end->ia, &end->pz);
	/* After the open, so that the adapter's threads are free to run elsewhere. */
	pin(options->cpu);
	allocate(end);
	note_progress();
}

void end_share(struct end *end, const struct end *first, const struct options *options, bool server)
{
	*end = (struct end){ .options = options,
			     .server = server,
			     .ia = first->ia,
			     .limits = first->limits,
			     .pz = first->pz };
	allocate(end);
}

void end_free_memory(const struct end *end)
{
	if (end->options->memory == MEMORY_SHARED) {
		munmap(end->memory, end->memory_size);
		close(end->memory_fd);
	} else {
		free(end->memory);
	}
}

void end_close(struct end *end)
{
	CHECK(dat_pz_free, end->pz);
	CHECK(dat_ia_close, end->ia, DAT_CLOSE_GRACEFUL_FLAG);
	end_free_memory(end);
}

void check_other_event(const struct end *end, const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_STATUS status = event->event_data.dto_completion_event_data.status;

	if (event->event_number != DAT_DTO_COMPLETION_EVENT &&
	    event->event_number != (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT)
		fail("got %s instead of a completion", tool_event(event->event_number).text);
	if (status != DAT_DTO_SUCCESS)
		fail("the connection to the %s is lost: a %s completed with %s",
		     end->server ? "client" : "server",
		     event->evd_handle == end->receive_evd ? "receive" : "request",
		     tool_dto_status(status).text);
}

void end_sleep(const struct end *end)
{
	DAT_EVD_HANDLE triggered;

	if (end->options->wait == WAIT_DESCRIPTOR)
		poll(&(struct pollfd){ .fd = end->cno_fd, .events = POLLIN }, 1, -1);
	else if (end->cno)
		CHECK(dat_cno_wait, end->cno, DAT_TIMEOUT_INFINITE, &triggered);
}

DAT_EVENT end_await(const struct end *end, DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more;

	if (end->options->wait == WAIT_BLOCK) {
		CHECK(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
		check_completion(end, &event);
	} else {
		while (!poll_completion(end, evd, &event))
			end_sleep(end);
	}
	return event;
}

void end_verify(const struct end *end, const uint8_t *data, uint32_t size, uint64_t number,
		uint64_t message)
{
	const size_t offset = pattern_mismatch(data, size, number);

	if (offset < size)
		fail("verification failed: byte %zu of message %" PRIu64 " (%s of %" PRIu32
		     " bytes) is wrong on the %s",
		     offset, message, operation_names[end->options->operation], size,
		     end->server ? "server" : "client");
}

void end_register(struct end *end, size_t offset, size_t size)
{
	const bool shared = end->options->memory == MEMORY_SHARED;
	const unsigned int atomic =
		is_atomic(end->options->operation) ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC : 0;
	DAT_REGION_DESCRIPTION region = { .for_va = end->memory + offset };
	DAT_VLEN registered_size;
	DAT_VADDR registered_address;

	if (shared)
		region.for_shared_memory =
			(DAT_SHARED_MEMORY){ end->memory + offset, &end->memory_id };
	const DAT_RETURN status = dat_lmr_create(
		end->ia, shared ? DAT_MEM_TYPE_SHARED_VIRTUAL : DAT_MEM_TYPE_VIRTUAL, region, size,
		end->pz, DAT_MEM_PRIV_ALL_FLAG | atomic, DAT_VA_TYPE_VA, &end->lmr,
		&end->lmr_context, &end->rmr_context, &registered_size, &registered_address);
	if (status != DAT_SUCCESS)
		fail("cannot register %zu bytes of %s memory: %s", size,
		     memory_names[end->options->memory], tool_status(status).text);
}
