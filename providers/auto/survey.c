/* This host's addresses, and what the kernel says of their interfaces and routes. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include <dapl/kit/address.h>
#include <dapl/kit/compiler.h>
#include <dapl/kit/netlink.h>
#include <dapl/kit/route.h>

#include "providers/auto/network.h"

/* <linux/if.h> has this, but cannot be included beside <net/if.h> everywhere. */
#ifndef IFF_LOWER_UP
#define IFF_LOWER_UP 0x10000
#endif

struct interface {
	uint32_t index, master, flags;
	char name[IF_NAMESIZE];
	bool bridge;
	bool leads_to_guest; /* a container's or a virtual machine's port is of this kind */
};

struct findings {
	struct interface *interfaces;
	struct candidate *candidates;
	size_t interface_count, candidate_count;
	struct route ipv4, ipv6;
	bool incomplete;
};

/* Returns the array with room for one more, or NULL. */
static void *grow(struct findings *findings, void *array, size_t count, size_t size)
{
	void *grown = count & (count - 1) ? array : realloc(array, (count ? 2 * count : 1) * size);

	findings->incomplete |= !grown;
	return grown;
}

static void hear_interface(void *context, const struct nlmsghdr *message)
{
	struct findings *findings = context;
	const struct ifinfomsg *about = NLMSG_DATA(message);
	const char *kind = netlink_text(netlink_nested(
		netlink_attribute(message, sizeof(*about), IFLA_LINKINFO), IFLA_INFO_KIND));
	struct interface *all =
		grow(findings, findings->interfaces, findings->interface_count, sizeof(*all));

	if (!all)
		return;
	findings->interfaces = all;

	struct interface *interface = &all[findings->interface_count++];
	*interface = (struct interface){
		.index = (uint32_t)about->ifi_index,
		.master = netlink_number(netlink_attribute(message, sizeof(*about), IFLA_MASTER)),
		.flags = about->ifi_flags,
		.bridge = strcmp(kind, "bridge") == 0,
		.leads_to_guest = strcmp(kind, "veth") == 0 || strcmp(kind, "tun") == 0,
	};
	snprintf(interface->name, sizeof(interface->name), "%s",
		 netlink_text(netlink_attribute(message, sizeof(*about), IFLA_IFNAME)));
}

static bool has_container_name(const char *name)
{
	static const char *const patterns[] = { "docker*", "podman*", "cni*",	"flannel*",
						"virbr*",  "lxcbr*",  "lxdbr*", "kube-*" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	}
	return false;
}

static bool bridges_only_guests(const struct findings *findings, const struct interface *bridge)
{
	for (size_t i = 0; bridge->bridge && i < findings->interface_count; i++) {
		const struct interface *port = &findings->interfaces[i];

		if (port->master == bridge->index && !port->leads_to_guest)
			return false;
	}
	return bridge->bridge;
}

static const struct interface *interface_of(const struct findings *findings, uint32_t index)
{
	for (size_t i = 0; i < findings->interface_count; i++) {
		if (findings->interfaces[i].index == index)
			return &findings->interfaces[i];
	}
	return NULL;
}

static void describe(const struct findings *findings, const struct interface *interface,
		     struct candidate *candidate)
{
	const bool source4 = address_same_host(&candidate->address, &findings->ipv4.source);
	const bool source6 = address_same_host(&candidate->address, &findings->ipv6.source);

	memcpy(candidate->interface, interface->name, sizeof(interface->name));
	/* IFF_RUNNING follows this up to a second later. */
	candidate->has_carrier = interface->flags & IFF_LOWER_UP;
	candidate->on_loopback = interface->flags & IFF_LOOPBACK;
	candidate->routes_ipv4 = source4 || interface->index == findings->ipv4.interface;
	candidate->routes_ipv6 = source6 || interface->index == findings->ipv6.interface;
	candidate->source = source4 || source6;
	candidate->container_bridge = has_container_name(interface->name) ||
				      (!candidate->routes_ipv4 && !candidate->routes_ipv6 &&
				       bridges_only_guests(findings, interface));
	if (candidate->address.any.sa_family == AF_INET6 &&
	    address_is_link_local(&candidate->address))
		candidate->address.in6.sin6_scope_id = interface->index;
}

static void hear_address(void *context, const struct nlmsghdr *message)
{
	struct findings *findings = context;
	const struct ifaddrmsg *about = NLMSG_DATA(message);
	const struct interface *interface = interface_of(findings, about->ifa_index);
	const union dapl_address address = netlink_local_address(message);
	const struct rtattr *label = netlink_attribute(message, sizeof(*about), IFA_LABEL);

	/* A tentative address cannot be bound. */
	if (!interface || !(interface->flags & IFF_UP) || address.any.sa_family == AF_UNSPEC ||
	    (about->ifa_flags & IFA_F_TENTATIVE))
		return;

	struct candidate *all =
		grow(findings, findings->candidates, findings->candidate_count, sizeof(*all));
	if (!all)
		return;
	findings->candidates = all;

	struct candidate *candidate = &all[findings->candidate_count++];
	*candidate = (struct candidate){ .address = address,
					 .deprecated = about->ifa_flags & IFA_F_DEPRECATED };
	snprintf(candidate->label, sizeof(candidate->label), "%s",
		 label ? netlink_text(label) : interface->name);
	describe(findings, interface, candidate);
}

static bool ask(int fd, struct findings *findings)
{
	findings->ipv4 = route_to_distant_peer(fd, AF_INET, 0);
	if (errno == ENOMEM)
		return false;
	findings->ipv6 = route_to_distant_peer(fd, AF_INET6, 0);
	if (errno == ENOMEM || !netlink_list(fd, RTM_GETLINK, hear_interface, findings) ||
	    !netlink_list(fd, RTM_GETADDR, hear_address, findings))
		return false;
	errno = ENOMEM;
	return !findings->incomplete;
}

bool survey(struct candidate **candidates, size_t *count)
{
	struct findings findings = { 0 };
	int fd = netlink_open();
	const bool whole = fd >= 0 && ask(fd, &findings);
	const int error = errno;

	dapl_fd_close(&fd);
	free(findings.interfaces);
	if (whole) {
		*candidates = findings.candidates;
		*count = findings.candidate_count;
	} else {
		free(findings.candidates);
	}
	errno = error;
	return whole;
}
