/*
 * The InfiniBand extensions: immediate data, atomics, datagrams, counters and collectives. An
 * adapter has them if its extension_supported is DAT_EXTENSION_IB; named attributes say which.
 */
#ifndef _DAT_IB_EXTENSIONS_H_
#define _DAT_IB_EXTENSIONS_H_

#include <netinet/in.h>

#include <dat2/udat.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DAT_IB_EXTENSION_VERSION 209

/* The named attributes, each "TRUE" where the adapter has the feature. */
#define DAT_IB_ATTR_COUNTERS "DAT_COUNTERS"
#define DAT_IB_ATTR_FETCH_AND_ADD "DAT_IB_FETCH_AND_ADD"
#define DAT_IB_ATTR_CMP_AND_SWAP "DAT_IB_CMP_AND_SWAP"
#define DAT_IB_ATTR_IMMED_DATA "DAT_IB_IMMED_DATA"
#define DAT_IB_ATTR_UD "DAT_IB_UD"
#define DAT_IB_COLL_SET_CLOCK "DAT_COLL_SET_CLOCK"
#define DAT_IB_COLL_READ_CLOCK "DAT_COLL_READ_CLOCK"
#define DAT_IB_COLL_BROADCAST "DAT_COLL_BROADCAST"
#define DAT_IB_COLL_BARRIER "DAT_COLL_BARRIER"
#define DAT_IB_COLL_SCATTER "DAT_COLL_SCATTER"
#define DAT_IB_COLL_SCATTERV "DAT_COLL_SCATTERV"
#define DAT_IB_COLL_GATHER "DAT_COLL_GATHER"
#define DAT_IB_COLL_GATHERV "DAT_COLL_GATHERV"
#define DAT_IB_COLL_ALLGATHER "DAT_COLL_ALLGATHER"
#define DAT_IB_COLL_ALLGATHERV "DAT_COLL_ALLGATHERV"
#define DAT_IB_COLL_ALLTOALL "DAT_COLL_ALLTOALL"
#define DAT_IB_COLL_ALLTOALLV "DAT_COLL_ALLTOALLV"
#define DAT_IB_COLL_REDUCE "DAT_COLL_REDUCE"
#define DAT_IB_COLL_ALLREDUCE "DAT_COLL_ALLREDUCE"
#define DAT_IB_COLL_REDUCE_SCATTER "DAT_COLL_REDUCE_SCATTER"
#define DAT_IB_COLL_SCAN "DAT_COLL_SCAN"

/* ---- Further values for the enumerations of dat.h ---- */

typedef enum dat_ib_return {
	DAT_IB_ERR = DAT_EXTENSION_BASE,
	DAT_IB_COLLECTIVE_ERR,
} DAT_IB_RETURN;

typedef enum dat_ib_handle_type {
	DAT_IB_HANDLE_TYPE_EXT = DAT_HANDLE_TYPE_EXTENSION_BASE,
	DAT_IB_HANDLE_TYPE_COLLECTIVE,
} DAT_IB_HANDLE_TYPE;

typedef enum dat_ib_mem_priv_flags {
	DAT_IB_MEM_PRIV_REMOTE_ATOMIC = DAT_MEM_PRIV_EXTENSION_BASE,
} DAT_IB_MEM_PRIV_FLAGS;

typedef enum dat_ib_service_type {
	DAT_IB_SERVICE_TYPE_UD = DAT_SERVICE_TYPE_EXTENSION_BASE, /* unreliable datagrams */
} DAT_IB_SERVICE_TYPE;

typedef enum dat_ib_evd_extension_flags {
	DAT_IB_EVD_EXTENSION_FLAG = DAT_EVD_EXTENSION_BASE,
} DAT_IB_EVD_EXTENSION_FLAGS;

typedef enum dat_ib_event_number {
	DAT_IB_DTO_EVENT = DAT_IB_EXTENSION_RANGE_BASE,
	DAT_IB_UD_CONNECTION_REQUEST_EVENT,
	DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
	DAT_IB_UD_CONNECTION_REJECT_EVENT,
	DAT_IB_UD_CONNECTION_ERROR_EVENT,
	DAT_IB_COLLECTIVE_EVENT,
} DAT_IB_EVENT_NUMBER;

typedef enum dat_ib_dtos {
	DAT_IB_DTO_RDMA_WRITE_IMMED = DAT_DTO_EXTENSION_BASE,
	DAT_IB_DTO_RECV_IMMED,
	DAT_IB_DTO_FETCH_ADD,
	DAT_IB_DTO_CMP_SWAP,
	DAT_IB_DTO_RECV_MSG_IMMED,
	DAT_IB_DTO_SEND_UD,
	DAT_IB_DTO_RECV_UD,
	DAT_IB_DTO_RECV_UD_IMMED,
	DAT_IB_DTO_COLLECTIVES,
} DAT_IB_DTOS;

/* For dat_extension_op. */
typedef enum dat_ib_op {
	DAT_IB_FETCH_AND_ADD_OP,
	DAT_IB_CMP_AND_SWAP_OP,
	DAT_IB_RDMA_WRITE_IMMED_OP,
	DAT_IB_UD_SEND_OP,
	DAT_IB_QUERY_COUNTERS_OP,
	DAT_IB_PRINT_COUNTERS_OP,
	DAT_IB_COLLECTIVE_CREATE_MEMBER_OP,
	DAT_IB_COLLECTIVE_FREE_MEMBER_OP,
	DAT_IB_COLLECTIVE_CREATE_GROUP_OP,
	DAT_IB_COLLECTIVE_FREE_GROUP_OP,
	DAT_IB_COLLECTIVE_SET_CLOCK_OP,
	DAT_IB_COLLECTIVE_READ_CLOCK_OP,
	DAT_IB_COLLECTIVE_SCATTER_OP,
	DAT_IB_COLLECTIVE_SCATTERV_OP,
	DAT_IB_COLLECTIVE_GATHER_OP,
	DAT_IB_COLLECTIVE_GATHERV_OP,
	DAT_IB_COLLECTIVE_ALLGATHER_OP,
	DAT_IB_COLLECTIVE_ALLGATHERV_OP,
	DAT_IB_COLLECTIVE_ALLTOALL_OP,
	DAT_IB_COLLECTIVE_ALLTOALLV_OP,
	DAT_IB_COLLECTIVE_REDUCE_OP,
	DAT_IB_COLLECTIVE_ALLREDUCE_OP,
	DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP,
	DAT_IB_COLLECTIVE_SCAN_OP,
	DAT_IB_COLLECTIVE_BROADCAST_OP,
	DAT_IB_COLLECTIVE_BARRIER_OP,
	DAT_IB_START_COUNTERS_OP,
	DAT_IB_STOP_COUNTERS_OP,
	DAT_IB_UD_CM_FREE_OP,
	DAT_IB_UD_AH_FREE_OP,
	DAT_IB_OPEN_QUERY_OP = DAT_OPEN_EXTENSION_BASE,
	DAT_IB_CLOSE_QUERY_OP = DAT_CLOSE_EXTENSION_BASE,
} DAT_IB_OP;

/* ---- Events ---- */

/* What an event reports. */
typedef enum dat_ib_ext_type {
	DAT_IB_FETCH_AND_ADD,
	DAT_IB_CMP_AND_SWAP,
	DAT_IB_RDMA_WRITE_IMMED,      /* at the writer */
	DAT_IB_RDMA_WRITE_IMMED_DATA, /* at its target */
	DAT_IB_RECV_IMMED_DATA,
	DAT_IB_UD_CONNECT_REQUEST,
	DAT_IB_UD_REMOTE_AH,	     /* at the side that connected */
	DAT_IB_UD_PASSIVE_REMOTE_AH, /* at the side that accepted */
	DAT_IB_UD_SEND,
	DAT_IB_UD_RECV,
	DAT_IB_UD_CONNECT_REJECT,
	DAT_IB_UD_CONNECT_ERROR,
	DAT_IB_COLLECTIVE_CREATE_STATUS,
	DAT_IB_COLLECTIVE_CREATE_DATA,
	DAT_IB_COLLECTIVE_CLOCK_SET_STATUS,
	DAT_IB_COLLECTIVE_SCATTER_STATUS,
	DAT_IB_COLLECTIVE_SCATTERV_STATUS,
	DAT_IB_COLLECTIVE_GATHER_STATUS,
	DAT_IB_COLLECTIVE_GATHERV_STATUS,
	DAT_IB_COLLECTIVE_ALLGATHER_STATUS,
	DAT_IB_COLLECTIVE_ALLGATHERV_STATUS,
	DAT_IB_COLLECTIVE_ALLTOALL_STATUS,
	DAT_IB_COLLECTIVE_ALLTOALLV_STATUS,
	DAT_IB_COLLECTIVE_REDUCE_STATUS,
	DAT_IB_COLLECTIVE_ALLREDUCE_STATUS,
	DAT_IB_COLLECTIVE_REDUCE_SCATTER_STATUS,
	DAT_IB_COLLECTIVE_SCAN_STATUS,
	DAT_IB_COLLECTIVE_BROADCAST_STATUS,
	DAT_IB_COLLECTIVE_BARRIER_STATUS,
} DAT_IB_EXT_TYPE;

typedef enum dat_ib_status {
	DAT_OP_SUCCESS = DAT_SUCCESS,
	DAT_IB_OP_ERR,
	DAT_IB_COLL_COMP_ERR,
} DAT_IB_STATUS;

typedef struct dat_ib_immed_data {
	DAT_UINT32 data;
} DAT_IB_IMMED_DATA;

/* Where a datagram goes. */
typedef struct dat_ib_addr_handle {
	struct ibv_ah *ah;
	DAT_UINT32 qpn;
	DAT_SOCK_ADDR6 ia_addr;
} DAT_IB_ADDR_HANDLE;

typedef struct dat_ib_collective_event_data {
	DAT_HANDLE handle;
	DAT_CONTEXT context;
} DAT_IB_COLLECTIVE_EVENT_DATA;

/* What event_extension_data holds in an event with a DAT_IB_EVENT_NUMBER. */
typedef struct dat_ib_extension_event_data {
	DAT_IB_EXT_TYPE type;
	DAT_IB_STATUS status;
	union {
		DAT_IB_IMMED_DATA immed;
	} val;
	__extension__ union {
		DAT_IB_ADDR_HANDLE remote_ah;
		DAT_IB_COLLECTIVE_EVENT_DATA coll;
	};
	DAT_CONTEXT context; /* for dat_ib_ud_cm_free */
} DAT_IB_EXTENSION_EVENT_DATA;

/* ---- Counters ---- */

/* The last value of each of these three is their number, and selects them all. */
typedef enum dat_ia_counters {
	DCNT_IA_PZ_CREATE,
	DCNT_IA_PZ_FREE,
	DCNT_IA_LMR_CREATE,
	DCNT_IA_LMR_FREE,
	DCNT_IA_RMR_CREATE,
	DCNT_IA_RMR_FREE,
	DCNT_IA_PSP_CREATE,
	DCNT_IA_PSP_CREATE_ANY,
	DCNT_IA_PSP_FREE,
	DCNT_IA_RSP_CREATE,
	DCNT_IA_RSP_FREE,
	DCNT_IA_EVD_CREATE,
	DCNT_IA_EVD_FREE,
	DCNT_IA_EP_CREATE,
	DCNT_IA_EP_FREE,
	DCNT_IA_SRQ_CREATE,
	DCNT_IA_SRQ_FREE,
	DCNT_IA_SP_CR,
	DCNT_IA_SP_CR_ACCEPTED,
	DCNT_IA_SP_CR_REJECTED,
	DCNT_IA_MEM_ALLOC,
	DCNT_IA_MEM_ALLOC_DATA,
	DCNT_IA_MEM_FREE,
	DCNT_IA_ASYNC_ERROR,
	DCNT_IA_ASYNC_QP_ERROR,
	DCNT_IA_ASYNC_CQ_ERROR,
	/* Connection management. */
	DCNT_IA_CM_LISTEN,
	DCNT_IA_CM_REQ_TX,
	DCNT_IA_CM_REQ_RX,
	DCNT_IA_CM_REP_TX,
	DCNT_IA_CM_REP_RX,
	DCNT_IA_CM_RTU_TX,
	DCNT_IA_CM_RTU_RX,
	DCNT_IA_CM_USER_REJ_TX,
	DCNT_IA_CM_USER_REJ_RX,
	DCNT_IA_CM_ACTIVE_EST,
	DCNT_IA_CM_PASSIVE_EST,
	DCNT_IA_CM_AH_REQ_TX,
	DCNT_IA_CM_AH_REQ_RX,
	DCNT_IA_CM_AH_RESOLVED,
	DCNT_IA_CM_DREQ_TX,
	DCNT_IA_CM_DREQ_RX,
	DCNT_IA_CM_DREP_TX,
	DCNT_IA_CM_DREP_RX,
	DCNT_IA_CM_MRA_TX,
	DCNT_IA_CM_MRA_RX,
	DCNT_IA_CM_REQ_FULLQ_POLL,
	DCNT_IA_CM_ERR,
	DCNT_IA_CM_ERR_REQ_FULLQ,
	DCNT_IA_CM_ERR_REQ_DUP,
	DCNT_IA_CM_ERR_REQ_RETRY,
	DCNT_IA_CM_ERR_REP_DUP,
	DCNT_IA_CM_ERR_REP_RETRY,
	DCNT_IA_CM_ERR_RTU_DUP,
	DCNT_IA_CM_ERR_RTU_RETRY,
	DCNT_IA_CM_ERR_REFUSED,
	DCNT_IA_CM_ERR_RESET,
	DCNT_IA_CM_ERR_TIMEOUT,
	DCNT_IA_CM_ERR_REJ_TX,
	DCNT_IA_CM_ERR_REJ_RX,
	DCNT_IA_CM_ERR_DREQ_DUP,
	DCNT_IA_CM_ERR_DREQ_RETRY,
	DCNT_IA_CM_ERR_DREP_DUP,
	DCNT_IA_CM_ERR_DREP_RETRY,
	DCNT_IA_CM_ERR_MRA_DUP,
	DCNT_IA_CM_ERR_MRA_RETRY,
	DCNT_IA_CM_ERR_UNEXPECTED,
	/* The port. */
	DCNT_IA_LNK_ERR_RCV,
	DCNT_IA_LNK_ERR_RCV_REM_PHYS,
	DCNT_IA_LNK_ERR_RCV_CONSTRAINT,
	DCNT_IA_LNK_ERR_XMT_DISCARDS,
	DCNT_IA_LNK_ERR_XMT_CONTRAINT,
	DCNT_IA_LNK_ERR_INTEGRITY,
	DCNT_IA_LNK_ERR_EXC_BUF_OVERRUN,
	DCNT_IA_LNK_WARN_RCV_SW_RELAY,
	DCNT_IA_LNK_WARN_XMT_WAIT,
	/* The device's diagnostics. */
	DCNT_IA_DIAG_ERR_RQ_RAE,
	DCNT_IA_DIAG_ERR_RQ_OOS,
	DCNT_IA_DIAG_ERR_RQ_RIRE,
	DCNT_IA_DIAG_ERR_RQ_UDSDPRD,
	DCNT_IA_DIAG_ERR_SQ_RAE,
	DCNT_IA_DIAG_ERR_SQ_OOS,
	DCNT_IA_DIAG_ERR_SQ_RIRE,
	DCNT_IA_DIAG_ERR_SQ_RREE,
	DCNT_IA_DIAG_ERR_SQ_TREE,
	DCNT_IA_ALL_COUNTERS,
} DAT_IA_COUNTERS;

/* A _DATA counter is in bytes. */
typedef enum dat_ep_counters {
	DCNT_EP_CONNECT,
	DCNT_EP_DISCONNECT,
	DCNT_EP_POST_SEND,
	DCNT_EP_POST_SEND_DATA,
	DCNT_EP_POST_SEND_UD,
	DCNT_EP_POST_SEND_UD_DATA,
	DCNT_EP_POST_RECV,
	DCNT_EP_POST_RECV_DATA,
	DCNT_EP_POST_WRITE,
	DCNT_EP_POST_WRITE_DATA,
	DCNT_EP_POST_WRITE_IMM,
	DCNT_EP_POST_WRITE_IMM_DATA,
	DCNT_EP_POST_READ,
	DCNT_EP_POST_READ_DATA,
	DCNT_EP_POST_CMP_SWAP,
	DCNT_EP_POST_FETCH_ADD,
	DCNT_EP_RECV,
	DCNT_EP_RECV_DATA,
	DCNT_EP_RECV_UD,
	DCNT_EP_RECV_UD_DATA,
	DCNT_EP_RECV_IMM,
	DCNT_EP_RECV_IMM_DATA,
	DCNT_EP_RECV_RDMA_IMM,
	DCNT_EP_RECV_RDMA_IMM_DATA,
	DCNT_EP_ALL_COUNTERS,
} DAT_EP_COUNTERS;

typedef enum dat_evd_counters {
	DCNT_EVD_WAIT,
	DCNT_EVD_WAIT_BLOCKED,
	DCNT_EVD_WAIT_NOTIFY,
	DCNT_EVD_DEQUEUE,
	DCNT_EVD_DEQUEUE_FOUND,
	DCNT_EVD_DEQUEUE_NOT_FOUND,
	DCNT_EVD_DEQUEUE_POLL,
	DCNT_EVD_DEQUEUE_POLL_FOUND,
	DCNT_EVD_CONN_CALLBACK,
	DCNT_EVD_DTO_CALLBACK,
	DCNT_EVD_ALL_COUNTERS,
} DAT_EVD_COUNTERS;

typedef enum dat_ia_counter_type {
	DCNT_IA_CM,
	DCNT_IA_LNK,
	DCNT_IA_DIAG,
} DAT_IA_COUNTER_TYPE;

/* ---- Collectives ---- */

typedef DAT_HANDLE DAT_IB_COLLECTIVE_HANDLE;
typedef void *DAT_IB_COLLECTIVE_MEMBER;
typedef unsigned int DAT_IB_COLLECTIVE_ID;
typedef unsigned int DAT_IB_COLLECTIVE_RANK;

/* How a group's ranks lie within this host (local) and across hosts (external). */
typedef struct dat_ib_collective_group {
	int local_size;
	int local_rank;
	int *local_ranks;
	int external_size;
	int external_rank;
	int *external_ranks;
	int *intranode_table;
	int *internode_table;
	int is_comm_world;
} DAT_IB_COLLECTIVE_GROUP;

/* The types and operators of a reduction, named as in MPI. */
typedef enum dat_ib_collective_data_type {
	DAT_IB_COLLECTIVE_TYPE_INT8,
	DAT_IB_COLLECTIVE_TYPE_UINT8,
	DAT_IB_COLLECTIVE_TYPE_INT16,
	DAT_IB_COLLECTIVE_TYPE_UINT16,
	DAT_IB_COLLECTIVE_TYPE_INT32,
	DAT_IB_COLLECTIVE_TYPE_UINT32,
	DAT_IB_COLLECTIVE_TYPE_INT64,
	DAT_IB_COLLECTIVE_TYPE_UINT64,
	DAT_IB_COLLECTIVE_TYPE_FLOAT,
	DAT_IB_COLLECTIVE_TYPE_DOUBLE,
	DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE,
	DAT_IB_COLLECTIVE_TYPE_SHORT_INT,
	DAT_IB_COLLECTIVE_TYPE_2INT,
	DAT_IB_COLLECTIVE_TYPE_FLOAT_INT,
	DAT_IB_COLLECTIVE_TYPE_LONG_INT,
	DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT,
} DAT_IB_COLLECTIVE_DATA_TYPE;

typedef enum dat_ib_collective_reduce_data_op {
	DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
	DAT_IB_COLLECTIVE_REDUCE_OP_MIN,
	DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
	DAT_IB_COLLECTIVE_REDUCE_OP_PROD,
	DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
	DAT_IB_COLLECTIVE_REDUCE_OP_BAND,
	DAT_IB_COLLECTIVE_REDUCE_OP_LOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_BOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_LXOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_BXOR,
	DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC,
	DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC,
} DAT_IB_COLLECTIVE_REDUCE_DATA_OP;

/*
 * The calls are macros that cast each argument to the type that the provider will read. In C a
 * context may also be given as one of the union's members.
 */
#define DAT_IB_CALL_(handle, op, ...) dat_extension_op((DAT_HANDLE)(handle), op, __VA_ARGS__)
#define DAT_IB_CONTEXT_(context) (__extension__(DAT_CONTEXT)(context))

/**
 * DOC: dat_ib_post - atomics and immediate data
 *
 * These are requests like dat_ep_post_send, but they complete as DAT_IB_DTO_EVENT, with a
 * DAT_IB_EXTENSION_EVENT_DATA. An atomic works on 8 aligned bytes, in host byte order, of an LMR
 * with DAT_IB_MEM_PRIV_REMOTE_ATOMIC or DAT_MEM_PRIV_REMOTE_WRITE_FLAG.
 */

/**
 * dat_ib_post_fetch_and_add - add to a word of the peer's memory
 *
 * The word's previous value goes to the segment @result.
 */
#define dat_ib_post_fetch_and_add(ep, addend, result, cookie, remote, flags)                       \
	DAT_IB_CALL_(ep, DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(addend),                            \
		     (DAT_LMR_TRIPLET *)(result), cookie, (DAT_RMR_TRIPLET *)(remote),             \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_post_cmp_and_swap - replace a word of the peer's memory if it is as expected
 *
 * The word's previous value goes to the segment @result, whether it was replaced or not.
 */
#define dat_ib_post_cmp_and_swap(ep, expected, desired, result, cookie, remote, flags)             \
	DAT_IB_CALL_(ep, DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(expected), (DAT_UINT64)(desired),    \
		     (DAT_LMR_TRIPLET *)(result), cookie, (DAT_RMR_TRIPLET *)(remote),             \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_post_rdma_write_immed - write to the peer's memory and tell the peer
 *
 * As dat_ep_post_rdma_write, and then one of the peer's receives completes, its buffer untouched,
 * as DAT_IB_RDMA_WRITE_IMMED_DATA with @immediate and the length written.
 */
#define dat_ib_post_rdma_write_immed(ep, count, segments, cookie, remote, immediate, flags)        \
	DAT_IB_CALL_(ep, DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(count),                           \
		     (DAT_LMR_TRIPLET *)(segments), cookie, (DAT_RMR_TRIPLET *)(remote),           \
		     (DAT_UINT32)(immediate), (DAT_COMPLETION_FLAGS)(flags))

/**
 * DOC: dat_ib_ud - datagrams
 *
 * An endpoint of type DAT_IB_SERVICE_TYPE_UD can connect and accept many times. Each time, both
 * sides get DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, whose DAT_IB_EXTENSION_EVENT_DATA has an
 * address handle for the other.
 */

/**
 * dat_ib_post_send_ud - send a datagram
 *
 * It must fit the path's MTU. A successful completion does not mean that it arrived.
 */
#define dat_ib_post_send_ud(ep, count, segments, address, cookie, flags)                           \
	DAT_IB_CALL_(ep, DAT_IB_UD_SEND_OP, (DAT_COUNT)(count), (DAT_LMR_TRIPLET *)(segments),     \
		     (DAT_IB_ADDR_HANDLE *)(address), cookie, (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_post_recv_ud - offer a buffer for one datagram
 *
 * As dat_ep_post_recv. The data comes after 40 bytes of routing header, which count in the length.
 */
#define dat_ib_post_recv_ud dat_ep_post_recv

/**
 * dat_ib_ud_cm_free - release the state behind a datagram connection event
 *
 * @context comes from the event. The address handle stays usable.
 */
#define dat_ib_ud_cm_free(ep, context)                                                             \
	DAT_IB_CALL_(ep, DAT_IB_UD_CM_FREE_OP, DAT_IB_CONTEXT_(context))

/**
 * dat_ib_ud_ah_free - release an address handle
 *
 * Sends that use it must have completed.
 */
#define dat_ib_ud_ah_free(ep, address)                                                             \
	DAT_IB_CALL_(ep, DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE *)(address))

/**
 * DOC: dat_ib_counters - counters
 *
 * Adapters, endpoints and EVDs always count. A counter that the provider has no source for stays 0.
 */

/**
 * dat_ib_query_counters - read an object's counters
 *
 * @counter is one of DAT_IA_COUNTERS, DAT_EP_COUNTERS or DAT_EVD_COUNTERS, to suit @handle. Stores
 * one counter in @values, or all of them for the object's ALL_COUNTERS value. A non-zero @reset
 * then clears what was read.
 */
#define dat_ib_query_counters(handle, counter, values, reset)                                      \
	DAT_IB_CALL_(handle, DAT_IB_QUERY_COUNTERS_OP, (int)(counter), (DAT_UINT64 *)(values),     \
		     (int)(reset))

/**
 * dat_ib_print_counters - print an object's counters
 *
 * Selects and resets as dat_ib_query_counters does.
 */
#define dat_ib_print_counters(handle, counter, reset)                                              \
	DAT_IB_CALL_(handle, DAT_IB_PRINT_COUNTERS_OP, (int)(counter), (int)(reset))

/**
 * dat_ib_start_counter - start sampling a group of an adapter's counters
 *
 * For providers whose counters are not always on.
 */
#define dat_ib_start_counter(handle, type)                                                         \
	DAT_IB_CALL_(handle, DAT_IB_START_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(type))

/**
 * dat_ib_stop_counter - stop sampling a group of an adapter's counters
 *
 * The counterpart of dat_ib_start_counter.
 */
#define dat_ib_stop_counter(handle, type)                                                          \
	DAT_IB_CALL_(handle, DAT_IB_STOP_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(type))

/* Older names. */
#define DAT_ATTR_COUNTERS DAT_IB_ATTR_COUNTERS
#define dat_query_counters dat_ib_query_counters
#define dat_print_counters dat_ib_print_counters
#define DAT_QUERY_COUNTERS_OP DAT_IB_QUERY_COUNTERS_OP
#define DAT_PRINT_COUNTERS_OP DAT_IB_PRINT_COUNTERS_OP

/**
 * DOC: dat_ib_query - query an adapter without opening it
 */

/**
 * dat_ib_open_query - get an adapter's attributes by name
 *
 * Fills the structures as dat_ia_query does. @query receives a handle that keeps their pointers
 * valid, and is good only for dat_ib_close_query.
 */
#define dat_ib_open_query(name, query, ia_mask, ia_attr, provider_mask, provider_attr)             \
	DAT_IB_CALL_(NULL, DAT_IB_OPEN_QUERY_OP, (DAT_NAME_PTR)(name), (DAT_HANDLE *)(query),      \
		     (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR *)(ia_attr),                        \
		     (DAT_PROVIDER_ATTR_MASK)(provider_mask),                                      \
		     (DAT_PROVIDER_ATTR *)(provider_attr))

/**
 * dat_ib_close_query - release the result of dat_ib_open_query
 *
 * Any other handle gives DAT_INVALID_HANDLE.
 */
#define dat_ib_close_query(query) dat_extension_op((DAT_HANDLE)(query), DAT_IB_CLOSE_QUERY_OP)

/**
 * DOC: dat_ib_collective - collective operations
 *
 * For providers with collective offload; NuDAPL's have none, and give DAT_MODEL_NOT_SUPPORTED.
 * Sizes are in bytes. A call that takes a context completes as a DAT_IB_COLLECTIVE_EVENT that
 * carries it.
 */

/**
 * dat_ib_collective_create_member - get this process's address for forming groups
 */
#define dat_ib_collective_create_member(ia, progress, member, size)                                \
	DAT_IB_CALL_(ia, DAT_IB_COLLECTIVE_CREATE_MEMBER_OP, (void *)(progress),                   \
		     (DAT_IB_COLLECTIVE_MEMBER *)(member), (DAT_UINT32 *)(size))

/**
 * dat_ib_collective_free_member - release such an address
 */
#define dat_ib_collective_free_member(ia, member)                                                  \
	DAT_IB_CALL_(ia, DAT_IB_COLLECTIVE_FREE_MEMBER_OP, (DAT_IB_COLLECTIVE_MEMBER)(member))

/**
 * dat_ib_collective_create_group - form a group, whose handle arrives on @evd
 */
#define dat_ib_collective_create_group(members, count, self, id, layout, evd, pz, context)         \
	DAT_IB_CALL_(evd, DAT_IB_COLLECTIVE_CREATE_GROUP_OP,                                       \
		     (DAT_IB_COLLECTIVE_MEMBER *)(members), (DAT_COUNT)(count),                    \
		     (DAT_IB_COLLECTIVE_RANK)(self), (DAT_IB_COLLECTIVE_ID)(id),                   \
		     (DAT_IB_COLLECTIVE_GROUP *)(layout), (DAT_PZ_HANDLE)(pz),                     \
		     DAT_IB_CONTEXT_(context))

/**
 * dat_ib_collective_free_group - leave a group
 */
#define dat_ib_collective_free_group(group)                                                        \
	dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_FREE_GROUP_OP)

/**
 * dat_ib_collective_set_clock - set the group's common clock
 */
#define dat_ib_collective_set_clock(group, time, context)                                          \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_SET_CLOCK_OP, (DAT_UINT64)(time),                    \
		     DAT_IB_CONTEXT_(context))

/**
 * dat_ib_collective_read_clock - read the group's common clock
 */
#define dat_ib_collective_read_clock(group, time)                                                  \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_READ_CLOCK_OP, (DAT_UINT64 *)(time))

/**
 * dat_ib_collective_barrier - complete once every rank has called
 */
#define dat_ib_collective_barrier(group, context, flags)                                           \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_BARRIER_OP, DAT_IB_CONTEXT_(context),                \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_broadcast - copy the root's buffer to every rank
 */
#define dat_ib_collective_broadcast(group, buffer, size, root, context, flags)                     \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_BROADCAST_OP, (DAT_PVOID)(buffer),                   \
		     (DAT_COUNT)(size), (DAT_IB_COLLECTIVE_RANK)(root), DAT_IB_CONTEXT_(context),  \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_scatter - give each rank an equal part of the root's buffer
 */
#define dat_ib_collective_scatter(group, src, src_size, dst, dst_size, root, context, flags)       \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_SCATTER_OP, (DAT_PVOID)(src), (DAT_COUNT)(src_size), \
		     (DAT_PVOID)(dst), (DAT_COUNT)(dst_size), (DAT_IB_COLLECTIVE_RANK)(root),      \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_scatterv - scatter, with a size and an offset for each rank
 */
#define dat_ib_collective_scatterv(group, src, src_sizes, offsets, dst, dst_size, root, context,   \
				   flags)                                                          \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_SCATTERV_OP, (DAT_PVOID)(src),                       \
		     (DAT_COUNT *)(src_sizes), (DAT_COUNT *)(offsets), (DAT_PVOID)(dst),           \
		     (DAT_COUNT)(dst_size), (DAT_IB_COLLECTIVE_RANK)(root),                        \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_gather - collect an equal part from each rank at the root
 */
#define dat_ib_collective_gather(group, src, src_size, dst, dst_size, root, context, flags)        \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_GATHER_OP, (DAT_PVOID)(src), (DAT_COUNT)(src_size),  \
		     (DAT_PVOID)(dst), (DAT_COUNT)(dst_size), (DAT_IB_COLLECTIVE_RANK)(root),      \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_gatherv - gather, with a size and an offset for each rank
 */
#define dat_ib_collective_gatherv(group, src, src_size, dst, dst_sizes, offsets, root, context,    \
				  flags)                                                           \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_GATHERV_OP, (DAT_PVOID)(src), (DAT_COUNT)(src_size), \
		     (DAT_PVOID)(dst), (DAT_COUNT *)(dst_sizes), (DAT_COUNT *)(offsets),           \
		     (DAT_IB_COLLECTIVE_RANK)(root), DAT_IB_CONTEXT_(context),                     \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_allgather - gather at every rank
 */
#define dat_ib_collective_allgather(group, src, src_size, dst, dst_size, context, flags)           \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_ALLGATHER_OP, (DAT_PVOID)(src),                      \
		     (DAT_COUNT)(src_size), (DAT_PVOID)(dst), (DAT_COUNT)(dst_size),               \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_allgatherv - allgather, with a size and an offset for each rank
 */
#define dat_ib_collective_allgatherv(group, src, src_size, dst, dst_sizes, offsets, context,       \
				     flags)                                                        \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_ALLGATHERV_OP, (DAT_PVOID)(src),                     \
		     (DAT_COUNT)(src_size), (DAT_PVOID)(dst), (DAT_COUNT *)(dst_sizes),            \
		     (DAT_COUNT *)(offsets), DAT_IB_CONTEXT_(context),                             \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_alltoall - exchange equal parts between all pairs of ranks
 */
#define dat_ib_collective_alltoall(group, src, src_size, dst, dst_size, context, flags)            \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_ALLTOALL_OP, (DAT_PVOID)(src),                       \
		     (DAT_COUNT)(src_size), (DAT_PVOID)(dst), (DAT_COUNT)(dst_size),               \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_alltoallv - alltoall, with sizes and offsets for each rank
 */
#define dat_ib_collective_alltoallv(group, src, src_sizes, src_offsets, dst, dst_sizes,            \
				    dst_offsets, context, flags)                                   \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_ALLTOALLV_OP, (DAT_PVOID)(src),                      \
		     (DAT_COUNT *)(src_sizes), (DAT_COUNT *)(src_offsets), (DAT_PVOID)(dst),       \
		     (DAT_COUNT *)(dst_sizes), (DAT_COUNT *)(dst_offsets),                         \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_reduce - combine all ranks' values at the root
 */
#define dat_ib_collective_reduce(group, src, src_size, dst, dst_size, op, type, root, context,     \
				 flags)                                                            \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_REDUCE_OP, (DAT_PVOID)(src), (DAT_COUNT)(src_size),  \
		     (DAT_PVOID)(dst), (DAT_COUNT)(dst_size),                                      \
		     (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),  \
		     (DAT_IB_COLLECTIVE_RANK)(root), DAT_IB_CONTEXT_(context),                     \
		     (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_allreduce - reduce at every rank
 */
#define dat_ib_collective_allreduce(group, src, src_size, dst, dst_size, op, type, context, flags) \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_ALLREDUCE_OP, (DAT_PVOID)(src),                      \
		     (DAT_COUNT)(src_size), (DAT_PVOID)(dst), (DAT_COUNT)(dst_size),               \
		     (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),  \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_reduce_scatter - reduce, and give each rank a part of the result
 */
#define dat_ib_collective_reduce_scatter(group, src, src_size, dst, dst_sizes, op, type, context,  \
					 flags)                                                    \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP, (DAT_PVOID)(src),                 \
		     (DAT_COUNT)(src_size), (DAT_PVOID)(dst), (DAT_COUNT *)(dst_sizes),            \
		     (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),  \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * dat_ib_collective_scan - give each rank the reduction of the ranks up to it
 */
#define dat_ib_collective_scan(group, src, src_size, dst, dst_size, op, type, context, flags)      \
	DAT_IB_CALL_(group, DAT_IB_COLLECTIVE_SCAN_OP, (DAT_PVOID)(src), (DAT_COUNT)(src_size),    \
		     (DAT_PVOID)(dst), (DAT_COUNT)(dst_size),                                      \
		     (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(op), (DAT_IB_COLLECTIVE_DATA_TYPE)(type),  \
		     DAT_IB_CONTEXT_(context), (DAT_COMPLETION_FLAGS)(flags))

/**
 * DOC: dat_ib_strerror - name the extension's codes
 */

/**
 * dat_strerror_extension - name the type of an extension call's return code
 *
 * As dat_strerror, and it knows DAT_IB_ERR.
 */
static __inline__ DAT_RETURN dat_strerror_extension(DAT_IB_RETURN status, const char **name)
{
	if (DAT_GET_TYPE(status) != (DAT_UINT32)DAT_IB_ERR)
		return dat_strerror((DAT_RETURN)status, name, NULL);
	*name = "DAT_IB_ERR";
	return DAT_SUCCESS;
}

/**
 * dat_strerror_ext_status - name the status in an extension event
 *
 * Success has a blank name. An unknown status is named as such, and gives DAT_INVALID_PARAMETER.
 */
static __inline__ DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char **name)
{
	static const char *const names[] = { " ", "DAT_IB_OP_ERR", "DAT_IB_COLL_COMP_ERR" };

	if ((size_t)status >= sizeof(names) / sizeof(names[0])) {
		*name = "unknown status";
		return DAT_INVALID_PARAMETER;
	}
	*name = names[status];
	return DAT_SUCCESS;
}

#ifdef __cplusplus
}
#endif

#ifdef DAT_CXX_HPP
extern "C++" {
NUDAPL_MORE_FLAGS_(DAT_MEM_PRIV_FLAGS, DAT_IB_MEM_PRIV_FLAGS)
NUDAPL_MORE_FLAGS_(DAT_EVD_FLAGS, DAT_IB_EVD_EXTENSION_FLAGS)
}
#endif

#endif
