/* Passive endpoints, which are public service points, and the requests that come to them. */
#include <dapl/kit/heap.h>

#include "ofi/unsupported.h"

struct request *request_find(struct fabric *fabric, const struct fid *handle)
{
	list_for_each (node, &fabric->requests) {
		struct request *request = container_of(node, struct request, node);

		if (&request->fid == handle)
			return request;
	}
	return NULL;
}

void request_free(struct request *request)
{
	if (request->ep)
		request->ep->request = NULL;
	list_remove(&request->node);
	free(request);
}

void request_refuse(struct request *request)
{
	dat_cr_reject(request->cr, 0, NULL);
	request_free(request);
}

static int request_close(struct fid *fid)
{
	struct request *request = (struct request *)fid;
	struct fabric *fabric = request->fabric;

	pthread_mutex_lock(&fabric->lock);
	request_refuse(request);
	pthread_mutex_unlock(&fabric->lock);
	return 0;
}

/* rxm knows its peer by `dest_addr`, with a port from the private data. */
static bool announce(struct pep *pep, struct request *request)
{
	struct fi_info *info = fi_dupinfo(pep->info);
	union address peer;
	DAT_CR_PARAM param;

	if (info && dat_cr_query(request->cr, DAT_CR_FIELD_ALL, &param) == DAT_SUCCESS &&
	    address_take(&peer, param.remote_ia_address_ptr)) {
		address_set_port(&peer, (uint16_t)param.remote_port_qual);
		info->handle = &request->fid;
		if (address_store(&pep->address, &info->src_addr, &info->src_addrlen) &&
		    address_store(&peer, &info->dest_addr, &info->dest_addrlen) &&
		    eq_add_event(pep->eq, FI_CONNREQ, &pep->fid.fid, info, param.private_data,
				 (size_t)param.private_data_size))
			return true;
	}
	fi_freeinfo(info);
	return false;
}

void pep_request_arrived(const DAT_CR_ARRIVAL_EVENT_DATA *arrival)
{
	static struct fi_ops fid_ops = FID_OPS(request_close, no_bind, no_control);
	struct pep *pep = owner_of(arrival->sp_handle.psp_handle);
	struct request *request = pep ? heap_zeroed(sizeof(*request)) : NULL;

	if (!request) {
		dat_cr_reject(arrival->cr_handle, 0, NULL);
		return;
	}
	request->fid = (struct fid){ FI_CLASS_CONNREQ, NULL, &fid_ops };
	request->fabric = pep->fabric;
	request->cr = arrival->cr_handle;
	list_append(&pep->fabric->requests, &request->node);
	if (!announce(pep, request))
		request_refuse(request);
}

static int reject(struct fid_pep *fid, struct fid *handle, const void *data, size_t size)
{
	struct fabric *fabric = ((struct pep *)fid)->fabric;
	int error = connection_check_data(fabric, size);

	if (error)
		return error;
	pthread_mutex_lock(&fabric->lock);

	/* rxm also rejects a request whose endpoint it has closed, which has done that already. */
	struct request *request = request_find(fabric, handle);
	error = request ? error_of(dat_cr_reject(request->cr, (DAT_COUNT)size, (void *)data))
			: -FI_EINVAL;
	if (!error)
		request_free(request);
	pthread_mutex_unlock(&fabric->lock);
	return error;
}

static int listen_locked(struct pep *pep)
{
	DAT_IA_HANDLE ia = pep->fabric->ia;
	DAT_EVD_HANDLE evd = pep->eq->evd;
	DAT_CONN_QUAL port = address_port(&pep->address);
	const DAT_RETURN status =
		port ? dat_psp_create(ia, port, evd, DAT_PSP_CONSUMER_FLAG, &pep->psp)
		     : dat_psp_create_any(ia, &port, evd, DAT_PSP_CONSUMER_FLAG, &pep->psp);

	if (status) {
		pep->psp = DAT_HANDLE_NULL;
		return failure(pep->fabric, "listen", status);
	}
	address_set_port(&pep->address, (uint16_t)port);
	set_owner(pep->psp, pep);
	return 0;
}

static int start_listening(struct fid_pep *fid)
{
	struct pep *pep = (struct pep *)fid;

	if (!pep->eq)
		return -FI_ENOEQ;
	if (pep->psp)
		return -FI_EOPBADSTATE;
	pthread_mutex_lock(&pep->fabric->lock);

	const int error = listen_locked(pep);
	pthread_mutex_unlock(&pep->fabric->lock);
	return error;
}

/* A name is expected to have a port at once. DAT finds a free one only by listening. */
static int draw_port(struct pep *pep)
{
	DAT_IA_HANDLE ia = pep->fabric->ia;
	DAT_CONN_QUAL port;
	DAT_EVD_HANDLE evd;
	DAT_PSP_HANDLE psp;
	DAT_RETURN status = dat_evd_create(ia, 1, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &evd);

	if (status)
		return failure(pep->fabric, "find a port", status);
	status = dat_psp_create_any(ia, &port, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	if (!status) {
		address_set_port(&pep->address, (uint16_t)port);
		dat_psp_free(psp);
	}
	dat_evd_free(evd);
	return status ? failure(pep->fabric, "find a port", status) : 0;
}

static int setname(struct fid *fid, void *name, size_t size)
{
	struct pep *pep = (struct pep *)fid;

	if (pep->psp)
		return -FI_EOPBADSTATE;

	const int error = fabric_take_name(pep->fabric, &pep->address, name, size);
	return error || address_port(&pep->address) ? error : draw_port(pep);
}

static int getname(struct fid *fid, void *name, size_t *size)
{
	return address_give(&((struct pep *)fid)->address, name, size);
}

static int pep_getopt(struct fid *fid, int level, int name, void *value, size_t *size)
{
	return endpoint_option(((struct pep *)fid)->fabric, level, name, value, size);
}

static int pep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct pep *pep = (struct pep *)fid;

	(void)flags;
	return eq_bind((struct eq *)other, pep->fabric, &pep->eq);
}

/* The backlog is the EVD's length, which is more than any that is asked for. */
static int pep_control(struct fid *fid, int command, void *argument)
{
	return command == FI_BACKLOG ? 0 : no_control(fid, command, argument);
}

static int pep_close(struct fid *fid)
{
	struct pep *pep = (struct pep *)fid;

	pthread_mutex_lock(&pep->fabric->lock);
	if (pep->psp) {
		dat_psp_free(pep->psp);
		eq_forget(pep->eq, fid);
	}
	pthread_mutex_unlock(&pep->fabric->lock);
	if (pep->eq)
		pep->eq->users--;
	pep->fabric->users--;
	fi_freeinfo(pep->info);
	free(pep);
	return 0;
}

int pep_open(struct fid_fabric *fid, struct fi_info *info, struct fid_pep **out, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(pep_close, pep_bind, pep_control);
	static struct fi_ops_ep ops = ENDPOINT_OPS(pep_getopt);
	static struct fi_ops_cm cm_ops = { .size = sizeof(cm_ops),
					   .setname = setname,
					   .getname = getname,
					   .getpeer = no_getpeer,
					   .connect = no_connect,
					   .listen = start_listening,
					   .accept = no_accept,
					   .reject = reject,
					   .shutdown = no_shutdown };
	struct fabric *fabric = (struct fabric *)fid;
	union address address;
	const int error = fabric_take_name(fabric, &address, info->src_addr, info->src_addrlen);

	if (error)
		return error;

	struct pep *pep = heap_zeroed(sizeof(*pep));
	if (!pep || !(pep->info = fi_dupinfo(info))) {
		free(pep);
		return -FI_ENOMEM;
	}
	pep->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &fid_ops }, &ops, &cm_ops };
	pep->fabric = fabric;
	pep->address = address;
	fabric->users++;
	*out = &pep->fid;
	return 0;
}
