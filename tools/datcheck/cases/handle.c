/* What holds for the handles of every kind of object, and for null arguments. */
#define GROUP "handle"
#include <sys/wait.h>
#include <unistd.h>

#include "tools/datcheck/fixture.h"

#define KINDS (DAT_HANDLE_TYPE_CSP + 1)
#define INVALID(call) FAILS(call, DAT_INVALID_HANDLE)
#define REFUSED(call) FAILS(call, DAT_INVALID_PARAMETER)

/* By DAT_HANDLE_TYPE, all on the server; null where the adapter has no such thing. */
static DAT_HANDLE objects[KINDS];

static void create_one_of_each(void)
{
	open_pair();

	struct contact port = with_port(vacant_contact(server));
	DAT_COMM comm = stream_comm(server);

	objects[DAT_HANDLE_TYPE_IA] = server->ia;
	objects[DAT_HANDLE_TYPE_PZ] = server->pz;
	objects[DAT_HANDLE_TYPE_EP] = server->ep;
	objects[DAT_HANDLE_TYPE_EVD] = server->recv_evd;
	objects[DAT_HANDLE_TYPE_LMR] = server->memory.lmr;
	objects[DAT_HANDLE_TYPE_PSP] = server->psp;
	objects[DAT_HANDLE_TYPE_CNO] = new_cno(server);
	objects[DAT_HANDLE_TYPE_CR] = request_from(client, server);
	objects[DAT_HANDLE_TYPE_RMR] = has(HAS_WINDOWS) ? new_window(server) : NULL;
	objects[DAT_HANDLE_TYPE_SRQ] = has(HAS_SRQ) ? new_srq(server, 4) : NULL;
	OK(dat_csp_create(server->ia, &comm, address_of(&port), server->cr_evd,
			  &objects[DAT_HANDLE_TYPE_CSP]));
	OK(dat_rsp_create(server->ia, vacant_contact(server).qual, sibling(server).ep,
			  server->cr_evd, &objects[DAT_HANDLE_TYPE_RSP]));
}

static void try_as_ia(DAT_HANDLE bad)
{
	const struct side side = { .ia = bad, .pz = server->pz };
	const DAT_REGION_DESCRIPTION where = { .for_va = server->memory.bytes };
	const DAT_LMR_TRIPLET segment = local_slot(server, 0, SMALL);
	DAT_SRQ_ATTR srq = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	struct contact port = with_port(server->contact);
	struct region region = server->memory;
	DAT_COMM comm = stream_comm(server);
	DAT_HANDLE made;
	DAT_FD fd;

	INVALID(dat_ia_query(bad, &made, 0, NULL, 0, NULL));
	INVALID(dat_pz_create(bad, &made));
	INVALID(dat_evd_create(bad, 8, NULL, DAT_EVD_DTO_FLAG, &made));
	INVALID(dat_cno_create(bad, DAT_OS_WAIT_PROXY_AGENT_NULL, &made));
	INVALID(dat_cno_fd_create(bad, &fd, &made));
	INVALID(create_ep(&side, NULL, &made));
	INVALID(dat_srq_create(bad, server->pz, &srq, &made));
	INVALID(register_as(&side, &region, DAT_MEM_TYPE_VIRTUAL, where, 0, DAT_VA_TYPE_VA));
	INVALID(dat_lmr_sync_rdma_read(bad, &segment, 1));
	INVALID(dat_lmr_sync_rdma_write(bad, &segment, 1));
	INVALID(dat_psp_create(bad, port.qual, server->cr_evd, DAT_PSP_CONSUMER_FLAG, &made));
	INVALID(dat_rsp_create(bad, port.qual, server->ep, server->cr_evd, &made));
	INVALID(dat_csp_create(bad, &comm, address_of(&port), server->cr_evd, &made));
	INVALID(dat_psp_create_any(bad, &port.qual, server->cr_evd, DAT_PSP_CONSUMER_FLAG, &made));
	INVALID(dat_ia_close(bad, DAT_CLOSE_ABRUPT_FLAG));
}

static void try_as_ep(DAT_HANDLE bad)
{
	const struct side side = { .ep = bad, .memory = server->memory };
	const DAT_RMR_TRIPLET remote = remote_slot(server, 0, SMALL);
	struct contact port = with_port(server->contact);
	DAT_EP_PARAM param = { 0 };
	DAT_BOOLEAN idle;
	DAT_COUNT count;

	INVALID(dat_ep_query(bad, DAT_EP_FIELD_ALL, &param));
	INVALID(dat_ep_modify(bad, DAT_EP_FIELD_EP_ATTR_QOS, &param));
	INVALID(dat_ep_get_status(bad, &param.ep_state, &idle, &idle));
	INVALID(dat_ep_recv_query(bad, &count, &count));
	INVALID(dat_ep_set_watermark(bad, 1, 2));
	INVALID(connect_with(&side, server->contact, WAIT_LIMIT, 0, NULL));
	INVALID(dat_ep_dup_connect(bad, server->ep, WAIT_LIMIT, 0, NULL, DAT_QOS_BEST_EFFORT));
	INVALID(dat_ep_common_connect(bad, address_of(&port), WAIT_LIMIT, 0, NULL));
	INVALID(post_recv(&side, 0));
	INVALID(post_send(&side, 0, SMALL, 0));
	INVALID(post_write(&side, 0, remote));
	INVALID(post_read(&side, 0, remote));
	INVALID(dat_ep_post_send_with_invalidate(bad, 0, NULL, cookie(0), 0, DAT_FALSE, 0));
	INVALID(dat_ep_post_rdma_read_to_rmr(bad, &remote, cookie(0), &remote, 0));
	INVALID(dat_ep_disconnect(bad, DAT_CLOSE_ABRUPT_FLAG));
	INVALID(dat_ep_reset(bad));
	INVALID(dat_ep_free(bad));
}

static void try_as_evd(DAT_HANDLE bad)
{
	DAT_EVD_PARAM param;
	DAT_EVENT event;
	DAT_COUNT more;

	INVALID(dat_evd_query(bad, DAT_EVD_FIELD_ALL, &param));
	INVALID(dat_evd_dequeue(bad, &event));
	INVALID(dat_evd_wait(bad, 0, 1, &event, &more));
	INVALID(post_software(bad, 1));
	INVALID(dat_evd_resize(bad, 8));
	INVALID(dat_evd_modify_cno(bad, DAT_HANDLE_NULL));
	INVALID(dat_evd_enable(bad));
	INVALID(dat_evd_disable(bad));
	INVALID(dat_evd_set_unwaitable(bad));
	INVALID(dat_evd_clear_unwaitable(bad));
	INVALID(dat_evd_free(bad));
}

static void try_as_cno(DAT_HANDLE bad)
{
	DAT_CNO_PARAM param;
	DAT_EVD_HANDLE evd;

	INVALID(dat_cno_query(bad, DAT_CNO_FIELD_ALL, &param));
	INVALID(dat_cno_wait(bad, 0, &evd));
	INVALID(dat_cno_trigger(bad, &evd));
	INVALID(dat_cno_modify_agent(bad, DAT_OS_WAIT_PROXY_AGENT_NULL));
	INVALID(dat_cno_free(bad));
}

static void try_as_cr(DAT_HANDLE bad)
{
	DAT_CR_PARAM param;

	INVALID(dat_cr_query(bad, DAT_CR_FIELD_ALL, &param));
	INVALID(dat_cr_accept(bad, server->ep, 0, NULL));
	INVALID(dat_cr_reject(bad, 0, NULL));
	INVALID(dat_cr_handoff(bad, server->contact.qual));
}

static void try_as_srq(DAT_HANDLE bad)
{
	DAT_SRQ_PARAM param;

	INVALID(dat_srq_query(bad, DAT_SRQ_FIELD_ALL, &param));
	INVALID(dat_srq_post_recv(bad, 0, NULL, cookie(0)));
	INVALID(dat_srq_resize(bad, 4));
	INVALID(dat_srq_set_lw(bad, 1));
	INVALID(dat_srq_free(bad));
}

static void try_as_pz(DAT_HANDLE bad)
{
	DAT_PZ_PARAM param;
	DAT_RMR_HANDLE rmr;

	INVALID(dat_pz_query(bad, DAT_PZ_FIELD_ALL, &param));
	INVALID(dat_rmr_create(bad, &rmr));
	INVALID(dat_rmr_create_for_ep(bad, &rmr));
	INVALID(dat_pz_free(bad));
}

static void try_as_rmr(DAT_HANDLE bad)
{
	const DAT_LMR_TRIPLET segment = local_slot(server, 0, SMALL);
	DAT_RMR_PARAM param;

	INVALID(dat_rmr_query(bad, DAT_RMR_FIELD_ALL, &param));
	INVALID(dat_rmr_bind(bad, server->memory.lmr, &segment, DAT_MEM_PRIV_REMOTE_READ_FLAG,
			     DAT_VA_TYPE_VA, server->ep, cookie(0), 0, &param.rmr_context));
	INVALID(dat_rmr_free(bad));
}

static void try_as_lmr(DAT_HANDLE bad)
{
	INVALID(dat_lmr_query(bad, DAT_LMR_FIELD_ALL, &(DAT_LMR_PARAM){ 0 }));
	INVALID(dat_lmr_free(bad));
}

static void try_as_psp(DAT_HANDLE bad)
{
	INVALID(dat_psp_query(bad, DAT_PSP_FIELD_ALL, &(DAT_PSP_PARAM){ 0 }));
	INVALID(dat_psp_free(bad));
}

static void try_as_rsp(DAT_HANDLE bad)
{
	INVALID(dat_rsp_query(bad, DAT_RSP_FIELD_ALL, &(DAT_RSP_PARAM){ 0 }));
	INVALID(dat_rsp_free(bad));
}

static void try_as_csp(DAT_HANDLE bad)
{
	INVALID(dat_csp_query(bad, DAT_CSP_FIELD_ALL, &(DAT_CSP_PARAM){ 0 }));
	INVALID(dat_csp_free(bad));
}

/* Each makes every call whose first argument is of that kind. */
static void (*const try_as[KINDS])(DAT_HANDLE) = {
	[DAT_HANDLE_TYPE_CR] = try_as_cr,   [DAT_HANDLE_TYPE_EP] = try_as_ep,
	[DAT_HANDLE_TYPE_EVD] = try_as_evd, [DAT_HANDLE_TYPE_IA] = try_as_ia,
	[DAT_HANDLE_TYPE_LMR] = try_as_lmr, [DAT_HANDLE_TYPE_PSP] = try_as_psp,
	[DAT_HANDLE_TYPE_PZ] = try_as_pz,   [DAT_HANDLE_TYPE_RMR] = try_as_rmr,
	[DAT_HANDLE_TYPE_RSP] = try_as_rsp, [DAT_HANDLE_TYPE_CNO] = try_as_cno,
	[DAT_HANDLE_TYPE_SRQ] = try_as_srq, [DAT_HANDLE_TYPE_CSP] = try_as_csp,
};

static void expect_dead(DAT_HANDLE_TYPE kind)
{
	DAT_HANDLE_TYPE type;
	DAT_CONTEXT context;

	check_context("handle type %d", kind);
	INVALID(dat_get_handle_type(objects[kind], &type));
	INVALID(dat_get_consumer_context(objects[kind], &context));
	INVALID(dat_set_consumer_context(objects[kind], cookie(0)));
	try_as[kind](objects[kind]);
}

static void expect_all_dead(void)
{
	for (int kind = 0; kind < KINDS; kind++)
		expect_dead(kind);
}

CASE(every_object_knows_its_type_and_keeps_a_context)
{
	DAT_HANDLE_TYPE type;
	DAT_CONTEXT context;

	create_one_of_each();
	for (int kind = 0; kind < KINDS; kind++) {
		if (!objects[kind])
			continue;
		check_context("handle type %d", kind);
		OK(dat_get_handle_type(objects[kind], &type));
		EQUAL(type, kind);
		OK(dat_get_consumer_context(objects[kind], &context));
		EQUAL(context.as_64, 0);
		OK(dat_set_consumer_context(objects[kind], cookie(kind)));
		OK(dat_get_consumer_context(objects[kind], &context));
		EQUAL(context.as_64, cookie(kind).as_64);
	}
}

CASE(null_is_invalid_in_every_call)
{
	open_pair();
	expect_all_dead();
}

CASE(wrong_kind_is_invalid_in_every_call)
{
	create_one_of_each();
	for (int wanted = 0; wanted < KINDS; wanted++) {
		for (int given = 0; given < KINDS; given++) {
			check_context("handle type %d in place of %d", given, wanted);
			if (given != wanted)
				try_as[wanted](objects[given]);
		}
	}
	accept_request(objects[DAT_HANDLE_TYPE_CR], client, server);
	exchange(client, server, 0);
}

CASE(freed_is_invalid_in_every_call)
{
	static const struct {
		DAT_HANDLE_TYPE kind;
		DAT_RETURN (*free)(DAT_HANDLE);
	} order[] = {
		{ DAT_HANDLE_TYPE_CSP, dat_csp_free }, { DAT_HANDLE_TYPE_RSP, dat_rsp_free },
		{ DAT_HANDLE_TYPE_PSP, dat_psp_free }, { DAT_HANDLE_TYPE_SRQ, dat_srq_free },
		{ DAT_HANDLE_TYPE_RMR, dat_rmr_free }, { DAT_HANDLE_TYPE_LMR, dat_lmr_free },
		{ DAT_HANDLE_TYPE_CNO, dat_cno_free }, { DAT_HANDLE_TYPE_EP, dat_ep_free },
		{ DAT_HANDLE_TYPE_EVD, dat_evd_free }, { DAT_HANDLE_TYPE_PZ, dat_pz_free },
	};

	create_one_of_each();
	objects[DAT_HANDLE_TYPE_EVD] = new_evd(server, 8, DAT_EVD_SOFTWARE_FLAG);
	objects[DAT_HANDLE_TYPE_PZ] = new_pz(server);
	OK(dat_cr_reject(objects[DAT_HANDLE_TYPE_CR], 0, NULL));
	expect_dead(DAT_HANDLE_TYPE_CR);
	for (size_t i = 0; i < COUNT(order); i++) {
		if (objects[order[i].kind])
			OK(order[i].free(objects[order[i].kind]));
		expect_dead(order[i].kind);
	}
}

CASE(objects_of_a_closed_adapter_are_invalid)
{
	create_one_of_each();
	close_side(server, DAT_CLOSE_ABRUPT_FLAG);
	expect_all_dead();
}

CASE(inherited_by_a_forked_child_is_invalid)
{
	int status;

	create_one_of_each();

	const pid_t child = fork();

	if (child == 0) {
		expect_all_dead();
		_exit(0);
	}
	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	EQUAL(status, 0);
	accept_request(objects[DAT_HANDLE_TYPE_CR], client, server);
	exchange(client, server, 0);
}

CASE(freed_slot_is_not_the_next_to_be_reused)
{
	DAT_PZ_PARAM param;

	open_adapter(server);

	DAT_PZ_HANDLE older = new_pz(server), newer = new_pz(server);

	OK(dat_pz_free(older));
	OK(dat_pz_free(newer));
	OK(dat_pz_query(new_pz(server), DAT_PZ_FIELD_ALL, &param));
	CHECK(param.ia_handle == server->ia);
	try_as_pz(newer);
}

CASE(later_arguments_are_checked_too)
{
	DAT_HANDLE made;

	open_pair();

	DAT_PZ_HANDLE freed = new_pz(server);
	DAT_IA_HANDLE ia = server->ia;

	OK(dat_pz_free(freed));
	INVALID(dat_ep_create(ia, freed, NULL, NULL, NULL, NULL, &made));
	INVALID(dat_ep_create(ia, server->ep, NULL, NULL, NULL, NULL, &made));
	INVALID(dat_ep_create(ia, server->pz, server->pz, NULL, NULL, NULL, &made));
	INVALID(dat_ep_create(ia, server->pz, NULL, server->conn_evd, NULL, NULL, &made));
	INVALID(dat_ep_create(ia, server->pz, NULL, NULL, server->recv_evd, NULL, &made));
	INVALID(dat_evd_create(ia, 8, server->pz, DAT_EVD_DTO_FLAG, &made));
	INVALID(dat_evd_modify_cno(server->recv_evd, server->ep));
	INVALID(dat_psp_create(ia, vacant_contact(server).qual, server->recv_evd, 0, &made));
	INVALID(dat_psp_create(ia, vacant_contact(server).qual, DAT_HANDLE_NULL, 0, &made));
}

CASE(objects_of_two_opens_do_not_mix)
{
	DAT_HANDLE made;

	open_pair();
	INVALID(dat_ep_create(server->ia, client->pz, NULL, NULL, NULL, NULL, &made));
	INVALID(dat_ep_create(server->ia, server->pz, client->recv_evd, NULL, NULL, NULL, &made));
	INVALID(dat_evd_modify_cno(server->recv_evd, new_cno(client)));
	INVALID(dat_psp_create(server->ia, vacant_contact(server).qual, client->cr_evd, 0, &made));
}

CASE(null_outputs_are_refused)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_COUNT more;

	create_one_of_each();
	REFUSED(dat_ia_open(adapter->name, 8, &evd, NULL));
	REFUSED(dat_pz_create(server->ia, NULL));
	REFUSED(dat_evd_create(server->ia, 8, NULL, DAT_EVD_DTO_FLAG, NULL));
	REFUSED(dat_cno_create(server->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL));
	REFUSED(dat_cno_fd_create(server->ia, NULL, &evd));
	REFUSED(create_ep(server, NULL, NULL));
	REFUSED(dat_psp_create(server->ia, vacant_contact(server).qual, server->cr_evd, 0, NULL));
	REFUSED(dat_psp_create_any(server->ia, NULL, server->cr_evd, 0, &evd));
	REFUSED(dat_get_handle_type(server->ep, NULL));
	REFUSED(dat_get_consumer_context(server->ep, NULL));
	REFUSED(dat_evd_dequeue(server->recv_evd, NULL));
	REFUSED(dat_evd_wait(server->recv_evd, 0, 1, NULL, &more));
	REFUSED(dat_cno_wait(objects[DAT_HANDLE_TYPE_CNO], 0, NULL));
	REFUSED(dat_pz_query(server->pz, DAT_PZ_FIELD_ALL, NULL));
	REFUSED(dat_ep_query(server->ep, DAT_EP_FIELD_ALL, NULL));
	REFUSED(dat_ep_modify(server->ep, DAT_EP_FIELD_PZ_HANDLE, NULL));
	REFUSED(dat_evd_query(server->recv_evd, DAT_EVD_FIELD_ALL, NULL));
	REFUSED(dat_lmr_query(server->memory.lmr, DAT_LMR_FIELD_ALL, NULL));
	REFUSED(dat_psp_query(server->psp, DAT_PSP_FIELD_ALL, NULL));
	REFUSED(dat_rsp_query(objects[DAT_HANDLE_TYPE_RSP], DAT_RSP_FIELD_ALL, NULL));
	REFUSED(dat_csp_query(objects[DAT_HANDLE_TYPE_CSP], DAT_CSP_FIELD_ALL, NULL));
	REFUSED(dat_cno_query(objects[DAT_HANDLE_TYPE_CNO], DAT_CNO_FIELD_ALL, NULL));
	REFUSED(dat_cr_query(objects[DAT_HANDLE_TYPE_CR], DAT_CR_FIELD_ALL, NULL));
}

CASE(objects_in_use_cannot_be_freed)
{
	open_pair();

	DAT_CNO_HANDLE cno = new_cno(server);

	OK(dat_evd_modify_cno(server->recv_evd, cno));
	FAILS(dat_cno_free(cno), DAT_INVALID_STATE);
	FAILS(dat_evd_free(server->cr_evd), DAT_INVALID_STATE);
	FAILS(dat_evd_free(server->conn_evd), DAT_INVALID_STATE);
	FAILS(dat_evd_free(server->recv_evd), DAT_INVALID_STATE);
	FAILS(dat_evd_free(server->request_evd), DAT_INVALID_STATE);
	OK(dat_ep_free(server->ep));
	FAILS(dat_pz_free(server->pz), DAT_INVALID_STATE);
	OK(dat_lmr_free(client->memory.lmr));
	FAILS(dat_pz_free(client->pz), DAT_INVALID_STATE);

	OK(dat_evd_free(server->recv_evd));
	OK(dat_cno_free(cno));
	OK(dat_psp_free(server->psp));
	OK(dat_evd_free(server->cr_evd));
}
