/* Endpoint attributes: defaults, checks and changes. */
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/log.h>

#include "dapl_common/connection/connection.h"

#define DEFAULT_DEPTH 128
/* Without a device, a deep queue pins no memory and touches none until it is used. */
#define DEFAULT_SOFTWARE_RECEIVES 1024
#define DEFAULT_SEGMENTS 4
#define DEFAULT_READS 4

DAT_EP_ATTR ep_default_attributes(const struct ia *ia)
{
	const DAT_IA_ATTR *limits = &ia->info.attr;
	const DAT_COUNT depth = MIN(DEFAULT_DEPTH, limits->max_dto_per_ep);
	const DAT_COUNT segments = MIN(DEFAULT_SEGMENTS, limits->max_iov_segments_per_dto);

	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = limits->max_message_size,
		.max_rdma_size = limits->max_rdma_size,
		.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.max_recv_dtos = ia_traits(ia)->takes_receives
					 ? depth
					 : MIN(DEFAULT_SOFTWARE_RECEIVES, limits->max_dto_per_ep),
		.max_request_dtos = depth,
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = MIN(DEFAULT_READS, limits->max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(DEFAULT_READS, limits->max_rdma_read_per_ep_out),
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = MIN(segments, limits->max_iov_segments_per_rdma_read),
		.max_rdma_write_iov = MIN(segments, limits->max_iov_segments_per_rdma_write),
	};
}

static bool within(const struct ia *ia, const char *name, DAT_COUNT value, DAT_COUNT limit)
{
	if (value >= 0 && value <= limit)
		return true;
	log_error("%s: an endpoint's %s is %d, and must be from 0 to %d", ia->info.name, name,
		  value, limit);
	return false;
}

static DAT_COUNT clamp(DAT_COUNT value, DAT_COUNT limit)
{
	return MAX(0, MIN(value, limit));
}

DAT_RETURN ep_vet_attributes(const struct ia *ia, DAT_EP_ATTR *attr, bool has_srq)
{
	const DAT_IA_ATTR *limits = &ia->info.attr;
	const DAT_COUNT segments = limits->max_iov_segments_per_dto;

	if ((int)attr->service_type == DAT_IB_SERVICE_TYPE_UD) {
		if (!ia_has(ia, DAPL_FEATURE_DATAGRAMS))
			return DAPL_NOT_SUPPORTED;
	} else if (attr->service_type != DAT_SERVICE_TYPE_RC) {
		return BAD_ARGUMENT(6);
	}
	if (!within(ia, "max_request_dtos", attr->max_request_dtos, ia->max_depth) ||
	    !within(ia, "max_request_iov", attr->max_request_iov, segments))
		return BAD_ARGUMENT(6);
	if (!has_srq && (!within(ia, "max_recv_dtos", attr->max_recv_dtos, ia->max_depth) ||
			 !within(ia, "max_recv_iov", attr->max_recv_iov, segments)))
		return BAD_ARGUMENT(6);
	attr->max_rdma_read_in = clamp(attr->max_rdma_read_in, limits->max_rdma_read_per_ep_in);
	attr->max_rdma_read_out = clamp(attr->max_rdma_read_out, limits->max_rdma_read_per_ep_out);
	attr->max_rdma_read_iov =
		clamp(attr->max_rdma_read_iov, limits->max_iov_segments_per_rdma_read);
	attr->max_rdma_write_iov =
		clamp(attr->max_rdma_write_iov, limits->max_iov_segments_per_rdma_write);
	attr->ep_transport_specific_count = 0;
	attr->ep_transport_specific = NULL;
	attr->ep_provider_specific_count = 0;
	attr->ep_provider_specific = NULL;
	return DAT_SUCCESS;
}

#define FIELD(bit, name)                                                                           \
	{                                                                                          \
		DAT_EP_FIELD_EP_ATTR_##bit, offsetof(DAT_EP_ATTR, name),                           \
			sizeof(((DAT_EP_ATTR *)0)->name)                                           \
	}

void ep_merge_attributes(DAT_EP_ATTR *attr, DAT_EP_PARAM_MASK mask, const DAT_EP_ATTR *changes)
{
	static const struct {
		DAT_EP_PARAM_MASK bit;
		size_t offset, size;
	} fields[] = {
		FIELD(SERVICE_TYPE, service_type),
		FIELD(MAX_MESSAGE_SIZE, max_message_size),
		FIELD(MAX_RDMA_SIZE, max_rdma_size),
		FIELD(QOS, qos),
		FIELD(RECV_COMPLETION_FLAGS, recv_completion_flags),
		FIELD(REQUEST_COMPLETION_FLAGS, request_completion_flags),
		FIELD(MAX_RECV_DTOS, max_recv_dtos),
		FIELD(MAX_REQUEST_DTOS, max_request_dtos),
		FIELD(MAX_RECV_IOV, max_recv_iov),
		FIELD(MAX_REQUEST_IOV, max_request_iov),
		FIELD(MAX_RDMA_READ_IN, max_rdma_read_in),
		FIELD(MAX_RDMA_READ_OUT, max_rdma_read_out),
		FIELD(SRQ_SOFT_HW, srq_soft_hw),
		FIELD(MAX_RDMA_READ_IOV, max_rdma_read_iov),
		FIELD(MAX_RDMA_WRITE_IOV, max_rdma_write_iov),
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (mask & fields[i].bit)
			memcpy((char *)attr + fields[i].offset,
			       (const char *)changes + fields[i].offset, fields[i].size);
	}
}
