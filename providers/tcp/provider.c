/* The tcp provider: its adapters and its table of operations. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/reject.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/soft.h>

#include "providers/tcp/mpa.h"
#include "providers/tcp/tcp.h"

#define LOOPBACK_NAME "tcp"
#define PREFIX "tcp-"
#define DESCRIPTORS_AHEAD 4096

static DAT_RETURN choose_address(struct dapl_ia *ia)
{
	const DAT_RETURN status = *ia->params ? address_of_adapter(ia, &ia->address) : DAT_SUCCESS;

	if (!*ia->params || (ia->address.any.sa_family == AF_INET &&
			     ia->address.in.sin_addr.s_addr == htonl(INADDR_LOOPBACK)))
		host_loopback_address(&ia->address);
	return status;
}

/*
 * Each connection holds a descriptor, and Linux stalls a threaded process for about 10 ms whenever
 * it doubles its table of them. So the table grows once, before the adapter's thread starts.
 */
static void grow_descriptor_table(void)
{
	const int any = epoll_create1(EPOLL_CLOEXEC);
	const int high = fcntl(any, F_DUPFD_CLOEXEC, MIN(getdtablesize(), DESCRIPTORS_AHEAD) - 1);

	if (high >= 0)
		close(high);
	if (any >= 0)
		close(any);
}

static DAT_RETURN find_multipath(struct tcp *tcp)
{
	const int64_t setting = setting_number(SETTING_TCP_MULTIPATH);

	tcp->wants_paths = setting == 1;
	tcp->multipath_protocol = setting ? multipath_protocol(tcp->ia->address.any.sa_family) : 0;
	if (tcp->multipath_protocol < 0) {
		log_error("%s: cannot create a socket: %m", tcp->ia->name);
		return DAPL_NO_RESOURCE;
	}
	if (tcp->wants_paths && !tcp->multipath_protocol)
		log_limited(LOG_LEVEL_WARN,
			    "%s: going on with one path despite NUDAPL_TCP_MULTIPATH: this host or "
			    "build lacks Multipath TCP (net.mptcp.enabled)",
			    tcp->ia->name);
	return DAT_SUCCESS;
}

static DAT_RETURN tcp_open(struct dapl_ia *ia)
{
	/* Beside other transports, it has been given its address. */
	const bool has_others = ia->address.any.sa_family != AF_UNSPEC;
	DAT_RETURN status = has_others ? DAT_SUCCESS : choose_address(ia);

	if (status)
		return status;

	struct tcp *tcp = heap_zeroed(sizeof(*tcp));
	if (!tcp)
		return DAPL_NO_MEMORY;
	grow_descriptor_table();
	tcp->ia = ia;
	status = find_multipath(tcp);
	if (!status)
		status = key_open(tcp);
	if (status) {
		free(tcp);
		return status;
	}
	tcp->has_others = has_others;
	tcp->host = host_identity();
	tcp->wants_crc = setting_number(SETTING_TCP_CRC);
	tcp->fits_frames = setting_number(SETTING_TCP_FIT_FRAMES);
	tcp->timeout_ms = (uint32_t)setting_number(SETTING_TCP_TIMEOUT);
	tcp->backlog_max = (size_t)setting_number(SETTING_TCP_BACKLOG) << 20;
	watchdog_open(tcp);
	list_init(&tcp->orphans);
	list_init(&tcp->accepts);
	ia->provider = tcp;
	ia->features = SOFT_FEATURES | DAPL_FEATURE_DELIVERY | DAPL_FEATURE_MORE |
		       DAPL_FEATURE_LANES | (tcp->multipath_protocol ? DAPL_FEATURE_MULTIPATH : 0);
	/* MPA would take more, but a peer on librdmacm could not. */
	/* Linux's iWARP drivers count the read depths against their limit on private data. */
	ia->max_request_data = UINT8_MAX - MPA_ENHANCED_SIZE;
	ia->max_accept_data = ia->max_request_data;
	ia->max_reject_data = ia->max_request_data - REJECT_HEADER_SIZE;
	ia->attr.max_iov_segments_per_dto = SEGMENTS_MAX;
	return DAT_SUCCESS;
}

static void tcp_close(struct dapl_ia *ia)
{
	struct tcp *tcp = ia->provider;

	orphans_close(tcp);
	watchdog_close(tcp);
	key_close(tcp);
	free(tcp);
}

const struct dapl_software_transport dapl_tcp_transport = {
	.version = DAPL_INTERFACE_VERSION,
	.size = sizeof(dapl_tcp_transport),
	.name = "TCP",
	.ia_open = tcp_open,
	.ia_close = tcp_close,
	.ep_open = link_open,
	.ep_close = link_close,
	.listen = tcp_listen,
	.unlisten = listener_close,
	.connect = tcp_connect,
	.accept = tcp_accept,
	.reject = tcp_reject,
	.post = tcp_post,
	.disconnect = link_disconnect,
	.recv_ready = tcp_recv_ready,
	.lane_open = tcp_lane_open,
	.lane_close = tcp_lane_close,
	.ep_moved = link_moved,
	.poll = tcp_poll,
	.woken = tcp_woken,
	.set_polled = tcp_set_polled,
	.arm = tcp_arm,
	.exiting = tcp_exiting,
	.flags = DAPL_TRANSPORT_POLLS_SLOWLY,
	.inspect = tcp_inspect,
};

DAPL_SOFTWARE_PROVIDER(&dapl_tcp_transport)

struct search {
	DAT_ADAPTER_FOUND_FUNC found;
	void *context;
};

static void offer(void *context, const char *interface, const union dapl_address *address)
{
	const struct search *search = context;
	char name[sizeof(PREFIX) + IF_NAMESIZE];

	(void)address;
	snprintf(name, sizeof(name), PREFIX "%s", interface);
	search->found(search->context, name, interface);
}

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	found(context, LOOPBACK_NAME, "");
	if (!wanted)
		return interfaces_each(offer, &(struct search){ found, context }) ? 0 : errno;
	if (strncmp(wanted, PREFIX, strlen(PREFIX)) == 0 &&
	    interface_may_exist(wanted + strlen(PREFIX)))
		found(context, wanted, wanted + strlen(PREFIX));
	return 0;
}
