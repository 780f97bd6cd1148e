/* Datagram endpoints: each connect or accept resolves one peer's address, and ends in one event. */
#include <stdlib.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "dapl_common/connection/journal.h"

/* Its event's context. It holds the private data until the consumer frees it or the endpoint. */
struct resolution {
	struct dapl_resolution pub;
	struct ep *ep;
	struct list node;
	struct dapl_timer timer;
	union dapl_address peer;
	DAT_CONN_QUAL qual;
	bool active, pending;
	size_t size;
	_Alignas(max_align_t) uint8_t data[];
};

static uint32_t data_room(const struct ep *ep)
{
	const struct dapl_ia *ia = ep->pub.ia;

	return MAX(ia->max_request_data, MAX(ia->max_accept_data, ia->max_reject_data));
}

static void keep_data(struct resolution *resolution, const struct dapl_private_data *data)
{
	resolution->size = MIN(data->size, data_room(resolution->ep));
	if (resolution->size)
		memcpy(resolution->data, data->bytes, resolution->size);
}

void dapl_resolution_report(struct dapl_resolution *pub, enum dapl_report report,
			    const DAT_IB_ADDR_HANDLE *address, const struct dapl_private_data *data)
{
	struct resolution *resolution = container_of(pub, struct resolution, pub);
	struct ep *ep = resolution->ep;
	DAT_IB_EVENT_NUMBER number = DAT_IB_UD_CONNECTION_ERROR_EVENT;
	DAT_IB_EXTENSION_EVENT_DATA extension = { .type = DAT_IB_UD_CONNECT_ERROR,
						  .status = DAT_IB_OP_ERR,
						  .context.as_ptr = resolution };

	journal_resolution(ep, &resolution->peer, resolution->qual, resolution->active, report);
	resolution->pending = false;
	dapl_timer_stop(ep->pub.ia, &resolution->timer);
	if (resolution->active && data)
		keep_data(resolution, data);
	if (report == DAPL_ESTABLISHED) {
		number = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
		extension.type =
			resolution->active ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH;
		extension.status = DAT_OP_SUCCESS;
		extension.remote_ah = *address;
		dapl_count(ep->pub.ia, DCNT_IA_CM_AH_RESOLVED);
	} else if (resolution->active && (report == DAPL_REJECTED || report == DAPL_REFUSED)) {
		number = DAT_IB_UD_CONNECTION_REJECT_EVENT;
		extension.type = DAT_IB_UD_CONNECT_REJECT;
	}

	DAT_EVENT event = {
		.event_number = (DAT_EVENT_NUMBER)number,
		.event_data.connect_event_data = { ep, (DAT_COUNT)resolution->size,
						   resolution->data },
	};
	event_extend(&event, &extension);
	evd_ref_post(&ep->connect_evd, &event);
}

static void give_up(struct resolution *resolution)
{
	ep_ops(resolution->ep)->abandon(&resolution->ep->pub, &resolution->pub);
	dapl_resolution_report(&resolution->pub, DAPL_UNREACHABLE, NULL, NULL);
}

static void timed_out(struct dapl_timer *timer)
{
	give_up(container_of(timer, struct resolution, timer));
}

static struct resolution *resolution_new(struct ep *ep, bool active, const union dapl_address *peer,
					 DAT_CONN_QUAL qual)
{
	struct resolution *resolution = heap_zeroed(sizeof(*resolution) + data_room(ep));

	if (!resolution)
		return NULL;
	resolution->ep = ep;
	resolution->timer.expired = timed_out;
	resolution->peer = *peer;
	resolution->qual = qual;
	resolution->active = active;
	resolution->pending = true;
	list_append(&ep->resolutions, &resolution->node);
	ep->pub.resolving = &resolution->pub;
	return resolution;
}

static void resolution_free(struct resolution *resolution)
{
	struct ep *ep = resolution->ep;

	if (resolution->pending)
		ep_ops(ep)->abandon(&ep->pub, &resolution->pub);
	dapl_timer_stop(ep->pub.ia, &resolution->timer);
	list_remove(&resolution->node);
	free(resolution);
}

DAT_RETURN datagram_connect(struct ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
			    DAT_TIMEOUT timeout, struct dapl_private_data data)
{
	struct ia *ia = ep->object.ia;

	if (ep->phase != PHASE_IDLE && ep->phase != PHASE_CONNECTED)
		return state_error(ep->phase);

	DAT_RETURN status = ep_open_transport(ep, transport_of(ep->pub.ia));
	if (status)
		return status;

	struct resolution *resolution = resolution_new(ep, true, to, qual);
	if (!resolution)
		return DAPL_NO_MEMORY;
	status = ep_ops(ep)->connect(&ep->pub, to, qual, data);
	ep->pub.resolving = NULL;
	if (status) {
		resolution->pending = false;
		resolution_free(resolution);
		return status;
	}
	connection_input(ep, INPUT_RESOLVE);
	ep->counters[DCNT_EP_CONNECT]++;
	ia->counters[DCNT_IA_CM_AH_REQ_TX]++;
	if (resolution->pending && timeout != DAT_TIMEOUT_INFINITE)
		dapl_timer_start(ep->pub.ia, &resolution->timer,
				 dapl_now() + DAPL_MICROSECONDS(timeout));
	return DAT_SUCCESS;
}

DAT_RETURN datagram_accept(struct ep *ep, void *request, const struct dapl_caller *caller,
			   DAT_CONN_QUAL qual, struct dapl_private_data data)
{
	struct resolution *resolution = resolution_new(ep, false, &caller->address, qual);

	if (!resolution)
		return DAPL_NO_MEMORY;
	/* The event has nothing else to say which peer it is about. */
	keep_data(resolution, &caller->data);
	connection_input(ep, INPUT_RESOLVE);
	ep_ops(ep)->accept(&ep->pub, request, data);
	ep->pub.resolving = NULL;
	return DAT_SUCCESS;
}

void datagram_give_up(struct ep *ep)
{
	list_for_each (node, &ep->resolutions) {
		struct resolution *resolution = container_of(node, struct resolution, node);

		if (resolution->pending)
			give_up(resolution);
	}
}

void datagram_close(struct ep *ep)
{
	list_for_each (node, &ep->resolutions)
		resolution_free(container_of(node, struct resolution, node));
}

DAT_RETURN datagram_free_resolution(DAT_EP_HANDLE handle, DAT_CONTEXT context)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (!ia_has(ia, DAPL_FEATURE_DATAGRAMS))
		return leave(ia, DAPL_NOT_SUPPORTED);
	list_for_each (node, &ep->resolutions) {
		struct resolution *resolution = container_of(node, struct resolution, node);

		if (resolution == context.as_ptr && !resolution->pending) {
			resolution_free(resolution);
			return leave(ia, DAT_SUCCESS);
		}
	}
	return leave(ia, BAD_ARGUMENT(2));
}

DAT_RETURN datagram_free_address(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address)
{
	struct ep *ep = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EP);

	if (!ia)
		return BAD_HANDLE(_EP);
	if (!ia_has(ia, DAPL_FEATURE_DATAGRAMS))
		return leave(ia, DAPL_NOT_SUPPORTED);

	const bool freed = address && ep->opened && ep_ops(ep)->address_free(&ep->pub, address);
	return leave(ia, freed ? DAT_SUCCESS : BAD_ARGUMENT(2));
}
