/* An end's adapter and memory. */
#include "tools/datperf/end.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/system.h"

#define PAGE ((size_t)4096)
#define ASYNC_EVENTS 8
#define MEMORY_LIMIT UINT32_MAX

static void pin(uint32_t cpu)
{
	cpu_set_t set;

	if (cpu == UNSET)
		return;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		fail("cannot run on CPU %" PRIu32 ": %m", cpu);
}

/* Returns the offset that follows the row. */
static size_t lay_out(struct slots *slots, size_t offset, uint32_t count, uint32_t size)
{
	const uint64_t stride = roundup((uint64_t)size + SLOT_SLACK, DAT_OPTIMAL_ALIGNMENT);
	const uint64_t next = roundup(offset + count * stride, PAGE);

	if (next > MEMORY_LIMIT)
		fail("the buffers would take more than 4 GiB: lower --window or --size");
	*slots = (struct slots){ offset, (size_t)stride, count };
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
	const size_t sinks =
		lay_out(&end->sources, PAGE, options->verify ? options->window : 1, options->size);

	end->memory_size = lay_out(&end->sinks, sinks, options->verify ? end->receive_depth : 1,
				   options->size);
	end->memory = options->memory == MEMORY_SHARED ? map_shared(end)
						       : aligned_alloc(PAGE, end->memory_size);
	if (!end->memory)
		fail("cannot allocate %zu bytes: %m", end->memory_size);
	/* Not zeros, which a compiler may turn into untouched pages that all share one frame. */
	memset(end->memory, 0xa5, end->memory_size);
}

void end_open(struct end *end, const struct options *options, bool server)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;

	*end = (struct end){ .options = options,
			     .server = server,
			     .receive_depth = 2 * options->window };
	const DAT_RETURN status =
		dat_ia_open((char *)options->adapter, ASYNC_EVENTS, &async_evd, &end->ia);
	if (status != DAT_SUCCESS)
		fail("cannot open adapter %s: %s; datinfo lists the adapters", options->adapter,
		     tool_status(status).text);
	CHECK(dat_ia_query, end->ia, &async_evd, DAT_IA_FIELD_ALL, &end->limits, 0, NULL);
	CHECK(dat_pz_create, end->ia, &end->pz);
	/* After the open, so that the adapter's threads are free to run elsewhere. */
	pin(options->cpu);
	allocate(end);
	note_progress();
}

void end_close(struct end *end)
{
	CHECK(dat_pz_free, end->pz);
	CHECK(dat_ia_close, end->ia, DAT_CLOSE_GRACEFUL_FLAG);
	if (end->options->memory == MEMORY_SHARED) {
		munmap(end->memory, end->memory_size);
		close(end->memory_fd);
	} else {
		free(end->memory);
	}
}

void end_register(struct end *end, size_t offset, size_t size)
{
	const bool shared = end->options->memory == MEMORY_SHARED;
	DAT_REGION_DESCRIPTION region = { .for_va = end->memory + offset };
	DAT_VLEN registered_size;
	DAT_VADDR registered_address;

	if (shared)
		region.for_shared_memory =
			(DAT_SHARED_MEMORY){ end->memory + offset, &end->memory_id };
	const DAT_RETURN status = dat_lmr_create(
		end->ia, shared ? DAT_MEM_TYPE_SHARED_VIRTUAL : DAT_MEM_TYPE_VIRTUAL, region, size,
		end->pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &end->lmr, &end->lmr_context,
		&end->rmr_context, &registered_size, &registered_address);
	if (status != DAT_SUCCESS)
		fail("cannot register %zu bytes of %s memory: %s", size,
		     memory_names[end->options->memory], tool_status(status).text);
}
