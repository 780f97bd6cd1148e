/* The keys that software transports get from the common layer. */
#define GROUP "keys"
#include <stdlib.h>

#include "tools/datcheck/fixture.h"

static int compare(const void *a, const void *b)
{
	const uint32_t *first = a, *second = b;

	return (*first > *second) - (*first < *second);
}

static uint32_t next_key(const struct side *side)
{
	const struct region region =
		register_bytes(side, side->memory.bytes, SLOT, DAT_MEM_PRIV_ALL_FLAG);

	OK(dat_lmr_free(region.lmr));
	return region.remote_key;
}

/* Random keys would have had about 140 repeats by then. */
CASE(do_not_come_back_in_a_million_registrations)
{
	const size_t count = 1100000;
	uint32_t *keys = allocate(count * sizeof(*keys));

	open_side(server);
	for (size_t i = 0; i < count; i++)
		keys[i] = next_key(server);
	qsort(keys, count, sizeof(*keys), compare);
	for (size_t i = 1; i < count; i++)
		CHECK(keys[i] != keys[i - 1]);
}

/* Each count has a mean of 500 and a deviation of 16. */
CASE(tell_nothing_of_the_next_or_of_another_open)
{
	size_t changes[2][32] = { 0 };
	uint32_t last = 0;

	open_side(client);
	open_side(server);
	for (int i = 0; i < 1000; i++) {
		const uint32_t key = next_key(server);
		const uint32_t differences[] = { key ^ last, key ^ next_key(client) };

		for (size_t bit = 0; bit < 64; bit++)
			changes[bit / 32][bit % 32] += differences[bit / 32] >> bit % 32 & 1;
		last = key;
	}
	for (size_t bit = 0; bit < 64; bit++)
		CHECK(changes[bit / 32][bit % 32] > 350 && changes[bit / 32][bit % 32] < 650);
}
