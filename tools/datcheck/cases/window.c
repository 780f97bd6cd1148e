/* Memory windows: binding, scope, and every way in which a key stops working. */
#define GROUP "window"
#include "tools/datcheck/fixture.h"

#define REMOTE_RIGHTS (DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG)

/* Binds to slot n, and gives what the peer needs to reach it. */
static DAT_RETURN post_bind(const struct side *side, DAT_RMR_HANDLE window, size_t n, size_t length,
			    DAT_MEM_PRIV_FLAGS rights, DAT_RMR_TRIPLET *target)
{
	const DAT_LMR_TRIPLET range = local_slot(side, n, length);

	*target = remote_slot(side, n, length);
	return dat_rmr_bind(window, side->memory.lmr, &range, rights, DAT_VA_TYPE_VA, side->ep,
			    cookie(n), 0, &target->rmr_context);
}

static void expect_bind(const struct side *side, DAT_RMR_HANDLE window, size_t n,
			DAT_DTO_COMPLETION_STATUS status)
{
	const DAT_RMR_BIND_COMPLETION_EVENT_DATA done =
		expect_event(side->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)
			.event_data.rmr_completion_event_data;

	CHECK(done.rmr_handle == window);
	EQUAL(done.user_cookie.as_64, cookie(n).as_64);
	EQUAL(done.status, status);
}

static DAT_RMR_TRIPLET bind_slot(const struct side *side, DAT_RMR_HANDLE window, size_t n,
				 size_t length, DAT_MEM_PRIV_FLAGS rights)
{
	DAT_RMR_TRIPLET target;

	OK(post_bind(side, window, n, length, rights, &target));
	expect_bind(side, window, n, DAT_DTO_SUCCESS);
	return target;
}

/* The server's slots have no remote rights but those that a window gives. */
static void connect_closed(void)
{
	connect_pair();
	*server = with_memory(server, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	exchange(client, server, 0);
}

/* Binds the window to slot 1, and shows that the key works. */
static DAT_RMR_TRIPLET working_key(DAT_RMR_HANDLE window)
{
	const DAT_RMR_TRIPLET target = bind_slot(server, window, 1, SMALL, REMOTE_RIGHTS);

	write_lands(client, server, 1, target);
	return target;
}

static DAT_RMR_HANDLE new_ep_window(void)
{
	DAT_RMR_HANDLE window;

	OK(dat_rmr_create_for_ep(server->pz, &window));
	return window;
}

static DAT_RMR_PARAM query_window(DAT_RMR_HANDLE window)
{
	DAT_RMR_PARAM param;

	OK(dat_rmr_query(window, DAT_RMR_FIELD_ALL, &param));
	return param;
}

CASE_IF(query_gives_the_binding, HAS_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_window(server);
	const DAT_RMR_TRIPLET target = working_key(window);
	const DAT_RMR_PARAM param = query_window(window);

	CHECK(param.ia_handle == server->ia && param.pz_handle == server->pz);
	EQUAL(param.lmr_triplet.virtual_address, target.virtual_address);
	EQUAL(param.lmr_triplet.segment_length, SMALL);
	EQUAL(param.lmr_triplet.lmr_context, server->memory.local_key);
	EQUAL(param.rmr_context, target.rmr_context);
	EQUAL(param.mem_priv, REMOTE_RIGHTS);
}

CASE_IF(opens_only_its_range, HAS_WINDOWS | HAS_WINDOW_BOUNDS)
{
	connect_closed();

	DAT_RMR_TRIPLET target = working_key(new_window(server));

	target.virtual_address++;
	write_is_refused(client, server, target);
}

CASE_IF(opens_only_its_rights, HAS_WINDOWS | HAS_READ)
{
	connect_closed();

	const DAT_RMR_TRIPLET source =
		bind_slot(server, new_window(server), 1, SMALL, DAT_MEM_PRIV_REMOTE_READ_FLAG);

	fill_slot(server, 1, SLOT);
	OK(post_read(client, 1, source));
	expect_done(client, 1, DAT_DTO_RDMA_READ, SMALL);
	CHECK(slot_holds(client, 1, SMALL));
	write_is_refused(client, server, source);
}

CASE_IF(key_can_be_sent_right_behind_the_bind, HAS_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_window(server);
	DAT_RMR_TRIPLET target;

	for (size_t n = 1; n < 20; n++) {
		OK(post_recv(client, 0));
		OK(post_bind(server, window, n, SMALL, REMOTE_RIGHTS, &target));
		post_sends(server, 1);
		expect_recvs(client, 1);
		write_lands(client, server, n, target);
		expect_bind(server, window, n, DAT_DTO_SUCCESS);
		expect_sends(server, 1);
	}
}

CASE_IF(binding_again_ends_the_old_key, HAS_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_window(server);
	const DAT_RMR_TRIPLET old = working_key(window);

	CHECK(working_key(window).rmr_context != old.rmr_context);
	write_is_refused(client, server, old);
}

CASE_IF(binding_to_nothing_ends_the_key_and_releases_the_region, HAS_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_window(server);
	const DAT_RMR_TRIPLET target = working_key(window);

	FAILS(dat_lmr_free(server->memory.lmr), DAT_INVALID_STATE);
	bind_slot(server, window, 1, 0, REMOTE_RIGHTS);
	write_is_refused(client, server, target);
	OK(dat_lmr_free(server->memory.lmr));
}

CASE_IF(free_ends_the_key_and_releases_the_region, HAS_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_window(server);
	const DAT_RMR_TRIPLET target = working_key(window);

	OK(dat_rmr_free(window));
	write_is_refused(client, server, target);
	OK(dat_lmr_free(server->memory.lmr));
}

CASE_IF(bind_checks_state_range_rights_and_zone, HAS_WINDOWS)
{
	DAT_RMR_TRIPLET target;

	open_pair();

	const struct side read_only = with_memory(client, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	DAT_RMR_HANDLE window = new_window(client);
	struct side other = *client;

	other.pz = new_pz(client);

	DAT_RMR_HANDLE foreign = new_window(&other);

	FAILS(dat_pz_free(other.pz), DAT_INVALID_STATE);
	FAILS(post_bind(client, window, 0, SMALL, REMOTE_RIGHTS, &target), DAT_INVALID_STATE);
	join(client, server);
	FAILS(post_bind(client, window, SLOTS - 1, SLOT + 1, REMOTE_RIGHTS, &target),
	      DAT_INVALID_PARAMETER);
	FAILS(post_bind(&read_only, window, 0, SMALL, REMOTE_RIGHTS, &target),
	      DAT_PRIVILEGES_VIOLATION);
	FAILS(post_bind(client, foreign, 0, SMALL, REMOTE_RIGHTS, &target),
	      DAT_PROTECTION_VIOLATION);
	part(client, server);
	OK(post_bind(client, window, 0, SMALL, REMOTE_RIGHTS, &target));
	expect_bind(client, window, 0, DAT_DTO_ERR_FLUSHED);
	OK(dat_lmr_free(client->memory.lmr));
}

CASE_IF(of_a_zone_serves_all_its_endpoints, HAS_PZ_WINDOWS)
{
	DAT_RMR_HANDLE window;

	connect_closed();
	OK(dat_rmr_create(server->pz, &window));
	EQUAL(query_window(window).rmr_scope, DAT_RMR_SCOPE_PZ);

	const DAT_RMR_TRIPLET target = working_key(window);
	const struct side active = sibling(client), passive = sibling(server);

	part(client, server);
	join(&active, &passive);
	write_lands(&active, &passive, 1, target);
}

CASE_IF(of_an_endpoint_serves_only_that_connection, HAS_EP_WINDOWS)
{
	connect_closed();

	DAT_RMR_HANDLE window = new_ep_window();
	const DAT_RMR_TRIPLET target = working_key(window);
	const struct side active = sibling(client), passive = sibling(server);

	EQUAL(query_window(window).rmr_scope, DAT_RMR_SCOPE_EP);
	join(&active, &passive);
	write_is_refused(&active, &passive, target);
	write_lands(client, server, 1, target);
	part(client, server);
	rejoin(client, server);
	write_is_refused(client, server, target);
}

static void post_invalidating_send(DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key)
{
	DAT_LMR_TRIPLET segment = local_slot(client, 2, SMALL);

	fill_slot(client, 2, SMALL);
	OK(post_recv(server, 2));
	OK(dat_ep_post_send_with_invalidate(client->ep, 1, &segment, cookie(2), 0, invalidate,
					    key));
}

CASE_IF(send_can_invalidate_a_key, HAS_EP_WINDOWS)
{
	connect_closed();

	const DAT_RMR_TRIPLET target = working_key(new_ep_window());

	post_invalidating_send(DAT_FALSE, target.rmr_context);
	expect_received(server, 2, SMALL);
	expect_done(client, 2, DAT_DTO_SEND, SMALL);
	write_lands(client, server, 1, target);

	post_invalidating_send(DAT_TRUE, target.rmr_context);

	const DAT_DTO_COMPLETION_EVENT_DATA done =
		expect_completion(server->recv_evd, 2, DAT_DTO_SUCCESS);

	EQUAL(done.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
	EQUAL(done.rmr_context, target.rmr_context);
	CHECK(slot_holds(server, 2, SMALL));
	expect_done(client, 2, DAT_DTO_SEND, SMALL);
	write_is_refused(client, server, target);
	OK(dat_lmr_free(server->memory.lmr));
}

CASE_IF(send_cannot_invalidate_a_region, HAS_EP_WINDOWS)
{
	connect_pair();
	post_invalidating_send(DAT_TRUE, server->memory.remote_key);
	CHECK(next_event(server->recv_evd).event_data.dto_completion_event_data.status);
	expect_loss(client);
	expect_connection(server, DAT_CONNECTION_EVENT_BROKEN);
	next_event(client->request_evd);
	rejoin(client, server);
	write_lands(client, server, 1, remote_slot(server, 1, SMALL));
}

CASE_IF(read_can_land_in_a_window, HAS_WINDOWS | HAS_READ)
{
	connect_closed();

	const DAT_RMR_TRIPLET sink = bind_slot(server, new_window(server), 1, SMALL, REMOTE_RIGHTS);
	const DAT_RMR_TRIPLET source = remote_slot(client, 1, SMALL);

	fill_slot(client, 1, SLOT);
	OK(dat_ep_post_rdma_read_to_rmr(server->ep, &sink, cookie(1), &source, 0));
	expect_done(server, 1, DAT_DTO_RDMA_READ, SMALL);
	CHECK(slot_holds(server, 1, SMALL));
}

#define REBINDS 20

CASE_IF(can_be_bound_again_and_again_without_a_pause, HAS_EP_WINDOWS)
{
	DAT_RMR_TRIPLET target;

	connect_closed();

	DAT_RMR_HANDLE window = new_ep_window();

	OK(post_bind(server, window, 0, SMALL, REMOTE_RIGHTS, &target));
	for (size_t n = 1; n <= REBINDS; n++) {
		OK(post_bind(server, window, n, SMALL, REMOTE_RIGHTS, &target));
		expect_bind(server, window, n - 1, DAT_DTO_SUCCESS);
	}
	expect_bind(server, window, REBINDS, DAT_DTO_SUCCESS);
	write_lands(client, server, REBINDS, target);
}

/* Without the fence, a device may do it although a send before it is still waiting. */
static DAT_RETURN post_fenced_bind(const struct side *side, DAT_RMR_HANDLE window, size_t n,
				   size_t length, DAT_RMR_CONTEXT *key)
{
	const DAT_LMR_TRIPLET range = local_slot(side, n, length);

	return dat_rmr_bind(window, side->memory.lmr, &range, REMOTE_RIGHTS, DAT_VA_TYPE_VA,
			    side->ep, cookie(n), DAT_COMPLETION_BARRIER_FENCE_FLAG, key);
}

CASE_IF(bind_that_finds_no_room_changes_nothing, HAS_EP_WINDOWS | HAS_HELD_SENDS | HAS_FENCE)
{
	DAT_RETURN status = DAT_SUCCESS;
	size_t bound = 1;

	connect_closed();

	DAT_RMR_HANDLE window = new_ep_window();
	DAT_RMR_CONTEXT key = working_key(window).rmr_context;

	OK(post_send(server, 0, SMALL, 0));
	while (bound < REBINDS &&
	       !(status = post_fenced_bind(server, window, bound + 1, SMALL, &key)))
		bound++;
	if (status)
		FAILS(status, DAT_INSUFFICIENT_RESOURCES);
	OK(post_recv(client, 0));
	expect_received(client, 0, SMALL);
	expect_done(server, 0, DAT_DTO_SEND, SMALL);
	for (size_t n = 2; n <= bound; n++)
		expect_bind(server, window, n, DAT_DTO_SUCCESS);

	DAT_RMR_TRIPLET target = remote_slot(server, bound, SMALL);

	target.rmr_context = key;
	write_lands(client, server, bound, target);
}

CASE_IF(region_is_closed_although_its_unbind_has_to_wait,
	HAS_EP_WINDOWS | HAS_HELD_SENDS | HAS_FENCE)
{
	DAT_RMR_CONTEXT key;

	connect_pair();
	exchange(client, server, 0);

	const struct side owner = with_memory(server, DAT_MEM_PRIV_ALL_FLAG);
	DAT_RMR_HANDLE window = new_ep_window();

	bind_slot(&owner, window, 1, SMALL, REMOTE_RIGHTS);
	OK(post_send(server, 0, SMALL, 0));
	OK(post_fenced_bind(&owner, window, 1, 0, &key));
	OK(dat_lmr_free(owner.memory.lmr));
	OK(post_write(client, 2, remote_slot(&owner, 2, SMALL)));
	CHECK(next_event(client->request_evd).event_data.dto_completion_event_data.status);
	CHECK(is_blank(slot(&owner, 2), SLOT));
}
