/* Every adapter that can be asked for. */
#ifndef DAT_CATALOG_H
#define DAT_CATALOG_H

#include "dat/entries.h"

/* In the order in which they are listed and tried. */
enum source {
	SOURCE_FILE,
	SOURCE_PROGRAM,
	SOURCE_BUILT_IN,
	SOURCE_COUNT
};

/* Adds the source's entries with that name, or all of them if it is NULL. */
DAT_RETURN catalog_collect(enum source source, const char *name, struct entries *entries);

#endif
