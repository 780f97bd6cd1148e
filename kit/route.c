#include <dapl/kit/route.h>

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <dapl/kit/address.h>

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

static size_t host_part_size(sa_family_t family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* The address in the message's attribute of this type, or AF_UNSPEC. */
static union dapl_address find_address(const struct nlmsghdr *message, size_t body_size,
				       unsigned short type, sa_family_t family)
{
	const struct rtattr *each =
		(const struct rtattr *)((const char *)NLMSG_DATA(message) + NLMSG_ALIGN(body_size));
	union dapl_address address = address_from(NULL);

	for (int left = (int)NLMSG_PAYLOAD(message, body_size); RTA_OK(each, left);
	     each = RTA_NEXT(each, left)) {
		if (each->rta_type != type || RTA_PAYLOAD(each) != host_part_size(family))
			continue;
		address.any.sa_family = family;
		memcpy(family == AF_INET ? (void *)&address.in.sin_addr : &address.in6.sin6_addr,
		       RTA_DATA(each), host_part_size(family));
	}
	return address;
}

static void consider_address(struct search *search, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *about = NLMSG_DATA(message);
	union dapl_address address =
		find_address(message, sizeof(*about), IFA_LOCAL, search->family);

	if (address.any.sa_family == AF_UNSPEC)
		address = find_address(message, sizeof(*about), IFA_ADDRESS, search->family);
	if (about->ifa_index != search->interface || about->ifa_scope == RT_SCOPE_LINK ||
	    (about->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DEPRECATED)) ||
	    address_is_link_local(&address))
		return;
	if (search->best.any.sa_family == AF_UNSPEC || address_same_host(&address, &search->routed))
		search->best = address;
}

/* Returns whether more of the answer follows. */
static bool hear(struct search *search, const struct nlmsghdr *message)
{
	if (message->nlmsg_type == RTM_NEWROUTE)
		search->routed =
			find_address(message, sizeof(struct rtmsg), RTA_PREFSRC, search->family);
	if (message->nlmsg_type != RTM_NEWADDR)
		return false;
	consider_address(search, message);
	return true;
}

static void ask(int fd, const struct nlmsghdr *question, struct search *search)
{
	_Alignas(struct nlmsghdr) char answer[8192];
	bool more = send(fd, question, question->nlmsg_len, 0) > 0;

	for (ssize_t size; more && (size = recv(fd, answer, sizeof(answer), 0)) > 0;) {
		for (const struct nlmsghdr *message = (const struct nlmsghdr *)answer;
		     more && NLMSG_OK(message, size); message = NLMSG_NEXT(message, size))
			more = hear(search, message);
	}
}

union dapl_address route_source(const char *interface, sa_family_t family)
{
	struct search search = { if_nametoindex(interface), family, address_from(NULL),
				 address_from(NULL) };
	const size_t size = host_part_size(family);
	struct route_question route = {
		.header = { (uint32_t)(offsetof(struct route_question, peer) + size), RTM_GETROUTE,
			    NLM_F_REQUEST, 0, 0 },
		.route = { .rtm_family = (uint8_t)family, .rtm_dst_len = (uint8_t)(8 * size) },
		.interface_label = { RTA_LENGTH(sizeof(route.interface)), RTA_OIF },
		.interface = search.interface,
		.peer_label = { (unsigned short)RTA_LENGTH(size), RTA_DST },
	};
	const struct {
		struct nlmsghdr header;
		struct ifaddrmsg about;
	} addresses = { { sizeof(addresses), RTM_GETADDR, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
			{ .ifa_family = (uint8_t)family } };
	int fd = dapl_fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));

	inet_pton(family, family == AF_INET ? DISTANT_IPV4 : DISTANT_IPV6, route.peer);
	if (fd >= 0) {
		ask(fd, &route.header, &search);
		ask(fd, &addresses.header, &search);
	}
	dapl_fd_close(&fd);
	return search.best;
}
