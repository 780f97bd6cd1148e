/* GID tables in the orders that devices list them. */
#include "providers/openib_direct/gid.h"

#include <arpa/inet.h>

#include "test/ucm/suites.h"

#define V1 IBV_GID_TYPE_ROCE_V1
#define V2 IBV_GID_TYPE_ROCE_V2
#define LOCAL "fe80::1"
#define IPV4 "::ffff:192.0.2.1"
#define IPV6 "2001:db8::1"
#define ENTRIES 4
#define NONE (-1)

struct entry {
	const char *address;
	enum ibv_gid_type type;
	uint32_t port, interface;
};

static ptrdiff_t choose(unsigned int interface, const struct entry entries[ENTRIES])
{
	struct ibv_gid_entry table[ENTRIES];
	size_t count = 0;

	for (; count < ENTRIES && entries[count].address; count++) {
		table[count] = (struct ibv_gid_entry){ .port_num = entries[count].port,
						       .gid_type = entries[count].type,
						       .ndev_ifindex = entries[count].interface };
		CU_ASSERT_EQUAL(inet_pton(AF_INET6, entries[count].address, &table[count].gid), 1);
	}

	const struct ibv_gid_entry *best = gid_choose(table, count, 1, interface);
	return best ? best - table : NONE;
}

/* The index that is chosen on port 1. */
#define CHOOSE(interface, ...) choose(interface, (const struct entry[ENTRIES]){ __VA_ARGS__ })

static void routable_entry_wherever_it_is(void)
{
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V2, 1, 2 }, { IPV4, V2, 1, 2 }), 1);
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V1, 1, 2 }, { LOCAL, V2, 1, 2 }, { IPV4, V1, 1, 2 },
			       { IPV4, V2, 1, 2 }),
			3);
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V2, 1, 2 }, { "::", V2, 1, 2 }, { IPV6, V2, 1, 2 }), 2);
}

static void v2_before_v1_and_then_ipv4_before_ipv6(void)
{
	CU_ASSERT_EQUAL(CHOOSE(0, { IPV4, V1, 1, 2 }, { IPV6, V2, 1, 2 }), 1);
	CU_ASSERT_EQUAL(CHOOSE(0, { IPV6, V2, 1, 2 }, { IPV4, V2, 1, 2 }, { IPV4, V1, 1, 2 }), 1);
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V2, 1, 2 }, { IPV6, V1, 1, 2 }, { IPV4, V1, 1, 2 }), 2);
}

static void link_local_ipv4_comes_last(void)
{
	CU_ASSERT_EQUAL(CHOOSE(0, { "::ffff:169.254.1.1", V2, 1, 2 }, { IPV4, V2, 1, 2 }), 1);
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V2, 1, 2 }, { "::ffff:169.254.1.1", V2, 1, 2 }), 1);
}

static void by_port_and_interface(void)
{
	CU_ASSERT_EQUAL(CHOOSE(3, { IPV4, V2, 1, 2 }, { IPV6, V1, 1, 3 }), 1);
	CU_ASSERT_EQUAL(CHOOSE(4, { IPV4, V2, 1, 2 }), NONE);
	CU_ASSERT_EQUAL(CHOOSE(0, { IPV4, V2, 2, 2 }, { IPV6, V2, 1, 3 }), 1);
}

static void nothing_routable(void)
{
	CU_ASSERT_EQUAL(CHOOSE(0, { LOCAL, V1, 1, 2 }, { LOCAL, V2, 1, 2 }), NONE);
	CU_ASSERT_EQUAL(CHOOSE(0, { IPV6, IBV_GID_TYPE_IB, 1, 0 }), NONE);
}

CU_TestInfo gid_tests[] = {
	{ "routable", routable_entry_wherever_it_is },
	{ "preference", v2_before_v1_and_then_ipv4_before_ipv6 },
	{ "link-local", link_local_ipv4_comes_last },
	{ "port and interface", by_port_and_interface },
	{ "nothing routable", nothing_routable },
	CU_TEST_INFO_NULL,
};
