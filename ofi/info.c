/* fi_getinfo: describes each adapter that suits the hints, as far as they ask. */
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/settings.h>

#include "ofi/ofi.h"

/* libfabric keeps this flag to itself. It shows that rxm, or another such layer, is asking. */
#define ASKED_BY_LAYER (UINT64_C(1) << 59)

#define MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define RMA_TARGET (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RMA_MODIFIERS (FI_READ | FI_WRITE | RMA_TARGET)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ALL_CAPS (FI_MSG | FI_RMA | MESSAGE_MODIFIERS | RMA_MODIFIERS)
#define TX_CAPS (FI_MSG | FI_RMA | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS (FI_MSG | FI_RMA | FI_RECV | RMA_TARGET)

/* On tcp, writes and reads pass a send that waits for its receive. */
#define ORDERS                                                                                     \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_RAR | FI_ORDER_WAW |                \
	 FI_ORDER_RMA_RAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_WAW)
#define TX_FLAGS                                                                                   \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |                   \
	 FI_DELIVERY_COMPLETE)
#define RX_FLAGS FI_COMPLETION

/* Version 2's headers deprecate the names of these. */
#define OLD_MR_BASIC 1
#define OLD_MR_SCALABLE 2
#define OLD_LOCAL_MR (UINT64_C(1) << 55)

/* On a device, a send that finds the shared queue empty is tried again only after a pause. */
#define DEVICE_SRQ_DEPTH 1024
/* Up to its header's size, rxm copies what is injected and lets the program inject 16 KiB. */
#define LAYERED_INJECT_SIZE 0

/* The call's node and service, in one family. Looking a name up can take seconds. */
struct lookup {
	bool done, found;
	union address address;
};

struct query {
	uint32_t version;
	const char *node, *service;
	uint64_t flags;
	bool named; /* the adapter has been asked for by its name */
	/* The hints, in which nothing is null. */
	struct fi_info hints;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;

	struct lookup ipv4, ipv6;
	struct fi_info **end; /* of the answer */
	int error;
};

static bool is_layered(const struct query *query)
{
	return query->flags & ASKED_BY_LAYER;
}

/* Later versions have added fields to some of these, which we neither read nor write. */
static void take_hints(struct query *query, const struct fi_info *hints)
{
	if (!hints) {
		query->hints.mode = ~UINT64_C(0);
		query->domain.mr_mode = FI_VERSION_LT(query->version, FI_VERSION(1, 5))
						? 0
						: ~(OLD_MR_BASIC | OLD_MR_SCALABLE);
		return;
	}
	query->hints = *hints;
	if (hints->tx_attr)
		query->tx = *hints->tx_attr;
	if (hints->rx_attr)
		query->rx = *hints->rx_attr;
	if (hints->ep_attr)
		query->ep = *hints->ep_attr;
	if (hints->domain_attr)
		query->domain = *hints->domain_attr;
	else if (!FI_VERSION_LT(query->version, FI_VERSION(1, 5)))
		query->domain.mr_mode = ~(OLD_MR_BASIC | OLD_MR_SCALABLE);
	if (hints->fabric_attr)
		query->fabric = *hints->fabric_attr;
}

/* Each of the next functions fills in a part, and returns what stands in the way, or NULL. */

static const char *choose_caps(const struct query *query, const struct adapter *adapter,
			       struct fi_info *info)
{
	const bool reaches_others = query->named || !address_is_loopback(&adapter->address) ||
				    strcmp(adapter->name, "auto") == 0;
	const uint64_t reach = reaches_others ? REACH : FI_LOCAL_COMM;
	uint64_t caps = query->hints.caps;

	if ((caps | query->tx.caps | query->rx.caps | query->domain.caps) & ~(ALL_CAPS | reach))
		return "capabilities";
	if (!(caps & (FI_MSG | FI_RMA)))
		caps |= FI_MSG | FI_RMA;
	if ((caps & FI_MSG) && !(caps & MESSAGE_MODIFIERS))
		caps |= MESSAGE_MODIFIERS;
	if ((caps & FI_RMA) && !(caps & RMA_MODIFIERS))
		caps |= RMA_MODIFIERS;
	info->caps = caps | reach;
	info->tx_attr->caps = query->tx.caps ? query->tx.caps : caps & TX_CAPS;
	info->rx_attr->caps = query->rx.caps ? query->rx.caps : caps & RX_CAPS;
	info->domain_attr->caps = reach;
	return (info->tx_attr->caps | info->rx_attr->caps) & ~info->caps ? "capabilities" : NULL;
}

static const char *choose_mr_mode(const struct query *query, struct fi_info *info)
{
	const int offered = query->domain.mr_mode;
	const bool is_old = FI_VERSION_LT(query->version, FI_VERSION(1, 5));
	const bool old_local = query->hints.mode & OLD_LOCAL_MR;
	const int for_targets = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
	int needed = FI_MR_LOCAL | FI_MR_ALLOCATED | for_targets;

	if (is_old || offered == OLD_MR_BASIC) {
		info->mode |= OLD_LOCAL_MR;
		info->domain_attr->mr_mode = OLD_MR_BASIC;
		return old_local && !(offered & ~OLD_MR_BASIC) ? NULL : "memory registration";
	}
	if (!(info->caps & RMA_TARGET))
		needed &= ~for_targets | offered;
	info->domain_attr->mr_mode = needed;
	return (offered & needed) == needed && !(offered & (OLD_MR_BASIC | OLD_MR_SCALABLE))
		       ? NULL
		       : "memory registration";
}

/* A write with CQ data uses up a receive, so a program that is not ready for that gets none. */
static const char *choose_cq_data(const struct query *query, struct fi_info *info)
{
	if ((query->rx.mode ? query->rx.mode : query->hints.mode) & FI_RX_CQ_DATA) {
		info->mode |= FI_RX_CQ_DATA;
		info->rx_attr->mode = FI_RX_CQ_DATA;
		info->domain_attr->cq_data_size = sizeof(uint32_t);
	}
	return query->domain.cq_data_size > info->domain_attr->cq_data_size ? "CQ data" : NULL;
}

static const char *choose_domain(const struct query *query, const struct adapter *adapter,
				 struct fi_info *info)
{
	const struct fi_domain_attr *asked = &query->domain;
	struct fi_domain_attr *attr = info->domain_attr;

	attr->threading = asked->threading ? asked->threading : FI_THREAD_SAFE;
	attr->control_progress =
		asked->control_progress ? asked->control_progress : FI_PROGRESS_AUTO;
	attr->data_progress = asked->data_progress ? asked->data_progress : FI_PROGRESS_AUTO;
	attr->resource_mgmt = asked->resource_mgmt ? asked->resource_mgmt : FI_RM_ENABLED;
	attr->av_type = asked->av_type;
	attr->mr_key_size = sizeof(DAT_RMR_CONTEXT);
	attr->cq_cnt = adapter->evds;
	attr->ep_cnt = adapter->eps;
	attr->tx_ctx_cnt = adapter->eps;
	attr->rx_ctx_cnt = adapter->eps;
	attr->max_ep_tx_ctx = 1;
	attr->max_ep_rx_ctx = 1;
	attr->max_ep_stx_ctx = adapter->eps;
	attr->max_ep_srx_ctx = adapter->has_srq ? adapter->eps : 0;
	attr->mr_iov_limit = 1;
	attr->mr_cnt = adapter->lmrs;
	attr->max_err_data = adapter->max_cm_data;
	if (asked->cq_cnt > attr->cq_cnt || asked->ep_cnt > attr->ep_cnt ||
	    asked->max_ep_tx_ctx > 1 || asked->max_ep_rx_ctx > 1 || asked->cntr_cnt ||
	    asked->mr_iov_limit > 1 || asked->mr_cnt > attr->mr_cnt || asked->auth_key_size)
		return "the domain's limits";
	return NULL;
}

static const char *choose_endpoint(const struct query *query, const struct adapter *adapter,
				   struct fi_info *info)
{
	const struct fi_ep_attr *asked = &query->ep;
	struct fi_ep_attr *attr = info->ep_attr;
	const bool shares = asked->rx_ctx_cnt == FI_SHARED_CONTEXT;

	attr->type = FI_EP_MSG;
	attr->protocol = PROTOCOL_NUMBER(is_layered(query) ? PROTOCOL_PLAIN : PROTOCOL_HEADED);
	attr->protocol_version = 1;
	/* rxm reports this as its own limit, and sends long messages by RMA. */
	attr->max_msg_size =
		is_layered(query)
			? (size_t)MIN((uint64_t)adapter->max_rdma * PIECES_MAX, SIZE_MAX / 2)
			: MIN(adapter->max_message - sizeof(struct header), adapter->max_rdma);
	attr->max_order_raw_size = attr->max_msg_size;
	attr->max_order_waw_size = attr->max_msg_size;
	attr->tx_ctx_cnt = asked->tx_ctx_cnt == FI_SHARED_CONTEXT ? FI_SHARED_CONTEXT : 1;
	/* Without a shared context rxm takes 2 MiB for each peer. */
	attr->rx_ctx_cnt =
		adapter->has_srq && (shares || is_layered(query)) ? FI_SHARED_CONTEXT : 1;
	if ((asked->protocol && asked->protocol != attr->protocol) || asked->protocol_version > 1)
		return "the protocol";
	if (asked->max_msg_size > attr->max_msg_size || asked->max_order_war_size ||
	    asked->max_order_raw_size > attr->max_msg_size ||
	    asked->max_order_waw_size > attr->max_msg_size)
		return "the size of messages";
	if (asked->tx_ctx_cnt > attr->tx_ctx_cnt || asked->rx_ctx_cnt > attr->rx_ctx_cnt ||
	    (!shares && asked->rx_ctx_cnt > 1) || asked->auth_key_size)
		return "contexts or keys";
	return NULL;
}

static const char *choose_transmit(const struct query *query, const struct adapter *adapter,
				   struct fi_info *info)
{
	const struct fi_tx_attr *asked = &query->tx;
	struct fi_tx_attr *attr = info->tx_attr;

	attr->op_flags = asked->op_flags;
	attr->msg_order = ORDERS;
	attr->inject_size = is_layered(query) ? LAYERED_INJECT_SIZE : INJECT_SIZE;
	attr->size = asked->size ? asked->size : MIN(DEFAULT_DEPTH, adapter->depth);
	attr->iov_limit = adapter->iov_limit;
	attr->rma_iov_limit = 1;
	if ((asked->op_flags & ~TX_FLAGS) || (asked->msg_order & ~ORDERS) || asked->comp_order)
		return "the flags or order of transmits";
	if (asked->inject_size > attr->inject_size || attr->size > adapter->depth ||
	    asked->iov_limit > attr->iov_limit || asked->rma_iov_limit > 1)
		return "the limits of transmits";
	return NULL;
}

static const char *choose_receive(const struct query *query, const struct adapter *adapter,
				  struct fi_info *info)
{
	const struct fi_rx_attr *asked = &query->rx;
	struct fi_rx_attr *attr = info->rx_attr;
	const bool shares = info->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
	const size_t limit = shares ? adapter->srq_depth : adapter->depth;

	attr->op_flags = asked->op_flags;
	attr->msg_order = ORDERS;
	attr->size = asked->size ? asked->size : MIN(DEFAULT_DEPTH, limit);
	if (shares && adapter->is_device)
		attr->size = MAX(attr->size, MIN(DEVICE_SRQ_DEPTH, limit));
	attr->iov_limit = adapter->iov_limit;
	if ((asked->op_flags & ~RX_FLAGS) || (asked->msg_order & ~ORDERS) || asked->comp_order)
		return "the flags or order of receives";
	if (attr->size > limit || asked->iov_limit > attr->iov_limit)
		return "the limits of receives";
	return NULL;
}

static bool look_up(struct query *query, int family, union address *end)
{
	struct lookup *lookup = family == AF_INET ? &query->ipv4 : &query->ipv6;

	if (!lookup->done)
		lookup->found = address_resolve(&lookup->address, family, query->node,
						query->service, query->flags) == 0;
	lookup->done = true;
	*end = lookup->address;
	return lookup->found;
}

/* One end, from the call's node and service, or else from the hints. Its family stays 0 if none. */
static bool find_end(struct query *query, int family, bool is_source, union address *end)
{
	const void *hinted = is_source ? query->hints.src_addr : query->hints.dest_addr;
	const size_t size = is_source ? query->hints.src_addrlen : query->hints.dest_addrlen;

	*end = (union address){ 0 };
	if ((query->node || query->service) && is_source == !!(query->flags & FI_SOURCE))
		return look_up(query, family, end);
	return !hinted || (address_take_sized(end, hinted, size) && end->any.sa_family == family);
}

static const char *choose_addresses(struct query *query, const struct adapter *adapter,
				    struct fi_info *info)
{
	const int family = adapter->address.any.sa_family;
	const uint32_t asked = query->hints.addr_format;
	union address own = adapter->address;
	union address source;
	union address peer;

	info->addr_format = family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	if (asked && asked != FI_SOCKADDR && asked != info->addr_format)
		return "the format of addresses";
	if (!find_end(query, family, true, &source) || !find_end(query, family, false, &peer))
		return "an address";
	if (source.any.sa_family) {
		if (!address_is_wildcard(&source) && !address_same_host(&source, &own))
			return "the source address";
		address_set_port(&own, address_port(&source));
	}
	if (peer.any.sa_family && address_is_wildcard(&peer)) {
		const uint16_t port = address_port(&peer);

		peer = own;
		address_set_port(&peer, port);
	}
	if (peer.any.sa_family && !query->named &&
	    address_is_loopback(&peer) != address_is_loopback(&own))
		return "the destination";
	if (!address_store(&own, &info->src_addr, &info->src_addrlen) ||
	    (peer.any.sa_family && !address_store(&peer, &info->dest_addr, &info->dest_addrlen)))
		query->error = -FI_ENOMEM;
	return NULL;
}

static const char *choose(struct query *query, const struct adapter *adapter, struct fi_info *info)
{
	const char *obstacle = choose_endpoint(query, adapter, info);

	obstacle = obstacle ? obstacle : choose_caps(query, adapter, info);
	obstacle = obstacle ? obstacle : choose_mr_mode(query, info);
	obstacle = obstacle ? obstacle : choose_cq_data(query, info);
	obstacle = obstacle ? obstacle : choose_domain(query, adapter, info);
	obstacle = obstacle ? obstacle : choose_transmit(query, adapter, info);
	obstacle = obstacle ? obstacle : choose_receive(query, adapter, info);
	return obstacle ? obstacle : choose_addresses(query, adapter, info);
}

static bool offer(const struct adapter *adapter, void *context)
{
	struct query *query = context;
	struct fi_info *info = fi_allocinfo();

	if (!info) {
		query->error = -FI_ENOMEM;
		return false;
	}

	const char *obstacle = choose(query, adapter, info);
	if (obstacle) {
		log_debug("%s: does not suit libfabric's hints: %s", adapter->name, obstacle);
		fi_freeinfo(info);
		return true;
	}
	if (query->hints.handle && query->hints.handle->fclass == FI_CLASS_PEP)
		info->handle = query->hints.handle;
	info->fabric_attr->name = strdup(adapter->name);
	info->domain_attr->name = strdup(adapter->name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		query->error = -FI_ENOMEM;
	*query->end = info;
	query->end = &info->next;
	return !query->error;
}

static bool differ(const char *one, const char *other)
{
	return one && other && strcmp(one, other) != 0;
}

/* The hints may name another provider's domain, so only a listed adapter is opened for them. */
static bool offer_if_hinted(const struct adapter *adapter, void *context)
{
	const struct query *query = context;

	return differ(adapter->name, query->domain.name) ||
	       differ(adapter->name, query->fabric.name) || offer(adapter, context);
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info)
{
	const char *chosen = setting_text(SETTING_FI_ADAPTER);
	struct query query = {
		.version = version, .node = node, .service = service, .flags = flags, .end = info
	};

	*info = NULL;
	take_hints(&query, hints);
	/* rxd asks too, and need not wait for the adapters to be opened. */
	if (query.ep.type && query.ep.type != FI_EP_MSG)
		return -FI_ENODATA;
	query.named = chosen || query.domain.name || query.fabric.name;
	if (chosen) {
		const struct adapter *adapter = adapter_find(chosen, LOG_LEVEL_ERROR);

		if (adapter)
			offer_if_hinted(adapter, &query);
	} else {
		adapters_each(offer_if_hinted, &query);
	}
	if (query.error) {
		fi_freeinfo(*info);
		*info = NULL;
		return query.error;
	}
	return *info ? 0 : -FI_ENODATA;
}

enum protocol info_protocol(const struct fi_info *info)
{
	return info->ep_attr && info->ep_attr->protocol == PROTOCOL_NUMBER(PROTOCOL_PLAIN)
		       ? PROTOCOL_PLAIN
		       : PROTOCOL_HEADED;
}
