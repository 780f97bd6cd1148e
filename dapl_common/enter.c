/* Entering and leaving an adapter's lock, where that is not inline in ia.h. */
#include "dapl_common/ia.h"

static THREAD_LOCAL int cancel_state;
static THREAD_LOCAL const struct ia *visited;

COLD DAT_RETURN wake_revokers_and_return(DAT_RETURN status)
{
	lock_wake_revokers();
	return status;
}

COLD DAT_RETURN settle_and_leave(struct ia *ia, DAT_RETURN status)
{
	leave_fast(ia);
	return status;
}

struct ia *enter(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct ia *ia = handle_is_pointer(handle) && !lock_refuses_thread()
				? enter_fast(handle, kind)
				: NULL;

	if (ia)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	return ia;
}

void allow_cancellation(void)
{
	pthread_setcancelstate(cancel_state, NULL);
}

DAT_RETURN leave(struct ia *ia, DAT_RETURN status)
{
	leave_fast(ia);
	allow_cancellation();
	return status;
}

struct ia *enter_any(DAT_HANDLE handle)
{
	if (!handle_is_pointer(handle))
		return NULL;

	const DAT_HANDLE_TYPE kind = object_kind(handle);
	return (uint32_t)kind < KIND_COUNT ? enter(handle, kind) : NULL;
}

void ia_step_out(struct ia *ia)
{
	visited = ia;
	ia->visitors++;
	leave_fast(ia);
}

void ia_step_in(struct ia *ia)
{
	lock_acquire(&ia->lock);
	ia->visitors--;
	visited = NULL;
}

bool ia_is_visited_by_this_thread(const struct ia *ia)
{
	return visited == ia;
}
