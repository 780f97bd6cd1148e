/* What the adapter under test says about itself: its limits, and the features that it claims. */
#ifndef DATCHECK_ADAPTER_H
#define DATCHECK_ADAPTER_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/common/tool.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>
#include <dat2/dat_registry.h>

enum feature {
	HAS_READ = 1 << 0,
	HAS_SRQ = 1 << 1,
	HAS_SRQ_INFO = 1 << 2,
	HAS_SRQ_GROWTH = 1 << 3,
	HAS_WATERMARKS = 1 << 4,
	HAS_RECV_INFO = 1 << 5,
	HAS_WINDOWS = 1 << 6,
	HAS_PZ_WINDOWS = 1 << 7,
	HAS_EP_WINDOWS = 1 << 8,
	HAS_ZERO_BASE = 1 << 9,
	HAS_LMR_OF_LMR = 1 << 10,
	HAS_SHARED_LMR = 1 << 11,
	HAS_IB_EXTENSION = 1 << 12,
	HAS_FETCH_ADD = 1 << 13,
	HAS_COMPARE_SWAP = 1 << 14,
	HAS_IMMEDIATE = 1 << 15,
	HAS_COUNTERS = 1 << 16,
	HAS_SEND_WAITS = 1 << 17,
	HAS_REMOTE_ERRORS = 1 << 18,
	HAS_PROVIDER_EPS = 1 << 19,
	HAS_MERGING = 1 << 20,
	HAS_SUPPRESS = 1 << 21,
	HAS_UNSIGNALLED = 1 << 22,
	HAS_SOLICITED = 1 << 23,
	HAS_FENCE = 1 << 24,
	HAS_LAST_WORD_LAST = 1 << 25,
	HAS_WINDOW_BOUNDS = 1 << 26,
	HAS_DATAGRAMS = 1 << 27,
	HAS_DEATH_NOTICE = 1 << 28,
	HAS_FAILURE_NOTICE = 1 << 29,
	HAS_CONFIRMED_ACCEPT = 1 << 30,
	/* A send that the target may still refuse cannot complete before it has found a receive. */
	HAS_HELD_SENDS = HAS_SEND_WAITS | HAS_REMOTE_ERRORS,
};

#define MAX_SEGMENTS 4
#define MAX_DEPTH 32

struct adapter {
	char *name;
	uint32_t features;
	char disclaimers[32][64]; /* by bit: the attribute that denies the feature */

	/* What the fixture asks of an endpoint: the adapter's limits, capped. */
	DAT_COUNT depth, reads_in, reads_out;
	DAT_COUNT segments, write_segments, read_segments;
	DAT_SEG_LENGTH max_message, max_rdma;

	DAT_SEG_LENGTH max_datagram;
	uint64_t dead_peer_time; /* microseconds */

	DAT_COUNT max_request_data, max_accept_data, max_reject_data;
	bool exact_private_data;
	bool limits_combine;
	bool reads_need_remote_write;
	bool has_nudapl_attributes;
};

/* In memory that every process of the run shares. */
extern struct adapter *adapter;

/* Opens adapter->name and fills in the rest. Runs as a case does, and fails as one. */
void probe_adapter(void);

bool has(uint32_t features);

/* The attribute that disclaims one of the features; NULL if the adapter has them all. */
const char *disclaimer(uint32_t features);

#endif
