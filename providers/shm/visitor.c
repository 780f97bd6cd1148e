/* A listener's callers, until they have said who they are and get a desk. */
#include <errno.h>

#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>

#include "providers/shm/line.h"
#include "providers/shm/meeting.h"

struct visitor {
	struct caller caller;
	struct ucred who;
	bool known, welcomed;
};

static void turn_away(struct caller *caller, enum shm_message_type type)
{
	line_say(caller->watch.fd, type);
	caller_drop(caller);
}

static void give_desk(struct caller *caller, struct line *line, const struct shm_message *first)
{
	struct dapl_sp *sp = caller_done(caller);

	if (desk_open(line, sp, first)) {
		caller->watch.fd = -1;
		caller_drop(caller);
	} else {
		line_forget_peer(line);
		turn_away(caller, SHM_REFUSE);
	}
}

static void lack_descriptors(struct caller *caller)
{
	struct shm *shm = caller->ia->provider;

	if (caller->listener->caller_count > 1 || lines_may_end(shm, NULL)) {
		log_shortage(shm);
		turn_away(caller, SHM_AGAIN);
	} else {
		log_error("%s: refusing a caller: cannot take its descriptors: %m", shm->ia->name);
		turn_away(caller, SHM_REFUSE);
	}
}

static void welcome(struct visitor *visitor, const struct line *line)
{
	struct shm_message message = message_make(SHM_WELCOME, (struct dapl_private_data){ 0 });
	const struct shm *shm = line->shm;

	if (visitor->welcomed)
		return;
	visitor->welcomed = true;
	message.listener = shm->identity;
	message.host = shm->host;
	message.flags = user_is_own(shm, line->user) ? SHM_OWN_USER : 0;
	if (shm->directory && message.flags)
		descriptors_admit(line->watch.fd, true);
	line_send_early(line->watch.fd, &message);
}

static void cannot_share(struct caller *caller, const struct line *line)
{
	log_error("%s: refusing process %d: cannot share memory with it: %m", caller->ia->name,
		  (int)line->pid);
	turn_away(caller, SHM_REFUSE);
}

static void take_hello(struct caller *caller, struct line *line, struct envelope *hello)
{
	line->peer = peer_get(line->shm, hello->fds, line->pid);
	if (line->peer)
		give_desk(caller, line, &hello->message);
	else
		cannot_share(caller, line);
}

/* A line that has been idle for a while makes way. Its caller would call again. */
static bool make_room(const struct line *line)
{
	struct line *idle = quota_idle_excess(line->shm, line->user);

	if (idle && dapl_now() - idle->idle_since < CALLER_GRACE)
		return false;
	if (idle)
		desk_evict(idle);
	return quota_allows_descriptors(line->shm, line->user);
}

static void take_visit(struct caller *caller, struct line *line, const struct shm_message *visit)
{
	if (!make_room(line)) {
		turn_away(caller, SHM_AGAIN);
	} else if (guarded_find(line, SIDE_PASSIVE, visit->board)) {
		line_say(line->watch.fd, SHM_KNOWN);
		give_desk(caller, line, visit);
	} else if (guarded_offer(line)) {
		give_desk(caller, line, visit);
	} else if (errno == EPIPE || errno == ECONNRESET) {
		caller_drop(caller);
	} else if (errno == ETOOMANYREFS) {
		log_shortage(line->shm);
		turn_away(caller, SHM_AGAIN);
	} else if (errno == EMFILE) {
		lack_descriptors(caller);
	} else {
		cannot_share(caller, line);
	}
}

/* Returns whether the caller is still a visitor. */
static bool hear_visitor(struct visitor *visitor, struct envelope *envelope)
{
	struct caller *caller = &visitor->caller;
	struct shm *shm = caller->ia->provider;
	const struct shm_message *message = &envelope->message;
	const struct ucred other = visitor->who;
	const bool own = user_is_own(shm, other.uid);
	struct line line = {
		.shm = shm, .pid = other.pid, .user = other.uid, .watch.fd = caller->watch.fd
	};

	if (!own && !shm->directory) {
		log_other_user(shm, other);
		turn_away(caller, SHM_REFUSE);
	} else if (own && message->type == SHM_HELLO) {
		take_hello(caller, &line, envelope);
	} else if (shm->directory && message->type == SHM_VISIT) {
		take_visit(caller, &line, message);
	} else if (own && message->type == SHM_REQUEST && !visitor->welcomed &&
		   message->listener == shm->identity &&
		   (line.peer = peer_find(shm, other.pid, &message->caller))) {
		give_desk(caller, &line, message);
	} else if (message->type == SHM_REQUEST || message->type == SHM_KNOCK) {
		welcome(visitor, &line);
		return true;
	} else {
		turn_away(caller, SHM_REFUSE);
	}
	return false;
}

/* Returns false if its user's callers have all the room that they get. */
static bool identify(struct visitor *visitor)
{
	const struct shm *shm = visitor->caller.ia->provider;
	size_t count = 0;

	visitor->known = true;
	visitor->who = local_credentials(visitor->caller.watch.fd);
	if (!shm->directory || user_is_own(shm, visitor->who.uid))
		return true;
	list_for_each (node, &visitor->caller.listener->callers)
		count += container_of(node, struct visitor, caller.node)->who.uid ==
			 visitor->who.uid;
	return quota_allows_visitors(count);
}

static void read_visitor(struct caller *caller)
{
	struct visitor *visitor = container_of(caller, struct visitor, caller);
	bool more = visitor->known || identify(visitor);

	if (!more)
		turn_away(caller, SHM_AGAIN);
	for (int i = 0; i < MESSAGES_PER_TURN && more; i++) {
		struct envelope envelope;
		const enum receipt receipt =
			message_receive(caller->ia->name, caller->watch.fd, &envelope);

		more = receipt == RECEIPT_MESSAGE && hear_visitor(visitor, &envelope);
		if (receipt == RECEIPT_NO_ROOM) {
			lack_descriptors(caller);
		} else if (receipt == RECEIPT_OTHER_VERSION) {
			turn_away(caller, SHM_MISMATCH);
		} else if (receipt == RECEIPT_BAD || receipt == RECEIPT_CLOSED) {
			caller_drop(caller);
		}
		envelope_close(&envelope);
	}
}

DAT_RETURN shm_listen(struct dapl_ia *ia, struct dapl_sp *sp)
{
	struct shm *shm = ia->provider;
	int fd = -1;
	DAT_RETURN status = lines_prepare(shm) ? meeting_listen(shm, sp, &fd) : DAPL_NO_RESOURCE;

	if (!status)
		status = listener_adopt(ia, sp, fd, sizeof(struct visitor), read_visitor);
	if (status)
		directory_withdraw(shm, sp);
	return status;
}
