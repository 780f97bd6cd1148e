/*
 * A preload that spoils one transfer, to show that datperf's verification notices.
 * CORRUPT_POST counts a process's posts of more than one byte, from 0. In a send or write, one bit
 * of byte CORRUPT_BYTE is flipped. A read is cut short, so that it ends before that byte.
 * An atomic's operand is one too large, and so is immediate data if no byte is named.
 */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include <dat2/dat_ib_extensions.h>

#include "test/common/next.h"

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

static DAT_RETURN write_immediate(DAT_EP_HANDLE ep, va_list args)
{
	const DAT_COUNT count = va_arg(args, DAT_COUNT);
	DAT_LMR_TRIPLET *segments = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	DAT_RMR_TRIPLET *remote = va_arg(args, DAT_RMR_TRIPLET *);
	DAT_UINT32 immediate = va_arg(args, DAT_UINT32);

	if (getenv("CORRUPT_BYTE"))
		flip_if_chosen(segments);
	else
		immediate += is_chosen(segments);
	return NEXT(dat_extension_op)(ep, DAT_IB_RDMA_WRITE_IMMED_OP, count, segments, cookie,
				      remote, immediate, va_arg(args, DAT_COMPLETION_FLAGS));
}

static DAT_RETURN atomic(DAT_EP_HANDLE ep, DAT_EXTENDED_OP op, va_list args)
{
	const DAT_UINT64 expected = op == DAT_IB_CMP_AND_SWAP_OP ? va_arg(args, DAT_UINT64) : 0;
	DAT_UINT64 operand = va_arg(args, DAT_UINT64);
	DAT_LMR_TRIPLET *result = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	DAT_RMR_TRIPLET *remote = va_arg(args, DAT_RMR_TRIPLET *);
	const DAT_COMPLETION_FLAGS flags = va_arg(args, DAT_COMPLETION_FLAGS);

	operand += is_chosen(result);
	if (op == DAT_IB_CMP_AND_SWAP_OP)
		return NEXT(dat_extension_op)(ep, op, expected, operand, result, cookie, remote,
					      flags);
	return NEXT(dat_extension_op)(ep, op, operand, result, cookie, remote, flags);
}

/* datperf uses no other extensions than these three. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	va_list args;

	va_start(args, op);
	const DAT_RETURN status = op == DAT_IB_RDMA_WRITE_IMMED_OP ? write_immediate(handle, args)
								   : atomic(handle, op, args);
	va_end(args);
	return status;
}
