#include <dapl/kit/place.h>

#include "test/unit/unit.h"

#define SEGMENT_MAX 40
#define STRIDE 64

static void pieces_scatter_and_gather_exactly(void)
{
	for (int turn = 0; turn < 5000; turn++) {
		uint8_t memory[SEGMENTS_MAX * STRIDE] = { 0 }, expected[sizeof(memory)] = { 0 };
		uint8_t data[sizeof(memory)], gathered[sizeof(memory)];
		struct dapl_segment segments[SEGMENTS_MAX];
		const struct span span = { segments, 1 + draw(SEGMENTS_MAX) };
		uint32_t total = 0;

		for (size_t i = 0; i < span.count; i++) {
			const size_t start = i * STRIDE + draw(8);

			segments[i] = (struct dapl_segment){ (uintptr_t)&memory[start],
							     1 + draw(SEGMENT_MAX), 0 };
			for (size_t j = 0; j < segments[i].length; j++)
				expected[start + j] = data[total++] = (uint8_t)(1 + draw(255));
		}
		for (uint32_t done = 0; done < total;) {
			const uint32_t length = piece_length(total - done, 16 + draw(64));
			const bool last = done + length == total;

			CU_ASSERT_FATAL(length > 0 && (last || total - done - length >= LAST_WORD));
			span_write(span, done, data + done, length, last);
			span_read(span, done, gathered + done, length);
			done += length;
		}
		CU_ASSERT_EQUAL_FATAL(memcmp(memory, expected, sizeof(memory)), 0);
		CU_ASSERT_EQUAL_FATAL(memcmp(gathered, data, total), 0);
	}
}

/* Wherever a transfer ends, an aligned 16 or 32 bits at its end go in one store. */
static void last_bytes_are_stored_in_parts_that_cannot_tear(void)
{
	for (uintptr_t start = STRIDE; start < 2 * STRIDE; start++) {
		for (size_t length = 1; length <= LAST_WORD; length++) {
			const uintptr_t end = start + length;
			size_t width = 0;

			for (uintptr_t at = start; at < end; at += width) {
				width = first_store_width(at, end - at);
				CU_ASSERT_FATAL(width && at + width <= end);
				CU_ASSERT_EQUAL(at / STORE_BLOCK, (at + width - 1) / STORE_BLOCK);
			}
			for (size_t word = 2; word <= 4; word *= 2)
				CU_ASSERT(end % word || length < word || width >= word);
		}
	}
}

CU_TestInfo place_tests[] = {
	TEST(pieces_scatter_and_gather_exactly),
	TEST(last_bytes_are_stored_in_parts_that_cannot_tear),
	CU_TEST_INFO_NULL,
};
