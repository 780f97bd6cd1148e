/*
 * A preload that spoils one transfer, to show that datperf's verification notices.
 * CORRUPT_POST counts a process's posts of more than one byte, from 0. In a send or write, one bit
 * of byte CORRUPT_BYTE is flipped. A read is cut short, so that it ends before that byte.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include <dat2/udat.h>

#include "test/next.h"

static uint32_t number(const char *name)
{
	const char *text = getenv(name);

	if (!text)
		abort();
	return (uint32_t)strtoul(text, NULL, 10);
}

static bool is_chosen(const DAT_LMR_TRIPLET *segments)
{
	static uint32_t posts;

	return segments->segment_length > 1 && posts++ == number("CORRUPT_POST");
}

static void flip_if_chosen(const DAT_LMR_TRIPLET *segments)
{
	if (is_chosen(segments))
		((uint8_t *)(uintptr_t)segments->virtual_address)[number("CORRUPT_BYTE")] ^= 0x80;
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	flip_if_chosen(segments);
	return NEXT(dat_ep_post_send)(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  DAT_COMPLETION_FLAGS flags)
{
	flip_if_chosen(segments);
	return NEXT(dat_ep_post_rdma_write)(ep, count, segments, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags)
{
	DAT_RMR_TRIPLET source = *remote;

	if (is_chosen(segments))
		source.segment_length = segments->segment_length = number("CORRUPT_BYTE");
	return NEXT(dat_ep_post_rdma_read)(ep, count, segments, cookie, &source, flags);
}
