/*
 * Providers that were written for version 1 of the interface. Their one table says by its null
 * pointers what kind they are. They claim no lanes, so the adapter has one, and one lock.
 */
#include "dapl_common/adapter/adapter.h"

static const struct dapl_transport *table_of(const struct dapl_ia *ia)
{
	return &ia_of(ia)->adapter->provider.version1;
}

/* They were promised that an endpoint whose end they have reported is closed first. */
static const struct dapl_transport *settled_table_of(const struct dapl_lane *lane)
{
	tasks_run(transport_of(lane->ia)->runtime);
	return table_of(lane->ia);
}

static DAT_RETURN lane_open_1(struct dapl_lane *lane)
{
	lane->wake_fd = lane->ia->wake_fd;
	return DAT_SUCCESS;
}

static bool poll_1(struct dapl_lane *lane, struct dapl_evd *evd)
{
	return settled_table_of(lane)->poll(lane->ia, evd);
}

static void poll_ep_1(struct dapl_ep *ep)
{
	poll_1(ep->lane, NULL);
}

static void woken_1(struct dapl_lane *lane)
{
	settled_table_of(lane)->woken(lane->ia);
}

static void set_polled_1(struct dapl_lane *lane, bool polled)
{
	table_of(lane->ia)->attend(lane->ia, polled);
}

static uint64_t arm_1(struct dapl_lane *lane, bool eager)
{
	return settled_table_of(lane)->arm(lane->ia, eager);
}

static void region_closed_1(struct dapl_lane *lane)
{
	table_of(lane->ia)->region_closed(lane->ia);
}

static struct dapl_lane *only_lane(const struct dapl_ia *ia)
{
	return transport_of(ia)->runtime->lanes[0]->views;
}

void dapl_rearm(struct dapl_ia *ia)
{
	if (transport_of(ia)->runtime->lane_count)
		dapl_lane_rearm(only_lane(ia));
}

void dapl_consumer_busy(struct dapl_ia *ia)
{
	dapl_lane_count_poll(only_lane(ia));
}

#define WRAP(name, old_name) (ops->name = table->old_name ? name##_1 : ops->name)

static bool take(struct transport_ops *ops, const struct dapl_transport *table,
		 const DAT_PROVIDER_INFO *info)
{
	*ops = default_ops;
	ops->traits = (struct traits){
		.opens_early = true,
		.takes_receives = table->post_recv,
		.queues_completions = table->evd_watch,
		.reports_late = table->drain,
		.registers_memory = table->region_open,
		.chooses_keys = table->key_open,
		.minds_polling = table->arm,
		.keeps_fd_numbers = true,
	};
	ops->lane_open = lane_open_1;
	ops->key_issue = table->key_open;
	if (table->size < offsetof(struct dapl_transport, disconnect))
		return log_lacking(info, "size"), false;
	/* clang-format off */
	REQUIRE(name); REQUIRE(ia_open); REQUIRE(ia_close); REQUIRE(ep_open); REQUIRE(ep_close);
	REQUIRE(listen); REQUIRE(unlisten); REQUIRE(connect); REQUIRE(accept); REQUIRE(reject);
	REQUIRE(post);
	TAKE(disconnect); TAKE(drain); TAKE(recv_ready); TAKE(key_close); TAKE(pz_open);
	TAKE(pz_close); TAKE(region_open); TAKE(region_close); TAKE(evd_watch); TAKE(evd_close);
	TAKE(post_recv); TAKE(srq_open); TAKE(srq_close); TAKE(srq_post); TAKE(srq_resize);
	TAKE(srq_watch); TAKE(abandon); TAKE(address_free); TAKE(exiting);
	WRAP(poll, poll); WRAP(poll_ep, poll); WRAP(woken, woken); WRAP(set_polled, attend);
	WRAP(arm, arm); WRAP(region_closed, region_closed);
	/* clang-format on */
	return true;
}

static const char *contradiction(const struct transport *transport)
{
	if (transport->pub.features & DAPL_FEATURE_LANES)
		return "claims lanes, which version 1 of the interface does not have";
	if (transport->pub.wake_fd >= 0 && !table_of(&transport->pub)->woken)
		return "has a wake_fd, but its table lacks `woken`";
	return NULL;
}

void dapl_provider_add(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info,
		       const char *params)
{
	struct provider provider = { .identity = transport,
				     .transport_count = 1,
				     .contradiction = contradiction };

	if (table_read(&provider.version1, sizeof(provider.version1), transport,
		       DAPL_TRANSPORT_VERSION, info) &&
	    take(provider.ops, &provider.version1, info))
		adapter_add(&provider, info, params);
}

void dapl_provider_remove(const struct dapl_transport *transport, const DAT_PROVIDER_INFO *info)
{
	adapter_remove(transport, info);
}
