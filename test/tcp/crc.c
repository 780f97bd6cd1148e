/* CRC32C itself. */
#define GROUP "crc32c"
#include "providers/tcp/crc32c.h"
#include "tools/datcheck/fixture.h"

/* Appendix B.4: 32 bytes that count from `first` in steps of `step`. */
CASE(matches_rfc_3720)
{
	static const struct {
		int first, step;
		uint32_t crc;
	} vectors[] = { { 0, 0, 0x8a9136aa },
			{ 0xff, 0, 0x62a8ab43 },
			{ 0, 1, 0x46dd794e },
			{ 31, -1, 0x113fdb5c } };
	uint8_t bytes[32];

	for (size_t v = 0; v < COUNT(vectors); v++) {
		for (int i = 0; i < (int)sizeof(bytes); i++)
			bytes[i] = (uint8_t)(vectors[v].first + i * vectors[v].step);
		EQUAL(crc32c(0, bytes, sizeof(bytes)), vectors[v].crc);
		EQUAL(crc32c_by_table(0, bytes, sizeof(bytes)), vectors[v].crc);
	}
}

CASE(matches_the_table_at_any_size_alignment_and_cut)
{
	static uint8_t bytes[70000];

	fill(bytes, sizeof(bytes), 0);
	for (size_t size = 0; size + 8 < sizeof(bytes); size += 1 + size / 16) {
		for (size_t start = 0; start < 8; start++) {
			const uint8_t *from = bytes + start;
			const size_t cut = size * start / 8;

			check_context("%zu bytes from %zu", size, start);
			EQUAL(crc32c(crc32c(0, from, cut), from + cut, size - cut),
			      crc32c_by_table(0, from, size));
		}
	}
}
