/* The adapter's lock, the lanes that its holder adds, and tasks. */
#include "dapl_common/runtime/runtime.h"

#include <errno.h>

#include <dapl/kit/settings.h>

THREAD_LOCAL const struct runtime *held_runtime;

bool runtime_lock(struct runtime *runtime)
{
	if (runtime->process != process_generation || !thread_enter())
		return false;
	fair_mutex_lock(&runtime->mutex);
	held_runtime = runtime;
	return true;
}

void runtime_hold_if_one_lock(struct runtime *runtime)
{
	if (!runtime->one_lock || !runtime->lane_count)
		return;
	lane_hold(runtime->lanes[0]);
	if (traits_of(runtime)->keeps_fd_numbers && !runtime->guards_fds) {
		runtime->guards_fds = true;
		dapl_fd_guard_begin();
	}
}

void runtime_relock(struct runtime *runtime)
{
	runtime_lock(runtime);
	runtime_hold_if_one_lock(runtime);
}

void lane_hold(struct lane *lane)
{
	if (!lane_is_unheld(lane))
		return;
	lock_take(&lane->lock);
	list_append(&lane->runtime->held, &lane->held_node);
}

void dapl_lane_hold(struct dapl_lane *view)
{
	lane_hold(lane_of(view));
}

void dapl_lanes_pause(struct dapl_ia *ia)
{
	struct runtime *runtime = transport_of(ia)->runtime;

	if (runtime->one_lock)
		return;
	runtime->paused = true;
	list_for_each (node, &runtime->held)
		lock_give(&container_of(node, struct lane, held_node)->lock);
}

void dapl_lanes_resume(struct dapl_ia *ia)
{
	struct runtime *runtime = transport_of(ia)->runtime;
	const int saved_errno = errno;

	if (runtime->one_lock)
		return;
	list_for_each (node, &runtime->held)
		lock_take(&container_of(node, struct lane, held_node)->lock);
	runtime->paused = false;
	errno = saved_errno;
}

void runtime_give_back(struct lane *lane)
{
	list_remove(&lane->held_node);
	lock_give(&lane->lock);
}

static void give_all_back(struct runtime *runtime)
{
	while (!list_empty(&runtime->held))
		runtime_give_back(container_of(runtime->held.next, struct lane, held_node));
}

void runtime_give_lanes_back(struct runtime *runtime)
{
	if (!runtime->one_lock)
		give_all_back(runtime);
}

void runtime_settle(struct runtime *runtime)
{
	tasks_run(runtime);
	runtime_give_lanes_back(runtime);
}

void runtime_unlock_only(struct runtime *runtime)
{
	held_runtime = NULL;
	fair_mutex_unlock(&runtime->mutex);
	thread_leave();
}

void runtime_unlock(struct runtime *runtime)
{
	tasks_run(runtime);
	give_all_back(runtime);
	if (runtime->guards_fds)
		dapl_fd_guard_end();
	runtime->guards_fds = false;
	runtime_unlock_only(runtime);
	wake_now();
}

/* The adapter's thread runs the tasks after any handler. */
static void tasks_due(struct dapl_timer *timer)
{
	(void)timer;
}

void task_queue(struct runtime *runtime, struct task *task)
{
	mutex_lock(&runtime->reactor.mutex);
	if (!task->queued) {
		task->queued = true;
		list_append(task->early ? &runtime->early_tasks : &runtime->tasks, &task->node);
		runtime->unfinished_tasks++;
		runtime->unfinished_quick_tasks += !task->slow;
	}
	mutex_unlock(&runtime->reactor.mutex);
	if (!runtime_is_mine(runtime))
		dapl_timer_start(&runtime->transports->pub, &runtime->task_timer, 0);
}

static void count_as_finished(struct runtime *runtime, bool slow)
{
	runtime->unfinished_tasks--;
	runtime->unfinished_quick_tasks -= !slow;
}

void task_cancel(struct runtime *runtime, struct task *task)
{
	mutex_lock(&runtime->reactor.mutex);
	if (task->queued) {
		task->queued = false;
		list_remove(&task->node);
		count_as_finished(runtime, task->slow);
	}
	mutex_unlock(&runtime->reactor.mutex);
}

static struct task *next_task(struct runtime *runtime, bool early_only)
{
	struct task *task = NULL;

	mutex_lock(&runtime->reactor.mutex);

	struct list *queue = early_only || !list_empty(&runtime->early_tasks)
				     ? &runtime->early_tasks
				     : &runtime->tasks;
	if (!list_empty(queue)) {
		task = container_of(list_pop(queue), struct task, node);
		task->queued = false;
	}
	mutex_unlock(&runtime->reactor.mutex);
	return task;
}

static void run_queued(struct runtime *runtime, bool early_only)
{
	for (struct task *task; (task = next_task(runtime, early_only));) {
		const bool slow = task->slow; /* it may free itself */

		task->run(task);
		count_as_finished(runtime, slow);
	}
}

void tasks_run_early(struct runtime *runtime)
{
	run_queued(runtime, true);
}

void tasks_run(struct runtime *runtime)
{
	int cancel_state;

	if (!tasks_are_pending(runtime))
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	run_queued(runtime, false);
	pthread_setcancelstate(cancel_state, NULL);
}

void runtime_init(struct runtime *runtime, const char *name)
{
	if (runtime->process != process_generation) {
		runtime->mutex = (struct fair_mutex){ 0 };
		runtime->process = process_generation;
	}
	runtime_lock(runtime);
	runtime->name = name;
	runtime->lane_limit = (uint32_t)setting_number(SETTING_LANES);
	runtime->spin_limit = DAPL_MICROSECONDS(setting_number(SETTING_SPIN_US));
	runtime->task_timer.expired = tasks_due;
	list_init(&runtime->held);
	list_init(&runtime->tasks);
	list_init(&runtime->early_tasks);
	pthread_mutex_init(&runtime->reactor.mutex, NULL);
}
