#include "dapl_common/object/enter.h"

#include <sys/param.h>

#include <dapl/kit/log.h>

#include "dapl_common/runtime/os.h"

#define PEER_PAUSE_MIN DAPL_MICROSECONDS(10)
#define PEER_PAUSE_MAX DAPL_MILLISECONDS(10)
#define PEER_SEEMS_STOPPED DAPL_MILLISECONDS(200)

static THREAD_LOCAL int cancel_state;
static THREAD_LOCAL const struct ia *visited;

struct lane *enter_lane_slowly(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct lane *lane = lane_acquire(&((struct object *)handle)->lane);

	if (likely(!lane || object_kind(handle) == kind))
		return lane;
	lock_release(DAT_SUCCESS);
	return NULL;
}

/* Whatever its lane has left for the adapter's holder is done before the call looks at it. */
static void hold(struct ia *ia, const struct object *object)
{
	runtime_hold_if_one_lock(&ia->runtime);
	if (object->moved)
		lane_hold(object->lane);
	tasks_run(&ia->runtime);
}

struct ia *enter(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	const struct object *object = handle;

	/* Pairs with the store in object_new(). */
	if (!handle_is_pointer(handle) || load_acquire(&object->tag) != TAG_BASE + kind)
		return NULL;

	struct ia *ia = load_relaxed(&object->ia);
	if (!runtime_lock(&ia->runtime))
		return NULL;
	if (!object_of(ia, handle, kind)) {
		runtime_unlock_only(&ia->runtime);
		return NULL;
	}
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	hold(ia, object);
	return ia;
}

void allow_cancellation(void)
{
	pthread_setcancelstate(cancel_state, NULL);
}

DAT_RETURN leave(struct ia *ia, DAT_RETURN status)
{
	runtime_unlock(&ia->runtime);
	allow_cancellation();
	return status;
}

void ia_step_out(struct ia *ia)
{
	visited = ia;
	ia->runtime.visitors++;
	runtime_unlock(&ia->runtime);
}

void ia_step_in(struct ia *ia)
{
	runtime_relock(&ia->runtime);
	ia->runtime.visitors--;
	visited = NULL;
}

bool ia_is_visited_by_this_thread(const struct ia *ia)
{
	return visited == ia;
}

bool object_control(struct object *object, uint64_t time, void (*action)(struct object *object))
{
	struct ia *ia = object->ia;
	struct runtime *runtime = &ia->runtime;
	const uint32_t generation = object->generation;
	const bool had_adapter = runtime_is_mine(runtime);
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	visited = ia;
	runtime->visitors++;
	if (had_adapter)
		runtime_unlock(runtime);
	else
		lock_release(DAT_SUCCESS);
	if (time)
		nap(time);
	if (had_adapter || action || tasks_are_pending(runtime)) {
		runtime_relock(runtime);
		if (object->generation == generation)
			hold(ia, object);
		if (object->generation == generation && action)
			action(object);
		if (!had_adapter)
			runtime_unlock(runtime);
	}
	if (!had_adapter)
		lane_acquire(&object->lane);
	runtime->visitors--;
	visited = NULL;
	pthread_setcancelstate(state, NULL);
	return object->generation == generation;
}

bool object_pause(struct object *object, uint64_t time)
{
	return object_control(object, time, NULL);
}

uint64_t peer_wait_pause(struct peer_wait *wait)
{
	const uint64_t now = dapl_now();

	if (!wait->since)
		wait->since = now;
	return MIN(MAX((now - wait->since) / 4, PEER_PAUSE_MIN), PEER_PAUSE_MAX);
}

uint64_t peer_wait_next(struct peer_wait *wait, const struct ia *ia, pid_t peer, const char *what)
{
	const uint64_t pause = peer_wait_pause(wait);

	if (!wait->logged && dapl_now() - wait->since >= PEER_SEEMS_STOPPED) {
		wait->logged = true;
		log_warn("%s: %s waits for process %d, which seems to be stopped in the middle of "
			 "a copy",
			 ia->info.name, what, (int)peer);
	}
	return pause;
}
