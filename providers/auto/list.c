/* The list in NUDAPL_NETWORK: interfaces, patterns, addresses and subnets, each perhaps after a !.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include <dapl/kit/address.h>

#include "providers/auto/network.h"

#define SEPARATORS ", \t\r\n"

static const uint8_t *bytes_of(const union dapl_address *address)
{
	return address->any.sa_family == AF_INET ? (const uint8_t *)&address->in.sin_addr
						 : address->in6.sin6_addr.s6_addr;
}

static bool parse_address(const char *text, union dapl_address *address)
{
	*address = address_from(NULL);
	if (inet_pton(AF_INET, text, &address->in.sin_addr) == 1)
		address->any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &address->in6.sin6_addr) == 1)
		address->any.sa_family = AF_INET6;
	return address->any.sa_family != AF_UNSPEC;
}

static const char *parse_item(struct item *item)
{
	const char *slash = strchr(item->text, '/');
	char host[ITEM_SIZE], *end;

	if (!*item->text)
		return "a ! stands before nothing";
	if (*item->text == '^')
		return "to exclude, write a ! before each item";
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(item->text, "/"), item->text);
	if (!parse_address(host, &item->subnet))
		return slash || (strchr(host, '.') && !host[strspn(host, "0123456789.*")])
			       ? "a subnet is written as 10.1.0.0/16 or fd00::/64"
			       : NULL;

	const unsigned int bits = item->subnet.any.sa_family == AF_INET ? 32 : 128;
	const unsigned long prefix = slash ? strtoul(slash + 1, &end, 10) : bits;
	if (slash && (!isdigit((unsigned char)slash[1]) || *end || prefix > bits))
		return "the length of a prefix is a number up to 32, or 128 for IPv6";
	item->prefix = (unsigned int)prefix;
	return NULL;
}

const char *list_parse(const char *text, struct network_list *list)
{
	list->count = 0;
	list->includes = false;
	for (size_t length; *(text += strspn(text, SEPARATORS)); text += length) {
		if (list->count == ITEMS_MAX)
			return "a list has at most 64 items";

		struct item *item = &list->items[list->count];
		item->excludes = *text == '!';
		text += item->excludes;
		length = strcspn(text, SEPARATORS);
		if (length >= ITEM_SIZE)
			return "an item has at most 63 characters";
		snprintf(item->text, sizeof(item->text), "%.*s", (int)length, text);

		const char *problem = parse_item(item);
		if (problem)
			return problem;
		list->includes |= !item->excludes;
		list->count++;
	}
	return NULL;
}

static bool is_in_subnet(const struct item *item, const union dapl_address *address)
{
	const uint8_t *ours = bytes_of(address), *subnet = bytes_of(&item->subnet);
	const unsigned int whole = item->prefix / 8, rest = item->prefix % 8;

	return address->any.sa_family == item->subnet.any.sa_family &&
	       memcmp(ours, subnet, whole) == 0 &&
	       (!rest || (ours[whole] ^ subnet[whole]) >> (8 - rest) == 0);
}

static bool matches(const struct item *item, const struct candidate *candidate)
{
	if (item->subnet.any.sa_family != AF_UNSPEC)
		return is_in_subnet(item, &candidate->address);
	return fnmatch(item->text, candidate->interface, 0) == 0 ||
	       fnmatch(item->text, candidate->label, 0) == 0;
}

const struct item *list_match(const struct network_list *list, const struct candidate *candidate,
			      bool excludes)
{
	for (const struct item *item = list->items; item < list->items + list->count; item++) {
		if (item->excludes == excludes && matches(item, candidate))
			return item;
	}
	return NULL;
}
