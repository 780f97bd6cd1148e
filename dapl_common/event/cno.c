#include "dapl_common/event/cno.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include <dapl/kit/log.h>

#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/os.h"
#include "dapl_common/runtime/waiter.h"

/*
 * A consumer that waits again without reading what it was given wants another EVD, as dtest does.
 * It gets the same one again only after this many microseconds, so that it does not spin.
 */
#define PASSED_OVER_WAIT 10000U

/* The agent may be waiting for something that the caller holds, so it is awaited only this long. */
#define FAREWELL_TIME DAPL_MILLISECONDS(1000)
#define FAREWELL_NAP DAPL_MICROSECONDS(50)

#define RECENT_EVDS 16

static void schedule_agent(struct cno *cno)
{
	if (!cno->agent.proxy_agent_func || cno->agent_due)
		return;
	cno->agent_due = true;
	dapl_timer_start(&cno->object.ia->runtime.transports->pub, &cno->agent_timer, dapl_now());
}

static void untrigger(struct cno *cno, struct evd *evd)
{
	if (!list_linked(&evd->triggered_node))
		return;
	list_remove(&evd->triggered_node);
	if (cno->fd >= 0 && list_empty(&cno->triggered))
		eventfd_clear(cno->fd);
}

static void add_recent(struct cno *cno, struct evd *evd)
{
	list_append(&cno->recent, &evd->recent_node);
	cno->recent_count++;
	evd->pub.watched &= evd->waiter || cno_is_watched(cno);
}

static void drop_recent(struct cno *cno, struct evd *evd)
{
	cno->recent_count -= list_linked(&evd->recent_node);
	list_remove(&evd->recent_node);
}

/* Only while the CNO is watched, and so each of its EVDs. */
static void drop_old_evds(struct cno *cno)
{
	while (cno->recent_count > RECENT_EVDS)
		drop_recent(cno, container_of(cno->recent.next, struct evd, recent_node));
}

void cno_notice(struct evd *evd, bool news)
{
	struct cno *cno = evd->cno;

	if (!cno)
		return;
	if (unlikely(!list_linked(&evd->recent_node)))
		add_recent(cno, evd);
	cno->passed_over = 0;
	if (!evd_has_waking_event(evd) || !evd->enabled || evd->waiter) {
		untrigger(cno, evd);
		return;
	}
	if (!list_linked(&evd->triggered_node)) {
		if (cno->fd >= 0 && list_empty(&cno->triggered))
			eventfd_signal(cno->fd);
		list_append(&cno->triggered, &evd->triggered_node);
		list_for_each (node, &cno->waiters)
			waiter_wake(container_of(node, struct waiter, node));
	}
	if (news)
		schedule_agent(cno);
}

void cno_attach(struct evd *evd, struct cno *cno)
{
	lane_hold(evd->object.lane);
	if (evd->cno) {
		untrigger(evd->cno, evd);
		drop_recent(evd->cno, evd);
		list_remove(&evd->cno_node);
		group_part(&evd->cno_bond);
	}
	evd->cno = NULL;
	if (cno && (!evd->carries_data || !list_empty(&cno->object.bonds)))
		group_join(&evd->cno_bond, &evd->object, &cno->object);
	else if (cno)
		group_join(&evd->cno_bond, &cno->object, &evd->object);
	else if (evd->bare_lane)
		group_move(&evd->object, evd->bare_lane);
	evd->cno = cno;
	if (cno) {
		list_append(&cno->evds, &evd->cno_node);
		add_recent(cno, evd);
	}
	evd_update_watched(evd);
	cno_notice(evd, true);
}

static void end_waits(struct cno *cno, DAT_RETURN status)
{
	while (!list_empty(&cno->waiters))
		waiter_abort(container_of(cno->waiters.next, struct waiter, node), status);
}

void cno_forget(struct evd *evd)
{
	struct cno *cno = evd->cno;

	cno_attach(evd, NULL);
	if (!cno || !list_empty(&cno->evds))
		return;

	const bool closing = object_kind(&cno->object.ia->object) != DAT_HANDLE_TYPE_IA;
	end_waits(cno, closing ? DAPL_ERROR(DAT_ABORT, DAT_NO_SUBTYPE) : DAT_SUCCESS);
	if (cno->agent.proxy_agent_func) {
		cno->farewell = FAREWELL_DUE;
		schedule_agent(cno);
	}
}

bool cno_await_farewell(struct cno *cno)
{
	struct ia *ia = cno->object.ia;
	const uint64_t deadline = dapl_now() + FAREWELL_TIME;

	while (cno->farewell && !reactor_is_this_thread(&ia->runtime.reactor) &&
	       dapl_now() < deadline) {
		if (!object_pause(&cno->object, FAREWELL_NAP))
			return false;
	}
	return true;
}

static struct evd *next_in_turn(struct cno *cno)
{
	if (list_empty(&cno->triggered))
		return NULL;

	struct list *node = list_pop(&cno->triggered);
	list_append(&cno->triggered, node);
	return container_of(node, struct evd, triggered_node);
}

static size_t count_triggered(const struct cno *cno)
{
	size_t count = 0;

	list_for_each (node, &cno->triggered)
		count++;
	return count;
}

/* Returns whether the CNO is still there: the agent may free it, or take itself off it. */
static bool call_agent_with(struct ia *ia, struct cno *cno, struct evd *evd)
{
	const DAT_OS_WAIT_PROXY_AGENT agent = cno->agent;
	const uint32_t generation = cno->object.generation;

	if (!agent.proxy_agent_func)
		return true;
	ia_step_out(ia);
	agent.proxy_agent_func(agent.instance_data, evd);
	ia_step_in(ia);
	if (cno->object.generation != generation)
		return false;
	lane_hold(cno->object.lane);
	return true;
}

static void call_agent(struct dapl_timer *timer)
{
	struct cno *cno = container_of(timer, struct cno, agent_timer);
	struct ia *ia = cno->object.ia;

	lane_hold(cno->object.lane);
	cno->agent_due = false;
	if (cno->farewell == FAREWELL_DUE) {
		cno->farewell = FAREWELL_UNDER_WAY;
		if (!call_agent_with(ia, cno, NULL))
			return;
		if (cno->farewell == FAREWELL_UNDER_WAY)
			cno->farewell = FAREWELL_NONE;
	}
	for (size_t left = count_triggered(cno); left; left--) {
		struct evd *evd = next_in_turn(cno);

		if (!evd || !call_agent_with(ia, cno, evd))
			return;
	}
}

static void update_watched(struct cno *cno)
{
	list_for_each (node, &cno->recent)
		evd_update_watched(container_of(node, struct evd, recent_node));
}

static void set_proxy(struct cno *cno, DAT_OS_WAIT_PROXY_AGENT agent)
{
	const bool signals = cno->fd >= 0 || agent.proxy_agent_func;

	cno->agent = agent;
	if (signals != cno->signals) {
		cno->signals = signals;
		progress_subscribe(cno->object.lane, signals ? 1 : -1);
		update_watched(cno);
	}
	if (!list_empty(&cno->triggered))
		schedule_agent(cno);
}

void cno_destroy(struct cno *cno)
{
	end_waits(cno, DAPL_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
	list_for_each (node, &cno->evds)
		cno_attach(container_of(node, struct evd, cno_node), NULL);
	dapl_fd_close(&cno->fd);
	set_proxy(cno, DAT_OS_WAIT_PROXY_AGENT_NULL);
	dapl_timer_stop(&cno->object.ia->runtime.transports->pub, &cno->agent_timer);
	object_free(&cno->object);
}

static void cno_moved(struct object *object, struct lane *from)
{
	struct cno *cno = (struct cno *)object;

	if (cno->signals) {
		progress_subscribe(from, -1);
		progress_subscribe(object->lane, 1);
	}
	list_for_each (node, &cno->waiters)
		waiter_move(container_of(node, struct waiter, node), object->lane);
}

static DAT_RETURN create(struct ia *ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_FD *fd,
			 DAT_CNO_HANDLE *handle)
{
	if (!handle)
		return BAD_ARGUMENT(3);

	struct cno *cno = object_new(ia, DAT_HANDLE_TYPE_CNO, sizeof(*cno));
	if (!cno)
		return DAPL_NO_MEMORY;
	list_init(&cno->evds);
	list_init(&cno->recent);
	list_init(&cno->triggered);
	list_init(&cno->waiters);
	cno->agent_timer.expired = call_agent;
	group_start(&cno->object, group_default_lane(ia), cno_moved);
	lane_hold(cno->object.lane);
	cno->fd = fd ? dapl_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) : -1;
	if (fd && cno->fd < 0) {
		log_error("%s: cannot create a CNO's descriptor: %m", ia->info.name);
		object_free(&cno->object);
		return DAPL_NO_RESOURCE;
	}
	set_proxy(cno, agent);
	if (fd)
		*fd = cno->fd;
	*handle = cno;
	return DAT_SUCCESS;
}

DAT_RETURN cno_create(DAT_IA_HANDLE ia_handle, DAT_OS_WAIT_PROXY_AGENT agent,
		      DAT_CNO_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	return ia ? leave(ia, create(ia, agent, NULL, handle)) : BAD_HANDLE(_IA);
}

DAT_RETURN cno_fd_create(DAT_IA_HANDLE ia_handle, DAT_FD *fd, DAT_CNO_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return BAD_HANDLE(_IA);
	return leave(ia,
		     fd ? create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, fd, handle) : BAD_ARGUMENT(2));
}

DAT_RETURN cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_CNO);

	if (!ia)
		return BAD_HANDLE(_CNO);
	if (!cno_await_farewell(handle))
		return leave(ia, BAD_HANDLE(_CNO));
	set_proxy(handle, agent);
	return leave(ia, DAT_SUCCESS);
}

static DAT_CNO_PARAM describe(struct ia *ia, const struct cno *cno)
{
	DAT_CNO_PARAM param = { .ia_handle = ia_consumer_handle(ia), .proxy.agent = cno->agent };

	if (cno->fd >= 0) {
		param.proxy_type = DAT_PROXY_TYPE_FD;
		param.proxy.fd = cno->fd;
	} else if (cno->agent.proxy_agent_func) {
		param.proxy_type = DAT_PROXY_TYPE_AGENT;
	}
	return param;
}

DEFINE_QUERY(cno, CNO, describe)

DAT_RETURN cno_free(DAT_CNO_HANDLE handle)
{
	struct cno *cno = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_CNO);

	if (!ia)
		return BAD_HANDLE(_CNO);
	if (!cno_await_farewell(cno))
		return leave(ia, BAD_HANDLE(_CNO));
	if (!list_empty(&cno->waiters))
		waiters_end_interrupted(&ia->runtime, WAIT_INTERRUPTED);
	if (!list_empty(&cno->evds) || !list_empty(&cno->waiters))
		return leave(ia, BAD_STATE(CNO_IN_USE));
	cno_destroy(cno);
	return leave(ia, DAT_SUCCESS);
}

/* A software provider serves all EVDs in one poll; a device has a queue for each. */
static void poll_evds(struct cno *cno)
{
	struct lane *lane = cno->object.lane;

	if (!traits_of(lane->runtime)->queues_completions) {
		lane_poll(lane, NULL);
		return;
	}
	if (cno_is_watched(cno))
		drop_old_evds(cno);
	list_for_each (node, &cno->recent) {
		struct evd *evd = container_of(node, struct evd, recent_node);

		if (evd->carries_data && evd->enabled && !evd_has_waking_event(evd) &&
		    !evd->pub.solicited_only)
			lane_poll(lane, &evd->pub);
	}
}

static void poll_for_waiter(struct waiter *waiter)
{
	poll_evds(waiter->object);
	progress_count_if_polled(waiter->lane);
}

static void before_sleep(struct waiter *waiter)
{
	struct cno *cno = waiter->object;

	waiter->counted = true;
	cno->sleepers++;
	update_watched(cno);
	drop_old_evds(cno);
}

static bool satisfied(const struct waiter *waiter)
{
	const struct cno *cno = waiter->object;

	return !list_empty(&cno->triggered);
}

static bool changed(const struct waiter *waiter)
{
	const struct cno *cno = waiter->object;

	return !cno->passed_over;
}

static void detach(struct waiter *waiter)
{
	struct cno *cno = waiter->object;

	list_remove(&waiter->node);
	if (waiter->counted) {
		cno->sleepers--;
		update_watched(cno);
	}
}

/* Returns whether the wait was aborted, and then with what. */
static bool block(struct cno *cno, const struct waiter_ops *ops, DAT_TIMEOUT timeout,
		  DAT_RETURN *status)
{
	struct waiter waiter = { .ops = ops,
				 .lane = cno->object.lane,
				 .object = cno,
				 .needs_data = true,
				 .may_spin = true };

	list_append(&cno->waiters, &waiter.node);
	waiter_block(&waiter, timeout);
	*status = waiter.status;
	return waiter.aborted;
}

static DAT_RETURN wait_locked(struct cno *cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd_handle)
{
	static const struct waiter_ops for_any = { poll_for_waiter, before_sleep, satisfied,
						   detach };
	static const struct waiter_ops for_news = { poll_for_waiter, before_sleep, changed,
						    detach };
	DAT_RETURN status;

	*evd_handle = DAT_HANDLE_NULL;
	poll_evds(cno);
	progress_count_call(cno->object.lane, timeout != 0, cno->signals);
	if (timeout && cno->passed_over && cno->passed_over >= count_triggered(cno) &&
	    block(cno, &for_news, MIN(timeout, PASSED_OVER_WAIT), &status))
		return status;
	if (timeout && list_empty(&cno->triggered) && block(cno, &for_any, timeout, &status))
		return status;
	*evd_handle = next_in_turn(cno);
	cno->passed_over += *evd_handle != DAT_HANDLE_NULL;
	return *evd_handle ? DAT_SUCCESS : DAT_QUEUE_EMPTY;
}

DAT_RETURN cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd_handle)
{
	pthread_testcancel();

	if (!enter_lane(handle, DAT_HANDLE_TYPE_CNO))
		return BAD_HANDLE(_CNO);
	if (!group_follow_thread(handle))
		return lock_release(BAD_HANDLE(_CNO));
	return lock_release(evd_handle ? wait_locked(handle, timeout, evd_handle)
				       : BAD_ARGUMENT(3));
}

DAT_RETURN cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd_handle)
{
	return cno_wait(handle, 0, evd_handle);
}
