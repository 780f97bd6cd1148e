/* Finding exchanges: by our id, and the passive ones also by who requested them. */
#ifndef PROVIDERS_UCM_TABLE_H
#define PROVIDERS_UCM_TABLE_H

#include "providers/ucm/protocol.h"

bool table_init(struct protocol *protocol);

/* A zeroed exchange with a new id. `requester` is NULL for an active one. */
struct exchange *table_add(struct protocol *protocol, const struct cm_side *requester);
void table_remove(struct exchange *exchange);

struct exchange *table_by_id(const struct protocol *protocol, uint32_t id);
struct exchange *table_by_requester(const struct protocol *protocol,
				    const struct cm_side *requester);

/* The function may remove the exchange that it is given. */
void table_each(struct protocol *protocol, void (*visit)(struct exchange *exchange));

#endif
