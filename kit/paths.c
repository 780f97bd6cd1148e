#include <dapl/kit/paths.h>

#include <errno.h>
#include <linux/tcp.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/socket.h>

#if HAVE_MPTCP
#include <linux/mptcp.h>
#endif

/* Of tcpi_state. They are in <netinet/tcp.h>, which cannot be included with the kernel's header. */
enum {
	STATE_SYN_SENT = 2,
	STATE_SYN_RECV = 3,
	STATE_CLOSE = 7
};

static bool is_open(const struct tcp_info *info)
{
	return info->tcpi_state != STATE_SYN_SENT && info->tcpi_state != STATE_SYN_RECV &&
	       info->tcpi_state != STATE_CLOSE;
}

static struct path path_of(const struct tcp_info *info)
{
	return (struct path){
		.heard_ms = MIN(info->tcpi_last_ack_recv, info->tcpi_last_data_recv),
		.sent_ms = info->tcpi_last_data_sent,
		.round_trip_us = info->tcpi_rtt,
		.timeout_us = info->tcpi_rto,
		.tries = info->tcpi_retransmits,
		.probes = info->tcpi_probes,
		.resent = info->tcpi_total_retrans,
		.has_unacknowledged = info->tcpi_unacked,
		.acknowledged = info->tcpi_bytes_acked,
		.received = info->tcpi_bytes_received,
	};
}

#if HAVE_MPTCP

/* Before Linux 5.17 it lacks TCP_NODELAY and SIOCOUTQ, and under an emulator its own options. */
int multipath_protocol(int family)
{
	int fd = socket_open_with(family, SOCK_STREAM, IPPROTO_MPTCP);

	if (fd < 0)
		return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -1 : 0;

	const bool works =
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 &&
		socket_is_multipath(fd);
	dapl_fd_close(&fd);
	return works ? IPPROTO_MPTCP : 0;
}

/* A socket that has fallen back refuses what only Multipath TCP has. */
bool socket_is_multipath(int fd)
{
	struct mptcp_info info = { 0 };

	return getsockopt(fd, SOL_MPTCP, MPTCP_INFO, &info, &(socklen_t){ sizeof(info) }) == 0 &&
	       !(info.mptcpi_flags & MPTCP_INFO_FLAG_FALLBACK);
}

/* Room for an element of `size` bytes for each subflow follows the header. */
static bool ask_subflows(int fd, int option, struct mptcp_subflow_data *header, size_t size)
{
	socklen_t room = (socklen_t)(sizeof(*header) + PATHS_MAX * size);

	*header = (struct mptcp_subflow_data){ .size_subflow_data = sizeof(*header),
					       .size_user = (uint32_t)size };
	if (getsockopt(fd, SOL_MPTCP, option, header, &room) != 0)
		return false;
	header->num_subflows = MIN(header->num_subflows, PATHS_MAX);
	return true;
}

static bool read_subflows(int fd, struct paths *paths)
{
	struct {
		struct mptcp_subflow_data header;
		uint8_t infos[PATHS_MAX * sizeof(struct tcp_info)];
	} all;

	if (!ask_subflows(fd, MPTCP_TCPINFO, &all.header, sizeof(struct tcp_info)))
		return false;
	paths->subflows = all.header.num_subflows;
	for (size_t i = 0; i < all.header.num_subflows; i++) {
		struct tcp_info info = { 0 };

		/* An older kernel's elements are shorter. */
		memcpy(&info, all.infos + i * all.header.size_user, all.header.size_user);
		if (!is_open(&info))
			continue;

		struct path *path = &paths->each[paths->count++];
		*path = path_of(&info);
		path->has_unsent = info.tcpi_notsent_bytes;
		path->subflow = i;
	}
	return true;
}

void socket_name_paths(int fd, struct paths *paths)
{
	struct {
		struct mptcp_subflow_data header;
		struct mptcp_subflow_addrs addresses[PATHS_MAX];
	} all;

	if (!ask_subflows(fd, MPTCP_SUBFLOW_ADDRS, &all.header, sizeof(*all.addresses)) ||
	    all.header.num_subflows != paths->subflows)
		return;
	for (size_t i = 0; i < paths->count; i++) {
		struct path *path = &paths->each[i];

		path->local = address_from(&all.addresses[path->subflow].sa_local);
		path->peer = address_from(&all.addresses[path->subflow].sa_remote);
	}
}

#else

int multipath_protocol(int family)
{
	(void)family;
	return 0;
}

bool socket_is_multipath(int fd)
{
	(void)fd;
	return false;
}

static bool read_subflows(int fd, struct paths *paths)
{
	(void)fd, (void)paths;
	return false;
}

void socket_name_paths(int fd, struct paths *paths)
{
	(void)fd, (void)paths;
}

#endif

/* TCP_INFO would tell only of the first subflow. */
void socket_paths(int fd, bool multipath, struct paths *paths)
{
	struct tcp_info info = { 0 };

	paths->count = 0;
	paths->subflows = 0;
	if (!(multipath && read_subflows(fd, paths)) &&
	    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) == 0 &&
	    is_open(&info))
		paths->each[paths->count++] = path_of(&info);
}
