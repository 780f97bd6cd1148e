/* The example provider with the table of another version, or a faulty one. $VARIANT says which. */
#include <dapl/transport.h>

#undef DAPL_PROVIDER
#define DAPL_PROVIDER(transport)
#include "examples/provider/example.c" // NOLINT(bugprone-suspicious-include)

static struct {
	struct dapl_transport known;
	void (*future[64])(void);
} table;

static bool is(const char *name)
{
	const char *variant = getenv("VARIANT");

	return variant && strcmp(variant, name) == 0;
}

/* What lies beyond a table is no part of it, and crashes whoever calls it. */
static void cut(size_t size)
{
	table.known.size = (uint32_t)size;
	memset((char *)&table + size, 0xff, sizeof(table) - size);
}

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

#define OMIT(field) table.known.field = is("no-" #field) ? NULL : transport.field

__attribute__((constructor)) static void make_table(void)
{
	table.known = transport;
	OMIT(name);
	OMIT(ia_open);
	OMIT(ia_close);
	OMIT(ep_open);
	OMIT(ep_close);
	OMIT(listen);
	OMIT(unlisten);
	OMIT(connect);
	OMIT(accept);
	OMIT(reject);
	OMIT(post);
	if (table.known.ia_open)
		table.known.ia_open = open_and_boast;
	table.known.version += is("next-version");
	if (is("older"))
		cut(offsetof(struct dapl_transport, poll));
	if (is("oldest"))
		cut(offsetof(struct dapl_transport, disconnect));
	if (is("cut-short"))
		cut(offsetof(struct dapl_transport, post));
	if (is("newer")) {
		memset(table.future, 0xff, sizeof(table.future));
		table.known.size = sizeof(table);
	}
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)
{
	dapl_provider_add(&table.known, info, params);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	dapl_provider_remove(&table.known, info);
}
