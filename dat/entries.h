/* An entry says how to get the provider of one adapter. */
#ifndef DAT_ENTRIES_H
#define DAT_ENTRIES_H

#include <stdbool.h>

#include <dat2/dat.h>

struct entry {
	DAT_PROVIDER_INFO info;
	const char *library; /* NULL if the program registered the provider itself */
	const char *params;
	const char *file; /* NULL unless it is a line of dat.conf */
	unsigned int line;
};

/* A growing array that owns its entries' library and params. Zeroed, it is empty. */
struct entries {
	struct entry *items;
	size_t count, room;
	bool incomplete; /* memory ran out */
};

void entries_add(struct entries *entries, const struct entry *entry);
void entries_clear(struct entries *entries);

/* Whether the text can name an adapter. It need not be terminated past the limit. */
bool name_is_valid(const char *name);
bool info_equal(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b);

#endif
