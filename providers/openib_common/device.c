/* Opening a port of a device, and saying what it can do. */
#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include <dapl/kit/limit.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/valgrind.h>

#include "providers/openib_common/openib.h"

/* Connection messages carry a depth in 8 bits, and librdmacm gives the last value a meaning. */
#define READS_MAX 254

DAT_RETURN device_error(const struct device *device, const char *what)
{
	struct rlimit locked;

	if ((errno == ENOMEM || errno == EPERM || errno == EAGAIN) &&
	    getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY)
		log_error("%s: cannot %s, and locked memory is limited to %" PRIu64
			  " KiB (ulimit -l): %m",
			  device->ia->name, what, (uint64_t)locked.rlim_cur / 1024);
	else
		log_error("%s: cannot %s: %m", device->ia->name, what);
	return errno == ENOMEM ? DAPL_NO_MEMORY : DAPL_NO_RESOURCE;
}

bool descriptor_adopt(int fd)
{
	const int flags = fcntl(fd, F_GETFL);

	return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0 && dapl_fd_adopt(fd);
}

static bool kernel_has(const char *name)
{
	char path[IBV_SYSFS_PATH_MAX];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/node_type", name);
	return access(path, F_OK) == 0;
}

static DAT_RETURN open_context(struct device *device, const char *name)
{
	errno = 0;

	struct ibv_device **list = ibv_get_device_list(NULL);
	DAT_RETURN status = NOT_THERE;
	size_t i = 0;

	while (list && list[i] && strcmp(ibv_get_device_name(list[i]), name) != 0)
		i++;
	if (list && list[i]) {
		device->context = ibv_open_device(list[i]);
		status = device->context ? DAT_SUCCESS : device_error(device, "open the device");
	} else if (is_shortage()) {
		status = device_error(device, "list the RDMA devices");
	} else if (kernel_has(name)) {
		char limit[128];

		/* It does not say which. */
		limit_describe(ENOMEM, limit, sizeof(limit));
		log_error(
			"%s: libibverbs cannot use %s: it lacks a driver for it, /dev/infiniband, "
			"descriptors or memory%s",
			device->ia->name, name, limit);
		status = DAPL_NO_RESOURCE;
	} else {
		log_error("%s: there is no RDMA device %s", device->ia->name, name);
	}
	if (list)
		ibv_free_device_list(list);
	return status;
}

static DAT_RETURN query(struct device *device, const char *name)
{
	errno = ibv_query_device(device->context, &device->attr);
	if (errno)
		return device_error(device, "query the device");
	if (ibv_query_port(device->context, device->port, &device->port_attr) != 0) {
		log_error("%s: %s has no port %u", device->ia->name, name, device->port);
		return NOT_THERE;
	}
	if (device->port_attr.state != IBV_PORT_ACTIVE) {
		log_error("%s: port %u of %s is down (%s)", device->ia->name, device->port, name,
			  ibv_port_state_str(device->port_attr.state));
		return NOT_THERE;
	}
	device->iwarp = device->context->device->transport_type == IBV_TRANSPORT_IWARP;
	device->roce = !device->iwarp && device->port_attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	device->quirks = driver_of(device->attr.vendor_id)->quirks;
	device->under_valgrind = under_valgrind();
	return DAT_SUCCESS;
}

static void read_settings(struct device *device)
{
	const int64_t mtu = setting_number(SETTING_IB_MTU);

	device->mtu = MAX(device->port_attr.active_mtu, IBV_MTU_256);
	while (device->mtu > IBV_MTU_256 && 128 << device->mtu > mtu)
		device->mtu--;
	device->max_inline = (uint32_t)setting_number(SETTING_MAX_INLINE);
	device->ack_timer = (int)setting_number(SETTING_ACK_TIMER);
	device->ack_retries = (uint8_t)setting_number(SETTING_ACK_RETRY);
	if (has_quirk(device, SEVEN_RETRIES_NEVER_END))
		device->ack_retries = MIN(device->ack_retries, 6);
	device->rnr_timer = (uint8_t)setting_number(SETTING_RNR_TIMER);
	device->rnr_retries = (uint8_t)setting_number(SETTING_RNR_RETRY);
	device->resolve_time = DAPL_MILLISECONDS(
		MIN(setting_number(SETTING_CM_ARP_TIMEOUT) * setting_number(SETTING_CM_ARP_RETRIES),
		    INT32_MAX));
}

/* A kernel driver may claim windows that its user-space half cannot make. */
static bool makes_windows(const struct device *device, unsigned int flags, enum ibv_mw_type type)
{
	if (device->attr.max_mw <= 0 || !(device->attr.device_cap_flags & flags) ||
	    has_quirk(device, UNRELIABLE_FENCE))
		return false;

	struct ibv_pd *pd = ibv_alloc_pd(device->context);
	struct ibv_mw *window = pd ? ibv_alloc_mw(pd, type) : NULL;
	const bool supported = window || errno != EOPNOTSUPP;

	if (window)
		ibv_dealloc_mw(window);
	if (pd)
		ibv_dealloc_pd(pd);
	return supported;
}

static uint32_t features_of(const struct device *device)
{
	const struct ibv_device_attr *attr = &device->attr;
	const unsigned int flags = attr->device_cap_flags;
	uint32_t features = DAPL_FEATURE_LANES;

	if (!device->iwarp)
		features |= DAPL_FEATURE_IMMEDIATE | DAPL_FEATURE_REMOTE_ERRORS;
	if (!device->iwarp && device->rnr_retries == 7)
		features |= DAPL_FEATURE_SEND_WAITS;
	if (attr->atomic_cap != IBV_ATOMIC_NONE)
		features |= DAPL_FEATURE_ATOMICS;
	if (attr->max_srq > 0)
		features |= DAPL_FEATURE_SRQ;
	if (attr->max_srq > 0 && (flags & IBV_DEVICE_SRQ_RESIZE) &&
	    !has_quirk(device, RESIZE_IS_UNSAFE))
		features |= DAPL_FEATURE_SRQ_GROWS;
	if (makes_windows(device, IBV_DEVICE_MEM_WINDOW, IBV_MW_TYPE_1))
		features |= DAPL_FEATURE_ZONE_WINDOWS;
	if (makes_windows(device, IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
			  IBV_MW_TYPE_2))
		features |= DAPL_FEATURE_EP_WINDOWS;
	if (device->iwarp)
		features |= DAPL_READS_NEED_REMOTE_WRITE;
	if (has_quirk(device, NO_SOLICITED_EVENTS))
		features |= DAPL_NO_SOLICITED_WAIT;
	return features;
}

/* A device that states no total has none besides that of each QP. */
static DAT_COUNT total_of_reads(const struct ibv_device_attr *attr, DAT_COUNT each)
{
	return attr->max_res_rd_atom > 0 ? attr->max_res_rd_atom
					 : (DAT_COUNT)MIN((int64_t)attr->max_qp * each, INT32_MAX);
}

static void describe_limits(const struct device *device, DAT_IA_ATTR *limits)
{
	const struct ibv_device_attr *attr = &device->attr;
	const int deepest = MIN(attr->max_qp_wr, attr->max_cqe / 2);
	const uint32_t largest =
		device->port_attr.max_msg_sz ? device->port_attr.max_msg_sz : INT32_MAX;
	char *minor;

	snprintf(limits->vendor_name, sizeof(limits->vendor_name), "0x%06x", attr->vendor_id);
	limits->hardware_version_major = attr->hw_ver;
	limits->firmware_version_major = (DAT_UINT32)strtoul(attr->fw_ver, &minor, 10);
	limits->firmware_version_minor = *minor ? (DAT_UINT32)strtoul(minor + 1, NULL, 10) : 0;
	limits->max_eps = attr->max_qp;
	device->ia->max_rebinds = INVALIDATIONS_MAX;
	limits->max_dto_per_ep = deepest - MARKERS_MAX - INVALIDATIONS_MAX;
	limits->max_rdma_read_per_ep_in = MIN(attr->max_qp_rd_atom, READS_MAX);
	limits->max_rdma_read_per_ep_out = MIN(attr->max_qp_init_rd_atom, READS_MAX);
	limits->max_evds = attr->max_cq;
	limits->max_evd_qlen = MAX(limits->max_evd_qlen, attr->max_cqe);
	limits->max_iov_segments_per_dto = attr->max_sge;
	limits->max_lmrs = attr->max_mr;
	limits->max_lmr_block_size = (DAT_SEG_LENGTH)MIN(attr->max_mr_size, UINT32_MAX);
	limits->max_pzs = attr->max_pd;
	limits->max_message_size = largest;
	limits->max_rdma_size = largest;
	limits->max_rmrs = attr->max_mw;
	limits->max_srqs = attr->max_srq;
	limits->max_ep_per_srq = attr->max_qp;
	limits->max_recv_per_srq = MIN(attr->max_srq_wr, attr->max_cqe);
	limits->max_iov_segments_per_rdma_read =
		device->iwarp ? 1 : MAX(1, MIN(attr->max_sge_rd, attr->max_sge));
	limits->max_iov_segments_per_rdma_write = attr->max_sge;
	limits->max_rdma_read_in = total_of_reads(attr, limits->max_rdma_read_per_ep_in);
	limits->max_rdma_read_out = total_of_reads(attr, limits->max_rdma_read_per_ep_out);
}

static void describe(const struct device *device, const char *name)
{
	struct dapl_ia *ia = device->ia;
	const uint64_t guid = be64toh(device->attr.node_guid);

	ia->features = features_of(device);
	ia->mtu = 128U << device->mtu;
	ia->wake_fd = device->channel->fd;
	describe_limits(device, &ia->attr);
	dapl_ia_describe(ia, NUDAPL_ATTR_LAST_WORD_LAST, "FALSE");
	dapl_ia_describe(ia, NUDAPL_ATTR_LIMITS_COMBINE, "FALSE");
	if (has_quirk(device, UNBOUNDED_WINDOWS))
		dapl_ia_describe(ia, NUDAPL_ATTR_WINDOW_BOUNDS, "FALSE");
	if (device->iwarp)
		dapl_ia_describe(ia, NUDAPL_ATTR_CONFIRMS_ACCEPT, "FALSE");
	if (has_quirk(device, CLOSES_ON_FAILURE))
		dapl_ia_describe(ia, NUDAPL_ATTR_HEARS_OF_FAILURE, "FALSE");
	dapl_ia_describe(ia, "DAT_IB_DEVICE_NAME", "%s", name);
	dapl_ia_describe(ia, NUDAPL_ATTR_DRIVER, "%s", driver_of(device->attr.vendor_id)->name);
	dapl_ia_describe(ia, NUDAPL_ATTR_FIRMWARE, "%s", device->attr.fw_ver);
	dapl_ia_describe(ia, NUDAPL_ATTR_LINK, "%s",
			 device->iwarp	? "iWARP"
			 : device->roce ? "RoCE"
					: "InfiniBand");
	dapl_ia_describe(ia, "DAT_IB_PORT_NUMBER", "%u", device->port);
	dapl_ia_describe(ia, "DAT_IB_PORT_STATUS", "%s",
			 ibv_port_state_str(device->port_attr.state));
	dapl_ia_describe(ia, "DAT_IB_NODE_GUID", "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
			 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
}

void device_describe_gid(const struct device *device, const union ibv_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	dapl_ia_describe(device->ia, "DAT_IB_GID", "%s",
			 inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

/* Without this, a forked child's copy-on-write could leave the device with the wrong pages. */
static void check_fork_safety(const struct device *device)
{
#if HAVE_IBV_IS_FORK_INITIALIZED
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
		log_info("%s: on this kernel a program that forks needs RDMAV_FORK_SAFE=1",
			 device->ia->name);
#else
	(void)device;
#endif
}

static DAT_RETURN open_channels(struct device *device)
{
	device->channel = ibv_create_comp_channel(device->context);
	device->async = (struct dapl_watch){ .ready = device_events_ready,
					     .fd = device->context->async_fd };
	if (!device->channel || !descriptor_adopt(device->channel->fd) ||
	    !descriptor_adopt(device->async.fd) || !dapl_fd_adopt(device->context->cmd_fd))
		return device_error(device, "create a completion channel");
	return dapl_watch_start(device->ia, &device->async, EPOLLIN);
}

DAT_RETURN device_open(struct device *device, struct dapl_ia *ia, const char *name, uint8_t port,
		       void (*hang_up)(struct dapl_ep *ep))
{
	*device = (struct device){ .ia = ia, .hang_up = hang_up, .port = port };
	list_init(&device->cqs);

	DAT_RETURN status = open_context(device, name);
	if (!status)
		status = query(device, name);
	if (!status)
		status = open_channels(device);
	if (status) {
		device_close(device);
		return status;
	}
	read_settings(device);
	describe(device, name);
	check_fork_safety(device);
	if (setting_text(SETTING_TCP_KEY_FILE))
		log_limited(LOG_LEVEL_WARN,
			    "%s: the key of NUDAPL_TCP_KEY_FILE does not cover an RDMA device: its "
			    "connections are neither authenticated nor encrypted",
			    ia->name);
	return DAT_SUCCESS;
}

void device_close(struct device *device)
{
	if (!device->context)
		return;
	dapl_watch_stop(device->ia, &device->async);
	if (device->channel) {
		dapl_fd_disown(device->channel->fd);
		ibv_destroy_comp_channel(device->channel);
	}
	dapl_fd_disown(device->context->async_fd);
	dapl_fd_disown(device->context->cmd_fd);
	ibv_close_device(device->context);
	device->context = NULL;
}
