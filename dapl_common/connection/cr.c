/* Connection requests, from their arrival to their answer. */
#include <string.h>
#include <sys/param.h>

#include "dapl_common/connection/journal.h"
#include "dapl_common/connection/sp.h"
#include "dapl_common/object/calls.h"

static bool find_endpoint(struct ia *ia, struct sp *sp, struct cr *cr)
{
	if (sp->flags == DAT_PSP_PROVIDER_FLAG && ep_new_unconfigured(ia, &cr->ep))
		return false;
	if (sp->ep) {
		cr->ep = sp->ep;
		sp->spent = true;
	}
	if (cr->ep)
		connection_input(cr->ep, INPUT_OFFER);
	return true;
}

/* Returns NULL, or the log's line about its refusal. */
static const char *offer(struct ia *ia, struct sp *sp, struct transport *transport, void *request,
			 const struct dapl_caller *caller)
{
	static const char no_memory[] = "refused a request: it lacks the memory or an endpoint";

	if (sp->spent)
		return "refused a request: the reserved service point has had its one";
	lane_hold(sp->evd->object.lane);
	if (sp->evd->count >= sp->evd->pub.length) {
		ia->counters[DCNT_IA_CM_ERR_REQ_FULLQ]++;
		evd_report_overflow(sp->evd);
		return "refused a request: the service point's EVD is full";
	}

	struct cr *cr = object_new(ia, DAT_HANDLE_TYPE_CR, sizeof(*cr));
	if (!cr)
		return no_memory;
	if (!find_endpoint(ia, sp, cr)) {
		object_free(&cr->object);
		return no_memory;
	}
	cr->transport = transport;
	cr->request = request;
	cr->qual = sp->qual;
	cr->since = dapl_now();
	cr->caller = *caller;
	cr->caller.data.bytes = cr->private_data;
	cr->caller.data.size = MIN(caller->data.size, sizeof(cr->private_data));
	if (caller->data.size)
		memcpy(cr->private_data, caller->data.bytes, cr->caller.data.size);

	DAT_EVENT event = {
		.event_number = caller->datagram ? (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT
						 : DAT_CONNECTION_REQUEST_EVENT,
		.event_data.cr_arrival_event_data = {
			.sp_handle.psp_handle = sp,
			.local_ia_address_ptr = &ia->info.address.any,
			.conn_qual = sp->qual,
			.cr_handle = cr,
		},
	};
	if (caller->datagram)
		event_extend(&event,
			     &(DAT_IB_EXTENSION_EVENT_DATA){ .type = DAT_IB_UD_CONNECT_REQUEST });
	evd_post(sp->evd, &event);
	ia->counters[DCNT_IA_SP_CR]++;
	return NULL;
}

bool dapl_request_arrived(struct dapl_sp *pub, void *request, const struct dapl_caller *caller)
{
	const struct listening *listening = container_of(pub, struct listening, pub);
	struct sp *sp = listening->sp;
	struct ia *ia = sp->object.ia;
	struct transport *transport = &ia->runtime.transports[listening - sp->on];
	const char *refusal = offer(ia, sp, transport, request, caller);

	ia->counters[DCNT_IA_CM_REQ_RX]++;
	journal_request(refusal ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, transport, caller, sp->qual,
			refusal ? refusal : "a request has come");
	return !refusal;
}

/* Frees a request whose own endpoint, if it has one, was not the one accepted. */
static void discard(struct cr *cr)
{
	struct ep *ep = cr->ep;

	/* First, because destroying an endpoint may let other threads in. */
	object_free(&cr->object);
	if (ep && !connection_input(ep, INPUT_RELEASE))
		ep_destroy(ep);
}

void cr_refuse(struct cr *cr)
{
	struct ia *ia = cr->object.ia;

	journal_request(LOG_LEVEL_INFO, cr->transport, &cr->caller, cr->qual,
			"refused a request: this program freed its service point or adapter");
	cr->transport->ops.reject(&cr->transport->pub, cr->request, NULL);
	ia->counters[DCNT_IA_CM_ERR_REJ_TX]++;
	discard(cr);
}

static DAT_CR_PARAM describe(struct ia *ia, struct cr *cr)
{
	(void)ia;
	return (DAT_CR_PARAM){
		.remote_ia_address_ptr = &cr->caller.address.any,
		.remote_port_qual = cr->caller.port,
		.private_data_size = (DAT_COUNT)cr->caller.data.size,
		.private_data = cr->private_data,
		.local_ep_handle = cr->ep,
	};
}

DEFINE_QUERY(cr, CR, describe)

static DAT_RETURN check_acceptor(const struct cr *cr, struct ep *ep)
{
	if (!ep)
		return BAD_HANDLE(_EP);
	lane_hold(ep->object.lane);
	if (ep != cr->ep && cr->ep && cr->ep->phase == PHASE_OFFERED)
		return BAD_ARGUMENT(2);
	if (ep->pub.datagram != cr->caller.datagram)
		return BAD_ARGUMENT(2);
	if (ep != cr->ep && ep->phase != PHASE_IDLE &&
	    !(ep->pub.datagram && ep->phase == PHASE_CONNECTED))
		return state_error(ep->phase);
	return ep->pub.pz ? ep_open_transport(ep, cr->transport) : BAD_STATE(EP_UNCONFIGURED);
}

static DAT_RETURN accept_on(struct ep *ep, const struct cr *cr, struct dapl_private_data data)
{
	if (ep->pub.datagram)
		return datagram_accept(ep, cr->request, &cr->caller, cr->qual, data);
	connection_input(ep, INPUT_ACCEPT);
	ep->remote_address = cr->caller.address;
	ep->remote_port = cr->caller.port;
	ep->pub.local_port = cr->qual;
	journal_begun(ep);
	ep_ops(ep)->accept(&ep->pub, cr->request, data);
	return DAT_SUCCESS;
}

DAT_RETURN cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size, DAT_PVOID bytes)
{
	struct cr *cr = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_CR);

	if (!ia)
		return BAD_HANDLE(_CR);

	struct ep *ep = ep_handle ? object_of(ia, ep_handle, DAT_HANDLE_TYPE_EP) : cr->ep;
	DAT_RETURN status = check_private_data(size, bytes, ia->info.max_accept_data, "an accept");
	if (!status)
		status = check_acceptor(cr, ep);
	if (!status)
		status = accept_on(ep, cr, (struct dapl_private_data){ bytes, (size_t)size });
	if (status)
		return leave(ia, status);
	ia->counters[DCNT_IA_SP_CR_ACCEPTED]++;
	ia->counters[DCNT_IA_CM_REP_TX]++;
	if (cr->ep == ep)
		cr->ep = NULL;
	discard(cr);
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID bytes)
{
	struct cr *cr = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_CR);

	if (!ia)
		return BAD_HANDLE(_CR);

	const DAT_RETURN status =
		check_private_data(size, bytes, ia->info.max_reject_data, "a reject");
	if (status)
		return leave(ia, status);
	journal_request(LOG_LEVEL_INFO, cr->transport, &cr->caller, cr->qual,
			"rejected a request: this program said so");
	cr->transport->ops.reject(&cr->transport->pub, cr->request,
				  &(struct dapl_private_data){ bytes, (size_t)size });
	ia->counters[DCNT_IA_SP_CR_REJECTED]++;
	ia->counters[DCNT_IA_CM_USER_REJ_TX]++;
	discard(cr);
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qual)
{
	struct cr *cr = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_CR);

	if (!ia)
		return BAD_HANDLE(_CR);

	struct sp *sp = sp_find(ia, qual);
	if (!sp || sp->spent)
		return leave(ia, BAD_ARGUMENT(2));
	if (offer(ia, sp, cr->transport, cr->request, &cr->caller))
		return leave(ia, DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD));
	discard(cr);
	return leave(ia, DAT_SUCCESS);
}
