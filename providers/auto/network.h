/* Choosing the adapter's address. docs/auto.md states the rules. */
#ifndef PROVIDERS_AUTO_NETWORK_H
#define PROVIDERS_AUTO_NETWORK_H

#include <net/if.h>

#include <dapl/provider.h>

struct choice {
	union dapl_address address;
	char interface[IF_NAMESIZE];
	char reason[128];
};

/* choose.c. Logs the cause of an error. */
DAT_RETURN network_choose(const struct dapl_ia *ia, struct choice *choice);

/* survey.c: what this host has. */

/* An address of an interface that is up. */
struct candidate {
	union dapl_address address;
	char interface[IF_NAMESIZE];
	char label[IF_NAMESIZE]; /* of an alias, such as eth0:1; or the same */
	bool has_carrier, on_loopback, container_bridge, deprecated;
	bool routes_ipv4, routes_ipv6; /* a default route leads through the interface, or from it */
	bool source;		       /* of such a route */
};

/* They are in the kernel's order. Sets errno on failure. The caller frees the array. */
bool survey(struct candidate **candidates, size_t *count);

/* list.c: the text of NUDAPL_NETWORK. */

#define ITEMS_MAX 64
#define ITEM_SIZE 64

struct item {
	char text[ITEM_SIZE]; /* without the ! */
	bool excludes;
	union dapl_address subnet; /* AF_UNSPEC for a name or a pattern */
	unsigned int prefix;
};

struct network_list {
	size_t count;
	bool includes; /* any item does */
	struct item items[ITEMS_MAX];
};

/* Returns what is wrong with it, or NULL. That concerns the item after the last one counted. */
const char *list_parse(const char *text, struct network_list *list);
/* The first item that matches, among those that exclude or among the others; or NULL. */
const struct item *list_match(const struct network_list *list, const struct candidate *candidate,
			      bool excludes);

#endif
