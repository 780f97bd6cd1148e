/* The passive side of the handshake: a desk is a caller's line, and the requests that came on it.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <dapl/kit/address.h>
#include <dapl/kit/heap.h>
#include <dapl/kit/listener.h>
#include <dapl/kit/log.h>
#include <dapl/kit/soft.h>

#include "providers/shm/line.h"
#include "providers/shm/meeting.h"

/* The accepts that a caller may have unread. Each counts against the user's descriptors in flight.
 */
#define ACCEPTS_UNREAD_MAX 4

/* How long closing the adapter waits for a caller to make room for the next reject. */
#define CLOSING_WAIT_MS 1000

struct desk {
	struct line line;
	struct dapl_sp *sp; /* NULL once that has been freed */
	bool owes_hello;
	/* Each request is with the consumer, has an answer to send, or awaits READY. */
	struct list offered, refused, accepted, unconfirmed;
	uint64_t accepts_sent, accepts_read;
};

struct request {
	struct desk *desk; /* NULL once the caller has hung up */
	struct link *link; /* that has accepted it */
	struct list node, peer_node;
	uint64_t number; /* of its accept, once that has been sent */
	struct shm_message message, answer;
};

static const struct dapl_private_data no_data;

static void request_free(struct request *request)
{
	if (request->link)
		request->link->request = NULL;
	list_remove(&request->node);
	list_remove(&request->peer_node);
	free(request);
}

static void queue_answer(struct request *request, enum shm_message_type type,
			 struct dapl_private_data data)
{
	struct desk *desk = request->desk;

	request->answer = message_make(type, data);
	request->answer.ticket = request->message.ticket;
	list_remove(&request->node);
	list_append(type == SHM_ACCEPT ? &desk->accepted : &desk->refused, &request->node);
}

static void take_back_accept(struct request *request)
{
	request->link->request = NULL;
	request->link = NULL;
	queue_answer(request, SHM_REFUSE, no_data);
}

static bool has_joined(const struct request *request)
{
	/* Pairs with take_accept(). */
	return request->number && load_acquire(&request->link->theirs->joined);
}

/* The caller will not act on the accept any more. */
static void conclude(struct request *request)
{
	struct link *link = request->link;
	const bool joined = has_joined(request);

	request_free(request);
	if (joined)
		link_establish(link, NULL);
	else
		dapl_connection_report(link->ep, DAPL_REFUSED, NULL);
}

void request_check(struct request *request)
{
	if (has_joined(request))
		conclude(request);
}

void requests_check(struct peer *peer)
{
	list_for_each (node, &peer->accepts)
		request_check(container_of(node, struct request, peer_node));
}

static void desk_close(struct desk *desk)
{
	list_for_each (node, &desk->unconfirmed)
		conclude(container_of(node, struct request, node));
	list_for_each (node, &desk->accepted)
		conclude(container_of(node, struct request, node));
	list_for_each (node, &desk->refused)
		request_free(container_of(node, struct request, node));
	while (!list_empty(&desk->offered))
		container_of(list_pop(&desk->offered), struct request, node)->desk = NULL;
	quota_note_debt(&desk->line);
	line_hang_up(&desk->line);
	list_remove(&desk->line.node);
	free(desk);
}

static void await_ready(struct request *request, struct shm_segment *segment)
{
	struct desk *desk = request->desk;

	link_meet(request->link, desk->line.board, &request->message, segment);
	request->number = ++desk->accepts_sent;
	list_remove(&request->node);
	list_append(&desk->unconfirmed, &request->node);
	list_append(&desk->line.peer->accepts, &request->peer_node);
	desk->line.unread += peer_is_guarded(desk->line.peer);
	desk->line.pause = 0;
}

enum sending {
	SENT,
	SEND_LATER,
	SEND_FAILED,
};

/* Finds the board that the caller has too, or sends it a new one. */
static enum sending share_board(struct line *line, const struct shm_message *request)
{
	const struct shm_message message = message_make(SHM_BOARD, no_data);
	int fd;

	if (line->board || (line->board = board_find(line->peer, SIDE_PASSIVE, &request->board)))
		return SENT;

	struct board *board = board_create(line->peer, &fd);
	if (board && line_send(line, &message, &fd))
		line->board = board;
	else if (board)
		board_put(board);
	dapl_fd_close(&fd);
	return line->board ? SENT : board ? SEND_LATER : SEND_FAILED;
}

static enum sending share_segment(struct line *line, struct request *request)
{
	int fd;
	struct shm_segment *segment =
		memory_create("nudapl-link", sizeof(*segment), SHARED_READ_WRITE, &fd);

	if (!segment)
		return SEND_FAILED;
	request->answer.board = line->board->identity;

	const bool sent = line_send(line, &request->answer, &fd);
	dapl_fd_close(&fd);
	if (sent)
		await_ready(request, segment);
	else
		munmap(segment, sizeof(*segment));
	return sent ? SENT : SEND_LATER;
}

/* Returns false if it has to be tried again. */
static bool send_accept(struct request *request)
{
	struct line *line = &request->desk->line;
	struct shm *shm = line->shm;

	if (peer_is_guarded(line->peer) && !quota_allows_descriptors(shm, line->user)) {
		line_pause(line);
		return false;
	}
	spare_release(shm);

	enum sending sending = share_board(line, &request->message);
	if (sending == SENT)
		sending = share_segment(line, request);
	if (sending == SEND_FAILED) {
		log_error("%s: cannot create a connection's shared memory: %m", shm->ia->name);
		dapl_connection_report(request->link->ep, DAPL_FAILED, NULL);
		take_back_accept(request);
	}
	spare_reserve(shm);
	return sending != SEND_LATER;
}

/* Returns whether it has sent all. */
static bool send_refusals(struct desk *desk)
{
	list_for_each (node, &desk->refused) {
		struct request *request = container_of(node, struct request, node);

		if (!line_send(&desk->line, &request->answer, NULL))
			return false;
		request_free(request);
	}
	return true;
}

static void review_guarded(struct desk *desk)
{
	struct line *line = &desk->line;

	line->deaf = line->full;
	if (!list_empty(&desk->offered) || !list_empty(&desk->accepted) ||
	    !list_empty(&desk->unconfirmed))
		line->idle_since = 0;
	else if (!line->idle_since)
		line->idle_since = dapl_now();
}

/* It may close the desk. */
static void send_what_is_due(struct desk *desk)
{
	struct line *line = &desk->line;

	line->full = false;
	if (desk->owes_hello && !line->retry.started)
		desk->owes_hello = !line_send_hello(line);
	list_for_each (node, &desk->accepted) {
		if (line->retry.started || line->peer->dead ||
		    desk->accepts_sent - desk->accepts_read >= ACCEPTS_UNREAD_MAX ||
		    !send_accept(container_of(node, struct request, node)))
			break;
	}
	send_refusals(desk);
	if (peer_is_guarded(line->peer))
		review_guarded(desk);
	if (line->peer->dead || !line_watch(line))
		desk_close(desk);
}

static void retry_due(struct dapl_timer *timer)
{
	send_what_is_due(container_of(timer, struct desk, line.retry));
}

static bool is_for_us(const struct shm *shm, const struct shm_message *request)
{
	const union dapl_address *own = &shm->ia->address, *to = &request->to;

	if (host_is_other(own, to) && hosts_differ(shm->host, address_marked_host(to)))
		return false;
	return !(request->flags & SHM_EXACT_ADDRESS) || address_same_host(own, to) ||
	       address_is_typed_loopback(to);
}

static bool take_request(struct desk *desk, const struct shm_message *message)
{
	struct request *request = message->ticket ? heap_zeroed(sizeof(*request)) : NULL;

	if (!request) {
		struct shm_message refusal = message_make(SHM_REFUSE, no_data);

		refusal.ticket = message->ticket;
		return message_send(desk->line.watch.fd, &refusal, NULL) && message->ticket;
	}
	request->desk = desk;
	request->message = *message;
	list_init(&request->peer_node);
	list_append(&desk->offered, &request->node);

	const struct shm *shm = desk->line.shm;
	struct dapl_caller caller = { .address = address_from(&message->from.any),
				      .data = { message->data, message->size } };
	if (caller.address.any.sa_family == AF_UNSPEC)
		caller.address = shm->ia->address;
	if (!desk->sp)
		queue_answer(request, SHM_AGAIN, no_data);
	else if (!is_for_us(shm, message))
		queue_answer(request, SHM_ELSEWHERE, no_data);
	else if (!dapl_request_arrived(desk->sp, request, &caller))
		queue_answer(request, SHM_REFUSE, no_data);
	return true;
}

/* Returns false if the line has to end. */
static bool take_message(struct desk *desk, const struct shm_message *message)
{
	if (message->type == SHM_REQUEST)
		return !desk->owes_hello && take_request(desk, message);
	if (message->type != SHM_READY || message->ticket < desk->accepts_read ||
	    message->ticket > desk->accepts_sent)
		return false;
	desk->accepts_read = message->ticket;
	while (!list_empty(&desk->unconfirmed) &&
	       container_of(desk->unconfirmed.next, struct request, node)->number <=
		       desk->accepts_read)
		conclude(container_of(list_pop(&desk->unconfirmed), struct request, node));
	return true;
}

static void line_ready(struct dapl_watch *watch, uint32_t events)
{
	struct desk *desk = container_of(watch, struct desk, line.watch);
	enum receipt receipt =
		desk->line.deaf && !(events & EPOLLHUP) ? RECEIPT_NOTHING_YET : RECEIPT_MESSAGE;

	for (int i = 0; i < MESSAGES_PER_TURN && receipt == RECEIPT_MESSAGE; i++) {
		struct envelope envelope;

		receipt = message_receive(desk->line.shm->ia->name, watch->fd, &envelope);
		if (receipt == RECEIPT_MESSAGE && !take_message(desk, &envelope.message))
			receipt = RECEIPT_BAD;
		envelope_close(&envelope);
	}
	if (receipt == RECEIPT_MESSAGE || receipt == RECEIPT_NOTHING_YET)
		send_what_is_due(desk);
	else
		desk_close(desk);
}

bool desk_open(struct line *line, struct dapl_sp *sp, const struct shm_message *first)
{
	struct desk *desk = heap_zeroed(sizeof(*desk));

	if (!desk)
		return false;
	desk->sp = sp;
	desk->line = *line;
	desk->line.watch = (struct dapl_watch){ .ready = line_ready, .fd = line->watch.fd };
	desk->line.retry.expired = retry_due;
	desk->owes_hello = first->type == SHM_HELLO;
	list_init(&desk->offered);
	list_init(&desk->refused);
	list_init(&desk->accepted);
	list_init(&desk->unconfirmed);
	list_append(&line->shm->desks, &desk->line.node);
	if (line_watch(&desk->line) && (first->type != SHM_REQUEST || take_request(desk, first)))
		send_what_is_due(desk);
	else
		desk_close(desk);
	return true;
}

void desk_evict(struct line *line)
{
	desk_close(container_of(line, struct desk, line));
}

void shm_unlisten(struct dapl_ia *ia, struct dapl_sp *sp)
{
	const struct shm_message notice = message_make(SHM_RETIRED, no_data);
	struct shm *shm = ia->provider;

	list_for_each (node, &shm->desks) {
		struct desk *desk = container_of(node, struct desk, line.node);

		if (desk->sp != sp)
			continue;
		desk->sp = NULL;
		/* If this finds no room, each later request is told to try again. */
		message_send(desk->line.watch.fd, &notice, NULL);
	}
	directory_withdraw(shm, sp);
	listener_close(ia, sp);
}

void shm_accept(struct dapl_ep *ep, void *context, struct dapl_private_data data)
{
	struct request *request = context;
	struct link *link = ep->provider;

	if (!request->desk) {
		request_free(request);
		dapl_connection_report(ep, DAPL_FAILED, NULL);
		return;
	}
	link->request = request;
	request->link = link;
	queue_answer(request, SHM_ACCEPT, data);
	request->answer.link_id = link->id;
	request->answer.zone = ep->pz->id;
	send_what_is_due(request->desk);
}

void shm_reject(struct dapl_ia *ia, void *context, const struct dapl_private_data *data)
{
	struct request *request = context;

	(void)ia;
	if (!request->desk) {
		request_free(request);
		return;
	}
	queue_answer(request, data ? SHM_REJECT : SHM_REFUSE, data ? *data : no_data);
	send_what_is_due(request->desk);
}

void request_cancel(struct request *request)
{
	struct desk *desk = request->desk;

	if (request->number)
		request_free(request);
	else
		take_back_accept(request);
	/* The timer does the rest, since this endpoint may be one of many that are being closed. */
	dapl_timer_start(desk->line.shm->ia, &desk->line.retry, dapl_now());
}

/* Guarded callers have one wait between them, which ends at `guarded_end`. */
static int closing_wait(const struct desk *desk, uint64_t guarded_end)
{
	const uint64_t now = dapl_now();

	if (!peer_is_guarded(desk->line.peer))
		return CLOSING_WAIT_MS;
	return now < guarded_end ? (int)((guarded_end - now) / DAPL_MILLISECONDS(1)) : 0;
}

static void finish_refusing(struct desk *desk, uint64_t guarded_end)
{
	struct pollfd room = { desk->line.watch.fd, POLLOUT, 0 };

	do
		desk->line.full = false;
	while (!send_refusals(desk) && desk->line.full &&
	       poll(&room, 1, closing_wait(desk, guarded_end)) > 0);
}

void shm_exiting(struct dapl_ia *ia)
{
	const uint64_t guarded_end = dapl_now() + DAPL_MILLISECONDS(CLOSING_WAIT_MS);
	struct shm *shm = ia->provider;

	directory_withdraw(shm, NULL);
	list_for_each (node, &shm->desks)
		finish_refusing(container_of(node, struct desk, line.node), guarded_end);
}

void desks_close(struct shm *shm)
{
	shm_exiting(shm->ia);
	list_for_each (node, &shm->desks)
		desk_close(container_of(node, struct desk, line.node));
	quota_forget_debts(shm, true);
}
