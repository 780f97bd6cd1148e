/* Looking at each link from time to time: whether its peer's host answers, and by which paths. */
#include <netinet/tcp.h>
#include <sys/param.h>

#include <dapl/kit/address.h>
#include <dapl/kit/log.h>
#include <dapl/kit/socket.h>

#include "providers/tcp/tcp.h"

/* The watchdog looks this many times in each timeout, and idle peers are asked as often. */
#define CHECKS_PER_TIMEOUT 5
#define KEEPALIVE_SECONDS_MAX 32767
/* The kernel never makes a path again that it has given up, so each gets the most tries. */
#define KEEPALIVE_TRIES_MAX 127

/* For links whose consumer is told of their paths. */
#define PATHS_INTERVAL DAPL_MILLISECONDS(500)

/* A frame has room for a read's request or a Terminate, however small the segments. */
#define PAYLOAD_MIN 64U

/* The segment's size follows the path's MTU, so this is repeated. */
static void fit_frames(struct link *link)
{
	const uint32_t overhead = UNTAGGED_HEADER_SIZE + FRAME_CRC_SIZE;
	uint32_t segment;

	if (!link->tcp->fits_frames || getsockopt(link->fd, IPPROTO_TCP, TCP_MAXSEG, &segment,
						  &(socklen_t){ sizeof(segment) }) != 0)
		return;
	dapl_lane_hold(link->ep->lane);
	link->payload_max =
		MIN(MAX(segment, PAYLOAD_MIN + overhead) - overhead, PAYLOAD_MAX) / 4 * 4;
}

/* One loss is no failure. */
bool path_works(const struct path *path)
{
	return path->tries < 2 && path->probes < 2;
}

const struct path *best_path(const struct paths *paths)
{
	const struct path *best = paths->each;

	for (size_t i = 1; i < paths->count; i++) {
		if (paths->each[i].heard_ms < best->heard_ms)
			best = &paths->each[i];
	}
	return best;
}

static void note_paths(struct link *link, const struct paths *paths)
{
	struct dapl_ep *ep = link->ep;
	char text[ADDRESS_TEXT_SIZE];
	size_t working = 0;

	for (size_t i = 0; i < paths->count; i++)
		working += path_works(&paths->each[i]);
	if ((working > 1) == link->has_spare_path)
		return;
	dapl_lane_hold(ep->lane);
	/* The paths of a connection that is ending close one by one. */
	if (!link->live || link->shut || socket_has_hung_up(link->fd))
		return;

	const union dapl_address peer = socket_peer_address(link->fd);
	link->has_spare_path = working > 1;
	if (link->has_spare_path)
		log_info("%s: a connection has %zu working paths; peer %s", ep->ia->name, working,
			 address_text(&peer, text));
	else
		log_limited(LOG_LEVEL_WARN, "%s: a connection has lost its spare path; peer %s",
			    ep->ia->name, address_text(&peer, text));
	if (ep->connect_flags)
		dapl_async_report(ep->ia, ep,
				  link->has_spare_path ? DAT_HA_UP_TO_MULTI_PATH : DAT_HA_DOWN_TO_1,
				  0);
}

static void look_at_paths(struct dapl_timer *timer)
{
	struct tcp *tcp = container_of(timer, struct tcp, paths_timer);
	struct paths paths;

	list_for_each (node, &tcp->telling) {
		struct link *link = container_of(node, struct link, telling_node);

		socket_paths(link->fd, true, &paths);
		note_paths(link, &paths);
	}
	if (!list_empty(&tcp->telling))
		dapl_timer_start(tcp->ia, timer, dapl_now() + PATHS_INTERVAL);
}

/*
 * TCP_USER_TIMEOUT would also end a connection whose peer is alive but does not read, as a stopped
 * process does not. So this asks only whether the peer's host still acknowledges, on any path.
 */
static bool has_vanished(const struct link *link, const struct paths *paths)
{
	const uint32_t timeout_ms = link->tcp->timeout_ms;
	/* Multipath TCP would wait a minute for a new path. */
	bool is_awaited = link->outlet.multipath && !paths->count;

	for (size_t i = 0; i < paths->count; i++) {
		const struct path *path = &paths->each[i];
		const bool awaits = path->has_unacknowledged || path->probes >= 2;
		const bool is_untried = link->needs_pulse && !path->has_unsent;

		if (path->heard_ms < timeout_ms - timeout_ms / CHECKS_PER_TIMEOUT ||
		    (!awaits && !is_untried))
			return false;
		is_awaited |= awaits;
	}
	return is_awaited;
}

static bool give_up(struct link *link, const struct paths *paths)
{
	dapl_lane_hold(link->ep->lane);
	/* The paths may have closed in good order, and no poll have seen it yet. */
	if (!paths->count && socket_has_hung_up(link->fd))
		return false;
	if (paths->count)
		log_limited(LOG_LEVEL_WARN, "%s: a peer's host has not answered for %u ms",
			    link->tcp->ia->name, best_path(paths)->heard_ms);
	dapl_connection_cause(link->ep, paths->count ? "the peer's host has stopped answering"
						     : "the last of its paths has closed");
	link->vanished = true;
	link->failed = true;
	/* What has arrived is read, and then the stream ends. */
	shutdown(link->fd, SHUT_RD);
	return true;
}

/* `is_late` says that the process has been stopped, and so has sent no pulse for a while. */
static void look_at(struct link *link, bool is_late)
{
	struct paths paths;

	fit_frames(link);
	if (link->vanished)
		return;
	socket_paths(link->fd, link->outlet.multipath, &paths);
	if (!(is_late && link->needs_pulse) && has_vanished(link, &paths) && give_up(link, &paths))
		return;
	if (link->outlet.multipath)
		note_paths(link, &paths);
	/* Other links may have made room since. */
	if (load_relaxed(&link->is_full)) {
		dapl_lane_hold(link->ep->lane);
		link_watch(link);
	}
	if (link->tls)
		records_check(link);
	if (link->needs_pulse) {
		dapl_lane_hold(link->ep->lane);
		link_send_nothing(link, 1, SINK_KEY);
	}
}

static uint64_t interval_of(const struct tcp *tcp)
{
	return DAPL_MILLISECONDS(tcp->timeout_ms / CHECKS_PER_TIMEOUT);
}

static void keep_looking(struct tcp *tcp)
{
	if (!tcp->watchdog.started && !list_empty(&tcp->links))
		dapl_timer_start(tcp->ia, &tcp->watchdog, dapl_now() + interval_of(tcp));
}

static void look_at_all(struct dapl_timer *timer)
{
	struct tcp *tcp = container_of(timer, struct tcp, watchdog);
	const bool is_late = dapl_now() - timer->deadline > interval_of(tcp);

	list_for_each (node, &tcp->links)
		look_at(container_of(node, struct link, node), is_late);
	keep_looking(tcp);
}

static bool set_option(const struct link *link, int level, int name, uint32_t value)
{
	return setsockopt(link->fd, level, name, &value, sizeof(value)) == 0;
}

/* Multipath TCP of early kernels refuses the times. An empty write then takes a probe's place. */
static bool start_probes(struct link *link)
{
	const uint32_t seconds =
		MIN(link->tcp->timeout_ms / CHECKS_PER_TIMEOUT / 1000, KEEPALIVE_SECONDS_MAX);
	const bool multipath = link->outlet.multipath;
	const bool started =
		set_option(link, SOL_SOCKET, SO_KEEPALIVE, 1) &&
		set_option(link, IPPROTO_TCP, TCP_KEEPIDLE, seconds) &&
		set_option(link, IPPROTO_TCP, TCP_KEEPINTVL, seconds) &&
		(!multipath || set_option(link, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_TRIES_MAX));

	link->needs_pulse = multipath && !started;
	return started || multipath;
}

bool watchdog_add(struct link *link)
{
	struct tcp *tcp = link->tcp;

	if (!start_probes(link))
		return false;
	fit_frames(link);
	list_append(&tcp->links, &link->node);
	tcp->link_count++;
	keep_looking(tcp);
	if (link->outlet.multipath && link->ep->connect_flags) {
		list_append(&tcp->telling, &link->telling_node);
		if (!tcp->paths_timer.started)
			dapl_timer_start(tcp->ia, &tcp->paths_timer, dapl_now() + PATHS_INTERVAL);
	}
	return true;
}

void watchdog_remove(struct link *link)
{
	link->tcp->link_count -= list_linked(&link->node);
	list_remove(&link->node);
	list_remove(&link->telling_node);
}

void watchdog_open(struct tcp *tcp)
{
	tcp->watchdog.expired = look_at_all;
	tcp->paths_timer.expired = look_at_paths;
	list_init(&tcp->links);
	list_init(&tcp->telling);
}

void watchdog_close(struct tcp *tcp)
{
	dapl_timer_stop(tcp->ia, &tcp->watchdog);
	dapl_timer_stop(tcp->ia, &tcp->paths_timer);
}
