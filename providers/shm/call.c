/* The active side of the handshake: a call is a line to a listener, and the connects that share it.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>

#include "providers/shm/line.h"
#include "providers/shm/meeting.h"

enum call_stage {
	CALL_DOWN, /* the timer will dial */
	CALL_KNOCKED,
	CALL_PRESUMING, /* to know the peer; requests go out */
	CALL_WELCOMED,
	CALL_GREETED,
	CALL_VISITING,
	CALL_OPEN,
};

struct call {
	struct line line;
	enum call_stage stage;
	union dapl_address to;
	DAT_CONN_QUAL qual;
	uint64_t listener; /* its identity, while visiting */
	bool retired;	   /* its listener is gone, and only has requests left to answer */
	unsigned int redials;
	struct list attempts; /* in order; from `unsent` on they have not been sent */
	struct list *unsent;
	uint64_t accepts_read, accepts_told;
};

struct attempt {
	struct link *link;
	struct call *call;
	struct list node;
	uint64_t give_up; /* on a missing listener */
	struct shm_message request;
};

static struct call *call_to(struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual);

static void attach(struct attempt *attempt, struct call *call)
{
	attempt->call = call;
	list_append(&call->attempts, &attempt->node);
	if (call->unsent == &call->attempts)
		call->unsent = &attempt->node;
}

static void detach(struct attempt *attempt)
{
	if (attempt->call->unsent == &attempt->node)
		attempt->call->unsent = attempt->node.next;
	list_remove(&attempt->node);
}

static void attempt_free(struct attempt *attempt)
{
	detach(attempt);
	attempt->link->attempt = NULL;
	free(attempt);
}

static void fail(struct attempt *attempt, enum dapl_report report,
		 const struct dapl_private_data *data)
{
	dapl_connection_report(attempt->link->ep, report, data);
	attempt_free(attempt);
}

/* Returns whether another transport has taken it. */
static bool pass_on(struct attempt *attempt, bool for_now)
{
	if (!dapl_connect_pass_on(attempt->link->ep, for_now))
		return false;
	attempt_free(attempt);
	return true;
}

/* The line has failed, and not one request on it. */
static void fail_all(struct call *call, enum dapl_report report)
{
	list_for_each (node, &call->attempts) {
		struct attempt *attempt = container_of(node, struct attempt, node);

		if (!pass_on(attempt, false))
			fail(attempt, report, NULL);
	}
}

static void fail_as_elsewhere(struct attempt *attempt)
{
	log_error("%s: cannot connect: the address is another host's, or that of a process that "
		  "lacks this NUDAPL_SHM_DIR",
		  attempt->link->ep->ia->name);
	fail(attempt, DAPL_UNREACHABLE, NULL);
}

static void free_if_idle(struct call *call)
{
	if (!list_empty(&call->attempts))
		return;
	line_hang_up(&call->line);
	list_remove(&call->line.node);
	free(call);
}

static void dial_later(struct call *call)
{
	line_hang_up(&call->line);
	call->stage = CALL_DOWN;
	call->unsent = call->attempts.next;
	call->accepts_read = 0;
	call->accepts_told = 0;
	line_pause(&call->line);
}

static bool wait_for_descriptor(struct call *call)
{
	struct shm *shm = call->line.shm;

	if (errno != EMFILE || !lines_may_end(shm, &call->line)) {
		log_error("%s: cannot open a connection's descriptors: %m", shm->ia->name);
		return false;
	}
	log_shortage(shm);
	dial_later(call);
	return true;
}

static void send_requests(struct call *call)
{
	if (!call->line.board)
		call->line.board = board_find(call->line.peer, SIDE_ACTIVE, NULL);
	for (; call->unsent != &call->attempts; call->unsent = call->unsent->next) {
		struct shm_message *request =
			&container_of(call->unsent, struct attempt, node)->request;

		request->listener = call->line.peer->identity;
		request->board = call->line.board ? call->line.board->identity : 0;
		if (!line_send(&call->line, request, NULL))
			return;
	}
}

static void send_what_is_due(struct call *call)
{
	if (call->stage == CALL_DOWN)
		return;
	call->line.full = false;
	if (call->accepts_told != call->accepts_read) {
		struct shm_message ready = message_make(SHM_READY, (struct dapl_private_data){ 0 });

		ready.ticket = call->accepts_read;
		if (line_send(&call->line, &ready, NULL))
			call->accepts_told = call->accepts_read;
	}
	if (call->stage == CALL_WELCOMED && line_send_hello(&call->line))
		call->stage = CALL_GREETED;
	if (call->stage == CALL_OPEN || call->stage == CALL_PRESUMING)
		send_requests(call);
	if (!line_watch(&call->line))
		fail_all(call, DAPL_FAILED);
}

/* Whether a listener with that address would be found. */
static bool is_within_reach(const struct shm *shm, const union dapl_address *to)
{
	const uint32_t host = address_marked_host(to);

	if (host && !hosts_differ(host, address_marked_host(&shm->ia->address)))
		return true;
	return !hosts_differ(host, shm->host) &&
	       (address_same_host(to, &shm->ia->address) || host_has_address(to));
}

/* `other` is a listener of another user, or NULL. */
static void nobody_listens(struct call *call, const struct ucred *other)
{
	const struct shm *shm = call->line.shm;
	const uint64_t now = dapl_now();

	list_for_each (node, &call->attempts) {
		struct attempt *attempt = container_of(node, struct attempt, node);

		if (pass_on(attempt, true) || now < attempt->give_up)
			continue;
		if (other)
			log_other_user(shm, *other);
		if (!shm->directory || is_within_reach(shm, &attempt->request.to))
			fail(attempt, DAPL_REFUSED, NULL);
		else
			fail_as_elsewhere(attempt);
	}
	dapl_timer_start(shm->ia, &call->line.retry, now + LISTENER_RETRY);
}

static void connected(struct call *call, const struct dialling *dialling)
{
	struct line *line = &call->line;

	line->watch.fd = dialling->fd;
	line->pid = dialling->other.pid;
	line->user = dialling->other.uid;
	line->peer = peer_find(line->shm, line->pid, NULL);
	call->stage = line->peer ? CALL_PRESUMING : CALL_KNOCKED;
	if (!line->peer)
		line_say(line->watch.fd, SHM_KNOCK);
	send_what_is_due(call);
}

/* Returns false if it lacks a resource, which it has logged. */
static bool dial(struct call *call)
{
	const struct shm *shm = call->line.shm;
	struct dialling dialling;

	switch (meeting_dial(shm, &call->to, call->qual, &dialling)) {
	case DIALLED_LISTENER:
		connected(call, &dialling);
		break;
	case DIALLED_NOBODY:
		nobody_listens(call, NULL);
		break;
	case DIALLED_OTHER_USER:
		nobody_listens(call, &dialling.other);
		break;
	case DIALLED_BUSY:
		dial_later(call);
		break;
	case DIALLED_FORBIDDEN:
		log_print(shm->has_others ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR,
			  "%s: cannot connect through NUDAPL_SHM_DIR=%s: %m", shm->ia->name,
			  shm->directory);
		fail_all(call, DAPL_REFUSED);
		break;
	case DIALLED_FAILED:
		return wait_for_descriptor(call);
	}
	return true;
}

static void retry_due(struct dapl_timer *timer)
{
	struct call *call = container_of(timer, struct call, line.retry);

	if (call->stage != CALL_DOWN)
		send_what_is_due(call);
	else if (!dial(call))
		fail_all(call, DAPL_FAILED);
	free_if_idle(call);
}

static void take_accept(struct attempt *attempt, const struct envelope *envelope)
{
	const struct shm_message *accept = &envelope->message;
	struct link *link = attempt->link;
	struct board *board = attempt->call->line.board;
	struct shm_segment *segment =
		memory_map(envelope->fds[0], sizeof(*segment), SHARED_READ_WRITE);

	if (!segment) {
		log_error("%s: cannot share memory with the listener: %m", link->ep->ia->name);
		fail(attempt, DAPL_FAILED, NULL);
		return;
	}
	attempt_free(attempt);
	link_meet(link, board, accept, segment);
	/* Pairs with request_check(). */
	store_release(&link->mine->joined, true);
	link_establish(link, &(struct dapl_private_data){ accept->data, accept->size });
}

static void call_again(struct attempt *attempt)
{
	struct call *old = attempt->call;

	old->retired = true;

	struct call *call = call_to(old->line.shm, &old->to, old->qual);
	if (!call) {
		fail(attempt, DAPL_FAILED, NULL);
		return;
	}
	detach(attempt);
	attach(attempt, call);
	line_pause(&call->line);
}

/* An attempt that has ended meanwhile gets none. */
static void take_answer(struct call *call, const struct envelope *envelope, bool whole)
{
	const struct shm_message *answer = &envelope->message;
	const struct shm *shm = call->line.shm;
	const uint64_t id = answer->ticket % SHM_LINKS;
	struct attempt *attempt =
		id < shm->link_slots && shm->links[id] ? shm->links[id]->attempt : NULL;

	call->stage = CALL_OPEN;
	call->line.pause = 0;
	call->redials = 0;
	call->accepts_read += answer->type == SHM_ACCEPT;
	if (!attempt || attempt->call != call || attempt->request.ticket != answer->ticket)
		return;
	if (whole && answer->type == SHM_ACCEPT &&
	    (!call->line.board || call->line.board->identity != answer->board)) {
		errno = call->line.board ? EPROTO : call->line.board_error;
		whole = false;
	}
	if (!whole) {
		log_error("%s: cannot share memory with the listener: %m", shm->ia->name);
		fail(attempt, DAPL_FAILED, NULL);
	} else if (answer->type == SHM_ACCEPT && !call->line.peer->dead) {
		take_accept(attempt, envelope);
	} else if (answer->type == SHM_AGAIN) {
		call_again(attempt);
	} else if (answer->type == SHM_ELSEWHERE) {
		if (!pass_on(attempt, false))
			fail_as_elsewhere(attempt);
	} else if (answer->type == SHM_REJECT) {
		fail(attempt, DAPL_REJECTED,
		     &(struct dapl_private_data){ answer->data, answer->size });
	} else {
		fail(attempt, DAPL_REFUSED, NULL);
	}
}

static void visit(struct call *call, uint64_t listener)
{
	struct shm_message message = message_make(SHM_VISIT, (struct dapl_private_data){ 0 });

	if (guarded_find(&call->line, SIDE_ACTIVE, listener))
		message.board = call->line.board->identity;
	line_send_early(call->line.watch.fd, &message);
	call->listener = listener;
	call->stage = CALL_VISITING;
}

static void take_welcome(struct call *call, const struct shm_message *welcome)
{
	const struct shm *shm = call->line.shm;

	line_forget_peer(&call->line);
	call->unsent = call->attempts.next;
	call->stage = CALL_WELCOMED;
	if (shm->directory && !((welcome->flags & SHM_OWN_USER) && shm->host &&
				welcome->host == shm->host && user_is_own(shm, call->line.user)))
		visit(call, welcome->listener);
}

/* Or a pair, which takes a hello's place. */
static void take_hello(struct call *call, struct envelope *envelope, bool whole)
{
	struct line *line = &call->line;

	if (!whole) {
		if (!wait_for_descriptor(call))
			fail_all(call, DAPL_FAILED);
		return;
	}
	if (call->stage == CALL_VISITING
		    ? guarded_take(line, call->listener, envelope->fds)
		    : (line->peer = peer_get(line->shm, envelope->fds, line->pid)) != NULL) {
		call->stage = CALL_OPEN;
		return;
	}
	log_error("%s: cannot share memory with the listener: %m", line->shm->ia->name);
	line_forget_peer(line);
	fail_all(call, DAPL_FAILED);
}

/* Without it, the accepts that follow fail. */
static void take_board(struct line *line, const struct envelope *envelope, bool whole)
{
	if (line->board)
		board_put(line->board);
	line->board = whole ? board_map(line->peer, envelope->fds[0]) : NULL;
	line->board_error = errno;
}

static void take_message(struct call *call, struct envelope *envelope, bool whole)
{
	const struct shm_message *message = &envelope->message;
	const bool has_met = call->line.peer && call->stage != CALL_VISITING;

	if (message->type == SHM_WELCOME &&
	    (call->stage == CALL_PRESUMING || call->stage == CALL_KNOCKED))
		take_welcome(call, message);
	else if ((message->type == SHM_HELLO && call->stage == CALL_GREETED) ||
		 (message->type == SHM_PAIR && call->stage == CALL_VISITING))
		take_hello(call, envelope, whole);
	else if (message->type == SHM_KNOWN && call->stage == CALL_VISITING && call->line.peer)
		call->stage = CALL_OPEN;
	else if (message->type == SHM_BOARD && has_met && !peer_is_guarded(call->line.peer))
		take_board(&call->line, envelope, whole);
	else if (message->type == SHM_RETIRED)
		call->retired = true;
	else if (message->ticket && has_met)
		take_answer(call, envelope, whole);
	else if (message->type == SHM_AGAIN)
		dial_later(call);
	else
		fail_all(call, DAPL_REFUSED);
}

/* Returns whether there may be more. */
static bool read_message(struct call *call)
{
	struct shm *shm = call->line.shm;
	struct envelope envelope;
	const enum receipt receipt = message_receive(shm->ia->name, call->line.watch.fd, &envelope);

	if (receipt == RECEIPT_MESSAGE || receipt == RECEIPT_NO_ROOM)
		take_message(call, &envelope, receipt == RECEIPT_MESSAGE);
	else if (receipt == RECEIPT_CLOSED && call->redials++ < REDIALS_MAX)
		dial_later(call); /* A listener drops a caller that it has waited too long for. */
	else if (receipt != RECEIPT_NOTHING_YET)
		fail_all(call, DAPL_REFUSED);
	envelope_close(&envelope);
	return receipt != RECEIPT_NOTHING_YET && call->stage != CALL_DOWN &&
	       !list_empty(&call->attempts);
}

static void line_ready(struct dapl_watch *watch, uint32_t events)
{
	struct call *call = container_of(watch, struct call, line.watch);

	(void)events;
	if (call->line.peer)
		spare_release(call->line.shm);
	for (int i = 0; i < MESSAGES_PER_TURN && read_message(call); i++)
		continue;
	spare_reserve(call->line.shm);
	send_what_is_due(call);
	free_if_idle(call);
}

static struct call *call_to(struct shm *shm, const union dapl_address *to, DAT_CONN_QUAL qual)
{
	list_for_each (node, &shm->calls) {
		struct call *call = container_of(node, struct call, line.node);

		if (call->qual == qual && address_same_host(&call->to, to) && !call->retired)
			return call;
	}

	struct call *call = heap_zeroed(sizeof(*call));
	if (!call)
		return NULL;
	call->line = (struct line){ .shm = shm,
				    .watch = { .ready = line_ready, .fd = -1 },
				    .retry.expired = retry_due };
	call->to = *to;
	call->qual = qual;
	call->unsent = &call->attempts;
	list_init(&call->attempts);
	list_append(&shm->calls, &call->line.node);
	return call;
}

/* A directory may have a listener for any address. */
bool shm_reaches(struct dapl_ia *ia, const union dapl_address *to)
{
	const struct shm *shm = ia->provider;

	return shm->directory || is_within_reach(shm, to);
}

bool shm_finds(struct dapl_ia *ia, const union dapl_address *to, DAT_CONN_QUAL qual)
{
	struct dialling dialling;
	const enum dialled dialled = meeting_dial(ia->provider, to, qual, &dialling);

	dapl_fd_close(&dialling.fd);
	return dialled == DIALLED_LISTENER || dialled == DIALLED_BUSY;
}

DAT_RETURN shm_connect(struct dapl_ep *ep, const union dapl_address *to, DAT_CONN_QUAL qual,
		       struct dapl_private_data data)
{
	struct link *link = ep->provider;
	struct shm *shm = link->shm;

	if (!shm->has_others && !shm->directory && !local_reaches(ep, to))
		return DAT_SUCCESS;
	if (!lines_prepare(shm))
		return DAPL_NO_RESOURCE;

	struct attempt *attempt = heap_zeroed(sizeof(*attempt));
	struct call *call = attempt ? call_to(shm, to, qual) : NULL;
	if (!call) {
		free(attempt);
		return DAPL_NO_MEMORY;
	}
	attempt->link = link;
	attempt->give_up = dapl_now() + LISTENER_GRACE;
	attempt->request = message_make(SHM_REQUEST, data);
	attempt->request.ticket = ++shm->attempts * SHM_LINKS + link->id;
	attempt->request.caller = shm->identity;
	attempt->request.link_id = link->id;
	attempt->request.zone = ep->pz->id;
	attempt->request.flags = shm->has_others ? SHM_EXACT_ADDRESS : 0;
	attempt->request.from = ep->ia->address;
	attempt->request.to = *to;
	link->attempt = attempt;

	const bool is_first = list_empty(&call->attempts);
	attach(attempt, call);
	if (is_first && !dial(call)) {
		attempt_cancel(attempt);
		return DAPL_NO_RESOURCE;
	}
	if (!is_first && !call->line.full && !call->line.retry.started)
		send_what_is_due(call);
	free_if_idle(call);
	return DAT_SUCCESS;
}

void attempt_cancel(struct attempt *attempt)
{
	struct call *call = attempt->call;

	attempt_free(attempt);
	free_if_idle(call);
}
