/* The calls that go straight to a provider: each is a check of the handle and a tail call. */
#include <dat2/dat_redirection.h>

#include "dat/handles.h"
#include "dat/status.h"

/* `invalid` is the result when the handle is not `valid`. The object is the first argument. */
#define FORWARD(valid, invalid, slot, object, ...)                                                 \
	(unlikely(!(valid)) ? (invalid)                                                            \
	 : unlikely(!DAT_HANDLE_TO_PROVIDER(object)->slot)                                         \
		 ? NOT_SUPPORTED                                                                   \
		 : DAT_HANDLE_TO_PROVIDER(object)->slot(object, ##__VA_ARGS__))

/* For a handle that is the provider's pointer. EVDs have no subtype of their own, and use 1. */
#define TO_OBJECT(kind, slot, handle, ...)                                                         \
	FORWARD(handle_is_pointer(handle), BAD_HANDLE(kind), slot, handle, ##__VA_ARGS__)

/* These two replace the variable `handle` by the provider's pointer. */
#define TO_ADAPTER(slot, handle, ...)                                                              \
	FORWARD((handle) = handle_adapter(handle), BAD_HANDLE(_IA), slot, handle, __VA_ARGS__)
#define TO_ANY(slot, handle, ...)                                                                  \
	FORWARD((handle) = handle_object(handle), BAD_HANDLE(1), slot, handle, __VA_ARGS__)

DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr)
{
	return TO_ADAPTER(ia_query_func, ia, async_evd, ia_mask, ia_attr, provider_mask,
			  provider_attr);
}

DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	return TO_ANY(set_consumer_context_func, handle, context);
}

DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	return TO_ANY(get_consumer_context_func, handle, context);
}

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	return TO_ANY(get_handle_type_func, handle, type);
}

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz)
{
	return TO_ADAPTER(pz_create_func, ia, pz);
}

DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
	return TO_OBJECT(_PZ, pz_query_func, pz, mask, param);
}

DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz)
{
	return TO_OBJECT(_PZ, pz_free_func, pz);
}

DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
			  DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
			  DAT_VADDR *registered_address)
{
	return TO_ADAPTER(lmr_create_func, ia, mem_type, region, length, pz, privileges, va_type,
			  lmr, lmr_context, rmr_context, registered_length, registered_address);
}

DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	return TO_OBJECT(_LMR, lmr_query_func, lmr, mask, param);
}

DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	return TO_ADAPTER(lmr_sync_rdma_read_func, ia, segments, count);
}

DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,
				   DAT_VLEN count)
{
	return TO_ADAPTER(lmr_sync_rdma_write_func, ia, segments, count);
}

DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr)
{
	return TO_OBJECT(_LMR, lmr_free_func, lmr);
}

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
{
	return TO_OBJECT(_PZ, rmr_create_func, pz, rmr);
}

DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr)
{
	return TO_OBJECT(_PZ, rmr_create_for_ep_func, pz, rmr);
}

DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
			DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
			DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
			DAT_RMR_CONTEXT *rmr_context)
{
	return TO_OBJECT(_RMR, rmr_bind_func, rmr, lmr, range, privileges, va_type, ep, cookie,
			 flags, rmr_context);
}

DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	return TO_OBJECT(_RMR, rmr_query_func, rmr, mask, param);
}

DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr)
{
	return TO_OBJECT(_RMR, rmr_free_func, rmr);
}

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT qlen, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
			  DAT_EVD_HANDLE *evd)
{
	return TO_ADAPTER(evd_create_func, ia, qlen, cno, flags, evd);
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	return TO_OBJECT(1, evd_dequeue_func, evd, event);
}

DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *remaining)
{
	return TO_OBJECT(1, evd_wait_func, evd, timeout, threshold, event, remaining);
}

DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT *event)
{
	return TO_OBJECT(1, evd_post_se_func, evd, event);
}

DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT qlen)
{
	return TO_OBJECT(1, evd_resize_func, evd, qlen);
}

DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno)
{
	return TO_OBJECT(1, evd_modify_cno_func, evd, cno);
}

DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd)
{
	return TO_OBJECT(1, evd_enable_func, evd);
}

DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd)
{
	return TO_OBJECT(1, evd_disable_func, evd);
}

DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd)
{
	return TO_OBJECT(1, evd_set_unwaitable_func, evd);
}

DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd)
{
	return TO_OBJECT(1, evd_clear_unwaitable_func, evd);
}

DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param)
{
	return TO_OBJECT(1, evd_query_func, evd, mask, param);
}

DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd)
{
	return TO_OBJECT(1, evd_free_func, evd);
}

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *cno)
{
	return TO_ADAPTER(cno_create_func, ia, agent, cno);
}

DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *cno)
{
	return TO_ADAPTER(cno_fd_create_func, ia, fd, cno);
}

DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	return TO_OBJECT(_CNO, cno_wait_func, cno, timeout, evd);
}

DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE *evd)
{
	return TO_OBJECT(_CNO, cno_trigger_func, cno, evd);
}

DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
	return TO_OBJECT(_CNO, cno_modify_agent_func, cno, agent);
}

DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param)
{
	return TO_OBJECT(_CNO, cno_query_func, cno, mask, param);
}

DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno)
{
	return TO_OBJECT(_CNO, cno_free_func, cno);
}

DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			 const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	return TO_ADAPTER(ep_create_func, ia, pz, recv_evd, request_evd, connect_evd, attr, ep);
}

DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				  DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	return TO_ADAPTER(ep_create_with_srq_func, ia, pz, recv_evd, request_evd, connect_evd, srq,
			  attr, ep);
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	return TO_OBJECT(_EP, ep_query_func, ep, mask, param);
}

DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	return TO_OBJECT(_EP, ep_modify_func, ep, mask, param);
}

DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			     DAT_BOOLEAN *request_idle)
{
	return TO_OBJECT(_EP, ep_get_status_func, ep, state, recv_idle, request_idle);
}

DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT *held, DAT_COUNT *span)
{
	return TO_OBJECT(_EP, ep_recv_query_func, ep, held, span);
}

DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard)
{
	return TO_OBJECT(_EP, ep_set_watermark_func, ep, soft, hard);
}

DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep)
{
	return TO_OBJECT(_EP, ep_reset_func, ep);
}

DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep)
{
	return TO_OBJECT(_EP, ep_free_func, ep);
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL conn_qual,
			  DAT_TIMEOUT timeout, DAT_COUNT private_data_size,
			  const DAT_PVOID private_data, DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_connect_func, ep, address, conn_qual, timeout, private_data_size,
			 private_data, qos, flags);
}

DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
			      DAT_COUNT private_data_size, const DAT_PVOID private_data,
			      DAT_QOS qos)
{
	return TO_OBJECT(_EP, ep_dup_connect_func, ep, connected_ep, timeout, private_data_size,
			 private_data, qos);
}

DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
				 DAT_COUNT private_data_size, const DAT_PVOID private_data)
{
	return TO_OBJECT(_EP, ep_common_connect_func, ep, address, timeout, private_data_size,
			 private_data);
}

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_disconnect_func, ep, flags);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL conn_qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	return TO_ADAPTER(psp_create_func, ia, conn_qual, evd, flags, psp);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *conn_qual, DAT_EVD_HANDLE evd,
			      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp)
{
	return TO_ADAPTER(psp_create_any_func, ia, conn_qual, evd, flags, psp);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
	return TO_OBJECT(_PSP, psp_query_func, psp, mask, param);
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp)
{
	return TO_OBJECT(_PSP, psp_free_func, psp);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL conn_qual, DAT_EP_HANDLE ep,
			  DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
{
	return TO_ADAPTER(rsp_create_func, ia, conn_qual, ep, evd, rsp);
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
	return TO_OBJECT(_RSP, rsp_query_func, rsp, mask, param);
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp)
{
	return TO_OBJECT(_RSP, rsp_free_func, rsp);
}

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
			  DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *csp)
{
	return TO_ADAPTER(csp_create_func, ia, comm, address, evd, csp);
}

DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
	return TO_OBJECT(_CSP, csp_query_func, csp, mask, param);
}

DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp)
{
	return TO_OBJECT(_CSP, csp_free_func, csp);
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
	return TO_OBJECT(_CR, cr_query_func, cr, mask, param);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
			 const DAT_PVOID private_data)
{
	return TO_OBJECT(_CR, cr_accept_func, cr, ep, private_data_size, private_data);
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size,
			 const DAT_PVOID private_data)
{
	return TO_OBJECT(_CR, cr_reject_func, cr, private_data_size, private_data);
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL conn_qual)
{
	return TO_OBJECT(_CR, cr_handoff_func, cr, conn_qual);
}

DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_post_send_func, ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count,
					    DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
					    DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					    DAT_RMR_CONTEXT rmr_context)
{
	return TO_OBJECT(_EP, ep_post_send_with_invalidate_func, ep, count, segments, cookie, flags,
			 invalidate, rmr_context);
}

DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_post_recv_func, ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  DAT_COMPLETION_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_post_rdma_write_func, ep, count, segments, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_post_rdma_read_func, ep, count, segments, cookie, remote, flags);
}

DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *local,
					DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					DAT_COMPLETION_FLAGS flags)
{
	return TO_OBJECT(_EP, ep_post_rdma_read_to_rmr_func, ep, local, cookie, remote, flags);
}

DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr,
			  DAT_SRQ_HANDLE *srq)
{
	return TO_ADAPTER(srq_create_func, ia, pz, attr, srq);
}

DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			     DAT_DTO_COOKIE cookie)
{
	return TO_OBJECT(_SRQ, srq_post_recv_func, srq, count, segments, cookie);
}

DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark)
{
	return TO_OBJECT(_SRQ, srq_set_lw_func, srq, low_watermark);
}

DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos)
{
	return TO_OBJECT(_SRQ, srq_resize_func, srq, max_recv_dtos);
}

DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	return TO_OBJECT(_SRQ, srq_query_func, srq, mask, param);
}

DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq)
{
	return TO_OBJECT(_SRQ, srq_free_func, srq);
}
