/* Reading the tables of software transports and devices. */
#include <string.h>
#include <sys/param.h>

#include <dapl/device.h>
#include <dapl/kit/log.h>

#include "dapl_common/adapter/adapter.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* clang-format off */
/* NOLINTBEGIN(misc-unused-parameters) */
static void skip_ia(struct dapl_ia *ia) {}
static void skip_ep(struct dapl_ep *ep) {}
static void skip_lane(struct dapl_lane *lane) {}
static void skip_move(struct dapl_ep *ep, struct dapl_lane *from) {}
static void skip_polled(struct dapl_lane *lane, bool polled) {}
static void skip_evd(struct dapl_ia *ia, struct dapl_evd *evd) {}
static void skip_pz(struct dapl_ia *ia, struct dapl_pz *pz) {}
static void skip_region(struct dapl_ia *ia, struct dapl_region *region) {}
static void skip_new_key(struct dapl_ia *ia, const struct dapl_region *region) {}
static void skip_key(struct dapl_ia *ia, struct dapl_region *region, enum dapl_key_end why) {}
static void skip_srq(struct dapl_ia *ia, struct dapl_srq *srq) {}
static void skip_level(struct dapl_srq *srq, uint32_t level) {}
static void skip_outlook(const struct dapl_ep *ep, struct dapl_outlook *outlook) {}
static DAT_RETURN allow_ep(struct dapl_ep *ep) { return DAT_SUCCESS; }
static DAT_RETURN allow_lane(struct dapl_lane *lane) { return DAT_SUCCESS; }
static DAT_RETURN allow_pz(struct dapl_ia *ia, struct dapl_pz *pz) { return DAT_SUCCESS; }
static DAT_RETURN allow_region(struct dapl_ia *ia, struct dapl_region *region) { return DAT_SUCCESS; }
static DAT_RETURN allow_srq(struct dapl_ia *ia, struct dapl_srq *srq) { return DAT_SUCCESS; }
static DAT_RETURN allow_post(struct dapl_srq *srq, struct dapl_work *work) { return DAT_SUCCESS; }
static DAT_RETURN allow_size(struct dapl_ia *ia, struct dapl_srq *srq, uint32_t depth) { return DAT_SUCCESS; }
static bool any_address(struct dapl_ia *ia, const union dapl_address *to) { return true; }
static bool nobody(struct dapl_ia *ia, const union dapl_address *to, DAT_CONN_QUAL qual) { return false; }
static bool any_key(struct dapl_ia *ia, uint32_t key) { return true; }
static bool no_key_busy(struct dapl_ia *ia, uint32_t key, pid_t *peer) { return false; }
static bool no_ep_busy(struct dapl_ep *ep, pid_t *peer) { return false; }
static bool no_work(struct dapl_lane *lane, struct dapl_evd *evd) { return false; }
static uint64_t never(struct dapl_lane *lane, bool eager) { return DAPL_NEVER; }
static DAT_RETURN as_it_is(struct dapl_ep *ep, DAT_RETURN result) { return result; }
static uint64_t stop_at_once(struct dapl_ep *ep) { return 0; }
static void close_at_once(struct dapl_ep *ep) { dapl_connection_report(ep, DAPL_CLOSED, NULL); }
/* NOLINTEND(misc-unused-parameters) */

const struct transport_ops default_ops = {
	.ia_close = skip_ia, .exiting = skip_ia, .reaches = any_address, .finds = nobody,
	.ep_open = allow_ep, .disconnect = close_at_once, .ep_busy = no_ep_busy, .ep_stop = stop_at_once,
	.post_refused = as_it_is, .recv_ready = skip_ep, .drain = skip_ep, .poll_ep = skip_ep,
	.lane_open = allow_lane, .lane_close = skip_lane, .ep_moved = skip_move,
	.poll = no_work, .set_polled = skip_polled, .arm = never, .woken = skip_lane,
	.evd_watch = skip_evd, .evd_close = skip_evd, .pz_open = allow_pz, .pz_close = skip_pz,
	.region_open = allow_region, .region_close = skip_region, .region_closed = skip_lane,
	.key_fits = any_key, .key_open = skip_new_key, .key_close = skip_key, .key_busy = no_key_busy,
	.srq_open = allow_srq, .srq_close = skip_srq, .srq_post = allow_post,
	.srq_resize = allow_size, .srq_watch = skip_level, .inspect = skip_outlook,
};
/* clang-format on */
#pragma GCC diagnostic pop

void log_lacking(const DAT_PROVIDER_INFO *info, const char *operation)
{
	log_error("%s: its provider's table lacks `%s`", info->ia_name, operation);
}

bool table_read(void *to, size_t size, const void *table, uint32_t version,
		const DAT_PROVIDER_INFO *info)
{
	const uint32_t *head = table; /* the version and the size */

	if (head[0] != version) {
		log_error(
			"%s: its provider was built for version %u of the transport interface, and "
			"this is version %u: rebuild it",
			info->ia_name, head[0], version);
		return false;
	}
	memset(to, 0, size);
	memcpy(to, table, MIN(head[1], size));
	return true;
}

static bool take_software(struct transport_ops *ops, const struct dapl_software_transport *table,
			  const DAT_PROVIDER_INFO *info)
{
	*ops = default_ops;
	ops->traits = (struct traits){ .minds_polling = true };
	/* clang-format off */
	REQUIRE(name); REQUIRE(ia_open); REQUIRE(listen); REQUIRE(unlisten); REQUIRE(connect);
	REQUIRE(accept); REQUIRE(reject); REQUIRE(post); REQUIRE(ep_close);
	TAKE(ia_close); TAKE(exiting); TAKE(ep_open); TAKE(disconnect); TAKE(recv_ready);
	TAKE(reaches); TAKE(lane_open); TAKE(lane_close); TAKE(ep_moved); TAKE(poll);
	TAKE(set_polled); TAKE(arm); TAKE(woken); TAKE(key_fits); TAKE(key_open); TAKE(key_close);
	TAKE(key_busy); TAKE(ep_busy); TAKE(finds); TAKE(flags); TAKE(inspect);
	/* clang-format on */
	if (table->lane_open && !table->woken)
		return log_lacking(info, "woken"), false;
	return true;
}

static const char *software_contradiction(const struct transport *transport)
{
	if (transport->pub.wake_fd >= 0)
		return "gives the adapter a wake_fd, which in software belongs to each lane";
	return transport->pub.features & DAPL_FEATURE_DATAGRAMS
		       ? "claims datagram endpoints, which only a device can have"
		       : NULL;
}

void dapl_software_add(const struct dapl_software_transport *const *transports,
		       const DAT_PROVIDER_INFO *info, const char *params)
{
	struct provider provider = { .identity = transports,
				     .contradiction = software_contradiction };
	struct dapl_software_transport table;

	for (; *transports && provider.transport_count < DAPL_TRANSPORTS_MAX; transports++) {
		if (!table_read(&table, sizeof(table), *transports, DAPL_INTERFACE_VERSION, info) ||
		    !take_software(&provider.ops[provider.transport_count++], &table, info))
			return;
	}
	if (*transports || !provider.transport_count)
		log_error("%s: its provider must have from 1 to %d transports", info->ia_name,
			  DAPL_TRANSPORTS_MAX);
	else
		adapter_add(&provider, info, params);
}

void dapl_software_remove(const struct dapl_software_transport *const *transports,
			  const DAT_PROVIDER_INFO *info)
{
	adapter_remove(transports, info);
}

static bool take_device(struct transport_ops *ops, const struct dapl_device_transport *table,
			const DAT_PROVIDER_INFO *info)
{
	*ops = default_ops;
	ops->traits = (struct traits){ .opens_early = true,
				       .takes_receives = true,
				       .queues_completions = true,
				       .reports_late = true,
				       .registers_memory = true,
				       .shares_wake_fd = true,
				       .runs_errands = true };
	/* clang-format off */
	REQUIRE(name); REQUIRE(ia_open); REQUIRE(ia_close); REQUIRE(ep_open); REQUIRE(ep_close);
	REQUIRE(listen); REQUIRE(unlisten); REQUIRE(connect); REQUIRE(accept); REQUIRE(reject);
	REQUIRE(post); REQUIRE(post_recv); REQUIRE(poll); REQUIRE(poll_ep); REQUIRE(drain);
	REQUIRE(evd_watch); REQUIRE(take_signal); REQUIRE(signalled); REQUIRE(evd_close);
	REQUIRE(pz_open); REQUIRE(pz_close); REQUIRE(region_open); REQUIRE(region_close);
	TAKE(disconnect); TAKE(exiting); TAKE(region_closed); TAKE(key_close); TAKE(srq_open);
	TAKE(srq_close); TAKE(srq_post); TAKE(srq_resize); TAKE(srq_watch); TAKE(abandon);
	TAKE(address_free); TAKE(ep_stop); TAKE(poll_one); TAKE(post_refused); TAKE(inspect);
	/* clang-format on */
	return true;
}

static const char *device_contradiction(const struct transport *transport)
{
	if ((transport->pub.features & DAPL_FEATURE_SRQ) && transport->ops.srq_post == allow_post)
		return "has SRQs, but its table lacks `srq_post`";
	return NULL;
}

void dapl_device_add(const struct dapl_device_transport *transport, const DAT_PROVIDER_INFO *info,
		     const char *params)
{
	struct provider provider = { .identity = transport,
				     .transport_count = 1,
				     .contradiction = device_contradiction };
	struct dapl_device_transport table;

	if (table_read(&table, sizeof(table), transport, DAPL_INTERFACE_VERSION, info) &&
	    take_device(provider.ops, &table, info))
		adapter_add(&provider, info, params);
}

void dapl_device_remove(const struct dapl_device_transport *transport,
			const DAT_PROVIDER_INFO *info)
{
	adapter_remove(transport, info);
}
