/* The example provider of interface version 1 with another table. $VARIANT says which. */
#include <dapl/transport.h>

#include "test/kit/variant.h"

#undef DAPL_PROVIDER
#define DAPL_PROVIDER(transport)
#include "test/kit/version1/example.c" // NOLINT(bugprone-suspicious-include)

static struct {
	struct dapl_transport known;
	void (*future[64])(void);
} table;

static DAT_RETURN open_and_boast(struct dapl_ia *ia)
{
	const DAT_RETURN status = transport.ia_open(ia);

	if (is("claims-wake-fd"))
		ia->wake_fd = STDIN_FILENO;
	if (is("claims-datagrams"))
		ia->features |= DAPL_FEATURE_DATAGRAMS;
	if (is("claims-private-data"))
		ia->max_reject_data = DAPL_PRIVATE_DATA_MAX + 1;
	return status;
}

__attribute__((constructor)) static void make_table(void)
{
	table.known = transport;
	table.known.ia_open = open_and_boast;
	VARY_TABLE(table, disconnect, poll);
}

DAPL_ENTRY_POINTS(dapl_provider_add(&table.known, info, params),
		  dapl_provider_remove(&table.known, info))
