/* Opening and closing adapters, and what concerns an adapter as a whole. */
#include "dapl_common/ia.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "dapl_common/calls.h"
#include "dapl_common/cno.h"
#include "dapl_common/process.h"
#include "dapl_common/sp.h"

DAT_IA_HANDLE ia_consumer_handle(struct ia *ia)
{
	DAT_IA_HANDLE handle;

	return dats_get_ia_handle(ia, &handle) == DAT_SUCCESS ? handle : ia;
}

void dapl_async_report(struct dapl_ia *pub, struct dapl_ep *ep, DAT_EVENT_NUMBER number, int reason)
{
	struct ia *ia = ia_of(pub);

	evd_post_async(ia, number, ep ? ep_of(ep) : ia_consumer_handle(ia), reason);
}

void dapl_ia_failed(struct dapl_ia *pub)
{
	struct ia *ia = ia_of(pub);

	if (ia->failed)
		return;
	ia->failed = true;
	dapl_watch_stop(pub, &ia->progress.wake);
	pub->wake_fd = -1;
	dapl_async_report(pub, NULL, DAT_ASYNC_ERROR_IA_CATASTROPHIC, DAT_IA_CATASTROPHIC_ERROR);
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_EP])
		connection_break(container_of(node, struct ep, object.node));
}

void dapl_count(struct dapl_ia *pub, DAT_IA_COUNTERS counter)
{
	if ((size_t)counter < DCNT_IA_ALL_COUNTERS)
		ia_of(pub)->counters[counter]++;
}

static bool poll_nothing(struct dapl_ia *ia, struct dapl_evd *evd)
{
	(void)ia;
	(void)evd;
	return false;
}

static void ignore_recv(struct dapl_ep *ep)
{
	(void)ep;
}

static void adopt_operations(struct ia *ia, const struct dapl_transport *transport)
{
	memcpy(&ia->ops, transport, MIN(transport->size, sizeof(ia->ops)));
	if (!ia->ops.poll)
		ia->ops.poll = poll_nothing;
	if (!ia->ops.recv_ready)
		ia->ops.recv_ready = ignore_recv;
}

/* Returns it locked. */
static struct ia *ia_new(const struct adapter *adapter)
{
	struct ia *ia = pool_take(DAT_HANDLE_TYPE_IA, sizeof(*ia), offsetof(struct ia, pub));

	if (!ia)
		return NULL;
	lock_init(&ia->lock);
	lock_acquire(&ia->lock);
	ia->object.table = &adapter->table;
	store_relaxed(&ia->object.ia, ia);
	ia->adapter = adapter;
	ia->pub.name = adapter->info.ia_name;
	ia->pub.params = adapter->params;
	ia->pub.wake_fd = -1;
	adopt_operations(ia, adapter->transport);
	for (size_t kind = 0; kind < KIND_COUNT; kind++)
		list_init(&ia->objects[kind]);
	list_init(&ia->ending);
	list_init(&ia->agents_due);
	list_init(&ia->mail);
	ia_default_attributes(ia);
	mutex_lock(&process_mutex);
	list_append(&process_adapters, &ia->object.node);
	mutex_unlock(&process_mutex);
	return ia;
}

static void ia_delete(struct ia *ia)
{
	keys_free(&ia->local_keys);
	keys_free(&ia->remote_keys);
	mutex_lock(&process_mutex);
	list_remove(&ia->object.node);
	mutex_unlock(&process_mutex);
	lock_release(&ia->lock);
	pool_return(&ia->object, DAT_HANDLE_TYPE_IA);
}

/* What is wrong with the provider's description of its adapter, or NULL. */
static const char *contradiction(const struct ia *ia)
{
	const struct dapl_ia *pub = &ia->pub;

	if (pub->wake_fd >= 0 && !ia->ops.woken)
		return "has a wake_fd, but its table lacks `woken`";
	if (ia_has(ia, DAPL_FEATURE_DATAGRAMS) && (!ia->ops.abandon || !ia->ops.address_free))
		return "has datagram endpoints, but its table lacks `abandon` or `address_free`";
	if (MAX(pub->max_request_data, MAX(pub->max_accept_data, pub->max_reject_data)) >
	    DAPL_PRIVATE_DATA_MAX)
		return "allows more private data than DAPL_PRIVATE_DATA_MAX";
	return NULL;
}

static DAT_RETURN bring_up(struct ia *ia, DAT_COUNT async_length)
{
	struct evd *evd = NULL;

	if (!keys_reserve(&ia->local_keys, 0) || !keys_reserve(&ia->remote_keys, 0))
		return DAPL_NO_MEMORY;

	DAT_RETURN status = reactor_open(ia);
	if (status)
		return status;
	status = ia->ops.ia_open(&ia->pub);
	if (status)
		goto close_reactor;
	if (contradiction(ia)) {
		log_error("%s: its provider %s", ia->pub.name, contradiction(ia));
		status = DAPL_ERROR(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE);
		goto close_provider;
	}
	ia_finish_attributes(ia);
	ia->checks_memory = !ia->ops.region_open && setting_number(SETTING_CHECK_MEMORY);
	status = progress_open(ia);
	if (status)
		goto close_provider;
	if (async_length > ia->pub.attr.max_evd_qlen)
		status = BAD_ARGUMENT(2);
	else if (async_length)
		status = evd_new(ia, async_length, DAT_EVD_ASYNC_FLAG, &evd);
	if (!status)
		status = reactor_start(ia);
	if (!status)
		return DAT_SUCCESS;

	if (evd)
		evd_destroy(evd);
	progress_close(ia);
close_provider:
	ia->ops.ia_close(&ia->pub);
close_reactor:
	reactor_close(ia);
	return status;
}

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_handle,
		   DAT_IA_HANDLE *ia_handle)
{
	if (lock_refuses_thread())
		return BAD_STATE(IA_IN_USE);

	const struct adapter *adapter = name ? adapter_find(name) : NULL;
	DAT_RETURN status = DAPL_NO_MEMORY;
	int cancel_state;

	if (!adapter)
		return DAPL_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	if (async_length < 0)
		return BAD_ARGUMENT(2);
	if (!async_handle)
		return BAD_ARGUMENT(3);
	if (!ia_handle)
		return BAD_ARGUMENT(4);

	/* Any other value counts as null: programs pass the variable uninitialised or stale. */
	const bool wants_async = *async_handle != DAT_EVD_ASYNC_EXISTS;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	struct ia *ia = process_init() ? ia_new(adapter) : NULL;
	if (ia) {
		dapl_fd_guard_begin();
		status = bring_up(ia, wants_async ? MAX(async_length, 1) : 0);
		dapl_fd_guard_end();
	}
	if (!status) {
		store_release(&ia->object.tag, TAG_BASE + DAT_HANDLE_TYPE_IA);
		if (wants_async)
			*async_handle = ia->async_evd;
		*ia_handle = ia;
		leave_fast(ia);
	} else if (ia) {
		ia_delete(ia);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return status;
}

static bool in_use(const struct ia *ia)
{
	DAT_COUNT count = ia->async_evd ? -1 : 0;

	for (size_t kind = 0; kind < KIND_COUNT; kind++) {
		/* Requests are the peers' doing, and cannot keep an adapter open. */
		if (kind != DAT_HANDLE_TYPE_CR)
			count += ia->object_counts[kind];
	}
	/* Nor can the endpoints that were made for them. */
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_EP])
		count -= container_of(node, struct ep, object.node)->phase == PHASE_TENTATIVE;
	return count > 0;
}

static void destroy(struct object *object)
{
	void *any = object;

	switch (object_kind(object)) {
	case DAT_HANDLE_TYPE_CR:
		cr_refuse(any);
		break;
	case DAT_HANDLE_TYPE_EP:
		ep_destroy(any);
		break;
	case DAT_HANDLE_TYPE_RMR:
		rmr_destroy(any);
		break;
	case DAT_HANDLE_TYPE_LMR:
		lmr_destroy(any);
		break;
	case DAT_HANDLE_TYPE_SRQ:
		srq_destroy(any);
		break;
	case DAT_HANDLE_TYPE_EVD:
		evd_destroy(any);
		break;
	case DAT_HANDLE_TYPE_CNO:
		if (cno_await_farewell(any))
			cno_destroy(any);
		break;
	case DAT_HANDLE_TYPE_PZ:
		pz_destroy(any);
		break;
	default:
		sp_destroy(any);
		break;
	}
}

static void destroy_all(struct ia *ia, const DAT_HANDLE_TYPE *kinds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		while (!list_empty(&ia->objects[kinds[i]]))
			destroy(container_of(ia->objects[kinds[i]].next, struct object, node));
	}
}

static void see_visitors_out(struct ia *ia)
{
	while (ia->visitors) {
		leave_fast(ia);
		sched_yield();
		lock_acquire(&ia->lock);
	}
}

/* Each kind goes before those that it uses. Waiters leave with their EVD or CNO. */
static void tear_down(struct ia *ia)
{
	static const DAT_HANDLE_TYPE first[] = { DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP,
						 DAT_HANDLE_TYPE_CSP, DAT_HANDLE_TYPE_CR,
						 DAT_HANDLE_TYPE_EP,  DAT_HANDLE_TYPE_SRQ,
						 DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_CNO };
	static const DAT_HANDLE_TYPE memory[] = { DAT_HANDLE_TYPE_RMR, DAT_HANDLE_TYPE_LMR,
						  DAT_HANDLE_TYPE_PZ };

	store_relaxed(&ia->object.tag, 0);
	waiters_end_interrupted(ia, DAPL_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
	destroy_all(ia, first, ARRAY_SIZE(first));
	see_visitors_out(ia);
	reactor_stop(ia);
	destroy_all(ia, memory, ARRAY_SIZE(memory));
	evd_collect_mail(ia);
	progress_close(ia);
	ia->ops.ia_close(&ia->pub);
	reactor_close(ia);
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return leave(ia, BAD_ARGUMENT(2));
	if (reactor_is_this_thread(&ia->reactor) || ia_is_visited_by_this_thread(ia) ||
	    (flags == DAT_CLOSE_GRACEFUL_FLAG && in_use(ia)))
		return leave(ia, BAD_STATE(IA_IN_USE));
	tear_down(ia);
	ia_delete(ia);
	allow_cancellation();
	return DAT_SUCCESS;
}

/* No provider fails over to another adapter. */
DAT_RETURN ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (!name || !related)
		return leave(ia, name ? BAD_ARGUMENT(3) : BAD_ARGUMENT(2));
	*related = DAT_FALSE;
	return leave(ia, DAT_SUCCESS);
}
