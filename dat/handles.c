/*
 * The table of open adapters. Everything is written under the registry lock; open_adapters and
 * `unused` are also read without it.
 */
#include "dat/handles.h"

#include <dat2/dat_registry.h>

#include "dat/lock.h"
#include "dat/status.h"

_Atomic(DAT_IA_HANDLE) open_adapters[HANDLE_LIMIT];

/* Zeroed while the number is free or claimed. */
static struct claim published[HANDLE_LIMIT];

/* Numbers from `unused` up were never handed out. After them come the freed ones, oldest first. */
static atomic_uint unused = 1;
static uint16_t freed[HANDLE_LIMIT];
static unsigned int freed_first, freed_count;

bool handle_claim_free(struct claim *claim)
{
	registry_lock();
	claim->number = load_relaxed(&unused);
	if (claim->number < HANDLE_LIMIT) {
		store_relaxed(&unused, claim->number + 1);
	} else if (freed_count) {
		claim->number = freed[freed_first];
		freed_first = (freed_first + 1) % HANDLE_LIMIT;
		freed_count--;
	}
	registry_unlock();
	return claim->number < HANDLE_LIMIT;
}

static uintptr_t find_query(DAT_HANDLE object)
{
	for (unsigned int number = 1; number < load_relaxed(&unused); number++) {
		if (published[number].kind == HANDLE_QUERY && published[number].object == object)
			return number;
	}
	return 0;
}

bool handle_claim_open(struct claim *claim, enum handle_kind kind, DAT_HANDLE handle)
{
	registry_lock();

	const uintptr_t number = kind == HANDLE_QUERY ? find_query(handle) : (uintptr_t)handle;
	const bool found = number < HANDLE_LIMIT && published[number].provider &&
			   published[number].kind == kind;

	if (found) {
		*claim = published[number];
		published[number] = (struct claim){ 0 };
	}
	registry_unlock();
	return found;
}

/*
 * Relaxed loads do: whoever knows the pointer has learnt it from a thread that stored or loaded
 * its number.
 */
static unsigned int find_adapter(DAT_IA_HANDLE object)
{
	const unsigned int end = load_relaxed(&unused);

	for (unsigned int number = 1; number < end; number++) {
		if (load_relaxed(&open_adapters[number]) == object)
			return number;
	}
	return 0;
}

void handle_publish(const struct claim *claim)
{
	registry_lock();
	published[claim->number] = *claim;
	if (claim->kind == HANDLE_ADAPTER) {
		/* A close in another thread may have freed this address, and not yet its number. */
		const unsigned int previous = find_adapter(claim->object);

		if (!published[previous].provider)
			store_relaxed(&open_adapters[previous], NULL);
		/* Pairs with the load in handle_adapter. */
		store_release(&open_adapters[claim->number], claim->object);
	}
	registry_unlock();
}

static void free_number(unsigned int number)
{
	store_relaxed(&open_adapters[number], NULL);
	published[number] = (struct claim){ 0 };
	freed[(freed_first + freed_count++) % HANDLE_LIMIT] = (uint16_t)number;
}

void handle_free(const struct claim *claim)
{
	registry_lock();
	free_number(claim->number);
	registry_unlock();
}

/* Their providers stay in use, so that a child never tears down what it shares with its parent. */
void handles_forget(void)
{
	for (unsigned int number = 1; number < load_relaxed(&unused); number++) {
		if (published[number].provider || load_relaxed(&open_adapters[number]))
			free_number(number);
	}
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other)
{
	DAT_IA_HANDLE found = handle_is_pointer(handle)
				      ? DAT_UL_TO_IA_HANDLE((uintptr_t)find_adapter(handle))
				      : handle_adapter(handle);

	if (!found)
		return BAD_HANDLE(_IA);
	if (!other)
		return BAD_ARGUMENT(2);
	*other = found;
	return DAT_SUCCESS;
}
