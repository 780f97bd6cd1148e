/* The counters extension. Each object keeps its own. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "dapl_common/adapter/adapter.h"
#include "dapl_common/transfer/ep.h"

#define IA(name) [DCNT_IA_##name] = "DCNT_IA_" #name
#define EP(name) [DCNT_EP_##name] = "DCNT_EP_" #name
#define EVD(name) [DCNT_EVD_##name] = "DCNT_EVD_" #name

/* clang-format off */
static const char *const ia_names[DCNT_IA_ALL_COUNTERS] = {
	IA(PZ_CREATE), IA(PZ_FREE), IA(LMR_CREATE), IA(LMR_FREE), IA(RMR_CREATE), IA(RMR_FREE),
	IA(PSP_CREATE), IA(PSP_CREATE_ANY), IA(PSP_FREE), IA(RSP_CREATE), IA(RSP_FREE),
	IA(EVD_CREATE), IA(EVD_FREE), IA(EP_CREATE), IA(EP_FREE), IA(SRQ_CREATE), IA(SRQ_FREE),
	IA(SP_CR), IA(SP_CR_ACCEPTED), IA(SP_CR_REJECTED), IA(MEM_ALLOC), IA(MEM_ALLOC_DATA),
	IA(MEM_FREE), IA(ASYNC_ERROR), IA(ASYNC_QP_ERROR), IA(ASYNC_CQ_ERROR), IA(CM_LISTEN),
	IA(CM_REQ_TX), IA(CM_REQ_RX), IA(CM_REP_TX), IA(CM_REP_RX), IA(CM_RTU_TX), IA(CM_RTU_RX),
	IA(CM_USER_REJ_TX), IA(CM_USER_REJ_RX), IA(CM_ACTIVE_EST), IA(CM_PASSIVE_EST),
	IA(CM_AH_REQ_TX), IA(CM_AH_REQ_RX), IA(CM_AH_RESOLVED), IA(CM_DREQ_TX), IA(CM_DREQ_RX),
	IA(CM_DREP_TX), IA(CM_DREP_RX), IA(CM_MRA_TX), IA(CM_MRA_RX), IA(CM_REQ_FULLQ_POLL),
	IA(CM_ERR), IA(CM_ERR_REQ_FULLQ), IA(CM_ERR_REQ_DUP), IA(CM_ERR_REQ_RETRY),
	IA(CM_ERR_REP_DUP), IA(CM_ERR_REP_RETRY), IA(CM_ERR_RTU_DUP), IA(CM_ERR_RTU_RETRY),
	IA(CM_ERR_REFUSED), IA(CM_ERR_RESET), IA(CM_ERR_TIMEOUT), IA(CM_ERR_REJ_TX),
	IA(CM_ERR_REJ_RX), IA(CM_ERR_DREQ_DUP), IA(CM_ERR_DREQ_RETRY), IA(CM_ERR_DREP_DUP),
	IA(CM_ERR_DREP_RETRY), IA(CM_ERR_MRA_DUP), IA(CM_ERR_MRA_RETRY), IA(CM_ERR_UNEXPECTED),
	IA(LNK_ERR_RCV), IA(LNK_ERR_RCV_REM_PHYS), IA(LNK_ERR_RCV_CONSTRAINT),
	IA(LNK_ERR_XMT_DISCARDS), IA(LNK_ERR_XMT_CONTRAINT), IA(LNK_ERR_INTEGRITY),
	IA(LNK_ERR_EXC_BUF_OVERRUN), IA(LNK_WARN_RCV_SW_RELAY), IA(LNK_WARN_XMT_WAIT),
	IA(DIAG_ERR_RQ_RAE), IA(DIAG_ERR_RQ_OOS), IA(DIAG_ERR_RQ_RIRE), IA(DIAG_ERR_RQ_UDSDPRD),
	IA(DIAG_ERR_SQ_RAE), IA(DIAG_ERR_SQ_OOS), IA(DIAG_ERR_SQ_RIRE), IA(DIAG_ERR_SQ_RREE),
	IA(DIAG_ERR_SQ_TREE),
};

static const char *const ep_names[DCNT_EP_ALL_COUNTERS] = {
	EP(CONNECT), EP(DISCONNECT), EP(POST_SEND), EP(POST_SEND_DATA), EP(POST_SEND_UD),
	EP(POST_SEND_UD_DATA), EP(POST_RECV), EP(POST_RECV_DATA), EP(POST_WRITE),
	EP(POST_WRITE_DATA), EP(POST_WRITE_IMM), EP(POST_WRITE_IMM_DATA), EP(POST_READ),
	EP(POST_READ_DATA), EP(POST_CMP_SWAP), EP(POST_FETCH_ADD), EP(RECV), EP(RECV_DATA),
	EP(RECV_UD), EP(RECV_UD_DATA), EP(RECV_IMM), EP(RECV_IMM_DATA), EP(RECV_RDMA_IMM),
	EP(RECV_RDMA_IMM_DATA),
};

static const char *const evd_names[DCNT_EVD_ALL_COUNTERS] = {
	EVD(WAIT), EVD(WAIT_BLOCKED), EVD(WAIT_NOTIFY), EVD(DEQUEUE), EVD(DEQUEUE_FOUND),
	EVD(DEQUEUE_NOT_FOUND), EVD(DEQUEUE_POLL), EVD(DEQUEUE_POLL_FOUND), EVD(CONN_CALLBACK),
	EVD(DTO_CALLBACK),
};
/* clang-format on */

/* Some counters of one object. */
struct span {
	uint64_t *values;
	const char *const *names;
	size_t count;
};

static void add_dequeues(struct evd *evd)
{
	const uint64_t *ends = evd->dequeues;
	const uint64_t found = ends[DEQUEUE_QUEUED] + ends[DEQUEUE_POLLED];
	const uint64_t not_found = ends[DEQUEUE_EMPTY] + ends[DEQUEUE_POLLED_EMPTY];

	evd->counters[DCNT_EVD_DEQUEUE] += found + not_found;
	evd->counters[DCNT_EVD_DEQUEUE_FOUND] += found;
	evd->counters[DCNT_EVD_DEQUEUE_NOT_FOUND] += not_found;
	evd->counters[DCNT_EVD_DEQUEUE_POLL] += ends[DEQUEUE_POLLED] + ends[DEQUEUE_POLLED_EMPTY];
	evd->counters[DCNT_EVD_DEQUEUE_POLL_FOUND] += ends[DEQUEUE_POLLED];
	memset(evd->dequeues, 0, sizeof(evd->dequeues));
}

static DAT_RETURN select_counters(struct object *object, int which, struct span *span)
{
	struct evd *evd = (struct evd *)object;

	switch (object_kind(object)) {
	case DAT_HANDLE_TYPE_IA:
		*span = (struct span){ ((struct ia *)object)->counters, ia_names,
				       ARRAY_SIZE(ia_names) };
		break;
	case DAT_HANDLE_TYPE_EP:
		*span = (struct span){ ((struct ep *)object)->counters, ep_names,
				       ARRAY_SIZE(ep_names) };
		break;
	case DAT_HANDLE_TYPE_EVD:
		add_dequeues(evd);
		*span = (struct span){ evd->counters, evd_names, ARRAY_SIZE(evd_names) };
		break;
	default:
		return BAD_HANDLE(1);
	}
	if (which < 0 || (size_t)which > span->count)
		return BAD_ARGUMENT(2);
	if ((size_t)which < span->count)
		*span = (struct span){ span->values + which, span->names + which, 1 };
	return DAT_SUCCESS;
}

static void clear(const struct span *span)
{
	memset(span->values, 0, span->count * sizeof(*span->values));
}

/* To stderr, which is the only stream that the library writes. Of several, zeros are left out. */
static void print(const struct span *span)
{
	for (size_t i = 0; i < span->count; i++) {
		if (span->values[i] || span->count == 1)
			fprintf(stderr, "%s = %" PRIu64 "\n", span->names[i], span->values[i]);
	}
}

DAT_RETURN counters_read(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset)
{
	const DAT_HANDLE_TYPE kind = handle_is_pointer(handle) ? object_kind(handle) : KIND_COUNT;
	struct ia *ia = (uint32_t)kind < KIND_COUNT ? enter(handle, kind) : NULL;
	struct span span;

	if (!ia)
		return BAD_HANDLE(1);

	const DAT_RETURN status = select_counters(handle, which, &span);
	if (status)
		return leave(ia, status);
	if (values)
		memcpy(values, span.values, span.count * sizeof(*values));
	else
		print(&span);
	if (reset)
		clear(&span);
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN counters_switch(DAT_HANDLE handle, int group, bool on)
{
	static const size_t starts[] = { [DCNT_IA_CM] = DCNT_IA_CM_LISTEN,
					 [DCNT_IA_LNK] = DCNT_IA_LNK_ERR_RCV,
					 [DCNT_IA_DIAG] = DCNT_IA_DIAG_ERR_RQ_RAE,
					 DCNT_IA_ALL_COUNTERS };
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (group < DCNT_IA_CM || group > DCNT_IA_DIAG)
		return leave(ia, BAD_ARGUMENT(2));

	const size_t first = starts[group];
	(on ? clear : print)(&(struct span){ ia->counters + first, ia_names + first,
					     starts[group + 1] - first });
	return leave(ia, DAT_SUCCESS);
}
