/* What an adapter tells datstat; base/status.h has the format. Under the adapter's lock. */
#ifndef DAPL_COMMON_STATUS_H
#define DAPL_COMMON_STATUS_H

#include <stdio.h>

#include "base/status.h"
#include "dapl_common/transfer/ep.h"

/* What has waited this long, and does not move, is stalled. */
#define STALL_TIME DAPL_MILLISECONDS(1000)

/* channel.c. An adapter that cannot have one works without. */

void status_open(struct ia *ia);
void status_close(struct ia *ia);

/* snapshot.c */

/* Returns whether requests seem stalled, and so have to be given some time to move. */
bool snapshot_prepare(struct ia *ia);
void snapshot_write(struct ia *ia, FILE *out);

/* item.c */

void item_begin(FILE *out, enum status_item kind, const char *array);
void item_text(FILE *out, const char *key, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void item_number(FILE *out, const char *key, uint64_t value);
void item_time(FILE *out, const char *key, uint64_t nanoseconds);
/* Adds a part to the last object, if that has waited long enough. It follows the other items. */
void item_stall(FILE *out, const char *kind, uint64_t age, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

/* endpoint.c: with its lane. */

/* Whether its requests have waited long. They are stalled if they have not moved by the next. */
bool endpoint_suspect(struct ep *ep);
void endpoint_write(const struct ep *ep, FILE *out);

#endif
