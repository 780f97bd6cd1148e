/* The environment variables that sites set. Each case sets its own before it opens the adapter. */
#define GROUP "settings"
#include "test/verbs/probe.h"
#include "test/verbs/spy.h"

static DAT_COUNT reported_depth(void)
{
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR attributes;

	OK(dat_ia_query(client->ia, &async_evd, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
	return attributes.max_dto_per_ep;
}

CASE(wr_max_caps_the_queue_depth)
{
	DAT_EP_ATTR attributes = usual_attributes();

	set("DAPL_WR_MAX", "77");
	open_pair();
	EQUAL(reported_depth(), 77);
	attributes.max_request_dtos = attributes.max_recv_dtos = 77;
	renew_ep(client, attributes);
	join(client, server);
	exchange(client, server, 0);
}

CASE(key_for_tcp_brings_a_warning)
{
	capture_log();
	open_adapter(client);
	CHECK(!logged("NUDAPL_TCP_KEY_FILE"));
	set("NUDAPL_TCP_KEY_FILE", "job.key");
	open_adapter(server);
	CHECK(logged("the key of NUDAPL_TCP_KEY_FILE does not cover an RDMA device"));
}

/* An inline send is copied by the post. Any other is read again while it waits for a receive. */
static bool goes_inline(size_t length)
{
	OK(post_send(client, 0, length, 0));
	blank(slot(client, 0), SLOT);
	nap(MOMENT);
	OK(post_recv(server, 0));
	expect_done(server, 0, DAT_DTO_RECEIVE, length);
	expect_done(client, 0, DAT_DTO_SEND, length);
	return slot_holds(server, 0, length);
}

CASE_IF(inline_limit_is_64_by_default, HAS_SEND_WAITS)
{
	connect_pair();
	CHECK(goes_inline(64));
	CHECK(!goes_inline(200));
}

CASE_IF(max_inline_raises_the_limit, HAS_SEND_WAITS)
{
	set("DAPL_MAX_INLINE", "200");
	connect_pair();
	CHECK(goes_inline(200));
	CHECK(!goes_inline(SLOT));
}

CASE_IF(max_inline_lowers_the_limit, HAS_SEND_WAITS)
{
	set("DAPL_MAX_INLINE", "16");
	connect_pair();
	CHECK(goes_inline(16));
	CHECK(!goes_inline(64));
}

CASE(max_inline_beyond_the_device_still_connects)
{
	set("DAPL_MAX_INLINE", "4096");
	connect_pair();
	exchange(client, server, 0);
}

CASE(cm_defaults)
{
	connect_pair();
	EQUAL(spy.address.timeout_ms, 4000);
	EQUAL(spy.route.timeout_ms, 4000);
	EQUAL(spy.route_tos, -1);
}

CASE(cm_tos_is_set_before_the_route_is_resolved)
{
	set("DAPL_CM_TOS", "0x68");
	connect_pair();
	EQUAL(spy.route_tos, 0x68);
	exchange(client, server, 0);
}

static void connect_despite(struct spy_resolution *resolution, int timeouts)
{
	resolution->calls = 0;
	resolution->timeouts = timeouts;
	start_connect(client, server->contact);
}

static void expect_tries(struct spy_resolution *resolution, int tries, int timeout_ms)
{
	open_pair();
	connect_despite(resolution, tries);
	expect_connection(client, DAT_CONNECTION_EVENT_UNREACHABLE);
	EQUAL(resolution->calls, tries);

	OK(dat_ep_reset(client->ep));
	connect_despite(resolution, tries - 1);
	accept_request(next_request(server).cr_handle, client, server);
	EQUAL(resolution->calls, tries);
	EQUAL(resolution->timeout_ms, timeout_ms);
	exchange(client, server, 0);
}

CASE(cm_arp_timeout_and_retry_count)
{
	set("DAPL_CM_ARP_TIMEOUT_MS", "8000");
	set("DAPL_CM_ARP_RETRY_COUNT", "3");
	expect_tries(&spy.address, 3, 8000);
}

CASE(cm_route_timeout_and_retry_count)
{
	set("DAPL_CM_ROUTE_TIMEOUT_MS", "20000");
	set("DAPL_CM_ROUTE_RETRY_COUNT", "4");
	expect_tries(&spy.route, 4, 20000);
}
