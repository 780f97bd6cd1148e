/*
 * The calls of DAT 2.0, by object. Link with -ldat2.
 *
 * Every call is thread-safe and returns DAT_SUCCESS or an error (dat_error.h). A null, freed or
 * wrong-kind handle gives DAT_INVALID_HANDLE, and a feature that the adapter lacks gives
 * DAT_MODEL_NOT_SUPPORTED. The contracts are those of NuDAPL's providers.
 */
#ifndef _UDAT_H_
#define _UDAT_H_

#include <dat2/dat.h>
#include <dat2/udat_vendor_specific.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: dat_ia - list, open and query adapters
 */

/**
 * dat_registry_list_providers - list the adapters that can be asked for
 *
 * Fills the structures that the first @max_entries pointers of @list point at, and sets @count to
 * the number filled. The entries of dat.conf come first, whether they can be opened or not, then
 * those that the program registered, then the built-in adapters. With @max_entries 0 or a null
 * @list it sets @count to the number there are and gives DAT_INVALID_PARAMETER.
 */
DAT_RETURN dat_registry_list_providers(DAT_COUNT max_entries, DAT_COUNT *count,
				       DAT_PROVIDER_INFO *list[]);

/**
 * dat_ia_openv - open an adapter, for a given version of DAT
 *
 * As dat_ia_open. The adapter's entry must have exactly this version, and be thread-safe if
 * @thread_safe asks for that; if not, the subtype of DAT_PROVIDER_NOT_FOUND says what differs.
 */
DAT_RETURN dat_ia_openv(const DAT_NAME_PTR name, DAT_COUNT async_qlen, DAT_EVD_HANDLE *async_evd,
			DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor,
			DAT_BOOLEAN thread_safe);

/**
 * dat_ia_open - open an adapter
 *
 * Set *@async_evd to DAT_HANDLE_NULL first: it receives a new EVD of @async_qlen events for the
 * adapter's asynchronous errors. With DAT_EVD_ASYNC_EXISTS none is made, and the first EVD created
 * with DAT_EVD_ASYNC_FLAG takes the role. An unknown name, or a provider that cannot be loaded,
 * gives DAT_PROVIDER_NOT_FOUND.
 */
#define dat_ia_open(name, async_qlen, async_evd, ia)                                               \
	dat_ia_openv(name, async_qlen, async_evd, ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR,        \
		     DAT_THREADSAFE)

/**
 * dat_ia_query - get an adapter's address, limits and features
 *
 * @async_evd may be null, and so may a structure whose mask is 0. Pointers in the results stay
 * valid until the adapter is closed.
 */
DAT_RETURN dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			DAT_PROVIDER_ATTR *provider_attr);

/**
 * dat_ia_close - close an adapter
 *
 * An abrupt close frees every object of the adapter and ends waits with DAT_ABORT. A graceful one
 * gives DAT_INVALID_STATE while any object but the async EVD exists. On tcp both wait for the
 * requests that have completed to reach their peers' hosts.
 */
DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags);

/**
 * DOC: dat_handle - calls for any object, and return codes
 */

/**
 * dat_set_consumer_context - keep a value with an object
 *
 * Replaces the previous value. The provider never looks at it.
 */
DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);

/**
 * dat_get_consumer_context - get the value kept with an object
 *
 * It is zero until it has been set.
 */
DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context);

/**
 * dat_get_handle_type - tell what kind of object a handle names
 *
 * Useful for the handle in an asynchronous error, which can be of any kind.
 */
DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type);

/**
 * dat_extension_op - run an operation of an extension
 *
 * The further arguments depend on @op and are not type-checked, so use the macros of
 * dat_ib_extensions.h.
 */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...);

/**
 * dat_strerror - name a return code
 *
 * Sets @type and @subtype, either of which may be null, to constant strings such as
 * "DAT_INVALID_HANDLE" and "DAT_INVALID_HANDLE_EP". The name of DAT_NO_SUBTYPE is empty. A part
 * that DAT does not define is named as unknown, and the call gives DAT_INVALID_PARAMETER.
 *
 * To test a code, compare DAT_GET_TYPE(@status) with a DAT_RETURN_TYPE.
 */
DAT_RETURN dat_strerror(DAT_RETURN status, const char **type, const char **subtype);

/**
 * DOC: dat_pz - protection zones
 */

/**
 * dat_pz_create - create a protection zone
 *
 * An endpoint, and its peer, can use only the memory that is registered in the endpoint's zone.
 */
DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz);

/**
 * dat_pz_query - get the parameters of a protection zone
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param);

/**
 * dat_pz_free - free a protection zone
 *
 * Gives DAT_INVALID_STATE while an endpoint, SRQ, LMR or window is in it.
 */
DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz);

/**
 * DOC: dat_lmr - memory regions
 */

/**
 * dat_lmr_create - register memory
 *
 * Registers @length bytes at the address in @region, or with DAT_MEM_TYPE_LMR the memory of another
 * LMR. Local segments name it by @lmr_context, and peers by @rmr_context, with the rights in
 * @privileges. The registered range covers the one asked for. Any output but @lmr may be null.
 *
 * The memory must stay mapped until dat_lmr_free. A length of 0 gives DAT_LENGTH_ERROR.
 * DAT_VA_TYPE_ZB needs an adapter with zb_supported.
 */
DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
			  DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
			  DAT_VA_TYPE va_type, DAT_LMR_HANDLE *lmr, DAT_LMR_CONTEXT *lmr_context,
			  DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
			  DAT_VADDR *registered_address);

/**
 * dat_lmr_query - get the parameters of a memory region
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param);

/**
 * dat_lmr_sync_rdma_read - make local changes visible to peers' reads
 *
 * Call it after writing the segments and before a peer reads them. It is needed only where the
 * provider reports lmr_sync_req.
 */
DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,
				  DAT_VLEN count);

/**
 * dat_lmr_sync_rdma_write - make peers' writes visible locally
 *
 * Call it after a peer has written the segments and before reading them. It is needed only where
 * the provider reports lmr_sync_req.
 */
DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments,
				   DAT_VLEN count);

/**
 * dat_lmr_free - deregister memory
 *
 * Once it returns nobody touches the memory; posts that still refer to it fail when their turn
 * comes. Gives DAT_INVALID_STATE while a window is bound to it.
 */
DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr);

/**
 * DOC: dat_rmr - memory windows
 */

/**
 * dat_rmr_create - create a window for a protection zone
 *
 * Once bound, it serves every endpoint of the zone.
 */
DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr);

/**
 * dat_rmr_create_for_ep - create a window for one connection
 *
 * Once bound, it serves the endpoint that it was bound on, for that connection. This is the only
 * kind that dat_ep_post_send_with_invalidate can end.
 */
DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *rmr);

/**
 * dat_rmr_bind - open a window on part of a region
 *
 * Posts a request on @ep that completes with DAT_RMR_BIND_COMPLETION_EVENT. The new key is in
 * @rmr_context on return, and can be sent in the next post. The window's previous key stops
 * working, and a length of 0 just unbinds it. A null @lmr means the one whose key is in @range.
 *
 * The window, the LMR and @ep must share a zone, or it gives DAT_PROTECTION_VIOLATION. Each remote
 * right needs the matching local right on the LMR, or it gives DAT_PRIVILEGES_VIOLATION.
 */
DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET *range,
			DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
			DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
			DAT_RMR_CONTEXT *rmr_context);

/**
 * dat_rmr_query - get the parameters of a window
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param);

/**
 * dat_rmr_free - free a window
 *
 * It may be bound. Its key stops working.
 */
DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr);

/**
 * DOC: dat_evd - event dispatchers
 */

/**
 * dat_evd_create - create a queue of events
 *
 * It holds at least @qlen events, from 1 to max_evd_qlen, of the streams in @flags, in any
 * combination. @cno may be null. If it overflows, the async EVD gets DAT_ASYNC_ERROR_EVD_OVERFLOW.
 */
DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT qlen, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
			  DAT_EVD_HANDLE *evd);

/**
 * dat_evd_dequeue - take the first event without waiting
 *
 * Gives DAT_QUEUE_EMPTY if there is none, and DAT_INVALID_STATE while a thread waits on the EVD.
 */
DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event);

/**
 * dat_evd_wait - wait for events and take the first
 *
 * Waits until @threshold events are queued, from 1 to the EVD's length, and sets @remaining, which
 * may be null, to the number left. Gives DAT_TIMEOUT_EXPIRED after @timeout microseconds, DAT_ABORT
 * if the EVD is freed meanwhile, and DAT_INVALID_STATE if it is unwaitable or has a waiter. A
 * signal does not end the wait. It is a cancellation point.
 *
 * DAT_TIMEOUT_INFINITE never expires. If a queue that reports here is unsignalled or waits for
 * solicited sends, a @threshold above 1 gives DAT_INVALID_STATE.
 */
DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *remaining);

/**
 * dat_evd_post_se - queue a software event
 *
 * @event has the number DAT_SOFTWARE_EVENT and a pointer of the caller's choice. Gives
 * DAT_QUEUE_FULL if there is no room.
 */
DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT *event);

/**
 * dat_evd_resize - change an EVD's length
 *
 * Keeps the events and their order. Gives DAT_INVALID_STATE if more than @qlen are queued, or a
 * thread waits for more.
 */
DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT qlen);

/**
 * dat_evd_modify_cno - choose the CNO that an EVD triggers
 *
 * A null @cno detaches the EVD.
 */
DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno);

/**
 * dat_evd_enable - let an EVD trigger its CNO
 *
 * A new EVD is enabled.
 */
DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd);

/**
 * dat_evd_disable - keep an EVD from triggering its CNO
 *
 * Events are still queued, and dat_evd_wait still works.
 */
DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd);

/**
 * dat_evd_set_unwaitable - end and refuse waits on an EVD
 *
 * The current wait and later ones give DAT_INVALID_STATE. Events are still queued, and
 * dat_evd_dequeue still works.
 */
DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd);

/**
 * dat_evd_clear_unwaitable - allow waits on an EVD again
 *
 * A new EVD is waitable.
 */
DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd);

/**
 * dat_evd_query - get the parameters of an EVD
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param);

/**
 * dat_evd_free - free an EVD and the events on it
 *
 * A waiter gets DAT_ABORT. If it is its CNO's last EVD, the CNO's waiters and agent get a null EVD.
 * Gives DAT_INVALID_STATE while an endpoint or a service point reports to it.
 */
DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd);

/**
 * DOC: dat_cno - notification objects
 */

/**
 * dat_cno_create - create an object for waiting on several EVDs
 *
 * A CNO is triggered for as long as one of its enabled EVDs has a waking event and no waiter of its
 * own. @agent is DAT_OS_WAIT_PROXY_AGENT_NULL, or as for dat_cno_modify_agent.
 */
DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE *cno);

/**
 * dat_cno_fd_create - create a CNO that poll and epoll can watch
 *
 * @fd is readable while the CNO is triggered. It need not be read, and it belongs to the CNO: do
 * not close it.
 */
DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD *fd, DAT_CNO_HANDLE *cno);

/**
 * dat_cno_wait - wait until a CNO is triggered
 *
 * Sets @evd to an EVD that has events, taking such EVDs in turn, and removes no event. After
 * @timeout microseconds it gives DAT_QUEUE_EMPTY and a null EVD. Freeing the CNO's last EVD ends
 * the wait with DAT_SUCCESS and a null EVD. It is a cancellation point.
 */
DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd);

/**
 * dat_cno_trigger - get an EVD that has triggered a CNO
 *
 * As dat_cno_wait, but it does not wait: if the CNO is not triggered it gives DAT_QUEUE_EMPTY and a
 * null EVD.
 */
DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE *evd);

/**
 * dat_cno_modify_agent - set or remove a CNO's callback
 *
 * The agent is called after each waking event, or once for several that come together, and at once
 * if the CNO is already triggered. It runs on the adapter's thread, and may make any call that does
 * not wait, except dat_ia_close.
 */
DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent);

/**
 * dat_cno_query - get the parameters of a CNO
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param);

/**
 * dat_cno_free - free a CNO
 *
 * Gives DAT_INVALID_STATE while an EVD is attached to it or a thread waits on it.
 */
DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno);

/**
 * DOC: dat_ep - endpoints
 */

/**
 * dat_ep_create - create an endpoint
 *
 * Receives complete on @recv_evd and requests on @request_evd, and @connect_evd gets the
 * connection's events. An EVD that will not be needed may be null. With a null @pz the endpoint can
 * do nothing until dat_ep_modify gives it one.
 *
 * A null @attr gives, within the adapter's limits, 128 requests, 128 receives (1024 on shm and
 * tcp), 4 segments and 4 reads each way. A max_*_dtos, max_recv_iov or max_request_iov beyond those
 * limits gives DAT_INVALID_PARAMETER. The counts for RDMA are lowered to fit, and dat_ep_query
 * shows the result.
 */
DAT_RETURN dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			 DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			 const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep);

/**
 * dat_ep_create_with_srq - create an endpoint that takes its receives from an SRQ
 *
 * Otherwise as dat_ep_create. When it stops drawing on the SRQ, the async EVD gets
 * DAT_ASYNC_ERROR_EP_BROKEN.
 */
DAT_RETURN dat_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				  DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep);

/**
 * dat_ep_query - get the parameters of an endpoint
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param);

/**
 * dat_ep_modify - change an endpoint's zone, EVDs or attributes
 *
 * Takes from @param the fields in @mask. Any but the zone, the three EVDs and the attributes gives
 * DAT_INVALID_PARAMETER. Posted receives are kept.
 *
 * Gives DAT_INVALID_STATE from a connect or accept until dat_ep_reset, if the posted receives would
 * not fit, and for another zone while an RSP holds the endpoint.
 */
DAT_RETURN dat_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param);

/**
 * dat_ep_get_status - get an endpoint's state
 *
 * @recv_idle and @request_idle tell whether everything posted on that queue has completed. Any
 * output may be null.
 */
DAT_RETURN dat_ep_get_status(DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			     DAT_BOOLEAN *request_idle);

/**
 * dat_ep_recv_query - count the receives that an endpoint holds
 *
 * @held is the number that it has and has not completed, and @span the number of completions that
 * would come if all their messages arrived.
 */
DAT_RETURN dat_ep_recv_query(DAT_EP_HANDLE ep, DAT_COUNT *held, DAT_COUNT *span);

/**
 * dat_ep_set_watermark - limit the receives that an endpoint holds
 *
 * Passing @soft gives one asynchronous event with the reason DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT.
 * Passing @hard breaks the connection. DAT_WATERMARK_INFINITE turns either off.
 */
DAT_RETURN dat_ep_set_watermark(DAT_EP_HANDLE ep, DAT_COUNT soft, DAT_COUNT hard);

/**
 * dat_ep_reset - make a disconnected endpoint usable again
 *
 * It becomes unconnected; one that already is stays so. Any other state gives DAT_INVALID_STATE.
 */
DAT_RETURN dat_ep_reset(DAT_EP_HANDLE ep);

/**
 * dat_ep_free - free an endpoint
 *
 * Ends its connection, if it has one. The peer gets DAT_CONNECTION_EVENT_DISCONNECTED, and this
 * side no event, not even for its posts. Gives DAT_INVALID_STATE while an RSP or an unanswered
 * request holds it.
 */
DAT_RETURN dat_ep_free(DAT_EP_HANDLE ep);

/**
 * DOC: dat_connect - connect and disconnect
 */

/**
 * dat_ep_connect - ask a listener for a connection
 *
 * @ep must be unconnected. @address is that of the listener's adapter, AF_INET or AF_INET6, and
 * @conn_qual picks the listener there.
 *
 * Exactly one event follows within @timeout microseconds (0 is invalid): ESTABLISHED or
 * PEER_REJECTED, each with the peer's private data, or NON_PEER_REJECTED, UNREACHABLE or TIMED_OUT.
 * After a failure the endpoint is disconnected and its receives are flushed. Private data above
 * max_private_data_size gives DAT_INVALID_PARAMETER.
 *
 * A @qos other than DAT_QOS_BEST_EFFORT gives DAT_MODEL_NOT_SUPPORTED.
 *
 * DAT_CONNECT_MULTIPATH_REQUESTED_FLAG in @flags asks for a connection that can use several paths,
 * and takes an ordinary one where an end lacks the means. DAT_CONNECT_MULTIPATH_REQUIRED_FLAG gives
 * DAT_MODEL_NOT_SUPPORTED instead if the adapter lacks supports_multipath, and NON_PEER_REJECTED if
 * the peer does. With either, the async EVD gets DAT_HA_UP_TO_MULTI_PATH for @ep whenever a second
 * path begins to work, and DAT_HA_DOWN_TO_1 when none is left to spare.
 */
DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL conn_qual,
			  DAT_TIMEOUT timeout, DAT_COUNT private_data_size,
			  const DAT_PVOID private_data, DAT_QOS qos, DAT_CONNECT_FLAGS flags);

/**
 * dat_ep_dup_connect - connect to where another endpoint did
 *
 * As dat_ep_connect, with the remote address, qualifier and flags of @connected_ep.
 */
DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE connected_ep, DAT_TIMEOUT timeout,
			      DAT_COUNT private_data_size, const DAT_PVOID private_data,
			      DAT_QOS qos);

/**
 * dat_ep_common_connect - connect to a socket address
 *
 * As dat_ep_connect, with the port of @address as the qualifier.
 */
DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
				 DAT_COUNT private_data_size, const DAT_PVOID private_data);

/**
 * dat_ep_disconnect - end a connection, or give up an attempt
 *
 * A graceful disconnect first lets the posted requests complete; an abrupt one does not wait. What
 * is left is flushed, and then each side gets one DAT_CONNECTION_EVENT_DISCONNECTED. On a
 * disconnected endpoint it succeeds and does nothing. Before a connect or accept it gives
 * DAT_INVALID_STATE.
 */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags);

/**
 * DOC: dat_sp - service points, which listen
 */

/**
 * dat_psp_create - listen on a qualifier
 *
 * Each request arrives on @evd as DAT_CONNECTION_REQUEST_EVENT. With DAT_PSP_PROVIDER_FLAG it comes
 * with an endpoint, which needs a zone and EVDs from dat_ep_modify. A qualifier that is taken gives
 * DAT_CONN_QUAL_IN_USE.
 */
DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL conn_qual, DAT_EVD_HANDLE evd,
			  DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp);

/**
 * dat_psp_create_any - listen on any free qualifier
 *
 * As dat_psp_create, and sets @conn_qual. If none is free it gives DAT_CONN_QUAL_UNAVAILABLE.
 */
DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *conn_qual, DAT_EVD_HANDLE evd,
			      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *psp);

/**
 * dat_psp_query - get the parameters of a public service point
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param);

/**
 * dat_psp_free - stop listening
 *
 * Refuses the requests that are still queued on the EVD. Those already dequeued can be answered,
 * and connections live on.
 */
DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp);

/**
 * dat_rsp_create - listen for one request, for a given endpoint
 *
 * Reserves @ep, which must be unconnected, for the first request. Later requests are refused.
 */
DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL conn_qual, DAT_EP_HANDLE ep,
			  DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp);

/**
 * dat_rsp_query - get the parameters of a reserved service point
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param);

/**
 * dat_rsp_free - free a reserved service point
 *
 * As dat_psp_free. An endpoint that is still reserved becomes unconnected.
 */
DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp);

/**
 * dat_csp_create - listen on a socket address
 *
 * As dat_psp_create, with the port of @address as the qualifier. @comm must be SOCK_STREAM with
 * protocol 0 or TCP; anything else gives DAT_COMM_NOT_SUPPORTED.
 */
DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
			  DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *csp);

/**
 * dat_csp_query - get the parameters of a common service point
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param);

/**
 * dat_csp_free - free a common service point
 *
 * As dat_psp_free.
 */
DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp);

/**
 * DOC: dat_cr - connection requests
 */

/**
 * dat_cr_query - get a request's sender and private data
 *
 * Fills every field, whatever @mask. The pointers are valid until the request is answered.
 */
DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param);

/**
 * dat_cr_accept - accept a request
 *
 * @ep is an unconnected endpoint, or null if the request came with one. It then gets ESTABLISHED,
 * or ACCEPT_COMPLETION_ERROR if the peer has given up. Success frees @cr. A failure, such as
 * DAT_INVALID_PARAMETER for private data above NUDAPL_MAX_ACCEPT_DATA, sends nothing and leaves the
 * request usable.
 */
DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
			 const DAT_PVOID private_data);

/**
 * dat_cr_reject - reject a request
 *
 * The peer gets DAT_CONNECTION_EVENT_PEER_REJECTED with the private data. Success frees @cr.
 * Private data above NUDAPL_MAX_REJECT_DATA gives DAT_INVALID_PARAMETER, sends nothing and leaves
 * the request usable.
 */
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size,
			 const DAT_PVOID private_data);

/**
 * dat_cr_handoff - pass a request to another service point
 *
 * It arrives anew at the service point of the same open adapter that listens on @conn_qual. After a
 * success, do not use @cr. Gives DAT_INVALID_PARAMETER if none listens there, and
 * DAT_INSUFFICIENT_RESOURCES if its EVD is full.
 */
DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL conn_qual);

/**
 * DOC: dat_post - transfers
 *
 * Every accepted post completes exactly once, in order, with an event that carries its cookie; only
 * a success with DAT_COMPLETION_SUPPRESS_FLAG gives none. The array of segments is free on return,
 * and the memory that it describes on completion. A post gives DAT_PRIVILEGES_VIOLATION for an
 * unknown key or a missing right, DAT_PROTECTION_VIOLATION for another zone's key,
 * DAT_INVALID_PARAMETER for a range outside its LMR or too many segments, and
 * DAT_INSUFFICIENT_RESOURCES when its queue is full. Requests need a connected endpoint, and on a
 * disconnected one everything is flushed at once. A transfer that fails breaks the connection.
 */

/**
 * dat_ep_post_send - send a message
 *
 * Gathers @count segments, possibly none, into the peer's next receive. If none is posted, the send
 * waits for one where the adapter has NUDAPL_SEND_WAITS, and otherwise breaks the connection. More
 * than the adapter's max_message_size gives DAT_LENGTH_ERROR.
 */
DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/**
 * dat_ep_post_send_with_invalidate - send a message and end one of the peer's keys
 *
 * With @invalidate, the peer's window @rmr_context, which must come from dat_rmr_create_for_ep, is
 * unbound before its receive completes as DAT_DTO_RECEIVE_WITH_INVALIDATE. Without, it is
 * dat_ep_post_send.
 */
DAT_RETURN dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count,
					    DAT_LMR_TRIPLET *segments, DAT_DTO_COOKIE cookie,
					    DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					    DAT_RMR_CONTEXT rmr_context);

/**
 * dat_ep_post_recv - offer a buffer for one message
 *
 * It can be posted in any state, on an endpoint that has a zone and no SRQ. Its segments need
 * DAT_MEM_PRIV_LOCAL_WRITE_FLAG, and are filled in order. A message that does not fit completes it
 * with DAT_DTO_ERR_LOCAL_LENGTH.
 */
DAT_RETURN dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags);

/**
 * dat_ep_post_rdma_write - write to the peer's memory
 *
 * The peer makes no call and gets no event. The last 8 bytes land last where the adapter has
 * NUDAPL_LAST_WORD_LAST. More data than @remote holds gives DAT_LENGTH_ERROR. A key, range or right
 * that the peer refuses completes with DAT_DTO_ERR_REMOTE_ACCESS; without NUDAPL_REMOTE_ERRORS it
 * may only break the connection.
 */
DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  DAT_COMPLETION_FLAGS flags);

/**
 * dat_ep_post_rdma_read - read the peer's memory
 *
 * Scatters all of @remote into the segments, which need DAT_MEM_PRIV_LOCAL_WRITE_FLAG; too little
 * room gives DAT_LENGTH_ERROR. A key, range or right that the peer refuses completes with
 * DAT_DTO_ERR_REMOTE_ACCESS.
 */
DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				 DAT_COMPLETION_FLAGS flags);

/**
 * dat_ep_post_rdma_read_to_rmr - read the peer's memory into a window
 *
 * As dat_ep_post_rdma_read. @local has the rmr_context of a local LMR or window with
 * DAT_MEM_PRIV_REMOTE_WRITE_FLAG.
 */
DAT_RETURN dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *local,
					DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					DAT_COMPLETION_FLAGS flags);

/**
 * DOC: dat_srq - shared receive queues
 */

/**
 * dat_srq_create - create a queue of receives for many endpoints
 *
 * dat_ep_create_with_srq attaches endpoints to it. It holds from 1 to max_recv_per_srq receives,
 * and its low watermark cannot be above that number.
 */
DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr,
			  DAT_SRQ_HANDLE *srq);

/**
 * dat_srq_post_recv - offer a buffer to any endpoint of an SRQ
 *
 * As dat_ep_post_recv. It completes on the receive EVD of the endpoint that took it, and the event
 * names that endpoint.
 */
DAT_RETURN dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			     DAT_DTO_COOKIE cookie);

/**
 * dat_srq_set_lw - ask to be told when an SRQ runs low
 *
 * When fewer than @low_watermark receives are available, the async EVD gets one event with the
 * reason DAT_SRQ_LOW_WATERMARK_EVENT. Call it again for another.
 */
DAT_RETURN dat_srq_set_lw(DAT_SRQ_HANDLE srq, DAT_COUNT low_watermark);

/**
 * dat_srq_resize - change an SRQ's length
 *
 * Keeps the posted receives. A length below their number, or below the low watermark, gives
 * DAT_INVALID_STATE. Going beyond the first length needs NUDAPL_SRQ_GROWS.
 */
DAT_RETURN dat_srq_resize(DAT_SRQ_HANDLE srq, DAT_COUNT max_recv_dtos);

/**
 * dat_srq_query - get the parameters of an SRQ
 *
 * Fills every field, whatever @mask.
 */
DAT_RETURN dat_srq_query(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param);

/**
 * dat_srq_free - free an SRQ
 *
 * Receives that are still on it give no event. Gives DAT_INVALID_STATE while an endpoint uses it.
 */
DAT_RETURN dat_srq_free(DAT_SRQ_HANDLE srq);

#ifdef __cplusplus
}

#ifndef NUDAPL_PLAIN_CXX
#include <dat2/dat_cxx.hpp>
#endif
#endif

#endif
