/* An endpoint for datstat, and what it waits for. */
#include <inttypes.h>
#include <sys/param.h>

#include "dapl_common/connection/journal.h"
#include "dapl_common/status/status.h"

static void write_peer(const struct ep *ep, FILE *out)
{
	if (ep->remote_address.any.sa_family == AF_UNSPEC)
		return;
	item_text(out, "role", ep->active ? "active" : "passive");
	item_text(out, "peer", "%s", host_text(&ep->remote_address).text);
	if (!ep->active && ep->remote_port)
		item_number(out, "peer_port", ep->remote_port);
	if (ep->pub.peer_process)
		item_number(out, "peer_process", (uint64_t)ep->pub.peer_process);
	item_number(out, "qualifier", ep_qualifier(ep));
	item_text(out, "transport", "%s", ep_ops(ep)->name);
}

static void write_links(const struct dapl_ep *pub, FILE *out)
{
	if (pub->request_evd)
		item_text(out, "request_evd", "%p", (void *)evd_of(pub->request_evd));
	if (pub->recv_evd)
		item_text(out, "receive_evd", "%p", (void *)evd_of(pub->recv_evd));
	if (pub->srq)
		item_text(out, "srq", "%p", (void *)srq_of(pub->srq));
}

#define BOTH(one, other) (counters[DCNT_EP_##one] + counters[DCNT_EP_##other])

static void write_traffic(const uint64_t *counters, FILE *out)
{
	item_number(out, "sends", BOTH(POST_SEND, POST_SEND_UD));
	item_number(out, "sent_bytes", BOTH(POST_SEND_DATA, POST_SEND_UD_DATA));
	item_number(out, "writes", BOTH(POST_WRITE, POST_WRITE_IMM));
	item_number(out, "written_bytes", BOTH(POST_WRITE_DATA, POST_WRITE_IMM_DATA));
	item_number(out, "reads", counters[DCNT_EP_POST_READ]);
	item_number(out, "read_bytes", counters[DCNT_EP_POST_READ_DATA]);
	item_number(out, "atomics", BOTH(POST_FETCH_ADD, POST_CMP_SWAP));
	item_number(out, "receives", BOTH(RECV, RECV_UD) + counters[DCNT_EP_RECV_RDMA_IMM]);
	item_number(out, "received_bytes",
		    BOTH(RECV_DATA, RECV_UD_DATA) + counters[DCNT_EP_RECV_RDMA_IMM_DATA]);
}

static void write_paths(const struct dapl_outlook *outlook, FILE *out)
{
	for (size_t i = 0; i < MIN(outlook->path_count, DAPL_PATHS_SHOWN); i++) {
		const struct dapl_path *path = &outlook->paths[i];

		item_begin(out, STATUS_PART, "paths");
		item_text(out, "state", path->works ? "working" : "failing");
		item_text(out, "local", "%s", host_text(&path->local).text);
		item_text(out, "peer", "%s", host_text(&path->peer).text);
		item_time(out, "round_trip_seconds", DAPL_MICROSECONDS(path->round_trip_us));
	}
}

/* Those that are like the oldest, and in a row with it. */
static uint32_t count_alike(const struct dapl_queue *queue, uint32_t oldest)
{
	const char *name = op_name(dapl_queue_at(queue, oldest)->op);
	uint32_t number = oldest;

	while (number != queue->tail &&
	       strcmp(op_name(dapl_queue_at(queue, number)->op), name) == 0)
		number++;
	return number - oldest;
}

static bool carries(const struct ep *ep)
{
	return ep->phase >= PHASE_CONNECTED && ep->phase < PHASE_ENDING;
}

static struct dapl_outlook outlook_of(const struct ep *ep)
{
	struct dapl_outlook outlook = { 0 };

	if (carries(ep))
		ep_ops(ep)->inspect(&ep->pub, &outlook);
	return outlook;
}

static uint64_t progress_of(const struct ep *ep, const struct dapl_outlook *outlook)
{
	return ep->pub.requests.head + outlook->finished + outlook->progress;
}

static uint64_t age_of_unfinished(const struct ep *ep, const struct dapl_outlook *outlook,
				  uint64_t now)
{
	const struct dapl_queue *queue = &ep->pub.requests;

	return outlook->finished < queue_length(queue)
		       ? age_of_request(ep, queue->head + outlook->finished, now)
		       : 0;
}

bool endpoint_suspect(struct ep *ep)
{
	const struct dapl_outlook outlook = outlook_of(ep);

	ep->progress_then = progress_of(ep, &outlook);
	ep->suspected = carries(ep) && (outlook.undelivered_for >= STALL_TIME ||
					age_of_unfinished(ep, &outlook, dapl_now()) >= STALL_TIME);
	return ep->suspected;
}

static void explain_requests(const struct ep *ep, const struct dapl_outlook *outlook, uint64_t now,
			     FILE *out)
{
	const struct dapl_queue *queue = &ep->pub.requests;
	const uint64_t age = age_of_unfinished(ep, outlook, now);

	if (!ep->suspected || progress_of(ep, outlook) != ep->progress_then)
		return;
	if (age < STALL_TIME) {
		item_stall(out, "requests", outlook->undelivered_for,
			   "%" PRIu64 " bytes of completed requests wait %s", outlook->undelivered,
			   outlook->wait);
		return;
	}

	const uint32_t oldest = queue->head + outlook->finished;
	const uint32_t alike = count_alike(queue, oldest);
	const uint32_t others = queue->tail - oldest - alike;
	char more[48] = "";

	if (others)
		sprintf(more, " and %" PRIu32 " later request%s", others, others == 1 ? "" : "s");
	item_stall(out, "requests", age, "%" PRIu32 " %s%s%s wait%s %s", alike,
		   op_name(dapl_queue_at(queue, oldest)->op), alike == 1 ? "" : "s", more,
		   alike + others == 1 ? "s" : "",
		   *outlook->wait ? outlook->wait : "for the transport");
}

static void explain_arrivals(const struct ep *ep, uint32_t count, uint64_t now, FILE *out)
{
	char what[48] = "the peer's messages wait";

	if (!ep->starved && !list_linked(&ep->starved_node))
		return;
	if (count)
		sprintf(what, "%" PRIu32 " %s", count,
			count == 1 ? "message of the peer waits" : "messages of the peer wait");
	item_stall(out, "arrivals", now - ep->starved_since,
		   "%s for this program to post a receive%s", what,
		   ep->pub.srq ? " to its SRQ" : "");
}

static const char *connection_wait(const struct ep *ep)
{
	switch (ep->phase) {
	case PHASE_CONNECTING:
		return "the connect waits for the peer to be reached, and to accept or reject it";
	case PHASE_ACCEPTING:
		return "the accept waits for the caller to confirm it";
	case PHASE_DRAINING:
		return "the graceful disconnect waits for the requests to complete";
	case PHASE_ENDING:
		return ep_ops(ep)->traits.queues_completions
			       ? "the end waits for the device to stop"
			       : "the end waits for the peer to finish a copy";
	default:
		return NULL;
	}
}

void endpoint_write(const struct ep *ep, FILE *out)
{
	const struct dapl_ep *pub = &ep->pub;
	const uint64_t now = dapl_now();
	const struct dapl_outlook outlook = outlook_of(ep);

	item_begin(out, STATUS_OBJECT, "endpoints");
	item_text(out, "handle", "%p", (const void *)ep);
	item_text(out, "state", "%s", state_name(ep->phase));
	if (ep->phase_since)
		item_time(out, "state_seconds", now - ep->phase_since);
	if (ep->phase == PHASE_ENDED)
		item_text(out, "cause", "%s", ep_cause(ep));
	write_peer(ep, out);
	if (outlook.path) {
		item_text(out, "path", "%s", outlook.path);
		item_text(out, "path_detail", "%.*s", (int)sizeof(outlook.detail), outlook.detail);
	}
	if (outlook.encryption)
		item_text(out, "encryption", "%s", outlook.encryption);
	if (outlook.is_multipath)
		item_number(out, "working_paths", outlook.working_paths);
	write_links(pub, out);
	item_number(out, "outstanding_requests", queue_length(&pub->requests));
	item_number(out, "request_depth", pub->requests.depth);
	item_number(out, "posted_receives", queue_length(&pub->receives));
	item_number(out, "receive_depth", pub->receives.depth);
	write_traffic(ep->counters, out);
	write_paths(&outlook, out);
	if (carries(ep)) {
		explain_requests(ep, &outlook, now, out);
		explain_arrivals(ep, outlook.arrived, now, out);
	}
	if (connection_wait(ep))
		item_stall(out, "connection", now - ep->phase_since, "%s", connection_wait(ep));
}
