/* The command line, and the part of it that the client sends to the server. */
#ifndef DATPERF_OPTIONS_H
#define DATPERF_OPTIONS_H

#include <stddef.h>
#include <stdint.h>

#define UNSET UINT32_MAX

enum operation {
	OPERATION_SEND,
	OPERATION_WRITE,
	OPERATION_READ,
	OPERATION_REGISTER
};
enum measure {
	MEASURE_LATENCY,
	MEASURE_BANDWIDTH
};
enum wait_mode {
	WAIT_POLL,
	WAIT_BLOCK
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

extern const char *const operation_names[],
	*const measure_names[], *const wait_names[], *const target_names[], *const memory_names[];

/* Every field but the texts has 32 bits, so that one table can parse, send and check them. */
struct options {
	const char *host, *adapter, *bind;
	uint32_t port, loopback, json, cpu, server_cpu, timeout_s;

	enum operation operation;
	enum measure measure;
	enum wait_mode wait;
	enum target_mode target;
	enum memory_kind memory;
	uint32_t size; /* the largest, with all_sizes */
	uint32_t all_sizes, iterations, duration_ms, warmup, window, signal, verify, idle;
};

/* Exits with status 2 on a bad command line. */
void options_parse(struct options *options, int argc, char **argv);

/* `words` has MESSAGE_WORDS elements. Decoding checks them as parsing does. */
void options_encode(const struct options *options, uint64_t *words);
void options_decode(struct options *options, const uint64_t *words);

#endif
