#include "dapl_common/connection/journal.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "dapl_common/runtime/probe.h"

/* The end of every line. */
struct parties {
	char text[192];
};

struct host_text host_text(const union dapl_address *address)
{
	const void *bytes = address->any.sa_family == AF_INET ? (const void *)&address->in.sin_addr
							      : &address->in6.sin6_addr;
	struct host_text host = { "" };

	inet_ntop(address->any.sa_family, bytes, host.text, sizeof(host.text));
	return host;
}

/* `ep` may be NULL, and the port 0. */
static struct parties parties(const struct transport *transport, const union dapl_address *peer,
			      DAT_PORT_QUAL port, DAT_CONN_QUAL qual, const struct ep *ep)
{
	struct parties parties;
	char *end = parties.text;

	end += sprintf(end, "peer %s", host_text(peer).text);
	if (port)
		end += sprintf(end, " port %" PRIu64, port);
	if (ep && ep->pub.peer_process)
		end += sprintf(end, " process %d", (int)ep->pub.peer_process);
	end += sprintf(end, ", qualifier %" PRIu64 ", over %.16s", qual, transport->ops.name);
	if (ep)
		sprintf(end, ", endpoint %p", (const void *)ep);
	return parties;
}

static struct parties parties_of(const struct ep *ep)
{
	return parties(transport_of(ep->pub.ia), &ep->remote_address,
		       ep->active ? 0 : ep->remote_port, ep_qualifier(ep), ep);
}

static const char *cause_before_start(bool active, enum input input)
{
	switch (input) {
	case INPUT_REJECTED:
		return "the peer's program rejected it";
	case INPUT_REFUSED:
	case INPUT_CLOSED:
		return active ? "nobody listens there, or the listener has gone or has no room for "
				"it"
			      : "the caller has given up or gone";
	case INPUT_UNREACHABLE:
		return "the peer cannot be reached";
	case INPUT_TIMEOUT:
		return "there was no answer within its timeout";
	case INPUT_GRACEFUL:
	case INPUT_ABRUPT:
		return "this program gave it up";
	default:
		return "the peer has gone, or the transport could not set it up";
	}
}

static const char *cause_after_start(const struct ep *ep, enum input input)
{
	if (ep->leaving)
		return input == INPUT_TIMEOUT
			       ? "this program disconnected, and the peer did not answer"
			       : "this program disconnected";
	if (input == INPUT_CLOSED)
		return "the peer disconnected or exited";
	if (ep->peer_failed)
		return "the peer broke it, and its log says why";
	return ep_ops(ep)->traits.queues_completions
		       ? "the device stopped it, mostly for a request of the peer that it refused"
		       : "the transport reported a failure";
}

const char *ep_cause(const struct ep *ep)
{
	if (*ep->cause)
		return ep->cause;
	return ep->pub.established ? cause_after_start(ep, ep->ended_by)
				   : cause_before_start(ep->active, ep->ended_by);
}

void journal_begun(const struct ep *ep)
{
	if (log_wants(LOG_LEVEL_DEBUG))
		log_debug("%s: %s; %s", ep->pub.ia->name, ep->active ? "connecting" : "accepting",
			  parties_of(ep).text);
}

void journal_established(const struct ep *ep)
{
	if (log_wants(LOG_LEVEL_INFO))
		log_info("%s: %s; %s", ep->pub.ia->name, ep->active ? "connected" : "accepted",
			 parties_of(ep).text);
}

static const char *outcome_text(const struct ep *ep)
{
	switch (ep->outcome) {
	case DAT_CONNECTION_EVENT_PEER_REJECTED:
		return "a connect ended as PEER_REJECTED";
	case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
		return "a connect ended as NON_PEER_REJECTED";
	case DAT_CONNECTION_EVENT_UNREACHABLE:
		return "a connect ended as UNREACHABLE";
	case DAT_CONNECTION_EVENT_TIMED_OUT:
		return "a connect ended as TIMED_OUT";
	case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
		return "an accept ended as ACCEPT_COMPLETION_ERROR";
	default:
		if (ep->pub.established)
			return "a connection ended";
		return ep->active ? "a connect ended" : "an accept ended";
	}
}

void journal_ended(const struct ep *ep)
{
	const char *name = ep->pub.ia->name;
	const char *cause = ep_cause(ep);

	PROBE(end, ep, ep->outcome, cause);
	if (ep->outcome == DAT_CONNECTION_EVENT_BROKEN && ep->pub.datagram)
		log_limited(LOG_LEVEL_WARN, "%s: a datagram endpoint broke: %s; endpoint %p", name,
			    cause, (const void *)ep);
	else if (ep->outcome == DAT_CONNECTION_EVENT_BROKEN)
		log_limited(LOG_LEVEL_WARN, "%s: a connection broke: %s; %s", name, cause,
			    parties_of(ep).text);
	else if (!ep->pub.datagram && log_wants(LOG_LEVEL_INFO))
		log_info("%s: %s: %s; %s", name, outcome_text(ep), cause, parties_of(ep).text);
}

void journal_freed(struct ep *ep)
{
	if (ep->freed || ep->phase < PHASE_CONNECTING || ep->phase == PHASE_ENDED)
		return;
	if (ep->phase != PHASE_ENDING) {
		ep->outcome = DAT_CONNECTION_EVENT_DISCONNECTED;
		ep->ended_by = INPUT_ABRUPT;
		if (!ep->leaving)
			dapl_connection_cause(&ep->pub, "this program freed the endpoint");
	}
	journal_ended(ep);
}

void journal_request(enum log_level level, const struct transport *transport,
		     const struct dapl_caller *caller, DAT_CONN_QUAL qual, const char *what)
{
	if (log_wants(level))
		log_print(level, "%s: %s; %s", transport->pub.name, what,
			  parties(transport, &caller->address, caller->port, qual, NULL).text);
}

void journal_resolution(const struct ep *ep, const union dapl_address *peer, DAT_CONN_QUAL qual,
			bool active, enum dapl_report report)
{
	if (!log_wants(LOG_LEVEL_INFO))
		return;

	const struct parties between = parties(transport_of(ep->pub.ia), peer, 0, qual, ep);
	if (report == DAPL_ESTABLISHED)
		log_info("%s: %s for datagrams; %s", ep->pub.ia->name,
			 active ? "connected" : "accepted", between.text);
	else
		log_info("%s: %s for datagrams ended: %s; %s", ep->pub.ia->name,
			 active ? "a connect" : "an accept",
			 cause_before_start(active, (enum input)report), between.text);
}
