/* What the variants of both versions of the example provider do alike. */
#ifndef TEST_KIT_VARIANT_H
#define TEST_KIT_VARIANT_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool is(const char *name)
{
	const char *variant = getenv("VARIANT");

	return variant && strcmp(variant, name) == 0;
}

#define OMIT(table, field) ((table).known.field = is("no-" #field) ? NULL : (table).known.field)

/* What lies beyond a table is no part of it, and crashes whoever calls it. */
#define CUT_IF(name, table, end)                                                                   \
	do {                                                                                       \
		if (is(name)) {                                                                    \
			(table).known.size = (uint32_t)((char *)(end) - (char *)&(table));         \
			memset(end, 0xff, sizeof(table) - (table).known.size);                     \
		}                                                                                  \
	} while (0)

/* `table` has the provider's in `known`, and after that room for `future` operations. */
#define VARY_TABLE(table, first_unknown_to_oldest, first_unknown_to_older)                         \
	do {                                                                                       \
		OMIT(table, name), OMIT(table, ia_open), OMIT(table, ia_close);                    \
		OMIT(table, ep_open), OMIT(table, ep_close), OMIT(table, listen);                  \
		OMIT(table, unlisten), OMIT(table, connect), OMIT(table, accept);                  \
		OMIT(table, reject), OMIT(table, post);                                            \
		(table).known.version += is("next-version");                                       \
		CUT_IF("cut-short", table, &(table).known.post);                                   \
		CUT_IF("oldest", table, &(table).known.first_unknown_to_oldest);                   \
		CUT_IF("older", table, &(table).known.first_unknown_to_older);                     \
		CUT_IF("newer", table, (table).future);                                            \
		(table).known.size = is("newer") ? sizeof(table) : (table).known.size;             \
	} while (0)

#endif
