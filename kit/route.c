#include <dapl/kit/route.h>

#include <arpa/inet.h>
#include <net/if.h>

#include <dapl/kit/address.h>
#include <dapl/kit/netlink.h>

/* Global addresses that are assigned to nobody, and so follow the default route. */
#define DISTANT_IPV4 "192.88.99.1"
#define DISTANT_IPV6 "2000::1"

struct search {
	uint32_t interface;
	sa_family_t family;
	union dapl_address routed; /* the source of the route to a distant peer */
	union dapl_address best;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): netlink's layout */
struct route_question {
	struct nlmsghdr header;
	struct rtmsg route;
	struct rtattr interface_label;
	uint32_t interface;
	struct rtattr peer_label;
	uint8_t peer[sizeof(struct in6_addr)];
};

static void hear_route(void *context, const struct nlmsghdr *message)
{
	*(struct route *)context = (struct route){
		netlink_number(netlink_attribute(message, sizeof(struct rtmsg), RTA_OIF)),
		netlink_address(netlink_attribute(message, sizeof(struct rtmsg), RTA_PREFSRC)),
	};
}

struct route route_to_distant_peer(int fd, sa_family_t family, uint32_t interface)
{
	const size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct route_question question = {
		.header = { (uint32_t)(offsetof(struct route_question, peer) + size), RTM_GETROUTE,
			    NLM_F_REQUEST, 0, 0 },
		.route = { .rtm_family = (uint8_t)family, .rtm_dst_len = (uint8_t)(8 * size) },
		.interface_label = { RTA_LENGTH(sizeof(question.interface)), RTA_OIF },
		.interface = interface,
		.peer_label = { (unsigned short)RTA_LENGTH(size), RTA_DST },
	};
	struct route route = { 0, address_from(NULL) };

	inet_pton(family, family == AF_INET ? DISTANT_IPV4 : DISTANT_IPV6, question.peer);
	netlink_ask(fd, &question.header, hear_route, &route);
	return route;
}

static void consider_address(void *context, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *about = NLMSG_DATA(message);
	const union dapl_address address = netlink_local_address(message);
	struct search *search = context;

	if (address.any.sa_family != search->family || about->ifa_index != search->interface ||
	    about->ifa_scope == RT_SCOPE_LINK ||
	    (about->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DEPRECATED)) ||
	    address_is_link_local(&address))
		return;
	if (search->best.any.sa_family == AF_UNSPEC || address_same_host(&address, &search->routed))
		search->best = address;
}

union dapl_address route_source(const char *interface, sa_family_t family)
{
	struct search search = { if_nametoindex(interface), family, address_from(NULL),
				 address_from(NULL) };
	int fd = netlink_open();

	if (fd >= 0) {
		search.routed = route_to_distant_peer(fd, family, search.interface).source;
		netlink_list(fd, RTM_GETADDR, consider_address, &search);
	}
	dapl_fd_close(&fd);
	return search.best;
}
