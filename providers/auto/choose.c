/* Which of this host's addresses the adapter takes, and why. */
#include <stdio.h>
#include <stdlib.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>
#include <dapl/kit/soft.h>

#include "providers/auto/network.h"

enum quality {
	QUALITY_SHARED, /* as a virtual address on lo is, with other hosts */
	QUALITY_LOOPBACK,
	QUALITY_NO_CARRIER,
	QUALITY_MAKESHIFT,
	QUALITY_LINK_LOCAL,
	QUALITY_ORDINARY,
};

/* The list, and what messages call it. */
struct wish {
	const char *origin, *text;
	struct network_list list;
};

static enum quality quality_of(const struct candidate *candidate)
{
	const bool link_local = address_is_link_local(&candidate->address);

	if (address_is_loopback(&candidate->address))
		return QUALITY_LOOPBACK;
	if (candidate->on_loopback && !candidate->source)
		return QUALITY_SHARED;
	if (!candidate->has_carrier)
		return QUALITY_NO_CARRIER;
	/* Every interface has a link-local IPv6 address, and few programs can pass one on. */
	if (candidate->container_bridge ||
	    (link_local && candidate->address.any.sa_family == AF_INET6))
		return QUALITY_MAKESHIFT;
	return link_local ? QUALITY_LINK_LOCAL : QUALITY_ORDINARY;
}

/* 0 if the list rules it out. Otherwise each digit counts for more than all that follow it. */
static uint32_t merit_of(const struct candidate *candidate, const struct network_list *list)
{
	const struct item *item = list_match(list, candidate, false);
	const enum quality quality = quality_of(candidate);
	const bool works = candidate->has_carrier && !address_is_link_local(&candidate->address);
	uint32_t merit = 1;

	if (list_match(list, candidate, true) || (list->includes && !item))
		return 0;
	merit = 2 * merit + (item && works);
	merit = ITEMS_MAX * merit + (item ? ITEMS_MAX - 1 - (uint32_t)(item - list->items) : 0);
	merit = (QUALITY_ORDINARY + 1) * merit + quality;
	merit = 2 * merit + (quality == QUALITY_ORDINARY && candidate->routes_ipv4);
	merit = 2 * merit + (quality == QUALITY_ORDINARY && candidate->routes_ipv6);
	merit = 2 * merit + (candidate->address.any.sa_family == AF_INET);
	merit = 2 * merit + candidate->source;
	return 2 * merit + !candidate->deprecated;
}

static const char *own_reason(const struct candidate *candidate)
{
	if (address_is_loopback(&candidate->address))
		return "there is no other, so it reaches only this host";
	if (quality_of(candidate) == QUALITY_SHARED)
		return "there is no other, although no route uses it";
	if (!candidate->has_carrier)
		return "there is no better one, although the interface has no carrier";
	if (candidate->container_bridge)
		return "there is no better one, although other hosts cannot reach a container "
		       "bridge";
	if (address_is_link_local(&candidate->address))
		return "there is no better one, although it is link-local";
	return candidate->routes_ipv4 || candidate->routes_ipv6
		       ? "the default route uses it"
		       : "it is the first ordinary one, and no default route uses such an address";
}

static void adopt(struct choice *choice, const struct candidate *candidate, const struct wish *wish)
{
	const struct item *item = list_match(&wish->list, candidate, false);

	choice->address = candidate->address;
	memcpy(choice->interface, candidate->label, sizeof(choice->interface));
	if (item)
		snprintf(choice->reason, sizeof(choice->reason), "%s has %s", wish->origin,
			 item->text);
	else
		snprintf(choice->reason, sizeof(choice->reason), "%s%s%s%s",
			 wish->list.count ? "of those that " : "",
			 wish->list.count ? wish->origin : "", wish->list.count ? " leaves, " : "",
			 own_reason(candidate));
}

static DAT_RETURN choose_by(const struct dapl_ia *ia, const struct wish *wish,
			    struct choice *choice)
{
	/* shm serves this one even in a new namespace, where no interface is up. */
	struct candidate loopback = { .interface = "lo", .label = "lo", .has_carrier = true };
	struct candidate *candidates;
	size_t count;

	if (!survey(&candidates, &count)) {
		log_error("%s: cannot list the network interfaces: %m", ia->name);
		return DAPL_NO_RESOURCE;
	}
	host_loopback_address(&loopback.address);

	const struct candidate *best = &loopback;
	for (size_t i = 0; i < count; i++) {
		if (merit_of(&candidates[i], &wish->list) > merit_of(best, &wish->list))
			best = &candidates[i];
	}

	const bool found = merit_of(best, &wish->list);
	adopt(choice, best, wish);
	free(candidates);
	if (found)
		return DAT_SUCCESS;
	log_error("%s: %s is \"%s\", which allows no address of an interface that is up", ia->name,
		  wish->origin, wish->text);
	return DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE);
}

DAT_RETURN network_choose(const struct dapl_ia *ia, struct choice *choice)
{
	struct wish *wish = heap_zeroed(sizeof(*wish));
	DAT_RETURN status = DAPL_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);

	if (!wish)
		return DAPL_NO_MEMORY;
	wish->origin = *ia->params ? "the list in dat.conf" : settings[SETTING_NETWORK].name;
	wish->text = *ia->params ? ia->params : setting_text(SETTING_NETWORK);

	const char *problem = wish->text ? list_parse(wish->text, &wish->list) : NULL;
	if (problem)
		log_error("%s: cannot use item %zu of %s, which is \"%.400s\": %s", ia->name,
			  wish->list.count + 1, wish->origin, wish->text, problem);
	else
		status = choose_by(ia, wish, choice);
	free(wish);
	return status;
}
