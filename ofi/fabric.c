/* A fabric is an open adapter, because DAT accepts a request only where it has listened. */
#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	if (fabric->users)
		return -FI_EBUSY;
	list_for_each (node, &fabric->requests)
		request_refuse(container_of(node, struct request, node));
	failings_forget(fabric);
	dat_ia_close(fabric->ia, DAT_CLOSE_ABRUPT_FLAG);
	pthread_mutex_destroy(&fabric->lock);
	free(fabric);
	return 0;
}

static int trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int error = 0;

	(void)fabric;
	for (int i = 0; i < count && !error; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ)
			error = cq_trywait((struct cq *)fids[i]);
		else if (fids[i]->fclass == FI_CLASS_EQ)
			error = eq_trywait((struct eq *)fids[i]);
		else
			error = -FI_EINVAL;
	}
	return error;
}

bool fabric_sizes_error_data(const struct fabric *fabric)
{
	return FI_VERSION_GE(fabric->fid.api_version, FI_VERSION(1, 5));
}

int fabric_take_name(const struct fabric *fabric, union address *to, const void *name, size_t size)
{
	const struct adapter *adapter = fabric->adapter;
	union address given = adapter->address;

	if (name && !address_take_sized(&given, name, size))
		return -FI_EINVAL;
	if (!address_is_wildcard(&given) && !address_same_host(&given, &adapter->address)) {
		log_error("%s: libfabric cannot use the address %s: the adapter's is %s",
			  adapter->name, tool_address(&given.any).text,
			  tool_address(&adapter->address.any).text);
		return -FI_EADDRNOTAVAIL;
	}
	*to = adapter->address;
	address_set_port(to, address_port(&given));
	return 0;
}

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(fabric_close, no_bind, no_control);
	static struct fi_ops_fabric ops = { .size = sizeof(ops),
					    .domain = domain_open,
					    .passive_ep = pep_open,
					    .eq_open = eq_open,
					    .wait_open = no_wait_open,
					    .trywait = trywait };
	const struct adapter *adapter = adapter_find(attr->name, LOG_LEVEL_ERROR);
	DAT_EVD_HANDLE no_async_evd = DAT_EVD_ASYNC_EXISTS;

	if (!adapter)
		return -FI_ENODATA;

	struct fabric *fabric = heap_zeroed(sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->adapter = adapter;

	const DAT_RETURN status = dat_ia_open(attr->name, 0, &no_async_evd, &fabric->ia);
	if (status) {
		const int error = failure(fabric, "open the adapter", status);

		free(fabric);
		return error;
	}
	fabric->fid = (struct fid_fabric){ .fid = { FI_CLASS_FABRIC, context, &fid_ops },
					   .ops = &ops,
					   .api_version = attr->api_version };
	pthread_mutex_init(&fabric->lock, NULL);
	list_init(&fabric->requests);
	list_init(&fabric->failings);
	*out = &fabric->fid;
	return 0;
}
