/* Socket addresses, and the interfaces that have them. */
#ifndef DAPL_KIT_ADDRESS_H
#define DAPL_KIT_ADDRESS_H

#include <dapl/provider.h>

#define ADDRESS_TEXT_SIZE INET6_ADDRSTRLEN
#define IPV4_LINK_LOCAL_NET 0xa9fe /* 169.254 */

socklen_t address_size(const union dapl_address *address);
uint16_t address_port(const union dapl_address *address);
union dapl_address address_with_port(const union dapl_address *address, uint16_t port);
/* An address of any other family comes out as AF_UNSPEC. */
union dapl_address address_from(const struct sockaddr *address);
/* Ports and scopes do not count. */
bool address_same_host(const union dapl_address *one, const union dapl_address *other);
bool address_is_loopback(const union dapl_address *address);
bool address_is_link_local(const union dapl_address *address);
/* Whether the address belongs to an interface here. */
bool host_has_address(const union dapl_address *address);
const char *address_text(const union dapl_address *address, char text[ADDRESS_TEXT_SIZE]);

/* AF_UNSPEC if the socket has none. */
union dapl_address socket_local_address(int fd);
union dapl_address socket_peer_address(int fd);

/* Logs that the adapter cannot connect to such an address, and returns the error for it. */
DAT_RETURN address_of_other_family(const struct dapl_ia *ia);

/* Logs that a connect found no local port, and returns the error for it. */
DAT_RETURN out_of_ports(const struct dapl_ia *ia);

/* The error for a bind or listen that failed with errno. All but a busy qualifier is logged. */
DAT_RETURN listen_error(const struct dapl_ia *ia, const struct dapl_sp *sp);

/* A peer's address as this adapter reaches it: the peer's IPv6 scope means nothing here. */
union dapl_address address_in_own_scope(const struct dapl_ia *ia, const union dapl_address *peer);

/* The port that a qualifier stands for on the wire, as Debian's cma provider has it. */
uint16_t port_of_qualifier(DAT_CONN_QUAL qual);

/*
 * The local address that the first word of a dat.conf line's "ia params" names: an interface, a
 * numeric address, or this host. Nothing else is looked up, so a stale line fails at once.
 */
DAT_RETURN address_of_adapter(const struct dapl_ia *ia, union dapl_address *address);

/* False only if there is certainly no such interface. */
bool interface_may_exist(const char *name);

/*
 * Calls `found` for each interface that is up, with its best address: link-local ones come last,
 * and IPv4 comes before IPv6.
 */
bool interfaces_each(void (*found)(void *context, const char *name,
				   const union dapl_address *address),
		     void *context);

#endif
