/*
 * The example provider with another table, or with a fault. $VARIANT says which. The faults lie in
 * wrappers around what the example calls, and each breaks one rule of docs/providers.md.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <dapl/kit/local.h>
#include <dapl/kit/place.h>
#include <dapl/kit/soft.h>
#include <dapl/software.h>

#include "test/kit/variant.h"

static DAT_RETURN watch_start(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events)
{
	if (is("disowns-descriptors"))
		dapl_fd_disown(watch->fd);
	if (is("survives-exec"))
		fcntl(watch->fd, F_SETFD, 0);
	return dapl_watch_start(ia, watch, events);
}

static bool work_valid(const struct dapl_ep *ep, struct dapl_work *work)
{
	return is("trusts-requests") || dapl_work_valid(ep, work);
}

static DAT_DTO_COMPLETION_STATUS status_of(const struct dapl_ep *ep, struct dapl_work *receive,
					   uint64_t length)
{
	return is("trusts-receives") && length <= receive->length
		       ? DAT_DTO_SUCCESS
		       : receive_status(ep, receive, length);
}

/* It asks once for a run of pieces of one range, and takes its time over them. */
static void *remote_access(const struct dapl_ep *ep, uint32_t key, uint64_t address,
			   uint64_t length, uint32_t rights)
{
	static void *memory;
	static uint64_t last_address;

	if (!is("asks-once"))
		return dapl_remote_access(ep, key, address, length, rights);
	if (address != last_address)
		memory = dapl_remote_access(ep, key, address, length, rights);
	last_address = address;
	usleep(1000);
	return memory;
}

static void place_somehow(uint8_t *to, const uint8_t *from, size_t length, bool last)
{
	if (is("last-word-first") && last && length > LAST_WORD) {
		memcpy(to + length - LAST_WORD, from + length - LAST_WORD, LAST_WORD);
		usleep(1000);
	}
	place(to, from, length, last);
}

static const char *family_of(const struct dapl_ia *ia, const char *usual)
{
	return ia->provider ? ia->provider : usual;
}

#define dapl_watch_start watch_start
#define dapl_work_valid work_valid
#define receive_status status_of
#define dapl_remote_access remote_access
#define place place_somehow
#define dapl_lane_hold(lane) (is("holds-no-lane") ? (void)0 : dapl_lane_hold(lane))
#define local_listen(ia, sp, family, ...) local_listen(ia, sp, family_of(ia, family), __VA_ARGS__)
#define local_dial(ep, to, family, ...) local_dial(ep, to, family_of((ep)->ia, family), __VA_ARGS__)
#undef DAPL_SOFTWARE_PROVIDER
#define DAPL_SOFTWARE_PROVIDER(...)
#include "examples/provider/example.c" // NOLINT(bugprone-suspicious-include)

static struct {
	struct dapl_software_transport known;
	void (*future[64])(void);
} table;
static struct dapl_software_transport second;
static const struct dapl_software_transport *tables[DAPL_TRANSPORTS_MAX + 2] = { &table.known };

static void *linger(void *unused)
{
	pause();
	return unused;
}

static DAT_RETURN variant_ia_open(struct dapl_ia *ia)
{
	const DAT_RETURN status = example_ia_open(ia);
	pthread_t thread;

	if (is("claims-wake-fd"))
		ia->wake_fd = STDIN_FILENO;
	if (is("claims-datagrams"))
		ia->features |= DAPL_FEATURE_DATAGRAMS;
	if (is("claims-atomics"))
		ia->features |= DAPL_FEATURE_ATOMICS;
	if (is("claims-private-data"))
		ia->max_reject_data = DAPL_PRIVATE_DATA_MAX + 1;
	if (is("no-srqs"))
		ia->features &= ~(DAPL_FEATURE_SRQ | DAPL_FEATURE_SRQ_GROWS);
	if (is("no-lanes"))
		ia->features &= ~DAPL_FEATURE_LANES;
	if (is("starts-a-thread"))
		pthread_create(&thread, NULL, linger, NULL);
	return status;
}

static DAT_RETURN variant_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	int spare = dup(STDERR_FILENO);

	if (is("fails-in-silence") && spare < 0)
		return DAPL_NO_RESOURCE;
	dapl_fd_close(&spare);
	return example_listen(ia, sp);
}

static DAT_RETURN variant_post(struct dapl_ep *ep, struct dapl_work *work)
{
	struct link *link = ep->provider;

	if (is("can-be-cancelled"))
		pthread_testcancel();
	example_post(ep, work);
	if (is("blocks"))
		poll(&(struct pollfd){ link->caller.watch.fd, POLLIN, 0 }, 1, -1);
	if (is("completes-early") && work->op == DAPL_OP_SEND) {
		link->busy = false;
		dapl_requests_done(ep, 1);
	}
	return DAT_SUCCESS;
}

static void variant_ep_close(struct dapl_ep *ep)
{
	ep->broken |= is("says-no-goodbye");
	example_ep_close(ep);
}

static DAT_RETURN open_lane_with_wake_fd(struct dapl_lane *lane)
{
	lane->wake_fd = STDIN_FILENO;
	return DAT_SUCCESS;
}

/* Connections take the two transports by turns. */
static bool every_other_time(struct dapl_ia *ia, const union dapl_address *to)
{
	static _Atomic unsigned int turn;

	(void)ia, (void)to;
	return turn++ % 2;
}

static DAT_RETURN second_ia_open(struct dapl_ia *ia)
{
	static char family[] = "dapl-second";

	ia->provider = family;
	return example_ia_open(ia);
}

static void accept_and_log(struct dapl_ep *ep, void *request, struct dapl_private_data data)
{
	dapl_log(DAPL_LOG_INFO, "accepting on %s", family_of(ep->ia, FAMILY));
	example_accept(ep, request, data);
}

static void add_transports(size_t count)
{
	table.known.reaches = every_other_time;
	table.known.accept = accept_and_log;
	second = table.known;
	second.ia_open = second_ia_open;
	for (size_t i = 1; i <= count; i++)
		tables[i] = &second;
}

__attribute__((constructor)) static void make_tables(void)
{
	table.known = transport;
	table.known.ia_open = variant_ia_open;
	table.known.listen = variant_listen;
	table.known.post = variant_post;
	table.known.ep_close = variant_ep_close;
	table.known.lane_open = is("claims-lane-wake-fd") ? open_lane_with_wake_fd : NULL;
	VARY_TABLE(table, recv_ready, reaches);
	if (is("two-transports"))
		add_transports(1);
	if (is("too-many-transports"))
		add_transports(DAPL_TRANSPORTS_MAX);
}

DAPL_ENTRY_POINTS(dapl_software_add(tables, info, params), dapl_software_remove(tables, info))
