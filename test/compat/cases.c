/* Every DAT 1.2 spelling that <dat/udat.h> adapts, and the 2.0 forms that it must leave alone. */
#define GROUP "compat"
#pragma GCC diagnostic ignored "-Wcpp" /* run.sh checks the header's warning */
#include <dat/udat.h>

#include "tools/datcheck/fixture.h"

#define RIGHTS DAT_MEM_PRIV_REMOTE_WRITE_FLAG

static void slot_is_writable(DAT_RMR_CONTEXT key, size_t n)
{
	const DAT_RMR_TRIPLET target = {
		.rmr_context = key,
		.target_address = (uintptr_t)slot(server, n),
		.segment_length = SMALL,
	};

	write_lands(client, server, n, target);
}

static void expect_bound(DAT_RMR_HANDLE window, size_t n)
{
	const DAT_EVENT event = expect_event(server->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	const DAT_RMR_BIND_COMPLETION_EVENT_DATA *bind =
		&event.event_data.rmr_completion_event_data;

	CHECK(bind->rmr_handle == window);
	EQUAL(bind->user_cookie.as_64, cookie(n).as_64);
	EQUAL(bind->status, DAT_RMR_BIND_SUCCESS);
}

static DAT_LMR_PARAM query_lmr(DAT_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM param;

	OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
	return param;
}

CASE(lmr_create_without_a_va_type_registers_by_virtual_address)
{
	connect_pair();

	const DAT_REGION_DESCRIPTION where = { .for_va = slot(server, 1) };
	struct region region;
	DAT_VLEN length;
	DAT_VADDR address;

	OK(dat_lmr_create(server->ia, DAT_MEM_TYPE_VIRTUAL, where, SLOT, server->pz,
			  DAT_MEM_PRIV_WRITE_FLAG, &region.lmr, &region.local_key,
			  &region.remote_key, &length, &address));

	const DAT_LMR_PARAM param = query_lmr(region.lmr);

	EQUAL(param.mem_priv, DAT_MEM_PRIV_WRITE_FLAG);
	EQUAL(param.lmr_context, region.local_key);
	EQUAL(param.registered_size, length);
	EQUAL(param.registered_address, address);
	slot_is_writable(region.remote_key, 1);
}

CASE_IF(lmr_create_still_takes_a_va_type, HAS_ZERO_BASE)
{
	DAT_LMR_HANDLE lmr;

	open_side(server);

	const DAT_REGION_DESCRIPTION where = { .for_va = slot(server, 0) };

	OK(dat_lmr_create(server->ia, DAT_MEM_TYPE_VIRTUAL, where, SLOT, server->pz,
			  DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, &lmr, NULL, NULL, NULL, NULL));
	EQUAL(query_lmr(lmr).va_type, DAT_VA_TYPE_ZB);
}

CASE_IF(rmr_bind_without_an_lmr_finds_it_by_its_key, HAS_WINDOWS)
{
	connect_pair();
	exchange(client, server, 0);

	const struct region region =
		register_bytes(server, slot(server, 1), SLOT, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	const DAT_LMR_TRIPLET range = local_part(&region, 0, SLOT);
	DAT_RMR_HANDLE window = new_window(server);
	DAT_RMR_CONTEXT key;

	OK(dat_rmr_bind(window, &range, RIGHTS, server->ep, cookie(7), 0, &key));
	expect_bound(window, 7);
	slot_is_writable(key, 1);
	FAILS(dat_lmr_free(region.lmr), DAT_INVALID_STATE);

	OK(dat_rmr_free(window));
	OK(dat_lmr_free(region.lmr));
	FAILS(dat_rmr_bind(new_window(server), &range, RIGHTS, server->ep, cookie(8), 0, &key),
	      DAT_INVALID_HANDLE);
}

CASE_IF(rmr_bind_still_takes_an_lmr, HAS_WINDOWS)
{
	connect_pair();
	exchange(client, server, 0);

	const DAT_LMR_TRIPLET range = local_slot(server, 1, SLOT);
	DAT_RMR_HANDLE window = new_window(server);
	DAT_RMR_CONTEXT key;

	OK(dat_rmr_bind(window, server->memory.lmr, &range, RIGHTS, DAT_VA_TYPE_VA, server->ep,
			cookie(7), 0, &key));
	expect_bound(window, 7);
	slot_is_writable(key, 1);
}

CASE(cr_reject_without_private_data_rejects)
{
	open_pair();
	OK(dat_cr_reject(request_from(client, server)));
	expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

CASE(cr_reject_still_takes_private_data)
{
	open_pair();
	fill_slot(server, 0, 8);
	OK(dat_cr_reject(request_from(client, server), 8, slot(server, 0)));

	const DAT_CONNECTION_EVENT_DATA event =
		expect_connection(client, DAT_CONNECTION_EVENT_PEER_REJECTED);

	CHECK(event.private_data_size >= 8 && holds(event.private_data, 8, 0));
}
