/*
 * Events for an EVD whose lane the sender cannot take: async events from the data path, and those
 * of an endpoint that reports to a connection EVD of another open adapter, as dapltest's do. Each
 * goes as a letter, which is a task of the EVD's adapter.
 */
#include <stdlib.h>

#include <dapl/kit/log.h>

#include "dapl_common/event/evd.h"

struct letter {
	struct task task;
	struct ia *ia;
	struct evd_ref to; /* or none, for the async EVD */
	DAT_EVENT event;
};

static bool still_there(const struct evd_ref *ref)
{
	return ref->evd->object.generation == ref->generation;
}

bool evd_ref_take(struct evd_ref *ref, const struct ia *holder, DAT_EVD_HANDLE handle)
{
	struct evd *evd = handle;

	*ref = (struct evd_ref){ 0 };
	if (!handle_is_pointer(handle))
		return !handle;
	mutex_lock(&process_mutex);
	if (object_kind(&evd->object) == DAT_HANDLE_TYPE_EVD &&
	    evd->object.ia->runtime.process == process_generation &&
	    (evd->flags & DAT_EVD_CONNECTION_FLAG)) {
		*ref = (struct evd_ref){ evd, evd->object.generation, evd->object.ia != holder };
		evd->users++;
	}
	mutex_unlock(&process_mutex);
	return ref->evd;
}

void evd_ref_drop(struct evd_ref *ref)
{
	if (!ref->evd)
		return;
	mutex_lock(&process_mutex);
	if (still_there(ref))
		ref->evd->users--;
	mutex_unlock(&process_mutex);
	ref->evd = NULL;
}

static void deliver(struct task *task)
{
	struct letter *letter = container_of(task, struct letter, task);

	if (!letter->to.evd)
		evd_append_async(letter->ia, &letter->event);
	else if (still_there(&letter->to))
		evd_post(letter->to.evd, &letter->event);
	free(letter);
}

static struct letter *write_letter(const DAT_EVENT *event)
{
	struct letter *letter = malloc(sizeof(*letter));

	if (letter)
		*letter = (struct letter){ .task.run = deliver, .event = *event };
	else
		log_error("dropping an event on its way to another thread: %m");
	return letter;
}

static void send_abroad(const struct evd_ref *ref, const DAT_EVENT *event)
{
	struct letter *letter = write_letter(event);

	if (!letter)
		return;
	letter->to = *ref;
	mutex_lock(&process_mutex);
	if (still_there(ref))
		task_queue(&ref->evd->object.ia->runtime, &letter->task);
	else
		free(letter);
	mutex_unlock(&process_mutex);
}

void evd_ref_post(const struct evd_ref *ref, const DAT_EVENT *event)
{
	if (ref->foreign)
		send_abroad(ref, event);
	else if (ref->evd)
		evd_post(ref->evd, event);
}

void evd_post_async(struct ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle, int reason)
{
	const DAT_EVENT event = {
		.event_number = number,
		.event_data.asynch_error_event_data = { .dat_handle = handle, .reason = reason },
	};

	if (runtime_controls(&ia->runtime)) {
		evd_append_async(ia, &event);
		return;
	}

	struct letter *letter = write_letter(&event);
	if (letter) {
		letter->ia = ia;
		task_queue(&ia->runtime, &letter->task);
	}
}
