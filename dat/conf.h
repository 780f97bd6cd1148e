/* The syntax of dat.conf, as a pure function of its bytes. */
#ifndef DAT_CONF_H
#define DAT_CONF_H

#include "dat/entries.h"

#define CONF_MAX_SIZE (1024 * 1024)
#define CONF_MAX_FIELD 4095
#define CONF_MAX_ENTRIES 4096
#define CONF_MAX_PROBLEMS 20 /* then one more says that the rest go unreported */

/* What the callbacks are given lasts only for the call. */
struct conf_sink {
	void (*entry)(void *context, const struct entry *entry);
	/* Line 0 stands for the whole file. */
	void (*problem)(void *context, unsigned int line, const char *cause);
	void *context;
};

/* Delivers the default user-level entries in order, and a problem for each line that is bad. */
void conf_parse(const char *text, size_t size, const struct conf_sink *sink);

#endif
