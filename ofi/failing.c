/*
 * Peers to which connects fail. rxm tries again at once and without end, and tells its caller only
 * to do the same. So the cause is logged here, and in the end fi_connect fails, and with it the
 * send.
 */
#include <inttypes.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/settings.h>

#include "ofi/ofi.h"

#define RETRY_PAUSE (10 * MILLISECOND)
#define LOG_INTERVAL (10 * SECOND)
/* A connect this long after the last failure starts afresh. */
#define MEMORY (5 * SECOND)

struct failing {
	struct list node;
	union address peer;
	DAT_EVENT_NUMBER cause;
	uint64_t since, last, logged_at;
	bool given_up;
};

static struct failing *find(const struct ep *ep)
{
	list_for_each (node, &ep->domain->fabric->failings) {
		struct failing *failing = container_of(node, struct failing, node);

		if (address_same_host(&failing->peer, &ep->peer) &&
		    address_port(&failing->peer) == address_port(&ep->peer))
			return failing;
	}
	return NULL;
}

static const char *explain(const struct adapter *adapter, DAT_EVENT_NUMBER cause)
{
	if (address_is_loopback(&adapter->address))
		return "that process has ended, or is on another host, which this adapter does not "
		       "reach";
	if (cause == DAT_CONNECTION_EVENT_NON_PEER_REJECTED)
		return "nobody listens there, so that process has ended, or a firewall refuses";
	return "that host cannot be reached";
}

void failing_note(struct ep *ep, DAT_EVENT_NUMBER cause)
{
	struct fabric *fabric = ep->domain->fabric;
	struct failing *failing = find(ep);
	const uint64_t time = now();
	const bool is_new = !failing;

	if (is_new) {
		failing = heap_zeroed(sizeof(*failing));
		if (!failing)
			return;
		failing->peer = ep->peer;
		failing->since = ep->called_at;
		list_append(&fabric->failings, &failing->node);
	}
	failing->cause = cause;
	failing->last = time;
	if (!is_new && time - failing->logged_at < LOG_INTERVAL)
		return;
	failing->logged_at = time;
	log_warn("%s: libfabric's connect to %s failed: %s", fabric->adapter->name,
		 address_text(&ep->peer).text, explain(fabric->adapter, cause));
}

void failing_clear(struct ep *ep)
{
	struct failing *failing = find(ep);

	if (failing) {
		list_remove(&failing->node);
		free(failing);
	}
}

int failing_verdict(struct ep *ep)
{
	const struct adapter *adapter = ep->domain->fabric->adapter;
	struct failing *failing = find(ep);
	const uint64_t time = now();

	if (failing && time - failing->last > MEMORY) {
		failing_clear(ep);
		return 0;
	}
	if (!failing || ep->protocol != PROTOCOL_PLAIN)
		return 0;

	const bool refused = failing->cause == DAT_CONNECTION_EVENT_NON_PEER_REJECTED;
	const uint64_t limit = (uint64_t)setting_number(SETTING_FI_CONNECT_TIMEOUT);
	/* On a device, a living rank that is slow to accept looks unreachable too. */
	if (failing->last - failing->since < limit * SECOND || (adapter->is_device && !refused))
		/* rxm closes the endpoint then, and would lose the receives that it has of its own.
		 */
		return ep->srx && time - failing->last < RETRY_PAUSE ? -FI_EAGAIN : 0;
	if (!failing->given_up)
		log_error("%s: libfabric gives up on %s after %" PRIu64
			  " s (FI_DAT_CONNECT_TIMEOUT): %s",
			  adapter->name, address_text(&ep->peer).text, limit,
			  explain(adapter, failing->cause));
	failing->given_up = true;
	return refused ? -FI_ECONNREFUSED : -FI_EHOSTUNREACH;
}

void failings_forget(struct fabric *fabric)
{
	list_for_each (node, &fabric->failings)
		free(container_of(node, struct failing, node));
}
