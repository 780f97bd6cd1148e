/* The provider's side of each DAT call: the same signature, without the prefix. */
#ifndef DAPL_COMMON_CALLS_H
#define DAPL_COMMON_CALLS_H

#include <stdarg.h>

#include "dapl_common/object/enter.h"

/* clang-format off */
#define EACH_CALL(X) \
	X(ia_query) X(ia_close) X(set_consumer_context) X(get_consumer_context) X(get_handle_type) \
	X(cno_create) X(cno_fd_create) X(cno_modify_agent) X(cno_query) X(cno_free) X(cno_wait) \
	X(cno_trigger) \
	X(cr_query) X(cr_accept) X(cr_reject) X(cr_handoff) \
	X(evd_create) X(evd_query) X(evd_modify_cno) X(evd_enable) X(evd_disable) X(evd_wait) \
	X(evd_resize) X(evd_post_se) X(evd_dequeue) X(evd_free) X(evd_set_unwaitable) \
	X(evd_clear_unwaitable) \
	X(ep_create) X(ep_create_with_srq) X(ep_query) X(ep_modify) X(ep_get_status) X(ep_free) \
	X(ep_reset) X(ep_recv_query) X(ep_set_watermark) \
	X(ep_connect) X(ep_dup_connect) X(ep_common_connect) X(ep_disconnect) \
	X(ep_post_send) X(ep_post_send_with_invalidate) X(ep_post_recv) X(ep_post_rdma_read) \
	X(ep_post_rdma_read_to_rmr) X(ep_post_rdma_write) \
	X(lmr_create) X(lmr_query) X(lmr_free) X(lmr_sync_rdma_read) X(lmr_sync_rdma_write) \
	X(rmr_create) X(rmr_create_for_ep) X(rmr_query) X(rmr_bind) X(rmr_free) \
	X(psp_create) X(psp_create_any) X(psp_query) X(psp_free) \
	X(rsp_create) X(rsp_query) X(rsp_free) X(csp_create) X(csp_query) X(csp_free) \
	X(pz_create) X(pz_query) X(pz_free) \
	X(srq_create) X(srq_free) X(srq_post_recv) X(srq_query) X(srq_resize) X(srq_set_lw)
/* clang-format on */

#define DECLARE_CALL(name) __typeof__(dat_##name)(name);
EACH_CALL(DECLARE_CALL)

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_handle,
		   DAT_IA_HANDLE *ia_handle);
DAT_RETURN ia_ha_related(DAT_IA_HANDLE ia_handle, DAT_NAME_PTR name, DAT_BOOLEAN *related);
DAT_RETURN handle_extendedop(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);

/* How a call of the data path has got its lane. */
struct entry {
	struct lane *lane;
	struct thread *self;
	bool as_owner; /* for certain; it is a constant wherever it is read */
};

static ALWAYS_INLINE struct entry entry_to(struct lane *lane)
{
	return (struct entry){ lane, this_thread, false };
}

static ALWAYS_INLINE DAT_RETURN entry_release(struct entry entry, DAT_RETURN status)
{
	return entry.as_owner ? lock_release_as_owner(entry.self, status) : lock_release(status);
}

#define SPREAD(...) __VA_ARGS__

/*
 * Defines a call of the data path, whose parameters after `handle` come last. Each way of taking
 * the lock is a function of its own that ends in locked(entry, arguments), so that a quick one
 * saves no registers for a slow one.
 */
#define DEFINE_FAST_CALL(name, KIND, locked, arguments, ...)                                       \
	static NOINLINE DAT_RETURN name##_slowly(DAT_HANDLE handle, __VA_ARGS__)                   \
	{                                                                                          \
		struct lane *lane = enter_lane_slowly(handle, DAT_HANDLE_TYPE_##KIND);             \
		return lane ? locked(entry_to(lane), SPREAD arguments) : BAD_HANDLE(_##KIND);      \
	}                                                                                          \
	static NOINLINE DAT_RETURN name##_again(DAT_HANDLE handle, __VA_ARGS__)                    \
	{                                                                                          \
		lock_retreat();                                                                    \
		return name##_slowly arguments;                                                    \
	}                                                                                          \
	static NOINLINE DAT_RETURN name##_by_mutex(DAT_HANDLE handle, __VA_ARGS__)                 \
	{                                                                                          \
		struct lane *lane;                                                                 \
		if (!enter_by_mutex(handle, DAT_HANDLE_TYPE_##KIND, &lane))                        \
			return name##_again arguments;                                             \
		return locked(entry_to(lane), SPREAD arguments);                                   \
	}                                                                                          \
	DAT_RETURN name(DAT_HANDLE handle, __VA_ARGS__)                                            \
	{                                                                                          \
		struct entry entry = { NULL, this_thread, true };                                  \
		if (!thread_is_ready(entry.self))                                                  \
			return name##_slowly arguments;                                            \
		if (!enter_as_owner(entry.self, handle, DAT_HANDLE_TYPE_##KIND, &entry.lane))      \
			return name##_by_mutex arguments;                                          \
		return locked(entry, SPREAD arguments);                                            \
	}

/* Defines `kind`_query, which fills in every field whatever the mask: describe(ia, object). */
#define DEFINE_QUERY(kind, KIND, describe)                                                         \
	DAT_RETURN kind##_query(DAT_HANDLE handle, DAT_##KIND##_PARAM_MASK mask,                   \
				DAT_##KIND##_PARAM *param)                                         \
	{                                                                                          \
		struct ia *ia = enter(handle, DAT_HANDLE_TYPE_##KIND);                             \
                                                                                                   \
		(void)mask;                                                                        \
		if (!ia)                                                                           \
			return BAD_HANDLE(_##KIND);                                                \
		if (param)                                                                         \
			*param = describe(ia, handle);                                             \
		return leave(ia, param ? DAT_SUCCESS : BAD_ARGUMENT(3));                           \
	}

/* Defines `kind`_free, which counts as a `COUNTED`. `refusal` is an error for `handle`, or 0. */
#define DEFINE_FREE(kind, KIND, COUNTED, refusal, destroy)                                         \
	DAT_RETURN kind##_free(DAT_HANDLE handle)                                                  \
	{                                                                                          \
		struct ia *ia = enter(handle, DAT_HANDLE_TYPE_##KIND);                             \
                                                                                                   \
		if (!ia)                                                                           \
			return BAD_HANDLE(_##KIND);                                                \
                                                                                                   \
		const DAT_RETURN status = refusal;                                                 \
		if (!status)                                                                       \
			destroy(handle);                                                           \
		ia->counters[DCNT_IA_##COUNTED##_FREE] += !status;                                 \
		return leave(ia, status);                                                          \
	}

#endif
