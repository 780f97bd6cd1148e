/*
 * An adapter and its objects, for datstat. It holds one object's lane at a time, so that a poller
 * never waits for longer than one takes. No key, address of memory or data is shown.
 */
#include "dapl_common/connection/journal.h"
#include "dapl_common/connection/sp.h"
#include "dapl_common/event/cno.h"
#include "dapl_common/runtime/waiter.h"
#include "dapl_common/status/status.h"

/* Calls `visit` for each object of the kind, with its lane if it has one. */
static void visit_all(struct ia *ia, DAT_HANDLE_TYPE kind,
		      void (*visit)(void *object, void *context), void *context)
{
	list_for_each (node, &ia->objects[kind]) {
		struct object *object = container_of(node, struct object, node);

		if (object->moved)
			lane_hold(object->lane);
		visit(object, context);
		runtime_give_lanes_back(&ia->runtime);
	}
}

/* What a device has completed stays in its own queue until somebody polls. */
static void collect_completions(void *object, void *unused)
{
	struct evd *evd = object;
	uint32_t before;

	(void)unused;
	if (!evd->carries_data || !ia_traits(evd->object.ia)->queues_completions)
		return;
	do {
		before = evd->count;
		lane_poll(evd->object.lane, &evd->pub);
	} while (evd->count != before);
}

/* A device reports suppressed requests only with a later one, which draining provides. */
static void suspect(void *object, void *any)
{
	struct ep *ep = object;

	if (!endpoint_suspect(ep))
		return;
	if (ep->phase == PHASE_CONNECTED && ep_ops(ep)->traits.queues_completions)
		ep_ops(ep)->drain(&ep->pub);
	*(bool *)any = true;
}

bool snapshot_prepare(struct ia *ia)
{
	bool any = false;

	visit_all(ia, DAT_HANDLE_TYPE_EVD, collect_completions, NULL);
	visit_all(ia, DAT_HANDLE_TYPE_EP, suspect, &any);
	return any;
}

static const struct waiter *waiter_for(const struct evd *evd)
{
	if (evd->waiter || !evd->cno || list_empty(&evd->cno->waiters))
		return evd->waiter;
	return container_of(evd->cno->waiters.next, struct waiter, node);
}

static void write_streams(const struct evd *evd, FILE *out)
{
	static const struct {
		DAT_EVD_FLAGS flag;
		const char *name;
	} streams[] = { { DAT_EVD_DTO_FLAG, "dto" },	 { DAT_EVD_RMR_BIND_FLAG, "bind" },
			{ DAT_EVD_CR_FLAG, "request" },	 { DAT_EVD_CONNECTION_FLAG, "connection" },
			{ DAT_EVD_ASYNC_FLAG, "async" }, { DAT_EVD_SOFTWARE_FLAG, "software" } };
	char text[64] = ",";
	char *end = text;

	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		if (evd->flags & streams[i].flag)
			end += sprintf(end, ",%s", streams[i].name);
	}
	item_text(out, "events", "%s", text + 1);
}

static void write_evd(void *object, void *out)
{
	struct evd *evd = object;

	collect_completions(evd, NULL);
	item_begin(out, STATUS_OBJECT, "evds");
	item_text(out, "handle", "%p", object);
	write_streams(evd, out);
	item_number(out, "length", evd->pub.length);
	item_number(out, "queued", evd->count);
	if (evd->cno)
		item_text(out, "cno", "%p", (void *)evd->cno);

	const struct waiter *waiter = waiter_for(evd);
	if (waiter)
		item_time(out, "waited_seconds", dapl_now() - waiter->since);
}

static void write_srq(void *object, void *out)
{
	const struct srq *srq = object;

	item_begin(out, STATUS_OBJECT, "srqs");
	item_text(out, "handle", "%p", object);
	item_number(out, "depth", srq->pub.depth);
	item_number(out, "receives", srq->posted_count);
	item_number(out, "endpoints", srq->users);
}

static void write_ep(void *object, void *out)
{
	struct ep *ep = object;

	if (ep_ops(ep)->traits.queues_completions && ep->suspected && ep->phase == PHASE_CONNECTED)
		ep_poll(ep, ep->pub.request_evd);
	endpoint_write(ep, out);
}

static void write_sp(void *object, void *out)
{
	static const char *const kinds[KIND_COUNT] = { [DAT_HANDLE_TYPE_PSP] = "PSP",
						       [DAT_HANDLE_TYPE_RSP] = "RSP",
						       [DAT_HANDLE_TYPE_CSP] = "CSP" };
	const struct sp *sp = object;

	item_begin(out, STATUS_OBJECT, "service_points");
	item_text(out, "handle", "%p", object);
	item_text(out, "kind", "%s", kinds[object_kind(object)]);
	item_number(out, "qualifier", sp->qual);
	item_text(out, "evd", "%p", (void *)sp->evd);
}

static void write_cr(void *object, void *out)
{
	const struct cr *cr = object;

	item_begin(out, STATUS_OBJECT, "connection_requests");
	item_text(out, "handle", "%p", object);
	item_text(out, "peer", "%s", host_text(&cr->caller.address).text);
	item_number(out, "qualifier", cr->qual);
	item_text(out, "transport", "%s", cr->transport->ops.name);
	item_stall(out, "connection", dapl_now() - cr->since,
		   "the request waits for this program to accept or reject it");
}

static void add_length(void *lmr, void *bytes)
{
	*(uint64_t *)bytes += ((const struct lmr *)lmr)->pub.length;
}

static void write_adapter(struct ia *ia, FILE *out)
{
	const uint64_t *counters = ia->counters;
	uint64_t registered = 0;

	visit_all(ia, DAT_HANDLE_TYPE_LMR, add_length, &registered);
	item_text(out, "name", "%s", ia->info.name);
	item_text(out, "address", "%s", host_text(&ia->info.address).text);
	item_text(out, "version", NUDAPL_VERSION);
	item_time(out, "clock", dapl_now());
	item_number(out, "lanes", ia->runtime.lane_count);
	item_number(out, "regions", (uint64_t)ia->object_counts[DAT_HANDLE_TYPE_LMR]);
	item_number(out, "registered_bytes", registered);
	item_number(out, "windows", (uint64_t)ia->object_counts[DAT_HANDLE_TYPE_RMR]);
	item_number(out, "connections_made",
		    counters[DCNT_IA_CM_ACTIVE_EST] + counters[DCNT_IA_CM_PASSIVE_EST]);
	item_number(out, "connections_broken", ia->broken_count);
	item_number(out, "requests_rejected", counters[DCNT_IA_SP_CR_REJECTED]);
}

void snapshot_write(struct ia *ia, FILE *out)
{
	write_adapter(ia, out);
	visit_all(ia, DAT_HANDLE_TYPE_PSP, write_sp, out);
	visit_all(ia, DAT_HANDLE_TYPE_RSP, write_sp, out);
	visit_all(ia, DAT_HANDLE_TYPE_CSP, write_sp, out);
	visit_all(ia, DAT_HANDLE_TYPE_CR, write_cr, out);
	visit_all(ia, DAT_HANDLE_TYPE_EVD, write_evd, out);
	visit_all(ia, DAT_HANDLE_TYPE_SRQ, write_srq, out);
	visit_all(ia, DAT_HANDLE_TYPE_EP, write_ep, out);
}
