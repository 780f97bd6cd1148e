/* Opening and closing adapters, and what concerns an adapter as a whole. */
#include <sched.h>
#include <sys/param.h>

#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "dapl_common/adapter/adapter.h"
#include "dapl_common/connection/sp.h"
#include "dapl_common/event/cno.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/waiter.h"
#include "dapl_common/status/status.h"

/* Under process_mutex. In a forked child it keeps the parent's reachable, for leak checkers. */
static struct list open_adapters = { &open_adapters, &open_adapters };

void dapl_async_report(struct dapl_ia *pub, struct dapl_ep *ep, DAT_EVENT_NUMBER number, int reason)
{
	struct ia *ia = ia_of(pub);

	evd_post_async(ia, number, ep ? ep_of(ep) : ia_consumer_handle(ia), reason);
}

static void break_with_adapter(struct ep *ep)
{
	dapl_connection_cause(&ep->pub, "the adapter has failed");
	connection_break(ep);
}

static void give_up(struct task *task)
{
	struct ia *ia = container_of(task, struct ia, failure);

	if (ia->failed)
		return;
	ia->failed = true;
	for (uint32_t i = 0; i < ia->runtime.lane_count; i++)
		lane_hold(ia->runtime.lanes[i]);
	for (uint32_t i = 0; i < ia->runtime.lane_count; i++)
		progress_abandon(ia->runtime.lanes[i]);
	evd_post_async(ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia_consumer_handle(ia),
		       DAT_IA_CATASTROPHIC_ERROR);
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_EP])
		break_with_adapter(container_of(node, struct ep, object.node));
}

void dapl_ia_failed(struct dapl_ia *pub)
{
	struct ia *ia = ia_of(pub);

	/* A device that takes a signal has no lock. */
	if ((runtime_is_mine(&ia->runtime) && !ia->runtime.paused) ||
	    (ia->runtime.one_lock && !ia_traits(ia)->shares_wake_fd))
		give_up(&ia->failure);
	else
		task_queue(&ia->runtime, &ia->failure);
}

void dapl_count(struct dapl_ia *pub, DAT_IA_COUNTERS counter)
{
	if ((size_t)counter < DCNT_IA_ALL_COUNTERS)
		__atomic_fetch_add(&ia_of(pub)->counters[counter], 1, __ATOMIC_RELAXED);
}

/* Returns it locked. */
static struct ia *ia_new(const struct adapter *adapter)
{
	struct ia *ia =
		pool_take(DAT_HANDLE_TYPE_IA, sizeof(*ia), offsetof(struct ia, runtime.held));

	if (!ia)
		return NULL;
	runtime_init(&ia->runtime, adapter->info.ia_name);
	ia->object.table = &adapter->table;
	store_relaxed(&ia->object.ia, ia);
	ia->adapter = adapter;
	ia->failure.run = give_up;
	for (size_t kind = 0; kind < KIND_COUNT; kind++)
		list_init(&ia->objects[kind]);
	mutex_lock(&process_mutex);
	list_append(&open_adapters, &ia->object.node);
	mutex_unlock(&process_mutex);
	return ia;
}

static void ia_delete(struct ia *ia)
{
	keys_close(ia);
	mutex_lock(&process_mutex);
	list_remove(&ia->object.node);
	mutex_unlock(&process_mutex);
	runtime_unlock(&ia->runtime);
	pool_return(&ia->object, DAT_HANDLE_TYPE_IA);
}

/* What is wrong with a transport's description of its adapter, or NULL. */
static const char *contradiction(const struct ia *ia, const struct transport *transport)
{
	const struct dapl_ia *pub = &transport->pub;
	const char *found = ia->adapter->provider.contradiction(transport);

	if (found)
		return found;
	if ((pub->features & DAPL_FEATURE_DATAGRAMS) &&
	    (!transport->ops.abandon || !transport->ops.address_free))
		return "has datagram endpoints, but its table lacks `abandon` or `address_free`";
	if (MAX(pub->max_request_data, MAX(pub->max_accept_data, pub->max_reject_data)) >
	    DAPL_PRIVATE_DATA_MAX)
		return "allows more private data than DAPL_PRIVATE_DATA_MAX";
	return NULL;
}

static DAT_RETURN open_transports(struct ia *ia)
{
	const struct adapter *adapter = ia->adapter;
	const size_t count = adapter->provider.transport_count;
	union dapl_address address = { .in6 = { 0 } };

	for (size_t i = 0; i < count; i++) {
		const struct transport_ops *ops = &adapter->provider.ops[i];
		struct transport *transport = &ia->runtime.transports[ia->runtime.transport_count];

		*transport = (struct transport){
			.pub = { .name = adapter->info.ia_name,
				 .params = adapter->params,
				 .address = address },
			.ops = *ops,
			.runtime = &ia->runtime,
			.index = ia->runtime.transport_count,
			.attribute = { NUDAPL_ATTR_TRANSPORT, ops->name },
		};
		ia_default_attributes(&transport->pub);

		const DAT_RETURN status = ops->ia_open(&transport->pub);
		address = transport->pub.address;
		if (DAT_GET_TYPE(status) == DAT_INSUFFICIENT_RESOURCES &&
		    (ops->flags & DAPL_TRANSPORT_OPTIONAL) && i + 1 < count) {
			log_warn("%s: going on without its transport %s", adapter->info.ia_name,
				 ops->name);
			continue;
		}
		if (status)
			return status;
		ia->runtime.transport_count++;
		if (contradiction(ia, transport)) {
			log_error("%s: its provider %s", adapter->info.ia_name,
				  contradiction(ia, transport));
			return DAPL_ERROR(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE);
		}
	}
	return DAT_SUCCESS;
}

/* Undoes as much of bring_up() as was done. The adapter's thread is not running. */
static void bring_down(struct ia *ia)
{
	struct runtime *runtime = &ia->runtime;

	status_close(ia);
	errands_stop(runtime);
	tasks_run(runtime);
	while (runtime->lane_count)
		lane_close(runtime->lanes[--runtime->lane_count]);
	for_each_transport (transport, runtime)
		transport->ops.ia_close(&transport->pub);
	reactor_close(runtime);
}

static DAT_RETURN open_first_lane(struct ia *ia)
{
	ia_finish_attributes(ia);
	ia->checks_memory =
		!ia_traits(ia)->registers_memory && setting_number(SETTING_CHECK_MEMORY);
	ia->runtime.one_lock = !ia_has(ia, DAPL_FEATURE_LANES);

	struct lane *lane = lane_open(&ia->runtime, ia->key_room);
	if (!lane)
		return DAPL_NO_RESOURCE;
	store_release(&ia->object.lane, lane);
	return DAT_SUCCESS;
}

static DAT_RETURN bring_up(struct ia *ia, DAT_COUNT async_length)
{
	struct evd *evd = NULL;
	DAT_RETURN status = keys_open(ia);

	if (!status)
		status = reactor_open(&ia->runtime);
	if (status)
		return status;
	status = open_transports(ia);
	if (!status)
		status = open_first_lane(ia);
	if (!status && async_length > ia->info.attr.max_evd_qlen)
		status = BAD_ARGUMENT(2);
	if (!status && async_length)
		status = evd_new(ia, async_length, DAT_EVD_ASYNC_FLAG, &evd);
	if (!status && ia_traits(ia)->runs_errands)
		status = errands_start(&ia->runtime);
	if (!status) {
		status_open(ia);
		status = reactor_start(&ia->runtime);
	}
	if (status && evd)
		evd_destroy(evd);
	if (status)
		bring_down(ia);
	return status;
}

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE *async_handle,
		   DAT_IA_HANDLE *ia_handle)
{
	if (!thread_may_enter())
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
		runtime_unlock(&ia->runtime);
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
	list_for_each (node, &ia->objects[DAT_HANDLE_TYPE_CR]) {
		const struct ep *ep = container_of(node, struct cr, object.node)->ep;

		count -= ep && ep->phase == PHASE_TENTATIVE;
	}
	return count > 0;
}

static void destroy(struct object *object)
{
	void *any = object;

	if (object->moved)
		lane_hold(object->lane);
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
	while (ia->runtime.visitors || lanes_are_slept_on(&ia->runtime)) {
		runtime_unlock(&ia->runtime);
		sched_yield();
		runtime_relock(&ia->runtime);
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
	waiters_end_interrupted(&ia->runtime, DAPL_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
	destroy_all(ia, first, ARRAY_SIZE(first));
	see_visitors_out(ia);
	reactor_stop(&ia->runtime);
	destroy_all(ia, memory, ARRAY_SIZE(memory));
	bring_down(ia);
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return leave(ia, BAD_ARGUMENT(2));
	if (reactor_is_this_thread(&ia->runtime.reactor) || ia_is_visited_by_this_thread(ia) ||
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

/* An exit does not wait for the lock of an adapter that has nothing to finish. */
static bool minds_exit(const struct provider *provider)
{
	for (size_t i = 0; i < provider->transport_count; i++) {
		if (provider->ops[i].exiting != default_ops.exiting)
			return true;
	}
	return false;
}

static struct ia *next_to_tell_of_exit(void)
{
	struct ia *found = NULL;

	mutex_lock(&process_mutex);
	list_for_each (node, &open_adapters) {
		struct ia *ia = container_of(node, struct ia, object.node);

		if (!ia->told_of_exit && minds_exit(&ia->adapter->provider)) {
			ia->told_of_exit = true;
			found = ia;
			break;
		}
	}
	mutex_unlock(&process_mutex);
	return found;
}

/* The library is never unloaded, so this runs at exit, after the program's own handlers. */
__attribute__((destructor)) static void before_exit(void)
{
	if (thread_is_in_call())
		return;
	for (struct ia *ia; (ia = next_to_tell_of_exit());) {
		if (!enter(ia, DAT_HANDLE_TYPE_IA))
			continue;
		for_each_transport (transport, &ia->runtime)
			transport->ops.exiting(&transport->pub);
		leave(ia, DAT_SUCCESS);
	}
}
