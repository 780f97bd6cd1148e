/* Creating, configuring and freeing EVDs. */
#include "dapl_common/event/evd.h"

#include <stdlib.h>

#include "dapl_common/event/cno.h"
#include "dapl_common/object/calls.h"
#include "dapl_common/runtime/waiter.h"

#define KNOWN_FLAGS (DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE)

static void evd_moved(struct object *object, struct lane *from)
{
	struct evd *evd = (struct evd *)object;

	(void)from;
	evd->pub.lane = object->lane->views;
	if (evd->waiter)
		waiter_move(evd->waiter, object->lane);
}

DAT_RETURN evd_new(struct ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags, struct evd **out)
{
	struct evd *evd = object_new(ia, DAT_HANDLE_TYPE_EVD, sizeof(*evd));

	if (!evd)
		return DAPL_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD);

	const bool is_apart = !(flags & EVD_DATA_FLAGS) && !ia->runtime.one_lock;
	if (!evd_reallocate(evd, (uint32_t)length) ||
	    (is_apart && !(evd->bare_lane = lane_new(&ia->runtime, false)))) {
		free(evd->events);
		object_free(&evd->object);
		return DAPL_NO_MEMORY;
	}
	group_start(&evd->object, is_apart ? evd->bare_lane : group_default_lane(ia), evd_moved);
	evd->pub.lane = evd->object.lane->views;
	evd->pub.length = (uint32_t)length;
	evd->flags = flags;
	evd->carries_data = flags & EVD_DATA_FLAGS;
	evd->poll_one = evd->carries_data ? DEVICE_OPS(ia)->poll_one : NULL;
	evd->enabled = true;
	evd->waitable = true;
	list_init(&evd->cno_node);
	list_init(&evd->recent_node);
	list_init(&evd->triggered_node);
	if ((flags & DAT_EVD_ASYNC_FLAG) && !ia->async_evd)
		ia->async_evd = evd;
	*out = evd;
	return DAT_SUCCESS;
}

static void abort_waiter(const struct evd *evd)
{
	if (evd->waiter)
		waiter_abort(evd->waiter, DAPL_ERROR(DAT_ABORT, DAT_NO_SUBTYPE));
}

void evd_destroy(struct evd *evd)
{
	struct ia *ia = evd->object.ia;
	struct lane *bare_lane = evd->bare_lane;

	lane_hold(evd->object.lane);
	abort_waiter(evd);
	cno_forget(evd);
	DEVICE_CALL(ia, evd_close, &evd->pub);
	/* One may have come while the device had the lane paused. */
	abort_waiter(evd);
	if (ia->async_evd == evd)
		ia->async_evd = NULL;
	free(evd->events);
	object_free(&evd->object);
	if (bare_lane)
		lane_close(bare_lane);
}

struct evd *evd_for(const struct ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flags)
{
	struct evd *evd = object_of(ia, handle, DAT_HANDLE_TYPE_EVD);

	return evd && (evd->flags & flags) ? evd : NULL;
}

void evd_count_stream(struct evd *evd, DAT_COMPLETION_FLAGS flags, int change)
{
	const unsigned int step = (unsigned int)change;
	const bool was_solicited_only = evd->pub.solicited_only;

	evd->users += step;
	evd->streams += step;
	if (flags & (DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG))
		evd->quiet_streams += step;
	if (flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		evd->solicited_streams += step;
	evd->pub.solicited_only = evd->streams && evd->solicited_streams == evd->streams;
	if (was_solicited_only && !evd->pub.solicited_only)
		evd_update_watched(evd);
}

void evd_update_watched(struct evd *evd)
{
	struct ia *ia = evd->object.ia;

	evd->pub.watched = evd->waiter || (evd->cno && cno_watches(evd->cno, evd));
	if (evd->pub.watched && evd->carries_data)
		DEVICE_CALL(ia, evd_watch, &evd->pub);
}

static bool is_length(const struct ia *ia, DAT_COUNT length)
{
	return length >= 1 && length <= ia->info.attr.max_evd_qlen;
}

DAT_RETURN evd_create(DAT_IA_HANDLE ia_handle, DAT_COUNT length, DAT_CNO_HANDLE cno_handle,
		      DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *handle)
{
	struct ia *ia = enter(ia_handle, DAT_HANDLE_TYPE_IA);
	struct evd *evd;

	if (!ia)
		return BAD_HANDLE(_IA);

	struct cno *cno = object_of(ia, cno_handle, DAT_HANDLE_TYPE_CNO);
	if (cno_handle && !cno)
		return leave(ia, BAD_HANDLE(_CNO));
	if (!flags || (flags & ~KNOWN_FLAGS))
		return leave(ia, BAD_ARGUMENT(4));
	if (!handle)
		return leave(ia, BAD_ARGUMENT(5));

	const DAT_RETURN status =
		is_length(ia, length) ? evd_new(ia, length, flags, &evd) : BAD_ARGUMENT(2);
	if (status)
		return leave(ia, status);
	if (cno)
		cno_attach(evd, cno);
	ia->counters[DCNT_IA_EVD_CREATE]++;
	*handle = evd;
	return leave(ia, DAT_SUCCESS);
}

DEFINE_FREE(evd, EVD, EVD, ((struct evd *)handle)->users ? BAD_STATE(EVD_IN_USE) : DAT_SUCCESS,
	    evd_destroy)

static DAT_EVD_STATE state_of(const struct evd *evd)
{
	unsigned int state = DAT_EVD_STATE_CONFIG_THRESHOLD;

	if (evd->quiet_streams)
		state = evd->solicited_streams ? DAT_EVD_STATE_CONFIG_SOLICITED
					       : DAT_EVD_STATE_CONFIG_NOTIFY;
	state |= evd->enabled ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED;
	state |= evd->waitable ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE;
	return (DAT_EVD_STATE)state;
}

static DAT_EVD_PARAM describe(struct ia *ia, const struct evd *evd)
{
	return (DAT_EVD_PARAM){
		.ia_handle = ia_consumer_handle(ia),
		.evd_qlen = (DAT_COUNT)evd->pub.length,
		.evd_state = state_of(evd),
		.cno_handle = evd->cno,
		.evd_flags = evd->flags,
	};
}

DEFINE_QUERY(evd, EVD, describe)

DAT_RETURN evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length)
{
	struct evd *evd = handle;
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EVD);

	if (!ia)
		return BAD_HANDLE(_EVD);
	if (!is_length(ia, length))
		return leave(ia, BAD_ARGUMENT(2));
	if ((uint32_t)length < evd->count)
		return leave(ia, BAD_STATE(EVD_IN_USE));
	if (evd->waiter && (uint32_t)length < evd->threshold)
		return leave(ia, BAD_STATE(EVD_WAITER));
	if (!evd_reallocate(evd, (uint32_t)length))
		return leave(ia, DAPL_NO_MEMORY);
	evd->pub.length = (uint32_t)length;
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle)
{
	struct ia *ia = enter(handle, DAT_HANDLE_TYPE_EVD);

	if (!ia)
		return BAD_HANDLE(_EVD);

	struct cno *cno = object_of(ia, cno_handle, DAT_HANDLE_TYPE_CNO);
	if (cno_handle && !cno)
		return leave(ia, BAD_HANDLE(_CNO));
	cno_attach(handle, cno);
	return leave(ia, DAT_SUCCESS);
}

static DAT_RETURN set_enabled(struct evd *evd, bool enabled)
{
	struct ia *ia = enter(evd, DAT_HANDLE_TYPE_EVD);

	if (!ia)
		return BAD_HANDLE(_EVD);
	evd->enabled = enabled;
	evd_update_watched(evd);
	cno_notice(evd, true);
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN evd_enable(DAT_EVD_HANDLE handle)
{
	return set_enabled(handle, true);
}

DAT_RETURN evd_disable(DAT_EVD_HANDLE handle)
{
	return set_enabled(handle, false);
}

static DAT_RETURN set_waitable(struct evd *evd, bool waitable)
{
	struct ia *ia = enter(evd, DAT_HANDLE_TYPE_EVD);

	if (!ia)
		return BAD_HANDLE(_EVD);
	evd->waitable = waitable;
	if (!waitable && evd->waiter)
		waiter_abort(evd->waiter, BAD_STATE(EVD_UNWAITABLE));
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN evd_set_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_waitable(handle, false);
}

DAT_RETURN evd_clear_unwaitable(DAT_EVD_HANDLE handle)
{
	return set_waitable(handle, true);
}
