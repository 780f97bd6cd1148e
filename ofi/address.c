/*
 * Socket addresses. rxm compares them byte for byte and refuses a non-zero sin_zero, where some
 * adapters keep a mark. So every address is cleaned on its way in, from DAT and from the program.
 */
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include "ofi/adapter.h"

#include <rdma/fi_errno.h>

bool address_take(union address *to, const void *from)
{
	union address given;

	memcpy(&given.any.sa_family, from, sizeof(given.any.sa_family));
	if (given.any.sa_family != AF_INET && given.any.sa_family != AF_INET6)
		return false;
	memcpy(&given, from, address_size(&given));
	memset(to, 0, sizeof(*to));
	to->any.sa_family = given.any.sa_family;
	if (given.any.sa_family == AF_INET)
		to->in.sin_addr = given.in.sin_addr;
	else
		to->in6.sin6_addr = given.in6.sin6_addr;
	address_set_port(to, address_port(&given));
	return true;
}

bool address_take_sized(union address *to, const void *from, size_t size)
{
	union address given = { 0 };

	memcpy(&given, from, MIN(size, sizeof(given)));
	return size >= address_size(&given) && address_take(to, &given);
}

int address_resolve(union address *to, int family, const char *node, const char *service,
		    uint64_t flags)
{
	const struct addrinfo wanted = {
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_PASSIVE | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
	};
	struct addrinfo *found;
	const int error = getaddrinfo(node, service, &wanted, &found);

	if (error) {
		log_debug("libfabric: cannot resolve %s, service %s: %s", node ? node : "no node",
			  service ? service : "none", gai_strerror(error));
		return -FI_ENODATA;
	}
	address_take(to, found->ai_addr);
	freeaddrinfo(found);
	return 0;
}

size_t address_size(const union address *address)
{
	return tool_address_size(&address->any);
}

uint16_t address_port(const union address *address)
{
	return ntohs(address->any.sa_family == AF_INET ? address->in.sin_port
						       : address->in6.sin6_port);
}

void address_set_port(union address *address, uint16_t port)
{
	if (address->any.sa_family == AF_INET)
		address->in.sin_port = htons(port);
	else
		address->in6.sin6_port = htons(port);
}

bool address_is_wildcard(const union address *address)
{
	return address->any.sa_family == AF_INET ? address->in.sin_addr.s_addr == htonl(INADDR_ANY)
						 : IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr);
}

bool address_is_loopback(const union address *address)
{
	return address->any.sa_family == AF_INET
		       ? ntohl(address->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
}

bool address_same_host(const union address *one, const union address *other)
{
	if (one->any.sa_family != other->any.sa_family)
		return false;
	return one->any.sa_family == AF_INET
		       ? one->in.sin_addr.s_addr == other->in.sin_addr.s_addr
		       : IN6_ARE_ADDR_EQUAL(&one->in6.sin6_addr, &other->in6.sin6_addr);
}

struct tool_text address_text(const union address *address)
{
	struct tool_text out = tool_address(&address->any);
	const size_t used = strlen(out.text);

	snprintf(out.text + used, sizeof(out.text) - used, " port %u", address_port(address));
	return out;
}

int address_give(const union address *address, void *to, size_t *size)
{
	const size_t room = *size;

	*size = address_size(address);
	if (room)
		memcpy(to, address, MIN(room, *size));
	return room < *size ? -FI_ETOOSMALL : 0;
}

bool address_store(const union address *address, void **to, size_t *size)
{
	void *copy = heap_zeroed(address_size(address));

	if (!copy)
		return false;
	free(*to);
	*size = address_size(address);
	*to = memcpy(copy, address, *size);
	return true;
}
