/* The cma provider: its adapters and its table of operations. */
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/openib_cma/cma.h"

/* What InfiniBand's CM messages have room for after librdmacm's header. */
#define IB_REQUEST_DATA 56
#define IB_ACCEPT_DATA 196
#define IB_REJECT_DATA 148
/* The kernel counts in 8 bits, and its iWARP drivers add 4 bytes of read depths. */
#define IWARP_DATA (UINT8_MAX - 4)

#define PREFIX "ofa-v2-"

static void cma_close(struct dapl_ia *ia)
{
	struct cma *cma = cma_of(ia);

	list_for_each (node, &cma->orphans)
		connection_free(container_of(node, struct connection, orphan_node));
	if (cma->anchor)
		connection_free(cma->anchor);
	dapl_timer_stop(ia, &cma->backoff.timer);
	dapl_watch_stop(ia, &cma->watch);
	if (cma->channel) {
		dapl_fd_disown(cma->channel->fd);
		rdma_destroy_event_channel(cma->channel);
	}
	device_close(&cma->device);
	free(cma);
}

static DAT_RETURN find_device(struct cma *cma, struct dapl_ia *ia)
{
	char text[ADDRESS_TEXT_SIZE];

	cma->channel = rdma_create_event_channel();
	if (!cma->channel || !descriptor_adopt(cma->channel->fd)) {
		log_error("%s: cannot reach the RDMA connection manager; is there a device, and is "
			  "rdma_ucm loaded? %m",
			  ia->name);
		return is_shortage() ? DAPL_NO_RESOURCE : NOT_THERE;
	}
	cma->anchor = connection_new(cma, ROLE_ANCHOR);
	if (!cma->anchor)
		return DAPL_NO_RESOURCE;

	struct rdma_cm_id *id = cma->anchor->id;
	if (rdma_bind_addr(id, &ia->address.any) != 0 && is_shortage())
		return device_error(&cma->device, "bind to its address");
	if (!id->verbs) {
		log_error("%s: no RDMA device has the address %s (\"%s\")", ia->name,
			  address_text(&ia->address, text), ia->params);
		return NOT_THERE;
	}

	const DAT_RETURN status =
		device_open(&cma->device, ia, ibv_get_device_name(id->verbs->device), id->port_num,
			    cma_hang_up);
	if (!status)
		device_describe_gid(&cma->device, &id->route.addr.addr.ibaddr.sgid);
	return status;
}

static void describe_private_data(const struct cma *cma, struct dapl_ia *ia)
{
	const bool iwarp = cma->device.iwarp;

	ia->max_request_data = iwarp ? IWARP_DATA : IB_REQUEST_DATA;
	ia->max_accept_data = iwarp ? IWARP_DATA : IB_ACCEPT_DATA;
	ia->max_reject_data = (iwarp ? IWARP_DATA : IB_REJECT_DATA) - REJECT_HEADER_SIZE;
	if (iwarp)
		ia->features |= DAPL_FEATURE_EXACT_PRIVATE_DATA;
}

static DAT_RETURN cma_open(struct dapl_ia *ia)
{
	DAT_RETURN status = address_of_adapter(ia, &ia->address);

	if (status)
		return status;

	struct cma *cma = heap_zeroed(sizeof(*cma));
	if (!cma)
		return DAPL_NO_MEMORY;
	*cma = (struct cma){
		.device.ia = ia,
		.address = { (int)setting_number(SETTING_CM_ARP_TIMEOUT),
			     (int)setting_number(SETTING_CM_ARP_RETRIES) },
		.route = { (int)setting_number(SETTING_CM_ROUTE_TIMEOUT),
			   (int)setting_number(SETTING_CM_ROUTE_RETRIES) },
		.tos = (int)setting_number(SETTING_CM_TOS),
	};
	list_init(&cma->orphans);
	ia->provider = cma;
	status = find_device(cma, ia);
	if (!status) {
		describe_private_data(cma, ia);
		cma->watch = (struct dapl_watch){ .ready = events_ready, .fd = cma->channel->fd };
		status = dapl_watch_start(ia, &cma->watch, EPOLLIN);
	}
	if (status)
		cma_close(ia);
	return status;
}

static DAT_RETURN cma_ep_open(struct dapl_ep *ep)
{
	return qp_open(ep, sizeof(struct cma_ep));
}

static const struct dapl_device_transport transport = {
	OPENIB_OPERATIONS,
	.name = "CMA",
	.ia_open = cma_open,
	.ia_close = cma_close,
	.ep_open = cma_ep_open,
	.listen = cma_listen,
	.unlisten = cma_unlisten,
	.connect = cma_connect,
	.accept = cma_accept,
	.reject = cma_reject,
	.disconnect = cma_disconnect,
};

DAPL_DEVICE_PROVIDER(&transport)

struct search {
	struct rdma_event_channel *channel;
	DAT_ADAPTER_FOUND_FUNC found;
	void *context;
	int shortage;
};

static void try_interface(void *context, const char *interface, const union dapl_address *address)
{
	struct search *search = context;
	union dapl_address bound = *address;
	char name[sizeof(PREFIX) + IF_NAMESIZE];
	struct ibv_port_attr port;
	struct rdma_cm_id *id;

	if (rdma_create_id(search->channel, &id, NULL, UNUSED_PORT_SPACE) != 0) {
		search->shortage = errno;
		return;
	}
	if (rdma_bind_addr(id, &bound.any) != 0 && is_shortage())
		search->shortage = errno;
	if (id->verbs && ibv_query_port(id->verbs, id->port_num, &port) == 0 &&
	    port.state == IBV_PORT_ACTIVE) {
		snprintf(name, sizeof(name), PREFIX "%s", interface);
		search->found(search->context, name, interface);
	}
	rdma_destroy_id(id);
}

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	if (wanted) {
		const char *interface = wanted + strlen(PREFIX);

		if (interface_may_exist(interface))
			found(context, wanted, interface);
		return 0;
	}

	dapl_fd_guard_begin();

	struct search search = { rdma_create_event_channel(), found, context, 0 };
	if (search.channel ? !interfaces_each(try_interface, &search) : is_shortage())
		search.shortage = errno;
	if (search.channel)
		rdma_destroy_event_channel(search.channel);
	dapl_fd_guard_end();
	return search.shortage;
}
