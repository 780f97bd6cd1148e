/* dat_extension_op: unpacks each operation's arguments, in the order of its macro. */
#include "dapl_common/adapter/adapter.h"
#include "dapl_common/connection/connection.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/transfer/post.h"

static DAT_RETURN atomic(DAT_HANDLE ep, enum dapl_op op, va_list args)
{
	const uint64_t compare = op == DAPL_OP_COMPARE_SWAP ? va_arg(args, DAT_UINT64) : 0;
	const uint64_t operand = va_arg(args, DAT_UINT64);
	const DAT_LMR_TRIPLET *local = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, DAT_RMR_TRIPLET *);
	const DAT_COMPLETION_FLAGS flags = va_arg(args, DAT_COMPLETION_FLAGS);

	return post_atomic(ep, op, compare, operand, local, cookie, remote, flags);
}

static DAT_RETURN write_immediate(DAT_HANDLE ep, va_list args)
{
	const DAT_COUNT count = va_arg(args, DAT_COUNT);
	const DAT_LMR_TRIPLET *local = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, DAT_RMR_TRIPLET *);
	const uint32_t immediate = va_arg(args, DAT_UINT32);
	const DAT_COMPLETION_FLAGS flags = va_arg(args, DAT_COMPLETION_FLAGS);

	return post_write_immediate(ep, count, local, cookie, remote, immediate, flags);
}

static DAT_RETURN send_datagram(DAT_HANDLE ep, va_list args)
{
	const DAT_COUNT count = va_arg(args, DAT_COUNT);
	const DAT_LMR_TRIPLET *local = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_IB_ADDR_HANDLE *destination = va_arg(args, DAT_IB_ADDR_HANDLE *);
	const DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_COMPLETION_FLAGS flags = va_arg(args, DAT_COMPLETION_FLAGS);

	return post_datagram(ep, count, local, destination, cookie, flags);
}

static DAT_RETURN dequeue_many(DAT_HANDLE evd, va_list args)
{
	DAT_EVENT *events = va_arg(args, DAT_EVENT *);
	const DAT_COUNT room = va_arg(args, DAT_COUNT);
	DAT_COUNT *count = va_arg(args, DAT_COUNT *);

	return evd_dequeue_many(evd, events, room, count);
}

static DAT_RETURN read_counters(DAT_HANDLE handle, bool printing, va_list args)
{
	const int which = va_arg(args, int);
	DAT_UINT64 *values = printing ? NULL : va_arg(args, DAT_UINT64 *);
	const bool reset = va_arg(args, int);

	return printing || values ? counters_read(handle, which, values, reset) : BAD_ARGUMENT(3);
}

/* The registry has taken the name from the arguments, and passes it as the handle. */
static DAT_RETURN open_query(DAT_NAME_PTR name, va_list args)
{
	DAT_IA_HANDLE *handle = va_arg(args, DAT_IA_HANDLE *);
	const DAT_IA_ATTR_MASK ia_mask = va_arg(args, DAT_IA_ATTR_MASK);
	DAT_IA_ATTR *ia_attr = va_arg(args, DAT_IA_ATTR *);
	const DAT_PROVIDER_ATTR_MASK provider_mask = va_arg(args, DAT_PROVIDER_ATTR_MASK);
	DAT_PROVIDER_ATTR *provider_attr = va_arg(args, DAT_PROVIDER_ATTR *);
	DAT_EVD_HANDLE no_async_evd = DAT_EVD_ASYNC_EXISTS;
	DAT_IA_HANDLE ia;

	if (!handle)
		return BAD_ARGUMENT(2);

	DAT_RETURN status = ia_open(name, 0, &no_async_evd, &ia);
	if (status)
		return status;
	status = ia_query(ia, NULL, ia_mask, ia_attr, provider_mask, provider_attr);
	if (status)
		ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	else
		*handle = ia;
	return status;
}

static NOINLINE DAT_RETURN ib_operation(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	switch (op) {
	case DAT_IB_FETCH_AND_ADD_OP:
		return atomic(handle, DAPL_OP_FETCH_ADD, args);
	case DAT_IB_CMP_AND_SWAP_OP:
		return atomic(handle, DAPL_OP_COMPARE_SWAP, args);
	case DAT_IB_RDMA_WRITE_IMMED_OP:
		return write_immediate(handle, args);
	case DAT_IB_UD_SEND_OP:
		return send_datagram(handle, args);
	case DAT_IB_UD_CM_FREE_OP:
		return datagram_free_resolution(handle, va_arg(args, DAT_CONTEXT));
	case DAT_IB_UD_AH_FREE_OP:
		return datagram_free_address(handle, va_arg(args, DAT_IB_ADDR_HANDLE *));
	case DAT_IB_QUERY_COUNTERS_OP:
	case DAT_IB_PRINT_COUNTERS_OP:
		return read_counters(handle, op == DAT_IB_PRINT_COUNTERS_OP, args);
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP:
		return counters_switch(handle, va_arg(args, int), op == DAT_IB_START_COUNTERS_OP);
	case DAT_IB_OPEN_QUERY_OP:
		return open_query(handle, args);
	case DAT_IB_CLOSE_QUERY_OP:
		return ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
	default:
		return op >= 0 && op <= DAT_IB_UD_AH_FREE_OP ? DAPL_NOT_SUPPORTED : BAD_ARGUMENT(2);
	}
}

DAT_RETURN handle_extendedop(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	return op == NUDAPL_DEQUEUE_MANY_OP ? dequeue_many(handle, args)
					    : ib_operation(handle, op, args);
}
