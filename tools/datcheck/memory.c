/* Buffers and the pattern that transfers carry. */
#define FIXTURE_SOURCE
#include "tools/datcheck/fixture.h"

/*
 * These bytes are written as a device would write them: by another process, or by a thread that
 * is ordered with ours only through the transport. ThreadSanitizer cannot see that order.
 */
#define DEVICE_MEMORY __attribute__((no_sanitize_thread))

static uint8_t pattern(size_t position)
{
	const uint32_t mixed = (uint32_t)position * 2654435761U;

	return (uint8_t)(mixed >> 24 ^ mixed >> 11) | 1;
}

DEVICE_MEMORY void fill(uint8_t *bytes, size_t size, size_t from)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = pattern(from + i);
}

DEVICE_MEMORY bool holds(const uint8_t *bytes, size_t size, size_t from)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != pattern(from + i))
			return false;
	return true;
}

DEVICE_MEMORY void blank(uint8_t *bytes, size_t size)
{
	/* Volatile, or the loop becomes a memset, which the sanitizer intercepts. */
	volatile uint8_t *byte = bytes;

	while (size--)
		*byte++ = 0;
}

DEVICE_MEMORY bool is_blank(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i])
			return false;
	return true;
}

DAT_LMR_TRIPLET local_part(const struct region *region, size_t offset, size_t length)
{
	return (DAT_LMR_TRIPLET){
		.virtual_address = (uintptr_t)region->bytes + offset,
		.segment_length = (DAT_SEG_LENGTH)length,
		.lmr_context = region->local_key,
	};
}

DAT_RMR_TRIPLET remote_part(const struct region *region, size_t offset, size_t length)
{
	return (DAT_RMR_TRIPLET){
		.virtual_address = (uintptr_t)region->bytes + offset,
		.segment_length = (DAT_SEG_LENGTH)length,
		.rmr_context = region->remote_key,
	};
}

DAT_RETURN register_as(const struct side *side, struct region *region, DAT_MEM_TYPE type,
		       DAT_REGION_DESCRIPTION where, DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type)
{
	DAT_VADDR address;
	DAT_VLEN size;

	return dat_lmr_create(side->ia, type, where, region->size, side->pz, rights, va_type,
			      &region->lmr, &region->local_key, &region->remote_key, &size,
			      &address);
}

struct region register_bytes(const struct side *side, void *bytes, size_t size,
			     DAT_MEM_PRIV_FLAGS rights)
{
	const DAT_REGION_DESCRIPTION where = { .for_va = bytes };
	struct region region = { .bytes = bytes, .size = size };

	OK(register_as(side, &region, DAT_MEM_TYPE_VIRTUAL, where, rights, DAT_VA_TYPE_VA));
	return region;
}

struct region new_region(const struct side *side, size_t size, DAT_MEM_PRIV_FLAGS rights)
{
	return register_bytes(side, allocate(size), size, rights);
}

struct side with_memory(const struct side *side, DAT_MEM_PRIV_FLAGS rights)
{
	struct side copy = *side;

	copy.memory = new_region(side, SLOTS * SLOT, rights);
	return copy;
}

void *private_data(size_t size)
{
	uint8_t *bytes = allocate(size);

	fill(bytes, size, size);
	return bytes;
}
