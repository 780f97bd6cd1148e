#include "test/auto/scene.h"

#include <string.h>

void open_at(struct side *side, enum host host, char *name)
{
	char *usual = adapter->name;

	go_to(host);
	adapter->name = name;
	open_side(side);
	adapter->name = usual;
}

const char *transport_of(const struct side *side)
{
	const char *name = tool_transport(side->ep);

	return name ? name : "";
}

void expect_transport(const struct side *active, const struct side *passive, const char *name)
{
	check_context("the transport %s", name);
	CHECK(strcmp(transport_of(active), name) == 0);
	CHECK(strcmp(transport_of(passive), name) == 0);
	exchange(active, passive, 0);
	exchange(passive, active, 1);
}
