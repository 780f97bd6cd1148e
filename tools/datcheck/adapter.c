/* Reads the adapter's attributes, once for the run. They alone decide which cases are skipped. */
#include "tools/datcheck/adapter.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/datcheck/check.h"

struct adapter *adapter;

static DAT_IA_ATTR ia;
static DAT_PROVIDER_ATTR provider;

static void claim(uint64_t feature, bool claimed, const char *attribute)
{
	if (claimed)
		adapter->features |= feature;
	else
		snprintf(adapter->disclaimers[__builtin_ctzll(feature)],
			 sizeof(adapter->disclaimers[0]), "%s", attribute);
}

static void claim_named(uint64_t feature, const char *name, bool if_absent)
{
	const bool absent = !tool_attr(&ia, &provider, name);

	claim(feature, absent ? if_absent : tool_attr_true(&ia, &provider, name), name);
}

static void claim_flag(uint64_t feature, DAT_COMPLETION_FLAGS flag)
{
	claim(feature, provider.completion_flags_supported & flag, "completion_flags_supported");
}

static bool merges_all_streams(void)
{
	const size_t streams = COUNT(provider.evd_stream_merging_supported);

	for (size_t i = 0; i < streams * streams; i++)
		if (!provider.evd_stream_merging_supported[i / streams][i % streams])
			return false;
	return true;
}

static void read_memory_features(void)
{
	const DAT_RMR_SCOPE scope = provider.rmr_scope_supported;
	const DAT_MEM_TYPE types = provider.lmr_mem_types_supported;
	const bool windows = ia.max_rmrs > 0;
	const char *why = windows ? "rmr_scope_supported" : "max_rmrs";

	claim(HAS_WINDOWS, windows, why);
	claim(HAS_PZ_WINDOWS, windows && scope != DAT_RMR_SCOPE_EP, why);
	claim(HAS_EP_WINDOWS, windows && scope != DAT_RMR_SCOPE_PZ, why);
	claim(HAS_ZERO_BASE, ia.zb_supported, "zb_supported");
	claim(HAS_LMR_OF_LMR, types & DAT_MEM_TYPE_LMR, "lmr_mem_types_supported");
	claim(HAS_SHARED_LMR, types & DAT_MEM_TYPE_SHARED_VIRTUAL, "lmr_mem_types_supported");
}

static void read_features(void)
{
	claim(HAS_READ, ia.max_rdma_read_per_ep_out > 0, "max_rdma_read_per_ep_out");
	claim(HAS_SRQ, provider.srq_supported, "srq_supported");
	claim(HAS_SRQ_INFO, provider.srq_info_supported, "srq_info_supported");
	claim(HAS_WATERMARKS, provider.srq_watermarks_supported, "srq_watermarks_supported");
	claim(HAS_RECV_INFO, provider.ep_recv_info_supported, "ep_recv_info_supported");
	claim(HAS_IB_EXTENSION, ia.extension_supported == DAT_EXTENSION_IB, "extension_supported");
	claim(HAS_PROVIDER_EPS, provider.ep_creator != DAT_PSP_CREATES_EP_NEVER, "ep_creator");
	claim(HAS_MERGING, merges_all_streams(), "evd_stream_merging_supported");
	claim_flag(HAS_SUPPRESS, DAT_COMPLETION_SUPPRESS_FLAG);
	claim_flag(HAS_UNSIGNALLED, DAT_COMPLETION_UNSIGNALLED_FLAG);
	claim_flag(HAS_SOLICITED, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	claim_flag(HAS_FENCE, DAT_COMPLETION_BARRIER_FENCE_FLAG);
	claim_named(HAS_FETCH_ADD, DAT_IB_ATTR_FETCH_AND_ADD, false);
	claim_named(HAS_COMPARE_SWAP, DAT_IB_ATTR_CMP_AND_SWAP, false);
	claim_named(HAS_IMMEDIATE, DAT_IB_ATTR_IMMED_DATA, false);
	claim_named(HAS_COUNTERS, DAT_IB_ATTR_COUNTERS, false);
	claim_named(HAS_DATAGRAMS, DAT_IB_ATTR_UD, false);
	claim_named(HAS_DELIVERY, NUDAPL_ATTR_DELIVERY, false);
	claim_named(HAS_DEQUEUE_MANY, NUDAPL_ATTR_DEQUEUE_MANY, false);
	/* A provider that does not know these is held to what InfiniBand does. */
	claim_named(HAS_SRQ_GROWTH, NUDAPL_ATTR_SRQ_GROWS, true);
	claim_named(HAS_SEND_WAITS, NUDAPL_ATTR_SEND_WAITS, true);
	claim_named(HAS_REMOTE_ERRORS, NUDAPL_ATTR_REMOTE_ERRORS, true);
	claim_named(HAS_WINDOW_BOUNDS, NUDAPL_ATTR_WINDOW_BOUNDS, true);
	claim_named(HAS_FAILURE_NOTICE, NUDAPL_ATTR_HEARS_OF_FAILURE, true);
	claim_named(HAS_CONFIRMED_ACCEPT, NUDAPL_ATTR_CONFIRMS_ACCEPT, true);
	claim_named(HAS_LAST_WORD_LAST, NUDAPL_ATTR_LAST_WORD_LAST, false);
}

static long named_number(const char *name, long if_absent)
{
	return tool_attr_number(&ia, &provider, name, if_absent);
}

static DAT_COUNT private_data_limit(const char *name)
{
	return (DAT_COUNT)named_number(name, provider.max_private_data_size);
}

static void read_limits(void)
{
	adapter->depth = MIN(ia.max_dto_per_ep, MAX_DEPTH);
	adapter->reads_in = MIN(ia.max_rdma_read_per_ep_in, 4);
	adapter->reads_out = MIN(ia.max_rdma_read_per_ep_out, 4);
	adapter->segments = MIN(ia.max_iov_segments_per_dto, MAX_SEGMENTS);
	adapter->write_segments = MIN(ia.max_iov_segments_per_rdma_write, adapter->segments);
	adapter->read_segments = MIN(ia.max_iov_segments_per_rdma_read, adapter->segments);
	adapter->reads_need_remote_write = provider.rdma_write_for_rdma_read_req;
	adapter->max_message = ia.max_message_size;
	adapter->max_rdma = ia.max_rdma_size;
	adapter->max_datagram = (DAT_SEG_LENGTH)named_number("DAT_IB_TRANSPORT_MTU", 256);
	adapter->dead_peer_time = (uint64_t)named_number(NUDAPL_ATTR_DEAD_PEER_MS, 1000) * 1000;
	claim(HAS_DEATH_NOTICE, adapter->dead_peer_time > 0, NUDAPL_ATTR_DEAD_PEER_MS);
	adapter->max_request_data = provider.max_private_data_size;
	adapter->max_accept_data = private_data_limit(NUDAPL_ATTR_MAX_ACCEPT_DATA);
	adapter->max_reject_data = private_data_limit(NUDAPL_ATTR_MAX_REJECT_DATA);
	adapter->has_nudapl_attributes = tool_attr(&ia, &provider, NUDAPL_ATTR_MAX_ACCEPT_DATA);
	adapter->limits_combine = !tool_attr(&ia, &provider, NUDAPL_ATTR_LIMITS_COMBINE) ||
				  tool_attr_true(&ia, &provider, NUDAPL_ATTR_LIMITS_COMBINE);
	adapter->exact_private_data =
		tool_attr_true(&ia, &provider, NUDAPL_ATTR_EXACT_PRIVATE_DATA);
}

void probe_adapter(void)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE handle;

	OK(dat_ia_open(adapter->name, 8, &async_evd, &handle));
	OK(dat_ia_query(handle, &async_evd, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL,
			&provider));
	read_features();
	read_memory_features();
	read_limits();
	OK(dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG));
}

bool has(uint64_t features)
{
	return (adapter->features & features) == features;
}

const char *disclaimer(uint64_t features)
{
	const uint64_t missing = features & ~adapter->features;

	return missing ? adapter->disclaimers[__builtin_ctzll(missing)] : NULL;
}
