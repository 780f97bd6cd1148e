#include <dapl/kit/address.h>

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <dapl/kit/log.h>
#include <dapl/kit/route.h>

#define FOLDED_PORT_FIRST 33534
#define FOLDED_PORT_COUNT 32001

socklen_t address_size(const union dapl_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(address->in) : sizeof(address->in6);
}

uint16_t address_port(const union dapl_address *address)
{
	return ntohs(address->any.sa_family == AF_INET ? address->in.sin_port
						       : address->in6.sin6_port);
}

union dapl_address address_with_port(const union dapl_address *address, uint16_t port)
{
	union dapl_address result = *address;

	if (address->any.sa_family == AF_INET) {
		result.in.sin_port = htons(port);
		memset(result.in.sin_zero, 0, sizeof(result.in.sin_zero));
	} else {
		result.in6.sin6_port = htons(port);
	}
	return result;
}

union dapl_address address_from(const struct sockaddr *address)
{
	union dapl_address result;

	memset(&result, 0, sizeof(result));
	if (address && address->sa_family == AF_INET)
		memcpy(&result, address, sizeof(result.in));
	else if (address && address->sa_family == AF_INET6)
		memcpy(&result, address, sizeof(result.in6));
	return result;
}

bool address_same_host(const union dapl_address *one, const union dapl_address *other)
{
	if (one->any.sa_family != other->any.sa_family)
		return false;
	if (one->any.sa_family == AF_INET)
		return one->in.sin_addr.s_addr == other->in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&one->in6.sin6_addr, &other->in6.sin6_addr);
}

bool address_is_loopback(const union dapl_address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
}

bool address_is_link_local(const union dapl_address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->in.sin_addr.s_addr) >> IN_CLASSB_NSHIFT ==
		       IPV4_LINK_LOCAL_NET;
	return IN6_IS_ADDR_LINKLOCAL(&address->in6.sin6_addr);
}

bool host_has_address(const union dapl_address *address)
{
	struct ifaddrs *interfaces;
	bool found = false;

	if (address_is_loopback(address))
		return true;
	if (getifaddrs(&interfaces) != 0)
		return false;
	for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
		const union dapl_address own = address_from(each->ifa_addr);

		found = address_same_host(&own, address);
	}
	freeifaddrs(interfaces);
	return found;
}

const char *address_text(const union dapl_address *address, char text[ADDRESS_TEXT_SIZE])
{
	if (address->any.sa_family == AF_INET)
		return inet_ntop(AF_INET, &address->in.sin_addr, text, ADDRESS_TEXT_SIZE);
	return inet_ntop(AF_INET6, &address->in6.sin6_addr, text, ADDRESS_TEXT_SIZE);
}

union dapl_address socket_local_address(int fd)
{
	union dapl_address address = address_from(NULL);

	getsockname(fd, &address.any, &(socklen_t){ sizeof(address) });
	return address;
}

union dapl_address socket_peer_address(int fd)
{
	union dapl_address address = address_from(NULL);

	getpeername(fd, &address.any, &(socklen_t){ sizeof(address) });
	return address;
}

DAT_RETURN address_of_other_family(const struct dapl_ia *ia)
{
	log_error("%s: cannot connect to an address of another family than its own", ia->name);
	return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
}

DAT_RETURN out_of_ports(const struct dapl_ia *ia)
{
	log_error("%s: cannot connect: no local port is left; widen the sysctl "
		  "net.ipv4.ip_local_port_range",
		  ia->name);
	return DAPL_NO_RESOURCE;
}

DAT_RETURN listen_error(const struct dapl_ia *ia, const struct dapl_sp *sp)
{
	if (errno == EADDRINUSE)
		return DAPL_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	log_error("%s: cannot listen on qualifier %" PRIu64 ": %m", ia->name, sp->qual);
	return errno == EACCES ? DAPL_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE)
			       : DAPL_NO_RESOURCE;
}

union dapl_address address_in_own_scope(const struct dapl_ia *ia, const union dapl_address *peer)
{
	union dapl_address address = *peer;

	if (address.any.sa_family == AF_INET6)
		address.in6.sin6_scope_id = ia->address.in6.sin6_scope_id;
	return address;
}

uint16_t port_of_qualifier(DAT_CONN_QUAL qual)
{
	return (uint16_t)(qual <= UINT16_MAX ? qual : FOLDED_PORT_FIRST + qual % FOLDED_PORT_COUNT);
}

static int merit(const union dapl_address *address)
{
	if (address->any.sa_family == AF_UNSPEC)
		return 0;
	return 1 + (address->any.sa_family == AF_INET) + 2 * !address_is_link_local(address);
}

/* The interface's best address, or AF_UNSPEC. Among equals the kernel chooses. */
static union dapl_address best_of(const struct ifaddrs *all, const char *name)
{
	union dapl_address best = address_from(NULL);
	bool tied = false;

	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		const union dapl_address address = address_from(each->ifa_addr);

		if (strcmp(each->ifa_name, name) != 0 || merit(&address) < MAX(merit(&best), 1))
			continue;
		tied = merit(&address) == merit(&best);
		if (!tied)
			best = address;
	}
	if (!tied || address_is_loopback(&best))
		return best;

	/* With an alias such as eth0:1, the kernel's choice may have another name. */
	const union dapl_address chosen = route_source(name, best.any.sa_family);
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		const union dapl_address address = address_from(each->ifa_addr);

		if (merit(&address) && address_same_host(&address, &chosen) &&
		    strcmp(each->ifa_name, name) == 0)
			return address;
	}
	return best;
}

static bool has_ip_address(const struct ifaddrs *entry)
{
	return address_from(entry->ifa_addr).any.sa_family != AF_UNSPEC;
}

static bool is_first_of_its_name(const struct ifaddrs *all, const struct ifaddrs *entry)
{
	while (!has_ip_address(all) || strcmp(all->ifa_name, entry->ifa_name) != 0)
		all = all->ifa_next;
	return all == entry;
}

bool interfaces_each(void (*found)(void *context, const char *name,
				   const union dapl_address *address),
		     void *context)
{
	struct ifaddrs *all;

	if (getifaddrs(&all) != 0)
		return false;
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		if (!(each->ifa_flags & IFF_UP) || !has_ip_address(each) ||
		    !is_first_of_its_name(all, each))
			continue;

		const union dapl_address address = best_of(all, each->ifa_name);
		found(context, each->ifa_name, &address);
	}
	freeifaddrs(all);
	return true;
}

bool interface_may_exist(const char *name)
{
	return if_nametoindex(name) || errno != ENODEV;
}

/* Returns what is wrong, or NULL. */
static const char *from_interface(const struct ifaddrs *all, const char *name,
				  union dapl_address *address)
{
	const char *problem = "there is no such network interface";

	*address = best_of(all, name);
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		if (strcmp(each->ifa_name, name) != 0)
			continue;
		if (!(each->ifa_flags & IFF_UP))
			problem = "the interface is down";
		else
			problem = merit(address) ? NULL : "the interface has no IP address";
	}
	return problem;
}

static bool is_this_host(const char *name)
{
	char host[HOST_NAME_MAX + 1] = "";

	return gethostname(host, sizeof(host) - 1) == 0 && strcasecmp(host, name) == 0;
}

DAT_RETURN address_of_adapter(const struct dapl_ia *ia, union dapl_address *address)
{
	char name[NI_MAXHOST];
	struct addrinfo *found;
	struct ifaddrs *all;

	if (getifaddrs(&all) != 0) {
		log_error("%s: cannot list the network interfaces: %m", ia->name);
		return DAPL_NO_RESOURCE;
	}
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(ia->params, " \t"), ia->params);

	const char *problem = from_interface(all, name, address);
	const struct addrinfo hints = { .ai_flags = is_this_host(name) ? 0 : AI_NUMERICHOST,
					.ai_socktype = SOCK_STREAM };
	freeifaddrs(all);
	if (!problem)
		return DAT_SUCCESS;
	if (getaddrinfo(name, NULL, &hints, &found) != 0) {
		log_error("%s: cannot use \"%s\": %s", ia->name, name, problem);
		return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
	}
	*address = address_from(NULL);
	for (const struct addrinfo *each = found; each; each = each->ai_next) {
		const union dapl_address candidate = address_from(each->ai_addr);

		if (merit(&candidate) > merit(address))
			*address = candidate;
	}
	freeaddrinfo(found);
	return DAT_SUCCESS;
}
