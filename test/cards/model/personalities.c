/*
 * The cards. Habits come from rdma-core 65 and Linux 6.12. Limits are the drivers' constants, or
 * typical ones where the firmware decides; the device underneath may lower them.
 */
#include <stdlib.h>
#include <string.h>

#include "test/cards/model/model.h"

/* clang-format off */
static const struct personality personalities[] = {
	{ .name = "mlx5", .vendor = 0x02c9, .versions = ROCE_V1 | ROCE_V2,
	  .depth = 32768, .segments = 30, .srq_segments = 31, .read_segments = 30, .reads = 16,
	  .max_inline = 828,
	  .habits = SEND_QUEUE_IN_BYTES },
	{ .name = "infiniband", .vendor = 0x02c9,
	  .depth = 32768, .segments = 30, .srq_segments = 31, .read_segments = 30, .reads = 16,
	  .max_inline = 828,
	  .habits = SEND_QUEUE_IN_BYTES },
	{ .name = "bnxt_re", .vendor = 0x14e4, .versions = ROCE_V1 | ROCE_V2,
	  .depth = 65407, .segments = 6, .srq_segments = 6, .read_segments = 6, .reads = 126,
	  .max_inline = 96,
	  .habits = FAILED_RESIZE_UNMAPS | ERROR_NAMES_OLDEST | NO_WINDOWS | NO_TOTAL_OF_READS },
	{ .name = "irdma", .vendor = 0x8086, .versions = ROCE_V2,
	  .depth = 4063, .segments = 13, .read_segments = 13, .reads = 127,
	  .max_inline = 101,
	  .habits = READS_FIRST_SEGMENT | READ_READS_FIRST_SEGMENT | ERROR_NAMES_OLDEST |
		    FLUSHES_ONLY_EMPTY_RING | NO_SRQ | NO_ATOMICS | NO_TOTAL_OF_READS },
	{ .name = "erdma", .vendor = 0x1ded, .versions = ROCE_V2,
	  .depth = 8192, .segments = 1, .read_segments = 1, .reads = 128,
	  .max_inline = 96,
	  .habits = READ_READS_FIRST_SEGMENT | STOPPED_QP_REFUSES | NO_DATAGRAMS | NO_WINDOWS |
		    NO_RESIZE | NO_SRQ },
	{ .name = "qedr", .vendor = 0x1077, .versions = ROCE_V1 | ROCE_V2,
	  .depth = 32767, .segments = 4, .srq_segments = 4, .read_segments = 4, .reads = 32,
	  .max_inline = 256,
	  .habits = NO_LAST_RECEIVE_EVENT | EMPTY_SRQ_IS_ERROR | NO_DATAGRAMS | NO_WINDOWS |
		    NO_RESIZE | NO_TOTAL_OF_READS },
	{ .name = "cxgb4", .vendor = 0x1425, .versions = ROCE_V2,
	  .depth = 8183, .segments = 4, .srq_segments = 4, .read_segments = 1, .reads = 32,
	  .max_inline = 280,
	  .habits = ERROR_NAMES_OLDEST | KEY_0_BREAKS | FENCES_SENDS_ONLY | CLOSED_QP_REFUSES |
		    NO_DATAGRAMS | NO_WINDOWS | NO_RESIZE | NO_ATOMICS },
};
/* clang-format on */

const struct personality *personality_chosen(void)
{
	const char *name = getenv("CARD");

	for (size_t i = 0; name && i < sizeof(personalities) / sizeof(*personalities); i++) {
		if (strcmp(personalities[i].name, name) == 0)
			return &personalities[i];
	}
	model_crash("CARD names no personality");
}
