/* What an adapter says about itself. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/settings.h>

#include "dapl_common/adapter/adapter.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/transfer/ep.h"

#define SOFTWARE_OBJECTS 65536
#define SOFTWARE_DEPTH 65536
#define SOFTWARE_SEGMENTS 16
#define SOFTWARE_READS 128
#define SOFTWARE_MESSAGE (UINT32_C(1) << 31)
#define SOFTWARE_MTU 4096

void ia_default_attributes(struct dapl_ia *pub)
{
	pub->wake_fd = -1;
	pub->mtu = SOFTWARE_MTU;
	pub->attr = (DAT_IA_ATTR){
		.vendor_name = "NuDAPL",
		.max_eps = SOFTWARE_OBJECTS,
		.max_dto_per_ep = SOFTWARE_DEPTH,
		.max_rdma_read_per_ep_in = SOFTWARE_READS,
		.max_rdma_read_per_ep_out = SOFTWARE_READS,
		.max_evds = SOFTWARE_OBJECTS,
		.max_evd_qlen = 1 << 20,
		.max_iov_segments_per_dto = SOFTWARE_SEGMENTS,
		.max_lmrs = 2 * SOFTWARE_OBJECTS,
		.max_lmr_block_size = UINT32_MAX,
		.max_lmr_virtual_address = UINTPTR_MAX,
		.max_pzs = SOFTWARE_OBJECTS,
		.max_message_size = SOFTWARE_MESSAGE,
		.max_rdma_size = SOFTWARE_MESSAGE,
		.max_rmrs = SOFTWARE_OBJECTS,
		.max_rmr_target_address = UINTPTR_MAX,
		.max_srqs = SOFTWARE_OBJECTS,
		.max_ep_per_srq = SOFTWARE_OBJECTS,
		.max_recv_per_srq = SOFTWARE_DEPTH,
		.max_iov_segments_per_rdma_read = SOFTWARE_SEGMENTS,
		.max_iov_segments_per_rdma_write = SOFTWARE_SEGMENTS,
		.max_rdma_read_in = SOFTWARE_OBJECTS * SOFTWARE_READS,
		.max_rdma_read_out = SOFTWARE_OBJECTS * SOFTWARE_READS,
		.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
		.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
	};
}

void dapl_ia_describe(struct dapl_ia *pub, const char *name, const char *format, ...)
{
	struct ia *ia = ia_of(pub);
	va_list args;

	for (DAT_COUNT i = 0; i < ia->named_count; i++) {
		if (strcmp(ia->named[i].name, name) == 0)
			return;
	}
	if (ia->named_count == NAMED_ATTRS_MAX)
		return;

	char *value = ia->named_values[ia->named_count];
	va_start(args, format);
	vsnprintf(value, NAMED_VALUE_MAX, format, args);
	va_end(args);
	ia->named[ia->named_count++] = (DAT_NAMED_ATTR){ name, value };
}

static DAT_BOOLEAN has(const struct ia *ia, uint32_t features)
{
	return ia_has(ia, features) ? DAT_TRUE : DAT_FALSE;
}

/* The provider has had its say, and the first value for a name stands. */
static void name_attributes(struct ia *ia)
{
	static const struct {
		const char *name;
		uint32_t feature;
	} features[] = {
		{ DAT_IB_ATTR_FETCH_AND_ADD, DAPL_FEATURE_ATOMICS },
		{ DAT_IB_ATTR_CMP_AND_SWAP, DAPL_FEATURE_ATOMICS },
		{ DAT_IB_ATTR_IMMED_DATA, DAPL_FEATURE_IMMEDIATE },
		{ DAT_IB_ATTR_UD, DAPL_FEATURE_DATAGRAMS },
		{ NUDAPL_ATTR_EXACT_PRIVATE_DATA, DAPL_FEATURE_EXACT_PRIVATE_DATA },
		{ NUDAPL_ATTR_REMOTE_ERRORS, DAPL_FEATURE_REMOTE_ERRORS },
		{ NUDAPL_ATTR_SEND_WAITS, DAPL_FEATURE_SEND_WAITS },
		{ NUDAPL_ATTR_DELIVERY, DELIVERY_FEATURES },
		{ NUDAPL_ATTR_SRQ_GROWS, DAPL_FEATURE_SRQ_GROWS },
	};
	const struct dapl_ia *info = &ia->info;
	struct transport *last = &ia->runtime.transports[ia->runtime.transport_count - 1];
	struct dapl_ia *pub = &last->pub;

	dapl_ia_describe(pub, "DAT_IB_PROVIDER_NAME", "%s", last->ops.name);
	dapl_ia_describe(pub, "DAT_IB_DEVICE_NAME", "%s", pub->name);
	dapl_ia_describe(pub, "DAT_IB_CONNECTIVITY_MODE", "DIRECT");
	dapl_ia_describe(pub, "DAT_IB_RDMA_READ", "%s",
			 info->attr.max_rdma_read_per_ep_out ? "TRUE" : "FALSE");
	dapl_ia_describe(pub, "DAT_IB_TRANSPORT_MTU", "%u", info->mtu);
	dapl_ia_describe(pub, "DAT_EXTENSION_INTERFACE", "TRUE");
	dapl_ia_describe(pub, DAT_IB_ATTR_COUNTERS, "TRUE");
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		dapl_ia_describe(pub, features[i].name, "%s",
				 has(ia, features[i].feature) ? "TRUE" : "FALSE");
	dapl_ia_describe(pub, NUDAPL_ATTR_DEQUEUE_MANY, "TRUE");
	dapl_ia_describe(pub, NUDAPL_ATTR_LAST_WORD_LAST, "TRUE");
	dapl_ia_describe(pub, NUDAPL_ATTR_WINDOW_BOUNDS, "TRUE");
	dapl_ia_describe(pub, NUDAPL_ATTR_HEARS_OF_FAILURE, "TRUE");
	dapl_ia_describe(pub, NUDAPL_ATTR_MAX_ACCEPT_DATA, "%u", info->max_accept_data);
	dapl_ia_describe(pub, NUDAPL_ATTR_MAX_REJECT_DATA, "%u", info->max_reject_data);
}

#define LOWER(field) (all->field = MIN(all->field, one->field))

/* The adapter claims only what each of its transports does. */
static void restrict_to(struct dapl_ia *all, const struct dapl_ia *one)
{
	const uint32_t lacks = (all->features | one->features) &
			       (DAPL_READS_NEED_REMOTE_WRITE | DAPL_NO_SOLICITED_WAIT);

	all->features = (all->features & (one->features | DAPL_FEATURE_MULTIPATH)) | lacks;
	/* clang-format off */
	LOWER(max_request_data); LOWER(max_accept_data); LOWER(max_reject_data); LOWER(mtu);
	LOWER(attr.max_eps); LOWER(attr.max_dto_per_ep); LOWER(attr.max_evds); LOWER(attr.max_pzs);
	LOWER(attr.max_rdma_read_per_ep_in); LOWER(attr.max_rdma_read_per_ep_out);
	LOWER(attr.max_evd_qlen); LOWER(attr.max_iov_segments_per_dto); LOWER(attr.max_lmrs);
	LOWER(attr.max_lmr_block_size); LOWER(attr.max_message_size); LOWER(attr.max_rdma_size);
	LOWER(attr.max_rmrs); LOWER(attr.max_srqs); LOWER(attr.max_ep_per_srq);
	LOWER(attr.max_recv_per_srq); LOWER(attr.max_rdma_read_in); LOWER(attr.max_rdma_read_out);
	LOWER(attr.max_iov_segments_per_rdma_read); LOWER(attr.max_iov_segments_per_rdma_write);
	/* clang-format on */
}

void ia_finish_attributes(struct ia *ia)
{
	DAT_IA_ATTR *attr = &ia->info.attr;
	const DAT_COUNT cap = (DAT_COUNT)setting_number(SETTING_WR_MAX);

	ia->info = ia->runtime.transports[ia->runtime.transport_count - 1].pub;
	for_each_transport (transport, &ia->runtime)
		restrict_to(&ia->info, &transport->pub);
	name_attributes(ia);
	snprintf(attr->adapter_name, sizeof(attr->adapter_name), "%s", ia->info.name);
	attr->ia_address_ptr = &ia->info.address.any;
	ia->max_depth = attr->max_dto_per_ep;
	if (cap)
		attr->max_dto_per_ep = MIN(attr->max_dto_per_ep, cap);
	if (!ia_has(ia, DAPL_FEATURE_ZONE_WINDOWS | DAPL_FEATURE_EP_WINDOWS))
		attr->max_rmrs = 0;
	if (!ia_has(ia, DAPL_FEATURE_SRQ)) {
		attr->max_srqs = 0;
		attr->max_ep_per_srq = 0;
		attr->max_recv_per_srq = 0;
	}
	attr->zb_supported = has(ia, DAPL_FEATURE_ZERO_BASED);
	/* dtest takes this to mean that there is immediate data. */
	attr->extension_supported =
		ia_has(ia, DAPL_FEATURE_IMMEDIATE) ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE;
	attr->extension_version = DAT_IB_EXTENSION_VERSION;
	attr->num_transport_attr = ia->named_count;
	attr->transport_attr = ia->named;
}

static DAT_RMR_SCOPE window_scope(const struct ia *ia)
{
	if (!ia_has(ia, DAPL_FEATURE_ZONE_WINDOWS))
		return DAT_RMR_SCOPE_EP;
	return ia_has(ia, DAPL_FEATURE_EP_WINDOWS) ? DAT_RMR_SCOPE_ANY : DAT_RMR_SCOPE_PZ;
}

#define ALL_MERGE                                                                                  \
	{                                                                                          \
		DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE                         \
	}

static void describe_provider(struct ia *ia, DAT_PROVIDER_ATTR *out)
{
	const DAT_PROVIDER_INFO *info = &ia->adapter->info;
	DAT_PROVIDER_ATTR attr = {
		.provider_version_major = DAT_VERSION_MAJOR,
		.provider_version_minor = DAT_VERSION_MINOR,
		/* Debian's libdat2 finds its dat.conf line again by these three when it closes. */
		.dapl_version_major = info->dapl_version_major,
		.dapl_version_minor = info->dapl_version_minor,
		.is_thread_safe = info->is_thread_safe,
		.lmr_mem_types_supported = DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL,
		.iov_ownership_on_return = DAT_IOV_CONSUMER,
		.dat_qos_supported = DAT_QOS_BEST_EFFORT,
		.completion_flags_supported =
			DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
			DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |
			DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.max_private_data_size = (DAT_COUNT)ia->info.max_request_data,
		.supports_multipath = has(ia, DAPL_FEATURE_MULTIPATH),
		.ep_creator = DAT_PSP_CREATES_EP_IFASKED,
		.pz_support = DAT_PZ_UNIQUE,
		.optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT,
		.evd_stream_merging_supported = { ALL_MERGE, ALL_MERGE, ALL_MERGE, ALL_MERGE,
						  ALL_MERGE, ALL_MERGE },
		.srq_supported = has(ia, DAPL_FEATURE_SRQ),
		/* Low, soft high and hard high; then both counts of each query. */
		.srq_watermarks_supported = ia_has(ia, DAPL_FEATURE_SRQ) ? 0x111 : 0x110,
		.srq_ep_pz_difference_supported = has(ia, DAPL_FEATURE_SRQ),
		.srq_info_supported = ia_has(ia, DAPL_FEATURE_SRQ) ? 0x11 : 0,
		.ep_recv_info_supported = 0x11,
		.rdma_write_for_rdma_read_req = has(ia, DAPL_READS_NEED_REMOTE_WRITE),
		.rmr_scope_supported = window_scope(ia),
		.num_provider_specific_attr = ia->named_count,
		.provider_specific_attr = ia->named,
	};

	if (ia_has(ia, DAPL_NO_SOLICITED_WAIT))
		attr.completion_flags_supported &= ~DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	snprintf(attr.provider_name, sizeof(attr.provider_name), "%s", ia->info.name);
	memcpy(out, &attr, sizeof(attr));
}

DAT_RETURN ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_handle, DAT_IA_ATTR_MASK ia_mask,
		    DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
		    DAT_PROVIDER_ATTR *provider_attr)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (ia_mask && !ia_attr)
		return leave(ia, BAD_ARGUMENT(4));
	if (provider_mask && !provider_attr)
		return leave(ia, BAD_ARGUMENT(6));
	if (async_handle)
		*async_handle = ia->async_evd ? ia->async_evd : DAT_EVD_OUT_OF_SCOPE;
	if (ia_attr)
		*ia_attr = ia->info.attr;
	if (provider_attr)
		describe_provider(ia, provider_attr);
	return leave(ia, DAT_SUCCESS);
}
