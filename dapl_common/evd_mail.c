/*
 * An endpoint may report to a connection EVD of another open adapter, as dapltest's do. No thread
 * holds two adapters' locks, so such an event is left under process_mutex for the other's thread.
 */
#include <stdlib.h>

#include <dapl/kit/log.h>

#include "dapl_common/evd.h"
#include "dapl_common/process.h"

struct letter {
	struct list node;
	struct evd_ref to;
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
	if (object_kind(&evd->object) == DAT_HANDLE_TYPE_EVD && !evd->object.ia->lock.defunct &&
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

static void send_letter(const struct evd_ref *ref, const DAT_EVENT *event)
{
	struct letter *letter = malloc(sizeof(*letter));

	if (!letter) {
		log_error("dropping a connection event: %m");
		return;
	}
	letter->to = *ref;
	letter->event = *event;
	mutex_lock(&process_mutex);
	if (still_there(ref)) {
		struct ia *ia = ref->evd->object.ia;

		list_append(&ia->mail, &letter->node);
		ia->has_mail = true;
		reactor_kick_unlocked(&ia->reactor);
		letter = NULL;
	}
	mutex_unlock(&process_mutex);
	free(letter);
}

void evd_ref_post(const struct evd_ref *ref, const DAT_EVENT *event)
{
	if (ref->foreign)
		send_letter(ref, event);
	else if (ref->evd)
		evd_post(ref->evd, event);
}

void evd_collect_mail(struct ia *ia)
{
	while (ia->has_mail) {
		mutex_lock(&process_mutex);
		struct letter *letter = container_of(list_pop(&ia->mail), struct letter, node);
		const bool deliverable = still_there(&letter->to);
		ia->has_mail = !list_empty(&ia->mail);
		mutex_unlock(&process_mutex);

		if (deliverable)
			evd_post(letter->to.evd, &letter->event);
		free(letter);
	}
}
