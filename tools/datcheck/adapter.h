/* What the adapter under test says about itself: its limits, and the features that it claims. */
#ifndef DATCHECK_ADAPTER_H
#define DATCHECK_ADAPTER_H

#include <stdbool.h>
#include <stdint.h>

#include "tools/common/tool.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>
#include <dat2/dat_registry.h>

/* Features, which are more than an enum has bits for. */
#define FEATURE(bit) (UINT64_C(1) << (bit))
#define HAS_READ FEATURE(0)
#define HAS_SRQ FEATURE(1)
#define HAS_SRQ_INFO FEATURE(2)
#define HAS_SRQ_GROWTH FEATURE(3)
#define HAS_WATERMARKS FEATURE(4)
#define HAS_RECV_INFO FEATURE(5)
#define HAS_WINDOWS FEATURE(6)
#define HAS_PZ_WINDOWS FEATURE(7)
#define HAS_EP_WINDOWS FEATURE(8)
#define HAS_ZERO_BASE FEATURE(9)
#define HAS_LMR_OF_LMR FEATURE(10)
#define HAS_SHARED_LMR FEATURE(11)
#define HAS_IB_EXTENSION FEATURE(12)
#define HAS_FETCH_ADD FEATURE(13)
#define HAS_COMPARE_SWAP FEATURE(14)
#define HAS_IMMEDIATE FEATURE(15)
#define HAS_COUNTERS FEATURE(16)
#define HAS_SEND_WAITS FEATURE(17)
#define HAS_REMOTE_ERRORS FEATURE(18)
#define HAS_PROVIDER_EPS FEATURE(19)
#define HAS_MERGING FEATURE(20)
#define HAS_SUPPRESS FEATURE(21)
#define HAS_UNSIGNALLED FEATURE(22)
#define HAS_SOLICITED FEATURE(23)
#define HAS_FENCE FEATURE(24)
#define HAS_LAST_WORD_LAST FEATURE(25)
#define HAS_WINDOW_BOUNDS FEATURE(26)
#define HAS_DATAGRAMS FEATURE(27)
#define HAS_DEATH_NOTICE FEATURE(28)
#define HAS_FAILURE_NOTICE FEATURE(29)
#define HAS_CONFIRMED_ACCEPT FEATURE(30)
#define HAS_DELIVERY FEATURE(31)
#define HAS_DEQUEUE_MANY FEATURE(32)
/* A send that the target may still refuse cannot complete before it has found a receive. */
#define HAS_HELD_SENDS (HAS_SEND_WAITS | HAS_REMOTE_ERRORS)

#define MAX_SEGMENTS 4
#define MAX_DEPTH 32

struct adapter {
	char *name;
	uint64_t features;
	char disclaimers[64][64]; /* by bit: the attribute that denies the feature */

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

bool has(uint64_t features);

/* The attribute that disclaims one of the features; NULL if the adapter has them all. */
const char *disclaimer(uint64_t features);

#endif
