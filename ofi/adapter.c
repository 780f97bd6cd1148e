/* What the adapters can do. libfabric asks often, and an open is slow, so the answer is kept. */
#include "ofi/adapter.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/heap.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_nudapl.h>

#define READS_MAX 128

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list known = { &known, &known };

static const char *find_objection(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider)
{
	const char *kind = tool_attr(ia, provider, "DAT_IB_PROVIDER_NAME");
	const int family = ia->ia_address_ptr->sa_family;

	if (!tool_attr_true(ia, provider, NUDAPL_ATTR_DEQUEUE_MANY))
		return "its provider lacks NuDAPL's extensions";
	if (!tool_attr_true(ia, provider, NUDAPL_ATTR_SEND_WAITS))
		return "a send that finds no receive breaks its connection, so a burst would end "
		       "the job";
	if (!tool_attr_true(ia, provider, NUDAPL_ATTR_DELIVERY))
		return "a write can complete before it has landed";
	if (!tool_attr_true(ia, provider, DAT_IB_ATTR_IMMED_DATA))
		return "it has no immediate data";
	if (ia->max_rdma_read_per_ep_out < 1 || provider->rdma_write_for_rdma_read_req)
		return "it has no RDMA reads into private memory";
	if (ia->max_iov_segments_per_dto < 2)
		return "its posts have only one segment";
	if (family != AF_INET && (family != AF_INET6 || (kind && strcmp(kind, "UCM") == 0)))
		return "its address has no place for a port (NUDAPL_UCM_IPV4 gives ucm one that "
		       "has)";
	return NULL;
}

static void note_limits(struct adapter *adapter, const DAT_IA_ATTR *ia,
			const DAT_PROVIDER_ATTR *provider)
{
	/* One segment is kept for a header. */
	const DAT_COUNT segments =
		MIN(ia->max_iov_segments_per_dto - 1,
		    MIN(ia->max_iov_segments_per_rdma_read, ia->max_iov_segments_per_rdma_write));
	const DAT_COUNT reads = MIN(ia->max_rdma_read_per_ep_in, ia->max_rdma_read_per_ep_out);
	const long data = provider->max_private_data_size;
	const long accept_data = tool_attr_number(ia, provider, NUDAPL_ATTR_MAX_ACCEPT_DATA, data);
	const long reject_data = tool_attr_number(ia, provider, NUDAPL_ATTR_MAX_REJECT_DATA, data);

	address_take(&adapter->address, ia->ia_address_ptr);
	address_set_port(&adapter->address, 0);
	adapter->is_device = tool_attr(ia, provider, NUDAPL_ATTR_LINK);
	adapter->has_srq = provider->srq_supported;
	adapter->acknowledges = tool_attr_true(ia, provider, NUDAPL_ATTR_REMOTE_ERRORS);
	adapter->depth = (size_t)ia->max_dto_per_ep;
	adapter->srq_depth = (size_t)ia->max_recv_per_srq;
	adapter->evd_length = (size_t)ia->max_evd_qlen;
	adapter->iov_limit = (size_t)MIN(segments, IOV_MAX_COUNT);
	adapter->reads = (size_t)MIN(reads, READS_MAX);
	adapter->max_message = ia->max_message_size;
	adapter->max_rdma = ia->max_rdma_size;
	adapter->eps = (size_t)ia->max_eps;
	adapter->evds = (size_t)ia->max_evds;
	adapter->lmrs = (size_t)ia->max_lmrs;
	adapter->max_cm_data = (size_t)MIN(data, MIN(accept_data, reject_data));
}

static void probe(struct adapter *adapter)
{
	DAT_EVD_HANDLE no_async_evd = DAT_EVD_ASYNC_EXISTS;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_HANDLE handle;
	DAT_IA_ATTR ia;

	adapter->objection = "it does not open; datinfo says why";
	if (dat_ia_open(adapter->name, 0, &no_async_evd, &handle) != DAT_SUCCESS)
		return;
	if (dat_ia_query(handle, NULL, DAT_IA_FIELD_ALL, &ia, DAT_PROVIDER_FIELD_ALL, &provider) ==
	    DAT_SUCCESS)
		adapter->objection = find_objection(&ia, &provider);
	if (!adapter->objection)
		note_limits(adapter, &ia, &provider);
	dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
}

static struct adapter *get_to_know(const char *name, enum log_level level)
{
	list_for_each (node, &known) {
		struct adapter *adapter = container_of(node, struct adapter, node);

		if (strcmp(adapter->name, name) == 0)
			return adapter;
	}

	struct adapter *adapter = heap_zeroed(sizeof(*adapter));
	if (!adapter)
		return NULL;
	snprintf(adapter->name, sizeof(adapter->name), "%s", name);
	probe(adapter);
	if (adapter->objection)
		log_print(level, "%s: not offered to libfabric: %s", name, adapter->objection);
	list_append(&known, &adapter->node);
	return adapter;
}

const struct adapter *adapter_find(const char *name, enum log_level level)
{
	if (strlen(name) >= DAT_NAME_MAX_LENGTH) {
		log_print(level, "libfabric: an adapter's name has at most %d characters",
			  DAT_NAME_MAX_LENGTH - 1);
		return NULL;
	}
	pthread_mutex_lock(&lock);

	const struct adapter *adapter = get_to_know(name, level);
	pthread_mutex_unlock(&lock);
	return adapter && !adapter->objection ? adapter : NULL;
}

/* An MPI takes the first. Across hosts, one with a loopback address would leave it hanging. */
enum rank {
	RANK_AUTO,
	RANK_NETWORK,
	RANK_LOOPBACK,
	RANK_COUNT,
};

static enum rank rank_of(const struct adapter *adapter)
{
	if (strcmp(adapter->name, "auto") == 0)
		return RANK_AUTO;
	return address_is_loopback(&adapter->address) ? RANK_LOOPBACK : RANK_NETWORK;
}

static bool is_repeated(const DAT_PROVIDER_INFO *entries, DAT_COUNT index)
{
	for (DAT_COUNT i = 0; i < index; i++) {
		if (strcmp(entries[i].ia_name, entries[index].ia_name) == 0)
			return true;
	}
	return false;
}

void adapters_each(bool (*visit)(const struct adapter *adapter, void *context), void *context)
{
	DAT_COUNT count;
	DAT_PROVIDER_INFO *entries = tool_adapters(&count);
	bool going_on = true;

	for (enum rank rank = RANK_AUTO; rank < RANK_COUNT; rank++) {
		for (DAT_COUNT i = 0; going_on && i < count; i++) {
			const struct adapter *adapter =
				adapter_find(entries[i].ia_name, LOG_LEVEL_INFO);

			if (adapter && rank_of(adapter) == rank && !is_repeated(entries, i))
				going_on = visit(adapter, context);
		}
	}
	free(entries);
}

void adapters_forget(void)
{
	list_for_each (node, &known)
		free(container_of(node, struct adapter, node));
	list_init(&known);
}
