/* The command line, and the part of it that the client sends to the server. */
#ifndef DATPERF_OPTIONS_H
#define DATPERF_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNSET UINT32_MAX
#define ATOMIC_BYTES 8

/* The values of these go to the server, so new ones come last. */
enum operation {
	OPERATION_SEND,
	OPERATION_WRITE,
	OPERATION_READ,
	OPERATION_REGISTER,
	OPERATION_WRITE_IMM,
	OPERATION_FETCH_ADD,
	OPERATION_COMPARE_SWAP
};
enum measure {
	MEASURE_LATENCY,
	MEASURE_BANDWIDTH,
	MEASURE_HANDOVER,
	MEASURE_CHURN
};
enum wait_mode {
	WAIT_POLL,
	WAIT_BLOCK,
	WAIT_DESCRIPTOR,
	WAIT_MEMORY
};
/* What the target of a write or read does meanwhile. */
enum target_mode {
	TARGET_MEMORY,
	TARGET_EVD
};
enum memory_kind {
	MEMORY_MALLOC,
	MEMORY_SHARED
};
/* What else goes on in the process, on a connection and an EVD of its own. */
enum beside {
	BESIDE_NOTHING,
	BESIDE_SLEEPER,
	BESIDE_DESCRIPTOR,
	BESIDE_POLLER,
	BESIDE_STOPPED
};

extern const char *const operation_names[],
	*const measure_names[], *const wait_names[], *const target_names[],
							     *const memory_names[],
								     *const beside_names[];

/* Every field but the texts has 32 bits, so that one table can parse, send and check them. */
struct options {
	const char *host, *adapter, *bind, *others_adapter;
	uint32_t port, loopback, json, cpu, server_cpu, timeout_s, others, show_cpu, progress_ms;

	enum operation operation;
	enum measure measure;
	enum wait_mode wait;
	enum target_mode target;
	enum memory_kind memory;
	uint32_t size; /* the largest, with all_sizes */
	uint32_t all_sizes, iterations, duration_ms, warmup, window, signal, verify, idle;

	uint32_t threads, turns, connections, duplex, sliding, compute_us, own_evds, poll_ms, self,
		srq;
	enum beside beside;
};

static inline bool is_atomic(enum operation operation)
{
	return operation == OPERATION_FETCH_ADD || operation == OPERATION_COMPARE_SWAP;
}

/* Whether the request brings data back to the end that has posted it. */
static inline bool fetches(enum operation operation)
{
	return operation == OPERATION_READ || is_atomic(operation);
}

/* Whether each message completes one of the peer's receives. */
static inline bool takes_receive(enum operation operation)
{
	return operation == OPERATION_SEND || operation == OPERATION_WRITE_IMM;
}

/* Whether the test needs the loops of flow.c, which do more than those of traffic.c. */
bool options_need_flows(const struct options *options);

/* What is wrong with the test that the options describe, or NULL. */
const char *options_conflict(const struct options *options);

/* The option that a server of the protocol's first version would not know, or NULL. */
const char *options_novelty(const struct options *options);

/* Exits with status 2 on a bad command line. */
void options_parse(struct options *options, int argc, char **argv);

void options_send(const struct options *options);
/* Checks them as parsing does. `name` gets the client's adapter, and has MESSAGE_BYTES. */
void options_receive(struct options *options, char *name);

#endif
