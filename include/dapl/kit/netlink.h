/* Asking the kernel about interfaces, addresses and routes. */
#ifndef DAPL_KIT_NETLINK_H
#define DAPL_KIT_NETLINK_H

#include <linux/rtnetlink.h>

#include <dapl/provider.h>

typedef void netlink_heard_func(void *context, const struct nlmsghdr *message);

/* An owned descriptor for the calls below, or -1. */
int netlink_open(void);

/* Both call `heard` for each message of the answer. They set errno if they return false. */
bool netlink_ask(int fd, const struct nlmsghdr *question, netlink_heard_func *heard, void *context);
/* `type` is RTM_GETLINK or RTM_GETADDR. */
bool netlink_list(int fd, uint16_t type, netlink_heard_func *heard, void *context);

/* The attribute of this type among those that follow a body of that size; or NULL. */
const struct rtattr *netlink_attribute(const struct nlmsghdr *message, size_t body_size,
				       unsigned short type);
/* The same within another attribute, which may be NULL. */
const struct rtattr *netlink_nested(const struct rtattr *outer, unsigned short type);

/* What an attribute holds. For NULL they give 0, "" and AF_UNSPEC. */
uint32_t netlink_number(const struct rtattr *attribute);
const char *netlink_text(const struct rtattr *attribute);
union dapl_address netlink_address(const struct rtattr *attribute);

/* The interface's own address in an RTM_NEWADDR message. */
union dapl_address netlink_local_address(const struct nlmsghdr *message);

#endif
