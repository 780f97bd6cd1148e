/*
 * The CM QP's address handles. On RoCE making one waits for the neighbour to answer, so that is an
 * errand, a survey, and messages for the path wait for it. If it fails they count as lost.
 */
#include <stdlib.h>

#include <dapl/kit/heap.h>
#include <dapl/kit/log.h>

#include "providers/ucm/ucm.h"

#define ROUTE_PROBES 8

struct waiting_message {
	struct list node;
	uint32_t qpn;
	struct cm_message message;
};

struct survey {
	struct dapl_errand errand;
	struct list node, messages;
	uint32_t message_count;
	struct ucm *ucm;
	struct ibv_ah_attr path;
	struct ibv_ah *verbs;
};

static bool same_path(const struct ibv_ah_attr *one, const struct ibv_ah_attr *other)
{
	return one->dlid == other->dlid && one->is_global == other->is_global &&
	       one->grh.sgid_index == other->grh.sgid_index &&
	       memcmp(one->grh.dgid.raw, other->grh.dgid.raw, CM_GID_SIZE) == 0;
}

/* The path's route, or else a place for one, or NULL. */
static struct route *place_of(struct mailbox *mailbox, const struct ibv_ah_attr *path)
{
	const uint64_t hash =
		(path->grh.dgid.global.interface_id + path->dlid) * UINT64_C(0x9e3779b97f4a7c15);
	struct route *spare = NULL;

	for (size_t i = 0; i < ROUTE_PROBES; i++) {
		struct route *route = &mailbox->routes[((hash >> 56) + i) % ROUTES];

		if (route->verbs && same_path(&route->path, path))
			return route;
		if (!route->sends && (!spare || (spare->verbs && !route->verbs)))
			spare = route;
	}
	return spare;
}

static void make_handle(struct dapl_errand *errand)
{
	struct survey *survey = container_of(errand, struct survey, errand);
	struct ibv_ah_attr path = survey->path;

	survey->verbs = ibv_create_ah(survey->ucm->mailbox.pd, &path);
	if (!survey->verbs)
		log_info("%s: cannot find a way to a peer: %m", survey->ucm->port.device.ia->name);
}

static void surveyed(struct dapl_errand *errand)
{
	struct survey *survey = container_of(errand, struct survey, errand);
	struct ucm *ucm = survey->ucm;
	struct route *route = survey->verbs && mailbox_has_room(ucm)
				      ? place_of(&ucm->mailbox, &survey->path)
				      : NULL;
	struct ibv_ah *unused = route ? route->verbs : survey->verbs;

	if (unused)
		ibv_destroy_ah(unused);
	if (route)
		*route = (struct route){ .verbs = survey->verbs, .path = survey->path };
	list_for_each (node, &survey->messages) {
		struct waiting_message *waiting = container_of(node, struct waiting_message, node);

		if (route && mailbox_has_room(ucm))
			mailbox_post(ucm, route, waiting->qpn, &waiting->message);
		free(waiting);
	}
	list_remove(&survey->node);
	free(survey);
}

static struct survey *survey_of(struct ucm *ucm, const struct ibv_ah_attr *path)
{
	list_for_each (node, &ucm->mailbox.surveys) {
		struct survey *survey = container_of(node, struct survey, node);

		if (same_path(&survey->path, path))
			return survey;
	}
	return NULL;
}

static void await_route(struct ucm *ucm, const struct ibv_ah_attr *path,
			struct waiting_message *waiting)
{
	struct survey *survey = survey_of(ucm, path);

	if (survey && survey->message_count < ucm->mailbox.depth) {
		list_append(&survey->messages, &waiting->node);
		survey->message_count++;
		return;
	}
	if (survey || !(survey = heap_zeroed(sizeof(*survey)))) {
		free(waiting);
		return;
	}
	*survey = (struct survey){
		.errand = { make_handle, surveyed,
			    neighbour_of(&ucm->port.device, path->grh.dgid.raw, CM_GID_SIZE),
			    NULL },
		.message_count = 1,
		.ucm = ucm,
		.path = *path,
	};
	list_init(&survey->messages);
	list_append(&survey->messages, &waiting->node);
	list_append(&ucm->mailbox.surveys, &survey->node);
	dapl_errand_start(ucm->port.device.ia, &survey->errand);
}

void route_send(struct ucm *ucm, const struct ibv_ah_attr *path, uint32_t qpn,
		const struct cm_message *message)
{
	if (!mailbox_has_room(ucm))
		return;

	struct route *route = place_of(&ucm->mailbox, path);
	if (route && route->verbs && same_path(&route->path, path)) {
		mailbox_post(ucm, route, qpn, message);
		return;
	}

	struct waiting_message *waiting = heap_zeroed(sizeof(*waiting));
	if (!waiting)
		return;
	*waiting = (struct waiting_message){ .qpn = qpn, .message = *message };
	await_route(ucm, path, waiting);
}
