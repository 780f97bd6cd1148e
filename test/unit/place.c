#include "providers/soft_common/place.h"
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

CU_TestInfo place_tests[] = {
	TEST(pieces_scatter_and_gather_exactly),
	CU_TEST_INFO_NULL,
};
