/*
 * Every call reaches its own slot with its arguments in order, and return codes have names.
 *
 * One function stands in for all slots. That relies on each argument travelling as one or two
 * machine words, as it does on 64-bit Linux; the nth word after the handle is given the value n.
 */
#include "test/registry/fixture.h"

#define PTR(n) ((void *)(n))
#define COOKIE(n) ((DAT_CONTEXT){ .as_64 = (n) })
#define AGENT(n) ((DAT_OS_WAIT_PROXY_AGENT){ PTR(n), (DAT_AGENT_FUNC)((n) + 1) })
#define REGION(n) ((DAT_REGION_DESCRIPTION){ .for_shared_memory = { PTR(n), PTR((n) + 1) } })
#define RECORDED 0x1234

static DAT_PROVIDER table;
static DAT_PROVIDER *object = &table;
static DAT_IA_HANDLE adapter;
static uintptr_t words_wanted;

static DAT_RETURN record(DAT_HANDLE handle, ...)
{
	bool intact = handle == &object;
	va_list args;

	va_start(args, handle);
	for (uintptr_t n = 1; n <= words_wanted; n++)
		intact &= (uint32_t)va_arg(args, uintptr_t) == n;
	va_end(args);
	return intact ? RECORDED : DAT_INTERNAL_ERROR;
}

static DAT_RETURN ia_open(char *name, DAT_COUNT qlen, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	(void)name;
	(void)qlen;
	(void)evd;
	*ia = &object;
	return DAT_SUCCESS;
}

static void open_recorder(void)
{
	table.ia_open_func = ia_open;
	CU_ASSERT(!dat_registry_add_provider(&table, &(DAT_PROVIDER_INFO){ "r", 2, 0, DAT_TRUE }));
	CU_ASSERT(!open_adapter("r", &adapter));
}

enum step {
	NULL_HANDLE,
	HIGHEST_INTEGER,
	OTHER_KIND, /* an adapter's integer for a pointer, or the reverse */
	EMPTY_SLOT,
	FILLED_SLOT,
	STEP_COUNT
};

/* `kind` is the subtype that a bad handle gives. */
static DAT_HANDLE prepare(enum step step, DAT_RETURN kind, size_t slot, uintptr_t words)
{
	DAT_RETURN (*const function)(DAT_HANDLE, ...) = record;

	table = (DAT_PROVIDER){ 0 };
	if (step != EMPTY_SLOT)
		memcpy((char *)&table + slot, &function, sizeof(function));
	words_wanted = words;
	if (step == NULL_HANDLE || step == HIGHEST_INTEGER)
		return step == NULL_HANDLE ? NULL : PTR(65535);
	return (kind == DAT_INVALID_HANDLE_IA) != (step == OTHER_KIND) ? adapter : &object;
}

static DAT_RETURN expected(enum step step, DAT_RETURN kind, bool any_kind)
{
	if (step == FILLED_SLOT || (step == OTHER_KIND && any_kind))
		return RECORDED;
	if (step == EMPTY_SLOT)
		return DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED;
	return ERROR(DAT_INVALID_HANDLE, kind);
}

#define CHECK_CALL(kind, any_kind, call, words, ...)                                               \
	for (enum step step = 0; step < STEP_COUNT; step++)                                        \
	CU_ASSERT(dat_##call(prepare(step, kind, offsetof(DAT_PROVIDER, call##_func), words),      \
			     ##__VA_ARGS__) == expected(step, kind, any_kind))
#define CHECK(kind, ...) CHECK_CALL(DAT_INVALID_HANDLE##kind, false, __VA_ARGS__)
#define CHECK_ANY(...) CHECK_CALL(DAT_INVALID_HANDLE1, true, __VA_ARGS__)

static void adapter_calls_reach_their_slots(void)
{
	open_recorder();
	CHECK(_IA, ia_query, 5, PTR(1), 2, PTR(3), 4, PTR(5));
	CHECK_ANY(set_consumer_context, 1, COOKIE(1));
	CHECK_ANY(get_consumer_context, 1, PTR(1));
	CHECK_ANY(get_handle_type, 1, PTR(1));
	CHECK(_IA, pz_create, 1, PTR(1));
	CHECK(_IA, lmr_create, 12, 1, REGION(2), 4, PTR(5), 6, 7, PTR(8), PTR(9), PTR(10), PTR(11),
	      PTR(12));
	CHECK(_IA, lmr_sync_rdma_read, 2, PTR(1), 2);
	CHECK(_IA, lmr_sync_rdma_write, 2, PTR(1), 2);
	CHECK(_IA, evd_create, 4, 1, PTR(2), 3, PTR(4));
	CHECK(_IA, cno_create, 3, AGENT(1), PTR(3));
	CHECK(_IA, cno_fd_create, 2, PTR(1), PTR(2));
	CHECK(_IA, ep_create, 6, PTR(1), PTR(2), PTR(3), PTR(4), PTR(5), PTR(6));
	CHECK(_IA, ep_create_with_srq, 7, PTR(1), PTR(2), PTR(3), PTR(4), PTR(5), PTR(6), PTR(7));
	CHECK(_IA, psp_create, 4, 1, PTR(2), 3, PTR(4));
	CHECK(_IA, psp_create_any, 4, PTR(1), PTR(2), 3, PTR(4));
	CHECK(_IA, rsp_create, 4, 1, PTR(2), PTR(3), PTR(4));
	CHECK(_IA, csp_create, 4, PTR(1), PTR(2), PTR(3), PTR(4));
	CHECK(_IA, srq_create, 3, PTR(1), PTR(2), PTR(3));
}

static void endpoint_calls_reach_their_slots(void)
{
	open_recorder();
	CHECK(_EP, ep_query, 2, 1, PTR(2));
	CHECK(_EP, ep_modify, 2, 1, PTR(2));
	CHECK(_EP, ep_get_status, 3, PTR(1), PTR(2), PTR(3));
	CHECK(_EP, ep_recv_query, 2, PTR(1), PTR(2));
	CHECK(_EP, ep_set_watermark, 2, 1, 2);
	CHECK(_EP, ep_reset, 0);
	CHECK(_EP, ep_free, 0);
	CHECK(_EP, ep_connect, 7, PTR(1), 2, 3, 4, PTR(5), 6, 7);
	CHECK(_EP, ep_dup_connect, 5, PTR(1), 2, 3, PTR(4), 5);
	CHECK(_EP, ep_common_connect, 4, PTR(1), 2, 3, PTR(4));
	CHECK(_EP, ep_disconnect, 1, 1);
	CHECK(_EP, ep_post_send, 4, 1, PTR(2), COOKIE(3), 4);
	CHECK(_EP, ep_post_send_with_invalidate, 6, 1, PTR(2), COOKIE(3), 4, 5, 6);
	CHECK(_EP, ep_post_recv, 4, 1, PTR(2), COOKIE(3), 4);
	CHECK(_EP, ep_post_rdma_write, 5, 1, PTR(2), COOKIE(3), PTR(4), 5);
	CHECK(_EP, ep_post_rdma_read, 5, 1, PTR(2), COOKIE(3), PTR(4), 5);
	CHECK(_EP, ep_post_rdma_read_to_rmr, 4, PTR(1), COOKIE(2), PTR(3), 4);
}

static void event_calls_reach_their_slots(void)
{
	open_recorder();
	CHECK(1, evd_dequeue, 1, PTR(1));
	CHECK(1, evd_wait, 4, 1, 2, PTR(3), PTR(4));
	CHECK(1, evd_post_se, 1, PTR(1));
	CHECK(1, evd_resize, 1, 1);
	CHECK(1, evd_modify_cno, 1, PTR(1));
	CHECK(1, evd_enable, 0);
	CHECK(1, evd_disable, 0);
	CHECK(1, evd_set_unwaitable, 0);
	CHECK(1, evd_clear_unwaitable, 0);
	CHECK(1, evd_query, 2, 1, PTR(2));
	CHECK(1, evd_free, 0);
	CHECK(_CNO, cno_wait, 2, 1, PTR(2));
	CHECK(_CNO, cno_trigger, 1, PTR(1));
	CHECK(_CNO, cno_modify_agent, 2, AGENT(1));
	CHECK(_CNO, cno_query, 2, 1, PTR(2));
	CHECK(_CNO, cno_free, 0);
}

static void other_calls_reach_their_slots(void)
{
	open_recorder();
	CHECK(_PZ, pz_query, 2, 1, PTR(2));
	CHECK(_PZ, pz_free, 0);
	CHECK(_LMR, lmr_query, 2, 1, PTR(2));
	CHECK(_LMR, lmr_free, 0);
	CHECK(_PZ, rmr_create, 1, PTR(1));
	CHECK(_PZ, rmr_create_for_ep, 1, PTR(1));
	CHECK(_RMR, rmr_bind, 8, PTR(1), PTR(2), 3, 4, PTR(5), COOKIE(6), 7, PTR(8));
	CHECK(_RMR, rmr_query, 2, 1, PTR(2));
	CHECK(_RMR, rmr_free, 0);
	CHECK(_PSP, psp_query, 2, 1, PTR(2));
	CHECK(_PSP, psp_free, 0);
	CHECK(_RSP, rsp_query, 2, 1, PTR(2));
	CHECK(_RSP, rsp_free, 0);
	CHECK(_CSP, csp_query, 2, 1, PTR(2));
	CHECK(_CSP, csp_free, 0);
	CHECK(_CR, cr_query, 2, 1, PTR(2));
	CHECK(_CR, cr_accept, 3, PTR(1), 2, PTR(3));
	CHECK(_CR, cr_reject, 2, 1, PTR(2));
	CHECK(_CR, cr_handoff, 1, 1);
	CHECK(_SRQ, srq_post_recv, 3, 1, PTR(2), COOKIE(3));
	CHECK(_SRQ, srq_set_lw, 1, 1);
	CHECK(_SRQ, srq_resize, 1, 1);
	CHECK(_SRQ, srq_query, 2, 1, PTR(2));
	CHECK(_SRQ, srq_free, 0);
}

static DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	return handle == &object && op == DAT_IB_UD_AH_FREE_OP && va_arg(args, void *) == PTR(7)
		       ? RECORDED
		       : DAT_INTERNAL_ERROR;
}

static void extension_calls_reach_their_slot(void)
{
	open_recorder();
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_ib_ud_ah_free(&object, 7)), DAT_MODEL_NOT_SUPPORTED);
	table.handle_extendedop_func = extension;
	CU_ASSERT_EQUAL(dat_ib_ud_ah_free(&object, 7), RECORDED);
	CU_ASSERT_EQUAL(dat_ib_ud_ah_free(adapter, 7), RECORDED);
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_ib_ud_ah_free(NULL, 7)), DAT_INVALID_HANDLE);
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_ib_ud_ah_free(65535, 7)), DAT_INVALID_HANDLE);
}

static void every_return_code_has_a_name(void)
{
	const char *type = NULL, *subtype = NULL;

	for (DAT_RETURN code = 0; code <= DAT_COMM_NOT_SUPPORTED; code += DAT_ABORT)
		CU_ASSERT(!dat_strerror(code, &type, &subtype) && strstr(type, "DAT_") &&
			  !*subtype);
	for (DAT_RETURN code = 1; code <= DAT_THREAD_SAFETY_NOT_FOUND; code++)
		CU_ASSERT(!dat_strerror(code, NULL, &subtype) && strstr(subtype, "DAT_"));
	CU_ASSERT(!dat_strerror(ERROR(DAT_NOT_IMPLEMENTED, DAT_INVALID_ARG10), &type, &subtype));
	CU_ASSERT_STRING_EQUAL(type, "DAT_NOT_IMPLEMENTED");
	CU_ASSERT_STRING_EQUAL(subtype, "DAT_INVALID_ARG10");
	CU_ASSERT_EQUAL(DAT_GET_TYPE(dat_strerror(0x12345678, &type, &subtype)),
			DAT_INVALID_PARAMETER);
	CU_ASSERT(strstr(type, "unknown") && strstr(subtype, "unknown"));
	CU_ASSERT(!dat_strerror_extension(DAT_IB_ERR, &type) && !strcmp(type, "DAT_IB_ERR"));
	CU_ASSERT(!dat_strerror_extension((DAT_IB_RETURN)DAT_ABORT, &type) &&
		  !strcmp(type, "DAT_ABORT"));
	CU_ASSERT(!dat_strerror_ext_status(DAT_IB_OP_ERR, &type) && !strcmp(type, "DAT_IB_OP_ERR"));
	CU_ASSERT(dat_strerror_ext_status((DAT_IB_STATUS)3, &type) && strstr(type, "unknown"));
}

const struct test_case dispatch_cases[] = {
	CASE(adapter_calls_reach_their_slots),
	CASE(endpoint_calls_reach_their_slots),
	CASE(event_calls_reach_their_slots),
	CASE(other_calls_reach_their_slots),
	CASE(extension_calls_reach_their_slot),
	CASE(every_return_code_has_a_name),
	{ 0 },
};
