#include "dapl_common/connection/sp.h"

#include <dapl/kit/log.h>

#include "dapl_common/object/calls.h"

/* dat_psp_create_any picks from these, which every transport can use, scm's offset included. */
#define ANY_QUAL_FIRST 10240
#define ANY_QUAL_COUNT 20480
#define ANY_QUAL_STRIDE 7919
#define ANY_QUAL_TRIES 512

struct sp *sp_find(const struct ia *ia, DAT_CONN_QUAL qual)
{
	static const DAT_HANDLE_TYPE kinds[] = { DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP,
						 DAT_HANDLE_TYPE_CSP };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		list_for_each (node, &ia->objects[kinds[i]]) {
			struct sp *sp = container_of(node, struct sp, object.node);

			if (sp->qual == qual)
				return sp;
		}
	}
	return NULL;
}

static void unlisten(struct ia *ia, struct sp *sp, size_t count)
{
	for (struct transport *transport = ia->runtime.transports; count--; transport++)
		transport->ops.unlisten(&transport->pub, &sp->on[transport->index].pub);
}

static DAT_RETURN listen_on_all(struct ia *ia, struct sp *sp)
{
	for_each_transport (transport, &ia->runtime) {
		sp->on[transport->index] = (struct listening){ .pub.qual = sp->qual, .sp = sp };

		const DAT_RETURN status =
			transport->ops.listen(&transport->pub, &sp->on[transport->index].pub);
		if (status) {
			unlisten(ia, sp, transport->index);
			return status;
		}
	}
	return DAT_SUCCESS;
}

static DAT_RETURN sp_new(struct ia *ia, DAT_HANDLE_TYPE kind, DAT_CONN_QUAL qual,
			 DAT_EVD_HANDLE evd_handle, struct sp **out)
{
	struct evd *evd = evd_for(ia, evd_handle, DAT_EVD_CR_FLAG);

	if (!evd)
		return BAD_HANDLE(_EVD_CR);

	struct sp *sp = object_new(ia, kind, sizeof(*sp));
	if (!sp)
		return DAPL_NO_MEMORY;
	sp->qual = qual;
	sp->evd = evd;

	const DAT_RETURN status = listen_on_all(ia, sp);
	if (status) {
		object_free(&sp->object);
		return status;
	}
	evd->users++;
	ia->counters[DCNT_IA_CM_LISTEN]++;
	*out = sp;
	return DAT_SUCCESS;
}

static bool refuse_if_for(const DAT_EVENT *event, void *context)
{
	const struct sp *sp = context;
	const DAT_CR_ARRIVAL_EVENT_DATA *arrival = &event->event_data.cr_arrival_event_data;
	const int number = event->event_number;

	if ((number != DAT_CONNECTION_REQUEST_EVENT &&
	     number != DAT_IB_UD_CONNECTION_REQUEST_EVENT) ||
	    arrival->sp_handle.psp_handle != sp)
		return false;

	struct cr *cr = object_of(sp->object.ia, arrival->cr_handle, DAT_HANDLE_TYPE_CR);
	if (cr)
		cr_refuse(cr);
	return true;
}

void sp_destroy(struct sp *sp)
{
	struct ia *ia = sp->object.ia;

	unlisten(ia, sp, ia->runtime.transport_count);
	evd_withdraw(sp->evd, refuse_if_for, sp);
	if (sp->ep && !sp->spent)
		connection_input(sp->ep, INPUT_RELEASE);
	sp->evd->users--;
	object_free(&sp->object);
}

static DAT_RETURN psp_new(struct ia *ia, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle)
{
	struct sp *sp;

	if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG)
		return BAD_ARGUMENT(4);
	if (!handle)
		return BAD_ARGUMENT(5);

	const DAT_RETURN status = sp_new(ia, DAT_HANDLE_TYPE_PSP, qual, evd, &sp);
	if (status)
		return status;
	sp->flags = flags;
	*handle = sp;
	return DAT_SUCCESS;
}

DAT_RETURN psp_create(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL qual, DAT_EVD_HANDLE evd,
		      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);

	const DAT_RETURN status = psp_new(ia, qual, evd, flags, handle);
	ia->counters[DCNT_IA_PSP_CREATE] += !status;
	return leave(ia, status);
}

DAT_RETURN psp_create_any(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL *qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (!qual)
		return leave(ia, BAD_ARGUMENT(2));

	/* Ranks that start together begin their search at different places. */
	const uint64_t origin = dapl_now();
	for (uint64_t i = 0; i < ANY_QUAL_TRIES; i++) {
		const DAT_CONN_QUAL candidate =
			ANY_QUAL_FIRST + (origin + i * ANY_QUAL_STRIDE) % ANY_QUAL_COUNT;
		const DAT_RETURN status = psp_new(ia, candidate, evd, flags, handle);

		if (!status) {
			ia->counters[DCNT_IA_PSP_CREATE_ANY]++;
			*qual = candidate;
		}
		if (DAT_GET_TYPE(status) != DAT_CONN_QUAL_IN_USE)
			return leave(ia, status);
	}
	log_error("%s: found no free qualifier in %d tries", ia->info.name, ANY_QUAL_TRIES);
	return leave(ia, DAPL_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE));
}

static DAT_PSP_PARAM describe_psp(struct ia *ia, const struct sp *sp)
{
	return (DAT_PSP_PARAM){ ia_consumer_handle(ia), sp->qual, sp->evd, sp->flags };
}

DEFINE_QUERY(psp, PSP, describe_psp)
DEFINE_FREE(psp, PSP, PSP, DAT_SUCCESS, sp_destroy)

DAT_RETURN rsp_create(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL qual, DAT_EP_HANDLE ep_handle,
		      DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);
	struct sp *sp;

	if (!ia)
		return BAD_HANDLE(_IA);

	struct ep *ep = object_of(ia, ep_handle, DAT_HANDLE_TYPE_EP);
	if (!ep)
		return leave(ia, BAD_HANDLE(_EP));
	if (!handle)
		return leave(ia, BAD_ARGUMENT(5));
	lane_hold(ep->object.lane);
	if (!state_step(ep->phase, INPUT_RESERVE).next)
		return leave(ia, state_error(ep->phase));

	const DAT_RETURN status = sp_new(ia, DAT_HANDLE_TYPE_RSP, qual, evd, &sp);
	if (status)
		return leave(ia, status);
	sp->ep = ep;
	connection_input(ep, INPUT_RESERVE);
	ia->counters[DCNT_IA_RSP_CREATE]++;
	*handle = sp;
	return leave(ia, DAT_SUCCESS);
}

static DAT_RSP_PARAM describe_rsp(struct ia *ia, const struct sp *sp)
{
	return (DAT_RSP_PARAM){ ia_consumer_handle(ia), sp->qual, sp->evd, sp->ep };
}

DEFINE_QUERY(rsp, RSP, describe_rsp)
DEFINE_FREE(rsp, RSP, RSP, DAT_SUCCESS, sp_destroy)

static bool comm_supported(const DAT_COMM *comm)
{
	return (comm->domain == AF_INET || comm->domain == AF_INET6) && comm->type == SOCK_STREAM &&
	       (comm->protocol == 0 || comm->protocol == IPPROTO_TCP);
}

DAT_RETURN csp_create(DAT_IA_HANDLE ia_handle, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
		      DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);
	DAT_CONN_QUAL qual;
	struct sp *sp;

	if (!ia)
		return BAD_HANDLE(_IA);
	if (!comm)
		return leave(ia, BAD_ARGUMENT(2));
	if (!comm_supported(comm))
		return leave(ia, DAPL_ERROR(DAT_COMM_NOT_SUPPORTED, DAT_NO_SUBTYPE));
	if (!handle)
		return leave(ia, BAD_ARGUMENT(5));

	DAT_RETURN status = qualifier_of(address, &qual);
	if (!status)
		status = sp_new(ia, DAT_HANDLE_TYPE_CSP, qual, evd, &sp);
	if (DAT_GET_TYPE(status) == DAT_CONN_QUAL_IN_USE)
		status = DAPL_ERROR(DAT_PORT_IN_USE, DAT_NO_SUBTYPE);
	if (status)
		return leave(ia, status);
	sp->comm = *comm;
	address_copy(&sp->address, address);
	ia->counters[DCNT_IA_PSP_CREATE]++;
	*handle = sp;
	return leave(ia, DAT_SUCCESS);
}

static DAT_CSP_PARAM describe_csp(struct ia *ia, struct sp *sp)
{
	return (DAT_CSP_PARAM){ ia_consumer_handle(ia), &sp->comm, &sp->address.any, sp->evd };
}

DEFINE_QUERY(csp, CSP, describe_csp)
DEFINE_FREE(csp, CSP, PSP, DAT_SUCCESS, sp_destroy)
