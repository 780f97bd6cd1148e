/* Connecting and disconnecting: what each step of the state machine sets in motion. */
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "dapl_common/connection/journal.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/probe.h"

/* How long a disconnect waits for the peer to agree. */
#define GOODBYE_TIME DAPL_MILLISECONDS(500)

/* On a device, the peer's goodbye can overtake its answers to what it has seen. */
#define PARTING_TIME DAPL_MILLISECONDS(100)

/* Nobody may be polling a draining endpoint's EVD, so a timer does, less and less often. */
#define DRAIN_INTERVAL_MIN DAPL_MICROSECONDS(50)
#define DRAIN_INTERVAL_MAX DAPL_MILLISECONDS(20)

static void post_event(struct ep *ep, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event = { .event_number = number };
	DAT_CONNECTION_EVENT_DATA *data = &event.event_data.connect_event_data;

	data->ep_handle = ep;
	if (ep->active && (number == DAT_CONNECTION_EVENT_ESTABLISHED ||
			   number == DAT_CONNECTION_EVENT_PEER_REJECTED)) {
		data->private_data = ep->private_data;
		data->private_data_size = (DAT_COUNT)ep->private_data_size;
	}
	evd_ref_post(&ep->connect_evd, &event);
}

static void say_goodbye(struct ep *ep)
{
	if (ep->pub.datagram || ep->parting_until) {
		connection_input(ep, INPUT_CLOSED);
		return;
	}
	dapl_timer_start(ep->pub.ia, &ep->timer, dapl_now() + GOODBYE_TIME);
	ep_ops(ep)->disconnect(&ep->pub);
}

static void check_drained(struct ep *ep)
{
	if (queue_length(&ep->pub.requests)) {
		ep_ops(ep)->drain(&ep->pub);
		ep_poll(ep, ep->pub.request_evd);
	}
	if (ep->phase != PHASE_DRAINING && ep->phase != PHASE_CONNECTED)
		return;
	if (ep->parting_until &&
	    (!queue_length(&ep->pub.requests) || dapl_now() > ep->parting_until)) {
		connection_input(ep, ep->peer_failed ? INPUT_FAILED : INPUT_CLOSED);
		return;
	}
	if (!queue_length(&ep->pub.requests)) {
		connection_input(ep, INPUT_DRAINED);
		say_goodbye(ep);
		return;
	}
	dapl_timer_start(ep->pub.ia, &ep->timer, dapl_now() + ep->drain_interval);
	ep->drain_interval = MIN(2 * ep->drain_interval, DRAIN_INTERVAL_MAX);
}

static void tell_established(struct ep *ep)
{
	if (ep->untold)
		post_event(ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	ep->untold = false;
}

static void count_established(struct task *task)
{
	struct ep *ep = container_of(task, struct ep, established);

	lane_hold(ep->object.lane);
	ep->object.ia->counters[ep->active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST]++;
	journal_established(ep);
	tell_established(ep);
}

/* On an EVD that gets its completions too, the event has to come before them. */
static void establish(struct ep *ep)
{
	struct runtime *runtime = &ep->object.ia->runtime;
	const struct evd *evd = ep->connect_evd.evd;

	mark_connection();
	ep->untold = true;
	ep->pub.established = true;
	*ep->cause = '\0'; /* of a transport that was passed over */
	if (runtime_controls(runtime) || (evd && evd->object.lane == ep->object.lane))
		tell_established(ep);
	task_queue(runtime, &ep->established);
}

/* Calls no operation, because providers' reports come this way. */
bool connection_input(struct ep *ep, enum input input)
{
	lane_hold(ep->object.lane);

	const struct step step = state_step(ep->phase, input);
	if (!step.next || step.next == ep->phase)
		return step.next;
	if (state_as_dat(step.next, true) != state_as_dat(ep->phase, true))
		PROBE(state, ep, state_name(ep->phase), state_name(step.next));
	ep->phase = step.next;
	ep->phase_since = dapl_now();
	ep_review_fast_posts(ep);
	dapl_timer_stop(ep->pub.ia, &ep->timer);
	if (step.next == PHASE_ENDING) {
		ep->outcome = step.event;
		ep->ended_by = input;
		task_queue(&ep->object.ia->runtime, &ep->ending);
	} else if (step.event) {
		establish(ep);
	} else if (step.next == PHASE_IDLE) {
		ep->pub.established = false;
		ep->leaving = false;
		ep->parting_until = 0;
		ep->peer_failed = false;
		*ep->cause = '\0';
		ep->pub.peer_process = 0;
		ep->pub.connect_flags = DAT_CONNECT_DEFAULT_FLAG;
		ep->active = false;
		ep->remote_address = (union dapl_address){ 0 };
		ep->remote_port = 0;
		ep->pub.local_port = 0;
	}
	return true;
}

void connection_break(struct ep *ep)
{
	lane_hold(ep->object.lane);
	/* The peer's goodbye may overtake the failure that caused it. */
	if (ep->phase == PHASE_ENDING && ep->outcome == DAT_CONNECTION_EVENT_DISCONNECTED &&
	    !ep->leaving) {
		ep->outcome = DAT_CONNECTION_EVENT_BROKEN;
		ep->ended_by = INPUT_FAILED;
	}
	connection_input(ep, INPUT_FAILED);
}

static bool begin_parting(struct ep *ep)
{
	if ((ep->phase != PHASE_CONNECTED && ep->phase != PHASE_DRAINING) ||
	    !ep_ops(ep)->traits.reports_late || !queue_length(&ep->pub.requests))
		return false;
	ep->parting_until = dapl_now() + PARTING_TIME;
	ep->drain_interval = DRAIN_INTERVAL_MIN;
	dapl_timer_start(ep->pub.ia, &ep->timer, dapl_now());
	return true;
}

void dapl_connection_report(struct dapl_ep *pub, enum dapl_report report,
			    const struct dapl_private_data *data)
{
	struct ep *ep = ep_of(pub);
	const bool peer_failed = report == DAPL_PEER_FAILED;

	lane_hold(ep->object.lane);
	if (ep->phase == PHASE_CONNECTING && choice_holds_back(ep, report))
		return;
	if (ep->phase == PHASE_CONNECTING && data && data->size) {
		ep->private_data_size = MIN(data->size, DAPL_PRIVATE_DATA_MAX);
		memcpy(ep->private_data, data->bytes, ep->private_data_size);
	}
	ep->peer_failed |= peer_failed;
	if ((report == DAPL_CLOSED || peer_failed) && begin_parting(ep))
		return;
	if (report == DAPL_FAILED || peer_failed)
		connection_break(ep);
	else if (connection_input(ep, (enum input)report) && report == DAPL_ESTABLISHED)
		ep_check_watermarks(ep, queue_length(&pub->receives));
}

static void finish(struct task *task)
{
	struct ep *ep = container_of(task, struct ep, ending);
	const struct dapl_arrival flushed = { .status = DAT_DTO_ERR_FLUSHED };

	lane_hold(ep->object.lane);
	if (ep->phase != PHASE_ENDING || ep->freed)
		return;
	ep->pub.broken = ep->outcome == DAT_CONNECTION_EVENT_BROKEN;
	datagram_give_up(ep);

	const uint64_t pause = ep_stop_peer(ep);
	if (pause) {
		dapl_timer_start(ep->pub.ia, &ep->timer, dapl_now() + pause);
		return;
	}

	/* A receive that was being filled is flushed, and not given back to the SRQ. */
	struct dapl_work *taken = ep->taken;
	ep->taken = NULL;
	ep_close_transport(ep);
	ep->pub.broken = false;
	ep->taken = taken;
	if (taken)
		dapl_recv_done(&ep->pub, taken, &flushed);
	ep_flush(ep);
	age_forget(ep);
	connection_input(ep, INPUT_FINISHED);
	/* An end overtakes no start that has been seen, or that closing brought to light. */
	tasks_run_early(&ep->object.ia->runtime);
	ep->object.ia->broken_count += ep->outcome == DAT_CONNECTION_EVENT_BROKEN;
	journal_ended(ep);
	post_event(ep, ep->outcome);
	if (ep->pub.srq)
		evd_post_async(ep->object.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

void dapl_ep_stopped(struct dapl_ep *pub)
{
	task_queue(&ep_of(pub)->object.ia->runtime, &ep_of(pub)->ending);
}

static void timer_expired(struct dapl_timer *timer)
{
	struct ep *ep = container_of(timer, struct ep, timer);

	lane_hold(ep->object.lane);
	if (ep->phase == PHASE_ENDING)
		task_queue(&ep->object.ia->runtime, &ep->ending);
	else if (ep->phase == PHASE_DRAINING || (ep->phase == PHASE_CONNECTED && ep->parting_until))
		check_drained(ep);
	else if (connection_input(ep, INPUT_TIMEOUT))
		ep->object.ia->counters[DCNT_IA_CM_ERR_TIMEOUT]++;
}

static void hear(struct ep *ep, enum ep_news news)
{
	if (news == NEWS_FAILURE)
		connection_break(ep);
	else if (news == NEWS_EARLY_DATA)
		connection_input(ep, INPUT_ESTABLISHED);
	else if (ep->phase == PHASE_ABORTING)
		connection_input(ep, INPUT_TIMEOUT);
}

void connection_init(struct ep *ep)
{
	ep->phase = PHASE_IDLE;
	ep->tell = hear;
	ep->timer.expired = timer_expired;
	ep->established = (struct task){ .run = count_established, .early = true };
	ep->ending = (struct task){ .run = finish, .slow = ia_traits(ep->object.ia)->runs_errands };
}

bool connection_hurry(struct ep *ep)
{
	hear(ep, NEWS_LATE_POST);
	tasks_run(&ep->object.ia->runtime);
	while (ep->phase == PHASE_ENDING) {
		if (!object_pause(&ep->object, ep_pause_for_peer(ep)))
			return false;
		finish(&ep->ending);
	}
	return true;
}

DAT_RETURN check_private_data(DAT_COUNT size, const void *bytes, uint32_t limit, const char *what)
{
	if (size < 0 || (size && !bytes))
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	if ((uint32_t)size <= limit)
		return DAT_SUCCESS;
	log_warn("cannot send %d bytes of private data with %s: the limit is %u", size, what,
		 limit);
	return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
}

/* Reads no more than the family's own size: consumers keep IPv4 addresses in 16 bytes. */
DAT_RETURN address_copy(union dapl_address *to, const struct sockaddr *from)
{
	if (!from)
		return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	*to = (union dapl_address){ 0 };
	memcpy(to, from, from->sa_family == AF_INET ? sizeof(to->in) : sizeof(to->in6));
	return DAT_SUCCESS;
}

DAT_RETURN qualifier_of(const struct sockaddr *address, DAT_CONN_QUAL *qual)
{
	union dapl_address copy;
	const DAT_RETURN status = address_copy(&copy, address);

	if (status)
		return status;
	*qual = ntohs(copy.any.sa_family == AF_INET ? copy.in.sin_port : copy.in6.sin6_port);
	return *qual ? DAT_SUCCESS : DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);
}

static DAT_RETURN start(struct ia *ia, struct ep *ep, const struct sockaddr *address,
			DAT_CONN_QUAL qual, DAT_TIMEOUT timeout, DAT_COUNT size, const void *bytes,
			uint32_t flags)
{
	const struct dapl_private_data data = { bytes, (size_t)size };
	union dapl_address to;
	DAT_RETURN status = address_copy(&to, address);

	if (!status)
		status = check_private_data(size, bytes, ia->info.max_request_data, "a request");
	if (status)
		return status;
	if (!timeout)
		return BAD_ARGUMENT(4);
	if (!ep->pub.pz)
		return BAD_STATE(EP_UNCONFIGURED);
	if (ep->pub.datagram)
		return datagram_connect(ep, &to, qual, timeout, data);
	if (!state_step(ep->phase, INPUT_CONNECT).next)
		return state_error(ep->phase);
	if (!ep->private_data)
		ep->private_data = heap_zeroed(DAPL_PRIVATE_DATA_MAX);
	status = ep->private_data ? choice_begin(ep, &to, data) : DAPL_NO_MEMORY;
	if (status)
		return status;

	memset(ep->private_data, 0, DAPL_PRIVATE_DATA_MAX);
	ep->private_data_size = 0;
	ep->remote_address = to;
	ep->remote_port = qual;
	ep->pub.connect_flags = flags;
	connection_input(ep, INPUT_CONNECT);
	ep->active = true;
	journal_begun(ep);
	status = ep_ops(ep)->connect(&ep->pub, &to, qual, data);
	if (status) {
		connection_input(ep, INPUT_RETRACT);
		return status;
	}
	ep->counters[DCNT_EP_CONNECT]++;
	ia->counters[DCNT_IA_CM_REQ_TX]++;
	if (ep->phase == PHASE_CONNECTING && timeout != DAT_TIMEOUT_INFINITE)
		dapl_timer_start(ep->pub.ia, &ep->timer, dapl_now() + DAPL_MICROSECONDS(timeout));
	return DAT_SUCCESS;
}

DAT_RETURN ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
		      DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos,
		      DAT_CONNECT_FLAGS flags)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (qos != DAT_QOS_BEST_EFFORT)
		return leave(ia, DAPL_NOT_SUPPORTED);
	if ((flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) && !ia_has(ia, DAPL_FEATURE_MULTIPATH)) {
		log_limited(LOG_LEVEL_WARN,
			    "%s: cannot connect with DAT_CONNECT_MULTIPATH_REQUIRED_FLAG: that "
			    "needs tcp or auto, on a host with Multipath TCP (net.mptcp.enabled)",
			    ia->info.name);
		return leave(ia, DAPL_NOT_SUPPORTED);
	}
	if (flags & ~(DAT_CONNECT_MULTIPATH_REQUESTED_FLAG | DAT_CONNECT_MULTIPATH_REQUIRED_FLAG))
		return leave(ia, BAD_ARGUMENT(8));
	return leave(ia, start(ia, handle, address, qual, timeout, size, bytes, flags));
}

DAT_RETURN ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
			  DAT_COUNT size, DAT_PVOID bytes, DAT_QOS qos)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);

	const struct ep *model = object_of(ia, model_handle, DAT_HANDLE_TYPE_EP);
	if (!model)
		return leave(ia, BAD_HANDLE(_EP));
	lane_hold(model->object.lane);
	if (model->phase != PHASE_CONNECTED)
		return leave(ia, state_error(model->phase));
	if (qos != DAT_QOS_BEST_EFFORT)
		return leave(ia, DAPL_NOT_SUPPORTED);
	return leave(ia, start(ia, handle, &model->remote_address.any, model->remote_port, timeout,
			       size, bytes, model->pub.connect_flags));
}

DAT_RETURN ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
			     DAT_COUNT size, DAT_PVOID bytes)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);
	DAT_CONN_QUAL qual;

	if (!ia)
		return BAD_HANDLE(_EP);

	const DAT_RETURN status = qualifier_of(address, &qual);
	return leave(ia, status ? status
				: start(ia, handle, address, qual, timeout, size, bytes,
					DAT_CONNECT_DEFAULT_FLAG));
}

DAT_RETURN ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return leave(ia, BAD_ARGUMENT(2));

	const enum phase before = ep->phase;
	if (!connection_input(ep, flags == DAT_CLOSE_GRACEFUL_FLAG ? INPUT_GRACEFUL : INPUT_ABRUPT))
		return leave(ia, state_error(ep->phase));
	if (ep->phase == before)
		return leave(ia, DAT_SUCCESS);
	ep->counters[DCNT_EP_DISCONNECT] += !ep->leaving;
	ep->leaving = true;
	if (ep->phase == PHASE_ABORTING) {
		say_goodbye(ep);
	} else if (ep->phase == PHASE_DRAINING) {
		ep->drain_interval = DRAIN_INTERVAL_MIN;
		check_drained(ep);
	}
	return leave(ia, DAT_SUCCESS);
}
