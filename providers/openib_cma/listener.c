/* Listening, and requests up to their answer. */
#include <stdlib.h>

#include <dapl/kit/address.h>

#include "providers/openib_cma/cma.h"

/* The kernel drops a request that finds this many unread, and the peer sends it again. */
#define BACKLOG 1024

DAT_RETURN cma_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	union dapl_address address = address_with_port(&ia->address, port_of_qualifier(sp->qual));

	if (!sp->qual)
		return DAPL_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);

	struct connection *listener = connection_new(cma_of(ia), ROLE_LISTENER);
	if (!listener)
		return DAPL_NO_RESOURCE;
	if (rdma_bind_addr(listener->id, &address.any) == 0 &&
	    rdma_listen(listener->id, BACKLOG) == 0) {
		listener->sp = sp;
		sp->provider = listener;
		return DAT_SUCCESS;
	}

	const DAT_RETURN status = listen_error(ia, sp);
	connection_free(listener);
	return status;
}

void cma_unlisten(struct dapl_ia *ia, struct dapl_sp *sp)
{
	(void)ia;
	connection_free(sp->provider);
}

void listener_handle_request(const struct event *event)
{
	struct connection *request =
		connection_adopt(event->connection->cma, ROLE_REQUEST, event->id);

	if (!request) {
		rdma_reject(event->id, NULL, 0);
		rdma_destroy_id(event->id);
		return;
	}
	request->reads_in = event->reads_in;
	request->reads_out = event->reads_out;

	const union dapl_address from = address_from(rdma_get_peer_addr(event->id));
	const struct dapl_caller caller = {
		.address = address_with_port(&from, 0),
		.port = address_port(&from),
		.data = { event->data, event->data_size },
	};
	if (!dapl_request_arrived(event->connection->sp, request, &caller))
		cma_reject(request->cma->device.ia, request, NULL);
}

/* Only a consumer's reject has the header: the kernel gives its own the same reason code. */
void cma_reject(struct dapl_ia *ia, void *context, const struct dapl_private_data *data)
{
	struct connection *request = context;
	uint8_t room[UINT8_MAX];
	const struct dapl_private_data message = reject_wrap(data, room);

	(void)ia;
	if (request->role == ROLE_REQUEST)
		rdma_reject(request->id, message.bytes, (uint8_t)message.size);
	connection_free(request);
}
