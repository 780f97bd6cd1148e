/* Endpoints, and how an attempt's outcome reaches a connected or a datagram one. */
#include <stdlib.h>

#include "providers/openib_direct/direct.h"

/* Each event gets a handle of its own, since consumers free duplicates and keep the first. */
struct address_handle {
	struct list node;
	struct ibv_ah *verbs;
};

DAT_RETURN direct_ep_open(struct dapl_ep *ep)
{
	const DAT_RETURN status = qp_open(ep, sizeof(struct direct_ep));

	if (!status)
		list_init(&direct_ep_of(ep)->addresses);
	return status;
}

static void handle_free(struct address_handle *handle)
{
	list_remove(&handle->node);
	ibv_destroy_ah(handle->verbs);
	free(handle);
}

void direct_ep_close(struct dapl_ep *ep)
{
	struct list *own = &direct_ep_of(ep)->addresses;
	struct list handles;

	/* They have to outlive the sends that use them. */
	list_init(&handles);
	while (!list_empty(own))
		list_append(&handles, list_pop(own));
	qp_close(ep->provider);
	list_for_each (node, &handles)
		handle_free(container_of(node, struct address_handle, node));
}

bool direct_address_free(struct dapl_ep *ep, const DAT_IB_ADDR_HANDLE *address)
{
	const struct list *all = &direct_ep_of(ep)->addresses;

	/* It is mostly the newest. */
	for (struct list *node = all->prev; node != all; node = node->prev) {
		struct address_handle *handle = container_of(node, struct address_handle, node);

		if (handle->verbs == address->ah) {
			qp_await_datagrams(ep->provider);
			handle_free(handle);
			return true;
		}
	}
	return false;
}

void attempt_attach(struct attempt *attempt, struct dapl_ep *ep)
{
	*attempt = (struct attempt){ ep, ep->resolving };
	if (ep->resolving)
		ep->resolving->provider = attempt;
	else
		direct_ep_of(ep)->attempt = attempt;
}

static struct ibv_ah *handle_new(struct dapl_ep *ep, const struct cm_side *peer)
{
	struct ibv_ah_attr attr = path_to(port_of(ep->ia), peer);
	struct address_handle *handle = malloc(sizeof(*handle));
	struct ibv_ah *verbs = handle ? ibv_create_ah(ep->pz->provider, &attr) : NULL;

	if (!verbs) {
		device_error(device_of(ep->ia), "create an address handle");
		free(handle);
		return NULL;
	}
	handle->verbs = verbs;
	list_append(&direct_ep_of(ep)->addresses, &handle->node);
	return verbs;
}

void attempt_established(struct attempt *attempt, const struct cm_side *peer,
			 const union dapl_address *address, const struct dapl_private_data *data)
{
	struct dapl_ep *ep = attempt->ep;

	if (attempt->resolution) {
		const DAT_IB_ADDR_HANDLE handle = { handle_new(ep, peer), peer->address.qpn,
						    address->in6 };

		dapl_resolution_report(attempt->resolution,
				       handle.ah ? DAPL_ESTABLISHED : DAPL_FAILED, &handle, data);
		return;
	}
	direct_ep_of(ep)->connected = true;
	parting_connected(ep->provider, true);
	keepalive_start(port_of(ep->ia));
	dapl_connection_report(ep, DAPL_ESTABLISHED, data);
}

void attempt_ended(struct attempt *attempt, enum dapl_report report,
		   const struct dapl_private_data *data)
{
	if (attempt->resolution) {
		dapl_resolution_report(attempt->resolution, report, NULL, data);
		return;
	}
	parting_connected(attempt->ep->provider, false);
	dapl_connection_report(attempt->ep, report, data);
}
