/*
 * Which of an adapter's transports makes a connect. The first that reaches the address begins, and
 * can pass it on. The consumer sees one connect, with one timeout. Under the adapter's lock.
 *
 * A transport that has found no listener is asked again for LISTENER_GRACE, until a later one has
 * reached somebody. Meanwhile the failure of that one is held back.
 */
#include <stdlib.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>

#include "dapl_common/connection/connection.h"

struct choice {
	struct ep *ep;
	struct task handover;
	struct transport *successor;
	struct transport *hopeful; /* has passed the connect on for now */
	bool passed_back;
	struct dapl_timer retry;
	uint64_t give_up;
	bool failed;
	enum dapl_report failure;
	size_t size;
	uint8_t data[]; /* the request's */
};

static struct transport *last_transport(struct runtime *runtime)
{
	return &runtime->transports[runtime->transport_count - 1];
}

static struct transport *first_to_reach(struct transport *transport, const union dapl_address *to)
{
	while (transport != last_transport(transport->runtime) &&
	       !transport->ops.reaches(&transport->pub, to))
		transport++;
	return transport;
}

/* No peer has had the endpoint, so closing it waits for nobody. */
static void hand_over(struct task *task)
{
	const struct choice *choice = container_of(task, struct choice, handover);
	struct ep *ep = choice->ep;

	lane_hold(ep->object.lane);
	if (ep->phase != PHASE_CONNECTING)
		return;
	ep_stop_peer(ep);

	DAT_RETURN status = ep_open_transport(ep, choice->successor);
	if (!status)
		status = ep_ops(ep)->connect(
			&ep->pub, &ep->remote_address, ep->remote_port,
			(struct dapl_private_data){ choice->data, choice->size });
	if (status)
		dapl_connection_report(&ep->pub,
				       DAT_GET_TYPE(status) == DAT_INVALID_ADDRESS
					       ? DAPL_UNREACHABLE
					       : DAPL_FAILED,
				       NULL);
}

static void pass(struct choice *choice, struct transport *successor)
{
	choice->successor = successor;
	task_queue(successor->runtime, &choice->handover);
}

bool dapl_connect_pass_on(struct dapl_ep *pub, bool for_now)
{
	struct transport *transport = transport_of(pub->ia);
	const struct ep *ep = ep_of(pub);
	struct choice *choice = ep->choice;

	if (!choice || transport == last_transport(transport->runtime))
		return false;
	choice->hopeful = for_now && !choice->passed_back ? transport : NULL;
	if (choice->hopeful) {
		choice->give_up = dapl_now() + LISTENER_GRACE;
		dapl_timer_start(pub->ia, &choice->retry, dapl_now() + LISTENER_RETRY);
	}
	pass(choice, first_to_reach(transport + 1, &ep->remote_address));
	return true;
}

static bool pass_back(struct choice *choice)
{
	const struct ep *ep = choice->ep;
	struct transport *hopeful = choice->hopeful;

	if (!hopeful->ops.finds(&hopeful->pub, &ep->remote_address, ep->remote_port))
		return false;
	choice->hopeful = NULL;
	choice->passed_back = true;
	pass(choice, hopeful);
	return true;
}

bool dapl_connect_pass_back(struct dapl_ep *pub)
{
	struct choice *choice = ep_of(pub)->choice;

	if (!choice || !choice->hopeful)
		return false;

	const bool passed = pass_back(choice);
	choice->hopeful = NULL;
	dapl_timer_stop(pub->ia, &choice->retry);
	return passed;
}

static void ask_again(struct dapl_timer *timer)
{
	struct choice *choice = container_of(timer, struct choice, retry);
	struct ep *ep = choice->ep;

	lane_hold(ep->object.lane);
	if (ep->phase != PHASE_CONNECTING || !choice->hopeful || pass_back(choice))
		return;
	if (dapl_now() < choice->give_up)
		dapl_timer_start(ep->pub.ia, timer, dapl_now() + LISTENER_RETRY);
	else if (choice->failed)
		dapl_connection_report(&ep->pub, choice->failure, NULL);
}

bool choice_holds_back(struct ep *ep, enum dapl_report report)
{
	struct choice *choice = ep->choice;

	if (!choice || !choice->hopeful)
		return false;
	if ((report != DAPL_REFUSED && report != DAPL_UNREACHABLE && report != DAPL_FAILED) ||
	    !choice->retry.started) {
		choice->hopeful = NULL;
		return false;
	}
	choice->failed = true;
	choice->failure = report;
	return true;
}

DAT_RETURN choice_begin(struct ep *ep, const union dapl_address *to, struct dapl_private_data data)
{
	struct runtime *runtime = &ep->object.ia->runtime;
	struct transport *transport = first_to_reach(runtime->transports, to);

	choice_free(ep);
	if (transport != last_transport(runtime)) {
		ep->choice = heap_zeroed(sizeof(*ep->choice) + data.size);
		if (!ep->choice)
			return DAPL_NO_MEMORY;
		*ep->choice = (struct choice){ .ep = ep,
					       .handover.run = hand_over,
					       .retry.expired = ask_again,
					       .size = data.size };
		if (data.size)
			memcpy(ep->choice->data, data.bytes, data.size);
	}
	return ep_open_transport(ep, transport);
}

void choice_free(struct ep *ep)
{
	if (!ep->choice)
		return;
	task_cancel(&ep->object.ia->runtime, &ep->choice->handover);
	dapl_timer_stop(ep->pub.ia, &ep->choice->retry);
	free(ep->choice);
	ep->choice = NULL;
}
