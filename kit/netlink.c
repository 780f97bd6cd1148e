#include <dapl/kit/netlink.h>

#include <errno.h>
#include <stdlib.h>

#include <dapl/kit/address.h>

/* The kernel fills no datagram beyond this. */
#define ANSWER_SIZE 32768

int netlink_open(void)
{
	return dapl_fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
}

/* Returns whether more of the answer follows. */
static bool hear(const struct nlmsghdr *message, netlink_heard_func *heard, void *context,
		 int *error)
{
	if (message->nlmsg_type == NLMSG_ERROR)
		*error = -((const struct nlmsgerr *)NLMSG_DATA(message))->error;
	if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
		return false;
	heard(context, message);
	return message->nlmsg_flags & NLM_F_MULTI;
}

bool netlink_ask(int fd, const struct nlmsghdr *question, netlink_heard_func *heard, void *context)
{
	char *answer = malloc(ANSWER_SIZE);
	bool more = answer && send(fd, question, question->nlmsg_len, 0) > 0;
	int error = more ? 0 : errno;

	while (more) {
		ssize_t size = recv(fd, answer, ANSWER_SIZE, 0);

		if (size < 0) {
			error = errno;
			break;
		}
		for (const struct nlmsghdr *message = (const struct nlmsghdr *)(void *)answer;
		     more && NLMSG_OK(message, size); message = NLMSG_NEXT(message, size))
			more = hear(message, heard, context, &error);
	}
	free(answer);
	errno = error;
	return !error;
}

bool netlink_list(int fd, uint16_t type, netlink_heard_func *heard, void *context)
{
	const size_t size =
		type == RTM_GETLINK ? sizeof(struct ifinfomsg) : sizeof(struct ifaddrmsg);
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg anything;
	} question = { { (uint32_t)NLMSG_LENGTH(size), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		       { 0 } };

	return netlink_ask(fd, &question.header, heard, context);
}

static const struct rtattr *find(const void *first, size_t size, unsigned short type)
{
	const struct rtattr *each = first;

	for (int left = (int)size; RTA_OK(each, left); each = RTA_NEXT(each, left)) {
		if ((each->rta_type & NLA_TYPE_MASK) == type)
			return each;
	}
	return NULL;
}

const struct rtattr *netlink_attribute(const struct nlmsghdr *message, size_t body_size,
				       unsigned short type)
{
	return find((const char *)NLMSG_DATA(message) + NLMSG_ALIGN(body_size),
		    NLMSG_PAYLOAD(message, body_size), type);
}

const struct rtattr *netlink_nested(const struct rtattr *outer, unsigned short type)
{
	return outer ? find(RTA_DATA(outer), RTA_PAYLOAD(outer), type) : NULL;
}

uint32_t netlink_number(const struct rtattr *attribute)
{
	return attribute ? *(const uint32_t *)RTA_DATA(attribute) : 0;
}

const char *netlink_text(const struct rtattr *attribute)
{
	return attribute ? RTA_DATA(attribute) : "";
}

union dapl_address netlink_address(const struct rtattr *attribute)
{
	const size_t size = attribute ? RTA_PAYLOAD(attribute) : 0;
	union dapl_address address = address_from(NULL);

	if (size == sizeof(address.in.sin_addr)) {
		address.any.sa_family = AF_INET;
		memcpy(&address.in.sin_addr, RTA_DATA(attribute), size);
	} else if (size == sizeof(address.in6.sin6_addr)) {
		address.any.sa_family = AF_INET6;
		memcpy(&address.in6.sin6_addr, RTA_DATA(attribute), size);
	}
	return address;
}

/* Where both are given, IFA_ADDRESS may be the other end's. */
union dapl_address netlink_local_address(const struct nlmsghdr *message)
{
	const struct ifaddrmsg *about = NLMSG_DATA(message);
	const struct rtattr *local = netlink_attribute(message, sizeof(*about), IFA_LOCAL);

	if (about->ifa_family != AF_INET && about->ifa_family != AF_INET6)
		return address_from(NULL);
	return netlink_address(local ? local
				     : netlink_attribute(message, sizeof(*about), IFA_ADDRESS));
}
