/* The scm provider: its adapters and its table of operations. */
#include <stdlib.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/scm/scm.h"

struct choice {
	const char *wanted;
	union dapl_address address;
	int merit;
};

/*
 * Link-local addresses come last. IPv4 comes first, because consumers pass on no more. Among equals
 * the first wins that is not IP over InfiniBand, as with Debian's: a host's name mostly leads
 * there.
 */
static void consider(void *context, const char *name, const union dapl_address *address)
{
	struct choice *choice = context;
	int merit = 1;

	if (strcmp(name, "lo") != 0)
		merit += 1 + 4 * !address_is_link_local(address) +
			 2 * (address->any.sa_family == AF_INET) + !strstr(name, "ib");
	if (merit > choice->merit && (!choice->wanted || strcmp(name, choice->wanted) == 0)) {
		choice->address = *address;
		choice->merit = merit;
	}
}

static DAT_RETURN choose_address(const struct port *port, struct dapl_ia *ia)
{
	struct choice choice = { .wanted = setting_text(SETTING_SCM_NETDEV) };

	ia->address = address_of_gid(port->self.routable_gid);
	if (ia->address.any.sa_family != AF_UNSPEC && !choice.wanted)
		return DAT_SUCCESS;
	if (!interfaces_each(consider, &choice))
		return device_error(&port->device, "list the network interfaces");
	ia->address = choice.address;
	if (choice.merit)
		return DAT_SUCCESS;
	log_error("%s: its sockets need an IP address, and %s%s has none", ia->name,
		  choice.wanted ? "DAPL_SCM_NETDEV=" : "this host",
		  choice.wanted ? choice.wanted : "");
	return NOT_THERE;
}

static void scm_close(struct dapl_ia *ia)
{
	port_close(port_of(ia));
	free(ia->provider);
}

static DAT_RETURN scm_open(struct dapl_ia *ia)
{
	struct port *port = heap_zeroed(sizeof(*port));

	if (!port)
		return DAPL_NO_MEMORY;
	ia->provider = port;

	DAT_RETURN status = port_open(port, ia, scm_hang_up);
	if (!status)
		status = choose_address(port, ia);
	if (status)
		scm_close(ia);
	return status;
}

static const struct dapl_device_transport transport = {
	DIRECT_OPERATIONS,	.name = "SCM",
	.ia_open = scm_open,	.ia_close = scm_close,
	.listen = scm_listen,	.unlisten = listener_close,
	.connect = scm_connect, .accept = scm_accept,
	.reject = scm_reject,	.disconnect = scm_disconnect,
	.abandon = scm_abandon,
};

DAPL_DEVICE_PROVIDER(&transport)

int dat_provider_discover(const char *wanted, DAT_ADAPTER_FOUND_FUNC found, void *context)
{
	return ports_discover('s', 0, wanted, found, context);
}
