/* The small integers that consumers know open adapters by. */
#ifndef DAT_HANDLES_H
#define DAT_HANDLES_H

#include <dat2/dat.h>
#include <stdbool.h>

#include <dapl/kit/compiler.h>

#include "base/handle.h"

#define HANDLE_LIMIT 4096 /* IA handles lie below this, and 0 is not one */

struct provider;

enum handle_kind {
	HANDLE_ADAPTER, /* the consumer gets the number */
	HANDLE_QUERY,	/* from dat_ib_open_query: the consumer gets the provider's pointer */
};

extern _Atomic(DAT_IA_HANDLE) open_adapters[HANDLE_LIMIT] __attribute__((visibility("hidden")));

/* The provider's pointer for a consumer's IA handle, or NULL. */
static inline DAT_IA_HANDLE handle_adapter(DAT_IA_HANDLE handle)
{
	const uintptr_t number = (uintptr_t)handle;

	/* Pairs with the store in handle_publish. */
	return number < HANDLE_LIMIT ? load_acquire(&open_adapters[number]) : NULL;
}

/* The provider's pointer for a handle of any kind, or NULL. */
static inline DAT_HANDLE handle_object(DAT_HANDLE handle)
{
	return handle_is_pointer(handle) ? handle : handle_adapter(handle);
}

/* A number in the hands of the one thread that is opening or closing it. */
struct claim {
	unsigned int number;
	enum handle_kind kind;
	DAT_IA_HANDLE object;
	struct provider *provider;
};

/* Claims the number that has been free longest. */
bool handle_claim_free(struct claim *claim);
/* Claims what the consumer knows as `handle`, unless another thread has. It still translates. */
bool handle_claim_open(struct claim *claim, enum handle_kind kind, DAT_HANDLE handle);

/* A claim ends with one of these. */
void handle_publish(const struct claim *claim);
void handle_free(const struct claim *claim);

/* In a forked child, under the registry lock: the parent's handles stop working. */
void handles_forget(void);

#endif
